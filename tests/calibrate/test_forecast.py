import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import first72
from first72.files.activation import read_activation
from first72.studies.forecast.arrivals import ArrivalModel
from first72.studies.forecast.forecast import forecast
from first72.studies.forecast.reading import build_served_history
from first72.studies.forecast.result import Forecast

POLICY = "locked,estimator=median"
FAST_OPTIONS = {"policy": POLICY, "runs": 9, "jobs": 1}
START = pd.Timestamp("2030-03-01 06:00", tz="UTC")
# Six people who never leave each give 6 answers an hour, and so the crowd makes 12 pins an hour of 100 photos.
STEADY_TOML = """format = 1
hours = 12
hazard.outline = [[41, 19], [41, 19.5], [41.5, 19.5]]
towns.places = [{ name = "A", lat = 41.1, lon = 19.3, population = 1000 }]
photos = { count = 100, arrivals = "start" }
crowd = { size = 6, task_spread = 0.1, groups.team = { schedule = "always", seconds = 600 } }
"""


@pytest.fixture(scope="module")
def steady_scenario(tmp_path_factory):
    (path := tmp_path_factory.mktemp("steady") / "steady.toml").write_text(STEADY_TOML)
    return path


@pytest.fixture(scope="module")
def run(steady_scenario):
    return first72.simulate(steady_scenario, POLICY, until=3)


@pytest.fixture(scope="module")
def photos(run):
    return run.photos[["photo", "hour"]]


@pytest.fixture(scope="module")
def steady_forecast(run, photos, steady_scenario):
    return forecast(run.answers, 6, photos=photos, scenario=steady_scenario, at=3, add=6, **FAST_OPTIONS)


def test_steady_crowd_matches_closed_form(steady_forecast, run):
    summary = steady_forecast.summary
    assert summary["now"] == {
        "posted": 100,
        "answers": len(run.answers),
        "pins": len(run.pins),
        "backlog": 100 - len(run.pins),
    }
    medians = [summary[name]["median"] for name in ("answers", "pins", "clear_hour")]
    assert medians == pytest.approx([216, 72, 95 / 12], rel=0.06)
    assert summary["backlog"]["median"] == 100 - summary["pins"]["median"]
    # Those who are called turn up after a mean of an hour, so each works about two of the three.
    assert summary["add"]["6"]["more_pins"]["median"] == pytest.approx(6 * 2.05 * 2, rel=0.3)
    assert summary["add"]["6"]["clear_hour"]["median"] < summary["clear_hour"]["low"]
    assert "should clear for good at about hour 8" in str(steady_forecast) and "With 6 more people" in str(
        steady_forecast
    )


def test_timeline_starts_at_current_counts(steady_forecast):
    first = steady_forecast.timeline.query("hour == 3 and added == 0").set_index("metric")
    assert first["low"].to_dict() == first["high"].to_dict() == steady_forecast.past.iloc[-1].to_dict()


def test_observations_correct_a_wrong_scenario(run, photos, steady_scenario):
    wrong_overrides = {"crowd.size": 20, "crowd.seconds_scale": 0.4, "photos.count": 30}
    wrong_overrides |= {"hazard.outline": [[5, 5], [5, 6], [6, 6]], "towns.places": None}
    summary = forecast(
        run.answers, 6, photos=photos, scenario=first72.load_scenario(steady_scenario, wrong_overrides), **FAST_OPTIONS
    ).summary
    assert [summary[name]["median"] for name in ("answers", "pins")] == pytest.approx([216, 72], rel=0.08)


def test_invariant_to_time_format_ids_and_later_answers(steady_forecast, steady_scenario):
    later = first72.simulate(steady_scenario, POLICY, until=5).answers[::-1]
    times = {end: START + pd.to_timedelta(later[f"{end}_hour"], "h") for end in ("start", "end")}
    answers = later[["lat", "lon"]].assign(image=later.photo.map("p{}".format), worker=later.volunteer * 7, **times)
    photos = pd.DataFrame({"id": [f"p{n}" for n in range(101)], "posted_at": [START] * 100 + [times["end"].max()]})
    repeated = forecast(answers, 6, photos=photos, scenario=steady_scenario, at=3, **FAST_OPTIONS)
    assert repeated.summary["now"] == steady_forecast.summary["now"] and "2030-03-01 06:00 UTC" in repeated.notes[0]
    assert repeated.summary["answers"] == pytest.approx(steady_forecast.summary["answers"], rel=0.02)


