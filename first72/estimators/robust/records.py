"""The model's state, as record arrays that kernels read and write. Densities are relative to the uniform density."""

from typing import cast

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from first72.estimators.base import ReviewReason
from first72.estimators.robust.constants import (
    BLUNDER_RATES,
    GRID,
    GUESS_SCALES,
    MAP_LEVELS,
    MAX_NODES,
    MAX_SAMPLE_SIZE,
    OFFSET_RATIOS,
    RECENT_CLICKS,
)

SIGMA_COUNT = len(GRID)
SKILL_COUNT = SIGMA_COUNT + len(BLUNDER_RATES)  # a log likelihood for each sigma, and then for each blunder rate
NO_ROW = -1
as_int = cast(type[int], np.int64)  # numba would compile a function again for each literal and each narrower type

INDEPENDENT, COINCIDENT, SHOWN, HINT, UNPLACED, TRUTH, GUESS = range(7)  # COINCIDENT: equals an earlier click
CLICK_ANCHOR, HINT_ANCHOR = range(2)  # a shown pin counts as a click
NO_HOME, AWAY, AT_HOME = range(3)
PHOTO_MAP, BLUNDER_MAP = range(2)  # indexes of the density maps


def _compute_quadratures() -> tuple[np.ndarray, np.ndarray]:
    """Return (nodes, weights), where row n holds the n-point Gauss-Hermite rule for a standard normal."""
    nodes, weights = np.zeros((2, MAX_NODES + 1, MAX_NODES))
    for count in range(1, MAX_NODES + 1):
        nodes[count, :count], weights[count, :count] = hermegauss(count)
    return nodes, weights / np.sqrt(2 * np.pi)


NODES, NODE_WEIGHTS = _compute_quadratures()


def _make_dtype(**fields: object) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


CLICK = _make_dtype(
    x="f8",
    y="f8",
    z="f8",
    photo="i4",
    volunteer="i4",
    previous_row="i4",  # the row of the photo's answer before this one
    kind="i2",
    at_home="i2",
    photo_density="f4",
    prior_density="f4",  # of the true position: the photo density, adjusted for a hint or a guess that misses
    blunder_density="f4",
    follow_density="f4",  # times the odds that the click follows an anchor
    anchor_distance2=("f4", 2),  # infinite without an anchor
    anchor_count="i4",  # of the photo's earlier clicks, at least 1
    follower_evidence=("f4", 2),  # this click's contribution to its volunteer's
    ordinal="i4",  # among its volunteer's clicks, from 1
    unconfirmed_excess="i4",  # the volunteer's clicks since the last confirmed one, minus the number allowed
    difficulty_shift="f4",  # of its photo's log difficulty
    blunder_responsibility="f4",  # given the photo's other clicks
    blunder_weight="f4",  # on the map of blunders
    rounding="f4",  # a variance
    # The volunteer's leave-one-out posterior, which excludes this click.
    log_sigma="f4",
    log_sigma_variance="f4",
    blunder_rate="f4",
    log_likelihoods=("f4", SKILL_COUNT),  # this click's contribution to its volunteer's
)

PHOTO = _make_dtype(
    last_row="i4",
    answers="i4",
    truth="i4",  # its row among the clicks
    audited="i4",
    true_log_difficulty="f4",  # 0 unless an oracle gives it
    preselected="i4",  # whether it was known before its first answer
    guess="i4",  # its row among the clicks
    confidence_bin="i4",
    hit_rate="f4",
    miss_rate="f4",
    measured_answers="i4",  # the answer count for which `guess_densities` holds, or -1
    guess_densities=("f4", len(GUESS_SCALES) + 1),
    # The photo's point on each map, which is left out when its own clicks are evaluated.
    cell=("i8", 2),
    weight=("f8", 2),
)

