"""Coverage by district: pins relative to the photos posted and to the population."""

import numpy as np
import plotly.graph_objects as go

from first72.report.basemap import BORDER_NOTE, Basemap
from first72.report.charts import make_heading
from first72.report.data import ReportData
from first72.report.formatting import DECIMAL_SPEC, abbreviate_names, format_count, format_number
from first72.report.page import PageSection
from first72.report.theme import MAX_LINE_CHARACTERS, TEXT_COLOUR, create_figure, escape_label
from first72.studies.compare.districts import MIN_EXPECTED_PINS, MIN_PHOTO_COUNT, find_fewest_pins_per_capita

MAX_DISTRICTS, ROW_PIXELS = 30, 20
# Label and colour by upper bin edge, which is the ratio of a district's right pins per capita to the overall rate.
COVERAGE_BINS = {
    0.25: ("under ¼ of the average", "#e88a4a"),
    0.5: ("¼ to ½", "#f6c08f"),
    1: ("½ to average", "#fcebd5"),
    np.inf: ("above average", "#d5e8f5"),
}
LOW_POPULATION_BIN = ("too few people to tell", "#eeeeee")


def build_districts_section(data: ReportData) -> PageSection | None:
    """Return the section that plots right and wrong pins per photo by district, or None if `data` has none."""
    table = data.districts.set_index("district")
    lead_rows = table[table["policy"] == data.lead_policy].dropna(subset="coverage")
    if lead_rows.empty:
        return None
    shown = lead_rows.assign(is_few=lead_rows["photos"] < MIN_PHOTO_COUNT).sort_values(["is_few", "coverage"])[
        :MAX_DISTRICTS
    ]
    abbreviations = abbreviate_names(shown.index, 16)
    names = [
        f"{escape_label(abbreviations[row.Index])} ({format_number(row.photos)}){'*' * row.is_few}"
        for row in shown.itertuples()
    ]
    figure = _create_district_axes(names)
    for policy, style in data.styles.items():
        rows = table[table["policy"] == policy].reindex(shown.index)
        pins = zip(rows.index, rows["right"], rows["wrong"], strict=True)
        text = [
            f"{escape_label(name, MAX_LINE_CHARACTERS)}: {format_number(right)} right, {format_number(wrong)} wrong"
            for name, right, wrong in pins
        ]
        for axis, share in {"x": rows["coverage"], "x2": rows["wrong"] / rows["photos"]}.items():
            figure.add_scatter(
                **{"x": share.to_numpy(), "xaxis": axis, "y": np.arange(len(rows)), "text": text, "mode": "markers"},
                **{"showlegend": axis == "x", "cliponaxis": False, **style},
                hovertemplate=f"{style['name']}<br>%{{text}}<extra></extra>",
            )
    caption = "Shares of each district's placeable photos, whose number is in brackets, worst served first"
    caption += f" under {data.lead_policy}" * (len(data.styles) > 1)
    caption += f"; {len(shown)} of the {len(lead_rows):,} districts are shown" * (len(shown) < len(lead_rows))
    caption += "; those with a * posted too few photos to be ranked" * bool(shown["is_few"].any())
    return PageSection("Coverage by district", f"{caption}.", figure)


def _create_district_axes(names: list[str]) -> go.Figure:
    """Return an empty figure with a row for each of `names`, and panels for the right and wrong shares."""
    percent_axis = {"tickformat": ".0%", "rangemode": "tozero", "nticks": 3, "tickangle": 0, "tickfont": {"size": 10}}
    return create_figure(
        90 + ROW_PIXELS * len(names),
        showlegend=True,
        margin={"t": 24},
        annotations=[make_heading("Right", 1), make_heading("Wrong", 1, x=0.58)],
        xaxis={"domain": [0, 0.42], **percent_axis},
        xaxis2={"domain": [0.58, 1], "matches": "x", **percent_axis},
        yaxis={"tickvals": list(range(len(names))), "ticktext": names, "range": [len(names) - 0.5, -0.5]}
        | {"zeroline": False, "ticklabelstandoff": 8, "tickfont": {"size": 11}},
    )


def build_blind_spots_section(data: ReportData) -> PageSection | None:
    """Return the choropleth section of right pins per capita, or None if `data` has too little to map."""
    lead_rows = data.districts[data.districts["policy"] == data.lead_policy]
    lead_rows = lead_rows.dropna(subset="pins_per_1000").sort_values(
        ["pins_per_1000", "people"], ascending=[True, False]
    )
    if data.lead_policy not in data.examples or len(lead_rows) < 2 or not lead_rows["right"].sum():
        return None
    world = data.examples[data.lead_policy].world
    basemap = Basemap(world, lead_rows["lat"], lead_rows["lon"], showlegend=True, margin={"t": 36})
    shapes, mean_per_1000 = basemap.compute_districts(), 1000 * lead_rows["right"].sum() / lead_rows["people"].sum()
    bin_indices = np.searchsorted(list(COVERAGE_BINS), lead_rows["pins_per_1000"] / mean_per_1000)
    bin_indices[(lead_rows["people"] * mean_per_1000 / 1000 < MIN_EXPECTED_PINS).to_numpy()] = len(COVERAGE_BINS)
    for bin_index, (name, colour) in enumerate([*COVERAGE_BINS.values(), LOW_POPULATION_BIN]):
        bin_shapes = shapes.reindex(lead_rows["district"][bin_indices == bin_index]).dropna()
        basemap.add_polygons(bin_shapes, mode="none", fillcolor=colour, name=name)
    basemap.add_polygons(shapes, fillcolor="rgba(0,0,0,0)", showlegend=False)
    centres_km = basemap.project_km(lead_rows["lat"], lead_rows["lon"])
    basemap.add_labels(lead_rows["district"].tolist(), centres_km, centres_km)
    descriptions = [
        f"{format_count(row.people, 'inhabitant')}, {format_count(row.photos, 'placeable photo')}, "
        f"{format_number(row.right)} right and {format_count(row.wrong, 'wrong pin')}"
        for row in lead_rows.itertuples()
    ]
    basemap.figure.add_scatter(
        **{
            "x": centres_km[0],
            "y": centres_km[1],
            "mode": "markers",
            "marker": {"color": TEXT_COLOUR, "size": 5},
            "showlegend": False,
        },
        hovertext=[
            escape_label(f"{name}: {description}", MAX_LINE_CHARACTERS)
            for name, description in zip(lead_rows["district"], descriptions, strict=True)
        ],
        hoverinfo="text",
    )
    caption = f"Districts are shaded by right pins per head under {data.lead_policy}, which average "
    caption += f"{_format_per_100k(mean_per_1000)} for each 100,000 people. "
    if (worst := find_fewest_pins_per_capita(lead_rows)) is not None:
        caption += f"{worst['district']} has the fewest, at {_format_per_100k(worst['pins_per_1000'])}. "
    caption += f"Few pins may mean that the networks are down; {BORDER_NOTE}."
    return PageSection("Blind spots", caption, basemap.figure)


def _format_per_100k(pins_per_1000: float) -> str:
    """Format `pins_per_1000` as pins per 100,000 people."""
    return format_number(100 * pins_per_1000, DECIMAL_SPEC)
