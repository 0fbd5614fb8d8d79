"""Authorization, rate limits and body size limits."""

import time
from base64 import b64decode
from collections.abc import Hashable
from math import ceil
from typing import NamedTuple

from fastapi import HTTPException, Request
from pydantic import BaseModel

from first72.live.platform import hash_key
from first72.live.service import Service

MAX_BODY_BYTES = 2**14
MAX_CALLERS = 200_000  # tracked at once by each RateLimiter


class RateLimiter:
    """Allows each caller `burst` calls at once and then `per_second` (generic cell rate algorithm).

    `description` names the limited calls in the error message.
    """

    def __init__(self, description: str, burst: int, per_second: float) -> None:
        self._description, self._interval_seconds = description, 1 / per_second
        self._burst_seconds = (burst - 1) / per_second
        self._next_arrival_times: dict[Hashable, float] = {}

    def record_call(self, caller: Hashable) -> None:
        """Count one call by `caller`, or raise HTTP 429 if it exceeds the rate."""
        now = time.monotonic()
        arrival_time = max(self._next_arrival_times.get(caller, now), now)
        if (wait_seconds := ceil(arrival_time - now - self._burst_seconds)) > 0:
            message = f"Too many {self._description}. Retry in {wait_seconds} s."
            raise HTTPException(429, message, {"Retry-After": str(wait_seconds)})
        if len(self._next_arrival_times) > MAX_CALLERS:
            self._next_arrival_times.clear()
        self._next_arrival_times[caller] = arrival_time + self._interval_seconds


class AccessControl:
    """The roles and rate limiters of `service`."""

    def __init__(self, service: Service) -> None:
        speed = max(service.clock.speed, 1)
        self.role_by_key_hash = {hash_key(key): role for role, key in service.journal.settings["keys"].items()}
        self.ticket_expiry_times: dict[str, float] = {}  # by the hash of a download link's ticket
        # These exceed any human's rate, and let thousands of people behind one IP address join at once.
        self.requests = RateLimiter("requests", 3000, 100 * speed)
        self.joins = RateLimiter("people joining from one address", 3000, 2 * speed)
        self.skips = RateLimiter("photos skipped", 30, 0.1 * speed)


class Caller(NamedTuple):
    role: str
    volunteer: int = 0  # their number, if the role is volunteer


def authorize_request(request: Request, *roles: str) -> Caller:
    """Return who sent `request`. Raise HTTP 401, 403 or 429 for a bad key, a role not in `roles` or a high rate."""
    state = request.app.state
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        volunteer = state.service.platform.volunteer_by_token_hash.get(key_hash := hash_key(key.strip()), 0)
        role, challenge = "volunteer" if volunteer else state.guard.role_by_key_hash.get(key_hash), "Bearer"
    else:
        # Basic is for GIS clients and for image links. A browser resends it unasked, so it opens nothing but reads.
        is_reader = scheme.lower() == "basic" and state.guard.role_by_key_hash.get(_hash_password(key)) == "read"
        volunteer, role = 0, "read" if is_reader else None
        challenge = 'Basic realm="The read key is the password"' if "read" in roles else "Bearer"
    if role is None:
        raise HTTPException(401, "The key is missing or invalid.", {"WWW-Authenticate": challenge})
    if role not in roles:
        raise HTTPException(403, f"The {role} key is not authorized for this call.")
    if role != "coordinator":
        state.guard.requests.record_call(volunteer or (role, hash_client_address(request)))
    return Caller(role, volunteer)


def _hash_password(credentials: str) -> str:
    """Return the hash of the password in the HTTP Basic `credentials`, or an empty string if they are malformed."""
    try:
        return hash_key(b64decode(credentials).decode().partition(":")[2])
    except ValueError:
        return ""


def parse_query[Model: BaseModel](request: Request, model: type[Model]) -> Model:
    """Return the query parameters of `request`, validated as `model`."""
    return model.model_validate(dict(request.query_params))


async def parse_body[Model: BaseModel](request: Request, model: type[Model]) -> Model:
    """Return the JSON body of `request`, validated as `model`. An empty body is an empty object."""
    return model.model_validate_json(await read_body(request) or b"{}")


def hash_client_address(request: Request) -> int:
    """Return a hash of the client IP address of `request`, salted per process."""
    return hash(request.client and request.client.host)


async def read_body(request: Request, max_bytes: int = MAX_BODY_BYTES) -> bytes:
    """Return the body of `request`, or raise HTTP 413 as soon as it exceeds `max_bytes`."""
    body, declared_bytes = bytearray(), int(request.headers.get("content-length", 0))
    if declared_bytes <= max_bytes:
        async for chunk in request.stream():
            body += chunk
            if len(body) > max_bytes:
                break
    if max(declared_bytes, len(body)) > max_bytes:
        raise HTTPException(413, f"The body exceeds the limit of {max_bytes:,} bytes.")
    return bytes(body)
