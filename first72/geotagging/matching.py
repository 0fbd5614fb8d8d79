"""Joins each photo's prediction to its true position."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from first72.errors import InputError
from first72.files.cells import normalise_ids
from first72.files.predictions import ensure_photo_ids, read_positions
from first72.files.tables import HeadingOverrides, TableSource, get_source_label
from first72.files.text import logger

_REASON_DESCRIPTIONS = {
    "repeated_photos": "Rows that repeat a photo's id, each scored",
    "repeated_predictions": "Repeated predictions, counted once",
    "repeated_truths": "Repeated true positions, counted once",
    "unmatched_predictions": "Predictions for photos that are not in the truth, left out",
    "missing_predictions": "Photos without a prediction, counted as misses",
    "without_truth": "Photos without a true position, left out",
}


@dataclass
class MatchDiagnostics:
    """The count of duplicate or unmatched rows by reason, and a note with an example for each reason."""

    counts: dict[str, int]
    notes: list[str]

    def record_rows(self, reason: str, photos: pd.Series) -> None:
        """Record the ids `photos` under `reason`."""
        self.counts[reason] = len(photos)
        if len(photos):
            self.notes.append(f"{_REASON_DESCRIPTIONS[reason]}: {len(photos):,} (first: photo '{photos.iloc[0]}').")


def match_predictions(
    predictions: TableSource,
    truth: TableSource | None,
    names: HeadingOverrides,
    truth_names: HeadingOverrides,
    keep_others: bool,
) -> tuple[pd.DataFrame, MatchDiagnostics]:
    """Join `predictions` to `truth`. Return the photos (photo, true_lat, true_lon, lat, lon, …) and diagnostics."""
    diagnostics = MatchDiagnostics(dict.fromkeys(_REASON_DESCRIPTIONS, 0), [])
    if truth is None:
        photos = ensure_photo_ids(read_positions(predictions, ["true_", "predicted_"], names, keep_others))
        diagnostics.record_rows("repeated_photos", photos["photo"][photos["photo"].duplicated()])
    else:
        estimates = read_positions(predictions, ["predicted_"], names, keep_others)
        photos = read_positions(truth, ["true_"], truth_names, keep_others)
        if "photo" not in estimates or "photo" not in photos:
            read_arguments = (predictions, ["predicted_"], names), (truth, ["true_"], truth_names)
            full_estimates, full_truth = (read_positions(*table, keep_others=True) for table in read_arguments)
            _check_same_order(full_estimates, full_truth, get_source_label(predictions), get_source_label(truth))
            logger.info("The tables have no photo ids in common, so their rows are paired in order.")
            estimates, photos = ensure_photo_ids(estimates), ensure_photo_ids(photos)
        photos = _join_on_photo(estimates, photos, get_source_label(predictions), get_source_label(truth), diagnostics)
    has_truth = photos["true_lat"].notna()
    diagnostics.record_rows("without_truth", photos["photo"][~has_truth])
    if not has_truth.any():
        raise InputError(
            f"{get_source_label(predictions if truth is None else truth)} has no photo with a true position."
        )
    photos = photos[has_truth].rename(columns={"predicted_lat": "lat", "predicted_lon": "lon"})
    return photos.reset_index(drop=True), diagnostics


def _check_same_order(estimates: pd.DataFrame, truth: pd.DataFrame, label: str, truth_label: str) -> None:
    """Raise InputError unless `estimates` and `truth`, which share no photo ids, can be paired by row order."""
    estimate_columns, truth_columns = _find_id_columns(estimates), _find_id_columns(truth)
    hint = "Name the ids with --column photo=HEADING and --truth-column photo=HEADING."
    default_ids = [str(number + 1) for number in range(len(estimates))]  # as `geotag` assigns to photos without ids
    has_other_ids = "photo" in truth or ("photo" in estimates and estimate_columns.get("photo") != default_ids)
    if has_other_ids or len(estimates) != len(truth):
        raise InputError(f"{truth_label if 'photo' in estimates else label} has no column 'photo'. {hint}")
    is_confirmed = any(ids in truth_columns.values() for ids in estimate_columns.values())
    for (name, ids), (truth_name, truth_ids) in product(estimate_columns.items(), truth_columns.items()):
        if ids != truth_ids and (set(ids) == set(truth_ids) or not (is_confirmed or name == "photo")):
            raise InputError(
                f"{label} has no column 'photo' to match on, and its rows may not be in the order of {truth_label}: "
                f"'{name}' differs from '{truth_name}'. {hint}"
            )


def _find_id_columns(table: pd.DataFrame) -> dict[str, list[str]]:
    """Return, as text, the non-float columns of `table` whose values are mostly distinct."""
    columns = {
        name: normalise_ids(cells) for name, cells in table.items() if cells.dtype.kind != "f" or name == "photo"
    }
    return {name: ids.tolist() for name, ids in columns.items() if ids.nunique() > len(ids) / 2}


def _join_on_photo(
    estimates: pd.DataFrame, truth: pd.DataFrame, label: str, truth_label: str, diagnostics: MatchDiagnostics
) -> pd.DataFrame:
    """Return `truth` left-joined to `estimates` on photo id, and record unmatched rows in `diagnostics`."""
    estimates, truth = (table.assign(_id=normalise_ids(table["photo"])) for table in (estimates, truth))
    estimates = _drop_duplicate_ids(estimates, "predicted_", label, diagnostics, "repeated_predictions")
    truth = _drop_duplicate_ids(truth, "true_", truth_label, diagnostics, "repeated_truths")
    ids = pd.Index(estimates["_id"])
    # MediaEval names a YFCC100M photo by its hash.
    keys = [truth["_id"], *([truth["hash"]] if "hash" in truth else [])]
    estimate_rows = max((ids.get_indexer(key) for key in keys), key=lambda indices: (indices >= 0).sum())
    if len(ids) and len(truth) and estimate_rows.max() < 0:
        raise InputError(
            f"No photo is in both tables: {label} has ids like '{ids[0]}', and {truth_label} like '{keys[0].iloc[0]}'."
            " To match on another column, pass --column photo=HEADING or --truth-column photo=HEADING."
        )
    diagnostics.record_rows(
        "unmatched_predictions",
        estimates["photo"][np.bincount(estimate_rows[estimate_rows >= 0], minlength=len(ids)) == 0],
    )
    diagnostics.record_rows("missing_predictions", truth["photo"][(estimate_rows < 0) & truth["true_lat"].notna()])
    estimate_columns = (
        estimates[[name for name in estimates if name not in truth]].reset_index(drop=True).reindex(estimate_rows)
    )
    return pd.concat(
        [truth.drop(columns="_id").reset_index(drop=True), estimate_columns.reset_index(drop=True)], axis=1
    )


def _drop_duplicate_ids(
    table: pd.DataFrame, prefix: str, label: str, diagnostics: MatchDiagnostics, reason: str
) -> pd.DataFrame:
    """Return `table` without duplicate ids. Raise InputError if duplicates differ in their `prefix` position."""
    ids = table["_id"]
    is_duplicate = ids.duplicated().to_numpy()
    if is_duplicate.any():
        is_conflict = is_duplicate & ~table.duplicated(["_id", f"{prefix}lat", f"{prefix}lon"]).to_numpy()
        if is_conflict.any():
            photo, row = ids[is_conflict].iloc[0], table.index[is_conflict][0]
            raise InputError(
                f"{label}, rows {table.index[ids == photo][0]} and {row}: photo '{photo}' has two different positions. "
                f"Keep one row per photo ({is_conflict.sum():,} to remove)."
            )
    diagnostics.record_rows(reason, ids[is_duplicate])
    return table[~is_duplicate]
