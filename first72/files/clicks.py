"""Selects the columns of an export that hold the volunteers' clicks."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from first72.errors import InputError
from first72.files.addresses import quote_value
from first72.files.answer_columns import LAT_COLUMN, LON_COLUMN, TIME_COLUMNS, AnswerExport
from first72.files.columns import AXIS_NAMES
from first72.files.tables import convert_columns
from first72.files.text import logger
from first72.geo import Floats

Clicks = dict[str, Floats]
HeadingPair = tuple[str, str]  # the latitude and longitude headings, equal if one cell holds both
# Matches headings that may hold a click, excluding ground truth and the task's or volunteer's position.
CLICK_HEADING_PATTERN = re.compile(
    r"(?i)^(?!.*(true|truth|gold|actual|(?<![a-z])gt|input|task|subject|hint|shown|home|device|start|cent[er]|view|type$))"
    r"(?!info.*(url|id|name|text)$).*"
    r"(lat|lon|lng|coord|geo|wkt|gps|loc|posi|point|mark|pin|map|link|where|place|answer|annot|info|\?)"
)
COORDINATE_PAIR_PATTERN = re.compile(r"\d[.,]\d+[^\d.\n].{0,20}\d[.,]\d")
DECIMAL_PATTERN = re.compile(r"(?<![\d:.])\d+[.,]\d+(?![\d.])")  # excludes times, IP addresses and versions
SAMPLE_ROW_COUNT = 50_000
# 0, 0 is a click if the photo's median is within one degree of it or, if planar, this many median deviations.
MAX_ORIGIN_DEVIATIONS = 5


def read_clicks(export: AnswerExport, is_explicit: bool, required: bool) -> Clicks:
    """Return the clicks in `export` as `lat` and `lon`, or `x` and optionally `y`; NaN for "cannot place".

    `is_explicit` means that the user named the columns. Without clicks, raise InputError if `required`, else return {}.
    """
    if "lat" in export.raw or "lon" in export.raw:
        clicks: Clicks = {axis: export.get_cells(axis).values.to_numpy() for axis in AXIS_NAMES}
        is_uncertain = export.headings["lat"].lower() == "info_lat"  # MicroMappers copies the task into each answer
        if is_uncertain and "info_loc" in map(str.lower, export.header) and not is_explicit:
            clicks = {axis: np.full(len(export.raw), np.nan) for axis in AXIS_NAMES}
        clicks = clicks if is_explicit else _validate_and_fill_clicks(export, clicks, is_uncertain)
        return _mask_zero_placeholders(export, clicks)
    if "y" in export.raw:
        return _mask_zero_placeholders(export, {axis: export.get_cells(axis).values.to_numpy() for axis in "xy"})
    if "x" in export.raw:
        return {"x": export.raw["x"].to_numpy()}
    candidate_pairs = _find_position_columns(export)
    pairs = [pair for pair in candidate_pairs if pair[0] != pair[1]] or candidate_pairs
    try:
        if len(pairs) != 1:
            raise export.make_missing_error("lat")
        export.headings.update(zip(AXIS_NAMES, pairs[0], strict=True))
        clicks = _validate_and_fill_clicks(export, _parse_positions(export, pairs[0], slice(None)), is_uncertain=True)
    except InputError as error:
        if required:
            raise
        if pairs:
            logger.warning(f"No clicks are used. {error}")
        return {}
    logger.info(f"  The clicks are taken from {' and '.join(map(quote_value, dict.fromkeys(pairs[0])))}.")
    return _mask_zero_placeholders(export, clicks)


def _find_position_columns(export: AnswerExport) -> list[HeadingPair]:
    """Return the heading pairs of the unmatched columns of `export` that may hold positions."""
    unmatched_headings = {name.lower(): name for name in export.raw if name not in export.headings}
    pairs = []
    for lowercase_name, name in unmatched_headings.items():
        lon_candidates = [re.sub(r"lat(itude)?(?!.*lat)", word, lowercase_name) for word in AXIS_NAMES["lon"]]
        lon_candidates.append(re.sub(r"(geometry_coordinates.*)1$", r"\g<1>0", lowercase_name))
        lon_names = [other for other in lon_candidates if other in unmatched_headings and other != lowercase_name]
        if lon_names:
            pairs.append((name, unmatched_headings[lon_names[0]]))
            continue
        sample = export.raw[name].dropna().astype(str).unique()[:SAMPLE_ROW_COUNT]
        if COORDINATE_PAIR_PATTERN.search("\n".join(sample)):
            pairs.append((name, name))
    return pairs


def _parse_positions(export: AnswerExport, pair: HeadingPair, rows: Any) -> Clicks:
    """Return `lat` and `lon` parsed from `rows` of the columns of `export` that `pair` names."""
    # A list keeps its brackets and is rejected, because its axis order is unknown.
    lat, lon = (replace(export.get_cells(name), values=export.raw[name][rows].astype(str)) for name in pair)
    return convert_columns({LAT_COLUMN: lat, LON_COLUMN: lon})


def _validate_and_fill_clicks(export: AnswerExport, clicks: Clicks, is_uncertain: bool) -> Clicks:
    """Return `clicks` with gaps filled from other position columns of `export`.

    Raise InputError if they are copies of the task's position, which would look like perfect agreement. `is_uncertain`
    means that the heading alone does not identify them as clicks.
    """
    photos = export.get_cells("photo").values.iloc[:SAMPLE_ROW_COUNT].to_numpy()

    def varies_within_photo(values: Any) -> bool:
        return pd.Series(np.asarray(values)[:SAMPLE_ROW_COUNT]).groupby(photos).nunique().max() > 1

    lats = clicks["lat"][:SAMPLE_ROW_COUNT]
    is_repeated = (np.diff(np.sort(lats)) == 0).any() and pd.Series(photos[~np.isnan(lats)]).duplicated().any()
    if is_repeated and not varies_within_photo(lats) and not varies_within_photo(clicks["lon"]):
        time_names = [column.name for column in TIME_COLUMNS]
        texts = export.read_all_columns().drop(columns=time_names, errors="ignore").astype(str)
        decimal_names = [name for name, cells in texts.items() if cells.str.contains(DECIMAL_PATTERN).any()]
        varying_names = [name for name in decimal_names if varies_within_photo(texts[name])]
        has_varying_pair = any(texts[name].str.contains(COORDINATE_PAIR_PATTERN).any() for name in varying_names)
        if is_uncertain or len(varying_names) > 1 or has_varying_pair:
            listing = ", ".join(map(quote_value, varying_names)) or "none"
            raise InputError(
                f"{export.label}: {quote_value(export.headings['lat'])} is the same in all answers to a photo, "
                f"as copies of the task's own position are. Columns that vary: {listing}. "
                "Name the clicks with --column lat=HEADING --column lon=HEADING."
            )
    for pair in _find_position_columns(export):
        # A column that has digits in rows with a click is not an alternative click column.
        is_unplaced, cells = np.isnan(clicks["lat"]), export.raw[pair[0]]
        if not any(re.search(r"\d", str(cell)) for cell in cells[~is_unplaced]):
            has_digits = cells.astype(str).str.contains(r"\d").to_numpy()
            clicks = {axis: values.copy() for axis, values in clicks.items()}
            clicks["lat"][has_digits], clicks["lon"][has_digits] = _parse_positions(export, pair, has_digits).values()
    return clicks


def _mask_zero_placeholders(export: AnswerExport, clicks: Clicks) -> Clicks:
    """Return `clicks` with the placeholder 0, 0 as NaN, unless others are near it or all are planar integers."""
    first, second = clicks.values()
    is_zero = (first == 0) & (second == 0)
    if not is_zero.any() or ("x" in clicks and not np.nansum(first % 1)):
        return clicks
    nonzero_clicks = pd.DataFrame(clicks).mask(pd.Series(is_zero), axis=0)
    photo_medians = nonzero_clicks.groupby(export.get_cells("photo").values.to_numpy()).transform("median")
    median_deviation = (nonzero_clicks - photo_medians).abs().max(axis=1).median()
    distance = photo_medians.abs().max(axis=1)
    max_distance = np.fmax(1, MAX_ORIGIN_DEVIATIONS * median_deviation) if "x" in clicks else 1
    is_near = distance.fillna(distance.median()) <= max_distance
    return {axis: np.where(is_zero & ~is_near, np.nan, values) for axis, values in clicks.items()}
