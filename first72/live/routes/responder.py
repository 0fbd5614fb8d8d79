"""The calls that the read key opens: the feeds, the audit sample and the images."""

import asyncio
import re
import time
from dataclasses import dataclass, field

from fastapi import HTTPException, Request, Response
from starlette.routing import Route

from first72.live import schemas
from first72.live.feeds import Feed
from first72.live.guards import Caller, authorize_request, hash_client_address, parse_query
from first72.live.images import get_image_path
from first72.live.platform import NotAssignedError, Platform
from first72.live.routes.common import PRIVATE_HEADERS, get_service, make_response

READ_ROLES = ("read", "coordinator")
RANGE_PATTERN = re.compile(r"bytes=(\d{1,18})-(\d{0,18})")
# GDAL keeps a response for the life of its process unless Cache-Control is exactly this.
FEED_HEADERS = PRIVATE_HEADERS | {"Cache-Control": "no-cache", "Accept-Ranges": "bytes"}
SNAPSHOT_TIMEOUT_SECONDS = 60  # since its last use
SNAPSHOT_SHARING_SECONDS = 5  # since its creation: other readers at its address get it, if it is partly read


@dataclass
class FeedSnapshot:
    """The feed as it was when a client began to read it. GDAL reads by byte ranges, which must fit together."""

    body: bytes
    is_partly_read: bool = False
    creation_time: float = field(default_factory=time.monotonic)
    last_use_time: float = field(default_factory=time.monotonic)


async def get_pin_feed(request: Request) -> Response:
    authorize_request(request, *READ_ROLES)
    return await _serve_feed(request, get_service(request).get_committed_platform().feed)


async def get_estimate_feed(request: Request) -> Response:
    authorize_request(request, *READ_ROLES)
    return await _serve_feed(request, await request.app.state.dashboard.refresh_estimates())


async def list_audit_sample(request: Request) -> Response:
    authorize_request(request, *READ_ROLES)
    return make_response(request.app.state.dashboard.list_audit_sample())


async def get_image(request: Request) -> Response:
    """Return the stored image that the path of `request` names, in the `size` of its query."""
    caller, name = authorize_request(request, "volunteer", *READ_ROLES), request.path_params["name"]
    size, platform = parse_query(request, schemas.ImageQuery).size, get_service(request).platform
    photo_ids = platform.catalogue.photo_ids_by_file.get(name, [])
    if caller.role != "coordinator" and not any(_may_see_photo(platform, caller, photo_id) for photo_id in photo_ids):
        raise NotAssignedError(f"Your key does not open the image {name!r:.60}.")
    if not photo_ids:
        raise HTTPException(404, f"There is no image {name!r:.60}.")
    # FileResponse would send Last-Modified, and the oldest images may be those of the known photos.
    content = await asyncio.to_thread(get_image_path(platform.journal.directory, name, size).read_bytes)
    return Response(content, 200, PRIVATE_HEADERS, "image/jpeg")


def _may_see_photo(platform: Platform, caller: Caller, photo_id: str) -> bool:
    """Return whether `caller` is a volunteer who was assigned `photo_id`, or a reader of a feed that lists it."""
    original_id = platform.get_original_id(photo_id)
    if caller.volunteer:
        return platform.dispatcher.members_by_id[caller.volunteer].index in platform.get_photo(original_id).seen_by
    return original_id in platform.feed.by_photo or platform.dispatcher.get_estimate(original_id) is not None


async def _serve_feed(request: Request, feed: Feed) -> Response:
    """Return `feed` whole, or the byte range that `request` asks for from the snapshot of its last HEAD request."""
    origin, byte_range = str(request.base_url).rstrip("/"), RANGE_PATTERN.fullmatch(request.headers.get("range", ""))
    if request.method == "GET" and not byte_range:
        headers = FEED_HEADERS | {"ETag": feed.get_entity_tag(), "Cache-Control": "no-store"}
        if request.headers.get("if-none-match") == headers["ETag"]:
            return Response(None, 304, headers)
        return Response(await feed.encode_geojson(origin), 200, headers, "application/geo+json")

    snapshots, now = request.app.state.feed_snapshots, time.monotonic()
    for expired_key in [key for key, old in snapshots.items() if now > old.last_use_time + SNAPSHOT_TIMEOUT_SECONDS]:
        del snapshots[expired_key]
    snapshot = snapshots.get(key := (hash_client_address(request), request.url.path))
    is_shared = snapshot and snapshot.is_partly_read and now < snapshot.creation_time + SNAPSHOT_SHARING_SECONDS
    if snapshot is None or not (byte_range or is_shared):
        snapshot = snapshots[key] = FeedSnapshot(await feed.encode_geojson(origin))
    snapshot.last_use_time, size = now, len(snapshot.body)
    if not byte_range:
        return Response(None, 200, FEED_HEADERS | {"Content-Length": str(size)}, "application/geo+json")
    first, last = int(byte_range[1]), min(int(byte_range[2] or size), size - 1)
    if first > last:
        return Response(None, 416, FEED_HEADERS | {"Content-Range": f"bytes */{size}"})
    snapshot.is_partly_read = last < size - 1
    headers = FEED_HEADERS | {"Content-Range": f"bytes {first}-{last}/{size}"}
    return Response(snapshot.body[first : last + 1], 206, headers, "application/geo+json")


ROUTES = (
    Route("/api/images/{name}", get_image),
    Route("/api/pins.geojson", get_pin_feed),
    Route("/api/estimates.geojson", get_estimate_feed),
    Route("/api/audit", list_audit_sample),
)
