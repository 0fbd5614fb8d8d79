"""The text of a plan's finding."""

from math import floor

import numpy as np
import pandas as pd

from first72.studies.plan.result import PinTarget
from first72.studies.plan.search import LIKELY_PROBABILITY, CrowdSearch
from first72.studies.plan.staffing import SearchResult
from first72.studies.runs.ranges import format_key

CONFIDENCE_TOLERANCE = 0.05
SMALLER_CROWD_RATIO = 0.8
MIN_REPORTED_PROBABILITY = 0.05


def format_volunteers(size: int) -> str:
    """Return `size` followed by "volunteer" or "volunteers"."""
    return f"{size:,} volunteer{'s' * (size != 1)}"


def format_percent(share: float) -> str:
    """Return `share` as a percentage, without rounding."""
    return f"{100 * share:g}%"


def format_percent_floor(probability: float) -> str:
    """Return `probability` as a percentage rounded down, so that a miss never reads as the target."""
    return f"{floor(100 * probability + 1e-9)}%"


def format_nominal_finding(result: SearchResult, run_as: str, target: PinTarget, budget: int | None) -> str:
    """Return the finding for the nominal `result` of `run_as`, given `target` and `budget`."""
    search, size = result.search, result.search.size
    crowd = format_volunteers(size)
    goal = f"{target.pins:,} right pin{'s' * (target.pins != 1)} by hour {target.hour:g}"
    frequency, required = (
        f"in {format_percent(target.confidence)} of runs",
        f"the {format_percent(target.precision)} required",
    )
    median_pins, precision = float(np.median(search.predict_pins(size))), search.estimate_precision(size)
    means = search.get_runs_near(size).mean(numeric_only=True)
    wrong_pins = median_pins * (1 / precision.pooled - 1) if means["right"] else means["wrong"]
    pins = f"{median_pins:,.0f} right and {wrong_pins:,.0f} wrong pins"
    if precision.effective_pin_count:  # rounded down, so that a miss never reads as the target
        pins += f" ({floor(1000 * precision.value + 1e-6) / 1000:.1%} precision)"
    if result.limit is None:
        return (
            f"With {run_as} and every input as assumed, a crowd of {crowd} releases {goal} {frequency}: "
            f"typically {pins}. On new seeds, {sum(search.passes)} of {len(search.passes)} runs got there."
            f"{_format_caveat(search, target)}"
        )
    if result.limit == "precision":
        return (
            f"With {run_as}, precision is the limit. About {crowd} would release {goal} {frequency}, but "
            f"typically as {pins}, short of {required}. More people do not help."
        )
    placeable, chance = means["placeable"], search.estimate_success_probability(size)
    posted = f"About {placeable:,.0f} photos that can be placed are posted by then"
    is_imprecise = precision.is_clearly_below(target.precision)
    max_chance = search.estimate_success_probability(size, is_upper_bound=True)
    if max_chance >= target.confidence - CONFIDENCE_TOLERANCE and chance >= LIKELY_PROBABILITY and not is_imprecise:
        return (
            f"With {run_as}, the target is borderline. About {crowd} release {goal} in {format_percent_floor(chance)} "
            f"to {format_percent_floor(max_chance)} of runs, against the {format_percent(target.confidence)} asked "
            f"for: typically {pins}. {posted}."
        )
    reasons = {
        "photos": f"{posted}, so the photos are the limit: ask for fewer pins, or a later hour."
        if placeable < target.pins
        else f"{posted}, but {'in unlucky runs ' * (median_pins >= target.pins)}the policy gets too few of them right, "
        f"with up to {search.runs['size'].max():,} people.",
        "budget": f"The budget of {budget or 0:,} answers is the limit.",
        "crowd": "The crowd is the limit: no larger one was tried.",
    }
    guaranteed_pins = min(floor(np.quantile(search.predict_pins(size), 1 - target.confidence) + 0.5), target.pins - 1)
    best = f"At best, with about {crowd}, it can count on {guaranteed_pins:,}"
    if chance >= MIN_REPORTED_PROBABILITY:
        best += f", and gets to {target.pins:,} in only about {format_percent_floor(chance)} of runs."
    else:
        best += f": typically {pins}."
    imprecise = f" Its precision also falls short of {required}." if is_imprecise else ""
    return f"With {run_as}, no crowd can count on {goal} {frequency}. {reasons[result.limit]} {best}{imprecise}"


def _format_caveat(search: CrowdSearch, target: PinTarget) -> str:
    """Return a caveat on the precision of `search`, or on a smaller crowd that nearly meets `target`, or ""."""
    if not search.estimate_precision(search.size).is_at_least(target.precision):
        required = format_percent(target.precision)
        return f" The precision is below {required}, though within chance of it; pass --precision to require it."
    if search.min_size:
        return " A smaller crowd may bring the pins, but with too many wrong ones."
    smaller_size = min(search.size - 1, round(SMALLER_CROWD_RATIO * search.size))
    chance = search.estimate_success_probability(smaller_size) if smaller_size > 0 else None
    if chance is not None and chance > target.confidence - CONFIDENCE_TOLERANCE:
        return (
            f" The figure is rough: {smaller_size:,} would get there in about {format_percent_floor(chance)} of runs."
        )
    return ""


def format_uncertain_finding(search: CrowdSearch, target: PinTarget, draws: pd.DataFrame) -> str:
    """Return the finding for `search` over the uncertain inputs `draws`, which has a row for each world."""
    size, prefix = search.size, "If the uncertain inputs may lie anywhere in their ranges,"
    chance = search.estimate_success_probability(size)
    if search.is_enough:
        text = f"{prefix} it takes {format_volunteers(size)}."
    else:
        text = f"{prefix} a crowd of {size:,} gets there in about {format_percent_floor(chance)} of runs."
    # Find the input whose mean rank in the failing worlds is furthest from the median.
    pins = search.predict_pins(size).mean(axis=1)
    rank_offsets = draws.rank(pct=True)[pins <= np.quantile(pins, 1 - min(chance, 0.9))].mean() - 0.5
    if pins.std() > 0 and chance > MIN_REPORTED_PROBABILITY:
        key = rank_offsets.abs().idxmax()
        text += f" The hardest cases are those with a {'high' if rank_offsets[key] > 0 else 'low'} {format_key(key)}."
    if search.estimate_precision(size).is_clearly_below(target.precision):
        text += f" In hard cases, precision falls to about {search.estimate_precision(size).pooled:.0%}."
    return text
