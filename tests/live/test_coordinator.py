import runpy
import sys
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

import first72
from benchmarks.reposts import add_logo
from first72.files.activation import read_activation
from first72.live.photo_index import STATUSES, PhotoIndex
from first72.live.text_index import BLOCK_SIZE
from tests.live.conftest import TIRANA, make_image
from tests.live.test_duplicates import make_scene
from tests.live.test_intake import encode_image

CANNOT_PLACE, DURRES = {"cannot_place": True}, {"lat": 41.3231, "lon": 19.4414}
HINT = {"hint_lat": 41.3, "hint_lon": 19.8}


def test_an_urgent_photo_that_is_given_up_is_reported_reopened_and_placed(serve):
    site = serve("locked,redundancy=2")
    site.add_photos({"photo": "roof", "text": "Family on roof", "priority": 9, **HINT}, "meme")
    for token in (site.register_volunteer(name="Ana"), site.register_volunteer()):
        site.complete_task(token, CANNOT_PLACE), site.complete_task(token, {"irrelevant": True})
    assert site.list_photos() == {"meme": "irrelevant", "roof": "given_up"}
    assert [row["text"] for row in site.get_status()["urgent"]] == ["Family on roof"]
    site.send_command("reopen", photo="roof")
    assert site.get_status()["urgent"] == []
    assert site.request_task(site.register_volunteer())["photo"] == "roof"
    site.send_command("verify", photo="roof", **TIRANA)
    assert [site.get_pins()["roof"][name] for name in ("status", "lat", "priority")] == ["verified", TIRANA["lat"], 9]
    assert [entry["description"] for entry in site.fetch_json("coordinator", "photo?id=roof")["history"]] == [
        "roof was posted.",
        "Ana could not place it.",
        "Volunteer 2 could not place it.",
        "It was given up.",
        "It went back to the volunteers.",
        "It was placed.",
    ]


def test_a_raised_priority_puts_a_photo_first(serve):
    site = serve()
    site.add_photos("a", "b", "c")
    site.send_command("priority", photo="b", priority=5)
    assert site.request_task(site.register_volunteer())["photo"] == "b"


def test_a_position_is_published_only_if_it_is_not_known_or_the_coordinator_says_so(serve):
    site = serve()
    report = site.add_photos({"photo": "gold", **TIRANA}, {"photo": "tagged", "known": False, **TIRANA})["report"]
    assert [entry["outcome"] for entry in report] == ["known", "geotagged"]
    site.send_command("verify", photo="gold", **DURRES)
    assert site.list_photos() == {"tagged": "pinned", "gold": "known"}
    assert site.call_api("coordinator", "reopen", {"photo": "gold"}).status_code == 422
    site.send_command("verify", photo="gold", publish=True, **DURRES)
    site.send_command("reopen", photo="tagged")  # Its tag was wrong.
    assert site.list_photos() == {"tagged": "waiting", "gold": "pinned"}
    assert "tagged" not in set(read_activation(site.directory).truth["photo"])


def test_the_exported_truth_follows_withdrawals_and_corrections(serve):
    site = serve()
    site.add_photos("reported", "untagged")
    site.complete_task(site.register_volunteer()), site.send_command("verify", photo="reported", **DURRES)
    site.add_photos(*({"photo": photo, "known": False, **TIRANA} for photo in ("kept", "withdrawn", "moved")))
    site.add_photos(*({"photo": photo, **TIRANA} for photo in ("corrected", "withdrawn known")))
    site.add_photos({"photo": "copy", "duplicate_of": "untagged", "known": False, **TIRANA})
    for photo in ("withdrawn", "withdrawn known", "reported", "copy"):
        site.send_command("withdraw", photo=photo)
    for photo in ("moved", "corrected"):
        site.send_command("verify", photo=photo, audit=False, **DURRES)
    archive = ZipFile(BytesIO(site.call_api("coordinator", "everything.zip").content))
    truth = pd.read_csv(archive.open("truth.csv"), index_col="photo")
    assert truth.to_dict("index") == {"kept": TIRANA, "moved": DURRES, "corrected": DURRES}


