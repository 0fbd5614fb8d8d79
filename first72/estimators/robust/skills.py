"""The E-step: each click's likelihood of its volunteer's skill, given the photo's other clicks, by equation (8)."""

from math import log
from typing import Any

import numpy as np

from first72.compiled import inner_kernel, kernel
from first72.estimators.coordinates import compute_rounding_variance, compute_xyz
from first72.estimators.robust import constants as c
from first72.estimators.robust.anchors import (
    bound_follower_sigma,
    compute_follow_density,
    compute_prior_density,
    update_follower_evidence,
)
from first72.estimators.robust.constants import BLUNDER_RATES, GRID, GRID_STEP
from first72.estimators.robust.groups import compute_group_density, update_groups
from first72.estimators.robust.guesses import set_guess_as_peer
from first72.estimators.robust.maps import set_click_densities
from first72.estimators.robust.mixture import (
    NO_PERTURBATION,
    allocate_mixture,
    approximate_decay,
    compute_distance2,
    compute_follow_ratio,
    compute_mixture,
    compute_p_placeless,
    is_copy,
    normal_pdf,
)
from first72.estimators.robust.posterior import find_dominant_component, second_mode_pdf
from first72.estimators.robust.records import (
    AWAY,
    CLICK_ANCHOR,
    COINCIDENT,
    HINT,
    HINT_ANCHOR,
    INDEPENDENT,
    NO_HOME,
    NO_ROW,
    SIGMA_COUNT,
    SKILL_COUNT,
    UNPLACED,
    as_int,
)

GRID_VARIANCES = np.exp(2 * GRID)


@inner_kernel
def _compute_skill_posterior(
    volunteer: Any, at_home: int, crowd: Any, weights: np.ndarray
) -> tuple[float, float, float]:
    """Return `volunteer`'s (mean log sigma, variance, blunder rate) without the log likelihoods in `weights`."""
    if volunteer.true_skill[2] > 0:
        return volunteer.true_skill[at_home] - crowd.log_sigma, 0.0, volunteer.true_skill[2]
    kind = AWAY + at_home if volunteer.home_radius > 0 else NO_HOME
    for grid_index in range(SKILL_COUNT):
        weights[grid_index] = (
            volunteer.log_likelihoods[at_home, grid_index] - weights[grid_index] + crowd.log_priors[kind, grid_index]
        )
    peak, max_rate_log_posterior = 0, -np.inf
    for grid_index in range(SIGMA_COUNT):
        peak = grid_index if weights[grid_index] > weights[peak] else peak
    for grid_index in range(SIGMA_COUNT, SKILL_COUNT):
        weights[grid_index] += volunteer.log_likelihoods[1 - at_home, grid_index]  # One blunder rate holds everywhere.
        max_rate_log_posterior = max(max_rate_log_posterior, weights[grid_index])
    left, peak_value, right = weights[max(peak - 1, 0)], weights[peak], weights[min(peak + 1, SIGMA_COUNT - 1)]
    for grid_index in range(SKILL_COUNT):
        weights[grid_index] = approximate_decay(
            (peak_value if grid_index < SIGMA_COUNT else max_rate_log_posterior) - weights[grid_index]
        )
    total = mean = second_moment = rate_total = rate = 0.0
    for grid_index in range(SIGMA_COUNT):
        total = total + weights[grid_index]
        mean = mean + weights[grid_index] * GRID[grid_index]
        second_moment = second_moment + weights[grid_index] * GRID[grid_index] ** 2
    for grid_index in range(SIGMA_COUNT, SKILL_COUNT):
        rate_total = rate_total + weights[grid_index]
        rate = rate + weights[grid_index] * BLUNDER_RATES[grid_index - SIGMA_COUNT]
    mean, variance, curvature = (
        mean / total,
        max(second_moment / total - (mean / total) ** 2, 0.0),
        2 * peak_value - left - right,
    )
    if variance < GRID_STEP**2 / 3 and peak_value > max(left, right):
        # Narrower than the grid: a parabola through the logs finds the peak between its points.
        mean, variance = GRID[peak] + GRID_STEP * (right - left) / (2 * curvature), GRID_STEP**2 / curvature
    return mean, variance, rate / rate_total


@kernel
def compute_skill(
    volunteers: np.ndarray, crowd_array: np.ndarray, volunteer_index: int, at_home: bool
) -> tuple[float, float, float]:
    """Return (mean log sigma, its variance, blunder rate) of `volunteers[volunteer_index]`, `at_home` or away."""
    volunteer = volunteers[volunteer_index]
    home_index = int(at_home and volunteer.home_radius > 0)
    mean, variance, rate = _compute_skill_posterior(volunteer, home_index, crowd_array[0], np.zeros(SKILL_COUNT))
    return crowd_array[0].log_sigma + mean, variance, rate


