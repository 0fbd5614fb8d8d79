"""Reposts, irrelevant photos and model guesses in simulation."""

import numpy as np
import pytest

import first72
from first72.geo import geodesic_km
from first72.sim.world.draw import draw_world

REPOSTS = {"hour": [0, 1, 2, 9], "original": [None, 0, 0, 0]}
ACCURATE_CROWD = {"sigma_km": [0.01] * 3}


@pytest.mark.parametrize(("recall", "outcome", "answer_count"), [(0, "repeated", 12), (1, "merged", 3)])
def test_an_original_and_its_reposts_count_once(table_scenario, recall, outcome, answer_count):
    scenario = table_scenario(REPOSTS, ACCURATE_CROWD, overrides={"photos.duplicate_recall": recall})
    run = first72.simulate(scenario, "locked")
    assert run.photos.outcome.tolist() == ["right", outcome, outcome, outcome]
    expected = {
        "right": 1,
        "fresh": 1,
        "placeable": 1,
        "precision": 1,
        "p_at_radius": 1,
        "coverage": 1,
        "unreleased": 0,
    }
    expected |= {outcome: 3, "answers": answer_count, "peak_backlog": 1}
    assert {name: run.summary[name] for name in expected} == expected


def test_undetected_reposts_do_not_change_precision(bench_world):
    scenario = first72.load_scenario(bench_world(scale=0.05, reposts=0.6), {"photos.duplicate_recall": 0})
    run = first72.simulate(scenario, "locked,redundancy=1")
    pins = run.photos.dropna(subset="pin_hour")
    right_pins = pins[pins.error_km <= 1]
    assert run.summary["precision"] == len(right_pins) / len(pins)
    assert run.summary["right"] == right_pins.original.fillna(right_pins.photo).nunique() < 0.7 * len(right_pins)


def test_recall_is_the_share_of_reposts_that_every_policy_merges():
    scenario = first72.load_scenario("flood", {"photos.count": 1000, "crowd.size": 10, "photos.duplicate_share": 0.5})
    first, second = (
        first72.simulate(scenario.with_overrides({"photos.duplicate_recall": 0.6}), policy).photos
        for policy in ("locked", "machine")
    )
    assert (is_merged := first.outcome == "merged").equals(second.outcome == "merged")
    assert is_merged[(first.kind == "duplicate") & ~first.known].mean() == pytest.approx(0.6, abs=0.07)


def test_a_resumed_run_merges_into_photos_posted_earlier(table_scenario):
    scenario = table_scenario(REPOSTS, ACCURATE_CROWD, overrides={"photos.duplicate_recall": 1})
    dispatcher = first72.simulate(scenario, "locked,redundancy=1", until=1.5).dispatcher
    dispatcher.reopen("1", 1.5)
    run = first72.simulate(scenario, start=dispatcher)
    assert run.pins.photo.tolist() == ["0"] and run.pins.hour[0] > 1.5
    assert [run.summary[name] for name in ("right", "retracted", "merged", "answers")] == [1, 1, 3, 2]


def test_the_photo_table_of_a_run_is_a_valid_input(tmp_path):
    overrides = {"photos.count": 100, "crowd.size": 0, "photos.known_stock": 5}
    photos = first72.simulate(first72.load_scenario("flood", overrides), "locked").photos
    photos.to_csv(tmp_path / "photos.csv", index=False)
    (tmp_path / "scenario.toml").write_text('[photos]\nfile = "photos.csv"\n[crowd]\nsize = 0\n')
    original_ids = first72.simulate(tmp_path / "scenario.toml", "locked").photos.original
    assert original_ids.notna().any()
    assert original_ids.equals(photos.original.astype("string"))


def test_rejecting_an_irrelevant_photo_has_its_own_time(table_scenario):
    photos = {"hour": [0, 0, 0], "kind": ["irrelevant", "unplaceable", "placeable"]}
    scenario = table_scenario(
        photos, {"sigma_km": [0.1]}, None, {"crowd.irrelevant_seconds": 5, "crowd.task_spread": 0}
    )
    answers = first72.simulate(scenario, "locked,redundancy=1").answers
    assert (3600 * (answers.end_hour - answers.start_hour)).tolist() == pytest.approx([5, 60, 60])


def draw_guesses(**model_keys):
    """Return the placeable photos of a flood with a model of accuracy 0.3, and whether each guess is right."""
    overrides = {f"model.{key}": value for key, value in ({"accuracy": 0.3} | model_keys).items()}
    photos = draw_world(first72.load_scenario("flood", overrides | {"photos.count": 10_000}), 0).photos
    assert photos.guess_lat.notna().all()
    photos = photos[photos.kind == "placeable"]
    return photos, geodesic_km(photos.lat, photos.lon, photos.guess_lat, photos.guess_lon) <= 1


def test_the_model_has_the_stated_accuracy_and_is_calibrated():
    photos, is_right = draw_guesses()
    assert is_right.mean() == pytest.approx(0.3, abs=0.02)
    bins = photos.assign(is_right=is_right).groupby(np.floor(4 * photos.guess_confidence))
    assert bins.is_right.mean().tolist() == pytest.approx(bins.guess_confidence.mean().tolist(), abs=0.04)


def test_a_failed_model_misses_with_unchanged_confidence():
    photos, is_right = draw_guesses(failure_hour=24, overconfidence=2)
    is_late = (photos.hour >= 24).to_numpy()
    assert not is_right[is_late].any() and is_right[~is_late].mean() > 0.25
    assert photos.guess_confidence[is_late].mean() > 0.5
