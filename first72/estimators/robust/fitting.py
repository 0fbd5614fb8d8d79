"""The M-step: population parameters, which are the priors of each volunteer and photo."""

from math import exp, expm1, log
from typing import Any

import numpy as np

from first72.compiled import kernel
from first72.estimators.robust import constants as c
from first72.estimators.robust import maps
from first72.estimators.robust.constants import GRID
from first72.estimators.robust.guesses import apply_guess
from first72.estimators.robust.mixture import (
    allocate_mixture,
    compute_distance2,
    compute_log_outlier_share,
    compute_mixture,
)
from first72.estimators.robust.posterior import compute_posterior
from first72.estimators.robust.records import BLUNDER_MAP, NO_ROW, PHOTO_MAP, SIGMA_COUNT, TRUTH, UNPLACED, as_int
from first72.estimators.robust.skills import gather_clicks
from first72.geo import Floats, Ints

PHOTO_STATISTICS = np.dtype(
    [
        ("clicks", "f8"),
        ("unplaced", "f8"),
        ("placeable_log_likelihood", "f8"),
        ("misleading_ratio", "f8"),
        ("scores", "f8", 3),
    ]
)
_SHARE_GRID = np.geomspace(1e-3, 0.95, 30)


def fit_mixing_weights(likelihoods: Floats, counts: Floats | float, weights: Floats, prior: Floats) -> Floats:
    """Return mixing weights by EM from `weights`, given rows of `likelihoods` and the pseudo-counts `prior`."""
    for _ in range(c.EM_STEPS):
        weights = weights * ((counts / (likelihoods @ weights + 1e-300)) @ likelihoods) + prior
        weights /= weights.sum()
    return weights


def exponentiate_rows(log_likelihoods: Floats) -> Floats:
    """Return exp(`log_likelihoods`), with each row scaled to a maximum of 1."""
    return np.exp(log_likelihoods - log_likelihoods.max(axis=1, keepdims=True))


def fit_sigmas(log_likelihoods: Floats, mean: float, variance: float, prior_mean: float) -> tuple[float, float]:
    """Return the population's (mean, variance) of log sigma, by EM on the volunteers' `log_likelihoods`."""
    likelihoods, count = exponentiate_rows(log_likelihoods[:, :SIGMA_COUNT]), len(log_likelihoods)
    for _ in range(c.EM_STEPS if count else 0):
        prior = np.exp((GRID - mean) ** 2 / (-2 * variance))
        counts = prior * ((1 / (likelihoods @ prior + 1e-300)) @ likelihoods)
        mean = float(counts @ GRID + prior_mean) / (count + 1)
        squares = float(counts @ (GRID - mean) ** 2)
        variance = (squares + c.PRIOR_VOLUNTEERS * c.SIGMA_VARIANCE) / (count + c.PRIOR_VOLUNTEERS)
    return mean, variance


def fit_maps(
    clicks: np.ndarray, photos: np.ndarray, sample: Ints, volunteers: np.ndarray, crowd_array: np.ndarray
) -> None:
    """Fit both maps in `crowd_array` to the photos in `sample`, weighting levels by leave-one-out likelihood."""
    crowd, photos["weight"] = crowd_array[0], 0
    maps.select_points(clicks, photos, sample, volunteers, crowd_array)
    points, crowd["map_points"] = photos[sample], len(sample)
    min_cell_size = c.MIN_CELL_SIGMAS * np.exp(crowd["log_sigma"])
    depth = min(int(np.log2(crowd["area"] ** (1 / crowd["dimensions"]) / min_cell_size)), c.MAP_LEVELS)
    for map_index in (PHOTO_MAP, BLUNDER_MAP):
        order = points["cell"][:, map_index].argsort()
        weights, crowd["map_depth"][map_index] = points["weight"][order, map_index], depth
        crowd["map_cells"][map_index, : len(sample)] = points["cell"][order, map_index]
        crowd["map_sums"][map_index, 1 : len(sample) + 1] = weights.cumsum()
        prior, level_weights = np.zeros(depth + 2), np.ones(depth + 2)
        prior[0] = c.PRIOR_UNIFORM
        if map_index == BLUNDER_MAP:  # Blunders are too rare to fit more than hotspots.
            level_weights[1 : -1 - c.HOTSPOT_LEVELS], prior[[0, -1]] = 0, c.PRIOR_BLUNDERS
        level_weights = fit_mixing_weights(
            maps.compute_leave_one_out_densities(points[order], map_index, crowd_array), weights, level_weights, prior
        )
        level_weights[1:][level_weights[1:] < c.MIN_LEVEL_WEIGHT] = 0
        level_weights /= level_weights.sum()
        crowd["level_weights"][map_index, : depth + 1] = level_weights[:-1]
        crowd["map_depth"][map_index] = level_weights[:-1].nonzero()[0][-1]
    crowd["photo_map_share"] = level_weights[-1]


