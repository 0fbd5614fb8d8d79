"""The visual concepts of generated photos. All values are assumed."""

import numpy as np

# For each concept: its share of the photos and its unstandardised log difficulty.
CONCEPTS = frozendict(
    building=(0.20, -1.0),
    temple=(0.04, -2.0),
    church=(0.03, -2.0),
    bridge=(0.06, -1.5),
    house=(0.15, -0.3),
    street=(0.15, 0.0),
    rubble=(0.12, 0.7),
    vehicle=(0.06, 0.8),
    people=(0.11, 1.3),
    field=(0.08, 1.6),
)
NAMES = np.array(list(CONCEPTS), dtype=object)
SHARES, _LOG_DIFFICULTIES = np.array(list(CONCEPTS.values())).T
_CENTRED = _LOG_DIFFICULTIES - SHARES @ _LOG_DIFFICULTIES
DIFFICULTY_SCORES = _CENTRED / np.sqrt(SHARES @ _CENTRED**2)  # standardised to mean 0 and variance 1
