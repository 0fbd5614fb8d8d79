import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from SALib.test_functions import Ishigami
from scipy.stats import qmc

from first72.studies.runs.ranges import scale_to_ranges
from first72.studies.sensitivity.analysis import sensitivity
from first72.studies.sensitivity.indices import compute_sobol_indices
from tests.browser import PHONE, find_layout_errors

# The Ishigami function's variance and indices in closed form, for a = 7 and b = 0.1.
X1_VARIANCE, X2_VARIANCE, INTERACTION_VARIANCE = (
    (1 + 0.1 * np.pi**4 / 5) ** 2 / 2,
    49 / 8,
    0.01 * np.pi**8 * (1 / 18 - 1 / 50),
)
RANGES = dict.fromkeys(["x1", "x2", "x3", "idle"], (-np.pi, np.pi))


@pytest.mark.parametrize(("noise", "runs", "tolerance"), [(0, 128, 0.01), (2, 512, 0.04)])
def test_recovers_ishigami_indices_and_noise_share(noise, runs, tolerance):
    values = scale_to_ranges(RANGES, qmc.Sobol(4, seed=0).random(runs))
    outcomes = Ishigami.evaluate(values.to_numpy()) + np.random.default_rng(0).normal(0, noise, runs)
    keys, chance, _ = compute_sobol_indices(RANGES, values, outcomes)
    keys, variance = keys.loc[list(RANGES)], X1_VARIANCE + X2_VARIANCE + INTERACTION_VARIANCE + noise**2
    totals = np.array([X1_VARIANCE + INTERACTION_VARIANCE, X2_VARIANCE, INTERACTION_VARIANCE, 0]) / variance
    assert keys["total"].tolist() == pytest.approx(totals, abs=tolerance)
    assert keys["first_order"].tolist() == pytest.approx(
        [X1_VARIANCE / variance, X2_VARIANCE / variance, 0, 0], abs=tolerance
    )
    assert keys["total"]["idle"] < 0.01
    assert ((keys["low"] <= totals) & (totals <= keys["high"])).all()
    assert chance == pytest.approx(noise**2 / variance, abs=tolerance)


def test_pure_noise_gives_no_key_an_effect():
    values = scale_to_ranges(RANGES, qmc.Sobol(4, seed=0).random(128))
    keys, chance, _ = compute_sobol_indices(RANGES, values, np.random.default_rng(1).normal(size=128))
    assert (keys["total"].max(), chance) == (pytest.approx(0, abs=0.04), pytest.approx(1, abs=0.08))


def test_integer_range_is_sampled_uniformly():
    values = scale_to_ranges({"count": (2, 4), "scale": (2.0, 4.0)}, np.tile((np.arange(6)[:, None] + 0.5) / 6, 2))
    assert values["count"].tolist() == [2, 2, 3, 3, 4, 4]
    assert values["scale"].mean() == 3


def test_the_command_ranks_keys_and_gaps_and_resumes(cli, clockwork, tmp_path, open_page):
    vary = ["--vary", "crowd.size=1:5", "--vary", "noise.sigma_scale=0.5:2", "--set", "crowd.groups.*.blunder_rate=0.3"]
    policies = ["--policy", "locked,redundancy=1", "--policy", "locked,redundancy=2"]
    command = ["sensitivity", "clockwork.toml", *vary, *policies, "--jobs", 1, "--out", "out", "--json"]
    cli(*command, "--runs", 12, "--no-report")
    modification_times = {file: file.stat().st_mtime_ns for file in Path("out/runs").iterdir()}
    summary = json.loads(cli(*command, "--runs", 24).stdout)
    assert modification_times == {file: file.stat().st_mtime_ns for file in modification_times}
    assert len(list(Path("out/runs").iterdir())) == 2 * len(modification_times)
    assert list(summary["keys"]) == ["crowd.size", "noise.sigma_scale"]
    assert summary["keys"]["crowd.size"]["total"] > 0.95
    assert summary["keys"]["crowd.size"]["trend"] == pytest.approx(4 * 60 * 0.7, rel=0.06)
    assert summary["keys"]["noise.sigma_scale"]["total"] < 0.01
    assert summary["gaps"]["locked,redundancy=2"]["keys"]["crowd.size"]["trend"] < 0
    assert "Measure the crowd size first" in summary["finding"]
    assert len(pd.read_csv("out/runs.csv")) == 48
    page = open_page(tmp_path / "out" / "report.html", **PHONE)
    assert page.get_by_role("figure", name="What drives").count() == 3
    assert find_layout_errors(page) == []


def test_constant_metric_is_reported(clockwork):
    result = sensitivity(clockwork, {"noise.sigma_scale": (0.5, 2)}, "photos", runs=8, jobs=1)
    assert result.keys["total"].tolist() == [0]
    assert "is 400 in every run" in result.finding


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ([], "no [uncertain]"),
        (["--vary", "crowd.size=1"], "LOW:HIGH"),
        (["--vary", "crowd.size=a:b"], "two numbers"),
        (["--vary", "crowd.size=1:2", "--vary", "crowd.size=1:3"], "once"),
        (["--vary", "crowd.sise=1:3"], "crowd.size"),
        (["--vary", "crowd.size=3:1"], "low, high"),
        (["--vary", "crowd.size=3:3"], "different"),
        (["--vary", "crowd.size=1:3", "--runs", 2], "runs"),
        (["--vary", "crowd.size=1:3", "--metric", "rihgt"], "'right'"),
        (["--vary", "crowd.groups.everyone.visit_minutes=1:3"], "no effect"),
    ],
)
def test_invalid_argument_is_named_in_the_error(cli, clockwork, arguments, expected_message):
    process = cli("sensitivity", "clockwork.toml", "--jobs", 1, *arguments)
    assert (process.returncode, expected_message in process.stderr) == (2, True), process.stderr
