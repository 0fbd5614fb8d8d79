"""The robust estimator in batch mode, on a complete table of answers."""

from copy import copy
from dataclasses import replace

import numpy as np

from first72.estimators.base import Answers, Estimator, Locations, Profiles
from first72.estimators.beliefs import Beliefs
from first72.estimators.coordinates import arc_to_chord_km
from first72.estimators.robust import constants as c
from first72.estimators.robust.model import RobustModel
from first72.estimators.robust.online import RobustBeliefs
from first72.estimators.robust.profiles import RobustProfiles
from first72.geo import Floats, Ints


class Robust(Estimator):
    """Locates each photo at the dominant mode of its posterior, under a mixture model with outliers.

    Model: with its volunteer's blunder rate, a click is a blunder (an outlier) from a fitted background density.
    Otherwise it is an inlier, normal with the volunteer's sigma times the photo's difficulty. A photo may have a decoy
    position or no position, and its clicks share an offset. Fitting alternates between per-click likelihoods (E-step)
    and population parameters (M-step). The constructor takes no arguments.
    """

    @property
    def beliefs(self) -> type[Beliefs]:
        """The class that follows a run: incremental, unless a subclass overrides `learn`, `place` or `locate`."""
        is_overridden = any(
            getattr(type(self), name) is not getattr(Robust, name) for name in ("learn", "place", "locate")
        )
        return Beliefs if is_overridden else RobustBeliefs

    def learn(self, answers: Answers) -> Profiles:
        """Fit the model to `answers` by EM, and return the profiles with the fitted model attached."""
        ordered, photo_indexes = _sort_canonically(answers)
        model = RobustModel(answers.points.shape[1], answers.n_volunteers, sigma=1.0).with_answers(ordered)
        model.initialize_scale()
        answered, volunteers, previous_log_sigma = model.get_answered_photos(), np.arange(answers.n_volunteers), np.inf
        max_iterations = c.MAX_ITERATIONS if len(answers.photo) < c.LARGE_TABLE_CLICKS else c.LARGE_TABLE_ITERATIONS
        for iteration in range(max_iterations if model.initial_sigma else 0):
            model.update_likelihoods(answered)
            model.fit_population()
            log_sigma = model.compute_skills(volunteers)[0]
            if (
                iteration >= c.MIN_ITERATIONS
                and np.abs(log_sigma - previous_log_sigma).mean() < c.CONVERGENCE_TOLERANCE
            ):
                break
            previous_log_sigma = log_sigma
        model.update_likelihoods(answered)
        return RobustProfiles.from_model(model, answers, photo_indexes)

    def locate(self, answers: Answers, profiles: Profiles, radius: float) -> Locations:
        """Return the locations of the photos in `answers` under `profiles`, with probabilities within `radius`."""
        fitted = profiles if isinstance(profiles, RobustProfiles) else None
        if fitted and fitted.model.initial_sigma and answers is fitted.evidence:
            model, photo_indexes = copy(fitted.model), fitted.photo_indexes
            model.volunteers = model.volunteers.copy()
        else:
            ordered, photo_indexes = _sort_canonically(answers)
            if fitted and fitted.model.initial_sigma:
                model = fitted.model.with_answers(ordered)
            else:  # Sigma is not identifiable, so it defaults to the radius.
                positive_sigmas = profiles.sigma[profiles.sigma > 0]
                sigma = float(np.median(positive_sigmas)) if len(positive_sigmas) else radius
                model = RobustModel(answers.points.shape[1], answers.n_volunteers, sigma).with_answers(ordered)
                model.initialize_maps()
            model.update_densities()
        _apply_profile_overrides(profiles, model)
        results = model.locate_photos(
            photo_indexes,
            arc_to_chord_km(radius) if answers.space == "globe" else radius,
            self._compute_custom_points(answers, profiles, radius),
        )
        points, review_reason = results["point"][:, : answers.points.shape[1]], results["review_reason"]
        return Locations(
            points, results["radius90"], results["p_within"], review_reason > 0, review_reason=review_reason
        )

    def _compute_custom_points(self, answers: Answers, profiles: Profiles, radius: float) -> Floats | None:
        """Return each photo's point from an overridden `place` on `answers`, or None if it is not overridden."""
        if type(self).place is Estimator.place:
            return None
        return self._place_each_photo(answers, np.nan_to_num(self.compute_click_sigmas(answers, profiles), nan=radius))


def _apply_profile_overrides(profiles: Profiles, model: RobustModel) -> None:
    """Write into `model` the sigmas and blunder rates that a subclass has changed in `profiles`."""
    log_sigma, _, rate = model.compute_skills(np.arange(len(model.volunteers)))
    shift = np.log(np.maximum(profiles.sigma, 1e-300)) - log_sigma
    model.volunteers["log_sigma_shift"] = np.nan_to_num(shift).clip(2 * c.GRID[0], 2 * c.GRID[-1])
    if profiles.blunder_rate is not None:
        changed = np.abs(profiles.blunder_rate - rate) > 0
        model.volunteers["blunder_rate_override"] = np.where(
            changed, profiles.blunder_rate.clip(c.MIN_PROBABILITY, 1 - c.MIN_PROBABILITY), 0
        )


def _sort_canonically(answers: Answers) -> tuple[Answers, Ints]:
    """Return `answers` in an order that depends only on the clicks, and each photo's new index.

    The fit depends slightly on order, and must not depend on ids. The order is shuffled, so any slice is unbiased.
    """

    def assign_indexes(owner: Ints, count: int, columns: list[np.ndarray], *tie_breakers: np.ndarray) -> Ints:
        """Return shuffled indexes for `count` owners, ranked by their sums of `columns`, then by `tie_breakers`."""
        sums = [np.bincount(owner[coordinate_order], column[coordinate_order], count) for column in columns]
        return np.random.default_rng(0).permutation(count)[np.lexsort([*tie_breakers, *sums]).argsort()]

    axes = list((answers.points - np.median(answers.points, axis=0) if len(answers.photo) else answers.points).T)
    coordinate_order = np.lexsort(axes)  # Summing in this order is bit-for-bit reproducible.
    photo_sums = [np.bincount(answers.photo[coordinate_order], axis[coordinate_order])[answers.photo] for axis in axes]
    volunteer = assign_indexes(answers.volunteer, answers.n_volunteers, [*photo_sums, *axes])[answers.volunteer]
    tie_breakers = [] if answers.unplaced is None else [answers.unplaced]
    new_indexes = assign_indexes(answers.photo, answers.n_photos, [volunteer, *axes], *tie_breakers)
    rows, photos = np.lexsort((volunteer, new_indexes[answers.photo])), new_indexes.argsort()
    by_photo = {name: getattr(answers, name) for name in ("unplaced", "known", "audited", "guesses")}
    reordered = {name: values[photos] for name, values in by_photo.items() if values is not None}
    return replace(answers.take_clicks(rows), photo=new_indexes[answers.photo[rows]], **reordered), new_indexes
