"""Fixed-redundancy baselines: a constant number of answers per photo, from any volunteer."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial

from first72.estimators.base import Estimator
from first72.policies.base import Count, Policy, Share
from first72.policies.board import Board, Member, Photo
from first72.policies.queues import Order, PhotoQueue


@dataclass
class Locked(Policy):
    """PyBossa's locked scheduler: the most urgent photo first, with one slot for each missing answer."""

    redundancy: Count = 3
    estimator: str | Estimator = "mean"
    confidence: Share = 0.0  # the minimum p_within of a released pin
    order: Order = "oldest"

    def should_release(self, photo: Photo, board: Board) -> bool:
        answer_count = len(photo.answers)
        expects_answer = answer_count < self.redundancy and (photo.under_way or not photo.is_exhausted)
        if expects_answer or 2 * len(photo.clicks) < answer_count:
            return False
        return not self.confidence or board.beliefs.prospects(photo.index)[0] >= self.confidence

    def should_give_up(self, photo: Photo, board: Board) -> bool:
        return len(photo.answers) >= self.redundancy


@dataclass
class DepthFirst(Locked):
    """PyBossa's default scheduler: the most urgent open photo, without locks, so it can exceed `redundancy`."""

    def wants_answer(self, photo: Photo) -> bool:
        return True


@dataclass
class BreadthFirst(DepthFirst):
    """PyBossa's breadth-first scheduler: the photo with the fewest saved answers, and of those the most urgent."""

    def choose_photo(self, volunteer: Member, board: Board) -> Photo | None:
        for answer_count, queue in sorted(self._queues_by_answer_count.items()):
            if photo := queue.find_first(volunteer, partial(_has_answer_count, answer_count)):
                return photo
        return None

    def reset_queue(self, board: Board) -> None:
        self._queues_by_answer_count: defaultdict[int, PhotoQueue] = defaultdict(partial(PhotoQueue, self.order, board))

    def enqueue_photo(self, photo: Photo, board: Board) -> None:
        self._queues_by_answer_count[len(photo.answers)].add_photo(photo, is_started=False)

    def has_queued_photos(self) -> bool:
        return any(queue.priorities for queue in self._queues_by_answer_count.values())


@dataclass
class Random(Locked):
    """Photos of one priority are opened in random order, and open ones are finished first."""

    order: Order = "random"


def _has_answer_count(answer_count: int, photo: Photo) -> bool:
    return len(photo.answers) == answer_count
