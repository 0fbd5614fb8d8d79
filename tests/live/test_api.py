import csv
import json
import zipfile
from base64 import b64encode
from io import BytesIO, StringIO

import pytest
from hypothesis import given
from hypothesis import strategies as st

import first72
from first72.files.activation import read_activation
from first72.live.app import make_app
from first72.live.guards import HTTPException, RateLimiter
from first72.live.routes import coordinator, responder, volunteer
from tests.live.conftest import TIRANA

# Listed explicitly, so that a new or changed route fails this test until its roles are declared here.
ALLOWED_ROLES = {
    "POST join": "join",
    **dict.fromkeys(["GET map", "GET search"], "join volunteer coordinator"),
    **dict.fromkeys(["POST task", "POST answer", "POST skip", "POST undo"], "volunteer"),
    "GET images/{name}": "volunteer read coordinator",
    **dict.fromkeys(["GET pins.geojson", "GET estimates.geojson", "GET audit"], "read coordinator"),
    **{f"POST {path}": "coordinator" for path in ("photos", "upload", "verify", "withdraw", "set-aside")},
    **{f"POST {path}": "coordinator" for path in ("reopen", "split", "priority", "guess", "download-link")},
    **{f"GET {path}": "coordinator" for path in ("status", "keys", "volunteers", "forecast", "photo")},
    **{f"GET {path}": "coordinator" for path in ("photos", "imports", "answers.csv", "everything.zip")},
    "POST end-drill": "coordinator",
}


def test_every_route_refuses_every_wrong_key(serve):
    site = serve()
    keys = site.keys | {"volunteer": site.register_volunteer()}
    routes = [*volunteer.ROUTES, *responder.ROUTES, *coordinator.router.routes]
    calls = {f"{method} {route.path.removeprefix('/api/')}" for route in routes for method in route.methods - {"HEAD"}}
    assert calls == set(ALLOWED_ROLES)
    paths = {route.path for route in make_app(site.service, None).routes if hasattr(route, "path")}
    keyless_paths = {"/", "/coordinator", "/leaflet", "/pages", "/api/downloads/{ticket}"}
    assert paths - {route.path for route in routes} == keyless_paths
    feed_statuses = [
        site.head("/api/pins.geojson", headers={"Authorization": f"Bearer {keys[role]}"}).status_code
        for role in ("read", "join")
    ]
    assert feed_statuses == [200, 403]
    invalid_headers = ["", "Bearer", "Bearer wrong", f"Basic {keys['coordinator']}", f"Bearer {keys['read'][:-1]}"]
    invalid_headers += [f"Basic {b64encode(f'x:{keys[role]}'.encode()).decode()}" for role in keys if role != "read"]
    for call, roles in ALLOWED_ROLES.items():
        method, path = call.split()
        expected = dict.fromkeys(invalid_headers, 401) | {
            f"Bearer {keys[role]}": 403 for role in keys if role not in roles
        }
        for header, status in expected.items():
            response = site.client.request(method, f"/api/{path}", content="{", headers={"Authorization": header})
            assert response.status_code == status, (call, header)
        assert site.client.request(method, f"/api/{path}?key={keys['coordinator']}").status_code == 401


def test_a_task_is_given_again_until_it_is_answered_and_an_answer_counts_once(serve):
    site = serve()
    token = site.register_volunteer(name="Ana", home=[41.3, 19.8])
    idle = site.call_api(token, "task", {})
    assert (idle.status_code, idle.headers["Retry-After"]) == (204, "5")
    site.add_photos(
        {"photo": 7, "image": "https://example.org/7.jpg", "text": "A bridge", "hint_lat": 41, "hint_lon": 19}
    )
    task = site.request_task(token)
    shown = {"photo": "7", "image": "https://example.org/7.jpg", "text": "A bridge", "hint": [41, 19], "pin": None}
    assert task == site.request_task(token) == {"task": 1, "towns": [], **shown}
    clicks = (TIRANA, TIRANA, {"lat": 1, "lon": 2}, {"cannot_place": True})
    statuses = [site.call_api(token, "answer", {"task": 1, **click}).status_code for click in clicks]
    assert statuses == [200, 200, 409, 409]
    assert [site.get_status()[name] for name in ("answers", "pins", "backlog", "online")] == [1, 1, 0, 1]
    assert site.get_pins()["7"]["lat"] == pytest.approx(TIRANA["lat"])
    assert site.call_api(site.register_volunteer(), "answer", {"task": 1, **TIRANA}).status_code == 403
    assert site.call_api(token, "answer", {"task": 2, **TIRANA}).status_code == 403


