"""The metrics of a run."""

from math import ceil, isfinite
from typing import Any

import numpy as np

from first72.geo import Floats
from first72.sim.outcome import RunOutcome, compute_errors_km
from first72.sim.world.tables import World

CHECKPOINT_HOURS = (6, 12, 24, 48, 72)
CHECKPOINT_METRICS = ("right", "fresh", "wrong", "repeated", "unreleased")
RANGES_KM = frozendict({"100m": 0.1, "1km": 1.0, "10km": 10.0})


def _count_events(event_hours: Floats, hours: Floats) -> Any:
    """Return the number of `event_hours` at or before each of `hours`. NaN is never counted."""
    return np.searchsorted(np.sort(event_hours), hours, side="right")


def compute_timeline(hours: Floats, world: World, outcome: RunOutcome) -> dict[str, Any]:
    """Return the cumulative counts, backlog and online volunteers of `outcome` at each of `hours`, by column name."""
    posted = _count_events(world.photos["hour"].to_numpy()[~world.photos["known"].to_numpy()], hours)
    merged = _count_events(world.photos["hour"].to_numpy()[outcome.merged], hours)
    pin_masks = (outcome.right, outcome.wrong, outcome.repeated, outcome.get_fresh_mask(world))
    right, wrong, repeated, fresh = (_count_events(outcome.pin_hour[mask], hours) for mask in pin_masks)
    given_up = _count_events(outcome.given_up_hour, hours)
    leave_hours = outcome.visits[:, 2]
    return {
        "hour": hours,
        "posted": posted,
        "answers": _count_events(outcome.answers[:, 5], hours),
        "right": right,
        "wrong": wrong,
        "fresh": fresh,
        "given_up": given_up,
        "merged": merged,
        "repeated": repeated,
        "backlog": posted - merged - right - repeated - wrong - given_up,
        "online": _count_events(outcome.visits[:, 1], hours)
        - _count_events(leave_hours[leave_hours < world.hours], hours),
    }


def _divide_or_none(numerator: float | np.integer, denominator: float | np.integer) -> float | None:
    """Return `numerator` / `denominator`, or None if `denominator` is 0."""
    return float(numerator / denominator) if denominator else None


def _compute_median(values: Floats) -> float | None:
    """Return the median of `values`, or None if there is none or it is not finite."""
    return median if len(values) and isfinite(median := float(np.median(values))) else None


def summarise_run(world: World, outcome: RunOutcome) -> dict[str, Any]:
    """Return the summary metrics of `outcome` in `world`, by name."""
    photos, pinned = world.photos, np.isfinite(outcome.pin_hour)
    posted_hour, priority = photos["hour"].to_numpy(), photos["priority"].to_numpy()
    needs_pin = ~photos["known"].to_numpy()
    photo_count, merged, repeated = int(needs_pin.sum()), int(outcome.merged.sum()), int(outcome.repeated.sum())
    placeable_rows, best_error_km = outcome.get_distinct_errors(world)
    placeable_count, priority = len(placeable_rows), priority[placeable_rows]
    right, wrong, answer_count = int(outcome.right.sum()), int(outcome.wrong.sum()), len(outcome.answers)
    given_up = int(np.isfinite(outcome.given_up_hour).sum())
    unreleased = photo_count - merged - int(pinned.sum())
    closed_hour = np.where(outcome.merged, posted_hour, np.fmin(outcome.pin_hour, outcome.given_up_hour))
    estimate_error_km = compute_errors_km(world, outcome.estimates[:, 0].astype(int), outcome.estimates[:, 1:])
    workloads = np.sort(np.unique(outcome.answers[:, 1], return_counts=True)[1])[::-1]
    claimed_probabilities = outcome.pins[pinned, 3]
    summary = {
        "photos": photo_count,
        "known": len(photos) - photo_count,
        "placeable": placeable_count,
        "merged": merged,
        "answers": answer_count,
        "right": right,
        "wrong": wrong,
        "fresh": int(outcome.get_fresh_mask(world).sum()),
        "repeated": repeated,
        "retracted": outcome.retracted,
        "unreleased": unreleased,
        "estimates": len(estimate_error_km),
        "estimates_within_radius90": _divide_or_none(
            (estimate_error_km <= outcome.estimates[:, 3]).sum(), np.isfinite(estimate_error_km).sum()
        ),
        "given_up": given_up,
        "precision": _divide_or_none(right + repeated, pinned.sum()),
        "claimed_precision": _divide_or_none(
            np.nansum(claimed_probabilities), np.isfinite(claimed_probabilities).sum()
        ),
        "median_error_km": _compute_median(outcome.error_km[pinned]),
        "coverage": _divide_or_none((best_error_km >= 0).sum(), placeable_count),
        "priority_coverage": _divide_or_none(priority[best_error_km <= world.radius_km].sum(), priority.sum()),
        "p_at_radius": _divide_or_none((best_error_km <= world.radius_km).sum(), placeable_count),
        **{
            f"p_at_{name}": _divide_or_none((best_error_km < km).sum(), placeable_count)
            for name, km in RANGES_KM.items()
        },
        "median_hours_to_pin": _compute_median((outcome.pin_hour - posted_hour)[pinned]),
        "peak_backlog": int((needs_pin.cumsum() - _count_events(closed_hour, posted_hour)).max(initial=0)),
        "final_backlog": unreleased - given_up,
        "volunteers": len(workloads),
        "volunteer_hours": float((outcome.visits[:, 2] - outcome.visits[:, 1]).sum()),
        "answers_per_right_pin": _divide_or_none(answer_count, right),
        "busiest_tenth_share": _divide_or_none(workloads[: ceil(len(workloads) / 10)].sum(), answer_count),
        "cannot_place": int(np.isnan(outcome.answers[:, 2]).sum()),
        "abandoned": outcome.abandoned,
        "unfinished": outcome.tasks - answer_count - outcome.abandoned,
    }
    counts = compute_timeline(np.array(CHECKPOINT_HOURS, dtype=float), world, outcome)
    counts["unreleased"] = counts["backlog"] + counts["given_up"]
    for checkpoint_index, hour in enumerate(CHECKPOINT_HOURS):
        summary |= {f"{name}_{hour}h": int(counts[name][checkpoint_index]) for name in CHECKPOINT_METRICS}
    return summary
