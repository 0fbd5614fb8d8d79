"""Validation of a policy's attributes and return values."""

import sys
from math import inf
from numbers import Real
from typing import Any

from first72.errors import AgentError
from first72.policies.board import Board, Member, Photo, Wait

MIN_DURATION_SECONDS = 0.01  # A shorter duration could stall the clock.
MAX_FLOAT = sys.float_info.max


def check_attribute_range(agent: object, attribute_name: str, max_value: float) -> None:
    """Raise AgentError unless the attribute `attribute_name` of `agent` is a number in [0, max_value]."""
    if not (isinstance(value := getattr(agent, attribute_name), Real) and 0 <= float(value) <= max_value):
        rule = {1: "between 0 and 1", MAX_FLOAT: "finite, and 0 or more", inf: "a number, 0 or more"}[max_value]
        raise AgentError(f"has {attribute_name} = {value!r}. It must be {rule}.", agent)


def validate_wait(reply: Any, member: Member, board: Board) -> Wait:
    """Return `reply` if it is a valid Wait; otherwise raise AgentError stating why it is invalid for `member`."""
    if isinstance(reply, Wait):
        if isinstance(reply.minutes, Real) and MIN_DURATION_SECONDS <= reply.minutes * 60 < inf:
            return reply
        raise AgentError(f"returned {reply!r}. A wait is a positive, finite number of minutes.")
    if not isinstance(reply, Photo):
        raise AgentError(f"returned {reply!r} from choose_photo. It must return one of the Board's photos, or None.")
    if reply.is_open and board.open.get(reply.index) is not reply:
        raise AgentError(f"returned a {reply} that is not this Board's. Do not reuse Photo objects across runs.")
    if not reply.is_open:
        raise AgentError(f"returned {reply}, which is closed. choose_photo must return a photo with `is_open`.")
    raise AgentError(f"handed {reply} to volunteer {member.id!r} again. Nobody gets a photo twice: see `seen_by`.")
