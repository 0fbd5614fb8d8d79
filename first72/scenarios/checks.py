"""Validation across keys: keys without effect, conflicting values and totals that exceed a limit."""

from collections.abc import Iterator, Mapping
from math import ceil

import pandas as pd

from first72 import limits
from first72.errors import InputError, make_unknown_name_error
from first72.scenarios.crowd_tables import SKILL_COLUMNS
from first72.scenarios.inputs import InputFile
from first72.scenarios.schema import ArrivalSettings, EventSettings, Group, Settings
from first72.scenarios.zones import Zones

UnusedKeys = Iterator[tuple[str, str]]  # space-separated keys, and why they have no effect

CURVE_KEYS = "peak_hour decay_hours night_activity"
ARRIVAL_KEYS = f"arrivals hourly_weights {CURVE_KEYS}"
TIME_ZONE_KEYS = "utc_offset_hours utc_spread_hours"
RETURN_KEYS = "return_rate later_return_rate return_gap_hours return_gap_spread"
VISIT_KEYS = f"{ARRIVAL_KEYS} {TIME_ZONE_KEYS} visit_minutes visit_spread keenness_spread {RETURN_KEYS}"
ROSTER_KEYS = "roster_start_hour roster_shift_hours roster_teams"
PHOTO_KEYS_BY_COLUMN = frozendict(
    difficulty="difficulty_spread",
    priority="urgent_share urgent_priority",
    hint_lat="hint_share hint_sigma_km",
    known="known known_share",
)
GROUP_KEYS_BY_COLUMN = frozendict(
    sigma_km="sigma_km sigma_spread",
    blunder_rate="blunder_rate blunder_evenness",
    seconds="seconds seconds_spread",
    home_lat="home_share",
    spam_rate="spammer_share",
    group="share",
)
UNUSED_KEYS_BY_EVENT_KIND = frozendict(
    outage="volunteers photos share",
    surge="group share",
    leave="duration_hours volunteers photos",
    aftershock="group volunteers photos",
)
NO_KNOWN_PHOTOS = "with photos.known = false"
MAX_EXTRAPOLATION_RATIO = 1.25  # the largest hours / fitted_hours; allows for rounding up
SHARE_TOLERANCE = 0.011  # accepts three shares of 0.33


def find_unused_keys(settings: Settings, inputs: Mapping[str, InputFile]) -> dict[str, str]:
    """Return the reason, by dotted key, for each key that has no effect under `settings` and `inputs`."""
    unused_by_prefix = {
        "hazard.": _find_unused_hazard_keys(settings, inputs),
        "towns.": _find_unused_town_keys(settings),
        "photos.": _find_unused_photo_keys(settings, inputs),
    }
    if settings.model.accuracy is None:
        unused_by_prefix["model."] = iter(
            [("separation overconfidence miss_km failure_hour", "without model.accuracy")]
        )
    unused_by_prefix["crowd."] = _find_unused_crowd_keys(settings)
    for name, group in settings.crowd.groups.items():
        unused_by_prefix[f"crowd.groups.{name}."] = _find_unused_group_keys(group, inputs)
    for name, event in settings.events.items():
        unused_by_prefix[f"events.{name}."] = _find_unused_event_keys(event, settings)
    return {
        prefix + key: reason
        for prefix, entries in unused_by_prefix.items()
        for keys, reason in entries
        for key in keys.split()
    }


def _find_unused_hazard_keys(settings: Settings, inputs: Mapping[str, InputFile]) -> UnusedKeys:
    """Yield the keys of [hazard] that have no effect under `settings` and `inputs`, with the reason."""
    hazard = settings.hazard
    content = inputs["hazard.file"].content if hazard.file else None
    in_mmi = content.in_mmi if isinstance(content, Zones) else content is not None
    if not isinstance(content, Zones):
        yield "features intensity_column", "unless hazard.file is a GIS file"
    if settings.start:
        yield "local_hour", "with start"
    if hazard.lat is None:
        yield "magnitude depth_km", "without hazard.lat and hazard.lon"
    if not in_mmi and (hazard.lat is None or hazard.file or hazard.outline):
        yield "min_intensity", "without an epicentre or a file with MMI"
    if hazard.outline:
        yield "lat lon magnitude depth_km", "with hazard.outline"
    if hazard.file:
        yield "outline lat lon magnitude depth_km", "with hazard.file"
    if settings.photos.file:
        yield (
            "file features intensity_column outline lat lon magnitude depth_km min_intensity",
            "with photos.file, which places the photos",
        )


