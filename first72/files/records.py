"""Reads record-oriented tables: JSON, GeoJSON, Parquet and DataFrames."""

import glob
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import batched, chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
lazy import duckdb
lazy import shapely

from first72.errors import InputError
from first72.files.columns import ReadRequest, TableHeader
from first72.files.layout import CHUNK_ROW_COUNT, Sheet, detect_layout

JSON_SEPARATOR_PATTERN = re.compile(r"[\s,\x1e]*")
GEOJSON_KEYS = {"type", "features", "geometry", "geometries", "coordinates"}
SEQUENCE_TYPES, NESTED_TYPES = (list, tuple, np.ndarray), (dict, list)


def iter_json_values(text: str, label: str) -> Iterator[Any]:
    """Yield the items of the JSON array `text`, or its concatenated values, lazily. Errors name `label`."""
    decode = json.JSONDecoder().raw_decode
    offset = in_array.end() if (in_array := re.match(r"\s*\[", text)) else 0
    try:
        while (gap := JSON_SEPARATOR_PATTERN.match(text, offset)) and (offset := gap.end()) < len(text):
            if in_array and text[offset] == "]" and not text[offset + 1 :].strip():
                return
            value, offset = decode(text, offset)
            yield value
    except (ValueError, RecursionError) as error:
        raise InputError(f"{label} is not valid JSON: {error}.") from None
    if in_array:
        raise InputError(f"{label} is not valid JSON: it is truncated before the closing bracket.")


def _extract_point(value: Any) -> Any:
    """Return (lon, lat) of the last point, or the last shape's centroid, in the GeoJSON `value`; () for none."""
    if isinstance(value, SEQUENCE_TYPES):
        return next(filter(len, map(_extract_point, value[::-1])), ())
    if not isinstance(value, dict):
        return ()
    if not isinstance(points := value.get("coordinates"), SEQUENCE_TYPES):
        return _extract_point(value.get("geometry") or value.get("features", value.get("geometries")))
    if len(points) and not isinstance(points[0], SEQUENCE_TYPES):
        return points[:2]
    shape = shapely.from_geojson(json.dumps(value, default=list), on_invalid="ignore")
    coordinates = shapely.get_coordinates(shape if value.get("type") == "MultiPoint" else shapely.centroid(shape))
    return coordinates[-1] if len(coordinates) else ["a shape without 1 centre"] * 2 * (shape is None)


def _flatten_record(record: dict[str, Any], prefix: str, flat: dict[str, Any]) -> dict[str, Any]:
    """Add `record` to `flat` and return it, with keys after `prefix` joined by `_`, and GeoJSON as one point."""
    for key, value in record.items():
        if key == "text" and isinstance(value, list):  # rich text, as Telegram exports it
            value = "".join(str(span.get("text", "") if isinstance(span, dict) else span) for span in value)
        if isinstance(value, NESTED_TYPES) and len(point := _extract_point(value)) == 2:
            name = prefix + key if key == "geometry" else f"{prefix}{key}_geometry"
            flat[name + "_coordinates_0"], flat[name + "_coordinates_1"] = point
            items = value.items() if isinstance(value, dict) else ()
            value = {inner_key: item for inner_key, item in items if inner_key not in GEOJSON_KEYS}
        if not isinstance(value, dict):
            # Outside GeoJSON the axis order of a list is unknown. As bracketed text it is rejected later.
            flat[prefix + key] = str(value) if key == "coordinates" and isinstance(value, list) else value
        elif value:
            _flatten_record(value, f"{prefix}{key}_", flat)
    return flat


def _unwrap_rows(value: Any, label: str) -> list[Any]:
    """Return the rows in `value`, a wrapper such as a FeatureCollection or {"data": [...]}. Errors name `label`."""
    if not isinstance(value, dict) or isinstance(value.get("features"), list):
        return value["features"] if isinstance(value, dict) else [value]
    lists = [item for item in value.values() if isinstance(item, list) and item and isinstance(item[0], dict | list)]
    if len(lists) == 1:
        return [value["columns"], *lists[0]] if isinstance(value.get("columns"), list) else lists[0]
    try:
        is_by_column = all(isinstance(item, list | dict) for item in value.values())
        return pd.DataFrame(value, dtype=object).to_dict("records") if is_by_column else [value]
    except ValueError as error:
        raise InputError(f"{label}: {error}.") from None


