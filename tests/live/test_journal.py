import json
import os
import resource
import shutil
import socket
import sqlite3
import time
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import first72
from benchmarks.serving import ApiClient, serve_in_subprocess
from first72.errors import InputError
from first72.files.activation import read_activation
from first72.live.photo_views import make_row
from first72.live.platform import ConflictError, NotAssignedError, Platform
from first72.live.posting import post_photos
from first72.live.schemas import NewPhoto
from first72.live.startup import open_service
from tests.live.conftest import TIRANA, SiteClient

FORMAT_1 = Path(__file__).parent / "format_1"
COMMANDS = [
    *["answer"] * 6,
    *["post"] * 3,
    "repost",
    "undo",
    "set_aside",
    "verify",
    "priority",
    "withdraw",
    "reopen",
    "split",
]
FAULTY_POLICY_SOURCE = """
import first72
class Faulty(first72.Policy):
    def answered(self, photo, volunteer, board):
        raise ValueError("policy failure")
"""


def test_a_killed_server_has_lost_nothing_and_kept_no_secret_in_its_log(serve, tmp_path):
    directory, log = tmp_path / "served", tmp_path / "log"
    with (
        log.open("w") as errors,
        serve_in_subprocess(directory, "--policy", "locked,redundancy=1", stderr=errors) as server,
    ):
        assert server.url.startswith("http://127.0.0.1:")
        with pytest.raises(InputError, match="being served already"):
            serve()
        site = SiteClient(
            ApiClient(server.url, {role: getattr(server, f"{role}_key") for role in ("join", "read", "coordinator")})
        )
        with site.client:
            site.client.headers["X-Forwarded-For"] = "192.0.2.7"
            site.add_photos("a", "b", "c")
            token = site.register_volunteer()
            answered, pins, current_task = site.complete_task(token), site.get_pins(), site.request_task(token)
    stored = b"".join(file.read_bytes() for file in directory.iterdir())
    assert not any(secret.encode() in stored for secret in ("127.0.0.1", "192.0.2.7", token))
    assert not any(secret in log.read_text() for secret in ("127.0.0.1", "192.0.2.7", token, *site.keys.values()))
    restarted_site = serve("adaptive")
    restarted_site.fetch_json(token, "answer", {"task": answered["task"], **TIRANA})
    assert (
        restarted_site.keys,
        restarted_site.get_pins(),
        restarted_site.request_task(token),
        restarted_site.get_status()["answers"],
    ) == (site.keys, pins, current_task, 1)
    assert (directory / "journal.sqlite").stat().st_mode & 0o077 == 0


def test_invalid_options_are_reported_with_their_cause(cli):
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        options_by_message = {
            "Try another --port": ("--port", occupied_socket.getsockname()[1]),
            "--tiles needs": ("--tiles", "https://tiles.example.org"),
            "--speed must be": ("--speed", 0),
            "no such file": ("--photos", "missing.csv"),
            "Did you mean 'adaptive'": ("--policy", "adaptiv"),
        }
        for message, options in options_by_message.items():
            result = cli("serve", "directory", "--port", 0, *options)
            assert result.returncode == 2 and message in result.stderr


def test_a_full_disk_is_an_error_and_leaves_nothing_in_memory(serve):
    site = serve()
    site.add_photos("a", "b")
    token = site.register_volunteer()
    site.complete_task(token)
    answer, pins = {"task": site.request_task(token)["task"], **TIRANA}, site.get_pins()
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(
        resource.RLIMIT_FSIZE, ((site.directory / "journal.sqlite-wal").stat().st_size, original_limits[1])
    )
    try:
        assert [site.call_api(token, "answer", answer).status_code for _ in range(2)] == [503, 503]
        assert site.call_api("join", "join", {}).status_code == 503
        time.sleep(0.3)
        assert [site.get_status()[name] for name in ("answers", "volunteers", "can_write")] == [1, 1, False]
        assert site.get_pins() == pins
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)
    assert any(time.sleep(0.1) or site.call_api(token, "answer", answer).is_success for _ in range(100))
    assert (len(site.get_pins()), len(read_activation(site.directory).answers), len(serve().get_pins())) == (2, 2, 2)


