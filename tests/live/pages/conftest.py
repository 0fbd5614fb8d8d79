import re
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from PIL import Image

from tests.browser import FIREFOX, find_layout_errors

MARKUP = "<img src=x onerror=window.isInjected=1>"
TILE_COLOR = (200, 230, 200)
SCREENS = {
    "laptop": {"viewport": {"width": 1280, "height": 720}},
    "phone": {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True},
}
# Exposes each Leaflet map as `leafletMap` on its container. The URL's query can block storage, or keep the real length
# of the input delay and the first backoffs, which are otherwise shortened.
INIT_SCRIPT = """{
  if (location.search === "?block-storage") {
    Object.defineProperty(window, "localStorage", { get() { throw new DOMException("Blocked", "SecurityError"); } });
  }
  if (location.search !== "?real-delays") {
    const setRealTimeout = setTimeout;
    window.setTimeout = (callback, ms) => setRealTimeout(callback, ms >= 700 && ms <= 2000 ? ms / 5 : ms);
  }
  let leaflet;
  Object.defineProperty(window, "L", { get: () => leaflet, set(value) {
    leaflet = value;
    value.Map?.mergeOptions({ fadeAnimation: false });
    value.Map?.addInitHook(function () { this.getContainer().leafletMap = this; });
  } });
}"""


class Tab:
    """A Playwright page, with the actions that the tests share."""

    def __init__(self, page):
        self.page, self.is_phone = page, page.viewport_size == SCREENS["phone"]["viewport"]

    def __getattr__(self, name):
        return getattr(self.page, name)

    def get_button(self, name):
        return self.page.get_by_role("button", name=re.compile(f"^{re.escape(name)}")).first

    def press_button(self, name):
        self.get_button(name).click()

    def confirm_dialog(self, button_name):
        self.page.locator(".confirmation").get_by_role("button", name=button_name).click()

    def wait_for_text(self, text):
        self.page.get_by_text(text).filter(visible=True).first.wait_for()

    def evaluate_map(self, expression, selector="#map"):
        """Return the JavaScript `expression`, in which `map` is the Leaflet map of `selector`."""
        return self.page.eval_on_selector(selector, f"({{ leafletMap: map }}) => {expression}")

    def get_screen_point(self, lat, lon):
        box = self.page.locator("#map").bounding_box()
        point = self.evaluate_map(f"map.latLngToContainerPoint([{lat}, {lon}])")
        return box["x"] + point["x"], box["y"] + point["y"]

    def tap_point(self, x, y):
        (self.page.touchscreen.tap if self.is_phone else self.page.mouse.click)(x, y)

    def tap_map(self, lat, lon):
        self.page.locator("#map").scroll_into_view_if_needed()
        self.tap_point(*self.get_screen_point(lat, lon))

    def search(self, text):
        self.page.fill("#search input", text)
        self.page.press("#search input", "Enter")

    def is_on_screen(self, locator):
        box, viewport = locator.bounding_box(), self.page.viewport_size
        return all(0 <= box[axis] <= viewport[size] - box[size] for axis, size in (("x", "width"), ("y", "height")))


class TileHandler(BaseHTTPRequestHandler):
    """Serves one image for every tile up to the server's `max_zoom`, and records the referrers."""

    def do_GET(self):
        self.server.referrers.add(self.headers["Referer"])
        has_tile = int(self.path.split("/")[1]) <= self.server.max_zoom
        self.send_response(200 if has_tile else 404)
        self.end_headers()
        if has_tile:
            Image.new("RGB", (16, 16), TILE_COLOR).save(self.wfile, "PNG")

    def log_message(self, *arguments):
        pass


@pytest.fixture
def tile_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), TileHandler) as server:
        server.url, server.max_zoom, server.referrers = f"http://127.0.0.1:{server.server_port}", 19, set()
        server.handle_error = lambda *arguments: None  # The browser drops requests when it navigates.
        Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()


@pytest.fixture
def serve(serve, tile_server):
    """Return the parent directory's function, with map tiles from `tile_server`. Maps of one zoom share a tile."""
    return partial(serve, tile_url=f"{tile_server.url}/{{z}}/tile.png")


@pytest.fixture(scope="module", params=["laptop"] if FIREFOX else SCREENS)  # Playwright cannot tap in Firefox.
def shared_page(request, browser):
    """Return a page for each screen. Tests share it, since each has its own origin and a new page is slow."""
    context = browser.new_context(**SCREENS[request.param])
    context.set_default_timeout(30_000)
    context.add_init_script(INIT_SCRIPT)
    yield context.new_page()
    context.close()


@pytest.fixture
def open_tab(shared_page, serve):
    """Return a function that opens a path of a site, in a new tab if `is_new`.

    A script error, a request beyond loopback, injected markup or horizontal overflow fails the test.
    """
    errors = []

    def record_error(error):
        errors.append(error)

    def check_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "blob:", "data:")):
            errors.append(request.url)

    def open_site_tab(site, path, is_new=False):
        page = shared_page.context.new_page() if is_new else shared_page
        page.goto(site.url + path)
        return Tab(page)

    shared_page.on("pageerror", record_error)
    shared_page.on("requestfailed", check_request)  # The browser resolves no host.
    yield open_site_tab
    shared_page.remove_listener("pageerror", record_error)
    shared_page.remove_listener("requestfailed", check_request)
    errors += find_layout_errors(shared_page) + ["injected markup"] * shared_page.evaluate("window.isInjected ?? 0")
    shared_page.unroute_all()
    shared_page.goto("about:blank")
    assert errors == []
