"""The change in Brier score (× 1,000; positive is worse) when one mechanism of `robust` is disabled.

python benchmarks/robust_ablation.py DIRECTORY [FIRST_SEED]

DIRECTORY is as for real_crowds.py. Simulated answers come from `locked`, and 3 % of their photos are known.
"""

import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd
from crowds import Colluding, Sharing, Spamming
from real_crowds import RADII, load_data_set, score_estimator
from world import write_world

import first72
from first72.estimators.robust import constants
from first72.estimators.robust.model import RobustModel

# Each is a dict of constants (upper case) and of fields of the crowd record, which are overwritten after every M-step.
ABLATIONS = {
    "photo difficulty": {"difficulty_variance": 0},
    "heavy tails": {"tail_variance": 0, "tail_convolution": np.eye(len(constants.GRID))},
    "decoys": {"misleading_share": 1e-9},
    "unplaceable photos": {"placeless": 0},
    "photo and blunder maps": {"map_depth": 0, "level_weights": 1, "photo_map_share": 0},
    "followers": {"follower_log_odds": -np.inf},
    "outliers predict distant errors": {"FAR_PER_OUTLIER_SCORE": 0},
    "tail penalty": {"TAIL_PENALTY": 0},
    "spread correction": {"MEASURED_SPREAD": 9},
    "lower tail of the offset prior": {"LOWER_TAIL_MASS": 1e-9},
    "offset spreads": {"SPREAD_PRIOR": (1e-300, 1, 1e-300)},
}


def simulate_table(scenario, seed):
    """Return the arguments of `score_estimator` for the answers to `scenario` under `seed`."""
    run = first72.simulate(scenario, "locked", seed)
    truth = run.photos[["photo", "lat", "lon"]].dropna()
    return run.answers, truth, "robust", scenario.radius_km, truth[::33]


def load_tables(data_directory, seed):
    """Return, by name, lists of arguments of `score_estimator`: real sets from `data_directory`, worlds from `seed`."""
    tables = {}
    for name, radius in RADII.items():
        versions, truth = load_data_set(data_directory, name)
        tables[name] = [(table, truth, "robust", radius) for table in versions["all"] + versions["three"][:2]]
    for volunteer_class in (Sharing, Spamming, Colluding):
        with TemporaryDirectory() as directory:
            path = write_world(Path(directory), seed, 0.15, spread=0.44, difficulty=0.8)
            scenario = first72.load_scenario(path, {"crowd.volunteer": volunteer_class})
            tables[volunteer_class.__name__] = [simulate_table(scenario, seed)]
    with TemporaryDirectory() as directory:
        tables["benchmark"] = [simulate_table(first72.load_scenario(write_world(Path(directory), seed, 0.15)), seed)]
    return tables | {"flood": [simulate_table(first72.load_scenario("flood"), seed)]}


def score_ablation(tables, overrides):
    """Return the mean Brier score on each of `tables` with `overrides` applied."""
    fit_population = RobustModel.fit_population

    def fit_and_override(model):
        fit_population(model)
        for name in filter(str.islower, overrides):
            model.crowd[name] = overrides[name]

    with ExitStack() as stack:
        stack.enter_context(patch.object(RobustModel, "fit_population", fit_and_override))
        for name in filter(str.isupper, overrides):
            stack.enter_context(patch.object(constants, name, overrides[name]))
        return pd.Series({name: np.mean([score_estimator(*row)["Brier"] for row in tables[name]]) for name in tables})


if __name__ == "__main__":
    tables = load_tables(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0)
    baseline = score_ablation(tables, {})
    changes = {name: score_ablation(tables, overrides) - baseline for name, overrides in ABLATIONS.items()}
    print((1000 * pd.DataFrame({"full model": baseline, **changes}).T).round(1).to_string())
