"""A priority queue of photos that need answers, with lookup that does not scan the backlog."""

from bisect import insort
from collections import deque
from collections.abc import Callable
from math import inf
from typing import Literal

from first72.policies.board import Board, Member, Photo

Order = Literal["oldest", "newest", "random"]
PhotoPredicate = Callable[[Photo], bool]

# Known photos yield no pin. Beyond this share of all photos they are served last, or dropped under a budget.
MAX_KNOWN_SHARE = 0.03


class PhotoQueue:
    """Orders photos by priority; within a priority, started photos come first and the rest follow in `order`.

    A photo is dropped once it is closed, has a lower priority or fails the predicate of a lookup. It may be re-added.
    """

    def __init__(self, order: Order, board: Board) -> None:
        self.priorities: list[float] = []  # of the non-empty levels, ascending
        self._levels: dict[float, _PriorityLevel] = {}
        self._order, self._rng, self._has_budget = order, board.rng, board.budget is not None
        self._board, self._known_count = board, 0

    def add_photo(self, photo: Photo, is_started: bool) -> None:
        """Append `photo` at its priority, among the started photos if `is_started`."""
        priority = photo.priority
        if photo.known and not is_started:
            if self._known_count <= MAX_KNOWN_SHARE * photo.index:
                self._known_count += 1
            elif self._has_budget:
                return
            else:
                priority = -inf
        if (level := self._levels.get(priority)) is None:
            level = self._levels[priority] = _PriorityLevel()
            insort(self.priorities, priority)
        (level.started if is_started else level.waiting).append(photo)

    def find_first(self, volunteer: Member, predicate: PhotoPredicate) -> Photo | None:
        """Return the first open photo that satisfies `predicate` and that `volunteer` is eligible for, or None."""
        if self._board.allowlist_index:  # faster than skipping every photo that excludes the volunteer
            return next(filter(predicate, self._board.iter_eligible_photos(volunteer)), None)
        priorities, volunteer_index = self.priorities, volunteer.index
        rank = len(priorities)
        while rank:
            rank -= 1
            level = self._levels[priority := priorities[rank]]
            started, cursor = level.started, level.cursor
            while cursor < len(started) or (level.waiting and self._start_next_photo(level)):
                photo = started[cursor]
                is_match = photo.is_open and predicate(photo) and photo.priority >= priority
                if is_match and volunteer_index not in photo.seen_by:
                    return photo
                if not is_match and cursor == level.cursor:
                    cursor = level.cursor = cursor + 1
                else:
                    cursor = level.volunteer_cursors[volunteer_index] = max(
                        cursor + 1, level.volunteer_cursors.get(volunteer_index, 0)
                    )
            if level.cursor == len(started):
                del self._levels[priorities.pop(rank)]
        return None

    def _start_next_photo(self, level: _PriorityLevel) -> bool:
        """Move the next waiting photo of `level` to its started list, and return True."""
        waiting = level.waiting
        if self._order == "random":
            random_index = int(self._rng.random() * len(waiting))
            waiting[random_index], waiting[-1] = waiting[-1], waiting[random_index]
        level.started.append(waiting.popleft() if self._order == "oldest" else waiting.pop())
        return True


class _PriorityLevel:
    """The photos of one priority."""

    def __init__(self) -> None:
        self.waiting: deque[Photo] = deque()
        self.started: list[Photo] = []
        self.cursor = 0  # index in `started`; earlier photos have been dropped
        self.volunteer_cursors: dict[int, int] = {}  # by volunteer index, to skip ineligible photos
