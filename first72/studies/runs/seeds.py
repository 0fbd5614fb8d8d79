"""The seeds of repeated runs."""

from first72.streams import create_rng

SEED_UPPER_BOUND = 10**9  # at most nine digits, for use with --seed


def derive_seeds(seed: int, count: int, purpose: str = "reps") -> list[int]:
    """Return `count` distinct seeds derived from `seed` and `purpose`. A larger `count` keeps the earlier ones."""
    candidates = create_rng(seed, "study", purpose).integers(SEED_UPPER_BOUND, size=2 * count + 8)
    return list(dict.fromkeys(candidates.tolist()))[:count]
