"""Evidence that is not independent: unmeasured volunteers, colluding accounts, hints and easy known photos."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

import first72
from benchmarks.crowds import Colluding, NearHint
from first72.geo import geodesic_km, shift_position
from tests.estimators.test_robust import make_answers

parametrize_policies = pytest.mark.parametrize("policy", ["adaptive", "early-stop,confidence=0.8"])


class Activation:
    """A Dispatcher with photos at random positions."""

    def __init__(self, policy):
        self.dispatcher = first72.Dispatcher(policy, (41, 19, 41.5, 19.6), hours=72)
        self.rng, self.truth, self.hour = np.random.default_rng(0), [], 0

    def draw_position(self):
        return shift_position(41.25, 19.3, *self.rng.uniform(-20, 20, 2))

    def add_noise(self, position, sigma_km):
        return shift_position(*position, *self.rng.normal(0, sigma_km, 2))

    def post_photos(self, count):
        for _ in range(count):
            self.dispatcher.post(len(self.truth), self.hour)
            self.truth.append(self.draw_position())

    def answer_tasks(self, click_functions, round_count, shuffle=True):
        """Have each volunteer in `click_functions` answer a task per round, in dict order unless `shuffle`."""
        for volunteer in click_functions:
            self.dispatcher.join(volunteer, self.hour)
        order = self.rng.permutation if shuffle else np.array
        for volunteer in np.concat([order(list(click_functions)) for _ in range(round_count)]).tolist():
            self.hour += 0.002
            if task := self.dispatcher.request(volunteer, self.hour):
                self.dispatcher.answer(task, click_functions[volunteer](task.photo), self.hour)
        for volunteer in click_functions:
            self.dispatcher.leave(volunteer, self.hour)

    def make_careful_volunteers(self, sigma_km=0.15, ids=range(10)):
        return dict.fromkeys(ids, lambda photo: self.add_noise(self.truth[photo], sigma_km))

    def make_colluding_accounts(self, jitter_km=0.03, is_position_fixed=False):
        """Return five accounts that click one wrong position per posted photo, or the same one for all photos."""
        positions = [self.draw_position() for _ in self.truth]
        return dict.fromkeys(
            range(10, 15), lambda photo: self.add_noise(positions[0 if is_position_fixed else photo], jitter_km)
        )

    def finish(self):
        """Finish the activation; return the numbers of right and wrong pins."""
        self.dispatcher.finish(self.hour)
        pins = self.dispatcher.pins
        is_right = geodesic_km(pins.lat, pins.lon, *np.array(self.truth)[pins.photo.astype(int)].T) <= 1
        return is_right.sum(), (~is_right).sum()


@parametrize_policies
def test_no_pin_rests_on_an_unmeasured_volunteer(policy):
    activation = Activation(policy)
    activation.post_photos(60)
    activation.answer_tasks(activation.make_careful_volunteers(), 40)
    activation.post_photos(20)
    activation.answer_tasks({99: lambda photo: activation.draw_position()}, 20)
    assert activation.finish() == (60, 0)


def test_unconfirmed_clicks_of_a_measured_volunteer_lose_trust():
    activation = Activation("early-stop,confidence=0.8")
    activation.post_photos(60)
    activation.answer_tasks(activation.make_careful_volunteers(), 40)
    activation.post_photos(100)
    activation.answer_tasks({0: lambda photo: activation.draw_position()}, 100)
    assert activation.finish()[1] < 25


@parametrize_policies
@pytest.mark.parametrize("sigma_km", [0.15, 0.3])
def test_five_accounts_of_one_person_count_as_one(policy, sigma_km):
    activation = Activation(policy)
    activation.post_photos(400)
    wrong_positions = [activation.add_noise(position, 5) for position in activation.truth]
    accounts = dict.fromkeys(range(10, 15), lambda photo: activation.add_noise(wrong_positions[photo], 0.03))
    activation.answer_tasks(activation.make_careful_volunteers(sigma_km) | accounts, 130)
    right_count, wrong_count = activation.finish()
    assert right_count > 360 and wrong_count <= 0.05 * (right_count + wrong_count)
    assert sum(activation.dispatcher.board.beliefs.sigma_km(index) > 1 for index in range(15)) == 5


@pytest.mark.parametrize(
    ("order", "sigma_km", "jitter_km", "is_position_fixed"),
    [
        ("shuffled", 0.15, 0.03, False),
        ("shuffled", 0.15, 0.1, False),
        ("last", 0.15, 0.03, False),
        ("last", 0.1, 0.1, False),
        ("last", 0.15, 0.03, True),
        ("first", 0.3, 0.1, False),
    ],
)
def test_accounts_confirmed_only_by_one_another_carry_few_pins(order, sigma_km, jitter_km, is_position_fixed):
    activation = Activation("adaptive")
    activation.post_photos(300)
    careful = activation.make_careful_volunteers(sigma_km)
    accounts = activation.make_colluding_accounts(jitter_km, is_position_fixed)
    volunteers = accounts | careful if order == "first" else careful | accounts
    activation.answer_tasks(volunteers, 90, shuffle=order == "shuffled")
    right_count, wrong_count = activation.finish()
    assert right_count >= 285 and wrong_count <= 8


@pytest.mark.parametrize("team_size", [2, 3])
@pytest.mark.parametrize("earlier_photo_count", [0, 60])
def test_small_team_gets_pins_without_overlap_with_the_majority(team_size, earlier_photo_count):
    activation = Activation("adaptive")
    activation.post_photos(earlier_photo_count)
    activation.answer_tasks(activation.make_careful_volunteers(), 40)
    activation.post_photos(60)
    activation.answer_tasks(activation.make_careful_volunteers(ids=range(20, 20 + team_size)), 70)
    assert activation.finish() == (earlier_photo_count + 60, 0)


def test_setting_aside_a_colluding_majority_restores_the_honest_minority():
    activation = Activation("adaptive")
    activation.post_photos(100)
    careful, accounts = activation.make_careful_volunteers(ids=range(3)), activation.make_colluding_accounts()
    activation.answer_tasks(careful | accounts, 15)
    for account in accounts:
        activation.dispatcher.set_aside(account, activation.hour)
    activation.answer_tasks(careful, 100)
    right_count, wrong_count = activation.finish()
    assert right_count >= 90 and wrong_count == 0


@pytest.mark.parametrize("volunteer_class", [Colluding, NearHint])
def test_claimed_precision_holds_with_followers(volunteer_class):
    scenario = first72.load_scenario("flood", {"crowd.volunteer": volunteer_class})
    summaries = [first72.simulate(scenario, "early-stop", seed).summary for seed in (1, 2)]
    assert np.mean([summary["claimed_precision"] - summary["precision"] for summary in summaries]) < 0.015
    assert min(summary["right"] for summary in summaries) > 200


@dataclass
class ManyColluding(Colluding):
    share: float = 0.3


def test_many_colluders_neither_stop_pins_nor_inflate_the_claim():
    scenario = first72.load_scenario("flood", {"crowd.volunteer": ManyColluding})
    # On these seeds, two fifths of the nearest-click distances in one fit are between colluders.
    summaries = [first72.simulate(scenario, "adaptive", seed).summary for seed in (31, 5000, 5007)]
    assert min(summary["right"] for summary in summaries) > 300
    assert np.mean([summary["claimed_precision"] - summary["precision"] for summary in summaries]) < 0.015


def test_fit_recovers_from_an_overestimated_initial_sigma():
    activation = Activation("adaptive")
    activation.post_photos(100)
    activation.answer_tasks(activation.make_careful_volunteers(sigma_km=8), 2)
    activation.answer_tasks(activation.make_careful_volunteers(), 50)
    assert activation.finish()[0] >= 90


@pytest.mark.parametrize("known_difficulty", [1, 0.35])
def test_easy_known_photos_are_detected_and_do_not_shrink_the_offset(known_difficulty):
    answers, truth, sigma, _ = make_answers(3, photos=900, difficulty=0.5)
    is_known = np.arange(len(truth)) < 120
    scale = np.where(is_known, known_difficulty, 1)[:, None]
    points = truth[answers.photo] + (answers.points - truth[answers.photo]) * scale[answers.photo]
    truth += 0.6 * np.median(sigma) * scale * np.random.default_rng(0).standard_normal(truth.shape)
    profiles = first72.Robust().learn(replace(answers, points=points, known=np.where(is_known[:, None], truth, np.nan)))
    assert profiles.population.known_difficulty == pytest.approx(known_difficulty, rel=0.15)
    assert profiles.population.offset_ratio == pytest.approx(0.6, rel=0.35)


@pytest.mark.parametrize(("known_difficulty", "is_checked"), [(1, True), (0.3, False)])
def test_easy_known_photos_do_not_check_precision(bench_world, known_difficulty, is_checked):
    scenario = bench_world(seed=1, scale=0.1, known=0.1, known_difficulty=known_difficulty)
    assert first72.simulate(scenario, "adaptive").assurance.checked == is_checked
