"""Samples the posterior of the simulator's model of click errors, by Markov chain Monte Carlo.

An inlier is a position, plus the photo's shared offset, plus Student's t noise with the volunteer's sigma. The photo's
difficulty scales the offset and the noise, and a home area divides both. A photo may have a *latent position*. For an
unknown photo that is its true position, without which it is unplaceable. For a known photo it is a decoy.

All parameters are sampled jointly, because they explain the same scatter: fitted one by one, heavy tails absorb a part
of the difficulty, and home areas a part of the offset.
"""

from math import lgamma, log, pi

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from first72.estimators.population import Population
from first72.geo import Floats
from first72.studies.calibrate.click_sample import ClickSample
from first72.studies.calibrate.homes import HomeAreaSampler
from first72.studies.calibrate.mcmc import compute_log_prior, compute_relative_weights, sample_categorical, sample_scale

SWEEP_COUNT, BURN_IN_SWEEPS = 150, 50
DIFFICULTIES = np.exp(np.linspace(-3.5, 3.5, 29))
SPREAD_BOUNDS, DEGREES_BOUNDS = (0.05, 3.0), (1.0, 200.0)
OFFSET_BOUNDS, DECOY_BOUNDS = (0.02, 20.0), (5.0, 1e5)  # per axis, in sigmas; a nearer decoy counts as an offset
# Prior medians, as in the built-in scenarios. The first three are the medians of three public sets of clicks by people.
OFFSET_SIGMAS, MISLEADING_SHARE, MISLED_SHARE, DECOY_SIGMAS, TAIL_DEGREES = 0.7, 0.03, 0.8, 15.0, 10.0
PRIOR_SPREAD, TAIL_PRIOR_SPREAD = 0.7, 2.0  # assumed: of the logs of both distances, and of the degrees of freedom
PRIOR_PHOTOS, PRIOR_CLICKS = 30, 10  # assumed: the pseudo-counts of the misleading and the misled share


def sample_error_model(clicks: ClickSample, population: Population) -> pd.DataFrame:
    """Return posterior draws for `clicks`, one per row, from a chain that starts at the consensus's `population`."""
    chain = _ErrorModelChain(clicks, population)
    return pd.DataFrame([chain.run_sweep() for _ in range(SWEEP_COUNT)][BURN_IN_SWEEPS:])


def compute_cannot_place_rate(population: Population) -> float:
    """Return the rate of "cannot place" at difficulty 1. That of `population` is a mean over all difficulties."""
    return 1 - (1 - population.cannot_place_rate) ** np.exp(-(population.difficulty_spread**2) / 2)


