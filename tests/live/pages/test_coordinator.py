from zipfile import ZipFile

import httpx
import pytest

from first72.geo import geodesic_km
from tests.browser import FIREFOX
from tests.live.conftest import TIRANA, make_image
from tests.live.pages.conftest import MARKUP

HINT = {"hint_lat": 41.3, "hint_lon": 19.8}
DURRES = {"lat": 41.32, "lon": 19.45}
# The fill opacity of each marker in view: a pin is solid, and an estimate is hollow.
VISIBLE_MARKER_FILLS = """Object.values(map.leafletMap._layers)
  .filter((layer) => layer.getRadius && map.leafletMap.getBounds().contains(layer.getLatLng()))
  .map((layer) => layer.options.fillOpacity).sort().join()"""


@pytest.fixture
def open_coordinator(open_tab):
    return lambda site: open_tab(site, f"/coordinator#{site.keys['coordinator']}")


def open_photo(tab, query):
    tab.press_button("Photos")
    tab.select_option("#status-filter", "")
    with tab.expect_response(lambda response: "q=" in response.url):
        tab.fill("#photo-query", query)
    tab.locator("#photo-results .photo-row", has_text=query).first.click()
    tab.wait_for_selector("#history li")


def test_first_screen_says_what_to_do(serve, open_coordinator):
    site = serve("locked,redundancy=2")
    site.add_photos({"photo": "roof", "text": "Family on roof", "priority": 9}, "pinned", "estimated")
    tokens = [site.register_volunteer(), site.register_volunteer()]
    for token in tokens:
        site.complete_task(token, {"cannot_place": True})
    for token in tokens:
        site.complete_task(token)
    site.complete_task(tokens[0], {"lat": 41.335, "lon": 19.83})
    status = site.get_status()
    tab = open_coordinator(site)
    tab.wait_for_text("1 urgent photo could not be placed")
    assert tab.inner_text("#advice-text").split() == " ".join(status["advice"]["sentences"]).split()
    assert all(tab.is_on_screen(tab.locator(selector)) for selector in ("#advice", "#urgent", "#audit .photo-row"))
    assert status["precision"]["sentence"] in tab.inner_text("#precision") and site.keys["coordinator"] not in tab.url

    tab.wait_for_function(f"() => {VISIBLE_MARKER_FILLS} === '0,1'")
    assert tab.evaluate_map("map.getZoom()") >= 12
    tab.uncheck("#show-estimates")
    assert tab.evaluate(VISIBLE_MARKER_FILLS) == "1"
    tab.tap_map(**TIRANA)
    tab.wait_for_text("This pin is in the random sample")
    tab.press_button("Enter their report")
    tab.search("41°19'40.8\"N 19°49'08.4\"E")
    tab.press_button("Save")
    tab.wait_for_text("at 41.32800, 19.81900")
    tab.go_back()
    tab.wait_for_selector("#audit", state="hidden")
    assert site.get_status()["audit"] == []

    tab.press_button("Family on roof")
    tab.press_button("Reopen")
    tab.wait_for_text("Waiting.")
    tab.press_button("Back")
    tab.wait_for_selector("#urgent", state="hidden")
    tab.route("**/api/forecast", lambda route: route.fulfill(json={"sentences": ["Soon."], "at": 1}))
    tab.click("#forecast summary")
    tab.wait_for_text("Soon.")


def test_any_photo_can_be_found_hurried_placed_and_reopened(serve, open_coordinator):
    site = serve()
    site.add_photos(*({"photo": f"p{index}", "text": f"Street {index}", **HINT} for index in range(40)))
    site.add_photos({"photo": MARKUP, "text": f"Bridge {MARKUP}", **HINT})
    tab = open_coordinator(site)
    tab.press_button("Photos")
    tab.press_button("Show more")
    tab.wait_for_text("Street 0")
    open_photo(tab, "bridge")
    tab.get_button("Make urgent").dblclick(delay=100)
    tab.wait_for_text("Urgent. Waiting.")
    assert tab.is_hidden("#placement")  # Its button took the position of "Make urgent".
    assert site.complete_task(site.register_volunteer(name="Ana"))["text"].startswith("Bridge")
    tab.press_button("Confirm")
    tab.wait_for_text("Confirmed, at")
    assert "Ana" in tab.inner_text("#history")

    tab.press_button("Move")
    tab.search("19.8189, 41.3275")
    tab.press_button("Save")
    tab.wait_for_text("swapped")
    tab.confirm_dialog("Cancel")
    assert site.get_pins()[MARKUP]["status"] == "confirmed"
    tab.press_button("Cancel")
    tab.press_button("Withdraw")
    tab.confirm_dialog("Withdraw")
    tab.wait_for_text("Withdrawn.")
    assert site.get_pins() == {}

    open_photo(tab, "Street 17")
    tab.fill("#priority", "3")
    tab.press_button("Set")
    tab.press_button("Place by hand")
    tab.evaluate_map("void map.setZoom(10, {animate: false})")
    tab.tap_map(41.302, 19.803)
    tab.wait_for_text("Zoomed in")
    tab.tap_map(41.302, 19.803)
    assert tab.is_on_screen(tab.get_button("Save"))
    tab.route("**/api/verify", lambda route: route.abort(), times=1)
    tab.press_button("Save")
    tab.wait_for_text("Placed by hand, at")
    [feature] = site.fetch_json("read", "pins.geojson")["features"]
    assert geodesic_km(*feature["geometry"]["coordinates"][::-1], 41.302, 19.803) < 0.05
    assert (feature["properties"]["status"], feature["properties"]["priority"]) == ("verified", 3)
    tab.press_button("Photos")
    tab.fill("#photo-query", "")
    tab.select_option("#status-filter", label="Withdrawn (1)")
    tab.wait_for_function("() => document.querySelector('#photo-results').textContent.match(/^Bridge[^S]*$/)")