def test_activation_directory_needs_no_scenario_and_keeps_its_pins(write_activation, cli, tmp_path):
    small = first72.load_scenario("flood", {"photos.count": 150, "crowd.size": 40})
    run = first72.simulate(small, "locked,redundancy=2,estimator=median", until=20)
    arguments = "forecast", write_activation(run), "--until", 30, "--runs", 9, "--jobs", 1, "--policy", POLICY
    (tmp_path / "forecast.html").write_text("mine")
    assert "--overwrite" in cli(*arguments).stderr and (tmp_path / "forecast.html").read_text() == "mine"
    summary = json.loads(cli(*arguments, "--overwrite", "--json").stdout)
    assert summary["now"]["answers"] == len(run.answers) and summary["now"]["pins"] >= len(run.pins) > 5
    assert summary["now"]["pins"] <= summary["pins"]["low"] <= summary["pins"]["median"] < summary["pins"]["high"]
    assert "Without a scenario" in summary["notes"][0]
    assert (tmp_path / "forecast.html").read_text().count('class="figure"') == 2


def test_served_history_follows_merges_placements_and_reopenings(write_activation, run):
    first_pin, second_pin = map(str, run.pins.photo[:2])
    events = [
        ("photo", 2.0, "repost", None, None, None, {"priority": 1, "duplicate_of": first_pin}),
        ("photo", 2.0, "lookalike", None, None, None, {"priority": 1, "duplicate_of": first_pin}),
        ("photo", 2.0, "geotagged", None, 41.1, 19.3, {"priority": 1, "known": False}),
        ("photo", 2.0, "guessed", None, None, None, {"priority": 1}),
        ("guess", 2.1, "guessed", None, 41.1, 19.3, {"confidence": 0.5}),
        ("split", 2.2, "lookalike", None, None, None, {}),
        ("reopen", 2.5, first_pin, None, None, None, {}),
        ("withdraw", 2.5, second_pin, None, None, None, {}),
        ("place", 3.5, "guessed", None, 41.1, 19.3, {}),
    ]
    directory = write_activation(run, events)
    assert build_served_history(read_activation(directory), 4).photos.is_pin.sum() == len(run.pins)
    summary = forecast(directory, 4, at=3, to_the_end=False, **FAST_OPTIONS).summary
    expected = {"posted": 104, "answers": len(run.answers), "pins": len(run.pins) - 1, "backlog": 103 - len(run.pins)}
    assert summary["now"] == expected


def test_partly_answered_photos_keep_their_answers(photos, steady_scenario):
    answers = first72.simulate(steady_scenario, "locked,redundancy=1,estimator=median", until=2.5).answers
    summary = forecast(answers, photos=photos, scenario=steady_scenario, **FAST_OPTIONS).summary
    assert summary["now"]["pins"] == 0 and summary["now"]["backlog"] == 100
    assert list(summary["answers"].values()) == pytest.approx([300] * 3, abs=3)


def test_another_policy_takes_over_a_served_backlog(write_activation, steady_scenario):
    run = first72.simulate(steady_scenario, "locked,redundancy=5,estimator=mean", until=3)
    summary = forecast(write_activation(run), 6, scenario=steady_scenario, to_the_end=False, **FAST_OPTIONS).summary
    assert summary["now"]["pins"] == len(run.pins)
    assert summary["pins"]["median"] - len(run.pins) == pytest.approx(3 * 12, rel=0.15)


@given(st.integers(0, 2**32))
def test_words_and_table_agree(seed):
    hours, rng = np.array([18.0, 24, 48, 72]), np.random.default_rng(seed)
    futures = {added: 100 + (rng.integers(300, size=(9, 4, 4)) * (hours > 18)).cumsum(axis=2) for added in (0, 20)}
    futures[0][:, 3, -1] = 0  # only the final releases empty the backlog
    past = pd.DataFrame(100, [0, 18], ["posted", "answers", "pins", "backlog"])
    summary = Forecast(None, "adaptive", 72, past, hours, futures, []).summary
    added, text = summary["add"]["20"], " ".join(summary["sentences"])
    assert added["pins"]["median"] - summary["pins"]["median"] == added["more_pins"]["median"] >= 0
    assert f"{added['more_pins']['median']} more pins" in text and f"{summary['pins']['median']} pins" in text
    assert "by hour 24" in text and "unlikely to clear by hour 72" in text


