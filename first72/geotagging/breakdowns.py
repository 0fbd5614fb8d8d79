"""The paper's breakdowns: by number of terms, place entropy, country and concept."""

from contextlib import suppress
from itertools import pairwise

import numpy as np
import pandas as pd

from first72.geotagging.samples import Samples, encode_labels
from first72.geotagging.scores import SampleScorer
from first72.geotagging.strategies import MissingColumnError, PhotoCollection

# Long tag lists are rare, so they share bins.
TERM_COUNT_BINS = np.array([*range(11), 15, 20, 30, 45, 60, 75, 100])


def compute_breakdowns(
    collection: PhotoCollection, scorer: SampleScorer, samples: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    """Return a score table, by name, for each breakdown that the columns of `collection` allow.

    `scorer` scores the term and town breakdowns; countries and concepts are selected from the scored `samples`.
    """
    tables = {}
    with suppress(MissingColumnError):
        bins = np.searchsorted(TERM_COUNT_BINS, collection.term_counts, side="right") - 1
        label_suffixes = [
            f"–{next_low - 1}" if next_low > low + 1 else "" for low, next_low in pairwise(TERM_COUNT_BINS)
        ]
        names = [f"{low}{end}" for low, end in zip(TERM_COUNT_BINS, [*label_suffixes, "+"], strict=True)]
        table = pd.DataFrame(scorer.compute_scores(Samples(names, bins, np.arange(len(bins))))).rename(
            columns={"sample": "terms"}
        )
        tables["terms"] = table.assign(fewest_terms=TERM_COUNT_BINS)[table["photos"] > 0]
    with suppress(MissingColumnError):
        entropy, towns = collection.place_entropy, collection.photos["town"]
        table = pd.DataFrame(scorer.compute_scores(Samples.from_labels("town", towns))).rename(
            columns={"sample": "town"}
        )
        table = table.assign(town=encode_labels(towns)[1], entropy=entropy)
        tables["place_entropy"] = table.sort_values("entropy", ascending=False, kind="stable")
    for strategy, kind in (("geographically_focused", "country"), ("visual", "concept")):
        table = samples[(samples["strategy"] == strategy) & samples["sample"].str.startswith(f"{kind}: ")]
        if len(table):
            table = table.assign(sample=table["sample"].str.removeprefix(f"{kind}: ")).drop(columns="strategy")
            tables[kind] = table.rename(columns={"sample": kind}).sort_values(
                "precision", ascending=False, kind="stable"
            )
    return {name: table.reset_index(drop=True) for name, table in tables.items()}
