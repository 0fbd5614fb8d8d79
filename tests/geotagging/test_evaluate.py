import bz2
import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import first72
from first72.files.predictions import read_tagged_chunks
from first72.files.yfcc import read_autotags, read_places
from first72.geo import geodesic_km
from first72.report.spider import spider
from first72.report.theme import assign_styles

EXAMPLES = Path(__file__).parent / "examples"
RUN = EXAMPLES / "me15pt_locale_demo_run1.txt"
PACKS = ("--places", EXAMPLES / "places.tsv", "--autotags", EXAMPLES / "autotags.tsv")
TRUTH = pd.DataFrame({"photo": [1, 2, 3, 4], "lat": [0, 0, 0, None], "lon": [0, 0, 0, None]})


def test_published_figures_of_im2gps3k(cli, shared):
    result = cli("evaluate", shared / "data/im2gps3k_predictions.csv", "--ranges", "1,25,200,750,2500", "--json")
    summary = json.loads(result.stdout)
    assert summary["photos"] == 2997
    published = {"1": 0.105, "25": 0.280, "200": 0.366, "750": 0.497, "2500": 0.660}
    assert summary["precision_at"] == pytest.approx(published, abs=0.001)


@pytest.mark.parametrize(
    ("predictions", "truth"),
    [
        (RUN, EXAMPLES / "ground.locale.csv"),
        (RUN, EXAMPLES / "dataset_25col.tsv"),
        (EXAMPLES / "certh_results.tsv", None),
    ],
)
def test_mediaeval_examples(predictions, truth):
    result = first72.evaluate(predictions, truth)
    assert result.photos["error_km"].tolist() == pytest.approx([0.0695, 3.754, 2.132], abs=5e-4)
    assert result.summary["precision_at"]["1"] == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    "text",
    ["a;;\nb;41,5;19,5\n", "a;N/A;N/A\r\nb;41.5;19.5", "\ufeffa,,\nb,41.5,19.5\n", "b\t41.5\t19.5\n", "b;41.5;19.5;\n"],
)
def test_headerless_run_variants(tmp_path, text):
    (tmp_path / "run.txt").write_text(text, encoding="utf-8")
    truth = pd.DataFrame({"photo": ["a", "b"], "lat": 41.5, "lon": 19.5})
    assert first72.evaluate(tmp_path / "run.txt", truth).photos["error_km"].tolist() == [float("inf"), 0]


@pytest.mark.parametrize("name", ["dataset_23col.tsv", "dataset_25col.tsv"])
def test_yfcc_examples(tmp_path, name):
    compressed_path = tmp_path / "yfcc100m_dataset-0.bz2"
    compressed_path.write_bytes(
        bz2.compress((EXAMPLES / name).read_bytes().replace(b"cat\t\t\t", b"cat\t\t-1.0\t-1.0"))
    )
    for path in (EXAMPLES / name, compressed_path):
        items = pd.concat(read_tagged_chunks(path, None, placed=False))
        assert (len(items), items["user"].nunique(), items["lat"].count()) == (4, 2, 3)
        first = items.iloc[0]
        assert first["tags"] == "durrës,old town,c++,ab"
        assert (first["title"], first["lat"], first["lon"]) == ("Durrës harbour", 41.312, 19.445)
    result = first72.Geotagger("basic").fit(compressed_path).predict(pd.DataFrame({"title": ["DURRES", "reef"]}))
    assert result["lat"].tolist() == [41.31, -16.8]


def test_packs(tmp_path):
    ids = pd.Series(["90000000004", "90000000001", "5"])
    assert read_places(EXAMPLES / "places.tsv", ids).values.tolist() == [
        ["", "", "Fiji", "Pacific"],
        ["Durrës", "1", "Albania", "Europe"],
        ["", "", "", ""],
    ]
    (tmp_path / "autotags").write_text("5\tdune:0.9,sky:0.8\n6\tdune:0.9,sea:0.7\n")
    assert read_autotags(tmp_path / "autotags", ids)["concepts"].tolist() == ["", "", "dune,sky"]
    with pytest.raises(first72.InputError, match="row 1: each item should be concept:score"):
        read_autotags(EXAMPLES / "places.tsv", ids)


