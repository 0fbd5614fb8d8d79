"""The paper's seven sampling strategies."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from first72.geo import Extent, Floats, Ints, wrap_lon
from first72.geotagging.concepts import BUILDING_CONCEPTS
from first72.geotagging.database import open_memory_cursor
from first72.geotagging.minhash import assign_buckets
from first72.geotagging.samples import Samples, draw_stratified_rows, encode_labels
from first72.geotagging.terms import TEXT_COLUMNS, TermSets, extract_term_sets
from first72.streams import create_rng

REFERENCE = "reference"
DEFAULT_REPEATS = 20
PLACE_KINDS = ("continent", "country", "district", "town")


class MissingColumnError(KeyError):
    """The photo table lacks a column that a strategy requires."""


def _is_nonblank(cell: object) -> bool:
    return not pd.isna(cell) and cell != ""


@dataclass
class PhotoCollection:
    """The photos under evaluation, with sampling parameters and cached values that strategies share."""

    photos: pd.DataFrame
    seed: int = 0
    repeats: int = DEFAULT_REPEATS
    cell_degrees: float | None = None

    def require_any_column(self, *names: str) -> list[str]:
        """Return the columns among `names` that have a non-blank cell. Raise MissingColumnError if none does."""
        nonblank_names = [
            name for name in names if name in self.photos and any(map(_is_nonblank, self.photos[name].to_numpy()))
        ]
        if not nonblank_names:
            raise MissingColumnError(" or ".join(filter(None, [", ".join(names[:-1]), names[-1]])))
        return nonblank_names

    def require_column(self, name: str) -> pd.Series:
        """Return the column `name`. Raise MissingColumnError if it is absent or blank."""
        return self.photos[self.require_any_column(name)[0]]

    def draw_sample(self, name: str, groups: Ints, limit: int = 1) -> Samples:
        """Return the random sample `name`, with up to `limit` photos for each value of `groups`."""
        return Samples.from_draws(
            name, draw_stratified_rows(limit, groups, create_rng(self.seed, "sampling", name), self.repeats)
        )

    @cached_property
    def texts(self) -> tuple[TermSets, Ints]:
        """The term sets of the distinct texts, and each photo's index among them."""
        columns = self.require_any_column(*TEXT_COLUMNS)
        with open_memory_cursor() as database:
            return extract_term_sets(database, self.photos[columns])

    @cached_property
    def term_counts(self) -> Ints:
        texts, text_indices = self.texts
        return texts.sizes[text_indices]

    @cached_property
    def place_entropy(self) -> Floats:
        """For each town name, in sorted order, the entropy of its photos over the place ids with that name."""
        towns, names = encode_labels(self.require_column("town"))
        places, ids = encode_labels(self.require_column("place_id"))
        has_place = (towns >= 0) & (places >= 0)
        pairs, counts = np.unique(towns[has_place] * len(ids) + places[has_place], return_counts=True)
        town = pairs // len(ids)
        shares = counts / np.bincount(town, counts)[town]
        # Rounded, so that names with the same shares tie whatever the order of the sum.
        return np.bincount(town, shares * np.log(1 / shares), len(names)).astype(float).round(12)


def choose_cell_degrees(lat: Floats, lon: Floats) -> float:
    """Return the paper's 0.1°, or the largest finer cell size that fits ten times across `lat` and `lon`."""
    extent = Extent.from_positions(lat, lon)
    span = max(extent.north - extent.south, extent.east - extent.west)
    return next((size for size in (0.1, 0.05, 0.02) if span + 1e-9 >= 10 * size), 0.01)


def sample_geographic_uniform(collection: PhotoCollection) -> list[Samples]:
    """Sample at most the median photo count of the non-empty cells from each grid cell of `collection`."""
    lat, lon = (collection.require_column(name).to_numpy(dtype=float) for name in ("true_lat", "true_lon"))
    size_degrees = collection.cell_degrees or choose_cell_degrees(lat, lon)
    # The epsilon keeps 0.3 / 0.1 = 2.999… in cell 3.
    cell_rows, cell_columns = (
        np.floor(degrees / size_degrees + 1e-9).astype(np.int64) for degrees in (lat, wrap_lon(lon) % 360)
    )
    cells = pd.factorize(cell_rows * 2**32 + cell_columns)[0]
    return [collection.draw_sample("geographic_uniform", cells, int(np.median(np.bincount(cells))))]


