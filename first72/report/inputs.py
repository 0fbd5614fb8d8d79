"""The section that lists a scenario's values, each with its provenance."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from first72.report.formatting import MISSING_VALUE, format_count, truncate_middle
from first72.report.page import PageSection, Table, TableCell
from first72.scenarios.keys import iter_fields
from first72.scenarios.scenario import Scenario

MAIN_KEYS = ("hours", "radius_km", "budget", "photos.count", "crowd.size")
GROUP_PREFIX, GROUPS_PER_TABLE = "crowd.groups.", 3


def get_key_descriptions(scenario: Scenario) -> dict[str, str]:
    """Map each dotted key of `scenario` to its description."""
    return {key: field.description or "" for key, _, field in iter_fields(scenario.settings)}


def build_inputs_section(scenario: Scenario, varied: Mapping[str, str] | None = None) -> PageSection:
    """Return the section of the values of `scenario`; `varied` has the text to show for each varied key."""
    descriptions = get_key_descriptions(scenario)
    values = {
        key: TableCell(
            scenario.inputs[key].path.name if key in scenario.inputs else _format_value(value), note, badge=status
        )
        for key, value, status, note in scenario.describe()
    }
    values |= {key: TableCell(text, badge="varied") for key, text in (varied or {}).items()}
    sections: dict[str, dict[str, TableCell]] = {"": {}}
    for key, value in values.items():
        section, _, name = ("", "", key) if key in MAIN_KEYS or value.badge == "varied" else key.rpartition(".")
        sections.setdefault(section, {})[name] = value

    def build_table(title: str, columns: Mapping[str, str]) -> Table:
        """Return a table named `title`, with a column for each section and heading in `columns`."""
        names = {name: f"{section}.{name}".lstrip(".") for section in columns for name in sections[section]}
        rows = [
            [
                TableCell(name, descriptions.get(key, "")),
                *(sections[section].get(name, TableCell(MISSING_VALUE)) for section in columns),
            ]
            for name, key in names.items()
        ]
        badge_counts = _format_badge_counts([value for section in columns for value in sections[section].values()])
        return Table(["Input", *columns.values()], rows, collapsed_title=title and f"{title} ({badge_counts})")

    groups = [section for section in sections if section.startswith(GROUP_PREFIX)]
    tables = [
        build_table(_format_section_title(section), {section: "Value"}) for section in sections if section not in groups
    ]
    for start in range(0, len(groups), GROUPS_PER_TABLE):
        columns = {group: group.removeprefix(GROUP_PREFIX) for group in groups[start : start + GROUPS_PER_TABLE]}
        tables.append(build_table(f"Volunteers: {', '.join(columns.values())}", columns))
    total_counts = _format_badge_counts(list(values.values()))
    caption = (
        f"The results are only as good as these {len(values):,} values ({total_counts}): an assumed "
        "one is a guess that nobody has checked against data, and a set one comes from whoever ran this."
    )
    return PageSection("What went in", " ".join([caption, *scenario.sources()]), tables=tables)


def _format_section_title(section: str) -> str:
    """Return the display title of the dotted scenario `section`."""
    return f"Event: {section.removeprefix('events.')}" if section.startswith("events.") else section.capitalize()


def _format_badge_counts(cells: Sequence[TableCell]) -> str:
    """Return the number of `cells` with each badge, as in "3 assumed, 1 set"."""
    return ", ".join(f"{count} {badge}" for badge, count in Counter(value.badge for value in cells).most_common())


def _format_value(value: Any) -> str:
    """Format the scenario value `value` for display."""
    if isinstance(value, list):
        if all(isinstance(item, dict) for item in value):
            return (
                f"{format_count(len(value), 'town')}: {truncate_middle(', '.join(town['name'] for town in value), 300)}"
            )
        return truncate_middle(", ".join(map(_format_value, value)), 300)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,.10g}" if isinstance(value, int | float) else str(value)
