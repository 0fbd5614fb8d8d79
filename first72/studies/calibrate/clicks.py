"""Fits the area, hints, spam, blunders and unplaceable photos to click positions."""

from collections.abc import Iterator
from math import ceil, hypot
from typing import cast

import numpy as np
import pandas as pd

from first72.estimators.robust.profiles import RobustProfiles
from first72.geo import KM_PER_DEGREE, geodesic_km, to_lat_lon, to_xyz, wrap_lon
from first72.sim.noise import SPAM_SPEEDUP
from first72.studies.calibrate.blunders import BLUNDER_KEY, fit_blunders
from first72.studies.calibrate.click_sample import ClickSample
from first72.studies.calibrate.error_model import compute_cannot_place_rate
from first72.studies.calibrate.error_values import ERROR_KEYS, MIN_PHOTO_COUNT, fit_errors
from first72.studies.calibrate.outlier_filter import FilteredAnswers
from first72.studies.calibrate.values import (
    GROUP_PREFIX,
    CalibratedValue,
    make_assumed_values,
    make_fitted_value,
    make_uncertainty_range,
)

MIN_UNPLACEABLE_SHARE = 0.01
UNPLACEABLE_ERROR_RATIO = 1.5  # assumed: its sampling error over that of observed cases
UNPLACEABLE_LOG_BIAS = 0.12  # measured: on the built-in scenarios (benchmarks/calibration.py)
RAYLEIGH_MEDIAN = np.sqrt(2 * np.log(2))  # the median distance of a normal point on the plane, in sigmas
AREA_TRIM_SHARE = 0.005  # of the pins, trimmed from each side of the bounding box
MAX_LAT, MAX_HALF_WIDTH, CORNER_STEP = 85, 160, 30  # in degrees; the step keeps a wide box's direction unambiguous


def fit_clicks(filtered: FilteredAnswers | None) -> Iterator[CalibratedValue]:
    """Yield the scenario values that `filtered` determines."""
    if filtered is None:
        yield from make_assumed_values("the answers have no positions", *ERROR_KEYS, BLUNDER_KEY)
        return
    answers, fit = filtered
    if "lat" in fit.locations:
        yield _fit_area(fit.locations.dropna(subset="lat"))
        yield from _fit_hints(answers[~answers["is_spam"]], fit.locations)
    clicks = None if np.isnan(fit.profiles.sigma).all() else ClickSample.from_consensus(fit)
    if clicks is None or clicks.informative_photo_count < MIN_PHOTO_COUNT:
        reason = f"fewer than {MIN_PHOTO_COUNT} photos have clicks that differ"
        yield from make_assumed_values(reason, *ERROR_KEYS, BLUNDER_KEY)
        return
    profiles, answer_counts = cast(RobustProfiles, fit.profiles), fit.volunteers["answers"].to_numpy()
    yield from fit_errors(clicks, profiles, answer_counts)
    yield from fit_blunders(profiles, answer_counts)
    # Simulated spammers answer faster, so their share of answers is converted to a share of volunteers.
    spam_fraction = answers["is_spam"].mean()
    spammer_share = spam_fraction / (spam_fraction + SPAM_SPEEDUP * (1 - spam_fraction))
    evidence = f"{len(filtered.spammers):,} people gave {spam_fraction:.1%} of the answers"
    yield make_fitted_value(f"{GROUP_PREFIX}spammer_share", spammer_share, evidence)
    population = profiles.population
    if (cannot_place_count := fit.counts["cannot_place"]) or population.placeless_share > MIN_UNPLACEABLE_SHARE:
        evidence = f'from {cannot_place_count:,} answers of "cannot place", and the photos on which nobody agrees'
        yield make_fitted_value("photos.unplaceable_share", population.placeless_share, evidence)
        unplaceable_count = population.placeless_share * len(fit.locations)
        log_error = hypot(UNPLACEABLE_ERROR_RATIO / (unplaceable_count + 1) ** 0.5, UNPLACEABLE_LOG_BIAS)
        yield make_uncertainty_range("photos.unplaceable_share", population.placeless_share, log_error, 1)
        yield make_fitted_value(f"{GROUP_PREFIX}cannot_place_rate", compute_cannot_place_rate(population), evidence)
        yield make_fitted_value(f"{GROUP_PREFIX}guess_rate", population.guess_rate, evidence)


def _fit_hints(answers: pd.DataFrame, locations: pd.DataFrame) -> Iterator[CalibratedValue]:
    """Yield the hint share, hint error and hint rate of `answers`, measured against the consensus `locations`."""
    hinted_answers, photos = answers.dropna(subset="hint_lat"), answers.drop_duplicates("photo")
    located_photos = photos[["photo", "hint_lat", "hint_lon"]].merge(locations[["photo", "lat", "lon"]]).dropna()
    if len(located_photos):
        error_km = np.median(geodesic_km(*located_photos[["lat", "lon", "hint_lat", "hint_lon"]].to_numpy().T))
        yield make_fitted_value(
            "photos.hint_share", photos["hint_lat"].notna().mean(), "of the photos that were answered"
        )
        yield make_fitted_value(
            "photos.hint_sigma_km", error_km / RAYLEIGH_MEDIAN, "from the hints' distances to the pins"
        )
        yield make_fitted_value(
            f"{GROUP_PREFIX}hint_rate",
            hinted_answers["at_hint"].mean(),
            f"from {len(hinted_answers):,} answers that had a hint",
        )


def _fit_area(pins: pd.DataFrame) -> CalibratedValue:
    """Return `hazard.outline` as a bounding box of `pins`, without those flagged for review if enough remain."""
    if (~pins["review"]).sum() >= MIN_PHOTO_COUNT:
        pins = pins[~pins["review"]]
    centre_lon = to_lat_lon(to_xyz(pins["lat"], pins["lon"]).mean(axis=0))[1]
    quantiles, margin = [AREA_TRIM_SHARE, 1 - AREA_TRIM_SHARE], np.array([-0.5, 0.5]) / KM_PER_DEGREE
    south, north = np.quantile(pins["lat"], quantiles).clip(0.01 - MAX_LAT, MAX_LAT - 0.01) + margin
    west, east = (
        np.quantile(wrap_lon(pins["lon"] - centre_lon), quantiles).clip(-MAX_HALF_WIDTH, MAX_HALF_WIDTH) + margin
    )
    lons = wrap_lon(centre_lon + np.linspace(west, east, ceil((east - west) / CORNER_STEP) + 1))
    corners = [(south, lon) for lon in lons] + [(north, lon) for lon in lons[::-1]]
    return make_fitted_value("hazard.outline", np.round(corners, 3).tolist(), f"a box around {len(pins):,} pins")
