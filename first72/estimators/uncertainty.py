"""The posterior uncertainty of a location, for the baseline estimators.

A click's variance is its volunteer's variance times a per-photo factor. The factor has a scaled inverse chi-squared
prior fitted on all photos, so the error follows Student's t and widens with the residuals. An offset shared by all
clicks is added. These are equations (11) and (12) in docs/background/estimators.md.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from first72.compiled import inner_kernel, kernel
from first72.geo import EARTH_RADIUS_KM, Floats, Ints

MIN_SIGMA = 1e-60  # represents zero, in any unit
REVIEW_THRESHOLD = 0.9
_MAX_FIT_PHOTOS = 3000  # sufficient for two parameters
_SQUARED_RADIUS90 = (1.6448536269514722**2, 2 * math.log(10))  # of a standard normal on a line and on a plane
_ONE_SIDED_RATIO = 1.2816 / 1.6449  # a normal's one-sided 90 % bound, over its two-sided one
_WEIBULL_SHAPE_EXPONENT = 1.086  # a Weibull's shape is about its inverse coefficient of variation to this power

# The shared offset before any photo is known. See benchmarks/real_crowds.py.
OFFSET_RATIO, OFFSET_DEGREES = 0.8, 1.5  # measured: its scale in median sigmas, and its degrees of freedom
OFFSET_PRIOR_STD = (0.5, 0.8)  # measured: of the logarithms of those two, between crowds and estimators
ZERO_OFFSET_PROBABILITY = 0.05  # assumed
# Ratios are 8 % apart, because a few hundred known photos concentrate the posterior on one of them.
_OFFSET_GRID = np.array([(ratio, nu) for ratio in np.geomspace(0.05, 8, 64) for nu in np.geomspace(0.2, 30, 10)])
_MIN_DEGREES_OF_FREEDOM = 0.6  # Wallace's approximation needs more than a half

# For each photo: the weighted mean, the sum of weights, the number of clicks, and the weighted squared residuals.
WeightedMeans = tuple[Floats, Floats, Ints, Floats]


class Scatter(NamedTuple):
    """The scaled inverse chi-squared prior on a photo's variance factor."""

    scale: float = 1.0
    degrees: float = 4.0
    unknown_sigma: float = 0.0  # for a volunteer without one; 0 means the radius asked about
    sigma: Floats | None = None  # the sigmas that the factor multiplies, if not the estimator's

    @classmethod
    def from_extent(cls, points: Floats) -> Scatter:
        """Return the default prior, with the spread of all `points` as sigma, for when no photo has two clicks."""
        spread = float(np.sqrt((points - points[0]).var(axis=0).mean())) if len(points) else 0.0
        return cls(unknown_sigma=spread)

    @classmethod
    def from_residuals(cls, residual_ss: Floats, dof: Ints) -> Scatter:
        """Fit the prior to each photo's weighted `residual_ss` and its degrees of freedom `dof`."""
        photos = np.flatnonzero((dof > 0) & (residual_ss > 0))
        if len(photos) > _MAX_FIT_PHOTOS:
            photos = photos[sample_by_value(np.log(residual_ss[photos]), _MAX_FIT_PHOTOS / len(photos))]
        return cls(*_fit_variance_prior(residual_ss[photos], dof[photos].astype(float))) if len(photos) else cls()


def sample_by_value(values: np.ndarray, share: float) -> NDArray[np.bool_]:
    """Return a mask of about `share` of `values`, chosen by a hash of each value, independent of ids and order."""
    scaled = (values - values.min()) * (1000.618 / (np.ptp(values) or 1))
    return scaled - np.floor(scaled) < share


