"""The footprint with its towns and roads. It is the same for every seed, so that districts can be compared."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import UTC
from functools import cached_property

import numpy as np
import pandas as pd
import shapely

from first72 import limits
from first72.errors import InputError
from first72.files.hazards import ShakeMap
from first72.geo import KM_PER_DEGREE, Floats
from first72.scenarios import footprint as footprints
from first72.scenarios import geonames
from first72.scenarios.footprint import Footprint
from first72.scenarios.geometry import unwrap_lon
from first72.scenarios.inputs import InputFile
from first72.scenarios.schema import Settings, Town, TownSettings
from first72.scenarios.towns import (
    TOWN_COLUMNS,
    add_synthetic_towns,
    assign_districts,
    load_real_towns,
    report_dropped_towns,
    select_exposed_towns,
)

DEFAULT_FOOTPRINT = footprints.build_from_points([0], [0], margin_km=30)  # for a scenario without a location
MAX_LOGGED_TOWNS = 15
ROAD_STEP_KM, MAX_ROAD_POINTS = 0.02, 1_000_000
log = logging.getLogger("first72")


@dataclass(frozen=True)
class Area:
    """The footprint with its towns and roads.

    Besides TOWN_COLUMNS, `towns` has spread_km, anchor_lat and anchor_lon (the point in the footprint nearest the
    centre), exposed (population in the footprint), weight (relative photo rate), intensity (mean MMI, NaN if the hazard
    has none) and hit (damage per head relative to the worst-hit town).
    """

    footprint: Footprint
    towns: pd.DataFrame
    roads: Floats | None  # (lat, lon) of densely spaced points along the roads inside the footprint
    local_hour: float
    town_source: str  # a sentence naming the source of the towns; empty if the scenario lists them

    @cached_property
    def districts(self) -> pd.DataFrame:
        """Each district's exposed population, mean intensity and mean hit, positioned at its largest town."""
        towns = self.towns.sort_values("exposed", ascending=False, kind="stable")
        sums = towns[["intensity", "hit"]].mul(towns["exposed"], axis=0).assign(people=towns["exposed"])
        sums = sums.groupby(towns["district"]).sum(min_count=1)
        means = sums[["intensity", "hit"]].div(sums["people"], axis=0)
        positions = towns.groupby("district")[["lat", "lon"]].first()
        return positions.assign(people=np.ceil(sums["people"])).join(means).reset_index()

    @cached_property
    def namesakes(self) -> tuple[list[int], list[int]]:
        """The indices of towns with duplicate names, and for each the index of another town of that name."""
        name_groups = [rows for rows in self.towns.groupby("town").indices.values() if len(rows) > 1]
        return [row for rows in name_groups for row in rows], [row for rows in name_groups for row in np.roll(rows, 1)]

    @property
    def utc_offset_hours(self) -> float:
        """The offset of solar time from UTC. Civil time zones are not modelled."""
        return self.footprint.extent.centre[1] / 15


def build_area(
    settings: Settings, inputs: Mapping[str, InputFile], built_in_towns: Collection[Town], is_land: bool
) -> Area:
    """Build the Area that `settings` and `inputs` describe.

    `built_in_towns` outside the footprint are dropped without a warning. If `is_land`, villages are sampled uniformly.
    """
    listed_towns = _get_listed_towns(settings.towns, inputs)
    key = "towns.file" if settings.towns.file else "towns.places"
    footprint = _build_footprint(settings, inputs, listed_towns)
    roads = _sample_road_points(inputs["towns.roads"].content, footprint) if "towns.roads" in inputs else None
    if (inside_count := footprint.contains_points(listed_towns["lat"], listed_towns["lon"]).sum()) > limits.MAX_TOWNS:
        raise InputError(f"{key} has {inside_count:,} towns in the footprint, past the limit of {limits.MAX_TOWNS:,}.")
    towns, origin = select_exposed_towns(listed_towns, footprint), ""
    towns = assign_districts(towns) if towns["district"].isna().any() else towns
    dropped_towns = listed_towns[listed_towns["population"] > 0].drop(towns.index)
    dropped_user_towns = dropped_towns.drop(
        [row for row, town in enumerate(settings.towns.places) if town in built_in_towns], errors="ignore"
    )
    footprint_label = "the photos' extent" if settings.photos.file else "the hazard's footprint"
    report_dropped_towns(dropped_user_towns, len(towns), footprint, key, footprint_label)
    if not settings.photos.file:
        # A built-in scenario's towns are replaced if most lie outside the footprint, or the outline is overridden.
        has_new_outline = (
            settings.towns.geonames and not is_land and bool(settings.hazard.file or settings.hazard.outline)
        )
        is_inherited = not settings.towns.file and set(settings.towns.places) <= set(built_in_towns)
        needs_new_towns = (
            towns.empty
            or (dropped_user_towns.empty and len(dropped_towns) > len(towns))
            or (is_inherited and has_new_outline)
        )
        nearby_towns = listed_towns if settings.towns.geonames and not is_land else listed_towns[:0]
        if needs_new_towns and settings.towns.geonames and footprint is not DEFAULT_FOOTPRINT:
            towns, nearby_towns = load_real_towns(footprint)
            origin = _log_town_source(towns, nearby_towns)
        towns = add_synthetic_towns(towns, nearby_towns, needs_new_towns, settings.towns, footprint, roads)
    weight_per_head = towns["weight"] / towns["population"]
    towns = towns.assign(
        hit=weight_per_head / weight_per_head.max(), intensity=towns["intensity"].where(towns["intensity"] > 0)
    )
    return Area(footprint, towns.reset_index(drop=True), roads, _get_local_hour(settings, inputs, footprint), origin)