def test_ranges_are_strict_and_keep_their_spelling():
    photos = pd.DataFrame({"lat": [0.0], "lon": 0.0, "pred_lat": 0.0, "pred_lon": 1.0})
    exact = repr(float(geodesic_km(0, 0, 0, 1)))
    result = first72.evaluate(photos, ranges=f"{exact}, 111.320,1e3").summary["precision_at"]
    assert result == {exact: 0, "111.320": 1, "1e3": 1}


def test_duplicate_and_unmatched_rows_are_counted():
    predictions = pd.DataFrame({"photo": ["9", "2", "1", "1"], "lat": [0, None, 0, 0], "lon": [0, None, 0, 0]})
    summary = first72.evaluate(predictions, TRUTH).summary
    assert (summary["photos"], summary["no_estimate"], summary["median_error_km"]) == (3, 2, None)
    assert summary["precision_at"]["1"] == pytest.approx(1 / 3)
    assert {reason for reason, count in summary["counts"].items() if count == 1} == {
        "repeated_predictions",
        "unmatched_predictions",
        "missing_predictions",
        "without_truth",
    }
    assert any("not in the truth" in note and "'9'" in note for note in summary["notes"])
    assert first72.evaluate(predictions[:0], TRUTH).summary["precision_at"]["1"] == 0


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("photo,lat,lon\n1,0,0\n1,5,5\n", "--truth truth.csv", "rows 2 and 3: photo '1' has two different positions"),
        ("photo,lat,lon\n1.jpg,0,0\n", "--truth truth.csv", "ids like '1.jpg'"),
        ("lat,lon\n0,0\n", "--truth truth.csv", "p.csv has no column 'photo'"),
        ("photo,lat,lon\n1,120,0\n", "--truth truth.csv", "swapped"),
        ("photo,lat,lon\n1,0,0\n", "", "--truth"),
        ("photo,true_lat,true_lon\n1,0,0\n", "", "no column 'predicted_lat'"),
        ("photo,true_lat,true_lon,lat,lon\n", "", "no photo with a true position"),
        ("", "", "is empty"),
        ("", "--ranges 1,-5", "above 0, not -5"),
        ("", "--ranges nan", "above 0, not nan"),
        ("", "--radius-km inf", "radius_km must be"),
        ("", "--repeats 0", "repeats must be"),
        ("", "--seed -1", "seed must be"),
        ("", "--column lat", "NAME=HEADING"),
    ],
)
def test_invalid_input_is_rejected(cli, tmp_path, text, arguments, message):
    (tmp_path / "p.csv").write_text(text)
    TRUTH.to_csv(tmp_path / "truth.csv", index=False)
    result = cli("evaluate", "p.csv", *arguments.split())
    assert (result.returncode, result.stdout, message in result.stderr) == (2, "", True), result.stderr


def test_heading_overrides_and_custom_strategy_options(cli, tmp_path):
    (tmp_path / "p.csv").write_text("Breite,Länge,lat,lon,hour\n1,1,1,1,23\n1,1,2,2,9\n", encoding="utf-8")
    (tmp_path / "mine.py").write_text("def night(photos):\n    return photos['hour'] > 20\n")
    options = ("--column", "true_lat=Breite", "--column", "true_lon=Länge", "--strategy", "mine.py:night")
    assert json.loads(cli("evaluate", "p.csv", *options, "--json").stdout)["samples"]["night"]["volatility"] == 100


