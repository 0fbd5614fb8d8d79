import re
from dataclasses import replace
from html import unescape

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import first72
from first72.geo import geodesic_km
from first72.report import map as maps
from first72.report.evaluation import write_evaluations
from first72.report.formatting import truncate_middle
from first72.report.paths import strip_directories
from first72.report.theme import assign_styles, escape_label

FIGURE_NAMES = ["pins", "precision", "map", "blind_spots", "districts", "funnel", "backlog", "workload", "spider"]
T_QUANTILE_2_DF = 4.302653


def extract_pins(figure, outcome):
    """Return an array of x, y, lat, lon and hour for the pins with `outcome` in the map `figure`."""
    traces = [trace for trace in figure.data if trace.name == outcome]
    return np.vstack([np.column_stack([trace.x, trace.y, trace.customdata]) for trace in traces])


def test_a_run_opens_with_its_right_and_wrong_pins(run, run_figures, run_report):
    text, figures = run_report
    assert f"released {run.summary['right']} right and {run.summary['wrong']} wrong pins from 300 photos" in text[:200]
    assert list(run_figures) == FIGURE_NAMES
    assert len(figures) == len(FIGURE_NAMES)


def test_inputs_show_their_provenance(run_report):
    text, _ = run_report
    assert re.search(r"radius_km [^.]+\. 1 assumed", text)
    assert re.search(r"photos.count [^.]+\. 300 set", text)
    assert "5.4 measured MapSwipe" in text


def test_the_funnel_counts_the_photos(run, run_figures):
    outcome_counts = run.photos["outcome"].value_counts()
    fresh = run.summary["fresh"]
    expected = [
        fresh,
        outcome_counts["right"] - fresh,
        outcome_counts["wrong"],
        outcome_counts.get("given_up", 0),
        run.summary["merged"] + run.summary["repeated"],
        outcome_counts["open"],
    ]
    assert [part.x[0] for part in run_figures["funnel"].data] == expected
    assert sum(expected) == 300


