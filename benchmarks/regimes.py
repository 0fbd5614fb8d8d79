#!/usr/bin/env python3
"""Compare a policy with simple rules at equal realised precision, in activations of every size.

    regimes.py [--policy adaptive] [--seed 0] [REGIME ...]

Each regime is the field world with `Sharing`. `ratio` is the policy's right pins over the most that the baselines, or a
mix of two of them, get at the precision that the policy realised. The baselines are thus tuned in hindsight.
"""

import argparse
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from crowds import Sharing
from world import write_world

import first72

# photo count, volunteer count, known share, world count
REGIMES = {
    "tiny": (60, 8, 0, 40),
    "team": (400, 40, 0, 12),
    "team-known": (400, 40, 0.1, 12),
    "backlog": (400, 12, 0, 20),
    "idle": (200, 80, 0.1, 12),
    "town": (2000, 60, 0, 6),
    "town-known": (2000, 60, 0.02, 6),
}
BASELINES = [
    *(f"early-stop,confidence={level},max_answers={count}" for level, count in product((0.8, 0.85, 0.9, 0.95), (3, 7))),
    *(
        f"locked,estimator=robust,redundancy={count},confidence={level}"
        for count, level in product((2, 3), (0.7, 0.8, 0.9))
    ),
]


def interpolate_frontier(totals: np.ndarray, precision: float) -> float:
    """Return the most right pins at `precision` from any mix of two rows of (right, wrong); NaN if none reaches it."""
    right, slack = totals[:, 0], totals[:, 0] - precision * totals.sum(axis=1)
    feasible, infeasible = np.flatnonzero(slack >= 0), np.flatnonzero(slack < 0)
    mixes = [
        (right[i] * -slack[j] + right[j] * slack[i]) / (slack[i] - slack[j]) for i, j in product(feasible, infeasible)
    ]
    return max([*right[feasible], *mixes], default=np.nan)


def measure_regime(name: str, policy: str = "adaptive", first_seed: int = 0) -> dict[str, float]:
    """Return `policy`'s mean right pins, realised and claimed precision, and baseline ratio in regime `name`."""
    photo_count, volunteer_count, known, world_count = REGIMES[name]
    scale = photo_count / 20_000
    totals, claimed = np.zeros((1 + len(BASELINES), 2)), 0.0
    for seed in range(first_seed, first_seed + world_count):
        with TemporaryDirectory() as directory:
            crowd = int((volunteer_count + 0.5) / scale)
            path = write_world(Path(directory), seed, scale, crowd=crowd, spread=0.44, difficulty=0.8, known=known)
            scenario = first72.load_scenario(path, {"crowd.volunteer": Sharing})
            summaries = [first72.simulate(scenario, candidate, seed=seed).summary for candidate in (policy, *BASELINES)]
        totals += [(summary["right"], summary["wrong"]) for summary in summaries]
        claimed += (summaries[0]["claimed_precision"] or 0) * (summaries[0]["right"] + summaries[0]["wrong"])
    right, pin_count = totals[0, 0], totals[0].sum()
    ratio = right / interpolate_frontier(totals[1:], right / pin_count)
    return {
        "right": right / world_count,
        "precision": right / pin_count,
        "claimed": claimed / pin_count,
        "ratio": ratio,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("regimes", nargs="*", default=list(REGIMES))
    parser.add_argument("--policy", default="adaptive")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for regime in arguments.regimes:
        result = measure_regime(regime, arguments.policy, arguments.seed)
        print(f"{regime:12}", *(f"{key} {value:.3f}" for key, value in result.items()), sep="  ", flush=True)
