import numpy as np
import pytest
from PIL import Image

from benchmarks import reposts
from benchmarks.duplicates import create_index, match_picture
from first72.live.duplicates import DuplicateIndex, HashIndex
from first72.live.image_matching import HASH_COUNT, extract_features, is_same_picture
from first72.live.schemas import NewPhoto


def make_scene(seed, size=(360, 240)):
    """Return a random picture with the 1/f spectrum of natural images."""
    frequencies = np.hypot(np.fft.fftfreq(size[1])[:, None], np.fft.rfftfreq(size[0])) + 0.01
    pixels = np.fft.irfft2(np.fft.rfft2(np.random.default_rng(seed).normal(size=size[::-1])) / frequencies**1.3)
    return Image.fromarray((128 + 45 * pixels / pixels.std()).clip(0, 255).astype(np.uint8)).convert("RGB")


def test_each_edit_merges_with_its_own_original(tmp_path):
    pictures, rng = [make_scene(seed) for seed in range(3)], np.random.default_rng(0)
    index, names, false_merge_count = create_index(tmp_path, pictures)
    originals = {edit.__name__: match_picture(index, tmp_path, edit(pictures[1], rng))[1] for edit in reposts.EDITS}
    assert (false_merge_count, originals) == (0, dict.fromkeys(originals, names[1]))


@pytest.mark.parametrize(
    "make_lookalike",
    [
        lambda seed: reposts.make_screenshot(make_scene(seed), "Please help"),
        lambda seed: reposts.make_screenshot(make_scene(seed), "Please help", 90, 110),
        lambda seed: reposts.make_screenshot(make_scene(9), f"Trapped at Rua {seed}"),
        lambda seed: reposts.make_inset(make_scene(seed), make_scene(9), 0.3),
        lambda seed: reposts.make_dashboard_view(make_scene(seed), make_scene(9), 0.83),
        lambda seed: reposts.add_meme_text(make_scene(seed), np.random.default_rng(0)),
        lambda seed: make_scene(9, (720, 240)).crop((120 * seed, 0, 120 * seed + 360, 240)),
        lambda seed: Image.new("RGB", (300, 200), "white"),
        lambda seed: Image.linear_gradient("L").rotate(seed / 10, fillcolor=128).crop((9, 9, 240, 240)),
        lambda seed: reposts.draw_text(Image.new("RGB", (300, 200), (seed, 0, 0)), "CAM 1", (0.2, 0.1), 0.08, "white"),
    ],
    ids=["screenshot", "small", "digit", "inset", "foreground", "meme", "pan", "blank", "gradient", "dark"],
)
def test_different_pictures_on_one_template_and_blank_images_never_merge(tmp_path, make_lookalike):
    assert create_index(tmp_path, map(make_lookalike, range(3)))[2] == 0


@pytest.mark.parametrize(
    "make_composite",
    [
        lambda *pair: reposts.make_strip(*pair, 0.1, side=1),
        lambda *pair: reposts.make_strip(*pair, 0.2, side=3),
        lambda *pair: reposts.make_strip(*pair, 0.1, side=0),
        lambda *pair: reposts.make_collage(*pair, 0.6, side=2),
        lambda *pair: reposts.make_collage(*pair, 0.3, side=1),
        lambda *pair: reposts.make_collage(*pair, 0.15, side=3, gap_pixels=5),
        lambda *pair: reposts.make_inset(*pair, 0.22, centre=(0.85, 0.13)),
    ],
    ids=["top strip", "bottom strip", "left strip", "wide collage", "collage", "collage with a gap", "corner inset"],
)
def test_a_composite_merges_with_its_larger_picture_in_neither_order(make_composite):
    picture, composite = map(extract_features, (make_scene(0), make_composite(make_scene(1), make_scene(0))))
    assert not is_same_picture(picture, composite) and not is_same_picture(composite, picture)


@pytest.mark.parametrize("edit", [reposts.crop, reposts.add_lower_third, reposts.append_band, reposts.add_logo])
def test_an_original_merges_into_its_earlier_repost(edit):
    assert is_same_picture(*map(extract_features, (edit(make_scene(0), np.random.default_rng(0)), make_scene(0))))


@pytest.mark.parametrize("size", [(4, 320), (320, 12)])
def test_a_narrow_picture_is_compared(size):
    picture = make_scene(0).resize(size)
    features, edited = map(extract_features, (picture, reposts.draw_box(picture, (0, 0, 0.1, 1), (9, 9, 9, 255))))
    assert is_same_picture(features, features)
    is_same_picture(features, edited)  # raises nothing


def test_overlapping_shots_do_not_chain_into_one_photo(tmp_path):
    panorama, index = make_scene(0, (720, 240)), DuplicateIndex(tmp_path)
    matches = [match_picture(index, tmp_path, panorama.crop((left, 0, left + 360, 240))) for left in range(0, 150, 30)]
    assert matches[1][1] == matches[0][0] != matches[-1][1]


def test_an_index_rebuilt_from_journal_details_finds_a_repost(tmp_path):
    first_index, rebuilt_index, picture = DuplicateIndex(tmp_path), DuplicateIndex(tmp_path), make_scene(0)
    name = match_picture(first_index, tmp_path, picture)[0]
    rebuilt_index.add_photo("a", None, {"image": name, "image_hash": first_index.compute_image_hash(name)})
    assert match_picture(rebuilt_index, tmp_path, picture.reduce(2))[1] == name


def test_identical_links_merge_unless_their_positions_disagree(tmp_path):
    index, link = DuplicateIndex(tmp_path), "https://example.org/a.jpg"
    index.add_photo("a", (41, 19), {"image": link})
    index.add_photo("no image", None, {})
    photos = [
        {"image": link},
        {"image": link, "lat": 41.01, "lon": 19},
        {"image": link + "?"},
        {},
        {"duplicate_of": "c"},
    ]
    assert [index.find_original(NewPhoto(photo="b", **fields)) for fields in photos] == ["a", None, None, None, "c"]


def test_the_hash_index_finds_similar_hashes_after_it_has_grown():
    rng, index = np.random.default_rng(0), HashIndex()
    hashes = rng.integers(2**64, size=(1001, HASH_COUNT), dtype=np.uint64)
    for number, image_hashes in enumerate(hashes[:-1]):
        index.add_image(str(number), image_hashes)
    flips = np.packbits(rng.random(64 * HASH_COUNT) < 0.08).view("<u8")
    assert [index.find_candidates(hashes[row] ^ flips) for row in (0, 999, 1000)] == [["0"], ["999"], []]
