"""A bidder's accounts: what it has reserved, spent and earned, and how it compares with the caller's own bids."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit.auctions.arrays import Floats
from crossbandit.auctions.live.pending import BASELINE, NO_TRIAL, OURS

AUCTIONS, SURPLUS, SQUARES = range(3)


@dataclass(frozen=True)
class Gain:
    """Surplus an auction from our bids, less that from the caller's, with a 95% interval."""

    per_auction: float
    low: float
    high: float
    baseline_per_auction: float
    auctions: int
    baseline_auctions: int


@dataclass(frozen=True)
class Stats:
    """As of the last bid or outcome, in currency. `overrun` is spend booked after its reservation was released."""

    auctions: int
    bids: int
    wins: int
    pending: int
    expired: int
    pushed_out: int
    spend: float
    reserved: float
    budget_left: float | None  # the amount, less the spend since the budget began
    overrun: float
    surplus: float
    segments: int
    ties_lose: bool
    gain: Gain | None


@_jit.state
class Books(NamedTuple):
    price_per: float
    totals: NDArray[Any]  # one record: see `books`
    sides: Floats  # for each side of the comparison, AUCTIONS to SQUARES

    def count_auction(self, side: int) -> None:
        self.totals[0].auctions += 1
        self.sides[side, AUCTIONS] += 1

    def reserve(self, price: float) -> None:
        self.totals[0].pending += 1
        self.totals[0].reserved += price / self.price_per

    def release(self, price: float) -> None:
        totals = self.totals[0]
        totals.pending -= 1
        totals.released += price / self.price_per
        totals.reserved = totals.reserved - price / self.price_per if totals.pending else 0.0

    def book(self, value: float, before: float, charge: float, side: int, overran: bool) -> None:
        """Book a win at `charge`, in place of the charge `before`, which is NaN the first time."""
        totals, first = self.totals[0], math.isnan(before)
        earned, earned_before = (value - charge) / self.price_per, 0.0 if first else (value - before) / self.price_per
        totals.wins += first
        added = (charge if first else charge - before) / self.price_per
        totals.spend += added
        totals.overrun += added if overran else 0.0
        self.sides[side, SURPLUS] += earned - earned_before
        self.sides[side, SQUARES] += earned * earned - earned_before * earned_before

    def restart_comparison(self) -> None:
        self.sides[NO_TRIAL] = self.sides.sum(axis=0)
        self.sides[[OURS, BASELINE]] = 0.0

    def gain(self) -> Gain | None:
        auctions, surplus, squares = self.sides[[OURS, BASELINE]].T
        if auctions.min() < 2:
            return None
        means = surplus / auctions
        error = 1.96 * math.sqrt(max(((squares / auctions - means**2) / (auctions - 1)).sum(), 0.0))
        gain = float(means[0] - means[1])
        return Gain(gain, gain - error, gain + error, float(means[1]), int(auctions[0]), int(auctions[1]))


def books(price_per: float) -> Books:
    totals = _jit.record(
        whole="auctions wins pending expired pushed_out", real="clock skew spend reserved released overrun"
    )
    totals["clock"] = -math.inf
    return Books(price_per, totals, np.zeros((3, 3)))
