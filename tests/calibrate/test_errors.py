"""Recovery of shared errors, spam, hint following and home areas from simulated logs."""

import json

import numpy as np
import pytest

import first72
from first72.studies.calibrate.mcmc import compute_log_prior, sample_scale
from first72.studies.calibrate.values import GROUP_PREFIX

POLICY = "locked,redundancy=5,estimator=mean"


def make_scenario(volunteer_count, overrides):
    """Return `flood` with one always-present group of `volunteer_count`, and with `overrides` applied."""
    base_overrides = {
        "photos": None,
        "noise": None,
        "crowd.groups": {"everyone": {"schedule": "always"}},
        "crowd.size": volunteer_count,
    }
    photos = {"photos.count": 500, "photos.arrivals": "start", "photos.difficulty_spread": 0.5}
    return first72.load_scenario("flood", base_overrides).with_overrides(photos | overrides)


@pytest.fixture(scope="module")
def shared_error_run():
    noise = {"noise.offset_km": 0.4, "noise.misleading_share": 0.12, "noise.misled_share": 0.8}
    return first72.simulate(make_scenario(40, noise), POLICY)


@pytest.fixture(scope="module")
def shared_error_fit(shared_error_run):
    return first72.calibrate(shared_error_run.answers, truth=shared_error_run.photos[["photo", "lat", "lon"]])


def get_fitted_values(fit):
    return {row.key.removeprefix(GROUP_PREFIX): row.value for row in fit.values if row.status == "fitted"}


def test_recovers_shared_errors_from_known_photos(shared_error_run, shared_error_fit):
    estimates = get_fitted_values(shared_error_fit)
    names = "noise.offset_km", "noise.misleading_share", "noise.misled_share", "noise.decoy_km", "sigma_km"
    expected = (
        0.4,
        (shared_error_run.photos.misled_share > 0).mean(),
        0.8,
        6,
        shared_error_run.volunteers.sigma_km.median(),
    )
    assert [estimates[name] for name in names] == pytest.approx(expected, rel=0.2)
    assert "home_share" not in estimates and estimates["spammer_share"] == 0


def test_shared_error_interval_narrows_with_known_photos(shared_error_run, shared_error_fit):
    truth = shared_error_run.photos[["photo", "lat", "lon"]]
    answers = shared_error_run.answers[shared_error_run.answers.photo.isin(truth.photo[:60])]
    fits = [first72.calibrate(answers, truth=truth[:5]), first72.calibrate(answers, truth=truth), shared_error_fit]
    offset = next(row for row in fits[0].values if row.key == "noise.offset_km")
    assert offset.status == "assumed" and offset.value > 0 and "known photos" in offset.note
    (low, high), wide_range, narrow_range = (fit.scenario.uncertain["noise.shared_scale"] for fit in fits)
    assert low == 0.5 < wide_range[0] < narrow_range[0] < 1 < narrow_range[1] < wide_range[1] < high == 2


def test_a_small_team_has_a_wider_range_than_a_large_one(shared_error_run, shared_error_fit):
    teams, answers = [shared_error_run.volunteers[:count] for count in (8, 40)], shared_error_run.answers
    small, large = first72.calibrate(answers[answers.volunteer.isin(teams[0].volunteer)]), shared_error_fit
    for fit, team in zip((small, large), teams, strict=True):
        low, high = fit.scenario.uncertain["noise.sigma_scale"]
        assert low < team.sigma_km.median() / fit.summary["median_sigma_km"] < high
    small_ratio, large_ratio = (np.divide(*fit.scenario.uncertain["noise.sigma_scale"][::-1]) for fit in (small, large))
    assert 1.1**2 < large_ratio < small_ratio


