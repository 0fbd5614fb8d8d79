import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import first72
from first72.policies.kshot import KShot
from first72.policies.selection import choose_teams, compute_preferences, estimate_relative_probability
from first72.studies.paper.population import SyntheticCrowd


def compute_mean_measure(measure, seeds, **options):
    return np.mean([first72.experiment(seed=seed, **options).summary[measure] for seed in range(seeds)])


@pytest.mark.parametrize(
    ("policy", "error", "max_load"),
    [
        ("random", 0.0253, 1.09),
        ("random,estimator=direct", 0.0184, 1.09),
        ("random,estimator=conservative", 0.0177, 1.09),
        ("random,estimator=iterative", 0.0155, 1.09),
        ("random,estimator=conservative2", 0.0154, 1.09),
        ("oracle", 0.0152, 1.09),
        ("kshot,greediness=1.1", 0.0124, 2.16),
        ("kshot,greediness=1.4", 0.0080, 4.68),
        ("kshot,greediness=2", 0.0053, 7.54),
    ],
)
def test_the_authors_figures_over_50_populations(policy, error, max_load):
    results = [first72.experiment(policy=policy, seed=seed).summary for seed in range(50)]
    assert np.mean([summary["error"] for summary in results]) == pytest.approx(error, abs=0.001)
    assert np.mean([summary["max_load"] for summary in results]) == pytest.approx(max_load, rel=0.1)


def test_adaptive_halves_the_error_of_kshot_at_less_load():
    adaptive, kshot = (compute_mean_measure("error", 2, policy=policy) for policy in ("adaptive,max_load=2", "kshot"))
    assert adaptive < 0.5 * kshot


@pytest.mark.parametrize("dimensions", [1, 2])
def test_spatial_policies_have_lower_error_under_gnm(dimensions):
    policies = ["adaptive,estimator=spatial", "spatial-kshot,greediness=2", "kshot,greediness=2", "random"]
    errors = [
        compute_mean_measure("error", 3, model="gnm", policy=policy, photos=4000, dimensions=dimensions)
        for policy in policies
    ]
    assert errors == sorted(errors)


@given(
    st.sampled_from(["random", "kshot", "spatial-kshot", "adaptive", "oracle"]),
    st.sampled_from(["cnm", "gnm"]),
    st.integers(1, 150),
    st.integers(1, 12),
    st.integers(1, 12),
    st.integers(1, 2),
)
def test_the_budget_is_spent_and_nobody_answers_twice(policy, model, photos, volunteers, redundancy, dimensions):
    redundancy = min(redundancy, volunteers)
    result = first72.experiment(
        model, policy, photos, volunteers, redundancy, estimator="spatial", dimensions=dimensions
    )
    assert result.summary["answers"] == len(result.answers) == photos * redundancy
    assert result.answers.photo.nunique() == photos
    assert not result.answers.duplicated(["photo", "volunteer"]).any()
    assert np.isfinite(result.summary["error"])


@given(st.floats(1, 20), st.integers(40, 400), st.integers(2, 30), st.integers(2, 5))
def test_adaptive_never_exceeds_its_load(max_load, photos, volunteers, redundancy):
    policy = f"adaptive,max_load={max_load},estimator=mean"
    result = first72.experiment("cnm", policy, photos, volunteers, min(redundancy, volunteers))
    assert result.summary["max_load"] <= max_load
    assert result.answers.photo.nunique() == photos


def test_a_seed_fixes_the_result_and_the_population():
    first, second = (first72.experiment(policy=policy, photos=300, seed=5) for policy in ("kshot", KShot()))
    assert first.summary == second.summary
    assert first.volunteers.true_sigma.equals(first72.experiment(photos=900, seed=5).volunteers.true_sigma)


def test_sigma_error_is_the_norm_of_log_ratios_over_the_number_of_volunteers():
    result = first72.experiment(estimator="direct", photos=500)
    log_ratio = np.log(result.volunteers.sigma / result.volunteers.true_sigma)
    assert result.summary["sigma_error"] == pytest.approx(np.linalg.norm(log_ratio) / 50)


