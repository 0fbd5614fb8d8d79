"""The sections of a tuning: each policy's frontier and best setting."""

from first72.report.formatting import format_interval, format_number
from first72.report.outcomes import build_tradeoff_section
from first72.report.page import PageSection, Table, TableCell
from first72.report.theme import assign_styles
from first72.studies.tune.result import EQUAL_PRECISION_METRIC, Tuning


def build_tuning_sections(tuning: Tuning) -> dict[str, PageSection | None]:
    """Return the frontier figure of `tuning` and its table of best settings, as sections by name."""
    styles, rows = assign_styles(tuning.best), []
    for _, score in tuning.table[tuning.table["metric"] == EQUAL_PRECISION_METRIC].iterrows():
        policy = score["policy"]
        ranges = ", ".join(f"{name} {low:g} to {high:g}" for name, (low, high) in tuning.ranges[policy].items())
        colour = styles[policy]["line"]["color"]
        badge = "" if tuning.reaches_precision(policy) else "below the precision"
        setting_cell = TableCell(tuning.best[policy], f"Searched: {ranges or 'nothing'}", colour, badge)
        rows.append([setting_cell, TableCell(format_number(score["mean"]), format_interval(score))])
    table = Table(["Best setting", "The policy's right pins at equal precision, and their 95% interval"], rows)
    return {
        "frontier": build_tradeoff_section(tuning.frontier, styles, tuning.required_precision.value, is_frontier=True),
        "settings": PageSection("The best setting of each policy", tables=[table]),
    }
