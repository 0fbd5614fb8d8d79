#!/usr/bin/env python3
"""The cost of `geotag` and `evaluate` in yardsticks, start-up included, and their peak memory.

geotagging.py --scale 0.01 0.1 1     generated photos; 1 is MediaEval's size, 4.7 million and 950,000
geotagging.py --files TRAIN TEST     your own split
geotagging.py --files TRAIN TEST --splits 6     instead, confidence against P@1km there and on six new splits by user
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from yardstick import yardstick

import first72
from first72.geo import geodesic_km

TRAIN_PHOTO_COUNT, TEST_PHOTO_COUNT = 4_700_000, 950_000
TOWN_COUNT, LANDMARK_COUNT, COMMON_WORD_COUNT, CONCEPT_COUNT = 50_000, 200, 500_000, 1_500
BATCH_SIZE = 100_000


def draw_zipf(rng, count, size):
    """Return `size` integers below `count`, each with probability roughly inverse to its rank."""
    return (np.exp(rng.random(size) * np.log(count + 1)) - 1).astype(int)


def make_words(prefix, numbers):
    """Return an alphabetic word for each of `numbers`, starting with `prefix`."""
    letters = str.maketrans("0123456789", "bcdfghjklm")
    return [prefix + str(number).translate(letters) for number in numbers.tolist()]


def generate_photos(rng, first_id, count, first_user):
    """Return `count` photos with ids from `first_id`: Zipf-distributed towns and tags, homonyms and bulk uploads."""
    centres = np.random.default_rng(0).uniform([-55, -170], [65, 170], (TOWN_COUNT, 2))
    landmark_offsets = np.random.default_rng(1).normal(0, 0.04, (LANDMARK_COUNT, 2))
    town, landmark = draw_zipf(rng, TOWN_COUNT, count), draw_zipf(rng, LANDMARK_COUNT, count)
    is_at_landmark = rng.random(count) < 0.3
    offset = np.where(
        is_at_landmark[:, None],
        landmark_offsets[landmark] + rng.normal(0, 0.001, (count, 2)),
        rng.normal(0, 0.1, (count, 2)),
    )
    names = make_words("town", town // 2)
    lengths = np.minimum(rng.geometric(0.16, count) - 1, 75)
    common_words, ends = make_words("word", draw_zipf(rng, COMMON_WORD_COUNT, lengths.sum())), np.cumsum(lengths)
    tags = [
        ",".join(common_words[end - length : end] + [f"old {name}"] * is_named + [landmark_name] * has_landmark)
        for end, length, name, is_named, landmark_name, has_landmark in zip(
            ends.tolist(),
            lengths.tolist(),
            names,
            (rng.random(count) < 0.5).tolist(),
            make_words("sight", town * LANDMARK_COUNT + landmark),
            is_at_landmark.tolist(),
            strict=True,
        )
    ]
    concepts = np.array(["church", *make_words("thing", np.arange(CONCEPT_COUNT - 1))])[
        draw_zipf(rng, CONCEPT_COUNT, (count, 4))
    ]
    table = pd.DataFrame(centres[town] + offset, columns=["lat", "lon"]).assign(
        user=first_user + first_id + draw_zipf(rng, count // 20 + 1, count),
        tags=tags,
        town=names,
        place_id=town,
        country=make_words("land", town % 200),
        continent=make_words("part", town % 5),
        concepts=[",".join(row) for row in concepts.tolist()],
    )
    table = table.iloc[np.maximum.accumulate(np.arange(count) * (rng.random(count) < 0.6))].reset_index(drop=True)
    table[["lat", "lon"]] = (table[["lat", "lon"]] + rng.normal(0, 0.0005, (count, 2))).round(6)
    return table.assign(photo=first_id + np.arange(count))


def write_dataset(train_path, test_path, scale):
    """Write the training and test tables at `scale` times MediaEval's size."""
    rng = np.random.default_rng(2)
    for path, total, first_user in (
        (train_path, int(TRAIN_PHOTO_COUNT * scale), 0),
        (test_path, int(TEST_PHOTO_COUNT * scale), 10**9),
    ):
        for first_id in range(0, total, BATCH_SIZE):
            table = generate_photos(rng, first_id, min(BATCH_SIZE, total - first_id), first_user)
            table = table if path == test_path else table[["photo", "user", "lat", "lon", "tags"]]
            table.to_csv(path, mode="a", header=first_id == 0, index=False)


def measure_command(*arguments):
    """Run first72 with `arguments`, and return its CPU seconds and peak memory in GB."""
    with subprocess.Popen(
        [sys.executable, "-m", "first72", *map(str, arguments)], stdout=subprocess.DEVNULL
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"first72 {arguments[0]} failed.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def print_costs(label, train_path, test_path, directory):
    """Print, under `label`, the cost of `geotag` and `evaluate` on the two tables."""
    output_path = directory / "estimates.csv"
    commands = {
        f"geotag {model}": ("geotag", train_path, test_path, "--model", model, "--out", output_path)
        for model in ("basic", "full")
    }
    for name, command in {**commands, "evaluate": ("evaluate", output_path, "--truth", test_path, "--json")}.items():
        seconds, gigabytes = measure_command(*command)
        print(
            f"{label:>8} {name:<13} {seconds:7.1f} s {seconds / yardstick():7.0f} yardsticks {gigabytes:5.2f} GB",
            flush=True,
        )


def print_calibration(train_path, test_path, split_count, first_seed):
    """Print each model's confidence against its P@1km, on the given split and `split_count` from `first_seed`."""
    train, test = pd.read_csv(train_path), pd.read_csv(test_path)
    splits, photos = {"given": (train, test)}, pd.concat([train, test], ignore_index=True)
    for seed in range(first_seed, first_seed + split_count):
        is_test = photos.user.isin(photos.user.drop_duplicates().sample(frac=0.2, random_state=seed))
        splits[seed] = photos[~is_test], photos[is_test]
    rows = {}
    for model in ("basic", "full"):
        for name, (train, test) in splits.items():
            estimates = first72.Geotagger(model).fit(train).predict(test)
            estimates["right"] = geodesic_km(test.lat, test.lon, estimates.lat, estimates.lon) < 1
            quintiles = estimates.groupby(pd.qcut(estimates.confidence, 5))[["confidence", "right"]].mean()
            mean_gap = (quintiles.confidence - quintiles.right).abs().mean()
            rows[model, name] = {**quintiles.iloc[-1].add_prefix("top quintile's "), "mean gap": mean_gap}
    table = pd.DataFrame(rows).T
    print(table.round(3).to_string(), table.groupby(level=0).mean().round(3).to_string(), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scale", type=float, nargs="*", default=[0.01, 0.1])
    parser.add_argument("--files", nargs=2)
    parser.add_argument("--splits", type=int)
    parser.add_argument("--seed", type=int, default=7000)
    options = parser.parse_args()
    if options.splits is not None:
        sys.exit(print_calibration(*options.files, options.splits, options.seed))
    for scale in [None] if options.files else options.scale:
        with tempfile.TemporaryDirectory() as name:
            train, test = options.files or (Path(name, "train.csv"), Path(name, "test.csv"))
            if scale:
                # Generate in a subprocess, because the measured commands would inherit this process's peak memory.
                generator = multiprocessing.Process(target=write_dataset, args=(train, test, scale))
                generator.start()
                generator.join()
            print_costs(f"× {scale:g}" if scale else "files", train, test, Path(name))
