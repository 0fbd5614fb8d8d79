"""Options, option parsers and the execution context that commands share."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from first72.errors import InputError
lazy from first72.plugins import import_file, parse_number
lazy from first72.scenarios.load import load_scenario, parse_overrides
lazy from first72.scenarios.scenario import Scenario
lazy from first72.studies.runs.interrupts import propagate_interrupts

POLICY_HELP = "A built-in name or FILE.py:Class, then comma-separated parameters."

ScenarioName = Annotated[str, typer.Argument(metavar="SCENARIO", help="A built-in name or a TOML file.")]
Policies = Annotated[list[str] | None, typer.Option(metavar="P", help=f"{POLICY_HELP} Repeatable.")]
SinglePolicy = Annotated[
    list[str] | None,
    typer.Option("--policy", metavar="P", help=f"{POLICY_HELP} [default: the scenario's, or adaptive]"),
]
Overrides = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a dotted key.")]
AllowedFiles = Annotated[
    list[Path] | None, typer.Option(metavar="FILE.py", help="Allow the scenario to run this file's code.")
]
OutputDirectory = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Output directory. [default: under first72-results/]")
]
Seed = Annotated[int, typer.Option(help="Random seed, from which each run's seed is derived.")]
Precision = Annotated[
    float | None, typer.Option(help="Share of pins that must be right. [default: 0.90 if assumed, 0.95 if checked]")
]
Jobs = Annotated[int | None, typer.Option(help="Number of worker processes. [default: one per core]")]
Cluster = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Address of a Dask scheduler to run on.")]
ReportFlag = Annotated[bool, typer.Option(help="Write report.html.")]

_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^\[\]]*\])")


def open_scenario(name: str, overrides: list[str] | None, allowed: list[Path] | None, policies: list[str]) -> Scenario:
    """Load the scenario `name` with `overrides`, letting it run code from `allowed` and the files in `policies`."""
    policy_files = [Path(file) for policy in policies for file in re.findall(r"(?:^|=)([^,=]+\.py):", policy.strip())]
    for file in (*(allowed or []), *policy_files):
        import_file(file)
    scenario = load_scenario(name, parse_overrides(overrides))
    has_model = scenario.settings.geotagger.enabled or scenario.settings.model.accuracy is not None
    has_guesses = has_model or scenario.photos.file or scenario.photos.source
    if not has_guesses and any(policy.partition(",")[0].strip() == "machine" for policy in policies):
        print(
            "machine has no guesses to release without --set geotagger.enabled=true or model.accuracy.", file=sys.stderr
        )
    return scenario


def parse_sweeps(options: list[str] | None) -> dict[str, list[str]]:
    """Parse the --sweep `options`, each KEY=A,B,C, into lists of values by key."""
    sweep = {}
    for option in options or []:
        key, _, values_text = (part.strip() for part in option.partition("="))
        values = [value.strip() for value in _COMMA_OUTSIDE_BRACKETS.split(values_text)]
        if not key or not all(values):
            raise InputError(f"--sweep must be KEY=A,B,C, such as crowd.size=100,200,400; got {option!r}.")
        if key in sweep:
            raise InputError(f"--sweep {key} is given twice. List all its values in one option.")
        sweep[key] = values
    return sweep


def parse_ranges(options: list[str] | None, flag: str, syntax: str) -> dict[str, tuple[float, float]]:
    """Parse the `options` of `flag`, each a key and LOW:HIGH, into bounds by key. Errors show `syntax`."""
    ranges = {}
    for option in options or []:
        key, _, bounds_text = (part.strip() for part in option.partition("="))
        if not key or key in ranges or bounds_text.count(":") != 1:
            raise InputError(f"{flag} must be {syntax}, once for each key; got {option!r}.")
        low, high = map(parse_number, bounds_text.split(":"))
        ranges[key] = low, high
    return ranges


def parse_points(options: list[str] | None) -> list[dict[str, str]] | None:
    """Parse the --point `options`, each KEY=A,KEY=B, into a dict per point; return None if there are none."""
    points = []
    for option in options or []:
        pairs = [[part.strip() for part in pair.split("=", 1)] for pair in _COMMA_OUTSIDE_BRACKETS.split(option)]
        if not all(len(pair) == 2 and all(pair) for pair in pairs) or len(dict(pairs)) < len(pairs):
            raise InputError(f"--point must be KEY=A,KEY=B with each key once; got {option!r}.")
        points.append(dict(pairs))
    return points or None


def parse_column_names(pairs: list[str] | None) -> dict[str, str]:
    """Parse `pairs`, each NAME=HEADING, into headings by column name."""
    for pair in pairs or []:
        if "=" not in pair:
            raise InputError(f"A column option must be NAME=HEADING, such as lat=Breite; got {pair!r}.")
    return {name.strip(): heading.strip() for name, _, heading in (pair.partition("=") for pair in pairs or [])}


@contextmanager
def guard_execution(interrupt_message: str = "Stopped.") -> Iterator[None]:
    """Redirect stdout to stderr within the block; on Ctrl-C, print `interrupt_message` and exit with status 130."""
    sys.stdout.flush()
    stdout_descriptor = os.dup(1)
    os.dup2(2, 1)  # extension modules and child processes write directly to descriptor 1
    try:
        with redirect_stdout(sys.stderr), propagate_interrupts():
            yield
    except KeyboardInterrupt:
        print(interrupt_message, file=sys.stderr)
        raise typer.Exit(130) from None
    finally:
        os.dup2(stdout_descriptor, 1)
        os.close(stdout_descriptor)
