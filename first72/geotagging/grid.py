"""Latitude-longitude grids, with cells numbered in row-major order from the south-west."""

from dataclasses import dataclass

import numpy as np

from first72.geo import Floats, Ints


@dataclass(frozen=True)
class CellGrid:
    """A grid with `cells_per_degree` cells along each axis. `name` is its table in the database."""

    name: str
    cells_per_degree: int

    @property
    def column_count(self) -> int:
        return 360 * self.cells_per_degree

    @property
    def cell_sql(self) -> str:
        """The SQL expression for the cell index of a row's lat and lon."""
        row, column = (f"round({name} * {self.cells_per_degree})::BIGINT" for name in ("lat", "lon"))
        half = self.column_count // 2
        return f"({row} + {half // 2}) * {self.column_count} + ({column} + {half}) % {self.column_count}"

    def compute_centres(self, cells: Ints) -> tuple[Floats, Floats]:
        """Return the latitude and longitude of the centre of each of `cells`; NaN for the index −1."""
        rows, columns = np.divmod(np.where(cells < 0, np.nan, cells), self.column_count)
        return (rows - self.column_count // 4) / self.cells_per_degree, (
            columns - self.column_count // 2
        ) / self.cells_per_degree


COARSE_GRID = CellGrid("coarse", 100)
FINE_GRID = CellGrid("fine", 1000)
