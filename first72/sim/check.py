"""A conformance check that runs a policy on small edge-case scenarios, for users' tests."""

from collections.abc import Iterator
from functools import cache
from pickle import loads
from typing import Any

from first72.errors import AgentError
from first72.policies.base import Policy
from first72.policies.registry import make_policy
from first72.scenarios.load import load_scenario
from first72.scenarios.scenario import Scenario
from first72.sim.pickling import pickle_for_worker, pickle_value
from first72.sim.run import Run
from first72.sim.simulate import simulate

ALL_GROUPS = "crowd.groups.*."
BASE_OVERRIDES = {
    "hours": 4,
    "photos.count": 40,
    "crowd.size": 10,
    "photos.arrivals": "steady",
    f"{ALL_GROUPS}schedule": "always",
}
ORDINARY, BACKLOG = "an ordinary crowd", "a backlog"
EDGE_CASES: dict[str, dict[str, Any]] = {
    ORDINARY: {},
    BACKLOG: {"photos.count": 300, "photos.arrivals": "start", "hours": 1},
    "an idle crowd": {"photos.count": 4, "crowd.size": 30, f"{ALL_GROUPS}patience_minutes": None},
    "people who come and go": {"crowd.size": 40, f"{ALL_GROUPS}schedule": "visits", f"{ALL_GROUPS}patience_minutes": 1},
    "photos that cannot be placed": {"photos.unplaceable_share": 0.5, f"{ALL_GROUPS}cannot_place_rate": 0.4},
    "abandoned tasks": {f"{ALL_GROUPS}abandon_rate": 0.5},
    "a budget": {"budget": 25},
    "a budget of 0": {"budget": 0},
    "one volunteer": {"crowd.size": 1},
    "no volunteers": {"crowd.size": 0},
    "no photos": {"photos.count": 0},
}


@cache
def _load_edge_case(case_name: str) -> Scenario:
    """Return the scenario of the edge case `case_name`."""
    base_scenario = load_scenario("flood", BASE_OVERRIDES | {f"{ALL_GROUPS}patience_minutes": 60})
    return base_scenario.with_overrides(EDGE_CASES[case_name])


def check_policy(policy: str | Policy | type[Policy], seed: int = 0) -> None:
    """Check that a policy obeys the Dispatcher's rules, is deterministic and can be pickled.

    Args:
        policy: A policy specification string, instance or class.
        seed: The seed of every run.

    Raises:
        AgentError: A check failed. The message names the class, the rule and the edge case.
    """
    policy_instance = make_policy(policy)
    runs = {case_name: _run_edge_case(policy_instance, case_name, seed) for case_name in EDGE_CASES}
    for repeated_policy, message in _iter_repeat_policies(policy_instance):
        for case_name in (ORDINARY, BACKLOG):
            if not runs[case_name].outcome.has_same_decisions(_run_edge_case(repeated_policy, case_name, seed).outcome):
                raise AgentError(message, policy_instance)


def _run_edge_case(policy: Policy, case_name: str, seed: int) -> Run:
    """Return the Run of `policy` on the edge case `case_name`; raise AgentError if it modified the Board."""
    try:
        run = simulate(_load_edge_case(case_name), policy, seed)
        is_overspent = run.world.budget is not None and len(run.answers) > run.world.budget
        if is_overspent or run.answers.duplicated(["photo", "volunteer"]).any():
            raise AgentError("changed the budget or a photo's `seen_by`. Board attributes are read-only.", policy)
        return run
    except AgentError as error:
        error.args = (f"{error} (In a world with {case_name}.)",)
        raise


def _iter_repeat_policies(policy: Policy) -> Iterator[tuple[Policy, str]]:
    """Yield `policy` and then an unpickled copy, each with the error message for a run that differs."""
    advice = "Draw only from `board.rng`, keep state on `self` from `start` on, and do not depend on set order."
    yield policy, f"decided differently on the same world and seed. {advice}"
    try:
        pickle_for_worker(policy)
        unpickled_policy = loads(
            pickle_value(policy)
        )  # loading the packed class here would replace the user's own methods
    except Exception as error:
        message = f"cannot be sent to a worker: {error.__cause__ or error}. Create such objects in `start`."
        raise AgentError(message, policy) from error
    yield unpickled_policy, "decided differently after being sent to a worker. Pickling must keep all its parameters."
