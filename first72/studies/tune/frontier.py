"""The right pins that a policy's settings reach at exactly the required precision."""

import numpy as np
import pandas as pd

from first72.geo import Floats
from first72.studies.runs.precision import count_accurate_pins, estimate_precision


def interpolate_frontier(counts: pd.DataFrame, precision: float) -> float:
    """Return the most right pins at `precision` of any setting in `counts`, or of any weighted mean of two."""
    right, accurate, pins = counts.mean().to_numpy(float).reshape(3, -1)
    slack = accurate - precision * pins
    mixes = (
        right[i] + slack[i] / (slack[i] - slack[j]) * (right[j] - right[i])
        for i in np.flatnonzero(slack >= 0)
        for j in np.flatnonzero(slack < 0)
    )
    most_precise = np.argmax(accurate / np.maximum(pins, 1e-9))  # it may be short by chance
    return float(max([right[most_precise], *right[slack >= 0], *mixes]))


def compute_right_at_precision(runs: pd.DataFrame, precision: float) -> Floats:
    """Return jackknife values, one for each rep in one policy's `runs`, of its frontier's right pins at `precision`.

    Their mean is the estimate, and their t interval is its interval. They are 0 if no setting qualifies.
    """
    accurate = count_accurate_pins(runs)
    counts = runs.assign(accurate=accurate, pins=accurate + runs["wrong"]).pivot(
        index="rep", columns="setting", values=["right", "accurate", "pins"]
    )
    rep_count = len(counts)
    if not any(
        estimate_precision(rows).qualifies(precision) and rows["right"].any() for _, rows in runs.groupby("setting")
    ):
        return np.zeros(rep_count)
    estimate = interpolate_frontier(counts, precision)
    if rep_count == 1:
        return np.array([estimate])
    partial_estimates = np.array([interpolate_frontier(counts.drop(index=rep), precision) for rep in counts.index])
    return estimate + (rep_count - 1) * (partial_estimates.mean() - partial_estimates)
