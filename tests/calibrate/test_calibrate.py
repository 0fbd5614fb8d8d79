import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import first72
from first72.sim.world.draw import draw_world
from first72.studies.calibrate import lognormals
from first72.studies.calibrate.values import GROUP_PREFIX

# Ann makes visits of 10 and 2 minutes, and Bo one of 4.
SMALL_LOG = """volunteer,started,finished
ann,2030-03-01 09:00:00,2030-03-01 09:03:00
bo,2030-03-01 10:30:00,2030-03-01 10:34:00
ann,2030-03-01 09:41:00,2030-03-01 09:43:00
ann,2030-03-01 09:08:00,2030-03-01 09:10:00
"""
START = pd.Timestamp("2030-03-01 08:00:00")


@pytest.fixture(scope="module")
def run(bench_world):
    return first72.simulate(bench_world(scale=0.3), "locked")


@pytest.fixture(scope="module")
def dated_answers(run):
    times = {end: START + pd.to_timedelta(run.answers[f"{end}_hour"], "h") for end in ("start", "end")}
    return run.answers[["volunteer"]].assign(**times)


@pytest.fixture(scope="module")
def activity_fit(dated_answers):
    return first72.calibrate(dated_answers)


@pytest.fixture
def small_log(tmp_path):
    (tmp_path / "answers.csv").write_text(SMALL_LOG)
    return tmp_path / "answers.csv"


def get_values(fit, status="fitted"):
    """Return the values of `fit` that have `status`, by key without the group prefix."""
    return {row.key.removeprefix(GROUP_PREFIX): row.value for row in fit.values if row.status == status}


def test_visit_statistics_of_a_small_log(small_log):
    fit = first72.calibrate(small_log)
    observed = [fit.summary[name] for name in ("volunteers", "visits", "median_visit_minutes", "return_rate", "hours")]
    assert observed == pytest.approx([2, 3, 4, 0.5, 2])
    assert get_values(fit)["hourly_weights"] == [1, 1]
    assert {"seconds", "sigma_km", "photos.count"} <= set(get_values(fit, "assumed"))
    assert fit.summary["median_task_seconds"] is None and "Pauses took 31%" in fit.remarks[0]
    assert first72.calibrate(small_log, gap_minutes=32).summary["return_rate"] == 0


@pytest.mark.parametrize(
    ("world", "policy"),
    [
        ({"seed": 1}, "random"),
        ({"seed": 2, "sigma_km": 0.05, "blunders": 0.25, "difficulty": 0.8, "centre": (-17, 179.9)}, "locked"),
        ({"seed": 3, "sigma_km": 1.0, "blunders": 0.05, "difficulty": 0}, "locked,redundancy=5"),
    ],
)
def test_recovers_crowd_parameters_and_area(bench_world, world, policy):
    run = first72.simulate(bench_world(scale=0.5, **world), policy)
    fit, crowd = first72.calibrate(run.answers), run.volunteers.query("answers > 0")
    estimates = [
        fit.summary[name] for name in ("median_sigma_km", "blunder_rate", "median_task_seconds", "sigma_spread")
    ]
    assert estimates == pytest.approx([crowd.sigma_km.median(), crowd.blunder_rate.mean(), 120, 0.9], rel=0.15)
    assert fit.summary["difficulty_spread"] == pytest.approx(world.get("difficulty", 0.4), abs=0.15)
    extent = draw_world(fit.scenario, 0).extent
    assert extent.size_km == pytest.approx((60, 60), rel=0.1)
    assert extent.centre == pytest.approx(run.world.extent.centre, abs=0.03)


def test_active_experts_change_the_multipliers_and_not_the_typical_volunteer():
    run = first72.simulate(first72.load_scenario("earthquake", {"photos.count": 5000, "crowd.size": 400}), "random", 1)
    fit = first72.calibrate(run.answers.merge(run.photos[["photo", "hint_lat", "hint_lon"]]))
    crowd, summary = run.volunteers.query("answers > 0 and spam_rate == 0"), fit.summary
    # A fitted crowd is lognormal, so its median is the geometric mean of the three groups.
    assert summary["median_sigma_km"] == pytest.approx(np.exp(np.log(crowd.sigma_km).mean()), rel=0.1)
    assert summary["blunder_rate"] == pytest.approx(crowd.blunder_rate.mean(), rel=0.25)
    low, high = fit.scenario.uncertain["noise.blunder_scale"]
    assert low < np.average(crowd.blunder_rate, weights=crowd.answers) / summary["blunder_rate"] < high < 1
    assert high / low < 1.6
    answers = first72.simulate(fit.scenario, "locked,estimator=mean").answers
    mean_hours = [(table.end_hour - table.start_hour).mean() for table in (answers, run.answers)]
    assert mean_hours[0] == pytest.approx(mean_hours[1], rel=0.2)