class Offset(NamedTuple):
    """The error shared by all clicks on a photo. `variance` and `degrees` are scalars, or arrays of candidates."""

    variance: Any  # like a click's, it is multiplied by the photo's factor
    degrees: Any
    rounding: float  # the variance from coordinates with few decimals

    @classmethod
    def from_prior(cls, sigma: float, rounding: float) -> Offset:
        """Return the default offset for the median `sigma` and the quantisation variance `rounding`."""
        return cls(float(sigma * OFFSET_RATIO) ** 2, OFFSET_DEGREES, float(rounding))

    @classmethod
    def from_known_photos(
        cls, sigma: float, rounding: float, errors: Floats, means: WeightedMeans, scatter: Scatter
    ) -> Offset:
        """Return the posterior geometric mean of the offset, given known photos' `errors` and `means`."""
        _, weights, clicks, residual_ss = (column[:, None] for column in means)
        dimensions, log_grid = min(errors.shape[1], 2), np.log(_OFFSET_GRID)
        prior = np.exp(
            -0.5 * (((log_grid - np.log([OFFSET_RATIO, OFFSET_DEGREES])) / OFFSET_PRIOR_STD) ** 2).sum(axis=1)
        )
        candidates = np.vstack([_OFFSET_GRID, (0.01, _OFFSET_GRID[-1, 1])])
        prior = np.append(prior / prior.sum(), ZERO_OFFSET_PROBABILITY) + 1e-300
        offsets = Offset((sigma * candidates[:, 0]) ** 2, candidates[:, 1], rounding)
        scaled_variance, dof = _compute_t_parameters(
            weights, clicks, residual_ss, dimensions, scatter.scale, scatter.degrees, offsets
        )
        log_likelihoods = -dimensions / 2 * np.log(scaled_variance) - (dof + dimensions) / 2 * np.log1p(
            (errors**2).sum(axis=1)[:, None] / scaled_variance
        )
        # The ratio of gamma functions: exact on a plane, and to 2 % on a line.
        log_likelihoods += np.log(dof) if dimensions == 2 else np.log(dof / np.sqrt(dof + 0.6))
        posterior = np.log(prior) + log_likelihoods.sum(axis=0)
        ratio, degrees = np.exp(np.average(np.log(candidates), axis=0, weights=np.exp(posterior - posterior.max())))
        return cls(float(sigma * ratio) ** 2, float(degrees), float(rounding))


def _compute_t_parameters(
    weight: Any, clicks: Any, residual_ss: Any, dimensions: int, scale: float, degrees: float, offset: Offset
) -> tuple[Any, Any]:
    """Return (squared scale × degrees of freedom, degrees of freedom) of a photo's t error; broadcasts arrays."""
    residual_dof = degrees + dimensions * (clicks - 1)
    variance = 1 / weight + offset.variance
    dof = np.maximum(1 / (1 / residual_dof + offset.variance / variance / offset.degrees), _MIN_DEGREES_OF_FREEDOM)
    return dof * (variance * (degrees * scale + residual_ss) / residual_dof + offset.rounding), dof


_compute_scalar_t_parameters = inner_kernel(_compute_t_parameters)


@kernel
def _fit_variance_prior(residual_ss: Floats, dof: Floats) -> tuple[float, float]:
    """Return the maximum-likelihood (scale, degrees) for `residual_ss` and `dof`, by a grid over degrees."""
    total = dof.sum()
    scale = residual_ss.sum() / total
    best, best_log_likelihood = (scale, 1.0), -np.inf
    for degrees in (64.0, 24.0, 12.0, 6.0, 4.0, 3.0, 2.0, 1.4, 1.0):
        for _ in range(20):
            weighted_ss = 0.0
            for i in range(len(residual_ss)):
                weighted_ss += (degrees + dof[i]) * residual_ss[i] / (degrees * scale + residual_ss[i])
            scale *= weighted_ss / total
        log_likelihood = -total / 2 * math.log(degrees * scale) - len(residual_ss) * math.lgamma(degrees / 2)
        for i in range(len(residual_ss)):
            half = (degrees + dof[i]) / 2
            log_likelihood += math.lgamma(half) - half * math.log1p(residual_ss[i] / (degrees * scale))
        if log_likelihood < best_log_likelihood:
            break
        # The prior's degrees of freedom cannot exceed those of the residuals that it is fitted to.
        best, best_log_likelihood = (scale, min(degrees, total)), log_likelihood
    return best


def impute_sigmas(sigmas: Floats, scatter: Scatter, radius: float) -> Floats:
    """Return `sigmas` clipped to `MIN_SIGMA`, with NaN replaced by `scatter.unknown_sigma` or else `radius`."""
    if sigmas.min(initial=np.inf) >= MIN_SIGMA:
        return sigmas
    return np.maximum(np.where(np.isnan(sigmas), scatter.unknown_sigma or radius, sigmas), MIN_SIGMA)


