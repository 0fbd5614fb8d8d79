"""The Dispatcher under a plain loop, with no simulator."""

import pickle
import random
import subprocess
import sys

import pytest

import first72

AREA = (41.0, 19.0, 42.0, 20.0)
POSITION = (41.5, 19.5)
PLAIN_LOOP = """
import math, random, sys
import first72

rng, truth, people = random.Random(0), {}, []
dispatcher = first72.Dispatcher("adaptive", area=(41, 19, 42, 20), hours=12, radius_km=1, seed=0)
for step in range(3000):
    hour = step * 12 / 3000
    if step % 50 == 0:
        people.append(f"person {step}")
        dispatcher.join(people[-1], hour)
    if step % 4 == 0:
        place = truth[f"IMG_{step}.jpg"] = (rng.uniform(41, 42), rng.uniform(19, 20))
        dispatcher.post(f"IMG_{step}.jpg", hour, known=place if step % 80 == 0 else None)
    if task := dispatcher.request(rng.choice(people), hour):
        dispatcher.answer(task, [degrees + rng.gauss(0, 0.002) for degrees in truth[task.photo]], hour)
dispatcher.finish(12)
pins = dispatcher.pins
right = sum(math.dist((pin.lat, pin.lon), truth[pin.photo]) < 0.009 for pin in pins.itertuples())
print(len(pins), right, "simpy" in sys.modules)
"""


def create_dispatcher(policy, photos="a", volunteers="xyz", **options):
    """Return a Dispatcher in which `photos` are posted and `volunteers` have joined at hour 0."""
    dispatcher = first72.Dispatcher(policy, AREA, **options)
    for photo in photos:
        dispatcher.post(photo, 0)
    for volunteer in volunteers:
        dispatcher.join(volunteer, 0)
    return dispatcher


def test_a_plain_loop_gets_right_pins_without_simpy():
    process = subprocess.run([sys.executable, "-c", PLAIN_LOOP], capture_output=True, text=True)
    pins, right, has_simpy = process.stdout.split() or pytest.fail(process.stderr)
    assert 650 < int(pins) <= 750 - 38 and int(right) > 0.97 * int(pins) and has_simpy == "False"


def test_a_lock_holds_for_an_hour_and_a_late_answer_counts_once():
    dispatcher = create_dispatcher("locked,redundancy=1")
    slow = dispatcher.request("x", 0)
    assert dispatcher.request("x", 0.5) == slow and dispatcher.request("y", 0.99) is None
    assert dispatcher.request("y", 1).photo == "a"
    assert [dispatcher.answer(slow, POSITION, 2), dispatcher.answer(slow, (41.1, 19.1), 3)] == [True, False]
    assert dispatcher.pins[["photo", "answers", "hour"]].values.tolist() == [["a", 1, 2]]
    assert dispatcher.answers.values.tolist() == [["a", "x", *POSITION, 0, 2]]


def test_a_late_answer_breaks_neither_the_budget_nor_a_cap():
    dispatcher = create_dispatcher("locked", budget=1)
    late, prompt = dispatcher.request("x", 0), dispatcher.request("y", 1)
    assert not dispatcher.answer(late, POSITION, 1) and dispatcher.answer(prompt, POSITION, 1)
    dispatcher = create_dispatcher("locked", "ab", "")
    dispatcher.join("x", 0, max_answers=1)
    late, prompt = dispatcher.request("x", 0), dispatcher.request("x", 1)
    assert dispatcher.answer(prompt, POSITION, 1) and not dispatcher.answer(late, POSITION, 1)


def test_a_known_photo_looks_like_any_other_and_gets_no_pin():
    dispatcher = create_dispatcher("locked,redundancy=1", "")
    dispatcher.post("a", 0, text="bridge", known=POSITION)
    task = dispatcher.request("x", 0)
    assert task == first72.Task("a", "x", 0, "bridge")
    dispatcher.answer(task, (41.2, 19.2), 0.1)
    assert dispatcher.pins.empty and dispatcher.board.beliefs.assurance().checked_pins == 1


def test_verify_keeps_a_pin_and_withdraw_removes_it():
    dispatcher = create_dispatcher("locked,redundancy=1")
    dispatcher.answer(dispatcher.request("x", 0), POSITION, 0.1)
    dispatcher.verify("a", (41.9, 19.9), 5)
    assurance = dispatcher.board.beliefs.assurance()
    assert dispatcher.pins.lat.tolist() == pytest.approx([41.5])
    assert (assurance.checked_pins, assurance.checked_right) == (1, 0)
    dispatcher.withdraw("a", 6)
    assert dispatcher.pins.empty and dispatcher.closed_since(0) == [("a", None)]


@pytest.mark.parametrize("estimator", ["mean", "robust"])
def test_answers_set_aside_are_replaced(estimator):
    dispatcher = create_dispatcher(f"locked,redundancy=2,estimator={estimator}")
    dispatcher.answer(dispatcher.request("x", 0), (41.1, 19.1), 0.1)
    dispatcher.set_aside("x", 0.2)
    dispatcher.post("b", 0.2)
    assert dispatcher.request("x", 0.3) is None
    for volunteer in "yz":
        assert dispatcher.pins.empty
        dispatcher.answer(first72.Task("a", dispatcher.request(volunteer, 0.3).volunteer), POSITION, 0.3)
    assert dispatcher.pins.lat.tolist() == pytest.approx([41.5])
    dispatcher.set_aside("x", 0.4, aside=False)
    assert dispatcher.request("x", 0.4).photo == "b" and len(dispatcher.board.photos[0].answers) == 3