def test_a_late_answer_is_kept_and_changes_no_pin(serve):
    site = serve()
    site.add_photos("a")
    slow_token = site.register_volunteer()
    task = site.request_task(slow_token)
    site.set_hour(2)
    site.complete_task(site.register_volunteer())
    pins = site.get_pins()
    assert site.get_status()["online"] == 1
    site.fetch_json(slow_token, "answer", {"task": task["task"], "lat": 40, "lon": 20})
    assert site.get_pins() == pins
    late = read_activation(site.directory).answers.iloc[1]
    assert (late["lat"], late["end_hour"] - late["start_hour"]) == (40, pytest.approx(2, abs=0.01))


def test_a_skipped_photo_is_no_answer(serve):
    site = serve()
    site.add_photos("a", "b")
    token = site.register_volunteer()
    site.fetch_json(token, "skip", {"task": site.request_task(token)["task"]})
    assert (site.request_task(token)["photo"], site.get_status()["answers"]) == ("b", 0)


def test_a_policy_can_show_a_pin_to_confirm_even_after_a_restart(serve):
    site = serve("find-verify")
    site.add_photos("a")
    site.complete_task(site.register_volunteer())
    token = site.register_volunteer()
    task = site.request_task(token)
    assert task["pin"] == pytest.approx(list(TIRANA.values()))
    assert serve("find-verify").request_task(token) == task


def test_bad_bodies_are_refused_and_change_nothing(serve):
    site = serve()
    site.add_photos({"photo": "a", "image": "https://example.org/a.jpg"})
    token = site.register_volunteer()
    site.request_task(token)
    clicks = [{}, {"lat": 1}, {"lat": 91, "lon": 0}, {"lat": 0, "lon": 181}, {"lat": True, "lon": 1}]
    clicks += [{"lat": float("nan"), "lon": 1}, {"cannot_place": False}, {"cannot_place": True, **TIRANA}]
    clicks += [{"irrelevant": True, **TIRANA}, {"irrelevant": True, "cannot_place": True}]
    photos = [{"lat": 1}, {"hint_lon": 1}, {"priority": -1}, {"latitude": 1}, {"text": "x" * 5001}, {"photo": ""}]
    photos += [{"photo": "b\0"}, {"duplicate_of": "nobody"}, {"guess_lat": 1}]
    photos += [{"image": image} for image in ("notes.txt", "javascript:void(0)")]
    photos += [{"photo": "a", "image": "https://example.org/another.jpg"}]
    invalid_calls = [(token, "answer", {"task": 1, **click}) for click in clicks]
    invalid_calls += [("coordinator", "photos", [{"photo": "good"}, {"photo": "b", **photo}]) for photo in photos]
    invalid_calls += [("join", "join", body) for body in ([], {"name": "x" * 101}, {"home": [1]}, {"home": [1, 2, 0]})]
    invalid_calls += [
        ("coordinator", "verify", {"photo": "nobody", **TIRANA}),
        ("coordinator", "withdraw", {"photo": "nobody"}),
    ]
    invalid_calls += [("coordinator", "set-aside", {"volunteer": 9}), ("join", "join", {"name": "\ud800"})]
    for key, path, body in invalid_calls:
        response = site.call_api(key, path, content=json.dumps(body))
        assert response.status_code == 422, body
    assert [site.get_status()[name] for name in ("photos", "answers", "volunteers")] == [1, 0, 1]


