"""A reference that shows how much `adaptive` loses by having to learn skills and difficulties."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

from first72.errors import InputError
from first72.estimators.robust.online import RobustBeliefs
from first72.policies.adaptive.policy import Adaptive
from first72.policies.board import Board, Member, Photo, Wait


@dataclass
class Oracle(Adaptive):
    """`adaptive`, told each volunteer's true skill and each photo's true difficulty. For simulation only."""

    def set_truth(self, skills: Mapping[Any, tuple[float, float, float]], difficulties: Mapping[Any, float]) -> None:
        """Store `skills` (sigma in km, sigma at home, blunder rate) by volunteer id, and `difficulties` by photo id."""
        self._skills, self._difficulties = dict(skills), dict(difficulties)

    def start(self, board: Board) -> None:
        if not hasattr(self, "_skills"):
            raise InputError("oracle needs a simulated world's true skills, so only simulate and its studies run it.")
        if not isinstance(board.beliefs, RobustBeliefs):
            raise InputError(f"oracle needs estimator=robust, got {self.estimator!r}.")

    def posted(self, photo: Photo, board: Board) -> None:
        cast(RobustBeliefs, board.beliefs).set_true_difficulty(photo.index, self._difficulties[photo.id])

    def choose_photo(self, volunteer: Member, board: Board) -> Photo | Wait | None:
        if skill := self._skills.pop(volunteer.id, None):
            cast(RobustBeliefs, board.beliefs).set_true_skill(volunteer.index, *skill)
        return super().choose_photo(volunteer, board)

    def has_queued_photos(self) -> bool:
        return super().has_queued_photos()  # also true of this class's choose_photo
