"""Runs a service on a socket with uvicorn."""

import gc
import socket
import sys
from ipaddress import ip_address
lazy import resource

import uvicorn

from first72.errors import InputError
from first72.live.app import TileSource, make_app
from first72.live.service import Service

GIL_SWITCH_INTERVAL_SECONDS = 0.0005  # the longest that a download's thread holds the GIL while a request waits
KEEP_ALIVE_SECONDS = 120  # longer than most tasks, which spares a phone a new connection for each
MAX_OPEN_FILES = 10_240  # the maximum on macOS


def open_listener(host: str, port: int) -> tuple[socket.socket, str]:
    """Return a socket that listens on `host` and `port`, and its URL. Raise InputError if binding fails."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Try another --port or --host."
        ) from None
    # Nagle's algorithm would add 40 ms to each response.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address, port = listener.getsockname()[:2]
    url_host = socket.gethostname() if ip_address(address).is_unspecified else f"[{host}]" if ":" in host else host
    return listener, f"http://{url_host}:{port}"


def make_server(service: Service, tiles: TileSource) -> uvicorn.Server:
    """Return a server for `service` and `tiles`, with no access log, which would record IP addresses."""
    log_options = {"access_log": False, "log_level": "error", "log_config": None, "server_header": False}
    timeouts = {"timeout_keep_alive": KEEP_ALIVE_SECONDS, "timeout_graceful_shutdown": 3}
    return uvicorn.Server(uvicorn.Config(make_app(service, tiles), ws="none", **log_options, **timeouts))  # type: ignore[arg-type]


def tune_process() -> None:
    """Configure the GIL, the garbage collector and the open-file limit for low latency and many connections."""
    sys.setswitchinterval(GIL_SWITCH_INTERVAL_SECONDS)
    gc.freeze()  # Existing objects are long-lived, and scanning them would delay every response.
    if sys.platform != "win32":
        # Each connection is an open file, and systems start a process with as few as 256.
        soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        target_limit = MAX_OPEN_FILES if hard_limit == resource.RLIM_INFINITY else min(hard_limit, MAX_OPEN_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft_limit, target_limit), hard_limit))
