"""Suggested bids: those with the most expected surplus under the learned landscape.

A live bidder also explores, and stops as outcomes come. A model that hears no outcomes would make the same optimistic
bid for ever, so what is reported, assessed and priced from a file does not explore.
"""

import numpy as np

from crossbandit.auctions.arrays import Floats
from crossbandit.auctions.bidder import Bidder
from crossbandit.auctions.offline import rows as engine
from crossbandit.auctions.offline.outcomes import Outcomes


class Frozen:
    """A copy of what a bidder has learned so far, with no budget and no bids in flight. Money is in ticks."""

    def __init__(self, model: Bidder, **changes: str) -> None:
        self.bidder = model.with_model(model, **changes)

    def suggest(self, rows: Outcomes, explore_from: int | None = None) -> tuple[Floats, Floats]:
        """The suggested bids, with NaN where none can profit, and their win probabilities."""
        exchanges = rows.exchange_numbers(self.bidder.exchange_numbers)
        bids, probabilities = engine.suggest(self.bidder, rows.values, rows.floors, rows.keys, exchanges, explore_from)
        return bids, np.where(np.isnan(bids), 0.0, probabilities)

    def win_probabilities(self, rows: Outcomes, bids: Floats) -> Floats:
        """0 for no bid."""
        exchanges = rows.exchange_numbers(self.bidder.exchange_numbers)
        return engine.win_probabilities(self.bidder, rows.values, rows.floors, rows.keys, bids, exchanges)