def test_gnm_sigmas_stay_in_the_papers_range():
    sigmas = SyntheticCrowd("gnm", 200, 300, 1, seed=0).sampled_sigmas
    assert sigmas.min() >= 0.01 and np.quantile(sigmas, 0.99) < 0.21 < 2 * sigmas.max()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policy": "machine", "photos": 20}, "requested no answer"),
        ({"policy": "kshoot"}, "Did you mean 'kshot'"),
        ({"policy": "kshot,greediness=0.5"}, "greediness"),
        ({"policy": "adaptive,max_load=nan"}, "max_load"),
        ({"policy": "random,redundancy=2", "redundancy": 4}, "twice"),
        ({"model": "xyz"}, "Unknown model"),
        ({"redundancy": 51}, "redundancy"),
        ({"photos": 0}, "photos"),
        ({"photos": 5_000_000, "redundancy": 50}, "at most"),
        ({"seed": -1}, "seed"),
    ],
)
def test_invalid_arguments_are_named(options, message):
    with pytest.raises(first72.InputError, match=message):
        first72.experiment(**options)


def test_preferences_follow_the_papers_formula():
    weights = np.array([1.0, 4.0, 100.0])
    np.testing.assert_allclose(compute_preferences(weights**-0.5, 2), 2 ** (weights / 99) / 2 ** (100 / 99))
    assert compute_preferences(np.full(2, np.nan), 2).tolist() == compute_preferences(np.ones(2), 2).tolist() == [1, 1]


def test_the_fast_samplers_match_a_draw_for_everyone():
    rng, preference = np.random.default_rng(0), np.array([0.6, 1.0, 0.5, 0.9, 0.5, 0.7, 1.0])
    literal = np.argsort(-preference * rng.random((100_000, 7)), axis=1)[:, :3]
    by_team = [
        np.bincount(teams @ [49, 7, 1], minlength=343) for teams in (literal, choose_teams(preference, 100_000, 3, rng))
    ]
    assert (np.abs(by_team[0] - by_team[1]) <= 4.5 * np.sqrt(sum(by_team))).all()
    served, counts = (
        [estimate_relative_probability(preference, 0, 3, rng) for _ in range(300)],
        np.bincount(literal.ravel()),
    )
    assert np.mean(served) == pytest.approx(counts[0] / counts.max(), abs=0.02)


@pytest.mark.parametrize("figure", ["cnm", "gnm"])
def test_reproduce_writes_tables_and_an_offline_page(cli, tmp_path, figure):
    process = cli("reproduce", figure, "--reps", 1, "--photos", 60, "--jobs", 1, "--out", "paper")
    assert process.returncode == 0 and "conservative2" in process.stdout
    assert "<script src" not in (tmp_path / "paper" / f"{figure}.html").read_text()[-200_000:]
    assert (tmp_path / "paper" / f"{figure}.csv").read_text().count("oracle") == 2


def test_reproduce_budget_as_json(cli):
    results = json.loads(cli("reproduce", "budget", "--reps", 1, "--photos", 60, "--jobs", 1, "--json").stdout)
    needed = results["budget"]["answers_needed"]
    assert needed["oracle"] < needed["direct"] < (needed["mean"] or 25)


def test_reproduce_does_not_overwrite_a_user_file(cli, tmp_path):
    (tmp_path / "cnm.csv").write_text("mine")
    process = cli("reproduce", "cnm", "--out", ".")
    assert process.returncode == 2 and (tmp_path / "cnm.csv").read_text() == "mine"


class FirstVolunteers(first72.Policy):
    estimator = "mean"

    def choose_volunteer(self, photo, idle, board):
        return min(idle, key=lambda member: member.index)


@pytest.mark.parametrize("dimensions", [1, 2])
def test_a_custom_policy_chooses_its_volunteers_and_gets_their_theoretical_error(dimensions):
    result = first72.experiment("cnm", FirstVolunteers, 1000, redundancy=2, dimensions=dimensions)
    assert result.volunteers["answers"].tolist() == [1000, 1000] + [0] * 48
    sigma = np.hypot(*result.volunteers["true_sigma"][:2]) / 2
    mean_distance = sigma * (2 / np.pi if dimensions == 1 else np.pi / 2) ** 0.5  # half-normal, or Rayleigh
    assert result.summary["error"] == pytest.approx(mean_distance, rel=0.08)


def test_a_policy_that_overspends_leaves_the_last_photos_at_the_prior_mean():
    result = first72.experiment("cnm", "early-stop,confidence=0.999", 200, redundancy=2)
    assert result.summary["answers"] == 400
    assert result.locations["x"].iloc[-1] == 0.5