@kernel
def compute_weighted_means(photo: Ints, points: Floats, sigmas: Floats, n_photos: int) -> WeightedMeans:
    """Return the `WeightedMeans` of `points` by `photo`; West's update gives identical clicks a zero residual."""
    means = np.zeros((n_photos, points.shape[1]))
    weights, clicks, residual_ss = np.zeros(n_photos), np.zeros(n_photos, np.int64), np.zeros(n_photos)
    for row in range(len(photo)):
        photo_index, weight = photo[row], 1 / (sigmas[row] * sigmas[row])
        if weight == 0:
            continue
        previous_weight = weights[photo_index]
        weights[photo_index] += weight
        clicks[photo_index] += 1
        share = weight / weights[photo_index] if previous_weight else 1.0
        for axis in range(points.shape[1]):
            step = points[row, axis] - means[photo_index, axis]
            means[photo_index, axis] += share * step
            residual_ss[photo_index] += previous_weight * share * step * step
    return means, weights, clicks, residual_ss


@inner_kernel
def _compute_t_coverage(scaled_variance: float, dof: float, dimensions: int, radius: float) -> tuple[float, float]:
    """Return a t error's 90 % radius and probability within `radius`; on a line, by Wallace's approximation."""
    effective_dof = dof + dimensions / 2 - 1
    half_squared = effective_dof * math.log1p(radius * radius / scaled_variance) / 2
    probability = math.erf(math.sqrt(half_squared)) if dimensions == 1 else -math.expm1(-half_squared)
    return math.sqrt(scaled_variance * math.expm1(_SQUARED_RADIUS90[dimensions - 1] / effective_dof)), probability


@inner_kernel
def _correct_for_bias(probability: float, noncentrality: float) -> float:
    """Return the `probability` of a disc on the plane, lowered for a bias of `noncentrality` squared scales.

    Treated as variance, a bias puts too much mass at the centre. The squared error is therefore taken as Weibull, with
    the coefficient of variation of the noncentral chi-squared distribution.
    """
    shape = ((1 + noncentrality / 2) / math.sqrt(1 + noncentrality)) ** _WEIBULL_SHAPE_EXPONENT
    return min(probability, -math.expm1(-((-math.log1p(-probability) * math.gamma(1 + 1 / shape)) ** shape)))


@kernel
def compute_uncertainty(
    points: Floats,
    means: Floats,
    weights: Floats,
    clicks: Ints,
    residual_ss: Floats,
    scale: float,
    degrees: float,
    offset: Offset,
    radius: float,
) -> tuple[Floats, Floats, Floats, NDArray[np.bool_]]:
    """Return (`points`, projected to the surface on the globe; radius90; probability within `radius`; review)."""
    n_photos, axis_count = points.shape
    dimensions = min(axis_count, 2)
    locations, review = np.full((n_photos, axis_count), np.nan), np.ones(n_photos, np.bool_)
    radius90, p_within = np.full(n_photos, np.nan), np.full(n_photos, np.nan)
    for photo in range(n_photos):
        if clicks[photo] == 0:
            continue
        squared_bias = squared_norm = 0.0
        for axis in range(axis_count):
            squared_bias += (points[photo, axis] - means[photo, axis]) ** 2
            squared_norm += points[photo, axis] ** 2
        surface_scale = EARTH_RADIUS_KM / math.sqrt(squared_norm) if axis_count == 3 and squared_norm > 0 else 1.0
        for axis in range(axis_count):
            locations[photo, axis] = points[photo, axis] * surface_scale
        scaled_variance, dof = _compute_scalar_t_parameters(
            weights[photo], clicks[photo], residual_ss[photo], dimensions, scale, degrees, offset
        )
        # The distance from the weighted mean is treated as added variance if small, and as a bias if large.
        total_variance = scaled_variance + dof * squared_bias / dimensions
        radius90[photo], p_within[photo] = _compute_t_coverage(total_variance, dof, dimensions, radius)
        if dimensions == 2 and p_within[photo] < REVIEW_THRESHOLD:
            p_within[photo] = _correct_for_bias(p_within[photo], dof * squared_bias / scaled_variance)
        if dof * squared_bias > scaled_variance:
            shift = math.sqrt(squared_bias)
            margin, probability = _compute_t_coverage(
                scaled_variance * _ONE_SIDED_RATIO**2, dof, dimensions, max(radius - shift, 0.0)
            )
            radius90[photo], p_within[photo] = min(radius90[photo], shift + margin), max(p_within[photo], probability)
        if axis_count == 3:
            radius90[photo] = min(radius90[photo], math.pi * EARTH_RADIUS_KM)
        review[photo] = clicks[photo] < 2 or p_within[photo] < REVIEW_THRESHOLD
    return locations, radius90, p_within, review
