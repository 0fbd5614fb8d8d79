"""The map of one run's pins, with a slider for the hour."""

from math import ceil

import numpy as np
import pandas as pd

from first72.geo import Floats
from first72.report.basemap import BORDER_NOTE, Basemap
from first72.report.formatting import format_count
from first72.report.page import PageSection
from first72.report.theme import MAX_LINE_CHARACTERS, MUTED_COLOUR, RIGHT_COLOUR, WRONG_COLOUR, escape_label
from first72.scenarios.geonames import ATTRIBUTION
from first72.sim.run import Run
from first72.streams import create_rng

MAX_PINS, MAX_ESTIMATES, MAX_TOWNS, MAX_SLIDER_STEPS = 8000, 2000, 400, 12
LARGE_TOWN_COUNT = 40  # labels avoid this many of the largest towns, as well as the pins
COORDINATES = "%{customdata[0]:.4f}, %{customdata[1]:.4f}"
ROUND_STEP_HOURS = (0.1, 0.25, 0.5, 1, 2, 3, 4, 5, 6, 10, 12)  # longer steps are multiples of 24


def build_map_section(run: Run, is_example: bool) -> PageSection | None:
    """Return the section that maps the pins of `run`, or None if it is empty. `is_example` names the policy."""
    world = run.world
    pins = run.photos.assign(fresh=run.outcome.get_fresh_mask(world)).dropna(subset="pin_hour")
    estimates = run.estimates.sample(min(len(run.estimates), MAX_ESTIMATES), random_state=create_rng(run.seed, "map"))
    if world.footprint is None and pins.empty and estimates.empty and world.towns.empty:
        return None
    sampled_pins = pins.sample(min(len(pins), MAX_PINS), random_state=create_rng(run.seed, "map"))
    towns = world.towns.sort_values("population", ascending=False)[:MAX_TOWNS]
    positions = (
        towns[["lat", "lon"]][:LARGE_TOWN_COUNT],
        sampled_pins[["pin_lat", "pin_lon"]],
        estimates[["lat", "lon"]],
    )
    lat, lon = np.vstack(positions).astype(float).T
    basemap = Basemap(world, lat, lon, margin={"t": 52}, showlegend=False)
    populations = towns["population"].to_numpy(dtype=float, na_value=0)
    districts, town_km = basemap.compute_districts(), basemap.project_km(towns["lat"], towns["lon"])
    if world.footprint is not None or len(districts):
        basemap.add_polygons(districts if len(districts) else [basemap.project_footprint()])
    basemap.add_labels(list(map(str, towns["town"])), town_km, basemap.project_km(lat, lon))
    basemap.figure.add_scatter(
        **{"x": town_km[0], "y": town_km[1], "mode": "markers", "name": "towns", "hoverinfo": "text"},
        hovertext=[
            escape_label(f"{town.town}, {town.district}".removesuffix(", "), MAX_LINE_CHARACTERS)
            for town in towns.itertuples()
        ],
        marker={
            "symbol": "square-open",
            "color": MUTED_COLOUR,
            "size": 2 + 7 * np.sqrt(populations / populations.max(initial=1)),
        },
    )
    _add_estimates(basemap, estimates)
    _add_pins(basemap, pins, sampled_pins)
    title = f"Where the pins fall in one run of {run.policy}" if is_example else "Where the pins fall"
    return PageSection(title, _format_caption(run, len(sampled_pins), len(districts) > 0), basemap.figure)


def _format_caption(run: Run, drawn_count: int, has_districts: bool) -> str:
    """Return the caption for the map of `run`, which shows `drawn_count` pins, and borders if `has_districts`."""
    parts = ["Each dot or cross is a pin that was released by the hour shown"]
    if len(run.estimates):
        drawn_text = f"{MAX_ESTIMATES:,} of " * (len(run.estimates) > MAX_ESTIMATES)
        estimates_text = format_count(len(run.estimates), "unconfirmed estimate")
        parts.append(f"grey rings, at the last hour only, are {drawn_text}the {estimates_text}, which are not pins")
    parts += ["the shaded area is the disaster's footprint"] * (run.world.footprint is not None)
    town_settings = run.scenario.settings.towns
    has_synthetic_towns = not run.scenario.photos.file and bool(
        town_settings.villages or not (town_settings.places or town_settings.file)
    )
    towns_text = "squares are towns" + ", some or all invented" * has_synthetic_towns
    if ATTRIBUTION in run.scenario.area.town_source:
        towns_text = f"squares are towns from {ATTRIBUTION}" + " and invented villages" * bool(town_settings.villages)
    parts += [towns_text] * bool(len(run.world.towns))
    parts += [BORDER_NOTE] * has_districts
    if drawn_count < len(run.pins):
        parts.append(f"a random sample of {drawn_count:,} of the {format_count(len(run.pins), 'pin')} is drawn")
    return "; ".join(parts) + "."


