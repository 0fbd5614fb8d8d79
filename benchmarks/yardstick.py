#!/usr/bin/env python3
"""A fixed piece of NumPy work, used as a machine-independent unit of CPU time.

docs/background/validation.md reports costs in this unit.
"""

import time

import numpy as np


def yardstick() -> float:
    """Return the CPU seconds of the reference workload, as the median of nine repetitions."""
    rng = np.random.default_rng(0)
    groups, values = rng.integers(0, 100_000, 300_000), rng.random(300_000)
    durations = []
    for _ in range(9):
        start_time = time.process_time()
        for _ in range(20):
            np.bincount(groups, np.exp(values) * values)[groups].sum()
        durations.append(time.process_time() - start_time)
    return float(np.median(durations))


if __name__ == "__main__":
    print(f"{yardstick():.4f}")
