"""The clicks that the error model is fitted to, as errors on a plane around each photo's pin."""

from typing import NamedTuple, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from first72.estimators.base import Answers
from first72.estimators.consensus import Consensus, extract_points
from first72.estimators.robust.profiles import RobustProfiles
from first72.geo import Floats, Ints

MAX_CLICKS = 5000


class ClickSample(NamedTuple):
    """Clicks in an order that depends on neither ids nor rows. Lengths are in multiples of `unit`."""

    # By click.
    photo: Ints
    volunteer: Ints
    errors: Floats  # one row per axis
    sigmas: Floats  # its volunteer's, by the consensus
    blunder_rates: Floats  # likewise
    # By photo.
    pins: Floats
    is_known: NDArray[np.bool_]
    click_counts: Ints
    unplaced_counts: Ints

    area: float  # over which blunders are spread
    unit: float  # the consensus's median sigma

    @classmethod
    def from_consensus(cls, fit: Consensus) -> ClickSample:
        """Return up to `MAX_CLICKS` of the clicks in `fit`, which must come from the estimator `robust`."""
        profiles = cast(RobustProfiles, fit.profiles)
        answers, unit = cast(Answers, profiles.evidence), profiles.population.median_sigma
        pins, unplaced_counts = extract_points(fit.locations), cast(Ints, answers.unplaced)
        is_known = fit.locations["known"].to_numpy() if "known" in fit.locations else np.zeros(len(pins), bool)
        # Copied clicks would look like perfect agreement.
        is_copy = pd.DataFrame(answers.points).assign(photo=answers.photo).duplicated(keep=False).to_numpy()
        answers = answers.filter_clicks(~is_copy)
        # A large log is reduced to known photos and to the photos of its most active volunteers, because a home area
        # is identifiable only from many clicks.
        log_activity = pd.Series(np.log(fit.volunteers["answers"].to_numpy())[answers.volunteer])
        priorities = (
            log_activity.groupby(answers.photo).transform("mean").round(6),
            fit.locations["answers"].to_numpy()[answers.photo] > 1,
            is_known[answers.photo],
        )
        rows = np.lexsort((*answers.points.T, *pins[answers.photo].T, *priorities))[::-1][:MAX_CLICKS]
        photo, photos = pd.factorize(answers.photo[rows])
        volunteer = answers.volunteer[rows]
        return cls(
            photo,
            pd.factorize(volunteer)[0],
            _project_errors(answers.points[rows], pins[photos][photo]) / unit,
            profiles.sigma[volunteer] / unit,
            cast(Floats, profiles.blunder_rate)[volunteer],
            pins[photos] / unit,
            is_known[photos],
            np.bincount(photo),
            unplaced_counts[photos],
            float(profiles.model.crowd["area"]) / unit**answers.dimensions,
            unit,
        )

    @property
    def informative_photo_count(self) -> int:
        return int((self.is_known | (self.click_counts > 1)).sum())

    def sum_by_photo(self, values: np.ndarray) -> Floats:
        """Return each photo's sum of `values`, whose last axis is by click."""
        return np.bincount(self.photo, values) if values.ndim == 1 else np.array(list(map(self.sum_by_photo, values)))


def _project_errors(points: Floats, pins: Floats) -> Floats:
    """Return `points` minus `pins` with a row per axis; on the globe, on the tangent plane with their lengths kept."""
    errors = points - pins
    if points.shape[1] < 3:
        return errors.T.copy()
    tangent_axes = np.linalg.svd(pins[:, None, :]).Vh[:, 1:]
    bearings = np.arctan2(*np.einsum("cax,cx->ac", tangent_axes, errors))
    return np.linalg.norm(errors, axis=1) * np.array([np.cos(bearings), np.sin(bearings)])