def test_task_left_open_counts_as_pause(dated_answers, activity_fit):
    last_rows = dated_answers.groupby("volunteer").tail(1).index[::3]
    delayed = dated_answers.assign(
        end=dated_answers.end + pd.to_timedelta(5 * dated_answers.index.isin(last_rows), "h")
    )
    fit, baseline = get_values(first72.calibrate(delayed)), get_values(activity_fit)
    assert fit["crowd.task_spread"] == pytest.approx(baseline["crowd.task_spread"], rel=0.01)
    assert fit["visit_minutes"] == pytest.approx(baseline["visit_minutes"], rel=0.02)


def test_answers_sent_in_one_batch_share_its_time():
    starts = START + pd.to_timedelta(np.arange(12).repeat(20) * 130, "s")
    batches = pd.DataFrame(
        {"volunteer": np.arange(240) // 80, "start": starts, "end": starts + pd.Timedelta(seconds=121)}
    )
    fit = first72.calibrate(batches)
    assert fit.summary["median_task_seconds"] == pytest.approx(121 / 20) and "in batches" in fit.remarks[0]
    assert first72.calibrate(batches.drop(columns="start")).summary["median_task_seconds"] == pytest.approx(130 / 20)


@pytest.mark.parametrize(("name", "answers", "seconds"), [("one_time_per_batch", 360, 6), ("mturk_zone_names", 60, 78)])
def test_parses_platform_timestamps(shared, name, answers, seconds):
    summary = first72.calibrate(shared / f"faults/answers/{name}.csv").summary
    assert (summary["answers"], summary["median_task_seconds"]) == (answers, pytest.approx(seconds, rel=0.05))


def test_ignores_row_of_dashes(small_log):
    small_log.write_text(SMALL_LOG.replace("\n", "\n-,-,-\n", 1))
    assert first72.calibrate(small_log).summary["volunteers"] == 2


def test_recovers_activity_parameters():
    expected = {"visit_minutes": 8, "return_rate": 0.3, "later_return_rate": 0.7, "return_gap_hours": 6, "seconds": 200}
    expected |= {"keenness_spread": 0.9, "visit_spread": 0.7, "return_gap_spread": 1, "seconds_spread": 0.4}
    crowd = {"crowd.size": 1500, "crowd.groups": {"everyone": expected | {"arrivals": "steady"}}}
    scenario = first72.load_scenario("hurricane", crowd | {"photos.count": 6000, "photos.arrivals": "start"})
    estimates = get_values(first72.calibrate(first72.simulate(scenario, "locked").answers.drop(columns=["lat", "lon"])))
    assert {name: estimates[name] for name in expected} == pytest.approx(expected, rel=0.15)


def test_later_returns_use_later_return_rate():
    group = {"arrivals": "start", "return_rate": 0.2, "later_return_rate": 0.75, "return_gap_hours": 0.5}
    scenario = first72.load_scenario("hurricane", {"crowd.size": 5000, "crowd.groups": {"everyone": group}})
    visits = draw_world(scenario, 0).shifts.volunteer.value_counts()
    assert [(visits > 1).mean(), visits.mean()] == pytest.approx([0.2, 1 + 0.2 / 0.25], rel=0.08)


@pytest.mark.parametrize("columns", [["start", "end"], ["end"]])
@pytest.mark.parametrize("resolution", ["s", "min"])
def test_fit_is_stable_across_timestamp_columns_and_resolutions(activity_fit, dated_answers, columns, resolution):
    fit = first72.calibrate(
        dated_answers[["volunteer"]].assign(**{name: dated_answers[name].dt.floor(resolution) for name in columns})
    )
    for name in ("volunteers", "median_visit_minutes", "return_rate", "median_task_seconds"):
        assert fit.summary[name] == pytest.approx(activity_fit.summary[name], rel=0.06)
    assert fit.summary["median_sigma_km"] is None


def test_outlying_and_missing_times_are_excluded_with_a_note(dated_answers, activity_fit):
    outliers = pd.DataFrame({"volunteer": 0, "start": pd.NaT, "end": [pd.Timestamp("1970-01-01"), pd.NaT]})
    fit = first72.calibrate(pd.concat([dated_answers, outliers], ignore_index=True))
    assert get_values(fit) == get_values(activity_fit)
    assert len(fit.remarks) == 2


@pytest.mark.parametrize(("times", "why"), [({}, "no times"), ({"time": "2030-03-01"}, "no time of day")])
def test_activity_is_not_fitted_without_time_of_day(run, times, why):
    fit = first72.calibrate(run.answers[["photo", "volunteer", "lat", "lon"]][:600].assign(**times))
    assert fit.summary["median_visit_minutes"] is None and fit.summary["return_rate"] is None and why in fit.remarks[0]
    assert fit.summary["median_sigma_km"] == pytest.approx(0.35, rel=0.2)


def test_fit_is_invariant_to_row_order_and_id_format(run):
    answers = run.answers[:300]
    respelled = answers.assign(photo=answers.photo + ".0", volunteer=answers.volunteer + "v")[::-1]
    assert get_values(first72.calibrate(respelled)) == get_values(first72.calibrate(answers))


def test_start_times_replace_an_empty_end_column(dated_answers):
    fit = first72.calibrate(dated_answers.assign(end=pd.NaT))
    assert fit.summary["median_task_seconds"] == pytest.approx(120, rel=0.05)


def test_planar_coordinates_have_no_sigma_km(run):
    answers = run.answers[["photo", "volunteer"]].assign(x=run.answers.lon * 750, y=run.answers.lat * 1000)[:1500]
    summary = first72.calibrate(answers).summary
    assert summary["median_sigma_km"] is None and summary["blunder_rate"] == pytest.approx(0.1, rel=0.3)


def test_the_simulated_activations_resemble_the_real_one(run):
    fit = first72.calibrate(run.answers, truth=run.photos[["photo", "lat", "lon"]])
    curves = fit.curves.groupby("measure")
    assert curves.ngroups == 7 and not fit.notes
    for measure, curve in curves:
        assert ((curve["real"] - curve["mean"]).abs() / curve["real"].max()).max() < 0.2, measure


def test_interval_censored_fit_recovers_lognormal():
    exact = np.random.default_rng(0).lognormal(np.log(3), 1.2, 5000)
    assert lognormals.fit_interval_censored(exact // 4 * 4, exact // 4 * 4 + 4) == pytest.approx((3, 1.2), rel=0.06)


@settings(max_examples=10)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 12),
            st.integers(0, 3),
            st.floats(0, 100),
            st.floats(-0.01, 2),
            st.floats(-90, -55),  # Across the antimeridian and to the pole, with few towns to load.
            st.floats(-180, 180),
        ),
        min_size=1,
        max_size=60,
    )
)
def test_any_answers_give_a_scenario_that_can_be_drawn(rows):
    answers = pd.DataFrame(rows, columns=["photo", "volunteer", "start_hour", "end_hour", "lat", "lon"])
    fit = first72.calibrate(answers.assign(end_hour=answers.start_hour + answers.end_hour))
    world = draw_world(fit.scenario, 0)
    assert (len(world.photos), len(world.volunteers)) == (answers.photo.nunique(), answers.volunteer.nunique())
    assert fit.summary["median_visit_minutes"] >= 0


