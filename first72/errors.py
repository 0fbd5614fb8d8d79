"""User-facing exceptions and argument validators."""

import math
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """An invalid file, option or argument."""


class AgentError(InputError):
    """A custom policy, volunteer, estimator or photo source violated its interface or raised an exception."""

    def __init__(self, message: str, agent: object = None) -> None:
        """Prefix `message` with the class name of `agent`, if there is one."""
        self.agent_class_name = None if agent is None else (agent if isinstance(agent, type) else type(agent)).__name__
        super().__init__(message if agent is None else f"{self.agent_class_name} {message}")


def make_unknown_name_error(kind: str, name: str, valid_names: Iterable[str]) -> InputError:
    """Return the error for `name`, a `kind` that is not in `valid_names`, suggesting the closest match."""
    candidates = list(valid_names)
    close_matches = get_close_matches(name.lower(), candidates, n=1, cutoff=0.5)
    suggestion = f" Did you mean '{close_matches[0]}'?" if close_matches else ""
    return InputError(f"Unknown {kind} '{name}'.{suggestion} Valid: {', '.join(candidates) or 'none'}.")


def check_mapping(argument: str, value: Any, example: str) -> Mapping[str, Any]:
    """Return `value`, or {} for None. Raise InputError citing `argument` and `example` unless its keys are strings."""
    if value is not None and not (isinstance(value, Mapping) and all(isinstance(key, str) for key in value)):
        raise InputError(f"{argument} must be a dictionary, such as {example}, not {value!r:.60}.")
    return value or {}


def check_integer(key: str, value: Any, low: int, high: int) -> int:
    """Return `value` as an int. Raise InputError citing `key` unless it is an integer in [`low`, `high`]."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < low:
        raise InputError(f"{key} must be a whole number, {low} or more, not {value!r}.")
    if int(value) > high:
        raise InputError(f"{key} = {value} is past the limit of {high:,}.")
    return int(value)


def check_positive(key: str, value: Any) -> float:
    """Return `value` as a float. Raise InputError citing `key` unless it is finite and above 0."""
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{key} must be a number above 0, not {value!r}.")
    return float(value)
