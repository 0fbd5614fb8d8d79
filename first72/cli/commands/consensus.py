from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from first72.cli.answers import AnswerColumns, DayFirst, TruthColumns, print_row_counts
from first72.cli.options import guard_execution, parse_column_names
from first72.cli.output import JsonFlag, Overwrite, print_json
from first72.errors import InputError
lazy from first72.estimators.consensus import consensus
lazy from first72.estimators.registry import make_estimator
lazy from first72.files.answers import read_answers
lazy from first72.files.outputs import Outputs
lazy from first72.files.truth import read_truth
lazy from first72.files.write import MAP_SUFFIXES, get_companion_path, write_table

# 1e-9 degrees is 0.1 mm, which hides the floating-point error of the spherical geometry.
DECIMALS = 9


def run_command(
    answers: Annotated[Path, typer.Argument(help="A table or GIS file of photos, volunteers and their clicks.")],
    out: Annotated[Path, typer.Option(help="Output: .csv, .hxl.csv, .xlsx, .geojson, .gpkg, .kml, .json, .parquet.")],
    truth: Annotated[Path | None, typer.Option(help="Ground truth of some photos, to validate the crowd.")] = None,
    guesses: Annotated[Path | None, typer.Option(help="A model's photo, lat, lon and confidence, as evidence.")] = None,
    estimator: Annotated[str, typer.Option(help="A name from `first72 list`, or FILE.py:Class.")] = "robust",
    radius_km: Annotated[float, typer.Option(help="p_within is the probability of an error below this.")] = 1.0,
    column: AnswerColumns = None,
    truth_column: TruthColumns = None,
    day_first: DayFirst = None,
    overwrite: Overwrite = False,
    as_json: JsonFlag = False,
) -> None:
    """Aggregate a real crowd's answers into pins, and write a table of volunteer profiles."""
    volunteers_out = get_companion_path(out, "volunteers")
    outputs = Outputs("consensus", [out, volunteers_out], [answers, truth, guesses], overwrite)
    with guard_execution():
        estimator_instance = make_estimator(estimator)
    true_positions = None if truth is None else read_truth(truth, parse_column_names(truth_column))
    answer_table = read_answers(answers, parse_column_names(column), day_first=day_first)
    is_geographic = "lat" in answer_table.table
    if not is_geographic and out.suffix.lower() in MAP_SUFFIXES:
        raise InputError(f"{out} needs degrees. If {answers} has them, pass --column lat=y --column lon=x.")
    with guard_execution():
        fit = consensus(answer_table, estimator_instance, radius_km, truth=true_positions, guesses=guesses)
    pins, volunteers = fit.locations, fit.volunteers
    if is_geographic:
        pins, volunteers = pins.round(DECIMALS), volunteers.round(DECIMALS).rename(columns={"sigma": "sigma_km"})
    with outputs:
        write_table(pins, out)
        write_table(volunteers, volunteers_out)
    pin_count, review_count = int(pins["lat" if is_geographic else "x"].notna().sum()), int(pins["review"].sum())
    reasons = Counter(pins["reason"][pins["review"]])
    if as_json:
        totals: dict[str, object] = {
            "photos": len(pins),
            "pins": pin_count,
            "review": review_count,
            "volunteers": len(volunteers),
        }
        totals |= {"review_reasons": reasons, "assurance": fit.assurance.as_dict()}
        files = {"out": out, "volunteers_out": volunteers_out}
        print_json({**fit.counts, **totals, "estimator": estimator, "columns": answer_table.headings, **files})
        return
    print_row_counts(answers, answer_table)
    if not is_geographic:
        print("  Lengths are in the table's own unit. If x and y are degrees, pass --column lat=y --column lon=x.")
    print(f"Placed {pin_count:,} of {len(pins):,} photos; {review_count:,} flagged for review. Wrote {out}.")
    for reason, count in reasons.most_common():
        print(f"  Review {count:,}: {reason}.")
    print(fit.assurance)
    print(f"Profiled {len(volunteers):,} volunteers. Wrote {volunteers_out}.")
