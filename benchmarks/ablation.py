"""The gain from each mechanism of `adaptive`, measured by switching it off on the same worlds.

python benchmarks/ablation.py [WORLD_COUNT] [FIRST_SEED]
"""

import sys
import tempfile
from math import log
from pathlib import Path
from unittest.mock import patch

import numpy as np
from world import write_world

import first72
from first72.estimators.robust.online import RobustBeliefs
from first72.policies.adaptive import constants

WRONG_PIN_COST = 5  # in right pins: the slope of the simple rules' frontier, so that a lower precision gains nothing
SHARED_ERRORS = {"noise.offset_km": 0.15, "noise.misleading_share": 0.06}
WORLDS = {
    "team": ({"scale": 0.02, "crowd": 2000, "spread": 0.44, "difficulty": 0.8}, SHARED_ERRORS),
    "benchmark": ({"scale": 0.2, "known": 0.04}, {}),
}
get_true_skill = RobustBeliefs.skill


def get_median_skill(beliefs, volunteer, at_home=False):
    """Return the population's sigma and blunder rate, with the posterior variance of `volunteer`."""
    population = beliefs.population
    return log(population.median_sigma), get_true_skill(beliefs, volunteer)[1], population.blunder_rate


def get_certain_skill(beliefs, volunteer, at_home=False):
    """Return the skill of `volunteer` without its variance, which removes the exploration bonus."""
    log_sigma, _, blunder_rate = get_true_skill(beliefs, volunteer, at_home)
    return log_sigma, 0.0, blunder_rate


SWITCHES = {
    "assignment by skill and home": patch.object(RobustBeliefs, "skill", get_median_skill),
    "exploration bonus": patch.object(RobustBeliefs, "skill", get_certain_skill),
    "holding a releasable pin": patch.object(constants, "HOLD_SHARE", 0),
    "known photos first": patch.object(constants, "AUDIT_RATE", 0),
}


def compute_scores(scenarios, first_seed):
    """Return right pins less `WRONG_PIN_COST` per wrong pin, for each of `scenarios`."""
    summaries = [first72.simulate(each, "adaptive", seed).summary for seed, each in enumerate(scenarios, first_seed)]
    return np.array([summary["right"] - WRONG_PIN_COST * summary["wrong"] for summary in summaries])


def main(world_count=12, first_seed=5000):
    """Print each switch's relative gain, with two standard errors over `world_count` worlds from `first_seed`."""
    scenarios = {"flood": [first72.load_scenario("flood")] * world_count}
    with tempfile.TemporaryDirectory() as directory:
        for name, (options, overrides) in WORLDS.items():
            paths = (write_world(Path(directory), first_seed + index, **options) for index in range(world_count))
            scenarios[name] = [first72.load_scenario(path, overrides) for path in paths]
    baselines = {name: compute_scores(worlds, first_seed) for name, worlds in scenarios.items()}
    for mechanism, switch in SWITCHES.items():
        cells = []
        for name, baseline in baselines.items():
            with switch:
                gains = (baseline - compute_scores(scenarios[name], first_seed)) / baseline.mean()
            cells.append(f"{name} {gains.mean():+.1%} ± {2 * gains.std(ddof=1) / world_count**0.5:.1%}")
        print(f"{mechanism:30}", *cells, sep="  ", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
