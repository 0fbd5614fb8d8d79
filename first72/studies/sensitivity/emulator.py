"""A sparse polynomial chaos emulator of noisy runs. Only statistically significant terms are kept."""

from itertools import combinations, product
from math import comb

import numpy as np
from numpy.polynomial.legendre import legvander

from first72.geo import Floats, Ints

MAX_DEGREES = {1: 10, 2: 8, 3: 4}  # of a term, by the number of inputs in it
MAX_CANDIDATES = 800  # for each number of inputs
MAX_TERMS, RUNS_PER_TERM = 80, 2
MAX_FALSE_POSITIVES = 0.1  # expected spurious terms of each degree
EPSILON = 1e-9


def list_candidate_terms(input_count: int) -> Ints:
    """Return each term's degree in each of `input_count` inputs, by row: the constant, linear terms, then the rest."""
    terms = [np.zeros(input_count, dtype=int)]
    for order, max_degree in MAX_DEGREES.items():
        while comb(input_count, order) * comb(max_degree, order) > MAX_CANDIDATES:
            max_degree -= 1
        degrees = [
            term_degrees
            for term_degrees in product(range(1, max_degree + 1), repeat=order)
            if sum(term_degrees) <= max_degree
        ]
        terms += [
            np.bincount(input_indices, term_degrees, input_count).astype(int)
            for input_indices in combinations(range(input_count), order)
            for term_degrees in degrees
        ]
    return np.array(sorted(terms, key=sum))


def evaluate_basis(points: Floats, terms: Ints) -> Floats:
    """Return the design matrix of the Legendre `terms` at `points` in the cube from -1 to 1."""
    columns = np.ones((len(points), len(terms)))
    for position, degrees in zip(points.T, terms.T, strict=True):
        columns[:, degrees > 0] *= legvander(position, degrees.max(initial=0))[:, degrees[degrees > 0]]
    return columns


class Emulator:
    """Sparse polynomial regression of any outcomes observed at one fixed set of points."""

    def __init__(self, points: Floats) -> None:
        self.terms = list_candidate_terms(points.shape[1])
        self._basis = evaluate_basis(points, self.terms)
        self._gram = self._basis.T @ self._basis
        degrees = self.terms.sum(axis=1)
        self._linear_terms = np.flatnonzero(degrees <= 1).tolist()
        # A multiple-comparison threshold, from the number of terms of at most this degree.
        self._thresholds = 2 * np.log(np.searchsorted(degrees, degrees, side="right") / MAX_FALSE_POSITIVES)

    def fit(self, outcomes: Floats) -> tuple[Floats, Floats]:
        """Return each term's coefficient for `outcomes`, and the residuals corrected for degrees of freedom."""
        centred = outcomes - outcomes.mean()
        selected, coefficients = self._select_terms(centred), np.zeros(len(self.terms))
        coefficients[selected] = np.linalg.lstsq(
            self._gram[np.ix_(selected, selected)], centred @ self._basis[:, selected]
        )[0]
        residuals = centred - self._basis[:, selected] @ coefficients[selected]
        return coefficients, residuals * np.sqrt(len(residuals) / (len(residuals) - len(selected)))

    def predict_training(self, coefficients: Floats) -> Floats:
        """Return the polynomial with `coefficients`, evaluated at the training points."""
        return self._basis @ coefficients

    def _select_terms(self, outcomes: Floats) -> list[int]:
        """Return the indices of the terms chosen for `outcomes` by forward selection with orthogonalisation."""
        run_count, selected = len(outcomes), list[int]()
        correlations, norms, residual_sum = outcomes @ self._basis, self._gram.diagonal().copy(), outcomes @ outcomes
        factor = np.zeros((0, len(self.terms)))  # of the Gram matrix, by Cholesky
        while len(selected) < min(MAX_TERMS, run_count // RUNS_PER_TERM):
            gains = correlations**2 / np.where(norms > EPSILON * run_count, norms, np.inf)
            noise_variance = max(residual_sum, EPSILON * (outcomes @ outcomes)) / (run_count - len(selected))
            net_gains = gains - self._thresholds * noise_variance
            term = (
                self._linear_terms[len(selected)]
                if len(selected) < len(self._linear_terms)
                else int(net_gains.argmax())
            )
            if len(selected) >= len(self._linear_terms) and net_gains[term] <= 0:
                break
            length = np.sqrt(max(norms[term], EPSILON))
            row = (self._gram[term] - factor[:, term] @ factor) / length
            correlations, norms, residual_sum = (
                correlations - correlations[term] / length * row,
                norms - row**2,
                residual_sum - gains[term],
            )
            factor, selected = np.vstack([factor, row]), [*selected, term]
        return selected
