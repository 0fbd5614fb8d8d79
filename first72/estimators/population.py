"""Population-level parameters of volunteers and photos."""

from dataclasses import dataclass
from math import nan


@dataclass(frozen=True)
class Population:
    """Population-level parameters. A spread is the standard deviation of a logarithm; the median difficulty is 1."""

    median_sigma: float = nan
    sigma_spread: float = nan
    blunder_rate: float = 0.0
    difficulty_spread: float = 0.0
    tail_spread: float = 0.0
    placeless_share: float = 0.0
    cannot_place_rate: float = 0.0  # on a placeable photo
    guess_rate: float = 0.0  # on a placeless photo
    far_share: float = 0.0  # of photos: those on which all clicks share a distant error
    offset_ratio: float = 0.0
    """The geometric mean of the shared error's standard deviation per axis, in `median_sigma` × difficulty."""
    misleading_share: float = 0.0  # of photos: those with a decoy, a wrong position that attracts clicks
    misled_share: float = 0.0  # mean share of clicks on the decoy of a misleading photo
    spammer_share: float = 0.0  # of volunteers: those whose clicks are mostly blunders
    known_difficulty: float = 1.0  # median, of photos known before their first answer
    has_easy_known_photos: bool = False  # whether that median is significantly below 1; they then check no other pin
    audited_photos: int = 0  # audited known photos with at least one click
