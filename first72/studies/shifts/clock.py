"""Conversion of a scenario's hours to local clock times."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from first72.errors import InputError, make_unknown_name_error
from first72.scenarios.scenario import Scenario


def find_zones(names: Sequence[str]) -> list[ZoneInfo]:
    """Return the time zone for each of `names`: an IANA name or its city alone, in any letter case."""
    available = sorted(available_timezones() if names else [], key=lambda zone: (zone.count("/"), zone), reverse=True)
    spellings = {spelling.lower(): zone for zone in available for spelling in (zone, zone.rpartition("/")[2])}
    zones = []
    for name in names:
        if (zone := spellings.get(name.strip().replace(" ", "_").lower())) is None:
            suggestion = str(
                make_unknown_name_error("zone", name, [zone for zone in available if "Etc/" not in zone])
            ).partition(" Valid:")[0]
            raise InputError(f"{suggestion} Name one as in Europe/Rome or UTC.")
        zones.append(ZoneInfo(zone))
    return zones


def format_clock_times(scenario: Scenario, hours: Iterable[float], zone: tzinfo | None = None) -> list[str]:
    """Return the `hours` of `scenario` as clock times in `zone` (default: the disaster's).

    Without the scenario's `start`, days are numbered from 1 and `zone` has its current UTC offset.
    """
    if scenario.start is None:
        offset = datetime.now(zone).utcoffset() if zone else None
        offset_hours = 0 if offset is None else offset / timedelta(hours=1) - round(scenario.area.utc_offset_hours)
        minutes = [round(60 * (scenario.area.local_hour + offset_hours + hour)) for hour in hours]
        return [f"day {minute // 1440 + 1}, {minute // 60 % 24:02}:{minute % 60:02}" for minute in minutes]
    start, zone = scenario.start.astimezone(UTC), zone or scenario.start.tzinfo
    times = [(start + timedelta(minutes=round(60 * hour))).astimezone(zone) for hour in hours]
    # A time that is repeated at the end of daylight saving needs its UTC offset.
    is_ambiguous = [time.replace(fold=0).utcoffset() != time.replace(fold=1).utcoffset() for time in times]
    return [
        f"{time:%Y-%m-%d %H:%M}" + f"{time:%z}" * needs_offset
        for time, needs_offset in zip(times, is_ambiguous, strict=True)
    ]