def test_a_new_caption_under_a_repeated_id_is_questioned(serve):
    report = serve().add_photos(*({"photo": "a", "text": text} for text in ("Street", "Street", "TRAPPED")))["report"]
    assert [entry["outcome"] for entry in report] == ["added", "unchanged", "questioned"]


def test_a_position_far_outside_the_area_is_questioned(serve):
    site = serve()
    site.add_photos({"photo": "a", **HINT})
    swapped = {"photo": "a", "lat": TIRANA["lon"], "lon": TIRANA["lat"]}
    response = site.call_api("coordinator", "verify", swapped)
    assert (response.status_code, "swapped" in response.json()["detail"], site.get_pins()) == (409, True, {})
    site.send_command("verify", **swapped, force=True)
    assert site.get_pins()["a"]["lat"] == TIRANA["lon"]


def test_a_merge_keeps_captions_and_priority_and_a_split_undoes_it(serve):
    site = serve()
    link = {"image": "https://example.org/a.jpg", **HINT}
    site.add_photos({"photo": "a", "text": "A street", **link})
    site.complete_task(token := site.register_volunteer())
    report = site.add_photos({"photo": "b", "text": "PEOPLE TRAPPED", "priority": 9, **link})["report"]
    assert (report[0]["outcome"], site.request_task(token)) == ("merged", None)
    (pin,) = site.get_pins().values()
    assert (pin["text"], pin["priority"], pin["duplicates"]) == ("A street\nPEOPLE TRAPPED", 9, ["b"])
    assert site.list_photos("q=trapped") == {"b": "merged"}
    site.send_command("split", photo="b")
    assert site.get_pins() == {"a": pin | {"text": "A street", "priority": 1, "duplicates": []}}
    assert site.request_task(token)["photo"] == "b"
    assert site.call_api("coordinator", "split", {"photo": "b"}).status_code == 422


def test_a_split_photo_takes_its_gps_position_with_it(serve):
    site = serve()
    site.add_photos("a", {"photo": "b", "duplicate_of": "a", "known": False, **TIRANA})
    site.add_photos(
        {"photo": "c", "known": False, **DURRES}, {"photo": "d", "duplicate_of": "c", "known": False, **TIRANA}
    )
    assert {photo: pin["lon"] for photo, pin in site.get_pins().items()} == {"a": TIRANA["lon"], "c": DURRES["lon"]}
    site.send_command("split", photo="b"), site.send_command("split", photo="d")
    expected = {"b": TIRANA["lon"], "c": DURRES["lon"], "d": TIRANA["lon"]}
    assert {photo: pin["lon"] for photo, pin in site.get_pins().items()} == expected


def test_reposts_of_a_split_photo_merge_into_it(serve):
    site, picture = serve(), make_scene(0)
    other = add_logo(picture, np.random.default_rng(0))
    for name, image in {"a": picture, "b": other, "copy": other, "split": None, "resized": other.reduce(2)}.items():
        if image:
            site.call_api("coordinator", f"upload?name={name}.jpg", content=encode_image(image))
        else:
            site.send_command("split", photo="b.jpg")
    site.send_command("verify", photo="b.jpg", **TIRANA)
    assert site.get_pins()["b.jpg"]["duplicates"] == ["copy.jpg", "resized.jpg"]


def test_the_only_volunteer_answers_a_reopened_photo_across_a_restart(serve):
    site = serve()
    site.add_photos("a")
    first_task = site.complete_task(token := site.register_volunteer())["task"]
    site.send_command("reopen", photo="a")
    assert site.request_task(token)["photo"] == "a"
    site = serve()
    site.fetch_json(token, "answer", {"task": first_task, **TIRANA})  # a late retry
    assert not site.get_pins()
    site.complete_task(token, DURRES)
    assert site.get_pins()["a"]["lon"] == pytest.approx(DURRES["lon"])
    assert read_activation(site.directory).answers["lon"].tolist() == [TIRANA["lon"], DURRES["lon"]]


