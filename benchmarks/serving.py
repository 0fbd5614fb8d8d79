"""For the live service's benchmark and tests: servers on this machine, and a crowd that plays over HTTP."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from threading import Event, Thread
from types import SimpleNamespace

import httpx
import pandas as pd
import uvicorn

from first72.geo import geodesic_km
from first72.live.app import TileSource
from first72.live.clock import ActivationClock
from first72.live.rehearsal import Rehearsal
from first72.live.server import make_server, open_listener
from first72.live.startup import open_service
from first72.sim.crowd import SimulatedCrowd
from first72.sim.world.draw import draw_world

TLS_CONTEXT = httpx.create_ssl_context()  # shared, because each takes 20 ms to load


@contextmanager
def serve_in_subprocess(directory, *options, **popen):
    """Run `first72 serve` on `directory` with `options` on a free loopback port. Yield its process, URL and keys."""
    command = [sys.executable, "-m", "first72", "serve", str(directory), "--port", "0", "--json", *map(str, options)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True, **popen) as process:
        try:
            yield SimpleNamespace(process=process, **json.loads(process.stdout.readline()))
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # with any forecast subprocess


class StoppableServer(uvicorn.Server):
    """Stops as soon as `stop_event` is set. uvicorn's own polling and grace period take 0.2 s, which most tests pay."""

    def __init__(self, config):
        super().__init__(config)
        self.stop_event = Event()

    async def main_loop(self):
        await self.on_tick(0)  # sets the Date header
        await asyncio.to_thread(self.stop_event.wait)

    async def shutdown(self, sockets=None):
        for server in self.servers:
            server.close()
            server.abort_clients()
        await self.lifespan.shutdown()


@contextmanager
def serve_in_thread(directory, tile_url="tiles/{z}/{x}/{y}.png", **options):
    """Serve `directory` in a thread and yield a client, whose `set_hour` freezes the clock for determinism."""
    service = open_service(directory, **options)
    server = StoppableServer(make_server(service, TileSource(tile_url)).config)
    listener, url = open_listener("127.0.0.1", 0)
    (thread := Thread(target=server.run, args=[[listener]])).start()
    try:
        with ApiClient(url, service.journal.settings["keys"]) as client:
            client.service, client.directory = service, directory
            client.set_hour = lambda hour: setattr(service, "clock", ActivationClock(hour, speed=1e-9))
            yield client
    finally:
        server.stop_event.set()
        thread.join()
        service.journal.close()


class ApiClient(httpx.Client):
    """An API client. The `key` of a call is a volunteer's token, or a role in `keys`."""

    def __init__(self, url, keys):
        super().__init__(base_url=url, timeout=60, trust_env=False, verify=TLS_CONTEXT)
        self.url, self.keys = url, keys

    def call_api(self, key, path, body=None, **options):
        """POST `body` to `path`, or GET it if there is no body. Return the response."""
        method = "GET" if body is None and "content" not in options else "POST"
        headers = {"Authorization": f"Bearer {self.keys.get(key, key)}"}
        return self.request(method, f"/api/{path.removeprefix('/api/')}", json=body, headers=headers, **options)

    def fetch_json(self, key, path, body=None, **options):
        """Make the same request as `call_api`, assert its success, and return its JSON or None."""
        response = self.call_api(key, path, body, **options)
        assert response.is_success, response.text
        return response.json() if response.content else None


class HttpPlatform:
    """The calls that a Rehearsal makes of a platform, as requests. A volunteer is their token."""

    volunteer_names = ()

    def __init__(self, client):
        self.call_api, self.advance_clock = client.fetch_json, client.set_hour

    @property
    def feed(self):
        features = self.call_api("read", "pins.geojson")["features"]
        return SimpleNamespace(changed_photo_ids=[feature["properties"]["photo"] for feature in features])

    def add_photos(self, photos):
        self.call_api("coordinator", "photos", [photo.model_dump() | {"text": photo.photo} for photo in photos])

    def register_volunteer(self, name, home):
        return [self.call_api("join", "join", {"name": name, "home": home})["token"]]

    def request_task(self, token):
        task = self.call_api(token, "task", {})
        return task and (task["task"], SimpleNamespace(photo=task["text"], attachment=None))

    def submit_answer(self, token, task, click):
        self.call_api(
            token, "answer", {"task": task} | ({"lat": click[0], "lon": click[1]} if click else {"cannot_place": True})
        )

    def skip_task(self, token, task):
        self.call_api(token, "skip", {"task": task})

    def verify_photo(self, photo, position, audit):
        self.call_api(
            "coordinator",
            "verify",
            {"photo": photo, "lat": position[0], "lon": position[1], "audit": audit, "force": True},
        )


def run_crowd(scenario, seed, platform):
    """Run the world of `scenario` and `seed` on `platform` to its last hour, and return that world."""
    world = draw_world(scenario, seed)
    Rehearsal(SimulatedCrowd(world, seed), platform, platform.add_photos, 0).run_until(world.hours)
    platform.advance_clock(world.hours)
    platform.add_photos([])  # Any write makes the server read its clock.
    return world


def score_pins(world, pins):
    """Return the count of right `pins` in `world`, and their precision."""
    photos = world.photos.iloc[pd.Index(world.photos["photo"].astype(str)).get_indexer(pins["photo"])]
    is_right = geodesic_km(pins["lat"], pins["lon"], photos["lat"], photos["lon"]) <= world.radius_km
    return is_right.sum(), is_right.mean()
