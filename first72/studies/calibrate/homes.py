"""Samples home areas: discs in which a volunteer's noise and the shared offset are divided by a sharpness."""

import numpy as np
from scipy.sparse import coo_array
from scipy.spatial.distance import cdist

from first72.geo import Floats
from first72.studies.calibrate.click_sample import ClickSample
from first72.studies.calibrate.mcmc import compute_relative_weights, sample_categorical, sample_scale

CANDIDATE_HOME_COUNT = 48  # photo positions sampled as home centres
SHARPNESS_BOUNDS, INITIAL_SHARPNESS = (1.0, 16.0), 4.0
RADIUS_QUANTILES = np.geomspace(0.01, 0.4, 30)  # of the distances between photos: a home area is a part of the whole


class HomeAreaSampler:
    """The state of the home areas in a Markov chain over `clicks`."""

    def __init__(self, clicks: ClickSample, rng: np.random.Generator) -> None:
        self._clicks, self._rng = clicks, rng
        self._distances = cdist(clicks.pins, rng.choice(clicks.pins, CANDIDATE_HOME_COUNT))
        self._radii = np.quantile(self._distances, RADIUS_QUANTILES)
        self._radius_index, self._volunteer_share = len(self._radii) // 2, 0.5
        self.sharpness = INITIAL_SHARPNESS
        self.has_home = self.is_at_home = np.zeros(len(clicks.photo), bool)  # by click

    @property
    def radius(self) -> float:
        return float(self._radii[self._radius_index])

    @property
    def click_scales(self) -> Floats:
        """The factor on each click's noise and offset."""
        return np.where(self.is_at_home, 1 / self.sharpness, 1.0)

    def update(self, residuals: Floats, position_variances: Floats, noise_variances: Floats, offsets: Floats) -> None:
        """Sample the radius, the homes and the sharpness.

        Each click has `residuals` from a position with `position_variances`. Away from home, they have the mean
        `offsets` and the added `noise_variances`.
        """
        clicks, rng = self._clicks, self._rng
        inputs = residuals, position_variances, noise_variances, offsets
        log_ratios = _compute_log_likelihoods(self.sharpness, *inputs) - _compute_log_likelihoods(1, *inputs)
        ratio_matrix = coo_array((log_ratios, (clicks.volunteer, clicks.photo)))
        radius_indices = [self._radius_index, self._radius_index + int(rng.choice([-3, -1, 1, 3]))]
        radius_indices = [index for index in radius_indices if 0 <= index < len(self._radii)]
        # By home, radius and volunteer. The last home stands for none.
        log_odds = np.zeros((CANDIDATE_HOME_COUNT + 1, len(radius_indices), ratio_matrix.shape[0]))
        for column, index in enumerate(radius_indices):
            log_odds[:-1, column] = (ratio_matrix @ (self._distances < self._radii[index])).T
        log_odds[:-1] += np.log(self._volunteer_share / (1 - self._volunteer_share) / CANDIDATE_HOME_COUNT)
        weights = compute_relative_weights(log_odds)
        radius_log_likelihoods = (log_odds.max(axis=0) + np.log(weights.sum(axis=0))).sum(axis=1)
        chosen = sample_categorical(compute_relative_weights(radius_log_likelihoods), rng)
        self._radius_index, homes = radius_indices[chosen], sample_categorical(weights[:, chosen], rng)

        has_home = homes < CANDIDATE_HOME_COUNT
        self._volunteer_share = rng.beta(1 + has_home.sum(), 1 + (~has_home).sum())
        self.has_home = has_home[clicks.volunteer]
        home_distances = self._distances[clicks.photo, homes[clicks.volunteer] % CANDIDATE_HOME_COUNT]
        self.is_at_home = self.has_home & (home_distances < self.radius)
        home_inputs = [values[..., self.is_at_home] for values in inputs]
        self.sharpness = sample_scale(
            self.sharpness,
            SHARPNESS_BOUNDS,
            lambda values: _compute_log_likelihoods(values[:, None, None], *home_inputs).sum(axis=1),
            rng,
        )


def _compute_log_likelihoods(
    sharpness: Floats | float, residuals: Floats, position_variances: Floats, noise_variances: Floats, offsets: Floats
) -> Floats:
    """Return each click's log likelihood at `sharpness`. The other arguments are those of `HomeAreaSampler.update`."""
    variances = position_variances + noise_variances / sharpness**2
    return -((residuals - offsets / sharpness) ** 2 / variances + np.log(variances)).sum(axis=-2) / 2
