import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from first72.cli import options
from first72.cli.output import JsonFlag, Overwrite, print_json, print_table
lazy from first72.files.outputs import Outputs
lazy from first72.report.paper import list_reproduction_paths, write_reproduction
lazy from first72.studies.paper.reproduce import FIGURES, TARGET_ERROR, Reproduction, reproduce_figure


def run_command(
    figure: Annotated[str | None, typer.Argument(help="cnm, budget or gnm. [default: all three]")] = None,
    policy: options.Policies = None,
    reps: Annotated[int, typer.Option(min=1, help="Replications (populations) per point.")] = 50,
    photos: Annotated[int | None, typer.Option(min=1, help="Override the figure's photo counts.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Random seed.")] = 0,
    jobs: Annotated[int | None, typer.Option(min=1, help="Worker processes. [default: one per core]")] = None,
    out: Annotated[Path | None, typer.Option(help="Output directory for the tables and figures.")] = None,
    overwrite: Overwrite = False,
    as_json: JsonFlag = False,
) -> None:
    """Reproduce the figures of Ballester et al. 2023, adding first72's methods and an oracle."""
    names = list(FIGURES) if figure is None else [figure.lower()]
    paths = [path for name in names for path in list_reproduction_paths(out, name)] if out else []
    outputs, results = Outputs("reproduce", paths, overwrite=overwrite), {}
    summary: dict[str, Any] = {"reps": reps, "seed": seed}
    for name in names:
        with options.guard_execution():
            result = results[name] = reproduce_figure(name, reps, seed, jobs or -1, photos, policy or ())
        summary[name] = {"means": result.means.to_dict("records")}
        if name == "budget":
            summary[name]["answers_needed"] = result.answers_needed
        if not as_json:
            _print_reproduction(result, f"{FIGURES[name].title}, over {reps} populations")
    if out is not None:
        with outputs:
            pages = {name: write_reproduction(result, out) for name, result in results.items()}
        for name, page in pages.items():
            summary[name]["page"] = page
            print(f"Wrote {page}", file=sys.stderr if as_json else sys.stdout)
    if as_json:
        print_json(summary)


def _print_reproduction(result: Reproduction, title: str) -> None:
    """Print the mean errors in `result` under `title`, with a table for each dimensionality."""
    is_budget = result.figure == "budget"
    swept_column, unit = ("redundancy", "") if is_budget else ("photos", " photos")
    for dimensions, means in result.means.groupby("dimensions"):
        header = ["method", *(f"{value:,}{unit}" for value in means[swept_column].unique())]
        answers_needed = result.answers_needed if is_budget and dimensions == 1 else {}
        header += [f"for {TARGET_ERROR}"] if answers_needed else [] if is_budget else ["sigma error", "max load"]
        rows = []
        for method, method_rows in means.groupby("method", sort=False):
            rows.append([method, *(f"{error:.4f}" for error in method_rows["error"])])
            if answers_needed:
                rows[-1].append("more" if answers_needed[method] is None else f"{answers_needed[method]:.1f}")
            elif not is_budget:
                middle_row = method_rows.iloc[len(method_rows) // 2]
                rows[-1] += [f"{middle_row['sigma_error']:.3f}", f"{middle_row['max_load']:.2f}"]
        print_table(header, rows, f"{title}, {dimensions}-D")
    if not is_budget:
        print(f"Sigma error and max load (÷ the even share) are at {middle_row['photos']:,} photos.\n")
