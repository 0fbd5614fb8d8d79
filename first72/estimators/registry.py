"""Estimators by name."""

from first72.errors import InputError
from first72.estimators.averages import Mean, Median
from first72.estimators.base import Estimator
from first72.estimators.constant_normal import Conservative, Conservative2, Direct, Iterative
from first72.estimators.robust.estimator import Robust
from first72.estimators.spatial import Spatial
from first72.plugins import copy_agent, create_agent, find_class, parse_spec

ESTIMATORS: dict[str, type[Estimator]] = {
    "mean": Mean,
    "median": Median,
    "direct": Direct,
    "iterative": Iterative,
    "conservative": Conservative,
    "conservative2": Conservative2,
    "spatial": Spatial,
    "robust": Robust,
}


def make_estimator(spec: str | Estimator | type[Estimator]) -> Estimator:
    """Return a new estimator from `spec`: a name, `FILE.py:Class`, a class, or an instance to copy."""
    if isinstance(spec, str):
        name, values = parse_spec(spec)
        return create_agent(find_class(name, Estimator, ESTIMATORS), values, name)
    if isinstance(spec, type) and issubclass(spec, Estimator):
        return create_agent(spec, {})
    if not isinstance(spec, Estimator):
        raise InputError(f"estimator must be a name, FILE.py:Class or a subclass of first72.Estimator, not {spec!r}.")
    return copy_agent(spec)