@pytest.mark.parametrize("policy", ["adaptive", "locked", "breadth-first", "early-stop", "find-verify", "kshot"])
def test_a_policy_takes_over_from_recalled_facts(policy):
    dispatcher = first72.Dispatcher(policy, AREA, hours=10)
    with dispatcher.recalling():
        for name in "abc":
            dispatcher.post(name, 0)
            dispatcher.join(name.upper(), 0)
        for photo in "ab":
            dispatcher.answer(dispatcher.assign("A", photo, 1), POSITION, 1.1)
        dispatcher.release("a", first72.Estimate(41.6, 19.6, 1, 0.9), 1.1)
    for step in range(30):
        dispatcher.join(step, hour := 2 + step / 10)
        while task := dispatcher.request(step, hour):
            lat = 41.5 if task.photo == "b" else 41.2
            dispatcher.answer(task, (lat + step % 3 / 1000, 19.5 + step % 4 / 1000), hour)
    dispatcher.finish(10)
    assert dispatcher.pins.set_index("photo").lat.to_dict() == pytest.approx(
        {"a": 41.6, "b": 41.5, "c": 41.2}, abs=0.01
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: d.request("nobody", 1), "Unknown volunteer 'nobody'"),
        (lambda d: d.leave(0, 1), "Unknown volunteer 0"),
        (lambda d: d.verify("b", POSITION, 1), "Unknown photo 'b'"),
        (lambda d: d.post("a", 1), "posted already"),
        (lambda d: d.post(None, 1), "a string or a number"),
        (lambda d: d.post("b", 1, hint=(91, 0)), "hint must be"),
        (lambda d: d.post("b", 1, priority=float("nan")), "priority must be"),
        (lambda d: d.advance(1.7e9), "hour must be in"),
        (lambda d: d.join("w", 1, home="Rome"), "home must be"),
        (lambda d: d.answer(first72.Task("a", "x"), POSITION, 1), "never assigned"),
        (lambda d: d.give_up("b", 1), "Unknown photo 'b'"),
        (lambda d: d.release("b", first72.Estimate(*POSITION), 1), "Unknown photo 'b'"),
        (lambda d: d.release("a", POSITION, 1), "pin must be"),
        (lambda d: d.assign("x", "a", 1), "recalling"),
        (lambda d: first72.Dispatcher(area=(42, 19, 41, 20)), "area must be"),
    ],
)
def test_an_invalid_call_raises_and_changes_no_state(call, message):
    dispatcher = create_dispatcher("locked")
    before = pickle.dumps(dispatcher.board)
    with pytest.raises(first72.InputError, match=message):
        call(dispatcher)
    assert pickle.dumps(dispatcher.board) == before


@pytest.mark.parametrize("estimator", ["mean", "robust"])
@pytest.mark.parametrize("index", [-1, 3, 6, 10**6])
def test_an_unknown_index_is_an_error(estimator, index):
    beliefs = create_dispatcher(f"locked,estimator={estimator}").board.beliefs
    for read in (beliefs.skill, beliefs.sigma_km, beliefs.prospects, beliefs.get_estimate):
        with pytest.raises(IndexError):
            read(index)


def answer_all_tasks(dispatcher, volunteers, hour):
    """Have `volunteers` answer accurately at `hour` until `dispatcher` has no task left."""
    rng = random.Random(0)
    while tasks := [task for volunteer in volunteers if (task := dispatcher.request(volunteer, hour))]:
        for task in tasks:
            dispatcher.answer(task, (41 + task.photo / 300 + rng.gauss(0, 0.001), 19.5 + rng.gauss(0, 0.001)), hour)


def test_adaptive_replans_at_a_constant_hour():
    dispatcher = create_dispatcher("adaptive,precision=0.9", range(200), range(20))
    answer_all_tasks(dispatcher, range(20), 0)
    dispatcher.finish(0)
    assert len(dispatcher.pins) > 190 and dispatcher.board.answers < 700


def test_expected_right_excludes_withdrawn_pins():
    dispatcher = create_dispatcher("locked,estimator=robust", range(50), range(6))
    answer_all_tasks(dispatcher, range(6), 0)
    for photo in range(40):
        dispatcher.withdraw(photo, 1)
    assert 8 < dispatcher.board.beliefs.expected_right() <= 10


def test_a_photo_that_a_subclass_of_adaptive_declines_goes_to_someone_else():
    class DecliningAdaptive(first72.Adaptive):
        def choose_photo(self, volunteer, board):
            photo = super().choose_photo(volunteer, board)
            return photo if volunteer.index else None

    dispatcher = create_dispatcher(DecliningAdaptive)
    assert dispatcher.request("x", 0) is None and dispatcher.request("y", 0).photo == "a"


def test_an_error_while_recalling_reactivates_the_policy():
    dispatcher = create_dispatcher("locked")
    with pytest.raises(first72.InputError), dispatcher.recalling():
        dispatcher.assign("x", "mistyped", 0)
    assert dispatcher.request("x", 0).photo == "a"


def test_a_withdrawn_current_task_is_not_returned_again():
    dispatcher = create_dispatcher("locked", "ab")
    dispatcher.withdraw(dispatcher.request("x", 0).photo, 0)
    assert dispatcher.request("x", 0).photo == "b"


@pytest.mark.parametrize(("photos", "people"), [(1, 5), (10, 5), (100, 10), (300, 3)])
def test_a_small_accurate_crowd_gets_pins_without_known_photos(photos, people):
    dispatcher = create_dispatcher("adaptive", range(photos), range(people))
    answer_all_tasks(dispatcher, range(people), 1)
    dispatcher.finish(2)
    assert len(dispatcher.pins) > 0.95 * photos
