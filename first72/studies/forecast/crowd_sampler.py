"""Samples each future's crowd: the observed volunteers, then newcomers, then additional recruits."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from first72.errors import InputError
from first72.geo import Floats, Ints
from first72.sim.world.shifts import ShiftArrays
from first72.studies.calibrate.activity import Activity
from first72.studies.forecast.arrivals import ArrivalModel
from first72.studies.forecast.imputation import find_nearest_donors
from first72.studies.forecast.past import ActivationHistory
from first72.studies.forecast.pilots import CrowdPool, Pilot

MEAN_RECRUIT_DELAY_HOURS = 1.0  # assumed: the mean delay until a recruit arrives
# Feature weights for donor matching; a weighted unit is about equally informative in each.
FEATURE_WEIGHTS = frozendict(
    first_hour=0.1, log_minutes_away=1.0, log_visits=1.5, log_visit_minutes=1.0, log_seconds=0.7, has_home=1.0
)
CANDIDATE_COUNT = 10  # donors per volunteer; trades similarity against variety
PRIOR_TASK_COUNT = 3  # assumed: at this many tasks, a volunteer's own speed counts as much as the donor's


class Schedule(NamedTuple):
    """One future's volunteers, as donor rows with their own task times, and their shifts from now on."""

    rows: Ints
    seconds: Floats
    shifts: ShiftArrays


