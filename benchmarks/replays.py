"""`adaptive` against simple rules at equal realised precision, on three public logs under a budget.

python benchmarks/replays.py DATA_DIRECTORY [REPS] [SEED] [KNOWN_COUNT]
"""

import sys
from pathlib import Path

from regimes import BASELINES, interpolate_frontier

import first72
from first72.files.answers import read_answers

RADII = {"geoguessr": 2500, "fish": 10, "otb": 5}  # in km, pixels and pixels
POLICY = "adaptive,precision=0.9"


def main(directory, reps=10, seed=5000, known_count=40):
    """Print the right pins, precision and ratio to the rivals of `POLICY` at a third and two thirds of each log."""
    for name, radius in RADII.items():
        answers_path, truth_path = (next(Path(directory).glob(f"{name}_{part}.csv*")) for part in ("answers", "truth"))
        answers = read_answers(answers_path)
        for thirds in (1, 2):
            budget = thirds * len(answers.table) // 3
            options = {"known": int(known_count), "reps": int(reps), "seed": int(seed), "budget": budget}
            runs = first72.replay(answers, truth_path, [POLICY, *BASELINES], radius, **options).runs
            totals = runs.groupby("policy", sort=False)[["right", "wrong"]].mean().to_numpy()
            right, precision = totals[0, 0], totals[0, 0] / totals[0].sum()
            ratio = right / interpolate_frontier(totals[1:], precision)
            print(
                f"{name:10} budget {budget:6}  right {right:.0f}  precision {precision:.3f}  ratio {ratio:.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
