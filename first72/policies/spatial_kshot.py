"""Spatial K-Shot in continuous time: prefer volunteers who are accurate near a photo's estimated position."""

from dataclasses import dataclass

import numpy as np

from first72.estimators.base import Estimator
from first72.geo import Floats, Ints, to_xyz
from first72.policies.board import Board, Member, Photo
from first72.policies.kshot import KShot
from first72.policies.selection import choose_index, compute_preferences

_SHORTLIST_SIZE = 8  # the number of located photos that a requester is matched against


@dataclass
class SpatialKShot(KShot):
    """K-Shot with a sigma surface per volunteer. It requests one answer per photo at a time."""

    estimator: str | Estimator = "spatial"

    def start(self, board: Board) -> None:
        super().start(board)
        self._shortlist: dict[Photo, Floats] = {}  # dequeued photos, with their xyz points

    def wants_answer(self, photo: Photo) -> bool:
        return photo.is_open and not photo.under_way

    def answered(self, photo: Photo, volunteer: Member, board: Board) -> None:
        super().answered(photo, volunteer, board)
        self._shortlist.pop(photo, None)

    def _find_next_photo(self, volunteer: Member, board: Board) -> Photo | None:
        if board.answers < self._batch_size:
            return super()._find_next_photo(volunteer, board)
        self._shortlist = {photo: point for photo, point in self._shortlist.items() if self.wants_answer(photo)}
        candidates = [photo for photo in self._shortlist if volunteer.index not in photo.seen_by]
        # Keep a shortlist to choose from, unless the remaining budget is needed to finish its photos.
        can_afford = board.budget_left is None or board.budget_left > self.redundancy * (
            _SHORTLIST_SIZE + board.under_way
        )
        while len(candidates) < (_SHORTLIST_SIZE if can_afford else 1) and (
            photo := self._queue.find_first(volunteer, self._can_shortlist)
        ):
            if (point := _locate_photo(photo, board)) is None:
                return photo
            self._shortlist[photo] = point
            candidates.append(photo)
        if not candidates:
            return None
        points = np.array([self._shortlist[photo] for photo in candidates])
        sigmas = board.beliefs.profiles.sigma_at(np.full(len(candidates), volunteer.index), points)
        return candidates[choose_index(compute_preferences(sigmas, self.greediness), board.rng)]

    def _can_shortlist(self, photo: Photo) -> bool:
        """Return whether `photo` needs an answer and is not on the shortlist."""
        return self.wants_answer(photo) and photo not in self._shortlist

    def has_queued_photos(self) -> bool:
        return bool(self._shortlist) or super().has_queued_photos()

    def _get_sigmas(self, volunteer_indexes: Ints, photo: Photo, board: Board) -> Floats:
        if (point := self._shortlist[photo] if photo in self._shortlist else _locate_photo(photo, board)) is None:
            return super()._get_sigmas(volunteer_indexes, photo, board)
        return board.beliefs.profiles.sigma_at(volunteer_indexes, np.tile(point, (len(volunteer_indexes), 1)))


def _locate_photo(photo: Photo, board: Board) -> Floats | None:
    """Return the xyz point of `photo` from its clicks, hint or guess, or None if it has none of them."""
    clicks = photo.clicks
    position = board.estimate(photo) if len(clicks) > 1 else clicks[0] if clicks else photo.hint or photo.guess
    return None if position is None else to_xyz(position[0], position[1])
