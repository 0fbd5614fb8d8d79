"""Sequential search for the smallest sufficient crowd, by active learning on a Gaussian process.

Each step fits the process to all runs, estimates the size, and simulates it in the worlds whose success is least
certain. The process models a run's score: the log ratio of its pins to the target, with both tails compressed.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from math import sqrt
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import bdtr, ndtri

from first72.geo import Floats
from first72.streams import create_rng
from first72.studies.plan.surrogate import GaussianProcess
from first72.studies.runs.precision import PrecisionEstimate, estimate_precision

type RunRow = dict[str, Any]

SCORE_OFFSET = 0.25  # as a share of the target
OUTCOMES_PER_WORLD = 16
DISTANT_RUN_NOISE = 0.15  # per unit of log size beyond the nearby runs, so that those determine the fitted noise
MAX_STEP_RATIO = 2.5  # limits extrapolation beyond the simulated sizes
OVERSHOOT_RATIO = 1.5
SCAN_SIZE_COUNT = 16
BATCH_RUNS, MIN_LIMIT_RUNS = 2, 10
RUN_BUDGET, MAX_RUNS = 40, 100  # beyond the budget, only the minimum runs near the estimate are added
SIZE_RESOLUTION = 1.05  # a crowd that is smaller by this ratio must be clearly insufficient
SMALL_CROWD_SIZE = 12  # up to this size, each volunteer may add a step to the pins
MIN_PLATEAU_SIZE = 50  # below this size, a plateau may only mean that the added volunteers are not online in time
MIN_PROBABILITY_GAIN, MIN_PIN_GAIN = 0.05, 0.05  # of a useful doubling
LIKELY_PROBABILITY = 0.5
MARGIN_STANDARD_ERRORS = 2  # above the target, which covers the error of the fit
NEGLIGIBLE_MARGIN = 0.25  # in standard deviations of the score
VALIDATION_RUNS, MAX_VALIDATIONS, SIGNIFICANCE_LEVEL = 10, 3, 0.03
HELD_OUT_WORLD_COUNT = VALIDATION_RUNS * MAX_VALIDATIONS  # the first worlds, which are reserved for validation
MAX_UNVALIDATED_RATIO = 1.1  # held-out runs that raise the estimate by more are repeated at the new size


class SearchTolerance(NamedTuple):
    """The accuracy and cost settings of a search."""

    min_runs: int  # near the estimate
    answer_budget: int  # after this many simulated answers, `min_runs` suffice
    near_ratio: float = 1.3  # a run is near a size within this ratio
    plateau_ratio: float = 5  # the target is infeasible if a crowd that is larger by this ratio adds little
    is_validated: bool = False  # on held-out worlds


@dataclass(frozen=True)
class WorldSample:
    """Equally likely worlds, with the covariates that are known without simulating them."""

    name: str
    simulate: Callable[[int, Sequence[int]], list[RunRow]]
    """Takes a crowd size and world indices. Returns each run's `pins`, `placeable`, `answers` and other counts."""
    inputs: Floats  # a row for each world and a column for each varied input, with a range of about 1
    compute_capacity: Callable[[int], Floats | float] = float
    """Takes a crowd size. Returns the number of tasks that the crowd has time for in each world, up to a factor."""

    def build_features(self, size: int) -> Floats:
        """Return each world's log capacity at crowd size `size`, the same per volunteer, and its inputs."""
        log_capacity = np.log1p(np.broadcast_to(self.compute_capacity(size), len(self.inputs)))
        return np.column_stack([log_capacity, (log_capacity - np.log1p(size)) / 2, self.inputs])


