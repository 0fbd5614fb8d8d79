"""Finds the earlier photo that a new one repeats, by its link or by its picture."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from first72.geo import approximate_distance_km
from first72.live.image_matching import (
    HASH_COUNT,
    MIN_MATCH_COUNT,
    Hashes,
    ImageFeatures,
    extract_features,
    is_same_picture,
    match_hashes,
)
from first72.live.images import get_image_path
from first72.live.schemas import NewPhoto, is_http_url
from first72.policies.board import Position

MAX_DUPLICATE_DISTANCE_KM = 0.1
MAX_CANDIDATE_COUNT = 4
BUCKET_BITS = 23
MAX_CHAIN_LENGTH = 12
# Each mask samples 24 bits of a hash. Similar hashes probably agree under one of them.
KEY_MASKS = np.array([0x9249249249249294, 0x492492492492494A, 0x2492492492492526], dtype=np.uint64)
KEY_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class HashIndex:
    """A locality-sensitive hash table with chained buckets. A search reads a fixed number of entries."""

    KEYS_PER_IMAGE = HASH_COUNT * len(KEY_MASKS)

    def __init__(self) -> None:
        self._names = [""]  # Row 0 is a sentinel, and entry 0 ends a chain.
        self._hashes = np.zeros((1, HASH_COUNT), np.uint64)
        self._next_entries = np.zeros(self.KEYS_PER_IMAGE, np.int32)
        self._first_entries = np.zeros(2**BUCKET_BITS, np.int32)

    def add_image(self, name: str, hashes: Hashes) -> None:
        """Index the image `name` under its `hashes`."""
        if (row := len(self._names)) == len(self._hashes):
            self._hashes = np.concatenate([self._hashes, np.zeros_like(self._hashes)])
            self._next_entries = np.concatenate([self._next_entries, np.zeros_like(self._next_entries)])
        self._names.append(name)
        self._hashes[row, : len(hashes)] = hashes
        buckets = self._compute_buckets(hashes)
        entries = row * self.KEYS_PER_IMAGE + np.arange(len(buckets))
        self._next_entries[entries] = self._first_entries[buckets]
        self._first_entries[buckets] = entries

    def find_candidates(self, hashes: Hashes) -> list[str]:
        """Return the names of the images that share most of `hashes`, best first."""
        chains = [self._first_entries[self._compute_buckets(hashes)]]
        while len(chains) < MAX_CHAIN_LENGTH:
            chains.append(self._next_entries[chains[-1]])
        rows, key_indices = np.divmod(chains, self.KEYS_PER_IMAGE)
        entry_hashes = self._hashes[rows, key_indices // len(KEY_MASKS)]
        is_hit = match_hashes(entry_hashes.T, hashes.repeat(len(KEY_MASKS))[:, None])[:, :, 0].T & (rows > 0)
        hit_rows, hit_counts = np.unique(rows[is_hit], return_counts=True)
        hit_rows = hit_rows[np.argsort(-hit_counts, kind="stable")[: 4 * MAX_CANDIDATE_COUNT]]
        is_match = match_hashes(hashes, self._hashes[hit_rows])
        scores = is_match.any(axis=2).sum(axis=1) + MIN_MATCH_COUNT * is_match[:, 0, 0]
        best_indices = np.argsort(-scores, kind="stable")[:MAX_CANDIDATE_COUNT]
        return [self._names[hit_rows[index]] for index in best_indices if scores[index] >= MIN_MATCH_COUNT]

    @staticmethod
    def _compute_buckets(hashes: Hashes) -> NDArray[np.uint64]:
        return ((hashes[:, None] & KEY_MASKS) * KEY_MULTIPLIER).ravel() >> np.uint64(64 - BUCKET_BITS)


class DuplicateIndex:
    """The links and pictures of the activation in `directory`.

    Only originals are compared with, so that a series of overlapping shots cannot chain into one photo.
    """

    def __init__(self, directory: Path) -> None:
        self._directory, self._hash_index = directory, HashIndex()
        self._indexed_images: set[str] = set()
        self._originals: dict[str, tuple[str, Position | None]] = {}  # id and position, by link or stored image
        self._repost_hashes: dict[str, tuple[str, str]] = {}  # stored image and its hashes, by photo id
        self._photo_ids_by_file_hash: dict[str, list[str]] = {}
        self._format_1_file_hashes: set[str] = set()

    def add_photo(self, photo_id: str, position: Position | None, details: Mapping[str, Any]) -> None:
        """Record `photo_id`, with its `position` and the `details` of its journal event."""
        image = details.get("image") or ""
        if "file_hash" in details:
            self._photo_ids_by_file_hash.setdefault(details["file_hash"], []).append(photo_id)
            if "known" not in details:
                self._format_1_file_hashes.add(details["file_hash"])
        images = [image]
        if details.get("original_image") in self._indexed_images:
            self._repost_hashes[photo_id] = image, details["image_hash"]
            images.insert(0, details["original_image"])
        elif details.get("image_hash"):
            self._index_image(image, details["image_hash"])
        elif not is_http_url(image):
            return
        for image in images:  # A repost inherits the position of its original.
            original_id, original_position = self._originals.get(image, (photo_id, None))
            self._originals[image] = original_id, (position := original_position or position)

    def split_photo(self, photo_id: str) -> None:
        """Index the picture of the falsely merged `photo_id`, so that its own reposts merge into it."""
        if photo_id in self._repost_hashes:
            self._index_image(*self._repost_hashes.pop(photo_id))

    def find_original(self, photo: NewPhoto) -> str | None:
        """Return the id of the photo that `photo` repeats, or None if there is none or their positions disagree."""
        # An identical image takes precedence, so that it follows its first copy through a split.
        image = photo.image if photo.image in self._originals else getattr(photo, "original_image", None)
        original_id, position = self._originals.get(image or "", (None, None))
        distance_km = approximate_distance_km(*position, *photo.position) if position and photo.position else 0
        return photo.duplicate_of or (original_id if distance_km <= MAX_DUPLICATE_DISTANCE_KM else None)

    def has_file(self, photo: NewPhoto, file_hash: str) -> bool:
        """Return whether the file with `file_hash` was added as `photo`, with or without a suffix on its id."""
        # Format 1 did not journal identical copies. Adding one now would publish a known photo's GPS tag.
        if file_hash in self._format_1_file_hashes and not photo.text:
            return True
        stored_ids = self._photo_ids_by_file_hash.get(file_hash, ())
        return any(photo.photo in (stored_id, stored_id.rpartition(" (")[0]) for stored_id in stored_ids)

    def compute_image_hash(self, image: str) -> str | None:
        """Return the perceptual hashes of the stored `image` as text, or None if it is near-uniform."""
        features = self._read_features(image)
        return None if features.is_near_uniform else b64encode(features.hashes.tobytes()).decode()

    def match_image(self, image: str, image_hash: str) -> str | None:
        """Return the indexed image that shows the picture in the stored `image`. Without one, index `image_hash`."""
        if image in self._indexed_images:
            return image
        if candidates := self._hash_index.find_candidates(_decode_hashes(image_hash)):
            features = self._read_features(image)
            for candidate in candidates:
                with suppress(OSError):  # a deleted file matches nothing
                    if is_same_picture(self._read_features(candidate), features):
                        return candidate
        self._index_image(image, image_hash)
        return None

    def _index_image(self, image: str, image_hash: str) -> None:
        if image not in self._indexed_images:
            self._indexed_images.add(image)
            self._hash_index.add_image(image, _decode_hashes(image_hash))

    def _read_features(self, image: str) -> ImageFeatures:
        with Image.open(get_image_path(self._directory, image, "thumbnail")) as thumbnail:
            return extract_features(thumbnail)


def _decode_hashes(image_hash: str) -> Hashes:
    return np.frombuffer(b64decode(image_hash), "<u8")
