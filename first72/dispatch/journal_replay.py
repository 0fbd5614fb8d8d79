"""Applies journal events to a Dispatcher, for the live service and for the forecast."""

from collections.abc import Mapping
from math import isnan, nan
from typing import Any, NamedTuple

from first72.dispatch.dispatcher import Dispatcher, Task
from first72.errors import InputError
from first72.estimators.beliefs import Estimate
from first72.policies.board import Position

PIN_UNCERTAINTY_FIELDS = ("radius90_km", "p_within")


class JournalEvent(NamedTuple):
    """One row of the journal. `first72.files.activation` lists the fields that each `kind` uses."""

    kind: str
    hour: float
    photo: Any = None
    volunteer: Any = None
    position: Position | None = None
    details: Mapping[str, Any] = frozendict()


def to_position(lat: float | None, lon: float | None) -> Position | None:
    """Return `(lat, lon)`, or None if they are None or NaN."""
    return None if lat is None or lon is None or isnan(lat) else (lat, lon)


def apply_event(dispatcher: Dispatcher, event: JournalEvent) -> Task | None:
    """Make the call on `dispatcher` that `event` records. Return the assigned Task for a `task` event, else None."""
    kind, hour, photo, volunteer, position, details = event
    match kind:
        case "task":
            return dispatcher.assign(volunteer, photo, hour, position and Estimate(*position))
        case "answer":
            dispatcher.answer(Task(photo, volunteer), position, hour)
        case "photo":
            hint = to_position(details.get("hint_lat"), details.get("hint_lon"))
            guess = to_position(details.get("guess_lat"), details.get("guess_lon"))
            dispatcher.post(
                photo,
                hour,
                details["priority"],
                details.get("text", ""),
                hint,
                position,
                guess=guess and Estimate(*guess, p_within=details["guess_confidence"]),
                duplicate_of=details.get("duplicate_of"),
            )
            # Format 1 has no `known`, and its positions are never published. `post` places a duplicate's original.
            if position and not details.get("known", True) and details.get("duplicate_of") is None:
                dispatcher.place(photo, position, hour)
        case "pin" if position:
            if dispatcher.photos_by_id[photo].is_open:  # It is closed if the policy has just released this pin.
                uncertainty = (nan if details.get(name) is None else details[name] for name in PIN_UNCERTAINTY_FIELDS)
                dispatcher.release(photo, Estimate(*position, *uncertainty), hour)
        case "give_up":
            if dispatcher.photos_by_id[photo].is_open:
                dispatcher.give_up(photo, hour)
        case "withdraw":
            dispatcher.withdraw(photo, hour)
        case "join":
            dispatcher.join(volunteer, hour, details["home"])
            dispatcher.leave(volunteer, hour)  # A volunteer is offline until their first request.
        case "verify" if position:
            dispatcher.verify(photo, position, hour, audit=details["audit"])
        case "set_aside":
            dispatcher.set_aside(volunteer, hour, details["aside"])
        case "confirm":
            dispatcher.confirm(photo, hour)
        case "place" if position:
            if dispatcher.photos_by_id[photo].known:  # It corrects the position that volunteers are measured against.
                dispatcher.verify(photo, position, hour, audit=False)
            dispatcher.place(photo, position, hour)
        case "undo":
            dispatcher.undo(Task(photo, volunteer, attachment=position and Estimate(*position)), hour)
        case "reopen":
            dispatcher.reopen(photo, hour, keep_answers=details.get("keep_answers", False))
        case "split":
            dispatcher.split(photo, hour)
        case "priority":
            dispatcher.set_priority(photo, details["priority"], hour)
        case "guess" if position:
            dispatcher.set_guess(photo, Estimate(*position, p_within=details["confidence"]), hour)
        case _:
            raise InputError(f"Invalid journal event at hour {hour:g}: kind {kind!r:.60}, position {position}.")
    return None