def _flatten_row(record: Any, row_number: int, label: str) -> dict[str, Any]:
    """Return the JSON object or GeoJSON feature `record` flattened. Errors name `label` and `row_number`."""
    if not isinstance(record, dict):
        raise InputError(f"{label}, row {row_number}: each row of this JSON table must be an object.")
    if record.get("type") == "Feature" and isinstance(properties := record.get("properties") or {}, dict):
        record = {**({"id": record["id"]} if "id" in record else {}), **properties, "geometry": record.get("geometry")}
    return _flatten_record(record, "", {})


def open_json_sheet(text: str, request: ReadRequest) -> Sheet | None:
    """Return the sheet in the JSON `text`, or None for GeoJSON that declares a CRS and so needs the GIS reader."""
    values, label = iter_json_values(text, request.label), request.label
    head = list(islice(values, 2))
    if len(head) == 1 and not re.match(r"\s*\[", text):
        if isinstance(head[0], dict) and head[0].get("crs") and "features" in head[0]:
            return None
        head = _unwrap_rows(head[0], label)
    if not head:
        raise InputError(f"{label} has no rows.")
    if isinstance(head[0], list):
        rows: list[Any] = [row if isinstance(row, list) else [row] for row in chain(head, values)]
        return detect_layout(rows, request).build_sheet(rows)
    flat = (_flatten_row(record, row_number, label) for row_number, record in enumerate(chain(head, values), 1))
    table = pd.concat(pd.DataFrame(part, dtype=object) for part in batched(flat, CHUNK_ROW_COUNT, strict=False))
    return _wrap_frame(table.set_axis(range(1, len(table) + 1)))


def open_frame_sheet(table: pd.DataFrame) -> Sheet:
    """Return `table` as a sheet, with named index levels as columns and dictionary cells flattened."""
    if levels := [name for name in table.index.names if name is not None and name not in table.columns]:
        table = table.reset_index(levels)
    nested_names = [name for name, cells in table.items() if cells.dtype == object and dict in set(map(type, cells))]
    if nested_names:
        records = table[nested_names].rename(columns=str).to_dict("records")
        flat = pd.DataFrame([_flatten_record(record, "", {}) for record in records], table.index, dtype=object)
        table = pd.concat([table.drop(columns=nested_names), flat], axis=1)
    return _wrap_frame(table)


def _wrap_frame(table: pd.DataFrame) -> Sheet:
    """Return a sheet whose only chunk is `table`."""
    return Sheet(TableHeader([str(name) for name in table]), lambda _: [table.set_axis(range(table.shape[1]), axis=1)])


@contextmanager
def open_parquet_sheet(file: Path, request: ReadRequest) -> Iterator[Sheet]:
    """Yield the sheet in the Parquet `file`, within the row limit of `request`. It is valid inside the block."""

    def iter_chunks(_: object = None) -> Iterator[pd.DataFrame]:
        row_number = 1
        while len(chunk := connection.fetch_df_chunk(CHUNK_ROW_COUNT // 2048)) or row_number == 1:
            yield chunk.set_axis(range(chunk.shape[1]), axis=1).set_axis(range(row_number, row_number + len(chunk)))
            row_number += len(chunk) or 1

    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
            query, parameters = "FROM read_parquet(?, hive_partitioning = false)", [glob.escape(str(file.resolve()))]
            request.check_row_count(connection.execute(f"SELECT count(*) {query}", parameters).fetchall()[0][0])
            names, column_types, *_ = zip(*connection.execute(query, parameters).description, strict=True)
            if "STRUCT" in str(column_types):
                yield open_frame_sheet(pd.concat(iter_chunks()).set_axis(names, axis=1))
            else:
                yield Sheet(TableHeader(names), iter_chunks)
    except duckdb.Error as error:
        raise InputError(f"{request.label} cannot be read as Parquet: {str(error).splitlines()[0]}") from None
