"""Simulates futures, each after its own replica of the past.

A replica has the real postings and the real volunteers' answer times, with simulated photos and clicks. Its estimator
and policy therefore learn what real ones would, although an export lacks homes, hints, known positions and reports.
At the current hour its backlog is made equal to the real one. What it adds from then on is added to the real counts.
"""

from dataclasses import replace
from pickle import loads
from typing import Any

import numpy as np
import pandas as pd

from first72.dispatch.dispatcher import Dispatcher
from first72.dispatch.journal_replay import to_position
from first72.geo import Floats
from first72.policies.base import Policy
from first72.scenarios.scenario import Scenario
from first72.sim.crowd import SimulatedCrowd
from first72.sim.pickling import pickle_for_worker
from first72.sim.simulate import create_dispatcher, run_engine
from first72.sim.world.tables import World
from first72.streams import create_rng
from first72.studies.forecast.arrivals import INITIAL_BATCH_HOURS, ArrivalModel
from first72.studies.forecast.crowd_sampler import CrowdSampler, Schedule
from first72.studies.forecast.imputation import impute_closures
from first72.studies.forecast.past import ActivationHistory, add_answer_counts, compute_counts
from first72.studies.forecast.photo_sampler import resample_photos
from first72.studies.forecast.pilots import sample_correction_factors, simulate_pilots
from first72.studies.forecast.result import METRICS

FACTOR_DRAWS = 1000
# A replayed answer is one task in a shift that is shorter than any task, just before the real answer's time.
REPLAY_TASK_SECONDS, REPLAY_LEAD_HOURS, REPLAY_SHIFT_HOURS = 1e-3, 1e-5, 1e-10
PRIOR_PIN_COUNT, MAX_EFFICIENCY = 20, 2  # assumed: they damp the ratio of real pins to a replica's
POSTED, ANSWERS, PINS = map(METRICS.index, ("posted", "answers", "pins"))


