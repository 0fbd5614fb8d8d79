"""Finds the smallest crowd that meets a pin target, and its sensitivity to the assumptions."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from first72 import limits
from first72.errors import InputError
from first72.policies.base import Policy
from first72.scenarios.load import load_scenario
from first72.scenarios.scenario import Scenario
from first72.studies.plan import messages
from first72.studies.plan.result import PinTarget, Plan, Staffing
from first72.studies.plan.search import LIKELY_PROBABILITY, CrowdSearch, RunRow, SearchTolerance, WorldSample
from first72.studies.plan.staffing import PrecisionConstraint, SearchResult, find_crowd
from first72.studies.plan.worlds import CrowdCapacity, derive_world_seeds, draw_uncertain_inputs, scale_inputs
from first72.studies.runs.arguments import check_pins, check_precision, check_share
from first72.studies.runs.diagnosis import diagnose, simulate_counts
from first72.studies.runs.policies import LabelledPolicy, PolicySpecs, label_policies
from first72.studies.runs.precision import RequiredPrecision, resolve_precision
from first72.studies.runs.ranges import format_key
from first72.studies.runs.runner import Runner, Trial

NOMINAL, UNCERTAIN = "nominal", "uncertain"  # names of samples of worlds, as is each of SENSITIVITY_KEYS
SENSITIVITY_KEYS, SENSITIVITY_FACTOR = ("noise.sigma_scale", "noise.blunder_scale", "crowd.seconds_scale"), 1.5
TOLERANCES = frozendict(
    {
        NOMINAL: SearchTolerance(min_runs=8, answer_budget=40_000, is_validated=True),
        UNCERTAIN: SearchTolerance(min_runs=12, answer_budget=60_000, near_ratio=1.6, plateau_ratio=2),
        **dict.fromkeys(SENSITIVITY_KEYS, SearchTolerance(min_runs=2, answer_budget=0)),
    }
)
MAX_SIZE_MULTIPLE = 20  # of the scenario's crowd, or of the pin target
MAX_BUDGET_MULTIPLE = 2  # people per answer of a budget, beyond which most would get no task
CURVE_SIZE_RATIOS = (2 / 3, 0.8, 0.9, 1, 1.1, 1.25, 1.5)  # relative to the estimate
PLATEAU_SIZE_RATIOS = (1 / 4, 1 / 2, 3 / 4, 1)  # for an infeasible target
SENSITIVITY_COLUMNS = ["policy", "change", "key", "factor", "volunteers", "limit", "size", "precision"]


def plan(
    scenario: Scenario | str | Path,
    pins: int,
    by: float,
    policy: PolicySpecs | None = None,
    precision: float | None = None,
    confidence: float = 0.9,
    seed: int = 0,
    *,
    jobs: int | None = None,
    cluster: str | None = None,
) -> Plan:
    """Find, for each policy, the smallest `crowd.size` that releases `pins` right pins by hour `by`.

    The size is found for the scenario's nominal values, and again over its uncertain ranges.

    Args:
        scenario: A Scenario, the name of a built-in one, or the path of a scenario file.
        pins: The number of right pins required.
        by: The deadline, in hours from the start.
        policy: One policy or several, as in `compare`. None means the scenario's.
        precision: The precision that the nominal runs must hold over the pins released by the deadline.
            None means 0.90 while precision is assumed, and 0.95 once known photos or reports check it.
        confidence: The share of runs that must reach `pins`, in [0.01, 0.99].
        seed: The seed from which the worlds' seeds are derived.
        jobs: The number of worker processes. None means one per core.
        cluster: The address of a Dask scheduler, instead of `jobs`.

    Returns:
        The Plan. Its `volunteers` is None if no crowd meets the target.

    Raises:
        InputError: If an argument is invalid.
        AgentError: If user code fails in a run.
    """
    scenario = load_scenario(scenario)
    policies = label_policies(scenario.policy if policy is None else policy)
    check_target(scenario, pins, by, precision, confidence)
    with Runner(None, jobs, cluster) as runner:
        planner = _Planner(scenario, PinTarget(int(pins), float(by), 0, confidence), seed, runner)
        return planner.build_plan(policies, precision)


def check_target(scenario: Scenario, pins: int, by: float, precision: float | None, confidence: float) -> None:
    """Raise InputError if an argument of `plan` is invalid for `scenario`."""
    if not isinstance(by, int | float | np.number) or not 0 < by <= scenario.hours:
        raise InputError(f"by must be an hour above 0 and within the scenario's {scenario.hours:g} hours, not {by!r}.")
    check_pins(pins)
    check_precision(precision)
    check_confidence(confidence)


def check_confidence(confidence: float) -> float:
    if not 0.01 <= check_share("confidence", confidence) <= 0.99:
        raise InputError(f"confidence must be from 0.01 to 0.99, not {confidence!r}.")
    return confidence


class _Planner:
    """Runs the searches of a plan. Its samples of worlds have the same seeds, and differ in their overrides."""

    def __init__(self, scenario: Scenario, target: PinTarget, seed: int, runner: Runner) -> None:
        self._scenario, self._target, self._seed, self._runner = scenario, target, seed, runner
        self._budget = scenario.settings.budget
        self._seeds = derive_world_seeds(seed, target.confidence, "plan")
        self._capacity = CrowdCapacity(scenario, self._seeds, target.hour)
        self._max_size = min(MAX_SIZE_MULTIPLE * max(scenario.crowd.size, target.pins, 50), limits.MAX_VOLUNTEERS)
        if self._budget is not None:
            self._max_size = min(self._max_size, MAX_BUDGET_MULTIPLE * max(self._budget, 50))
        nominal, values = pd.DataFrame(index=range(len(self._seeds))), scenario.values()
        self._overrides = {NOMINAL: nominal, UNCERTAIN: draw_uncertain_inputs(scenario, seed, len(nominal))}
        self._overrides |= {key: nominal.assign(**{key: SENSITIVITY_FACTOR * values[key]}) for key in SENSITIVITY_KEYS}
        self._inputs = scale_inputs(scenario, self._overrides)
        self._histories = defaultdict[tuple[str, float | None], list[RunRow]](list)  # by policy label and setpoint

    def build_plan(self, policies: list[LabelledPolicy], precision: float | None) -> Plan:
        """Return the plan of `policies` at `precision`, or at the default precision if that is None."""
        required = self._resolve_precision(policies, precision)
        self._target = self._target._replace(precision=required.value)
        constraint = PrecisionConstraint(required.value, is_strict=precision is not None)
        answers, examples, curve, sensitivity = {}, {}, [], []
        for labelled in policies:
            label, create_search = labelled.label, partial(self._create_search, labelled, NOMINAL, 0)
            setpoint = constraint.select_first_setpoint(labelled)
            result = find_crowd(labelled, create_search, constraint, self._budget, setpoint)
            answers[label] = self._build_answer(labelled, result, constraint)
            search, policy = result.search, _create_policy(labelled, result.setpoint)
            examples[label] = Trial(self._scenario, policy, self._seeds[0], {"crowd.size": search.size})
            curve += [{"policy": label} | _compute_curve_point(search, size) for size in _list_curve_sizes(search)]
            for key in [] if result.limit else SENSITIVITY_KEYS:
                sensitivity.append({"policy": label} | self._compute_sensitivity(labelled, result, constraint, key))
        table = pd.DataFrame(sensitivity, columns=SENSITIVITY_COLUMNS).astype({"volunteers": "Int64"})
        return Plan(self._scenario, self._target, required, self._seed, answers, pd.DataFrame(curve), table, examples)

    def _resolve_precision(self, policies: list[LabelledPolicy], precision: float | None) -> RequiredPrecision:
        """Return `precision`, or else the lowest setpoint of `policies`, or else the default for their first runs."""
        setpoints = [getattr(labelled.create_policy(), "precision", None) for labelled in policies]
        if precision is None and all(isinstance(setpoint, float) for setpoint in setpoints):
            precision = min(setpoints)  # type: ignore[type-var]
        pilot_runs = [pd.DataFrame()]
        for labelled in policies if precision is None else []:
            search = self._create_search(labelled, NOMINAL, 0, None)
            search.bracket_crowd_size()
            pilot_runs.append(search.get_runs_near(search.size).assign(policy=labelled.label))
        return resolve_precision(precision, pd.concat(pilot_runs))

    def _create_search(
        self, labelled: LabelledPolicy, sample: str, min_size: int, setpoint: float | None
    ) -> CrowdSearch:
        """Return a search from `min_size` for `labelled` with `setpoint`, in the worlds called `sample`."""
        policy, overrides = _create_policy(labelled, setpoint), self._overrides[sample]
        world_overrides, (pins, hour, _, confidence) = overrides.to_dict("index"), self._target
        measure = partial(simulate_counts, hour)

        def simulate_worlds(size: int, worlds: Sequence[int]) -> list[RunRow]:
            trials = [
                Trial(self._scenario, policy, self._seeds[world], world_overrides[world] | {"crowd.size": size})
                for world in worlds
            ]
            return [counts | {"pins": counts["right"]} for counts in self._runner.run_trials(trials, measure)]

        worlds = WorldSample(
            sample, simulate_worlds, self._inputs[sample], partial(self._capacity.count_tasks, overrides)
        )
        history = self._histories[labelled.label, setpoint]
        # A pin takes at least one task, and the hard end of the ranges takes far more people than the nominal inputs.
        task_count = min(pins, self._scenario.photos.scaled_count or pins)
        size = ceil(task_count / max(self._capacity.tasks_per_volunteer * self._scenario.crowd.turnout, 1))
        size = max(size, 2 * min_size) if sample == UNCERTAIN else size
        return CrowdSearch(worlds, pins - 0.5, confidence, TOLERANCES[sample], history, size, min_size, self._max_size)

    def _build_answer(
        self, labelled: LabelledPolicy, result: SearchResult, constraint: PrecisionConstraint
    ) -> Staffing:
        """Return the answer for `labelled`, from its nominal `result` under `constraint`."""
        search = uncertain_search = result.search
        passes = [] if result.limit else search.passes
        run_as = labelled.label if result.setpoint is None else f"{labelled.spec},precision={result.setpoint:g}"
        finding, diagnosis = messages.format_nominal_finding(result, run_as, self._target, self._budget), None
        if result.limit and search.get_runs_near(search.size)["placeable"].mean() >= self._target.pins:
            scenario = self._scenario.with_overrides({"crowd.size": search.size})
            policy, (_, hour, precision, _) = _create_policy(labelled, result.setpoint), self._target
            diagnosis = diagnose(scenario, policy, run_as, self._runner, self._seed, hour=hour, precision=precision)
            finding += f" {diagnosis.text}"
        point = _compute_curve_point(search, search.size)
        is_worth_recruiting = not result.limit or (point["chance"] >= LIKELY_PROBABILITY and constraint.is_met(search))
        if is_worth_recruiting and not (draws := self._overrides[UNCERTAIN]).empty:
            uncertain_search = self._create_search(labelled, UNCERTAIN, search.size, result.setpoint)
            uncertain_search.refine_crowd_size()
            finding += " " + messages.format_uncertain_finding(uncertain_search, self._target, draws)
        return Staffing(
            policy=labelled.label,
            recruit=uncertain_search.size if is_worth_recruiting else None,
            volunteers=None if result.limit else search.size,
            volunteers_if_unsure=uncertain_search.size if uncertain_search.is_enough and not result.limit else None,
            size_if_unsure=uncertain_search.size,
            chance_if_unsure=uncertain_search.estimate_success_probability(uncertain_search.size),
            limit=result.limit,
            size=search.size,
            **{metric: point[metric] for metric in ("right", "fresh", "wrong", "precision")},
            confirmed=sum(passes),
            fresh_runs=len(passes),
            finding=finding,
            run_as=run_as,
            diagnosis=diagnosis and diagnosis._asdict(),
        )

    def _compute_sensitivity(
        self, labelled: LabelledPolicy, nominal: SearchResult, constraint: PrecisionConstraint, key: str
    ) -> dict[str, Any]:
        """Return the sensitivity row of `labelled` for scaling the scenario's `key`, starting from `nominal`."""
        create_search = partial(self._create_search, labelled, key, nominal.search.size)
        search, _, limit = find_crowd(labelled, create_search, constraint, self._budget, nominal.setpoint)
        return {
            "change": f"{format_key(key)} × {SENSITIVITY_FACTOR}",
            "key": key,
            "factor": SENSITIVITY_FACTOR,
            "volunteers": None if limit else search.size,
            "limit": limit,
            "size": search.size,
            "precision": _compute_curve_point(search, search.size)["precision"],
        }


