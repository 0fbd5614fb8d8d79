"""The base class of custom volunteers."""

from collections.abc import Callable
from functools import cached_property
from math import isnan, nan
from operator import attrgetter
from typing import Any, ClassVar, NamedTuple

import numpy as np

from first72.estimators.beliefs import Estimate
from first72.geo import Extent
from first72.sim import noise
from first72.streams import create_rng

_get_traits = attrgetter(*noise.TRAITS)


class TruePhoto(NamedTuple):
    """A photo with its ground truth. It is passed to simulated volunteers and never to policies."""

    lat: float  # NaN for an unplaceable photo
    lon: float
    difficulty: float
    twin_lat: float  # its look-alike town
    twin_lon: float
    twin_share: float
    offset_north_km: float = 0.0  # error shared by all volunteers
    offset_east_km: float = 0.0
    decoy_lat: float = nan  # the wrong position that misled volunteers click
    decoy_lon: float = nan
    misled_share: float = 0.0
    hint_lat: float = nan
    hint_lon: float = nan
    reject_seconds: float = nan  # the median time to reject it if it is irrelevant; NaN for a whole task
    # The fields that the platform displays, besides the hint.
    id: Any = None
    text: str = ""
    attachment: Any = None  # from the policy; an Estimate is a pin on the map

    @property
    def hint(self) -> tuple[float, float] | None:
        """The (latitude, longitude) that the platform displays as a hint, or None."""
        return None if isnan(self.hint_lat) else (self.hint_lat, self.hint_lon)


class Volunteer:
    """Base class of custom volunteers. Override `task_seconds`, `abandons` or `answer`, or set their attributes.

    Attributes that the subclass does not set are initialised from the volunteer's row of the world's table.
    """

    group: str
    sigma_km: float
    blunder_rate: float
    seconds: float
    home_lat: float
    home_lon: float
    home_radius_km: float
    home_sharpness: float
    abandon_rate: float
    cannot_place_rate: float
    guess_rate: float
    spam_rate: float
    hint_rate: float
    accept_rate: float
    patience_minutes: float  # read once, before the first shift
    max_answers: float  # read once, before the first shift

    area: Extent
    hour = 0.0  # start of the current task
    shift_start_hour = 0.0
    tasks = 0  # completed or abandoned before the current task

    reads_text: ClassVar[bool] = True
    """Set to False to skip generating `photo.text`."""

    _person: np.ndarray
    _truth: np.ndarray  # one record of scratch space
    _stream_name: tuple[int, str, int]
    _simulate_task: Callable[..., tuple[float, bool, float, float]]
    _valid_traits: tuple[Any, ...] = ()  # as last validated
    _last_inputs: tuple[Any, ...] = ()
    _last_result: tuple[float, bool, float, float]

    def task_seconds(self, photo: TruePhoto) -> float:
        """Return the duration in seconds of the task on `photo`."""
        return self._simulate_builtin_task(photo)[0]

    def abandons(self, photo: TruePhoto) -> bool:
        """Return whether the task on `photo` ends without an answer."""
        return self._simulate_builtin_task(photo)[1]

    def answer(self, photo: TruePhoto) -> tuple[float, float] | None:
        """Return the (latitude, longitude) clicked for `photo`, or None for "cannot place"."""
        _, _, lat, lon = self._simulate_builtin_task(photo)
        if isinstance(photo.attachment, Estimate) and noise.accepts_shown_pin(self._person, 0, self.tasks):
            return photo.attachment[:2]
        return None if isnan(lat) else (lat, lon)

    @cached_property
    def rng(self) -> np.random.Generator:
        """This volunteer's own random generator. Drawing from it affects no other stream."""
        return create_rng(*self._stream_name)

    def _simulate_builtin_task(self, photo: TruePhoto) -> tuple[float, bool, float, float]:
        """Return the built-in model's (seconds, is_abandoned, lat, lon) for `photo` under the current attributes."""
        inputs = photo[: len(noise.TRUE_PHOTO_FIELDS)], self.tasks, _get_traits(self)
        if inputs != self._last_inputs:  # The three default methods share one result.
            self._truth[0] = inputs[0]
            self._person.view(float)[1 : 1 + len(noise.TRAITS)] = inputs[2]  # The traits follow the key.
            self._last_inputs, self._last_result = (
                inputs,
                self._simulate_task(self._truth, self._person, 0, 0, self.tasks),
            )
        return self._last_result