class FutureSimulator:
    def __init__(self, past: ActivationHistory, scenario: Scenario, past_policy: Policy, seed: int) -> None:
        """Fit the samplers to `past`, with pilot runs of `scenario` under `past_policy` and `seed`."""
        pilots, crowd_pool = simulate_pilots(past, scenario, past_policy, seed)
        self._past, self._past_policy, self._worlds = past, past_policy, [pilot.world for pilot in pilots]
        self._real_photos = add_answer_counts(past.photos, past.retained_answers)
        self._factors = sample_correction_factors(past, pilots, FACTOR_DRAWS, create_rng(seed, "factors"))
        self._crowd_sampler = CrowdSampler(past, pilots, crowd_pool, self._factors.median())
        expected_hours = np.concatenate([world.photos["hour"] for world in self._worlds])
        self._postings = ArrivalModel.fit(
            past.photos["hour"].to_numpy(), expected_hours, len(pilots), past.hour, scenario.hours
        )

    def stratify_seeds(self, seeds: list[int], count: int, until: float) -> list[int]:
        """Return `count` of `seeds`, at even quantiles of their crowds' task capacity up to hour `until`.

        Sampling a crowd is much cheaper than simulating it, so this stratification reduces variance at little cost.
        """

        def compute_task_capacity(seed: int) -> float:
            _, seconds, (volunteer, start_hour, end_hour) = self._sample_schedule(0, seed)
            return ((np.minimum(end_hour, until) - start_hour).clip(min=0) / seconds[volunteer]).sum()

        ranked = sorted(seeds, key=compute_task_capacity)
        return [ranked[rank * len(seeds) // (count + 1)] for rank in range(1, count + 1)]

    def simulate_counts(
        self,
        past_hours: Floats,
        future_hours: Floats,
        added_counts: list[int],
        new_policy: Policy | None,
        scenario: Scenario,
        seed: int,
    ) -> tuple[Any, list[Any]]:
        """Return the `METRICS` at `past_hours`, and at `future_hours` for each of `added_counts` extra volunteers.

        `new_policy` takes over at the current hour, unless it is None. `seed` selects the future of `scenario`.
        """
        past, classes = self._past, scenario.get_volunteer_classes()
        world = self._sample_world(max(added_counts), seed)
        dispatcher = self._simulate_replica(world, classes, seed)
        replica_photos = add_answer_counts(_tabulate_photos(world, dispatcher), dispatcher.answers)
        photos, efficiency = self._real_photos, 1.0
        if past.is_export:
            photos = impute_closures(photos, replica_photos, past.hour)
        elif new_policy is None and world.budget is None:
            # If real answers have yielded more pins, one of them stands for more than one simulated answer.
            real_count, replica_count = (
                (table["is_pin"] & ~table["known"]).sum() + PRIOR_PIN_COUNT for table in (photos, replica_photos)
            )
            efficiency = np.clip(real_count / replica_count, 1 / MAX_EFFICIENCY, MAX_EFFICIENCY)
        bypassed = past.bypassed.assign(known=False, closed_hour=past.bypassed["hour"])
        past_counts = compute_counts(pd.concat([photos, bypassed]), past.answers["end_hour"], past_hours)

        backlog = photos[~photos["known"] & photos["closed_hour"].isna()]
        world = _match_backlog(world, dispatcher, backlog["answers"].to_numpy(int), seed)
        world = replace(world, volunteers=world.volunteers.assign(seconds=world.volunteers["seconds"] / efficiency))
        if dispatcher.board.budget is not None:
            dispatcher.board.budget += dispatcher.board.answers - len(past.answers)
        start_counts = _count_simulated(world, dispatcher, future_hours[:1])
        if new_policy is not None:
            with dispatcher.recalling(new_policy):
                pass
        pickled_dispatcher, future_counts = pickle_for_worker(dispatcher) if added_counts[1:] else b"", []
        for added in added_counts:
            shifts = world.shifts[world.shifts["volunteer"] < len(world.volunteers) - max(added_counts) + added]
            dispatcher = loads(pickled_dispatcher) if added else dispatcher
            run_engine(SimulatedCrowd(replace(world, shifts=shifts), seed, classes), dispatcher, future_hours[-1])
            changes = (_count_simulated(world, dispatcher, future_hours) - start_counts) * (future_hours > past.hour)
            future_counts.append(past_counts[:, -1:] + self._scale_changes(changes, efficiency))
        return past_counts, future_counts

    def _scale_changes(self, changes: Any, efficiency: float) -> Any:
        """Return simulated `changes` of the `METRICS` in real answers at `efficiency`, with bypassed photos added."""
        photos, bypassed = self._past.photos, self._past.bypassed
        streamed = bypassed[bypassed["hour"] > INITIAL_BATCH_HOURS]
        growth = changes[POSTED] / max((~photos["known"] & (photos["hour"] > INITIAL_BATCH_HOURS)).sum(), 1)
        changes[ANSWERS] = np.rint(changes[ANSWERS] / efficiency)
        changes[POSTED] += np.rint(growth * len(streamed)).astype(int)
        changes[PINS] += np.rint(growth * streamed["is_pin"].sum()).astype(int)
        return changes

    def _get_factors(self, seed: int) -> pd.Series:
        """Return the draw of the correction factors that belongs to `seed`."""
        return self._factors.iloc[seed % FACTOR_DRAWS]

    def _sample_schedule(self, added: int, seed: int) -> Schedule:
        """Return the schedule of the future of `seed`, with `added` extra volunteers."""
        return self._crowd_sampler.sample_schedule(self._get_factors(seed), added, create_rng(seed, "future crowd"))

    def _sample_world(self, added: int, seed: int) -> World:
        """Return the world of `seed`: past and future photos, and future shifts with `added` extra volunteers."""
        posted, factors, rng = self._past.photos, self._get_factors(seed), create_rng(seed, "future photos")
        drawn, hours = self._worlds[rng.integers(len(self._worlds))], self._postings.sample_arrivals(rng)[1]
        known_share = posted["known"][posted["hour"] > INITIAL_BATCH_HOURS].mean()
        postings = pd.DataFrame({"hour": hours, "known": rng.random(len(hours)) < known_share})
        photos = resample_photos(
            drawn.photos, pd.concat([posted, postings], ignore_index=True), factors["placeable"], rng
        )
        schedule = self._sample_schedule(added, seed)
        return replace(
            drawn,
            photos=photos if self._past.is_export else photos.assign(detected=False),  # merged photos are bypassed
            volunteers=self._crowd_sampler.build_volunteers(schedule, factors),
            shifts=pd.DataFrame(schedule.shifts.merge_overlaps(drawn.hours)._asdict()),
        )

    def _simulate_replica(self, world: World, classes: Any, seed: int) -> Dispatcher:
        """Return a Dispatcher after the volunteers of `world`, with custom `classes`, answered at the real times."""
        answers = self._past.retained_answers
        tie_counts = answers.groupby(["volunteer", "end_hour"]).cumcount(ascending=False) + 1
        start_hours = (answers["end_hour"] - REPLAY_LEAD_HOURS * tie_counts).clip(lower=0)
        shifts = answers.assign(start_hour=start_hours, end_hour=start_hours + REPLAY_SHIFT_HOURS)
        volunteers = world.volunteers.assign(seconds=REPLAY_TASK_SECONDS, abandon_rate=0.0)
        dispatcher = create_dispatcher(world, self._past_policy, seed)
        crowd = SimulatedCrowd(replace(world, volunteers=volunteers, shifts=shifts), seed, classes)
        run_engine(crowd, dispatcher, self._past.hour)
        return dispatcher


def _match_backlog(world: World, dispatcher: Dispatcher, answer_counts: Any, seed: int) -> World:
    """Post and give up photos in `dispatcher` until its backlog is like one whose photos have `answer_counts`.

    The numbers of open photos with and without an answer become equal. Return `world` with the photos that were posted.
    """
    rng, hour, volunteer_ids = create_rng(seed, "backlog"), dispatcher.board.hour, dispatcher.volunteer_ids
    spares = world.photos[~world.photos["known"] & (world.photos["original"] < 0)]
    spares = spares.sample(len(answer_counts), replace=True, random_state=rng).assign(hour=hour)
    photos = pd.concat([world.photos, spares], ignore_index=True)
    crowd = SimulatedCrowd(world := replace(world, photos=photos.assign(photo=photos.index)), seed + 1)
    spare_rows = list(range(len(photos) - len(spares), len(photos)))

    def get_open_photos(has_answers: bool) -> list[int]:
        open_photos = (photo for photo in dispatcher.board.open.values() if bool(photo.answers) == has_answers)
        return [dispatcher.photo_ids[photo.index] for photo in open_photos if not photo.known]

    def post_photo(answer_count: int) -> None:
        dispatcher.post(row := spare_rows.pop(), hour, photos["priority"][row])
        for volunteer in rng.permutation(volunteer_ids)[:answer_count].tolist() if answer_count else ():
            click = to_position(*crowd.simulate_task(volunteer, row, dispatcher.board.answers)[2:])
            dispatcher.answer(dispatcher.assign(volunteer, row, hour), click, hour)

    answered_counts = rng.permutation(answer_counts[answer_counts > 0])
    if len(missing_counts := answered_counts[len(get_open_photos(True)) :]):
        with dispatcher.recalling():
            for answer_count in missing_counts:
                post_photo(answer_count)
    for row in rng.permutation(get_open_photos(True))[len(answered_counts) :].tolist():
        dispatcher.give_up(row, hour)
    # The policy closes some of the answered photos that it is given, and unanswered ones replace them.
    blank_count, blank_rows = len(answer_counts) - len(get_open_photos(True)), get_open_photos(False)
    for row in rng.permutation(blank_rows)[blank_count:].tolist():
        dispatcher.give_up(row, hour)
    for _ in range(min(blank_count - len(blank_rows), len(spare_rows))):
        post_photo(0)
    return replace(world, photos=world.photos.drop(spare_rows))


def _tabulate_photos(world: World, dispatcher: Dispatcher) -> pd.DataFrame:
    """Return the photos that `dispatcher` has from `world`, with the columns of a served history."""
    board, photos = dispatcher.board, world.photos.set_index("photo").loc[dispatcher.photo_ids, ["hour", "known"]]
    closed_hours = photos["hour"].to_numpy(copy=True)  # a merged photo is closed when it is posted
    closed_hours[list(board.open)] = np.nan
    closed_hours[list(board.given_up)] = list(board.given_up.values())
    closed_hours[list(board.released)] = [hour for hour, _ in board.released.values()]
    return photos.assign(closed_hour=closed_hours, is_pin=np.isin(np.arange(len(photos)), list(board.released)))


def _count_simulated(world: World, dispatcher: Dispatcher, hours: Floats) -> Any:
    """Return the `METRICS` of `dispatcher` in `world` at `hours`, as rows."""
    return compute_counts(_tabulate_photos(world, dispatcher), dispatcher.answers["end_hour"], hours)
