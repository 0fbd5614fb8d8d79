"""`tune`'s choice for `early-stop` against the best of a full grid, chosen in hindsight on the held-out worlds.

The grid's best is partly luck on those worlds, so both choices also run on further worlds that neither has seen.

python benchmarks/tuning.py [--seed 5000] [--searches 3] [--precision 0.95]... [--set KEY=VALUE]... [SCENARIO]
"""

import argparse
from functools import cache
from itertools import product
from pathlib import Path

import pandas as pd

import first72
from first72.scenarios.load import parse_overrides
from first72.studies.runs.arguments import DEFAULT_REPS
from first72.studies.runs.precision import estimate_precision
from first72.studies.runs.seeds import derive_seeds

GRID = [
    f"early-stop,confidence={confidence},max_answers={count}"
    for confidence, count in product((0.5, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.88, 0.9, 0.93, 0.95, 0.99), range(2, 11))
]
FURTHER_WORLD_COUNT = 40


def print_ratios(scenario, precisions, seed, search_count):
    @cache
    def evaluate_policy(policy, is_further):
        seeds = derive_seeds(seed, FURTHER_WORLD_COUNT, "further") if is_further else derive_seeds(seed, DEFAULT_REPS)
        runs = pd.DataFrame(first72.simulate(scenario, policy, world_seed).summary for world_seed in seeds)
        return runs.right.mean(), estimate_precision(runs)

    def format_scores(policy, grid_best, precision):
        texts = []
        for name, is_further in (("held out", False), ("further", True)):
            right, estimate = evaluate_policy(policy, is_further)
            ratio, verdict = right / evaluate_policy(grid_best, is_further)[0], estimate.compute_verdict(precision)
            texts.append(f"{name} {right:.0f} right (ratio {ratio:.3f}) at {estimate.value:.4f}, {verdict.verdict}")
        return "; ".join(texts)

    for precision in precisions:
        feasible = [policy for policy in GRID if evaluate_policy(policy, False)[1].is_at_least(precision)]
        grid_best = max(feasible, key=lambda policy: evaluate_policy(policy, False)[0])
        print(f"{precision}: the grid's {grid_best}: {format_scores(grid_best, grid_best, precision)}", flush=True)
        for search_seed in range(seed, seed + search_count):
            tuning = first72.tune(scenario, "early-stop", precision=precision, seed=search_seed, jobs=1)
            best, run_share = (
                tuning.best["early-stop"],
                (len(tuning.trials) + len(tuning.runs)) / len(GRID) / DEFAULT_REPS,
            )
            print(
                f"  {best}, from {run_share:.0%} of the runs: {format_scores(best, grid_best, precision)}", flush=True
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", nargs="?", default=Path(__file__).with_name("team.toml"))
    parser.add_argument("--seed", type=int, default=5000)
    parser.add_argument("--searches", type=int, default=3)
    parser.add_argument("--precision", type=float, action="append")
    parser.add_argument("--set", action="append")
    options = parser.parse_args()
    base_scenario = first72.load_scenario(options.scenario, parse_overrides(options.set))
    print_ratios(base_scenario, options.precision or [0.95], options.seed, options.searches)
