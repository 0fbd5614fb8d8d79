"""Helpers that every route uses.

No route declares a body parameter: FastAPI would read the whole body, at any size, before it checks the key.
"""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

from fastapi import Request, Response
from pydantic_core import to_json

from first72.live.service import Service

RETRY_AFTER_SECONDS = 5
PRIVATE_HEADERS = frozendict({"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"})


def get_service(request: Request) -> Service:
    return request.app.state.service


def make_response(content: Mapping[str, Any] | list[Any]) -> Response:
    """Return `content` as an uncacheable JSON response, bypassing FastAPI's slower `jsonable_encoder`."""
    return Response(to_json(content, inf_nan_mode="null"), 200, PRIVATE_HEADERS, "application/json")


async def run_in_thread[Result](request: Request, function: Callable[..., Result], *arguments: Any) -> Result:
    """Return `function(*arguments)`, run in a thread. One runs at a time, as each competes for the GIL."""
    async with request.app.state.worker_lock:
        return await asyncio.to_thread(function, *arguments)
