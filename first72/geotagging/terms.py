"""Tokenises a photo's tags and title into normalised terms: each phrase whole, and each of its words."""

from dataclasses import dataclass

import duckdb
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from first72.geo import Ints

TEXT_COLUMNS = ("tags", "title")
MIN_TERM_LENGTH = 3


def has_phrase_tags(photos: duckdb.DuckDBPyRelation) -> bool:
    """Return whether commas, not spaces, separate the tags of `photos`, so that "old town" is one tag."""
    if "tags" not in photos.columns:
        return True
    comma_count, space_count = (
        photos.select("tags::VARCHAR AS tags")
        .limit(100_000)
        .aggregate("count(*) FILTER (regexp_matches(tags, '[,;|]')), count(*) FILTER (contains(trim(tags), ' '))")
        .fetchall()[0]
    )
    # Require a tenth as many commas, so that a few do not turn space-separated tags into long phrases.
    return bool(comma_count * 10 >= space_count)


def tokenise_photos(photos: duckdb.DuckDBPyRelation, has_phrases: bool) -> duckdb.DuckDBPyRelation:
    """Return `photos` with a list of distinct `terms` in place of tags and title. See `has_phrase_tags`."""
    column_sql = {
        "tags": "tags::VARCHAR" if has_phrases else "replace(tags::VARCHAR, ' ', ',')",
        "title": "replace(title::VARCHAR, ',', ' ')",
    }
    text_sql = (
        f"concat_ws(',', {', '.join(expression for name, expression in column_sql.items() if name in photos.columns)})"
    )
    other_columns = ", ".join(f'"{name}"' for name in photos.columns if name not in column_sql)
    # Fast path: most text is already normalised, and the test costs far less than the replacements.
    letters_sql = rf"regexp_replace(strip_accents(lower({text_sql})), '[^\pL\pZ\s,;|]+', '', 'g')"
    normalised_sql = rf"regexp_replace(regexp_replace({letters_sql}, '[;|]', ',', 'g'), '[\pZ\s]+', ' ', 'g')"
    clean_sql = (
        f"CASE WHEN regexp_full_match({text_sql}, '[a-z,]*( [a-z,]+)*') THEN {text_sql} ELSE {normalised_sql} END"
    )
    phrases_sql = "replace(replace(trim(clean), ' ,', ','), ', ', ',')"
    tokens_sql = f"string_split(if(contains(clean, ' '), {phrases_sql} || ',' || replace(clean, ' ', ','), clean), ',')"
    terms_sql = (
        f"list_distinct(list_filter({tokens_sql}, lambda term: length(replace(term, ' ', '')) >= {MIN_TERM_LENGTH}))"
    )
    return photos.select(f"{other_columns}, {clean_sql} AS clean").select(f"{other_columns}, {terms_sql} AS terms")


@dataclass(frozen=True)
class TermSets:
    """Sets of hashed terms in CSR layout: set i is `terms[starts[i]:starts[i + 1]]`, in ascending order."""

    starts: Ints
    terms: NDArray[np.uint64]

    @classmethod
    def from_pairs(cls, pairs: duckdb.DuckDBPyRelation, text_count: int) -> TermSets:
        """Build `text_count` sets from `pairs`, a relation of `text_index` and hashed `term`."""
        columns = pairs.order("text_index, term").fetchnumpy()
        return cls(
            np.searchsorted(columns["text_index"], np.arange(text_count + 1)),
            np.asarray(columns["term"], dtype=np.uint64),
        )

    @property
    def sizes(self) -> Ints:
        return np.diff(self.starts)

    @property
    def text_indices(self) -> Ints:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)


def extract_term_sets(
    database: duckdb.DuckDBPyConnection, photos: pd.DataFrame, has_phrases: bool | None = None
) -> tuple[TermSets, Ints]:
    """Return the term sets of the distinct texts of `photos`, and each photo's index among them."""
    texts = photos[[name for name in TEXT_COLUMNS if name in photos]].astype(object).fillna("")
    text_indices = texts.groupby(list(texts), sort=False).ngroup().to_numpy(dtype=np.int64)
    first_rows = np.unique(text_indices, return_index=True)[1]
    distinct_texts = database.from_df(texts.iloc[first_rows].assign(text_index=np.arange(len(first_rows))))
    tokenised = tokenise_photos(distinct_texts, has_phrase_tags(distinct_texts) if has_phrases is None else has_phrases)
    return TermSets.from_pairs(
        tokenised.select("text_index, hash(unnest(terms)) AS term"), len(first_rows)
    ), text_indices
