"""Every driver gets the same decisions from the same calls, and polling volunteers are scheduled as idle ones."""

import random
from itertools import count
from math import inf

import pandas as pd
import pytest

import first72
from first72.policies.registry import POLICIES
from first72.sim.crowd import SimulatedCrowd
from first72.sim.simulate import run_engine
from first72.sim.world.draw import draw_world
from first72.streams import create_rng
from tests.live.conftest import serve  # noqa: F401

AREA = (41.0, 19.0, 42.0, 20.0)
POSITION = (41.5, 19.5)


class RecordingDispatcher(first72.Dispatcher):
    """Records each call of the SimPy engine as the equivalent public call."""

    is_waking = False

    def log_call(self, method_name, *args, **kwargs):
        self.calls.append((method_name, args, kwargs | {"hour": self.board.hour}))

    def add_photo(self, photo, parent):
        fields = {name: getattr(photo, name) for name in ("priority", "hint", "known", "guess")}
        self.log_call("post", photo.index, duplicate_of=parent and parent.index, **fields)
        super().add_photo(photo, parent)

    def connect_volunteer(self, volunteer_id, home, max_answers):
        self.log_call("join", volunteer_id, home=home, max_answers=max_answers)
        return super().connect_volunteer(volunteer_id, home, max_answers)

    def disconnect_volunteer(self, member):
        self.log_call("leave", self.volunteer_ids[member.index])
        super().disconnect_volunteer(member)

    def _serve_idle_volunteer(self, member):
        self.is_waking = True
        try:
            return super()._serve_idle_volunteer(member)
        finally:
            self.is_waking = False

    def assign_task(self, member):
        reply = super().assign_task(member)
        if reply is not None or not self.is_waking:
            self.log_call("request", self.volunteer_ids[member.index])
        return reply

    def record_answer(self, photo, member, click):
        self.log_call("answer", first72.Task(photo.index, self.volunteer_ids[member.index]), click)
        return super().record_answer(photo, member, click)


class LastVolunteer(first72.Policy):
    """Offers each photo to the idle volunteer with the shortest wait."""

    estimator, redundancy = "mean", 1

    def choose_volunteer(self, photo, idle, board):
        return idle[-1]


@pytest.fixture(scope="module")
def world():
    overrides = {"hours": 6, "photos.count": 60, "photos.arrivals": "steady", "photos.report_share": 0}
    overrides |= {"crowd.size": 20, "crowd.groups.*.schedule": "always", "crowd.groups.*.patience_minutes": 60}
    return draw_world(first72.load_scenario("flood", overrides), 0)


@pytest.mark.parametrize("policy", POLICIES)
def test_public_calls_reproduce_the_engine(world, policy, monkeypatch):
    monkeypatch.setattr("first72.dispatch.dispatcher.POLL_TIMEOUT_HOURS", inf)  # simulated volunteers do not poll
    simulated, polled = (cls(policy, world.area, world.hours) for cls in (RecordingDispatcher, first72.Dispatcher))
    simulated.calls = []
    run_engine(SimulatedCrowd(world, 0), simulated, until=5.9)
    for method_name, args, kwargs in simulated.calls:
        if isinstance(task := getattr(polled, method_name)(*args, **kwargs), first72.Task):
            polled.skip(task)  # a simulated volunteer never asks for the same task again
    polled.advance(5.9)
    assert len(polled.answers) > 50 or policy == "machine"
    assert polled.answer_log.tobytes() == simulated.answer_log.tobytes()
    assert polled.board.given_up == simulated.board.given_up
    pd.testing.assert_frame_equal(polled.pins.drop(columns="photo"), simulated.pins.drop(columns="photo"))


@pytest.mark.parametrize("policy", [name for name in POLICIES if name != "machine"])
def test_public_calls_reproduce_the_live_service(serve, policy):  # noqa: F811
    site, dispatcher = serve(policy), first72.Dispatcher(policy)
    tokens = [site.register_volunteer() for _ in range(6)]
    for volunteer in range(6):
        dispatcher.join(volunteer, 0)
    assignment_count, hours = 0, count(0, 1e-6)  # the service's clock also advances between calls
    for photo in (None, "a", "b"):
        if photo:
            site.add_photos(photo)
            dispatcher.post(photo, next(hours))
        replies = [
            (site.request_task(token), dispatcher.request(index, next(hours))) for index, token in enumerate(tokens)
        ]
        assert [bool(reply) for reply, _ in replies] == [bool(task) for _, task in replies]
        for token, (reply, task) in zip(tokens, replies, strict=True):
            if task:
                assignment_count += 1
                site.fetch_json(token, "answer", {"task": reply["task"], "lat": POSITION[0], "lon": POSITION[1]})
                dispatcher.answer(task, POSITION, next(hours))
    assert assignment_count >= 2 and list(site.get_pins()) == dispatcher.pins.photo.tolist()