def _find_unused_town_keys(settings: Settings) -> UnusedKeys:
    if settings.towns.file:
        yield "places", "with towns.file"
    else:
        yield "columns", "without towns.file"
    if not settings.towns.roads:
        yield "road_reach_km", "without towns.roads"
    if settings.photos.file or settings.photos.source:
        yield "roads road_reach_km", "unless photos are generated"
    if settings.photos.file:
        yield "geonames villages namesake_share", "with photos.file"


def _find_unused_arrival_keys(curve: ArrivalSettings) -> UnusedKeys:
    if curve.hourly_weights:
        yield f"arrivals {CURVE_KEYS}", "with hourly_weights"
    elif curve.arrivals != "surge":
        yield CURVE_KEYS, f'with arrivals = "{curve.arrivals}"'


def _find_unused_photo_keys(settings: Settings, inputs: Mapping[str, InputFile]) -> UnusedKeys:
    photos = settings.photos
    yield from _find_unused_arrival_keys(photos)
    if not photos.known:
        yield "known_share known_stock report_share report_hours", NO_KNOWN_PHOTOS
    if photos.file or photos.source:
        source_key = "photos.file" if photos.file else "photos.source"
        yield f"{ARRIVAL_KEYS} irrelevant_share unplaceable_share duplicate_share concept_effect", f"with {source_key}"
        yield "silenced_share silence_hours", f"with {source_key}"
    if photos.file:
        yield "count count_scale source", "with photos.file"
        yield from _find_superseded_keys(PHOTO_KEYS_BY_COLUMN, inputs["photos.file"])
    else:
        yield "columns", "without photos.file"


def _find_superseded_keys(keys_by_column: Mapping[str, str], table: InputFile) -> UnusedKeys:
    """Yield the keys in `keys_by_column` that a column of `table` supersedes, with the reason."""
    for column, keys in keys_by_column.items():
        if column in table.content and not (column in SKILL_COLUMNS and table.content[column].isna().any()):
            yield keys, f"as {table.path.name} has the column {column}"


def _find_unused_crowd_keys(settings: Settings) -> UnusedKeys:
    if settings.crowd.shifts:
        yield "recruited_share recruit_delay_hours", "with crowd.shifts"
    else:
        yield "shift_columns", "without crowd.shifts"
    if not settings.crowd.file:
        yield "columns", "without crowd.file"
    if settings.crowd.task_time == "exponential":
        yield "task_spread", 'with task_time = "exponential"'


def _find_unused_group_keys(group: Group, inputs: Mapping[str, InputFile]) -> UnusedKeys:
    yield from _find_unused_arrival_keys(group)
    for schedule, keys in (("visits", VISIT_KEYS), ("roster", ROSTER_KEYS)):
        if group.schedule != schedule:
            yield keys, f'unless schedule = "{schedule}"'
    if "crowd.shifts" in inputs:
        yield f"schedule {VISIT_KEYS} {ROSTER_KEYS}", "with crowd.shifts"
        if any(inputs["crowd.shifts"].content.get("group", ())):
            yield "share", "as crowd.shifts has the column group"
    if "crowd.file" in inputs:
        yield from _find_superseded_keys(GROUP_KEYS_BY_COLUMN, inputs["crowd.file"])
    if "crowd.file" in inputs or "crowd.shifts" in inputs:
        yield "extra", "on a crowd from a table"


def _find_unused_event_keys(event: EventSettings, settings: Settings) -> UnusedKeys:
    if settings.photos.file or settings.photos.source:
        yield (
            " ".join(EventSettings.model_fields) if event.kind == "aftershock" else "photos",
            "unless photos are generated",
        )
    yield UNUSED_KEYS_BY_EVENT_KIND[event.kind], f'on an event of kind "{event.kind}"'


def compute_group_shares(groups: Mapping[str, Group]) -> list[float]:
    """Return the share of each of `groups`; groups without one divide the remainder equally."""
    explicit_shares = [group.share for group in groups.values() if group.share is not None]
    default_share = max(1 - sum(explicit_shares), 0) / max(len(groups) - len(explicit_shares), 1)
    return [default_share if group.share is None else group.share for group in groups.values()]


