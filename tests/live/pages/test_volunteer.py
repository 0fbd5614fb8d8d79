import json
import math
from io import BytesIO
from pathlib import Path

import pytest
from PIL import Image

from first72.files.activation import read_activation
from first72.geo import geodesic_km
from tests.browser import FIREFOX
from tests.live.conftest import TIRANA, make_image
from tests.live.pages.conftest import MARKUP, TILE_COLOR

HINT = {"hint_lat": 41.3, "hint_lon": 19.8}
PASTED_FORMS = json.loads((Path(__file__).parent / "pasted.json").read_text(encoding="utf-8"))


@pytest.fixture
def join(open_tab):
    """Return a function that opens the volunteers' link of a site and joins."""

    def join_site(site, query=""):
        tab = open_tab(site, f"/{query}#{site.keys['join']}")
        tab.get_by_label("Your name").fill("Ana")
        assert tab.is_on_screen(tab.get_button("Start"))
        tab.press_button("Start")
        return tab

    return join_site


def add_captioned_photos(site, *captions, **fields):
    site.add_photos(*({"photo": caption, "text": caption, **fields} for caption in captions))


def read_clicks(site):
    """Return the position of each stored answer, or None for one without a position."""
    answers = read_activation(site.directory).answers
    return [None if math.isnan(row.lat) else (row.lat, row.lon) for row in answers.itertuples()]


def test_photo_zooms_and_caption_and_hint_are_readable(serve, join, tile_server, tmp_path):
    caption = "\n".join([MARKUP, *(f"Line {number}" for number in range(15))])
    (tmp_path / "a.jpg").write_bytes(make_image(size=(2800, 1200)))
    (tmp_path / "list.csv").write_text(f'image,text,hint_lat,hint_lon\na.jpg,"{caption}",41.3,19.8\n')
    site = serve(photos=tmp_path / "list.csv")
    tab = join(site)
    tab.wait_for_selector("#cannot-place:enabled")
    assert all(tab.is_on_screen(tab.get_button(name)) for name in ("Send", "Cannot place", "Irrelevant"))
    assert tab.is_disabled("#send") and tile_server.referrers == {f"{site.url}/"}

    # A tap at the right of a landscape photo shows that part of it, and zooming loads all its pixels.
    image = tab.locator("#viewer img")
    box = image.bounding_box()
    tab.tap_point(box["x"] + 0.75 * box["width"], box["y"] + 0.5 * box["height"])
    assert tab.evaluate_map("map.getCenter().lng", ".photo") == pytest.approx(0.75, abs=0.02)
    assert tab.get_button("Close").is_visible() == tab.is_phone
    if tab.is_phone:
        width_before, devtools = image.bounding_box()["width"], tab.context.new_cdp_session(tab.page)
        for event_type, offset in (("touchStart", 40), ("touchMove", 60), ("touchMove", 100), ("touchEnd", None)):
            points = [{"x": 180 + sign * offset, "y": 320} for sign in (-1, 1) if offset]
            devtools.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points})
        tab.wait_for_function("(width) => viewer.querySelector('img').width > 2.4 * width", arg=width_before)
    else:
        tab.tap_point(box["x"] + 0.5 * box["width"], box["y"] + 0.5 * box["height"])
    tab.wait_for_function("() => viewer.querySelector('img').naturalWidth === 2800")
    if tab.is_phone:
        tab.press_button("Close")
        tab.wait_for_function("() => viewer.querySelector('img').width === 360")

    tab.press_button("More")
    assert tab.inner_text("#caption") == caption
    assert tab.evaluate("caption.scrollHeight <= caption.clientHeight")
    assert tab.is_on_screen(tab.get_button("Less"))
    for zoom in (10, 11):
        tab.evaluate_map(f"void map.setView([41.3, 19.8], {zoom}, {{animate: false}})")
        km_per_pixel = 40_075 * math.cos(math.radians(41.3)) / 256 / 2**zoom
        diameter_km = tab.eval_on_selector(".hint-ring", "(ring) => ring.getBBox().width") * km_per_pixel
        assert diameter_km == pytest.approx(10, rel=0.03)


