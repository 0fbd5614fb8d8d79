"""Compiled binary max-heaps of the photos that wait for an answer, and the choice of one for a volunteer.

A key is the log of a photo's value times its gain from a median volunteer. BLANK photos all have the same gain, so
theirs omits it. `photos` has a record for each photo index, and `heaps` a row of photo indexes for each heap.
"""

from math import exp, inf, isnan, log
from typing import Any

import numpy as np

from first72.compiled import inner_kernel, kernel
from first72.estimators.coordinates import compute_xyz
from first72.policies.adaptive import constants as c
from first72.policies.adaptive.value import LOOKAHEADS, compute_gains, count_answers

_FLOAT_FIELDS = "p_within p_cluster p_placeless difficulty click_count log_value gain key x y z"
# `slot` is 1 + the position in `heap`, or 0 if not queued. Bit (index % MASK_BITS) of `seen_mask` excludes a volunteer.
QUEUED_PHOTO = np.dtype(
    [(name, "f8") for name in _FLOAT_FIELDS.split()]
    + [("gains", "f8", len(LOOKAHEADS))]
    + [(name, "i8") for name in ("heap", "slot", "seen_mask")]
)
MASK_BITS = 63
BLANK, GUESSED, ANSWERED = range(3)  # the heaps: with neither guess nor answer, with a guess alone, and with an answer
_MIN_GAIN = 1e-9


@inner_kernel
def _sift(photos: np.ndarray, heap: np.ndarray, size: int, position: int) -> None:
    """Move the entry at `position` of `heap`, which has `size` entries, up or down to where its key belongs."""
    index = heap[position]
    key = photos[index].key
    while True:
        other = (position - 1) // 2
        if position == 0 or photos[heap[other]].key >= key:
            other = 2 * position + 1
            if other + 1 < size and photos[heap[other + 1]].key > photos[heap[other]].key:
                other += 1
            if other >= size or photos[heap[other]].key <= key:
                break
        heap[position] = heap[other]
        photos[heap[position]].slot, position = position + 1, other
    heap[position], photos[index].slot = index, position + 1


@kernel
def remove_photo(photos: np.ndarray, heaps: np.ndarray, sizes: np.ndarray, index: int) -> None:
    """Remove the photo at `index` from its heap, if it is in one."""
    heap, position = photos[index].heap, photos[index].slot - 1
    if position >= 0:
        photos[index].slot = 0
        sizes[heap] -= 1
        if position < sizes[heap]:
            heaps[heap, position] = heaps[heap, sizes[heap]]
            _sift(photos, heaps[heap], sizes[heap], position)


