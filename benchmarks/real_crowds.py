"""Calibration on real answers, with the default priors and with priors fitted on the other data sets.

python benchmarks/real_crowds.py DIRECTORY [ESTIMATOR]

DIRECTORY holds NAME_answers.csv (or .csv.gz) and NAME_truth.csv for each of `RADII`. Priors are fitted for `robust`
only; another estimator is scored with its defaults.
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import first72
from first72.estimators.robust import constants, offsets
from first72.geo import geodesic_km

RADII = {"geoguessr": 750, "fish": 10, "otb": 5, "imageo": 25}
DRAW_COUNT, KNOWN_PHOTO_COUNT = 8, 40
PRIOR_GRID = list(product(np.arange(0.3, 1.5, 0.04), np.arange(0, 0.3, 0.01)))


def load_data_set(data_directory, name):
    """Return the answer tables of data set `name` (complete, and sampled to three per photo) and its truth."""
    names = {"task": "photo", "worker": "volunteer"}
    answers = pd.read_csv(next(data_directory.glob(f"{name}_answers.csv*"))).rename(columns=names)
    answers = answers.drop(columns=["time", "seconds"], errors="ignore")
    answers = answers.drop_duplicates(["photo", "volunteer"], keep="last")
    truth = pd.read_csv(data_directory / f"{name}_truth.csv").rename(columns=names)
    three_answer_tables = [
        answers.sample(frac=1, random_state=draw).groupby("photo").head(3) for draw in range(DRAW_COUNT)
    ]
    return {"all": [answers], "three": three_answer_tables}, truth[truth.photo.isin(answers.photo)]


def score_estimator(answers, truth, estimator, radius, known=None, guesses=None):
    """Return the calibration and error metrics of `estimator` on `answers` against `truth`, without `known` photos."""
    pins = first72.consensus(answers, estimator, radius, truth=known, guesses=guesses).locations
    pins = pins.dropna(subset="p_within")
    pins = (pins if known is None else pins[~pins.known]).merge(truth, on="photo", suffixes=("", "_true"))
    if "lat" in pins:
        error, radius90 = geodesic_km(pins.lat, pins.lon, pins.lat_true, pins.lon_true), pins.radius90_km
    else:
        error, radius90 = np.hypot(pins.x - pins.x_true, pins.y - pins.y_true), pins.radius90
    right, sure = error <= radius, pins.p_within >= 0.9
    return {
        "covered": np.mean(error <= radius90),
        "sure": sure.mean(),
        "sure and right": np.mean(sure & right),
        "Brier": np.mean((pins.p_within - right) ** 2),
        "median error": np.median(error),
    }


def score_priors(answers, truth):
    """Return the mean log density of `truth` given `answers`, for each entry of `PRIOR_GRID`."""
    fit = first72.consensus(answers, truth=truth)
    crowd, model = fit.profiles.population, fit.profiles.model
    located = model.locate_photos(model.get_answered_photos(), 1.0, full_output=False)
    log_densities = []
    for constants.OFFSET_RATIO, constants.FAR_PER_OUTLIER_SCORE in PRIOR_GRID:
        distribution = offsets.fit_offset_distribution([model.locate_photos([], 1.0)], crowd)[0]
        log_densities.append(np.nanmean(np.log(offsets.compute_truth_likelihoods(located, distribution[None]))))
    return np.array(log_densities)


def score_data_set(versions, truth, estimator, radius):
    """Return the mean scores of `estimator` on each of a data set's `versions`, also with known photos from `truth`."""
    rows = {}
    for version, tables in versions.items():
        row = pd.DataFrame([score_estimator(table, truth, estimator, radius) for table in tables]).mean()
        row["right if sure"] = row.pop("sure and right") / (row["sure"] or np.nan)
        draws = [
            (tables[draw % len(tables)], truth.sample(KNOWN_PHOTO_COUNT, random_state=draw))
            for draw in range(DRAW_COUNT)
        ]
        covered = [score_estimator(table, truth, estimator, radius, known)["covered"] for table, known in draws]
        rows[version] = {**row, f"covered, {KNOWN_PHOTO_COUNT} known": np.mean(covered)}
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    estimator = sys.argv[2] if sys.argv[2:] else "robust"
    data_sets = {name: load_data_set(Path(sys.argv[1]), name) for name in RADII}
    scores = {("default", name): score_data_set(*data_sets[name], estimator, RADII[name]) for name in RADII}
    if estimator == "robust":
        log_densities = {
            name: sum(score_priors(tables[0], truth) for tables in versions.values())
            for name, (versions, truth) in data_sets.items()
        }
        total = sum(log_densities.values())
        print("OFFSET_RATIO and FAR_PER_OUTLIER_SCORE from all sets:", np.round(PRIOR_GRID[total.argmax()], 2))
        for name in RADII:
            prior = PRIOR_GRID[(total - log_densities[name]).argmax()]
            constants.OFFSET_RATIO, constants.FAR_PER_OUTLIER_SCORE = prior
            print(f"without {name}:", np.round(prior, 2))
            scores["held out", name] = score_data_set(*data_sets[name], estimator, RADII[name])
    print(pd.concat(scores).round(3).to_string())
