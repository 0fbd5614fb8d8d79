"""Named random streams, which are independent of each other."""

from zlib import crc32

import numpy as np

from first72.errors import InputError


def create_rng(seed: int, *purpose: str | int) -> np.random.Generator:
    """Return the generator for `seed` and the name `purpose`. Raise InputError unless `seed` is an integer ≥ 0."""
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"seed must be a whole number, 0 or more, not {seed!r}.")
    spawn_key = [crc32(part.encode()) if isinstance(part, str) else part for part in purpose]
    return np.random.Generator(np.random.PCG64(np.random.SeedSequence(seed, spawn_key=spawn_key)))