def test_search_paste_and_undo(serve, join):
    site = serve()
    site.add_photos({"photo": "a", "text": "Roofs in Beira"}, {"photo": "b", "hint_lat": -19.8, "hint_lon": 34.9})
    tab = join(site)
    tab.press_button("Look in Beira")
    assert geodesic_km(*tab.evaluate_map("Object.values(map.getCenter())"), -19.84, 34.84) < 5
    tab.search("dondo")
    tab.press_button("Dondo Mozambique")
    assert geodesic_km(*tab.evaluate_map("Object.values(map.getCenter())"), -19.61, 34.74) < 5

    for text in PASTED_FORMS.values():
        tab.evaluate_map("void map.setView([0, 0], 13, {animate: false})")
        tab.search(text)
        tab.wait_for_function("() => Math.abs(map.leafletMap.getCenter().lat + 19.825) < 1e-3")
        assert tab.evaluate_map("map.getCenter().lng") == pytest.approx(34.84, abs=1e-3)
    tab.search("https://maps.example/short")
    tab.wait_for_selector(".search-results .notice")
    tab.press_button("Send")  # The refusal has kept the mark.
    tab.wait_for_text("1 answer sent")
    assert (site.get_pins()["a"]["answers"], read_clicks(site)) == (1, [pytest.approx((-19.825, 34.84))])

    tab.press_button("Undo")
    tab.wait_for_text("Roofs in Beira")
    assert site.get_pins() == {} and tab.locator(".leaflet-marker-icon").is_visible()
    tab.press_button("Irrelevant")
    tab.wait_for_text("1 answer sent")
    assert site.fetch_json("coordinator", "photo?id=a")["history"][-1]["lat"] is None


def test_slips_are_not_stored(serve, join):
    site = serve()
    add_captioned_photos(site, "First", "Second")
    site.add_photos({"photo": "Third", "text": "Third", **HINT})
    tab = join(site, "?real-delays")
    tab.wait_for_selector("#cannot-place:enabled")
    box = tab.get_button("Cannot place").bounding_box()
    tab.tap_point(box["x"] + 20, box["y"] + 20)
    tab.wait_for_function("() => caption.textContent === 'Second'", polling=10)
    tab.tap_point(box["x"] + 20, box["y"] + 20)  # the second tap of a double tap

    tab.evaluate_map("void map.setView([20, 100], 2, {animate: false})")
    tab.tap_map(20, 100)
    tab.wait_for_text("Zoomed in")
    assert tab.is_disabled("#send") and tab.evaluate_map("map.getZoom()") == 5
    tab.search("20.0, 100.0")
    tab.press_button("Send")
    tab.wait_for_text("km outside the area")
    tab.confirm_dialog("Cancel")
    assert read_clicks(site) == [None]
    tab.press_button("Send")
    tab.confirm_dialog("Send it")
    tab.wait_for_text("Third")
    assert read_clicks(site) == [None, (20, 100)]


def test_a_shown_pin_is_confirmed_only_on_purpose(serve, join):
    site = serve("find-verify")
    add_captioned_photos(site, "First", "Second", "Third", "Fourth", **HINT)
    token = site.register_volunteer()
    for _ in range(4):
        site.complete_task(token)
    tab = join(site)
    tab.wait_for_text("Is the orange pin right?")
    tab.evaluate_map("void map.setZoom(12, {animate: false})")
    nearby_position = (TIRANA["lat"] + 0.002, TIRANA["lon"])  # 220 m and 8 pixels away
    tab.tap_map(*nearby_position)
    tab.press_button("Send")
    tab.wait_for_text("Second")
    tab.press_button("Pin is right")
    tab.wait_for_text("Third")

    tab.focus("#map")
    tab.keyboard.press("Enter")
    tab.keyboard.down("Enter")
    tab.wait_for_text("Fourth")
    for _ in range(4):
        tab.keyboard.down("Enter")  # key repeats
    tab.keyboard.up("Enter")
    assert tab.inner_text("#answer-count") == "3 answers sent" and tab.is_hidden("#send")
    tapped, confirmed, _ = read_clicks(site)[4:]
    assert geodesic_km(*tapped, *nearby_position) < 0.05 and confirmed == tuple(TIRANA.values())


