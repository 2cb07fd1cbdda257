"""Auction formats: who wins, what a win earns, and what an outcome reveals. No other file knows a payoff.

Every auction has a hidden price: the best rival bid, or the floor or ceiling if no rival meets it. A buyer wins at or
above that price, and a seller at or under it.
"""

import math
from typing import Any, NamedTuple

from crossbandit import _jit
from crossbandit.auctions.ticks import MOST_TICKS
from crossbandit.errors import InputError

NAMES = ("first-price", "second-price", "procurement")
FIRST_PRICE, SECOND_PRICE, PROCUREMENT = range(3)
UNBOUNDED = 2**62  # the upper end of an interval that has none


class Observation(NamedTuple):
    """The hidden price was in (`above`, `at_most`], in ticks. That one form holds every kind of feedback."""

    above: int  # -1 if the interval has no lower end
    at_most: int
    bid: int
    won: bool
    logged: bool  # whether another bidder made the bid


@_jit.state
class Format(NamedTuple):
    code: int

    def sign(self) -> int:
        """1 for a buyer and -1 for a seller: the direction in which a bid wins more often."""
        return -1 if self.code == PROCUREMENT else 1

    def surplus(self, value: Any, paid: Any) -> Any:
        """What a win earns. A seller's value is its cost. This and `wins` take numbers or arrays."""
        return self.sign() * (value - paid)

    def wins(self, bid: Any, price: Any) -> Any:
        """Whether a bid wins against a hidden price, if ties win. NaN does not."""
        return self.sign() * (bid - price) >= 0

    def paid(self, bid: Any, price: Any) -> Any:
        """The money that changes hands on a win."""
        return price if self.code == SECOND_PRICE else bid

    def profitable(self, worth: float, limit: int) -> tuple[int, int]:
        """The lowest and highest bids, in ticks, that meet the floor or ceiling `limit` and would earn something."""
        if self.code == PROCUREMENT:
            return math.floor(worth) + 1, limit if limit else MOST_TICKS
        return max(limit, 1), math.floor(worth) if self.code == SECOND_PRICE else math.ceil(worth) - 1


def format_of(name: str) -> Format:
    if not isinstance(name, str) or name not in NAMES:
        raise InputError(f"auction must be one of {', '.join(NAMES)}, not {name!r}")
    return Format(NAMES.index(name))
