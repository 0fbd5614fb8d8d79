"""The volunteers in `crowd.file` and `crowd.shifts`, and their groups."""

import re
from collections.abc import Mapping
from difflib import get_close_matches

import pandas as pd

from first72 import limits
from first72.errors import InputError, make_unknown_name_error
from first72.files.addresses import pseudonymise_ids
from first72.files.cells import warn_of_similar_ids
from first72.files.photo_table import reject_rows
from first72.scenarios.inputs import InputFile
from first72.scenarios.schema import Group, Settings
from first72.scenarios.shift_sheet import convert_to_hours

SKILL_COLUMNS = ("sigma_km", "blunder_rate", "seconds")


def build_crowd_tables(
    inputs: Mapping[str, InputFile], settings: Settings
) -> tuple[pd.DataFrame | None, pd.DataFrame | None]:
    """Return the roster and the shifts in `inputs`, each None if absent.

    A shift's `volunteer` is a row index of the roster. Addresses used as ids are pseudonymised.
    """
    roster = inputs["crowd.file"].content if "crowd.file" in inputs else None
    shifts = None
    if sheet := inputs.get("crowd.shifts"):
        shifts = convert_to_hours(sheet.content, f"crowd.shifts: {sheet.path}", settings.start, settings.hours)
        reject_rows(sheet.path, shifts, shifts["end_hour"] < shifts["start_hour"], "end_hour", "is before start_hour.")
        roster = pd.DataFrame({"volunteer": shifts["volunteer"].unique()}) if roster is None else roster
        rows = pd.Index(roster["volunteer"]).get_indexer(shifts["volunteer"])
        reject_rows(sheet.path, shifts, rows < 0, "volunteer", "is not in crowd.file.")
        if "group" in shifts and (shifts["group"] != "").any():
            roster = _assign_shift_groups(roster, shifts.assign(row=rows), sheet.path)
        shifts = shifts[["start_hour", "end_hour"]].assign(volunteer=rows)
    if roster is None:
        return None, None
    warn_of_similar_ids("crowd.file" if "crowd.file" in inputs else "crowd.shifts", roster["volunteer"])
    if "group" in roster:
        canonical_names = {
            _normalise_name(name): name for name in (*roster["group"].unique()[::-1], *settings.crowd.groups)
        }
        exact_names = {name: name for name in settings.crowd.groups}
        roster = roster.assign(
            group=roster["group"].map(lambda name: exact_names.get(name) or canonical_names[_normalise_name(name)])
        )
    return roster.assign(volunteer=pseudonymise_ids(roster["volunteer"])), shifts


def _normalise_name(name: str) -> str:
    """Return the group `name` case-folded and without separators."""
    return re.sub(r"[\s_-]", "", name.casefold())


def _assign_shift_groups(roster: pd.DataFrame, shifts: pd.DataFrame, label: object) -> pd.DataFrame:
    """Return `roster` with the groups from `shifts`, where one row per volunteer suffices; errors name `label`."""
    grouped_shifts = shifts[shifts["group"] != ""]
    groups = (
        roster["group"] if "group" in roster else grouped_shifts.groupby("row")["group"].first().reindex(roster.index)
    )
    if groups.isna().any():
        raise InputError(f"{label} gives no group for '{roster['volunteer'][groups.isna()].iloc[0]}'.")
    is_inconsistent = (
        grouped_shifts["group"].map(_normalise_name).to_numpy()
        != groups.map(_normalise_name).to_numpy()[grouped_shifts["row"]]
    )
    reject_rows(label, grouped_shifts, is_inconsistent, "group", "is not the group that this volunteer has elsewhere.")
    return roster.assign(group=groups)


def resolve_groups(settings: Settings, roster: pd.DataFrame | None) -> dict[str, Group]:
    """Return the crowd's groups by name. A `roster` with skill columns may add groups that `settings` lacks."""
    groups = settings.crowd.groups
    if roster is None or "group" not in roster or roster.empty:
        return groups
    names = roster["group"].unique().tolist()
    if len(names) > limits.MAX_GROUPS:
        raise InputError(f"The crowd's table has more groups than the limit of {limits.MAX_GROUPS}.")
    has_skills = all(skill in roster for skill in SKILL_COLUMNS)
    unused_names = [name for name in groups if name not in names]
    for name in (name for name in names if name not in groups):
        if (groups and not has_skills) or get_close_matches(name, unused_names, cutoff=0.8):
            raise InputError(
                f"{make_unknown_name_error('group in the crowd’s table:', name, groups)} Or add [crowd.groups.NAME]."
            )
    return {name: groups.get(name, Group()) for name in names}
