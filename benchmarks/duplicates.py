#!/usr/bin/env python3
"""Recall and false merges of the duplicate detector, and its CPU time per image at 1,000 and 100,000 stored images.

Usage: python -m benchmarks.duplicates PICTURE_DIRECTORY [SEED]
"""

import sys
import time
from base64 import b64encode
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image, ImageOps

from benchmarks import reposts
from first72.live.duplicates import DuplicateIndex
from first72.live.image_matching import HASH_COUNT, extract_features
from first72.live.images import store_image

LOOKALIKE_COUNT = 20
BIT_FLIP_PROBABILITY = 0.15


def match_picture(index, directory, picture):
    """Store `picture` in `directory`. Return its name, its original's name in `index`, and the search's CPU seconds."""
    name = store_image(picture, directory)
    start_seconds = time.process_time()
    image_hash = index.compute_image_hash(name)
    return name, image_hash and index.match_image(name, image_hash), time.process_time() - start_seconds


def create_index(directory, pictures):
    """Return an index of `pictures`, their stored names, and the number of them that were merged."""
    index = DuplicateIndex(directory)
    names, originals, _ = zip(*(match_picture(index, directory, picture) for picture in pictures), strict=True)
    return index, names, sum(map(bool, originals))


def measure_recall(directory, pictures, rng):
    index, names, false_merge_count = create_index(directory, pictures)
    merged_counts = []
    for edit in reposts.EDITS:
        originals = [match_picture(index, directory, edit(picture, rng))[:2] for picture in pictures]
        # A missed repost is indexed too, and a later one may rightly merge with it.
        names = [*names, *(name for name, _ in originals)]
        groups = [set(names[number :: len(pictures)]) for number in range(len(pictures))]
        merged_counts.append(sum(original in group for (_, original), group in zip(originals, groups, strict=True)))
        false_merge_count += sum(bool(original) for _, original in originals) - merged_counts[-1]
        print(f"  {edit.__name__}: {merged_counts[-1]} of {len(pictures)}")
    print(f"recall {np.mean(merged_counts) / len(pictures):.3f}, {false_merge_count} false merges")


def measure_composites(directory, pictures, rng):
    """Count the merges of each picture with a composite of it and another picture, whichever is posted first."""
    composites = {
        "strip over 10 to 25 %": lambda *pair: reposts.make_strip(*pair, rng.uniform(0.1, 0.25), rng.integers(4)),
        "collage, 15 to 60 % larger": lambda *pair: reposts.make_collage(
            *pair, rng.uniform(0.15, 0.6), rng.integers(4), int(rng.choice([0, 6]))
        ),
        "inset over 4 to 9 %": lambda *pair: reposts.make_inset(
            *pair, rng.uniform(0.2, 0.3), rng.uniform(0.15, 0.85, 2)
        ),
        "inset over 2 %": lambda *pair: reposts.make_inset(*pair, 0.15, rng.uniform(0.1, 0.9, 2)),
    }
    for label, make_composite in composites.items():
        merge_counts = np.zeros(2, int)
        for number, picture in enumerate(pictures):
            composite = make_composite(pictures[number - rng.integers(1, len(pictures))], picture)
            pair = [picture, reposts.recompress(composite, rng) if number % 2 else composite]
            merge_counts += [create_index(directory, pair[::order])[2] for order in (1, -1)]
        print(f"{label}: {merge_counts[0]} false merges of {len(pictures)}; posted first, {merge_counts[1]}")


def measure_lookalikes(directory, pictures, rng):
    *others, background = (pictures[number] for number in rng.permutation(len(pictures))[: LOOKALIKE_COUNT + 1])
    templates = {
        "screenshot": lambda picture: reposts.make_screenshot(picture, "Please help"),
        "screenshot, small picture": lambda picture: reposts.make_screenshot(picture, "Please help", 90, 110),
        "screenshot, other words": lambda _: reposts.make_screenshot(background, reposts.make_text(rng, 4)),
        "inset in 9 % of a picture": lambda picture: reposts.make_inset(picture, background, 0.3),
        "foreground over 60 %": lambda picture: reposts.make_dashboard_view(picture, background, 0.6),
        "foreground over 82 %": lambda picture: reposts.make_dashboard_view(picture, background, 0.82),
        "same meme text": lambda picture: reposts.add_meme_text(picture, np.random.default_rng(0)),
    }
    for label, apply_template in templates.items():
        print(f"{label}: {create_index(directory, map(apply_template, others))[2]} false merges of {len(others)}")


def measure_scaling(directory, pictures, rng):
    """Time reposts and new pictures among synthetic hashes, made from those of mirrored `pictures` by flipping bits."""
    pool = np.concatenate([extract_features(ImageOps.mirror(picture)).hashes for picture in pictures])
    half = len(pictures) // 2
    queries = [reposts.combine_edits(picture, rng) for picture in pictures]
    for image_count in (1000, 100_000):
        index, names, _ = create_index(directory, pictures[:half])
        for number in range(image_count):
            flips = np.packbits(rng.random(64 * HASH_COUNT) < BIT_FLIP_PROBABILITY).view("<u8")
            image_hash = b64encode((pool[rng.integers(len(pool), size=HASH_COUNT)] ^ flips).tobytes()).decode()
            index.add_photo(str(number), None, {"image": str(number), "image_hash": image_hash})
        _, originals, seconds = zip(*(match_picture(index, directory, query) for query in queries), strict=True)
        merged_count = sum(original == name for original, name in zip(originals, names, strict=False))
        print(
            f"{image_count:,} stored: {np.mean(seconds[:half]) * 1000:.0f} ms a repost "
            f"({merged_count} of {half} merged), {np.mean(seconds[half:]) * 1000:.0f} ms a new picture"
        )


if __name__ == "__main__":
    all_pictures = [Image.open(path).convert("RGB") for path in sorted(Path(sys.argv[1]).glob("*.jpg"))]
    with TemporaryDirectory() as temporary_directory:
        for measure in (measure_recall, measure_composites, measure_lookalikes, measure_scaling):
            measure(Path(temporary_directory), all_pictures, np.random.default_rng(int([*sys.argv, 7000][2])))
