"""Assigns people to shifts with a mixed-integer linear program that maximises a model of the fresh pins.

Time is divided into slots. The answers given in a slot serve the photos of that slot, or of earlier ones that are still
fresh. A slot's pins are a concave, piecewise linear function of its answers per photo. A pin needs answers from two
people, so a person who works alone counts for little.

Interchangeable people make the full program slow. So shifts are fixed in rounds from its linear relaxation (diving),
and the integer program is solved once few people or candidates remain.
"""

from dataclasses import dataclass
from math import ceil

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from first72.geo import Floats, Ints

# Assumed: a photo has a pin with probability 1 - exp(-answers / ANSWER_SCALE), interpolated between the breakpoints.
ANSWER_SCALE, ANSWER_BREAKPOINTS = 3.0, np.array([0, 1, 2, 2.5, 3, 3.5, 4, 5, 6, 8, 11, 16])
LONE_DISCOUNT = 0.75  # of a person alone, whose answers combine only with those of adjacent shifts
LATE_DISCOUNT = 0.5  # of an answer at the end of a photo's fresh period
MAX_LAG_SLOTS = 6
BATCH_PERSON_SLOTS = 3000  # people are assigned in batches, which keeps the solver's time linear in their number
MAX_INTEGER_VARIABLES, MAX_INTEGER_PEOPLE = 60, 8
SOLVER_OPTIONS = frozendict(mip_rel_gap=0.003, node_limit=1)
EPSILON = 1e-6