def check_consistency(settings: Settings, groups: Mapping[str, Group], has_group_column: bool) -> None:
    """Raise InputError if `settings` or `groups` conflict. Shares are unchecked if `has_group_column`."""
    hazard, photos = settings.hazard, settings.photos
    if settings.fitted_hours and settings.hours > MAX_EXTRAPOLATION_RATIO * settings.fitted_hours:
        raise InputError(
            f"This scenario was fitted to {settings.fitted_hours:g} hours of answers and has no data on later "
            f"arrivals, so it cannot be run for {settings.hours:g}. Use first72 forecast, or "
            "calibrate with --scenario. Once you have set the sizes and arrivals yourself, remove fitted_hours."
        )
    if (hazard.lat is None) != (hazard.lon is None):
        raise InputError("An epicentre needs both hazard.lat and hazard.lon.")
    if photos.irrelevant_share + photos.unplaceable_share + photos.duplicate_share > 1 + 1e-9:
        raise InputError("photos.irrelevant_share, unplaceable_share and duplicate_share add up to more than 1.")
    if not has_group_column and abs((total := sum(compute_group_shares(groups))) - 1) > SHARE_TOLERANCE:
        raise InputError(f"crowd.groups: each group's share should add up to 1, not {total:g}.")
    curves: dict[str, ArrivalSettings] = {"photos": photos} | {
        f"crowd.groups.{name}": group for name, group in groups.items()
    }
    for name, curve in curves.items():
        if curve.hourly_weights and not any(curve.hourly_weights[: ceil(settings.hours)]):
            raise InputError(f"{name}.hourly_weights has no weight above 0 within the run's hours.")
    if settings.geotagger.enabled and settings.model.accuracy is not None:
        raise InputError("geotagger.enabled and model.accuracy both give each photo a guess. Set only one of them.")
    if settings.geotagger.enabled and (photos.file or photos.source):
        raise InputError(
            "geotagger.enabled needs generated photos. Give your table the columns guess_lat and guess_lon."
        )
    _check_events(settings, groups)


def _check_events(settings: Settings, groups: Mapping[str, Group]) -> None:
    for name, event in settings.events.items():
        if event.group is not None and event.group not in {*groups, *settings.crowd.groups}:
            raise make_unknown_name_error(f"group in events.{name}.group:", event.group, groups)
        if event.kind == "surge" and not event.model_fields_set & {"volunteers", "photos"}:
            raise InputError(f"events.{name} needs the volunteers or photos that the surge brings.")
    if sum(event.share for event in settings.events.values() if event.kind == "aftershock") > 1 + 1e-9:
        raise InputError("events: each aftershock's share of the photos adds up to more than 1.")


def check_sizes(
    settings: Settings, groups: Mapping[str, Group], roster: pd.DataFrame | None, shifts: pd.DataFrame | None
) -> None:
    """Raise InputError if `settings` and the `roster` and `shifts` tables exceed a size limit."""
    events = settings.events.values()
    extra_count = sum(group.extra for group in groups.values())
    volunteer_count = settings.crowd.attending_count + extra_count + sum(event.volunteers for event in events)
    if roster is not None and roster.empty and volunteer_count:
        raise InputError("crowd.size or a surge requires volunteers, but the crowd's table has no rows to copy.")
    shifts_per_volunteer = max(_estimate_shift_count(group, settings.hours) for group in groups.values())
    if roster is not None and shifts is not None:
        shifts_per_volunteer = len(shifts) / max(len(roster), 1)
    totals = (
        (
            "photos.count, photos.known_stock and the surges",
            settings.photos.scaled_count + settings.photos.known_stock + sum(event.photos for event in events),
            "photos",
            limits.MAX_PHOTOS,
        ),
        ("crowd.size, each group's extra and the surges", volunteer_count, "volunteers", limits.MAX_VOLUNTEERS),
        (
            "crowd.size and each person's visits or roster",
            volunteer_count * shifts_per_volunteer,
            "shifts",
            limits.MAX_SHIFTS,
        ),
    )
    for keys, total, unit, limit in totals:
        if total > limit:
            raise InputError(f"{keys} add up to {total:,.0f} {unit}, past the limit of {limit:,}.")


def _estimate_shift_count(group: Group, hours: float) -> float:
    """Return the expected number of shifts of one volunteer of `group` in a run of `hours`."""
    later_rate = group.return_rate if group.later_return_rate is None else group.later_return_rate
    visit_count = 1 + group.return_rate / (1 - later_rate)
    return {"visits": visit_count, "roster": ceil(hours / 24), "always": 1}[group.schedule]
