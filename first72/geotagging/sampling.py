"""Applies every sampling strategy to a collection, and scores a system on the samples."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from first72.geotagging.custom_strategies import Strategy, run_custom_strategy
from first72.geotagging.samples import Samples
from first72.geotagging.scores import SampleScorer, compute_volatility
from first72.geotagging.strategies import REFERENCE, STRATEGIES, MissingColumnError, PhotoCollection


def score_samples(
    collection: PhotoCollection, scorer: SampleScorer, custom: Mapping[str, Strategy]
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Apply the built-in and `custom` strategies to `collection`, and score each sample with `scorer`.

    Return a table with one row per sample, the whole collection first, and the reason for each skipped strategy.
    """
    samples_by_strategy = {REFERENCE: [Samples.from_mask(REFERENCE, np.ones(len(collection.photos)))]}
    skipped = {}
    adapters = {name: partial(run_custom_strategy, name, function) for name, function in custom.items()}
    for name, strategy in (STRATEGIES | adapters).items():
        try:
            samples_by_strategy[name] = strategy(collection)
        except MissingColumnError as error:
            skipped[name] = f"no {error.args[0]} column"
    scores = [
        {"strategy": np.full(len(samples.names), name, dtype=object), **scorer.compute_scores(samples)}
        for name, groups in samples_by_strategy.items()
        for samples in groups
    ]
    columns = {name: np.concatenate([group[name] for group in scores]) for name in scores[0]}
    for name, metric in (("volatility", "precision"), ("median_volatility", "median_error_km")):
        columns[name] = compute_volatility(columns[metric], columns[metric][0])
    return pd.DataFrame(columns), skipped