@dataclass(frozen=True)
class AssignmentProblem:
    """The slots, the photos and the constraints on each person. A shift is a row (person, start slot, stop slot)."""

    edges: Floats  # the slots' boundary hours
    photo_counts: Floats  # by slot
    fresh_hours: float
    shift_hours: float
    rest_hours: float
    is_available: np.ndarray  # by person and slot
    max_hours: Floats  # by person
    answer_rates: Floats  # by person, per hour

    def solve(self) -> pd.DataFrame:
        """Return the chosen shifts as person, start_hour and end_hour, sorted in that order."""
        person_count, slot_count = self.is_available.shape
        # People with the fewest options go first, and later batches fill the gaps that they leave.
        order = np.argsort(self.is_available.sum(axis=1), kind="stable")
        shifts, assigned_count = np.empty((0, 3), dtype=int), 0
        for batch in np.array_split(order, ceil(person_count / max(BATCH_PERSON_SLOTS // slot_count, 4))):
            assigned_count += len(batch)
            demand = self.photo_counts * assigned_count / person_count
            while len(chosen := self._choose_shifts(self._list_candidates(batch, shifts), shifts, demand)):
                shifts = np.concatenate([shifts, chosen])
        person, start, stop = shifts[np.lexsort((shifts[:, 1], shifts[:, 0]))].T
        return pd.DataFrame({"person": person, "start_hour": self.edges[start], "end_hour": self.edges[stop]})

    def _choose_shifts(self, candidates: Ints, shifts: Ints, demand: Floats) -> Ints:
        """Return compatible `candidates` to add to `shifts` for `demand` photos per slot, or none if none helps."""
        if len(candidates) > MAX_INTEGER_VARIABLES:
            weights = self._solve_program(candidates, shifts, demand, is_integer=False)
            if len(np.unique(candidates[:, 0])) > MAX_INTEGER_PEOPLE and weights.max() > EPSILON:
                is_whole = weights > 1 - EPSILON / 100
                return candidates[is_whole] if is_whole.any() else candidates[[weights.argmax()]]
            candidates = candidates[weights > EPSILON]
        if not len(candidates):
            return candidates
        return candidates[self._solve_program(candidates, shifts, demand, is_integer=True) > 0.5]

    @property
    def _rest_slots(self) -> int:
        return min(ceil(self.rest_hours / self.edges[1] - EPSILON), len(self.edges))

    def _compute_remaining_hours(self, shifts: Ints) -> Floats:
        """Return each person's hours that `shifts` leave."""
        person, start, stop = shifts.T
        return self.max_hours - np.bincount(person, self.edges[stop] - self.edges[start], len(self.max_hours))

    def _list_candidates(self, people: Ints, shifts: Ints) -> Ints:
        """Return the shifts that `people` can add to `shifts`, shortened only where a whole one does not fit."""
        is_free = self.is_available.copy()
        for person, start, stop in shifts:
            is_free[person, max(start - self._rest_slots, 0) : stop + self._rest_slots] = False
        max_lengths = (np.minimum(self._compute_remaining_hours(shifts), self.shift_hours) / self.edges[1]).clip(min=0)
        rows = []
        for person in people:
            for first, last in np.flatnonzero(np.diff(is_free[person], prepend=False, append=False)).reshape(-1, 2):
                if length := min(int(max_lengths[person] + EPSILON), last - first):
                    rows += [(person, start, start + length) for start in range(first, last - length + 1)]
        return np.array(rows, dtype=int).reshape(-1, 3)

    def _build_staffing(self, shifts: Ints) -> tuple[sparse.sparray, sparse.sparray]:
        """Return the presence and the answers of each of `shifts` in each slot, with a column for each shift."""
        presence = _build_intervals(shifts[:, 1], shifts[:, 2], len(self.photo_counts))
        return presence, sparse.diags_array(np.diff(self.edges)) @ presence * self.answer_rates[shifts[:, 0]]

    def _solve_program(self, candidates: Ints, shifts: Ints, demand: Floats, is_integer: bool) -> Floats:
        """Return the weights in [0, 1] of the `candidates` that add the most pins on `demand` photos to `shifts`."""
        slot_count, (_, start, stop) = len(demand), candidates.T
        people, index = np.unique(candidates[:, 0], return_inverse=True)
        offset, row_count = index * slot_count, len(people) * slot_count
        working = _build_intervals(offset + start, offset + stop, row_count)
        resting = _build_intervals(offset + start, offset + np.minimum(stop + self._rest_slots, slot_count), row_count)
        hours = _build_intervals(index, index + 1, len(people)) * (self.edges[stop] - self.edges[start])
        presence, answers = self._build_staffing(candidates)
        fixed_headcounts, fixed_answers = (matrix.sum(axis=1) for matrix in self._build_staffing(shifts))
        identity = sparse.eye_array(slot_count)
        by_person = sparse.vstack([identity] * len(people))
        lone_loss = sparse.diags_array(LONE_DISCOUNT * self.answer_rates.min() * np.diff(self.edges))
        lags = range(min(ceil(self.fresh_hours / self.edges[1]), MAX_LAG_SLOTS, slot_count))
        efficiencies = [1 - LATE_DISCOUNT * lag * self.edges[1] / self.fresh_hours for lag in lags]
        received = sparse.hstack([efficiencies[lag] * sparse.eye_array(slot_count, k=lag) for lag in lags])
        widths = np.diff(ANSWER_BREAKPOINTS)
        slopes = -np.diff(np.exp(-ANSWER_BREAKPOINTS / ANSWER_SCALE)) / widths
        # The variables: the candidates, then by slot the headcount, whether someone is alone, the answers given at
        # each lag, and the answers received in each segment of the pin function.
        constraints = [
            ([resting, None, None, None, None], np.ones(row_count)),
            ([hours, None, None, None, None], self._compute_remaining_hours(shifts)[people] + EPSILON),
            ([-presence, identity, None, None, None], fixed_headcounts),
            ([None, -identity, -identity, None, None], -2 * (fixed_headcounts > 0)),
            ([-answers, None, lone_loss, sparse.hstack([identity] * len(lags)), None], fixed_answers),
            ([None, None, None, -received, sparse.hstack([identity] * len(widths))], np.zeros(slot_count)),
        ]
        if is_integer:  # fractions of people would satisfy this, so the relaxation omits it
            constraints.append(([2 * working, -by_person, -by_person, None, None], np.zeros(row_count)))
        blocks, row_bounds = zip(*constraints, strict=True)
        unbounded = np.full((2 + len(lags)) * slot_count, np.inf)
        # The small cost of a shift omits those that add nothing.
        costs = np.concatenate(
            [np.full(len(start), 10 * EPSILON), np.zeros(len(unbounded)), -slopes.repeat(slot_count)]
        )
        result = milp(
            costs,
            integrality=np.arange(len(costs)) < len(start) * is_integer,
            bounds=Bounds(0, np.concatenate([np.ones(len(start)), unbounded, *np.outer(widths, demand)])),
            constraints=LinearConstraint(sparse.block_array(blocks), ub=np.concatenate(row_bounds)),
            options=dict(SOLVER_OPTIONS),
        )
        return result.x[: len(start)]


def _build_intervals(starts: Ints, stops: Ints, row_count: int) -> sparse.sparray:
    """Return a matrix of `row_count` rows with a column for each interval, which is 1 from `starts` up to `stops`."""
    offsets = np.append(0, np.cumsum(stops - starts))
    rows = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], stops - starts)
    return sparse.csc_array((np.ones(len(rows)), rows, offsets), shape=(row_count, len(starts)))
