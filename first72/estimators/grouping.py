"""Rows grouped by a small integer key."""

import numpy as np

from first72.compiled import kernel
from first72.geo import Ints


@kernel
def group_rows(keys: Ints, n_keys: int) -> tuple[Ints, Ints]:
    """Counting-sort `keys` stably; return (order, starts), where key k has rows `order[starts[k]:starts[k + 1]]`."""
    starts = np.zeros(n_keys + 2, np.int64)
    for key in keys:
        starts[key + 2] += 1
    for key in range(2, n_keys + 2):
        starts[key] += starts[key - 1]
    order = np.empty(len(keys), np.int64)
    for row in range(len(keys)):
        order[starts[keys[row] + 1]] = row
        starts[keys[row] + 1] += 1
    return order, starts[:-1]