def test_answers_survive_reloads_outages_and_a_second_tab(serve, join, open_tab):
    site = serve()
    add_captioned_photos(site, "First", "Second", **HINT)
    site.add_photos({"photo": "c", "image": f"{site.url}/broken.jpg"})
    first_tab = join(site)
    first_tab.search("41.31, 19.81")
    first_tab.wait_for_selector("#send:enabled")
    tab = open_tab(site, f"/#{site.keys['join']}", is_new=True)
    first_tab.wait_for_text("open in another tab")
    assert first_tab.is_hidden("#cannot-place")
    tab.route("**/api/answer", lambda route: route.abort())
    tab.press_button("Send")
    tab.wait_for_text("No connection. Your answer is kept")
    tab.close()

    tab = first_tab
    tab.route("**/api/task", lambda route: route.abort())
    tab.press_button("Continue")
    tab.wait_for_text("1 answer sent")
    tab.wait_for_text("Getting the next photo")
    tab.unroute("**/api/task")
    tab.wait_for_text("Second")
    token, task = tab.evaluate("import('./pages/volunteer/session.js').then(({state}) => [state.token, state.task])")
    site.fetch_json(token, "answer", {"task": task["task"], **TIRANA})
    tab.press_button("Cannot place")
    tab.wait_for_text("That was not recorded")
    tab.press_button("Skip")
    tab.wait_for_text("no photo for you just now")
    assert read_clicks(site) == [(41.31, 19.81), tuple(TIRANA.values())]
    assert read_activation(site.directory).volunteers["name"].tolist() == ["Ana"]


def test_map_reports_missing_tiles_and_crosses_the_antimeridian(serve, join, tile_server):
    site = serve()
    site.add_photos({"photo": "a", "hint_lat": -16.8, "hint_lon": 179.99})
    tile_server.max_zoom = -1
    tab = join(site)
    tab.wait_for_text("Tap the place")
    tab.wait_for_text("The map did not load")
    tile_server.max_zoom = 9
    tab.press_button("Retry")
    tab.wait_for_text("No finer map")
    if not FIREFOX:  # There, a screenshot injects a style that violates the content security policy.
        x, y = tab.get_screen_point(-16.8, 179.99)
        screenshot = tab.screenshot(clip={"x": x, "y": y, "width": 1, "height": 1})
        assert Image.open(BytesIO(screenshot)).getpixel((0, 0))[:3] == TILE_COLOR

    tab.search("-16.8, 179.995")
    tab.wait_for_selector("#send:enabled")
    tab.focus("#map")
    tab.keyboard.press("Shift+ArrowRight")
    tab.wait_for_function("() => map.leafletMap.getCenter().lng > 180.005")
    assert tab.is_on_screen(tab.locator(".leaflet-marker-icon"))
    tab.wait_for_selector(".leaflet-pan-anim", state="detached")
    tab.tap_map(-16.81, 180.02)
    tab.press_button("Send")
    tab.wait_for_text("1 answer sent")
    assert read_clicks(site) == [pytest.approx((-16.81, -179.98), abs=1e-3)]


def test_page_states_are_true(serve, join):
    site = serve()
    add_captioned_photos(site, "First", "Second")
    tab = join(site, "?block-storage")
    tab.wait_for_text("This browser saves nothing")
    tab.wait_for_text("First")
    site.set_hour(2)
    tab.evaluate("{ const now = Date.now; Date.now = () => now() + 2 * 3600e3; dispatchEvent(new Event('focus')); }")
    tab.press_button("Continue")
    tab.wait_for_text("Second")
    assert site.get_status()["answers"] == 0
    site.fetch_json("coordinator", "set-aside", {"volunteer": 1})
    tab.press_button("Cannot place")
    tab.wait_for_text("The coordinator has paused your account")
    for path in ("/#wrong", f"/coordinator#{site.keys['join']}"):
        tab.goto(site.url + path)
        tab.wait_for_text("This link does not work")
