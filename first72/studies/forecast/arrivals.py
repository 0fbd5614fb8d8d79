"""A model of future photo or volunteer arrivals, from the expected and the observed ones.

The count in a time step is Poisson, with mean level × (the scenario's curve × a power of time, mixed with a uniform
curve). The power moves the peak of a surge, and the log level is a random walk. A gamma filter tracks the level under
each combination of hyperparameters, and these are averaged by marginal likelihood. Intervals are therefore narrow while
the scenario's curve fits, and widen when it does not.
"""

from dataclasses import dataclass
from itertools import product
from math import ceil

import numpy as np
from scipy.special import gammaln, softmax

from first72.geo import Floats, Ints

STEP_COUNT = 36  # per activation; each is long enough to contain several arrivals
INITIAL_BATCH_HOURS = 0.05  # earlier arrivals are an initial batch, and do not inform the rate
# Assumed priors, as value: probability.
HYPERPRIORS = (
    {0.001: 0.85, 0.3: 0.1, 1.0: 0.05},  # the uniform curve's share
    {0.0: 0.7, 0.05: 0.15, 0.1: 0.1, 0.2: 0.05},  # the deviation of the log level over one hour
    {6.0: 0.8, 0.7: 0.2},  # the pseudocount of the scenario's size; 6 is "probably right within a factor of two"
    {0.0: 0.4, -0.6: 0.1, -0.3: 0.15, 0.3: 0.15, 0.6: 0.1, 1.0: 0.1},  # the power: the peak's delay over decay_hours
)
MAX_LOG_DRIFT = np.log(4)  # an unbounded random walk would allow implausible rates days later
UNIFORM_SHARE, DRIFT, PSEUDOCOUNT, POWER = np.array(list(product(*HYPERPRIORS))).T
PRIOR = np.prod(list(product(*(prior.values() for prior in HYPERPRIORS))), axis=1)


@dataclass(frozen=True)
class ArrivalModel:
    expected_hours: Floats
    replicate_count: float  # the number of activations pooled in `expected_hours`
    at: float
    end: float
    # For each combination of hyperparameters: its posterior weight, and the gamma distribution of the current level.
    model_weights: Floats
    shapes: Floats
    rates: Floats

    @classmethod
    def fit(
        cls, observed_hours: Floats, expected_hours: Floats, replicate_count: float, at: float, end: float
    ) -> ArrivalModel:
        """Fit the model to `observed_hours` up to hour `at`, for an activation that lasts until hour `end`.

        `expected_hours` pools the arrivals of `replicate_count` activations drawn from the scenario.
        """
        edges = np.linspace(0, at, ceil(STEP_COUNT * at / end) + 1)
        observed_counts = np.histogram(observed_hours[observed_hours > INITIAL_BATCH_HOURS], edges)[0]
        counts_by_power = {
            power: np.histogram(expected_hours, edges, weights=_compute_weights(expected_hours, power))[0]
            for power in set(POWER)
        }
        expected_counts = np.transpose([counts_by_power[power] for power in POWER])
        flat_per_hour = len(expected_hours) / end
        shapes, rates = PSEUDOCOUNT, PSEUDOCOUNT
        log_weights = np.log(PRIOR)
        for count, expected_count, hours in zip(observed_counts, expected_counts, np.diff(edges), strict=True):
            discount = 1 / (1 + shapes * DRIFT**2 * hours)
            shapes, rates = shapes * discount, rates * discount
            pooled_mean = (1 - UNIFORM_SHARE) * expected_count + UNIFORM_SHARE * flat_per_hour * hours
            mean = pooled_mean / replicate_count + 1e-9
            log_weights += gammaln(shapes + count) - gammaln(shapes)  # negative binomial log likelihood
            log_weights += count * np.log(mean / (rates + mean)) + shapes * np.log(rates / (rates + mean))
            shapes, rates = shapes + count, rates + mean
        return cls(expected_hours, replicate_count, at, end, softmax(log_weights), shapes, rates)

    def sample_arrivals(self, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """Sample the arrivals after `at` with `rng`. Return their indices in `expected_hours` and sorted hours."""
        model, count = rng.choice(len(PRIOR), p=self.model_weights), len(self.expected_hours)
        hours = np.append(self.expected_hours, rng.uniform(0, self.end, count))
        curve_weights = (1 - UNIFORM_SHARE[model]) * _compute_weights(self.expected_hours, POWER[model])
        weights = np.append(curve_weights, np.full(count, UNIFORM_SHARE[model])) * (hours > self.at)
        grid, step = np.linspace(self.at, self.end, STEP_COUNT + 1, retstep=True)
        random_walk = np.append(0, rng.normal(0, DRIFT[model] * np.sqrt(step), STEP_COUNT).cumsum())
        drift = np.exp(np.interp(hours, grid, random_walk.clip(-MAX_LOG_DRIFT, MAX_LOG_DRIFT)))
        level = rng.gamma(self.shapes[model]) / self.rates[model] * drift
        indices = np.arange(len(hours)).repeat(rng.poisson(level * weights / self.replicate_count))
        indices = indices[np.argsort(hours[indices], kind="stable")]
        return indices % max(count, 1), hours[indices]


def _compute_weights(hours: Floats, power: float) -> Floats:
    """Return weights proportional to `hours` to the `power`, with a mean of 1; and 0 for the initial batch."""
    is_streamed = hours > INITIAL_BATCH_HOURS
    weights = is_streamed * hours.clip(min=INITIAL_BATCH_HOURS) ** power
    return weights * is_streamed.sum() / (weights.sum() or 1)
