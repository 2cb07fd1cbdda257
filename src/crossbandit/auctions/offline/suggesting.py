"""Suggested bids: the best on the learned win curve.

A live bidder adds a bonus for exploring, and drops it as outcomes come. A model that hears no outcomes would make the
same hopeful bid for ever, so what is reported, assessed and priced from a file has no bonus.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit.auctions.bidder import Bidder
from crossbandit.auctions.live.exchanges import Teacher
from crossbandit.auctions.policies.base import NO_BID, Floats, Whole
from crossbandit.auctions.policies.levels import PRICES, level_of

_STEPS = 200  # in each unit of ln(value): values within half a percent of each other share one search
_STEPS_A_SEGMENT = 6007  # enough for 10^12 ticks; a prime, so that segments spread over the memo
_MEMO = 2**18


@_jit.state
class Search(NamedTuple):
    teacher: Teacher
    memo: NDArray[Any]  # records of a `key` and its best `bid`; a newer key may take an older one's place

    def suggest(self, segment: int, value: float, floor: float) -> int:
        least = max(math.ceil(floor), 1)
        if least >= value:
            return NO_BID
        step = int(math.log(value) * _STEPS)
        key = segment * _STEPS_A_SEGMENT + step + 1
        known = self.memo[key % _MEMO]
        if known.key != key:
            known.key, known.bid = key, self.best(segment, math.exp(step / _STEPS), 1)
        return int(known.bid) if known.bid >= least else self.best(segment, value, least)

    @_jit.outline
    def best(self, segment: int, value: float, least: int) -> int:
        """The best of `least` and the levels above it.

        A lower bid wins no more often, so on the way down, levels that leave too little to beat the best are skipped.
        """
        strategy, tie = self.teacher.strategy, self.teacher.tie_step()
        if least >= value:
            return NO_BID
        best, most = least, (value - least) * strategy.chance(segment, value, least - tie)
        # A first guess, which is often close, lets the search skip most of the dear bids.
        level = level_of(int(value / 2))
        limit, guessing = value, True
        while guessing or (level >= 0 and PRICES[level] + tie > least):
            bid = int(PRICES[level]) + tie
            chance = strategy.chance(segment, value, bid - tie)
            if bid > least and (value - bid) * chance > most:
                best, most = bid, (value - bid) * chance
            limit = value - most if guessing else min(value - most / max(chance, 1e-12), bid)
            level, guessing = level_of(max(math.ceil(limit) - tie, 0)) - 1, False
        return best


def _suggest_many(search: Search, values: Floats, floors: Floats, segments: Whole, bids: Floats) -> None:
    for row in range(len(values)):
        bid = search.suggest(segments[row], values[row], floors[row])
        bids[row] = math.nan if bid == NO_BID else bid


class Frozen:
    """A copy of what a bidder has learned so far, with no budget and no bids in flight. Money is in ticks."""

    def __init__(self, model: Bidder) -> None:
        self.bidder = model.with_model(model, max_pending=1)
        self.numbers = self.bidder.segments.all_numbers
        search = Search(self.bidder.engine.teacher, np.zeros(_MEMO, _jit.record(whole="key bid").dtype))
        floats = np.zeros(0)
        self._suggest = _jit.bind(_suggest_many, search, floats, floats, np.zeros(0, np.int64), floats, nogil=True)

    def bids(self, values: Floats, floors: Floats, segments: Whole) -> Floats:
        """The suggested bids, with NaN where no tick lies between the floor and the value."""
        bids = np.empty(len(values))
        self._suggest(values, floors, segments, bids)
        return bids

    def chances(self, values: Floats, segments: Whole, bids: Floats) -> Floats:
        """The chance that each bid wins, which is 0 for no bid."""
        chances, money = np.empty(len(values)), self.bidder.engine.tick.money
        self.bidder.calls.chances(money(values), segments, money(np.fmax(bids, 0)), chances)
        return np.where(np.isnan(bids), 0.0, chances)
