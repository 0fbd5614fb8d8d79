"""Browser fixtures for page tests. A directory's conftest.py imports both from here.

The browser is Chromium, or the Firefox executable that the environment variable FIRST72_FIREFOX names.
"""

import os
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest

FIREFOX = os.environ.get("FIRST72_FIREFOX")
OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
PHONE = {"width": 360, "has_touch": True, "is_mobile": True}


# Playwright occupies the thread's event loop while it runs, so the fixture has module scope.
@pytest.fixture(scope="module")
def browser():
    sync_api = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    if not chromium and not FIREFOX:
        pytest.skip("Chromium is not installed")
    with sync_api.sync_playwright() as playwright:
        if FIREFOX:
            preferences = {"network.dns.disabled": True}
            yield playwright.firefox.launch(
                channel="moz-firefox", executable_path=FIREFOX, firefox_user_prefs=preferences
            )
        else:
            yield playwright.chromium.launch(executable_path=chromium, args=[*OFFLINE_FLAGS, "--disable-webgl"])


@pytest.fixture(scope="module")
def open_page(browser):
    """Return a function that opens a report's Path, or the URL of a server that the test started.

    Script errors, and requests outside that file or server, are collected in `page.errors` and fail the module.
    """
    pages = []

    def open_target(target, width=1280, **options):
        is_file = isinstance(target, Path)
        url = target.as_uri() if is_file else target
        allowed_prefixes = (
            url if is_file else urlsplit(url)._replace(path="/", query="", fragment="").geturl(),
            "blob:",
            "data:",
        )
        page = browser.new_page(viewport={"width": width, "height": 800}, **options)
        pages.append(page)
        page.errors = []
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        page.on("console", lambda message: is_file and message.type == "error" and page.errors.append(message.text))
        page.on("request", lambda request: request.url.startswith(allowed_prefixes) or page.errors.append(request.url))
        page.goto(url)
        if is_file:
            page.wait_for_selector("body[data-drawn]")
        return page

    yield open_target
    assert [page_error for page in pages for page_error in page.errors] == []


def find_layout_errors(page):
    """Return the layout errors of `page`: missing plots, clipped or overlapping text, and horizontal overflow."""
    return page.evaluate("""() => {
      const box = (node) => node.getBoundingClientRect(), errors = [], TOLERANCE = 1.5;
      const overlaps = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > TOLERANCE
        && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > TOLERANCE;
      if (document.documentElement.scrollWidth > document.documentElement.clientWidth) errors.push("scrolls sideways");
      for (const figure of document.querySelectorAll(".figure")) {
        const name = figure.getAttribute("aria-label"), frame = box(figure), size = figure._fullLayout?._size;
        if (!size || size.w < 120 || size.h < 30) errors.push(`${name}: no room for the plot`);
        const points = [...figure.querySelectorAll(".scatterlayer .point")];
        const texts = [...figure.querySelectorAll("text")].filter((text) => text.textContent.trim() && box(text).width);
        const isLevel = (text) => !/rotate\\(-?[1-9]/.test(text.getAttribute("transform"));
        const spans = texts.filter((text) => text.closest(".xtick") && isLevel(text)).map((text) => {
          const padding = text.textContent.startsWith(" ") ? 3 : 0;
          return [box(text).left + padding, box(text).right - padding];
        }).sort((a, b) => a[0] - b[0]);
        if (spans.some((span, i) => i && span[0] - spans[i - 1][1] < 3)) errors.push(`${name}: ticks touch`);
        for (const text of texts) {
          const bounds = box(text);
          const covers = (point) => text.compareDocumentPosition(point) & 2 && overlaps(bounds, box(point));
          const addError = (error) => errors.push(`${name}: “${text.textContent}” ${error}`);
          if (bounds.left < frame.left - TOLERANCE || bounds.right > frame.right + TOLERANCE) addError("is cut off");
          if (text.closest(".annotation, .textpoint") && points.some(covers)) addError("covers a point");
        }
      }
      return errors;
    }""")
