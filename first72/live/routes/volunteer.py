"""The calls of the volunteer's page.

These are plain Starlette routes that check the key themselves: FastAPI's dependencies cost 13 % of the throughput.
"""

import asyncio
import hmac
import re
from dataclasses import astuple
from math import ceil

from fastapi import HTTPException, Request, Response
from starlette.routing import Route

from first72.dispatch.dispatcher import Task
from first72.errors import InputError
from first72.files.points import parse_position
from first72.live import schemas
from first72.live.gazetteer import load_gazetteer
from first72.live.guards import authorize_request, hash_client_address, parse_body, parse_query
from first72.live.platform import get_attached_pin
from first72.live.routes.common import RETRY_AFTER_SECONDS, get_service, make_response
from first72.live.service import Service

MAX_VOLUNTEERS = 100_000
TOWN_NAME_PATTERN = re.compile(r"[^\d/]+\d{0,2}[^\d/]*")  # Any other text is meant as coordinates or a link.
PAGE_ROLES = ("join", "volunteer", "coordinator")


async def request_task(request: Request) -> Response:
    """Return the caller's current or next task, or status 204 with the reason why there is none."""
    volunteer, service = authorize_request(request, "volunteer").volunteer, get_service(request)
    if assignment := await service.run_transaction(lambda platform: platform.request_task(volunteer)):
        return await _make_task_response(service, *assignment)
    if service.platform.dispatcher.members_by_id[volunteer].is_set_aside:
        reason = "set-aside"
    else:
        reason = "finished" if service.platform.has_finished_drill(volunteer) else "waiting"
    retry_seconds = ceil(RETRY_AFTER_SECONDS / max(service.clock.speed, 1))
    return Response(None, 204, {"Retry-After": str(retry_seconds), "First72-Reason": reason})


async def submit_answer(request: Request) -> Response:
    """Record the click, "cannot place" or "irrelevant" in the body of `request` as the caller's answer."""
    volunteer = authorize_request(request, "volunteer").volunteer
    body = await parse_body(request, schemas.AnswerRequest)
    await get_service(request).run_transaction(
        lambda platform: platform.submit_answer(volunteer, body.task, body.position, body.irrelevant)
    )
    return make_response({})


async def undo_answer(request: Request) -> Response:
    """Delete the caller's answer to the task in the body of `request`, and return that task."""
    volunteer, service = authorize_request(request, "volunteer").volunteer, get_service(request)
    body = await parse_body(request, schemas.TaskRequest)
    task = await service.run_transaction(lambda platform: platform.undo_answer(volunteer, body.task))
    return await _make_task_response(service, body.task, task)


async def skip_task(request: Request) -> Response:
    """Release the caller from the task in the body of `request`, without an answer."""
    volunteer = authorize_request(request, "volunteer").volunteer
    body = await parse_body(request, schemas.TaskRequest)
    request.app.state.guard.skips.record_call(volunteer)
    await get_service(request).run_transaction(lambda platform: platform.skip_task(volunteer, body.task))
    return make_response({})


async def register_volunteer(request: Request) -> Response:
    """Register the volunteer in the body of `request`, and return their token."""
    authorize_request(request, "join")
    body, service = await parse_body(request, schemas.JoinRequest), get_service(request)
    request.app.state.guard.joins.record_call(hash_client_address(request))
    if len(service.platform.volunteer_names) >= MAX_VOLUNTEERS:
        raise HTTPException(429, f"An activation has a limit of {MAX_VOLUNTEERS:,} volunteers.")
    _, token = await service.run_transaction(lambda platform: platform.register_volunteer(body.name, body.home))
    return make_response({"token": token})


async def get_map_settings(request: Request) -> Response:
    """Return the tile source, the area to show, the area of plausible answers, the radius and `is_rehearsal`."""
    authorize_request(request, *PAGE_ROLES)
    load_gazetteer()  # in the background, so that it is ready for this page's first search
    platform = get_service(request).get_committed_platform()
    plausible_area = platform.get_plausible_area()
    return make_response(
        {
            "tiles": request.app.state.tiles._asdict(),
            "area": astuple(platform.get_map_area()),
            "plausible_area": plausible_area and astuple(plausible_area),
            "radius_km": platform.board.radius_km,
            "is_rehearsal": platform.journal.settings["is_rehearsal"],
        }
    )


async def search_map(request: Request) -> Response:
    """Return the position or the towns that the query parameter `q` gives. Raise InputError if it gives neither."""
    authorize_request(request, *PAGE_ROLES)
    text = parse_query(request, schemas.SearchQuery).q.strip()
    try:
        return make_response({"position": parse_position(text), "towns": []})
    except InputError as error:
        refusal = str(error)
    if TOWN_NAME_PATTERN.fullmatch(text):
        gazetteer = await asyncio.wrap_future(load_gazetteer())
        if towns := gazetteer.search_towns(text, get_service(request).platform.get_plausible_area()):
            return make_response({"position": None, "towns": towns})
        refusal = f"No town of 500 people or more is called {text!r:.60}. Try a larger one nearby, or coordinates."
    raise InputError(refusal)


async def _make_task_response(service: Service, task_number: int, task: Task) -> Response:
    """Return `task` as its volunteer sees it, which reveals neither a known photo nor a model's guess."""
    platform, photo_id, towns = service.platform, task.photo, []
    photo = platform.get_photo(photo_id)  # A merge may have added a caption or a hint since the assignment.
    if platform.catalogue.id_series.could_reveal_known_photo:
        secret = service.journal.settings["keys"]["coordinator"]
        photo_id = hmac.digest(secret.encode(), photo_id.encode(), "sha256")[:8].hex()
    if photo.text and not photo.hint:
        gazetteer = await asyncio.wrap_future(load_gazetteer())
        towns = gazetteer.find_towns_in_caption(photo.text, platform.get_plausible_area())
    content = {"image": platform.get_image_url(task.photo), "text": photo.text, "hint": photo.hint, "towns": towns}
    return make_response({"task": task_number, "photo": photo_id, "pin": get_attached_pin(task), **content})


ROUTES = (
    Route("/api/task", request_task, methods=["POST"]),
    Route("/api/answer", submit_answer, methods=["POST"]),
    Route("/api/undo", undo_answer, methods=["POST"]),
    Route("/api/skip", skip_task, methods=["POST"]),
    Route("/api/join", register_volunteer, methods=["POST"]),
    Route("/api/map", get_map_settings),
    Route("/api/search", search_map),
)
