"""An estimator's state during an activation, updated one answer at a time."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from itertools import count
from math import isnan, log, nan
from struct import Struct
from typing import NamedTuple

import numpy as np

from first72.estimators.assurance import Assurance
from first72.estimators.base import Answers, Estimator, Profiles
from first72.estimators.population import Population
from first72.estimators.validation import learn_and_validate, locate_and_validate
from first72.geo import Floats, Ints, approximate_distance_km, geodesic_km, to_lat_lon, to_xyz

Position = tuple[float, float]
Rows = list[int] | Ints | slice

FIRST_REFIT_CLICKS = 10
REFIT_GROWTH = 2  # keeps the cost of all refits to twice that of the last
COPY_RADIUS_RATIO = 0.15  # of radius_km: a click this near a displayed pin or hint counts as a copy
REMOVED_VOLUNTEER = -1  # replaces the volunteer index of a removed answer in the log
PLACEABLE_DECAY = 0.25  # assumed: factor on P(placeable) per "cannot place" in excess of the clicks
_pack_answer = Struct("4d").pack  # faster than array.fromlist


class Estimate(NamedTuple):
    """A photo's estimated position.

    Args:
        lat, lon: The position in degrees.
        radius90_km: The radius that contains the true position with probability 0.9.
        p_within: The probability that the true position is within the activation's `radius_km`.
    """

    lat: float
    lon: float
    radius90_km: float = nan
    p_within: float = nan


class Beliefs:
    """Current estimates of photos' positions and volunteers' skills. Both are identified by their `index`.

    Methods that look up an unknown index raise IndexError.

    Args:
        estimator: The estimator, which is refitted whenever the click count has doubled.
        radius_km: The distance within which a pin is right.
    """

    def __init__(self, estimator: Estimator, radius_km: float) -> None:
        self.estimator = estimator
        self.radius_km = radius_km
        self.next_refit: float = FIRST_REFIT_CLICKS
        """The click count at which profiles are refitted. A policy with its own schedule sets it to infinity."""
        self.population = Population()
        self.clicks = 0
        self._volunteer_count = 0
        self._photo_count = 0
        self._excluded_volunteers: set[int] = set()
        self._known_positions: dict[int, Position] = {}
        self._unaudited_photos: set[int] = set()  # known, but not part of an unbiased sample
        self._uncounted_photos: set[int] = set()  # known before they were pinned, or withdrawn
        self._preselected_photos: set[int] = set()  # known before their first answer
        self._reopened_checks: dict[int, bool] = {}  # whether the pin was right, for audited photos that were reopened
        self._pins = array("d")  # the fields of each pin's Estimate
        self._pin_rows: dict[int, int] = {}
        self._pending_pins: dict[int, int] = {}  # with the length of the log when each was pinned
        self._log = array("d")  # photo, volunteer, latitude and longitude of each answer
        self._rows_by_photo: defaultdict[int, list[int]] = defaultdict(
            list
        )  # by photo, of the log's first `_indexed_row_count` rows
        self._indexed_row_count = 0
        self._profiles = Profiles(np.empty(0))  # with spare rows for new volunteers
        self._training_answers: Answers | None = None

    @property
    def profiles(self) -> Profiles:
        """The profiles of the last refit, with one row per registered volunteer."""
        profiles = copy(self._profiles)
        profiles.sigma = profiles.sigma[: self._volunteer_count]
        if profiles.blunder_rate is not None:
            profiles.blunder_rate = profiles.blunder_rate[: self._volunteer_count]
        return profiles

    def add_photo(self, photo: int, hint: Position | None = None) -> None:
        """Register index `photo`, with the position `hint` that is shown to volunteers, if any."""
        if photo >= self._photo_count:
            self._photo_count = photo + 1

    def add_volunteer(self, volunteer: int, home: tuple[float, float, float] | None) -> None:
        """Register index `volunteer`, with their declared `home` area (lat, lon, radius in km), if any."""
        self._volunteer_count = max(self._volunteer_count, volunteer + 1)
        if volunteer >= len(self._profiles.sigma):
            self._fit_profiles(self._training_answers)

    def add_answer(self, photo: int, volunteer: int, click: Position | None, shown: Position | None = None) -> None:
        """Record `volunteer`'s `click` on `photo`, None for "cannot place"; `shown` is a pin displayed to them."""
        if click is None:
            self._log.frombytes(_pack_answer(photo, volunteer, nan, nan))
            return
        if shown and self._is_copied_from(click, shown) and self._count_answers(photo)[0]:
            return  # Without a model of copying, a copy carries no information.
        self._log.frombytes(_pack_answer(photo, volunteer, click[0], click[1]))
        self.clicks += 1
        if self.clicks >= self.next_refit:
            self.next_refit = self.clicks * REFIT_GROWTH
            self.refit()

    def remove_answer(self, photo: int, volunteer: int) -> None:
        """Delete the answer of `volunteer` on `photo`, if there is one."""
        self._check_indexes(photo, volunteer)
        self._locate_pending_pins()
        self._count_answers(photo)  # updates `_rows_by_photo`
        self._excluded_volunteers.add(REMOVED_VOLUNTEER)
        for row in self._rows_by_photo[photo]:
            if self._log[4 * row + 1] == volunteer:
                self._log[4 * row + 1] = REMOVED_VOLUNTEER
                self.clicks -= not isnan(self._log[4 * row + 2])

    def add_guess(self, photo: int, position: Position, confidence: float) -> None:
        """Record a model's `position` for `photo` and its stated `confidence`, replacing any earlier guess.

        Only `robust` uses guesses as evidence.
        """
        self._check_indexes(photo)

    def remove_guess(self, photo: int) -> None:
        """Delete the guess for `photo`, if there is one."""
        self._check_indexes(photo)

    def remove_known_position(self, photo: int) -> None:
        """Delete the true position of the unpinned `photo`, if there is one, so that its next pin counts."""
        self._known_positions.pop(photo, None)
        for photos in (self._uncounted_photos, self._preselected_photos, self._unaudited_photos):
            photos.discard(photo)

    def set_known_position(self, photo: int, position: Position, audit: bool = True) -> None:
        """Record the true `position` of `photo`; unless `audit`, it informs skills but not the precision.

        The photo's estimate still depends on its clicks only. If it has no pin yet, a later pin is not counted.
        """
        self._check_indexes(photo)
        if photo not in self._known_positions:
            if photo not in self._pin_rows and photo not in self._pending_pins:
                self._uncounted_photos.add(photo)
            if not self._has_answers(photo):
                self._preselected_photos.add(photo)
            if not audit:
                self._unaudited_photos.add(photo)
        self._known_positions[photo] = position

    def set_aside(self, volunteer: int, aside: bool = True) -> None:
        """Exclude all past and future answers of `volunteer`, or include them again if `aside` is false."""
        self._check_indexes(volunteer=volunteer)
        self._locate_pending_pins()
        (self._excluded_volunteers.add if aside else self._excluded_volunteers.discard)(volunteer)

    def refit(self) -> None:
        """Refit the profiles on all answers so far."""
        if self.clicks:
            photos, photo_indexes = np.unique(self._get_log_array()[:, 0].astype(int), return_inverse=True)
            answers = self._build_answers(slice(None), photo_indexes)
            if self._known_positions:
                known = np.full((self._photo_count, 3), np.nan)
                known[list(self._known_positions)] = to_xyz(*np.transpose(list(self._known_positions.values())))
                answers = replace(answers, known=known[photos], audited=~np.isin(photos, list(self._unaudited_photos)))
            self._fit_profiles(answers)

    def get_estimate(self, photo: int) -> Estimate | None:
        """Return the current estimate for `photo`, or None before its first click."""
        self._check_indexes(photo)
        if not self._count_answers(photo)[0]:
            return None
        return Estimate(
            *self._locate_rows(self._rows_by_photo[photo], np.zeros(len(self._rows_by_photo[photo]), int))[0].tolist()
        )

    def get_estimates(self, photos: list[int]) -> Floats:
        """Return one row of `Estimate` fields for each of `photos`, which must all have a click."""
        return (
            self._locate_photos(np.array(photos), np.full(len(photos), len(self._log))) if photos else np.empty((0, 4))
        )

    def sigma_km(self, volunteer: int, lat: float | None = None, lon: float | None = None) -> float:
        """Return the sigma of `volunteer`, at (`lat`, `lon`) if given; NaN while it is not identifiable."""
        self._check_indexes(volunteer=volunteer)
        if lat is None or lon is None:
            return float(self._profiles.sigma[volunteer])
        return float(self._profiles.sigma_at(np.array([volunteer]), to_xyz([lat], [lon]))[0])

    def prospects(self, photo: int) -> Sequence[float]:
        """Summarise the posterior of a photo.

        Args:
            photo: The photo's index.

        Returns:
            The probabilities that a pin would be right, that its cluster of clicks is the true one and that the photo
                is placeless; and the photo's difficulty.
        """
        estimate, (clicks, unplaced) = self.get_estimate(photo), self._count_answers(photo)
        placeless = 1 - PLACEABLE_DECAY ** max(unplaced - clicks, 0)
        return (estimate.p_within, 1.0, placeless, 1.0) if estimate else (nan, 0.0, placeless, 1.0)

    def skill(self, volunteer: int, at_home: bool = False) -> tuple[float, float, float]:
        """Summarise the posterior of a volunteer.

        Args:
            volunteer: The volunteer's index.
            at_home: Whether the result is for clicks in their home area.

        Returns:
            The mean and variance of log sigma in km, and the blunder rate.
        """
        sigma_km, rates = self.sigma_km(volunteer), self._profiles.blunder_rate
        rate = 0.0 if rates is None or isnan(rates[volunteer]) else float(rates[volunteer])
        return (log(sigma_km), 0.0, rate) if sigma_km > 0 else (log(self.radius_km), 1.0, rate)

    def record_pin(self, photo: int, estimate: Estimate | None = None) -> None:
        """Record `estimate`, by default the current one, as the pin of `photo`."""
        if estimate is None:
            # Profiles only change at a refit, so the pins made until then can be located in one batch.
            self._pending_pins[photo] = len(self._log)
        else:
            self._pin_rows[photo] = len(self._pins) // 4
            self._pins.extend(estimate)

    def withdraw_pin(self, photo: int) -> None:
        """Exclude the pin of `photo` from the expected number of right pins and the claimed precision."""
        self._check_indexes(photo)
        self._uncounted_photos.add(photo)

    def reopen_photo(self, photo: int) -> None:
        """Delete the pin of `photo`. If it was compared with a known position, that result stays in the assurance."""
        self._check_indexes(photo)
        self._locate_pending_pins()
        if photo not in self._known_positions:
            self._uncounted_photos.discard(photo)
        elif photo in self._pin_rows:
            self._uncounted_photos.add(photo)
            if photo not in self._unaudited_photos:
                self._reopened_checks.setdefault(photo, bool(self._verify_pins([photo])[0]))
        self._pin_rows.pop(photo, None)

    def get_pins(self, photos: Sequence[int]) -> Floats:
        """Return the recorded pins of `photos`, with the fields of `Estimate` as columns."""
        self._locate_pending_pins()
        return np.frombuffer(self._pins).reshape(-1, 4)[[self._pin_rows[photo] for photo in photos]]

    def expected_right(self) -> float:
        """Return the expected number of released pins that are right, re-evaluated if the estimator supports it."""
        verified = [photo for photo in self._get_pinned_known_photos() if photo not in self._uncounted_photos]
        return self._sum_claims([*self._known_positions, *self._uncounted_photos])[0] + int(
            self._verify_pins(verified).sum()
        )

    def assurance(self) -> Assurance:
        """Return the precision of the pins so far, checked on known photos or assumed."""
        excluded = self._unaudited_photos.union(self._reopened_checks)
        if self.population.has_easy_known_photos:
            excluded |= self._preselected_photos
        audited = [photo for photo in self._get_pinned_known_photos() if photo not in excluded]
        is_right = np.array([*self._verify_pins(audited), *self._reopened_checks.values()], bool)
        expected_right_count, pin_count = self._sum_claims(self._uncounted_photos)
        return Assurance.from_checks(min(max(expected_right_count / pin_count, 0), 1) if pin_count else None, is_right)

    def _get_pinned_known_photos(self) -> list[int]:
        self._locate_pending_pins()
        return [photo for photo in self._known_positions if photo in self._pin_rows]

    def _sum_claims(self, excluded_photos: Iterable[int]) -> tuple[float, int]:
        """Return the corrected sum of `p_within` and the count of pins that have one, without `excluded_photos`."""
        pinned, rows = _dict_to_arrays(self._pin_rows)
        pins = np.frombuffer(self._pins).reshape(-1, 4)[rows]
        is_counted = ~np.isnan(pins[:, 3]) & ~np.isin(pinned, list(excluded_photos))
        if not is_counted.any():
            return 0.0, 0
        return float(pins[is_counted, 3].sum()) + self._compute_claim_correction(
            pinned[is_counted], pins[is_counted]
        ), int(is_counted.sum())

    def _compute_claim_correction(self, pinned: Ints, pins: Floats) -> float:
        """Return the change in the summed `p_within` of `pins`, on photos `pinned`, under the current model."""
        return 0.0

    def _verify_pins(self, pinned: list[int]) -> np.ndarray:
        """Return whether the pin of each known photo in `pinned` is within `radius_km` of its true position."""
        truths = np.array([self._known_positions[photo] for photo in pinned]).reshape(-1, 2)
        return (
            geodesic_km(*self.get_pins(pinned)[:, :2].T, *truths.T) <= self.radius_km if pinned else np.empty(0, bool)
        )

    def _check_indexes(self, photo: int | None = None, volunteer: int | None = None) -> None:
        if photo is not None and not 0 <= photo < self._photo_count:
            raise IndexError(f"No photo has the index {photo}.")
        if volunteer is not None and not 0 <= volunteer < self._volunteer_count:
            raise IndexError(f"No volunteer has the index {volunteer}.")

    def _is_copied_from(self, click: Position, shown: Position) -> bool:
        """Return whether `click` is near enough to the position `shown` to count as a copy."""
        return approximate_distance_km(click[0], click[1], shown[0], shown[1]) < COPY_RADIUS_RATIO * self.radius_km

    def _has_answers(self, photo: int) -> bool:
        return any(self._count_answers(photo))

    def _count_answers(self, photo: int) -> tuple[int, int]:
        """Return the numbers of clicks and of "cannot place" answers on `photo`, without excluded volunteers."""
        entries = self._log
        for row in range(self._indexed_row_count, len(entries) // 4):
            self._rows_by_photo[int(entries[4 * row])].append(row)
        self._indexed_row_count = len(entries) // 4
        lats = [
            entries[4 * row + 2]
            for row in self._rows_by_photo.get(photo, ())
            if entries[4 * row + 1] not in self._excluded_volunteers
        ]
        unplaced = sum(map(isnan, lats))
        return len(lats) - unplaced, unplaced

    def _fit_profiles(self, answers: Answers | None) -> None:
        """Fit the profiles on `answers`, or reset them if None, with spare rows for new volunteers."""
        self._locate_pending_pins()
        self._training_answers, capacity = answers, 2 * self._volunteer_count
        if answers is None:
            self._profiles = Profiles(np.full(capacity, np.nan))
        else:
            self._profiles = learn_and_validate(self.estimator, replace(answers, n_volunteers=capacity))
            self.population = getattr(self._profiles, "population", self.population)

    def _locate_pending_pins(self) -> None:
        if self._pending_pins:
            located = self._locate_photos(*_dict_to_arrays(self._pending_pins))
            self._pin_rows.update(zip(self._pending_pins, count(len(self._pins) // 4)))
            self._pins.frombytes(located.tobytes())
            self._pending_pins.clear()

    def _locate_photos(self, photos: Ints, log_lengths: Ints) -> Floats:
        """Return one row of `Estimate` fields for each of `photos`, from the log up to its entry of `log_lengths`."""
        batch_index, photo = np.full(self._photo_count, -1), self._get_log_array()[:, 0].astype(int)
        batch_index[photos] = np.arange(len(photos))
        rows = np.flatnonzero((batch_index[photo] >= 0) & (4 * np.arange(len(photo)) < log_lengths[batch_index[photo]]))
        return self._locate_rows(rows, batch_index[photo[rows]])

    def _locate_rows(self, rows: Rows, photo: Ints) -> Floats:
        """Return one row of `Estimate` fields per photo from the log's `rows`; `photo` holds their batch indexes."""
        locations = locate_and_validate(
            self.estimator, self._build_answers(rows, photo), self._profiles, self.radius_km
        )
        return np.column_stack([*to_lat_lon(locations.points), locations.radius90, locations.p_within])

    def _get_log_array(self) -> Floats:
        return np.frombuffer(self._log).reshape(-1, 4)

    def _build_answers(self, rows: Rows, photo: Ints) -> Answers:
        """Return the log's `rows` as answers, with `photo` as their photo indexes."""
        _, volunteer, lat, lon = self._get_log_array()[rows].T
        is_included = ~np.isin(volunteer, list(self._excluded_volunteers)) if self._excluded_volunteers else True
        clicked, n_photos = is_included & ~np.isnan(lat), int(photo.max()) + 1
        unplaced = np.bincount(photo[is_included & np.isnan(lat)], minlength=n_photos)
        points, n_volunteers = to_xyz(lat[clicked], lon[clicked]), len(self._profiles.sigma)
        return Answers(photo[clicked], volunteer[clicked].astype(int), points, n_photos, n_volunteers, unplaced)


def _dict_to_arrays(mapping: dict[int, int]) -> tuple[Ints, Ints]:
    return np.fromiter(mapping, np.int64, len(mapping)), np.fromiter(mapping.values(), np.int64, len(mapping))


def create_beliefs(estimator: Estimator, radius_km: float) -> Beliefs:
    """Return new beliefs for `estimator` and `radius_km`, of the class `estimator.beliefs` if that is defined."""
    return getattr(estimator, "beliefs", Beliefs)(estimator, radius_km)
