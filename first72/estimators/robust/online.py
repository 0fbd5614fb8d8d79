"""The robust estimator in online mode: the same model, updated after each answer."""

from collections.abc import Callable, Sequence
from functools import partial
from math import exp, inf, isnan, nan
from typing import Any

import numpy as np

from first72.compiled import specialize_kernel
from first72.estimators.base import Estimator
from first72.estimators.beliefs import COPY_RADIUS_RATIO, Beliefs, Estimate, Position
from first72.estimators.coordinates import arc_to_chord_km, compute_xyz
from first72.estimators.robust import constants as c
from first72.estimators.robust import localization, skills
from first72.estimators.robust.model import RobustModel, sample_evenly
from first72.estimators.robust.profiles import RobustProfiles
from first72.estimators.robust.records import (
    HINT,
    INDEPENDENT,
    LOCATION,
    NO_ROW,
    SHOWN,
    TRUTH,
    UNPLACED,
    allocate_records,
)
from first72.geo import Floats, Ints, approximate_distance_km, to_xyz

_SPECIALIZED_KERNELS: dict[Callable[..., Any], Callable[..., Any]] = {}


def _extend_records(records: np.ndarray, row: int) -> np.ndarray:
    """Return a copy of `records` with about twice the capacity that index `row` needs."""
    extended = allocate_records(records.dtype, 2 * row + 64)
    extended.view(np.uint8)[: records.nbytes] = records.view(np.uint8)  # far faster than field by field
    return extended


