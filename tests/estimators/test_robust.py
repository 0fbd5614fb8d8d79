"""The robust estimator on crowds whose truth is known."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter

import first72
from first72 import Robust
from first72.estimators.robust import constants
from first72.estimators.robust.model import RobustModel
from first72.geo import geodesic_km
lazy from benchmarks.real_crowds import RADII, load_data_set, score_estimator


def make_answers(
    seed, photos=1500, redundancy=3, volunteer_count=60, blunders=0.1, difficulty=0.4, tails=0.0, truth=None
):
    rng = np.random.default_rng(seed)
    truth = rng.uniform(-30, 30, (photos, 2)) if truth is None else truth
    sigma, rate = rng.lognormal(np.log(0.35), 0.9, volunteer_count), rng.beta(1, 1 / blunders - 1, volunteer_count)
    photo, volunteer_index = (
        np.repeat(np.arange(photos), redundancy),
        rng.random((photos, volunteer_count)).argsort(axis=1)[:, :redundancy].ravel(),
    )
    scale = (
        sigma[volunteer_index]
        * rng.lognormal(0, difficulty, photos)[photo]
        * rng.lognormal(0, tails, len(volunteer_index))
    )
    points = truth[photo] + scale[:, None] * rng.standard_normal((len(volunteer_index), 2))
    blunder = rng.random(len(volunteer_index)) < rate[volunteer_index]
    points[blunder] = rng.uniform(-30, 30, (blunder.sum(), 2))
    return first72.Answers(photo, volunteer_index, points, photos, volunteer_count), truth, sigma, rate


def add_known_photos(answers, truth, count=150):
    return replace(answers, known=np.where(np.arange(len(truth))[:, None] < count, truth, np.nan))


def fit_and_locate(answers):
    return Robust().locate(answers, Robust().learn(answers), 1.0)


@pytest.mark.parametrize("offset_index", [0, 3])
def test_the_mixture_matches_integration_on_a_grid(offset_index):
    points, sigmas, rate, area = np.array([[0, 0], [0.9, 0.2], [4, 3]]), np.array([0.4, 0.7, 1.5]), 0.15, 900
    model = RobustModel(2, 3, sigma=0.5).with_answers(
        first72.Answers(np.zeros(3, int), np.arange(3), points + 1e-4, 1, 3)
    )
    model.volunteers["log_likelihoods"][:, 0, : len(constants.GRID)] = (
        -1e4 * (constants.GRID - np.log(2 * sigmas)[:, None]) ** 2
    )
    model.volunteers["blunder_rate_override"], crowd = rate, model.crowd
    crowd["area"], crowd["difficulty_variance"], crowd["misleading_share"], crowd["far_share"] = area, 0, 0, 0
    crowd["offset_weights"] = np.eye(len(constants.OFFSET_RATIOS))[offset_index]
    pin = model.locate_photos([0], 1.0)[0]

    grid = np.array(list(product(np.linspace(-15, 15, 500), repeat=2)))
    squared_distances = ((grid[:, None] - points) ** 2).sum(axis=2)
    likelihood = (
        (1 - rate) * np.exp(-squared_distances / (2 * sigmas**2)) / (2 * np.pi * sigmas**2) + rate / area
    ).prod(axis=1)
    posterior = (
        gaussian_filter(likelihood.reshape(500, 500), 0.5 * constants.OFFSET_RATIOS[offset_index] / 0.06).ravel()
        / likelihood.sum()
    )
    distance = np.hypot(*(grid - pin["point"][:2]).T)
    assert pin["point"][:2] == pytest.approx(grid[posterior.argmax()], abs=0.08)
    assert pin["p_within"] == pytest.approx(posterior[distance < 1].sum(), abs=0.015)
    assert posterior[distance < pin["radius90"]].sum() == pytest.approx(0.9, abs=0.015)


def test_population_and_volunteer_parameters_are_recovered():
    answers, _, sigma, rate = make_answers(0, photos=3000, volunteer_count=120)
    profiles = Robust().learn(answers)
    population = profiles.population
    assert population.median_sigma == pytest.approx(np.exp(np.log(sigma).mean()), rel=0.1)
    assert (population.sigma_spread, population.difficulty_spread) == pytest.approx(
        (np.log(sigma).std(), 0.4), abs=0.08
    )
    assert population.blunder_rate == pytest.approx(rate.mean(), rel=0.15) and population.tail_spread < 0.25
    assert np.median(np.abs(np.log(profiles.sigma / sigma))) < 0.12
    assert np.corrcoef(profiles.blunder_rate, rate)[0, 1] > 0.8


def test_tail_spread_is_recovered():
    answers, truth, *_ = make_answers(1, photos=1500, redundancy=4, tails=0.7)
    assert Robust().learn(answers).population.tail_spread == pytest.approx(0.7, abs=0.12)
    locations = fit_and_locate(add_known_photos(answers, truth))
    assert (np.hypot(*(locations.points - truth).T) < locations.radius90).mean() == pytest.approx(0.9, abs=0.03)


def test_known_photos_identify_the_offset_ratio():
    answers, truth, sigma, _ = make_answers(5, difficulty=0.01)
    offset = 0.6 * np.median(sigma) * np.random.default_rng(0).standard_normal(truth.shape)
    independent, sharing = (
        Robust().learn(add_known_photos(answers, true_points, 300)).population
        for true_points in (truth, truth + offset)
    )
    assert independent.offset_ratio < 0.1 and sharing.offset_ratio == pytest.approx(0.6, rel=0.25)
    unaudited = replace(add_known_photos(answers, truth), audited=np.zeros(len(truth), bool))
    assert Robust().learn(unaudited).population.offset_ratio > 0.3


def test_known_photos_identify_sigmas_without_overlap():
    answers, truth, sigma, _ = make_answers(6, photos=600, redundancy=1, volunteer_count=12)
    assert np.corrcoef(np.log(Robust().learn(add_known_photos(answers, truth, 600)).sigma), np.log(sigma))[0, 1] > 0.9


def test_misleading_share_is_recovered():
    answers, truth, *_ = make_answers(7, redundancy=5)
    clean, rng = Robust().learn(answers).population, np.random.default_rng(0)
    misled = (answers.photo < 150) & (rng.random(len(answers.photo)) < 0.45)
    answers.points[misled] += rng.normal(0, 8, truth.shape)[answers.photo[misled]]
    assert clean.misleading_share < 0.015
    assert Robust().learn(answers).population.misleading_share == pytest.approx(0.1, abs=0.04)


@pytest.mark.parametrize(
    ("volunteer_count", "share", "spots", "jitter"),
    [(10, 1, 1, 0), (10, 1, 1, 0.3), (10, 1, 5, 0.05), (10, 1, 1000, 9), (900, 0.2, 1, 0), (900, 0.2, 1, 0.1)],
)
def test_repeated_positions_are_treated_as_blunders(volunteer_count, share, spots, jitter):
    answers, truth, *_ = make_answers(8, photos=900, volunteer_count=max(volunteer_count, 60))
    rng = np.random.default_rng(0)
    is_spam = (answers.volunteer < volunteer_count) & (rng.random(len(answers.photo)) < share)
    spot = rng.uniform(-20, 20, (spots, 2))[rng.integers(spots, size=is_spam.sum())]
    answers.points[is_spam] = spot + jitter * rng.standard_normal(spot.shape)
    answers = add_known_photos(answers, truth)
    profiles = Robust().learn(answers)
    locations = Robust().locate(answers, profiles, 1.0)
    right, outvoted = np.hypot(*(locations.points - truth).T) < 1, np.bincount(answers.photo, is_spam) == 2
    assert right[~locations.review].mean() > 0.95 and locations.review[outvoted & ~right].mean() > 0.9
    assert share < 1 or profiles.blunder_rate[:volunteer_count].min() > 0.8


@pytest.mark.parametrize("looked_up", [False, True])
def test_a_landmark_in_many_photos_is_still_placed(looked_up):
    truth = np.random.default_rng(9).uniform(-30, 30, (900, 2))
    truth[:180] = 3.14159, 2.71828
    answers = make_answers(9, photos=900, truth=truth)[0]
    if looked_up:
        answers.points[(answers.photo < 180) & (np.hypot(*(answers.points - truth[0]).T) < 3)] = truth[0]
    assert (np.hypot(*(fit_and_locate(answers).points - truth).T) < 1)[:180].mean() > 0.88


def test_viral_bimodal_and_rounded_regression_inputs(shared):
    viral, rivals, rounded = (
        first72.consensus(pd.read_csv(shared / f"faults/clicks/{name}.csv.gz"))
        for name in ("viral", "rivals", "rounded")
    )
    assert viral.locations.lat[0] == pytest.approx(41.5, abs=0.001)
    split = rivals.locations.query("answers > 3")
    assert split.review.all() and (split.reason == "the clicks point to rival places").mean() > 0.9
    assert rivals.locations.query("answers == 3").review.mean() < 0.5
    truth, pins = pd.read_csv(shared / "faults/clicks/rounded_truth.csv.gz"), rounded.locations
    assert rounded.volunteers.sigma.median() == pytest.approx(0.35, rel=0.3)
    assert (geodesic_km(pins.lat, pins.lon, truth.lat, truth.lon) < pins.radius90_km).mean() > 0.8


def test_miss_rate_on_simulated_answers_is_below_the_baselines(bench_world):
    run = first72.simulate(bench_world(seed=60, scale=0.25), "locked")
    miss_rates = {}
    for name in ("conservative2", "median", "robust"):
        pins = first72.consensus(run.answers, name).locations.query("answers == 3").merge(run.photos, on="photo")
        miss_rates[name] = (geodesic_km(pins.lat_x, pins.lon_x, pins.lat_y, pins.lon_y) > 1).mean()
    assert miss_rates["robust"] < min(miss_rates["conservative2"] / 5, 0.6 * miss_rates["median"])


def test_known_photos_calibrate_simulated_answers(bench_world):
    # This world's errors are independent, which only known photos can show: the prior assumes a shared offset.
    run = first72.simulate(bench_world(seed=60, scale=0.5), "locked")
    truth = run.photos[["photo", "lat", "lon"]].dropna()
    locations = first72.consensus(run.answers, truth=truth[::3]).locations
    pins = locations.query("answers == 3 and not known").merge(run.photos, on="photo")
    errors = geodesic_km(pins.lat_x, pins.lon_x, pins.lat_y, pins.lon_y)
    assert 0.87 < (errors < pins.radius90_km).mean() < 0.93
    assert pins.p_within.mean() == pytest.approx(1 - (errors > 1).mean(), abs=0.012)


def test_online_and_batch_modes_agree(bench_world):
    run = first72.simulate(bench_world(seed=61, scale=0.2), "locked,estimator=robust")
    merged = run.pins.query("hour > 40").merge(first72.consensus(run.answers).locations, on="photo")
    assert np.quantile(geodesic_km(merged.lat_x, merged.lon_x, merged.lat_y, merged.lon_y), 0.8) < 0.1


def test_the_larger_of_two_clusters_is_chosen():
    answers, truth, *_ = make_answers(2, photos=150, redundancy=30, volunteer_count=60)
    for photo in range(20):  # The smaller cluster is processed first on some photos and last on others.
        rows = 30 * photo + np.argsort(answers.volunteer[30 * photo : 30 * photo + 30])[:: (-1) ** photo][:8]
        answers.points[rows] += 15
    assert np.hypot(*(fit_and_locate(answers).points - truth).T).max() < 0.5


@pytest.mark.parametrize("separation", [0.0, 0.0002, 0.003])
def test_two_pairs_in_two_towns_give_one_town_and_a_flag(separation):
    clicks = {
        "lat": [41.32, 41.32 + separation, 41.11, 41.11 - separation],
        "lon": [19.45, 19.45, 20.08, 20.08 + separation],
    }
    pin = first72.consensus(pd.DataFrame({"photo": "p", "volunteer": list("abcd"), **clicks})).locations.iloc[0]
    assert geodesic_km(pin.lat, pin.lon, clicks["lat"], clicks["lon"]).min() < 0.5
    assert pin.review and pin.p_within < 0.7


def test_a_click_far_from_every_town_loses_to_one_in_a_town():
    rng = np.random.default_rng(3)
    truth = rng.uniform(-25, 25, (6, 2))[rng.integers(6, size=1500)] + rng.standard_normal((1500, 2))
    in_towns, anywhere = (
        make_answers(3, redundancy=2, blunders=0.2, truth=positions)[:2] for positions in (truth, None)
    )
    miss_rates = [
        (np.hypot(*(fit_and_locate(answers).points - true_points).T) > 5).mean()
        for answers, true_points in (in_towns, anywhere)
    ]
    assert miss_rates[0] < 0.6 * miss_rates[1]


@pytest.mark.parametrize(("name", "brier", "median_error"), [("geoguessr", 0.3, 690), ("otb", 0.126, 1.9)])
def test_real_crowds(shared, name, brier, median_error):
    answers, truth = load_data_set(shared / "data", name)
    score = score_estimator(answers["all"][0], truth, "robust", RADII[name])
    assert score["covered"] > 0.8 and score["sure and right"] >= 0.9 * score["sure"]
    assert score["Brier"] < brier and score["median error"] < median_error


@pytest.mark.parametrize("far", [(41.9, 20.3), (40.71234, 18.31234)])
def test_three_agreeing_clicks_outweigh_an_outlier_on_a_single_photo(far):
    clicks = pd.DataFrame([(41.312, 19.445), (41.3126, 19.446), (41.3114, 19.444), far], columns=["lat", "lon"])
    pin = first72.consensus(clicks.assign(photo=0, volunteer=range(4))).locations.iloc[0]
    assert pin.lat == pytest.approx(41.312, abs=0.001) and not pin.review


def test_dissent_lowers_the_claim_unless_it_is_a_spammers():
    answers, truth, *_ = make_answers(4, photos=600, redundancy=4, volunteer_count=20, blunders=0.02)
    is_spam = answers.volunteer == 0
    answers.points[is_spam] = np.random.default_rng(0).uniform(-30, 30, (is_spam.sum(), 2))
    is_far = np.hypot(*(answers.points - truth[answers.photo]).T) > 15
    model = Robust().learn(answers)
    far_ratios = model.model.locate_photos(model.photo_indexes, 1.0)["far_ratio"]
    has_spam, has_dissent = (np.bincount(answers.photo, mask) > 0 for mask in (is_spam, is_far & ~is_spam))
    assert np.median(far_ratios[has_dissent]) > 2
    assert np.median(far_ratios[has_spam & ~has_dissent]) < 1


# If dissent is ignored, the gaps are 0.105 and 0.07. Their standard errors are about 0.03.
@pytest.mark.parametrize(("name", "radius", "max_gap"), [("geoguessr", 2500, 0.06), ("fish", 20, 0.02)])
def test_claims_on_disputed_photos_of_real_crowds_are_near_their_precision(shared, name, radius, max_gap):
    tables, truth = load_data_set(shared / "data", name)
    axes, gaps = list(truth.columns[1:3]), []
    measure = geodesic_km if axes[0] == "lat" else lambda x, y, other_x, other_y: np.hypot(x - other_x, y - other_y)
    for answers in tables["three"][:3]:
        pins = first72.consensus(answers, radius_km=radius).locations.set_index("photo")
        is_dissent = measure(*answers[axes].to_numpy().T, *pins.loc[answers.photo, axes].to_numpy().T) > radius
        disputed = pins.loc[answers.photo[is_dissent].unique()].query("p_within > 0.7")
        true_points = truth.set_index("photo").loc[disputed.index, axes].to_numpy()
        gaps += list(disputed.p_within - (measure(*disputed[axes].to_numpy().T, *true_points.T) <= radius))
    assert len(gaps) > 50 and np.mean(gaps) < max_gap
