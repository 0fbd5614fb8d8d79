"""Writes the output directory of `evaluate --out`: CSV tables and one self-contained page of figures."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from first72.files.write import write_table
from first72.geotagging.evaluation import Evaluation
from first72.geotagging.strategies import is_whole_sample
from first72.report.breakdowns import BREAKDOWN_TITLES, breakdown_figure
from first72.report.formatting import SHARE_SPEC, abbreviate_names, format_count, format_interval, format_number
from first72.report.page import Page, PageSection, Table, TableCell, write_page
from first72.report.spider import get_axis_name, spider

PAGE_FILE = "spider.html"
TABLE_FILES = ("samples.csv", "errors.csv", *(f"by_{kind}.csv" for kind in BREAKDOWN_TITLES))
CAPTIONS = {
    "terms": "{photos:,} photos, by how many tags and words each has. Whiskers are 95% intervals.",
    "place_entropy": "Each circle is a town, larger for more photos: {groups:,} towns have {photos:,} photos. "
    "Further right, a town's name is shared more evenly with other places.",
    "country": "How many of the {groups:,} countries reach each share. One with few photos lands at an end by chance.",
    "concept": "How many of the {groups:,} concepts reach each share. One with few photos lands at an end by chance.",
}
MAX_WEAK_SAMPLES = 5


def list_evaluation_paths(directory: Path) -> list[Path]:
    """Return every path in `directory` that `write_evaluations` may write."""
    return [directory / name for name in (PAGE_FILE, *TABLE_FILES)]


def write_evaluations(systems: Mapping[str, Evaluation], directory: Path) -> Path:
    """Write the tables and the page of `systems` (evaluations by name) to `directory`; return the page's path."""
    write_page(_build_page(systems), directory / PAGE_FILE)
    tables: dict[str, list[pd.DataFrame]] = {name: [] for name in TABLE_FILES}
    for system, evaluation in systems.items():
        errors = evaluation.photos[["photo", "true_lat", "true_lon", "lat", "lon", "error_km"]]
        by_kind = {f"by_{kind}": table for kind, table in evaluation.breakdowns.items()}
        for name, table in {"samples": evaluation.samples, "errors": errors, **by_kind}.items():
            tables[f"{name}.csv"].append(table.assign(system=system)[["system", *table]])
    for name, parts in tables.items():
        if parts:
            write_table(pd.concat(parts), directory / name)
    return directory / PAGE_FILE


def _build_page(systems: Mapping[str, Evaluation]) -> Page:
    """Return the page that compares `systems` (evaluations by name)."""
    systems = dict(zip(abbreviate_names(systems).values(), systems.values(), strict=True))
    first = next(iter(systems.values()))
    radius_text = f"{first.summary['radius_km']:g} km"
    samples = {system: evaluation.samples for system, evaluation in systems.items()}
    spider_caption = "Each spoke is one way of sampling the photos. Outwards is better, so a dent is a weakness."
    sections = [
        PageSection(f"Share of photos within {radius_text}, by sample", spider_caption, spider(samples)),
        PageSection("Median error, by sample", spider_caption, spider(samples, measure="median_error_km")),
    ]
    for kind, table in first.breakdowns.items():
        breakdowns = {
            system: system_evaluation.breakdowns[kind]
            for system, system_evaluation in systems.items()
            if kind in system_evaluation.breakdowns
        }
        caption = CAPTIONS[kind].format(groups=len(table), photos=table["photos"].sum())
        sections.append(
            PageSection(
                f"Within {radius_text}, by {kind.replace('_', ' ')}", caption, breakdown_figure(kind, breakdowns)
            )
        )
    table_caption = (
        f"Shares of photos placed within {radius_text}, each with its 95% interval and its number of photos."
    )
    sections.append(
        PageSection(
            "The samples",
            table_caption,
            tables=[_build_samples_table(first.samples[is_whole_sample(first.samples)], samples)],
        )
    )
    if len(weakest := pd.concat(map(_select_weakest_samples, samples.values()))):
        caption = (
            f"{table_caption} A sample is weak if the top of its interval is low, "
            "which a few unlucky photos cannot make it."
        )
        sections.insert(
            0,
            PageSection(
                "The weakest places and kinds of photo", caption, tables=[_build_samples_table(weakest, samples)]
            ),
        )
    finding, *paragraphs = (
        _summarize_evaluation(system, evaluation, radius_text) for system, evaluation in systems.items()
    )
    if skipped := first.summary["skipped"]:
        paragraphs.append(f"Skipped: {'; '.join(f'{name} ({reason})' for name, reason in skipped.items())}.")
    return Page("evaluate", "Geotagging evaluation", finding, paragraphs, sections)


def _select_weakest_samples(samples: pd.DataFrame) -> pd.DataFrame:
    """Return the below-average rows of `samples` with the lowest upper bounds, for each kind such as country."""
    subsets = samples[~is_whole_sample(samples) & (samples["precision"] <= samples["precision"].iloc[0])]
    subsets = subsets.assign(kind=[sample.partition(": ")[0] for sample in subsets["sample"]])
    return subsets.sort_values("high").groupby("kind").head(MAX_WEAK_SAMPLES).sort_values("kind", kind="stable")


def _build_samples_table(selected: pd.DataFrame, samples: Mapping[str, pd.DataFrame]) -> Table:
    """Return a table with a row for each sample in `selected`, and a column for each system in `samples`."""
    names = selected["sample"].unique()
    rows = [[TableCell(get_axis_name(name))] for name in names]
    for table in samples.values():
        scores = table.drop_duplicates("sample").set_index("sample").reindex(names).fillna({"photos": 0})
        for row, (_, score) in zip(rows, scores.iterrows(), strict=True):
            note = ", ".join(filter(None, [format_interval(score, SHARE_SPEC), format_count(score["photos"], "photo")]))
            row.append(TableCell(format_number(score["precision"], SHARE_SPEC), note))
    return Table(["Sample", *samples], rows)


def _summarize_evaluation(system: str, evaluation: Evaluation, radius_text: str) -> str:
    """Return sentences on the scores and weak samples in the `evaluation` of `system`, within `radius_text`."""
    overall, median_km = evaluation.samples.iloc[0], evaluation.summary["median_error_km"]
    share = f"{overall['precision']:.1%} of {overall['photos']:,} photos within {radius_text}"
    sentences = [f"{system} places {share} (95% interval {format_interval(overall, SHARE_SPEC)})."]
    sentences += [
        "At least half have no estimate." if median_km is None else f"The median error is {median_km:,.2f} km."
    ]
    weakest = _select_weakest_samples(evaluation.samples)
    for kind, weak_rows in weakest[weakest["high"] < overall["precision"]].groupby("kind"):
        descriptions = (
            f"{row.sample.partition(': ')[2]} ({row.precision:.0%} of {row.photos:,})" for row in weak_rows.itertuples()
        )
        sentences.append(f"By {kind}, it is clearly weaker on {', '.join(descriptions)}.")
    return " ".join([*sentences, *evaluation.summary["notes"]])
