import re
import runpy
import sys
from pathlib import Path

import pytest

import first72

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.py"))
SPIDER_EXAMPLE = EXAMPLES[0].with_name("spider_plot.py")
PHOTO_COUNT = 100


@pytest.fixture
def run_example(monkeypatch, capsys):
    """Return a function that runs an example at a small size, checks its output and returns its globals."""

    def run_and_check(example):
        monkeypatch.setattr(sys, "argv", [example.name, str(PHOTO_COUNT)])
        compare = first72.compare
        monkeypatch.setattr(
            first72, "compare", lambda *arguments, **options: compare(*arguments, **options | {"reps": 2})
        )
        namespace = runpy.run_path(str(example), run_name="__main__")
        output = capsys.readouterr().out
        assert "right" in output and "wrong" in output
        assert not re.search(r"\b(nan|None)\b", output)
        assert all(Path(name).is_file() for name in re.findall(r"\S+\.html", output))
        return namespace

    return run_and_check


@pytest.mark.parametrize("example", [path for path in EXAMPLES if path != SPIDER_EXAMPLE], ids=lambda path: path.name)
def test_an_example_runs_small_and_shows_right_pins_with_wrong_ones(example, run_example):
    run_example(example)


def test_the_spider_example_draws_three_policies_and_the_machine(run_example):
    study = run_example(SPIDER_EXAMPLE)["study"]
    outlines = first72.figures(study)["spider"].data
    assert [outline.name.partition("<br>")[0] for outline in outlines] == [
        "random",
        "early-stop",
        "adaptive",
        "machine",
    ]
    means = study.runs.groupby("policy", sort=False)["p_at_1km"].mean()
    assert [outline.r[0] for outline in outlines] == pytest.approx(means.tolist())
    assert "scatterpolar" in Path("spider_plot.html").read_text(encoding="utf-8")
