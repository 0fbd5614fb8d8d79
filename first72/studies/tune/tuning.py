"""Tunes all policies on the same worlds with the same number of trials, then evaluates them on other worlds."""

from collections.abc import Sequence
from itertools import batched
from pathlib import Path

import pandas as pd

from first72 import limits
from first72.errors import check_integer
from first72.policies.registry import format_policy_label
from first72.scenarios.load import load_scenario
from first72.scenarios.scenario import Scenario
from first72.studies.runs.arguments import DEFAULT_REPS, DEFAULT_TRIALS, check_precision, check_seed, check_study_size
from first72.studies.runs.policies import LabelledPolicy, PolicySpecs, label_policies
from first72.studies.runs.precision import ASSUMED_PRECISION, RequiredPrecision, resolve_precision
from first72.studies.runs.runner import Runner
from first72.studies.runs.seeds import derive_seeds
from first72.studies.runs.task import Trial
from first72.studies.tune.ranges import Ranges, resolve_ranges
from first72.studies.tune.result import Tuning
from first72.studies.tune.search import FRONTIER_ERROR_RATIOS, ParameterSearch, Setting, Values, get_trial_worlds

DEFAULT_POLICIES = ("locked,estimator=robust", "early-stop", "adaptive")


def tune(
    scenario: Scenario | str | Path,
    policies: PolicySpecs | None = None,
    params: Ranges | None = None,
    *,
    precision: float | None = None,
    trials: int = DEFAULT_TRIALS,
    reps: int = DEFAULT_REPS,
    seed: int = 0,
    jobs: int | None = None,
    cluster: str | None = None,
    out: str | Path | None = None,
) -> Tuning:
    """Search each policy's parameters for the most right pins at a precision, and compare them on held-out worlds.

    Args:
        scenario: A Scenario, the name of a built-in one, or the path of a scenario file.
        policies: Policy texts, classes or objects, or a mapping from labels to them. None means `DEFAULT_POLICIES`.
        params: (low, high) by parameter name. Each adds to, or replaces, the default ranges of the policies that have
            the parameter and leave it unset.
        precision: The precision to hold. None means 0.90 while precision is assumed, and 0.95 once it is checked.
        trials: The number of settings to try for each policy.
        reps: The number of worlds of each trial, and of held-out worlds.
        seed: The seed of the worlds and of the search.
        jobs: The number of worker processes. None means one per core.
        cluster: The address of a Dask scheduler, instead of `jobs`.
        out: A directory for the runs. Repeating the call reuses them, except those that execute user code.

    Returns:
        The Tuning.

    Raises:
        InputError: If an argument is invalid, or no policy has a parameter to tune.
        AgentError: If a run fails in user code.
    """
    tuner = Tuner(load_scenario(scenario), policies, params, precision, trials, reps, seed)
    with Runner(out, jobs, cluster) as runner:
        return tuner.run_search(runner)


class Tuner:
    """The validated arguments of `tune`."""

    def __init__(
        self,
        scenario: Scenario,
        policies: PolicySpecs | None,
        params: Ranges | None,
        precision: float | None,
        trials: int,
        reps: int,
        seed: int,
    ) -> None:
        self.scenario, self.precision, self.seed = scenario, check_precision(precision), check_seed(seed)
        self.policies = label_policies(DEFAULT_POLICIES if policies is None else policies)
        self.trial_count, self.reps = check_integer("trials", trials, 1, limits.MAX_SWEEP_POINTS), reps
        check_study_size(len(self.policies), reps, [range(self.trial_count)])
        self.ranges, self._requested_names = resolve_ranges(self.policies, params), set(params or ())

    def run_search(self, runner: Runner) -> Tuning:
        """Execute the search and the held-out runs with `runner`, and return the result."""
        search_seeds = derive_seeds(self.seed, get_trial_worlds(self.trial_count - 1, self.reps).stop, "tuning")
        searches = [
            ParameterSearch(
                policy,
                self.ranges[policy.label],
                search_seeds[0],
                tries_defaults=self._requested_names.isdisjoint(self.ranges[policy.label]),
            )
            for policy in self.policies
        ]
        required = RequiredPrecision(ASSUMED_PRECISION, "assumed")  # the first trial does not depend on it
        trials = []
        for trial_index in range(self.trial_count):
            proposals = {s: s.propose_values(required.value) for s in searches if s.ranges or trial_index == 0}
            later_trial_count = self.trial_count - trial_index - 1 + len(FRONTIER_ERROR_RATIOS)
            runner.later_run_count = later_trial_count * len(proposals) * self.reps
            seeds = {rep: search_seeds[rep] for rep in get_trial_worlds(trial_index, self.reps)}
            tables = self._run_settings(runner, [(s.labelled, values) for s, values in proposals.items()], seeds)
            for (search, values), runs in zip(proposals.items(), tables, strict=True):
                search.settings.append(Setting(values, runs))
            trials += tables
            if trial_index == 0:
                required = resolve_precision(self.precision, pd.concat(tables))
        runner.later_run_count = 0
        frontiers = [(search.labelled, search.select_frontier(required.value)) for search in searches]
        finalists = [(policy, values) for policy, frontier in frontiers for values in frontier]
        held_out_runs = self._run_settings(runner, finalists, dict(enumerate(derive_seeds(self.seed, self.reps))))
        return Tuning(
            *(self.scenario, self.seed, required, self.ranges),
            best={policy.label: _format_setting(policy, frontier[0]) for policy, frontier in frontiers},
            parameters={policy.label: frontier[0] for policy, frontier in frontiers},
            trials=pd.concat(trials, ignore_index=True),
            runs=pd.concat(held_out_runs, ignore_index=True),
        )

    def _run_settings(
        self, runner: Runner, settings: Sequence[tuple[LabelledPolicy, Values]], seeds: dict[int, int]
    ) -> list[pd.DataFrame]:
        """Return a table for each of `settings`, with the summary of a run on each of `seeds`, which are by rep."""
        policies = [labelled.create_policy(values) for labelled, values in settings]
        trials = [Trial(self.scenario, policy, seed) for policy in policies for seed in seeds.values()]
        summaries = batched(runner.run_trials(trials), len(seeds), strict=True)
        index = {"rep": list(seeds), "seed": list(seeds.values())}
        return [
            pd.DataFrame({"policy": labelled.label, "setting": _format_setting(labelled, values), **index}).join(
                pd.DataFrame(rows, dtype=float)
            )
            for (labelled, values), rows in zip(settings, summaries, strict=True)
        ]


def _format_setting(labelled: LabelledPolicy, values: Values) -> str:
    """Return the policy text of `labelled` with the parameter `values`."""
    pairs = [f"{name}={value}" for name, value in values.items()]
    if isinstance(labelled.spec, str):
        return ",".join([labelled.spec, *pairs])
    fixed_parts = format_policy_label(labelled.create_policy(values)).split(",")
    return ",".join([*(part for part in fixed_parts if part.partition("=")[0] not in values), *pairs])
