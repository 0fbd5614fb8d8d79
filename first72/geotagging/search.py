"""Compiled searches of the inverted index: the highest-scoring cell, and the most similar photos in it."""

import numpy as np
from numpy.typing import NDArray

from first72.compiled import kernel
from first72.geo import Floats, Ints

Int32s = NDArray[np.int32]
NEIGHBOUR_COUNT = 5


@kernel
def count_users_near(
    terms: Ints, target_cells: Ints, starts: Ints, cells: Ints, users: Int32s, max_offset: int
) -> Ints:
    """Return the user count of each of `terms` in the cells within `max_offset` of its entry in `target_cells`."""
    user_counts = np.zeros(len(terms), dtype=np.int64)
    for pair in range(len(terms)):
        start, end = starts[terms[pair]], starts[terms[pair] + 1]
        low = start + np.searchsorted(cells[start:end], target_cells[pair] - max_offset)
        user_counts[pair] = users[
            low : low + np.searchsorted(cells[low:end], target_cells[pair] + max_offset + 1)
        ].sum()
    return user_counts


@kernel
def find_best_cells(
    text_starts: Ints,
    terms: Ints,
    starts: Ints,
    cells: Ints,
    users: Int32s,
    entries_by_count: Int32s,
    score_per_user: Ints,
) -> Ints:
    """Return, for each text, the cell with the largest sum of term scores: the lowest index on a tie, −1 for none.

    A term's score is `users` times `score_per_user`, an integer so that ties are exact. Summing over all cells of
    common terms is quadratic, so Fagin's threshold algorithm visits them in the order `entries_by_count` and stops when
    no unvisited cell can win.
    """
    best_cells = np.full(len(text_starts) - 1, -1, dtype=np.int64)
    cursors = np.empty(len(terms), dtype=np.int64)
    for text in range(len(best_cells)):
        pairs = range(text_starts[text], text_starts[text + 1])
        for pair in pairs:
            cursors[pair] = starts[terms[pair]]
        best_score = 0
        while True:
            upper_bound, top_pair, top_score, min_tied_cell = 0, -1, 0, 0
            for pair in pairs:
                if cursors[pair] < starts[terms[pair] + 1]:
                    entry = entries_by_count[cursors[pair]]
                    score = users[entry] * score_per_user[terms[pair]]
                    upper_bound += score
                    min_tied_cell = max(min_tied_cell, cells[entry])
                    if score > top_score:
                        top_pair, top_score = pair, score
            if (
                top_pair < 0
                or upper_bound < best_score
                or (upper_bound == best_score and min_tied_cell >= best_cells[text])
            ):
                break
            cell = cells[entries_by_count[cursors[top_pair]]]
            cursors[top_pair] += 1
            total = 0
            for pair in pairs:
                start, end = starts[terms[pair]], starts[terms[pair] + 1]
                entry = start + np.searchsorted(cells[start:end], cell)
                if entry < end and cells[entry] == cell:
                    total += users[entry] * score_per_user[terms[pair]]
            if total > best_score or (total == best_score and cell < best_cells[text]):
                best_score, best_cells[text] = total, cell
    return best_cells


@kernel
def find_similar_photos(text_starts: Ints, keys: Ints, starts: Ints, photos: Ints, sizes: Ints) -> tuple[Ints, Floats]:
    """Return, for each text, the indices of the most Jaccard-similar photos and their similarities, padded with 0.

    A text's `keys` are (cell, term) pairs, key k has `photos[starts[k]:starts[k + 1]]`, and `sizes` are term counts.
    """
    nearest = np.zeros((len(text_starts) - 1, NEIGHBOUR_COUNT), dtype=np.int64)
    similarity = np.zeros(nearest.shape)
    overlap_counts = np.zeros(len(sizes), dtype=np.int32)
    candidates = np.empty(len(sizes), dtype=np.int64)
    for text in range(len(nearest)):
        candidate_count = 0
        for pair in range(text_starts[text], text_starts[text + 1]):
            for entry in range(starts[keys[pair]], starts[keys[pair] + 1]):
                if overlap_counts[photos[entry]] == 0:
                    candidates[candidate_count] = photos[entry]
                    candidate_count += 1
                overlap_counts[photos[entry]] += 1
        for photo in candidates[:candidate_count]:
            jaccard = overlap_counts[photo] / (
                text_starts[text + 1] - text_starts[text] + sizes[photo] - overlap_counts[photo]
            )
            overlap_counts[photo] = 0
            rank = NEIGHBOUR_COUNT
            while rank > 0 and (jaccard, -photo) > (similarity[text, rank - 1], -nearest[text, rank - 1]):
                rank -= 1
                if rank + 1 < NEIGHBOUR_COUNT:
                    similarity[text, rank + 1], nearest[text, rank + 1] = (
                        similarity[text, rank],
                        nearest[text, rank],
                    )
                similarity[text, rank], nearest[text, rank] = jaccard, photo
    return nearest, similarity
