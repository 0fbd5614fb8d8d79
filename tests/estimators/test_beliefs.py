"""Estimators inside a run, one answer at a time."""

import pickle
from copy import deepcopy
from math import exp

import numpy as np
import pytest

import first72
from first72.estimators.beliefs import create_beliefs
from first72.estimators.registry import make_estimator
from first72.geo import geodesic_km, shift_position

parametrize_beliefs = pytest.mark.parametrize("estimator", ["robust", "conservative2"])
POSITION = (41.01234, 19.04321)


def make_fitted_beliefs(estimator, photos=200, known=0):
    """Return beliefs after 10 volunteers (sigma 0.2 km) gave 3 answers per photo; 2 more and 20 photos have none."""
    rng, beliefs = np.random.default_rng(0), create_beliefs(make_estimator(estimator), 1.0)
    for volunteer in range(12):
        beliefs.add_volunteer(volunteer, None)
    for photo in range(photos + 20):
        beliefs.add_photo(photo, hint=POSITION if photo == photos + 19 else None)
    for photo in range(photos):
        place = shift_position(41, 19, *rng.uniform(-30, 30, 2))
        if photo < known:
            beliefs.set_known_position(photo, place)
        for volunteer in rng.permutation(10)[:3].tolist():
            beliefs.add_answer(photo, volunteer, shift_position(*place, *rng.normal(0, 0.2, 2)))
        beliefs.record_pin(photo)
    return beliefs


@parametrize_beliefs
def test_volunteer_arrays_grow_and_unknown_index_raises(estimator):
    beliefs = make_fitted_beliefs(estimator)
    for volunteer in range(12, 300):
        beliefs.add_volunteer(volunteer, None)
    beliefs.add_answer(200, 299, POSITION)
    assert len(beliefs.profiles.sigma) == 300 and beliefs.get_estimate(200)[:2] == pytest.approx(POSITION)
    assert exp(beliefs.skill(299)[0]) == pytest.approx(0.2, rel=0.3)
    for method, index in [
        (beliefs.skill, 300),
        (beliefs.skill, -1),
        (beliefs.prospects, 220),
        (beliefs.get_estimate, -1),
    ]:
        with pytest.raises(IndexError):
            method(index)


@parametrize_beliefs
def test_copies_are_independent(estimator):
    beliefs = make_fitted_beliefs(estimator)
    for clone in (pickle.loads(pickle.dumps(beliefs)), deepcopy(beliefs)):
        clone.add_answer(200, 0, POSITION)
        assert clone.get_estimate(7) == pytest.approx(beliefs.get_estimate(7), rel=0.01)
        assert clone.get_estimate(200) and not beliefs.get_estimate(200)


@parametrize_beliefs
def test_excluded_volunteers_answers_are_ignored(estimator):
    beliefs = make_fitted_beliefs(estimator)
    beliefs.add_answer(200, 10, POSITION)
    beliefs.set_aside(10)
    beliefs.add_answer(201, 10, POSITION)
    assert beliefs.get_estimate(200) is beliefs.get_estimate(201) is None
    beliefs.set_aside(10, False)
    assert beliefs.get_estimate(201)[:2] == pytest.approx(POSITION)


@parametrize_beliefs
def test_known_photos_shrink_the_offset_and_check_precision(estimator):
    assumed, checked = make_fitted_beliefs(estimator), make_fitted_beliefs(estimator, known=100)
    assert checked.get_estimate(150).radius90_km < 0.75 * assumed.get_estimate(150).radius90_km
    assert not assumed.assurance().checked and checked.assurance().checked_right == 100
    assert checked.expected_right() == pytest.approx(100, abs=3)  # Pins on photos known beforehand are not counted.
    before = assumed.expected_right()
    assumed.set_known_position(5, POSITION, audit=False)
    assert assumed.expected_right() == pytest.approx(before - 1, abs=0.2) and not assumed.assurance().checked_pins


@parametrize_beliefs
def test_copied_click_is_less_informative_than_independent_click(estimator):
    beliefs, near = make_fitted_beliefs(estimator), (POSITION[0] + 0.0005, POSITION[1])
    for photo, first, second, shown in ((200, 0, 1, None), (201, 2, 3, POSITION)):
        beliefs.add_answer(photo, first, POSITION)
        beliefs.add_answer(photo, second, near, shown)
    assert beliefs.get_estimate(201).radius90_km > 1.02 * beliefs.get_estimate(200).radius90_km