def test_a_disaster_photo_is_not_merged_into_a_known_one(serve):
    site = serve()
    site.call_api("coordinator", "upload?name=gold.jpg&known=true", content=make_image(1, (41.3, 19.8)))
    site.call_api("coordinator", "upload?name=repost.jpg", content=make_image(1))
    assert site.list_photos() == {"repost.jpg": "waiting", "gold.jpg": "known"}


def test_setting_a_vandal_aside_takes_back_only_their_unchecked_pins(serve):
    site = serve()
    site.add_photos("a", "b", "c")
    vandal, other = site.register_volunteer(), site.register_volunteer()
    site.complete_task(vandal), site.complete_task(vandal), site.complete_task(other)
    assert list(site.list_photos("volunteer=1&status=pinned")) == ["b", "a"]
    site.send_command("verify", **{name: site.get_pins()["b"][name] for name in ("photo", "lat", "lon")})
    assert site.send_command("set-aside", volunteer=1) == {"reopened": ["a"]}
    assert site.call_api(vandal, "task", {}).headers["First72-Reason"] == "set-aside"
    site = serve()
    assert (set(site.get_pins()), site.request_task(other)["photo"]) == ({"b", "c"}, "a")


def test_reports_on_the_audit_sample_check_the_precision(serve):
    site = serve()
    site.add_photos(*range(30))
    token = site.register_volunteer()
    for _ in range(30):
        site.complete_task(token)
    sample = site.fetch_json("read", "audit")
    assert len(sample) == 10 and sample == serve().fetch_json("read", "audit")
    site = serve()
    for pin, truth in zip(sample, [DURRES] + [{"lat": 41.328, "lon": 19.819}] * 9, strict=True):
        site.send_command("verify", photo=pin["photo"], **truth)
    status = site.get_status()
    assert [status["precision"][name] for name in ("checked", "checked_pins", "checked_right")] == [True, 10, 9]
    assert not {pin["photo"] for pin in sample} & {pin["photo"] for pin in status["audit"] + status["doubtful"]}


def test_the_list_is_paged_newest_first(serve):
    site = serve()
    site.add_photos(*range(5))
    pages = [site.fetch_json("coordinator", f"photos?status=&q=&limit=2&offset={offset}") for offset in (0, 2, 4)]
    assert [([row["photo"] for row in page["photos"]], page["next"]) for page in pages] == [
        (["4", "3"], 2),
        (["2", "1"], 4),
        (["0"], None),
    ]
    assert site.call_api("coordinator", "photos?status=lost").status_code == 422


def test_the_text_index_finds_what_a_scan_finds():
    index, captions = PhotoIndex(), ['a "quoted" word', "100% OR NOT*", "STRASSE", "Straße", "熊本地震", "İzmir", ""]
    photos = [(f"p{number}", captions[number % 7], STATUSES[number % 3]) for number in range(5 * BLOCK_SIZE + 9)]
    for number, (photo_id, caption, status) in enumerate(photos):
        index.add_photo(photo_id, caption), index.set_status(number, status)
    for text in ('"quoted', "% or not*", "straß", "熊本地", "地震", "İZM", "p12", "absent", "%", "", "震", "0"):
        expected = [
            number
            for number, (photo_id, caption, status) in enumerate(photos)
            if status == "pinned" and any(text.casefold() in field.casefold() for field in (photo_id, caption))
        ]
        assert list(index.find_photos(["pinned"], text)) == expected[::-1]


