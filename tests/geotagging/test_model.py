import json
from collections import Counter, defaultdict
from math import exp, log
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

import first72
from first72.geo import geodesic_km, to_lat_lon, to_xyz
from first72.geotagging.terms import has_phrase_tags, tokenise_photos


def extract_terms(tags, title=""):
    photos = duckdb.from_df(pd.DataFrame({"photo": 1, "tags": tags, "title": title}))
    return set(tokenise_photos(photos, has_phrase_tags(photos)).fetchall()[0][1])


def fit_and_predict(rows, tags, model="basic", **columns):
    train = pd.DataFrame(rows, columns=["user", "tags", "lat", "lon"])
    return first72.Geotagger(model).fit(train).predict(pd.DataFrame({"tags": tags, **columns}))


@pytest.mark.parametrize(
    ("tags", "title", "expected"),
    [
        (["Durrës, Old  Town,c++,2012,d5100"], "", {"durres", "old town", "old", "town"}),
        (["old town sea"], "", {"old", "town", "sea"}),
        (["old town sea"] * 20 + ["a stray, comma"], "", {"old", "town", "sea"}),
        (["old town", "sea;pier"], "", {"old town", "old", "town"}),
        (["pier 39 north,St. Paul's"], "", {"pier north", "pier", "north", "st pauls", "pauls"}),
        (["Москва,墾丁國家公園"], "At the bay!", {"москва", "墾丁國家公園", "at the bay", "the", "bay"}),
        (["old town ,  sea"], "Rome, Italy", {"old town", "old", "town", "sea", "rome italy", "rome", "italy"}),
    ],
)
def test_terms(tags, title, expected):
    assert extract_terms(tags, title) == expected


def test_basic_counts_users_not_photos():
    rows = [("a", "pier", 1.001, 1.001)] * 9 + [("b", "pier", 2.004, -2.004), ("c", "pier", 1.996, -1.996)]
    estimates = fit_and_predict(rows, ["pier", "unheard", ""])
    assert estimates.loc[0, ["lat", "lon"]].tolist() == [2, -2]
    assert estimates["lat"][1:].isna().all() and (estimates["confidence"][1:] == 0).all()


def test_training_excludes_query_users():
    train = pd.DataFrame([(7, "home", 1, 1), (8, "park", 2, 2)], columns=["user", "tags", "lat", "lon"])
    model = first72.Geotagger("basic").fit(train)
    query_photos = pd.DataFrame({"user": ["7", "9", "9"], "tags": ["home", "home", "park"]})
    assert model.predict(query_photos)["lat"].fillna(0).tolist() == [0, 0, 2]
    assert model.left_out == 1
    assert model.predict(query_photos[1:])["lat"].tolist() == [1, 2]


def test_full_drops_one_persons_terms_and_averages_across_the_antimeridian():
    rows = [("a", "reef", 5, 179.9998), ("b", "reef", 5, -179.9998), ("a", "boat", 9, 9)]
    estimates = fit_and_predict(rows, ["reef", "boat"], "full")
    assert (estimates["lat"][0], abs(estimates["lon"][0])) == (5, 180)
    assert np.isnan(estimates["lat"][1])


def count_reference_users(train, per_degree):
    users = defaultdict(lambda: defaultdict(set))
    for user, words, lat, lon in train:
        for word in words:
            users[word][round(lat * per_degree), round(lon * per_degree)].add(user)
    return {word: {cell: len(cell_users) for cell, cell_users in cells.items()} for word, cells in users.items()}


def compute_reference_weights(counts):
    """Return each term's weight from its user `counts` by cell, by equations 2 to 5 of the paper."""
    locality = {word: sum(v * (v - 1) for v in cells.values()) / sum(cells.values()) for word, cells in counts.items()}
    shares = {
        word: [v / sum(counts[word].values()) for v in counts[word].values()] for word in counts if locality[word]
    }
    entropy = {word: -sum(p * log(p) for p in values) for word, values in shares.items()}
    mean, variance = np.mean(list(entropy.values())), np.var(list(entropy.values()))
    density = {word: exp(-((value - mean) ** 2) / (2 * variance)) for word, value in entropy.items()}
    ranks = {word: sum(locality[other] > locality[word] for other in shares) for word in shares}
    return {
        word: 0.2 * density[word] / max(density.values()) + 0.8 * (1 - ranks[word] / len(shares)) for word in shares
    }