@kernel
def compute_neighbor_distances(
    clicks: np.ndarray, photos: np.ndarray, volunteers: np.ndarray, is_excluded: np.ndarray
) -> Floats:
    """Return two rows for a few clicks of each of `photos`: the minimum squared distance, and the minimum nonzero.

    `is_excluded` flags the `volunteers` whose clicks are skipped.
    """
    squared_distances = np.full((2, len(photos) * c.INITIAL_SIGMA_CLICKS), np.inf)
    rows = np.empty(c.INITIAL_SIGMA_CLICKS, np.int64)
    for photo_index in range(len(photos)):
        row = photos[photo_index].last_row
        rows[0] = photos[photo_index].truth
        count = int(photos[photo_index].truth != NO_ROW)
        while row != NO_ROW and count < c.INITIAL_SIGMA_CLICKS:
            is_included = clicks[row].kind != UNPLACED and not is_excluded[clicks[row].volunteer]
            rows[count], count, row = row, count + is_included, clicks[row].previous_row
        for n in range(count):
            click, slot = clicks[rows[n]], photo_index * c.INITIAL_SIGMA_CLICKS + n
            rounding = 0.0 if click.kind == TRUTH else volunteers[click.volunteer].rounding
            for other in range(count):
                distance2 = compute_distance2(click, clicks[rows[other]]) + 4 * rounding if other != n else np.inf
                squared_distances[0, slot], squared_distances[1, slot] = (
                    min(squared_distances[0, slot], distance2),
                    min(squared_distances[1, slot], distance2 or np.inf),
                )
    return squared_distances


