"""Fits a scenario to a real crowd's answers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from math import ceil
from pathlib import Path
from typing import Any

import pandas as pd

from first72 import limits
from first72.errors import InputError, check_positive
from first72.files.activation import Activation, is_activation, read_activation
from first72.files.answers import AnswerTable, read_answers
from first72.files.cells import normalise_ids
from first72.files.outputs import Outputs
from first72.files.tables import TableSource, get_source_label
from first72.files.truth import read_truth
from first72.files.write import write_text
from first72.scenarios.checks import MAX_EXTRAPOLATION_RATIO
from first72.scenarios.load import load_scenario
from first72.scenarios.overrides import RANGE_PREFIX
from first72.scenarios.scenario import Scenario
from first72.studies.calibrate import goodness_of_fit
from first72.studies.calibrate.activity import (
    EPOCH,
    GAP_MINUTES,
    Activity,
    convert_to_hours,
    has_elapsed_hours,
    has_time_of_day,
    select_busiest_window,
    select_timed_answers,
)
from first72.studies.calibrate.activity_model import ACTIVITY_KEYS, fit_activity
from first72.studies.calibrate.clicks import fit_clicks
from first72.studies.calibrate.outlier_filter import filter_answers
from first72.studies.calibrate.scenarios import apply_fitted_skills, build_calibrated_scenario, build_team_scenario
from first72.studies.calibrate.values import (
    DEFAULTS,
    GROUP_PREFIX,
    CalibratedValue,
    make_assumed_values,
    make_fitted_value,
    round_significant,
)

DEFAULT_REDUNDANCY = 3
DEFAULT_KNOWN_COUNT, MAX_KNOWN_SHARE = 40, 0.05  # enough to audit the pins, as in the built-in scenarios
PAUSE_WARNING_SHARE = 0.1
SUMMARY_KEYS = {
    "hours": "hours",
    "photos": "photos.count",
    "median_task_seconds": f"{GROUP_PREFIX}seconds",
    "median_sigma_km": f"{GROUP_PREFIX}sigma_km",
    "sigma_spread": f"{GROUP_PREFIX}sigma_spread",
    "blunder_rate": f"{GROUP_PREFIX}blunder_rate",
    "difficulty_spread": "photos.difficulty_spread",
    "offset_km": "noise.offset_km",
    "misleading_share": "noise.misleading_share",
    **{name: GROUP_PREFIX + name for name in ("spammer_share", "hint_rate", "home_share")},
}


@dataclass(frozen=True, eq=False)
class Calibration:
    """A scenario fitted to answers, with diagnostics.

    Attributes:
        scenario: The fitted scenario.
        log_scenario: The scenario that reproduces the log. It is `scenario`, except for a drill or a base scenario.
        values: Each key with its value, its status (fitted or assumed) and a note.
    """

    scenario: Scenario
    log_scenario: Scenario = field(repr=False)
    values: list[CalibratedValue] = field(repr=False)
    remarks: list[str]
    answer_table: AnswerTable = field(repr=False)
    truth: pd.DataFrame | None = field(repr=False)
    activity: Activity | None = field(repr=False)
    gap_minutes: float

    @property
    def summary(self) -> dict[str, Any]:
        """Counts and fitted statistics of the answers; None where they cannot be estimated."""
        fitted_values = {row.key: row.value for row in self.values if row.status == "fitted"}
        return {
            "answers": len(self.answer_table.table),
            "volunteers": self.answer_table.table["volunteer"].nunique(),
            "visits": self.activity and len(self.activity.visits),
            "median_visit_minutes": self.activity and self.activity.median_visit_minutes,
            "return_rate": self.activity and self.activity.return_rate,
            **{name: fitted_values.get(key) for name, key in SUMMARY_KEYS.items()},
        }

    @cached_property
    def notes(self) -> list[str]:
        """Warnings for the user, starting with any lack of fit. The first access simulates `log_scenario`."""
        return [*goodness_of_fit.describe_misfits(*self._samples), *self.remarks]

    @cached_property
    def curves(self) -> pd.DataFrame:
        """The real activation against simulated ones: measure, x, real, and the runs' mean, low and high."""
        return goodness_of_fit.compute_curves(*self._samples, self.log_scenario.hours)

    @cached_property
    def text(self) -> str:
        """The scenario as commented TOML, preceded by the `notes`."""
        return "".join(f"# {note}\n" for note in self.notes) + self.scenario.origin.text

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write the scenario as TOML.

        Args:
            path: The output file.
            overwrite: Replace any existing file. By default only an unedited calibration is replaced.

        Raises:
            InputError: If `path` cannot be replaced.
        """
        with Outputs("calibrate", [path], overwrite=overwrite):
            write_text(Path(path).expanduser(), self.text)

    @cached_property
    def _samples(self) -> tuple[goodness_of_fit.Samples, list[goodness_of_fit.Samples]]:
        """The samples of the real log, and those of each simulated run."""
        answers, truth = self.answer_table.table, None
        if self.summary["median_sigma_km"] is None:
            answers = answers.drop(columns="lat", errors="ignore")
        elif self.truth is not None:
            answers, truth = (
                answers.assign(photo=normalise_ids(answers["photo"])),
                self.truth.set_index(normalise_ids(self.truth["photo"])),
            )
        real = goodness_of_fit.collect_samples(answers, self.activity, truth)
        runs = goodness_of_fit.simulate_samples(self.log_scenario, len(answers), self.activity, self.gap_minutes)
        return real, list(runs) if real else []


def calibrate(
    answers: TableSource,
    *,
    truth: TableSource | None = None,
    scenario: Scenario | str | Path | None = None,
    gap_minutes: float = GAP_MINUTES,
    names: Mapping[str, str] | None = None,
    day_first: bool | None = None,
) -> Calibration:
    """Fit a scenario to a crowd's answers, as far as their columns allow.

    Args:
        answers: A DataFrame, a file or an activation directory.
        truth: A table with the true positions of some photos.
        scenario: A base scenario that receives the fitted skills and task times. By default the result reproduces the
            log.
        gap_minutes: A longer pause ends a visit.
        names: Column headings for photo, volunteer, lat, lon, start and end.
        day_first: Whether ambiguous dates have the day before the month.

    Returns:
        The fitted scenario and its diagnostics.

    Raises:
        InputError: If an argument or table is invalid, or there are no answers.
    """
    gap_minutes, remarks = check_positive("gap_minutes", gap_minutes), list[str]()
    truth_table = None if truth is None else read_truth(truth)
    base = None if scenario is None else load_scenario(scenario)
    answer_source, activation = answers, read_activation(answers) if is_activation(answers) else None
    if activation:
        answer_source, truth_table, base, remarks = _get_activation_inputs(activation, truth_table, base)
    answer_table = read_answers(answer_source, names, activity=True, day_first=day_first)
    if answer_table.table.empty:
        raise InputError(f"{get_source_label(answers)} has no answer with a photo and a volunteer.")
    activity, activity_notes = _build_activity(answer_table, gap_minutes)
    filtered = filter_answers(answer_table, truth_table)
    spammers = filtered.spammers if filtered else ()
    activity_values = (
        make_assumed_values(activity_notes[0], *ACTIVITY_KEYS) if activity is None else fit_activity(activity, spammers)
    )
    values = [*_fit_sizes(answer_table, activity), *activity_values, *fit_clicks(filtered)]
    remarks += activity_notes if activity else [f"No activity is fitted, as {activity_notes[0]}."]
    if activation and not base and activation.is_drill:
        base = build_team_scenario(values, activation.settings["radius_km"])
        remarks.append(
            f"A drill shows no disaster, so {base.photos.count:,} photos over {base.hours:g} hours and daily shifts "
            "are assumed, as in the scenario team. Edit them, or add --scenario."
        )
    elif base:
        remarks.append("The scenario keeps its own sizes and hours, and takes only this crowd's skills and task times.")
    elif activity and (hours := ceil(activity.visits["end_hour"].max())) < DEFAULTS["hours"] / MAX_EXTRAPOLATION_RATIO:
        remarks.append(
            f"The scenario has only the {hours} hour{'s' * (hours > 1)} of this log, and cannot run longer. To plan "
            "a whole activation with this crowd, add --scenario. To see how this one goes on, use first72 forecast."
        )
    log_scenario = build_calibrated_scenario(values)
    fitted_scenario = apply_fitted_skills(base, values) if base else log_scenario
    values = [row for row in values if not row.key.startswith(RANGE_PREFIX)]
    return Calibration(fitted_scenario, log_scenario, values, remarks, answer_table, truth_table, activity, gap_minutes)


def _get_activation_inputs(
    activation: Activation, truth: pd.DataFrame | None, base: Scenario | None
) -> tuple[pd.DataFrame, pd.DataFrame | None, Scenario | None, list[str]]:
    """Return the answers, truth, base scenario and remarks of `activation`; `truth` and `base` take precedence."""
    remarks = []
    # A click made after seeing a pin is not independent, and does not measure skill.
    answers = activation.answers[~activation.answers["set_aside"] & activation.answers["shown_lat"].isna()]
    answers = answers.drop(columns=["shown_lat", "shown_lon", "set_aside"])
    answers = answers.merge(activation.photos[["photo", "hint_lat", "hint_lon"]])
    if truth is None and activation.truth["photo"].isin(answers["photo"]).any():
        truth = activation.truth
    if base is None and activation.settings["scenario"]:
        base = load_scenario(activation.settings["scenario"])
        base = None if base.crowd.file else base
    if (speed := activation.settings["speed"]) != 1:
        remarks.append(f"Times are by the activation's clock, which ran {speed:g} times as fast as a real one.")
    return answers, truth, base, remarks


def _build_activity(answer_table: AnswerTable, gap_minutes: float) -> tuple[Activity | None, list[str]]:
    """Return the activity in `answer_table`, split at `gap_minutes`, with notes; or None with the reason."""
    answers = select_timed_answers(answer_table.table)
    if answers.empty:
        return None, ["the answers have no times"]
    if not (has_elapsed_hours(answer_table) or has_time_of_day(answers["end"])):
        return None, ["the dates have no time of day"]
    window = select_busiest_window(
        convert_to_hours(answers, EPOCH if has_elapsed_hours(answer_table) else None), limits.MAX_HOURS
    )
    excluded_counts = {
        "have no time": len(answer_table.table) - len(answers),
        f"lie outside the busiest {limits.MAX_HOURS // 24} days": len(answers) - len(window),
    }
    notes = [
        f"The activity leaves out {count:,} answers that {reason}."
        for reason, count in excluded_counts.items()
        if count
    ]
    activity = Activity.from_answers(window, gap_minutes)
    if activity.has_batches:
        notes.append("Answers came in batches, whose time is shared evenly among their tasks.")
    elif not activity.has_starts:
        notes.append("With one timestamp per answer, a task is timed from the answer before it, pauses included.")
    elif activity.pause_share > PAUSE_WARNING_SHARE:
        notes.append(f"Pauses took {activity.pause_share:.0%} of the visits' time. Simulated visits leave them out.")
    return activity, notes


def _fit_sizes(answer_table: AnswerTable, activity: Activity | None) -> Iterator[CalibratedValue]:
    """Yield the crowd size and the photo settings implied by `answer_table` and `activity`."""
    volunteer_rows = answer_table.table if activity is None else activity.visits
    yield make_fitted_value("crowd.size", volunteer_rows["volunteer"].nunique(), "everyone who answered")
    if "photo" in answer_table.headings:
        yield make_fitted_value(
            "photos.count", answer_table.table["photo"].nunique(), "those with an answer; more may have been posted"
        )
    else:
        reason = f"the answers name no photos, so {DEFAULT_REDUNDANCY} answers are counted as one"
        yield CalibratedValue("photos.count", ceil(len(answer_table.table) / DEFAULT_REDUNDANCY), "assumed", reason)
    known_share = min(DEFAULT_KNOWN_COUNT / answer_table.table["photo"].nunique(), MAX_KNOWN_SHARE)
    yield CalibratedValue(
        "photos.known_share", round_significant(known_share), "assumed", "a few photos usually come with their position"
    )
    yield CalibratedValue("photos.arrivals", "start", "assumed", "answers do not tell when a photo was posted")
