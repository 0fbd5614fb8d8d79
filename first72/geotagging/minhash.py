"""Groups near-identical texts by MinHash signature."""

import numpy as np

from first72.geo import Ints
from first72.geotagging.terms import TermSets

HASH_COUNT = 100  # 1 / error², for the paper's similarity error of 0.1


def assign_buckets(texts: TermSets, rng: np.random.Generator) -> Ints:
    """Return a bucket index for each of `texts`, equal where signatures match. `rng` draws the hash functions."""
    multipliers = rng.integers(0, 2**64, HASH_COUNT, dtype=np.uint64) | np.uint64(1)
    # The sum of a signature's minima identifies it. The minimum over no terms is the largest value.
    sums, has_terms = np.full(len(texts.sizes), 2**64 - HASH_COUNT, dtype=np.uint64), texts.sizes > 0
    starts = texts.starts[:-1][has_terms]
    sums[has_terms] = sum(np.minimum.reduceat(texts.terms * multiplier, starts) for multiplier in multipliers)
    return np.unique(sums, return_inverse=True)[1]