def _create_policy(labelled: LabelledPolicy, setpoint: float | None) -> Policy:
    """Return the policy `labelled`, with `setpoint` as its `precision` parameter unless that is None."""
    return labelled.create_policy(None if setpoint is None else {"precision": setpoint})


def _list_curve_sizes(search: CrowdSearch) -> list[int]:
    """Return the crowd sizes at which the curve of `search` is reported."""
    ratios = CURVE_SIZE_RATIOS if search.is_enough else PLATEAU_SIZE_RATIOS
    return sorted({min(round(search.size * ratio), search.max_size) for ratio in ratios})


def _compute_curve_point(search: CrowdSearch, size: int) -> dict[str, Any]:
    """Return the row of the reported curve of `search` at crowd size `size`."""
    low, right, high = np.quantile(search.predict_pins(size), [0.1, 0.5, 0.9]).tolist()
    means = search.get_runs_near(size)[["right", "fresh", "wrong"]].mean().to_dict()
    scale = right / means["right"] if means["right"] else 1  # the runs are not typical: they favour hard worlds
    return {
        "volunteers": size,
        "chance": search.estimate_success_probability(size),
        "right": right,
        "low": low,
        "high": high,
        "fresh": scale * means["fresh"],
        "wrong": scale * means["wrong"],
        "precision": search.estimate_precision(size).pooled if means["right"] + means["wrong"] else None,
    }
