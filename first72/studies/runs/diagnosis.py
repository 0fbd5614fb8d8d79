"""Identifies what limits a poor result, by simulating each remedy on the same worlds as the unchanged scenario."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from first72 import limits
from first72.policies.base import Policy
from first72.policies.registry import make_policy
from first72.scenarios.scenario import Scenario
from first72.sim.run import Run
from first72.sim.simulate import simulate
from first72.studies.runs.precision import ASSUMED_PRECISION, estimate_precision
from first72.studies.runs.runner import Runner, Trial
from first72.studies.runs.seeds import derive_seeds

COUNT_METRICS = ("right", "fresh", "wrong", "repeated", "answers", "placeable", "final_backlog", "precision_checked")
WORLD_COUNT = 3
ALTERNATIVE_POLICIES = ("adaptive", "early-stop,order=newest")
ADDED_KNOWN_PHOTOS = 60
MIN_GAIN = 0.1  # a remedy must add this share of pins, and some in every world
PRECISION_TOLERANCE = 0.01
SCALED_PHOTO_COUNT, MIN_SCALED_CROWD_SIZE = 1200, 40  # larger scenarios are scaled down, to bound the cost
MAX_AUTOMATIC_PHOTO_COUNT = 3000  # after scaling
POOR_SHARE, POOR_PRECISION = 0.5, 0.8
MIN_PLACEABLE_COUNT = 200  # with fewer photos, chance hides the effect of a remedy
LIMIT_LABELS = frozendict(
    hours="the volunteers' hours",
    budget="the budget of answers",
    sigma="the error of a click (sigma) against the radius",
    known_photos="the lack of known photos",
    policy="the policy",
)


class Remedy(NamedTuple):
    """A change that relaxes `limit`: scenario `overrides`, or another `policy`."""

    limit: str
    label: str
    overrides: dict[str, Any]
    policy: str | None = None


class Diagnosis(NamedTuple):
    """The binding limit of a result, and the simulated effect of each remedy."""

    limit: str | None  # a key of LIMIT_LABELS, or None if no remedy helps
    text: str
    remedies: list[dict[str, Any]]  # limit, remedy, pins and precision, best first


class DiagnosedRun(NamedTuple):
    """A run with its diagnosis, as its report shows them."""

    run: Run
    diagnosis: Diagnosis

    @property
    def scenario(self) -> Scenario:
        return self.run.scenario


def simulate_counts(hour: float, scenario: Scenario, policy: Policy, seed: int) -> dict[str, Any]:
    """Simulate `scenario` under `policy` and `seed` until `hour`, and return its `COUNT_METRICS` and `remark`."""
    run = simulate(scenario, policy, seed, until=hour)
    return {name: run.summary[name] for name in COUNT_METRICS} | {"remark": run.remark}


def is_poor_result(pins: float, precision: float | None, placeable: float) -> bool:
    """Return whether `pins` at `precision`, on `placeable` photos, call for a diagnosis."""
    is_poor = pins < POOR_SHARE * placeable or (precision or 0) < POOR_PRECISION
    return is_poor and placeable >= MIN_PLACEABLE_COUNT


def compute_scale(scenario: Scenario) -> float:
    """Return the factor in (0, 1] that a diagnosis applies to the photos, crowd and budget of `scenario`."""
    has_fixed_counts = (
        scenario.photos.file
        or scenario.photos.source
        or any(event.volunteers or event.photos for event in scenario.settings.events.values())
        or any(group.extra for group in scenario.groups.values())
    )
    if has_fixed_counts:
        return 1
    photo_scale = SCALED_PHOTO_COUNT / max(scenario.photos.scaled_count, 1)
    return min(1, max(photo_scale, MIN_SCALED_CROWD_SIZE / max(scenario.crowd.size, 1)))


def _list_remedies(scenario: Scenario, policy_label: str) -> Iterator[Remedy]:
    """Yield the remedies that apply to `scenario` under the policy `policy_label`."""
    crowd_size = min(max(2 * scenario.crowd.size, 1), limits.MAX_VOLUNTEERS)
    yield Remedy("hours", "twice the crowd", {"crowd.size": crowd_size})
    if budget := scenario.settings.budget:
        yield Remedy("budget", "twice the budget", {"budget": 2 * budget})
    radius_km = 2 * scenario.radius_km
    yield Remedy("sigma", f"radius_km = {radius_km:g}", {"radius_km": radius_km})
    known_stock = scenario.photos.known_stock + ADDED_KNOWN_PHOTOS
    yield Remedy("known_photos", f"photos.known_stock = {known_stock}", {"photos.known_stock": known_stock})
    for policy in ALTERNATIVE_POLICIES:
        if policy != policy_label:
            yield Remedy("policy", f"the policy {policy}", {}, policy)


def diagnose(
    scenario: Scenario,
    policy: Policy,
    policy_label: str,
    runner: Runner,
    seed: int,
    *,
    metric: str = "right",
    hour: float | None = None,
    precision: float | None = None,
) -> Diagnosis:
    """Return what limits `metric` ("right" or "fresh") by `hour` in `scenario` under `policy`.

    The best remedy has the most pins among those that keep the precision. If the unchanged scenario misses
    `precision`, or by default has a poor one, a remedy must restore it.
    """
    if (scale := compute_scale(scenario)) < 1:
        counts = {key: scenario.values()[key] for key in ("photos.count", "crowd.size", "budget")}
        scenario = scenario.with_overrides({key: round(scale * count) for key, count in counts.items() if count})
    remedies = [Remedy("", "no change", {}), *_list_remedies(scenario, policy_label)]
    trials = [
        Trial(scenario, make_policy(remedy.policy) if remedy.policy else policy, world_seed, remedy.overrides)
        for remedy in remedies
        for world_seed in derive_seeds(seed, WORLD_COUNT, "diagnosis")
    ]
    runs = pd.DataFrame(runner.run_trials(trials, partial(simulate_counts, hour or scenario.hours)))
    pins = runs[metric].to_numpy().reshape(len(remedies), WORLD_COUNT) / scale
    table = pd.DataFrame(
        {
            "limit": [remedy.limit for remedy in remedies],
            "remedy": [remedy.label for remedy in remedies],
            "pins": pins.mean(axis=1),
            "precision": [estimate_precision(rows).pooled for _, rows in runs.groupby(runs.index // WORLD_COUNT)],
        }
    )
    baseline, required = table.iloc[0], ASSUMED_PRECISION if precision is None else precision
    is_imprecise = baseline["precision"] < (POOR_PRECISION if precision is None else precision - PRECISION_TOLERANCE)
    if is_imprecise:
        is_helpful = table["precision"] >= required - PRECISION_TOLERANCE
    else:
        has_gain = (pins > pins[0]).all(axis=1) & (table["pins"] >= (1 + MIN_GAIN) * baseline["pins"])
        is_helpful = has_gain & (table["precision"] >= min(required, baseline["precision"]) - 2 * PRECISION_TOLERANCE)
    ranked = table.assign(is_helpful=is_helpful)[1:].sort_values(["is_helpful", "pins"], ascending=False, kind="stable")

    def format_outcome(row: pd.Series) -> str:
        """Return the `pins` and `precision` of `row` as a phrase."""
        return f"{row['pins']:,.0f} {metric} pins" + f" at {row['precision']:.0%} precision" * bool(row["pins"])

    best = ranked.iloc[0]
    if best["is_helpful"]:
        text = (
            f"The binding limit is {LIMIT_LABELS[best['limit']]}: in three further worlds, {best['remedy']} gives "
            f"{format_outcome(best)}, against {format_outcome(baseline)} without it."
        )
        if (second := ranked.iloc[1])["is_helpful"]:
            text += f" Next is {second['remedy']}, with {format_outcome(second)}."
    else:
        goal = "restores the precision" if is_imprecise else f"adds {MIN_GAIN:.0%} to the {metric} pins"
        text = f"No single change {goal}; those simulated were {', '.join(ranked['remedy'])}."
    records = ranked.drop(columns="is_helpful").astype(object).where(ranked.notna(), None).to_dict("records")
    return Diagnosis(best["limit"] if best["is_helpful"] else None, text, records)


def diagnose_run(run: Run, policy: str, is_requested: bool | None) -> Diagnosis | None:
    """Return the diagnosis of `run` under `policy` if `is_requested`, or by default if its result is poor."""
    summary = run.summary
    if is_requested is None and is_poor_result(summary["right"], summary["precision"], summary["placeable"]):
        if compute_scale(run.scenario) * summary["photos"] > MAX_AUTOMATIC_PHOTO_COUNT:
            return Diagnosis(None, "The result is poor. Add --diagnose to simulate the remedies, in about 20 runs.", [])
    elif not is_requested:
        return None
    with Runner(jobs=1) as runner:
        return diagnose(run.scenario, make_policy(policy), policy, runner, run.seed)
