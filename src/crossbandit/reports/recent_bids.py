"""A bidder's latest bids, by segment."""

import json
from dataclasses import dataclass

import numpy as np

from crossbandit.auctions.bidder import Bidder
from crossbandit.auctions.segments import Path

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
        ledger, paths = bidder.engine.ledger, bidder.segments.paths
        issued, capacity = int(ledger.now[0].issued), len(ledger.entries)
        slots = np.arange(max(issued - min(RECENT, capacity), 0), issued) % capacity
        numbers, ticks, charges = (ledger.entries[field][slots] for field in ("segment", "value", "charge"))
    values, won = bidder.engine.tick.money(ticks), ~np.isnan(charges)
    present, counts = np.unique(numbers, return_counts=True)
    segments = []
    for number in present[np.argsort(-counts, kind="stable")[:_BUSIEST]]:
        own = np.flatnonzero(numbers == number)
        segments.append(Traffic(paths[number], len(own), int(won[own].sum()), float(np.median(values[own]))))
    return RecentBids(np.quantile(values, [0.1, 0.5, 0.9]).tolist() if issued else [], segments)
