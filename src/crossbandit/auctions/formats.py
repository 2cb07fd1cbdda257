"""Auction formats: who wins, what a win earns, and what an outcome reveals. No other file knows a payoff.

Every auction has a hidden price: the best rival bid, or the floor or ceiling if no rival meets it. A buyer wins at or
above that price, and a seller at or under it.
"""

import math
from typing import Any, NamedTuple

from crossbandit import _jit
from crossbandit.auctions.ticks import MOST_TICKS, Tick
from crossbandit.errors import InputError

NAMES = ("first-price", "second-price", "procurement")
DEAL = "fixed-price"  # a format for single requests: the bid is the floor, and its outcome says nothing of prices
FIRST_PRICE, SECOND_PRICE, PROCUREMENT, FIXED_PRICE = range(4)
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
        truthful = self.code == SECOND_PRICE and limit < worth
        return max(limit, 1), math.floor(worth) if truthful else math.ceil(worth) - 1

    def shaded(self) -> "Format":
        """The format that a policy chooses bids for. A second-price bid needs no choosing."""
        return Format(FIRST_PRICE) if self.code == SECOND_PRICE else self

    def paced(self, value: float, multiplier: float) -> float:
        """A value or a bid, made less eager by a pacing multiplier from 0 to 1."""
        return value / multiplier if self.code == PROCUREMENT else value * multiplier

    def limit(self, tick: Tick, money: float) -> int:
        """A floor or ceiling in whole ticks: 0 for none, and -1 for a ceiling that no bid can meet."""
        if not money:
            return 0
        return (tick.at_most(money) or -1) if self.code == PROCUREMENT else tick.at_least(money)

    def own_bid(self, bid: float, value: float) -> int:
        """A caller's own bid in whole ticks, held to the value. 0 stands for none."""
        return math.ceil(max(bid, value)) if self.code == PROCUREMENT and bid else math.floor(min(bid, value))

    def contradicts(self, bid: Any, won: Any, price: Any) -> Any:
        """Whether a hidden price is impossible with this outcome. A tie can go either way, and NaN is no price."""
        return self.sign() * (2 * won - 1) * (price - bid) > 0

    def shifted(self, amount: int, step: int) -> int:
        """What a bid or limit would be in a market where ties win. `step` is 1 if they lose here, and else 0."""
        return max(amount - self.sign() * step, 0) if amount else 0

    def observation(self, bid: int, won: bool, price: float, limit: int, step: int, logged: bool) -> Observation:
        """What an outcome says of the hidden price, where ties win. `price` is that price, or NaN if it is not told."""
        sign, own = self.sign(), self.shifted(bid, step)
        # With prices negated, a seller is a buyer. These are the lowest and highest that the signed price can be.
        low, high = (-UNBOUNDED, sign * own) if won else (sign * own + 1, UNBOUNDED)
        if sign * price > sign * (limit if limit or sign > 0 else UNBOUNDED):
            exact = math.floor(sign * price) if step else math.ceil(sign * price)
            low = high = min(max(exact, low), high)
        elif won and not math.isnan(price):
            high = min(sign * self.shifted(limit, step), high)  # the limit hides how far beyond it the rivals were
        if sign < 0:
            low, high = -high, -low
        return Observation(max(low - 1, -1), max(high, 0), own, won, logged)


def format_of(name: str) -> Format:
    if not isinstance(name, str) or name not in NAMES:
        raise InputError(f"auction must be one of {', '.join(NAMES)}, not {name!r}")
    return Format(NAMES.index(name))
