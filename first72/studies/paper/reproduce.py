"""The paper's three figures, as tidy tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from first72 import limits
from first72.errors import InputError, make_unknown_name_error
from first72.streams import create_rng
from first72.studies.paper.experiment import PAPER_SIZES, experiment
from first72.studies.paper.population import tabulate_sigmas
from first72.studies.runs.progress import track_progress

TARGET_ERROR = 0.01
MEASURES = ("error", "sigma_error", "max_load")
_CELL_COLUMNS = ["dimensions", "method", "photos", "redundancy"]


class FigureDesign(NamedTuple):
    title: str
    model: str
    methods: dict[str, str]  # policy texts by display name
    photos: tuple[int, ...] = (10_000,)
    redundancies: tuple[int, ...] = ()  # the paper's own if empty


def _list_random_methods(*estimators: str) -> dict[str, str]:
    """Return the random policy with each of `estimators`, by display name."""
    return {name: f"random,estimator={name}" for name in estimators}


def _list_greedy_methods(policy: str, *levels: float) -> dict[str, str]:
    """Return `policy` at each greediness in `levels`, by display name."""
    return {f"{policy} {level:g}": f"{policy},greediness={level:g}" for level in levels}


_CONSTANT_SIGMA_METHODS = _list_random_methods("mean", "direct", "conservative", "iterative", "conservative2")
_EXTRA_METHODS = {**_list_random_methods("robust"), "oracle": "oracle", "adaptive": "adaptive,max_load=2"}
FIGURES = {
    "cnm": FigureDesign(
        "Error by number of photos",
        "cnm",
        _CONSTANT_SIGMA_METHODS | _list_greedy_methods("kshot", 1.1, 1.4, 2) | _EXTRA_METHODS,
        photos=(1000, 10_000, 100_000),
    ),
    "budget": FigureDesign(
        "Error by answers per photo",
        "cnm",
        _CONSTANT_SIGMA_METHODS | _list_greedy_methods("kshot", 1.1, 1.4) | _EXTRA_METHODS,
        photos=(2000,),
        redundancies=(2, 3, 4, 5, 7, 12, 24),
    ),
    "gnm": FigureDesign(
        "Error when sigma depends on place",
        "gnm",
        _list_random_methods("mean", "conservative2", "spatial")
        | _list_greedy_methods("kshot", 1.1, 2)
        | _list_greedy_methods("spatial-kshot", 1.1, 2)
        | _EXTRA_METHODS,
    ),
}


@dataclass(frozen=True)
class Reproduction:
    """`runs` has one row per experiment. `curves` has the first population's true and learnt sigmas, for gnm."""

    figure: str
    runs: pd.DataFrame
    curves: pd.DataFrame | None

    @property
    def means(self) -> pd.DataFrame:
        """Each measure's mean over the repetitions, and the standard error of `error`."""
        cells = self.runs.groupby(_CELL_COLUMNS, sort=False)
        return cells[list(MEASURES)].mean().assign(standard_error=cells["error"].sem()).reset_index()

    @property
    def answers_needed(self) -> dict[str, float | None]:
        """The redundancy at which each method's error on the line falls to the target; None if it never does."""
        means = self.means.query("dimensions == 1")
        return {str(method): _interpolate_redundancy(rows) for method, rows in means.groupby("method", sort=False)}


def _interpolate_redundancy(rows: pd.DataFrame) -> float | None:
    """Return the redundancy at which the error in `rows` reaches the target, by log-log interpolation, or None."""
    error, redundancy = np.log(rows["error"].to_numpy()), np.log(rows["redundancy"].to_numpy())
    reached = np.flatnonzero(error <= np.log(TARGET_ERROR))
    if not len(reached):
        return None
    bracket = [reached[0], max(reached[0] - 1, 0)]
    return float(np.exp(np.interp(np.log(TARGET_ERROR), error[bracket], redundancy[bracket])))


def reproduce_figure(
    figure: str, reps: int = 50, seed: int = 0, jobs: int = -1, photos: int | None = None, policies: Sequence[str] = ()
) -> Reproduction:
    """Run `reps` paired repetitions of `figure` from `seed`, on the line and the plane, and return the tables.

    `photos` replaces the paper's numbers of photos. `jobs` is the number of processes, and -1 means one per core.
    `policies` are policy texts to run beside the figure's methods.
    """
    if figure not in FIGURES:
        raise make_unknown_name_error("figure", figure, FIGURES)
    design = FIGURES[figure]
    design = design._replace(methods={policy: policy for policy in policies} | design.methods)
    sizes = design.photos if photos is None else (photos,)
    cells = list(product((1, 2), design.methods, sizes, design.redundancies or PAPER_SIZES[design.model][1:]))
    if not 1 <= reps <= limits.MAX_RUNS // len(cells):
        raise InputError(f"reps must be from 1 to {limits.MAX_RUNS // len(cells):,}, not {reps}.")
    seeds = create_rng(seed, "paper", "repetitions").integers(2**31, size=reps).tolist()
    tasks = (delayed(_run_cell)(design, *cell, seed) for seed in seeds for cell in cells)
    rows = []
    with track_progress(reps * len(cells)) as advance_progress:
        for row in Parallel(jobs, return_as="generator")(tasks):
            rows.append(row)
            advance_progress()
    runs = pd.DataFrame(rows, columns=[*_CELL_COLUMNS, "seed", *MEASURES]).astype(dict.fromkeys(MEASURES, float))
    return Reproduction(
        figure, runs, _tabulate_sigma_curves(design, sizes[0], seeds[0]) if design.model == "gnm" else None
    )


def _run_cell(
    design: FigureDesign, dimensions: int, method: str, photos: int, redundancy: int, seed: int
) -> tuple[Any, ...]:
    """Run one experiment of `design`, and return its parameters followed by its measures."""
    result = experiment(design.model, design.methods[method], photos, None, redundancy, seed, dimensions=dimensions)
    return dimensions, method, photos, redundancy, seed, *(result.summary[measure] for measure in MEASURES)


def _tabulate_sigma_curves(design: FigureDesign, photos: int, seed: int) -> pd.DataFrame:
    """Return the true and estimated sigma curves for the population of `design` with `photos` and `seed`."""
    methods = ("conservative2", "spatial", "spatial-kshot 2", "robust")
    results = {method: experiment(design.model, design.methods[method], photos, seed=seed) for method in methods}
    sources = {"truth": results["spatial"].crowd} | {method: result.profiles for method, result in results.items()}
    x, volunteers = np.linspace(0, 1, 101), PAPER_SIZES[design.model][0]
    grid = {"volunteer": np.tile(np.arange(volunteers), len(x)), "x": np.repeat(x, volunteers)}
    return pd.concat(
        pd.DataFrame({"method": method, **grid, "sigma": tabulate_sigmas(source, volunteers, x[:, None]).ravel()})
        for method, source in sources.items()
    )
