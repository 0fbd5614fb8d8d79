from contextlib import ExitStack
from io import BytesIO

import numpy as np
import pytest
from PIL import ExifTags, Image

from benchmarks.serving import serve_in_thread
from tests.browser import browser  # noqa: F401

TIRANA = {"lat": 41.3275, "lon": 19.8189}


class SiteClient:
    """A client of a served activation, with the most frequent calls of the tests."""

    def __init__(self, client):
        self.client = client

    def __getattr__(self, name):
        return getattr(self.client, name)

    def add_photos(self, *photos):
        return self.fetch_json(
            "coordinator", "photos", [photo if isinstance(photo, dict) else {"photo": photo} for photo in photos]
        )

    def register_volunteer(self, **body):
        return self.fetch_json("join", "join", body)["token"]

    def request_task(self, token):
        return self.fetch_json(token, "task", {})

    def complete_task(self, token, click=TIRANA):
        task = self.request_task(token)
        self.fetch_json(token, "answer", {"task": task["task"], **click})
        return task

    def get_status(self):
        return self.fetch_json("coordinator", "status")

    def send_command(self, path, **body):
        return self.fetch_json("coordinator", path, body)

    def list_photos(self, query=""):
        return {row["photo"]: row["status"] for row in self.fetch_json("coordinator", f"photos?{query}")["photos"]}

    def get_pins(self, feed="pins"):
        return {
            pin["properties"]["photo"]: pin["properties"]
            for pin in self.fetch_json("read", f"{feed}.geojson")["features"]
        }


@pytest.fixture
def serve(tmp_path):
    """Return a function that stops the previous server and starts one. By default one answer releases a pin."""
    with ExitStack() as exit_stack:

        def start_server(policy="locked,redundancy=1", directory=tmp_path / "served", **options):
            exit_stack.close()
            return SiteClient(exit_stack.enter_context(serve_in_thread(directory, policy=policy, **options)))

        start_server.stop = exit_stack.close
        yield start_server


def make_image(seed=0, position=None, size=(64, 48), image_format="JPEG", **options):
    """Return an encoded image of `size` with pixels drawn from `seed`, and a GPS tag if `position` is given."""
    image = Image.fromarray(np.random.default_rng(seed).integers(256, size=(6, 8, 3), dtype=np.uint8)).resize(size)
    exif = options.pop("exif", Image.Exif())
    if position:
        (lat, lon), tags = position, exif.get_ifd(ExifTags.IFD.GPSInfo)
        tags |= {1: "NS"[lat < 0], 3: "EW"[lon < 0]}
        tags |= {
            tag: (abs(angle) // 1, abs(angle) * 60 // 1 % 60, abs(angle) * 3600 % 60)
            for tag, angle in ((2, lat), (4, lon))
        }
    image.save(file := BytesIO(), image_format, exif=exif.tobytes(), **options)
    return file.getvalue()
