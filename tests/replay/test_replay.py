"""A replay uses the real answers and nothing else."""

import json

import numpy as np
import pandas as pd
import pytest

import first72

ALL = "locked,redundancy=1000"


@pytest.fixture(scope="module")
def log():
    """Each of 150 photos on a plane has from one to six answers, by 40 people."""
    rng = np.random.default_rng(0)
    truth = pd.DataFrame({"photo": range(150), "x": rng.uniform(0, 900, 150), "y": rng.uniform(0, 500, 150)})
    pairs = [
        (photo, f"v{volunteer}") for photo in range(150) for volunteer in rng.choice(40, 1 + photo % 6, replace=False)
    ]
    answers = pd.DataFrame(pairs, columns=["photo", "volunteer"]).merge(truth)
    answers[["x", "y"]] += rng.normal(0, 4, (len(answers), 2))
    return answers, truth


def test_every_answer_and_a_mean_give_the_plain_means_score(log):
    answers, truth = log
    errors = np.linalg.norm(answers.groupby("photo")[["x", "y"]].mean() - truth[["x", "y"]], axis=1)
    runs = first72.replay(answers, truth, ALL, radius_km=5, reps=2).runs
    assert runs.answers.tolist() == [len(answers)] * 2
    assert runs.right.tolist() == pytest.approx([(errors <= 5).sum()] * 2, abs=1) and set(runs.right + runs.wrong) == {
        150
    }


def test_a_fixed_redundancy_takes_that_many_answers_or_all_there_are(log):
    runs = first72.replay(*log, ["locked", "random", "breadth-first", "depth-first"], 5, reps=1).runs
    assert set(runs.answers) == {25 * (1 + 2 + 3 * 4)} and set(runs.right + runs.wrong) == {150}


def test_a_budget_caps_the_answers_of_every_policy(log):
    runs = first72.replay(*log, ["locked", "early-stop", "adaptive"], 10, reps=1, budget=120).runs
    assert runs.answers.tolist()[:2] == [120, 120] and 0 < runs.answers[2] <= 120
    with pytest.raises(first72.InputError, match="budget"):
        first72.replay(*log, "locked", budget=-1)


def test_known_photos_and_those_without_a_truth_are_not_scored(log):
    answers, truth = log
    runs = first72.replay(answers, truth[:100], [ALL, ALL + ",estimator=robust"], 5, known=30, reps=1).runs
    assert set(runs.right + runs.wrong) == {70} and set(runs.unscored) == {50}
    assert runs.answers[0] < runs.answers[1] == len(answers)


def test_the_order_of_rows_changes_nothing(log):
    answers, truth = log
    first, second = (first72.replay(rows, truth, "adaptive", 10, 20, 1).runs for rows in (answers, answers[::-1]))
    pd.testing.assert_frame_equal(first, second)
    assert first.precision[0] > 0.9


def test_the_command_prints_the_same_figures_and_explains_a_mistake(log, cli, tmp_path):
    for name, table in zip(("answers", "truth"), log, strict=True):
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    command = ["replay", "answers.csv", "--truth", "truth.csv", "--policy", "locked", "--radius-km", 5, "--reps", 2]
    right = json.loads(cli(*command, "--json").stdout)["policies"]["locked"]["right"]["mean"]
    assert right == first72.replay(*log, "locked", 5, reps=2).runs.right.mean()
    assert f"{right:.0f}" in cli(*command).stdout
    assert "leaves no pin to score" in cli(*command, "--known", 150).stderr


# The tolerance is 0.03. With 8 repetitions the standard error is under 0.01, except on the small otb log (0.017).
@pytest.mark.parametrize(
    ("name", "radius", "min_precision"),
    [("geoguessr_answers.csv", 2500, 0.87), ("fish_answers.csv.gz", 10, 0.87), ("otb_answers.csv.gz", 5, 0.85)],
)
def test_adaptive_holds_its_precision_on_real_people(shared, name, radius, min_precision):
    truth = shared / "data" / f"{name.split('_')[0]}_truth.csv"
    runs = first72.replay(shared / "data" / name, truth, "adaptive,precision=0.9", radius, known=40, reps=8).runs
    assert runs.right.sum() / (runs.right + runs.wrong).sum() > min_precision
