"""The result of each photo, compared with its true position."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from first72.dispatch.dispatcher import ESTIMATE_COLUMNS, Dispatcher
from first72.geo import Floats, Ints, geodesic_km
from first72.sim.world.tables import World

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class RunOutcome:
    """Arrays with one row per photo of the world, and the run's log."""

    pins: Floats  # lat, lon, radius90_km, p_within, answers, hour; NaN without a pin
    error_km: Floats  # NaN without a pin, infinite for a pin on an unplaceable photo
    given_up_hour: Floats
    right: Mask  # the first right pin among an original and its reposts
    wrong: Mask
    answers: Floats  # photo, volunteer, lat, lon, start hour, end hour
    visits: Floats  # volunteer, start hour, end hour
    tasks: int
    abandoned: int
    repeated: Mask  # the other right pins, which undetected reposts cause
    merged: Mask  # duplicates that the platform merged, other than known photos
    original_rows: Ints  # the row of the photo that each photo repeats, or else its own
    estimates: Floats  # one row per estimate: photo, lat, lon, radius90_km, p_within, answers
    retracted: int  # pins that were taken back

    @property
    def pin_hour(self) -> Floats:
        return self.pins[:, 5]

    @classmethod
    def from_dispatcher(
        cls, world: World, dispatcher: Dispatcher, photo_rows: Ints, volunteer_rows: Ints, abandoned: int
    ) -> RunOutcome:
        """Return the outcome of `dispatcher` in `world`; `photo_rows` and `volunteer_rows` map its indexes to rows."""
        board, photo_count = dispatcher.board, len(world.photos)
        indexes, pin_values = dispatcher.get_pin_rows()
        pinned_rows, pins = photo_rows[indexes], np.full((photo_count, 6), np.nan)
        pins[pinned_rows] = pin_values
        error_km, given_up_hour = np.full((2, photo_count), np.nan)
        error_km[pinned_rows] = compute_errors_km(world, pinned_rows, pin_values)
        given_up_hour[photo_rows[list(board.given_up)]] = list(board.given_up.values())
        right, merged = np.zeros((2, photo_count), bool)
        merged[photo_rows[[photo.index for photo in dispatcher.groups.originals]]] = True
        is_known, original = world.photos["known"].to_numpy(), world.photos["original"].to_numpy()
        given_up_hour[is_known], merged[is_known] = np.nan, False
        original_rows, is_within = np.where(original < 0, np.arange(photo_count), original), error_km <= world.radius_km
        right_rows = pinned_rows[is_within[pinned_rows]]  # in release order
        right[right_rows[np.unique(original_rows[right_rows], return_index=True)[1]]] = True
        answers = np.array(dispatcher.answer_log).reshape(-1, 6)
        unfinished_visits = [(index, start_hour, board.hour) for index, start_hour in dispatcher.online_since.items()]
        visits = np.append(dispatcher.visit_log, unfinished_visits).reshape(-1, 3)
        estimates = np.column_stack(dispatcher.get_estimate_rows())
        for column, rows in (
            (answers[:, 0], photo_rows),
            (answers[:, 1], volunteer_rows),
            (visits[:, 0], volunteer_rows),
            (estimates[:, 0], photo_rows),
        ):
            column[:] = rows[column.astype(int)]
        task_count = len(answers) + len(dispatcher.locks) + len(dispatcher.expired)
        return cls(
            *(pins, error_km, given_up_hour, right, error_km > world.radius_km, answers, visits, task_count, abandoned),
            repeated=is_within & ~right,
            merged=merged,
            original_rows=original_rows,
            estimates=estimates,
            retracted=sum(bool(entry.pin and not entry.photo.known) for entry in board.reopened),
        )

    @classmethod
    def from_stored_fields(cls, fields: dict[str, Any]) -> RunOutcome:
        """Return the outcome with `fields`. One that was stored without duplicates scores each photo as distinct."""
        empty_mask = np.zeros_like(fields["right"])
        defaults: dict[str, Any] = {"repeated": empty_mask, "merged": empty_mask, "retracted": 0}
        defaults["original_rows"] = np.arange(len(empty_mask))
        defaults["estimates"] = np.empty((0, 1 + len(ESTIMATE_COLUMNS)))
        return cls(**defaults | fields)

    def has_same_decisions(self, other: RunOutcome) -> bool:
        """Return whether `other` has the same answers, pins and give-up hours."""
        names = ("answers", "pins", "given_up_hour")
        return all(np.array_equal(getattr(self, name), getattr(other, name), equal_nan=True) for name in names)

    def get_fresh_mask(self, world: World) -> Mask:
        """Return a mask of the right pins released within `world.fresh_hours` of the original's posting."""
        return self.right & (self.pin_hour - world.photos["hour"].to_numpy()[self.original_rows] <= world.fresh_hours)

    def get_distinct_errors(self, world: World) -> tuple[Ints, Floats]:
        """Return the row of each distinct placeable photo of `world`, and the error in km of its best pin or NaN."""
        is_placeable = ~(np.isnan(world.photos["lat"].to_numpy()) | world.photos["known"].to_numpy() | self.merged)
        rows, error_km = np.flatnonzero(np.bincount(self.original_rows[is_placeable])), self.error_km.copy()
        np.fmin.at(error_km, self.original_rows, self.error_km)
        return rows, error_km[rows]


def compute_errors_km(world: World, rows: Ints, positions: Floats) -> Floats:
    """Return the distance from the photos of `world` at `rows` to `positions`; infinite for an unplaceable photo."""
    true_lat, true_lon = (world.photos[name].to_numpy()[rows] for name in ("lat", "lon"))
    distance_km = geodesic_km(true_lat, true_lon, positions[:, 0], positions[:, 1])
    return np.where(np.isnan(distance_km), np.inf, distance_km)
