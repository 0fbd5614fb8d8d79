"""Distinct right pins on the stream world, and what merging reposts and a model's guesses each add.

python benchmarks/stream.py [WORLD_COUNT] [FIRST_SEED]
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd
from crowds import Sharing
from world import write_world

import first72

STREAM = {"scale": 0.3, "crowd": 250, "spread": 0.44, "difficulty": 0.8, "known": 0.01, "reposts": 0.5}
PRACTICE = "locked,redundancy=5,estimator=median"
# policy, the share of photos that the model guesses, whether reposts are merged, and the hour at which it fails
CASES = [
    (PRACTICE, 0.3, False, None),
    (PRACTICE, 0.3, True, None),
    *(("adaptive", accuracy, is_merged, None) for accuracy in (0, 0.3) for is_merged in (False, True)),
    ("adaptive", 0.001, True, None),
    ("adaptive", 0.6, True, None),
    ("adaptive", 0.6, True, 24),
]


def simulate_case(policy, accuracy, is_merged, failure_hour, seed):
    """Return the summary of one run. Without a model the world is the same, less its guesses."""
    with tempfile.TemporaryDirectory() as directory:
        path = write_world(Path(directory), seed, model=accuracy or 0.001, **STREAM)
        photos = pd.read_csv(path.with_name("photos.csv"), dtype={"original": "Int64"})
        if failure_hour:  # Later guesses keep their confidence, and move 5 km.
            photos.loc[photos["hour"] >= failure_hour, "guess_lat"] += 0.045
        columns = [name for name in photos if accuracy or not name.startswith("guess_")]
        photos[columns].to_csv(path.with_name("photos.csv"), index=False)
        overrides = {"crowd.volunteer": Sharing} | ({} if is_merged else {"photos.duplicate_recall": 0})
        return first72.simulate(first72.load_scenario(path, overrides), policy, seed).summary


def main(world_count=12, first_seed=5000):
    """Print each case's mean right pins and pooled precision over `world_count` worlds from `first_seed`."""
    for case in CASES:
        runs = pd.DataFrame(simulate_case(*case, seed) for seed in range(first_seed, first_seed + world_count))
        pin_counts = runs["right"] + runs["repeated"] + runs["wrong"]
        precision = 1 - runs["wrong"].sum() / pin_counts.sum()
        claimed = (runs["claimed_precision"] * pin_counts).sum() / pin_counts.sum()
        label = "{} model={} merged={} failure_hour={}".format(*case)
        print(
            f"{label:80} right {runs['right'].mean():5.0f}  precision {precision:.3f}  claimed {claimed:.3f}",
            flush=True,
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
