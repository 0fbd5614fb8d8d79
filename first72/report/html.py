"""The HTML report and the figures of a run, study, plan, shift plan or sensitivity analysis."""

from collections.abc import Mapping
from dataclasses import replace
from functools import singledispatch
from importlib.metadata import version
from pathlib import Path

import plotly.graph_objects as go

from first72.errors import InputError, make_unknown_name_error
from first72.files.outputs import check_not_input
from first72.report import districts, findings, outcomes, timelines
from first72.report.data import ReportData, extract_run_data, extract_study_data
from first72.report.formatting import format_count
from first72.report.inputs import build_inputs_section
from first72.report.map import build_map_section
from first72.report.metrics import TUNING_METRICS
from first72.report.page import Page, PageSection, is_foreign_file, write_page
from first72.report.scores import build_effort_section, build_headline_table, build_scores_section
from first72.report.sensitivity import build_sensitivity_sections
from first72.report.shifts import build_shifts_sections
from first72.report.staffing import build_plan_sections
from first72.report.sweep import build_sweep_sections, summarize_study
from first72.report.theme import assign_styles, escape_label
from first72.report.tuning import build_tuning_sections
from first72.sim.run import Run
from first72.studies.compare.points import format_point
from first72.studies.compare.study import Study
from first72.studies.plan.result import Plan
from first72.studies.runs.diagnosis import DiagnosedRun
from first72.studies.sensitivity.result import Sensitivity
from first72.studies.shifts.result import Shifts
from first72.studies.tune.result import Tuning

ReportableResult = Run | DiagnosedRun | Study | Tuning | Plan | Shifts | Sensitivity
Sections = Mapping[str, PageSection | None]  # None where there is nothing to show


class Figures(dict[str, go.Figure]):
    """Plotly figures by name. As a notebook cell's last value, it shows them all."""

    def __missing__(self, name: str) -> go.Figure:
        raise make_unknown_name_error("figure", str(name), self)

    def __repr__(self) -> str:
        return f"<Figures: {', '.join(self)}>"

    def _ipython_display_(self) -> None:
        for figure in self.values():
            figure.show()


def figures(result: ReportableResult) -> Figures:
    """Build the figures of a result's report, each with its title and caption.

    Args:
        result: What `simulate`, `compare`, `tune`, `plan`, `shifts` or `sensitivity` returns.

    Returns:
        A dict of Plotly figures by name.

    Raises:
        InputError: If `result` is of another type.
    """
    _, sections = _build_contents(result)
    return Figures(
        {name: _add_title(section.figure, section) for name, section in sections.items() if section and section.figure}
    )


def write_report(result: ReportableResult, path: str | Path, overwrite: bool = False) -> Path:
    """Write a result's report as one HTML file that works offline.

    Args:
        result: What `simulate`, `compare`, `tune`, `plan`, `shifts` or `sensitivity` returns.
        path: The file to write. An earlier report there is replaced, unless it was edited.
        overwrite: Whether to replace any other file.

    Returns:
        `path` as a Path.

    Raises:
        InputError: If `result` is of another type, or `path` is an input file or cannot be replaced.
    """
    page, sections = _build_contents(result)
    check_not_input(path, result.scenario.get_input_paths())
    if not overwrite and is_foreign_file(path):
        raise InputError(f"{path} exists and is not an unmodified report. Choose another path, or pass overwrite=True.")
    write_page(replace(page, sections=[section for section in sections.values() if section]), path)
    return Path(path)


def _add_title(figure: go.Figure, section: PageSection) -> go.Figure:
    """Add the title and caption of `section` above `figure`, and return the figure."""
    caption = escape_label(section.caption, 100)
    title_pixels = 70 + 16 * caption.count("<br>")
    title = {"text": escape_label(section.title), "subtitle": {"text": caption, "font": {"size": 12}}}
    return figure.update_layout(
        title=title | {"x": 0.01, "y": 1, "yanchor": "top", "pad": {"t": 24}},
        height=figure.layout.height + title_pixels,
        margin_t=(figure.layout.margin.t or 0) + title_pixels,
    )


@singledispatch
def _build_contents(result: ReportableResult) -> tuple[Page, Sections]:
    """Return the page of `result`, still without sections, and its sections by name."""
    producers = "simulate, compare, tune, plan, shifts or sensitivity"
    raise InputError(f"result must be a return value of {producers}, not a {type(result).__name__}.")


def _build_page(
    command: str, subtitle: str, result: ReportableResult, seed: int, finding: str, *paragraphs: str
) -> Page:
    """Return the page, without sections, that `command` writes for `result`, opening with `finding`."""
    return Page(
        command,
        f"{result.scenario.name}: {subtitle}",
        finding,
        [*filter(None, paragraphs), findings.define_terms(result.scenario, getattr(result, "sweep", ()))],
        footer=f"A simulation, not a record of real events. Made by first72 {version('first72')} from seed {seed}.",
    )


