"""The lookahead, the heaps and the precision target of `adaptive`, against theory."""

from math import nan

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import first72
from first72.policies.adaptive.queue import GainQueue
from first72.policies.adaptive.target import PrecisionTarget

BLANK_PROSPECTS = (nan, 0.0, 0.0, 1.0)


def create_dispatcher(photo_count, policy="adaptive"):
    dispatcher = first72.Dispatcher(policy, area=(41, 19, 42, 20))
    for photo in range(photo_count):
        dispatcher.post(photo, 0)
    dispatcher.join("volunteer", 0)
    return dispatcher


@given(st.lists(st.tuples(st.floats(0.01, 100), st.booleans()), max_size=150, unique_by=lambda pair: round(pair[0], 6)))
def test_unanswered_photos_leave_the_queue_in_sorted_order_of_priority(photos):
    board, queue = create_dispatcher(len(photos)).board, GainQueue(half_life_hours=1e9)
    queue.set_model(board, answer_cost=0)
    queue.set_threshold(0.5)
    for photo, (priority, _) in zip(board.photos, photos, strict=True):
        photo.priority = priority
        queue.update_photo(photo, BLANK_PROSPECTS, is_queued=True)
    for index, (_, is_removed) in enumerate(photos):
        if is_removed:
            queue.remove_photo(index)
    served = []
    while photo := queue.select_photo(board.online[0], board)[0]:
        served.append(photo.priority)
        queue.remove_photo(photo.index)
    assert served == sorted((priority for priority, is_removed in photos if not is_removed), reverse=True)


@given(st.lists(st.floats(0, 1), max_size=300), st.floats(0.3, 0.99))
def test_the_mean_claim_never_falls_below_the_target(p_withins, precision):
    target, released = PrecisionTarget(precision), []
    for p_within in p_withins:
        if p_within >= target.min_p_within:
            released.append(p_within)
            target.add_pin(p_within, len(released))
            assert np.mean(released) >= precision - 1e-9


def test_the_threshold_converges_to_the_optimum_for_uniform_probabilities():
    # With p uniform on [0, 1], the pins above t average (1 + t) / 2, so a target of 0.9 is met exactly at t = 0.8.
    target, pin_count = PrecisionTarget(0.9), 0
    for p_within in np.random.default_rng(0).random(40_000):
        if p_within >= target.min_p_within:
            pin_count += 1
            target.add_pin(p_within, pin_count)
    assert pin_count / 40_000 == pytest.approx(0.2, abs=0.015)


def test_a_photo_that_a_subclass_declines_stays_in_the_queue():
    class DecliningOnce(first72.Adaptive):
        has_declined = False

        def choose_photo(self, volunteer, board):
            photo = super().choose_photo(volunteer, board)
            is_first_call, self.has_declined = not self.has_declined, True
            return None if is_first_call else photo

    dispatcher = create_dispatcher(1, DecliningOnce)
    assert dispatcher.request("volunteer", 0) is None
    assert dispatcher.request("volunteer", 0.01).photo == 0
