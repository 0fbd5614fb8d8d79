from pathlib import Path
from typing import Annotated

import typer

from first72.cli import options
from first72.cli.answers import AnswerColumns, DayFirst, print_row_counts
from first72.cli.output import JsonFlag, Overwrite, print_json, print_table, print_text
lazy from first72.files.outputs import Outputs
lazy from first72.files.write import write_text
lazy from first72.report.calibration import summarize_calibration, write_calibration
lazy from first72.studies.calibrate.calibration import Calibration, calibrate
lazy from first72.studies.calibrate.values import GROUP_PREFIX


def run_command(
    answers: Annotated[
        Path, typer.Argument(help="An activation directory, or a table of answers with times, clicks or both.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE.toml", help="Output scenario file.")] = Path("calibrated.toml"),
    truth: Annotated[Path | None, typer.Option(metavar="FILE", help="Ground truth, to fit shared errors.")] = None,
    scenario: Annotated[
        str | None, typer.Option(metavar="S", help="Base scenario that receives the fitted skills and task times.")
    ] = None,
    allow: options.AllowedFiles = None,
    gap_minutes: Annotated[float, typer.Option(help="Inactivity timeout that ends a visit.")] = 30,
    column: AnswerColumns = None,
    day_first: DayFirst = None,
    report: Annotated[bool, typer.Option(help="Plot real against simulated, in FILE_calibration.html.")] = True,
    overwrite: Overwrite = False,
    as_json: JsonFlag = False,
) -> None:
    """Fit a scenario to a real crowd's answers."""
    base = options.open_scenario(scenario, None, allow, []) if scenario else None
    page_path = out.parent / f"{out.stem}_calibration.html"
    inputs = [answers, truth, *(base.get_input_paths() if base else ())]
    outputs = Outputs("calibrate", [out, page_path] if report else [out], inputs, overwrite, outdated=[page_path])
    names = options.parse_column_names(column)
    calibration = calibrate(
        answers, truth=truth, scenario=base, gap_minutes=gap_minutes, names=names, day_first=day_first
    )
    with outputs:
        write_text(out, calibration.text)
        if report:
            write_calibration(calibration, page_path, answers.name)
    if as_json:
        values = {row.key: {"value": row.value, "status": row.status, "note": row.note} for row in calibration.values}
        details = {
            "rows": calibration.answer_table.counts,
            "columns": calibration.answer_table.headings,
            "notes": calibration.notes,
        }
        details["uncertain"] = calibration.scenario.uncertain
        print_json(
            calibration.summary | {"values": values, **details, "out": out, "report": page_path if report else None}
        )
        return
    print_row_counts(answers, calibration.answer_table, also_used=("cannot_place", "repeats"))
    _print_calibration(calibration)
    print_text(
        "The fitted values alone can rank close policies wrongly. first72 sensitivity compares policies over the "
        "ranges, and first72 plan allows for them."
    )
    print(f"Wrote {out}." + (f" Real against simulated: {page_path}" if report else ""))


def _print_calibration(calibration: Calibration) -> None:
    """Print the summary of `calibration`, its fitted values with their ranges, and the keys left as assumed."""
    for paragraph in (summarize_calibration(calibration), *calibration.notes):
        print_text(paragraph)
    rows, unfitted_by_reason = [], dict[str, list[str]]()
    for key, value, status, note in calibration.values:
        name = key.removeprefix(GROUP_PREFIX)
        if status == "fitted":
            bounds = (f"{bound:,g}" for bound in calibration.scenario.uncertain.get(key, ()))
            rows.append(
                (name, f"a list of {len(value)}" if isinstance(value, list) else f"{value:,}", " to ".join(bounds))
            )
        else:
            unfitted_by_reason.setdefault(note, []).append(name)
    print_table(["fitted", "value", "90 % range"], rows)
    for reason, names in unfitted_by_reason.items():
        print_text(f"Assumed, as {reason}: {', '.join(names)}.")
