#!/usr/bin/env python3
"""The cost of drawing a world, in yardsticks, at two sizes a factor of ten apart; and of finding real towns."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from world import write_world
from yardstick import yardstick

from first72 import Scenario, load_scenario
from first72.sim.world.draw import draw_world


def measure_cpu_seconds(scenario: Scenario) -> float:
    """Return the minimum CPU time of drawing a world of `scenario`, over three seeds."""
    durations = []
    for seed in range(3):
        start_time = time.process_time()
        draw_world(scenario, seed)
        durations.append(time.process_time() - start_time)
    return min(durations)


if __name__ == "__main__":
    with TemporaryDirectory() as directory:
        cases = {
            f"tables, {20_000 * n:,} photos": load_scenario(write_world(Path(directory), scale=n)) for n in (1, 10)
        }
    for key, size in (("photos.count", 20_000), ("crowd.size", 10_000)):
        cases |= {f"earthquake, {key}={size * n:,}": load_scenario("earthquake", {key: size * n}) for n in (1, 10)}
    yardstick_seconds = yardstick()
    for name, scenario in cases.items():
        seconds = measure_cpu_seconds(scenario)
        print(f"{name:36} {seconds / yardstick_seconds:6.2f} yardsticks {seconds * 1000:6.0f} ms")
    # The same footprint, with its real towns and with synthetic ones.
    outline = {"hazard.outline": [[39.2, -0.6], [39.2, -0.3], [39.5, -0.3], [39.5, -0.6]]}
    for use_geonames in (True, False):
        start_time = time.process_time()
        load_scenario("flood", outline | {"towns.geonames": use_geonames})
        seconds = time.process_time() - start_time
        name = f"loading Valencia, geonames={use_geonames}"
        print(f"{name:36} {seconds / yardstick_seconds:6.2f} yardsticks {seconds * 1000:6.0f} ms")
