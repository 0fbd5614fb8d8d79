"""Validation of the results of user-defined estimators."""

import numpy as np

from first72.error_attribution import attribute_errors, is_custom
from first72.errors import AgentError
from first72.estimators.base import Answers, Estimator, Locations, Profiles
from first72.geo import Floats


def learn_and_validate(estimator: Estimator, answers: Answers) -> Profiles:
    """Return `estimator.learn(answers)`; raise AgentError if a user-defined estimator's result is invalid."""
    if not is_custom(estimator):
        return estimator.learn(answers)
    with attribute_errors(estimator):
        profiles = estimator.learn(answers)
    if not isinstance(profiles, Profiles):
        raise AgentError(f"must return first72.Profiles from learn(), not {type(profiles).__name__}.", estimator)
    profiles.sigma = _to_float_array(estimator, profiles.sigma, "sigma", "volunteer", (answers.n_volunteers,))
    if ((profiles.sigma < 0) | np.isinf(profiles.sigma)).any():
        raise AgentError("must return sigmas that are finite and 0 or more, or NaN where unknown.", estimator)
    if profiles.blunder_rate is not None:
        rate = _to_float_array(estimator, profiles.blunder_rate, "blunder_rate", "volunteer", (answers.n_volunteers,))
        if ((rate < 0) | (rate > 1)).any():
            raise AgentError("must return blunder rates between 0 and 1.", estimator)
        profiles.blunder_rate = rate
    profiles.evidence = answers
    return profiles


def locate_and_validate(estimator: Estimator, answers: Answers, profiles: Profiles, radius: float) -> Locations:
    """Return `estimator.locate(answers, profiles, radius)`; raise AgentError if a user-defined result is invalid."""
    if not is_custom(estimator):
        return estimator.locate(answers, profiles, radius)
    with attribute_errors(estimator):
        locations = estimator.locate(answers, profiles, radius)
    if not isinstance(locations, Locations):
        raise AgentError(f"must return first72.Locations from locate(), not {type(locations).__name__}.", estimator)
    points = _to_float_array(
        estimator, locations.points, "points", "photo", (answers.n_photos, answers.points.shape[1])
    )
    radius90, p_within, review = (
        _to_float_array(estimator, getattr(locations, name), name, "photo", (answers.n_photos,))
        for name in ("radius90", "p_within", "review")
    )
    if not np.isfinite(points[answers.photo]).all():
        raise AgentError("must give a finite location to every photo that has a click.", estimator)
    if not (radius90[answers.photo] >= 0).all():
        raise AgentError("must give a radius90 of 0 or more to every photo that has a click.", estimator)
    if not (np.abs(p_within[answers.photo] - 0.5) <= 0.5).all():
        raise AgentError("must give a p_within between 0 and 1 to every photo that has a click.", estimator)
    return Locations(points, radius90, p_within, review.astype(bool), review_reason=locations.review_reason)


def _to_float_array(estimator: Estimator, values: object, name: str, row_label: str, shape: tuple[int, ...]) -> Floats:
    """Return `values` as a float array of `shape`, or raise AgentError for the field `name` of `estimator`."""
    try:
        array = np.ascontiguousarray(values, dtype=float)
    except TypeError, ValueError:
        raise AgentError(f"must return numbers as {name}.", estimator) from None
    if array.shape != shape:
        raise AgentError(
            f"must return {name} with one row per {row_label}: shape {shape}, not {array.shape}.", estimator
        )
    return array