@_build_contents.register
def _build_run_contents(run: Run) -> tuple[Page, Sections]:
    page = _build_page(
        "run", "one simulated activation", run, run.seed, findings.summarize_run(run), run.precision_in_words
    )
    return page, {**_build_detail_sections(extract_run_data(run)), "inputs": build_inputs_section(run.scenario)}


@_build_contents.register
def _build_diagnosed_run_contents(result: DiagnosedRun) -> tuple[Page, Sections]:
    page, sections = _build_run_contents(result.run)
    return replace(page, warnings=[result.diagnosis.text]), sections


@_build_contents.register
def _build_study_contents(study: Study) -> tuple[Page, Sections]:
    data, sections = extract_study_data(study), dict[str, PageSection | None]()
    finding = "No run finished." if study.runs.empty else summarize_study(study)
    if study.sweep and not study.runs.empty:
        sections |= build_sweep_sections(study)
        note = f"From here on, everything is at the first setting: {format_point(study.points[0])}."
        sections["closer"] = PageSection("One setting in detail", note) if data else None
    sections |= (
        {name: part for name, part in _build_detail_sections(data).items() if name not in sections} if data else {}
    )
    sections["failures"] = findings.build_failures_section(study)
    varied = {key: ", ".join(map(str, values)) for key, values in study.sweep.items()}
    sections["inputs"] = build_inputs_section(study.scenario, varied)
    subtitle = f"{format_count(study.reps, 'simulated activation')} per policy" + " and setting" * bool(study.sweep)
    opening = [study.best.text] if study.best else []
    opening += [finding, f"{study.required_precision.text} {findings.describe_uncertainty(study, data)}"]
    opening += ["" if study.sweep else study.format_assurance_at()]
    page = _build_page("compare", subtitle, study, study.manifest["seed"], *opening)
    warnings = findings.list_missing_run_warnings(study) + [study.caveat] * bool(study.caveat)
    table = build_headline_table(study.settings_table, study.best_setting_name, study.verdicts)
    return replace(page, warnings=warnings, table=table), sections


@_build_contents.register
def _build_tuning_contents(tuning: Tuning) -> tuple[Page, Sections]:
    page = _build_page("tune", "tuned policies at equal precision", tuning, tuning.seed, tuning.finding, tuning.method)
    table = build_headline_table(tuning.table, tuning.winner, tuning.verdicts, TUNING_METRICS)
    sections = {**build_tuning_sections(tuning), "inputs": build_inputs_section(tuning.scenario)}
    return replace(page, table=table, warnings=[tuning.caveat] * bool(tuning.caveat)), sections


@_build_contents.register
def _build_plan_contents(plan: Plan) -> tuple[Page, Sections]:
    others = [answer.finding for answer in plan.answers.values() if answer is not plan.best]
    page = _build_page("plan", "how many volunteers are needed", plan, plan.seed, plan.finding, *others)
    run, size_text = plan.example(), format_count(plan.best.size, "volunteer")
    note = f"From here on, all is from one whole run of {plan.best.run_as} with {size_text}."
    return page, {
        **build_plan_sections(plan),
        "closer": PageSection("One activation in detail", note),
        **_build_detail_sections(extract_run_data(run, assign_styles(plan.policies)[run.policy])),
        "inputs": build_inputs_section(plan.scenario, {"crowd.size": "searched for"}),
    }


@_build_contents.register
def _build_shifts_contents(shifts: Shifts) -> tuple[Page, Sections]:
    page = _build_page("shifts", "the shifts", shifts, shifts.seed, shifts.finding)
    inputs = build_inputs_section(shifts.scenario, {"crowd.size": "the shift sheet, in place of when people come"})
    return replace(page, warnings=shifts.caveats), {**build_shifts_sections(shifts), "inputs": inputs}


@_build_contents.register
def _build_sensitivity_contents(result: Sensitivity) -> tuple[Page, Sections]:
    page = _build_page("sensitivity", "what to measure first", result, result.seed, *result.findings)
    varied = {key: f"{low:g} to {high:g}" for key, (low, high) in result.ranges.items()}
    return page, {**build_sensitivity_sections(result), "inputs": build_inputs_section(result.scenario, varied)}


def _build_detail_sections(data: ReportData) -> dict[str, PageSection | None]:
    """Return the sections common to runs and studies by name, with maps of the lead policy and of a baseline."""
    mapped_policies = [
        policy for policy in dict.fromkeys([data.lead_policy, *data.styles][:2]) if policy in data.examples
    ]
    is_example = data.reps > 1 or len(data.styles) > 1
    maps = (build_map_section(data.examples[policy], is_example) for policy in mapped_policies)
    return {
        "scores": build_scores_section(data),
        "pins": timelines.build_pins_section(data),
        "precision": outcomes.build_precision_section(data),
        **dict(zip(("map", "baseline_map"), maps, strict=False)),
        "blind_spots": districts.build_blind_spots_section(data),
        "districts": districts.build_districts_section(data),
        "funnel": outcomes.build_funnel_section(data),
        "backlog": timelines.build_backlog_section(data),
        "workload": outcomes.build_workload_section(data),
        "spider": outcomes.build_spider_section(data),
        "effort": build_effort_section(data),
    }