def test_clicks_on_the_hint_are_ignored():
    beliefs = make_fitted_beliefs("robust")
    for volunteer in range(3):
        beliefs.add_answer(219, volunteer, POSITION)
    beliefs.add_answer(219, 3, (41.05432, 19.01234))
    assert beliefs.get_estimate(219).lat == pytest.approx(41.05432, abs=1e-3)


def test_spammer_is_detected_without_overlapping_clicks():
    beliefs = make_fitted_beliefs("robust")
    for photo in range(200, 210):
        beliefs.add_answer(photo, 10, POSITION)
        assert photo < 202 or beliefs.prospects(photo)[0] < 0.1
    assert beliefs.skill(10)[2] > 0.7


def test_home_area_sigma_is_recovered():
    rng, beliefs = np.random.default_rng(1), create_beliefs(first72.Robust(), 1.0)
    for volunteer in range(3):
        beliefs.add_volunteer(volunteer, (41, 19, 15) if volunteer else None)
    for photo, offset in enumerate(rng.uniform(-25, 25, (400, 2))):
        beliefs.add_photo(photo)
        for volunteer in range(3):
            sigma = 0.1 if volunteer and np.hypot(*offset) < 15 else 0.5
            beliefs.add_answer(photo, volunteer, shift_position(41, 19, *rng.normal(offset, sigma)))
    assert (beliefs.sigma_km(1, 41, 19), beliefs.sigma_km(1, 41.2, 19)) == pytest.approx((0.1, 0.5), rel=0.3)


def test_custom_estimator_receives_unplaced_counts():
    class UnplacedReporter(first72.Estimator):
        def locate(self, answers, profiles, radius):
            locations = super().locate(answers, profiles, radius)
            return first72.Locations(locations.points, answers.unplaced, locations.p_within, locations.review)

    beliefs = make_fitted_beliefs(UnplacedReporter(), photos=5)
    beliefs.add_answer(4, 11, None)
    assert beliefs.get_estimate(4).radius90_km == 1


class Unchanged(first72.Robust):
    pass


class Northernmost(first72.Robust):
    def place(self, points, sigmas):
        return points[points[:, -1].argmax()]


class FirstVolunteerWeighted(first72.Robust):
    def learn(self, answers):
        profiles = super().learn(answers)
        profiles.sigma[0] /= 8
        return profiles


def test_subclasses_of_robust_change_what_they_override_and_no_more():
    baseline, unchanged = make_fitted_beliefs("robust", 40), make_fitted_beliefs(Unchanged(), 40)
    assert unchanged.get_pins(range(40)).tolist() == baseline.get_pins(range(40)).tolist()
    north = (POSITION[0] + 0.002, POSITION[1])
    for estimator, expected in ((Northernmost(), north), (FirstVolunteerWeighted(), POSITION)):
        beliefs = make_fitted_beliefs(estimator, 40)
        beliefs.add_answer(40, 0, POSITION)
        beliefs.add_answer(40, 1, north)
        assert geodesic_km(*beliefs.get_estimate(40)[:2], *expected) < 0.03


@parametrize_beliefs
def test_a_withdrawn_pin_is_no_longer_expected_to_be_right(estimator):
    beliefs = make_fitted_beliefs(estimator, 40)
    before = beliefs.expected_right()
    beliefs.withdraw_pin(30)
    assert beliefs.expected_right() == pytest.approx(before - 1, abs=0.15)


@parametrize_beliefs
def test_removed_answer_has_no_effect_on_the_estimate(estimator):
    beliefs = make_fitted_beliefs(estimator, 40)
    beliefs.add_answer(40, 0, POSITION)
    expected = beliefs.get_estimate(40)
    beliefs.add_answer(40, 1, (41.1, 19.1))
    beliefs.add_answer(40, 2, None)
    beliefs.remove_answer(40, 1)
    beliefs.remove_answer(40, 2)
    assert beliefs.get_estimate(40) == pytest.approx(expected, rel=0.01) and beliefs.clicks == 121
    beliefs.remove_answer(40, 0)
    beliefs.refit()
    assert beliefs.get_estimate(40) is None


@parametrize_beliefs
def test_reopened_photo_loses_its_pin_and_keeps_its_failed_check(estimator):
    beliefs = make_fitted_beliefs(estimator, 40)
    before = beliefs.expected_right()
    beliefs.withdraw_pin(30)
    beliefs.reopen_photo(30)
    assert beliefs.expected_right() == pytest.approx(before - 1, abs=0.15)
    beliefs.record_pin(30)
    assert beliefs.expected_right() == pytest.approx(before, abs=0.15)
    beliefs.set_known_position(5, POSITION)
    beliefs.reopen_photo(5)
    assert (beliefs.assurance().checked_pins, beliefs.assurance().checked_right) == (1, 0)