def test_a_volunteers_pins_are_listed_and_taken_back(serve, open_coordinator):
    site = serve()
    site.add_photos("first", "second", "third")
    careful_token, vandal_token = site.register_volunteer(name="Ana"), site.register_volunteer(name=MARKUP)
    for token, click in ((careful_token, TIRANA), (vandal_token, DURRES), (vandal_token, DURRES)):
        site.complete_task(token, click)
    tab = open_coordinator(site)
    tab.press_button("People")
    vandal_row = tab.locator(".volunteer", has_text=MARKUP)
    vandal_row.get_by_role("button", name="Pins").click()
    tab.wait_for_selector("#photo-results .photo-row")
    assert [text.split()[0] for text in tab.locator("#photo-results > *").all_inner_texts()] == ["third", "second"]
    tab.go_back()
    vandal_row.get_by_role("button", name="Set aside").click()
    tab.confirm_dialog("Set aside")
    tab.wait_for_text("2 pins were taken back")
    assert [*site.get_pins()] == ["first"]
    tab.press_button("Restore")
    tab.wait_for_text("is restored")


def test_imports_are_reported_merges_split_and_results_shared(serve, open_coordinator):
    site = serve()
    tab = open_coordinator(site)
    tab.press_button("Add photos")
    files = {
        "tagged.jpg": make_image(1, tuple(TIRANA.values()), size=(640, 480)),
        "repost.jpg": make_image(1, size=(320, 240)),
        "other.jpg": make_image(2),
        "broken.jpg": b"not an image",
    }
    tab.set_input_files(
        "#files", [{"name": name, "mimeType": "image/jpeg", "buffer": content} for name, content in files.items()]
    )
    tab.wait_for_text("1 left out, 1 merged, 1 pinned by GPS, 1 added.")
    assert "damaged" in tab.inner_text("#import-report li:first-child")
    tab.check("#known-only")
    known_image = make_image(3, tuple(DURRES.values()))
    tab.set_input_files("#files", {"name": "known.jpg", "mimeType": "image/jpeg", "buffer": known_image})
    tab.wait_for_text("1 for measuring.")
    assert [*site.get_pins()] == ["tagged.jpg"]

    open_photo(tab, "tagged")
    tab.wait_for_text("Pinned by GPS")
    tab.locator("#duplicates").scroll_into_view_if_needed()
    tab.wait_for_selector("#duplicates .thumbnail img")
    tab.press_button("Split")
    tab.wait_for_selector("#duplicates", state="hidden")
    assert site.fetch_json("coordinator", "photo?id=repost.jpg")["status"] == "waiting"

    tab.press_button("Share")
    assert tab.input_value("#join-link") == f"{site.url}/#{site.keys['join']}"
    [feature] = httpx.get(tab.input_value("#pin-feed"), trust_env=False).json()["features"]
    assert feature["properties"]["status"] == "geotagged"
    if FIREFOX:
        return  # Playwright does not expose its downloads.
    with tab.expect_download() as answers:
        tab.press_button("Answers")
    assert "volunteer" in answers.value.path().read_text()
    with tab.expect_download() as archive:
        tab.press_button("Everything")
    assert any(name.startswith("images/") for name in ZipFile(archive.value.path()).namelist())


def test_a_finished_drill_names_the_next_command(serve, open_coordinator, tmp_path):
    (tmp_path / "drill").mkdir()
    (tmp_path / "drill/known.jpg").write_bytes(make_image(1, tuple(TIRANA.values())))
    (tmp_path / "drill/untagged.jpg").write_bytes(make_image(2))
    site = serve(known_photos=tmp_path / "drill")
    token = site.register_volunteer()
    while site.request_task(token):
        site.complete_task(token)
    tab = open_coordinator(site)
    tab.wait_for_text("first72 calibrate")
    assert tab.is_on_screen(tab.locator("#next-command"))
    tab.press_button("This is no drill")
    tab.wait_for_text("No photo is waiting")
    tab.press_button("See why")
    tab.wait_for_text("untagged.jpg: left out")
    open_photo(tab, "known")
    tab.press_button("Publish as a pin")
    tab.wait_for_text("Placed by hand")
    assert [*site.get_pins()] == ["known.jpg"]
