"""The listed, real or synthetic towns in a footprint, and their exposed populations."""

import logging
from typing import Any

import numpy as np
import pandas as pd

from first72.errors import InputError
from first72.files.addresses import quote_value
from first72.geo import Floats, Ints, shift_position, to_xyz, wrap_lon
from first72.scenarios import geonames
from first72.scenarios.footprint import Footprint, build_kdtree, expand_extent
from first72.scenarios.schema import TownSettings
from first72.scenarios.synthetic_names import generate_words
from first72.streams import create_rng

TOWN_COLUMNS = ["town", "district", "lat", "lon", "population"]
PEOPLE_PER_KM2 = 6000  # at a town's centre
MAX_NESTED_SHARE = 0.2  # assumed: a town above this share of a larger one's population is its neighbour
MAX_SPREAD_MULTIPLE = 4  # a town's population is truncated at this many standard deviations
SAMPLE_COUNT, FINE_SAMPLE_COUNT = 200, 2000
MIN_SAMPLES_INSIDE = 20  # with fewer, the estimate is too noisy and the town is resampled
SYNTHETIC_TOWN_COUNT, SYNTHETIC_VILLAGE_COUNT = 12, 40
MAX_SYNTHETIC_POPULATION, MEDIAN_VILLAGE_POPULATION = 80_000, 1200
MAX_REAL_TOWNS = 1000  # the most populous are kept
MAX_DISTRICTS = 30  # for GeoNames towns, which have no district names; fits a report page
MAX_VILLAGE_SHARE = 0.1  # relative to the exposed population of the GeoNames towns
VILLAGE_RANGE_KM, BEARING_JITTER_RADIANS = (0.8, 2.0), 0.5  # offset from a town
NEIGHBOUR_COUNT, NEIGHBOUR_KM = 6, 50
CANDIDATE_COUNT = 10  # candidate positions for each village


def find_nearest_town(lat: Any, lon: Any, towns: pd.DataFrame) -> Ints:
    """Return the index in `towns` of the town nearest to each point (`lat`, `lon`)."""
    return build_kdtree(towns["lat"], towns["lon"]).query(to_xyz(lat, lon))[1]


def _compute_spread_km(towns: pd.DataFrame) -> Any:
    """Return the standard deviation per axis of the population of each of `towns`."""
    return 0.2 + np.sqrt(towns["population"] / (2 * np.pi * PEOPLE_PER_KM2))


def select_exposed_towns(towns: pd.DataFrame, footprint: Footprint) -> pd.DataFrame:
    """Return those `towns` with population inside `footprint`, with Monte Carlo estimates of their exposure."""
    towns = towns.assign(spread_km=_compute_spread_km(towns))
    towns = towns[footprint.is_near(towns["lat"], towns["lon"], MAX_SPREAD_MULTIPLE * towns["spread_km"])]
    offsets = create_rng(0, "probes").standard_normal((SAMPLE_COUNT, 2))
    offsets[0] = 0
    towns = _estimate_exposure(towns, footprint, offsets, np.ones(SAMPLE_COUNT))
    is_outside = ~footprint.contains_points(towns["lat"].to_numpy(), towns["lon"].to_numpy())
    is_marginal = is_outside & (towns["exposed"] < towns["population"] * MIN_SAMPLES_INSIDE / SAMPLE_COUNT)
    if is_marginal.any():
        offsets = create_rng(0, "fine probes").uniform(
            -MAX_SPREAD_MULTIPLE, MAX_SPREAD_MULTIPLE, (FINE_SAMPLE_COUNT, 2)
        )
        towns[is_marginal] = _estimate_exposure(
            towns[is_marginal], footprint, offsets, np.exp(-(offsets**2).sum(axis=1) / 2)
        )
    return towns[(towns["weight"] > 0) & (~is_marginal | (towns["exposed"] >= 1))]


