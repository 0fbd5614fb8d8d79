"""Photo data that the Dispatcher does not hold: images, the area, and what could reveal a known photo."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from first72.geo import Extent
from first72.policies.board import Position
from first72.scenarios.footprint import expand_extent
from first72.sim.world.tables import AREA_GRID_DEGREES, snap_to_grid

SERIAL_ID_PATTERN = re.compile(r"(\D*)(\d{1,18})")
MAX_SERIES_SPAN = 10**6
AREA_MARGIN_KM = 20  # assumed: a few positions do not bound a disaster


class PhotoCatalogue:
    def __init__(self) -> None:
        self.images: dict[str, str | None] = {}  # by photo id: a URL, or the name of a stored file
        self.photo_ids_by_file: dict[str, list[str]] = {}
        self.known_ids: dict[str, None] = {}  # an ordered set of the photos that measure volunteers
        self.grid_cells: set[Position] = set()  # the cells of the area's grid that contain a hint or a known photo
        self.id_series = IdSeries()

    def add_photo(
        self, photo_id: str, position: Position | None, hint: Position | None, details: Mapping[str, Any]
    ) -> None:
        """Index `photo_id` with its true `position`, its `hint` and the `details` of its journal event."""
        self.images[photo_id] = details.get("image") or None
        if "file_hash" in details:
            self.photo_ids_by_file.setdefault(details["image"], []).append(photo_id)
        for lat, lon in filter(None, (hint, position)):
            self.grid_cells.add((lat // AREA_GRID_DEGREES, lon // AREA_GRID_DEGREES))
        self.id_series.add_id(photo_id, is_known=position is not None)

    def get_image_url(self, photo_id: str, query: str = "") -> str | None:
        """Return the link of the image of `photo_id`: an external one, or a path with `query` appended."""
        image = self.images[photo_id]
        return f"/api/images/{image}{query}" if image in self.photo_ids_by_file else image

    def compute_area(self) -> Extent:
        """Return the grid-aligned extent of all hints and known positions, with a margin."""
        return compute_padded_extent((np.array([*self.grid_cells]) + 0.5) * AREA_GRID_DEGREES)


def compute_padded_extent(positions: ArrayLike) -> Extent:
    """Return the extent of `positions` with a margin, aligned to a grid so that its edges reveal none of them."""
    return snap_to_grid(expand_extent(Extent.from_positions(*np.transpose(positions)), AREA_MARGIN_KM))


class IdSeries:
    """Tracks whether photo ids form one numbered series, in which those of known photos do not stand out."""

    def __init__(self) -> None:
        self.has_known_photo = False
        self._id_count = 0
        self._prefixes: set[str | None] = set()  # None for an id that is not a prefix and a number
        self._digit_counts: set[int] = set()
        self._is_zero_padded = False
        self._ranges: dict[bool, tuple[int, int]] = {}  # the lowest and highest number, by whether the photo is known

    def add_id(self, photo_id: str, is_known: bool) -> None:
        self._id_count += 1
        self.has_known_photo |= is_known
        self._prefixes.add(match[1] if (match := SERIAL_ID_PATTERN.fullmatch(photo_id)) else None)
        if match:
            number = int(match[2])
            self._digit_counts.add(len(match[2]))
            self._is_zero_padded |= len(match[2]) > len(str(number))
            lowest, highest = self._ranges.get(is_known, (number, number))
            self._ranges[is_known] = min(lowest, number), max(highest, number)

    @property
    def could_reveal_known_photo(self) -> bool:
        if not self.has_known_photo:
            return False
        if len(self._prefixes) > 1 or None in self._prefixes or (self._is_zero_padded and len(self._digit_counts) > 1):
            return True
        lowest, highest = zip(*self._ranges.values(), strict=True)
        return max(highest) - min(lowest) > MAX_SERIES_SPAN or max(lowest) - min(highest) > self._id_count
