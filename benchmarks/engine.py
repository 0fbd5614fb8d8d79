"""The engine's speed, as a ratio to plain_simpy.py on the same world.

python benchmarks/engine.py
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import plain_simpy
from world import write_world

import first72


def measure_answer_rate(scenario, policy, seed=0):
    """Return the answers per CPU second of simulating `scenario` under `policy` and `seed`."""
    start_time = time.process_time()
    answers = first72.simulate(scenario, policy, seed).summary["answers"]
    return answers / (time.process_time() - start_time)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        small, large = (first72.load_scenario(write_world(Path(directory, str(n)), 100, n)) for n in (1, 10))
        flood = first72.load_scenario("flood")
        for policy in ("locked", "adaptive"):
            measure_answer_rate(small, policy)  # compiles
            # Interleaved, so that machine load affects both sides equally.
            rates = [
                (
                    plain_simpy.simulate(Path(directory, "1"))["answers_per_second"],
                    measure_answer_rate(small, policy),
                    measure_answer_rate(flood, policy, seed),
                )
                for seed in range(9)
            ]
            baseline_rate, rate, flood_rate = np.median(rates, axis=0)
            large_world_rate = np.median([measure_answer_rate(large, policy) for _ in range(3)])
            print(f"{policy}: {rate:,.0f} answers per CPU second, {rate / baseline_rate:.2f}x SimPy;")
            print(f"  {large_world_rate / rate:.0%} of that at ten times the size, {flood_rate / rate:.0%} on flood")
