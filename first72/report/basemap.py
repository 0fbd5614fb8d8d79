"""A base map without tiles: axes in kilometres, polygon outlines and place labels."""

from collections.abc import Iterable, Sequence
from itertools import product
from math import cos, radians
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import shapely

from first72.geo import KM_PER_DEGREE, Floats, wrap_lon
from first72.report.formatting import abbreviate_names
from first72.report.theme import MUTED_COLOUR, TEXT_COLOUR, create_figure, escape_label
from first72.sim.world.tables import World

BORDER_NOTE = "district borders are drawn halfway between towns, and are not the official ones"
LAND_STYLE = {"mode": "lines", "fillcolor": "#f6f1e4", "line": {"color": "#c9bd9c", "width": 0.6}}
MAX_LABELS, MAX_LABEL_CHARACTERS = 12, 16
# Labels are laid out for the smallest map, that on a phone, in its pixels.
SIDE_PIXELS, CHARACTER_PIXELS, LINE_PIXELS, POINT_PIXELS = 280, 7, 15, 3
LABEL_OFFSETS_PIXELS = (5, 14, 26, 42, 62, 86)  # from a position to its label
OFFSET_PIXELS_PER_POINT = 20  # the offset that costs as much as covering one point
ALIGNMENTS = {(0, 1): "top center", (0, -1): "bottom center", (1, 0): "middle right", (-1, 0): "middle left"}
ALIGNMENTS |= {(1, 1): "top right", (-1, 1): "top left", (1, -1): "bottom right", (-1, -1): "bottom left"}


