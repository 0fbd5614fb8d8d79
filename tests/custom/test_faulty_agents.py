"""Each fault in a custom agent gives one error message, which names the class and the rule."""

import random
import re
import threading

import pytest

import first72
from first72.policies.registry import POLICIES

AGENT_TEMPLATE = """
import sys, first72
from math import inf, nan

class Odd(Exception):
    def __init__(self, what, why):
        super().__init__(what + why)

def fail():
    raise Odd("no ", "luck")

class Faulty(first72.{}):
    {}
"""
OPTIONS = {
    "Policy": "--policy=faulty.py:Faulty",
    "Volunteer": "--set=crowd.groups.strangers.volunteer=faulty.py:Faulty",
    "Estimator": "--policy=early-stop,estimator=faulty.py:Faulty",
    "PhotoSource": "--set=photos.source=faulty.py:Faulty",
}
POLICY_HOOKS = "choose_photo choose_volunteer should_release should_give_up wants_answer start posted answered"
HOOKS = {
    "Policy": f"{POLICY_HOOKS} abandoned tick finish",
    "Volunteer": "task_seconds abandons answer",
    "Estimator": "learn place locate",
    "PhotoSource": "photos",
}
CRASHES = [
    (kind, f"def {hook}(self, *given): fail()", rf"raised Odd in {hook} \(.*faulty.py, line 13\): no luck")
    for kind, hooks in HOOKS.items()
    for hook in ["__init__", *hooks.split()]
]
CHOOSE_PHOTO_PREFIX = "def choose_photo(self, volunteer, board): return "
FAULTS = [
    ("Policy", CHOOSE_PHOTO_PREFIX + "3", "must return one of the Board's photos"),
    ("Policy", CHOOSE_PHOTO_PREFIX + "board.candidates(volunteer)", "must return one of the Board's photos"),
    ("Policy", CHOOSE_PHOTO_PREFIX + "board.photos[0] if board.photos else None", "closed|twice"),
    (
        "Policy",
        CHOOSE_PHOTO_PREFIX + "next(iter(board.open.values()), None)\n    redundancy = 99",
        "Nobody gets a photo twice",
    ),
    ("Policy", CHOOSE_PHOTO_PREFIX + "first72.Photo(10**6, 0, 1)", "not this Board's"),
    ("Policy", CHOOSE_PHOTO_PREFIX + "first72.Wait(-1)", "A wait is a positive"),
    ("Policy", "def choose_photo(self, board): pass", "takes 2 positional arguments"),
    ("Policy", "def choose_volunteer(self, photo, idle, board): return 0", "one of `idle`"),
    ("Policy", "def posted(self, photo, board): board.release(photo)", "has no click"),
    ("Policy", "def posted(self, photo, board): board.release(photo, first72.Estimate(nan, 0))", "on the globe"),
    ("Policy", "def posted(self, photo, board): board.give_up(photo); board.give_up(photo)", "twice"),
    ("Policy", "def tick(self, board): sys.exit(0)", "SystemExit in tick"),
    ("Policy", "lock_minutes = nan", "lock_minutes = nan"),
    ("Policy", "def __init__(self, depth): pass", "needs depth=VALUE"),
    ("Volunteer", "def answer(self, photo): return nan, nan", "on the globe"),
    ("Volunteer", "def answer(self, photo): return 91, 0", "on the globe"),
    ("Volunteer", "def answer(self, photo): return '12'", "on the globe"),
    ("Volunteer", "def answer(self): pass", "takes 1 positional argument"),
    ("Volunteer", "def task_seconds(self, photo): return -1", "finite time"),
    ("Volunteer", "def task_seconds(self, photo): pass", "finite time"),
    ("Volunteer", "blunder_rate = 2", "between 0 and 1"),
    ("Volunteer", "patience_minutes = -1", "0 or more"),
    ("Volunteer", "max_answers = 'ten'", "a number"),
    ("Estimator", "def place(self, points, sigmas): return 1", "one point with 3 coordinates"),
    ("Estimator", "def place(self, points, sigmas): return points[0] * nan", "finite location"),
    ("Estimator", "def place(self, points): pass", "takes 2 positional arguments"),
    ("Estimator", "def learn(self, answers): return {}", "first72.Profiles"),
    ("PhotoSource", "def photos(self, rng, setting): return []", "DataFrame"),
    ("PhotoSource", "pass", "must define photos"),
]