def _log_town_source(towns: pd.DataFrame, nearby_towns: pd.DataFrame) -> str:
    """Log and return a sentence on the GeoNames `towns` in the footprint, given all `nearby_towns`."""
    if towns.empty:
        sea_warning = " With none near it either, they may lie in the sea." if nearby_towns.empty else ""
        log.warning(origin := f"GeoNames has no town in the footprint, so its towns are invented.{sea_warning}")
        return origin
    names = towns.nlargest(MAX_LOGGED_TOWNS, "exposed")["town"]
    suffix = f" and {len(towns) - len(names):,} more" if len(towns) > len(names) else ""
    log.info(origin := f"Towns from {geonames.ATTRIBUTION}: {', '.join(names)}{suffix}.")
    return origin


def _get_listed_towns(towns: TownSettings, inputs: Mapping[str, InputFile]) -> pd.DataFrame:
    """Return the table of listed `towns`. A blank district is the town's name; in a GeoNames dump it is NaN."""
    if towns.file:
        table = inputs["towns.file"].content[TOWN_COLUMNS]
    else:
        table = pd.DataFrame([tuple(dict(town).values()) for town in towns.places], columns=TOWN_COLUMNS)
    table = table.astype({"town": str, "district": str, "lat": float, "lon": float, "population": float})
    return table.assign(district=table["district"].mask(table["district"] == "", table["town"]))


def _build_footprint(settings: Settings, inputs: Mapping[str, InputFile], towns: pd.DataFrame) -> Footprint:
    """Build the footprint from the first source in `settings`: photos, hazard, roads or `towns`."""
    hazard = settings.hazard
    if settings.photos.file:
        photos = inputs["photos.file"].content
        return footprints.build_from_points(photos["lat"], photos["lon"], margin_km=1)
    if hazard.file:
        content = inputs["hazard.file"].content
        is_shakemap = isinstance(content, ShakeMap)
        return (
            footprints.build_from_shakemap(hazard, content)
            if is_shakemap
            else footprints.build_from_zones(hazard, content)
        )
    if hazard.outline:
        return footprints.build_from_outline(hazard.outline)
    if hazard.lat is not None and hazard.lon is not None:
        return footprints.build_from_epicentre(hazard, hazard.lat, hazard.lon)
    if towns.empty and "towns.roads" in inputs:
        lon, lat = np.concatenate(inputs["towns.roads"].content).T
        return footprints.build_from_points(lat, lon, margin_km=0.1)
    return DEFAULT_FOOTPRINT if towns.empty else footprints.build_from_points(towns["lat"], towns["lon"], margin_km=10)


def _get_local_hour(settings: Settings, inputs: Mapping[str, InputFile], footprint: Footprint) -> float:
    """Return the local time of day at hour 0, from `settings` or the ShakeMap in `inputs`; by default noon."""
    if settings.hazard.local_hour is not None:
        return settings.hazard.local_hour
    shakemap = inputs["hazard.file"].content if settings.hazard.file else None
    time = settings.start or getattr(shakemap, "time", None)
    if time is None:
        if isinstance(shakemap, ShakeMap):
            log.warning("hazard.file has no readable time, so hour 0 is noon. Set start.")
        return 12.0
    clock_time, offset_hours = (time.astimezone(UTC), footprint.extent.centre[1] / 15) if time.tzinfo else (time, 0)
    return (clock_time.hour + clock_time.minute / 60 + offset_hours) % 24


def _sample_road_points(lines: list[Floats], footprint: Footprint) -> Floats:
    """Return (lat, lon) rows of evenly spaced points along `lines` that lie inside `footprint`."""
    centre_lon = footprint.extent.centre[1]
    roads = shapely.MultiLineString([np.column_stack([unwrap_lon(xy[:, 0], centre_lon), xy[:, 1]]) for xy in lines])
    step_degrees = max(ROAD_STEP_KM / KM_PER_DEGREE, roads.length / MAX_ROAD_POINTS)
    lon, lat = shapely.get_coordinates(shapely.segmentize(roads, step_degrees)).T
    is_inside = footprint.contains_points(lat, lon)
    if not is_inside.any():
        raise InputError("towns.roads: no road lies inside the hazard's footprint.")
    return np.column_stack([lat, unwrap_lon(lon, 0)])[is_inside]
