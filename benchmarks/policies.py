"""`adaptive` against rivals that `first72.tune` has tuned, on other worlds, to the precision that it realises.

python benchmarks/policies.py [--worlds 20] [--first-seed 5000] [--rivals] [--policy P]... [KIND ...]
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd
from crowds import Sharing, Spamming
from joblib import Parallel, cpu_count, delayed
from world import write_world

import first72
from first72.studies.runs.precision import estimate_precision

FIELD = {"spread": 0.44, "difficulty": 0.8, "known": 0.01}
WORLDS = {
    "sharing": (FIELD, Sharing),
    "sharing-unknown": (FIELD | {"known": 0}, Sharing),
    "field": (FIELD, None),
    "spamming": (FIELD, Spamming),
    "benchmark": ({"known": 0.01}, None),
    "benchmark-unknown": ({}, None),
}
RIVALS = ["locked,estimator=robust", "early-stop", "find-verify"]
TUNING_SEED, TUNING_REPS = 0, 10


def load_world(kind, seed, directory):
    options, volunteer = WORLDS.get(kind, (None, None))
    source = kind if options is None else write_world(Path(directory), seed, **options)
    return first72.load_scenario(source, volunteer and {"crowd.volunteer": volunteer})


def simulate_world(kind, seed, policies):
    with tempfile.TemporaryDirectory() as directory:
        scenario = load_world(kind, seed, directory)
    return [first72.simulate(scenario, policy, seed).summary | {"policy": policy} for policy in policies]


def simulate_worlds(kind, seeds, policies, jobs):
    worlds = Parallel(jobs)(delayed(simulate_world)(kind, seed, policies) for seed in seeds)
    return pd.DataFrame([run for world in worlds for run in world])


def tune_rivals(kind, precision, jobs):
    with tempfile.TemporaryDirectory() as directory:
        scenario = load_world(kind, TUNING_SEED, directory)
        tuning = first72.tune(scenario, RIVALS, precision=precision, reps=TUNING_REPS, seed=TUNING_SEED, jobs=jobs)
    return list(tuning.best.values())


def print_scores(kind, runs):
    groups = runs.groupby("policy", sort=False)
    mean = groups.mean(numeric_only=True)
    table = {
        "right": mean.right.round(),
        "fewest": groups.right.min(),
        "per answer": mean.right / mean.answers,
        "precision": groups.apply(lambda rows: estimate_precision(rows).pooled),
        "its deviation": groups.precision.std(),
        "claimed": mean.claimed_precision,
        "fresh": mean.fresh / mean.right,
        "hours to a pin": mean.median_hours_to_pin,
        "by priority": mean.priority_coverage,
        "estimates": mean.estimates.round(),
        "within radius90": mean.estimates_within_radius90,
    }
    print(f"\n{kind}\n{pd.DataFrame(table).round(4).to_string()}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=[*WORLDS, "team", "earthquake", "flood", "hurricane"])
    parser.add_argument("--worlds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=5000)
    parser.add_argument("--rivals", action="store_true", help="add the tuned rivals")
    parser.add_argument("--policy", action="append", help="in place of adaptive")
    parser.add_argument("--jobs", type=int, default=cpu_count())
    options = parser.parse_args()
    for kind in options.kinds:
        seeds = range(options.first_seed, options.first_seed + options.worlds)
        runs = simulate_worlds(kind, seeds, options.policy or ["adaptive"], options.jobs)
        if options.rivals:
            rivals = tune_rivals(kind, estimate_precision(runs).pooled, options.jobs)
            runs = pd.concat([runs, simulate_worlds(kind, seeds, rivals, options.jobs)])
        print_scores(kind, runs)
