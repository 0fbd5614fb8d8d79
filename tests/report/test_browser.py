"""The pages in Chromium, opened from disk."""

import re
import shutil
import subprocess
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

import first72
from tests.browser import PHONE, find_layout_errors

POINT_SELECTOR = ".scatterlayer .point"
LOCKED_POLICIES = [f"locked,redundancy={answers},estimator=median" for answers in (3, 5, 7)]
FIND_BROKEN_NUMBERS = r"""() => {
  const walker = document.createTreeWalker(document.querySelector("body"), NodeFilter.SHOW_TEXT), broken = [];
  while (walker.nextNode()) {
    if (!walker.currentNode.parentElement.closest("table, .finding")) continue;
    for (const match of walker.currentNode.data.matchAll(/\d[\d,.]*\d/g)) {
      const range = new Range();
      range.setStart(walker.currentNode, match.index);
      range.setEnd(walker.currentNode, match.index + match[0].length);
      if (range.getClientRects().length > 1) broken.push(walker.currentNode.data);
    }
  }
  return broken;
}"""


@pytest.fixture(scope="module")
def long_run(small_scenario):
    return first72.simulate(small_scenario.with_overrides({"hours": 100}), "locked", seed=3)


@pytest.fixture(scope="module")
def desktop_page(open_page, long_run, tmp_path_factory):
    return open_page(first72.write_report(long_run, tmp_path_factory.mktemp("run") / "report.html"))


@pytest.fixture(scope="module")
def phone_page(open_page, markup_study, tmp_path_factory):
    return open_page(first72.write_report(markup_study, tmp_path_factory.mktemp("study") / "report.html"), **PHONE)


