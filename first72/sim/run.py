"""The result of one run."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from first72.dispatch.dispatcher import ANSWER_COLUMNS, ESTIMATE_COLUMNS, PIN_COLUMNS, Dispatcher
from first72.errors import AgentError, InputError
from first72.estimators.assurance import Assurance
from first72.policies.base import Policy
from first72.scenarios.scenario import Scenario
from first72.sim.events import EventRecorder
from first72.sim.outcome import RunOutcome
from first72.sim.scoring import compute_timeline
from first72.sim.world.tables import World
lazy from first72.geotagging.evaluation import score_run_samples
lazy from first72.sim.world.metadata import draw_photo_metadata

TIMELINE_STEP_HOURS = 0.5


@dataclass(frozen=True, eq=False)
class Run:
    """The result of `simulate`: metrics in `summary`, and tables that are built on first access."""

    policy: str
    seed: int
    summary: dict[str, Any]
    scenario: Scenario = field(repr=False)
    world: World = field(repr=False)
    outcome: RunOutcome = field(repr=False)
    # The remaining fields keep their defaults in a run loaded from a study.
    played_policy: Policy | None = field(default=None, repr=False)
    """The copy of the policy that ran, with its final state."""
    dispatcher: Dispatcher | None = field(default=None, repr=False)
    """The Dispatcher to resume from, if the run was stopped early."""
    remark: str = field(default="", repr=False)
    """The policy's message to the user, such as why it withheld pins."""
    assurance: Assurance | None = field(default=None, repr=False)
    """The platform's own estimate of its precision, made without the simulation's ground truth."""
    custom_traits: dict[int, dict[str, Any]] = field(default_factory=dict, repr=False)
    repeat: Callable[[EventRecorder], Run] | None = field(default=None, repr=False)
    """Simulates this run again, with a recorder."""

    @property
    def precision_in_words(self) -> str:
        """A description of whether precision was audited or assumed, followed by the policy's remark."""
        return f"{self.assurance or ''} {self.remark}".strip()

    @cached_property
    def pins(self) -> pd.DataFrame:
        """The released pins, in release order."""
        rows = np.flatnonzero(np.isfinite(self.outcome.pin_hour))
        rows = rows[np.argsort(self.outcome.pin_hour[rows], kind="stable")]
        pins = pd.DataFrame(self.outcome.pins[rows], columns=PIN_COLUMNS)
        pins.insert(0, "photo", self.world.photos["photo"].array[rows])
        return pins.astype({"answers": int})

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """The unconfirmed position of each photo that ended with a click and no pin, except known photos."""
        estimates = pd.DataFrame(self.outcome.estimates[:, 1:], columns=ESTIMATE_COLUMNS)
        estimates.insert(0, "photo", self.world.photos["photo"].array[self.outcome.estimates[:, 0].astype(int)])
        return estimates.astype({"answers": int})

    @cached_property
    def answers(self) -> pd.DataFrame:
        """Every answer, in order of arrival. "Cannot place" has no position."""
        answer_rows = self.outcome.answers
        answers = pd.DataFrame(answer_rows[:, 2:], columns=ANSWER_COLUMNS)
        answers.insert(0, "photo", self.world.photos["photo"].array[answer_rows[:, 0].astype(int)])
        answers.insert(1, "volunteer", self.world.volunteers["volunteer"].array[answer_rows[:, 1].astype(int)])
        return answers

    @cached_property
    def events(self) -> pd.DataFrame:
        """What happened to each photo and why, in the tables' ids. The first access repeats the simulation.

        Raises:
            InputError: The run was loaded from a study.
            AgentError: The repeated run differs, because an agent is not deterministic or has been modified.
        """
        if self.repeat is None:
            raise InputError(f"A run from a study has no events. Call first72.simulate with seed={self.seed}.")
        if not self.outcome.has_same_decisions(self.repeat(recorder := EventRecorder()).outcome):
            raise AgentError(
                "run.events repeats the run, and it came out differently. Agents must draw only from `board.rng` or "
                "`self.rng`, and `policy` and `start` must not be modified after `simulate`."
            )
        return recorder.build_table()

    @cached_property
    def timeline(self) -> pd.DataFrame:
        """Cumulative counts, the backlog and the number of volunteers online, every half hour."""
        hours = np.append(np.arange(0, self.world.hours, TIMELINE_STEP_HOURS), self.world.hours)
        return pd.DataFrame(compute_timeline(hours, self.world, self.outcome))

    @cached_property
    def photos(self) -> pd.DataFrame:
        """The world's photos, with the outcome of each, and `original` as an id."""
        outcome, photos = self.outcome, self.world.photos
        outcome_masks = {"right": outcome.right, "wrong": outcome.wrong, "given_up": np.isfinite(outcome.given_up_hour)}
        outcome_masks |= {"repeated": outcome.repeated, "merged": outcome.merged, "known": photos["known"].to_numpy()}
        return photos.assign(
            original=photos["photo"].convert_dtypes().array.take(photos["original"].to_numpy(), allow_fill=True),
            answers=np.bincount(outcome.answers[:, 0].astype(int), minlength=len(photos)),
            outcome=np.select(list(outcome_masks.values()), list(outcome_masks), "open"),
            pin_hour=outcome.pin_hour,
            pin_lat=outcome.pins[:, 0],
            pin_lon=outcome.pins[:, 1],
            error_km=outcome.error_km,
        )

    @cached_property
    def volunteers(self) -> pd.DataFrame:
        """The world's volunteers, with custom traits, answer counts and hours online."""
        volunteer_count = len(self.world.volunteers)
        volunteer_rows, start_hour, end_hour = self.outcome.visits.T
        table = self.world.volunteers.copy()
        for name, trait_values in pd.DataFrame.from_dict(self.custom_traits, orient="index").items():
            if name != "volunteer":
                column = table[name].astype(object) if name in table else pd.Series(None, table.index, dtype=object)
                column[trait_values.dropna().index] = trait_values.dropna()
                table[name] = column.infer_objects() if name != "group" else column.astype(table[name].dtype.name)
        return table.assign(
            answers=np.bincount(self.outcome.answers[:, 1].astype(int), minlength=volunteer_count),
            hours=np.bincount(volunteer_rows.astype(int), end_hour - start_hour, minlength=volunteer_count),
        )

    @cached_property
    def samples(self) -> pd.DataFrame:
        """P@R and its volatility under each sampling strategy. A distinct placeable photo without a pin is a miss."""
        world = self.world
        photos = draw_photo_metadata(self.scenario, world, self.seed).assign(
            photo=world.photos["photo"], true_lat=world.photos["lat"], true_lon=world.photos["lon"]
        )
        rows, error_km = self.outcome.get_distinct_errors(world)
        error_km[np.isnan(error_km)] = np.inf
        return score_run_samples(photos.iloc[rows], error_km, world.radius_km, self.seed)
