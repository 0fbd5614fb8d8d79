"""A log of real answers and true positions, indexed for replay."""

from dataclasses import dataclass
from math import isnan

import numpy as np
import pandas as pd

from first72.errors import InputError
from first72.files.cells import normalise_ids
from first72.geo import KM_PER_DEGREE, Extent, Floats, Ints
from first72.policies.board import Position

MAX_PLANE_WIDTH_KM = 100  # planar data is scaled to this width on the equator, where distortion is under 1e-4


@dataclass(frozen=True)
class ReplayLog:
    """Photos and volunteers are indexed in sorted id order, so the order of the input rows has no effect."""

    clicks: dict[tuple[int, int], Position | None]  # by photo and volunteer; None is "cannot place"
    volunteers_by_photo: list[list[int]]  # by photo
    request_volunteers: Ints  # each volunteer, as many times as they answered
    truth: Floats  # by photo: latitude and longitude, or NaN
    area: Extent
    radius_km: float

    @classmethod
    def from_tables(cls, answers: pd.DataFrame, truth: pd.DataFrame, radius: float, truth_label: str) -> ReplayLog:
        """Return the log of `answers` and `truth`. Planar coordinates and `radius` are mapped onto the equator."""
        axes = [axis for axis in ("lat", "lon", "x", "y") if axis in answers]
        if len(axes) < 2 or list(truth.columns[1:]) != axes:
            description = f"The answers have {', '.join(axes)} and {truth_label} has {', '.join(truth.columns[1:])}"
            raise InputError(f"A replay needs lat and lon in both tables, or x and y in both. {description}.")
        (photo_indexes, photo_ids), (volunteer_indexes, _) = (
            pd.factorize(np.asarray(normalise_ids(answers[name]), object), sort=True) for name in ("photo", "volunteer")
        )
        points = answers[axes].to_numpy(float)
        true_points = truth[axes].set_axis(normalise_ids(truth["photo"])).reindex(photo_ids).to_numpy(float)
        if np.isnan(points).all() or np.isnan(true_points).all():
            raise InputError(f"No photo in {truth_label} has a click among the answers, so no pin could be scored.")
        if axes[0] == "x":
            low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
            km_per_unit = MAX_PLANE_WIDTH_KM / max(*(high - low), radius)
            points, true_points = (
                ((coordinates - (low + high) / 2) * km_per_unit / KM_PER_DEGREE)
                for coordinates in (points, true_points)
            )
            radius *= km_per_unit
        clicks = {
            pair: None if isnan(lat) else (lat, lon)
            for pair, (lat, lon) in zip(
                zip(photo_indexes.tolist(), volunteer_indexes.tolist(), strict=True), points.tolist(), strict=True
            )
        }
        answered_by = pd.Series(volunteer_indexes).groupby(photo_indexes).agg(sorted).tolist()
        return cls(
            clicks, answered_by, np.sort(volunteer_indexes), true_points, Extent.from_positions(*points.T), radius
        )
