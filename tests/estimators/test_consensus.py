import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta

import first72

ANSWERS = pd.DataFrame({"photo": [7, 7, 7, 3, 3], "volunteer": list("abcab"), "x": [1.0, 2.0, 6.0, 4.0, np.nan]})


def test_result_tables_have_expected_columns_and_values():
    fit = first72.consensus(ANSWERS, "mean")
    assert list(fit.locations) == ["photo", "x", "radius90", "p_within", "answers", "review", "reason"]
    assert fit.locations[["photo", "x", "answers"]].values.tolist() == [[3, 4, 2], [7, 3, 3]]
    assert fit.volunteers.answers.tolist() == [2, 2, 1]
    assert fit.volunteers.sigma.tolist() == pytest.approx([7**0.5] * 3)
    assert fit.counts["cannot_place"] == 1


@pytest.mark.parametrize(
    "ids", [[-4, 10**12], ["9", "10"], ["007", "7a"], [1.5, 2.5], pd.Categorical(["a", "b"]), pd.array([1, 2], "Int64")]
)
def test_ids_are_kept_and_sorted(ids):
    answers = pd.DataFrame({"photo": ids, "volunteer": 1, "x": [0.0, 1.0]})[::-1]
    locations = first72.consensus(answers, "mean").locations
    assert locations.photo.tolist() == list(ids) and locations.x.tolist() == [0, 1]


@pytest.mark.parametrize("radius", [0, -1, np.nan, np.inf, "1"])
def test_a_bad_radius_is_refused(radius):
    with pytest.raises(first72.InputError, match="radius_km"):
        first72.consensus(ANSWERS, "mean", radius)


def test_an_unknown_estimator_gets_the_nearest_name():
    with pytest.raises(first72.InputError, match="Did you mean 'conservative2'"):
        first72.consensus(ANSWERS, "conservative-2")


class Midrange(first72.Estimator):
    def place(self, points, sigmas):
        return (points.min(axis=0) + points.max(axis=0)) / 2


class FirstVolunteerWeighted(first72.Estimator):
    def learn(self, answers):
        return first72.Profiles([1] + [1000] * (answers.n_volunteers - 1))


def test_custom_estimators_need_one_method():
    assert first72.consensus(ANSWERS, Midrange()).locations.x.tolist() == [4, 3.5]
    assert first72.consensus(ANSWERS, FirstVolunteerWeighted()).locations.x.tolist() == pytest.approx([4, 1], abs=1e-4)


@pytest.mark.parametrize("estimator", [Midrange(), FirstVolunteerWeighted()])
def test_custom_estimators_get_calibrated_radii(estimator):
    world = first72.experiment(photos=1000, volunteers=10)
    truth = pd.DataFrame(
        {"photo": range(1000), "x": world.locations.true_x + np.random.default_rng(0).normal(0, 0.1, 1000)}
    )
    locations = first72.consensus(world.answers, estimator, truth=truth[:200]).locations
    assert 0.87 < ((locations.x - truth.x).abs() < locations.radius90)[200:].mean() < 0.96


def test_a_known_photo_is_at_its_position_and_checks_the_precision():
    answers = first72.experiment(photos=60, dimensions=2).answers
    truth = first72.consensus(answers, "mean", 5).locations[["photo", "x", "y"]][:20].copy()
    truth.loc[0, "x"] += 5.1
    fit = first72.consensus(answers, "mean", 5, truth=truth.astype({"photo": str}))
    known = fit.locations.query("known")
    assert known[["photo", "x", "y"]].values.tolist() == truth.values.tolist() and (known.radius90 == 0).all()
    interval = beta.interval(0.95, 19.5, 1.5)
    assert (fit.assurance.precision, fit.assurance.low, fit.assurance.high) == pytest.approx((0.95, *interval))
    assert str(fit.assurance) == "Precision was checked on 20 known photos: 95 % (79 to 99 %)."
    assert "assumed" in str(first72.consensus(answers, "mean", 5).assurance)


@pytest.mark.parametrize(
    ("truth", "cause"), [({"photo": [7], "lat": 1, "lon": 2}, "in lat, lon"), ({"photo": [8], "x": 1}, "none of")]
)
def test_mismatched_truth_raises(truth, cause):
    with pytest.raises(first72.InputError, match=cause):
        first72.consensus(ANSWERS, truth=pd.DataFrame(truth))


def make_locations(points, radius90=1.0, p_within=0.5):
    return first72.Locations(points, np.full(2, radius90), np.full(2, p_within), np.zeros(2))


@pytest.mark.parametrize(
    ("method", "result", "rule"),
    [
        ("learn", None, "Profiles"),
        ("learn", first72.Profiles(np.ones(2)), "one row per volunteer"),
        ("learn", first72.Profiles(-np.ones(3)), "0 or more"),
        ("place", (1, 2), "one point"),
        ("place", np.nan, "finite location"),
        ("locate", np.zeros(2), "Locations"),
        ("locate", make_locations(np.zeros(2)), "one row per photo"),
        ("locate", make_locations(np.zeros((2, 1)), radius90=np.nan), "radius90"),
        ("locate", make_locations(np.zeros((2, 1)), p_within=2), "p_within"),
    ],
)
def test_a_faulty_estimator_is_named_with_its_rule(method, result, rule):
    faulty = type("Faulty", (first72.Estimator,), {method: lambda *_: result})
    with pytest.raises(first72.AgentError, match=f"Faulty .*{rule}"):
        first72.consensus(ANSWERS, faulty())
