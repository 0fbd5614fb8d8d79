"""The engine and its noise against closed forms and an independent model."""

from math import factorial

import numpy as np
import pandas as pd
import pytest

import first72
from benchmarks import plain_simpy
from first72.geo import geodesic_km


def compute_erlang_c(servers, load):
    queued = load**servers / factorial(servers) / (1 - load / servers)
    return queued / (queued + sum(load**k / factorial(k) for k in range(servers)))


def test_an_mmc_queue_waits_as_erlang_c_says(table_scenario):
    servers, arrivals_per_hour, service_hours = 5, 40, 0.1
    waits = []
    for seed in range(12):
        hours = np.sort(
            np.random.default_rng(seed).uniform(0, 6000 / arrivals_per_hour, 6000)
        )  # Poisson, given the count
        crowd = {"sigma_km": [0.1] * servers, "seconds": service_hours * 3600}
        scenario = table_scenario({"hour": hours}, crowd, overrides={"crowd.task_time": "exponential", "hours": 200})
        answers = first72.simulate(scenario, "locked,redundancy=1", seed).answers
        wait = (answers.start_hour - hours[answers.photo.astype(int)])[200:]
        waits.append(((wait > 1e-9).mean(), wait.mean()))
    wait_probability = compute_erlang_c(servers, arrivals_per_hour * service_hours)
    expected = wait_probability, wait_probability / (servers / service_hours - arrivals_per_hour)
    half_width = 2.2 * np.std(waits, axis=0, ddof=1) / np.sqrt(len(waits))
    assert (np.abs(np.mean(waits, axis=0) - expected) < half_width).all()
    assert (half_width < 0.15 * np.array(expected)).all()


def test_locked_agrees_with_the_plain_simpy_model(bench_world):
    summaries, reference_summaries = [], []
    for seed in range(5):
        path = bench_world(seed=seed)
        summaries.append(first72.simulate(path, "locked", seed).summary)
        reference_summaries.append(plain_simpy.simulate(path.parent, seed))
    for metric in ("answers", "right", "wrong"):
        assert pd.DataFrame(summaries)[metric].sum() == pytest.approx(
            pd.DataFrame(reference_summaries)[metric].sum(), rel=0.03
        )


def simulate_errors_km(table_scenario, photos=None, crowd=None, overrides=None):
    """Return the pin errors in km and the answers of a run with one volunteer and one answer per photo."""
    photos = {"hour": np.zeros(6000), "lat": 60.0, "lon": 179.999, **(photos or {})}
    scenario = table_scenario(photos, {"sigma_km": [0.5], "seconds": 10, **(crowd or {})}, overrides=overrides)
    run = first72.simulate(scenario, "locked,redundancy=1")
    return run.photos.error_km, run.answers


def test_errors_are_rayleigh_and_task_times_lognormal(table_scenario):
    errors, answers = simulate_errors_km(table_scenario, {"difficulty": 2.0})
    for km in (0.5, 1, 2, 3):
        assert (errors < km).mean() == pytest.approx(1 - np.exp(-(km**2) / 2), abs=0.02)
    log_seconds = np.log(3600 * (answers.end_hour - answers.start_hour))
    assert (log_seconds.mean(), log_seconds.std()) == pytest.approx((np.log(10), 0.6), abs=0.02)
    assert answers.lon.between(-180, 180).all()


def test_heavy_tails_are_students_t(table_scenario):
    errors, _ = simulate_errors_km(table_scenario, overrides={"noise.tail_degrees": 3})
    for km in (0.5, 1.5, 3):
        assert (errors > km).mean() == pytest.approx((1 + (km / 0.5) ** 2 / 3) ** -1.5, abs=0.015)


def test_home_sharpness_applies_only_within_the_home_radius(table_scenario):
    home = {"home_lat": 60.0, "home_lon": -179.99, "home_radius_km": 5, "home_sharpness": 5}
    errors, _ = simulate_errors_km(table_scenario, {"lat": np.tile([60.0, 60.2], 3000)}, home)
    assert (errors[::2].median(), errors[1::2].median()) == pytest.approx((0.1177, 0.589), rel=0.05)


def test_blunders_go_anywhere_or_to_the_twin(table_scenario):
    photos = {"lat": np.tile([59.0, 61.0], 3000), "lon": 10.0, "twin_lat": 50.0, "twin_lon": 10.0, "twin_share": 0.25}
    errors, answers = simulate_errors_km(table_scenario, photos, {"blunder_rate": 0.4, "sigma_km": [0.01]})
    assert (errors > 0.1).mean() == pytest.approx(0.4, abs=0.02)
    assert (geodesic_km(answers.lat, answers.lon, 50, 10) < 6).mean() == pytest.approx(0.1, abs=0.015)
    assert answers.lat.between(59.5, 60.5).mean() == pytest.approx(0.15, abs=0.015)