@pytest.fixture
def get_error_message(cli, scenario_file, tmp_path):
    def run_faulty_agent(kind, body, *command, parameters=""):
        (tmp_path / "faulty.py").write_text(AGENT_TEMPLATE.format(kind, body))
        abandons = "--set=crowd.groups.*.abandon_rate=0.2"
        process = cli(*command or ["run"], scenario_file(), abandons, OPTIONS[kind] + parameters, "--no-report")
        assert process.returncode == 2
        return process.stderr

    return run_faulty_agent


@pytest.mark.parametrize(("kind", "body", "rule"), CRASHES + FAULTS)
def test_a_fault_is_one_line_with_the_class_and_the_rule(get_error_message, kind, body, rule):
    assert re.fullmatch(rf"Error: (faulty.py:)?Faulty.*({rule}).*\n", get_error_message(kind, body))


@pytest.mark.parametrize("kind", ["Policy", "Volunteer", "PhotoSource"])
def test_an_unknown_parameter_lists_the_known_ones(get_error_message, kind):
    stderr = get_error_message(kind, "def __init__(self, depth=1): pass", parameters=",dept=2")
    assert re.search("Faulty.*'dept'. Did you mean 'depth'", stderr)


def test_a_study_names_the_agent_too(get_error_message):
    stderr = get_error_message("Volunteer", "sigma_km = nan", "compare", "--policy=locked", "--reps=2", "--jobs=1")
    assert "Faulty has sigma_km = nan" in stderr


def test_volunteer_and_estimator_errors_are_not_attributed_to_the_policy(small_scenario, agents):
    class Blank(first72.Volunteer):
        def answer(self):
            pass

    class Empty(first72.Estimator):
        def place(self):
            pass

    with pytest.raises(first72.AgentError, match=r"^Blank "):
        first72.simulate(small_scenario.with_overrides({"crowd.volunteer": Blank}), agents.UrgentFirst)
    policy = agents.UrgentFirst()
    policy.estimator = Empty
    with pytest.raises(first72.AgentError, match=r"^Empty "):
        first72.simulate(small_scenario, policy)
    with pytest.raises(first72.AgentError, match=r"^Empty "):
        first72.consensus(first72.simulate(small_scenario, "locked").answers, Empty)


@pytest.mark.parametrize("policy", [name for name in POLICIES if name != "machine"])
def test_built_in_policies_pass_the_check(policy):
    assert first72.check_policy(policy) is None


class Unseeded(first72.Policy):
    def choose_photo(self, volunteer, board):
        return random.choice([*board.candidates(volunteer), None])


class NeedsPhotos(first72.Policy):
    def start(self, board):
        self.pace = board.hours / board.forecast


class NeedsClicks(first72.Policy):
    def answered(self, photo, volunteer, board):
        self.lat = board.estimate(photo).lat


class NeedsBudget(first72.Policy):
    def tick(self, board):
        self.spent = board.budget and board.answers / board.budget_left


class Overspends(first72.Policy):
    def start(self, board):
        board.budget = None


class HoldsLock(first72.Policy):
    def __init__(self):
        self.lock = threading.Lock()


class Unpicklable(first72.Policy):
    def __deepcopy__(self, memo):
        return self.__class__()

    def __reduce__(self):
        raise TypeError("holds a connection")


@pytest.mark.parametrize(
    ("policy", "rule"),
    [
        (Unseeded, "decided differently.*board.rng"),
        (NeedsPhotos, "ZeroDivisionError in start.*no photos"),
        (NeedsClicks, "AttributeError in answered"),
        (NeedsBudget, "ZeroDivisionError in tick.*a budget"),
        (Overspends, "changed the budget.*a budget"),
        (HoldsLock, "sent to a worker"),
        (Unpicklable, "cannot be sent to a worker: holds a connection"),
    ],
)
def test_the_check_finds_what_an_ordinary_run_may_not(policy, rule):
    with pytest.raises(first72.AgentError, match=f"^{policy.__name__} .*{rule}"):
        first72.check_policy(policy)