def test_stored_custom_policy_requires_explicit_option(write_activation, run, steady_scenario):
    with pytest.raises(first72.InputError, match="name it with --policy"):
        forecast(write_activation(run, policy="theirs.py:Policy", scenario=str(steady_scenario)))


def test_export_without_scenario_uses_observed_redundancy(run, photos):
    summary = forecast(run.answers, 4, photos=photos, runs=9, jobs=1, to_the_end=False).summary
    assert summary["policy"] == "locked,redundancy=3" and summary["now"]["pins"] == len(run.pins)


def test_export_without_homes_or_known_positions_gives_adaptive_pins():
    flood = first72.load_scenario("flood", {"photos.count": 300, "crowd.size": 100})
    run = first72.simulate(flood, seed=2, until=24)
    arguments = {"photos": run.photos[["photo", "hour"]], "scenario": flood, "runs": 9, "jobs": 1, "to_the_end": False}
    result = forecast(run.answers, 25, **arguments)
    # So few pins are imputed with an error of about 40 %, which the range must carry.
    assert result.summary["now"]["pins"] > len(run.pins) / 2 > 10
    assert result.summary["pins"]["low"] <= len(run.pins) <= result.summary["pins"]["high"]
    assert (
        result.summary["now"]["posted"] == (~run.photos.known & (run.photos.hour <= run.answers.end_hour.max())).sum()
    )
    assert "about" in result.sentences[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"until": 2}, "after the current hour 2.9"),
        ({"at": 0.2}, "needs 10 answers"),
        ({"photos": None}, "needs --photos"),
        ({"photos": pd.DataFrame({"photo": [0]})}, "each photo's posting time"),
        ({"photos": pd.DataFrame({"photo": ["x"], "hour": 0})}, "lacks most of the photos"),
        ({"photos": pd.DataFrame({"photo": [0], "time": START})}, "Give hour 0 as `start`"),
        ({"add": [-1]}, "add must be"),
        ({"until": 1e9}, "hours"),
    ],
)
def test_invalid_input_raises_with_the_cause(run, photos, steady_scenario, change, message):
    with pytest.raises(first72.InputError, match=message):
        forecast(run.answers, **{"until": 6, "photos": photos, "scenario": steady_scenario} | change)


def sample_arrival_counts(observed_hours, expected_hours, draws=200):
    """Return `draws` samples of the arrival count in hours 24 to 72; `expected_hours` pools 20 activations."""
    arrivals, rng = ArrivalModel.fit(observed_hours, expected_hours, 20, 24, 72), np.random.default_rng(0)
    return np.array([len(arrivals.sample_arrivals(rng)[1]) for _ in range(draws)])


def test_arrival_counts_are_gamma_poisson():
    counts = sample_arrival_counts(np.linspace(0.1, 24, 400), np.linspace(0.1, 72, 20 * 600))
    # 400 came where 200 were expected, and 400 more are expected: a variance of 800 + 800² / 400.
    assert np.median(counts) == pytest.approx(800, rel=0.02)
    assert np.subtract(*np.quantile(counts, [0.75, 0.25])) == pytest.approx(1.349 * 2400**0.5, rel=0.35)


def test_arrival_model_tracks_stopped_and_unexpected_arrivals():
    assert np.median(sample_arrival_counts(np.linspace(0.1, 8, 200), np.linspace(0.1, 72, 20 * 600))) < 40
    assert np.median(sample_arrival_counts(np.linspace(0.1, 24, 240), np.zeros(20 * 100))) == pytest.approx(
        480, rel=0.1
    )


def test_arrival_model_follows_a_later_peak():
    rng = np.random.default_rng(0)
    observed, expected = rng.gamma(3, 12, 2000), rng.gamma(2, 12, 20 * 2000)
    counts = sample_arrival_counts(observed[observed < 24], expected[expected < 72])
    assert np.median(counts) == pytest.approx(((observed > 24) & (observed < 72)).sum(), rel=0.2)


@given(*[st.lists(st.floats(0, last), max_size=40) for last in (24, 72)])
def test_sampled_arrivals_are_sorted_and_in_the_future(observed, expected):
    indices, hours = ArrivalModel.fit(np.array(observed), np.array(expected), 5, 24, 72).sample_arrivals(
        np.random.default_rng(0)
    )
    assert (np.diff([24, *hours, 72]) >= 0).all() and set(indices) <= set(range(len(expected)))
