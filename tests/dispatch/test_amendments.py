"""Duplicates, guesses, estimates, and the calls that amend or take back a pin."""

import random

import pytest

import first72
from first72.policies.registry import POLICIES

AREA = (41.0, 19.0, 42.0, 20.0)
POSITION, FAR_POSITION = (41.5, 19.5), (41.1, 19.9)


def create_dispatcher(policy="locked,redundancy=2", photos="a", volunteers="uvwxyz"):
    dispatcher = first72.Dispatcher(policy, AREA)
    for photo in photos:
        dispatcher.post(photo, 0)
    for volunteer in volunteers:
        dispatcher.join(volunteer, 0)
    return dispatcher


def answer_tasks(dispatcher, hour=0.1, **clicks):
    """Have each volunteer in `clicks` request and answer one task at `hour`. Return the last task."""
    for volunteer, click in clicks.items():
        dispatcher.answer(task := dispatcher.request(volunteer, hour), click, hour)
    return task


def test_chain_of_duplicates_merges_into_the_original():
    dispatcher = create_dispatcher(photos="ba")
    dispatcher.post("copy", 0, 9, "PEOPLE TRAPPED", hint=FAR_POSITION, duplicate_of="a")
    dispatcher.post("copy of copy", 0, 2, "Roof", duplicate_of="copy")
    task = answer_tasks(dispatcher, x=POSITION, y=POSITION)
    assert (task.photo, task.text, task.hint) == ("a", "PEOPLE TRAPPED\nRoof", FAR_POSITION)
    assert dispatcher.get_duplicates("a") == ["copy", "copy of copy"] and dispatcher.get_original("copy of copy") == "a"
    dispatcher.post("late copy", 1, duplicate_of="copy")
    assert dispatcher.get_pin("late copy")[:2] == pytest.approx(POSITION)
    assert dispatcher.pins["photo"].tolist() == ["a"] and list(dispatcher.board.open) == [0]


def test_split_restores_both_groups():
    dispatcher = create_dispatcher(photos="ba")
    dispatcher.post("other", 0, 9, "Roof", hint=FAR_POSITION, duplicate_of="a")
    dispatcher.post("copy of other", 0, duplicate_of="other")
    dispatcher.post("copy of a", 0, text="Bridge", duplicate_of="a")
    dispatcher.split("other", 0)
    assert (dispatcher.get_duplicates("a"), dispatcher.get_duplicates("other")) == (["copy of a"], ["copy of other"])
    tasks = [dispatcher.request(volunteer, 0) for volunteer in "uvwxyz"][::2]
    expected = [("other", "Roof", FAR_POSITION), ("b", "", None), ("a", "Bridge", None)]
    assert [(task.photo, task.text, task.hint) for task in tasks] == expected
    with pytest.raises(first72.InputError, match="not merged"):
        dispatcher.split("other", 0)


def test_geotagged_duplicate_pins_its_original_until_split():
    dispatcher = create_dispatcher()
    dispatcher.post("tagged", 0, known=POSITION, duplicate_of="a")
    assert dispatcher.get_pin("a") == (*POSITION, 0, 1) and not dispatcher.board.open
    dispatcher.split("tagged", 1)
    assert dispatcher.pins["photo"].tolist() == ["tagged"] and dispatcher.get_status("a") == "open"


def test_split_takes_back_a_pin_that_rested_on_the_duplicates_guess():
    dispatcher = create_dispatcher("machine")
    dispatcher.post("other", 0, guess=first72.Estimate(*POSITION, p_within=0.9), duplicate_of="a")
    assert dispatcher.pins["photo"].tolist() == ["a"]
    dispatcher.split("other", 1)
    assert dispatcher.pins["photo"].tolist() == ["other"]


def test_reopening_a_wrong_gps_tag_gives_a_pin_that_counts():
    dispatcher = create_dispatcher("locked,redundancy=2,estimator=robust", photos="")
    dispatcher.post("tagged", 0, known=FAR_POSITION)
    dispatcher.place("tagged", FAR_POSITION, 0)
    dispatcher.reopen("tagged", 0)
    answer_tasks(dispatcher, x=POSITION, y=(41.501, 19.5))
    pin, assurance = dispatcher.get_pin("tagged"), dispatcher.board.beliefs.assurance()
    assert pin[:2] == pytest.approx(POSITION, abs=0.002)
    assert assurance.checked_pins == 0 and assurance.claimed is not None


