#!/usr/bin/env python3
"""Regenerate docs/images/earthquake.png, the README's image. Requires Chromium."""

import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright

import first72

POLICIES = ["locked,redundancy=5,estimator=median", "kshot", "find-verify", "early-stop,order=newest", "adaptive"]
IMAGE_PATH = Path(__file__).parents[1] / "docs/images/earthquake.png"
OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
WIDTH_PIXELS, HEIGHT_PIXELS = 700, 600


def main() -> None:
    study = first72.compare("earthquake", POLICIES, reps=10)
    figures = first72.figures(study)
    panels = [
        figures[name]
        .update_layout(width=WIDTH_PIXELS, height=HEIGHT_PIXELS)
        .to_html(full_html=False, include_plotlyjs=name == "pins", config={"staticPlot": True})
        for name in ("pins", "precision")
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE_FLAGS)
        page = browser.new_page(viewport={"width": 2 * WIDTH_PIXELS, "height": HEIGHT_PIXELS})
        page.set_content(f'<body style="margin: 0; display: flex">{"".join(panels)}')
        page.locator(".legend").nth(1).wait_for()
        page.screenshot(path=IMAGE_PATH)
    print(study.finding, IMAGE_PATH, sep="\n")


if __name__ == "__main__":
    main()
