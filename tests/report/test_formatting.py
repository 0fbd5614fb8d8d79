"""Formatting of names, paths, bars and slider steps."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from first72.report.charts import Bar, create_grouped_bars
from first72.report.formatting import abbreviate_names
from first72.report.map import compute_slider_hours
from first72.report.paths import strip_directories
from first72.report.theme import assign_styles


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/home/j.doe/My files/a.py:Mine,file=/data/v1.2 final/b.csv", "a.py:Mine,file=b.csv"),
        ("Cannot move '/a/b.csv' to '/c/d'", "Cannot move 'b.csv' to 'd'"),
        (r"C:\Users\Jo O'Neil\a.py and \\server\share\b.py", "a.py and b.py"),
        (r"No file 'C:\\Users\\jo\\a.csv'", "No file 'a.csv'"),
        ("../../home/jo/a.py, ~/work/b.py, file:///tmp/c.py", "a.py, b.py, c.py"),
        ("/home/jo/results/", "results/"),
        (r"in C:\data\, or '/b/'", r"in data\, or 'b/'"),
        ("/a/b.py failed at 3/4", "b.py failed at 3/4"),
    ],
)
def test_directories_are_stripped_from_paths(text, expected):
    assert strip_directories(text) == expected


@pytest.mark.parametrize("text", ["https://geonames.org/a/b", "Asia/Kathmandu", "1/2/2024", "a / b / c", "agents/a.py"])
def test_other_slashes_are_preserved(text):
    assert strip_directories(text) == text


@given(st.lists(st.text("ab, =/", max_size=30), unique=True), st.integers(3, 20))
def test_abbreviated_names_are_unique(names, length):
    assert len(set(abbreviate_names(names, length).values())) == len(names)


def test_bar_labels_distinguish_policies_and_unbounded_bar_is_longest():
    policies = [f"locked,redundancy={answers},estimator=median" for answers in (3, 5, 7)]
    bars = [Bar(policy, length, "x") for policy, length in zip(policies, np.array([40, np.inf, 58]), strict=True)]
    (trace,) = create_grouped_bars({"": bars}, assign_styles(policies), "").data
    assert trace.text == tuple(f"x · locked,redundancy={answers}" for answers in (3, 5, 7))
    assert trace.x[0] == 40 and 58 < trace.x[1] < np.inf


@pytest.mark.parametrize(("hours", "step_hours"), [(72, 6), (100, 10), (77, 10), (3, 0.25), (0.05, 0.05), (720, 72)])
def test_slider_has_round_steps_and_ends_at_the_last_hour(hours, step_hours):
    steps = compute_slider_hours(hours)
    assert (steps[0], steps[1], steps[-1]) == (0, step_hours, hours)
    assert 0 < np.diff(steps).min() <= np.diff(steps).max() == pytest.approx(step_hours)
