"""Each sampling strategy on a case small enough to compute manually."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import first72
from first72.geotagging.evaluation import score_run_samples
from first72.geotagging.minhash import assign_buckets
from first72.geotagging.samples import draw_stratified_rows
from first72.geotagging.scores import compute_volatility, compute_wilson_interval
from first72.geotagging.strategies import choose_cell_degrees
from first72.geotagging.terms import TermSets


def make_photos(hits, **columns):
    """Return photos with `columns` whose estimate is exact where `hits` is 1, and a degree north where it is 0."""
    photos = pd.DataFrame({"photo": range(len(hits)), "true_lat": 10.05, "true_lon": 20.05, **columns})
    return photos.assign(lat=photos["true_lat"] + 1 - np.array(hits), lon=photos["true_lon"])


def compute_scores(hits, options=None, **columns):
    return first72.evaluate(make_photos(hits, **columns), **options or {}).samples.set_index("sample")


def test_geographic_uniform_keeps_the_median_count_of_each_cell():
    # Cells of 5 hits, 2 misses and 1 miss: the median is 2, which keeps 2 + 2 + 1.
    row = compute_scores([1] * 5 + [0] * 3, true_lat=[10.05] * 5 + [10.15] * 2 + [40.05]).loc["geographic_uniform"]
    assert (row.photos, row.precision) == (5, 0.4)
    assert row.volatility == pytest.approx(100 * (0.4 - 0.625) / 0.625)


@pytest.mark.parametrize(("span", "size"), [(50, 0.1), (1, 0.1), (0.6, 0.05), (0.3, 0.02), (0, 0.01)])
def test_a_small_footprint_gets_finer_cells(span, size):
    assert choose_cell_degrees(np.array([0, 0]), np.array([179.9, 179.9 + span])) == size


def test_user_uniform_keeps_one_photo_per_user():
    row = compute_scores([1, 1, 1, 1, 0, 0, 0], user=["a", "a", "a", "a", "b", "", None]).loc["user_uniform"]
    assert (row.photos, row.precision) == (4, 0.25)


def test_a_random_strategy_averages_its_draws_and_follows_its_seed():
    hits, users = [1, 0, 0, 0] * 100, np.arange(400) // 4
    first, same_seed, other_seed = (
        compute_scores(hits, {"seed": seed}, user=users).loc["user_uniform"] for seed in (1, 1, 2)
    )
    assert first.precision == same_seed.precision != other_seed.precision
    assert first.precision == pytest.approx(0.25, abs=0.03)
    assert first.low < 0.2 and first.high > 0.3


def test_text_based_keeps_photos_with_at_least_the_median_number_of_terms():
    # 0, 1, 2, 3 and 4 terms: "old town" is three.
    tags = ["2012,at", "cat,Cat", "cat,dog", "old town", "old town,sea"]
    row = compute_scores([0, 0, 0, 1, 1], tags=tags).loc["text_based"]
    assert (row.photos, row.precision) == (3, pytest.approx(2 / 3))


def test_text_diversity_keeps_one_photo_per_text():
    row = compute_scores([1, 1, 1, 0, 0], tags=["sea,pier", "Pier,SEA", "sea,pier,2019", "sea,cliff", "farm"]).loc[
        "text_diversity"
    ]
    assert (row.photos, row.precision) == (3, pytest.approx(1 / 3))


def test_texts_share_a_bucket_with_their_similarity_to_the_power_of_100():
    rng = np.random.default_rng(0)
    terms = rng.integers(0, 2**64, (500, 100), dtype=np.uint64)
    pairs = TermSets(np.cumsum([0, *[100, 99] * 500]), np.hstack([terms, terms[:, :99]]).ravel())
    actual = assign_buckets(pairs, rng)
    assert np.mean(actual[::2] == actual[1::2]) == pytest.approx(0.99**100, abs=0.06)


def test_geographically_focused_gives_a_sample_per_country_and_continent():
    actual = compute_scores(
        [1, 0, 1, 0], country=["NA", "na", "Australia", ""], continent=["Africa"] * 2 + ["Australia"] * 2
    )
    actual = actual[actual["strategy"] == "geographically_focused"]
    assert actual["precision"].to_dict() == {
        "continent: Africa": 0.5,
        "continent: Australia": 0.5,
        "country: Australia": 1,
        "country: NA": 0.5,
    }


def test_ambiguity_splits_at_the_median_entropy_of_shared_names():
    # Entropies: Springfield ln 3, Perth ln 2, London 0.562, Oslo 0. The median of the first three is Perth's.
    towns = ["Springfield"] * 3 + ["Perth"] * 2 + ["London"] * 4 + ["Oslo", ""]
    photos = make_photos([0, 0, 1] + [1] * 8, town=towns, place_id=[1, 2, 3, 4, 5, 6, 6, 6, 7, 8, None])
    result = first72.evaluate(photos)
    actual = result.summary["samples"]["ambiguity"]
    assert (actual["ambiguous"]["photos"], actual["ambiguous"]["precision"]) == (3, pytest.approx(1 / 3))
    assert (actual["unambiguous"]["photos"], actual["unambiguous"]["precision"]) == (8, 1)
    entropy = result.breakdowns["place_entropy"].set_index("town")["entropy"].to_dict()
    assert entropy == pytest.approx({"Springfield": 1.0986, "Perth": 0.6931, "London": 0.5623, "Oslo": 0}, abs=1e-4)


def test_visual_gives_a_sample_per_concept_and_counts_a_building_once():
    actual = compute_scores(
        [1, 0, 0, 1, 0], concepts=["tower, Church", "kitten,church,kitten", "kitten:0.9", None, "tower, Church"]
    )
    assert actual.loc[actual["strategy"] == "visual", ["photos", "precision"]].T.to_dict("list") == {
        "buildings": [3, pytest.approx(1 / 3)],
        "concept: church": [3, pytest.approx(1 / 3)],
        "concept: kitten": [2, 0],
        "concept: tower": [2, 0.5],
    }


def test_volatility_gives_the_papers_table_2_from_its_table_1():
    precision = compute_volatility([9.82, 10.16, 11.33, 13.32], [21.78, 24.61, 23.43, 27.36])
    assert precision.round(1).tolist() == [-54.9, -58.7, -51.6, -51.3]
    assert compute_volatility([657, 399, 522, 278], [342, 57, 240, 22]).astype(int).tolist() == [92, 600, 117, 1163]


def test_volatility_is_nan_for_zero_or_infinite_values():
    assert np.isnan(compute_volatility([1, 0, 1, np.inf], [0, 0, np.inf, 1])).all()


def test_intervals_match_reference_values():
    # Newcombe (1998), 81 of 263; the binomial tables' ranks 40 and 61 for the median of 100.
    assert compute_wilson_interval(81 / 263, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    row = score_run_samples(make_photos([1] * 100), np.arange(1, 101), 1).iloc[0]
    assert (row.median_low_km, row.median_error_km, row.median_high_km) == (40, 50.5, 61)


def test_strategies_without_their_column_are_skipped_by_name():
    summary = first72.evaluate(make_photos([1, 0], user=["a", "b"], tags="", town="Oslo")).summary
    assert set(summary["samples"]) == {"geographic_uniform", "user_uniform", "geographically_focused"}
    assert set(summary["skipped"]) == {"text_based", "text_diversity", "ambiguity", "visual"}
    assert summary["skipped"]["ambiguity"] == "no place_id column"


def test_breakdown_by_terms():
    tags = ["", "sea", "sea", ",".join(f"tag{letter}" for letter in "abcdefghijkl")]
    actual = first72.evaluate(make_photos([0, 1, 0, 1], tags=tags)).breakdowns["terms"]
    assert actual[["terms", "photos", "precision"]].values.tolist() == [["0", 1, 0], ["1", 2, 0.5], ["10–14", 1, 1]]


def test_custom_strategies_are_plain_functions():
    def night(photos):
        return photos["hour"] >= 20

    def half_day(photos):
        return np.where(photos.hour < 12, "am", "pm")

    def latest(photos):
        return photos.nlargest(1, "hour")

    def reordered(photos):
        return photos.sort_values("hour", ascending=False)["hour"] > 22

    def coin(photos, rng):
        return photos.sample(2, random_state=rng)

    def by_camera(photos):
        return photos["camera"]

    custom = [night, half_day, latest, reordered, coin, by_camera]
    result = first72.evaluate(make_photos([1, 1, 1, 0], hour=[1, 13, 21, 23]), strategies=custom, repeats=100)
    assert result.samples.set_index("sample")["precision"][2:].to_dict() == {
        "night": 0.5,
        "half_day: am": 1,
        "half_day: pm": pytest.approx(2 / 3),
        "latest": 0,
        "reordered": 0,
        "coin": pytest.approx(0.75, abs=0.08),
    }
    assert result.summary["skipped"]["by_camera"] == "no camera column"


@pytest.mark.parametrize(
    ("strategies", "message"),
    [
        ({"mine": lambda photos: [True]}, "mine must return"),
        ({"mine": lambda photos: 1 / 0}, "mine failed: ZeroDivisionError"),
        ({"mine": lambda photos: {}["key"]}, "mine failed: KeyError"),
        ({"visual": len}, "Two strategies are called 'visual'"),
    ],
)
def test_a_faulty_strategy_is_named(strategies, message):
    with pytest.raises(first72.InputError, match=message):
        first72.evaluate(make_photos([1, 0]), strategies=strategies)


def test_in_a_run_a_photo_without_a_pin_is_a_miss_and_the_median_is_over_pins():
    photos = pd.DataFrame({"true_lat": [1, 1, 1, 1, np.nan], "true_lon": 1.0, "town": [*"aabb", ""]})
    actual = score_run_samples(photos, [0.5, 1.0, np.inf, np.nan, 0.1], 1).set_index("sample")
    assert actual.loc["reference", ["photos", "precision", "coverage", "median_error_km"]].tolist() == [
        4,
        0.25,
        0.5,
        0.75,
    ]
    assert actual.loc["town: b", "volatility"] == -100
    assert np.isnan(actual.loc["town: b", "median_error_km"])
    assert score_run_samples(photos[:0], [], 1)["photos"].tolist() == [0]


@given(st.lists(st.integers(0, 5), min_size=1, max_size=40), st.integers(1, 4))
def test_a_draw_takes_distinct_rows_up_to_the_limit(groups, limit):
    groups = np.array(groups)
    for draw in draw_stratified_rows(limit, groups, np.random.default_rng(0), 3):
        assert len(set(draw)) == len(draw)
        assert np.bincount(groups[draw]).tolist() == np.minimum(np.bincount(groups), limit).tolist()


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from([0, 0.5, 1, 7, np.inf])), min_size=1, max_size=30))
def test_scores_equal_a_plain_group_by(rows):
    photos = pd.DataFrame(rows, columns=["town", "error"]).assign(true_lat=0.0, true_lon=0.0)
    actual = score_run_samples(photos, photos["error"], 1).set_index("sample")
    for town, errors in photos.groupby("town")["error"]:
        expected = [(errors < 1).mean(), errors[errors < np.inf].median()]
        assert actual.loc[f"town: {town}", ["precision", "median_error_km"]].tolist() == pytest.approx(
            expected, nan_ok=True
        )
