"""Suggested bids: the best on the learned win curve.

A live bidder adds a bonus for exploring, and drops it as outcomes come. A model that hears no outcomes would make the
same hopeful bid for ever, so what is reported, assessed and priced from a file has no bonus.
"""

from crossbandit.auctions.arrays import Floats
from crossbandit.auctions.bidder import Bidder
from crossbandit.auctions.features.keys import Keys
from crossbandit.auctions.live import rows


class Frozen:
    """A copy of what a bidder has learned so far, with no budget and no bids in flight. Money is in ticks."""

    def __init__(self, model: Bidder) -> None:
        self.bidder = model.with_model(model)

    def bids(self, values: Floats, floors: Floats, keys: Keys) -> Floats:
        """The suggested bids, with NaN where no tick lies between the floor and the value."""
        return rows.suggest(self.bidder, values, floors, keys)[0]

    def chances(self, values: Floats, floors: Floats, keys: Keys, bids: Floats) -> Floats:
        """The chance that each bid wins, which is 0 for no bid."""
        return rows.win_probabilities(self.bidder, values, floors, keys, bids)