@kernel
def rank_photos(photos: np.ndarray, indexes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return heaps and their sizes that hold only the best candidates among `indexes`; -1 entries are skipped."""
    ranked, sizes = np.empty((3, c.CANDIDATE_COUNT + 1), np.int64), np.zeros(3, np.int64)
    for index in indexes:
        if index >= 0 and photos[index].slot:
            heap, position = photos[index].heap, sizes[photos[index].heap]
            while position and photos[ranked[heap, position - 1]].key < photos[index].key:
                ranked[heap, position], position = ranked[heap, position - 1], position - 1
            ranked[heap, position], sizes[heap] = index, min(sizes[heap] + 1, c.CANDIDATE_COUNT)
    return ranked, sizes


@inner_kernel
def _compute_price(photos: np.ndarray, heaps: np.ndarray, sizes: np.ndarray, model: Any) -> float:
    """Return the opportunity cost of an answer: the gain from the first photo without one, if any waits."""
    price = max(model.answer_cost, model.budget_price)
    for heap in (BLANK, GUESSED):
        if sizes[heap]:
            photo = photos[heaps[heap, 0]]
            if heap == BLANK:
                photo.p_placeless = model.p_placeless
                photo.gain = compute_gains(photo, 1.0, model.blunder_rate, 1.0, model, photo.gains)
            price = max(price, photo.gain * exp(photo.log_value - model.log_decay))
    return price


@kernel
def update_photo(
    photos: np.ndarray,
    heaps: np.ndarray,
    sizes: np.ndarray,
    models: np.ndarray,
    index: int,
    prospects: tuple[float, float, float, float],
    click_count: int,
    seen_mask: int,
    log_value: float,
    position: tuple[float, float],
    is_queued: bool,
) -> bool:
    """Store the state of the photo at `index` and queue it if `is_queued`. Return whether it is worth an answer."""
    remove_photo(photos, heaps, sizes, index)
    photo, model = photos[index], models[0]
    photo.p_within, photo.p_cluster, photo.p_placeless, photo.difficulty = prospects
    photo.p_within = 0.0 if isnan(photo.p_within) else photo.p_within
    photo.click_count, photo.seen_mask, photo.log_value = click_count, seen_mask, log_value
    photo.x, photo.y, photo.z = (inf, inf, inf) if isnan(position[0]) else compute_xyz(position[0], position[1])
    if not is_queued:
        return False
    photo.heap = heap = ANSWERED if seen_mask else GUESSED if photo.p_cluster > 0 else BLANK
    photo.key = log_value
    if heap != BLANK:
        photo.gain = compute_gains(photo, 1.0, model.blunder_rate, 1.0, model, photo.gains)
        photo.key += log(max(photo.gain, _MIN_GAIN))
    heaps[heap, sizes[heap]] = index
    sizes[heap] += 1
    _sift(photos, heaps[heap], sizes[heap], sizes[heap] - 1)
    return heap != ANSWERED or photo.gain * exp(log_value - model.log_decay) >= _compute_price(
        photos, heaps, sizes, model
    )


@kernel
def select_photo(
    photos: np.ndarray,
    heaps: np.ndarray,
    sizes: np.ndarray,
    models: np.ndarray,
    volunteer_bit: int,
    skill: tuple[float, float, float],
    home: tuple[float, float, float, float],
) -> tuple[int, float]:
    """Return the index of the photo on which a volunteer has the greatest comparative advantage, or -1; and its gain.

    `skill` is as `Beliefs.skill` returns it. `home` is latitude, longitude, radius in km and the log sigma there.
    Only the first entries of each heap are evaluated.
    """
    model, (log_sigma, skill_variance, blunder_rate) = models[0], skill
    x, y, z = compute_xyz(home[0], home[1]) if home[2] > 0 else (0.0, 0.0, 0.0)
    price, best_index, best_score, best_gain = _compute_price(photos, heaps, sizes, model), -1, -inf, 0.0
    gains = np.empty(len(LOOKAHEADS))
    for heap in range(len(sizes)):
        away_count = home_count = 1 if heap == BLANK else c.CANDIDATE_COUNT
        for position in range(sizes[heap]):
            if not away_count and not (home_count and home[2] > 0 and position < c.HOME_SEARCH_DEPTH):
                break
            photo = photos[heaps[heap, position]]
            is_at_home = (photo.x - x) ** 2 + (photo.y - y) ** 2 + (photo.z - z) ** 2 < home[2] ** 2
            if photo.seen_mask & volunteer_bit or not (home_count if is_at_home else away_count):
                continue
            home_count, away_count = home_count - is_at_home, away_count - (not is_at_home)
            photo.p_placeless = model.p_placeless if heap == BLANK else photo.p_placeless
            shift = home[3] - log_sigma if is_at_home else 0.0
            variance = exp(2 * (log_sigma + shift - model.log_median_sigma))
            compute_gains(photo, variance, blunder_rate, exp(min(shift, 0.0)), model, gains)
            # `gain` is net of the later answers' price. `surplus` is what the photo yields if left to others.
            value, gain, surplus = exp(photo.log_value - model.log_decay), -inf, 0.0
            for step in range(len(LOOKAHEADS)):
                cost = count_answers(step, photo) * price
                gain = max(gain, value * gains[step] - cost + price)
                surplus = max(surplus, value * photo.gains[step] - cost if heap != BLANK else 0.0)
            # An answer to a well-placed photo also measures its volunteer.
            exploration = c.EXPLORATION_WEIGHT * skill_variance * photo.p_within / max(photo.click_count, 1.0)
            gain += exploration * max(price, c.MIN_EXPLORATION_PRICE)
            score = gain - c.SURPLUS_WEIGHT * surplus
            if score > best_score and (gain >= model.answer_cost or heap != ANSWERED):
                best_index, best_score, best_gain = heaps[heap, position], score, gain
    return best_index, best_gain
