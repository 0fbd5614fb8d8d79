"""The World: tables that are identical for every policy."""

from dataclasses import astuple, dataclass, field
from datetime import datetime
from typing import Any, Literal

import pandas as pd

from first72.geo import KM_PER_DEGREE, Extent
from first72.scenarios.footprint import Footprint

AREA_GRID_DEGREES = 7 / KM_PER_DEGREE  # much wider than a right pin's usual radius, and through no round position


@dataclass(frozen=True)
class BehaviourParameters:
    """Behaviour parameters shared by all volunteers. The defaults are those of a scenario of tables."""

    task_time: Literal["lognormal", "exponential"] = "lognormal"
    task_log_deviation: float = 0.6
    tail_degrees: float | None = None  # Student's t in place of normal noise
    lookalike_sigma_km: float = 1.0  # scatter of the blunders that go to a photo's twin
    irrelevant_seconds: float | None = None  # to reject an irrelevant photo; None for a whole task


@dataclass(frozen=True)
class World:
    """The ground truth of one run. Every column below is always present, NaN or empty where it does not apply.

    photos, sorted by hour, none after the run's end:
        photo (the user's id), hour, kind (placeable, duplicate, irrelevant, unplaceable),
        lat, lon (NaN for a photo that has no place), original (the row of the photo that a duplicate repeats, else -1),
        detected (a duplicate that the platform merges),
        difficulty, priority, town, district, hint_lat, hint_lon,
        twin_lat, twin_lon, twin_share (the share of this photo's blunders that go to its look-alike town),
        guess_lat, guess_lon, guess_confidence (a model's prediction),
        known (posted with its position; photos.known_stock adds known photos at hour 0),
        report_hours (from its pin's release until a responder reports the truth; NaN for never),
        offset_north_km, offset_east_km (the bias shared by all volunteers),
        decoy_lat, decoy_lon, misled_share (a wrong position, and the share of volunteers who click it).
        Where they exist, also place_id, concepts, user and tags; read those through `draw_photo_metadata`.
    volunteers, where a larger crowd only appends rows (but a table's crowd is subsampled in nested subsets):
        volunteer (the user's id), group, sigma_km, blunder_rate, seconds (the median; the mean if exponential),
        home_lat, home_lon, home_radius_km, home_sharpness (sigma is divided by this for photos inside the home area),
        patience_minutes (idle time before ending a shift; may be infinite), abandon_rate,
        cannot_place_rate (on a placeable photo of difficulty 1), guess_rate (clicks on a photo that has no place),
        max_answers (may be infinite), spam_rate (tasks answered quickly with the map as it opens),
        hint_rate (hinted photos answered at the hint), accept_rate (shown pins accepted unchecked).
    shifts, sorted and not overlapping for any one volunteer:
        volunteer (a row of `volunteers`), start_hour, end_hour.
    towns: town, district, lat, lon, population.
    districts: district, lat, lon, people (inside the footprint), intensity (their mean MMI, NaN without one),
        hit (their damage per head, as a share of the worst-hit town's). Empty if the scenario has no towns.
    """

    hours: float
    radius_km: float
    photos: pd.DataFrame
    volunteers: pd.DataFrame
    shifts: pd.DataFrame
    towns: pd.DataFrame
    extent: Extent  # the support of uniform blunders
    forecast: int  # the platform's noisy forecast of the number of photos to locate
    budget: int | None = None
    behaviour: BehaviourParameters = BehaviourParameters()
    footprint: Any = None  # a shapely geometry in (lon, lat), for maps
    districts: pd.DataFrame = field(default_factory=pd.DataFrame)
    fresh_hours: float = 3.0
    start: datetime | None = None

    @property
    def area(self) -> Extent:
        """The extent given to the platform. An extent derived from photos is snapped outwards to a grid."""
        if self.footprint is not None and self.extent == Footprint(self.footprint).extent:
            return self.extent
        return snap_to_grid(self.extent)


def snap_to_grid(extent: Extent) -> Extent:
    """Return `extent` expanded to the cells of a fixed grid, so that its edges reveal no photo's position."""
    south, west, north, east = (edge // AREA_GRID_DEGREES * AREA_GRID_DEGREES for edge in astuple(extent))
    return Extent(max(south, -90), west, min(north + AREA_GRID_DEGREES, 90), min(east + AREA_GRID_DEGREES, west + 360))