def find_reference_cell(words, counts, weights):
    totals = Counter()
    for word in words & weights.keys():
        for cell, users in counts[word].items():
            totals[cell] += weights[word] * users / sum(counts[word].values())
    best = [cell for cell, total in totals.items() if total > max(totals.values()) - 1e-9]
    return best[0] if len(best) == 1 else None


def compute_reference_centroid(words, train, cell, per_degree):
    candidates = [row for row in train if (round(row[2] * per_degree), round(row[3] * per_degree)) == cell]
    scored = [(len(words & row[1]) / len(words | row[1]), to_xyz(row[2], row[3])) for row in candidates]
    return to_lat_lon(sum(weight * point for weight, point in sorted(scored, key=lambda pair: -pair[0])[:5]))


@pytest.mark.parametrize("model", ["basic", "full"])
def test_agrees_with_a_reference_implementation(model):
    rng = np.random.default_rng(0)
    names = ["tag" + a + b for a in "abcdefgh" for b in "abcdefgh"]
    texts = [{names[int(64 * u**3)] for u in rng.random(rng.integers(1, 6))} for _ in range(900)]
    centres = rng.uniform(0, 0.06, (40, 2))
    train = [
        (rng.integers(60), words, *(centres[rng.integers(40)] + rng.normal(0, 0.0004, 2))) for words in texts[:700]
    ]
    rows = [(user, ",".join(words), lat, lon) for user, words, lat, lon in train]
    estimates = fit_and_predict(rows, [",".join(words) for words in texts[700:]], model)
    coarse, fine = count_reference_users(train, 100), count_reference_users(train, 1000)
    weights = compute_reference_weights(coarse) if model == "full" else dict.fromkeys(coarse, 1)
    compared_count = 0
    for words, row in zip(texts[700:], estimates.itertuples(), strict=True):
        cell, fine_cell = find_reference_cell(words, coarse, weights), find_reference_cell(words, fine, weights)
        if cell and fine_cell:
            inside = np.abs(np.subtract(fine_cell, np.multiply(cell, 10))).max() <= 5
            cell_and_resolution = (fine_cell, 1000) if inside else (cell, 100)
            expected = (
                compute_reference_centroid(words, train, *cell_and_resolution)
                if model == "full"
                else np.divide(cell, 100)
            )
            assert (row.lat, row.lon) == pytest.approx(tuple(expected), abs=1e-6)
            compared_count += 1
    assert compared_count > 100


def test_parks(shared):
    train, test = (pd.read_csv(shared / "data" / f"parks_{part}.csv.gz") for part in ("train", "test"))
    summaries = {}
    for model in ("basic", "full"):
        estimates = first72.Geotagger(model).fit(train).predict(test)
        summaries[model] = first72.evaluate(estimates, test[["photo", "lat", "lon"]]).summary
        right = geodesic_km(test["lat"], test["lon"], estimates["lat"], estimates["lon"]) < 1
        quintiles = (
            estimates.assign(right=right).groupby(pd.qcut(estimates["confidence"], 5))[["confidence", "right"]].mean()
        )
        assert quintiles["right"].is_monotonic_increasing
        assert (quintiles["confidence"] - quintiles["right"]).abs().mean() < 0.06
        assert quintiles["confidence"].iloc[-1] < quintiles["right"].iloc[-1] + 0.05
    basic, full = summaries.values()
    assert basic["precision_at"]["1"] == pytest.approx(0.293, abs=0.002)
    assert basic["precision_at"]["10"] == pytest.approx(0.552, abs=0.002)
    assert (basic["median_error_km"], basic["coverage"]) == pytest.approx((6.1, 0.974), abs=0.05)
    assert all(full["precision_at"][km] > basic["precision_at"][km] for km in ("0.1", "1"))
    assert full["median_error_km"] < basic["median_error_km"]