def compute_slider_hours(hours: float) -> Floats:
    """Return the slider's steps: round hours from 0, and then `hours`, the end of the run."""
    min_step_hours = hours / MAX_SLIDER_STEPS
    step_hours = next(
        (step_hours for step_hours in ROUND_STEP_HOURS if step_hours >= min_step_hours), 24 * ceil(min_step_hours / 24)
    )
    return np.append(step_hours * np.arange(ceil(round(hours / step_hours, 6))), hours)


def _add_estimates(basemap: Basemap, estimates: pd.DataFrame) -> None:
    """Draw `estimates`, the positions of photos without a pin at the end of the run, as one trace on `basemap`."""
    x, y = basemap.project_km(estimates["lat"], estimates["lon"]).astype(np.float32)
    basemap.figure.add_scatter(
        **{"x": x, "y": y, "mode": "markers", "name": "estimate"},
        marker={"symbol": "circle-open", "color": MUTED_COLOUR, "size": 5, "opacity": 0.5},
        customdata=estimates[["lat", "lon", "radius90_km"]].to_numpy(dtype=np.float32),
        hovertemplate=f"Unconfirmed estimate, not a pin<br>{COORDINATES}<br>90% radius %{{customdata[2]:.2f}} km"
        "<extra></extra>",
    )


def _add_pins(basemap: Basemap, pins: pd.DataFrame, sampled_pins: pd.DataFrame) -> None:
    """Draw `sampled_pins` on `basemap` with one trace per slider step; the step's totals count all `pins`."""
    markers = {
        "right": {"color": RIGHT_COLOUR, "size": 5, "opacity": 0.6},
        "wrong": {"symbol": "x-thin", "size": 5, "line": {"color": WRONG_COLOUR, "width": 1.4}, "opacity": 0.85},
    }
    figure, hours = basemap.figure, compute_slider_hours(basemap.world.hours)
    first_trace, first_steps = len(figure.data) - 1, [len(hours) - 1]  # the estimates appear at the last step
    for outcome, marker in markers.items():
        outcome_pins = sampled_pins[sampled_pins["outcome"].replace("repeated", "right") == outcome]
        values = outcome_pins[["pin_lat", "pin_lon", "pin_hour"]].to_numpy(dtype=float)
        pin_steps = np.searchsorted(hours, values[:, 2])
        for step in np.unique(pin_steps):
            rows = values[pin_steps == step]
            x, y = basemap.project_km(rows[:, 0], rows[:, 1]).astype(np.float32)
            figure.add_scatter(
                **{"x": x, "y": y, "mode": "markers", "marker": marker, "name": outcome},
                customdata=rows.astype(np.float32),
                hovertemplate=f"A {outcome} pin, at hour %{{customdata[2]:.1f}}<br>{COORDINATES}<extra></extra>",
            )
            first_steps.append(step)
    trace_indices, steps = list(range(first_trace, len(figure.data))), []
    dot, cross = (
        f'<span style="color:{colour}">{symbol}</span>' for colour, symbol in ((RIGHT_COLOUR, "●"), (WRONG_COLOUR, "✕"))
    )
    flags = np.column_stack([pins["outcome"] == "right", pins["fresh"], pins["outcome"] == "wrong"])
    pin_hours = pins["pin_hour"].to_numpy()
    for step, hour in enumerate(hours):
        right, fresh, wrong = flags[pin_hours <= hour].sum(axis=0)
        totals_text = f"<b>By hour {hour:g}</b><br>{dot} {right:,} right ({fresh:,} fresh)  {cross} {wrong:,} wrong"
        visible = {"visible": [bool(start <= step) for start in first_steps]}
        changes = [visible, {"annotations[0].text": totals_text}, trace_indices]
        steps.append({"label": f"{hour:g}", "method": "update", "args": changes})
    position = {"x": 0, "xref": "x domain", "y": 1, "yref": "y domain", "yanchor": "bottom"}
    figure.add_annotation(text=totals_text, showarrow=False, align="left", xshift=-40, **position)
    slider = {"steps": steps, "active": len(steps) - 1, "currentvalue": {"visible": False}, "pad": {"t": 32}}
    figure.update_layout(sliders=[slider | {"bgcolor": "#c5ccd5", "bordercolor": MUTED_COLOUR}])
