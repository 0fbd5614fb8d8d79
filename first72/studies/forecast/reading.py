"""Reads a forecast's history from an activation directory, or from an answer export and a photo table."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from first72.errors import InputError, check_positive
from first72.files.activation import Activation
from first72.files.answers import read_answers
from first72.files.cells import Cells, normalise_ids
from first72.files.columns import make_missing_column_error
from first72.files.photo_table import read_photo_table, select_photo_columns
from first72.files.tables import TableSource, get_source_label, parse_heading_overrides
from first72.files.times import to_times
from first72.scenarios.scenario import Scenario
from first72.studies.calibrate.activity import (
    EPOCH,
    HOUR,
    convert_to_hours,
    has_elapsed_hours,
    has_time_of_day,
    select_timed_answers,
)
from first72.studies.forecast.past import ActivationHistory

MIN_ANSWER_COUNT = 10
PHOTO_COLUMNS = select_photo_columns(["posted_photo"], ["hour", "posted", "priority", "known"])
PIN_KINDS, OTHER_CLOSING_KINDS, OPENING_KINDS = ("pin", "place"), ("give_up", "withdraw", "merge"), ("reopen", "split")


def build_served_history(activation: Activation, at: float | None) -> ActivationHistory:
    """Return the history of `activation` up to the hour `at`, by default that of its last answer."""
    at = _resolve_hour(at, activation.answers)
    photos = activation.photos.reindex(columns=["photo", "hour", "priority", "lat", "known", "duplicate_of"])
    has_position, is_duplicate = photos["lat"].notna(), photos["duplicate_of"].notna()
    # A posting can imply a placement or a merge. A photo's last event gives its state.
    placements = photos[has_position & (photos["known"].eq(0) | is_duplicate)]
    placements = placements.assign(kind="place", photo=placements["duplicate_of"].fillna(placements["photo"]))
    events = activation.photo_events
    is_audit = events["photo"].isin(photos["photo"][has_position]) & events["kind"].isin(["pin", "give_up"])
    events = pd.concat([photos[is_duplicate].assign(kind="merge"), placements, events[~is_audit]])
    events = events[events["kind"].isin(PIN_KINDS + OTHER_CLOSING_KINDS + OPENING_KINDS) & (events["hour"] <= at)]
    last_events = events.sort_values("hour", kind="stable").drop_duplicates("photo", keep="last").set_index("photo")
    kinds, hours = (photos["photo"].map(last_events[name]) for name in ("kind", "hour"))
    photos = photos.assign(
        known=has_position, closed_hour=hours.mask(kinds.isin(OPENING_KINDS)), is_pin=kinds.isin(PIN_KINDS)
    )
    is_bypassed = (kinds == "merge") | (has_position & photos["is_pin"])
    volunteers = activation.volunteers.assign(has_home=activation.volunteers["home_lat"].notna())
    bypassed = photos.loc[is_bypassed & (photos["hour"] <= at), ["hour", "is_pin"]]
    return _build_history(at, photos[kinds != "merge"], bypassed, volunteers, activation.answers)


def read_exported_history(
    source: TableSource,
    photos: TableSource,
    scenario: Scenario | None,
    at: float | None,
    names: Mapping[str, str] | None,
    day_first: bool | None,
) -> tuple[ActivationHistory, list[str]]:
    """Return the history in the answer export `source` and the table `photos` up to hour `at`, and its assumptions.

    `scenario` gives hour 0 and the count of known photos, `names` maps columns to headings, and `day_first` resolves
    ambiguous dates.
    """
    headings, label, notes = parse_heading_overrides(names), get_source_label(source), []
    photo_headings: dict[str, str] = {
        name: headings.pop(name) for name in ("posted_photo", "hour", "posted") if name in headings
    }
    photo_table = _read_photos(photos, photo_headings, day_first)
    export = read_answers(source, headings, activity=True, day_first=day_first)
    if "photo" not in export.headings or "lat" not in export.table:
        raise InputError(f"{label}: a forecast needs each answer's photo, lat and lon. Name them with --column.")
    answers = select_timed_answers(export.table[~export.table["repeat"]])
    if answers.empty or not (has_elapsed_hours(export) or has_time_of_day(answers["end"])):
        raise InputError(f"{label}: a forecast needs the date and time of day of each answer, or its end_hour.")

    start = scenario.start if scenario else None
    if start is None and has_elapsed_hours(export) != ("hour" in photo_table):
        raise InputError("One table counts hours and the other has dates. Give hour 0 as `start` in the scenario.")
    if start is None and "hour" not in photo_table:
        start = min(photo_table["posted"].min(), answers["end"].min())
        notes.append(f"Hour 0 is taken as {start:%Y-%m-%d %H:%M} UTC, the earliest time. A scenario's `start` sets it.")
    if "hour" not in photo_table:
        photo_table["hour"] = ((photo_table["posted"] - start) / HOUR).clip(lower=0)
    hours = convert_to_hours(answers, EPOCH if has_elapsed_hours(export) else start)
    answers = hours.assign(photo=normalise_ids(answers["photo"]), lat=answers["lat"], lon=answers["lon"])
    if answers["end_hour"].min() < 0:
        raise InputError(f"{label} has answers {-answers['end_hour'].min():,.1f} hours before hour 0.")

    # A photo's posting hour is at most the hour of its first answer.
    first_answer_hours = answers.groupby("photo")["end_hour"].min()
    if len(unlisted_ids := first_answer_hours.index.difference(photo_table["photo"])) > len(first_answer_hours) / 2:
        raise InputError(
            f"{get_source_label(photos)} lacks most of the photos that were answered, such as '{unlisted_ids[0]}'."
        )
    if len(unlisted_ids):
        notes.append(
            f"{len(unlisted_ids):,} answered photos are not listed, and count as posted at their first answer."
        )
        photo_table = pd.concat([photo_table, pd.DataFrame({"photo": unlisted_ids, "hour": np.inf})], ignore_index=True)
    photo_table["hour"] = np.fmin(photo_table["hour"], photo_table["photo"].map(first_answer_hours))
    if (
        "known" not in photo_table
        and scenario
        and 0 < (known_count := scenario.photos.known_stock) <= (photo_table["hour"] == 0).sum()
    ):
        photo_table["known"] = (photo_table["hour"] == 0) & ((photo_table["hour"] == 0).cumsum() <= known_count)
        notes.append(f"The first {known_count:,} photos are taken as the scenario's known stock, which needs no pins.")
    volunteers = pd.DataFrame({"volunteer": answers["volunteer"].unique(), "set_aside": False, "has_home": np.nan})
    photo_table = photo_table.reindex(columns=["photo", "hour", "priority", "known"])
    bypassed = pd.DataFrame({"hour": np.empty(0), "is_pin": False})
    return _build_history(_resolve_hour(at, answers), photo_table, bypassed, volunteers, answers), notes


def _read_photos(source: TableSource, names: Mapping[str, str], day_first: bool | None) -> pd.DataFrame:
    """Return the distinct photos of `source` in posting order. `names` and `day_first` are as for the answers."""
    table, label = read_photo_table(source, PHOTO_COLUMNS, names), get_source_label(source)
    if "hour" not in table:
        if "posted" not in table:
            advice = "Give each photo's posting time with --column posted=HEADING or hour=HEADING."
            raise make_missing_column_error(label, "hour", table.attrs["header"], advice)
        table["posted"] = to_times(Cells(label, table.attrs["headings"]["posted"], table["posted"]), False, day_first)
    table = table.assign(photo=normalise_ids(table["posted_photo"]))
    return table.sort_values("hour" if "hour" in table else "posted", kind="stable").drop_duplicates("photo")


def _resolve_hour(at: float | None, answers: pd.DataFrame) -> float:
    """Return the validated hour `at`, or that of the last of `answers`. Raise InputError if too few precede it."""
    hour = answers["end_hour"].max() if at is None else check_positive("at", at)
    if (answer_count := (answers["end_hour"] <= hour).sum()) < MIN_ANSWER_COUNT or not hour > 0:
        raise InputError(f"A forecast needs {MIN_ANSWER_COUNT} answers, and there are {answer_count} so far.")
    return float(hour)


def _build_history(
    at: float, photos: pd.DataFrame, bypassed: pd.DataFrame, volunteers: pd.DataFrame, answers: pd.DataFrame
) -> ActivationHistory:
    """Return the history of `photos`, `volunteers` and `answers` up to the hour `at`, with indexes instead of ids."""
    answers = answers[answers["end_hour"] <= at].sort_values("end_hour", kind="stable", ignore_index=True)
    photos = photos[photos["hour"] <= at].sort_values("hour", kind="stable", ignore_index=True)
    photos = photos.assign(priority=photos["priority"].fillna(1), known=photos["known"].eq(True))
    volunteer_indexes, volunteer_ids = pd.factorize(answers["volunteer"])
    answers = answers.assign(photo=pd.Index(photos["photo"]).get_indexer(answers["photo"]), volunteer=volunteer_indexes)
    volunteers = volunteers.set_index("volunteer").loc[volunteer_ids].reset_index(drop=True)
    return ActivationHistory(at, photos, bypassed, volunteers, answers)
