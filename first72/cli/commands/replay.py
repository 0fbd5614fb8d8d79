from pathlib import Path
from typing import Annotated

import typer

from first72.cli import options
from first72.cli.answers import AnswerColumns, DayFirst, TruthColumns, print_row_counts
from first72.cli.output import JsonFlag, print_json, print_text
from first72.studies.runs.arguments import DEFAULT_REPS
lazy from first72.cli.study_tables import print_scores
lazy from first72.files.answers import read_answers
lazy from first72.files.truth import read_truth
lazy from first72.studies.replay.replay import replay


def run_command(
    answers: Annotated[Path, typer.Argument(help="A table or GIS file of photos, volunteers and their clicks.")],
    truth: Annotated[Path, typer.Option(help="Ground truth, against which pins are scored.")],
    policy: options.Policies = None,
    radius_km: Annotated[float, typer.Option(help="Maximum error of a right pin; for x and y, in their unit.")] = 1.0,
    known: Annotated[int, typer.Option(help="Number of known (gold-standard) photos.")] = 0,
    reps: Annotated[
        int, typer.Option(help="Replications, each with its own arrival order and known photos.")
    ] = DEFAULT_REPS,
    seed: Annotated[int, typer.Option(help="Random seed.")] = 0,
    budget: Annotated[
        int | None, typer.Option(metavar="ANSWER_COUNT", help="Maximum answers per policy. [default: the whole log]")
    ] = None,
    column: AnswerColumns = None,
    truth_column: TruthColumns = None,
    day_first: DayFirst = None,
    as_json: JsonFlag = False,
) -> None:
    """Evaluate policies offline by replaying a real crowd's answers."""
    true_positions = read_truth(truth, options.parse_column_names(truth_column))
    answer_table = read_answers(answers, options.parse_column_names(column), day_first=day_first)
    with options.guard_execution():
        result = replay(answer_table, true_positions, policy, radius_km, known, reps, seed, budget=budget)
    if as_json:
        print_json(result.summary)
        return
    print_row_counts(answers, answer_table, also_used=("cannot_place",))
    budget_text = "" if budget is None else f"Each policy may use {budget:,} answers. "
    print_text(
        f"Of {result.photos:,} photos, {result.with_truth - known:,} are scored and {known:,} are known. "
        f"A pin is right within {radius_km:g}{' km' * ('lat' in answer_table.table)}. {budget_text}"
        f"Means over {reps:,} orders of arrival, ± their 95% intervals, for these photos and this crowd alone."
    )
    for metrics in (("answers", "right", "wrong"), ("right_per_answer", "precision", "claimed_precision")):
        print_scores(result.table, metrics, label_width=24)
