"""Declaration, enumeration and validation of scenario keys."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import Annotated, Any, get_args, get_origin
from zoneinfo import ZoneInfo

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo

from first72.errors import InputError, make_unknown_name_error


def _reject_bool(value: Any) -> Any:
    """Return `value`, or raise ValueError if it is a boolean."""
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _parse_aware_datetime(value: Any) -> datetime:
    """Parse `value` as a datetime with a UTC offset or IANA zone; raise ValueError if it has neither."""
    time_text, _, zone = str(value).strip().rpartition(" ")
    with suppress(ValueError, LookupError, OSError):
        if not zone[:1].isalpha():
            timestamp = datetime.fromisoformat(str(value).strip())
        else:
            timestamp = datetime.fromisoformat(time_text)
            timestamp = (
                timestamp.astimezone(ZoneInfo(zone)) if timestamp.tzinfo else timestamp.replace(tzinfo=ZoneInfo(zone))
            )
        if timestamp.tzinfo:
            return value if isinstance(value, datetime) else timestamp
    raise ValueError(
        'should be a date and time with its zone, as in "2030-10-30 06:00 Europe/Rome" or "2030-10-30 06:00+01:00"'
    )


def format_datetime(timestamp: datetime) -> str:
    """Format `timestamp` as ISO 8601, followed by its IANA zone name, which preserves daylight saving rules."""
    return timestamp.isoformat() + (f" {timestamp.tzinfo}" if isinstance(timestamp.tzinfo, ZoneInfo) else "")


ZonedDatetime = Annotated[datetime, BeforeValidator(_parse_aware_datetime)]
Number = Annotated[float, BeforeValidator(_reject_bool)]
Integer = Annotated[int, BeforeValidator(_reject_bool)]


class SettingsSection(BaseModel):
    """A table of a scenario file. Its docstring introduces it in `first72 new`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True)


def declare_key(default: Any, description: str, *, measured: str = "", example: Any = None, **bounds: Any) -> Any:
    """Return the Field of a key with `default`, `description`, `example` and `bounds`.

    `measured` names the source of the default; without it, the default is assumed.
    """
    return Field(
        default, description=description, examples=[example], json_schema_extra={"measured": measured}, **bounds
    )


def get_default_source(field: FieldInfo) -> str:
    """Return the source of the default of `field`, or "" if the default is assumed."""
    return str(field.json_schema_extra["measured"]) if isinstance(field.json_schema_extra, dict) else ""


def get_nested_section(field: FieldInfo) -> type[SettingsSection] | None:
    """Return the section class of `field` or of its dictionary values; None for any other field."""
    annotation = get_args(field.annotation)[1] if get_origin(field.annotation) is dict else field.annotation
    return (
        annotation
        if isinstance(annotation, type) and get_origin(annotation) is None and issubclass(annotation, SettingsSection)
        else None
    )


def iter_sections(section: SettingsSection, prefix: str = "") -> Iterator[tuple[str, SettingsSection]]:
    """Yield (dotted prefix, section) for `section`, which is at `prefix`, and all nested sections."""
    yield prefix, section
    for name, value in section:
        if isinstance(value, SettingsSection):
            yield from iter_sections(value, f"{prefix}{name}.")
        elif isinstance(value, dict) and get_nested_section(type(section).model_fields[name]):
            for member_name, member in value.items():
                yield from iter_sections(member, f"{prefix}{name}.{member_name}.")


@cache
def get_leaf_fields(section: type[SettingsSection]) -> Mapping[str, FieldInfo]:
    """Return the fields of `section` that are not nested sections, by name."""
    return {name: field for name, field in section.model_fields.items() if not get_nested_section(field)}


def iter_fields(settings: SettingsSection) -> Iterator[tuple[str, Any, FieldInfo]]:
    """Yield (dotted key, value, field) for each key of `settings` and of its nested sections."""
    for prefix, section in iter_sections(settings):
        yield from (
            (prefix + name, getattr(section, name), field) for name, field in get_leaf_fields(type(section)).items()
        )


def iter_keys(section: type[SettingsSection], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Yield (dotted key, field) for `section` recursively, with NAME for a group's or an event's name."""
    yield from ((prefix + name, field) for name, field in get_leaf_fields(section).items())
    for name, field in section.model_fields.items():
        if nested_section := get_nested_section(field):
            yield from iter_keys(
                nested_section, f"{prefix}{name}." + ("" if nested_section is field.annotation else "NAME.")
            )


def validate_section[AnySection: SettingsSection](section: type[AnySection], values: Mapping[str, Any]) -> AnySection:
    """Return `values` validated as `section`; raise InputError naming the invalid key."""
    try:
        return section.model_validate(values)
    except ValidationError as error:
        # A misspelt key also causes a "missing" error; report the misspelling.
        details = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
        raise _convert_validation_error(section, details) from None


def _convert_validation_error(section: type[SettingsSection], details: Mapping[str, Any]) -> InputError:
    """Return the InputError for the pydantic error `details` from validating `section`."""
    path = [str(part) for part in details["loc"]]
    dotted_key = ".".join(f"item {part + 1}" if isinstance(part, int) else part for part in details["loc"])
    if details["type"] == "extra_forbidden":
        return _build_unknown_key_error(section, path)
    if details["type"] == "missing":
        return InputError(f"{dotted_key} is missing.")
    if details["type"] in ("dict_type", "model_type"):
        return InputError(
            f"{dotted_key} should be a table of keys, as in [{dotted_key}{'.NAME' * (details['type'] == 'dict_type')}]."
        )
    problem = details["msg"].removeprefix("Value error, ").replace("Input should", "should").split(", unable")[0]
    if details["type"] == "less_than_equal":
        return InputError(
            f"{dotted_key} = {str(details['input'])[:60]} is past the limit of {details['ctx']['le']:,.10g}."
        )
    return InputError(f"{dotted_key} = {str(details['input'])[:60]}: {problem}.")


def _build_unknown_key_error(root: type[SettingsSection], path: list[str]) -> InputError:
    """Return the InputError for the unknown key at `path` under `root`, suggesting the closest key."""
    section, prefix = root, "".join(f"{part}." for part in path[:-1])
    components = iter(path[:-1])
    for component in components:
        annotation: Any = section.model_fields[component].annotation
        if get_args(annotation):  # the next path component is a dict key or a tuple index
            next(components)
        section = next(
            candidate for candidate in (*get_args(annotation), annotation) if hasattr(candidate, "model_fields")
        )
    if same_name_keys := [name for name, _ in iter_keys(root) if name.rpartition(".")[2] == path[-1]]:
        return InputError(f"Unknown key '{prefix}{path[-1]}'. Did you mean {' or '.join(map(repr, same_name_keys))}?")
    message = str(make_unknown_name_error("key", path[-1], section.model_fields))
    return InputError(message.replace("key '", f"key '{prefix}", 1).replace("mean '", f"mean '{prefix}", 1))
