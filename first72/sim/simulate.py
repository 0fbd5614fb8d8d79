"""Simulation of one scenario under one policy and seed."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from first72.dispatch.dispatcher import Dispatcher
from first72.error_attribution import attribute_errors, get_class, is_custom
from first72.errors import InputError, check_positive
from first72.geo import Ints
from first72.plugins import parse_spec
from first72.policies.base import Policy
from first72.policies.oracle import Oracle
from first72.policies.registry import make_policy
from first72.scenarios.load import load_scenario
from first72.scenarios.scenario import Scenario
from first72.sim.crowd import SimulatedCrowd
from first72.sim.engine import Engine
from first72.sim.events import EventRecorder
from first72.sim.outcome import RunOutcome
from first72.sim.run import Run
from first72.sim.scoring import summarise_run
from first72.sim.world.draw import draw_world
from first72.sim.world.tables import World
lazy from first72.sim.world.metadata import draw_photo_metadata

PolicySpec = str | Policy | type[Policy]


@contextmanager
def _defer_garbage_collection() -> Iterator[None]:
    """Return a context manager that raises the GC threshold; collections would take a third of a run's time."""
    thresholds = gc.get_threshold()
    gc.set_threshold(2_000_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def simulate(
    scenario: Scenario | str | Path,
    policy: PolicySpec | None = None,
    seed: int | None = None,
    *,
    until: float | None = None,
    start: Dispatcher | None = None,
) -> Run:
    """Run one simulation of `scenario` under `policy` and `seed`.

    Args:
        scenario: A Scenario, the name of a built-in one, or the path of a scenario file.
        policy: A specification string, instance or class. Defaults to that of `start`, or else the scenario's.
        seed: Determines the world, which is the same for every policy. Defaults to that of `start`, or else 0.
        until: The hour at which to stop early.
        start: A Dispatcher to resume from. It is copied, not modified.

    Returns:
        The Run, with its metrics and tables.

    Raises:
        InputError: An argument is invalid, or `start` belongs to a different world.
        AgentError: A custom agent raised an exception or broke a rule.
    """
    scenario = scenario if isinstance(scenario, Scenario) else load_scenario(scenario)
    seed = getattr(start, "seed", 0) if seed is None else seed
    return _run_simulation(scenario, policy, seed, until, start)


@_defer_garbage_collection()
def _run_simulation(
    scenario: Scenario,
    policy: PolicySpec | None,
    seed: int,
    until: float | None,
    start: Dispatcher | None,
    recorder: EventRecorder | None = None,
) -> Run:
    """Return the Run that `simulate` describes, and pass its events to `recorder`."""
    world = draw_world(scenario, seed)
    if start is None:
        dispatcher = create_dispatcher(
            world, _inform_oracle(scenario.policy if policy is None else policy, world), seed
        )
    elif not isinstance(start, Dispatcher) or start.is_finished:
        raise InputError("start must be a first72.Dispatcher that has not been finished.")
    else:
        _check_same_world(start, world)
        dispatcher = deepcopy(start)
        if policy is not None and policy != start.label:
            with dispatcher.recalling(_inform_oracle(policy, world)):
                pass
    if recorder:
        recorder.attach(dispatcher)
    code = scenario.get_volunteer_classes()
    agents = [dispatcher.policy, *(volunteer_code.cls for volunteer_code in code.values())]
    reads_text = any(is_custom(agent) and getattr(agent, "reads_text", False) for agent in agents)
    crowd = SimulatedCrowd(world, seed, code, _generate_texts(scenario, world, seed) if reads_text else None)
    world, outcome = run_engine(crowd, dispatcher, until)
    assurance = dispatcher.board.beliefs.assurance()
    assurance_metrics = {
        "audited_photos": assurance.checked_pins,
        "assured_low": assurance.low,
        "assured_high": assurance.high,
        "precision_target": dispatcher.policy.precision_target,
    }
    summary = summarise_run(world, outcome) | assurance_metrics | {"precision_checked": int(assurance.checked)}
    return Run(
        *(dispatcher.label, seed, summary, scenario, world, outcome),
        played_policy=dispatcher.policy,
        dispatcher=None if dispatcher.is_finished else dispatcher,
        remark=dispatcher.remark,
        assurance=assurance,
        custom_traits=crowd.get_custom_traits(),
        repeat=partial(_run_simulation, scenario, policy, seed, until, start),
    )


def create_dispatcher(world: World, policy: PolicySpec, seed: int) -> Dispatcher:
    """Return a new Dispatcher with `policy`, `seed` and the settings of `world`."""
    options = {"budget": world.budget, "forecast": world.forecast, "fresh_hours": world.fresh_hours}
    return Dispatcher(policy, world.area, world.hours, world.radius_km, seed, **options)  # type: ignore[arg-type]


def run_engine(crowd: SimulatedCrowd, dispatcher: Dispatcher, until: float | None = None) -> tuple[World, RunOutcome]:
    """Simulate `crowd` on `dispatcher` up to the hour `until`. Return the world truncated there, and the outcome.

    Photos and volunteers that `dispatcher` already has are matched to the world by id.
    """
    world = crowd.world
    until = world.hours if until is None else min(check_positive("until", until), world.hours)
    if until < dispatcher.board.hour:
        raise InputError(f"The Dispatcher is at hour {dispatcher.board.hour:g}, past the run's end at {until:g}.")
    posted_rows = _find_rows(world.photos["photo"], dispatcher.photo_ids)
    _find_rows(world.volunteers["volunteer"], dispatcher.volunteer_ids)
    photo_rows = np.append(posted_rows, np.delete(np.arange(len(world.photos)), posted_rows))
    with attribute_errors(dispatcher.policy), _defer_garbage_collection():
        engine = Engine(crowd, dispatcher, photo_rows.tolist())
        engine.run_until(until)
        if until == world.hours:
            dispatcher.finish_run()
        else:
            posted_count = photo_rows[: len(dispatcher.photo_ids)].max(initial=-1) + 1
            world = replace(world, hours=until, photos=world.photos[:posted_count])
        volunteer_rows = _find_rows(world.volunteers["volunteer"], dispatcher.volunteer_ids)
        outcome = RunOutcome.from_dispatcher(world, dispatcher, photo_rows, volunteer_rows, engine.abandoned_count)
        vars(engine).clear()
    return world, outcome


def _inform_oracle(policy: PolicySpec, world: World) -> PolicySpec:
    """Return `policy`; if it is the oracle, as an instance with the true skills and difficulties of `world`."""
    is_named = isinstance(policy, str) and parse_spec(policy)[0] == "oracle"
    if not (is_named or issubclass(get_class(policy), Oracle)):
        return policy
    oracle, photos, people = cast(Oracle, make_policy(policy)), world.photos, world.volunteers
    blunder_rates = 1 - (1 - people["blunder_rate"]) * (1 - people["spam_rate"])
    skills = zip(people["sigma_km"], people["sigma_km"] / people["home_sharpness"], blunder_rates, strict=True)
    oracle.set_truth(
        dict(zip(people["volunteer"], skills, strict=True)),
        dict(zip(photos["photo"], photos["difficulty"], strict=True)),
    )
    return oracle


def _check_same_world(dispatcher: Dispatcher, world: World) -> None:
    """Raise InputError if the settings or posting hours of `dispatcher` differ from those of `world`."""
    for key in ("hours", "radius_km", "budget"):
        if (dispatcher_value := getattr(dispatcher.board, key)) != (world_value := getattr(world, key)):
            raise InputError(f"The Dispatcher has {key} = {dispatcher_value}, but the scenario has {world_value}.")
    hours = world.photos["hour"].to_numpy()[_find_rows(world.photos["photo"], dispatcher.photo_ids)]
    if not np.allclose([photo.hour for photo in dispatcher.board.photos], hours):
        raise InputError("The Dispatcher's photos were posted at other hours than in this scenario with this seed.")


def _find_rows(column: pd.Series, ids: Sequence[object]) -> Ints:
    """Return the row of each of `ids` in `column`, or raise InputError if one is missing."""
    rows = pd.Index(column).get_indexer(pd.Index(ids)) if ids else np.empty(0, int)
    if (rows < 0).any():
        missing_id = ids[int(rows.argmin())]
        raise InputError(f"The Dispatcher has {column.name} {missing_id!r}, which the scenario's world lacks.")
    return rows


def _generate_texts(scenario: Scenario, world: World, seed: int) -> list[str] | None:
    """Return the caption of each photo of `world`, or None if `scenario` generates no tags."""
    metadata = draw_photo_metadata(scenario, world, seed)
    return metadata["tags"].fillna("").tolist() if "tags" in metadata else None