@pytest.mark.parametrize(
    ("photo_count", "state", "more_volunteers"), [(20, "keeping_up", 0), (130, "falling_behind", 1)]
)
def test_the_advice_follows_littles_law(serve, photo_count, state, more_volunteers):
    """One volunteer settles 20 photos an hour, so clears 60 within the three hours in which a pin is fresh."""
    site = serve()
    assert site.get_status()["advice"]["state"] == "idle"
    site.add_photos(*range(photo_count))
    assert site.get_status()["advice"]["state"] == "no_volunteers"
    site.set_hour(0.1), site.request_task(token := site.register_volunteer())
    assert site.get_status()["advice"]["state"] == "starting"
    for step in range(1, 12):
        site.set_hour(0.1 + step / 20), site.complete_task(token)
    advice = site.get_status()["advice"]
    assert (advice["state"], advice["more_volunteers"]) == (state, more_volunteers)
    assert advice["wait_minutes"] == pytest.approx(3 * (photo_count - 11), rel=0.01)


def test_a_finished_drill_names_the_next_command(serve):
    site = serve(None)
    site.add_photos(*({"photo": number, "known": False, **TIRANA} for number in range(2)))
    site.complete_task(token := site.register_volunteer())
    assert site.get_status()["advice"]["state"] == "drill"
    site.complete_task(token)
    assert site.call_api(token, "task", {}).headers["First72-Reason"] == "finished"
    assert site.get_status()["advice"]["command"].startswith(f"first72 calibrate {site.directory}")


@pytest.mark.parametrize(
    ("path", "body"), [("end-drill", {}), ("priority", {"photo": "roof", "priority": 9}), ("photos", [{"photo": "b"}])]
)
def test_a_mostly_geotagged_activation_gets_advice_and_stops_being_a_drill(serve, path, body):
    site = serve()
    site.add_photos(*({"photo": number, "known": False, **TIRANA} for number in range(9)), "roof")
    status = site.get_status()
    assert (status["is_drill"], status["advice"]["state"]) == (True, "no_volunteers")
    site.request_task(site.register_volunteer())
    site.fetch_json("coordinator", path, body)
    assert not serve().get_status()["is_drill"]


def test_separate_known_photos_mean_a_real_activation(serve, tmp_path):
    for seed, name in enumerate(("real.jpg", "known.jpg")):
        (tmp_path / name).write_bytes(make_image(seed, tuple(TIRANA.values())))
    assert not serve(photos=tmp_path / "real.jpg", known_photos=tmp_path / "known.jpg").get_status()["is_drill"]


@pytest.mark.parametrize("is_team_absent", [True, False])
def test_an_hour_without_volunteers_or_photos_does_not_lower_the_rate(serve, is_team_absent):
    site = serve()
    site.add_photos("first", *range(50 * is_team_absent))
    site.complete_task(token := site.register_volunteer())
    for step in range(0 if is_team_absent else 20):
        site.set_hour(step / 10), site.request_task(token)
    site.set_hour(2), site.add_photos(*range(50)), site.request_task(token)
    assert site.get_status()["advice"]["state"] == "starting"
    for minute in range(1, 11):
        site.set_hour(2 + minute / 60), site.complete_task(token)
    advice = site.get_status()["advice"]
    assert (advice["state"], advice["wait_minutes"]) == ("keeping_up", pytest.approx(40, rel=0.01))


def test_a_set_aside_volunteer_does_not_make_the_team_idle(serve):
    site = serve()
    site.add_photos(*range(5))
    tokens = [site.register_volunteer() for _ in range(2)]
    site.send_command("set-aside", volunteer=1)
    assert [bool(site.request_task(token)) for token in tokens] == [False, True]
    assert site.get_status()["advice"]["state"] == "starting"


def test_a_spent_budget_is_named(serve):
    site = serve(scenario=first72.load_scenario("flood", {"budget": 1, "photos.count": 10}))
    site.add_photos("a", "b")
    site.complete_task(token := site.register_volunteer()), site.request_task(token)
    assert "budget of 1 answers is spent" in site.get_status()["advice"]["sentences"][1]


