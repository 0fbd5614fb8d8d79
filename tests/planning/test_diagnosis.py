import json

import pytest

from first72.policies.registry import make_policy
from first72.studies.runs.diagnosis import diagnose
from first72.studies.runs.runner import Runner

SMALL = {"photos.count": 80, "crowd.groups.*.seconds": 299, "crowd.size": 7}  # each person answers 12 photos


@pytest.mark.parametrize(
    ("overrides", "policy", "limit", "pins"),
    [
        ({"crowd.size": 2}, "locked,redundancy=1", "hours", 48),
        ({"budget": 20}, "locked,redundancy=1", "budget", 40),
        ({"crowd.groups.*.sigma_km": 0.7, "crowd.groups.*.sigma_spread": 0}, "locked,redundancy=1", "sigma", 78.6),
        ({}, "locked,redundancy=7", "policy", None),
        ({}, "locked,redundancy=1", None, 80),
    ],
)
def test_the_binding_limit_is_named(clockwork, overrides, policy, limit, pins):
    with Runner(jobs=1) as runner:
        diagnosis = diagnose(clockwork.with_overrides(SMALL | overrides), make_policy(policy), policy, runner, 0)
    assert diagnosis.limit == limit
    assert pins is None or diagnosis.remedies[0]["pins"] == pytest.approx(pins, abs=2)


def test_run_diagnoses_a_poor_result_in_its_output_and_report(cli, clockwork, tmp_path):
    arguments = ["run", "clockwork.toml", "--set", "crowd.size=1", "--json"]
    assert json.loads(cli(*arguments, "--no-diagnose", "--no-report").stdout)["diagnosis"] is None
    assert json.loads(cli(*arguments, "--out", "out").stdout)["diagnosis"]["limit"] == "hours"
    assert "twice the crowd gives 120 right pins" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("radius_km", "has_warning"), [(0.25, True), (1, False)])
def test_new_warns_of_a_radius_below_the_click_error(cli, radius_km, has_warning):
    process = cli("new", "ours.toml", "--from", "flood", "--set", f"radius_km={radius_km}")
    assert ("sigma against the radius" in " ".join(process.stdout.split())) == has_warning