class _ErrorModelChain:
    """The state of the chain. Each `_update` method samples some variables given the others."""

    def __init__(self, clicks: ClickSample, population: Population) -> None:
        self.clicks, self.rng = clicks, np.random.default_rng(0)
        self.axis_count, photo_count = len(clicks.errors), len(clicks.pins)
        # The log probability of each photo's counts of clicks and "cannot place": by difficulty, and if unplaceable.
        log_click_rates = DIFFICULTIES * np.log1p(-compute_cannot_place_rate(population))
        self.count_log_likelihoods = np.outer(log_click_rates, clicks.click_counts)
        self.count_log_likelihoods += np.outer(np.log(-np.expm1(log_click_rates)), clicks.unplaced_counts)
        self.unplaceable_log_odds = (
            log(population.placeless_share / (1 - population.placeless_share))
            + clicks.click_counts * log(population.guess_rate)
            + clicks.unplaced_counts * log(1 - population.guess_rate)
        )
        self.precision_shape = 0.5 + 1 / (4 * population.sigma_spread**2)  # a gamma prior with about that spread

        self.difficulty_spread = float(np.clip(population.difficulty_spread, 0.3, SPREAD_BOUNDS[1]))
        self.offset, self.tail_degrees, self.decoy_distance = OFFSET_SIGMAS, TAIL_DEGREES, DECOY_SIGMAS
        self.misleading_share, self.misled_share = MISLEADING_SHARE, MISLED_SHARE
        self.homes = HomeAreaSampler(clicks, self.rng)
        # By photo.
        self.difficulty_indices = np.full(photo_count, len(DIFFICULTIES) // 2)
        self.positions, self.offsets = np.zeros((2, self.axis_count, photo_count))
        self.has_position = ~clicks.is_known
        # By click.
        self.variances, self.tail_weights = clicks.sigmas**2, np.ones(len(clicks.photo))
        self.is_inlier = self.is_at_position = self.has_position[clicks.photo]

    def run_sweep(self) -> dict[str, float]:
        """Update every variable once, and return the parameters."""
        self._update_assignments()
        self._update_tails()
        self._update_homes()  # integrates out the positions, so the next step must sample them again
        self._update_photos()
        self._update_decoys()
        self._update_sigmas()
        names = ("difficulty_spread", "tail_degrees", "offset", "misleading_share", "misled_share", "decoy_distance")
        return {name: getattr(self, name) for name in names} | {
            "sigma_ratio": np.exp(np.log(np.sqrt(self.variances) / self.clicks.sigmas).mean()),
            "decoy_count": float((self.has_position & self.clicks.is_known).sum()),
            "home_scale": np.exp(np.log(self.homes.click_scales).mean()),
            "home_share": self.homes.has_home.mean(),
            "home_radius": self.homes.radius,
            "home_sharpness": self.homes.sharpness,
            "at_home": self.homes.is_at_home.mean(),
        }

    def _compute_noise_variances(self) -> Floats:
        """Return the squared scale of each click's t distribution."""
        difficulties = DIFFICULTIES[self.difficulty_indices][self.clicks.photo]
        return self.variances * (difficulties * self.homes.click_scales) ** 2

    def _compute_residuals(self) -> Floats:
        """Return each click's error less its offset and, if it is assigned to one, its latent position."""
        positions, offsets = (values.take(self.clicks.photo, axis=1) for values in (self.positions, self.offsets))
        return self.clicks.errors - self.is_at_position * positions - self.homes.click_scales * offsets

    def _compute_log_t_densities(self, squares: Floats, degrees: float) -> Floats:
        """Return the log density of Student's t with `degrees`, at the standardised squared distances `squares`."""
        exponent = (degrees + self.axis_count) / 2
        log_normaliser = lgamma(exponent) - lgamma(degrees / 2) - self.axis_count / 2 * log(pi * degrees)
        return log_normaliser - exponent * np.log1p(squares / degrees)

    def _update_assignments(self) -> None:
        """Move each latent position by Metropolis-Hastings, then assign each click to it, the truth or the blunders.

        A proposal is no position or one near a random click, so the chain can jump between clicks that disagree.
        """
        clicks, rng, variances = self.clicks, self.rng, self._compute_noise_variances()
        errors = clicks.errors - self.homes.click_scales * self.offsets.take(clicks.photo, axis=1)
        is_known, inlier_rates = clicks.is_known[clicks.photo], 1 - clicks.blunder_rates
        photo_count = len(clicks.pins)

        def compute_densities(positions: Floats) -> Floats:
            squares = ((errors - positions.take(clicks.photo, axis=1)) ** 2).sum(axis=0) / variances
            return np.exp(self._compute_log_t_densities(squares, self.tail_degrees)) / variances ** (
                self.axis_count / 2
            )

        truth_densities = is_known * inlier_rates * compute_densities(np.zeros_like(self.positions))
        blunder_densities = clicks.blunder_rates / clicks.area
        absent_log_weights = np.where(
            clicks.is_known,
            log(1 - self.misleading_share) + clicks.sum_by_photo(np.log(truth_densities + blunder_densities)),
            self.unplaceable_log_odds - clicks.click_counts * log(clicks.area),
        )
        position_shares = np.where(is_known, self.misled_share, 1)

        def compute_log_weights(positions: Floats, has_position: NDArray[np.bool_]) -> Floats:
            """Return the log ratio of each photo's posterior to its proposal density."""
            densities = compute_densities(positions)
            mixture = position_shares * inlier_rates * densities + (1 - position_shares) * truth_densities
            decoy_log_densities = -((positions / self.decoy_distance) ** 2 + log(2 * pi * self.decoy_distance**2)) / 2
            log_priors = np.where(
                clicks.is_known,
                log(self.misleading_share) + decoy_log_densities.sum(axis=0),
                self.count_log_likelihoods[self.difficulty_indices, np.arange(photo_count)] - log(clicks.area),
            )
            log_proposals = np.log(clicks.sum_by_photo(densities) / clicks.click_counts + 1e-300)
            log_weights = log_priors + clicks.sum_by_photo(np.log(mixture + blunder_densities)) - log_proposals
            return np.where(has_position, log_weights, absent_log_weights)

        rows = clicks.click_counts.cumsum() - 1 - rng.integers(clicks.click_counts)
        scales = np.sqrt(variances[rows] * self.tail_degrees / rng.chisquare(self.tail_degrees, photo_count))
        positions, has_position = rng.normal(errors[:, rows], scales), rng.random(photo_count) < 0.5
        current_log_weights = compute_log_weights(self.positions, self.has_position)
        log_ratios = compute_log_weights(positions, has_position) - current_log_weights
        is_accepted = log_ratios > -rng.exponential(size=photo_count)
        self.positions = np.where(is_accepted, positions, self.positions)
        self.has_position = np.where(is_accepted, has_position, self.has_position)

        position_shares *= self.has_position[clicks.photo]
        position_densities = position_shares * inlier_rates * compute_densities(self.positions)
        inlier_densities = position_densities + (1 - position_shares) * truth_densities
        thresholds = rng.random(len(variances)) * (inlier_densities + blunder_densities)
        self.is_at_position, self.is_inlier = thresholds < position_densities, thresholds < inlier_densities

    def _update_tails(self) -> None:
        """Sample the degrees of freedom, and each inlier's precision factor, given which its noise is normal."""
        squares = (self._compute_residuals() ** 2).sum(axis=0) / self._compute_noise_variances()
        inlier_squares = squares[self.is_inlier]

        def compute_log_density(values: Floats) -> Floats:
            log_likelihoods = [self._compute_log_t_densities(inlier_squares, degrees).sum() for degrees in values]
            return log_likelihoods + compute_log_prior(values, TAIL_DEGREES, TAIL_PRIOR_SPREAD)

        degrees = self.tail_degrees = sample_scale(self.tail_degrees, DEGREES_BOUNDS, compute_log_density, self.rng)
        self.tail_weights = self.rng.chisquare(degrees + self.axis_count, len(squares)) / (degrees + squares)

    def _update_photos(self) -> None:
        """Sample the offset's scale and the difficulties with positions and offsets integrated out, then those too."""
        clicks, rng, loadings = self.clicks, self.rng, self.homes.click_scales
        weights = self.is_inlier * self.tail_weights / (self.variances * loadings**2)  # at difficulty 1
        # Regress the errors and the offset's loadings on the position, which leaves a regression on the offset alone.
        position_weights = clicks.sum_by_photo(weights * self.is_at_position)
        is_observed = position_weights > 0
        position_weights[~is_observed] = 1
        columns = np.vstack([clicks.errors, loadings])
        means = clicks.sum_by_photo(weights * self.is_at_position * columns) / position_weights
        centred = columns - self.is_at_position * means.take(clicks.photo, axis=1)
        products = clicks.sum_by_photo(weights * centred[-1] * centred)
        moments, information = products[:-1], products[-1]
        squared_moments = (moments**2).sum(axis=0)
        difficulties = DIFFICULTIES[self.difficulty_indices]

        def compute_offset_log_density(values: Floats) -> Floats:
            variances = values[:, None] ** 2
            gains = squared_moments / (information + 1 / variances) / difficulties**2
            log_likelihoods = (gains - self.axis_count * np.log1p(variances * information)).sum(axis=1) / 2
            return log_likelihoods + compute_log_prior(values, OFFSET_SIGMAS, PRIOR_SPREAD)

        self.offset = sample_scale(self.offset, OFFSET_BOUNDS, compute_offset_log_density, rng)
        information += self.offset**-2
        residual_ss = clicks.sum_by_photo(weights * (centred[:-1] ** 2).sum(axis=0)) - squared_moments / information
        dof = self.axis_count * (clicks.sum_by_photo(self.is_inlier) - is_observed)
        difficulties = self._update_difficulties(residual_ss, dof)
        self.offsets = rng.normal(moments / information, difficulties / np.sqrt(information))
        positions = rng.normal(means[:-1] - means[-1] * self.offsets, difficulties / np.sqrt(position_weights))
        self.positions = np.where(is_observed, positions, self.positions)

    def _update_difficulties(self, residual_ss: Floats, dof: Floats) -> Floats:
        """Sample the difficulties' spread and return new difficulties, given each photo's `residual_ss` and `dof`."""
        log_likelihoods = -np.column_stack([DIFFICULTIES**-2 / 2, np.log(DIFFICULTIES)]) @ [residual_ss, dof]
        log_likelihoods += (self.has_position | self.clicks.is_known) * self.count_log_likelihoods
        likelihoods = compute_relative_weights(log_likelihoods)

        def compute_priors(spreads: Floats | float) -> Floats:
            priors = compute_relative_weights(compute_log_prior(DIFFICULTIES[:, None], 1, spreads))
            return priors / priors.sum(axis=0)

        def compute_log_density(spreads: Floats) -> Floats:
            return np.log(compute_priors(spreads).T @ likelihoods).sum(axis=1) + np.log(spreads)

        self.difficulty_spread = sample_scale(self.difficulty_spread, SPREAD_BOUNDS, compute_log_density, self.rng)
        self.difficulty_indices = sample_categorical(likelihoods * compute_priors(self.difficulty_spread), self.rng)
        return DIFFICULTIES[self.difficulty_indices]

    def _update_decoys(self) -> None:
        """Sample the share of misleading photos, the share of their inliers that are misled, and the decoys' scale."""
        has_decoy = self.has_position & self.clicks.is_known

        def sample_share(outcomes: NDArray[np.bool_], prior_mean: float, prior_count: float) -> float:
            success_count = outcomes.sum() + prior_mean * prior_count
            return self.rng.beta(success_count, len(outcomes) + prior_count - success_count)

        def compute_log_density(values: Floats) -> Floats:
            decoys = self.positions[:, has_decoy]
            log_likelihoods = -(decoys**2).sum() / values**2 / 2 - decoys.size * np.log(values)
            return log_likelihoods + compute_log_prior(values, DECOY_SIGMAS, PRIOR_SPREAD)

        self.misleading_share = sample_share(has_decoy[self.clicks.is_known], MISLEADING_SHARE, PRIOR_PHOTOS)
        is_misled = self.is_at_position[self.is_inlier & has_decoy[self.clicks.photo]]
        self.misled_share = sample_share(is_misled, MISLED_SHARE, PRIOR_CLICKS)
        self.decoy_distance = sample_scale(self.decoy_distance, DECOY_BOUNDS, compute_log_density, self.rng)

    def _update_sigmas(self) -> None:
        """Sample each volunteer's variance, and first the rate of the gamma prior on their precisions."""
        volunteer, rng = self.clicks.volunteer, self.rng
        precisions = np.bincount(volunteer, 1 / self.variances) / np.bincount(volunteer)
        prior_rate = rng.gamma(self.precision_shape * len(precisions)) / precisions.sum()
        weights = self.is_inlier * self.tail_weights * self.variances / self._compute_noise_variances()
        residual_ss = np.bincount(volunteer, weights * (self._compute_residuals() ** 2).sum(axis=0))
        dof = self.axis_count * np.bincount(volunteer, self.is_inlier)
        self.variances = ((prior_rate + residual_ss / 2) / rng.gamma(self.precision_shape + dof / 2))[volunteer]

    def _update_homes(self) -> None:
        """Sample the home areas from leave-one-out residuals; given the sampled positions, the chain would not mix."""
        clicks, scales = self.clicks, self.homes.click_scales
        offsets = self.offsets.take(clicks.photo, axis=1)
        variances = self._compute_noise_variances() / self.tail_weights
        weights = self.is_at_position / variances
        moments = weights * (clicks.errors - scales * offsets)
        other_variances = self.is_at_position / (clicks.sum_by_photo(weights)[clicks.photo] - weights).clip(1e-9)
        other_means = (clicks.sum_by_photo(moments).take(clicks.photo, axis=1) - moments) * other_variances
        position_variances = np.where(self.is_inlier, other_variances, 1e30)  # a blunder is uninformative
        self.homes.update(clicks.errors - other_means, position_variances, variances / scales**2, offsets)