VOLUNTEER = _make_dtype(
    home=("f8", 3),
    home_radius="f8",  # 0 without a home
    rounding="f8",
    log_likelihoods=("f8", (2, SKILL_COUNT)),  # the sums over clicks away from home, and at it
    # Overrides from a subclass's profiles; 0 means none.
    log_sigma_shift="f8",
    blunder_rate_override="f8",
    recent_rows=("i4", RECENT_CLICKS),
    follower_evidence=("f8", 2),  # log likelihood ratios, by kind of anchor
    clicks="i4",
    last_confirmed_click="i4",  # an ordinal
    confirmed_clicks="i4",
    aside="i4",
    group_root="i4",  # a volunteer index, or NO_ROW outside any group
    # The state of the group of which this volunteer is the root.
    group_size="i4",  # excludes accounts that are set aside
    group_clicks="i4",
    unchecked_clicks="i4",  # since the last overlap with an outsider's click
    dispute_count="i4",  # with the majority group, net of agreements
    is_group_verified="i4",  # by a known position
    true_skill=("f8", 3),  # log sigma away and at home, and blunder rate; all 0 unless an oracle gives them
)

CROWD = _make_dtype(
    dimensions="i8",
    on_globe="i8",
    log_sigma="f8",  # at the middle of the grid
    log_priors=("f8", (3, SKILL_COUNT)),  # for NO_HOME, AWAY and AT_HOME
    difficulty_variance="f8",
    tail_variance="f8",
    tail_convolution=("f8", (SIGMA_COUNT, SIGMA_COUNT)),
    placeless=("f8", 3),  # ordered as constants.PLACELESS_PRIOR
    misleading_share="f8",
    misled_beta=("f8", 2),
    typical_variance="f8",  # of the median volunteer
    is_sigma_measured="i8",
    grouped_count="i8",  # the sum of all group sizes
    known_shift="f8",  # of the log difficulty of preselected photos
    anchor_variances=("f8", 2),
    follower_log_odds=("f8", 2),
    near_hint_density="f8",  # of independent clicks, per unit of area
    guess_weights=("f8", len(GUESS_SCALES) + 1),
    offset_weights=("f8", len(OFFSET_RATIOS)),
    offset_variances=("f8", len(OFFSET_RATIOS)),
    home_ratio="f8",  # of locals' sigma at home, and so of their offset, to the median
    far_share="f8",
    log_offset="f8",  # the mean and variance of the log of those ratios
    log_offset_variance="f8",
    area="f8",
    axes=("f8", (3, 3)),  # east, north and up
    corner=("f8", 2),
    sides=("f8", 2),
    # For each map: its points' sorted cells, their cumulative weights, and the weight of each level.
    photo_map_share="f8",  # of blunders: those that follow the photo map
    map_points="i8",
    map_cells=("i8", (2, MAX_SAMPLE_SIZE)),
    map_sums=("f8", (2, MAX_SAMPLE_SIZE + 1)),
    map_depth=("i8", 2),
    level_weights=("f8", (2, MAP_LEVELS + 1)),
)

# One normal component of the posterior of a photo's position.
COMPONENT = _make_dtype(
    weight="f8", x="f8", y="f8", z="f8", variance="f8", scale="f8", log_difficulty="f8", clicks="f8", photo_density="f8"
)

LOCATION = _make_dtype(
    query_point=("f8", 3),  # the point to evaluate instead of the posterior mode, unless NaN
    point=("f8", 3),
    radius90="f8",
    p_within="f8",
    review_reason="i8",
    log_likelihood="f8",  # of the clicks
    truth_densities=("f8", len(OFFSET_RATIOS) + 1),
    far_ratio="f8",  # the factor on the odds of a distant position, from the dissent among the clicks
    guess_densities=("f8", len(GUESS_SCALES) + 1),
)


def allocate_records(dtype: np.dtype, count: int) -> np.ndarray:
    """Return `count` records of `dtype`, set to that type's initial values."""
    records = np.zeros(count, dtype)
    if dtype == PHOTO:
        records["last_row"] = records["truth"] = records["guess"] = NO_ROW
    if dtype == VOLUNTEER:
        records["rounding"], records["group_root"] = np.inf, NO_ROW
    if dtype == LOCATION:
        records.view(float)[:], records["review_reason"] = np.nan, ReviewReason.NO_CLICK
    return records
