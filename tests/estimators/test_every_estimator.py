"""Properties that every registered estimator must satisfy."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import first72
from first72.estimators.registry import ESTIMATORS, make_estimator
from first72.geo import geodesic_km, shift_position

pytestmark = pytest.mark.parametrize("estimator", ESTIMATORS)
few_examples = settings(max_examples=4)
seeds = st.integers(0, 10_000)
AXES = [["x"], ["x", "y"], ["lat", "lon"]]


def make_answers(seed, axes, photos=60, volunteers=8, centre=(45, 10)):
    """Return (answers, truth), with three normal clicks per photo; on the globe, sigmas are in km."""
    rng = np.random.default_rng(seed)
    sigma, truth = np.linspace(0.2, 1.2, volunteers), rng.uniform(-30, 30, (photos, len(axes)))
    photo = np.repeat(np.arange(photos), 3)
    volunteer = rng.random((photos, volunteers)).argsort(axis=1)[:, :3].ravel()
    clicks = truth[photo] + sigma[volunteer, None] * rng.standard_normal(truth[photo].shape)
    if "lat" in axes:
        clicks, truth = (np.column_stack(shift_position(*centre, *points.T)) for points in (clicks, truth))
    return pd.DataFrame({"photo": photo, "volunteer": volunteer, **dict(zip(axes, clicks.T, strict=True))}), truth


def get_radius90(locations):
    return locations["radius90_km" if "lat" in locations else "radius90"].to_numpy()


def compute_errors(locations, truth, axes):
    points = locations[axes].to_numpy()
    return geodesic_km(*points.T, *truth.T) if "lat" in axes else np.linalg.norm(points - truth, axis=1)


@pytest.mark.parametrize(
    ("axes", "offset", "radius"), [*((axes, 0, 0.5) for axes in AXES), (AXES[1], 0.5, 0.5), (AXES[1], 1, 2)], ids=str
)
def test_known_photos_calibrate_the_uncertainty(estimator, axes, offset, radius):
    answers, truth = make_answers(1, axes, photos=1600, volunteers=20)
    # The other photos repeat the known photos' offsets, so that sampling error cannot pass for miscalibration.
    truth += offset * np.tile(np.random.default_rng(0).standard_normal((400, len(axes))), (4, 1))
    known = pd.DataFrame(truth[:400], columns=axes).assign(photo=range(400))
    locations = first72.consensus(answers, estimator, radius_km=radius, truth=known).locations[400:]
    error = compute_errors(locations, truth[400:], axes)
    assert (error < get_radius90(locations)).mean() == pytest.approx(0.9, abs=0.05 if offset else 0.03)
    assert locations.p_within.mean() == pytest.approx((error < radius).mean(), abs=0.04)


def test_without_known_photos_a_shared_error_is_assumed(estimator):
    answers, truth = make_answers(1, AXES[1], photos=500, volunteers=20)
    truth += 0.4 * np.random.default_rng(0).standard_normal(truth.shape)
    locations = first72.consensus(answers, estimator).locations
    assert (compute_errors(locations, truth, AXES[1]) < get_radius90(locations)).mean() > 0.88


@few_examples
@given(seeds, st.sampled_from(AXES[:2]), st.sampled_from([1e-9, 1e-3, 1609.344, 1e9]), st.floats(-1e3, 1e3))
def test_unit_and_origin_do_not_matter(estimator, seed, axes, unit, origin):
    answers, _ = make_answers(seed, axes)
    moved = answers.assign(**{axis: (answers[axis] + origin) * unit for axis in axes})
    baseline, other = first72.consensus(answers, estimator), first72.consensus(moved, estimator, radius_km=unit)
    np.testing.assert_allclose(other.locations[axes] / unit - origin, baseline.locations[axes], atol=1e-3)
    np.testing.assert_allclose(other.locations.radius90 / unit, baseline.locations.radius90, rtol=1e-2)
    np.testing.assert_allclose(other.locations.p_within, baseline.locations.p_within, atol=1e-2)
    np.testing.assert_allclose(other.volunteers.sigma / unit, baseline.volunteers.sigma, rtol=1e-2)


def assert_same_when_renamed(answers, estimator, seed):
    rng = np.random.default_rng(seed)
    photos, volunteer_ids = (rng.permutation(answers[name].max() + 1) for name in ("photo", "volunteer"))
    renamed = answers.assign(photo=photos[answers.photo], volunteer=volunteer_ids[answers.volunteer])
    baseline, other = (
        first72.consensus(table, estimator) for table in (answers, renamed.sample(frac=1, random_state=1))
    )
    for table, name, ids in (("locations", "photo", photos), ("volunteers", "volunteer", volunteer_ids)):
        before, after = getattr(baseline, table), getattr(other, table).set_index(name)
        after = after.loc[ids[before[name]]].reset_index(drop=True)
        pd.testing.assert_frame_equal(
            after, before.drop(columns=name), rtol=1e-4, atol=1e-5 if table == "locations" else 1e-8
        )


@few_examples
@given(seeds, st.sampled_from(AXES), st.sampled_from([2, 9]))
def test_ids_and_row_order_do_not_matter(estimator, seed, axes, decimals):
    assert_same_when_renamed(make_answers(seed, axes)[0].round(decimals), estimator, seed)


def test_ids_and_row_order_do_not_affect_subsampling(estimator):
    assert_same_when_renamed(make_answers(0, AXES[1], photos=4500, volunteers=5)[0], estimator, 0)


def test_no_radius_is_wider_than_the_earth(estimator):
    answers = pd.DataFrame({"photo": 0, "volunteer": range(22), "lat": [41, -30] + [None] * 20})
    pin = first72.consensus(answers.assign(lon=3 * answers.lat), estimator).locations.iloc[0]
    assert pin.radius90_km < 20_016 and pin.reason == "many could not place it"


@few_examples
@given(seeds, st.floats(-70, 70))
def test_results_are_invariant_across_the_antimeridian(estimator, seed, lat):
    baseline, across = (
        first72.consensus(make_answers(seed, AXES[2], centre=(lat, lon))[0], estimator).locations for lon in (0, 180)
    )
    assert geodesic_km(baseline.lat, baseline.lon + 180, across.lat, across.lon).max() < 0.02
    assert across.lon.between(-180, 180).all()


SPARSE = {
    "a lone click": [(0, 0, 5.0)],
    "no photo has two answers": [(0, 0, 5.0), (1, 1, 7.0), (2, 0, 6.0)],
    "identical clicks": [(photo, volunteer, 0.1 * photo) for photo in range(8) for volunteer in range(3)],
    "all in one place": [(photo, volunteer, 5.0) for photo in range(8) for volunteer in range(2)],
    "one shared photo": [(0, 0, 5.0), (0, 1, 5.1), (1, 2, 9.0)],
    "a copier": [
        (photo, volunteer, photo + (volunteer == 2) * 0.01 * (-1) ** photo)
        for photo in range(9)
        for volunteer in range(3)
    ],
}


@pytest.mark.parametrize("axes", AXES, ids="".join)
@pytest.mark.parametrize("case", SPARSE)
def test_sparse_tables_give_finite_results(estimator, case, axes):
    answers = pd.DataFrame(SPARSE[case], columns=["photo", "volunteer", axes[0]])
    answers[axes[-1]] = answers[axes[0]]
    locations = first72.consensus(answers, estimator).locations
    np.testing.assert_allclose(locations[axes[0]], answers.groupby("photo")[axes[0]].mean(), atol=0.06)
    assert np.isfinite(get_radius90(locations)).all()
    assert locations.p_within.between(0, 1).all()


@few_examples
@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 4), st.integers(-3, 3), st.integers(-3, 3)), min_size=1))
def test_any_small_table_is_placed_among_its_clicks(estimator, rows):
    answers = pd.DataFrame(rows, columns=["photo", "volunteer", "x", "y"]).drop_duplicates(["photo", "volunteer"])
    locations, clicks = first72.consensus(answers, estimator).locations.set_index("photo"), answers.groupby("photo").x
    assert locations.x.between(clicks.min() - 1e-6, clicks.max() + 1e-6).all()
    assert np.isfinite(locations.radius90).all()


@pytest.mark.parametrize("axes", AXES, ids="".join)
def test_photos_without_a_click_stay_in_the_table(estimator, axes):
    answers = pd.DataFrame({"photo": ["b", "a"], "volunteer": ["u", "v"], **dict.fromkeys(axes, np.nan)})
    locations = first72.consensus(answers, estimator).locations
    assert locations.photo.tolist() == ["a", "b"]
    assert locations[axes].isna().all(axis=None) and locations.review.all()
    empty = first72.consensus(answers.iloc[:0], estimator)
    assert len(empty.locations) == len(empty.volunteers) == 0
    assert list(empty.locations) == list(locations)


def test_location_does_not_depend_on_the_batch(estimator):
    table, _ = make_answers(3, ["x", "y"], photos=300)
    answers = first72.Answers(np.array(table.photo), np.array(table.volunteer), table[["x", "y"]].values.copy(), 300, 9)
    instance = make_estimator(estimator)
    profiles = instance.learn(answers)
    first = first72.Answers(answers.photo[:3], answers.volunteer[:3], answers.points[:3], 1, 9)
    alone, together = instance.locate(first, profiles, 1.0), instance.locate(answers, profiles, 1.0)
    np.testing.assert_allclose(alone.points[0], together.points[0], atol=0.02)
    newcomer = first72.Answers(np.array([0]), np.array([8]), np.array([[1.0, 2.0]]), 1, 9)
    assert 0 < instance.locate(newcomer, profiles, 1.0).radius90[0] < np.inf
