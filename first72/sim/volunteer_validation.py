"""Validation of a custom volunteer's attributes and return values."""

from math import inf
from numbers import Real
from operator import attrgetter, is_
from typing import Any

from first72.dispatch.arguments import parse_position
from first72.dispatch.policy_validation import MAX_FLOAT, MIN_DURATION_SECONDS, check_attribute_range
from first72.errors import AgentError
from first72.sim.volunteer import Volunteer

MAX_TRAIT_VALUES = {
    **dict.fromkeys(("sigma_km", "seconds"), MAX_FLOAT),
    **dict.fromkeys(("blunder_rate", "abandon_rate", "cannot_place_rate", "guess_rate"), 1),
    **dict.fromkeys(("spam_rate", "hint_rate", "accept_rate"), 1),
    **dict.fromkeys(("patience_minutes", "max_answers"), inf),
}
_get_traits = attrgetter(*MAX_TRAIT_VALUES)


def check_traits(volunteer: Volunteer) -> None:
    """Raise AgentError if an attribute of `volunteer` is outside its valid range."""
    values = _get_traits(volunteer)  # Most tasks change none of them.
    if volunteer._valid_traits and all(map(is_, values, volunteer._valid_traits, strict=True)):
        return
    for name, max_value in MAX_TRAIT_VALUES.items():
        check_attribute_range(volunteer, name, max_value)
    volunteer._valid_traits = values


def validate_task_seconds(seconds: Any, volunteer: Volunteer) -> float:
    """Return `seconds` as a float, or raise AgentError naming `volunteer` if it is not a valid duration."""
    if isinstance(seconds, float | Real) and MIN_DURATION_SECONDS <= float(seconds) < inf:
        return float(seconds)
    rule = f"A task takes a finite time of at least {MIN_DURATION_SECONDS} seconds."
    raise AgentError(f"returned {seconds!r} from task_seconds. {rule}", volunteer)


def validate_click(answer: Any, volunteer: Volunteer) -> tuple[float, float] | None:
    """Return `answer` as a position or None, or raise AgentError naming `volunteer`."""
    if answer is None or (answer := parse_position(raw_answer := answer)):
        return answer
    rule = 'An answer is a latitude and a longitude on the globe, or None for "cannot place".'
    raise AgentError(f"returned {raw_answer!r} from answer. {rule}", volunteer)
