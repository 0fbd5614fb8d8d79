"""Sobol' indices from noisy runs.

Sobol's estimator attributes a run's noise to whichever input was changed. So SALib analyses an emulator of the runs,
and the indices are rescaled to the runs' total variance. The unexplained share is reported as `chance`.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from SALib.analyze.sobol import first_order, total_order
from SALib.sample import sobol as sobol_sampling

from first72.geo import Floats
from first72.scenarios.ranges import Range
from first72.streams import create_rng
from first72.studies.runs.ranges import scale_to_ranges
from first72.studies.sensitivity.emulator import Emulator, evaluate_basis
from first72.studies.sensitivity.result import SobolIndices

SOBOL_ROWS, SOBOL_ERROR = 2048, 0.005  # the sample size, and its approximate integration error
RESAMPLE_COUNT = 100
TINY = np.finfo(float).tiny


def compute_sobol_indices(ranges: Mapping[str, Range], values: pd.DataFrame, outcomes: Floats) -> SobolIndices:
    """Return the Sobol' indices of the keys in `ranges`, from the `outcomes` of one run at each row of `values`."""
    problem = {"num_vars": len(ranges), "names": list(ranges), "bounds": [[0, 1]] * len(ranges)}
    lows, highs = np.array(list(ranges.values()), dtype=float).T

    def scale_to_cube(values: pd.DataFrame) -> Floats:
        return 2 * (values[list(ranges)].to_numpy(dtype=float) - lows) / (highs - lows) - 1

    emulator = Emulator(scale_to_cube(values))
    coefficients, residuals = emulator.fit(outcomes)
    # A wild bootstrap: residuals with random signs, which preserves heteroscedasticity.
    signs = create_rng(0, "resamples").choice([-1, 1], (RESAMPLE_COUNT, len(residuals)))
    fits = [(coefficients, residuals), *map(emulator.fit, emulator.predict_training(coefficients) + signs * residuals)]
    all_coefficients = np.array([fit_coefficients for fit_coefficients, _ in fits])
    is_used = all_coefficients.any(axis=0)
    design = scale_to_ranges(ranges, sobol_sampling.sample(problem, SOBOL_ROWS, calc_second_order=False, seed=1))
    emulated = all_coefficients[:, is_used] @ evaluate_basis(scale_to_cube(design), emulator.terms[is_used]).T
    variances = emulated.var(axis=1)
    explained = variances / (variances + [np.mean(fit_residuals**2) for _, fit_residuals in fits]).clip(min=TINY)
    # The design has blocks of rows: A, then A with each key taken from B, then B.
    standardised = (emulated.T - emulated.mean(axis=1)) / np.sqrt(variances).clip(min=TINY)
    a, *mixed, b = standardised.reshape(SOBOL_ROWS, -1, len(fits)).swapaxes(0, 1)
    totals, first_orders = np.zeros((2, len(fits), len(ranges)))
    for index, ab in enumerate(mixed if variances.any() else []):
        totals[:, index] = explained * total_order(a, ab, b).clip(0, 1)
        first_orders[:, index] = explained * first_order(a, ab, b).clip(0, 1)
    total, resampled = totals[0], totals[1:]
    # Refitting doubles the bias, so the bootstrap distribution is recentred on the estimate.
    resampled = resampled - np.median(resampled, axis=0) + total
    low, high = (np.quantile(resampled, [0.025, 0.975], axis=0) + np.vstack([-SOBOL_ERROR, SOBOL_ERROR])).clip(0, 1)
    trend = 2 * coefficients[1 : len(ranges) + 1]
    columns = {
        "total": total,
        "low": low,
        "high": high,
        "first_order": np.minimum(first_orders[0], total),
        "trend": trend,
    }
    keys = pd.DataFrame(columns, index=pd.Index(ranges, name="key"))
    is_tied = (resampled > resampled[:, [total.argmax()]]).mean(axis=0) > 0.025
    chance = float(1 - explained[0]) if np.ptp(outcomes) else 0.0
    return SobolIndices(keys.sort_values("total", ascending=False, kind="stable"), chance, keys.index[is_tied].tolist())
