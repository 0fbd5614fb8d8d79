"""The required precision follows the evidence, and a miss counts unless it is both small and within chance."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_1samp

from first72.studies.runs.precision import estimate_precision, resolve_precision


def compute_qualifying_rate(true_precision, pin_count, required=0.95, study_count=200):
    right = np.random.default_rng(0).binomial(pin_count, true_precision, (study_count, 10))
    studies = (pd.DataFrame({"right": row, "wrong": pin_count - row}) for row in right)
    return np.mean([estimate_precision(runs).qualifies(required) for runs in studies])


@pytest.mark.parametrize("pin_count", [200, 5000])
def test_a_policy_at_its_target_qualifies_in_nearly_all_studies(pin_count):
    assert compute_qualifying_rate(0.95, pin_count) > 0.93


@pytest.mark.parametrize(("true_precision", "pin_count"), [(0.945, 5000), (0.92, 200), (0.8, 10)])
def test_a_policy_that_is_clearly_short_does_not_qualify(true_precision, pin_count):
    assert compute_qualifying_rate(true_precision, pin_count) < 0.01


def test_few_runs_with_correlated_errors_rarely_reject_a_policy_at_its_target():
    right = np.round(4000 * np.random.default_rng(0).normal(0.95, 0.006, (400, 4)))
    studies = (pd.DataFrame({"right": row, "wrong": 4000 - row}) for row in right)
    assert np.mean([estimate_precision(runs).qualifies(0.95) for runs in studies]) > 0.96


@pytest.mark.parametrize(
    ("right", "expected"),
    [([950, 950, 950], "reached"), ([925, 940, 955], "undecided"), ([900, 901, 902], "missed")],
)
def test_a_precision_below_the_requirement_is_never_reached(right, expected):
    estimate = estimate_precision(pd.DataFrame({"right": right}).eval("wrong = 1000 - right"))
    assert estimate.compute_verdict(0.95).verdict == expected


def test_more_reps_is_the_count_at_which_the_t_test_rejects_the_same_shortfall():
    runs = pd.DataFrame({"right": [9300, 9650] * 5}).eval("wrong = 10000 - right")
    total = len(runs) + estimate_precision(runs).compute_verdict(0.95).more_reps
    longer, shorter = (np.resize([0.93, 0.965], 2 * (total // 2 + step)) for step in (1, -1))
    assert ttest_1samp(longer, 0.95).pvalue < 0.05 < ttest_1samp(shorter, 0.95).pvalue


def test_the_verdicts_are_python_booleans():
    estimate = estimate_precision(pd.DataFrame({"right": [90, 91, 92], "wrong": 10}))
    assert estimate.is_clearly_below(0.99) is estimate.qualifies(0.9) is True


def test_the_default_follows_the_evidence_and_a_given_value_is_kept():
    runs = pd.DataFrame({"policy": [*"aabb"], "precision_checked": [1, 0, 0, 0]})
    assert resolve_precision(None, runs) == resolve_precision(None, runs[["policy"]]) == (0.9, "assumed")
    assert resolve_precision(None, runs.assign(precision_checked=[1, 1, 0, 0])) == (0.95, "checked")
    assert resolve_precision(0.8, runs) == (0.8, "given")