def resize_viewport(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.wait_for_selector(f"body[data-drawn='{page.evaluate('document.body.clientWidth')}']")


def locate_map(page):
    return page.get_by_role("figure", name="Where the pins fall").first


def test_every_figure_renders_without_layout_errors(desktop_page, long_run):
    assert desktop_page.locator(".figure .plot-container").count() == len(first72.figures(long_run))
    assert find_layout_errors(desktop_page) == []


def test_slider_accepts_keys_and_keeps_its_hour_and_zoom_after_resize(desktop_page, long_run):
    slider, figure, towns = desktop_page.get_by_role("slider"), locate_map(desktop_page), len(long_run.world.towns)
    assert figure.locator(POINT_SELECTOR).count() == len(long_run.pins) + len(long_run.estimates) + towns
    for key in ("Home", "ArrowRight", "ArrowRight", "ArrowRight", "ArrowRight"):
        slider.press(key)
    expected = long_run.timeline.set_index("hour").loc[40]
    assert 0 < expected["right"] < long_run.summary["right"]
    figure.get_by_role("button", name="Zoom in").click()
    view = figure.evaluate("figure => figure.layout.xaxis.range")
    resize_viewport(desktop_page, 360)
    assert figure.evaluate("figure => figure.layout.xaxis.range") == pytest.approx(view)
    figure.get_by_role("button", name="Reset").click()
    assert (slider.input_value(), slider.get_attribute("aria-valuetext")) == ("40", "Hour 40")
    assert "By hour 40● {right} right ({fresh} fresh)  ✕ {wrong} wrong".format(**expected) in figure.text_content()
    assert figure.locator(POINT_SELECTOR).count() == expected[["right", "repeated", "wrong"]].sum() + towns
    assert find_layout_errors(desktop_page) == []
    slider.press("End")
    resize_viewport(desktop_page, 1280)


def test_text_has_contrast_in_automatic_dark_mode(desktop_page):
    desktop_page.emulate_media(color_scheme="dark")
    desktop_page.context.new_cdp_session(desktop_page).send("Emulation.setAutoDarkModeOverride", {"enabled": True})
    pixels = np.asarray(Image.open(BytesIO(desktop_page.locator(".figure .xtitle").first.screenshot())).convert("L"))
    assert np.ptp(pixels) > 100
    assert np.median(pixels) > 240


def test_markup_in_names_is_escaped(phone_page, markup_study):
    assert phone_page.evaluate("window.hacked") is None
    assert phone_page.locator("img, main script, header script, main i").count() == 0
    assert phone_page.title().startswith(markup_study.scenario.name)
    assert "<script>" in locate_map(phone_page).locator("text").all_text_contents()
    districts = phone_page.get_by_role("figure", name="Coverage by district").text_content()
    assert "<script>" in districts
    assert "<b>%{x}</b> $a$ &lt;" in districts


def test_nine_policies_fit_a_phone_with_distinct_labels(phone_page, markup_study):
    assert markup_study.runs["policy"].nunique() == 9
    phone_page.evaluate("document.querySelectorAll('details').forEach(node => node.open = true)")
    assert find_layout_errors(phone_page) == []
    phone_page.evaluate("document.querySelectorAll('details').forEach(node => node.open = false)")
    spider = phone_page.get_by_role("figure", name="Which photos get a right pin")
    assert spider.locator(".polarlayer .trace").count() == 9
    assert spider.locator(".polarlayer .plotbg").bounding_box()["width"] > 150
    assert set(LOCKED_POLICIES) < set(
        phone_page.get_by_role("figure", name="From collected").locator("text").all_text_contents()
    )


def test_a_sweeps_numbers_stay_whole_on_a_phone(open_page, small_scenario, tmp_path):
    scenario = small_scenario.with_overrides({"photos.count": 20, "hours": 6})
    sweep = {"crowd.size": [120], "budget": [250, 1000, 2000, 4000, 9000]}
    study = first72.compare(scenario, "locked", 1, sweep=sweep, precision=0, jobs=1)
    page = open_page(first72.write_report(study, tmp_path / "report.html"), **PHONE)
    assert find_layout_errors(page) == []
    assert page.evaluate(FIND_BROKEN_NUMBERS) == []


def test_touch_scrolls_the_page_until_the_map_is_zoomed_and_then_pans_it(phone_page):
    figure, session = locate_map(phone_page), phone_page.context.new_cdp_session(phone_page)

    def swipe_down():
        """Swipe down on the map; return the signs of the changes in the page's scroll and the map's y range."""
        figure.evaluate("figure => figure.scrollIntoView({block: 'center'})")
        state = "figure => [scrollY, figure.layout.yaxis.range[0]]"
        before, box = figure.evaluate(state), figure.bounding_box()
        for event_type, y_offset in (("touchStart", 150), *(("touchMove", 150 + 15 * step) for step in range(1, 6))):
            touch_point = {"x": box["x"] + 180, "y": box["y"] + y_offset}
            session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": [touch_point]})
        phone_page.wait_for_timeout(200)  # a pause before touchEnd prevents inertial scrolling
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        phone_page.wait_for_timeout(200)
        return np.sign(np.subtract(figure.evaluate(state), before)).tolist()

    assert swipe_down() == [-1, 0]
    figure.get_by_role("button", name="Zoom in").tap()
    assert swipe_down() == [0, 1]
    figure.get_by_role("button", name="Reset").tap()
    assert swipe_down() == [-1, 0]


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="Poppler is not installed")
@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_pdf_has_few_pages_and_no_clipped_or_collapsed_content(desktop_page, long_run, paper):
    pdf = desktop_page.pdf(format=paper)
    bbox_html = subprocess.run(
        ["pdftotext", "-bbox", "-", "-"], input=pdf, capture_output=True, check=True
    ).stdout.decode()
    pages = bbox_html.split("<page ")[1:]
    assert len(pages) <= 5
    for page in pages[:-1]:
        height = float(re.search(r'height="([\d.]+)"', page)[1])
        bottoms = [float(bottom) / height for bottom in re.findall(r'yMax="([\d.]+)"', page)]
        assert max(bottom for bottom in bottoms if bottom < 0.95) > 0.6  # the page number lies beyond 0.95
    # The last tick of both time axes and of the precision axis, and an input from a collapsed table.
    assert bbox_html.count(">100<") >= 2
    assert ">100%<" in bbox_html
    assert ">blunder_rate<" in bbox_html
