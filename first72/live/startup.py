"""Creates or resumes the activation in a directory."""

import secrets
from collections.abc import Mapping
from dataclasses import astuple
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any

from first72.dispatch.core import TICK_HOURS
from first72.errors import InputError, check_positive
from first72.files.activation import translate_sqlite_errors
from first72.files.tables import HeadingOverrides
from first72.geotagging.model import Geotagger
from first72.live.clock import ActivationClock, compute_resume_hour
from first72.live.journal import Journal
from first72.live.photos import PhotoBatch, read_photos
from first72.live.posting import add_guesses, post_batch
from first72.live.service import Service, logger
from first72.policies.registry import make_policy
from first72.scenarios.load import load_scenario
from first72.scenarios.scenario import Scenario
from first72.sim.crowd import SimulatedCrowd
from first72.sim.world.draw import draw_world
from first72.studies.runs.task import Trial
from first72.studies.runs.warm_up import precompile_kernels

MAX_SPEED = 100_000
REHEARSAL_SCENARIO = "flood"
REHEARSAL_SPEED = 120  # 72 hours in 36 minutes
REHEARSAL_INITIAL_PIN_COUNT = 20
DEFAULT_SETTINGS: Mapping[str, Any] = frozendict(
    scenario=None,
    policy="adaptive",
    area=(-90, -180, 90, 180),
    hours=72,
    radius_km=1,
    budget=None,
    forecast=0,
    fresh_hours=3,
)


def open_service(
    directory: Path,
    scenario: Scenario | None = None,
    photos: Path | None = None,
    policy: str | None = None,
    speed: float | None = None,
    rehearse: bool = False,
    known_photos: Path | None = None,
    headings: HeadingOverrides = None,
    geotagger: Path | None = None,
) -> Service:
    """Return the service for the activation in `directory`, creating it if necessary.

    The arguments are the options of `first72 serve`; None keeps the stored setting. Raise InputError if one is invalid
    or conflicts with the stored activation.
    """
    if speed is not None and check_positive("--speed", speed) > MAX_SPEED:
        raise InputError(f"--speed {speed:g} exceeds the limit of {MAX_SPEED:,}.")
    if rehearse and (photos or known_photos):
        raise InputError("A rehearsal plays the scenario's photos. Omit --photos and --known-photos, or --rehearse.")
    for path in (photos, known_photos, geotagger):
        if path and not path.exists():
            raise InputError(f"{path}: no such file or directory.")
    with translate_sqlite_errors(directory):
        journal = Journal(directory)
        try:
            stored_settings = dict(journal.settings)
            scenario, crowd = _update_settings(journal, scenario, policy, speed, rehearse)
            if photos and known_photos:  # A drill has no use for two kinds of photos.
                journal.update_settings(is_real=True)
            service = Service(journal, ActivationClock(0, journal.settings["speed"]), crowd)
            if geotagger:
                service.geotagger = Geotagger(radius_km=journal.settings["radius_km"]).fit(geotagger)
            sources = [(path, is_known) for path, is_known in ((known_photos, True), (photos, False)) if path]
            batches = [_read_batch(service, path, is_known, headings) for path, is_known in sources]
            _start_clock(service, scenario, stored_settings)
            for batch in batches:
                service.startup_report += post_batch(service.advance_platform(), batch)
            service.advance_platform().commit_events()
            return service
        except BaseException:
            journal.close()
            raise


def _update_settings(
    journal: Journal, scenario: Scenario | None, policy: str | None, speed: float | None, rehearse: bool
) -> tuple[Scenario | None, SimulatedCrowd | None]:
    """Merge the arguments of `open_service` into the settings of `journal`. Return the scenario and rehearsed crowd."""
    stored_settings, crowd = dict(journal.settings), None
    if rehearse:
        scenario = scenario or load_scenario(stored_settings.get("scenario") or REHEARSAL_SCENARIO)
    keys = {role: secrets.token_hex(16) for role in ("join", "read", "coordinator")}
    defaults = {"keys": keys, "speed": REHEARSAL_SPEED if rehearse else 1, "is_rehearsal": rehearse}
    settings = {**DEFAULT_SETTINGS, **defaults, "start": datetime.now(UTC).isoformat(), **stored_settings}
    if stored_settings and "clock_log" not in stored_settings:  # format 1
        settings["is_suspended"] = True
    settings.setdefault("clock_log", [[0, datetime.fromisoformat(settings["start"]).timestamp(), settings["speed"]]])
    if scenario:
        world = draw_world(scenario, 0)
        settings |= _get_scenario_settings(scenario) | {"area": astuple(world.area)}
        settings |= {"policy": scenario.policy} if scenario.settings.policy else {}
        crowd = SimulatedCrowd(world, 0, scenario.get_volunteer_classes()) if rehearse else None
    if stored_settings:
        _check_resumable(journal.directory, stored_settings, settings, rehearse)
    # The directory is untrusted input, so a stored policy name must not cause code to be imported.
    if not policy and ":" in settings["policy"] and not (scenario and scenario.settings.policy):
        raise InputError(
            f"{journal.directory} was served with your own code. Pass --policy {settings['policy']} again."
        )
    settings |= {"policy": policy or settings["policy"], "speed": speed or settings["speed"]}
    _compile_kernels(settings["policy"])

    journal.update_settings(**settings)
    return scenario, crowd


