"""The robust model's state, and the fitting steps that batch and online modes share."""

from copy import copy
from typing import Any

import numpy as np

from first72.estimators.base import Answers
from first72.estimators.coordinates import estimate_rounding_variances
from first72.estimators.population import Population
from first72.estimators.robust import anchors, fitting, guess_calibration, localization, maps, offsets, skills
from first72.estimators.robust import constants as c
from first72.estimators.robust.records import (
    AT_HOME,
    CLICK,
    CLICK_ANCHOR,
    CROWD,
    GUESS,
    LOCATION,
    NO_HOME,
    NO_ROW,
    PHOTO,
    SIGMA_COUNT,
    TRUTH,
    UNPLACED,
    VOLUNTEER,
    allocate_records,
)
from first72.geo import Floats, Ints


def pad_to_xyz(points: Floats) -> Floats:
    """Return `points` padded with zeros to three columns."""
    return np.column_stack([points, np.zeros((len(points), 3 - points.shape[1]))])


def sample_evenly(rows: np.ndarray, max_count: int) -> np.ndarray:
    """Return at most `max_count` evenly spaced elements of `rows`."""
    return rows if len(rows) <= max_count else rows[np.arange(max_count) * len(rows) // max_count]


class RobustModel:
    def __init__(self, axis_count: int, n_volunteers: int, sigma: float) -> None:
        """Create an empty model; `sigma` is the population's median until two clicks can be compared."""
        self.clicks = allocate_records(CLICK, 0)
        self.photos = allocate_records(PHOTO, 0)
        self.volunteers = allocate_records(VOLUNTEER, n_volunteers)
        self.crowd_array = allocate_records(CROWD, 1)  # length 1: numba unboxes an array faster than a record
        self.crowd["dimensions"], self.crowd["on_globe"] = min(axis_count, 2), axis_count == 3
        self.row_count = 0
        self.initial_sigma: float | None = None
        self._latest_sigma = 0.0  # estimated like `initial_sigma`, but also when the fit does not restart
        self._has_easy_known_photos = self._is_scale_settled = False
        self._guess_calibration = guess_calibration.GuessCalibration()
        self._reset_parameters(sigma)
        self.crowd["follower_log_odds"] = -np.inf  # No agreement is too close until sigma is measured.
        self.fit_offsets()

    @property
    def crowd(self) -> Any:
        return self.crowd_array[0]

    def _reset_parameters(self, sigma: float) -> None:
        """Reset all likelihoods and population parameters to their priors, with `sigma` as the median."""
        crowd = self.crowd
        for name in ("log_likelihoods", "follower_evidence"):
            self.clicks[name] = self.volunteers[name] = 0
        self._means, self._variances = np.array([0, 0, c.HOME_SHIFT]), np.full(3, c.SIGMA_VARIANCE)
        self._blunder_weights = c.BLUNDER_WEIGHTS
        self._set_priors(0.0)
        crowd["log_sigma"], crowd["typical_variance"] = np.log(sigma), sigma**2
        crowd["difficulty_variance"] = c.DIFFICULTY_VARIANCE
        crowd["tail_variance"] = 0
        crowd["tail_convolution"] = np.eye(SIGMA_COUNT)
        crowd["placeless"] = 0
        crowd["misleading_share"] = c.MISLEADING_SHARE
        crowd["misled_beta"], crowd["known_shift"] = c.MISLED_BETA, 0
        crowd["guess_weights"] = guess_calibration.get_prior_weights()
        anchors.fit_anchors(self.clicks[:0], np.empty((0, 2)), crowd)
        crowd["sides"], crowd["level_weights"] = c.INITIAL_MAP_SIGMAS * sigma, 1
        crowd["area"] = crowd["sides"][: crowd["dimensions"]].prod()

    def _set_priors(self, local_share: float) -> None:
        """Recompute the skill priors; `local_share` is the share of volunteers who have a home area."""
        shares = (1 - local_share, local_share)
        mean = self._means[:AT_HOME] @ shares
        self._log_sigma_moments = (
            mean,
            (self._variances + (self._means - mean) ** 2)[:AT_HOME] @ shares,
        )  # away from home
        self.crowd["home_ratio"] = min(np.exp(self._means[AT_HOME] - mean), 1)
        priors = self.crowd["log_priors"]
        priors[:, :SIGMA_COUNT] = (c.GRID - self._means[:, None]) ** 2 / (-2 * self._variances[:, None])
        priors[:, SIGMA_COUNT:] = np.log(self._blunder_weights)

    def with_answers(self, answers: Answers) -> RobustModel:
        """Return a copy with the same skills and population that holds only `answers`, in their order."""
        model = copy(self)
        model.crowd_array, model.volunteers = self.crowd_array.copy(), self.volunteers.copy()
        model.volunteers["clicks"], model.photos = 0, allocate_records(PHOTO, answers.n_photos)
        unplaced = np.repeat(np.arange(answers.n_photos), 0 if answers.unplaced is None else answers.unplaced)
        photo_indexes, count = np.concatenate([answers.photo, unplaced]), len(answers.photo)
        known = np.empty((0, 1)) if answers.known is None else answers.known
        known_photos = np.flatnonzero(~np.isnan(known[:, 0]))
        guesses = np.empty((0, 2)) if answers.guesses is None else answers.guesses
        guessed_photos = np.flatnonzero(~np.isnan(guesses[:, 0]))
        known_rows = len(photo_indexes) + np.arange(len(known_photos))
        guess_rows = len(photo_indexes) + len(known_photos) + np.arange(len(guessed_photos))
        model.row_count = len(photo_indexes) + len(known_rows) + len(guess_rows)
        model.clicks = clicks = allocate_records(CLICK, model.row_count)
        clicks["photo"][: len(photo_indexes)] = photo_indexes
        clicks["volunteer"][:count], clicks["kind"][count:] = answers.volunteer, UNPLACED
        clicks["x"][:count], clicks["y"][:count], clicks["z"][:count] = pad_to_xyz(answers.points).T
        clicks["anchor_distance2"][:count] = np.inf
        audited = True if answers.audited is None else answers.audited[known_photos]
        model.set_known_points(known_photos, known_rows, pad_to_xyz(known[known_photos]), audited)
        guesses = guesses[guessed_photos]
        model.set_guesses(guessed_photos, guess_rows, pad_to_xyz(guesses[:, :-1]), guesses[:, -1])
        rounding = estimate_rounding_variances(
            answers.volunteer, np.ascontiguousarray(answers.points, float), answers.n_volunteers
        )
        skills.link_answers(clicks[: len(photo_indexes)], rounding, model.photos, model.volunteers)
        return model

    def set_known_points(self, photos: Any, rows: Any, points: Floats, audited: Any) -> None:
        """Store the true `points` of `photos` in the unused `rows` of the clicks, with their `audited` flags."""
        self.photos["truth"][photos], self.photos["audited"][photos] = rows, audited
        self.photos["preselected"][photos] |= self.photos["answers"][photos] == 0
        self._store_reference_points(photos, rows, points, TRUTH)

    def set_guesses(self, photos: Any, rows: Any, points: Floats, confidence: Any) -> None:
        """Store the guessed `points` of `photos` in the unused `rows` of the clicks, with their stated `confidence`."""
        records, bins = self.photos, guess_calibration.get_confidence_bins(confidence)
        records["guess"][photos], records["confidence_bin"][photos] = rows, bins
        records["hit_rate"][photos], records["miss_rate"][photos] = self._guess_calibration.get_rates(rows, bins)
        self._store_reference_points(photos, rows, points, GUESS)

    def _store_reference_points(self, photos: Any, rows: Any, points: Floats, kind: int) -> None:
        """Write `points` of `kind` for `photos` to `rows` of the clicks."""
        clicks, self.photos["measured_answers"][photos] = self.clicks, -1
        clicks["x"][rows], clicks["y"][rows], clicks["z"][rows] = points.T
        clicks["kind"][rows] = kind
        clicks["prior_density"][rows] = clicks["photo_density"][rows] = clicks["blunder_density"][rows] = 1

    def remove_answer(self, photo: int, volunteer: int) -> bool:
        """Unlink the answer of `volunteer` on `photo` and subtract its likelihoods; return whether it was a click."""
        clicks, record = self.clicks, self.photos[photo]
        row, next_row = record["last_row"], NO_ROW
        while row != NO_ROW and clicks["volunteer"][row] != volunteer:
            row, next_row = clicks["previous_row"][row], row
        if row == NO_ROW:
            return False
        click = clicks[row]
        if next_row == NO_ROW:
            record["last_row"] = click["previous_row"]
        else:
            clicks["previous_row"][next_row] = click["previous_row"]
        record["answers"] -= 1
        self.volunteers["log_likelihoods"][volunteer, click["at_home"]] -= click["log_likelihoods"]
        self.volunteers["follower_evidence"][volunteer] -= click["follower_evidence"]
        record["measured_answers"] = -1
        was_click = click["kind"] != UNPLACED
        click["kind"], click["blunder_responsibility"] = UNPLACED, 0
        self.update_likelihoods(np.array([photo]))
        return bool(was_click)

    def update_likelihoods(self, photos: Ints) -> None:
        """Run the E-step: recompute the skill likelihoods of every click on the photo indexes `photos`."""
        skills.update_likelihoods(self.clicks, self.photos, photos, self.volunteers, self.crowd_array)

    def get_answered_photos(self) -> Ints:
        """Return the indexes of the photos that have an answer."""
        return np.flatnonzero(self.photos["answers"])

    def _find_followers(self) -> np.ndarray:
        """Return a mask of the volunteers who probably follow other clicks, whose jitter would bias the initial sigma.

        It is all false if few volunteers look independent, since an overestimated sigma makes everyone a follower.
        """
        evidence = self.volunteers["follower_evidence"][:, CLICK_ANCHOR]
        is_follower = evidence + self.crowd["follower_log_odds"][CLICK_ANCHOR] > 0
        independent_count = np.count_nonzero(evidence < np.log(1 - c.FOLLOW_RATE) / 2)
        return is_follower & (is_follower.sum() < c.MAX_FOLLOWER_RATIO * independent_count)

    def _find_stationary_volunteers(self) -> np.ndarray:
        """Return a mask of the volunteers who click one point on every photo, and would suggest a sigma of zero."""
        is_stationary = self.volunteers["clicks"] >= c.STATIONARY_CLICKS
        recent = self.clicks[["x", "y", "z"]][self.volunteers["recent_rows"][is_stationary, : c.STATIONARY_CLICKS]]
        is_stationary[is_stationary] = (recent == recent[:, :1]).all(axis=1)
        return is_stationary

    def initialize_scale(self) -> bool:
        """Estimate the initial sigma and the maps' bounds from the clicks; return whether the fit was reset."""
        overlapping_photos = np.flatnonzero(self.photos["answers"] + (self.photos["truth"] != NO_ROW) > 1)
        sample = self.photos[sample_evenly(overlapping_photos, c.MAX_SAMPLE_SIZE)]

        def estimate_sigma(is_excluded: np.ndarray) -> float:
            distances = fitting.compute_neighbor_distances(self.clicks, sample, self.volunteers, is_excluded)
            return fitting.estimate_initial_sigma(distances) or 0.0

        # Stationary volunteers are ordinary blunders to the quantile, unless they agree with one another and lower it.
        is_follower = self._find_followers()
        sigma = max(estimate_sigma(is_follower), estimate_sigma(is_follower | self._find_stationary_volunteers()))
        # A policy selects the photos that get a second click, so a settled fit restarts only on a gross change.
        max_ratio = c.RESTART_RATIO ** (3 if self._is_scale_settled else 1)
        self._is_scale_settled = len(overlapping_photos) >= c.SETTLED_PHOTOS
        must_reset = bool(sigma and not 1 / max_ratio < (self.initial_sigma or 0) / sigma < max_ratio)
        if sigma and must_reset:
            self.initial_sigma, self.crowd["is_sigma_measured"] = sigma, True
            self._reset_parameters(sigma)
        self._latest_sigma = sigma
        self.initialize_maps()
        return must_reset

    def initialize_maps(self) -> None:
        """Reset both maps to uniform densities over the clicks' extent."""
        kinds = self.clicks["kind"][: self.row_count]
        rows = sample_evenly(np.flatnonzero((kinds != UNPLACED) & (kinds != GUESS)), c.MAX_SAMPLE_SIZE)
        if len(rows):
            self.crowd["map_depth"], self.crowd["level_weights"], self.crowd["photo_map_share"] = 0, 1, 0
            maps.set_bounds(np.column_stack([self.clicks[axis][rows] for axis in "xyz"]), self.crowd_array)

    def update_densities(self) -> None:
        """Set each click's densities from the maps, without updating any likelihood."""
        maps.set_all_densities(self.clicks, self.photos, self.volunteers, self.crowd_array)

    def fit_population(self, max_photo_count: int = c.MAX_FIT_PHOTOS) -> None:
        """Run the M-step: refit the population parameters from current likelihoods and `max_photo_count` photos."""
        crowd, answered = self.crowd, self.get_answered_photos()
        if not self.initial_sigma:
            return
        fitting.fit_maps(
            self.clicks, self.photos, sample_evenly(answered, c.MAX_SAMPLE_SIZE), self.volunteers, self.crowd_array
        )
        self._fit_skills()
        sample = self.photos[sample_evenly(answered, max_photo_count)]
        examined = fitting.compute_photo_statistics(self.clicks, sample, self.volunteers, self.crowd_array)
        shift = fitting.fit_scales(examined["scores"], crowd)
        crowd["log_sigma"] = max(crowd["log_sigma"] + shift, np.log(self.initial_sigma / c.MAX_SIGMA_REDUCTION))
        crowd["misleading_share"] = fitting.fit_misleading(examined["misleading_ratio"])
        crowd["placeless"] = fitting.fit_placeless(examined)
        latest_clicks = self.clicks[: self.row_count][-c.MAX_SAMPLE_SIZE :]
        active = sample_evenly(np.flatnonzero(self.volunteers["clicks"]), c.MAX_SAMPLE_SIZE)
        # Without this bound, colluders who outvote the rest could make honest agreement look too close.
        max_sigma = c.MAX_TYPICAL_SIGMA * max(self.initial_sigma, self._latest_sigma)
        crowd["typical_variance"] = min(np.exp(np.median(self.compute_skills(active)[0])), max_sigma) ** 2
        anchors.fit_anchors(latest_clicks, self.volunteers["follower_evidence"][active], crowd)
        self.fit_offsets()
        self.photos["measured_answers"] = -1
        self.fit_guesses()

    def fit_guesses(self) -> None:
        """Refit the model's calibration on its latest guesses that clicks or known positions measure."""
        photos = self.photos
        guessed = np.flatnonzero(photos["guess"] != NO_ROW)
        measured = guessed[(photos["answers"][guessed] > 0) | (photos["truth"][guessed] != NO_ROW)]
        if len(measured) < c.GUESS_BLOCK_SIZE or not self.initial_sigma:
            return
        measured = measured[photos["guess"][measured].argsort()][-c.MAX_MEASURED_GUESSES :]
        stale = measured[photos["measured_answers"][measured] != photos["answers"][measured]]
        photos["guess_densities"][stale] = self.locate_photos(stale, 1.0, full_output=False)["guess_densities"]
        photos["measured_answers"][stale] = photos["answers"][stale]
        measured = measured[~np.isnan(photos["guess_densities"][measured, 0])]
        if len(measured) >= c.GUESS_BLOCK_SIZE:
            calibration = guess_calibration.fit_calibration(photos.take(measured), self.crowd["guess_weights"])
            rates = calibration.get_rates(photos["guess"][guessed], photos["confidence_bin"][guessed])
            (photos["hit_rate"][guessed], photos["miss_rate"][guessed]), self._guess_calibration = rates, calibration

    def _fit_skills(self) -> None:
        """Refit the priors on log sigma and on the blunder rate."""
        active_volunteers = np.flatnonzero((self.volunteers["clicks"] > 0) & (self.volunteers["aside"] == 0))
        log_likelihoods = self.volunteers["log_likelihoods"][active_volunteers]
        has_home = self.volunteers["home_radius"][active_volunteers] > 0
        for kind, log_values in enumerate(
            [log_likelihoods[~has_home, 0], log_likelihoods[has_home, 0], log_likelihoods[has_home, 1]]
        ):
            informative = log_values[log_values[:, 0] != log_values[:, SIGMA_COUNT - 1]]
            prior_mean = self._means[kind - 1] + c.HOME_SHIFT * (kind == AT_HOME) if kind != NO_HOME else 0.0
            self._means[kind], self._variances[kind] = fitting.fit_sigmas(
                informative, self._means[kind], self._variances[kind], prior_mean
            )
        likelihoods = fitting.exponentiate_rows(log_likelihoods[:, :, SIGMA_COUNT:].sum(axis=1))
        prior = c.PRIOR_VOLUNTEERS * c.BLUNDER_WEIGHTS
        self._blunder_weights = fitting.fit_mixing_weights(likelihoods, 1.0, self._blunder_weights, prior)
        self._set_priors(has_home.sum() / max(len(has_home), 1))

    def fit_offsets(self) -> None:
        """Refit the distribution of the shared offset, and the difficulty of preselected photos, on audited photos."""
        crowd = self.crowd
        audited = sample_evenly(np.flatnonzero(self.photos["audited"] * self.photos["answers"]), c.MAX_SAMPLE_SIZE)
        log_values = np.log(c.OFFSET_RATIOS) + self._log_sigma_moments[0]
        crowd["offset_variances"] = np.exp(2 * log_values)
        located_by_shift = []
        for crowd["known_shift"] in c.KNOWN_SHIFTS[: None if self.photos["preselected"][audited].any() else 1]:
            located = self.locate_photos(audited, 1.0, full_output=False)
            located_by_shift.append(located[~np.isnan(located["log_likelihood"])])
        self._audited_photos = len(located_by_shift[0])
        distribution, shift_weights = offsets.fit_offset_distribution(located_by_shift, self.get_population())
        crowd["known_shift"] = shift_weights @ c.KNOWN_SHIFTS[: len(shift_weights)]
        self._has_easy_known_photos = bool(shift_weights[0] < c.KNOWN_SHIFT_SIGNIFICANCE)
        crowd["offset_weights"], crowd["far_share"] = distribution[:-1], distribution[-1]
        crowd["log_offset"] = np.average(log_values, weights=distribution[:-1])
        crowd["log_offset_variance"] = np.average((log_values - crowd["log_offset"]) ** 2, weights=distribution[:-1])

    def compute_skills(self, volunteer_index: Ints, points: Floats | None = None) -> Floats:
        """Return rows of log sigma, its variance and blunder rate for `volunteer_index`, at `points` or away."""
        coordinates = np.full((len(volunteer_index), 3), np.nan) if points is None else pad_to_xyz(points)
        return skills.compute_skills(
            self.volunteers, np.arange(len(self.volunteers))[volunteer_index], coordinates, self.crowd_array
        )

    def locate_photos(
        self, photos: Any, radius: float, points: Floats | None = None, full_output: bool = True
    ) -> np.ndarray:
        """Return a `LOCATION` record for each of `photos` and `radius`, evaluated at `points` if those are given."""
        located = allocate_records(LOCATION, len(photos))
        if points is not None:
            located["query_point"] = pad_to_xyz(points)
        localization.locate_photos(
            self.clicks, self.photos.take(photos), self.volunteers, self.crowd_array, radius, located, full_output, 0
        )
        return located

    def get_population(self) -> Population:
        crowd, (mean, variance) = self.crowd, self._log_sigma_moments
        share, if_placeable, if_placeless = crowd["placeless"].tolist()
        return Population(
            median_sigma=float(np.exp(crowd["log_sigma"] + mean)),
            sigma_spread=float(np.sqrt(variance)),
            blunder_rate=float(self._blunder_weights @ c.BLUNDER_RATES),
            difficulty_spread=float(np.sqrt(crowd["difficulty_variance"])),
            tail_spread=float(np.sqrt(crowd["tail_variance"])),
            placeless_share=share,
            cannot_place_rate=if_placeable,
            guess_rate=1 - if_placeless if share else 0.0,
            far_share=float(crowd["far_share"]),
            offset_ratio=float(np.exp(crowd["log_offset"] - mean)),
            misleading_share=float(crowd["misleading_share"]),
            misled_share=c.MISLED_BETA[0] / sum(c.MISLED_BETA),
            spammer_share=float(self._blunder_weights @ (c.BLUNDER_RATES > c.SPAMMER_RATE)),
            known_difficulty=float(np.exp(crowd["known_shift"])),
            has_easy_known_photos=self._has_easy_known_photos,
            audited_photos=self._audited_photos,
        )
