"""User-defined metrics: functions from a Run to a number."""

import math
from collections.abc import Callable, Iterable, Mapping

from first72.errors import AgentError, InputError
from first72.plugins import load_functions
from first72.sim.run import Run

Metric = Callable[[Run], float | None]
Metrics = str | Metric | Iterable[str | Metric] | Mapping[str, str | Metric]

RESERVED_NAMES = ("setup", "rep", "seed", "policy", "metric", "timeline", "samples", "districts")


def resolve_metrics(metrics: Metrics | None) -> dict[str, Metric]:
    """Return `metrics`, each a function or `FILE.py:function`, by name. A mapping's keys are the names."""
    named_functions = [] if metrics is None else load_functions(metrics, "metric")
    names = [name.lower() for name, _ in named_functions]
    for name, _ in named_functions:
        if not name.isidentifier() or name.lower() in RESERVED_NAMES or names.count(name.lower()) > 1:
            raise InputError(f"A metric cannot be called '{name}'. Give each its own name, as in {{'late_pins': f}}.")
    return dict(named_functions)


def evaluate_metrics(run: Run, metrics: Mapping[str, Metric]) -> dict[str, float]:
    """Return the summary of `run` and the value of each of `metrics`, by name. Undefined values are NaN."""
    values = {name: math.nan if value is None else value for name, value in run.summary.items()}
    for name, metric in metrics.items():
        if name.lower() in values:
            raise InputError(f"There is a built-in metric called '{name}'. Give yours another name.")
        try:
            value = metric(run)
            values[name] = float(value) if value is not None and math.isfinite(value) else math.nan
        except Exception as error:
            raise AgentError(f"The metric {name} gave no number: {type(error).__name__}: {error}") from error
    return values