def _read_batch(service: Service, source: Path, is_known: bool, headings: HeadingOverrides) -> PhotoBatch:
    """Return the photos in `source` for `service`, with its geotagger's guesses, and log each note."""
    platform, directory = service.platform, service.journal.directory
    batch = read_photos(
        source, directory, platform.duplicate_index, area=platform.scenario_area, headings=headings, is_known=is_known
    )
    if service.geotagger:
        add_guesses(batch, service.geotagger)
    for note in batch.notes:
        logger.warning(str(note))
    return batch


def _start_clock(service: Service, scenario: Scenario | None, stored_settings: dict[str, Any]) -> None:
    """Start the clock of `service` where `stored_settings` leave off, or else by `scenario`, and journal it."""
    journal, settings = service.journal, service.journal.settings
    service.platform.board.beliefs.assurance()  # so that nothing is left to import or compile under load
    if stored_settings:
        hour = compute_resume_hour(stored_settings, journal.read_last_hour())
    elif settings["is_rehearsal"]:
        hour = _fast_forward_rehearsal(service)
    else:
        hour = _compute_start_hour(scenario)
        journal.update_settings(start=(datetime.now(UTC) - timedelta(hours=hour)).isoformat())
    service.clock = ActivationClock(hour, settings["speed"])
    journal.update_settings(**service.clock.to_settings(settings["clock_log"]))


@cache
def _compile_kernels(policy: str) -> None:
    """Compile the numba kernels of `policy`, and those of `adaptive`, which the dashboard calls."""
    precompile_kernels([Trial(load_scenario("hurricane"), make_policy(name), 0) for name in {policy, "adaptive"}])


def _compute_start_hour(scenario: Scenario | None) -> float:
    """Return the hours since the `start` of `scenario` if that is within its duration, else 0."""
    if scenario and scenario.start:
        elapsed_hours = (datetime.now(UTC) - scenario.start) / timedelta(hours=1)
        return elapsed_hours if 0 < elapsed_hours < scenario.hours else 0
    return 0


def _fast_forward_rehearsal(service: Service) -> float:
    """Run the rehearsal of `service` without delay until it has its first pins. Return the hour reached."""
    board, pins = service.platform.board, service.platform.feed.by_photo
    while len(pins) < REHEARSAL_INITIAL_PIN_COUNT and board.hour < board.hours / 3:
        service.clock = ActivationClock(board.hour + TICK_HOURS, 1)
        service.advance_platform()
    return board.hour


def _get_scenario_settings(scenario: Scenario) -> dict[str, Any]:
    """Return the journal settings that `scenario` determines."""
    origin = scenario.origin
    return {
        "scenario": origin.path.stem if origin.is_built_in else str(origin.path),
        "hours": scenario.hours,
        "radius_km": scenario.radius_km,
        "budget": scenario.settings.budget,
        "forecast": scenario.photos.count,
        "fresh_hours": scenario.fresh_hours,
    }


def _check_resumable(
    directory: Path, stored_settings: dict[str, Any], settings: dict[str, Any], rehearse: bool
) -> None:
    """Raise InputError if `settings` and `rehearse` conflict with the `stored_settings` of `directory`."""
    if stored_settings["is_rehearsal"] and not rehearse:
        raise InputError(
            f"{directory} holds a rehearsal, whose pins are simulated. Add --rehearse, or name a new directory."
        )
    if rehearse and not stored_settings["is_rehearsal"]:
        raise InputError(f"{directory} holds a real activation. Rehearse in a new directory.")
    if rehearse and settings["scenario"] != stored_settings["scenario"]:
        raise InputError(f"{directory} holds a rehearsal of {stored_settings['scenario']}. Name a new directory.")
    if settings["radius_km"] != stored_settings["radius_km"]:
        raise InputError(
            f"The pins in {directory} are for radius_km = {stored_settings['radius_km']:g}. The scenario must keep it."
        )