def test_bulk_uploaders_do_not_inflate_the_confidence():
    rng, rows = np.random.default_rng(0), []
    for user in range(909):
        # Each landmark is in the right cell for 60 % of the users, and always for the nine with 400 photos.
        is_bulk, landmark = user < 9, "abc"[user % 3] * 3
        lat = user % 3 if is_bulk or rng.random() < 0.6 else rng.uniform(10, 60)
        rows += [(user, landmark, lat, 0)] * (400 if is_bulk else 1)
    assert fit_and_predict(rows, ["aaa"])["confidence"][0] == pytest.approx(0.6, abs=0.1)


@pytest.mark.parametrize("has_ids", [True, False])
def test_geotags_output_feeds_evaluate(cli, tmp_path, has_ids):
    (tmp_path / "train.csv").write_text(
        "User;Tags;Latitude;Longitude\na;old pier;41,31;19,44\nb;pier;41,31;19,44\nc;x;;\n"
    )
    rows = ["photo,tags,lat,lon", "007,pier sea,41.311,19.44", "=1+1,farm,1,1"]
    (tmp_path / "test.csv").write_text("\n".join(row if has_ids else row.partition(",")[2] for row in rows))
    assert json.loads(cli("geotag", "train.csv", "test.csv", "--out", "out.csv", "--json").stdout)["placed"] == 1
    assert (
        (tmp_path / "out.csv")
        .read_text()
        .startswith(f"photo,lat,lon,confidence\n{'007' if has_ids else 1},41.31,19.44,")
    )
    summary = json.loads(cli("evaluate", "out.csv", "--truth", "test.csv", "--json").stdout)
    assert (summary["precision_at"]["1"], summary["median_error_km"], summary["notes"]) == (0.5, None, [])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("good.csv good.csv --out good.csv", "overwrite the input"),
        ("good.csv good.csv --out a.csv --model ful", "Did you mean 'full'"),
        ("good.csv good.csv --out a.csv --column tgas=x", "Did you mean 'tags'"),
        ("good.csv bare.csv --out a.csv", "bare.csv has no column 'tags'"),
        ("bare.csv good.csv --out a.csv", "bare.csv has no column 'tags'"),
        ("empty.csv good.csv --out a.csv", "empty.csv has no photo with a position"),
    ],
)
def test_invalid_input_is_rejected(cli, tmp_path, arguments, message):
    (tmp_path / "good.csv").write_text("tags,lat,lon\npier,1,1\n")
    (tmp_path / "bare.csv").write_text("photo,lat,lon\n1,1,1\n")
    (tmp_path / "empty.csv").write_text("tags,lat,lon\npier,,\n")
    result = cli("geotag", *arguments.split())
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr
    assert not (tmp_path / "a.csv").exists()


def test_a_user_saved_as_a_decimal_is_the_same_user(tmp_path):
    (tmp_path / "train.csv").write_text("user,tags,lat,lon\n7.0,home,1,1\n,park,2,2\n")
    query_photos = pd.DataFrame({"user": [7, None], "tags": ["home", "park"]})
    assert first72.Geotagger("basic").fit(tmp_path / "train.csv").predict(query_photos)["lat"].fillna(0).tolist() == [
        0,
        2,
    ]


def test_empty_training_set_after_exclusion_is_rejected():
    photos = pd.DataFrame({"user": ["a", "b"], "tags": "harbour", "lat": 41.3, "lon": 19.4})
    with pytest.raises(first72.InputError, match="Split the photos by user"):
        first72.Geotagger().fit(photos).predict(photos)


@pytest.mark.parametrize("identity_columns", [["uploader_name"], ["photo"], ["lat", "lon"]])
def test_query_photo_is_excluded_from_training(identity_columns):
    photos = pd.read_csv(Path(__file__).parent / "examples/user_unrecognised.csv")
    train = photos if "uploader_name" in identity_columns else photos.rename(columns={"uploader_name": "by"})
    geotagger = first72.Geotagger("basic").fit(train)
    estimates = geotagger.predict(photos.loc[:9, ["tags", *identity_columns]])
    assert geotagger.left_out >= 10
    assert (estimates["lat"] - photos["lat"][:10]).abs().min() > 0.01
