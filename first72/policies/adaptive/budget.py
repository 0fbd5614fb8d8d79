"""The price that a scarce budget puts on an answer."""

from collections import deque

import numpy as np

from first72.policies.adaptive import constants as c
from first72.policies.board import Board


class BudgetPrice:
    """Admits the share of requests that the budget can pay for, choosing those with the highest gains."""

    def __init__(self, start_hour: float) -> None:
        self.price = 0.0
        self._start_hour, self._request_count, self._refusal_count = start_hour, 0, 0
        self._recent_gains: deque[float] = deque(maxlen=c.REQUEST_WINDOW)

    def admit_request(self, gain: float) -> bool:
        """Record a request whose best task has `gain`, and return whether to serve it."""
        self._request_count += 1
        self._recent_gains.append(gain)
        # Gains fall as photos age, so a price from earlier requests alone could refuse every later one.
        is_admitted = gain >= self.price or self._refusal_count >= c.MAX_REFUSALS
        self._refusal_count = 0 if is_admitted else self._refusal_count + 1
        return is_admitted

    def update_price(self, board: Board) -> float:
        """Set and return the price, from the remaining budget of `board` and the requests expected until its end."""
        if self._request_count and board.hour > self._start_hour:
            request_rate = self._request_count / (board.hour - self._start_hour)
            share = (board.budget_left or 0) / max(c.SUPPLY_DISCOUNT * request_rate * (board.hours - board.hour), 1)
            quantile = 1 - max(share, c.MIN_ADMITTED_SHARE)
            self.price = float(np.quantile(self._recent_gains, quantile)) if quantile > 0 else 0.0
        return self.price