def test_known_photo_has_a_pin_only_if_placed():
    dispatcher = create_dispatcher(photos="")
    dispatcher.post("known", 0, known=POSITION)
    dispatcher.post("copy", 0, duplicate_of="known")
    answer_tasks(dispatcher, x=FAR_POSITION)
    assert dispatcher.get_pin("copy") is None and dispatcher.estimates.empty
    dispatcher.place("known", POSITION, 0.1)
    answer_tasks(dispatcher, y=FAR_POSITION)
    assert dispatcher.pins[["photo", "lat", "lon"]].to_numpy().tolist() == [["known", *POSITION]]
    assurance = dispatcher.board.beliefs.assurance()
    assert (assurance.checked_pins, assurance.checked_right) == (1, 0)


def test_priority_can_be_raised_and_lowered():
    dispatcher = create_dispatcher("locked,redundancy=1", photos="abc")
    for photo, priority in [("c", 5), ("b", 9), ("b", 0)]:
        dispatcher.set_priority(photo, priority, 0)
    assert [dispatcher.request(volunteer, 0).photo for volunteer in "xyz"] == list("cab")


def test_late_guess_reaches_the_policy():
    dispatcher = create_dispatcher("machine,confidence=0.5")
    dispatcher.set_guess("a", first72.Estimate(*POSITION, p_within=0.9), 1)
    assert dispatcher.get_pin("a")[:2] == POSITION
    with pytest.raises(first72.InputError, match=r"\[0, 1\], got 80"):
        dispatcher.set_guess("a", first72.Estimate(*POSITION, p_within=80), 1)


def test_given_up_photo_keeps_its_estimate_when_reopened():
    dispatcher = create_dispatcher("locked")
    answer_tasks(dispatcher, x=POSITION, y=None, z=None)
    assert dispatcher.get_status("a") == "given_up" and dispatcher.estimates["answers"].tolist() == [3]
    dispatcher.reopen("a", 1)
    assert dispatcher.get_status("a") == "open" and dispatcher.get_estimate("a")[:2] == pytest.approx(POSITION)


def test_reopened_pin_rests_on_new_answers_only():
    dispatcher = create_dispatcher()
    answer_tasks(dispatcher, x=FAR_POSITION, y=FAR_POSITION)
    dispatcher.withdraw("a", 1)
    assert dispatcher.estimates.empty
    dispatcher.reopen("a", 1)
    answer_tasks(dispatcher, 2, u=POSITION, v=POSITION)
    assert dispatcher.pins[["lat", "lon", "answers", "hour"]].to_numpy().tolist() == [pytest.approx([*POSITION, 2, 2])]
    assert [pin[:2] for _, pin in dispatcher.closed_since(0)] == [pytest.approx(POSITION)] * 2


def test_undo_takes_back_the_pin_and_returns_the_task():
    dispatcher = create_dispatcher(photos="ab")
    task = answer_tasks(dispatcher, x=POSITION, y=FAR_POSITION)
    next_task = dispatcher.request("y", 0.1)
    assert dispatcher.undo(task, 0.2) and not dispatcher.undo(task, 0.2)
    assert dispatcher.pins.empty and dispatcher.reopened_since(0) == [("a", "undo")]
    assert answer_tasks(dispatcher, 0.3, y=POSITION) == task and dispatcher.request("y", 0.3) == next_task
    assert dispatcher.get_pin("a")[:2] == pytest.approx(POSITION) and len(dispatcher.answers) == 2


def run_crowd(policy):
    """Return a Dispatcher after six careful volunteers have answered 40 photos under `policy`."""
    rng, dispatcher = random.Random(0), create_dispatcher(policy, range(40))
    for step in range(400):
        if task := dispatcher.request("uvwxyz"[step % 6], step / 100):
            click = (41.1 + task.photo / 50 + rng.gauss(0, 0.001), 19.5 + rng.gauss(0, 0.001))
            dispatcher.answer(task, click, step / 100)
    return dispatcher


@pytest.mark.parametrize("policy", sorted(POLICIES.keys() - {"machine", "oracle"}))
def test_no_pin_survives_without_its_volunteers(policy):
    dispatcher = run_crowd(policy)
    pinned = set(dispatcher.pins["photo"])
    for volunteer in "uvwxyz":
        dispatcher.set_aside(volunteer, 5)
    assert len(pinned) > 20 and dispatcher.pins.empty and len(dispatcher.board.open) == 40
    dispatcher.join("new", 5)
    assert dispatcher.request("new", 5)


