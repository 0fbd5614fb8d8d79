"""The photos that wait for an answer, in order of what the next answer is expected to gain."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial
from math import log, nan
from typing import Any

import numpy as np

from first72.compiled import specialize_kernel
from first72.policies.adaptive import heaps
from first72.policies.adaptive.value import MODEL
from first72.policies.board import Allowlist, Board, Member, Photo

_NO_HOME, _NO_POSITION = (0.0, 0.0, 0.0, 0.0), (nan, nan)
_MEDIAN_ERROR = (2 * log(2)) ** 0.5  # of a normal error on a plane, in sigmas


@cache
def _compile_kernels() -> tuple[Any, Any, Any]:
    """Return the machine code of `update_photo`, `select_photo` and `remove_photo`, without numba's type dispatch."""
    arrays = np.zeros(1, heaps.QUEUED_PHOTO), np.zeros((3, 1), np.int64), np.zeros(3, np.int64), np.zeros(1, MODEL)
    return (
        specialize_kernel(heaps.update_photo, *arrays, 0, _NO_HOME, 0, 0, 0.0, _NO_POSITION, True),
        specialize_kernel(heaps.select_photo, *arrays, 0, (0.0, 0.0, 0.0), _NO_HOME),
        specialize_kernel(heaps.remove_photo, *arrays[:3], 0),
    )


class GainQueue:
    """Ranks photos by gain, priority and age. A pin's value halves every `half_life_hours`; if negative, it doubles."""

    def __init__(self, half_life_hours: float) -> None:
        self._decay_per_hour = log(2) / half_life_hours
        self._photos, self._heaps = np.zeros(0, heaps.QUEUED_PHOTO), np.zeros((3, 0), np.int64)
        self._sizes, self._models = np.zeros(3, np.int64), np.zeros(1, MODEL)
        self._allowed_photos: defaultdict[int, array[int]] = defaultdict(partial(array, "q"))  # by volunteer index
        self._indexed_photos: set[int] = set()
        self._reserve(0)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not callable(value)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._reserve(len(self._photos) // 2)

    def get_sizes(self) -> list[int]:
        """Return the number of photos in each heap."""
        return self._sizes.tolist()

    def _reserve(self, index: int) -> None:
        """Enlarge the arrays to twice what `index` needs, and bind the kernels to them."""
        added = max(2 * index + 64 - len(self._photos), 0)
        self._photos = np.concatenate([self._photos, np.zeros(added, heaps.QUEUED_PHOTO)])
        self._heaps = np.concatenate([self._heaps, np.zeros((3, added), np.int64)], axis=1)
        update, select, remove = _compile_kernels()
        arrays = self._photos, self._heaps, self._sizes, self._models
        self._update, self._select = partial(update, *arrays), partial(select, *arrays)
        self.remove_photo = partial(remove, *arrays[:3])

    def set_model(self, board: Board, answer_cost: float) -> None:
        """Take the lookahead's parameters from the estimator of `board`, and the least price from `answer_cost`."""
        population, model = board.beliefs.population, self._models[0]
        log_sigma = log(population.median_sigma if population.median_sigma > 0 else board.radius_km)
        model["log_median_sigma"], model["log_margin"] = log_sigma, log(board.radius_km / _MEDIAN_ERROR) - log_sigma
        model["shared_variance"], model["answer_cost"] = population.offset_ratio**2, answer_cost
        model["difficulty_variance"] = population.difficulty_spread**2
        model["blunder_rate"], model["max_p_within"] = population.blunder_rate, 1 - population.far_share
        model["p_placeless"], model["guess_rate"] = population.placeless_share, population.guess_rate

    def set_threshold(self, threshold: float) -> None:
        """Use the release `threshold` in the gains computed from now on."""
        self._models["threshold"] = threshold

    def set_hour(self, hour: float) -> None:
        """Measure the decay of values up to `hour`."""
        self._models["log_decay"] = hour * self._decay_per_hour

    def set_budget_price(self, price: float) -> None:
        """Use `price` as the least opportunity cost of an answer."""
        self._models["budget_price"] = price

    def update_photo(self, photo: Photo, prospects: Sequence[float], is_queued: bool) -> bool:
        """Store the `prospects` of `photo` and queue it if `is_queued`. Return whether it is worth an answer."""
        if photo.index >= len(self._photos):
            self._reserve(photo.index)
        if type(photo.seen_by) is Allowlist:
            self._index_allowlist(photo, photo.seen_by)
        seen_mask = 0
        for answer in photo.answers:
            seen_mask |= 1 << answer[0] % heaps.MASK_BITS
        position = photo.clicks[-1] if photo.clicks else photo.hint or (photo.guess and photo.guess[:2])
        log_value = log(photo.priority or 1e-9) + photo.hour * self._decay_per_hour
        return self._update(
            photo.index, prospects, len(photo.clicks), seen_mask, log_value, position or _NO_POSITION, is_queued
        )

    def find_photos_above(self, threshold: float) -> list[int]:
        """Return the indexes of the queued photos that have an answer and a `p_within` of at least `threshold`."""
        indexes = self._heaps[heaps.ANSWERED, : self._sizes[heaps.ANSWERED]]
        return indexes[self._photos["p_within"][indexes] >= threshold].tolist()

    def select_photo(self, volunteer: Member, board: Board) -> tuple[Photo | None, float]:
        """Return the best queued photo for `volunteer`, or None, and its gain. It stays queued."""
        index, get_skill = volunteer.index, board.beliefs.skill
        home = (*volunteer.home, get_skill(index, True)[0]) if volunteer.home else _NO_HOME
        bit, skill = 1 << index % heaps.MASK_BITS, get_skill(index)
        while True:
            if board.allowlist_index:  # Most photos exclude this volunteer, so only their own are ranked.
                ranked, sizes = heaps.rank_photos(self._photos, np.frombuffer(self._allowed_photos[index], np.int64))
                chosen, gain = _compile_kernels()[1](self._photos, ranked, sizes, self._models, 0, skill, home)
            else:
                chosen, gain = self._select(bit, skill, home)
            if chosen < 0:
                return None, 0.0
            if not (photo := board.photos[chosen]).is_open or photo.under_way:
                self.remove_photo(chosen)
            elif index in photo.seen_by:  # They abandoned it, so it is not in the mask of those who answered.
                self._photos["seen_mask"][chosen] |= bit
                self._disallow_photo(chosen, index)
            else:
                return photo, gain

    def _index_allowlist(self, photo: Photo, allowlist: Allowlist) -> None:
        """List `photo` for each volunteer on its `allowlist`, and remove it for the one who answered last."""
        if photo.index not in self._indexed_photos:
            self._indexed_photos.add(photo.index)
            for volunteer_index in allowlist.allowed:
                self._allowed_photos[volunteer_index].append(photo.index)
        if photo.answers:
            self._disallow_photo(photo.index, photo.answers[-1].volunteer)

    def _disallow_photo(self, photo_index: int, volunteer_index: int) -> None:
        """Replace `photo_index` with -1 among the allowed photos of `volunteer_index`."""
        indexes = np.frombuffer(self._allowed_photos[volunteer_index], np.int64)
        indexes[indexes == photo_index] = -1
