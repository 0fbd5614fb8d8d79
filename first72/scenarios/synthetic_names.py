"""Synthetic names for towns and landmarks."""

import numpy as np
from numpy.typing import ArrayLike

SYLLABLES = np.array([consonant + vowel for consonant in "bdgklmnprstvz" for vowel in "aeiou"])


def generate_words(numbers: ArrayLike, syllable_count: int) -> np.ndarray:
    """Return a word of `syllable_count` syllables for each of `numbers`, unique modulo 65 ** `syllable_count`."""
    # The multiplier shares no factor with 65, so the map is a permutation.
    base = len(SYLLABLES)
    code = np.asarray(numbers, dtype=np.int64) % base**syllable_count * 1_234_567 % base**syllable_count
    words = SYLLABLES[code % base]
    for digit_index in range(1, syllable_count):
        words = words + SYLLABLES[code // base**digit_index % base]
    return words