class CrowdSampler:
    def __init__(
        self, past: ActivationHistory, pilots: list[Pilot], crowd_pool: CrowdPool, median_factors: pd.Series
    ) -> None:
        """Match the volunteers of `past` to donors in `pilots`.

        `crowd_pool` supplies newcomers. `median_factors` are the ratios of the real crowd's statistics to the pilots'.
        """
        self._past = past
        tables = [*((pilot.world.volunteers, pilot.world.shifts) for pilot in pilots), *crowd_pool.tables]
        offsets = np.cumsum([0, *(len(volunteers) for volunteers, _ in tables)]).tolist()
        self._pool = pd.concat([volunteers.drop(columns="volunteer") for volunteers, _ in tables], ignore_index=True)
        shifts = pd.concat(
            table.assign(volunteer=table["volunteer"] + offset)
            for (_, table), offset in zip(tables, offsets, strict=False)
        ).sort_values(["volunteer", "start_hour"])
        self._shifts = ShiftArrays(*(shifts[name].to_numpy() for name in ShiftArrays._fields))
        donors = pd.concat(
            _compute_features(pilot.activity, past.hour).rename(offset.__add__)
            for pilot, offset in zip(pilots, offsets, strict=False)
        )
        if donors.empty:
            raise InputError(f"Hour {past.hour:.3g} is too early for a forecast: no simulated answer arrives by then.")
        donors["has_home"] = self._pool["home_lat"].notna() * float(not past.is_export)
        observed = _compute_features(past.activity, past.hour).join(past.volunteers["has_home"])
        # Remove crowd-wide differences, or every volunteer would match the same extreme donors.
        observed[["log_seconds", "log_visit_minutes"]] -= np.log(median_factors[["seconds", "visits"]].to_numpy())
        candidates = find_nearest_donors(observed, donors, FEATURE_WEIGHTS, CANDIDATE_COUNT)
        self._candidate_rows = donors.index.to_numpy()[candidates]
        # The ratio of each volunteer's task time to each candidate's, shrunk towards the crowd's.
        log_ratios = observed[["log_seconds"]].to_numpy() - donors["log_seconds"].to_numpy()[candidates]
        reliability = (observed[["answers"]] / (observed[["answers"]] + PRIOR_TASK_COUNT)).to_numpy()
        self._time_ratios = median_factors["seconds"] * np.exp(reliability * np.nan_to_num(log_ratios))

        # Volunteers who found no work are unobserved, and count as newcomers when they return.
        is_past = shifts["start_hour"] < past.hour
        past_arrivals, future_arrivals = (
            shifts[mask].groupby("volunteer")["start_hour"].min() for mask in (is_past, ~is_past)
        )
        pool_arrivals = past_arrivals[past_arrivals.index >= offsets[len(pilots)]]
        observed_share = len(donors) / (len(past_arrivals) - len(pool_arrivals))
        observed_arrivals = pd.concat([donors["first_hour"], pool_arrivals.sample(frac=observed_share, random_state=0)])
        self._arrivals = observed_arrivals.combine_first(future_arrivals)
        self._newcomers = ArrivalModel.fit(
            past.activity.arrival_hours,
            self._arrivals.to_numpy(),
            len(tables) * crowd_pool.size_ratio,
            past.hour,
            pilots[0].world.hours,
        )

    def sample_schedule(self, factors: pd.Series, added: int, rng: np.random.Generator) -> Schedule:
        """Sample a Schedule with `rng`, corrected by `factors`, that ends with `added` additional recruits."""
        # A Bayesian bootstrap of the donors carries their sampling error, which every future would otherwise share.
        weights = rng.exponential(size=self._candidate_rows.max() + 1)[self._candidate_rows]
        choice = np.arange(len(weights)), (weights / rng.exponential(size=weights.shape)).argmax(axis=1)
        donors, hours = self._newcomers.sample_arrivals(rng)
        recruit_quantiles, delay_quantiles = rng.random((added, 2)).T  # the first N are the same for any N
        donors = np.append(donors, recruit_quantiles * len(self._arrivals)).astype(int)
        hours = np.append(hours, self._past.hour - MEAN_RECRUIT_DELAY_HOURS * np.log1p(-delay_quantiles))
        rows = np.append(self._candidate_rows[choice], self._arrivals.index[donors])
        time_ratios = np.append(self._time_ratios[choice], np.full(len(donors), factors["seconds"]))
        # A volunteer who is set aside has every shift postponed into the past.
        observed_delays = np.where(self._past.volunteers["set_aside"], -self._newcomers.end, 0)
        delay_hours = np.append(observed_delays, hours - self._arrivals.to_numpy()[donors])
        seconds = self._pool["seconds"].to_numpy()[rows] * time_ratios
        return Schedule(rows, seconds, self._build_shifts(rows, delay_hours, factors))

    def build_volunteers(self, schedule: Schedule, factors: pd.Series) -> pd.DataFrame:
        """Return the volunteer table of `schedule`, with skills corrected by `factors`."""
        volunteers = self._pool.iloc[schedule.rows].reset_index(drop=True)
        return volunteers.assign(
            volunteer=volunteers.index,
            seconds=schedule.seconds,
            sigma_km=volunteers["sigma_km"] * factors["sigma"],
            blunder_rate=(volunteers["blunder_rate"] * factors["blunders"]).clip(upper=1),
        )

    def _build_shifts(self, rows: Ints, delay_hours: Floats, factors: pd.Series) -> ShiftArrays:
        """Return the remaining shifts of the pool's `rows`, postponed by `delay_hours` and scaled by `factors`.

        A higher return rate is simulated as longer return visits, which gives the same total hours.
        """
        first_indexes = self._shifts.volunteer.searchsorted(rows)
        counts = self._shifts.volunteer.searchsorted(rows, side="right") - first_indexes
        volunteer = np.arange(len(rows)).repeat(counts)
        visit_number = np.arange(len(volunteer)) - (counts.cumsum() - counts)[volunteer]
        _, start, end = self._shifts.select_rows(first_indexes[volunteer] + visit_number)
        start = np.maximum(start + delay_hours[volunteer], self._past.hour)
        hours = (end + delay_hours[volunteer] - start) * factors["visits"]
        hours *= np.where((visit_number > 0) & (start > self._past.hour), factors["returns"], 1)
        return ShiftArrays(volunteer, start, start + hours)


def _compute_features(activity: Activity, hour: float) -> pd.DataFrame:
    """Return the features at `hour` of each volunteer in `activity`, indexed by id."""
    visits, tasks = activity.visits.groupby("volunteer"), activity.tasks.groupby("volunteer")
    features = {
        "first_hour": visits["start_hour"].min(),
        "log_minutes_away": np.log(60 * (hour - visits["end_hour"].max()) + 2),
        "log_visits": np.log(visits.size()),
        "log_visit_minutes": np.log(visits["busy_minutes"].mean() + 0.5),
        "log_seconds": np.log(tasks["seconds"].median() + 0.01),
        "answers": tasks.size(),
    }
    return pd.DataFrame(features)
