"""Loading of a scenario by built-in name or from a TOML file."""

import tomllib
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from first72 import limits
from first72.errors import InputError, make_unknown_name_error
from first72.files.text import read_text
from first72.scenarios.overrides import (
    apply_overrides,
    flatten_values,
    get_member_names,
    normalise_overrides,
    resolve_references,
)
from first72.scenarios.scenario import BUILT_IN_DIRECTORY, Scenario, ScenarioFile, build_scenario
from first72.scenarios.schema import FORMAT_VERSION

BUILT_IN_SCENARIOS = frozendict(
    earthquake="a large open crowd that cannot keep up with the photos",
    flood="locals matter, and at times there are more volunteers than photos",
    hurricane="twenty trained people on shifts",
    team="forty people, one town, rescuers who need 250 m, and no known photos",
)


def load_scenario(source: str | Path | Scenario, overrides: Mapping[str, Any] | None = None) -> Scenario:
    """Load and validate a scenario, and read the files that it references.

    Args:
        source: A built-in name, the path of a TOML file, or a Scenario.
        overrides: New values by dotted key, as for `Scenario.with_overrides`.

    Returns:
        The scenario with `overrides` applied.

    Raises:
        InputError: If a file is missing or invalid, or a key is unknown, out of range or without effect.
    """
    if isinstance(source, Scenario):
        return source.with_overrides(overrides)
    if (name := str(source).lower()) in BUILT_IN_SCENARIOS:
        return _load_built_in(name).with_overrides(overrides)
    return _load_file(_find_scenario_file(source), str(source), overrides)


@cache
def _load_built_in(name: str) -> Scenario:
    return _load_file(BUILT_IN_DIRECTORY / f"{name}.toml", name, None)


def _load_file(path: Path, source: str, overrides: Mapping[str, Any] | None) -> Scenario:
    """Return the scenario in the file at `path`, with `overrides`. Errors name `source`."""
    if path.stat().st_size > limits.MAX_SCENARIO_BYTES:
        raise InputError(f"{source} is past the limit of 1 MB for a scenario. Tables go in files of their own.")
    origin = ScenarioFile(path, read_text(path).replace("\r\n", "\n").replace("\r", "\n"))
    try:
        flat_values = resolve_references(flatten_values(_parse_toml(origin.text)), path.parent)
        try:
            scenario = build_scenario(origin, flat_values, set(flat_values))
        except InputError:
            if not overrides:
                raise
            # The overrides may supply missing values, such as column headings or `start`.
            changes = normalise_overrides(overrides, groups := get_member_names(flat_values, "crowd.groups"))
            return build_scenario(origin, merged := apply_overrides(flat_values, changes, groups), set(merged))
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    return scenario.with_overrides(overrides)


def parse_overrides(pairs: Iterable[str] | None) -> dict[str, str]:
    """Return the KEY=VALUE `pairs` of `--set` options as a dictionary."""
    overrides = {}
    for pair in pairs or ():
        key, separator, value = pair.partition("=")
        if not separator or not key.strip():
            raise InputError(f"--set {pair}: should be KEY=VALUE, as in crowd.size=200.")
        overrides[key.strip()] = value.strip()
    return overrides


def _find_scenario_file(source: str | Path) -> Path:
    """Return the absolute path of the TOML file `source`. Raise InputError if there is none."""
    if not isinstance(source, str | Path):
        raise InputError(f"A scenario is a built-in name or a path, not {type(source).__name__}.")
    path = Path(source).expanduser()
    if path.is_file():
        return path.absolute()
    if path.is_dir():
        raise InputError(f"{source} is a directory. Name the scenario's TOML file.")
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"{source}: no such scenario file.")
    raise make_unknown_name_error("scenario", str(source), [*BUILT_IN_SCENARIOS, "FILE.toml"])


def _parse_toml(text: str) -> dict[str, Any]:
    """Parse the TOML `text`; raise InputError if it is invalid, empty or of a newer format."""
    try:
        values = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        hint = " In a path, write / in place of \\." if "Unescaped" in str(error) or "hex" in str(error) else ""
        raise InputError(f"not valid TOML: {error}.{hint}") from None
    if isinstance(values.get("format"), int) and values["format"] > FORMAT_VERSION:
        raise InputError(
            f"format = {values['format']} is newer than this first72, which reads {FORMAT_VERSION}. Upgrade it."
        )
    if not values:
        raise InputError("the file is empty. `first72 new FILE` writes a scenario to start from.")
    return values
