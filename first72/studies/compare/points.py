"""Sweep points: the settings at which a study runs."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import Any

import pandas as pd

from first72.errors import InputError, check_mapping
from first72.policies.registry import format_policy_label
from first72.studies.runs.arguments import check_study_size

Point = dict[str, Any]
Sweep = Mapping[str, Sequence[Any]]
type Points = Iterable[Mapping[str, Any]] | pd.DataFrame

UNSET_LABEL = "default"  # displayed for a key that a point does not set


def expand_points(sweep: Sweep | None, points: Points | None) -> list[Point]:
    """Return the product of `points` and the grid of `sweep`. With neither, return one empty point."""
    sweep = check_mapping("sweep", sweep, '{"crowd.size": [100, 200]}')
    grid = {key: _check_nonempty_list(f"The sweep of {key}", values) for key, values in sweep.items()}
    if isinstance(points, pd.DataFrame):
        points = [row.dropna().to_dict() for _, row in points.astype(object).iterrows()]
    explicit_points = [{}] if points is None else _check_nonempty_list("points", points)
    explicit_points = [
        check_mapping("Each of the points", point, '{"crowd.size": 100, "redundancy": 3}') for point in explicit_points
    ]
    check_study_size(1, 1, [explicit_points, *grid.values()])
    if conflicting_keys := [key for point in explicit_points for key in point if key in grid]:
        raise InputError(f"{conflicting_keys[0]} is both swept and set by a point. Choose one.")
    crossed = (
        {**point, **dict(zip(grid, grid_values, strict=True))}
        for point, *grid_values in product(explicit_points, *grid.values())
    )
    return [{key: value.tolist() if hasattr(value, "tolist") else value for key, value in p.items()} for p in crossed]


def _check_nonempty_list(argument_name: str, values: Any) -> list[Any]:
    """Return `values` as a list. Raise InputError, naming `argument_name`, if it is empty or not a collection."""
    items = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else []
    if not items:
        raise InputError(f"{argument_name} needs a list of values.")
    return items


def normalize_points(points: list[Point]) -> list[Point]:
    """Return `points` as tables show them: each has every key, with numbers if all its values are, else text."""
    rows: list[Point] = [{} for _ in points]
    for key in dict.fromkeys(key for point in points for key in point):
        column: list[Any] = (texts := [_format_value(point.get(key, UNSET_LABEL)) for point in points])
        for number_type in (float, int):
            with suppress(ValueError):
                column = list(map(number_type, texts))
        for row, value in zip(rows, column, strict=True):
            row[key] = value
    if duplicates := [row for index, row in enumerate(rows) if row in rows[:index]]:
        raise InputError(f"The sweep lists {format_point(duplicates[0]) or 'the empty point'} twice.")
    return rows


def _format_value(value: Any) -> str:
    """Return the text that represents the swept `value` in tables."""
    is_code = isinstance(value, type) or type(value).__repr__ is object.__repr__
    return format_policy_label(value) if is_code else str(value)


def format_point(point: Point) -> str:
    """Return `point` as comma-separated KEY=VALUE pairs, without its missing values."""
    return ", ".join(f"{column}={value}" for column, value in point.items() if not pd.isna(value))
