"""Claimed and realised precision of `adaptive` with dependent clicks and with a model's guesses.

python benchmarks/evidence.py DIRECTORY [FIRST_SEED] [SEED_COUNT]

DIRECTORY is as for real_crowds.py.
"""

import sys
from dataclasses import make_dataclass
from functools import partial
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from crowds import Colluding, NearHint, Sharing
from real_crowds import RADII, load_data_set, score_estimator
from world import add_guesses, write_world

import first72

STREAM = {"scale": 0.3, "crowd": 250, "reposts": 0.5, "known": 0.01}


def load_flood(directory, seed, base_class, **fields):
    """Return `flood` with volunteers of `base_class`, whose defaults are replaced by `fields`."""
    specifications = [(name, float, value) for name, value in fields.items()]
    volunteer_class = make_dataclass(base_class.__name__, specifications, bases=(base_class,))
    return first72.load_scenario("flood", {"crowd.volunteer": volunteer_class})


def load_field_world(directory, seed, failure_hour=np.inf, **options):
    """Write and return the field world of `seed` and `options`; guesses after `failure_hour` all miss."""
    path = write_world(directory, seed, spread=0.44, difficulty=0.8, **options)
    if failure_hour < np.inf:
        photos = pd.read_csv(directory / "photos.csv", dtype={"original": "Int64"})
        late_photos = photos[photos["hour"] > failure_hour].copy()
        confidence = late_photos["guess_confidence"].copy()
        add_guesses(late_photos, 0, np.random.default_rng(seed))
        photos.update(late_photos.assign(guess_confidence=confidence))
        photos.to_csv(directory / "photos.csv", index=False)
    return first72.load_scenario(path, {"crowd.volunteer": Sharing})


CASES = {
    "Colluding": partial(load_flood, base_class=Colluding),
    "Colluding, 30 %": partial(load_flood, base_class=Colluding, share=0.3),
    "Colluding, 100 m, 3 km off": partial(load_flood, base_class=Colluding, jitter_km=0.1, error_km=3),
    "NearHint": partial(load_flood, base_class=NearHint),
    "NearHint, 50 %": partial(load_flood, base_class=NearHint, share=0.5),
    "NearHint, 500 m": partial(load_flood, base_class=NearHint, jitter_km=0.5),
    **{
        f"known difficulty {difficulty}": partial(load_field_world, scale=0.1, known=0.1, known_difficulty=difficulty)
        for difficulty in (1, 0.6, 0.4)
    },
    **{f"model {model}": partial(load_field_world, model=model, **STREAM) for model in (0, 0.001, 0.3, 0.6)},
    "model 0.6 until hour 24": partial(load_field_world, model=0.6, failure_hour=24, **STREAM),
}


def measure_case(load_scenario, seeds):
    """Return the mean right pins, the pooled precisions and the checked share for `load_scenario` over `seeds`."""
    summaries = []
    for seed in seeds:
        with TemporaryDirectory() as directory:
            summaries.append(first72.simulate(load_scenario(Path(directory), seed), "adaptive", seed).summary)
    runs = pd.DataFrame(summaries)
    precisions = runs[["precision", "claimed_precision"]].astype(float).mul(runs["right"], axis=0).sum()
    return {**runs[["right", "precision_checked"]].mean(), **precisions / runs["right"].sum()}


def measure_real_guesses(data_directory, seed, triple_count=40):
    """Return scores on `imageo` for two models as volunteers, without and with a third model's guesses."""
    tables, truth = load_data_set(data_directory, "imageo")
    answers, rng, rows = tables["all"][0], np.random.default_rng(seed), []
    for triple in rng.permutation(list(combinations(answers["volunteer"].unique(), 3)))[:triple_count]:
        model, *volunteers = rng.permutation(triple)
        clicks, guesses = answers[answers["volunteer"].isin(volunteers)], answers[answers["volunteer"] == model]
        for table in (None, guesses.assign(confidence=0.8)):
            rows.append(score_estimator(clicks, truth, "robust", RADII["imageo"], guesses=table))
    without, with_guesses = (pd.DataFrame(rows[start::2]) for start in (0, 1))
    lower_share = (with_guesses < without).mean()
    return pd.DataFrame({"without": without.mean(), "with": with_guesses.mean(), "share lower": lower_share})


if __name__ == "__main__":
    first_seed, seed_count = [*map(int, sys.argv[2:]), *(0, 8)[len(sys.argv[2:]) :]]
    seeds = range(first_seed, first_seed + seed_count)
    print(pd.DataFrame({name: measure_case(case, seeds) for name, case in CASES.items()}).T.round(3).to_string())
    print(measure_real_guesses(Path(sys.argv[1]), first_seed).round(3).to_string())