@inner_kernel
def is_at_home(volunteer: Any, x: float, y: float, z: float) -> bool:
    """Return whether the point (`x`, `y`, `z`) is inside `volunteer`'s home area."""
    home = volunteer.home
    return (x - home[0]) ** 2 + (y - home[1]) ** 2 + (z - home[2]) ** 2 < volunteer.home_radius**2


@kernel
def compute_skills(
    volunteers: np.ndarray, volunteer_index: np.ndarray, points: np.ndarray, crowd_array: np.ndarray
) -> np.ndarray:
    """Return `compute_skill` as three rows, for each `volunteer_index` at its row of `points`; NaN means away."""
    skills = np.empty((3, len(volunteer_index)))
    for n in range(len(volunteer_index)):
        at_home = is_at_home(volunteers[volunteer_index[n]], points[n, 0], points[n, 1], points[n, 2])
        skills[0, n], skills[1, n], skills[2, n] = compute_skill(volunteers, crowd_array, volunteer_index[n], at_home)
    return skills


@inner_kernel
def gather_clicks(
    clicks: np.ndarray, photo: Any, max_count: int, volunteers: np.ndarray, crowd: Any
) -> tuple[np.ndarray, int]:
    """Return the rows of up to `max_count` included clicks on `photo`, best first, and its "cannot place" count.

    Each click's skill fields are set to its volunteer's leave-one-out posterior.
    """
    rows, weights = np.empty(photo.answers, np.int64), np.empty(SKILL_COUNT)
    row, count, unplaced = photo.last_row, 0, 0
    while row != NO_ROW and count < max_count:
        click = clicks[row]
        volunteer = volunteers[click.volunteer]
        if not volunteer.aside and click.kind == UNPLACED:
            unplaced += 1
        elif not volunteer.aside:
            for grid_index in range(SKILL_COUNT):
                weights[grid_index] = click.log_likelihoods[grid_index]
            skill = _compute_skill_posterior(volunteer, as_int(click.at_home), crowd, weights)
            click.log_sigma, click.log_sigma_variance, click.blunder_rate = skill
            bound_follower_sigma(click, volunteer, crowd)
            click.log_sigma += volunteer.log_sigma_shift
            click.blunder_rate = volunteer.blunder_rate_override or click.blunder_rate
            rows[count], count, click.rounding = row, count + 1, volunteer.rounding
            click.follow_density = compute_follow_density(click, volunteer, crowd)
            click.follow_density += compute_group_density(clicks, click, volunteers, crowd)
            click.prior_density = compute_prior_density(click, crowd)
            click.difficulty_shift = crowd.known_shift * photo.preselected + photo.true_log_difficulty
        row = click.previous_row
    for slot in range(min(count - 1, c.MAX_PEERS + 1)):
        best, min_cost = slot, np.inf
        for other in range(slot, count):
            click = clicks[rows[other]]
            cost = click.log_sigma + 2 * click.blunder_rate + 100 * is_copy(click, crowd)
            cost += 10 * (click.follow_density > click.blunder_density)
            if cost < min_cost - 1e-4:  # The margin keeps rounding errors from breaking ties.
                best, min_cost = other, cost
        rows[slot], rows[best] = rows[best], rows[slot]
    return rows[:count], unplaced


