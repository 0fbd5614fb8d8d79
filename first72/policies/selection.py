"""K-Shot's selection rule: choose the volunteer with the largest preference × an independent U(0, 1) draw."""

from typing import Annotated

import numpy as np
from pydantic import Field

from first72.compiled import kernel
from first72.geo import Floats, Ints

Greediness = Annotated[float, Field(ge=1, le=1000)]
Batches = Annotated[int, Field(ge=1, le=1000)]
_MONTE_CARLO_SAMPLE_COUNT = 16


def compute_preferences(sigmas: Floats, greediness: float) -> Floats:
    """Return greediness^((w − max w) ÷ (max w − min w)), with w = 1/sigmas², along the last axis.

    The result is 1 where `sigmas` are all equal or NaN.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        weights = 1 / (sigmas * sigmas)
        max_weight, min_weight = (
            np.fmax.reduce(weights, axis=-1, keepdims=True),
            np.fmin.reduce(weights, axis=-1, keepdims=True),
        )
        scaled_gap = (weights - max_weight) / (max_weight - min_weight)
    return np.exp(np.log(greediness) * np.where(np.isnan(scaled_gap), 0, scaled_gap))


def choose_index(preference: Floats, rng: np.random.Generator) -> Ints:
    """Return the argmax of `preference` × U(0, 1) along the last axis, drawing from `rng`."""
    return (preference * rng.random(preference.shape)).argmax(axis=-1)


def choose_teams(preference: Floats, photos: int, size: int, rng: np.random.Generator) -> Ints:
    """Return, for each of `photos` photos, the `size` indexes with the largest `preference` × U(0, 1)."""
    ranking = np.argsort(-preference, kind="stable")
    exponential_draws, uniform_draws = rng.standard_exponential((photos, size)), rng.random((photos, size))
    return ranking[_sample_smallest(-np.log(preference[ranking]), exponential_draws, uniform_draws)]


def estimate_relative_probability(preference: Floats, volunteer: int, size: int, rng: np.random.Generator) -> float:
    """Return the probability that index `volunteer` is in a team of `size`, relative to the largest `preference`."""
    if len(preference) <= size or preference[volunteer] == preference.max():
        return 1.0
    uniform_draws = rng.random((_MONTE_CARLO_SAMPLE_COUNT, len(preference) - 1))

    def estimate_probability(candidate: int) -> float:
        thresholds = np.partition(np.delete(preference, candidate) * uniform_draws, -size, axis=1)[:, -size]
        return float(np.maximum(1 - thresholds / preference[candidate], 0).mean())

    return estimate_probability(volunteer) / estimate_probability(int(preference.argmax()))


@kernel
def _sample_smallest(offsets: Floats, exponential_draws: Floats, uniform_draws: Floats) -> Ints:
    """Return, per row of draws, the indexes of the smallest values of the sorted `offsets` + Exp(1), in order.

    The exponential is memoryless: among unchosen indexes whose offset is below the threshold, the next value follows
    after an exponential gap and belongs to a uniformly random one. So a team needs no draw per volunteer.
    """
    teams, pool, swap_indexes = (
        np.empty(exponential_draws.shape, np.int64),
        np.arange(len(offsets)),
        np.empty(exponential_draws.shape[1], np.int64),
    )
    tied_count = np.searchsorted(offsets, offsets[0], side="right")
    for photo in range(len(teams)):
        threshold, active_count = offsets[0], tied_count
        for slot in range(len(swap_indexes)):
            draw = exponential_draws[photo, slot]
            while active_count < len(offsets) and draw >= (active_count - slot) * (offsets[active_count] - threshold):
                draw -= (active_count - slot) * (offsets[active_count] - threshold)
                threshold = offsets[active_count]
                active_count += 1
            threshold += draw / (active_count - slot)
            swap_index = swap_indexes[slot] = slot + int(uniform_draws[photo, slot] * (active_count - slot))
            pool[slot], pool[swap_index] = pool[swap_index], pool[slot]
            teams[photo, slot] = pool[slot]
        for slot in range(len(swap_indexes) - 1, -1, -1):
            pool[slot], pool[swap_indexes[slot]] = pool[swap_indexes[slot]], pool[slot]
    return teams
