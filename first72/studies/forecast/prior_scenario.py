"""The prior scenario of a forecast for which the user has none."""

from collections.abc import Mapping
from typing import Any

from first72 import limits
from first72.files.answers import read_answers
from first72.scenarios.scenario import Scenario
from first72.studies.calibrate.clicks import fit_clicks
from first72.studies.calibrate.outlier_filter import filter_answers
from first72.studies.calibrate.scenarios import build_calibrated_scenario
from first72.studies.calibrate.values import GROUP_PREFIX
from first72.studies.forecast.arrivals import INITIAL_BATCH_HOURS
from first72.studies.forecast.past import ActivationHistory

MAX_REDUNDANCY = 1000
MIN_PHOTO_COUNT = 100  # drawn for each pilot run, as a pool for those to come
NO_SCENARIO_NOTE = (
    "Without a scenario, photos and newcomers are assumed to be near their peak and to fade about as fast as they "
    "rose. That is a guess, which --scenario replaces."
)


def infer_scenario(past: ActivationHistory, settings: Mapping[str, Any]) -> Scenario:
    """Return a scenario inferred from `past` and the activation's `settings`, for use when none is specified.

    The area and skills are calibrated from the clicks. An export's platform is assumed to use a fixed redundancy.
    """
    curve: dict[str, Any] = {"peak_hour": past.hour, "decay_hours": past.hour, "night_activity": 1}
    overrides = {GROUP_PREFIX + key: value for key, value in curve.items()} | {"crowd.size": 4 * len(past.volunteers)}
    streamed_count = int((past.photos["hour"] > INITIAL_BATCH_HOURS).sum())
    overrides |= {f"photos.{key}": value for key, value in (curve if streamed_count else {"arrivals": "start"}).items()}
    overrides |= {"towns.geonames": False, "photos.known_share": past.photos["known"].mean()}
    overrides |= {"photos.count": min(max(4 * streamed_count, MIN_PHOTO_COUNT), limits.MAX_PHOTOS)}
    overrides |= {key: settings[key] for key in ("hours", "radius_km", "budget", "fresh_hours") if settings.get(key)}
    if past.is_export:
        overrides["policy"] = f"locked,redundancy={_estimate_redundancy(past)}"
    values = fit_clicks(filter_answers(read_answers(past.answers, activity=True)))
    return build_calibrated_scenario(list(values), overrides)


def _estimate_redundancy(past: ActivationHistory) -> int:
    """Return the upper quartile of answers per photo in `past`; unfinished photos lower the median."""
    return int(past.answers["photo"].value_counts().quantile(0.75, interpolation="higher").clip(1, MAX_REDUNDANCY))
