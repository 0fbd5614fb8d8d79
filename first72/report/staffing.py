"""The sections of a plan: the crowd size that each policy needs, and its uncertainty."""

from math import inf

import pandas as pd

from first72.report.charts import (
    Bar,
    add_line,
    add_reference_line,
    create_grouped_bars,
    create_stacked_figure,
    share_y_range,
)
from first72.report.formatting import SHARE_SPEC, format_number
from first72.report.page import PageSection, Table, TableCell
from first72.report.theme import TraceStyle, assign_styles
from first72.studies.plan.result import Plan, Staffing
from first72.studies.runs.ranges import format_key

UNREACHABLE_LABEL = "out of reach"
PERTURBATION_TITLES = {
    "noise.sigma_scale": "Clicks {:g} times as far off",
    "noise.blunder_scale": "{:g} times as many wild clicks",
    "crowd.seconds_scale": "Each photo takes {:g} times as long",
}


def build_plan_sections(plan: Plan) -> dict[str, PageSection | None]:
    """Return the sections of `plan` by name, with None for those without data."""
    styles = assign_styles(plan.policies)
    return {
        "answers": _build_crowd_size_section(plan, styles),
        "curve": _build_curve_section(plan, styles),
        "sensitivity": _build_sensitivity_section(plan, styles),
    }


def _build_crowd_size_section(plan: Plan, styles: dict[str, TraceStyle]) -> PageSection:
    """Return the section that tabulates the crowd size of each policy in `plan`, with swatches from `styles`."""

    def make_row(answer: Staffing) -> list[TableCell]:
        name = TableCell(
            answer.policy,
            f"run as {answer.run_as}" * (answer.run_as != answer.policy),
            styles[answer.policy]["line"]["color"],
        )
        if answer.limit and answer.recruit:
            size_cell = TableCell(
                format_number(answer.recruit), f"meets it in only {answer.chance_if_unsure:.0%} of runs"
            )
        elif answer.limit:
            size_cell = TableCell(UNREACHABLE_LABEL, f"limit: {answer.limit}; pins are for {answer.size:,} people")
        else:
            note = f"{answer.size:,} if all is as assumed, " * has_ranges
            size_cell = TableCell(
                format_number(answer.recruit), f"{note}met in {answer.confirmed} of {answer.fresh_runs} new runs"
            )
        right = TableCell(format_number(answer.right), f"{format_number(answer.fresh)} fresh")
        wrong = TableCell(format_number(answer.wrong), f"precision {format_number(answer.precision, SHARE_SPEC)}")
        return [name, size_cell, right, wrong]

    has_ranges = bool(plan.scenario.uncertain)
    header = ["Policy", "To recruit", "Right pins", "Wrong pins"]
    caption = f"Pins are those of a typical run at hour {plan.target.hour:g}, with the inputs as assumed."
    if has_ranges:
        ranges = (
            f"{format_key(key)} {low:g} to {high:g}" + " times the assumed" * key.endswith("_scale")
            for key, (low, high) in plan.scenario.uncertain.items()
        )
        caption += f" The number to recruit allows for all of these at once: {', '.join(ranges)}."
    return PageSection("The crowd needed", caption, tables=[Table(header, list(map(make_row, plan.answers.values())))])


def _build_curve_section(plan: Plan, styles: dict[str, TraceStyle]) -> PageSection | None:
    """Return the section that plots outcomes against crowd size in `styles`, or None if `plan` has no curve."""
    if plan.curve.empty:
        return None
    target = plan.target
    deadline_text = f"by hour {target.hour:g}"
    figure = create_stacked_figure(
        [f"Chance of {target.pins:,} right pins", f"Right pins {deadline_text}", f"Wrong pins {deadline_text}"],
        "Volunteers",
    )
    for policy, rows in plan.curve.sort_values("volunteers").groupby("policy"):
        x, style, size_template = rows["volunteers"], styles[policy], "%{x:,} volunteers"
        if plan.answers[policy].limit == "precision":
            style = style | {"name": f"{style['name']}<br>(too many wrong pins)"}
        add_line(figure, 1, x, rows["chance"].to_frame("mean"), style, f"{size_template}: %{{y:.0%}} chance")
        add_line(figure, 2, x, rows.assign(mean=rows["right"]), style, f"{size_template}: %{{y:,.0f}} right")
        add_line(figure, 3, x, rows["wrong"].to_frame("mean"), style, f"{size_template}: %{{y:,.0f}} wrong")
        if (required_size := plan.answers[policy].volunteers) is not None:
            line = {"color": style["line"]["color"], "width": 1}
            figure.add_shape(
                type="line", x0=required_size, x1=required_size, y0=0, y1=1, yref="paper", line=line, layer="below"
            )
    share_y_range(figure, [2, 3], min_top=target.pins)
    add_reference_line(figure, 1, target.confidence, f"{100 * target.confidence:g}% asked for")
    add_reference_line(figure, 2, target.pins, f"target: {target.pins:,}")
    sizes = plan.curve["volunteers"]
    figure.update_xaxes(dtick=1 if sizes.max() - sizes.min() < 5 else None)
    if sizes.min() > 0 and sizes.max() >= 10 * sizes.min():
        figure.update_xaxes(type="log", tickformat=",d", dtick="D2", minorloglabels="complete")
    caption = (
        "With the inputs as assumed, the upright line marks the crowd whose chance reaches the dashed line; "
        if plan.volunteers is not None
        else "No crowd meets both the pins and the precision asked for; "
    )
    caption += "pins are those of a typical run, and a band holds 8 runs in 10."
    return PageSection(
        "With more or fewer people", caption, figure.update_layout(yaxis={"tickformat": ".0%", "range": [-0.03, 1.05]})
    )


def _build_sensitivity_section(plan: Plan, styles: dict[str, TraceStyle]) -> PageSection | None:
    """Return the section of crowd sizes under pessimistic inputs in `styles`, or None if `plan` has none."""
    if plan.sensitivity.empty:
        return None

    def make_bar(policy: str, volunteers: float | None, limit: str | None) -> Bar:
        if volunteers is None or pd.isna(volunteers):
            return Bar(policy, inf, f"{UNREACHABLE_LABEL} (limit: {limit})")
        return Bar(policy, float(volunteers), format_number(volunteers))

    answers = [plan.answers[policy] for policy in plan.sensitivity["policy"].unique()]
    groups = {"As assumed": [make_bar(answer.policy, answer.volunteers, answer.limit) for answer in answers]}
    for (key, factor), rows in plan.sensitivity.groupby(["key", "factor"], sort=False):
        bars = [make_bar(row.policy, row.volunteers, row.limit) for row in rows.itertuples()]
        groups[PERTURBATION_TITLES[key].format(factor)] = bars
    caption = (
        "Each bar is roughly the crowd needed if one assumption is worse than thought. The longest is the one to check"
        + ("; a hatched one has no end, as no crowd is enough." if plan.sensitivity["limit"].notna().any() else ".")
    )
    return PageSection(
        "If the assumptions are wrong", caption, create_grouped_bars(groups, styles, "Volunteers needed")
    )
