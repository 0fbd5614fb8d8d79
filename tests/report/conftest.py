import json
import re
from html import unescape

import pytest

import first72
from tests.browser import browser, open_page  # noqa: F401

MARKUP_NAMES = [
    "<script>",
    "</script><script>window.hacked=1</script>",
    "<img src=x onerror=window.hacked=1>",
    "<b>%{x}</b> $a$ &lt;",
]
SMALL_OVERRIDES = {"photos.count": 300, "crowd.size": 40}


class FailingPolicy(first72.Policy):
    def choose_photo(self, volunteer, board):
        raise ValueError("<i>policy failed</i>")


@pytest.fixture(scope="session")
def small_scenario():
    return first72.load_scenario("earthquake", SMALL_OVERRIDES)


@pytest.fixture(scope="session")
def run(small_scenario):
    return first72.simulate(small_scenario, "locked", seed=3)


@pytest.fixture(scope="session")
def study(small_scenario):
    return first72.compare(small_scenario, ["random", "locked,redundancy=5,estimator=median"], reps=3, jobs=1)


@pytest.fixture(scope="session")
def markup_study():
    """A study of ten policies, in which every user-defined name contains markup and one policy always fails."""
    towns = [
        {"name": name, "district": name, "lat": 27.6 + 0.3 * row, "lon": 84.7, "population": 1000 - row}
        for row, name in enumerate(MARKUP_NAMES)
    ]
    overrides = {"name": MARKUP_NAMES[1], "towns.places": towns, "towns.villages": 0}
    policies = dict.fromkeys(MARKUP_NAMES, "locked") | {"a_very_long_name_" * 8: "random", "broken": FailingPolicy()}
    policies |= {spec: spec for spec in ("machine", *(f"locked,redundancy={n},estimator=median" for n in (3, 5, 7)))}
    with pytest.warns(UserWarning, match="failed"):
        return first72.compare(
            first72.load_scenario("earthquake", SMALL_OVERRIDES | overrides), policies, reps=1, jobs=1
        )


@pytest.fixture(scope="session")
def render_report(tmp_path_factory):
    """Return a function that writes a result's report, and returns its visible text and embedded figures."""
    path = tmp_path_factory.mktemp("report") / "report.html"

    def write_and_parse(result):
        html = first72.write_report(result, path, overwrite=True).read_text(encoding="utf-8")
        body, _, scripts = html.partition("<body>")[2].partition('<script type="application/json" id="figures">')
        text = " ".join(unescape(re.sub(r"<[^>]+>", " ", body.replace("<wbr>", ""))).split())
        return text, json.loads(scripts.partition("</script>")[0])

    return write_and_parse


@pytest.fixture(scope="session")
def run_report(run, render_report):
    return render_report(run)


@pytest.fixture(scope="session")
def run_figures(run):
    return first72.figures(run)


@pytest.fixture(scope="session")
def study_figures(study):
    return first72.figures(study)


@pytest.fixture(scope="session")
def sweep_scenario():
    return first72.load_scenario("earthquake", {"photos.count": 80, "crowd.size": 40, "hours": 24})