def test_command_writes_annotated_scenario_and_report(run, cli, tmp_path):
    run.answers[:600].rename(columns={"volunteer": "wer"}).to_csv(tmp_path / "<b>.csv", index=False)
    estimates = json.loads(
        cli("calibrate", "<b>.csv", "--out", "fit.toml", "--column", "volunteer=wer", "--json").stdout
    )
    described = {row.key: (row.value, row.status) for row in first72.load_scenario(tmp_path / "fit.toml").describe()}
    assert described.pop("photos.duplicate_recall")[1] == "measured"  # on the detector, not on this log
    assert {status for _, status in described.values()} == {"fitted", "assumed"}
    assert all(described[key] == (row["value"], row["status"]) for key, row in estimates["values"].items())
    assert described[f"{GROUP_PREFIX}sigma_km"] == (estimates["median_sigma_km"], "fitted")
    page = (tmp_path / estimates["report"]).read_text()
    assert "fitted to &lt;b&gt;.csv" in page and page.count('class="figure"') == 5


def test_only_an_unedited_calibration_is_replaced(small_log, cli, tmp_path):
    def run_calibrate(out, *options):
        return cli("calibrate", small_log, "--out", out, *options).returncode

    assert run_calibrate(small_log) == run_calibrate(".") == run_calibrate("fit.toml", "--gap-minutes", "nan") == 2
    assert small_log.read_text() == SMALL_LOG
    assert run_calibrate("fit.toml", "--no-report") == run_calibrate("fit.toml", "--no-report") == 0
    (tmp_path / "fit.toml").write_text(edited := (tmp_path / "fit.toml").read_text().replace("size = 2", "size = 9"))
    (tmp_path / "other_calibration.html").write_text("mine")
    assert run_calibrate("fit.toml") == run_calibrate("other.toml") == 2
    assert (tmp_path / "fit.toml").read_text() == edited and not (tmp_path / "other.toml").exists()
    assert (
        run_calibrate("fit.toml", "--no-report", "--overwrite") == 0 and (tmp_path / "fit.toml").read_text() != edited
    )


def test_mapswipe_fit_matches_reference_values(shared):
    fit = first72.calibrate(shared / "data/mapswipe_haiti_activity.csv")
    estimates = [fit.summary[name] for name in ("volunteers", "median_visit_minutes", "return_rate")]
    assert estimates == pytest.approx([116, 5.4, 0.24], rel=0.01)
    curves = fit.curves
    assert curves["real"].between(curves["low"] - 0.01, curves["high"] + 0.01).mean() > 0.9
    assert first72.simulate(fit.scenario, "locked").summary["right"] > 20


def test_geoguessr_fit_warns_of_misfit(shared):
    fit = first72.calibrate(shared / "data/geoguessr_answers.csv")
    assert (fit.summary["volunteers"], fit.summary["photos"], fit.summary["visits"]) == (11, 891, None)
    assert draw_world(fit.scenario, 0).extent.size_km[0] > 10_000
    assert "far from the log: two clicks" in fit.notes[0] and fit.text.startswith(f"# {fit.notes[0]}")
