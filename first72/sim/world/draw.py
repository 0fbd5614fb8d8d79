"""Sampling of a world from a scenario and a seed."""

from dataclasses import replace

from first72.scenarios.scenario import Scenario
from first72.scenarios.towns import TOWN_COLUMNS
from first72.sim.world.crowd import draw_crowd
from first72.sim.world.photos import draw_photos
from first72.sim.world.tables import BehaviourParameters, World
from first72.streams import create_rng
lazy from first72.sim.world.guesses import predict_guesses


def draw_world(scenario: Scenario, seed: int) -> World:
    """Return the World that `scenario` and `seed` determine."""
    settings, noise = scenario.settings, scenario.settings.noise
    photos, extent = draw_photos(scenario, seed)
    volunteers, shifts = draw_crowd(scenario, seed)
    world = World(
        hours=scenario.hours,
        radius_km=scenario.radius_km,
        photos=photos,
        volunteers=volunteers,
        shifts=shifts,
        towns=scenario.area.towns[TOWN_COLUMNS],
        extent=extent,
        forecast=round(
            (~photos["known"]).sum() * create_rng(seed, "forecast").lognormal(0, scenario.photos.forecast_spread)
        ),
        budget=settings.budget,
        behaviour=BehaviourParameters(
            settings.crowd.task_time,
            settings.crowd.task_spread,
            noise.tail_degrees,
            noise.lookalike_sigma_km,
            settings.crowd.irrelevant_seconds,
        ),
        footprint=None if scenario.photos.file else scenario.area.footprint.geometry,
        districts=scenario.area.districts,
        fresh_hours=settings.fresh_hours,
        start=settings.start,
    )
    if settings.geotagger.enabled and len(photos):
        return replace(world, photos=photos.assign(**predict_guesses(scenario, world, seed)))
    return world