def test_no_body_is_a_server_error(serve):
    site = serve()
    site.add_photos("a")
    token = site.register_volunteer()
    site.request_task(token)
    values = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.lists(st.floats(), max_size=3)
    names = st.sampled_from(["task", "photo", "lat", "lon", "name", "home", "volunteer", "priority", "text"])

    @given(st.dictionaries(names, values, max_size=3))
    def check_statuses(body):
        calls = [("join", "join"), (token, "answer"), ("coordinator", "verify"), ("coordinator", "set-aside")]
        responses = [site.call_api(key, path, content=json.dumps(body)) for key, path in calls]
        responses.append(site.call_api("coordinator", "photos", content=json.dumps([{"photo": "b"} | body])))
        assert {response.status_code for response in responses} <= {200, 403, 409, 422}

    check_statuses()


def test_oversized_bodies_and_excessive_skips_are_rejected(serve):
    site = serve()
    assert site.call_api("join", "join", content=b" " * 20_000).status_code == 413
    assert site.call_api("join", "join", content=iter([b" " * 10_000] * 3)).status_code == 413  # of no declared length
    assert site.call_api("coordinator", "photos", [{"photo": n} for n in range(10_001)]).status_code == 413
    assert site.call_api("coordinator", "upload?name=a.jpg", content=bytes(50 * 2**20 + 1)).status_code == 413
    site.add_photos(*range(40))
    token, other = site.register_volunteer(), site.register_volunteer()
    responses = [site.call_api(token, "skip", {"task": site.request_task(token)["task"]}) for _ in range(35)]
    assert [response.status_code for response in responses[28:]] == [200] * 2 + [429] * 5
    assert int(responses[-1].headers["Retry-After"]) >= 1
    site.fetch_json(other, "skip", {"task": site.request_task(other)["task"]})


def test_rate_limits_apply_per_caller(serve, monkeypatch):
    site = serve()
    monkeypatch.setattr("first72.live.guards.time", clock := type("Stopped", (), {"monotonic": lambda: 1000.0}))
    recorded_calls = []
    monkeypatch.setattr(
        RateLimiter,
        "record_call",
        lambda *call, record_call=RateLimiter.record_call: recorded_calls.append(call) or record_call(*call),
    )
    token = site.register_volunteer()
    site.request_task(token)
    (requests, join_caller), (joins, address), (_, caller_number) = recorded_calls
    for limiter, caller, call_count in (
        (requests, join_caller, 2998),
        (joins, address, 2998),
        (requests, caller_number, 2998),
    ):
        for _ in range(call_count):
            limiter.record_call(caller)
    with pytest.raises(HTTPException):
        for _ in range(3):
            requests.record_call(caller_number)
    assert site.call_api(token, "task", {}).status_code == 429
    assert site.request_task(site.register_volunteer()) is None
    assert site.call_api("join", "join", {}).status_code == 429
    clock.monotonic = lambda: 1001.0
    assert site.request_task(token) is site.request_task(site.register_volunteer()) is None


