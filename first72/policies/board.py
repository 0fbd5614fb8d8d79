"""The state that a policy can observe, which is limited to what a real platform knows."""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from first72.errors import AgentError
from first72.estimators.beliefs import Beliefs, Estimate
from first72.geo import Extent

Position = tuple[float, float]  # latitude and longitude


class Answer(NamedTuple):
    volunteer: int  # the volunteer's index
    click: Position | None  # None for "cannot place"
    hour: float


class Allowlist(tuple[int, ...]):
    """The `seen_by` of a photo that is restricted to the volunteer indexes in `allowed`.

    `index in photo.seen_by` is the only eligibility test, so it is also true of every index outside `allowed`.
    """

    allowed: frozenset[int]

    def __new__(cls, assigned: Iterable[int], allowed: Iterable[int] = ()) -> Allowlist:
        allowlist = super().__new__(cls, assigned)
        allowlist.allowed = frozenset(allowed)
        return allowlist

    def __contains__(self, index: object) -> bool:
        return index not in self.allowed or super().__contains__(index)

    def __add__(self, indexes: Any) -> Allowlist:
        return Allowlist((*self, *indexes), self.allowed)


class Photo:
    """A posted photo. Read-only for policies; only the Dispatcher and the Board modify it."""

    __slots__ = (
        "answers",
        "clicks",
        "guess",
        "hint",
        "hour",
        "id",
        "index",
        "is_open",
        "known",
        "priority",
        "seen_by",
        "text",
        "under_way",
    )

    def __init__(self, index: int, hour: float, priority: float, photo_id: Any = None) -> None:
        self.index = index
        self.id = photo_id  # as in the tables
        self.hour = hour
        self.priority = priority
        self.text = ""
        self.hint: Position | None = None  # approximate position
        self.known: Position | None = None  # true position, from a GPS tag or a responder
        self.guess: Estimate | None = None  # a model's position, with its confidence as `p_within`
        self.answers: tuple[Answer, ...] = ()
        self.clicks: tuple[Position, ...] = ()  # the positions in `answers`
        self.under_way = 0  # tasks assigned and not yet answered or timed out
        self.seen_by: tuple[int, ...] = ()  # the indexes of the volunteers it was assigned to
        self.is_open = True  # not released, placed, given up or merged into another photo

    @property
    def is_exhausted(self) -> bool:
        """Whether the photo has an allowlist, every volunteer on it has been assigned it, and no task is pending."""
        return type(self.seen_by) is Allowlist and not self.under_way and len(self.seen_by) == len(self.seen_by.allowed)

    def set_answers(self, answers: tuple[Answer, ...]) -> None:
        """Replace `answers`, and `clicks` with them."""
        self.answers, self.clicks = answers, tuple(click for _, click, _ in answers if click)

    def restore_eligibility(self, volunteer_index: int) -> None:
        """Remove `volunteer_index` from `seen_by`."""
        others = tuple(index for index in self.seen_by if index != volunteer_index)
        self.seen_by = Allowlist(others, self.seen_by.allowed) if type(self.seen_by) is Allowlist else others

    def __repr__(self) -> str:
        return f"photo {self.index if self.id is None else self.id!r}"


@dataclass(eq=False, slots=True)
class Member:
    """The platform's record of a volunteer."""

    index: int
    home: tuple[float, float, float] | None = None  # as declared: latitude, longitude and radius in km
    answers: int = 0
    hours_on_tasks: float = 0.0  # total over `answers`
    is_set_aside: bool = False
    id: Any = None  # as in the tables


class Wait(NamedTuple):
    """A `choose_photo` result that makes the volunteer retry after `minutes`."""

    minutes: float


class Reopening(NamedTuple):
    """The record of a closed photo going back to volunteers."""

    photo: Photo
    hour: float
    reason: str  # "requested", "undo", "set_aside" or "split"
    closed_hour: float | None  # of the release or give-up that this reverses
    pin: Estimate | None  # the released pin that was taken back


