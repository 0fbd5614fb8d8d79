"""The precision target of `adaptive`, and the release threshold that holds it over all pins."""

import numpy as np

from first72.policies.adaptive import constants as c
from first72.policies.board import Board


class PrecisionTarget:
    """Keeps the constraint slack, the sum of (p_within - setpoint) over the pins, from falling below zero.

    The threshold is λ × setpoint / (1 + λ) for the constraint's Lagrange multiplier λ, and falls as the slack grows.
    """

    def __init__(self, requested_precision: float | None) -> None:
        self._requested_precision = requested_precision
        self.precision = requested_precision or c.ASSUMED_TARGET
        self._setpoint = self.precision  # above the target while that is expected to rise
        self._slack = 0.0
        self.threshold = self.min_p_within = self.precision
        self.is_final = False
        """Set at the end of the run, when no slack needs to be kept for later pins."""

    def revise(self, board: Board, waiting_known_count: int) -> None:
        """Update the target and the slack from the estimator of `board` and the known photos that await an answer."""
        beliefs, audited_count = board.beliefs, board.beliefs.population.audited_photos
        if self._requested_precision is None and self.precision < c.CHECKED_TARGET:
            if audited_count and beliefs.assurance().checked:
                self.precision = c.CHECKED_TARGET
            # The higher target covers earlier pins too, and making up for them costs more than anticipating it.
            expected_count = (audited_count + waiting_known_count) * max(board.forecast / max(len(board.photos), 1), 1)
            self._setpoint = c.CHECKED_TARGET if expected_count >= c.CHECKING_PHOTOS else self.precision
        sent = [index for index in board.released if index not in board.unsent]
        claimed_right = float(np.nan_to_num(beliefs.get_pins(sent)[:, 3], nan=self._setpoint).sum())
        # The target must hold both by what the pins claimed when released, and by what is known now.
        reassessed_right = beliefs.expected_right() + c.REASSESSMENT_ERROR * len(sent) if sent else 0.0
        self._slack = min(claimed_right, reassessed_right) - self._setpoint * len(sent)
        self._update_threshold(len(sent))

    def add_pin(self, p_within: float, pin_count: int) -> None:
        """Account for a pin with `p_within` that brings the total to `pin_count`."""
        self._slack += p_within - self._setpoint
        self._update_threshold(pin_count)

    def describe(self) -> str:
        """Return a sentence that states the target and why it holds."""
        sentence = f"adaptive's precision target is {100 * self.precision:g} %"
        if self._requested_precision:
            return f"{sentence}, as requested."
        if self.precision == c.CHECKED_TARGET:
            return f"{sentence}, because known photos check it."
        sentence += f" while precision is assumed, and {100 * c.CHECKED_TARGET:g} % once known photos check it."
        return sentence + " It anticipates the higher one, as known photos are arriving." * (
            self._setpoint > self.precision
        )

    def _update_threshold(self, pin_count: int) -> None:
        """Set the release threshold from the slack after `pin_count` pins."""
        spare = max(self._slack, 0)
        horizon = 1 if self.is_final else c.SLACK_HORIZON_PINS + c.SLACK_HORIZON_GROWTH * pin_count
        self.threshold = max(self._setpoint - c.THRESHOLD_GAP - spare / horizon, min(c.MIN_P_WITHIN, self._setpoint))
        self.min_p_within = max(self.threshold, self._setpoint - spare)