def test_a_coordinator_confirms_moves_and_withdraws_pins(serve):
    site = serve()
    site.add_photos("kept", "moved", "gone", "reported", "open")
    token = site.register_volunteer()
    for _ in range(4):
        site.complete_task(token)
    released, cursor = site.get_pins(), site.fetch_json("coordinator", "status?pins=")["pin_changes"]["cursor"]
    site.fetch_json("coordinator", "verify", {name: released["kept"][name] for name in ("photo", "lat", "lon")})
    site.fetch_json("coordinator", "verify", {"photo": "moved", "lat": 41.5, "lon": 19.5, "audit": False})
    site.fetch_json("coordinator", "verify", {"photo": "reported", "lat": 41.328, "lon": 19.819})
    for photo in ("gone", "open", "open"):
        site.fetch_json("coordinator", "withdraw", {"photo": photo})
    pins = site.get_pins()
    assert {photo: (pin["status"], pin["lat"]) for photo, pin in pins.items()} == {
        "kept": ("confirmed", released["kept"]["lat"]),
        "moved": ("verified", 41.5),
        "reported": ("verified", 41.328),
    }
    markers = {photo: [round(pin["lat"], 4), round(pin["lon"], 4), pin["status"]] for photo, pin in pins.items()}
    assert site.fetch_json("coordinator", f"status?pins={cursor}")["pin_changes"]["markers"] == markers | {"gone": None}
    assert site.request_task(token) is None
    # Only the responder's report is an unbiased sample, and only it is a truth to calibrate on.
    assert site.get_status()["precision"]["checked_pins"] == 1
    activation = read_activation(site.directory)
    assert activation.truth["photo"].tolist() == ["reported"]
    assert activation.pins["lat"].tolist() == [pin["lat"] for pin in released.values()]
    assert serve().get_pins() == pins


def test_a_set_aside_volunteer_gets_no_task_and_is_not_exported(serve):
    site = serve("locked")
    site.add_photos("a", "b")
    spammer, other = site.register_volunteer(name="Spammer"), site.register_volunteer()
    site.complete_task(spammer), site.complete_task(other)
    site.fetch_json("coordinator", "set-aside", {"volunteer": 1})
    site = serve("locked")
    assert site.request_task(spammer) is None
    assert [row["volunteer"] for row in csv.DictReader(StringIO(site.call_api("coordinator", "answers.csv").text))] == [
        "2"
    ]
    assert {row["name"]: row["set_aside"] for row in site.fetch_json("coordinator", "volunteers")} == {
        "Spammer": True,
        "": False,
    }
    site.fetch_json("coordinator", "set-aside", {"volunteer": 1, "aside": False})
    assert site.request_task(spammer)["photo"] == "b"


def test_downloads_are_read_by_the_commands_and_hold_no_key_or_formula(serve, tmp_path):
    site = serve()
    site.add_photos({"photo": "=1+1", "text": "@SUM(A1)"}, {"photo": "known", **TIRANA})
    token = site.register_volunteer(name=" =cmd()")
    site.complete_task(token), site.complete_task(token)
    archive = zipfile.ZipFile(BytesIO(site.call_api("coordinator", "everything.zip").content))
    archive.extractall(tmp_path)
    assert archive.read("answers.csv") == site.call_api("coordinator", "answers.csv").content
    for name in archive.namelist():
        text = archive.read(name).decode()
        assert not any(key in text for key in (token, *site.keys.values()))
        if name.endswith(".csv"):
            assert not any(cell.lstrip().startswith(("=", "@")) for row in csv.reader(StringIO(text)) for cell in row)
    consensus = first72.consensus(tmp_path / "answers.csv", truth=tmp_path / "truth.csv")
    assert set(consensus.locations["photo"]) == {"=1+1", "known"}
    run = first72.simulate(first72.load_scenario("hurricane", {"photos.count": 30}), "locked")
    assert list(site.get_pins()) == ["=1+1"]
    assert list(site.get_pins()["=1+1"]) == [*run.pins, "status", "time", "text", "priority", "image", "duplicates"]
    assert archive.read("answers.csv").decode().splitlines()[0].split(",") == list(run.answers)


def test_pages_send_security_headers_and_expose_no_other_file(serve):
    site = serve()
    for path in ("/", "/coordinator"):
        headers = site.client.get(path).headers
        assert headers["Referrer-Policy"] == "origin"
        assert "default-src 'self'" in headers["Content-Security-Policy"]
    for path in ("/journal.sqlite", "/pages/%2e%2e/api.py", "/leaflet/%2e%2e/__init__.py", "/docs"):
        assert site.client.get(path).status_code == 404