class Placement(NamedTuple):
    """A pin from a GPS tag or from the coordinator."""

    position: Position
    hour: float
    source: Photo  # the photo that was placed, which may be a merged duplicate


class Board:
    """The state of the activation. It references no true skill, future event or unreported true position."""

    def __init__(
        self,
        hours: float,
        area: Extent,
        forecast: int,
        budget: int | None,
        beliefs: Beliefs,
        rng: np.random.Generator,
        fresh_hours: float,
    ) -> None:
        self.hour = 0.0
        self.hours = hours
        self.radius_km = beliefs.radius_km
        self.fresh_hours = fresh_hours
        self.area = area
        self.forecast = forecast
        self.budget = budget
        self.beliefs = beliefs
        self.rng = rng
        self.photos: list[Photo] = []  # all posted so far, by index
        self.open: OrderedDict[int, Photo] = OrderedDict()  # by index, oldest first
        self.online: dict[int, Member] = {}
        self.answers = 0
        self.hours_on_tasks = 0.0  # total over `answers`
        self.under_way = 0
        self.released: dict[int, tuple[float, int]] = {}  # by index: release hour and answer count
        self.given_up: dict[int, float] = {}  # by index: the hour
        self.closed: list[Photo] = []  # in closing order; a photo that closes twice appears twice
        self.reopened: list[Reopening] = []
        self.placed: dict[int, Placement] = {}  # by index; a placed known photo stays open, to measure volunteers
        self.withdrawn: dict[int, bool] = {}  # by index: whether it had a pin. These are in `given_up` too.
        self.unsent: set[int] = set()  # indexes of released known photos, whose pins are used only for auditing
        self.answers_set_aside: dict[int, list[tuple[Photo, Answer]]] = {}  # by the volunteer's index
        self.changed_photos: list[
            tuple[Photo, Answer]
        ] = []  # answers that were set aside or restored, and not reviewed yet
        self.allowlist_index: defaultdict[int, deque[Photo]] = defaultdict(deque)
        """The photos that allow each volunteer index. A cache, which is empty unless every photo has an allowlist."""

    @property
    def budget_left(self) -> int | None:
        """The number of tasks that can still be assigned, or None without a budget."""
        return None if self.budget is None else self.budget - self.answers - self.under_way

    def candidates(self, volunteer: Member, limit: int = 50) -> list[Photo]:
        """Return up to `limit` open photos that may be assigned to `volunteer`, oldest first."""
        return list(islice(self.iter_eligible_photos(volunteer), limit))

    def iter_eligible_photos(self, volunteer: Member) -> Iterator[Photo]:
        """Return an iterator over the open photos that may be assigned to `volunteer`, oldest first."""
        photos: Iterable[Photo] = self.open.values()
        if self.allowlist_index:
            photos = indexed = self.allowlist_index[volunteer.index]
            while indexed and (not (oldest := indexed[0]).is_open or _is_excluded(volunteer, oldest)):
                indexed.popleft()
        return (photo for photo in photos if photo.is_open and volunteer.index not in photo.seen_by)

    def estimate(self, photo: Photo) -> Estimate | None:
        """Return the estimator's current Estimate for `photo`, or None before its first click."""
        return self.beliefs.get_estimate(photo.index)

    def sigma_km(self, volunteer: Member, lat: float | None = None, lon: float | None = None) -> float:
        """Return the estimated sigma of `volunteer` in km, overall or at (`lat`, `lon`); NaN while it is unknown."""
        return self.beliefs.sigma_km(volunteer.index, lat, lon)

    def release(self, photo: Photo, at: Estimate | None = None) -> None:
        """Close `photo` and release its pin: the Estimate `at`, or by default the estimator's.

        Raises:
            AgentError: `photo` is closed, `at` is invalid, or `at` is None and `photo` has no click.
        """
        if at is None and not photo.clicks:
            raise AgentError(f"released {photo}, which has no click. Check `photo.clicks` first.")
        if at is not None and not (isinstance(at, Estimate) and abs(at.lat) <= 90 and abs(at.lon) <= 360):
            raise AgentError(f"released {photo} at {at!r}. A pin is a first72.Estimate with a position on the globe.")
        self.close_photo(photo)
        self.beliefs.record_pin(photo.index, at)
        self.released[photo.index] = (self.hour, len(photo.answers))
        if photo.known:
            self.unsent.add(photo.index)

    def give_up(self, photo: Photo) -> None:
        """Close `photo` without a pin. Raise AgentError if it is already closed."""
        self.close_photo(photo)
        self.given_up[photo.index] = self.hour

    def set_aside(self, volunteer: Member, aside: bool = True) -> None:
        """Exclude the answers of `volunteer` and assign them no tasks; `aside=False` reverses that.

        The Dispatcher then takes back the pins that no longer hold, and reopens their photos.
        """
        if volunteer.is_set_aside == aside:
            return
        volunteer.is_set_aside, index = aside, volunteer.index
        self.beliefs.set_aside(index, aside)
        if aside:
            photo_answers = (
                (photo, answer) for photo in self.photos for answer in photo.answers if answer.volunteer == index
            )
            self.answers_set_aside[index] = list(photo_answers)
        for photo, answer in self.answers_set_aside[index] if aside else self.answers_set_aside.pop(index):
            other_answers = tuple(other for other in photo.answers if other.volunteer != index)
            photo.set_answers(other_answers if aside else (*other_answers, answer))
            self.changed_photos.append((photo, answer))

    # The remaining methods are for the Dispatcher, which keeps the policy informed.

    def get_all_answers(self, photo: Photo) -> list[Answer]:
        """Return the answers to `photo`, including those of volunteers who are set aside."""
        excluded = (answer for pairs in self.answers_set_aside.values() for other, answer in pairs if other is photo)
        return [*photo.answers, *excluded]

    def remove_answer(self, photo: Photo, answer: Answer) -> None:
        """Delete `answer` from `photo` and from the estimator."""
        if answer.volunteer in self.answers_set_aside:
            self.answers_set_aside[answer.volunteer].remove((photo, answer))
        photo.set_answers(tuple(other for other in photo.answers if other is not answer))
        self.beliefs.remove_answer(photo.index, answer.volunteer)

    def get_closed_hour(self, photo: Photo) -> float | None:
        """Return the hour at which `photo` was released or given up, or None if it is neither."""
        return self.released[photo.index][0] if photo.index in self.released else self.given_up.get(photo.index)

    def clear_closure(self, photo: Photo) -> Estimate | None:
        """Delete the release or give-up of `photo`, without opening it. Return the deleted pin, if any."""
        self.given_up.pop(photo.index, None)
        self.withdrawn.pop(photo.index, None)
        self.unsent.discard(photo.index)
        if not self.released.pop(photo.index, None):
            return None
        return Estimate(*self.beliefs.get_pins([photo.index])[0].tolist())

    def open_photo(self, photo: Photo) -> None:
        """Add `photo` to the open photos."""
        photo.is_open, self.open[photo.index] = True, photo
        if type(photo.seen_by) is Allowlist and (self.allowlist_index or len(self.photos) == 1):
            for index in photo.seen_by.allowed:
                self.allowlist_index[index].append(photo)
        elif self.allowlist_index:
            self.allowlist_index.clear()

    def close_photo(self, photo: Photo) -> None:
        """Remove `photo` from the open photos, or raise AgentError if it is closed."""
        if not photo.is_open:
            raise AgentError(f"closed {photo} twice. A photo is released or given up once; check `photo.is_open`.")
        photo.is_open = False
        del self.open[photo.index]
        self.closed.append(photo)


def _is_excluded(volunteer: Member, photo: Photo) -> bool:
    """Return whether `volunteer` is permanently ineligible for `photo`; a pending reservation can still be undone."""
    return volunteer.index in photo.seen_by and not photo.under_way
