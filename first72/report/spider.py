"""The spider plot: one axis per sampling strategy, one outline per system."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from first72.errors import InputError, make_unknown_name_error
from first72.geotagging.strategies import REFERENCE, is_whole_sample
from first72.report.theme import TraceStyle, assign_styles, create_figure, escape_label

_AXIS_NAMES = frozendict({REFERENCE: "all photos", "unambiguous": "not ambiguous"})
_VOLATILITY_COLUMNS = frozendict({"precision": "volatility", "median_error_km": "median_volatility"})


def spider(
    samples_by_system: Mapping[str, pd.DataFrame],
    measure: str = "precision",
    *,
    styles: Mapping[str, TraceStyle] | None = None,
    names: Mapping[str, str] = _AXIS_NAMES,
) -> go.Figure:
    """Draw a spider plot with an axis per sample and an outline per system. Outwards is better.

    Args:
        samples_by_system: `Evaluation.samples` or `Run.samples` tables by system name.
        measure: "precision" or "median_error_km".
        styles: Complete trace styles by system name, instead of the default ones.
        names: Axis labels by sample name.

    Returns:
        A Plotly figure.

    Raises:
        InputError: If `measure` is unknown or `samples_by_system` is not a mapping.
    """
    if measure not in _VOLATILITY_COLUMNS:
        raise make_unknown_name_error("measure", measure, _VOLATILITY_COLUMNS)
    if not isinstance(samples_by_system, Mapping):
        raise InputError(
            f"samples_by_system must map system names to tables, got a {type(samples_by_system).__name__}."
        )
    tables = {system: _select_finite_samples(samples, measure) for system, samples in samples_by_system.items()}
    axes = list(dict.fromkeys(name for table in tables.values() for name in table.index))
    angles = dict(zip(axes, np.linspace(0, 360, len(axes), endpoint=False).tolist(), strict=True))
    names = {axis: get_axis_name(axis, names) for axis in axes}
    figure = create_figure(440, meta={"max_excess_height": 20})
    for system, style in (styles or assign_styles(tables)).items():
        outline = tables[system].reindex(axes + axes[:1])
        figure.add_scatterpolar(
            r=outline[measure].tolist(),
            theta=[angles[axis] for axis in outline.index],
            text=[
                f"{escape_label(names[axis])}: {_format_hover_text(row, measure)}" for axis, row in outline.iterrows()
            ],
            hovertemplate=f"{style['name']}<br>%{{text}}<extra></extra>",
            mode="lines+markers",
            **style,
        )
    values = [value for table in tables.values() for value in table[measure]]
    return figure.update_layout(
        margin={"l": 72, "r": 72, "t": 40, "b": 40},
        showlegend=True,
        legend_title={"text": " ", "side": "top", "font": {"size": 24}},  # padding for the bottom axis label
        polar={
            "angularaxis": {
                "tickvals": list(angles.values()),
                "ticktext": [escape_label(names[axis], 11) for axis in axes],
                "tickfont": {"size": 11},
                "rotation": 90,
                "direction": "clockwise",
                "gridcolor": "#d9dee5",
            },
            # The radial axis lies between two spokes, so it does not overlap their markers.
            "radialaxis": {"angle": 90 - 180 / max(len(axes), 4), "tickangle": 90 - 180 / max(len(axes), 4)}
            | {"tickfont": {"size": 10}, "gridcolor": "#d9dee5", "showline": False}
            | _make_radial_axis(values, measure),
        },
    )


def get_axis_name(sample: str, names: Mapping[str, str] = _AXIS_NAMES) -> str:
    """Return the label of `sample` in `names`, or by default its name with spaces for underscores."""
    return names.get(sample, sample.replace("_", " "))


def _select_finite_samples(samples: pd.DataFrame, measure: str) -> pd.DataFrame:
    """Return the whole-sample rows of `samples` whose `measure` is finite, indexed by sample."""
    rows = samples[is_whole_sample(samples) & np.isfinite(samples[measure].astype(float))]
    return rows.drop_duplicates("sample").set_index("sample")


def _make_radial_axis(values: list[float], measure: str) -> dict:
    """Return the radial axis for `values` of `measure`: linear for precision, reversed logarithmic for error."""
    if measure == "precision":
        max_radius = min(1, 1.1 * max([0.01, *values]))
        step = next(step for step in (0.01, 0.02, 0.05, 0.1, 0.25) if max_radius <= 5 * step)
        # A tick at max_radius would overlap the axis labels.
        return {
            "range": [0, max_radius],
            "tickformat": ".0%",
            "tickvals": np.arange(0, 0.9 * max_radius, step).tolist(),
        }
    exponents = np.log10(np.maximum(values or [1], 1e-3))
    limits = [float(exponents.max()) + 0.3, float(exponents.min()) - 0.1]
    return {
        "type": "log",
        "range": limits,
        "ticksuffix": " km",
        "showticksuffix": "all",
        "tickformat": ",~g",
        "dtick": "D2" if limits[0] - limits[1] < 2 else 1,
    }


def _format_hover_text(row: pd.Series, measure: str) -> str:
    """Return the hover text for `measure` in `row`, with its interval and volatility if present."""
    text = f"{row[measure]:.1%}" if measure == "precision" else f"{row[measure]:,.2f} km"
    if measure == "precision" and pd.notna(row.get("low")):
        text += f" ({row['low']:.1%} to {row['high']:.1%})"
    volatility = row.get(_VOLATILITY_COLUMNS[measure])
    return text if pd.isna(volatility) else f"{text}<br>volatility {volatility:+.1f} %"