@inner_kernel
def _update_click_likelihoods(
    click: Any, peers: np.ndarray, p_no_inlier: float, placeless: float, volunteer: Any, crowd: Any, scratch: np.ndarray
) -> None:
    """Recompute the log likelihoods of `click` and their sums in `volunteer`, given the mixture of its `peers`."""
    normal_densities, inlier_densities = scratch[0], scratch[1]
    background = (1 - placeless) * p_no_inlier * click.prior_density / click.blunder_density + placeless
    follow_ratio = compute_follow_ratio(click)
    rate, likelihood_ratio, log_likelihoods = np.float64(click.blunder_rate), background, normal_densities
    if len(peers):
        lead, (a, b) = peers[find_dominant_component(peers)], (crowd.misled_beta[0], crowd.misled_beta[1])
        p_separated = crowd.misleading_share * 2 * a * b / ((a + b) * (a + b + 1))  # for two inliers
        placeable_scale = (1 - placeless) / click.blunder_density
        background += (
            placeable_scale * (1 - p_no_inlier) * p_separated * second_mode_pdf(compute_distance2(lead, click), crowd)
        )
        for grid_index in range(SIGMA_COUNT):
            normal_densities[grid_index], inlier_densities[grid_index] = 0.0, background
        for h in range(len(peers)):
            component = peers[h]
            weight = placeable_scale * (1 - p_separated) * component.weight * crowd.area
            distance2 = compute_distance2(component, click)
            variance = component.variance + click.rounding
            scale = component.scale
            for grid_index in range(SIGMA_COUNT):
                normal_densities[grid_index] += weight * normal_pdf(
                    distance2, variance + scale * GRID_VARIANCES[grid_index], crowd.dimensions
                )
        likelihood_ratio = total = 0.0
        for other in range(SIGMA_COUNT):
            for grid_index in range(SIGMA_COUNT):
                inlier_densities[grid_index] += crowd.tail_convolution[other, grid_index] * normal_densities[other]
        for grid_index in range(SIGMA_COUNT):
            weight = approximate_decay(
                0.5 * (GRID[grid_index] - click.log_sigma) ** 2 / (click.log_sigma_variance + GRID_STEP**2 / 4)
            )
            likelihood_ratio, total = likelihood_ratio + weight * inlier_densities[grid_index], total + weight
        likelihood_ratio /= total
        for grid_index in range(SIGMA_COUNT):
            log_likelihoods[grid_index] = log((1 - rate) * inlier_densities[grid_index] + rate + follow_ratio)
    else:
        for grid_index in range(SIGMA_COUNT):
            log_likelihoods[grid_index] = 0
    for rate_index in range(len(BLUNDER_RATES)):
        log_likelihoods[SIGMA_COUNT + rate_index] = log(
            (1 - BLUNDER_RATES[rate_index]) * likelihood_ratio + BLUNDER_RATES[rate_index] + follow_ratio
        )
    for grid_index in range(SKILL_COUNT):
        volunteer.log_likelihoods[click.at_home, grid_index] -= click.log_likelihoods[grid_index]
        click.log_likelihoods[grid_index] = log_likelihoods[grid_index]
        volunteer.log_likelihoods[click.at_home, grid_index] += click.log_likelihoods[grid_index]
    click.blunder_responsibility = ((1 - rate) * placeless + rate) / (
        (1 - rate) * likelihood_ratio + rate + follow_ratio
    )
    if not is_copy(click, crowd):
        update_follower_evidence(click, volunteer, crowd)
    is_confirmed = likelihood_ratio > c.CONFIRMATION_RATIO * max(1 + follow_ratio, background)
    if is_confirmed and click.ordinal > volunteer.last_confirmed_click:
        volunteer.last_confirmed_click, volunteer.confirmed_clicks = click.ordinal, volunteer.confirmed_clicks + 1


@inner_kernel
def update_photo_likelihoods(clicks: np.ndarray, photo: Any, only_row: int, volunteers: np.ndarray, crowd: Any) -> None:
    """Update each click on `photo`, or just `only_row` if it is not negative. A known position or guess is a peer."""
    mixture, scratch, peers = allocate_mixture(), np.empty((2, SKILL_COUNT)), np.empty(c.MAX_PEERS + 1, np.int64)
    row = photo.last_row
    while row != NO_ROW:
        if (only_row < 0 or only_row == row) and clicks[row].kind != UNPLACED:
            set_click_densities(clicks, row, photo, volunteers[clicks[row].volunteer], crowd, scratch[0, :0])
        row = clicks[row].previous_row
    rows, unplaced = gather_clicks(clicks, photo, as_int(photo.answers), volunteers, crowd)
    independent_count = 0
    for row in rows:
        independent_count += not is_copy(clicks[row], crowd)
    is_known = photo.truth != NO_ROW
    reference_count = int(is_known or photo.hit_rate > 0)
    if reference_count:
        peers[0] = photo.truth if is_known else photo.guess
        reference = clicks[peers[0]]
        reference.log_sigma, reference.log_sigma_variance = crowd.log_offset, crowd.log_offset_variance
        reference.difficulty_shift = crowd.known_shift * photo.preselected + photo.true_log_difficulty
        if is_known:
            reference.blunder_rate = 1 - (1 - crowd.far_share - c.MIN_PROBABILITY) * (1 - crowd.misleading_share / 2)
        else:
            set_guess_as_peer(clicks, rows, photo, crowd)
    size, p_no_inlier, placeless, cached_peer_set = 0, 1.0, 0.0, NO_ROW
    for n in range(len(rows)):
        click, count = clicks[rows[n]], 0
        if click.kind == HINT or 0 <= only_row != rows[n]:
            continue
        is_copied = is_copy(click, crowd)
        if is_copied or cached_peer_set != min(n, c.MAX_PEERS):  # Clicks after the first MAX_PEERS have the same peers.
            for other in range(0 if is_copied else min(len(rows), c.MAX_PEERS + 1)):
                if other != n and count < c.MAX_PEERS and not is_copy(clicks[rows[other]], crowd):
                    peers[reference_count + count], count = rows[other], count + 1
            size = 0
            p_no_inlier = 1.0
            log_likelihood = 0.0
            cached_peer_set = NO_ROW if is_copied else min(n, c.MAX_PEERS)
            peer_rows = peers[: 0 if is_copied else reference_count + count]
            if len(peer_rows):
                size, p_no_inlier, log_likelihood = compute_mixture(clicks, peer_rows, crowd, NO_PERTURBATION, mixture)
            if not is_known:
                placeless = compute_p_placeless(clicks, peer_rows, unplaced, as_int(1), log_likelihood, crowd)
        _update_click_likelihoods(
            click, mixture[:size], p_no_inlier, placeless, volunteers[click.volunteer], crowd, scratch
        )
        if (
            independent_count == 1 < len(rows)
        ):  # All clicks coincide, as for a looked-up landmark: not repeated blunders.
            click.blunder_responsibility = 0
        # Spammers are down-weighted: their repeats would dominate the blunder map.
        click.blunder_weight = (1 - click.blunder_rate) * click.blunder_responsibility


