"""Nearest-neighbour imputation: a real volunteer's or photo's hidden attributes come from a simulated donor."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from first72.geo import Ints

# Feature weights for donor matching; a weighted unit is about equally informative in each, except the dominant first.
PHOTO_WEIGHTS = frozendict(answers=100.0, clicks=2.0, log_idle_hours=1.0)
JITTER = 0.2  # in weighted units; without it, similar rows would all get the same donors


def find_nearest_donors(
    observed: pd.DataFrame, simulated: pd.DataFrame, weights: Mapping[str, float], count: int
) -> Ints:
    """Return, for each `observed` row, the positions of the `count` nearest `simulated` rows under column `weights`."""
    column_means, rng = simulated[list(weights)].mean().fillna(0), np.random.default_rng(0)
    queries, donors = (
        (table[list(weights)].fillna(column_means) * pd.Series(weights)).to_numpy(float)
        for table in (observed, simulated)
    )
    queries, donors = (
        np.column_stack([points, rng.normal(0, JITTER, (len(points), 2))]) for points in (queries, donors)
    )
    return KDTree(donors).query(queries, range(1, min(count, len(donors)) + 1))[1]


def impute_closures(photos: pd.DataFrame, simulated: pd.DataFrame, hour: float) -> pd.DataFrame:
    """Return `photos` with the closed_hour and is_pin that similar `simulated` photos have at `hour`.

    Both tables have the columns of `add_answer_counts`. A photo counts as closed at its last answer.
    """
    # A policy that completes one photo at a time leaves none with fewer answers, although such a photo would be open.
    absent_counts = np.setdiff1d(np.arange(simulated["answers"].max() + 1), simulated["answers"][~simulated["known"]])
    donors = pd.concat([simulated[~simulated["known"]], pd.DataFrame({"answers": absent_counts})])
    observed, donors = (
        table.assign(log_idle_hours=np.log(hour - table["last_hour"] + 0.2)) for table in (photos, donors)
    )
    donors = donors.iloc[find_nearest_donors(observed, donors, PHOTO_WEIGHTS, 1)[:, 0]].set_axis(photos.index)
    return photos.assign(
        closed_hour=photos["last_hour"].where(donors["closed_hour"].notna()),
        is_pin=donors["is_pin"].eq(True) & (photos["clicks"] > 0),
    )