def test_the_workload_curve_passes_through_the_busiest_half(run, run_figures):
    answers = run.answers["volunteer"].value_counts().to_numpy()
    half = (answers[: len(answers) // 2].sum() + answers[: (len(answers) + 1) // 2].sum()) / 2
    assert run_figures["workload"].data[0].y[50] == pytest.approx(half / answers.sum())


def test_a_band_is_the_t_interval_of_the_mean(study, render_report, study_figures):
    right_counts = study.runs.query("policy == 'random'")["right"]
    half_width = T_QUANTILE_2_DF * right_counts.std() / np.sqrt(3)
    band, line = study_figures["pins"].data[:2]
    assert line.y[-1] == pytest.approx(right_counts.mean())
    assert band.y[band.x == 72] == pytest.approx(
        [right_counts.mean() + half_width, max(0, right_counts.mean() - half_width)], rel=1e-5
    )
    text, _ = render_report(study)
    assert "bands are 95% intervals of the mean of 3 runs" in text
    assert all(sentence in text for sentence in study.finding.split(". "))


def test_a_policy_keeps_its_colour_in_every_figure_and_report(study, small_scenario, study_figures):
    figures = study_figures
    single_run = first72.figures(first72.simulate(small_scenario, "random"))
    traces = [trace for figure in (*figures.values(), *single_run.values()) for trace in figure.data]
    (colour,) = {trace.marker.color for trace in traces if trace.name == "random"}
    assert colour not in {trace.marker.color for trace in traces if trace.name == study.policies[1]}


@given(st.lists(st.sampled_from(["adaptive", "random", "machine", *"abcdefghijklmnop"]), unique=True, max_size=16))
def test_sixteen_policies_get_sixteen_colours(policies):
    assert len({style["line"]["color"] for style in assign_styles(policies).values()}) == len(policies)


@example("/b/<b>", 3)
@given(st.text("<>/b&;%{}$#\"'", min_size=1), st.integers(3, 40))
def test_label_escaping_is_reversible_and_leaves_no_markup(text, width):
    escaped = escape_label(text, width).replace("<br>", "")
    assert not re.search(r"[<>$]|%\{", escaped)
    expected = strip_directories(text)  # "/b/" is a directory
    assert unescape(escaped) == expected
    assert len(truncate_middle(text, width)) == min(width, len(expected))


def test_the_map_keeps_distances_across_the_antimeridian():
    fiji = {"hazard.lat": -17.0, "hazard.lon": 179.95, "towns.geonames": False, "photos.count": 200, "crowd.size": 40}
    figure = first72.figures(first72.simulate(first72.load_scenario("earthquake", fiji), "locked"))["map"]
    x, y, lat, lon, _ = extract_pins(figure, "right").T
    assert lon.min() < 0 < lon.max()
    assert np.hypot(x - x[0], y - y[0]) == pytest.approx(geodesic_km(lat, lon, lat[0], lon[0]), rel=0.015, abs=0.01)
    assert np.nanmax(np.abs(figure.data[0].x)) < 200
    assert figure.layout.yaxis.scaleanchor == "x"


def test_the_map_holds_each_pin_once_or_says_that_it_samples(run, render_report, monkeypatch, run_figures):
    figure = run_figures["map"]
    assert [len(extract_pins(figure, outcome)) for outcome in ("right", "wrong")] == [
        run.summary["right"] + run.summary["repeated"],
        run.summary["wrong"],
    ]
    monkeypatch.setattr(maps, "MAX_PINS", 20)
    figure = first72.figures(run)["map"]
    assert len(extract_pins(figure, "right")) + len(extract_pins(figure, "wrong")) == 20
    assert f"{run.summary['right']} right" in figure.layout.annotations[0].text
    assert f"a random sample of 20 of the {len(run.pins)} pins" in render_report(run)[0]


@pytest.mark.parametrize(
    ("key", "expected"), [("photos.count", "No photo was posted"), ("crowd.size", "released no pin")]
)
def test_empty_results_are_reported_without_nan(small_scenario, render_report, key, expected):
    empty = small_scenario.with_overrides({key: 0})
    single_run, _ = render_report(first72.simulate(empty, "locked"))
    compared, _ = render_report(first72.compare(empty, ["random", "locked"], reps=2, jobs=1))
    assert expected in single_run
    assert "No policy released a pin" in compared
    assert not re.search(r"\b(nan|None|inf)\b", single_run + compared)


def test_report_of_tables_without_towns_omits_directories(tmp_path, render_report):
    (tmp_path / "photos.csv").write_text("photo,hour,lat,lon\na,0,10,10\nb,1,10.1,10.1\n")
    (tmp_path / "crowd.csv").write_text("volunteer,sigma_km,blunder_rate,seconds\nv,0.01,0,60\n")
    (tmp_path / "shifts.csv").write_text("volunteer,start_hour,end_hour\nv,0,2\n")
    file = tmp_path / "tables.toml"
    file.write_text('hours = 3\n[photos]\nfile = "photos.csv"\n[crowd]\nfile = "crowd.csv"\nshifts = "shifts.csv"\n')
    run = first72.simulate(file, "locked,redundancy=1")
    text, _ = render_report(run)
    assert "2 right and 0 wrong pins" in text
    assert "photos.csv" in text
    assert str(tmp_path) not in text
    assert "map" in first72.figures(run)
    assert "districts" not in first72.figures(run)
    with pytest.raises(first72.InputError, match="overwrite the input"):
        first72.write_report(run, tmp_path / "photos.csv")


def test_failed_runs_and_a_single_replication_are_reported(markup_study, render_report):
    text, _ = render_report(markup_study)
    assert "1 of 10 runs failed (broken)" in text
    assert "<i>policy failed</i>" in text
    assert f"seed={markup_study.seeds[0]}" in text
    assert "there are no intervals" in text
    assert "bands are" not in text
    assert "No run finished" in render_report(replace(markup_study, runs=markup_study.runs[:0]))[0]


def test_a_stored_runs_estimates_are_mapped_apart_from_its_pins(small_scenario, render_report, tmp_path):
    scenario = small_scenario.with_overrides({"radius_km": 0.25})
    first72.compare(scenario, "early-stop", reps=1, jobs=1, out=tmp_path / "study")
    study = first72.load_study(tmp_path / "study")
    run = first72.simulate(scenario, "early-stop", study.seeds[0])
    figure = first72.figures(study)["map"]
    assert sorted(extract_pins(figure, "estimate")[:, 2]) == pytest.approx(sorted(run.estimates["lat"]))
    assert [step.args[0]["visible"][0] for step in figure.layout.sliders[0].steps][-2:] == [False, True]
    text, _ = render_report(study)
    assert f"the {len(run.estimates)} unconfirmed estimates" in text
    assert f"early-stop {run.summary['p_at_radius']:.1%} {len(run.estimates)} " in text


def test_a_sweep_is_drawn_in_order_for_each_setting_of_the_other_key(render_report, sweep_scenario):
    sweep = {"estimator": ["mean", "median"], "crowd.size": [40, 0, 20]}
    study = first72.compare(sweep_scenario, ["locked"], reps=1, sweep=sweep, jobs=1)
    right, _, wrong = first72.figures(study)["sweep at estimator=median"].data[:3]
    runs = study.runs.query("estimator == 'median'").sort_values("crowd.size")
    assert list(right.x) == [0, 20, 40]
    assert (list(right.y), list(wrong.y)) == (list(runs["right"]), list(runs["wrong"]))
    assert "40, 0, 20 varied" in render_report(study)[0]


def test_a_sweep_of_two_policies_own_parameters_shows_each_setting_once(render_report, sweep_scenario):
    sweep = {"redundancy": [1, 2, 3], "max_answers": [2, 4]}
    study = first72.compare(sweep_scenario, ["locked", "find-verify"], reps=1, sweep=sweep, precision=0.1, jobs=1)
    assert len(study.runs) == 5
    for trace, (_, runs) in zip(
        first72.figures(study)["precision"].data, study.runs.groupby("policy", sort=False), strict=True
    ):
        assert sorted(zip(trace.x, trace.y, strict=True)) == sorted(zip(runs["precision"], runs["right"], strict=True))
    best, (text, _) = study.runs.loc[study.runs["right"].idxmax()], render_report(study)
    assert f"{study.best_setting_name} best {best['right']} {best['fresh']} {best['wrong']}" in text
    assert "unfinished" not in text


def test_invalid_result_or_figure_name_raises_input_error(run, run_figures):
    with pytest.raises(first72.InputError, match="not a dict"):
        first72.figures(run.summary)
    with pytest.raises(first72.InputError, match="Did you mean 'funnel'"):
        run_figures["funel"]


def test_a_sweep_says_where_the_precision_is_held(render_report, sweep_scenario):
    study = first72.compare(sweep_scenario, ["random"], reps=2, sweep={"crowd.size": [0, 40]}, precision=0.3, jobs=1)
    right = study.runs.query("`crowd.size` == 40")["right"].mean()
    text, _ = render_report(study)
    assert "In 1 of the 2 settings tried, random holds a precision of 30%." in text
    assert "No policy holds that precision in 1." in text
    assert f"0 of them fresh, and 0 wrong at crowd.size=0, to {right:.0f} right (95% interval" in text


def test_a_sweep_without_a_winner_gives_its_figures_and_no_single_radius(render_report, sweep_scenario):
    study = first72.compare(sweep_scenario, ["random"], reps=1, sweep={"radius_km": [0.1, 0.2]}, jobs=1)
    text, _ = render_report(study)
    assert f"With random, pins range from {study.runs['right'].min():.0f} right" in text
    assert "within 1 km of the true place" not in text


def test_a_list_of_points_shows_the_best_setting_and_the_users_metric(render_report, sweep_scenario):
    def late_start(run):
        return -run.pins["hour"].min()

    points = [{"crowd.size": 20, "radius_km": 50}, {"crowd.size": 60, "radius_km": 20}]
    study = first72.compare(
        sweep_scenario, ["locked"], reps=2, points=points, metrics=[late_start], precision=0.3, jobs=1
    )
    text, _ = render_report(study)
    assert all(sentence in text[:900] for sentence in study.best.text.split(". "))
    assert "2. crowd.size=60, radius_km=20 best" in text
    means = study.runs.groupby("crowd.size")[["right", "fresh", "wrong", "precision", "late_start"]].mean()
    assert f"locked {means['late_start'][20]:.4g} " in text
    *panels, ring = first72.figures(study)["sweep"].data
    assert np.transpose([panel.y for panel in panels]) == pytest.approx(means.to_numpy())
    assert (list(ring.x), list(ring.y)) == ([2], [means["right"][60]])


def test_scores_include_fresh_pins_and_claimed_precision(run, run_figures, run_report):
    text, _ = run_report
    row = "{right} {fresh} {wrong} {precision:.1%} {claimed_precision:.1%} {assured_low:.0%}–{assured_high:.0%} "
    assert row.format(**run.summary) + ("checked" if run.assurance.checked else "assumed") in text
    assert str(run.assurance) in text
    assert [line.y[-1] for line in run_figures["pins"].data] == [
        run.summary[metric] for metric in ("right", "fresh", "wrong")
    ]


def test_a_claim_beyond_the_real_precisions_interval_is_marked(study, render_report):
    def render_with_claim(share):
        return render_report(replace(study, runs=study.runs.assign(precision=0.8, claimed_precision=share)))[0]

    assert "overstated" in render_with_claim(0.9)
    assert "overstated" not in render_with_claim(0.8)


def test_a_district_whose_networks_are_down_is_a_blind_spot(render_report):
    towns = [
        {"name": name, "district": f"{name} district", "lat": lat, "lon": 84.73, "population": people}
        for name, lat, people in (("Offline", 28.23, 5000), ("Online", 27.6, 5000), ("Hamlet", 28.8, 10))
    ]
    silence = {"photos.silenced_share": 0.99, "photos.silence_hours": 1000, "photos.count": 300, "crowd.size": 60}
    scenario = first72.load_scenario("earthquake", {"towns.places": towns, "towns.villages": 0} | silence)
    run = first72.simulate(scenario, "locked,estimator=median")
    assert "Offline district has the fewest" in render_report(run)[0]
    areas = {area.name: area for area in first72.figures(run)["blind_spots"].data}
    # The map's centre is the epicentre, and a border lies halfway between two towns.
    south, north = np.nanmin(areas["under ¼ of the average"].y), np.nanmax(areas["under ¼ of the average"].y)
    assert (south, north) == pytest.approx((-0.63 * 111.2 / 2, 0.57 * 111.2 / 2), abs=1)
    assert np.nanmax(areas["above average"].y) == pytest.approx(south)
    assert np.nanmin(areas["too few people to tell"].y) == pytest.approx(north)


def test_a_district_with_few_photos_is_not_ranked(run_figures):
    names = run_figures["districts"].layout.yaxis.ticktext
    is_few = [int(re.search(r"\((\d+)\)", name)[1]) < 10 for name in names]
    assert is_few == sorted(is_few) == [name.endswith("*") for name in names]
    assert set(is_few) == {False, True}


def test_a_report_replaces_only_a_report(run, tmp_path):
    (path := tmp_path / "notes.html").write_text("mine")
    with pytest.raises(first72.InputError, match="not an unmodified report"):
        first72.write_report(run, path)
    assert path.read_text() == "mine"
    first72.write_report(run, path, overwrite=True)
    assert first72.write_report(run, path).stat().st_size > 10**6
    path.write_bytes(path.read_bytes().replace(b"<h1>", b"<h1>Edited ", 1))
    with pytest.raises(first72.InputError, match="not an unmodified report"):
        first72.write_report(run, path)


def test_directories_are_stripped_from_policies_settings_and_errors(small_scenario, tmp_path):
    (directory := tmp_path / "Private files").mkdir()
    (directory / "own.py").write_text(
        "import first72\n"
        "class Slow(first72.Volunteer): pass\n"
        "class Idle(first72.Policy):\n    def choose_photo(self, volunteer, board): return None\n"
        "class Lost(first72.Policy):\n    def choose_photo(self, volunteer, board): open(__file__ + '.gone')\n"
    )
    policies = [f"{directory}/own.py:Idle", f"{directory}/own.py:Lost"]
    sweep = {"crowd.volunteer": [f"{directory}/own.py:Slow"]}
    with pytest.warns(UserWarning, match="failed"):
        study = first72.compare(small_scenario, policies, reps=1, sweep=sweep, jobs=1)
    html = first72.write_report(study, tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(name in html for name in ("own.py:Idle", "own.py:Slow", "own.py.gone"))
    assert "Private files" not in html
    assert tmp_path.name not in html


def test_an_evaluation_names_its_weak_countries_with_their_sizes(tmp_path):
    sizes = {"Haiti": 100, "Spain": 200, "Tuvalu": 1}
    photos = pd.DataFrame({"country": np.repeat(list(sizes), list(sizes.values())), "true_lat": 9, "true_lon": 9})
    is_right = (photos["country"] == "Spain") | (photos.index < 20)
    evaluation = first72.evaluate(photos.assign(lat=np.where(is_right, 9, 20), lon=9))
    page = write_evaluations({"/a/run.csv": evaluation, "/b/run.csv": evaluation}, tmp_path).read_text(encoding="utf-8")
    assert "By country, it is clearly weaker on Haiti (20% of 100)." in page
    assert "13.3% to 28.9%, 100 photos" in page  # Wilson's interval of 20 in 100
    assert "run.csv (2)" in page
    assert page.count("<h2>") == page.count('class="caption"')


def test_real_towns_are_named_and_credited_and_what_was_measured_elsewhere_is_assumed(render_report):
    near_valencia = {"hazard.lat": 39.43, "hazard.lon": -0.42, "photos.count": 100, "hours": 12}
    run = first72.simulate(first72.load_scenario("earthquake", near_valencia), "locked")
    text, _ = render_report(run)
    assert "squares are towns from GeoNames (geonames.org, CC BY 4.0)" in text
    assert "Valencia" in next(trace.text for trace in first72.figures(run)["map"].data if trace.mode == "text")
    assert "1,200 assumed as in another disaster" in text
