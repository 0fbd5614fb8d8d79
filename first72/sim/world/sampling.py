"""Sampling of towns and of positions around them."""

import numpy as np

from first72.geo import Floats, Ints, shift_position, to_xyz
from first72.scenarios.footprint import build_kdtree
from first72.scenarios.scenario import Scenario

FULL_SPREAD_ATTEMPTS, MAX_ATTEMPTS = 12, 30
MARGINAL_ATTEMPTS, MAX_CANDIDATES = 400, 1_000_000  # for a town whose centre is outside the footprint
ROADSIDE_KM = 0.1


def choose_indices(weights: Floats, quantiles: Floats) -> Ints:
    """Return an index distributed in proportion to `weights` for each of the uniform `quantiles`."""
    cumulative = np.cumsum(weights)
    return cumulative.searchsorted(quantiles * cumulative[-1], side="right").clip(max=len(cumulative) - 1)


def apportion_indices(weights: Floats, count: int) -> Ints:
    """Return `count` indices of `weights`, so that every prefix is proportional to them (Sainte-Laguë method)."""
    seats = [np.arange(int(weight * (count + len(weights)) / weights.sum()) + 1 if weight else 0) for weight in weights]
    indices = np.repeat(np.arange(len(weights)), list(map(len, seats)))
    return indices[np.argsort((np.concatenate(seats) + 0.5) / weights[indices], kind="stable")[:count]]


def sample_positions(scenario: Scenario, town_indices: Ints, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Return a latitude and a longitude around each of `town_indices`, by rejection sampling with `rng`.

    The points lie inside the footprint of `scenario`, and on a road if the town is near one.
    """
    area = scenario.area
    columns = ("lat", "lon", "anchor_lat", "anchor_lon", "spread_km")
    centre_lat, centre_lon, lat, lon, spread_km = (area.towns[name].to_numpy()[town_indices] for name in columns)
    if area.roads is not None:
        road_tree = build_kdtree(*area.roads.T)
        to_road_km = road_tree.query(to_xyz(area.towns["lat"], area.towns["lon"]))[0]
        on_road = (to_road_km <= scenario.settings.towns.road_reach_km)[town_indices]
    is_pending, is_marginal = np.ones(len(town_indices), dtype=bool), (lat != centre_lat) | (lon != centre_lon)
    for attempt in range(MAX_ATTEMPTS):
        if not len(rows := np.flatnonzero(is_pending)):
            break
        if attempt == FULL_SPREAD_ATTEMPTS - 1:
            rows = rows.repeat(np.where(is_marginal[rows], min(MARGINAL_ATTEMPTS, MAX_CANDIDATES // len(rows) + 1), 1))
        elif attempt >= FULL_SPREAD_ATTEMPTS:  # low acceptance rate: contract towards the anchor point
            centre_lat, centre_lon, spread_km = lat, lon, spread_km / 2
        north_km, east_km = rng.standard_normal((2, len(rows))) * spread_km[rows]
        new_lat, new_lon = shift_position(centre_lat[rows], centre_lon[rows], north_km, east_km)
        is_accepted = area.footprint.contains_points(new_lat, new_lon)
        if area.roads is not None:
            is_roadside = np.isfinite(road_tree.query(to_xyz(new_lat, new_lon), distance_upper_bound=ROADSIDE_KM)[0])
            is_accepted &= is_roadside | ~on_road[rows]
        accepted_rows = rows[is_accepted]
        lat[accepted_rows], lon[accepted_rows], is_pending[accepted_rows] = (
            new_lat[is_accepted],
            new_lon[is_accepted],
            False,
        )
    if area.roads is not None:
        lat[on_road], lon[on_road] = area.roads[road_tree.query(to_xyz(lat[on_road], lon[on_road]))[1]].T
    return lat, lon