def test_an_uncollected_reservation_does_not_survive_a_restart_of_the_live_service(serve):  # noqa: F811
    site = serve()
    idle_token, other_token = site.register_volunteer(), site.register_volunteer()
    assert site.request_task(idle_token) is None
    site.add_photos("a")
    assert site.request_task(other_token) is None
    site = serve()
    assert site.complete_task(other_token)["task"] == 1 and list(site.get_pins()) == ["a"]


@pytest.mark.parametrize("policy", [name for name in POLICIES if name != "machine"])
def test_public_calls_reproduce_a_replay(policy, monkeypatch):
    rng, dispatchers = random.Random(0), []
    clicks = {
        (photo, volunteer): (41.5 + rng.gauss(0, 0.003), 19.5)
        for photo in range(9)
        for volunteer in range(photo % 4, 8)
    }
    answers = pd.DataFrame(
        [(*key, *click) for key, click in clicks.items()], columns=["photo", "volunteer", "lat", "lon"]
    )
    truth = pd.DataFrame({"photo": range(9), "lat": 41.5, "lon": 19.5})
    with monkeypatch.context() as patch:
        patch.setattr(first72.Dispatcher, "finish", lambda self, hour: dispatchers.append(self))
        policy += ",answer_cost=0.1" * (policy == "adaptive")
        first72.replay(answers, truth, policy, reps=1)
    (replayed,) = dispatchers
    dispatcher = first72.Dispatcher(policy, replayed.board.area, seed=replayed.seed, forecast=9, fresh_hours=72)
    for volunteer in replayed.volunteer_ids:
        dispatcher.join(volunteer, 0)
        dispatcher.leave(volunteer, 0)
    for photo in replayed.photo_ids:
        dispatcher.post(photo, 0, only_for=range(photo % 4, 8))
    for turn, volunteer in enumerate(
        create_rng(replayed.seed, "turns").permutation(sorted(answers.volunteer)).tolist()
    ):
        if task := dispatcher.request(volunteer, hour := turn * (72 / len(clicks))):
            dispatcher.answer(task, clicks[task.photo, volunteer], hour + 0.25)
        dispatcher.leave(volunteer, hour)
    assert len(replayed.answers) >= 9
    pd.testing.assert_frame_equal(dispatcher.answers, replayed.answers)


@pytest.fixture
def reserved():
    """A Dispatcher with the idle volunteers x and y, and photo a reserved for y."""
    dispatcher = first72.Dispatcher(LastVolunteer, AREA)
    for volunteer in "xy":
        dispatcher.join(volunteer, 0)
        assert dispatcher.request(volunteer, 0) is None
    dispatcher.post("a", 0)
    return dispatcher


def test_a_reservation_is_returned_by_the_next_request_which_starts_the_task(reserved):
    assert reserved.request("x", 0.01) is None
    reserved.answer(reserved.request("y", 0.02), POSITION, 0.03)
    assert reserved.answers.values.tolist() == [["a", "y", *POSITION, 0.02, 0.03]]


@pytest.mark.parametrize("has_left", [True, False])
def test_a_reservation_is_undone_when_its_volunteer_leaves_or_stops_polling(reserved, has_left):
    assert reserved.request("x", 0.02) is None
    if has_left:
        reserved.leave("y", 0.02)
    assert reserved.request("x", 0.02 if has_left else 0.04).photo == "a"
    assert reserved.board.photos[0].seen_by == (0,) and reserved.board.under_way == 1 and not reserved.expired


def test_a_reservation_of_a_withdrawn_photo_is_not_returned(reserved):
    reserved.withdraw("a", 0)
    assert reserved.request("y", 0) is None and reserved.board.under_way == 0


class SeenByScan(first72.Policy):
    def choose_photo(self, volunteer, board):
        return next((photo for photo in board.open.values() if volunteer.index not in photo.seen_by), None)


@pytest.mark.parametrize("policy", ["locked", "breadth-first", "adaptive", SeenByScan])
@pytest.mark.parametrize("second_allowlist", [None, "xy"])
def test_only_for_restricts_one_photo_and_no_other(policy, second_allowlist):
    dispatcher = first72.Dispatcher(policy, AREA)
    for volunteer in "xy":
        dispatcher.join(volunteer, 0)
    dispatcher.post("a", 0, only_for="x")
    dispatcher.post("b", 0, only_for=second_allowlist)
    dispatcher.skip(task := dispatcher.request("y", 0))
    assert task.photo == "b" and dispatcher.request("y", 0) is None and dispatcher.request("x", 0).photo == "a"
