import zipfile
from datetime import UTC, datetime, timedelta
from io import BytesIO

import pandas as pd
import pyogrio
import pytest

from tests.live.conftest import TIRANA, make_image


@pytest.fixture
def album_site(serve, tmp_path):
    """Return a site with a known photo, and a pinned, an estimated and a waiting one."""
    for directory, names in {"known": ["gold"], "photos": ["a_estimated", "b_waiting", "c_tagged"]}.items():
        (tmp_path / directory).mkdir()
        for name in names:
            position = (41.3, 19.8) if name in ("gold", "c_tagged") else None
            (tmp_path / directory / f"{name}.jpg").write_bytes(make_image(sum(name.encode()), position))
    site = serve("locked,redundancy=2", photos=tmp_path / "photos", known_photos=tmp_path / "known")
    token = site.register_volunteer()
    site.complete_task(token), site.complete_task(token)
    return site


def test_the_read_key_opens_only_the_pictures_in_its_feeds(album_site):
    site, rows = album_site, album_site.fetch_json("coordinator", "photos")["photos"]
    assert {row["status"]: site.call_api("read", row["thumbnail"]).status_code for row in rows} == {
        "pinned": 200,
        "estimated": 200,
        "waiting": 403,
        "known": 403,
    }
    (pin,), (estimate,) = site.get_pins().values(), site.get_pins("estimates").values()
    assert (pin["status"], estimate["status"], estimate["photo"]) == ("geotagged", "unconfirmed", "a_estimated.jpg")
    assert estimate["radius90_km"] > 0 and estimate["lat"] == pytest.approx(TIRANA["lat"])
    for point in (pin, estimate):
        assert abs(datetime.fromisoformat(point["time"]) - datetime.now(UTC)) < timedelta(minutes=5)
        assert site.get(point["image"]).headers["WWW-Authenticate"].startswith("Basic")
        assert site.get(point["image"], auth=("", site.keys["read"])).content.startswith(b"\xff\xd8")
    site.send_command("withdraw", photo=estimate["photo"])
    assert (site.get_pins("estimates"), site.get(estimate["image"], auth=("", site.keys["read"])).status_code) == (
        {},
        403,
    )


def test_an_estimate_leaves_its_feed_when_it_becomes_a_pin(serve):
    site = serve("locked,redundancy=2")
    site.add_photos("a")
    site.complete_task(site.register_volunteer())
    headers = {"Authorization": f"Bearer {site.keys['read']}"}
    headers["If-None-Match"] = site.get("/api/estimates.geojson", headers=headers).headers["ETag"]
    assert site.get("/api/estimates.geojson", headers=headers).status_code == 304
    site.complete_task(site.register_volunteer())
    assert (site.get("/api/estimates.geojson", headers=headers).json()["features"], list(site.get_pins())) == (
        [],
        ["a"],
    )


def test_the_map_gets_only_the_estimates_that_changed_and_all_after_a_restart(serve):
    def fetch_changes(cursor):
        return site.fetch_json("coordinator", f"status?estimates={cursor}")["estimate_changes"]

    site, marker = serve("locked,redundancy=2"), [41.3275, 19.8189, "unconfirmed"]
    site.add_photos("a", "b")
    site.complete_task(token := site.register_volunteer())
    first = fetch_changes("")
    assert first["markers"] == {"a": marker}
    site.complete_task(token)
    second = fetch_changes(first["cursor"])
    assert second["markers"] == {"b": marker}
    site.send_command("withdraw", photo="a")
    assert fetch_changes(second["cursor"])["markers"] == {"a": None}
    site = serve("locked,redundancy=2")
    changes = fetch_changes(second["cursor"])
    assert (changes["is_complete"], changes["markers"]) == (True, {"b": marker})


def test_the_download_has_the_pictures_and_its_link_works_once(album_site):
    link = album_site.send_command("download-link")["url"]
    archive = zipfile.ZipFile(BytesIO(album_site.get(link).content))
    assert album_site.get(link).status_code == 403
    for table, row_count in {"photos.csv": 4, "pins.csv": 1, "estimates.csv": 1}.items():
        images = pd.read_csv(archive.open(table))["image"]
        assert [archive.read(image)[:2] for image in images] == [b"\xff\xd8"] * row_count


def test_gdal_reads_a_large_feed_and_sees_later_pins(serve, monkeypatch):
    monkeypatch.setenv("GDAL_HTTP_TIMEOUT", "30")
    site = serve()
    url = f"/vsicurl/{site.url.replace('//', f'//read:{site.keys["read"]}@')}/api/pins.geojson"
    for pin_count in (1500, 1501):
        site.add_photos(*({"photo": number, "known": False, **TIRANA} for number in range(pin_count)))
        assert len(pyogrio.raw.read(url)[2]) == pin_count


def test_byte_ranges_fit_together_while_the_feed_changes(serve):
    site = serve()
    site.add_photos({"photo": "a", "known": False, **TIRANA})
    site.headers["Authorization"] = f"Bearer {site.keys['read']}"
    size, expected = site.head("/api/pins.geojson").headers["Content-Length"], site.get("/api/pins.geojson").content
    parts = [site.get("/api/pins.geojson", headers={"Range": "bytes=0-99"}).content]
    site.send_command("withdraw", photo="a")
    parts.append(site.get("/api/pins.geojson", headers={"Range": "bytes=100-"}).content)
    assert (b"".join(parts), int(size), site.get_pins()) == (expected, len(expected), {})
    assert site.get("/api/pins.geojson", headers={"Range": f"bytes={size}-"}).status_code == 416
