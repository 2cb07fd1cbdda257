"""The price axis. A seller's is mirrored, so that on it too a higher bid wins more often and the limit is a floor."""

import math
from typing import NamedTuple

from crossbandit import _jit
from crossbandit.auctions.formats import UNBOUNDED, Observation
from crossbandit.auctions.ticks import MOST_TICKS

_LOG_MOST = math.log(MOST_TICKS)


class Interval(NamedTuple):
    """The prices in (`above`, `at_most`] on the axis. An open end is ±UNBOUNDED."""

    above: int
    at_most: int


@_jit.state
class Axis(NamedTuple):
    sign: int  # a price of n ticks lies at `sign` × n

    def log(self, price: float) -> float:
        """Half a tick is added, so that 0 has a logarithm and each tick has a span of its own."""
        return self.sign * math.log(max(self.sign * price, 0.0) + 0.5)

    def price(self, log: float) -> float:
        return self.sign * (math.exp(min(self.sign * log, _LOG_MOST)) - 0.5)

    def span(self, low: int, high: int) -> tuple[int, int]:
        return (low, high) if self.sign > 0 else (-high, -low)

    def floor(self, limit: int) -> int:
        return self.sign * limit if limit else -UNBOUNDED

    def interval(self, observation: Observation, limit: int) -> Interval:
        """A price at the floor says only that rivals were no higher, so that end is open."""
        above, at_most = observation.above if observation.above >= 0 else -UNBOUNDED, observation.at_most
        if self.sign < 0:
            above, at_most = -min(at_most + 1, UNBOUNDED), UNBOUNDED if above < 0 else -above - 1
        floor = self.floor(limit)
        return Interval(above if above >= floor else -UNBOUNDED, max(at_most, floor))

    def roundest(self, low: int, high: int) -> int:
        """The price from `low` to `high` that is the likeliest to be a point mass: 50 before 60, and 60 before 55."""
        low, high = self.span(low, high)
        middle, step, divisor = math.sqrt((low + 0.5) * (high + 0.5)), MOST_TICKS, 2
        while step > 1 and high // step * step < low:
            step, divisor = step // divisor, 7 - divisor
        return self.sign * min(max(round(middle / step), -(-low // step)), high // step) * step
