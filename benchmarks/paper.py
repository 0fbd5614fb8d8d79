#!/usr/bin/env python3
"""The paper's methods through the public functions, in yardsticks, beside the cost of the authors' own code."""

import time

import numpy as np
from yardstick import yardstick

import first72


def measure_cpu_seconds(function, *arguments):
    """Return the median CPU seconds of five calls of `function(*arguments)`, after one that compiles."""
    durations = []
    for _ in range(6):
        start_time = time.process_time()
        function(*arguments)
        durations.append(time.process_time() - start_time)
    return float(np.median(durations[1:]))


def create_fit_case(model, estimator):
    def prepare_call(photos, seed):
        answers = first72.experiment(model, photos=photos, seed=seed).answers.sample(frac=1, random_state=seed)
        return lambda: first72.consensus(answers, estimator)

    return prepare_call


def create_experiment_case(model, policy):
    return lambda photos, seed: lambda: first72.experiment(model, policy, photos, seed=seed)


# Each case, its number of photos, and the yardsticks that the authors' code takes.
CASES = {
    "conservative2 from a DataFrame": (create_fit_case("cnm", "conservative2"), 100_000, 4.4),
    "10-Shot experiment": (create_experiment_case("cnm", "kshot"), 100_000, 26),
    "Spatial OneShot from a DataFrame": (create_fit_case("gnm", "spatial"), 10_000, 86),
    "Spatial K-Shot experiment": (create_experiment_case("gnm", "spatial-kshot"), 10_000, 1000),
}

if __name__ == "__main__":
    unit = yardstick()
    print(f"One yardstick is {unit:.4f} CPU seconds. Iterations vary by population, so five are timed.")
    for name, (prepare, photos, authors) in CASES.items():
        costs = np.array([measure_cpu_seconds(prepare(photos, seed)) for seed in range(5)]) / unit
        growth = costs[0] * unit / measure_cpu_seconds(prepare(photos // 10, 0))
        print(
            f"{name}: {np.median(costs):.2f} yardsticks, {authors / np.median(costs):.1f}× as fast "
            f"({authors / costs.max():.1f}× at worst); {growth:.1f}× the time of a tenth"
        )
