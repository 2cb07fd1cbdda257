"""A bidder's latest bids, by segment."""

import json
from dataclasses import dataclass

import numpy as np

from crossbandit.auctions.bidder import Bidder
from crossbandit.auctions.features.requests import Path

RECENT = 10_000
_BUSIEST = 20


@dataclass(frozen=True)
class Traffic:
    path: Path
    bids: int
    wins: int
    median_value: float

    @property
    def name(self) -> str:
        """Parts are joined by "/", and one that holds a "/" or a quote is quoted, so no two paths share a name."""
        return "/".join(json.dumps(part) if {*part} & {"/", '"'} else part for part in self.path)


@dataclass(frozen=True)
class RecentBids:
    values: list[float]  # the 10th, 50th and 90th percentiles, if there are bids
    segments: list[Traffic]  # the busiest first


def recent_bids(bidder: Bidder) -> RecentBids:
    with bidder.lock:
        ledger = bidder.engine.ledger
        issued, capacity = int(ledger.now[0].issued), len(ledger.entries)
        ticks = ledger.entries["value"][np.arange(max(issued - min(RECENT, capacity), 0), issued) % capacity]
    values = bidder.engine.tick.money(ticks)
    return RecentBids(np.quantile(values, [0.1, 0.5, 0.9]).tolist() if issued else [], [])