class Basemap:
    """A square figure of kilometres east and north of the world's centre, also across the antimeridian."""

    def __init__(self, world: World, lat: Any, lon: Any, **layout: Any) -> None:
        """Fit the map to `world`, enlarged by up to half to include the points `lat`, `lon`; `layout` is Plotly's."""
        self.world, world_km = world, max(*world.extent.size_km, world.radius_km)
        self.side_km = 1.06 * np.clip(2 * np.abs(self.project_km(lat, lon)).max(initial=0), world_km, 1.5 * world_km)
        axis = {"range": [-self.side_km / 2, self.side_km / 2], "constrain": "domain", "zeroline": False}
        axis |= {"ticksuffix": " km", "tickfont": {"size": 10, "color": MUTED_COLOUR}, "nticks": 6, "tickangle": 0}
        self.figure: go.Figure = create_figure(
            640,
            meta={"max_excess_height": 20},
            dragmode="pan",
            xaxis=axis,
            yaxis={"scaleanchor": "x", **axis},
            **layout,
        )

    def project_km(self, lat: Any, lon: Any) -> Floats:
        """Project `lat` and `lon` to a (2, n) array of kilometres east and north of the map's centre."""
        centre_lat, centre_lon = self.world.extent.centre
        east = wrap_lon(np.asarray(lon, dtype=float) - centre_lon) * cos(radians(centre_lat))
        return KM_PER_DEGREE * np.stack([east, np.asarray(lat, dtype=float) - centre_lat])

    def project_footprint(self) -> Any:
        """Return the world's footprint as a polygon in kilometres, or the map's square if it has none."""
        if self.world.footprint is None:
            return _make_square(self.side_km)
        shape = shapely.transform(self.world.footprint, lambda lon_lat: self.project_km(*lon_lat.T[::-1]).T)
        return shapely.make_valid(
            shapely.simplify(shape, self.side_km / 1000), method="structure", keep_collapsed=False
        )

    def compute_districts(self) -> pd.Series:
        """Return polygons by district: the towns' Voronoi cells within the footprint. Empty for under 2 districts."""
        towns = self.world.towns.drop_duplicates(["lat", "lon"])
        if towns["district"].nunique() < 2:
            return pd.Series(dtype=object)
        footprint, points = self.project_footprint(), shapely.multipoints(self.project_km(towns["lat"], towns["lon"]).T)
        cells = shapely.get_parts(shapely.voronoi_polygons(points, extend_to=footprint, ordered=True))
        districts = pd.Series(cells).groupby(towns["district"].to_numpy()).agg(shapely.union_all)
        return districts.map(footprint.intersection)

    def add_polygons(self, shapes: Iterable[Any], **style: Any) -> None:
        """Draw the polygons `shapes` as one trace with the properties `style`. Holes stay unfilled."""
        rings = shapely.get_rings(shapely.get_parts(shapely.orient_polygons(list(shapes))))
        separated_rings = [np.vstack([ring.coords, [np.nan, np.nan]]) for ring in rings]
        x, y = np.vstack([np.empty((0, 2)), *separated_rings]).astype(np.float32).T
        self.figure.add_scatter(x=x, y=y, hoverinfo="skip", fill="toself", **LAND_STYLE | style)

    def add_labels(self, names: Sequence[str], positions_km: Floats, points_km: Floats) -> None:
        """Label the first well-separated `names` at `positions_km`, covering as few `points_km` as possible."""
        pixels_per_km, labelled_rows = SIDE_PIXELS / self.side_km, list[int]()
        positions, points = positions_km.T * pixels_per_km, shapely.STRtree(shapely.points(points_km.T * pixels_per_km))
        for row, position in enumerate(positions):
            if len(labelled_rows) < MAX_LABELS and all(
                np.hypot(*(positions[labelled_rows] - position).T) > LINE_PIXELS
            ):
                labelled_rows.append(row)
        abbreviations = abbreviate_names([names[row] for row in labelled_rows], MAX_LABEL_CHARACTERS)
        free_area = _make_square(SIDE_PIXELS)
        texts, leader_lines = [], []
        for row in labelled_rows:
            name = abbreviations[names[row]]
            if label := _place_label(name, positions[row], free_area, points):
                anchor, alignment, box = label
                free_area -= box
                texts.append((*anchor / pixels_per_km, escape_label(name), alignment))
                if np.abs(anchor - positions[row]).max() > LINE_PIXELS / 2:
                    leader_lines += [positions_km[:, row], anchor / pixels_per_km, np.full(2, np.nan)]
        passive = {"hoverinfo": "skip", "showlegend": False}
        columns = pd.DataFrame(texts, columns=["x", "y", "text", "textposition"]).to_dict("list")
        self.figure.add_scatter(mode="text", textfont={"size": 11}, **columns, **passive)
        x, y = np.array(leader_lines).reshape(-1, 2).T
        self.figure.add_scatter(x=x, y=y, mode="lines", line={"color": TEXT_COLOUR, "width": 0.5}, zorder=1, **passive)


def _place_label(
    name: str, position: Floats, free_area: Any, points: shapely.STRtree
) -> tuple[Floats, str, Any] | None:
    """Return the anchor, Plotly alignment and box, in pixels, of the label `name`, or None if `free_area` has no room.

    The label is near `position` and covers few `points`.
    """
    offsets, directions = map(np.array, zip(*product(LABEL_OFFSETS_PIXELS, ALIGNMENTS), strict=True))
    half_size = np.array([CHARACTER_PIXELS * len(name), LINE_PIXELS]) / 2
    anchors = position + directions * offsets[:, None]
    centres = anchors + directions * half_size
    boxes = shapely.box(*(centres - half_size).T, *(centres + half_size).T)
    covered_counts = np.bincount(points.query(boxes, "dwithin", POINT_PIXELS)[0], minlength=len(boxes))
    costs = np.where(free_area.contains(boxes), covered_counts + offsets / OFFSET_PIXELS_PER_POINT, np.inf)
    best = costs.argmin()
    return (anchors[best], ALIGNMENTS[tuple(directions[best])], boxes[best]) if costs[best] < np.inf else None


def _make_square(side: float) -> Any:
    """Return a square polygon of length `side`, centred on the origin."""
    return shapely.box(-side / 2, -side / 2, side / 2, side / 2)