def test_recovers_spam_and_hint_rates_without_biasing_skills():
    overrides = {f"{GROUP_PREFIX}spammer_share": 0.15, f"{GROUP_PREFIX}hint_rate": 0.25, "photos.hint_share": 0.5}
    run = first72.simulate(make_scenario(60, overrides), POLICY)
    estimates = get_fitted_values(first72.calibrate(run.answers.merge(run.photos[["photo", "hint_lat", "hint_lon"]])))
    names = "spammer_share", "hint_rate", "photos.hint_share", "photos.hint_sigma_km", "seconds", "sigma_km"
    expected = run.volunteers.spam_rate.mean(), 0.25, 0.5, 5, 120, run.volunteers.sigma_km.median()
    assert [estimates[name] for name in names] == pytest.approx(expected, rel=0.2)


@pytest.mark.parametrize("model", ["gnm", "cnm"])
def test_recovers_the_errors_of_a_flood_with_and_without_home_areas(model):
    run = first72.simulate(first72.load_scenario("flood", {"noise.model": model}), POLICY, seed=5)
    truth = run.photos.dropna(subset="lat")[["photo", "lat", "lon"]]
    estimates = get_fitted_values(first72.calibrate(run.answers, truth=truth))
    assert estimates["noise.offset_km"] == pytest.approx(0.3, rel=0.2)
    assert estimates["photos.difficulty_spread"] == pytest.approx(0.7, rel=0.1)
    assert 3 < estimates["noise.tail_degrees"] < 10
    assert ("home_share" in estimates) == (model == "gnm")
    if model == "gnm":
        assert estimates["home_share"] > 0.4
        assert 3 < estimates["home_radius_km"] < 10 and 3 < estimates["home_sharpness"] < 10


def test_sample_scale_has_the_target_distribution():
    rng, values = np.random.default_rng(0), [1.0]
    for _ in range(3000):
        values.append(sample_scale(values[-1], (0.01, 100), lambda scales: compute_log_prior(scales, 2, 0.2), rng))
    assert [np.log(values).mean(), np.log(values).std()] == pytest.approx([np.log(2), 0.2], abs=0.03)


def test_rejects_hours_far_beyond_fitted_hours(shared_error_run, tmp_path):
    fit = first72.calibrate(shared_error_run.answers.drop(columns=["lat", "lon"]))
    fit.save(tmp_path / "fit.toml")
    assert "only the 3 hours of this log" in fit.notes[-1]
    with pytest.raises(first72.InputError, match="fitted to 3 hours"):
        first72.load_scenario(tmp_path / "fit.toml", {"hours": 72})


def test_drill_skills_are_applied_to_base_scenario(write_activation, cli, tmp_path):
    team = {
        f"{GROUP_PREFIX}sigma_km": 0.2,
        f"{GROUP_PREFIX}seconds": 30,
        "noise.offset_km": 0.15,
        "photos.known_share": 1,
    }
    drill = first72.simulate(make_scenario(12, team | {"photos.count": 150}), "locked,estimator=mean", until=0.5)
    summary = json.loads(cli("calibrate", write_activation(drill, scenario="flood"), "--no-report", "--json").stdout)
    calibrated, flood = first72.load_scenario(tmp_path / "calibrated.toml"), first72.load_scenario("flood")
    assert (calibrated.hours, calibrated.photos.count, calibrated.crowd.size) == (
        72,
        flood.photos.count,
        flood.crowd.size,
    )
    for name, group in calibrated.groups.items():
        assert (group.sigma_km, group.seconds) == pytest.approx((drill.volunteers.sigma_km.median(), 30), rel=0.2)
        assert (group.blunder_rate, group.home_share) == (summary["blunder_rate"], 0)
        assert group.visit_minutes == flood.groups[name].visit_minutes
    assert calibrated.settings.noise.offset_km == summary["offset_km"] == pytest.approx(0.15, rel=0.3)
    assert calibrated.uncertain["crowd.seconds_scale"][1] < 1.2 and calibrated.uncertain["crowd.turnout"] == (0.6, 1)
    statuses = {row.key: row.status for row in calibrated.describe()}
    assert [statuses[key] for key in ("crowd.groups.locals.seconds", "photos.count", "photos.peak_hour")] == [
        "fitted",
        "measured",
        "assumed",
    ]