@dataclass(eq=False)
class CrowdSearch:
    """Finds the smallest crowd that exceeds `pins` in the share `confidence` of `worlds`."""

    worlds: WorldSample
    pins: float
    confidence: float
    tolerance: SearchTolerance
    history: list[RunRow]
    """All runs of one policy. Searches in other samples of worlds share the list, and so inform each other."""
    size: int
    """The current estimate or, if `is_enough` is false, a near-best crowd. Start low: under a budget, more is worse."""
    min_size: int
    max_size: int

    def __post_init__(self) -> None:
        self.is_enough = False
        self.passes: list[bool] = []
        """Whether each of the latest held-out runs met the target."""
        self._rng = create_rng(0, "search", self.worlds.name)
        count = len(self.worlds.inputs) * OUTCOMES_PER_WORLD
        self._normal_scores = ndtri((self._rng.permutation(count) + 0.5) / count).reshape(-1, OUTCOMES_PER_WORLD)
        self.size = min(max(self.size, self.min_size), self.max_size)
        if self.history:
            self._update_estimate()
        if not self.history or self.runs.empty:
            self.sample_worlds(self.size)

    def bracket_crowd_size(self) -> None:
        """Add runs until the estimate lies among the simulated sizes."""
        while len(self.runs) < MAX_RUNS and (size := self._select_bracketing_size()) is not None:
            self.sample_worlds(size)

    def refine_crowd_size(self, is_limited: Callable[[], bool] = lambda: False) -> None:
        """Add runs until the estimate is resolved and validated. `is_limited` says if another constraint is missed."""
        for _ in range(MAX_VALIDATIONS):
            self._update_estimate()
            self.bracket_crowd_size()
            while len(self.runs) < MAX_RUNS and not self._is_resolved(is_limited()):
                self.sample_worlds(self.size, BATCH_RUNS * max(len(self.get_runs_near(self.size)) // 8, 1))
                self.bracket_crowd_size()
            if not (self.tolerance.is_validated and self.is_enough) or is_limited() or self._validate_crowd_size():
                return

    def sample_worlds(self, size: int, count: int = BATCH_RUNS) -> None:
        """Simulate `count` worlds at crowd size `size`, preferring those whose success is least certain, and refit."""
        weights = np.ones(len(self.worlds.inputs))
        if self.history:
            means, deviations = self._process.predict(self.worlds.build_features(size))
            weights = deviations / (1 + (means / deviations) ** 2) ** 2
        weights[[row["world"] for row in self.history]] *= 1e-9
        weights[:HELD_OUT_WORLD_COUNT] = 0
        self._simulate_worlds(size, self._rng.choice(len(weights), count, False, weights / weights.sum()).tolist())
        self._update_estimate()

    def predict_pins(self, size: int) -> Floats:
        """Return equally likely pin counts at crowd size `size`, with a row for each world."""
        ratios = np.exp(np.sinh(self._predict_scores(size).clip(max=4))) * (1 + SCORE_OFFSET) - SCORE_OFFSET
        return np.clip(self.pins * ratios, 0, self._max_pins)

    def estimate_success_probability(self, size: int, is_upper_bound: bool = False) -> float:
        """Return the probability that a crowd of `size` exceeds the target plus the margin, or less it for a bound."""
        min_score = -self._margin if is_upper_bound else self._margin
        return float((self._predict_scores(size) >= min_score).mean()) if self._max_pins >= self.pins else 0.0

    def get_runs_near(self, size: int) -> pd.DataFrame:
        """Return the runs in these worlds that are near crowd size `size`, or else the nearest ones."""
        distances = self._compute_distances(self.runs["size"], size)
        return self.runs[distances <= distances.min()]

    def estimate_precision(self, size: int) -> PrecisionEstimate:
        """Return the precision of the runs near crowd size `size`."""
        return estimate_precision(self.get_runs_near(size))

    def _validate_crowd_size(self) -> bool:
        """Simulate `size` in held-out worlds, and return whether they agree with it. They may raise it slightly."""
        worlds = [world for world in range(HELD_OUT_WORLD_COUNT) if world not in self.runs["world"].to_numpy()]
        rows = self._simulate_worlds(size := self.size, worlds[:VALIDATION_RUNS] or range(VALIDATION_RUNS))
        self.passes = [row["pins"] >= self.pins for row in rows]
        if replace(self).size > size:  # the copy is fitted to the held-out runs too
            self._update_estimate()
        is_plausible = bdtr(sum(self.passes), VALIDATION_RUNS, self.confidence) > SIGNIFICANCE_LEVEL
        return is_plausible and self.is_enough and self.size <= MAX_UNVALIDATED_RATIO * size

    def _compute_distances(self, sizes: Any, size: int) -> Floats:
        """Return how far each of `sizes` is from being near `size`, in logs. Only itself is near a small size."""
        return _compute_log_excess(sizes, size, self.tolerance.near_ratio if size > SMALL_CROWD_SIZE else 1)

    def _simulate_worlds(self, size: int, worlds: Sequence[int]) -> list[RunRow]:
        """Simulate the indices `worlds` at crowd size `size`, and return the rows that this adds to `history`."""
        features = self.worlds.build_features(size)
        rows = [
            counts | {"sample": self.worlds.name, "world": world, "size": size, "features": features[world]}
            for world, counts in zip(worlds, self.worlds.simulate(size, worlds), strict=True)
        ]
        self.history += rows
        self._collect_runs()
        return rows

    def _collect_runs(self) -> None:
        self.runs = pd.DataFrame([row for row in self.history if row["sample"] == self.worlds.name])

    def _update_estimate(self) -> None:
        """Refit the process to `history`, and update `size` and `is_enough`."""
        self._collect_runs()
        features, pins, run_sizes = (
            np.array([row[key] for row in self.history]) for key in ("features", "pins", "size")
        )
        scores = np.arcsinh(np.log((pins / self.pins + SCORE_OFFSET) / (1 + SCORE_OFFSET)))
        distances = _compute_log_excess(run_sizes, self.size, self.tolerance.near_ratio)
        self._process = GaussianProcess(features, scores, DISTANT_RUN_NOISE * distances)
        self._margin = MARGIN_STANDARD_ERRORS * self._process.noise / sqrt(len(self.history))
        self._max_pins = max(row["placeable"] for row in self.history)
        self._predict_scores = cache(self._compute_scores)
        simulated_sizes = self.runs["size"].tolist() if len(self.runs) else [self.size]
        largest = max(*simulated_sizes, self.min_size)
        upper = min(int(max(largest, 1) * MAX_STEP_RATIO), self.max_size)
        lower = min(max(int(min(simulated_sizes) / MAX_STEP_RATIO), self.min_size), upper)
        grid = {round(size) - 1 for size in np.geomspace(lower + 1, upper + 1, SCAN_SIZE_COUNT)}
        sizes = sorted(grid | {size for size in simulated_sizes if size >= lower})
        self.size = self._find_near_best([size for size in sizes if size <= largest])
        max_useful_size = self.tolerance.plateau_ratio * max(self.size, 1)
        for previous_size, size in pairwise([lower - 1, *sizes]):
            self.is_enough = size <= max_useful_size and self._is_sufficient(size)
            if self.is_enough:
                gap = range(previous_size + 1, size)
                self.size = gap.start + bisect_left(gap, True, key=self._is_sufficient)
                return

    def _find_near_best(self, sizes: list[int]) -> int:
        """Return the one of `sizes` beyond which a doubling adds little probability or, if that is low, few pins."""
        chances, doublings = np.array(list(map(self.estimate_success_probability, sizes))), np.log2(np.add(sizes, 1))
        if chances.max() >= LIKELY_PROBABILITY:
            gain = min(MIN_PROBABILITY_GAIN, (1 - self.confidence) / 2)
            return sizes[np.argmax(np.where(chances >= LIKELY_PROBABILITY, chances - gain * doublings, -np.inf))]
        log_pins = np.log1p([np.median(self.predict_pins(size)) for size in sizes])
        return sizes[np.argmax(log_pins - MIN_PIN_GAIN * doublings)]

    def _select_bracketing_size(self) -> int | None:
        """Return a size that the estimate depends on and that lacks runs, or None."""
        sizes, size = self.runs["size"], self.size
        plateau_size = max(self.tolerance.plateau_ratio * size, MIN_PLATEAU_SIZE)
        has_plateaued = sizes.max() >= plateau_size and self.runs["pins"].any()
        if not (self.is_enough or has_plateaued) and sizes.max() < self.max_size:
            return min(round(max(sizes.max(), 1) * MAX_STEP_RATIO), self.max_size)
        if self._compute_distances(sizes, size).min() > 0:
            return size
        if not self.is_enough:
            return None
        if self.min_size < size <= SMALL_CROWD_SIZE and size - 1 not in sizes.to_numpy():
            return size - 1
        # Runs somewhat beyond the estimate show where the pins saturate.
        larger_size = min(round(OVERSHOOT_RATIO * size), self.max_size)
        is_covered = any(sqrt(size * larger_size) <= row["size"] <= 1.2 * larger_size for row in self.history)
        return None if is_covered else larger_size

    def _is_resolved(self, is_limited: bool) -> bool:
        """Return whether enough runs are near the estimate, and more would not change it or are over the budget."""
        min_runs = self.tolerance.min_runs if self.is_enough and not is_limited else MIN_LIMIT_RUNS
        if len(self.get_runs_near(self.size)) < min_runs:
            return False
        if is_limited or len(self.runs) >= RUN_BUDGET or self.runs["answers"].sum() >= self.tolerance.answer_budget:
            return True
        scores, smaller_size = self._predict_scores(self.size), int(self.size / SIZE_RESOLUTION)
        if self._margin <= NEGLIGIBLE_MARGIN * scores.std():
            return True
        if self.is_enough and smaller_size < self.min_size:
            return True
        scores = self._predict_scores(smaller_size) if self.is_enough else scores
        return bool((scores >= -self._margin).mean() < self.confidence)

    def _is_sufficient(self, size: int) -> bool:
        return self.estimate_success_probability(size) >= self.confidence

    def _compute_scores(self, size: int) -> Floats:
        """Return equally likely scores at crowd size `size`, with a row for each world. The target's score is 0."""
        means, deviations = self._process.predict(self.worlds.build_features(size))
        return means[:, None] + deviations[:, None] * self._normal_scores


def _compute_log_excess(sizes: Any, size: int, ratio: float) -> Floats:
    """Return the log distance of each of `sizes` from `size`, less that of `ratio`, and at least 0."""
    return (np.abs(np.log1p(np.asarray(sizes, dtype=float)) - np.log1p(size)) - np.log(ratio)).clip(min=0)
