"""Builds a scenario from calibrated values, either from scratch or on top of a base scenario."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from first72.scenarios.load import load_scenario
from first72.scenarios.overrides import RANGE_PREFIX
from first72.scenarios.scenario import Scenario, ScenarioFile, build_scenario
from first72.scenarios.template import format_scenario
from first72.studies.calibrate.values import ASSUMED_RANGE, GROUP_PREFIX, SCALE_KEYS, CalibratedValue

# Keys that transfer to another activation. Sigma is defined on the median photo, so the difficulty spread is included.
SKILL_PREFIXES = ("sigma", "blunder_rate", "seconds", "spammer_share", "hint_rate", "cannot_place_rate", "home_")
TRANSFERABLE_PREFIXES = (
    *(GROUP_PREFIX + name for name in SKILL_PREFIXES),
    "noise.",
    "crowd.task_spread",
    "crowd.seconds_scale",
    "photos.difficulty_spread",
)


def build_calibrated_scenario(values: list[CalibratedValue], overrides: Mapping[str, Any] | None = None) -> Scenario:
    """Return a single-group scenario with the calibrated `values`, then `overrides`, applied to the defaults."""
    settings: dict[str, Any] = {GROUP_PREFIX[:-1]: {}} | {
        RANGE_PREFIX + scale: ASSUMED_RANGE for scale in SCALE_KEYS.values()
    }
    settings |= {row.key: row.value for row in values} | dict(overrides or {})
    return _annotate_scenario(
        build_scenario(ScenarioFile(Path("calibrated.toml"), ""), settings, set(settings)), values
    )


def apply_fitted_skills(scenario: Scenario, values: list[CalibratedValue]) -> Scenario:
    """Return `scenario` with the fitted skills in `values` applied to every group; schedules are unchanged."""
    fitted_keys = {row.key for row in values if row.status == "fitted"}
    reset_keys = [scale for key, scale in SCALE_KEYS.items() if key in fitted_keys]
    if f"{GROUP_PREFIX}sigma_km" in fitted_keys:  # it absorbs any home areas and tails that were not fitted separately
        fitted_keys, reset_keys = fitted_keys | {f"{GROUP_PREFIX}home_share"}, [*reset_keys, "noise.tail_degrees"]
    transferred = [
        row._replace(key=row.key.replace(GROUP_PREFIX, f"crowd.groups.{name}."))
        for row in values
        for name in scenario.groups
        if row.key in fitted_keys and row.key.removeprefix(RANGE_PREFIX).startswith(TRANSFERABLE_PREFIXES)
    ]
    active_keys = scenario.values().keys()
    overrides = {
        row.key: row.value
        for row in transferred
        if row.key.removeprefix(RANGE_PREFIX) in active_keys or row.key.startswith(("crowd.", f"{RANGE_PREFIX}noise."))
    }
    return _annotate_scenario(scenario.with_overrides(dict.fromkeys(reset_keys)).with_overrides(overrides), transferred)


def build_team_scenario(values: list[CalibratedValue], radius_km: float) -> Scenario:
    """Return the built-in scenario `team` with `radius_km`, and the area and crowd size in `values`."""
    overrides = {row.key: row.value for row in values if row.key in ("hazard.outline", "crowd.size")}
    return load_scenario("team", {"start": None, "towns": None, "radius_km": radius_km} | overrides)


def _annotate_scenario(scenario: Scenario, values: list[CalibratedValue]) -> Scenario:
    """Return `scenario` with TOML source that has the status and note of each of `values` as a comment."""
    text = format_scenario(scenario, {row.key: f"{row.status}: {row.note}" for row in values})
    return replace(scenario, origin=ScenarioFile(Path("calibrated.toml"), text))
