"""Selects a sweep's best setting, and confirms it on held-out seeds to remove selection bias."""

from dataclasses import dataclass

import pandas as pd

from first72.studies.compare.design import DesignCell
from first72.studies.compare.finding import format_lead, format_pins, rank_policies, select_common_reps
from first72.studies.compare.points import Point, format_point

FINALIST_COUNT = 2  # the best and the runner-up


@dataclass(frozen=True)
class BestSetting:
    point: Point
    policy: str
    is_confirmed: bool
    """Whether it reaches the precision on held-out seeds, and the runner-up does not qualify with more right pins."""
    text: str


def select_finalists(runs: pd.DataFrame, settings: dict[str, DesignCell], precision: float) -> dict[str, DesignCell]:
    """Return, best first, the `settings` with the most right pins in `runs` that qualify for `precision`."""
    ranked = rank_policies(select_common_reps(label_by_setting(runs, settings)), precision)
    return {name: settings[name] for name in ranked.index[ranked["qualifies"]][:FINALIST_COUNT]}


def name_settings(cells: list[DesignCell]) -> dict[str, DesignCell]:
    """Return the first of `cells` for each distinct setup, by name."""
    by_setup: dict[int, list[DesignCell]] = {}
    for cell in cells:
        by_setup.setdefault(cell.setup, []).append(cell)
    return {_format_setting_name(equivalent_cells): equivalent_cells[0] for equivalent_cells in by_setup.values()}


def _format_setting_name(equivalent_cells: list[DesignCell]) -> str:
    """Return the name of the setting that `equivalent_cells` share, without the swept keys that do not affect it."""
    point, policy, _ = equivalent_cells[0]
    effective_values = {
        key: value for key, value in point.items() if all(cell.point[key] == value for cell in equivalent_cells)
    }
    return f"{policy} at {format_point(effective_values)}" if effective_values else policy


def label_by_setting(runs: pd.DataFrame, settings: dict[str, DesignCell]) -> pd.DataFrame:
    """Return the rows of `runs` that belong to `settings`, with the setting's name in the `policy` column."""
    index = pd.DataFrame([{**cell.point, "policy": cell.policy} for cell in settings.values()])
    named_runs = index.assign(**{".name": list(settings)}).merge(runs, on=list(index.columns))
    return named_runs.assign(policy=named_runs[".name"]).drop(columns=".name")


def confirm_best_setting(
    finalists: list[str], held_out_runs: pd.DataFrame, reps: int, precision: float
) -> tuple[bool, str]:
    """Return whether `held_out_runs` confirm the first of `finalists` at `precision`, and a message saying so.

    Each finalist must have `reps` runs.
    """
    best, *rivals = finalists
    claim = f"The best setting of the sweep is {best}"
    if len(held_out_runs) < reps * len(finalists):
        return False, f"{claim}, but its runs on new seeds failed or are missing, so that is not confirmed."
    ranked = rank_policies(held_out_runs, precision)
    if best not in ranked.index:
        return False, f"{claim}, but that is not confirmed: on new seeds it gets no pins."
    result_text = f"On {reps:,} new seed{'s' * (reps > 1)} it gets {format_pins(ranked, best, precision)}"
    qualifiers, rejection = list(ranked.index[ranked["qualifies"]]), f"{claim}, but that is not confirmed."
    if ranked["verdict"][best].verdict != "reached":
        return False, f"{rejection} {result_text}."
    if ranked["right"][qualifiers[0]] > ranked["right"][best]:
        return False, f"{rejection} {result_text}. {format_lead(held_out_runs, qualifiers[0], best)}"
    leads = [format_lead(held_out_runs, best, rival) for rival in rivals if rival in qualifiers]
    return True, " ".join([f"{claim}. {result_text}, which confirms it.", *leads])
