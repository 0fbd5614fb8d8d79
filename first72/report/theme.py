"""The Plotly theme: colours, axes, trace styles and the escaping of user text."""

from collections.abc import Iterable, Mapping
from html import escape
from itertools import count
from textwrap import wrap
from typing import Any

import plotly.graph_objects as go

from first72.report.formatting import abbreviate_names
from first72.report.paths import strip_directories

# Okabe and Ito's colours, then Paul Tol's. Markers and dashes differ too, so that colour is not the only cue.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"),
    *("#882255", "#999933", "#332288", "#44AA99", "#888888", "#117733", "#AA4499", "#661100", "#6699CC"),
)
SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x", "star", "triangle-down")
DASHES = ("solid", "dash", "dot", "dashdot", "longdash")
# These policies have the same style in every report. Any other takes the lowest unused index.
FIXED_STYLE_INDICES = {"adaptive": 0, "random": 1, "early-stop": 2, "locked": 3, "kshot": 5, "machine": 6}
FIXED_STYLE_INDICES |= {"spatial-kshot": 7, "depth-first": 8, "breadth-first": 9, "find-verify": 10}
TEXT_COLOUR, MUTED_COLOUR, GRID_COLOUR = "#1d2733", "#66717e", "#e3e7ec"
RIGHT_COLOUR, WRONG_COLOUR = COLOURS[:2]  # for figures that colour by outcome, not by policy
REFERENCE_LINE = {"color": MUTED_COLOUR, "width": 1, "dash": "dash"}
NOTE_FONT = {"color": MUTED_COLOUR, "size": 11}
MAX_LINE_CHARACTERS = 38  # fits a phone's width

TraceStyle = dict[str, Any]

_AXIS_LAYOUT = {
    "gridcolor": GRID_COLOUR,
    "zerolinecolor": "#b8c0ca",
    "automargin": True,
    "title": {"standoff": 8, "font": {"size": 12, "color": MUTED_COLOUR}},
    "ticklabelstandoff": 4,
    "separatethousands": True,
    "exponentformat": "none",
}
TEMPLATE = go.layout.Template(
    layout={
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": TEXT_COLOUR},
        "colorway": COLOURS,
        "plot_bgcolor": "white",
        "margin": {"l": 8, "r": 18, "t": 8, "b": 8},
        "legend": {
            **{"orientation": "h", "x": 0.5, "xanchor": "center", "y": 0, "yref": "container", "yanchor": "bottom"},
            **{"maxheight": 2000, "tracegroupgap": 0},
        },
        "hovermode": "closest",
        "hoverlabel": {"align": "left"},
        # The padding makes Plotly rotate tick labels that would otherwise touch.
        "xaxis": _AXIS_LAYOUT | {"tickprefix": " ", "ticksuffix": " "},
        "yaxis": _AXIS_LAYOUT,
        "polar": {
            "bgcolor": "white",
            "radialaxis": {"layer": "below traces"},
            "angularaxis": {"linecolor": GRID_COLOUR},
        },
    }
)


def create_figure(height_pixels: int = 360, **layout: Any) -> go.Figure:
    """Return an empty themed figure, `height_pixels` tall, with the Plotly `layout` properties."""
    return go.Figure(layout={"template": TEMPLATE, "height": height_pixels, **layout})


def escape_label(text: object, width: int = 80) -> str:
    """Return `text` wrapped at `width` characters, with Plotly's tags, $…$ TeX and %{…} templates escaped."""
    lines = wrap(strip_directories(str(text)), width) or [""]
    return "<br>".join(escape(line, quote=False).replace("%{", "&#37;{").replace("$", "&#36;") for line in lines)


def assign_styles(systems: Iterable[str], colours: Mapping[str, str] | None = None) -> dict[str, TraceStyle]:
    """Map each of `systems` (policies or geotaggers) to its trace style; `colours` overrides colours by name."""
    names, styles = abbreviate_names(systems), dict[str, TraceStyle]()
    unused_indices = (style_index for style_index in count() if style_index not in map(FIXED_STYLE_INDICES.get, names))
    for system, full_name in names.items():
        style_index = FIXED_STYLE_INDICES[system] if system in FIXED_STYLE_INDICES else next(unused_indices)
        default_colour, symbol, dash = (choices[style_index % len(choices)] for choices in (COLOURS, SYMBOLS, DASHES))
        colour = (colours or {}).get(system, default_colour)
        name = full_name if len(full_name) <= MAX_LINE_CHARACTERS else full_name.replace(",", ", ")
        styles[system] = {
            "name": escape_label(name, MAX_LINE_CHARACTERS),
            "legendgroup": str(len(styles)),
            "line": {"color": colour, "width": 2, "dash": dash},
            "marker": {"color": colour, "symbol": symbol, "size": 8},
        }
    return styles
