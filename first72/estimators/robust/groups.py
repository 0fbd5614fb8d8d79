"""Groups of accounts that are connected by agreeing clicks in a run.

Honest volunteers soon form one majority group. One person's accounts that are wrong together agree only with one
another, at any jitter, so a minority group is *isolated*: it counts as one unconfirmed volunteer until it joins the
majority. A group's state is in the record of its root volunteer.
"""

from typing import Any

import numpy as np

from first72.compiled import inner_kernel
from first72.estimators.robust import constants as c
from first72.estimators.robust.mixture import compute_distance2, normal_pdf
from first72.estimators.robust.records import COINCIDENT, NO_ROW, UNPLACED


@inner_kernel
def _get_root_index(click: Any, volunteers: np.ndarray) -> int:
    """Return the index in `volunteers` of the root of the group of `click`'s volunteer, who may be alone."""
    root_index = volunteers[click.volunteer].group_root
    return click.volunteer if root_index == NO_ROW else root_index


@inner_kernel
def _is_majority(root: Any, crowd: Any) -> bool:
    """Return whether the group of `root` has more than half of `crowd`'s grouped accounts."""
    return 2 * root.group_size > crowd.grouped_count


@inner_kernel
def is_isolated(click: Any, volunteers: np.ndarray, crowd: Any) -> bool:
    """Return whether `click`'s volunteer is in a minority group that has no confirmation from outside."""
    root = volunteers[_get_root_index(click, volunteers)]
    if root.group_root == NO_ROW or root.is_group_verified or _is_majority(root, crowd):
        return False
    works_alone = root.unchecked_clicks >= c.MAX_UNCHECKED_CLICKS and root.dispute_count < c.DISPUTES_PER_AGREEMENT
    return root.group_clicks >= c.MIN_ISOLATED_CLICKS and not works_alone


@inner_kernel
def compute_group_density(clicks: np.ndarray, click: Any, volunteers: np.ndarray, crowd: Any) -> float:
    """Return the follow density of `click` if it repeats an earlier click of its isolated group, otherwise 0."""
    row = click.previous_row if is_isolated(click, volunteers, crowd) else NO_ROW
    while row != NO_ROW:
        other = clicks[row]
        is_member = _get_root_index(other, volunteers) == _get_root_index(click, volunteers)
        is_near = compute_distance2(click, other) < c.GROUP_REPEAT_SIGMAS**2 * crowd.typical_variance
        if is_member and is_near and other.kind != UNPLACED and not volunteers[other.volunteer].aside:
            return c.GROUP_REPEAT_ODDS * crowd.area * normal_pdf(0.0, crowd.typical_variance, crowd.dimensions)
        row = other.previous_row
    return 0.0


@inner_kernel
def _merge_groups(volunteers: np.ndarray, root_index: int, merged_index: int, crowd: Any) -> None:
    """Move the group whose root is `volunteers[merged_index]` into that of `volunteers[root_index]`."""
    root, merged = volunteers[root_index], volunteers[merged_index]
    if merged.group_root != NO_ROW:
        for index in range(len(volunteers)):
            if volunteers[index].group_root == merged_index:
                volunteers[index].group_root = root_index
    for volunteer in (root, merged):
        if volunteer.group_root == NO_ROW:
            volunteer.group_root, volunteer.group_size = root_index, 1 - volunteer.aside
            crowd.grouped_count += volunteer.group_size
    root.group_size += merged.group_size
    root.group_clicks += merged.group_clicks
    root.dispute_count = max(root.dispute_count, merged.dispute_count)
    root.is_group_verified |= merged.is_group_verified


@inner_kernel
def update_groups(clicks: np.ndarray, click: Any, photo: Any, volunteers: np.ndarray, crowd: Any) -> None:
    """Count the new `click` on `photo` for its group, and merge that with each group whose click agrees."""
    root = volunteers[_get_root_index(click, volunteers)]
    root.group_clicks += 1
    root.unchecked_clicks += 1
    if click.kind > COINCIDENT or not crowd.is_sigma_measured:
        return
    max_distance2 = c.AGREEMENT_SIGMAS**2 * crowd.typical_variance
    if photo.truth != NO_ROW and compute_distance2(click, clicks[photo.truth]) < max_distance2:
        root.is_group_verified = 1
    row = click.previous_row
    for _ in range(min(photo.answers - 1, c.MAX_PEERS)):
        other, row = clicks[row], clicks[row].previous_row
        larger_index, smaller_index = _get_root_index(other, volunteers), _get_root_index(click, volunteers)
        if larger_index == smaller_index or other.kind > COINCIDENT or volunteers[other.volunteer].aside:
            continue
        if volunteers[larger_index].group_size < volunteers[smaller_index].group_size:
            larger_index, smaller_index = smaller_index, larger_index
        larger, smaller = volunteers[larger_index], volunteers[smaller_index]
        larger.unchecked_clicks = smaller.unchecked_clicks = 0
        is_agreement, is_majority = compute_distance2(click, other) < max_distance2, _is_majority(larger, crowd)
        if is_majority:  # A chance agreement must not admit a group that the majority usually disputes.
            change = -c.DISPUTES_PER_AGREEMENT if is_agreement else 1
            smaller.dispute_count = min(smaller.dispute_count + change, c.MAX_DISPUTES)
        if is_agreement and not (is_majority and smaller.dispute_count > 0):
            _merge_groups(volunteers, larger_index, smaller_index, crowd)