def test_supported_and_confirmed_pins_survive_set_aside():
    dispatcher = run_crowd("locked,redundancy=5,estimator=robust")
    dispatcher.set_aside("u", 5)
    assert len(dispatcher.pins) == 40 and not dispatcher.reopened_since(0)
    dispatcher.confirm(7, 5)
    for volunteer in "vwxyz":
        dispatcher.set_aside(volunteer, 5)
    assert dispatcher.pins["photo"].tolist() == [7]


def test_policy_can_set_a_volunteer_aside():
    class Strict(first72.Policy):
        redundancy = 1

        def answered(self, photo, volunteer, board):
            board.set_aside(volunteer, volunteer.answers == 2)

    dispatcher = create_dispatcher(Strict, photos="ab")
    answer_tasks(dispatcher, x=POSITION)
    answer_tasks(dispatcher, x=POSITION)
    assert dispatcher.pins.empty and dispatcher.reopened_since(0) == [("a", "set_aside")]


def test_audit_sample_is_stable_and_skips_checked_pins():
    dispatcher = run_crowd("locked")
    sample = dispatcher.sample_pins(5)
    dispatcher.confirm(sample[0], 5)
    dispatcher.verify(sample[1], POSITION, 5)
    assert dispatcher.sample_pins(3) == sample[2:] != sorted(dispatcher.pins["photo"])[:3]


@pytest.mark.parametrize("policy", ["locked", "breadth-first", "find-verify", "early-stop", "adaptive"])
def test_reopened_photo_returns_to_a_team_that_has_all_seen_it(policy):
    dispatcher = create_dispatcher(policy, volunteers="xyz")
    for hour in (0, 1):
        for volunteer in "xyz":
            if task := dispatcher.request(volunteer, hour):
                dispatcher.answer(task, None, hour)
            dispatcher.leave(volunteer, hour)
        dispatcher.withdraw("a", hour)
        dispatcher.reopen("a", hour)
    assert dispatcher.answers["volunteer"].tolist().count("x") == 2


def test_reopened_photo_goes_to_other_online_volunteers_first():
    dispatcher = create_dispatcher(volunteers="xyz")
    answer_tasks(dispatcher, x=FAR_POSITION, y=FAR_POSITION)
    dispatcher.reopen("a", 1)
    assert dispatcher.request("x", 1) is None
    answer_tasks(dispatcher, 1, z=POSITION, x=POSITION)
    assert dispatcher.get_pin("a")[:2] == pytest.approx(POSITION)


def test_withdrawing_and_reopening_an_open_photo_keeps_its_clicks():
    dispatcher = create_dispatcher()
    answer_tasks(dispatcher, x=POSITION)
    dispatcher.withdraw("a", 1)
    dispatcher.reopen("a", 1)
    assert dispatcher.get_estimate("a")[:2] == pytest.approx(POSITION)


def test_split_pins_the_original_at_the_position_of_a_remaining_duplicate():
    dispatcher = create_dispatcher()
    dispatcher.post("other", 0, known=FAR_POSITION, duplicate_of="a")
    dispatcher.post("copy", 0, known=POSITION, duplicate_of="a")
    dispatcher.split("other", 1)
    assert (dispatcher.get_pin("a")[:2], dispatcher.get_pin("other")[:2]) == (POSITION, FAR_POSITION)


def test_caption_that_is_a_substring_of_another_is_kept():
    dispatcher = create_dispatcher()
    for number, text in enumerate(["112 Main Street", "12 Main Street", "12 Main Street", ""]):
        dispatcher.post(number, 0, text=text, duplicate_of="a")
    assert dispatcher.request("x", 0).text == "112 Main Street\n12 Main Street"


@pytest.mark.parametrize(("is_withdrawn", "expected_count"), [(False, 1), (True, 0)])
def test_a_withdrawn_gps_position_no_longer_checks_the_volunteers(is_withdrawn, expected_count):
    dispatcher = create_dispatcher("locked,redundancy=2,estimator=robust", photos="")
    dispatcher.post("a", 0, known=FAR_POSITION)
    dispatcher.place("a", FAR_POSITION, 0)
    answer_tasks(dispatcher, x=POSITION, y=POSITION)
    if is_withdrawn:
        dispatcher.withdraw("a", 1)
    assurance = dispatcher.board.beliefs.assurance()
    assert assurance.checked_pins == expected_count and assurance.claimed is None
