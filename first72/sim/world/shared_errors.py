"""Errors shared by all volunteers on a photo, and the ground truth that is revealed to the platform."""

from typing import Any

import numpy as np

from first72.geo import shift_position
from first72.scenarios.scenario import Scenario
from first72.streams import create_rng

Columns = dict[str, Any]


def draw_shared_errors(scenario: Scenario, photos: Columns, seed: int) -> Columns:
    """Return the offset and decoy columns for `photos` under `seed`. A duplicate has its original's values."""
    noise, columns = scenario.settings.noise, {}
    lat, lon, difficulty, original = (np.asarray(photos[name]) for name in ("lat", "lon", "difficulty", "original"))
    count = len(lat)
    if noise.offset_km:
        offsets_km = (
            create_rng(seed, "offsets").normal(0, noise.offset_km * noise.shared_scale, (count, 2)).T * difficulty
        )
        columns["offset_north_km"], columns["offset_east_km"] = offsets_km
    if noise.misleading_share:
        is_misleading = create_rng(seed, "misleading").random(count) < noise.misleading_share * noise.shared_scale
        is_misleading &= ~np.isnan(lat)
        decoy = np.full((2, count), np.nan)
        displacement_km = create_rng(seed, "decoys").normal(0, noise.decoy_km, (is_misleading.sum(), 2))
        decoy[:, is_misleading] = shift_position(lat[is_misleading], lon[is_misleading], *displacement_km.T)
        columns["decoy_lat"], columns["decoy_lon"] = decoy
        columns["misled_share"] = is_misleading * noise.misled_share
    duplicate_rows = np.flatnonzero(original >= 0)
    for values in columns.values():
        values[duplicate_rows] = values[original[duplicate_rows]]
    return columns


def draw_revealed_truth(scenario: Scenario, photos: Columns, seed: int) -> Columns:
    """Return the columns `known` and `report_hours` for `photos` under `seed`. Both require a position."""
    settings, has_position, columns = scenario.photos, ~np.isnan(np.asarray(photos["lat"])), {}
    count = len(has_position)
    if settings.known_share and "known" not in photos:
        is_known = has_position & (create_rng(seed, "known").random(count) < settings.known_share)
        columns["known"] = np.where((original := np.asarray(photos["original"])) < 0, is_known, is_known[original])
    if settings.report_share:
        is_reported = has_position & (create_rng(seed, "reported").random(count) < settings.report_share)
        delay_hours = create_rng(seed, "reports").exponential(settings.report_hours, count)
        columns["report_hours"] = np.where(is_reported, delay_hours, np.nan)
    return columns