@kernel
def update_likelihoods(
    clicks: np.ndarray, photos: np.ndarray, photo_indexes: np.ndarray, volunteers: np.ndarray, crowd_array: np.ndarray
) -> None:
    """Update the log likelihoods of every click on `photos[photo_indexes]`."""
    for photo_index in photo_indexes:
        update_photo_likelihoods(clicks, photos[photo_index], as_int(NO_ROW), volunteers, crowd_array[0])


@inner_kernel
def _link_answer(clicks: np.ndarray, row: int, photo: Any, volunteer: Any, rounding: float) -> None:
    """Append `clicks[row]` to the lists of `photo` and `volunteer`, and find the nearest earlier click."""
    click, other = clicks[row], photo.last_row
    click.previous_row, photo.last_row, photo.answers = photo.last_row, row, photo.answers + 1
    click.photo_density = click.blunder_density = 1
    if click.kind == UNPLACED:
        return
    earlier_count = 0
    while other != NO_ROW and earlier_count < c.COPY_SEARCH_DEPTH:
        if clicks[other].kind != UNPLACED:
            distance2, earlier_count = compute_distance2(click, clicks[other]), earlier_count + 1
            click.anchor_distance2[CLICK_ANCHOR] = min(click.anchor_distance2[CLICK_ANCHOR], distance2)
            if distance2 == 0 and click.kind == INDEPENDENT:
                click.kind = COINCIDENT
        other = clicks[other].previous_row
    click.anchor_count, click.ordinal = max(earlier_count, 1), volunteer.clicks + 1
    allowed_count = min(c.CLICKS_PER_CONFIRMATION * volunteer.confirmed_clicks, c.MAX_UNCONFIRMED_CLICKS)
    click.unconfirmed_excess = click.ordinal - volunteer.last_confirmed_click - allowed_count
    click.at_home = is_at_home(volunteer, click.x, click.y, click.z)
    volunteer.recent_rows[volunteer.clicks % c.RECENT_CLICKS] = row
    volunteer.clicks, volunteer.rounding = volunteer.clicks + 1, min(volunteer.rounding, rounding)


@kernel
def link_answers(clicks: np.ndarray, rounding: np.ndarray, photos: np.ndarray, volunteers: np.ndarray) -> None:
    """Link each of `clicks` to its photo and volunteer; `rounding` is each volunteer's quantisation variance."""
    for row in range(len(clicks)):
        volunteer_index = clicks[row].volunteer
        _link_answer(clicks, row, photos[clicks[row].photo], volunteers[volunteer_index], rounding[volunteer_index])


@kernel
def add_answer(
    clicks: np.ndarray,
    photos: np.ndarray,
    volunteers: np.ndarray,
    crowd_array: np.ndarray,
    row: int,
    photo_index: int,
    volunteer_index: int,
    kind: int,
    lat: float,
    lon: float,
    shown_km: float,
    hint_km: float,
) -> bool:
    """Store an answer at `row` and update the likelihoods; return whether it overlaps another or a known position.

    `shown_km` and `hint_km` are its distances from a displayed pin and from the hint, or infinite.
    """
    click, photo = clicks[row], photos[photo_index]
    click.x, click.y, click.z = compute_xyz(lat, lon)
    click.photo, click.volunteer, click.kind = photo_index, volunteer_index, kind
    click.anchor_distance2[CLICK_ANCHOR], click.anchor_distance2[HINT_ANCHOR] = shown_km**2, hint_km**2
    _link_answer(clicks, row, photo, volunteers[volunteer_index], compute_rounding_variance(lat, lon, True))
    if kind != UNPLACED:
        update_groups(clicks, click, photo, volunteers, crowd_array[0])
        update_photo_likelihoods(
            clicks, photo, NO_ROW if photo.answers <= c.MAX_FULL_UPDATE_ANSWERS else row, volunteers, crowd_array[0]
        )
    return kind != UNPLACED and (photo.answers > 1 or photo.truth != NO_ROW)
