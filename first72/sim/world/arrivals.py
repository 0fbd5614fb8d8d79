"""Arrival processes with a diurnal cycle, sampled by inverse transform."""

from math import ceil

import numpy as np
from numpy.typing import ArrayLike

from first72.geo import Floats
from first72.scenarios.schema import ArrivalSettings

STEPS_PER_HOUR = 12


def compute_activity(clock_hour: ArrayLike, night_activity: float) -> Floats:
    """Return the relative activity at local `clock_hour`: 1 by day and `night_activity` around 3 a.m."""
    hours_from_trough = (np.add(clock_hour, 9)) % 24 - 12
    return 1 - (1 - night_activity) * np.exp(-np.square(np.square(hours_from_trough / 4)))


def compute_arrival_hours(curve: ArrivalSettings, quantiles: Floats, hours: float, start_clock_hour: float) -> Floats:
    """Return the hours at `quantiles` of `curve`, in a run of `hours` that starts at `start_clock_hour`."""
    if curve.hourly_weights:
        edges = np.minimum(np.arange(min(len(curve.hourly_weights), ceil(hours)) + 1), hours)
        rates = np.array(curve.hourly_weights[: len(edges) - 1])
    elif curve.arrivals == "surge":
        edges = np.linspace(0, hours, ceil(hours * STEPS_PER_HOUR) + 1)
        midpoints = (edges[1:] + edges[:-1]) / 2
        log_rates = (curve.peak_hour * np.log(midpoints) - midpoints) / curve.decay_hours
        rates = np.exp(log_rates - log_rates.max()) * (
            compute_activity(start_clock_hour + midpoints, curve.night_activity) + 1e-12
        )
    else:
        return quantiles * hours * (curve.arrivals == "steady")
    cumulative = np.append(0, np.cumsum(rates * np.diff(edges)))
    return np.interp(quantiles * cumulative[-1], cumulative, edges)


def compute_burst_hours(quantiles: Floats, start_hour: float, mean_delay_hours: float, hours: float) -> Floats:
    """Return the hours at `quantiles` of an exponential delay after `start_hour`, truncated at `hours`."""
    return start_hour - mean_delay_hours * np.log1p(quantiles * np.expm1((start_hour - hours) / mean_delay_hours))
