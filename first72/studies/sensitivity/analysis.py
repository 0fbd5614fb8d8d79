"""Runs a scenario across its uncertain ranges, and ranks the keys by Sobol' index."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd
from scipy.stats import qmc

from first72.errors import InputError, check_integer, check_mapping, make_unknown_name_error
from first72.scenarios.load import load_scenario
from first72.scenarios.ranges import Range
from first72.scenarios.scenario import Scenario
from first72.streams import create_rng
from first72.studies.runs.policies import PolicySpecs, label_policies
from first72.studies.runs.ranges import scale_to_ranges
from first72.studies.runs.runner import Runner, Trial
from first72.studies.runs.seeds import derive_seeds
from first72.studies.sensitivity.indices import compute_sobol_indices
from first72.studies.sensitivity.result import MetricAnalysis, Sensitivity

MAX_KEYS, MAX_RUNS = 20, 20_000  # above these, the emulator exceeds a laptop's memory
DEFAULT_RUNS, DEFAULT_RUNS_PER_KEY, MIN_RUNS_PER_KEY = 128, 16, 4


def sensitivity(
    scenario: Scenario | str | Path,
    vary: Mapping[str, Sequence[float]] | None = None,
    metric: str = "right",
    policy: PolicySpecs | None = None,
    runs: int | None = None,
    seed: int = 0,
    *,
    jobs: int | None = None,
    cluster: str | None = None,
    out: str | Path | None = None,
) -> Sensitivity:
    """Estimate each key's share of the variance of a metric, for each policy and its gap to the first.

    Args:
        scenario: A scenario, its name or its path.
        vary: (low, high) by key, replacing the scenario's uncertain ranges.
        metric: A key of `Run.summary`.
        policy: One or more policies. The default is the scenario's.
        runs: The number of runs for each policy.
        seed: The random seed.
        jobs: The number of worker processes.
        cluster: The address of a cluster to run on.
        out: A directory that stores each finished run, so that the same call resumes.

    Returns:
        The Sobol' indices and the runs behind them.

    Raises:
        InputError: If an argument or range is invalid, or `metric` is unknown or undefined in too many runs.
    """
    scenario = load_scenario(scenario)
    ranges = check_ranges(scenario, vary)
    policies = {
        labelled.label: labelled.create_policy()
        for labelled in label_policies(scenario.policy if policy is None else policy)
    }
    min_runs = MIN_RUNS_PER_KEY * (len(ranges) + 1)
    runs = max(DEFAULT_RUNS, DEFAULT_RUNS_PER_KEY * len(ranges)) if runs is None else runs
    seeds = derive_seeds(seed, check_integer("runs", runs, min_runs, MAX_RUNS), "sensitivity")
    # A Sobol' sequence covers the ranges evenly, and more runs keep the earlier ones.
    sequence = qmc.Sobol(len(ranges), seed=create_rng(seed, "sensitivity")).random_base2((runs - 1).bit_length())
    values = scale_to_ranges(ranges, sequence[:runs])
    draws = list(zip(seeds, values.to_dict("records"), strict=True))
    trials = [Trial(scenario, policy_instance, *draw) for draw in draws for policy_instance in policies.values()]
    with Runner(out, jobs, cluster) as runner:
        [first_summary] = runner.run_trials(trials[:1])
        if metric not in first_summary:
            raise make_unknown_name_error("metric", metric, first_summary)
        summaries = pd.DataFrame([first_summary, *runner.run_trials(trials[1:])])
    table = values.assign(seed=seeds).merge(pd.DataFrame({"policy": list(policies)}), how="cross")
    table = table.join(summaries.drop(columns=table.columns, errors="ignore"))
    scores = pd.DataFrame(summaries[metric].to_numpy(dtype=float).reshape(runs, -1), columns=list(policies))

    def analyse_scores(scores: pd.Series) -> MetricAnalysis:
        if len(defined := scores.dropna()) < min_runs:
            raise InputError(f"{metric} is defined in only {len(defined)} of {runs} runs. Choose another metric.")
        return MetricAnalysis(defined, compute_sobol_indices(ranges, values.loc[defined.index], defined.to_numpy()))

    baseline, *other_labels = policies
    outcomes = {label: analyse_scores(scores[label]) for label in policies}
    gaps = {label: analyse_scores(scores[label] - scores[baseline]) for label in other_labels}
    return Sensitivity(scenario, metric, seed, ranges, table, outcomes, gaps)


def check_ranges(scenario: Scenario, vary: Mapping[str, Sequence[float]] | None) -> dict[str, Range]:
    """Return the ranges in `vary`, or else in `scenario`. Raise InputError if a bound makes the scenario invalid."""
    vary = check_mapping("vary", vary, '{"noise.sigma_scale": (0.5, 2)}')
    ranges = dict((scenario.with_overrides({"uncertain": vary}) if vary else scenario).uncertain)
    for key, bounds in (ranges | dict(vary)).items():
        for bound in bounds:
            scenario.with_overrides({key: bound})
    if degenerate_keys := [key for key in vary if ranges[key][0] == ranges[key][1]]:
        raise InputError(
            f"The range of {degenerate_keys[0]} needs two different bounds, got {ranges[degenerate_keys[0]]}."
        )
    if not (ranges := {key: (low, high) for key, (low, high) in ranges.items() if low < high}):
        raise InputError("The scenario has no [uncertain] ranges. Give one, as in --vary noise.sigma_scale=0.5:2.")
    if len(ranges) > MAX_KEYS:
        raise InputError(f"{len(ranges)} keys exceed the limit of {MAX_KEYS}. Pass fewer to --vary.")
    return ranges
