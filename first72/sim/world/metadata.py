"""Users and tags of photos, drawn on demand and consistent with the world."""

from typing import Any

import numpy as np
import pandas as pd

from first72.geo import Floats, Ints
from first72.scenarios.scenario import Scenario
from first72.scenarios.synthetic_names import generate_words
from first72.sim.world.tables import World
from first72.streams import create_rng

METADATA_COLUMNS = ["user", "tags", "town", "place_id", "district", "concepts"]
DISASTER_WORDS = ("damage", "help", "rescue", "disaster", "relief", "news", "emergency", "pray", "breaking", "aid")
EVERYDAY_WORDS = ("travel", "holiday", "family", "sunset", "food", "summer", "friends", "nature", "walk", "weekend")
FILLER_VOCABULARY_SIZE = 2000
POSTER_ZIPF_EXPONENT = 2.1  # four posters in five post one or two photos
MAX_PHOTOS_PER_POSTER = 400
MIN_BULK_PHOTOS, BULK_CAPTION_SHARE = 5, 0.7
# The probability that a caption of median length mentions each attribute of a placeable photo.
MENTION_PROBABILITY = frozendict(town=0.4, district=0.2, quarter=0.15, landmark=0.12, concept=0.4)
QUARTER_DEGREES, LANDMARK_DEGREES = 0.02, 0.004
MAX_FILLERS = 12


def draw_photo_metadata(scenario: Scenario, world: World, seed: int) -> pd.DataFrame:
    """Return the metadata columns of the photos of `world`. User-supplied photos have only their own columns."""
    photos = world.photos
    if not (scenario.photos.file or scenario.photos.source):
        user, tags = draw_text(photos, create_rng(seed, "text"), DISASTER_WORDS)
        original = photos["original"].to_numpy()
        source_rows = np.where(original >= 0, original, np.arange(len(photos)))
        return photos.assign(user=user, tags=tags[source_rows]).astype({"user": str, "tags": str})[METADATA_COLUMNS]
    return photos[[name for name in METADATA_COLUMNS if name in photos and (photos[name] != "").any()]]


def draw_text(photos: pd.DataFrame, rng: np.random.Generator, topics: tuple[str, ...]) -> tuple[Any, Any]:
    """Return a user and comma-separated tags for each of `photos`, drawn with `rng`; `topics` are common tags."""
    count = len(photos)
    poster = _draw_posters(photos["place_id"].to_numpy(), rng)
    length_factor = rng.lognormal(0, 0.7, count)[poster]
    # The caption of a photo with low difficulty is more likely to mention a landmark.
    inverse_difficulty = photos["difficulty"].to_numpy() ** -1.0
    lat, lon = photos["lat"].to_numpy(), photos["lon"].to_numpy()
    names = {
        "town": photos["town"].to_numpy(),
        "district": photos["district"].to_numpy(),
        "quarter": _generate_cell_names(lat, lon, QUARTER_DEGREES, 4),
        "landmark": _generate_cell_names(lat, lon, LANDMARK_DEGREES, 5),
        "concept": photos["concepts"].to_numpy(),
    }
    slots = []
    for attribute, probability in MENTION_PROBABILITY.items():
        is_named = rng.random(count) > (1 - probability) ** (
            length_factor * (inverse_difficulty if attribute == "landmark" else 1)
        )
        slots.append(np.where(is_named, names[attribute], ""))
    vocabulary = np.array([*topics, *generate_words(np.arange(FILLER_VOCABULARY_SIZE), 2)], dtype=object)
    filler_counts = rng.poisson(2 * length_factor)
    slots += [
        np.where(filler_counts > slot, vocabulary[rng.zipf(1.3, count) % len(vocabulary) - 1], "")
        for slot in range(MAX_FILLERS)
    ]
    words = np.column_stack(slots)

    # The photos of a bulk upload share all tags except the concept.
    posters, first_photo, photo_counts = np.unique(poster, return_index=True, return_counts=True)
    is_bulk = (photo_counts >= MIN_BULK_PHOTOS) & (rng.random(len(posters)) < BULK_CAPTION_SHARE)
    concept_tags = words[:, len(names) - 1].copy()
    words = words[np.where(is_bulk[poster], first_photo[poster], np.arange(count))]
    words[:, len(names) - 1] = concept_tags
    tags = [",".join(dict.fromkeys(filter(None, row))).lower() for row in words.tolist()]
    return "user" + poster.astype(str), np.array(tags, dtype=object)


def _draw_posters(place_ids: Any, rng: np.random.Generator) -> Ints:
    """Return a user index for each of `place_ids`, with Zipf-distributed photo counts and one town per user."""
    count, town = len(place_ids), pd.factorize(place_ids)[0]
    order = np.lexsort((rng.random(count), town))
    ends = np.cumsum(rng.zipf(POSTER_ZIPF_EXPONENT, count).clip(max=MAX_PHOTOS_PER_POSTER))
    is_new = np.diff(town[order], prepend=-1) != 0
    is_new[ends[ends < count]] = True
    poster = np.empty(count, dtype=np.int64)
    poster[order] = np.cumsum(is_new) - 1
    return poster


def _generate_cell_names(lat: Floats, lon: Floats, cell_degrees: float, syllable_count: int) -> Any:
    """Return a deterministic name for the grid cell of size `cell_degrees` at each point (`lat`, `lon`)."""
    row, column = np.nan_to_num(np.floor(np.array([lat, lon]) / cell_degrees)).astype(np.int64)
    return np.where(np.isnan(lat), "", generate_words(row * 4099 + column, syllable_count).astype(object))
