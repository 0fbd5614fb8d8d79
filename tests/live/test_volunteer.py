import mimetypes

import pytest

from first72.files.activation import read_activation
from first72.geo import Extent
from first72.live.gazetteer import load_gazetteer
from tests.live.conftest import TIRANA

SOFALA = Extent(-21, 33.5, -18.5, 36)


def test_an_undone_answer_takes_its_pin_back_and_can_be_replaced(serve):
    site = serve()
    site.add_photos("a", "b", "c")
    token = site.register_volunteer()
    first_task, task, next_task = site.complete_task(token), site.complete_task(token), site.request_task(token)
    assert site.call_api(token, "undo", {"task": first_task["task"]}).status_code == 409
    assert site.call_api(site.register_volunteer(), "undo", {"task": task["task"]}).status_code == 403
    assert [site.fetch_json(token, "undo", {"task": task["task"]}) for _ in range(2)] == [task, task]
    assert site.call_api(token, "undo", {"task": first_task["task"]}).status_code == 409
    site = serve()
    assert (list(site.get_pins()), site.get_pins("estimates"), site.get_status()["answers"]) == (["a"], {}, 1)
    assert site.complete_task(token, {"lat": 41, "lon": 20}) == task
    assert (site.get_pins()["b"]["lat"], site.request_task(token)) == (pytest.approx(41), next_task)
    assert read_activation(site.directory).answers["lat"].tolist() == [TIRANA["lat"], 41]


def test_an_undone_task_keeps_its_caption_and_hint_across_a_restart(serve):
    site = serve()
    site.add_photos({"photo": "a", "text": "Family on roof", "hint_lat": 41.3, "hint_lon": 19.8})
    task = site.complete_task(token := site.register_volunteer())
    site.fetch_json(token, "undo", {"task": task["task"]})
    assert site.request_task(token) == task == serve().request_task(token)


def test_the_search_box_takes_coordinates_links_and_towns_and_says_why_not(serve):
    site = serve()

    def search_text(text):
        return site.call_api("join", "search", params={"q": text}).json()

    for text in ("-19.825\t34.84", "S 19° 49.500' E 034° 50.400'", "https://www.google.com/maps/@-19.825,34.84,17z"):
        assert search_text(text)["position"] == pytest.approx([-19.825, 34.84])
    for text, name in {
        "durres": "Durrës",
        "Kahramanm": "Kahramanmaraş",
        "Москва": "Moscow",
        "Beira, MZ": "Beira",
    }.items():
        assert search_text(text)["towns"][0]["name"] == name
    assert "No town" in search_text("Qqqzz")["detail"]
    assert "95" in search_text("95.5, 19.25")["detail"]
    site.add_photos({"photo": "a", "hint_lat": 46.7, "hint_lon": -117})
    assert search_text("Moscow")["towns"][0]["country"] == "US"


@pytest.mark.parametrize(
    ("caption", "area", "names"),
    [
        ("Bridge down near #Buzi", SOFALA, ["Búzi"]),
        ("road cut, dondo side of Beira", SOFALA, ["Beira", "Dondo"]),
        ("Flooded street in San Juan", SOFALA, []),
        ("Flooded street in San Juan", None, ["San Juan"]),
        ("Antakya'da enkaz", None, ["Antakya"]),
        ("Family on roof. Police are coming, nice", None, []),
    ],
)
def test_towns_are_found_in_a_caption(caption, area, names):
    assert [town["name"] for town in load_gazetteer().result().find_towns_in_caption(caption, area)] == names


def test_a_task_offers_the_town_in_its_caption_only_without_a_hint(serve):
    site = serve()
    site.add_photos(
        {"photo": "a", "text": "In Durrës"}, {"photo": "b", "text": "In Durrës", "hint_lat": 41, "hint_lon": 19}
    )
    token = site.register_volunteer()
    assert [[town["name"] for town in site.complete_task(token)["towns"]] for _ in range(2)] == [["Durrës"], []]


def test_without_a_scenario_the_map_fits_the_pins_and_one_position_does_not_shrink_it(serve):
    site = serve()
    site.add_photos("a")
    assert site.fetch_json("join", "map")["plausible_area"] is None
    site.complete_task(site.register_volunteer())
    for _ in range(2):
        area = Extent(*site.fetch_json("join", "map")["area"])
        assert area.compute_distance_km(*TIRANA.values()) == 0 and 30 < min(area.size_km) < 80
        site.add_photos({"photo": "known", **TIRANA})


def test_scripts_are_served_as_javascript_whatever_the_host_says(serve):
    mimetypes.add_type("text/plain", ".js")
    assert serve().get("/leaflet/leaflet.js").headers["Content-Type"].startswith("text/javascript")
    assert serve().get("/pages/volunteer.html").headers["Cache-Control"] == "no-cache"
