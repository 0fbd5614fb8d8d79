from pathlib import Path
from typing import Annotated

import typer

from first72.cli import options
from first72.cli.answers import DayFirst
from first72.cli.output import JsonFlag, Overwrite, print_json, print_text
from first72.errors import InputError
lazy from first72.files.outputs import Outputs
lazy from first72.report.forecast import write_forecast
lazy from first72.studies.forecast.forecast import forecast


def run_command(
    source: Annotated[Path, typer.Argument(help="An activation directory, or an export of answers.")],
    until: Annotated[
        float | None, typer.Option(metavar="HOUR", help="Forecast horizon. [default: the scenario's end]")
    ] = None,
    photos: Annotated[
        Path | None, typer.Option(metavar="FILE", help="With an export: each photo posted, with its time or hour.")
    ] = None,
    scenario: Annotated[str | None, typer.Option(metavar="S", help="Prior scenario: a name or a TOML file.")] = None,
    at: Annotated[
        float | None, typer.Option(metavar="HOUR", help="Forecast origin. [default: the last answer]")
    ] = None,
    policy: Annotated[
        str | None, typer.Option(metavar="P", help=f"{options.POLICY_HELP} [default: as served, or the scenario's]")
    ] = None,
    add: Annotated[
        list[int] | None, typer.Option(metavar="N", help="Also forecast with N more volunteers. Repeatable.")
    ] = None,
    runs: Annotated[int, typer.Option(help="Number of simulated continuations.")] = 19,
    seed: Annotated[int, typer.Option(help="Random seed.")] = 0,
    overrides: options.Overrides = None,
    allow: options.AllowedFiles = None,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=HEADING", help="As for calibrate; and posted_photo, posted or hour for the photos."),
    ] = None,
    day_first: DayFirst = None,
    jobs: options.Jobs = None,
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="Output HTML file.")] = Path("forecast.html"),
    report: Annotated[bool, typer.Option(help="Write the HTML file.")] = True,
    overwrite: Overwrite = False,
    as_json: JsonFlag = False,
) -> None:
    """Forecast the pins and the backlog of an activation that is under way."""
    if overrides and not scenario:
        raise InputError("--set requires --scenario.")
    with options.guard_execution():
        outputs = Outputs("forecast", [out] if report else [], [source, photos], overwrite)
        result = forecast(
            source,
            until,
            photos=photos,
            scenario=options.open_scenario(scenario, overrides, allow, [policy or ""]) if scenario else None,
            at=at,
            policy=policy,
            add=add or (),
            runs=runs,
            seed=seed,
            jobs=jobs,
            names=options.parse_column_names(column),
            day_first=day_first,
        )
        if report:
            with outputs:
                write_forecast(result, out)
    if as_json:
        print_json(result.summary | {"report": out if report else None})
        return
    for paragraph in (*result.sentences, *result.notes):
        print_text(paragraph)
    if report:
        print(f"The past and the futures: {out}")
