"""Scores a geotagging system on a collection and on each of its samples."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from first72.errors import InputError, check_integer, check_positive
from first72.files.tables import HeadingOverrides, TableSource
from first72.files.yfcc import read_autotags, read_places
from first72.geo import geodesic_km
from first72.geotagging.breakdowns import compute_breakdowns
from first72.geotagging.custom_strategies import Strategies, resolve_strategies
from first72.geotagging.matching import match_predictions
from first72.geotagging.samples import unify_spellings
from first72.geotagging.sampling import score_samples
from first72.geotagging.scores import SampleScorer, compute_wilson_interval
from first72.geotagging.strategies import DEFAULT_REPEATS, PLACE_KINDS, PhotoCollection
from first72.limits import MAX_REPEATS
from first72.streams import create_rng


@dataclass(frozen=True)
class Evaluation:
    """The result of `evaluate`.

    Attributes:
        summary: The figures that `--json` prints.
        samples: The scores, one row per sample.
        breakdowns: Score tables by term count, place entropy, country and concept.
        photos: The matched photos, each with its `error_km`.
    """

    summary: dict[str, Any] = field(repr=False)
    samples: pd.DataFrame
    breakdowns: dict[str, pd.DataFrame] = field(repr=False)
    photos: pd.DataFrame = field(repr=False)


def evaluate(
    predictions: TableSource,
    truth: TableSource | None = None,
    ranges: str | float | Iterable[str | float] = (0.1, 1, 10),
    *,
    radius_km: float = 1.0,
    places: str | Path | None = None,
    autotags: str | Path | None = None,
    strategies: Strategies = (),
    seed: int = 0,
    repeats: int = DEFAULT_REPEATS,
    cell_degrees: float | None = None,
    names: HeadingOverrides = None,
    truth_names: HeadingOverrides = None,
) -> Evaluation:
    """Score estimated positions against true ones. A photo without an estimate is a miss with infinite error.

    Args:
        predictions: A path or DataFrame with the estimates and, if `truth` is None, the true positions.
        truth: A path or DataFrame with the true positions.
        ranges: The distances in km at which to report precision.
        radius_km: The distance for each sample's precision and volatility.
        places: The path of YFCC100M's places pack.
        autotags: The path of YFCC100M's autotags pack.
        strategies: Sampling functions of the photo table, run after the built-in ones.
        seed: The seed of the random samples.
        repeats: The number of draws of each random sample.
        cell_degrees: The cell size of `geographic_uniform`; by default derived from the photos' extent.
        names: The heading to use for a column name in `predictions`.
        truth_names: The same for `truth`.

    Returns:
        The scores of the whole collection and of each sample.

    Raises:
        InputError: An argument or table is invalid, the tables cannot be matched, or a strategy fails.
    """
    ranges_km, radius_km, custom_strategies = (
        _parse_ranges(ranges),
        check_positive("radius_km", radius_km),
        resolve_strategies(strategies),
    )
    create_rng(seed)
    repeats = check_integer("repeats", repeats, 1, MAX_REPEATS)
    if cell_degrees is not None and (cell_degrees := check_positive("cell_degrees", cell_degrees)) < 1e-6:
        raise InputError(f"cell_degrees must be at least 0.000001, not {cell_degrees:g}.")

    photos, diagnostics = match_predictions(predictions, truth, names, truth_names, keep_others=bool(custom_strategies))
    for pack_path, read_pack in ((places, read_places), (autotags, read_autotags)):
        if pack_path is not None:
            photos = photos.assign(**read_pack(pack_path, photos["photo"]))
    photos = photos.assign(**{kind: unify_spellings(photos[kind]) for kind in PLACE_KINDS if kind in photos})
    error_km = _fill_misses(geodesic_km(photos["true_lat"], photos["true_lon"], photos["lat"], photos["lon"]))
    collection = PhotoCollection(photos.assign(error_km=error_km), seed, repeats, cell_degrees)
    scorer = SampleScorer(error_km, radius_km, ranges_km)
    samples, skipped = score_samples(collection, scorer, custom_strategies)
    summary = _build_summary(samples, ranges_km) | {
        "radius_km": radius_km,
        "no_estimate": int(np.isinf(error_km).sum()),
        "skipped": skipped,
        "counts": diagnostics.counts,
        "notes": diagnostics.notes,
    }
    return Evaluation(summary, samples, compute_breakdowns(collection, scorer, samples), collection.photos)


def _fill_misses(error_km: Any) -> Any:
    """Return `error_km` with NaN, a photo without an estimate, replaced by infinity."""
    return np.where(np.isnan(error_km), np.inf, error_km)


def _parse_ranges(ranges: str | float | Iterable[str | float]) -> dict[str, float]:
    """Return each of `ranges` in km, keyed by its text as given."""
    values = ranges.split(",") if isinstance(ranges, str) else ranges if isinstance(ranges, Iterable) else [ranges]
    return {str(value).strip(): _parse_range_km(value) for value in values}


def _parse_range_km(value: str | float) -> float:
    """Return `value` as a positive distance in km, or raise InputError."""
    with suppress(TypeError, ValueError):
        value = float(value)
    return check_positive("Each of the ranges, in km,", value)


def _build_summary(samples: pd.DataFrame, ranges_km: dict[str, float]) -> dict[str, Any]:
    """Return the JSON summary of the `samples` table. A strategy with several samples nests them by name."""
    json_table = samples.astype(object).mask(samples.isna() | (samples == np.inf), None)
    reference, *rows = json_table.to_dict("records")
    by_strategy: dict[str, Any] = {}
    for row in rows:
        strategy, sample = row.pop("strategy"), row.pop("sample")
        row["precision_at"] = {label: row.pop(f"precision_at_{label}") for label in ranges_km}
        by_strategy.setdefault(strategy, {}).update(row if sample == strategy else {sample: row})
    precisions = {label: reference[f"precision_at_{label}"] for label in ranges_km}
    return {
        "photos": reference["photos"],
        "precision_at": precisions,
        "precision_interval": {
            label: list(map(float, compute_wilson_interval(precision, reference["photos"])))
            for label, precision in precisions.items()
        },
        "median_error_km": reference["median_error_km"],
        "median_interval_km": [reference["median_low_km"], reference["median_high_km"]],
        "coverage": reference["coverage"],
        "samples": by_strategy,
    }


def score_run_samples(photos: pd.DataFrame, error_km: ArrayLike, radius_km: float, seed: int = 0) -> pd.DataFrame:
    """Return the samples table for `photos` with a true position, given each one's `error_km` in a simulation.

    A photo without a pin (NaN or inf) is a miss at `radius_km`. Median errors are over the pins.
    """
    has_truth = photos["true_lat"].notna().to_numpy()
    scorer = SampleScorer(_fill_misses(np.asarray(error_km, dtype=float)[has_truth]), radius_km, {}, placed_only=True)
    return score_samples(PhotoCollection(photos[has_truth], seed), scorer, {})[0]
