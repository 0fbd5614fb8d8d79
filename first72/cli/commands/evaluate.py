import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from first72.cli.answers import TruthColumns
from first72.cli.options import guard_execution, parse_column_names
from first72.cli.output import JsonFlag, Overwrite, print_json, print_table
lazy from first72.files.outputs import Outputs
lazy from first72.geotagging.evaluation import Evaluation, evaluate
lazy from first72.geotagging.strategies import is_whole_sample
lazy from first72.report.evaluation import list_evaluation_paths, write_evaluations
lazy from first72.report.formatting import format_number
lazy from first72.studies.compare.districts import MIN_PHOTO_COUNT

EXTREME_ROW_COUNT = 3


def run_command(
    predictions: Annotated[Path, typer.Argument(help="A table of estimated positions, or a MediaEval run.")],
    truth: Annotated[Path | None, typer.Option(help="Ground truth, if PREDICTIONS has none.")] = None,
    ranges: Annotated[str, typer.Option(help="The radii R of P@R, in km.")] = "0.1,1,10",
    radius_km: Annotated[float, typer.Option(help="The radius at which samples are compared.")] = 1.0,
    places: Annotated[Path | None, typer.Option(help="YFCC100M's places pack.")] = None,
    autotags: Annotated[Path | None, typer.Option(help="YFCC100M's autotags pack.")] = None,
    strategy: Annotated[list[str] | None, typer.Option(metavar="FILE.py:FUNCTION", help="A sampling strategy.")] = None,
    against: Annotated[list[Path] | None, typer.Option(help="Another system's predictions, to compare with.")] = None,
    seed: Annotated[int, typer.Option(help="Random seed of the samples.")] = 0,
    repeats: Annotated[int, typer.Option(help="Draws of each random sample.")] = 20,
    cell_degrees: Annotated[float | None, typer.Option(help="Cell size of geographic uniform sampling.")] = None,
    column: Annotated[list[str] | None, typer.Option(metavar="NAME=HEADING", help="Map a column's heading.")] = None,
    truth_column: TruthColumns = None,
    out: Annotated[Path | None, typer.Option(help="Output directory for the tables and figures.")] = None,
    overwrite: Overwrite = False,
    as_json: JsonFlag = False,
) -> None:
    """Score estimated positions, overall and under each sampling strategy."""
    files = [predictions, *(against or [])]
    if out is not None:
        outputs = Outputs("evaluate", list_evaluation_paths(out), [*files, truth, places, autotags], overwrite)
    options: dict[str, Any] = {"radius_km": radius_km, "places": places, "autotags": autotags, "seed": seed}
    options |= {"strategies": strategy or [], "repeats": repeats, "cell_degrees": cell_degrees}
    options |= {"names": parse_column_names(column), "truth_names": parse_column_names(truth_column)}
    has_unique_names = len({file.name for file in files}) == len(files)
    with guard_execution():
        systems = {
            file.name if has_unique_names else str(file): evaluate(file, truth, ranges, **options) for file in files
        }
    for name, evaluation in systems.items():
        for note in evaluation.summary["notes"]:
            print(f"{name}: {note}", file=sys.stderr)
    if as_json:
        (_, first), *others = ((name, evaluation.summary) for name, evaluation in systems.items())
        print_json(first | ({"against": dict(others)} if others else {}))
    else:
        for name, evaluation in systems.items():
            _print_evaluation(name, evaluation)
    if out is not None:
        with outputs:
            page_path = write_evaluations(systems, out)
        print(f"Wrote the tables and {page_path}.", file=sys.stderr)


def _print_evaluation(name: str, evaluation: Evaluation) -> None:
    """Print the overall and per-sample scores in the `evaluation` of the system `name`."""
    summary, samples = evaluation.summary, evaluation.samples
    rows = [
        (f"P@{label}km", f"{share:.2%}", "{:.2%} to {:.2%}".format(*summary["precision_interval"][label]))
        for label, share in summary["precision_at"].items()
    ]
    median, low, high = (
        format_number(km, ",.3f") for km in (summary["median_error_km"], *summary["median_interval_km"])
    )
    print(f"{name}: {summary['photos']:,} photos, {summary['no_estimate']:,} without an estimate")
    print_table(["all photos", "score", "95% interval"], [*rows, ("median error, km", median, f"{low} to {high}")])

    subsets = samples[~is_whole_sample(samples)]
    ranked = subsets[subsets["photos"] >= MIN_PHOTO_COUNT] if len(subsets) > 4 * EXTREME_ROW_COUNT else subsets
    ranked = ranked.sort_values("precision", ascending=False, kind="stable").groupby("strategy")
    selected = samples.drop(
        subsets.index.difference(ranked.head(EXTREME_ROW_COUNT).index.union(ranked.tail(EXTREME_ROW_COUNT).index))
    )
    print_table(
        ["sample", "photos", f"P@{summary['radius_km']:g}km", "95% interval", "volatility", "median km", "volatility"],
        [
            (
                row.sample,
                f"{row.photos:,}",
                format_number(row.precision, ".1%"),
                f"{format_number(row.low, '.1%')} to {format_number(row.high, '.1%')}",
                format_number(row.volatility, "+,.1f"),
                format_number(row.median_error_km, ",.2f"),
                format_number(row.median_volatility, "+,.1f"),
            )
            for row in selected.itertuples()
        ],
    )
    if len(selected) < len(samples):
        print(f"Only the best and worst places, concepts and labels are shown; --out writes all {len(subsets):,}.")
    for strategy, reason in summary["skipped"].items():
        print(f"Skipped {strategy}: {reason}.")
