"""Suggested bids: the best on the learned win curve.

A live bidder adds a bonus for exploring, and drops it as outcomes come. A model that hears no outcomes would make the
same hopeful bid for ever, so what is reported, assessed and priced from a file has no bonus.
"""

import math

import numpy as np

from crossbandit import _jit
from crossbandit.auctions.arrays import Floats
from crossbandit.auctions.bidder import Bidder
from crossbandit.auctions.features.keys import Keys, count_keys
from crossbandit.auctions.live.engine import Engine
from crossbandit.auctions.policies.base import NO_BID


def _suggest_many(engine: Engine, values: Floats, floors: Floats, keys: Keys, bids: Floats) -> None:
    for row in range(len(values)):
        value = values[row]
        bid = engine.choose(
            keys[row, : count_keys(keys[row])], value, value, math.ceil(floors[row]), math.ceil(value) - 1, math.nan
        )
        bids[row] = math.nan if bid == NO_BID else bid


class Frozen:
    """A copy of what a bidder has learned so far, with no budget and no bids in flight. Money is in ticks."""

    def __init__(self, model: Bidder) -> None:
        self.bidder = model.with_model(model, max_pending=1)
        floats, keys = np.zeros(0), np.zeros((0, 0), np.int64)
        self._suggest = _jit.bind(_suggest_many, self.bidder.engine, floats, floats, keys, floats, nogil=True)

    def bids(self, values: Floats, floors: Floats, keys: Keys) -> Floats:
        """The suggested bids, with NaN where no tick lies between the floor and the value."""
        bids = np.empty(len(values))
        self._suggest(values, floors, keys, bids)
        return bids

    def chances(self, values: Floats, floors: Floats, keys: Keys, bids: Floats) -> Floats:
        """The chance that each bid wins, which is 0 for no bid."""
        chances, money = np.empty(len(values)), self.bidder.engine.tick.money
        self.bidder.calls.chances(money(values), money(floors), keys, money(np.fmax(bids, 0)), chances)
        return np.where(np.isnan(bids), 0.0, chances)
