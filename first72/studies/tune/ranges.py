"""The search range of each policy parameter."""

from collections.abc import Mapping, Sequence
from math import floor, isfinite, log10
from numbers import Integral, Real
from typing import NamedTuple

lazy import optuna

from first72 import plugins
from first72.errors import InputError, check_mapping
from first72.policies.registry import POLICIES
from first72.studies.runs.policies import LabelledPolicy

type Ranges = Mapping[str, tuple[float, float]]  # by parameter; a pair of ints is an integer range

LOG_SCALE_RATIO = 50  # a real range whose ends differ by this factor is logarithmic, as is any range of counts
SIGNIFICANT_DIGITS = 3
ISOLATED_COORDINATE = -1000  # of a default that is not a number, so that no other setting informs its estimate
_FIXED_REDUNDANCY = frozendict(redundancy=(1, 9), confidence=(0.0, 0.98))
DEFAULT_RANGES: Mapping[str, Ranges] = {
    **dict.fromkeys(("random", "depth-first", "breadth-first", "locked"), _FIXED_REDUNDANCY),
    **dict.fromkeys(("kshot", "spatial-kshot"), _FIXED_REDUNDANCY | {"greediness": (1.0, 3.0)}),
    "find-verify": {"max_answers": (2, 10)},
    "early-stop": {"confidence": (0.5, 0.99), "max_answers": (2, 10)},
    "adaptive": {"precision": (0.8, 0.99), "answer_cost": (0.001, 0.2), "max_answers": (3, 15)},
    "machine": {"confidence": (0.0, 0.98)},
}


def resolve_ranges(policies: Sequence[LabelledPolicy], params: Ranges | None) -> dict[str, Ranges]:
    """Return the ranges of each of `policies` by label: its default ones, updated by those `params` that it has.

    A parameter that a policy's text sets is not searched. Raise InputError if a range is invalid or applies to none.
    """
    params = check_mapping("params", params, '{"confidence": (0.7, 0.95)}')
    for name, bounds in params.items():
        is_pair = isinstance(bounds, Sequence) and len(bounds) == 2
        if not (is_pair and all(isinstance(end, Real) and isfinite(end) for end in bounds) and bounds[0] < bounds[1]):
            raise InputError(f"The range of {name} must be two finite numbers, the lower first; got {bounds!r}.")
        if name.partition(".")[0] == "estimator" or not any(policy.accepts_parameter(name) for policy in policies):
            raise InputError(
                f"Cannot tune '{name}': it is not a numeric parameter that one of the policies has and leaves unset. "
                "`first72 list` shows the parameters."
            )
    ranges = {policy.label: _resolve_policy_ranges(policy, params) for policy in policies}
    if not any(ranges.values()):
        raise InputError("No policy has a parameter to tune. Pass --param NAME=LOW:HIGH, or params in Python.")
    return ranges


def _resolve_policy_ranges(labelled: LabelledPolicy, params: Ranges) -> Ranges:
    """Return the ranges of `labelled` under `params`, after validating both ends of each against its class."""
    cls = labelled.find_class()
    defaults = next((DEFAULT_RANGES[name] for name in DEFAULT_RANGES if POLICIES[name] is cls), {})
    ranges = {name: bounds for name, bounds in {**defaults, **params}.items() if labelled.accepts_parameter(name)}
    policy, _ = (labelled.create_policy({name: ranges[name][end] for name in ranges}) for end in (0, 1))
    for name, (low, high) in ranges.items():
        # A bound is converted to the parameter's annotation, so 0:1 is a real range for a float parameter.
        values = getattr(policy, name, None), plugins.get_parameters(cls)[name].default
        is_real = any(isinstance(value, float) for value in values)
        is_integer = isinstance(low, Integral) and isinstance(high, Integral) and not is_real
        ranges[name] = (int(low), int(high)) if is_integer else (float(low), float(high))
    return ranges


class Axis(NamedTuple):
    """A parameter's range, mapped to [0, 1]. It is an integer range if `low` is an int."""

    low: float
    high: float

    @property
    def is_logarithmic(self) -> bool:
        return self.low > 0 and (isinstance(self.low, int) or LOG_SCALE_RATIO * self.low <= self.high)

    def to_coordinate(self, value: object) -> float:
        if not isinstance(value, int | float) or (self.is_logarithmic and value <= 0):
            return ISOLATED_COORDINATE
        if self.is_logarithmic:
            return log10(value / self.low) / log10(self.high / self.low)
        return (value - self.low) / (self.high - self.low)

    def to_value(self, coordinate: float) -> float:
        if self.is_logarithmic:
            return self._round_value(self.low * (self.high / self.low) ** coordinate)
        return self._round_value(self.low + coordinate * (self.high - self.low))

    def suggest_value(self, trial: optuna.Trial, name: str) -> float:
        """Return the value of the parameter `name` in `trial`."""
        if isinstance(self.low, int):
            return trial.suggest_int(name, self.low, int(self.high), log=self.is_logarithmic)
        return self._round_value(trial.suggest_float(name, self.low, self.high, log=self.is_logarithmic))

    def _round_value(self, value: float) -> float:
        """Return `value` rounded for a readable policy text."""
        if isinstance(self.low, int):
            return round(value)
        scale = value if self.is_logarithmic else self.high - self.low
        return min(max(round(float(value), SIGNIFICANT_DIGITS - 1 - floor(log10(scale))), self.low), self.high)