def estimate_initial_sigma(squared_distances: Floats) -> float | None:
    """Return a sigma from the 0.4 quantile of `squared_distances`, or None if no two clicks on a photo differ."""
    min_distance2 = np.sort(squared_distances[0, squared_distances[0] < np.inf])
    min_nonzero = squared_distances[1].min(initial=np.inf)
    if min_nonzero == np.inf:
        return None
    # If most agreeing clicks are identical, as from a gazetteer, any nonzero distance is a disagreement.
    return float(np.sqrt(min_distance2[len(min_distance2) * 2 // 5]) or np.sqrt(min_nonzero) / 100)


@kernel
def compute_photo_statistics(
    clicks: np.ndarray, photos: np.ndarray, volunteers: np.ndarray, crowd_array: np.ndarray
) -> np.ndarray:
    """Return `PHOTO_STATISTICS` for each of `photos`; `scores` is the gradient of its log likelihood."""
    statistics, mixture, crowd = np.zeros(len(photos), PHOTO_STATISTICS), allocate_mixture(), crowd_array[0]
    for photo_index in range(len(photos)):
        rows, unplaced = gather_clicks(clicks, photos[photo_index], as_int(c.MAX_FIT_CLICKS), volunteers, crowd)
        posterior = compute_posterior(clicks, rows, unplaced, crowd.misleading_share, crowd)
        photo, record = statistics[photo_index], photos[photo_index]
        photo.clicks, photo.unplaced, photo.misleading_ratio = len(rows), unplaced, posterior.misleading_ratio
        photo.placeable_log_likelihood = posterior.log_likelihood
        if record.hit_rate > 0 and len(posterior.mixture):
            # A policy stops when the guess agrees, so the clicks alone would overstate disagreement.
            guess, densities = clicks[record.guess], np.empty(len(c.GUESS_SCALES) + 1)
            background = maps.compute_photo_density(guess, record, crowd)
            photo.placeable_log_likelihood = apply_guess(
                posterior, guess, background, record, crowd, densities
            ).log_likelihood
            ordinary = compute_posterior(clicks, rows, unplaced, 0.0, crowd)
            log_ratio = (
                photo.placeable_log_likelihood
                - apply_guess(ordinary, guess, background, record, crowd, densities).log_likelihood
            )
            photo.misleading_ratio = max(1 + expm1(min(log_ratio, 300.0)) / crowd.misleading_share, 0.0)
        for row in rows:
            photo.placeable_log_likelihood += compute_log_outlier_share(clicks[row])
        base_log_likelihood = 0.0
        for n in range(4 if len(rows) > 1 else 0):
            perturbation = (
                c.FINITE_DIFFERENCE_STEP * (n == 1),
                c.FINITE_DIFFERENCE_STEP * (n == 2),
                c.FINITE_DIFFERENCE_STEP * (n == 3),
                c.NODE_LIMITS[0],
            )
            log_likelihood = compute_mixture(clicks, rows, crowd, perturbation, mixture)[2]
            if n:
                photo.scores[n - 1] = (
                    (log_likelihood - base_log_likelihood)
                    / c.FINITE_DIFFERENCE_STEP
                    * (1 - posterior.placeless - posterior.split)
                )
            else:
                base_log_likelihood = log_likelihood
    return statistics


def fit_scales(scores: Floats, crowd: Any) -> float:
    """Take a scoring step on `crowd`'s difficulty and tail variances from `scores`; return the shift of log sigma."""
    current = np.array([0, crowd["difficulty_variance"], crowd["tail_variance"]])
    information = scores.T @ scores + np.diag(c.PRIOR_INFORMATION)
    gradient = scores.sum(axis=0) + c.FINITE_DIFFERENCE_STEP / 2 * (scores**2).sum(
        axis=0
    )  # Corrects the forward difference's bias.
    gradient -= c.PRIOR_INFORMATION * (current - (0, c.DIFFICULTY_VARIANCE, c.TAIL_VARIANCE))
    gradient[2] -= c.TAIL_PENALTY * len(scores) * max(1 - current[2] / (2 * c.TAIL_VARIANCE), 0)  # light tails only
    step = np.linalg.solve(information, gradient)
    if current[2] + step[2] < 0:  # Project onto tail_variance >= 0.
        step[2] = -current[2]
        step[:2] = np.linalg.solve(information[:2, :2], gradient[:2] - information[:2, 2] * step[2])
    step /= max(1, np.abs(step).max() / c.MAX_SCORING_STEP)
    crowd["difficulty_variance"], crowd["tail_variance"] = np.maximum(current + step, 0)[1:]
    convolution = np.exp((GRID - GRID[:, None]) ** 2 / (-2 * crowd["tail_variance"] - 1e-9))
    crowd["tail_convolution"] = convolution / convolution.sum(axis=0)
    return float(step[0])


def fit_misleading(ratios: Floats) -> float:
    """Return the posterior mean share of misleading photos, given each photo's likelihood ratio in `ratios`."""
    misleading = c.PRIOR_MISLEADING * c.MISLEADING_SHARE
    log_likelihoods = np.log1p(np.outer(ratios - 1, _SHARE_GRID)).sum(axis=0)
    log_likelihoods += misleading * np.log(_SHARE_GRID) + (c.PRIOR_MISLEADING - misleading - 1) * np.log1p(-_SHARE_GRID)
    return float(np.average(_SHARE_GRID, weights=np.exp(log_likelihoods - log_likelihoods.max())))


@kernel
def fit_placeless(photo_statistics: Any) -> tuple[float, float, float]:
    """Return the parameters of equation (7), ordered as `PLACELESS_PRIOR`, by EM on `photo_statistics`."""
    rate = (photo_statistics.unplaced.sum() + 1) / (photo_statistics.unplaced.sum() + photo_statistics.clicks.sum() + 2)
    share, if_placeable, if_placeless = c.PLACELESS_PRIOR[0], rate / 2, min(5 * rate, c.PLACELESS_PRIOR[2])
    for _ in range(2 * c.EM_STEPS):
        successes, trials = np.zeros(3), np.zeros(3)
        log_odds, per_unplaced = log(share / (1 - share)), log(if_placeless / if_placeable)
        per_click = log((1 - if_placeless) / (1 - if_placeable))
        for photo in photo_statistics:
            placeless = 1 / (
                1
                + exp(
                    photo.placeable_log_likelihood - log_odds - photo.unplaced * per_unplaced - photo.clicks * per_click
                )
            )
            for n, weight in ((1, 1 - placeless), (2, placeless)):
                successes[n] += weight * photo.unplaced
                trials[n] += weight * (photo.unplaced + photo.clicks)
            successes[0], trials[0] = successes[0] + placeless, trials[0] + 1
        for n in range(3):
            successes[n] = (successes[n] + c.PRIOR_PLACELESS * c.PLACELESS_PRIOR[n]) / (trials[n] + c.PRIOR_PLACELESS)
        share, if_placeable, if_placeless = successes[0], successes[1], successes[2]
    return share, if_placeable, if_placeless
