"""Sequential stopping, which the paper proposes as future work."""

from dataclasses import dataclass

from first72.estimators.base import Estimator
from first72.policies.base import Chance, Count, Policy
from first72.policies.board import Board, Photo
from first72.policies.queues import Order


@dataclass
class EarlyStop(Policy):
    """Requests one answer at a time, until `p_within` reaches `confidence` or the photo has `max_answers`."""

    confidence: Chance = 0.9
    max_answers: Count = 7
    estimator: str | Estimator = "robust"
    order: Order = "oldest"

    def wants_answer(self, photo: Photo) -> bool:
        return not photo.under_way

    def should_release(self, photo: Photo, board: Board) -> bool:
        return board.beliefs.prospects(photo.index)[0] >= self.confidence

    def should_give_up(self, photo: Photo, board: Board) -> bool:
        cannot_place_count = len(photo.answers) - len(photo.clicks)
        return len(photo.answers) >= self.max_answers or cannot_place_count >= len(photo.clicks) + 2
