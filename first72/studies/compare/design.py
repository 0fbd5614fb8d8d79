"""The experimental design of a study: every policy at every sweep point."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from first72 import plugins
from first72.errors import InputError
from first72.policies.base import Policy
from first72.scenarios.custom_code import CustomClass
from first72.scenarios.scenario import Scenario
from first72.scenarios.schema import Settings
from first72.studies.compare.metrics import Metric, Metrics, resolve_metrics
from first72.studies.compare.points import Point, Points, Sweep, expand_points, normalize_points
from first72.studies.runs.arguments import check_seed, check_study_size
from first72.studies.runs.fingerprints import compute_fingerprint
from first72.studies.runs.policies import (
    LabelledPolicy,
    PolicySpecs,
    copy_with_parameters,
    expand_policies,
    label_policies,
)


class Setup(NamedTuple):
    """The inputs of a run, except its seed."""

    scenario: Scenario
    policy: Policy


class DesignCell(NamedTuple):
    """One policy at one point, with the index of its setup. Cells that differ in no effective value share a setup."""

    point: Point
    policy: str
    setup: int


@dataclass(frozen=True)
class Design:
    scenario: Scenario
    cells: list[DesignCell]
    setups: list[Setup]
    metrics: dict[str, Metric]
    reps: int
    seed: int


def design_study(
    scenario: Scenario,
    policies: PolicySpecs | None,
    reps: int,
    seed: int,
    sweep: Sweep | None = None,
    points: Points | None = None,
    metrics: Metrics | None = None,
    precision: float | None = None,
) -> Design:
    """Validate the arguments of `compare` and return the study's design, without simulating."""
    sweep_points = expand_points(sweep, points)
    display_points = normalize_points(sweep_points)
    labelled_policies = label_policies(expand_policies(policies, scenario, precision), display_points[0])
    check_study_size(len(labelled_policies), reps, [sweep_points])
    labels_by_key = {key: _find_policies_with_parameter(key, labelled_policies, scenario) for key in display_points[0]}
    scenarios: dict[str, Scenario] = {}
    setup_indices: dict[tuple[str, ...], int] = {}
    cells: list[DesignCell] = []
    setups: list[Setup] = []
    for point, display_point in zip(sweep_points, display_points, strict=True):
        scenario_values = {key: value for key, value in point.items() if not labels_by_key[key]}
        if (scenario_key := _compute_point_key(scenario_values)) not in scenarios:
            scenarios[scenario_key] = _apply_point(scenario, scenario_values)
        for policy in labelled_policies:
            policy_values = {
                key.removeprefix("policy."): value for key, value in point.items() if policy.label in labels_by_key[key]
            }
            setup_index = setup_indices.setdefault(
                (scenario_key, policy.label, _compute_point_key(policy_values)), len(setups)
            )
            if setup_index == len(setups):
                setups.append(Setup(scenarios[scenario_key], policy.create_policy(policy_values)))
            cells.append(DesignCell(display_point, policy.label, setup_index))
    return Design(scenario, cells, setups, resolve_metrics(metrics), int(reps), check_seed(seed))


def _compute_point_key(point: Point) -> str:
    """Return a key that two points share only if they are equivalent. User objects are compared by identity."""
    fingerprints = {key: compute_fingerprint(value) for key, value in point.items()}
    return repr({key: digest if is_data else id(point[key]) for key, (digest, is_data) in fingerprints.items()})


def _find_policies_with_parameter(key: str, policies: Sequence[LabelledPolicy], scenario: Scenario) -> list[str]:
    """Return the labels of the `policies` that have the swept `key`, or [] if `key` applies to `scenario`."""
    parameter = key.removeprefix("policy.")
    if (key in Settings.model_fields and key != "policy") or "." in parameter.removeprefix("estimator."):
        return []
    if (
        labels := [policy.label for policy in policies if policy.accepts_parameter(parameter)]
    ) or _find_agents_with_parameter(key, scenario):
        return labels
    raise InputError(
        f"Cannot sweep '{key}': it is neither a dotted key of the scenario, such as crowd.size, nor a parameter that "
        "one of the policies or custom agents has and leaves unset. `first72 list` shows the parameters."
    )


def _find_agents_with_parameter(key: str, scenario: Scenario) -> dict[str, CustomClass]:
    """Return `scenario`'s custom agents with the parameter `key`, such as `crowd.volunteer.stamina`, by key."""
    agent_key = key.rpartition(".")[0]
    return {
        name: code
        for name, code in scenario.explicit_values.items()
        if isinstance(code, CustomClass)
        and (
            name == agent_key
            or (not agent_key and key not in Settings.model_fields and key in plugins.get_parameters(code.cls))
        )
    }


def _apply_point(scenario: Scenario, point: Point) -> Scenario:
    """Return `scenario` with the scenario keys and custom agent parameters in `point` applied."""
    agent_parameter_keys = [key for key in point if _find_agents_with_parameter(key, scenario)]
    scenario = scenario.with_overrides({key: value for key, value in point.items() if key not in agent_parameter_keys})
    for key in agent_parameter_keys:
        override = {key.rpartition(".")[2]: point[key]}
        for name, code in _find_agents_with_parameter(key, scenario).items():
            if code.instance is None:
                agent = replace(code, values=plugins.validate_parameters(code.cls, {**code.values, **override}, name))
            else:
                agent = copy_with_parameters(code.instance, override)
            scenario = scenario.with_overrides({name: agent})
    return scenario