def sample_user_uniform(collection: PhotoCollection) -> list[Samples]:
    """Sample one photo per user of `collection`. A photo without a user counts as a distinct user's."""
    users, names = encode_labels(collection.require_column("user"))
    return [collection.draw_sample("user_uniform", np.where(users >= 0, users, len(names) + np.arange(len(users))))]


def sample_text_based(collection: PhotoCollection) -> list[Samples]:
    """Select the photos of `collection` that have at least the median number of terms."""
    return [Samples.from_mask("text_based", collection.term_counts >= np.median(collection.term_counts))]


def sample_text_diversity(collection: PhotoCollection) -> list[Samples]:
    """Sample one photo of `collection` per bucket of near-identical texts."""
    texts, text_indices = collection.texts
    return [
        collection.draw_sample(
            "text_diversity", assign_buckets(texts, create_rng(collection.seed, "minhash"))[text_indices]
        )
    ]


def sample_geographically_focused(collection: PhotoCollection) -> list[Samples]:
    """Split `collection` by continent and country or, if it has neither, by district and town."""
    kinds = collection.require_any_column(*PLACE_KINDS)
    coarse_kinds = [kind for kind in kinds if kind in ("continent", "country")]
    return [Samples.from_labels(kind, collection.photos[kind]) for kind in coarse_kinds or kinds]


def sample_ambiguity(collection: PhotoCollection) -> list[Samples]:
    """Split `collection` by whether a town name's entropy exceeds the median of the non-zero entropies."""
    entropy = collection.place_entropy
    nonzero_entropy = entropy[entropy > 0]
    is_ambiguous = entropy > (np.median(nonzero_entropy) if len(nonzero_entropy) else 0)
    towns = encode_labels(collection.require_column("town"))[0]
    mask = is_ambiguous[towns] & (towns >= 0)
    return [Samples.from_mask("ambiguous", mask), Samples.from_mask("unambiguous", ~mask)]


@lru_cache(maxsize=2**14)
def _parse_concept(text: str) -> str:
    """Return the concept in `text`, in lower case and without YFCC100M's score suffix."""
    return text.partition(":")[0].strip().lower()


def sample_visual(collection: PhotoCollection) -> list[Samples]:
    """Return one sample of `collection` for all building concepts, and one per concept."""
    list_indices, distinct_lists = pd.factorize(collection.require_column("concepts").fillna(""))
    concept_codes: dict[str, int] = {}
    code_sets = [
        {
            concept_codes.setdefault(name, len(concept_codes))
            for part in re.split("[,;|]", text)
            if (name := _parse_concept(part))
        }
        for text in distinct_lists.tolist()
    ]
    sizes = np.array([len(codes) for codes in code_sets])
    flat_codes = np.array([code for codes in code_sets for code in codes], dtype=np.int64)
    rows = np.repeat(np.arange(len(list_indices)), sizes[list_indices])
    offsets = np.cumsum(sizes)[list_indices] - np.cumsum(sizes[list_indices])
    names = sorted(concept_codes)
    concepts = np.argsort([concept_codes[name] for name in names])[flat_codes[np.arange(len(rows)) + offsets[rows]]]
    is_building = np.array([name in BUILDING_CONCEPTS for name in names], dtype=bool)
    return [
        Samples.from_mask("buildings", np.bincount(rows[is_building[concepts]])),
        Samples([f"concept: {name}" for name in names], concepts, rows),
    ]


STRATEGIES: frozendict[str, Callable[[PhotoCollection], list[Samples]]] = frozendict(
    geographic_uniform=sample_geographic_uniform,
    user_uniform=sample_user_uniform,
    text_based=sample_text_based,
    text_diversity=sample_text_diversity,
    geographically_focused=sample_geographically_focused,
    ambiguity=sample_ambiguity,
    visual=sample_visual,
)


def is_whole_sample(samples: pd.DataFrame) -> pd.Series:
    """Return a mask of the rows of `samples` that represent a strategy, not one place, concept or label."""
    named = samples["sample"].isin(["ambiguous", "unambiguous", "buildings"])
    return named | (samples["sample"].astype(str) == samples["strategy"].astype(str))
