"""The guesses of a parametric model, which is described by its accuracy and calibration."""

import numpy as np
lazy from scipy.special import expit, logit

from first72.geo import shift_position
from first72.scenarios.scenario import Scenario
from first72.sim.world.shared_errors import Columns
from first72.streams import create_rng


def draw_model_guesses(scenario: Scenario, photos: Columns, seed: int) -> Columns:
    """Return the guess_* columns for `photos` under `seed`, or none without `model.accuracy`.

    Each guess has a score, normal with unit variance and a mean of `separation` for a hit and 0 for a miss. Its
    confidence is the posterior probability of a hit, with `overconfidence` added to the log odds.
    """
    model, rng = scenario.settings.model, create_rng(seed, "model")
    lat, lon, hour, original = (np.asarray(photos[name]) for name in ("lat", "lon", "hour", "original"))
    count, has_position = len(lat), ~np.isnan(lat)
    if model.accuracy is None or not has_position.any():
        return {}
    is_hit = (rng.random(count) < model.accuracy) & has_position
    scores = rng.normal(model.separation * is_hit)
    log_odds = logit(model.accuracy) + model.separation * (scores - model.separation / 2) + model.overconfidence
    if model.failure_hour is not None:
        is_hit &= hour < model.failure_hour
    hit_km, miss_km = (
        scenario.radius_km * rng.beta(2, 4, count),
        scenario.radius_km + rng.rayleigh(model.miss_km, count),
    )
    distance_km, bearing = np.where(is_hit, hit_km, miss_km), rng.uniform(0, 2 * np.pi, count)
    # A photo without a position uses a random photo's; a missing guess would leak its kind.
    rows = np.where(has_position, np.arange(count), rng.choice(np.flatnonzero(has_position), count))
    lat, lon = shift_position(lat[rows], lon[rows], distance_km * np.cos(bearing), distance_km * np.sin(bearing))
    rows = np.where(original < 0, np.arange(count), original)
    return {"guess_lat": lat[rows], "guess_lon": lon[rows], "guess_confidence": expit(log_odds)[rows]}
