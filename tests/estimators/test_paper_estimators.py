from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import chndtr, stdtr

import first72
from first72.estimators.uncertainty import Offset, compute_uncertainty

REFERENCE = Path(__file__).parent / "reference"


def make_single_photo_answers(points):
    return pd.DataFrame(points, columns=["x", "y"]).assign(photo=0, volunteer=range(len(points)))


@pytest.mark.parametrize("estimator", ["mean", "direct", "iterative", "conservative", "conservative2"])
def test_results_match_the_authors_reference_values(estimator):
    fit = first72.consensus(REFERENCE / "cnm_answers.csv", estimator)
    np.testing.assert_allclose(fit.locations.x, pd.read_csv(REFERENCE / "cnm_locations.csv")[estimator], atol=1e-8)
    if estimator != "mean":
        sigmas = pd.read_csv(REFERENCE / "cnm_sigmas.csv")[estimator]
        np.testing.assert_allclose(fit.volunteers.sigma, sigmas, atol=1e-8)


def test_spatial_on_the_authors_population(shared):
    answers = pd.read_csv(shared / "reference" / "gnm_answers.csv.gz")
    locations = first72.consensus(answers[["photo", "volunteer", "x"]], "spatial").locations
    assert np.abs(locations.x - answers.groupby("photo").truth.first()).mean() <= 0.0186


def test_spatial_is_near_the_oracle_under_constant_sigmas():
    spatial, oracle = (first72.experiment(estimator=name, dimensions=2).summary for name in ("spatial", "oracle"))
    assert spatial["error"] < 1.02 * oracle["error"]


def test_the_oracle_weights_each_click_by_its_sigma_at_the_true_position():
    result = first72.experiment("gnm", "oracle", photos=200)
    photo, volunteer, x = (result.answers[name].to_numpy() for name in ("photo", "volunteer", "x"))
    weights = result.crowd.sigma_at(volunteer, result.crowd.locations[photo]) ** -2
    np.testing.assert_allclose(result.locations["x"], np.bincount(photo, weights * x) / np.bincount(photo, weights))


@pytest.mark.parametrize("estimator", ["direct", "iterative", "conservative", "conservative2", "spatial"])
def test_single_clicks_leave_sigmas_unchanged_and_newcomers_get_the_pooled_sigma(estimator):
    answers = pd.read_csv(REFERENCE / "cnm_answers.csv")
    single_clicks = pd.DataFrame({"photo": range(400, 600), "volunteer": 0, "x": 0.5})
    before, after = (first72.consensus(table, estimator) for table in (answers, pd.concat([answers, single_clicks])))
    np.testing.assert_allclose(after.volunteers.sigma, before.volunteers.sigma)
    exact_click = pd.DataFrame({"photo": [0], "volunteer": [99], "x": before.locations.x[:1]})
    sigma = first72.consensus(pd.concat([answers, exact_click]), estimator).volunteers.sigma
    assert sigma.quantile(0.3) < sigma.iloc[-1] < sigma.quantile(0.8)


@pytest.mark.parametrize(
    ("points", "median"),
    [
        ([(-1, 0), (1, 0), (0, 50)], (0, 3**-0.5)),  # Fermat's point
        ([(-5, 0), (5, 0), (0, 1)], (0, 1)),  # an angle over 120°
        ([(0, 0), (4, 0), (4, 4), (0, 1)], (0.8, 0.8)),  # where the diagonals cross
        ([(2, 2), (2, 2), (90, 7)], (2, 2)),
        ([(0, 0), (2, 4)], (1, 2)),
    ],
)
def test_geometric_median_closed_forms(points, median):
    locations = first72.consensus(make_single_photo_answers(points), "median").locations
    np.testing.assert_allclose(locations[["x", "y"]].iloc[0], median, atol=1e-5)


@given(st.lists(st.tuples(st.integers(-9, 9), st.integers(-9, 9)), min_size=1, max_size=9))
def test_median_minimizes_the_sum_of_distances(points):
    def sum_distances(point):
        return np.linalg.norm(np.array(points) - point, axis=1).sum()

    locations = first72.consensus(make_single_photo_answers(points), "median").locations[["x", "y"]].to_numpy()[0]
    assert sum_distances(locations) <= minimize(sum_distances, locations + 0.1, method="Nelder-Mead").fun + 1e-3


def test_an_outlier_flags_the_mean_but_not_the_median():
    world = first72.experiment(photos=400, redundancy=5, dimensions=2)
    answers, truth = (
        world.answers,
        world.locations[["photo", "true_x", "true_y"]].set_axis(["photo", "x", "y"], axis=1)[200:],
    )
    answers.loc[0, "x"] += 50
    mean, median = (first72.consensus(answers, name, 0.3, truth=truth).locations[:200] for name in ("mean", "median"))
    assert mean.review.tolist() == [True] + [False] * 199
    assert not median.review[0] and median.radius90[0] < 0.2


@pytest.mark.parametrize("degrees", [4.0, 10.0, 60.0])
def test_p_within_on_a_line_matches_students_t(degrees):
    point, ones = np.zeros((1, 1)), np.ones(1)
    _, radius90, p_within, _ = compute_uncertainty(
        point, point, ones, np.ones(1, int), 0 * ones, 1.0, degrees, Offset(0.0, 1.0, 0.0), 1.0
    )
    assert p_within[0] == pytest.approx(2 * stdtr(degrees, 1) - 1, abs=0.005)
    assert 2 * stdtr(degrees, radius90[0]) - 1 == pytest.approx(0.9, abs=0.005)


@pytest.mark.parametrize(("bias", "radius"), [(0.5, 1), (1, 1), (2, 1), (2, 2), (3, 2)])
def test_p_within_of_a_biased_location_matches_the_rice_distribution(bias, radius):
    point, ones, offset = np.array([[bias, 0.0]]), np.ones(1), Offset(0.0, 1.0, 0.0)
    p_within = compute_uncertainty(point, 0 * point, ones, np.ones(1, int), 0 * ones, 1.0, 1e6, offset, float(radius))[
        2
    ]
    assert p_within[0] == pytest.approx(chndtr(radius**2, 2, bias**2), abs=0.025)
