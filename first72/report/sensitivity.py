"""The sections of a sensitivity analysis: each key's share of an outcome's variance."""

from first72.report.charts import Bar, create_grouped_bars
from first72.report.inputs import get_key_descriptions
from first72.report.page import PageSection, Table, TableCell
from first72.report.theme import assign_styles, escape_label
from first72.studies.runs.ranges import format_key
from first72.studies.sensitivity.result import MetricAnalysis, Sensitivity, format_metric


def build_sensitivity_sections(result: Sensitivity) -> dict[str, PageSection | None]:
    """Return sections by name: one for each policy in `result`, and one for each gap to the first policy."""
    sections: dict[str, PageSection | None] = {
        policy: _build_indices_section(f"What drives {result.metric_label} with {policy}", policy, outcome, result)
        for policy, outcome in result.outcomes.items()
    }
    return sections | {
        f"gap {policy}": _build_indices_section(
            f"What drives the gap, {policy} less {result.policies[0]}", policy, gap, result
        )
        for policy, gap in result.gaps.items()
    }


def _build_indices_section(title: str, policy: str, outcome: MetricAnalysis, result: Sensitivity) -> PageSection:
    """Return the section `title` with the sensitivity indices of `outcome`, that of `policy` in `result`."""
    keys, noise_share, _ = outcome.indices
    groups = {
        escape_label(format_key(key).capitalize()): [
            Bar(policy, float(row.total), f"{row.total:.0%} ({row.low:.0%} to {row.high:.0%})")
        ]
        for key, row in keys.iterrows()
    }
    groups["Chance, which no measurement removes"] = [Bar(None, noise_share, f"{noise_share:.0%}")]
    figure = create_grouped_bars(groups, {policy: assign_styles(result.policies)[policy]}, "Share of the variation")
    descriptions = get_key_descriptions(result.scenario)
    rows = [
        [
            TableCell(format_key(key).capitalize(), f"{key}: {descriptions[key]}"),
            TableCell("{:g} to {:g}".format(*result.ranges[key])),
            TableCell(format_metric(trend, "+")),
        ]
        for key, trend in keys["trend"].items()
    ]
    table = Table(["Input", "Range", f"Change in {result.metric_label}, low to high"], rows)
    caption = (
        "The top bar is the input to measure first; 95% intervals are in brackets. "
        "What inputs do together counts for each of them, so the shares can add up to more than 100%."
    )
    return PageSection(title, caption, figure.update_xaxes(tickformat=".0%"), [table])
