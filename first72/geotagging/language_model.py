"""The tag language model: distinct user counts by term and cell, stored in DuckDB."""

from dataclasses import dataclass

import duckdb
import numpy as np
import pandas as pd

from first72.geo import Floats, Ints, to_lat_lon, to_xyz, wrap_lon
from first72.geotagging import search
from first72.geotagging.grid import COARSE_GRID, FINE_GRID, CellGrid
from first72.geotagging.terms import TermSets

ENTROPY_WEIGHT = 0.2  # the paper's ω
_FIXED_POINT_SCALE = 2.0**48

_BASIC_WEIGHTS_SQL = "SELECT term, 1.0::DOUBLE AS weight FROM coarse GROUP BY term"
_FULL_WEIGHTS_SQL = f"""
    WITH local AS (
        SELECT term, sum(users::BIGINT * (users - 1)) / sum(users) AS locality,
            round(ln(sum(users)) - sum(users * ln(users)) / sum(users), 9) AS entropy
        FROM coarse GROUP BY term HAVING max(users) > 1
    ), spread AS (
        SELECT round(avg(entropy), 9) AS mean, round(var_pop(entropy), 9) AS variance FROM local
    ), scored AS (
        SELECT term, locality, if(variance > 0, exp(-pow(entropy - mean, 2) / (2 * variance)), 1) AS density
        FROM local, spread
    )
    SELECT term, {ENTROPY_WEIGHT} * density / max(density) OVER ()
        + {1 - ENTROPY_WEIGHT} * (1 - (rank() OVER (ORDER BY locality DESC) - 1) / count(*) OVER ()) AS weight
    FROM scored
"""


@dataclass(frozen=True)
class TextEstimates:
    """For each text, a position (NaN without a known term) and the features of the confidence model."""

    lat: Floats
    lon: Floats
    features: Floats


@dataclass(frozen=True)
class _Postings:
    """An inverted index: term t has the ascending `cells[starts[t]:starts[t + 1]]`, with their user counts."""

    starts: Ints
    cells: Ints
    users: search.Int32s
    totals: Floats


class LanguageModel:
    """A model trained on `photos_query` (photo, user, lat, lon, hashed terms). A database holds one at a time."""

    def __init__(self, database: duckdb.DuckDBPyConnection, photos_query: str, is_full: bool) -> None:
        self._database, self._is_full = database, is_full
        database.execute(f"CREATE OR REPLACE TEMP VIEW training_photos AS {photos_query}")
        self._count_users(COARSE_GRID, "true")
        database.execute(f"CREATE OR REPLACE TABLE weights AS {_FULL_WEIGHTS_SQL if is_full else _BASIC_WEIGHTS_SQL}")
        if is_full:
            self._count_users(FINE_GRID, "term IN (SELECT term FROM weights)")

    def _count_users(self, grid: CellGrid, condition: str) -> None:
        """Create the table of distinct users by term and cell of `grid`, for terms that meet the SQL `condition`."""
        self._database.execute(f"""
            CREATE OR REPLACE TABLE {grid.name} AS
            SELECT term, cell, count(*)::INTEGER AS users FROM (
                SELECT DISTINCT * FROM (
                    SELECT unnest(terms) AS term, {grid.cell_sql} AS cell, user FROM training_photos
                ) WHERE {condition}
            ) GROUP BY ALL
        """)

    def estimate_positions(self, texts: TermSets) -> TextEstimates:
        """Return the estimated position and confidence features of each of `texts`."""
        vocabulary, term_indices = np.unique(texts.terms, return_inverse=True)
        self._database.register(
            "query_terms", pd.DataFrame({"term": vocabulary, "term_index": np.arange(len(vocabulary), dtype=np.int32)})
        )
        term_weights = self._database.sql(
            "SELECT term_index, weight FROM query_terms JOIN weights USING (term)"
        ).fetchnumpy()
        weights = np.zeros(len(vocabulary))
        weights[term_weights["term_index"]] = term_weights["weight"]

        postings = self._load_postings(COARSE_GRID, len(vocabulary))
        cells = _find_best_cells(texts, term_indices, postings, weights)
        features = _compute_features(texts, term_indices, postings, weights, cells)
        del postings
        lat, lon = COARSE_GRID.compute_centres(cells)
        if self._is_full:
            fine_cells = _find_best_cells(texts, term_indices, self._load_postings(FINE_GRID, len(vocabulary)), weights)
            fine_lat, fine_lon = FINE_GRID.compute_centres(fine_cells)
            is_inside = (
                np.maximum(abs(fine_lat - lat), abs(wrap_lon(fine_lon - lon)))
                < 0.5 / COARSE_GRID.cells_per_degree + 1e-9
            )
            for grid, selected_cells in (
                (FINE_GRID, np.where(is_inside, fine_cells, -1)),
                (COARSE_GRID, np.where(is_inside, -1, cells)),
            ):
                lat[selected_cells >= 0], lon[selected_cells >= 0] = self._refine_positions(texts, grid, selected_cells)
        return TextEstimates(lat, lon, features)

    def _load_postings(self, grid: CellGrid, term_count: int) -> _Postings:
        """Return the inverted index on `grid` for the `term_count` terms of the current query."""
        entries = self._database.sql(f"""
            SELECT term_index, cell, users FROM {grid.name}
            JOIN (FROM query_terms SEMI JOIN weights USING (term)) USING (term)
            ORDER BY term_index, cell
        """).fetchnumpy()
        starts = np.searchsorted(entries["term_index"], np.arange(term_count + 1, dtype=np.int32))
        totals = np.diff(np.concatenate([[0], np.cumsum(entries["users"])])[starts])
        return _Postings(starts, entries["cell"], entries["users"], totals.astype(float))

    def _refine_positions(self, texts: TermSets, grid: CellGrid, cells: Ints) -> tuple[Floats, Floats]:
        """Return the Jaccard-weighted centroid (lat, lon) of similar photos for each text whose `cells` is ≥ 0."""
        has_cell = cells >= 0
        term_has_cell = has_cell[texts.text_indices]
        pairs = pd.DataFrame({"cell": cells[texts.text_indices][term_has_cell], "term": texts.terms[term_has_cell]})
        keys = pairs.groupby(["cell", "term"], sort=False).ngroup().to_numpy(dtype=np.int64, copy=True)
        query_pairs = pairs.iloc[np.unique(keys, return_index=True)[1]]
        self._database.register("query_pairs", query_pairs.assign(key=np.arange(len(query_pairs), dtype=np.int32)))
        self._database.execute(f"""
            CREATE OR REPLACE TABLE candidates AS
            SELECT row_number() OVER () - 1 AS photo_index, * FROM (
                SELECT * FROM (SELECT photo, lat, lon, terms, {grid.cell_sql} AS cell FROM training_photos)
                WHERE cell IN (SELECT cell FROM query_pairs) ORDER BY photo
            )
        """)
        candidates = self._database.sql(
            "SELECT lat, lon, len(terms) AS size FROM candidates ORDER BY photo_index"
        ).fetchnumpy()
        postings = self._database.sql("""
            SELECT key, photo_index FROM (SELECT photo_index, cell, unnest(terms) AS term FROM candidates)
            JOIN query_pairs USING (cell, term) ORDER BY key
        """).fetchnumpy()
        nearest, similarity = search.find_similar_photos(
            np.concatenate([[0], np.cumsum(texts.sizes[has_cell])]),
            keys,
            np.searchsorted(postings["key"], np.arange(len(query_pairs) + 1, dtype=np.int32)),
            postings["photo_index"],
            candidates["size"],
        )
        # A selected cell has a photo that shares a term with the text, so the similarities never sum to 0.
        return to_lat_lon(np.einsum("tn,tnx->tx", similarity, to_xyz(candidates["lat"], candidates["lon"])[nearest]))