class _BoundKernels:
    """The per-answer kernels, bound to a model's arrays. numba's type dispatch would double their cost."""

    def __init__(self, model: RobustModel, radius: float) -> None:
        self._arguments = model, radius
        arrays = model.clicks, model.photos, model.volunteers, model.crowd_array
        self.add_answer = self._bind_kernel(skills.add_answer, arrays, 0, 0, 0, 0, 0.0, 0.0, 0.0, 0.0)
        self.skill = self._bind_kernel(skills.compute_skill, arrays[2:], 0, False)
        self.prospects = self._bind_kernel(
            localization.locate_photos, (*arrays, radius, allocate_records(LOCATION, 1), False), 0
        )
        self.estimate = self._bind_kernel(
            localization.locate_photos, (*arrays, radius, allocate_records(LOCATION, 1), True), 0
        )

    @staticmethod
    def _bind_kernel(
        function: Callable[..., Any], bound_arguments: tuple[Any, ...], *example_arguments: Any
    ) -> Callable[..., Any]:
        """Return `function` specialised for these argument types, with `bound_arguments` applied."""
        if function not in _SPECIALIZED_KERNELS:
            _SPECIALIZED_KERNELS[function] = specialize_kernel(function, *bound_arguments, *example_arguments)
        return partial(_SPECIALIZED_KERNELS[function], *bound_arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return _BoundKernels, self._arguments


class RobustBeliefs(Beliefs):
    def __init__(self, estimator: Estimator, radius_km: float) -> None:
        super().__init__(estimator, radius_km)
        self.model = RobustModel(3, 0, sigma=radius_km)
        self._kernels = _BoundKernels(self.model, arc_to_chord_km(radius_km))
        self._hints: dict[int, Position] = {}
        self._guessed_photos: set[int] = set()
        self._overlapping_click_count = self._known_answer_count = self._guess_measurement_count = 0
        self._next_refit_count: float = c.FIRST_FIT_CLICKS
        self._next_offset_fit_count: float = c.FIRST_AUDIT_CLICKS
        self._update_profiles()

    def add_photo(self, photo: int, hint: Position | None = None) -> None:
        self._photo_count = max(self._photo_count, photo + 1)
        if photo >= len(self.model.photos):
            self._grow_records("photos", photo)
        if hint:
            self._hints[photo] = hint
        else:
            self._hints.pop(photo, None)

    def add_volunteer(self, volunteer: int, home: tuple[float, float, float] | None) -> None:
        model, self._volunteer_count = self.model, max(self._volunteer_count, volunteer + 1)
        if volunteer >= len(model.volunteers):
            self._grow_records("volunteers", volunteer)
            self._update_profiles()
        if home:
            model.volunteers["home"][volunteer] = compute_xyz(float(home[0]), float(home[1]))
            model.volunteers["home_radius"][volunteer] = arc_to_chord_km(home[2])

    def add_answer(self, photo: int, volunteer: int, click: Position | None, shown: Position | None = None) -> None:
        if not (0 <= photo < self._photo_count and 0 <= volunteer < self._volunteer_count):
            self._check_indexes(photo, volunteer)
        kind, row, shown_km, hint_km = INDEPENDENT, self._allocate_row(), inf, inf
        lat, lon = click or (0.0, 0.0)
        if click is None:
            kind = UNPLACED
        elif shown or photo in self._hints:
            if shown:
                shown_km = approximate_distance_km(lat, lon, *shown)
            if hint := self._hints.get(photo):
                hint_km = approximate_distance_km(lat, lon, *hint)
            copy_km = COPY_RADIUS_RATIO * self.radius_km
            kind = HINT if hint_km < copy_km else SHOWN if shown_km < copy_km else INDEPENDENT
        self.clicks += kind != UNPLACED
        overlaps = self._kernels.add_answer(row, photo, volunteer, kind, lat, lon, shown_km, hint_km)
        self._overlapping_click_count += overlaps
        if self._overlapping_click_count >= self._next_refit_count:
            self._next_refit_count *= c.FIT_GROWTH
            self.refit()
        elif photo in self._known_positions:
            self._count_known_answer()
        elif photo in self._guessed_photos:
            self._count_guess_measurement()

    def add_guess(self, photo: int, position: Position, confidence: float) -> None:
        self._check_indexes(photo)
        self._guessed_photos.add(photo)
        row = self._allocate_row()
        self.model.set_guesses(photo, row, np.array(compute_xyz(float(position[0]), float(position[1]))), confidence)
        if photo in self._known_positions or self._has_answers(photo):
            self._count_guess_measurement()

    def remove_guess(self, photo: int) -> None:
        self._guessed_photos.discard(photo)
        self._reset_photo_fields(photo, guess=NO_ROW, hit_rate=0, miss_rate=0)

    def remove_known_position(self, photo: int) -> None:
        if photo in self._known_positions:
            self._reset_photo_fields(photo, truth=NO_ROW, audited=0, preselected=0, measured_answers=-1)
        super().remove_known_position(photo)

    def set_true_skill(self, volunteer: int, sigma_km: float, home_sigma_km: float, blunder_rate: float) -> None:
        """Fix the skill of `volunteer` at `sigma_km`, `home_sigma_km` and `blunder_rate`, instead of learning it."""
        log_sigmas = np.log(np.maximum([sigma_km, home_sigma_km], c.MIN_PROBABILITY * self.radius_km))
        rate = np.clip(blunder_rate, c.BLUNDER_RATES[0], c.BLUNDER_RATES[-1])
        self.model.volunteers["true_skill"][volunteer] = *log_sigmas, rate

    def set_true_difficulty(self, photo: int, difficulty: float) -> None:
        """Multiply every sigma on `photo` by `difficulty`. The model then fits only the residual spread."""
        self.model.photos["true_log_difficulty"][photo] = np.log(max(difficulty, c.MIN_PROBABILITY))

    def remove_answer(self, photo: int, volunteer: int) -> None:
        self._check_indexes(photo, volunteer)
        self.clicks -= self.model.remove_answer(photo, volunteer)

    def set_known_position(self, photo: int, position: Position, audit: bool = True) -> None:
        super().set_known_position(photo, position, audit)
        row = self._allocate_row()
        self.model.set_known_points(
            photo, row, np.array(compute_xyz(*map(float, position))), photo not in self._unaudited_photos
        )
        if photo in self._guessed_photos:
            self._count_guess_measurement()
        if self._has_answers(photo):
            self.model.update_likelihoods(np.array([photo]))
            self._count_known_answer()

    def set_aside(self, volunteer: int, aside: bool = True) -> None:
        self._check_indexes(volunteer=volunteer)
        model = self.model
        if model.volunteers["aside"][volunteer] != aside:
            model.volunteers["aside"][volunteer], clicks = aside, model.clicks[: model.row_count]
            if (root_index := model.volunteers["group_root"][volunteer]) != NO_ROW:
                size_change = -1 if aside else 1
                model.volunteers["group_size"][root_index] += size_change
                model.crowd["grouped_count"] += size_change
            model.update_likelihoods(
                clicks["photo"][(clicks["volunteer"] == volunteer) & (clicks["kind"] < TRUTH)].astype(int)
            )

    def refit(self) -> None:
        model = self.model
        answered = model.get_answered_photos()
        for _ in range(c.MIN_ITERATIONS if model.initialize_scale() else 1):
            model.fit_population(c.MAX_FIT_PHOTOS // 2)
            model.update_likelihoods(answered[-c.MAX_UPDATED_PHOTOS :])
        self._update_profiles()

    def get_estimate(self, photo: int) -> Estimate | None:
        if not 0 <= photo < self._photo_count:
            self._check_indexes(photo)
        fields = self._kernels.estimate(photo)
        return None if isnan(fields[0]) else Estimate._make(fields)

    def get_estimates(self, photos: list[int]) -> Floats:
        return np.reshape([self.get_estimate(photo) or (nan,) * 4 for photo in photos], (-1, 4))

    def prospects(self, photo: int) -> Sequence[float]:
        if not 0 <= photo < self._photo_count:
            self._check_indexes(photo)
        return self._kernels.prospects(photo)

    def skill(self, volunteer: int, at_home: bool = False) -> tuple[float, float, float]:
        if not 0 <= volunteer < self._volunteer_count:
            self._check_indexes(volunteer=volunteer)
        return self._kernels.skill(volunteer, at_home)

    def sigma_km(self, volunteer: int, lat: float | None = None, lon: float | None = None) -> float:
        log_sigma = self.skill(volunteer)[0]
        if lat is not None and lon is not None:
            log_sigma = self.model.compute_skills(
                np.array([volunteer]), np.array([compute_xyz(float(lat), float(lon))])
            )[0, 0]
        return exp(log_sigma) if self.model.initial_sigma else nan

    def record_pin(self, photo: int, estimate: Estimate | None = None) -> None:
        super().record_pin(photo, estimate or self.get_estimate(photo) or Estimate(nan, nan))

    def _compute_claim_correction(self, pinned: Ints, pins: Floats) -> float:
        """Return the change in the summed `p_within` of `pins`, estimated by re-evaluating a sample."""
        sample = sample_evenly(np.arange(len(pinned)), c.MAX_REEVALUATED_PINS)
        points = to_xyz(pins[sample, 0], pins[sample, 1])
        current_p_within = self.model.locate_photos(
            pinned[sample], arc_to_chord_km(self.radius_km), points, full_output=False
        )["p_within"]
        return float(np.mean(np.nan_to_num(current_p_within) - np.nan_to_num(pins[sample, 3]))) * len(pinned)

    def _reset_photo_fields(self, photo: int, **values: int) -> None:
        """Write `values` to the record of `photo`, and update the likelihoods of its clicks."""
        for name, value in values.items():
            self.model.photos[name][photo] = value
        self.model.update_likelihoods(np.array([photo]))

    def _has_answers(self, photo: int) -> bool:
        return bool(self.model.photos["answers"][photo])

    def _count_guess_measurement(self) -> None:
        """Count new evidence on a guess, and refit the calibration when that is due. A fit reads every guess."""
        self._guess_measurement_count += 1
        if self._guess_measurement_count >= 2 * c.GUESS_BLOCK_SIZE + len(self._guessed_photos) // c.MAX_FIT_PHOTOS:
            self._guess_measurement_count = 0
            self.model.fit_guesses()

    def _allocate_row(self) -> int:
        """Return the index of a new row in the model's clicks."""
        model = self.model
        row, model.row_count = model.row_count, model.row_count + 1
        if row == len(model.clicks):
            self._grow_records("clicks", row)
        return row

    def _grow_records(self, records: str, row: int) -> None:
        """Extend the model's array named `records` to hold index `row`, and rebind the kernels."""
        setattr(self.model, records, _extend_records(getattr(self.model, records), row))
        self._kernels = _BoundKernels(self.model, arc_to_chord_km(self.radius_km))

    def _count_known_answer(self) -> None:
        """Count an answer on a known photo, and refit the offset when that is due."""
        self._known_answer_count += 1
        if self._known_answer_count >= self._next_offset_fit_count and self.model.initial_sigma:
            self._next_offset_fit_count = self._known_answer_count * c.AUDIT_GROWTH + c.FIRST_AUDIT_CLICKS
            self.model.fit_offsets()
            self.population = self.model.get_population()

    def _update_profiles(self) -> None:
        self._profiles = profiles = RobustProfiles.from_model(self.model)
        self.population = profiles.population
