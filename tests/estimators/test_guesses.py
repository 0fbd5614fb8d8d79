"""A model's guesses as evidence, in runs and in `consensus`."""

import numpy as np
import pandas as pd
import pytest

import first72
from first72.errors import InputError
from first72.estimators.beliefs import create_beliefs
from first72.geo import geodesic_km, shift_position
lazy from benchmarks.real_crowds import load_data_set, score_estimator

PHOTO_COUNT, VOLUNTEER_COUNT = 600, 20


def make_stream(hit_rates, miss_km=4.0):
    """Return the true positions, and guesses that are within 0.25 km per axis with probabilities `hit_rates`."""
    rng = np.random.default_rng(0)
    truth = rng.uniform(-30, 30, (PHOTO_COUNT, 2))
    errors = rng.normal(0, np.where(rng.random(PHOTO_COUNT) < hit_rates, 0.25, miss_km), (2, PHOTO_COUNT)).T
    return (np.column_stack(shift_position(41, 19, *points.T)) for points in (truth, truth + errors))


def run_stream(truth, guesses, confidence):
    """Return beliefs after 2 clicks per photo, and per photo the chance before any click and the estimate after one."""
    rng, beliefs = np.random.default_rng(1), create_beliefs(first72.Robust(), 1.0)
    for volunteer in range(VOLUNTEER_COUNT):
        beliefs.add_volunteer(volunteer, None)
    chances, estimates = [], []
    for photo, position in enumerate(truth):
        beliefs.add_photo(photo)
        if guesses is not None:
            beliefs.add_guess(photo, guesses[photo], np.broadcast_to(confidence, PHOTO_COUNT)[photo])
        assert beliefs.get_estimate(photo) is None
        chances.append(beliefs.prospects(photo)[0])
        for volunteer in rng.permutation(VOLUNTEER_COUNT)[:2].tolist():
            sigma_km = 20 if rng.random() < 0.1 else 0.3
            beliefs.add_answer(photo, volunteer, shift_position(*position, *rng.normal(0, sigma_km, 2)))
            estimates.append(beliefs.get_estimate(photo))
    estimates = np.array(estimates[::2])
    return np.array(chances), estimates[:, 3], geodesic_km(*estimates[:, :2].T, *truth.T) < 1


def test_overconfident_model_is_recalibrated():
    hit_rates = np.random.default_rng(2).uniform(0.02, 0.9, PHOTO_COUNT)
    chances, p_within, is_right = run_stream(*make_stream(hit_rates), hit_rates**0.2)
    assert not chances[:15].any() and np.abs(chances - hit_rates)[200:].mean() < 0.08
    is_confirmed = p_within > 0.95
    assert is_confirmed.sum() > 120 and is_right[is_confirmed].mean() > 0.96


@pytest.mark.parametrize("miss_km", [4, 40])
def test_useless_model_does_no_harm(miss_km):
    truth, guesses = make_stream(0, miss_km)
    chances, p_within, is_right = run_stream(truth, guesses, 0.99)
    _, baseline_p_within, baseline_is_right = run_stream(truth, None, None)
    assert chances.max() < 0.15 and is_right.sum() >= baseline_is_right.sum() - 2
    assert np.mean((p_within - is_right) ** 2) < np.mean((baseline_p_within - baseline_is_right) ** 2) + 0.003


@pytest.mark.parametrize("miss_km", [4, 40])
def test_degraded_model_is_detected_within_forty_photos(miss_km):
    chances, *_ = run_stream(*make_stream(0.8 * (np.arange(PHOTO_COUNT) < 400), miss_km), 0.9)
    assert chances[300:400].mean() == pytest.approx(0.8, abs=0.08) and chances[440:].max() < 0.2


def test_calibrated_model_measures_volunteers_who_never_overlap():
    (truth, guesses), rng = make_stream(0.9), np.random.default_rng(1)
    photos = pd.DataFrame({"photo": range(PHOTO_COUNT), "volunteer": np.arange(PHOTO_COUNT) % 6})
    is_random = (photos.volunteer == 5).to_numpy()
    lat, lon = shift_position(*np.where(is_random, truth[::-1].T, truth.T), *rng.normal(0, 0.3, (2, PHOTO_COUNT)))
    known = photos.assign(lat=truth[:, 0], lon=truth[:, 1])[~is_random][:20]
    without, with_guesses = (
        first72.consensus(photos.assign(lat=lat, lon=lon), truth=known, guesses=table).volunteers.blunder_rate
        for table in (None, photos.assign(lat=guesses[:, 0], lon=guesses[:, 1]))
    )
    assert without[5] < 0.3 and with_guesses[5] > 0.8 and with_guesses[:5].max() < 0.1


def test_guesses_of_a_real_model_improve_consensus(shared):
    tables, truth = load_data_set(shared / "data", "imageo")
    answers = tables["all"][0]
    guesses = answers.query("volunteer == 'v1'").assign(confidence=0.8)
    without, with_guesses = (
        score_estimator(answers.query("volunteer in ['v2', 'v3']"), truth, "robust", 25, guesses=table)
        for table in (None, guesses)
    )
    assert with_guesses["Brier"] < without["Brier"] and with_guesses["median error"] < without["median error"]


@pytest.mark.parametrize(
    ("changes", "estimator", "message"),
    [
        ({}, "median", "need the estimator robust"),
        ({"confidence": [0.5, 80]}, "robust", "confidence"),
        ({"photo": ["a", "a"]}, "robust", "two different guesses"),
        ({"photo": ["c", "d"]}, "robust", "none of the guess table's photos"),
    ],
)
def test_invalid_guesses_raise(changes, estimator, message):
    positions = pd.DataFrame({"photo": ["a", "b"], "lat": [41.0, 41.1], "lon": 19.0})
    with pytest.raises(InputError, match=message):
        first72.consensus(positions.assign(volunteer="v"), estimator, guesses=positions.assign(**changes))
