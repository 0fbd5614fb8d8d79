"""Samples of a photo collection, and functions that select them."""

from collections.abc import Sequence
from dataclasses import dataclass
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from first72.geo import Ints


@dataclass(frozen=True)
class Samples:
    """Named sets of photos, which may overlap. Photo `rows[i]` belongs to set `sets[i]`.

    A random sample is drawn `repeats` times, and sample k then has the sets from `k * repeats` onwards.
    """

    names: Sequence[str]
    sets: NDArray[np.integer]
    rows: NDArray[np.integer]
    repeats: int = 1

    @classmethod
    def from_draws(cls, name: str, draws: Sequence[NDArray[np.integer]]) -> Samples:
        """Return one sample `name` that has a repeat for each array of row indices in `draws`."""
        sets = np.repeat(np.arange(len(draws), dtype=np.int32), [len(draw) for draw in draws])
        return cls([name], sets, np.concatenate(draws, dtype=np.int32), len(draws))

    @classmethod
    def from_mask(cls, name: str, mask: ArrayLike) -> Samples:
        """Return one sample `name` of the rows where `mask` is true."""
        return cls.from_draws(name, [np.flatnonzero(mask)])

    @classmethod
    def from_labels(cls, kind: str, labels: pd.Series) -> Samples:
        """Return one sample per distinct value of `labels`, named `kind: label`. Blank labels are in none."""
        codes, names = encode_labels(labels)
        rows = np.flatnonzero(codes >= 0)
        return cls([f"{kind}: {name}" for name in names], codes[rows], rows)


def encode_labels(labels: pd.Series) -> tuple[Ints, pd.Index]:
    """Return each row's index among the sorted distinct `labels` (−1 if blank), and those labels."""
    codes, names = pd.factorize(labels, sort=True)
    is_nonblank = np.append(names != "", False)
    return np.where(is_nonblank, np.cumsum(is_nonblank) - 1, -1)[codes], names[is_nonblank[:-1]]


def unify_spellings(names: pd.Series) -> pd.Series:
    """Return `names` with variants in letter case or Unicode form replaced by their most frequent spelling."""
    codes, spellings = pd.factorize(names)
    spelling_by_key: dict[str, object] = {}
    canonical_names = np.array([*spellings, ""], dtype=object)
    for code in np.argsort(-np.bincount(codes[codes >= 0]), kind="stable"):
        canonical_names[code] = spelling_by_key.setdefault(
            normalize("NFKC", str(canonical_names[code])).casefold(), canonical_names[code]
        )
    return pd.Series(canonical_names[codes], names.index)


def draw_stratified_rows(limit: int, groups: Ints, rng: np.random.Generator, repeats: int) -> list[Ints]:
    """Return `repeats` random arrays of row indices, each with up to `limit` rows for each value of `groups`.

    Each group is shuffled once and a draw takes a cyclic slice of it, so a draw's cost is linear in its size.
    """
    sizes = np.bincount(groups)
    shuffled = rng.permutation(len(groups))
    grouped_rows = np.sort(groups[shuffled] * len(groups) + np.arange(len(groups))) % max(len(groups), 1)
    grouped_rows = shuffled[grouped_rows]
    small_group_rows = grouped_rows[np.repeat(sizes <= limit, sizes)]
    starts, sizes = (np.cumsum(sizes) - sizes)[sizes > limit, None], sizes[sizes > limit, None]
    slices = ((rng.integers(sizes) + np.arange(limit)) % sizes for _ in range(repeats))
    return [np.concatenate([small_group_rows, grouped_rows[(starts + offsets).ravel()]]) for offsets in slices]
