"""The GISCorps workflow: one volunteer locates a photo and another verifies the pin."""

from dataclasses import dataclass

from first72.estimators.base import Estimator
from first72.estimators.beliefs import Estimate
from first72.geo import approximate_distance_km
from first72.policies.base import Count, Policy
from first72.policies.board import Board, Member, Photo
from first72.policies.queues import Order


@dataclass
class FindVerify(Policy):
    """Shows each volunteer the previous click, and releases once two consecutive clicks agree within the radius."""

    max_answers: Count = 5
    estimator: str | Estimator = "robust"
    order: Order = "oldest"

    def wants_answer(self, photo: Photo) -> bool:
        return not photo.under_way

    def attach(self, photo: Photo, volunteer: Member, board: Board) -> Estimate | None:
        return Estimate(*photo.clicks[-1]) if photo.clicks else None

    def should_release(self, photo: Photo, board: Board) -> bool:
        return (
            len(photo.clicks) > 1 and approximate_distance_km(*photo.clicks[-2], *photo.clicks[-1]) <= board.radius_km
        )

    def should_give_up(self, photo: Photo, board: Board) -> bool:
        return len(photo.answers) >= self.max_answers or len(photo.answers) - len(photo.clicks) >= 2
