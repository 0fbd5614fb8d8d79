"""Narrows a substring search with bit-sliced signatures: a Bloom filter of each text's n-grams."""

import numpy as np

GRAM_LENGTHS = (1, 2, 3, 7)  # The longest spans a word boundary, so it separates phrases of common words.
HASH_MULTIPLIER = np.uint32(0x9E3779B1)
SIGNATURE_BITS = 2048
BLOCK_SIZE = 256  # texts whose signatures are computed together
MAX_QUERY_BITS = 48


class TextIndex:
    """An append-only list of texts."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self._indexed_count = 0
        self._slices = np.zeros((SIGNATURE_BITS, 0), np.uint8)  # a row per signature bit, and a bit per text

    def add_text(self, text: str) -> None:
        self.texts.append(text)
        if len(self.texts) - self._indexed_count == BLOCK_SIZE:
            self._index_last_block()

    def find_candidates(self, substring: str) -> np.ndarray:
        """Return a flag for each text, which is 1 for all that contain `substring` and for a few that do not."""
        bits = np.concatenate(_hash_grams(substring), axis=None)[-MAX_QUERY_BITS:]
        matches = np.bitwise_and.reduce(self._slices[bits, : self._indexed_count // 8])
        flags = np.unpackbits(matches, count=len(self.texts))
        flags[self._indexed_count :] = 1
        return flags

    def _index_last_block(self) -> None:
        """Append the signatures of the last `BLOCK_SIZE` texts."""
        texts, start = self.texts[-BLOCK_SIZE:], self._indexed_count // 8
        text_indexes = np.repeat(np.arange(BLOCK_SIZE), [*map(len, texts)])
        signatures = np.zeros((SIGNATURE_BITS, BLOCK_SIZE), bool)
        for bits in _hash_grams("".join(texts)):
            signatures[bits, text_indexes[: bits.shape[1]]] = True
        if start == self._slices.shape[1]:
            self._slices = np.pad(self._slices, [(0, 0), (0, max(start, BLOCK_SIZE // 8))])
        self._indexed_count += BLOCK_SIZE
        self._slices[:, start : self._indexed_count // 8] = np.packbits(signatures, axis=1)


def _hash_grams(text: str) -> list[np.ndarray]:
    """Return, for each of `GRAM_LENGTHS`, two rows with a signature bit for the n-gram at each offset of `text`."""
    codes = np.frombuffer(text.encode("utf-32-le", "replace"), np.uint32)
    hashes, bits = codes * HASH_MULTIPLIER, []
    for length in range(1, min(len(text), max(GRAM_LENGTHS)) + 1):
        if length in GRAM_LENGTHS:
            bits.append(hashes >> np.array([[21], [10]], np.uint32) & SIGNATURE_BITS - 1)
        hashes = (hashes[:-1] ^ codes[length:]) * HASH_MULTIPLIER
    return bits
