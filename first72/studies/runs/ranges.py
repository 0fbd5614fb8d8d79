"""Uniform sampling from the ranges of uncertain inputs."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from first72.geo import Floats
from first72.scenarios.ranges import Range

KEY_LABELS = frozendict(
    {
        "noise.sigma_scale": "click error (sigma)",
        "noise.blunder_scale": "blunder rate",
        "noise.shared_scale": "shared error",
        "crowd.seconds_scale": "task time",
        "crowd.turnout": "turnout",
        "crowd.size": "crowd size",
        "photos.count_scale": "volume of photos",
        "photos.count": "photo count",
        "photos.known_stock": "known photo count",
        "radius_km": "search radius",
    }
)


def format_key(key: str) -> str:
    """Return the name that a planner knows the scenario's `key` by, such as "sigma km of locals"."""
    section, _, name = key.removeprefix("crowd.groups.").replace("_", " ").rpartition(".")
    return KEY_LABELS.get(key, f"{name} of {section.removeprefix('events.')}" if section else name)


def scale_to_ranges(ranges: Mapping[str, Range], quantiles: Floats) -> pd.DataFrame:
    """Return a column for each key of `ranges`, scaled from `quantiles` in [0, 1). Integer ranges give integers."""
    values = {}
    for (key, (low, high)), quantile in zip(ranges.items(), quantiles.T, strict=True):
        is_integer = isinstance(low, int)
        value = low + quantile * (high - low + is_integer)
        values[key] = np.floor(value).astype(int) if is_integer else value
    return pd.DataFrame(values, index=range(len(quantiles)))
