#!/usr/bin/env python3
"""Estimate the built-in scenarios' shared-error parameters from real answers: shared_errors.py DATA_DIRECTORY

A photo's scatter is that of its clicks around their median, per axis. A photo misleads if that median is over five
scatters from the truth; the misled are those nearer to it than to the truth. On the other photos, the offset is the
median's error per axis, in scatters, less its value under independent noise. The last row uses synthetic data.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from pyproj import Geod

MIN_CLICKS = 5
MISLEADING_SCATTERS = 5
MEDIAN_RADIUS = np.sqrt(2 * np.log(2))  # of a standard normal in two dimensions


def load_errors_by_photo(data_directory: Path, name: str) -> list[np.ndarray]:
    answers, truth = (pd.read_csv(next(data_directory.glob(f"{name}_{part}.*"))) for part in ("answers", "truth"))
    clicks = answers.merge(truth, on=truth.columns[0], suffixes=("", "_true")).dropna(subset=truth.columns[1])
    if "x" in clicks:
        errors = clicks[["x", "y"]].to_numpy() - clicks[["x_true", "y_true"]].to_numpy()
    else:
        bearing, _, metres = Geod(ellps="WGS84").inv(*clicks[["lon_true", "lat_true", "lon", "lat"]].to_numpy().T)
        errors = (metres * np.array([np.sin(np.radians(bearing)), np.cos(np.radians(bearing))])).T
    return [errors[rows] for rows in clicks.groupby(truth.columns[0]).indices.values() if len(rows) >= MIN_CLICKS]


def summarize_errors(photos: list[np.ndarray]) -> tuple[float, float, float]:
    """Return the median error in scatters, the share of misleading `photos`, and their mean share of misled clicks."""
    ratios, misled = [], []
    for errors in photos:
        centre = np.median(errors, axis=0)
        residuals = np.linalg.norm(errors - centre, axis=1)
        if not np.median(residuals):
            continue
        ratio = np.linalg.norm(centre) / np.median(residuals)
        if ratio * MEDIAN_RADIUS > MISLEADING_SCATTERS:
            misled.append(np.mean(residuals < np.linalg.norm(errors, axis=1)))
        else:
            ratios.append(ratio)
    return np.median(ratios), len(misled) / (len(misled) + len(ratios)), np.mean(misled or [np.nan])


def format_measurements(photos: list[np.ndarray], rng: np.random.Generator) -> str:
    ratio, misleading, misled = summarize_errors(photos)
    null_ratio = summarize_errors([rng.standard_normal(errors.shape) for errors in photos * 10])[0]
    return f"{len(photos):6} {np.sqrt(max(ratio**2 - null_ratio**2, 0)):6.2f} {misleading:10.3f} {misled:6.2f}"


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    print(f"{'':20} photos offset misleading misled")
    for name in ("geoguessr", "fish", "otb", "imageo"):
        print(f"{name:20}", format_measurements(load_errors_by_photo(Path(sys.argv[1]), name), rng))
    synthetic_errors = [rng.standard_normal((9, 2)) + rng.normal(0, 0.6, 2) for _ in range(2000)]
    for errors in synthetic_errors[:100]:
        errors[:7] += 30
    print(f"{'0.60, 0.050, 0.78':20}", format_measurements(synthetic_errors, rng))
