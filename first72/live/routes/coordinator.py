"""The calls of the coordinator's page. The router checks the key of each."""

import asyncio
import re
import secrets
import time
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field, RootModel

from first72.errors import InputError
from first72.files.activation import read_photo_events
from first72.live import exports, photo_views, schemas
from first72.live.guards import authorize_request, parse_body, parse_query, read_body
from first72.live.images import MAX_IMAGE_BYTES
from first72.live.photos import PhotoBatch, check_photos, read_photos
from first72.live.platform import Platform, hash_key
from first72.live.posting import add_guesses, post_batch
from first72.live.routes.common import PRIVATE_HEADERS, get_service, make_response, run_in_thread

MAX_PHOTO_LIST_BYTES = 2**24
DOWNLOAD_LINK_SECONDS = 60
JSON_TOKEN_PATTERN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[{\[,]')  # strings, and what starts an item
MAX_PHOTO_LIST_TOKENS = 3 * len(schemas.NewPhoto.model_fields) * schemas.MAX_PHOTOS_PER_REQUEST

PhotoList = RootModel[Annotated[list[schemas.NewPhoto], Field(fail_fast=True)]]


async def _require_coordinator(request: Request) -> None:
    authorize_request(request, "coordinator")


router = APIRouter(prefix="/api", dependencies=[Depends(_require_coordinator)])


@router.get("/status")
async def get_status(request: Request) -> Response:
    """Return the status, with the changed markers of each feed whose cursor is in the query of `request`."""
    query, dashboard = parse_query(request, schemas.StatusQuery), request.app.state.dashboard
    changes = {}
    if query.estimates is not None:
        changes["estimate_changes"] = (await dashboard.refresh_estimates()).list_changes(query.estimates)
    if query.pins is not None:
        changes["pin_changes"] = get_service(request).get_committed_platform().feed.list_changes(query.pins)
    return make_response(dashboard.get_status() | changes)


@router.post("/photos")
async def add_photos(request: Request) -> Response:
    """Post the photos listed in the body of `request`, and report what became of each."""
    body = await read_body(request, MAX_PHOTO_LIST_BYTES)
    # Parsing takes 80 times the size of a body of tiny items, so its tokens are counted first.
    has_excess_tokens = next(islice(JSON_TOKEN_PATTERN.finditer(body), MAX_PHOTO_LIST_TOKENS, None), None)
    if has_excess_tokens or len(photos := PhotoList.model_validate_json(body).root) > schemas.MAX_PHOTOS_PER_REQUEST:
        raise HTTPException(413, f"One request has a limit of {schemas.MAX_PHOTOS_PER_REQUEST:,} photos.")
    return await _post_batch(request, check_photos(photos, get_service(request).platform.scenario_area))


@router.post("/upload")
async def upload_photos(request: Request) -> Response:
    """Post the image or photo table in the body of `request`, whose file name is `name`, and report on it."""
    query, platform = parse_query(request, schemas.UploadQuery), get_service(request).platform
    name = query.name.replace("\\", "/").rpartition("/")[2].lstrip(". ")
    if not name.isprintable() or not 0 < len(name.encode()) <= 255:
        raise InputError(f"name must be a printable file name of 1 to 255 bytes, got {name!r:.60}.")
    content = await read_body(request, MAX_IMAGE_BYTES)
    with TemporaryDirectory() as temporary_directory:
        (path := Path(temporary_directory, name)).write_bytes(content)
        read_upload = partial(read_photos, area=platform.scenario_area, is_known=query.known)
        try:
            batch = await run_in_thread(
                request, read_upload, path, platform.journal.directory, platform.duplicate_index
            )
        except InputError as error:
            raise InputError(str(error).replace(str(path), name)) from None
    return await _post_batch(request, batch)


@router.get("/imports")
async def get_startup_report(request: Request) -> Response:
    return make_response({"report": get_service(request).startup_report})


@router.post("/verify")
async def verify_photo(request: Request) -> Response:
    """Record the position in the body of `request` as the truth for its photo, unless it is implausible."""
    body = await parse_body(request, schemas.VerifyRequest)

    def record_position(platform: Platform) -> None:
        if not body.force:
            platform.check_position(body.photo, (body.lat, body.lon))
        platform.verify_photo(body.photo, (body.lat, body.lon), body.audit, body.publish)

    return await _run_command(request, record_position)


@router.post("/withdraw")
async def withdraw_photo(request: Request) -> Response:
    body = await parse_body(request, schemas.PhotoRequest)
    return await _run_command(request, lambda platform: platform.withdraw_photo(body.photo))


@router.post("/reopen")
async def reopen_photo(request: Request) -> Response:
    body = await parse_body(request, schemas.PhotoRequest)
    return await _run_command(request, lambda platform: platform.reopen_photo(body.photo))


@router.post("/split")
async def split_photo(request: Request) -> Response:
    body = await parse_body(request, schemas.PhotoRequest)
    return await _run_command(request, lambda platform: platform.split_photo(body.photo))


@router.post("/priority")
async def set_priority(request: Request) -> Response:
    body = await parse_body(request, schemas.PriorityRequest)
    return await _run_command(request, lambda platform: platform.set_priority(body.photo, body.priority))


@router.post("/guess")
async def set_guess(request: Request) -> Response:
    body = await parse_body(request, schemas.GuessRequest)
    return await _run_command(
        request, lambda platform: platform.set_guess(body.photo, (body.lat, body.lon), body.confidence)
    )


@router.post("/set-aside")
async def set_volunteer_aside(request: Request) -> Response:
    body = await parse_body(request, schemas.SetAsideRequest)
    photo_ids = await get_service(request).run_transaction(
        lambda platform: platform.set_volunteer_aside(body.volunteer, body.aside)
    )
    return make_response({"reopened": photo_ids})


@router.post("/end-drill")
async def end_drill(request: Request) -> Response:
    return await _run_command(request, lambda platform: platform.journal.update_settings(is_real=True))


@router.get("/keys")
async def get_keys(request: Request) -> Response:
    """Return the join key and the read key."""
    keys = get_service(request).journal.settings["keys"]
    return make_response({"join_key": keys["join"], "read_key": keys["read"]})


@router.get("/volunteers")
async def list_volunteers(request: Request) -> Response:
    return make_response(request.app.state.dashboard.list_volunteers())


@router.get("/forecast")
async def get_forecast(request: Request) -> Response:
    return make_response(request.app.state.dashboard.get_forecast())


@router.get("/photos")
async def list_photos(request: Request) -> Response:
    query = parse_query(request, schemas.PhotoListQuery)
    return make_response(photo_views.list_photos(get_service(request).get_committed_platform(), query))


@router.get("/photo")
async def get_photo(request: Request, id: str = "") -> Response:
    """Return everything about the photo `id`, including the history of the photos that are merged with it."""
    platform = get_service(request).get_committed_platform()
    details, photo_ids = photo_views.describe_photo(platform, id), platform.get_related_ids(id)
    rows = await asyncio.to_thread(read_photo_events, platform.journal.directory, photo_ids)
    return make_response(details | {"history": photo_views.describe_history(platform, rows)})


@router.get("/answers.csv")
async def download_answers(request: Request) -> Response:
    platform = get_service(request).get_committed_platform()
    content = await run_in_thread(
        request, exports.export_answers, platform.journal.directory, platform.find_discarded_answers()
    )
    return Response(content, 200, PRIVATE_HEADERS, "text/csv")


@router.get("/everything.zip")
async def download_archive(request: Request) -> Response:
    estimates = [*(await request.app.state.dashboard.refresh_estimates()).by_photo.values()]
    platform = get_service(request).get_committed_platform()
    directory, pins = platform.journal.directory, [*platform.feed.by_photo.values()]
    image_names = [*platform.catalogue.photo_ids_by_file]
    tables = await run_in_thread(
        request, exports.encode_tables, directory, pins, estimates, platform.find_discarded_answers()
    )
    headers = PRIVATE_HEADERS | {"Content-Disposition": 'attachment; filename="everything.zip"'}
    return StreamingResponse(exports.stream_archive(tables, directory, image_names), 200, headers, "application/zip")


@router.post("/download-link")
async def create_download_link(request: Request) -> Response:
    """Return a single-use link to the archive, which a browser can save without holding it in memory."""
    ticket = secrets.token_urlsafe(16)
    request.app.state.guard.ticket_expiry_times[hash_key(ticket)] = time.monotonic() + DOWNLOAD_LINK_SECONDS
    return make_response({"url": f"/api/downloads/{ticket}"})


async def follow_download_link(request: Request) -> Response:
    """Return the archive if the path of `request` holds an unused ticket. This route takes no key."""
    if request.app.state.guard.ticket_expiry_times.pop(hash_key(request.path_params["ticket"]), 0) < time.monotonic():
        raise HTTPException(403, "This download link has expired or has been used.")
    return await download_archive(request)


async def _post_batch(request: Request, batch: PhotoBatch) -> Response:
    """Post `batch`, with the geotagger's guesses if there is one, and return the count of new photos and the report."""
    if geotagger := get_service(request).geotagger:
        await run_in_thread(request, add_guesses, batch, geotagger)

    def post_photos(platform: Platform) -> Response:
        photo_count, report = len(platform.board.photos), post_batch(platform, batch)
        return make_response({"added": len(platform.board.photos) - photo_count, "report": report})

    return await get_service(request).run_transaction(post_photos)


async def _run_command(request: Request, command: Callable[[Platform], None]) -> Response:
    await get_service(request).run_transaction(command)
    return make_response({})