def test_a_failing_policy_loses_no_answer_and_is_not_loaded_from_the_journal(serve, tmp_path):
    (tmp_path / "faulty.py").write_text(FAULTY_POLICY_SOURCE)
    site = serve(f"{tmp_path / 'faulty.py'}:Faulty")
    site.add_photos("a")
    token = site.register_volunteer()
    answer = {"task": site.request_task(token)["task"], **TIRANA}
    assert [site.call_api(token, "answer", answer).status_code for _ in range(2)] == [500, 200]
    with pytest.raises(InputError, match="your own code"):
        serve(None)
    assert list(serve().get_pins()) == ["a"]


def test_a_directory_of_format_1_resumes(serve, tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 20 * 365 * 86400)
    site = serve(None, shutil.copytree(FORMAT_1, tmp_path / "stored"))
    assert {photo: (pin["status"], round(pin["lat"], 3)) for photo, pin in site.get_pins().items()} == {
        "confirmed": ("confirmed", 41.328),
        "moved": ("verified", 41.5),
        "released": ("released", 41.328),
    }
    status = site.get_status()
    assert [status[name] for name in ("photos", "known", "answers", "volunteers", "backlog")] == [7, 1, 13, 3, 1]
    assert status["policy"] == "locked,redundancy=2"
    assert read_activation(site.directory).volunteers["set_aside"].tolist() == [False, False, True]
    image = site.fetch_json("coordinator", "photo?id=tagged.jpg")["image"]
    assert site.call_api("coordinator", image).content.startswith(b"\xff\xd8")
    assert site.complete_task(site.register_volunteer())["text"] == "Still open"


def test_opening_a_directory_of_format_1_publishes_nothing_and_migrates_it(serve, tmp_path):
    """The release 0.2.0 wrote the directory under `adaptive`, which withheld some pins, and served `pins.json`."""
    directory = shutil.copytree(FORMAT_1.with_name("format_1_adaptive"), tmp_path / "stored")
    expected, answers = json.loads((directory / "pins.json").read_text()), read_activation(directory).answers
    for policy in (None, "locked,redundancy=1"):
        site = serve(policy, directory)
        site.set_hour(500), site.add_photos()
        pins = site.get_pins()
        assert {photo: {name: pin[name] for name in expected[photo]} for photo, pin in pins.items()} == expected
        assert read_activation(directory).answers.equals(answers)
    with closing(sqlite3.connect(directory / "journal.sqlite")) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (2,)
    site.request_task(site.register_volunteer())
    assert len(site.get_pins()) > len(expected) and not {"0", "1", "20"} & set(site.get_pins())


def test_a_read_only_copy_is_read(tmp_path):
    expected, user_id = read_activation(FORMAT_1.copy(tmp_path / "writable")).answers, os.geteuid()
    with TemporaryDirectory() as public_directory:  # Permissions do not bind root, and only root enters `tmp_path`.
        directory = FORMAT_1.copy_into(public_directory)
        directory.parent.chmod(0o755), directory.chmod(0o555), (directory / "journal.sqlite").chmod(0o444)
        os.seteuid(user_id or 65534)
        try:
            assert read_activation(directory).answers.equals(expected)
        finally:
            os.seteuid(user_id)


def test_a_policy_that_assigns_nothing_closes_no_waiting_photo(serve):
    serve().add_photos("a")
    serve("machine")
    assert serve().list_photos() == {"a": "waiting"}


@settings(max_examples=10)
@given(
    st.sampled_from(["locked,redundancy=1", "locked,redundancy=2", "find-verify"]),
    st.lists(st.tuples(st.sampled_from(COMMANDS), st.integers(0, 5), st.integers(1, 3)), min_size=30, max_size=60),
)
def test_a_restart_changes_nothing_after_any_commands(policy, commands):
    def get_snapshot(platform):
        platform.commit_events()
        photo_ids = platform.dispatcher.photo_ids
        assert set(platform.feed.by_photo) == set(platform.dispatcher.pins["photo"])
        assert platform.answer_count == len(read_activation(directory).answers) == len(platform.dispatcher.answers)
        rows = [(make_row(platform, photo_id), sorted(platform.get_photo(photo_id).clicks)) for photo_id in photo_ids]
        return rows, platform.feed.by_photo, platform.urgent_unplaced_ids

    with TemporaryDirectory() as directory, closing((service := open_service(Path(directory), policy=policy)).journal):
        platform = service.platform
        for _ in range(3):
            platform.register_volunteer(None, None)
        for step, (command, number, volunteer) in enumerate(commands):
            platform.advance_clock(0.01 + step / 100)
            with suppress(InputError, ConflictError, NotAssignedError):
                run_command(platform, command, number, volunteer, step)
        assert get_snapshot(platform) == get_snapshot(Platform(service.journal))