def test_out_writes_tables_and_a_page_and_keeps_other_files(cli, tmp_path):
    other_run = tmp_path / "<img src=x>.txt"
    other_run.write_text(RUN.read_text().replace("41.3125", "42"))
    command = ("evaluate", RUN, "--truth", EXAMPLES / "dataset_25col.tsv")
    assert "country: Albania" in cli(*command, *PACKS, "--against", other_run, "--out", "out").stdout
    countries = pd.read_csv(tmp_path / "out/by_country.csv").set_index(["system", "country"])["precision"]
    assert (countries[RUN.name, "Albania"], countries[other_run.name, "Albania"]) == (1, 0)
    page = (tmp_path / "out/spider.html").read_text(encoding="utf-8")
    assert page.count('role="figure"') == 6
    assert "<img src=x>" not in page and "<script src" not in page

    assert cli(*command, "--out", "out").returncode == 0
    assert not (tmp_path / "out/by_country.csv").exists()
    (tmp_path / "samples.csv").write_text("mine")
    assert cli(*command, "--out", ".").returncode == 2
    assert (tmp_path / "samples.csv").read_text() == "mine"


def test_spider_overlays_systems_on_the_whole_samples():
    samples = first72.evaluate(EXAMPLES / "certh_results.tsv", autotags=EXAMPLES / "autotags.tsv").samples
    systems = {"<b>%{r}": samples, "other": samples[:2]}
    figure = spider(systems, styles=assign_styles(systems, {"other": "#123456"}))
    assert figure.layout.polar.angularaxis.ticktext == ("all photos", "geographic<br>uniform", "buildings")
    assert figure.data[0].r == pytest.approx((1 / 3, 1 / 3, 1, 1 / 3))
    assert figure.data[0].name == "&lt;b&gt;&#37;{r}"
    assert figure.data[1].line.color == "#123456"


def test_output_does_not_depend_on_the_hash_seed(tmp_path):
    rows = [f'{n % 7},{n % 7},{n % 3},0,u{n % 11},"sea,{"abcde"[n % 5] * 3}","house,{"xyz"[n % 3]}"' for n in range(99)]
    (tmp_path / "p.csv").write_text("\n".join(["true_lat,lat,true_lon,lon,user,tags,concepts", *rows]))
    command = [sys.executable, "-m", "first72", "evaluate", tmp_path / "p.csv", "--json"]
    first_output, second_output = (
        subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12"
    )
    assert first_output == second_output and b"text_diversity" in first_output


def test_bracketed_qualifier_distinguishes_true_from_predicted():
    headings = ["Latitude (true)", "Longitude (true)", "Latitude (predicted)", "Longitude (predicted)"]
    photos = first72.evaluate(pd.DataFrame([[41, 19, 42, 20]], columns=headings)).photos
    assert photos[["true_lat", "true_lon", "lat", "lon"]].to_numpy().tolist() == [[41, 19, 42, 20]]


def test_geometry_is_ignored_if_both_positions_are_present():
    table = pd.DataFrame({"true_lat": [41], "true_lon": 19, "pred_lat": 41, "pred_lon": 19, "geometry": "POLYGON"})
    assert first72.evaluate(table).summary["median_error_km"] == 0


@pytest.mark.parametrize(
    ("prediction_ids", "truth_ids"),
    [
        ({"name": ["b", "a"]}, {"name": ["a", "b"]}),
        ({"key": ["b.jpg", "a.jpg"]}, {"": ["a", "b"]}),
        ({"photo": [1, 2]}, {"n": [2, 1]}),
    ],
)
def test_rows_are_not_paired_in_order_against_their_ids(prediction_ids, truth_ids):
    estimates, truth = {"lat": [42.0, 41.0], "lon": 19.0}, {"lat": [41.0, 42.0], "lon": 19.0}
    with pytest.raises(first72.InputError, match="--column photo="):
        first72.evaluate(pd.DataFrame(prediction_ids | estimates), pd.DataFrame(truth_ids | truth))
    assert len(first72.evaluate(pd.DataFrame(truth_ids | truth), pd.DataFrame(truth_ids | truth)).photos) == 2