def test_reading_a_table_again_keeps_the_coordinators_corrections(serve):
    site, rows = serve(), [{"photo": photo_id, "known": False, **TIRANA} for photo_id in ("reopened", "moved")]
    site.add_photos("moved"), site.add_photos(*rows)
    site.send_command("reopen", photo="reopened"), site.send_command("verify", photo="moved", force=True, **DURRES)
    site = serve()
    assert [entry["outcome"] for entry in site.add_photos(*rows)["report"]] == ["unchanged"] * 2
    assert {photo_id: pin["lat"] for photo_id, pin in site.get_pins().items()} == {"moved": DURRES["lat"]}


def test_the_report_says_that_a_repost_of_a_withdrawn_photo_gets_no_pin(serve):
    site = serve()
    site.add_photos("a"), site.send_command("withdraw", photo="a")
    assert "withdrawn" in site.add_photos({"photo": "b", "duplicate_of": "a"})["report"][0]["detail"]


def test_the_export_omits_the_answers_that_a_reopening_discarded(serve):
    site = serve()
    site.add_photos("a")
    site.complete_task(site.register_volunteer()), site.send_command("reopen", photo="a")
    site.complete_task(site.register_volunteer(), DURRES)
    rows = serve().call_api("coordinator", "answers.csv").text.splitlines()[1:]
    assert [row.split(",")[:2] for row in rows] == [["a", "2"]]


def test_the_example_sends_guesses_that_survive_a_restart_and_stay_hidden(serve, monkeypatch):
    site = serve()
    site.add_photos({"photo": "a", "text": "Flood in Lugo", **HINT}, *range(201))
    monkeypatch.setattr(sys, "argv", ["", site.url, site.keys["coordinator"]])
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setenv("no_proxy", "*")
        patch.setitem(sys.modules, "time", type("time", (), {"sleep": sys.exit}))
        runpy.run_path(str(Path(__file__).parents[2] / "examples/live/feed_guesses.py"))
    site = serve()
    assert site.fetch_json("coordinator", "photo?id=a")["guess"] == {"lat": 44.42, "lon": 11.91, "confidence": 0.4}
    task = site.request_task(site.register_volunteer())
    assert task["photo"] == "a" and "44.42" not in str(task)


def test_guesses_come_from_a_column_or_else_from_the_geotagger(serve, tmp_path):
    rows = [
        (user, tag, *position.values())
        for user in range(40)
        for tag, position in (("sheshi", TIRANA), ("porti", DURRES))
    ]
    pd.DataFrame(rows, columns=["user", "tags", "lat", "lon"]).to_csv(tmp_path / "train.csv", index=False)
    table = "photo,Bild,guess_lat,guess_lon,guess_confidence\na,Porti flooded,,,\nb,porti,41,20,0.5\nc,unheard,,,\n"
    (tmp_path / "photos.csv").write_text(table)
    site = serve(photos=tmp_path / "photos.csv", headings={"text": "Bild"}, geotagger=tmp_path / "train.csv")
    site.add_photos({"photo": "d", "text": "#Sheshi"})
    guesses = [site.fetch_json("coordinator", f"photo?id={photo}")["guess"] for photo in "abcd"]
    assert [guess and round(guess["lon"], 1) for guess in guesses] == [19.4, 20, None, 19.8]


def test_a_rehearsal_forwards_guesses_and_duplicates(serve, bench_world):
    scenario = first72.load_scenario(bench_world(scale=0.01, reposts=0.5, model=0.5))
    photos = read_activation(serve(scenario=scenario, rehearse=True).directory).photos
    assert photos["guess_confidence"].notna().any() and photos["duplicate_of"].isin(photos["photo"]).any()


def test_an_oversized_list_is_refused_before_it_is_parsed(serve, monkeypatch):
    site = serve()
    monkeypatch.setattr("first72.live.routes.coordinator.PhotoList", None)
    assert (
        site.call_api("coordinator", "photos", content=b"[" + b'{"photo":1},' * 1_300_000 + b"{}]").status_code == 413
    )
