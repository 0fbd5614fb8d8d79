"""The geotagger on its own, as a baseline."""

from dataclasses import dataclass

from first72.policies.base import Policy, Share
from first72.policies.board import Board, Member, Photo


@dataclass
class Machine(Policy):
    """Releases the model's guesses that reach `confidence`, leaves other photos open, and assigns no tasks."""

    confidence: Share = 0.0
    estimator = "mean"

    def enqueue_photo(self, photo: Photo, board: Board) -> None:
        if photo.is_open and photo.guess is not None and photo.guess.p_within >= self.confidence:
            board.release(photo, at=photo.guess)

    review_photo = enqueue_photo

    def choose_photo(self, volunteer: Member, board: Board) -> None:
        return None