def _estimate_exposure(towns: pd.DataFrame, footprint: Footprint, offsets: Floats, density: Floats) -> pd.DataFrame:
    """Return `towns` with exposure to `footprint` integrated over standardised `offsets` weighted by `density`."""
    order = np.argsort(np.hypot(*offsets.T))
    (north, east), shares = offsets[order].T, density[order] / density.sum()
    lat, lon, spread_km = (towns[[name]].to_numpy() for name in ("lat", "lon", "spread_km"))
    lat, lon = shift_position(lat, lon, spread_km * north, spread_km * east)
    is_inside, intensity = footprint.contains_points(lat, lon), footprint.compute_intensity(lat, lon)
    first_inside = np.arange(len(towns)), is_inside.argmax(axis=1)
    return towns.assign(
        anchor_lat=lat[first_inside],
        anchor_lon=lon[first_inside],
        exposed=towns["population"] * np.round(is_inside @ shares, 12),
        weight=towns["population"] * ((is_inside * 2**intensity) @ shares),
        intensity=(is_inside * intensity) @ shares / np.maximum(is_inside @ shares, 1e-300),
    )


def report_dropped_towns(
    dropped: pd.DataFrame, kept_count: int, footprint: Footprint, key: str, footprint_label: str
) -> None:
    """Warn of the `dropped` towns of `key` nearest to `footprint`; raise InputError if `kept_count` is 0."""
    if dropped.empty:
        return
    nearest = [
        f"{quote_value(dropped['town'].iloc[row])} ({distance_km:,.1f} km)"
        for row, distance_km in footprint.find_nearest(dropped, 5)
    ]
    if not kept_count:
        raise InputError(
            f"{key}: no town lies inside {footprint_label}. The nearest: {', '.join(nearest)}. "
            f"Are lat and lon swapped? To ignore these towns, use --set {key}=none."
        )
    logging.getLogger("first72").warning(
        f"{key}: left out {len(dropped):,} outside {footprint_label}. The nearest: {', '.join(nearest)}."
    )


def assign_districts(towns: pd.DataFrame) -> pd.DataFrame:
    """Return `towns`, each assigned to the district of the nearest of the most exposed towns."""
    district_centres = towns.nlargest(MAX_DISTRICTS, "exposed")
    if district_centres.empty:
        return towns
    return towns.assign(
        district=district_centres["town"].to_numpy()[find_nearest_town(towns["lat"], towns["lon"], district_centres)]
    )


def _subtract_nested_populations(towns: pd.DataFrame) -> pd.DataFrame:
    """Return `towns` with each population reduced by those of the much smaller towns inside it.

    GeoNames lists a city beside its own districts. A town covers the disc, within its region, that its population
    fills at `PEOPLE_PER_KM2`.
    """
    if towns.empty:
        return towns
    population, regions = towns["population"].to_numpy(), towns["region"].to_numpy()
    tree, remainder = build_kdtree(towns["lat"], towns["lon"]), np.zeros(len(towns))
    neighbours = tree.query_ball_point(tree.data, np.sqrt(population / (np.pi * PEOPLE_PER_KM2)))
    for row in np.argsort(population):
        others = np.array(neighbours[row])
        is_nested = (regions[others] == regions[row]) & (population[others] <= MAX_NESTED_SHARE * population[row])
        remainder[row] = max(population[row] - remainder[others[is_nested]].sum(), 0)
    return towns.assign(population=remainder)