def _find_best_cells(texts: TermSets, term_indices: Ints, postings: _Postings, weights: Floats) -> Ints:
    """Return the highest-scoring cell for each of `texts`, or −1. `term_indices` index `postings` and `weights`."""
    sort_keys = np.repeat(np.arange(len(weights)) * 2**32, np.diff(postings.starts))
    sort_keys -= postings.users
    entries_by_count = np.argsort(sort_keys, kind="stable").astype(np.int32)
    score_per_user = np.ceil(_FIXED_POINT_SCALE * weights / np.maximum(postings.totals, 1)).astype(np.int64)
    return search.find_best_cells(
        texts.starts, term_indices, postings.starts, postings.cells, postings.users, entries_by_count, score_per_user
    )


def _compute_features(texts: TermSets, term_indices: Ints, postings: _Postings, weights: Floats, cells: Ints) -> Floats:
    """Return four features of how well the terms of each of `texts` agree on its entry in `cells`.

    Three are logits of a share of users: the best term's in the cell, the best term's in the 3×3 block around it, and
    the weighted mean over terms in that block. The last is the log term count, as the best of many is high by chance.
    """
    text_indices, index_arrays = texts.text_indices, (postings.starts, postings.cells, postings.users)
    cell_users = search.count_users_near(term_indices, cells[text_indices], *index_arrays, 0)
    block_users = sum(
        search.count_users_near(term_indices, cells[text_indices] + row * COARSE_GRID.column_count, *index_arrays, 1)
        for row in (-1, 0, 1)
    )
    # Additive smoothing: a pseudo-user in another cell keeps the share of a single-use term below 1.
    total_users = postings.totals[term_indices] + 1
    shares = np.zeros((3, len(cells)))
    np.maximum.at(shares[0], text_indices, (cell_users - 0.5) / total_users)
    np.maximum.at(shares[1], text_indices, (block_users - 0.5) / total_users)
    shares[2] = np.bincount(text_indices, weights[term_indices] * block_users / total_users, len(cells))
    shares[2] /= np.bincount(text_indices, weights[term_indices], len(cells)) + 1e-9
    shares = shares.T.clip(1e-4, 1 - 1e-4)
    return np.column_stack([np.log(shares / (1 - shares)), np.log(texts.sizes.clip(1))])