def run_command(platform, command, number, volunteer, step):
    photo_ids, position = platform.dispatcher.photo_ids, (41 + number / 500, 19.0)
    photo_id = photo_ids[-number % len(photo_ids)] if photo_ids else "none"
    match command:
        case "post" | "repost":
            fields = {"lat": position[0], "lon": 19.0, "known": number == 5} if number > 3 else {}
            fields |= {"duplicate_of": photo_id} if command == "repost" else {}
            post_photos(platform, [NewPhoto(photo=f"p{step}", text=f"<{step}>", priority=volunteer, **fields)])
        case "answer" if assignment := platform.request_task(volunteer):
            platform.submit_answer(
                volunteer, assignment[0], position if number else None, irrelevant=not number and step % 2
            )
        case "undo":
            platform.undo_answer(volunteer, platform.last_answered_tasks.get(volunteer, 0))
        case "set_aside":
            platform.set_volunteer_aside(volunteer, number < 3)
        case "verify":
            platform.verify_photo(photo_id, position)
        case "priority":
            platform.set_priority(photo_id, number)
        case "withdraw" | "reopen" | "split":
            getattr(platform, f"{command}_photo")(photo_id)


def test_a_newer_or_a_foreign_journal_is_refused_untouched(serve, tmp_path):
    journal = serve().directory / "journal.sqlite"
    serve.stop()
    with closing(sqlite3.connect(journal)) as database:
        database.execute("PRAGMA user_version = 3")
    for content, message in ((journal.read_bytes(), "has format 3.*Upgrade"), (b"garbage" * 99, "not a database")):
        journal.write_bytes(content)
        for attempt in (serve, lambda: read_activation(journal.parent)):
            with pytest.raises(InputError, match=message):
                attempt()
        assert journal.read_bytes() == content


@pytest.mark.parametrize(("hours_down", "hour"), [(5, 5), (-5, 0), (9000, 168)])
def test_the_clock_runs_on_while_the_server_is_down(serve, monkeypatch, hours_down, hour):
    serve().add_photos("a")
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + hours_down * 3600)
    site = serve()
    assert site.get_status()["hour"] == pytest.approx(hour, abs=0.05)
    site.complete_task(site.register_volunteer())
    assert list(site.get_pins()) == ["a"]


@pytest.mark.parametrize(("hours_ago", "hour"), [(9, 9), (-3, 0), (1000, 0)])
def test_hour_0_is_the_scenarios_start_if_the_disaster_is_going_on(serve, hours_ago, hour):
    start = (datetime.now(UTC) - timedelta(hours=hours_ago)).isoformat(timespec="seconds")
    scenario = first72.load_scenario("hurricane", {"start": start, "photos.count": 10})
    assert serve(scenario=scenario).get_status()["hour"] == pytest.approx(hour, abs=0.05)


def test_the_activation_is_extended_after_its_last_hour(serve):
    site = serve("adaptive", scenario=first72.load_scenario("hurricane", {"hours": 2, "photos.count": 10}))
    site.set_hour(3)
    site.add_photos("a")
    site.complete_task(site.register_volunteer())
    assert [site.get_status()[name] for name in ("hours", "answers")] == [26, 1]
    assert serve("adaptive").get_status()["hours"] == 26


def test_options_that_conflict_with_the_stored_activation_are_rejected(serve, tmp_path):
    small_scenario = first72.load_scenario("hurricane", {"photos.count": 10})
    serve()
    with pytest.raises(InputError, match="real activation"):
        serve(scenario=small_scenario, rehearse=True)
    with pytest.raises(InputError, match="radius_km = 1"):
        serve(scenario=small_scenario.with_overrides({"radius_km": 5}))
    serve(directory=tmp_path / "rehearsal", scenario=small_scenario, rehearse=True)
    with pytest.raises(InputError, match="are simulated"):
        serve(directory=tmp_path / "rehearsal")
