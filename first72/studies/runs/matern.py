"""The covariance function that the Gaussian processes of `plan` and `tune` share."""

import numpy as np

from first72.geo import Floats


def compute_matern_correlation(distances: Floats) -> Floats:
    """Return the Matérn 5/2 correlation at `distances`, which are in length scales."""
    scaled_distances = np.sqrt(5) * distances
    return (1 + scaled_distances + scaled_distances**2 / 3) * np.exp(-scaled_distances)
