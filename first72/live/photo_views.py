"""The coordinator's views of photos: a page of the list, and one photo with its history."""

import json
from collections.abc import Iterable
from itertools import islice
from typing import Any

from first72.live.clock import format_clock_time
from first72.live.photo_index import OPEN_STATUSES, STATUSES
from first72.live.schemas import PhotoListQuery
from first72.live.state import ActivationState, get_uncertainty

EVENT_DESCRIPTIONS = frozendict(
    photo="{photo} was posted.",
    answer="{name} marked a position.",
    undo="{name} took their answer back.",
    pin="A pin was released.",
    give_up="It was given up.",
    place="It was placed.",
    verify="Its true position was reported.",
    confirm="Its pin was confirmed.",
    withdraw="It was withdrawn.",
    reopen="It went back to the volunteers.",
    split="{photo} was split from its original.",
    priority="Its priority was set to {priority:g}.",
    guess="A model guessed its position, with confidence {confidence:g}.",
)


def list_photos(state: ActivationState, query: PhotoListQuery) -> dict[str, Any]:
    """Return the page of photos that `query` selects, newest first, and the offset of the next page or None."""
    statuses = OPEN_STATUSES if query.status == "open" else (query.status,) if query.status else STATUSES
    among = None
    if query.volunteer:
        among = [state.get_photo(photo_id).index for photo_id in state.get_answered_ids(query.volunteer)]
    stop = query.offset + query.limit
    indexes = [*islice(state.photo_index.find_photos(statuses, query.q, among), query.offset, stop + 1)]
    rows = [make_row(state, state.dispatcher.photo_ids[index]) for index in indexes[: query.limit]]
    return {"photos": rows, "next": stop if len(indexes) > query.limit else None}


def make_row(state: ActivationState, photo_id: str) -> dict[str, Any]:
    """Return the entry of `photo_id` in a list."""
    photo, groups = state.get_photo(photo_id), state.dispatcher.groups
    original = groups.get_original(photo)
    return {
        "photo": photo_id,
        "status": state.photo_index.get_status(photo.index),
        "text": photo.text,
        "priority": photo.priority,
        "time": format_clock_time(state.journal.settings, photo.hour),
        "answers": len(original.answers),
        "image": state.catalogue.get_image_url(photo_id),
        "thumbnail": state.catalogue.get_image_url(photo_id, "?size=thumbnail"),
        "duplicate_of": None if original is photo else state.dispatcher.photo_ids[original.index],
        "duplicate_count": len(groups.duplicates.get(photo, ())),
    }


def describe_photo(state: ActivationState, photo_id: str) -> dict[str, Any]:
    """Return the row of `photo_id`, with the positions and duplicates of its original."""
    original_id, *duplicate_ids = state.get_related_ids(photo_id)
    photo, estimate = state.get_photo(original_id), state.dispatcher.get_estimate(original_id)
    return make_row(state, photo_id) | {
        "clicks": photo.clicks,
        "hint": photo.hint,
        "known": photo.known,
        "guess": photo.guess and {"lat": photo.guess.lat, "lon": photo.guess.lon, "confidence": photo.guess.p_within},
        "estimate": estimate and {"lat": estimate.lat, "lon": estimate.lon, **get_uncertainty(estimate)},
        "pin": state.feed.by_photo.get(original_id),
        "duplicates": [make_row(state, duplicate_id) for duplicate_id in duplicate_ids],
    }


def describe_history(state: ActivationState, rows: Iterable[tuple[Any, ...]]) -> list[dict[str, Any]]:
    """Return an entry with a description for each of the journal's `rows`."""
    history = []
    for kind, hour, photo_id, volunteer, lat, lon, details_json in rows:
        details = json.loads(details_json or "{}")
        name = volunteer and (state.volunteer_names[volunteer - 1] or f"Volunteer {volunteer}")
        description = _select_description(kind, lat is not None, details).format_map(
            details | {"photo": photo_id, "name": name}
        )
        entry = {"hour": hour, "event": kind, "volunteer": volunteer, "name": name, "lat": lat, "lon": lon}
        history.append(entry | {"time": format_clock_time(state.journal.settings, hour), "description": description})
    return history


def _select_description(kind: str, has_position: bool, details: dict[str, Any]) -> str:
    """Return the format string that describes an event of `kind` with `details`."""
    match kind, details:
        case "answer", {"irrelevant": True}:
            return "{name} called it irrelevant."
        case "answer", _ if not has_position:
            return "{name} could not place it."
        case "photo", {"duplicate_of": _}:
            return "{photo} was posted, and merged into {duplicate_of}."
        case "photo", {"known": False} if has_position:
            return "{photo} was posted, and pinned at its GPS position."
        case "pin", {"is_sent": False}:
            return "The volunteers' position was recorded, to check their precision."
        case "reopen", {"reason": "set_aside"}:
            return "It went back to the volunteers, because one who answered was set aside or restored."
    return EVENT_DESCRIPTIONS[kind]
