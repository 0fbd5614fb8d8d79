"""The extension API: what custom volunteers and policies receive, can do, and expose after a run."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pytest

import first72

STEADY = {"hours": 12, "photos.count": 300, "photos.arrivals": "steady", "crowd.size": 30}


@pytest.fixture(scope="module")
def flood():
    return first72.load_scenario("flood", STEADY)


def test_a_volunteer_sees_the_id_text_hint_and_attachment(flood):
    shown, posted = {}, {}

    class AttachingPolicy(first72.Policy):
        def attach(self, photo, volunteer, board):
            posted[photo.index] = (photo.text, photo.hint)
            return photo.index

    class Reader(first72.Volunteer):
        def answer(self, photo):
            shown[photo.attachment] = photo
            return super().answer(photo)

    run = first72.simulate(flood.with_overrides({"crowd.volunteer": Reader}), AttachingPolicy)
    assert {index: (photo.text, photo.hint) for index, photo in shown.items()}.items() <= posted.items()
    assert [photo.id for photo in shown.values()] == run.photos.photo[list(shown)].tolist()
    assert any(photo.text for photo in shown.values()) and any(photo.hint for photo in shown.values())


def test_find_verify_error_rate_follows_accept_rate(table_scenario):
    photos = {"hour": np.zeros(2000), "lat": np.linspace(40, 42, 2000), "lon": np.tile([19.0, 21.0], 1000)}
    for accept_rate in (0, 0.5, 1):
        crowd = {"sigma_km": [0.05] * 12, "blunder_rate": 0.2, "accept_rate": accept_rate}
        summary = first72.simulate(table_scenario(photos, crowd), "find-verify,max_answers=2,estimator=mean").summary
        wrong, right = 0.2 * accept_rate, 0.8 * (accept_rate + (1 - accept_rate) * 0.8)
        assert (summary["wrong"] / 2000, summary["right"] / 2000) == pytest.approx((wrong, right), abs=0.03)


def test_a_policy_can_set_a_volunteer_aside_and_be_read_afterwards(table_scenario):
    class ScreeningPolicy(first72.Policy):
        estimator = "mean"

        def start(self, board):
            self.failed = []

        def answered(self, photo, volunteer, board):
            if photo.known and abs(photo.answers[-1].click[0] - photo.known[0]) > 0.05:
                board.set_aside(volunteer)
                self.failed.append(volunteer.index)

    photos = {"hour": np.zeros(200), "lat": np.linspace(40, 42, 200), "known": np.arange(200) == 0}
    scenario = table_scenario(photos, {"sigma_km": [500, 0.1, 0.1, 0.1]})
    run = first72.simulate(scenario, ScreeningPolicy)
    assert run.played_policy.failed == [0] and run.summary["right"] == 199
    assert first72.simulate(scenario, "locked").summary["right"] < 100


def test_custom_traits_show_in_the_table_of_volunteers(flood):
    @dataclass
    class Pilot(first72.Volunteer):
        licence: str = "drone"
        sigma_km = 0.01

        @cached_property
        def is_brave(self):
            return bool(self.rng.random() < 0.5)

        def abandons(self, photo):
            return self.is_brave and False

    table = first72.simulate(flood.with_overrides({"crowd.groups.locals.volunteer": Pilot}), "locked").volunteers
    pilots, others = table[table.group == "locals"], table[table.group != "locals"]
    assert set(pilots.licence) == {"drone"} and set(pilots.sigma_km) == {0.01}
    assert set(pilots.is_brave[pilots.answers > 0]) == {True, False}
    assert others.licence.isna().all() and others.sigma_km.min() > 0.01


def test_empty_subclasses_of_adaptive_and_robust_change_nothing(flood):
    class EmptyAdaptive(first72.Adaptive):
        pass

    class EmptyRobust(first72.Robust):
        pass

    expected_pins = first72.simulate(flood, "adaptive").pins
    for policy in (EmptyAdaptive(), first72.Adaptive(estimator=EmptyRobust())):
        pd.testing.assert_frame_equal(first72.simulate(flood, policy).pins, expected_pins)


@pytest.mark.parametrize(
    ("decision", "override", "holds"),
    [
        ("should_release", lambda self, photo, board: True, lambda run: run.photos.answers.median() == 1),
        ("should_release", lambda self, photo, board: False, lambda run: run.pins.empty),
        ("should_give_up", lambda self, photo, board: True, lambda run: run.photos.answers.max() == 1),
        ("wants_answer", lambda self, photo: len(photo.seen_by) < 2, lambda run: run.photos.answers.max() == 2),
        ("choose_photo", lambda self, who, board: next(iter(board.candidates(who)), None), lambda run: len(run.pins)),
        ("start", lambda self, board: None, lambda run: len(run.pins)),
        ("posted", lambda self, photo, board: board.give_up(photo), lambda run: run.answers.empty),
    ],
)
def test_overrides_in_a_subclass_of_adaptive_take_effect(flood, decision, override, holds):
    policy = type("Own", (first72.Adaptive,), {decision: override, "__module__": __name__})
    assert holds(first72.simulate(flood, policy))


def test_a_custom_estimator_receives_cannot_place_answers(flood):
    cannot_place_counts = []

    class RecordingEstimator(first72.Estimator):
        def learn(self, answers):
            cannot_place_counts.append(answers.unplaced.sum())
            return super().learn(answers)

    policy = first72.Policy()
    policy.estimator = RecordingEstimator()
    run = first72.simulate(flood, policy)
    assert 0 < cannot_place_counts[-1] <= run.summary["cannot_place"]


@pytest.mark.parametrize("turned_away", [99, 100, 390])
def test_rejected_volunteers_do_not_starve_other_idle_volunteers(table_scenario, turned_away):
    class Qualified(first72.Policy):
        estimator = "mean"

        def choose_photo(self, volunteer, board):
            return None if volunteer.index < turned_away else super().choose_photo(volunteer, board)

    scenario = table_scenario({"hour": np.linspace(0.01, 3, 100)}, {"sigma_km": [0.1] * 400}, overrides={"hours": 4})
    summary = first72.simulate(scenario, Qualified).summary
    assert summary["answers"] == 300 and summary["median_hours_to_pin"] < 0.15


def test_the_board_leaks_neither_sizes_nor_groups():
    boards = []

    class RecordingPolicy(first72.Policy):
        estimator = "mean"

        def start(self, board):
            boards.append((board.forecast, len(board.beliefs.profiles.sigma)))

    scenario = first72.load_scenario("flood", {"photos.count": 100})
    runs = [first72.simulate(scenario, RecordingPolicy, seed, until=71) for seed in range(4)]
    forecasts, crowds = zip(*boards, strict=True)
    assert len(set(forecasts)) > 2 and set(crowds) == {0}
    for run in runs:
        groups = run.volunteers.set_index("volunteer").group[run.dispatcher.volunteer_ids].to_numpy()
        assert len(set(np.flatnonzero(groups == "experts") % 10)) > 5


def test_a_wait_is_not_retried_early(table_scenario):
    class Rationing(first72.Policy):
        def start(self, board):
            self.asked = []

        def choose_photo(self, volunteer, board):
            self.asked += [board.hour] * bool(board.open)
            return first72.Wait(120) if board.open else None

    scenario = table_scenario({"hour": [1]}, {"sigma_km": [0.1]}, overrides={"hours": 6})
    assert first72.simulate(scenario, Rationing).played_policy.asked == pytest.approx([1, 3, 5])
