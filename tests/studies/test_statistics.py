import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from first72.studies.compare.best_setting import confirm_best_setting
from first72.studies.compare.districts import find_fewest_pins_per_capita
from first72.studies.compare.finding import find_winner
from first72.studies.runs.intervals import compute_means, compute_policy_differences
from first72.studies.runs.seeds import derive_seeds

# Student's 1908 data: extra hours of sleep for ten patients under two drugs.
HOURS = "0.7 -1.6 -0.2 -1.2 -0.1 3.4 3.7 0.8 0 2  1.9 0.8 1.1 0.1 -0.1 4.4 5.5 1.6 4.6 3.4"
SLEEP = pd.DataFrame({"policy": [*"a" * 10, *"b" * 10], "rep": [*range(10)] * 2, "hours": map(float, HOURS.split())})


def test_intervals_match_students_sleep_data():
    first = compute_means(SLEEP, ["policy"], ["hours"]).iloc[0]
    assert [first["mean"], first["low"], first["high"]] == pytest.approx([0.75, -0.5297804, 2.0297804])
    difference = compute_policy_differences(SLEEP.sample(frac=1, random_state=0), [], ["hours"], "a").iloc[0]
    assert [difference["mean"], difference["low"], difference["high"]] == pytest.approx([1.58, 0.7001142, 2.4598858])
    assert difference["verdict"] == "higher"


def test_a_missing_run_leaves_only_its_own_pair_out():
    difference = compute_policy_differences(SLEEP.drop(index=8), [], ["hours"], "a").iloc[0]
    assert (difference["runs"], difference["mean"]) == (9, pytest.approx((15.8 - 4.6) / 9))


def test_undefined_figures_are_skipped_and_one_run_has_no_interval():
    table = compute_means(pd.DataFrame({"policy": "a", "x": [np.nan, 2.0], "y": np.nan}), ["policy"], ["x", "y"])
    assert table["runs"].tolist() == [1, 0]
    assert table["mean"][0] == 2
    assert table[["low", "high"]].isna().all(axis=None)


@given(st.integers(0, 2**64), st.integers(1, 200), st.integers(1, 200))
def test_more_reps_keep_the_earlier_seeds_and_neighbouring_studies_share_none(seed, reps, more):
    seeds = derive_seeds(seed, reps + more)
    assert seeds[:reps] == derive_seeds(seed, reps)
    assert len(set(seeds)) == reps + more
    assert not set(seeds) & set(derive_seeds(seed + 1, reps))


def build_runs(**pins):
    rows = [(name, rep, right, wrong) for name, runs in pins.items() for rep, (right, wrong) in enumerate(runs)]
    runs = pd.DataFrame(rows, columns=["policy", "rep", "right", "wrong"])
    return runs.assign(precision=runs["right"] / (runs["right"] + runs["wrong"]))


def test_a_policy_below_the_precision_does_not_win_on_right_pins():
    finding = find_winner(build_runs(rash=[(700, 300)] * 2, sure=[(480, 20), (482, 20)], slow=[(99, 1)] * 2), 0.95)
    assert finding.winner == "sure"
    assert "rash has more right pins only by sending more wrong ones: 700 right and 300 wrong" in finding.text
    assert "sure leads slow by 382" in finding.text


def test_an_insignificant_lead_is_reported_as_unclear():
    finding = find_winner(build_runs(a=[(100, 1), (120, 1), (90, 1)], b=[(110, 1), (100, 1), (95, 1)]), 0.95)
    assert "no clear difference" in finding.text


def test_nobody_wins_if_nobody_holds_the_precision():
    finding = find_winner(build_runs(a=[(70, 30)], b=[(40, 10)], idle=[(0, 0)]), 0.95)
    assert finding.winner is None
    assert "The nearest is b" in finding.text


def test_a_winner_holds_the_precision_asked():
    finding = find_winner(build_runs(near=[(981, 19)] * 3, sure=[(198, 2)] * 3), 0.99)
    assert finding.winner == "sure"


def test_a_small_miss_within_chance_wins_and_a_larger_one_is_named():
    finding = find_winner(build_runs(near=[(9400, 600), (9560, 440)], sure=[(990, 10)] * 2), 0.95)
    assert finding.winner == "near"
    assert "94.8% precision" in finding.text and "is below 95%, but not distinguishable" in finding.text
    assert "holding" not in finding.text and "The best that holds 95% is sure" in finding.text
    assert [verdict.verdict for verdict in finding.verdicts.values()] == ["undecided", "reached"]
    finding = find_winner(build_runs(noisy=[(880, 120), (980, 20)], sure=[(99, 1)] * 2), 0.95)
    assert finding.winner == "sure"
    assert "noisy has more right pins, and more reps may favour it" in finding.text


def test_tiny_perfect_runs_do_not_hide_a_large_bad_one():
    finding = find_winner(build_runs(a=[(1, 0)] * 9 + [(60, 40)]), 0.95)
    assert finding.winner is None
    assert "96.0% precision in the mean run but 63.3% over all pins" in finding.text


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1)), min_size=2, max_size=4))
def test_a_shares_interval_stays_within_what_a_share_can_be(pairs):
    runs = pd.DataFrame(
        [(policy, rep, share) for rep, pair in enumerate(pairs) for policy, share in zip("ab", pair, strict=True)],
        columns=["policy", "rep", "coverage"],
    )
    assert compute_means(runs, ["policy"], ["coverage"]).eval("0 <= low <= mean <= high <= 1").all()
    assert compute_policy_differences(runs, [], ["coverage"], "a").eval("-1 <= low <= mean <= high <= 1").all()


@pytest.mark.parametrize(
    ("fresh", "is_confirmed", "words"),
    [
        ({"a": [(100, 1), (102, 1)], "b": [(50, 1), (51, 1)]}, True, "a leads b by 50"),
        ({"a": [(100, 9), (102, 9)], "b": [(50, 1), (51, 1)]}, False, "misses 95%"),
        ({"a": [(940, 60), (955, 45)], "b": [(50, 1), (51, 1)]}, False, "more reps would tell"),
        ({"a": [(50, 1), (51, 1)], "b": [(100, 1), (102, 1)]}, False, "b leads a by 50"),
        ({"a": [(100, 1)], "b": [(50, 1), (51, 1)]}, False, "failed or are missing"),
    ],
)
def test_a_best_setting_is_confirmed_only_if_it_wins_on_held_out_seeds(fresh, is_confirmed, words):
    verdict, text = confirm_best_setting(["a", "b"], build_runs(**fresh), 2, 0.95)
    assert verdict == is_confirmed
    assert words in text


def test_a_small_district_is_not_reported_as_underserved():
    table = pd.DataFrame(
        [("hamlet", 4, 0, 100), ("city", 400, 300, 50_000), ("suburb", 50, 20, 5000), ("cut off", 0, 0, 20_000)],
        columns=["district", "photos", "right", "people"],
    ).eval("pins_per_1000 = 1000 * right / people")
    assert find_fewest_pins_per_capita(table)["district"] == "cut off"
    assert find_fewest_pins_per_capita(table[:2]) is find_fewest_pins_per_capita(table.assign(people=np.nan)) is None


def test_policies_are_ranked_only_on_reps_that_all_finished():
    finding = find_winner(build_runs(sound=[(100, 1), (102, 1), (10, 1)], fragile=[(90, 1), (91, 1)]), 0.9)
    assert finding.winner == "sound"
    assert "101 right" in finding.text
    assert "2 of 3 worlds" in finding.text
