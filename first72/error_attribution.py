"""Attribution of exceptions to the user-defined agent that caused them."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from first72.errors import AgentError


def get_class(agent: object) -> type:
    """Return `agent` if it is a class, otherwise its class."""
    return agent if isinstance(agent, type) else type(agent)


def is_custom(agent: object) -> bool:
    """Return whether the class of `agent` is defined outside first72."""
    return not get_class(agent).__module__.startswith("first72.")


@contextmanager
def attribute_errors(agent: object) -> Iterator[None]:
    """Return a context manager that re-raises errors as an AgentError naming `agent`. The innermost one applies."""
    try:
        yield
    except AgentError as error:
        if error.agent_class_name:
            raise
        raise AgentError(str(error), agent) from error
    except (Exception, SystemExit) as error:
        if not is_custom(agent):
            raise
        location = _format_error_location(error, get_class(agent))
        raise AgentError(
            f"{'raised' if location else 'caused'} {type(error).__name__}{location}: {error}", agent
        ) from error


def _format_error_location(error: BaseException, cls: type) -> str:
    """Return the innermost location in a method of `cls` in the traceback of `error`, or an empty string."""
    for frame, line_number in reversed(list(traceback.walk_tb(error.__traceback__))):
        is_library_frame = frame.f_globals.get("__name__", "").startswith("first72.")
        if not is_library_frame and isinstance(frame.f_locals.get("self"), cls):
            return f" in {frame.f_code.co_name} ({frame.f_code.co_filename}, line {line_number})"
    return ""
