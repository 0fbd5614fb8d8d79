"""Parameter recovery of `calibrate` on simulated crowds, and its CPU time relative to the simulation.

python -m benchmarks.calibration [SEEDS] [skills|rankings|costs]...
"""

import sys
import tempfile
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd

import first72
from benchmarks.world import write_world

WORLDS = [
    {},
    {"blunders": 0.03, "difficulty": 0},
    {"blunders": 0.25, "difficulty": 0.8},
    {"sigma_km": 0.05},
    {"sigma_km": 1.0},
]
SCENARIOS = ["earthquake", "flood", "hurricane", "team"]
FIRST_SEED, KNOWN_PHOTO_COUNT, RANKING_RUNS = 7000, 200, 3
POLICIES = ("adaptive", "early-stop", "locked", "find-verify")


def calibrate_run(run, base_scenario=None):
    """Return the calibration of `run` on `base_scenario`, given its hints and `KNOWN_PHOTO_COUNT` true positions."""
    answers = run.answers.merge(run.photos[["photo", "hint_lat", "hint_lon"]])
    truth = run.photos.dropna(subset="lat")[["photo", "lat", "lon"]][:KNOWN_PHOTO_COUNT]
    return first72.calibrate(answers, truth=truth, scenario=base_scenario)


def evaluate_fit(scenario, seed):
    """Yield each parameter's relative error, and whether its range holds the truth, for `scenario` and `seed`."""
    run = first72.simulate(scenario, "random", seed)
    fit = calibrate_run(run)
    crowd, values = run.volunteers.query("answers > 0 and spam_rate == 0"), fit.scenario.values()
    # Heavy tails that are not fitted count towards sigma, by the mean log scale of Student's t.
    true_tail, fitted_tail = (0.5 / (s.settings.noise.tail_degrees or np.inf) for s in (run.scenario, fit.scenario))
    crowd = crowd.assign(sigma_km=crowd.sigma_km * np.exp(true_tail - fitted_tail))
    group, weights = fit.scenario.groups["everyone"], crowd.answers
    for name, estimate, truth in [
        ("median sigma", group.sigma_km, crowd.sigma_km.median()),
        ("mean blunder rate", group.blunder_rate, crowd.blunder_rate.mean()),
        ("median seconds", group.seconds, crowd.seconds.median()),
    ]:
        yield name, estimate / truth - 1, np.nan
    # The true value of each key that has a range. A multiplier's makes the mean over answers right.
    tasks = run.answers.merge(crowd[["volunteer", "seconds"]]).merge(run.photos[["photo", "kind"]])
    true_seconds = tasks.seconds.mask(
        tasks.kind == "irrelevant", run.scenario.crowd.irrelevant_seconds or tasks.seconds
    ).mean()
    log_variance = (
        values["crowd.task_spread"] ** 2 - group.seconds_spread**2 - run.world.behaviour.task_log_deviation**2
    )
    true_values = {
        "noise.sigma_scale": np.exp(np.average(np.log(crowd.sigma_km), weights=weights)) / group.sigma_km,
        "noise.blunder_scale": np.average(crowd.blunder_rate, weights=weights) / group.blunder_rate,
        "crowd.seconds_scale": true_seconds / group.seconds / np.exp(log_variance / 2),
        "noise.shared_scale": run.scenario.settings.noise.offset_km / values["noise.offset_km"],
        "noise.misleading_share": run.scenario.settings.noise.misleading_share,
        "photos.difficulty_spread": np.log(run.photos.difficulty).std(),
        "photos.unplaceable_share": run.photos.query("photo in @run.answers.photo").lat.isna().mean(),
    }
    for key, truth in true_values.items():
        if truth > 0 and key in fit.scenario.uncertain:
            yield (
                key,
                values[key] / truth - 1,
                fit.scenario.uncertain[key][0] <= truth <= fit.scenario.uncertain[key][1],
            )


def measure_skill_recovery(directory, seed_count):
    """Print the relative errors and range coverage in each world over `seed_count` seeds, using `directory`."""
    rows = []
    for seed in range(FIRST_SEED, FIRST_SEED + seed_count):
        scenarios = {
            name: first72.load_scenario(
                name, {"photos.count_scale": 0.3, "crowd.turnout": 0.3} if name == "earthquake" else {}
            )
            for name in SCENARIOS
        }
        scenarios["benchmark"] = write_world(directory, seed, scale=0.3, **WORLDS[seed % len(WORLDS)])
        rows += [(name, *row) for name, scenario in scenarios.items() for row in evaluate_fit(scenario, seed)]
    table = pd.DataFrame(rows, columns=["world", "parameter", "error", "in_range"]).astype({"in_range": float})
    statistics = {name: ("error", name) for name in ("median", "min", "max")} | {"in_range": ("in_range", "mean")}
    for keys in (["parameter", "world"], ["parameter"]):
        print(table.groupby(keys).agg(**statistics).round(2).to_string())


def measure_rankings(_, seed_count):
    """Print each policy's pins in `flood`, and in `flood` with the skills fitted to each of `seed_count` logs."""
    flood = first72.load_scenario("flood")
    scenarios = {"flood": flood}
    for seed in range(FIRST_SEED, FIRST_SEED + seed_count):
        scenarios[f"fit {seed}"] = calibrate_run(first72.simulate(flood, "locked,redundancy=5", seed), flood).scenario
    rows = [
        {"scenario": name, "policy": policy, **first72.simulate(scenario, policy, seed).summary}
        for name, scenario in scenarios.items()
        for policy in POLICIES
        for seed in range(RANKING_RUNS)
    ]
    print(pd.DataFrame(rows).pivot_table(["answers", "right", "wrong"], "scenario", "policy").round().to_string())


def measure_cpu_time(directory, _):
    """Print the CPU time of a run, its calibration and its diagnostics, writing worlds to `directory`."""
    for scale in (1, 10):
        scenario, start_time = first72.load_scenario(write_world(directory, scale=scale)), process_time()
        answers, run_end = first72.simulate(scenario, "locked").answers, process_time()
        fit, fit_end = first72.calibrate(answers), process_time()
        _, curves_end = fit.curves, process_time()
        run_s, fit_s, curves_s = np.diff([start_time, run_end, fit_end, curves_end])
        print(f"{len(answers):,} answers: run {run_s:.2f} s, fit {fit_s:.2f} s, simulations {curves_s:.2f} s")


def main(seed_count=3, *names):
    benchmarks = {"skills": measure_skill_recovery, "rankings": measure_rankings, "costs": measure_cpu_time}
    with tempfile.TemporaryDirectory() as directory:
        for name, measure in benchmarks.items():
            if name in names or not names:
                measure(Path(directory), int(seed_count))


if __name__ == "__main__":
    main(*sys.argv[1:])