def load_real_towns(footprint: Footprint) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the GeoNames towns with population inside `footprint`, and all towns in its vicinity."""
    nearby_towns = geonames.find_towns(expand_extent(footprint.extent, NEIGHBOUR_KM))
    nearby_towns = nearby_towns.astype({"town": str, "lat": float, "lon": float, "population": float})
    nearby_towns = _subtract_nested_populations(nearby_towns).drop(columns="region").assign(district="")
    candidates = nearby_towns[
        footprint.is_near(
            nearby_towns["lat"], nearby_towns["lon"], MAX_SPREAD_MULTIPLE * _compute_spread_km(nearby_towns)
        )
    ]
    return assign_districts(
        select_exposed_towns(candidates.nlargest(MAX_REAL_TOWNS, "population"), footprint)
    ), nearby_towns


def _sample_near_towns(count: int, towns: pd.DataFrame, nearby_towns: pd.DataFrame, footprint: Footprint) -> Floats:
    """Return the latitudes and longitudes of `count` points in `footprint` that are probably on land.

    Each is offset from one of `towns` towards the centroid of its `nearby_towns`, which on a coast is inland. If too
    few are inside, the rest are the sampled points nearest to a town.
    """
    rng, tree, points = (
        create_rng(0, "villages"),
        build_kdtree(nearby_towns["lat"], nearby_towns["lon"]),
        np.empty((2, 0)),
    )
    if len(towns):
        lat, lon = towns[["lat", "lon"]].to_numpy()[rng.integers(len(towns), size=CANDIDATE_COUNT * count)].T
        neighbours = tree.query(to_xyz(lat, lon), k=[*range(1, min(NEIGHBOUR_COUNT + 1, len(nearby_towns)) + 1)])[1]
        north = (nearby_towns["lat"].to_numpy()[neighbours] - lat[:, None]).mean(axis=1)
        east = wrap_lon(nearby_towns["lon"].to_numpy()[neighbours] - lon[:, None]).mean(axis=1) * np.cos(
            np.radians(lat)
        )
        bearing = np.arctan2(east, north) + rng.uniform(-BEARING_JITTER_RADIANS, BEARING_JITTER_RADIANS, len(lat))
        distance_km = rng.uniform(*VILLAGE_RANGE_KM, len(lat))
        points = np.array(shift_position(lat, lon, distance_km * np.cos(bearing), distance_km * np.sin(bearing)))
        points = points[:, footprint.contains_points(*points)]
    if points.shape[1] < count:
        uniform_points = np.array(footprint.sample_points(rng, CANDIDATE_COUNT * count))
        points = np.hstack([points, uniform_points[:, np.argsort(tree.query(to_xyz(*uniform_points))[0])]])
    return points[:, :count]


def add_synthetic_towns(
    real_towns: pd.DataFrame,
    nearby_towns: pd.DataFrame,
    needs_new_towns: bool,
    settings: TownSettings,
    footprint: Footprint,
    roads: Floats | None,
) -> pd.DataFrame:
    """Return `real_towns` plus synthetic villages, on `roads` or near `nearby_towns` if there are any.

    A village joins the nearest town's district. If there are no real towns, or `needs_new_towns` without GeoNames,
    synthetic towns with Zipf-distributed sizes are added first.
    """
    town_count = SYNTHETIC_TOWN_COUNT if real_towns.empty or (needs_new_towns and not settings.geonames) else 0
    village_count = (
        SYNTHETIC_VILLAGE_COUNT
        if needs_new_towns and "villages" not in settings.model_fields_set
        else settings.villages
    )
    rng, total_count = create_rng(0, "invented towns"), town_count + village_count
    if not total_count:
        return real_towns
    if roads is not None:
        lat, lon = roads[rng.integers(len(roads), size=total_count)].T
    else:
        lat, lon = (
            footprint.sample_points(rng, total_count)
            if nearby_towns.empty
            else _sample_near_towns(total_count, real_towns, nearby_towns, footprint)
        )
    names = np.char.capitalize(generate_words(np.arange(1, total_count + 1), 3)).astype(object)
    populations = np.append(
        MAX_SYNTHETIC_POPULATION / np.arange(1, town_count + 1),
        rng.lognormal(np.log(MEDIAN_VILLAGE_POPULATION), 0.8, village_count),
    )
    if needs_new_towns and not town_count:
        populations *= min(MAX_VILLAGE_SHARE * real_towns["exposed"].sum() / populations.sum(), 1)
    synthetic_towns = pd.DataFrame(
        {"town": names, "district": names, "lat": lat, "lon": lon, "population": np.ceil(populations)}
    )
    towns = pd.concat([real_towns[TOWN_COLUMNS], synthetic_towns], ignore_index=True).astype(
        {"town": str, "district": str}
    )
    district_centres, rows = towns[: len(real_towns) + town_count], np.arange(len(real_towns) + town_count, len(towns))
    towns.loc[rows, "district"] = district_centres["district"].to_numpy()[
        find_nearest_town(lat[town_count:], lon[town_count:], district_centres)
    ]
    namesake_rows = rows[rng.random(village_count) < settings.namesake_share]
    original_names = towns["town"].drop(namesake_rows).to_numpy()
    towns.loc[namesake_rows, "town"] = rng.choice(original_names, len(namesake_rows))
    return select_exposed_towns(towns, footprint)
