#!/usr/bin/env python3
"""Validates the planner's results on held-out seeds: `cost`, `plan`, `shifts` or `team`."""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import plain_simpy
from scipy.stats import qmc
from world import write_world

import first72
from first72.studies.runs.diagnosis import simulate_counts
from first72.studies.runs.policies import LabelledPolicy
from first72.studies.runs.ranges import scale_to_ranges
from first72.studies.shifts.request import ShiftRequest
from first72.studies.shifts.roster import build_roster, build_roster_scenario
from first72.studies.shifts.team import read_team
from first72.studies.shifts.team_roster import build_problem, name_shifts, solve_even_shifts

SMALL_EARTHQUAKE = {"photos.count": 2000, "crowd.size": 200}
# scenario, overrides, policy, pins, hour, precision
PLANS = [
    ("flood", {}, "adaptive", 400, 48, None),
    ("team", {}, "adaptive", 200, 48, None),
    ("team", {}, "adaptive", 100, 48, None),
    ("hurricane", {}, "adaptive", 100, 24, None),
    ("earthquake", {}, "adaptive", 1000, 24, 0.95),
    ("earthquake", SMALL_EARTHQUAKE, "locked", 60, 24, 0.4),
    ("flood", {}, "locked", 150, 24, 0.4),
    ("hurricane", {}, "early-stop", 200, 48, 0.9),
]


def measure_cost(options: argparse.Namespace) -> None:
    """Print the CPU time of the `plan` command, in runs of plain_simpy.py on the benchmark world."""
    first72.simulate(first72.load_scenario("flood", {"crowd.size": 20}))  # compiles
    with tempfile.TemporaryDirectory() as directory:
        world = write_world(Path(directory, "world")).parent
        plain = [plain_simpy.simulate(world)["cpu_seconds"] for _ in range(3)]
        arguments = ["plan", "flood", "--pins", "400", "--by", "48", "--seed", str(options.seed), "--json"]
        output = subprocess.check_output([sys.executable, "-m", "first72", *arguments, "--out", f"{directory}/plan"])
        plain += [plain_simpy.simulate(world)["cpu_seconds"] for _ in range(3)]
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    print(f"{json.loads(output)['finding']}\n{seconds:.1f} CPU s: {seconds / np.median(plain):.0f} runs of plain SimPy")


def validate_plans(options: argparse.Namespace) -> None:
    """Print the success rates of each planned crowd, one 20 % smaller, and the crowd for the uncertain ranges."""
    for name, overrides, policy, pins, hour, precision in (PLANS[case] for case in options.cases):
        scenario, start_time = first72.load_scenario(name, overrides), time.process_time()
        answer = first72.plan(scenario, pins, hour, policy, precision, seed=options.seed, jobs=1).best
        print(
            f"{name}, {answer.run_as}, {pins} by hour {hour}: {time.process_time() - start_time:.0f} CPU s", flush=True
        )
        positions = qmc.LatinHypercube(len(scenario.uncertain), seed=options.seed).random(options.runs)
        draws, nominal = scale_to_ranges(scenario.uncertain, positions).to_dict("records"), [{}] * options.runs
        checks = {
            f"answer (limit: {answer.limit})": (answer.size, nominal),
            "a fifth fewer": (round(0.8 * answer.size), nominal),
            f"if unsure (claimed: {answer.chance_if_unsure:.0%})": (answer.size_if_unsure, draws),
        }
        for label, (size, changes) in checks.items():
            worlds = (scenario.with_overrides(world_overrides | {"crowd.size": size}) for world_overrides in changes)
            seeded_worlds = enumerate(worlds, options.seed)
            right = [simulate_counts(hour, world, answer.run_as, seed)["right"] for seed, world in seeded_worlds]
            print(f"  {label}: {size} people, {np.mean(np.array(right) >= pins):.1%}", flush=True)


def validate_shifts(options: argparse.Namespace) -> None:
    """Print the fresh share of the planned shifts, and of constant staffing with the hours divided by 0.8."""
    start_time = time.process_time()
    answer = first72.shifts("earthquake", 0.6, seed=options.seed, jobs=1)
    print(f"{answer.finding}\n{time.process_time() - start_time:.0f} CPU s", flush=True)
    edges = np.append(answer.sheet["start_hour"], answer.scenario.hours)
    people_per_shift = int(answer.person_hours / 0.8 / answer.scenario.hours)
    with tempfile.TemporaryDirectory() as directory:
        flat = build_roster_scenario(
            answer.scenario,
            build_roster(answer.scenario, edges, np.full(len(edges) - 1, people_per_shift)),
            Path(directory, "flat.csv"),
        )
        for label, scenario in {
            "the sheet": answer.save(directory),
            f"{people_per_shift} on every shift": flat,
        }.items():
            summaries = (first72.simulate(scenario, seed=seed).summary for seed in range(options.runs))
            shares = np.array([summary["fresh"] / summary["placeable"] for summary in summaries])
            print(f"  {label}: a mean share of {shares.mean():.1%}, met in {np.mean(shares >= 0.6):.0%}", flush=True)


def validate_team(options: argparse.Namespace) -> None:
    """Print the fresh pins of the tutorial's roster, of even shifts, and of the scenario's own equal teams."""
    tutorial = (Path(__file__).parents[1] / "docs/tutorial.md").read_text(encoding="utf-8")
    scenario = first72.load_scenario("team")
    with tempfile.TemporaryDirectory() as directory:
        team_file = Path(directory, "team.csv")
        team_file.write_text(tutorial.split('title="team.csv"\n')[1].split("```")[0], encoding="utf-8")
        start_time = time.process_time()
        answer = first72.shifts(scenario, team=team_file, max_hours=12, rest_hours=8, jobs=1)
        print(f"{answer.finding}\n{time.process_time() - start_time:.0f} CPU s", flush=True)
        team = read_team(team_file, scenario)
        problem = build_problem(ShiftRequest(scenario, LabelledPolicy("adaptive", "adaptive"), 4, [], 0), team, 12, 8)
        even = name_shifts(solve_even_shifts(problem, problem.solve()), team)
        for label, roster_scenario in {
            "the roster": first72.load_scenario(answer.save(Path(directory, "sheet"))),
            "even shifts, within availability": build_roster_scenario(scenario, even, Path(directory, "even.csv")),
            "six equal teams, ignoring availability": scenario,
        }.items():
            seeds = range(options.seed, options.seed + options.runs)
            runs = pd.DataFrame([first72.simulate(roster_scenario, seed=seed).summary for seed in seeds])
            print(
                f"  {label}: {runs['fresh'].mean():.0f} ± {runs['fresh'].sem():.0f} fresh pins at "
                f"{runs['precision'].mean():.3f}, in {runs['volunteer_hours'].mean():.0f} hours",
                flush=True,
            )


if __name__ == "__main__":
    parser, benchmarks = (
        argparse.ArgumentParser(description=__doc__),
        {"cost": measure_cost, "plan": validate_plans, "shifts": validate_shifts, "team": validate_team},
    )
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--cases", type=int, nargs="+", default=range(len(PLANS)), help="rows of PLANS")
    parser.add_argument("--runs", type=int, default=200, help="new seeds for each check")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    benchmarks[arguments.benchmark](arguments)
