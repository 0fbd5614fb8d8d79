"""Loads and runs user-defined sampling strategies, which are functions of the photo table."""

import inspect
import traceback
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from first72.errors import InputError
from first72.geotagging.samples import Samples
from first72.geotagging.strategies import REFERENCE, STRATEGIES, MissingColumnError, PhotoCollection
from first72.streams import create_rng
lazy from first72.plugins import load_functions

Strategy = Callable[..., Any]
Strategies = Mapping[str, Strategy] | Iterable[Strategy | str]
ANONYMOUS_NAMES = frozendict({"<lambda>": "lambda", "": "custom"})


def resolve_strategies(strategies: Strategies) -> dict[str, Strategy]:
    """Return `strategies` (functions, `file.py:function` specs or a mapping) as functions by unique name."""
    named_functions = load_functions(strategies, "strategy") if strategies else []
    pairs = [(ANONYMOUS_NAMES.get(name, name), function) for name, function in named_functions]
    used_names = {REFERENCE, *STRATEGIES}
    for name, _ in pairs:
        if name in used_names:
            raise InputError(f"Two strategies are called '{name}'. Rename yours, or pass {{name: function}}.")
        used_names.add(name)
    return dict(pairs)


def run_custom_strategy(name: str, strategy: Strategy, collection: PhotoCollection) -> list[Samples]:
    """Return the samples of `collection` from `strategy(photos)`, or from `strategy(photos, rng)` once per repeat."""
    parameters = inspect.signature(strategy).parameters
    if "rng" not in parameters:
        return [_convert_result(name, _call_strategy(name, strategy, collection.photos), collection.photos)]
    rng = create_rng(collection.seed, "sampling", name)
    results = (_call_strategy(name, strategy, collection.photos, rng=rng) for _ in range(collection.repeats))
    draws = [_convert_result(name, result, collection.photos) for result in results]
    if any(draw.names != [name] for draw in draws):
        raise InputError(f"Strategy {name} takes `rng`, so it must return a mask or rows, not labels.")
    return [Samples.from_draws(name, [draw.rows for draw in draws])]


def _call_strategy(name: str, strategy: Strategy, photos: pd.DataFrame, **arguments: Any) -> Any:
    """Return the result of `strategy` on a copy of `photos`. Raise MissingColumnError or InputError if it fails."""
    try:
        return strategy(photos.copy(), **arguments)
    except Exception as error:
        *_, (innermost_frame, _) = traceback.walk_tb(error.__traceback__)
        from_pandas = innermost_frame.f_globals.get("__name__", "").startswith("pandas.")
        if isinstance(error, KeyError) and from_pandas and isinstance(error.args[0], str):
            raise MissingColumnError(str(error.args[0])) from error
        if isinstance(error, AttributeError) and isinstance(error.obj, pd.DataFrame):
            raise MissingColumnError(error.name) from error
        raise InputError(f"Strategy {name} failed: {type(error).__name__}: {error}") from error


def _convert_result(name: str, result: Any, photos: pd.DataFrame) -> Samples:
    """Convert `result` of the strategy `name` (rows of `photos`, a mask or labels) to samples."""
    if isinstance(result, pd.DataFrame):
        if "photo" not in result or not result["photo"].isin(photos["photo"]).all():
            raise InputError(f"Strategy {name} must return rows of the table it was given, with their photo column.")
        # Photo ids may repeat, so select rows by index unless the strategy has replaced the index.
        if photos["photo"].reindex(result.index).equals(result["photo"]):
            return Samples.from_mask(name, photos.index.isin(result.index))
        return Samples.from_mask(name, photos["photo"].isin(result["photo"]))
    if np.ndim(result) != 1 or len(result) != len(photos):
        raise InputError(f"Strategy {name} must return some of the rows, or a True/False or a label for each photo.")
    values = pd.Series(result)
    if values.index.sort_values().equals(photos.index):
        values = values.sort_index()
    if pd.api.types.infer_dtype(values, skipna=True) == "boolean":
        return Samples.from_mask(name, values.fillna(False).astype(bool))
    return Samples.from_labels(name, values)
