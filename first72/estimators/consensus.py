"""Aggregation of a table of answers into a table of locations."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd

from first72.errors import InputError, check_positive
from first72.estimators.assurance import Assurance
from first72.estimators.base import Answers, Estimator, Locations, Profiles, ReviewReason
from first72.estimators.coordinates import arc_to_chord_km
from first72.estimators.grouping import group_rows
from first72.estimators.population import Population
from first72.estimators.registry import make_estimator
from first72.estimators.robust.estimator import Robust
from first72.estimators.uncertainty import REVIEW_THRESHOLD
from first72.estimators.validation import learn_and_validate, locate_and_validate
from first72.files.answers import AnswerTable, read_answers
from first72.files.cells import normalise_ids
from first72.files.guesses import read_guesses
from first72.files.tables import TableSource, get_source_label
from first72.files.truth import read_truth
from first72.geo import Floats, Ints, to_lat_lon, to_xyz

REVIEW_MESSAGES = {
    ReviewReason.NONE: "",
    ReviewReason.NO_CLICK: "nobody could place it",
    ReviewReason.UNPLACED: "many could not place it",
    ReviewReason.REPEATED: "this spot is clicked for unrelated photos too",
    ReviewReason.MULTIMODAL: "the clicks point to rival places",
    ReviewReason.SINGLE_CLICK: "only one person placed it",
    ReviewReason.COPIED: "the clicks are copies of one another",
    ReviewReason.WIDE: "the truth may well be outside the radius",
    ReviewReason.OTHER: "the estimator flagged it",
}


@dataclass(frozen=True)
class Consensus:
    """The result of `consensus`. Both tables are sorted by id, and their `answers` include "cannot place".

    locations: photo; lat, lon and radius90_km, or x (and y) and radius90; p_within, answers, review, reason; and,
        if a truth was given, known. A known photo is at its true position.
    volunteers: volunteer, sigma (per axis, in km or the table's unit), answers, and blunder_rate if it is modelled.
    counts: the rows that were used and excluded, by reason.
    assurance: the precision of the pins that are not flagged for review.
    """

    locations: pd.DataFrame
    volunteers: pd.DataFrame
    counts: dict[str, int]
    profiles: Profiles
    assurance: Assurance


def consensus(
    answers: TableSource | AnswerTable,
    estimator: str | Estimator = "robust",
    radius_km: float = 1.0,
    *,
    names: Mapping[str, str] | None = None,
    truth: TableSource | None = None,
    guesses: TableSource | None = None,
) -> Consensus:
    """Estimate each photo's location and each volunteer's sigma from a table of answers.

    Args:
        answers: A DataFrame or file with the columns photo, volunteer, and lat, lon or x, y or x.
        estimator: A built-in name, `FILE.py:Class` or an `Estimator`.
        radius_km: The distance that `p_within` refers to; with x, in the table's unit.
        names: A mapping from those column names to the table's headings.
        truth: A DataFrame or file with the true positions of an unbiased sample of the photos.
        guesses: A DataFrame or file with a model's photo, lat, lon and optional confidence. It needs `robust`.

    Returns:
        The tables of locations and volunteers, with row counts and the pins' precision.

    Raises:
        InputError: If an argument or table is invalid, or `truth` or `guesses` does not match `answers`.
        AgentError: If a user-defined estimator fails or returns an invalid result.
    """
    radius_km = check_positive("radius_km", radius_km)
    estimator_instance = make_estimator(estimator)
    answer_table = answers if isinstance(answers, AnswerTable) else read_answers(answers, names)
    clicks, photos, volunteers = table_to_answers(answer_table.table)
    axes, known = _get_coordinate_columns(answer_table.table), None
    if truth is not None:
        known = _align_with_answers(read_truth(truth), truth, "truth", photos["id"], axes)
        clicks = replace(clicks, known=extract_points(known))
    if guesses is not None:
        if not isinstance(estimator_instance, Robust):
            raise InputError(f"guesses need the estimator robust, not {type(estimator_instance).__name__.lower()}.")
        table = _align_with_answers(read_guesses(guesses), guesses, "guess table", photos["id"], axes)
        clicks = replace(clicks, guesses=np.column_stack([extract_points(table), table["confidence"]]))
    profiles = learn_and_validate(estimator_instance, clicks)
    estimates = locate_and_validate(estimator_instance, clicks, profiles, float(radius_km))

    assurance = _compute_assurance(estimates, clicks, radius_km, getattr(profiles, "population", Population()))
    locations = _build_locations_table(estimates, clicks, photos)
    if known is not None:
        locations["known"] = is_known = known.notna().all(axis=1).to_numpy()
        locations.loc[is_known, list(known)] = known[is_known]
        locations.loc[is_known, locations.columns.str.startswith("radius90")] = 0.0
        locations.loc[is_known, ["p_within", "review", "reason"]] = 1.0, False, ""
    volunteer_columns = {"volunteer": volunteers["id"], "sigma": profiles.sigma, "answers": volunteers["answers"]}
    if profiles.blunder_rate is not None:
        volunteer_columns["blunder_rate"] = profiles.blunder_rate
    return Consensus(locations, pd.DataFrame(volunteer_columns), answer_table.counts, profiles, assurance)


def _compute_assurance(estimates: Locations, clicks: Answers, radius: float, population: Population) -> Assurance:
    """Return the precision within `radius` of the unflagged `estimates`, checked against `clicks.known`."""
    pins, is_right = ~estimates.review, np.empty(0, bool)
    if clicks.known is not None:
        errors = np.linalg.norm(estimates.points - clicks.known, axis=1)
        is_right = errors[pins & ~np.isnan(errors)] <= (arc_to_chord_km(radius) if clicks.space == "globe" else radius)
        is_right = is_right[: 0 if population.has_easy_known_photos else None]
        pins &= np.isnan(errors)
    return Assurance.from_checks(float(estimates.p_within[pins].mean()) if pins.any() else None, is_right)


def _build_locations_table(estimates: Locations, clicks: Answers, photos: dict[str, Any]) -> pd.DataFrame:
    """Return `Consensus.locations` for `estimates`; `photos` holds each photo's id and answer count."""
    if clicks.space == "globe":
        position_columns = dict(
            zip(("lat", "lon"), to_lat_lon(estimates.points), strict=True), radius90_km=estimates.radius90
        )
    else:
        position_columns = dict(zip("xy", estimates.points.T, strict=False), radius90=estimates.radius90)
    flagged = np.flatnonzero(estimates.review)
    unplaced = cast(Ints, clicks.unplaced)[flagged]
    click_counts, reason_codes = photos["answers"][flagged] - unplaced, np.zeros(clicks.n_photos, np.int8)
    estimator_reasons = (
        np.zeros(len(flagged), int) if estimates.review_reason is None else estimates.review_reason[flagged]
    )
    reason_codes[flagged] = np.select(
        [
            click_counts == 0,
            estimator_reasons > 0,
            unplaced >= click_counts,
            click_counts == 1,
            estimates.p_within[flagged] < REVIEW_THRESHOLD,
        ],
        [ReviewReason.NO_CLICK, estimator_reasons, ReviewReason.UNPLACED, ReviewReason.SINGLE_CLICK, ReviewReason.WIDE],
        ReviewReason.OTHER,
    )
    reason = pd.Categorical.from_codes(reason_codes, pd.Index([REVIEW_MESSAGES[code] for code in ReviewReason]))
    columns = {"photo": photos["id"], **position_columns, "p_within": estimates.p_within, "answers": photos["answers"]}
    return pd.DataFrame({**columns, "review": estimates.review, "reason": reason}, copy=False)


def _align_with_answers(table: pd.DataFrame, source: TableSource, noun: str, ids: Any, axes: list[str]) -> pd.DataFrame:
    """Return `table`, the `noun` read from `source`, with one row per photo in `ids`; it must be in `axes`."""
    if _get_coordinate_columns(table) != axes:
        actual, expected = ", ".join(_get_coordinate_columns(table)), ", ".join(axes)
        raise InputError(f"{get_source_label(source)}: the {noun} is in {actual}, but the answers are in {expected}.")
    aligned = table.drop(columns="photo").astype(float).set_axis(normalise_ids(table["photo"]))
    aligned = aligned.reindex(normalise_ids(pd.Series(ids)))
    if len(table) and len(ids) and aligned.isna().all(axis=None):
        example = f"It has '{table['photo'].iloc[0]}', and they have '{ids[0]}'"
        raise InputError(f"{get_source_label(source)}: none of the {noun}'s photos is among the answers. {example}.")
    return aligned.reset_index(drop=True)


def _get_coordinate_columns(table: pd.DataFrame) -> list[str]:
    return ["lat", "lon"] if "lat" in table else [axis for axis in "xy" if axis in table]


def extract_points(table: pd.DataFrame) -> Floats:
    """Return the positions in `table` in the coordinates of `Answers.points`."""
    if "lat" in table:
        return to_xyz(table["lat"].to_numpy(float), table["lon"].to_numpy(float))
    return table[_get_coordinate_columns(table)].to_numpy(float)


def table_to_answers(table: pd.DataFrame) -> tuple[Answers, dict[str, Any], dict[str, Any]]:
    """Return the clicks in `table`, and for photos and for volunteers a dict of `id` and `answers` by index."""
    (photo, photos), (volunteer, volunteers) = _factorize_ids(table["photo"]), _factorize_ids(table["volunteer"])
    points = extract_points(table)
    n_photos, is_unplaced = len(photos["id"]), np.isnan(points[:, 0])
    unplaced = np.bincount(photo[is_unplaced], minlength=n_photos)
    # Photo by photo, so that every later pass reads memory in order.
    rows = group_rows(photo, n_photos)[0]
    rows = rows[~is_unplaced[rows]] if is_unplaced.any() else rows
    photo = np.repeat(np.arange(n_photos), photos["answers"] - unplaced)
    answers = Answers(photo, volunteer.take(rows), points.take(rows, axis=0), n_photos, len(volunteers["id"]), unplaced)
    return answers, photos, volunteers


def _factorize_ids(column: pd.Series) -> tuple[Ints, dict[str, Any]]:
    """Return each row's index among the sorted ids in `column`, and a dict of `id` and `answers` by index."""
    values = np.asarray(column) if column.dtype == np.int64 else np.empty(0, np.int64)
    if len(values) and values.min() >= 0 and values.max() < 4 * len(values):
        # Small non-negative integers need neither hashing nor sorting.
        counts = np.bincount(values)
        used_ids = np.flatnonzero(counts)
        indexes = values if counts.all() else (np.cumsum(counts > 0) - 1)[values]
        return np.ascontiguousarray(indexes), {"id": used_ids, "answers": counts[used_ids]}
    if column.dtype == "category":
        indexes, categories = _factorize_ids(column.cat.codes.astype(np.int64))
        ids = column.cat.categories[categories["id"]]
    else:
        indexes, ids = pd.factorize(column)
    ranks = _rank_ids(ids)
    indexes = ranks[indexes]
    return indexes, {"id": ids[np.argsort(ranks)], "answers": np.bincount(indexes, minlength=len(ids))}


def _rank_ids(ids: pd.Index) -> Ints:
    """Return the rank of each of `ids`; if all are strings of digits, they sort numerically."""
    if ids.inferred_type != "string":
        return pd.factorize(ids, sort=True)[0]
    texts = np.asarray(ids).tolist()
    keys = [(len(text), text) for text in texts] if "".join(texts).isdigit() else texts
    return np.argsort(sorted(range(len(keys)), key=keys.__getitem__))
