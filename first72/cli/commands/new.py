from math import hypot
from pathlib import Path
from shlex import quote
from typing import Annotated

import typer

from first72.cli.options import AllowedFiles, Overrides, open_scenario
from first72.cli.output import Overwrite, print_text
from first72.errors import InputError
lazy from first72.files.outputs import check_not_input
lazy from first72.files.write import write_text
lazy from first72.scenarios.load import BUILT_IN_SCENARIOS
lazy from first72.scenarios.scenario import Scenario
lazy from first72.scenarios.template import format_scenario

RAYLEIGH_MEDIAN = 1.177  # the median distance of a click, in standard deviations per axis


def run_command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The TOML file to write.")],
    source: Annotated[
        str, typer.Option("--from", metavar="SCENARIO", help="A built-in name or a TOML file to start from.")
    ] = "earthquake",
    overrides: Overrides = None,
    all_keys: Annotated[bool, typer.Option("--all-keys", help="Also list the unset keys, as comments.")] = False,
    allow: AllowedFiles = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a commented scenario to edit."""
    if str(file).lower() in BUILT_IN_SCENARIOS:
        raise InputError(f"{file} is a built-in scenario. To start from it: first72 new ours.toml --from {file}")
    if (file.exists() or file.is_symlink()) and not overwrite:
        raise InputError(f"{file} already exists. Choose another path, or pass --overwrite.")
    scenario = open_scenario(source, overrides, allow, [])
    check_not_input(file, scenario.get_input_paths())
    write_text(file, format_scenario(scenario, base_directory=file.parent, all_keys=all_keys))
    _warn_of_large_errors(scenario)
    print(f"Wrote {file}. Edit it, then try: first72 run {quote(str(file))}")


def _warn_of_large_errors(scenario: Scenario) -> None:
    """Print a warning if a typical click of every group in `scenario` is farther off than its radius."""
    noise = scenario.settings.noise
    sigma_km = noise.sigma_scale * min(group.sigma_km for group in scenario.groups.values())
    error_km = RAYLEIGH_MEDIAN * hypot(sigma_km, noise.shared_scale * noise.offset_km)
    if error_km > scenario.radius_km and not scenario.crowd.file:
        print_text(
            f"Expect few pins: the binding limit is sigma against the radius. The best group's typical click is "
            f"{error_km:.2g} km off, and radius_km is {scenario.radius_km:g}. Widen the radius or, if your people are "
            "more accurate, lower sigma_km and noise.offset_km, or start --from team."
        )
