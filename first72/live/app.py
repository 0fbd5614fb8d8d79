"""The ASGI application: API routers, static pages and the mapping from exceptions to HTTP statuses."""

import asyncio
import mimetypes
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import ValidationError
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import ClientDisconnect
from xstatic.pkg import leaflet

from first72.errors import AgentError, InputError
from first72.live.dashboard import Dashboard
from first72.live.guards import AccessControl
from first72.live.platform import ConflictError, NotAssignedError
from first72.live.routes import coordinator, responder, volunteer
from first72.live.routes.common import PRIVATE_HEADERS, RETRY_AFTER_SECONDS
from first72.live.schemas import format_validation_error
from first72.live.service import CommitError, Service, logger

PAGES_DIRECTORY = Path(__file__).parent / "pages"
# The host's own table may be wrong, as some Windows registries are, and browsers then refuse the file.
STATIC_MEDIA_TYPES = frozendict({".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"})
# Keys are in the URL fragment, which browsers never send. Tile servers require a Referer, and get only the origin.
PAGE_HEADERS = PRIVATE_HEADERS | {
    "Referrer-Policy": "origin",
    "Content-Security-Policy": "default-src 'self'; img-src * blob: data:; base-uri 'none'; frame-ancestors 'none'",
}
CLIENT_ERRORS = (ValidationError, InputError, ClientDisconnect, NotAssignedError, ConflictError)


class TileSource(NamedTuple):
    """The URL template of the map tiles, and their attribution; None credits OpenStreetMap."""

    url: str
    credit: str | None = None


class RevalidatedFiles(StaticFiles):
    """Static files that a browser revalidates, so that it never mixes the modules of two releases."""

    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers["Cache-Control"] = "no-cache"
        return response


def make_app(service: Service, tiles: TileSource) -> FastAPI:
    """Return the application that serves `service`, with maps drawn from `tiles`."""
    # Telemetry would record network addresses, and checking whether it is configured costs 4 % of each request.
    app = FastAPI(
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        openapi_url=None,
        lifespan=_run_clock_task,
        routes=[*volunteer.ROUTES, *responder.ROUTES],
    )
    app.state.service, app.state.tiles, app.state.worker_lock = service, tiles, asyncio.Lock()
    app.state.guard, app.state.dashboard = AccessControl(service), Dashboard(service)
    app.state.feed_snapshots = {}
    app.include_router(coordinator.router)
    app.add_route("/api/downloads/{ticket}", coordinator.follow_download_link)
    for error_type in (*CLIENT_ERRORS, AgentError, CommitError, OSError):
        app.add_exception_handler(error_type, _handle_error)
    app.add_route("/", lambda request: _read_page("volunteer.html"))
    app.add_route("/coordinator", lambda request: _read_page("coordinator.html"))
    for suffix, media_type in STATIC_MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    app.mount("/leaflet", GZipMiddleware(RevalidatedFiles(directory=leaflet.BASE_DIR)))
    app.mount("/pages", GZipMiddleware(RevalidatedFiles(directory=PAGES_DIRECTORY)))
    return app


@asynccontextmanager
async def _run_clock_task(app: FastAPI) -> AsyncIterator[None]:
    """Advance the clock of `app`'s service in a background task for the duration of the context."""
    clock_task = asyncio.create_task(app.state.service.run_clock_loop())
    yield
    clock_task.cancel()


def _read_page(file_name: str) -> Response:
    return Response((PAGES_DIRECTORY / file_name).read_bytes(), 200, PAGE_HEADERS, "text/html")


async def _handle_error(request: Request, error: Exception) -> Response:
    """Return the JSON error response for the `error` that `request` raised."""
    match error:
        case ValidationError():
            return JSONResponse({"detail": format_validation_error(error)}, 422)
        case AgentError():
            logger.error(f"Error: {error}")
            return JSONResponse({"detail": "The policy failed."}, 500)
        case InputError() | ClientDisconnect():
            return JSONResponse({"detail": str(error)}, 422)
        case NotAssignedError():
            return JSONResponse({"detail": str(error)}, 403)
        case ConflictError():
            return JSONResponse({"detail": str(error)}, 409)
    return JSONResponse({"detail": str(CommitError())}, 503, {"Retry-After": str(RETRY_AFTER_SECONDS)})
