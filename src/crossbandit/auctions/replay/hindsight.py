"""The yardstick of a replay: the best bids on the log's own prices, in 16 equal-count bands of value."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit.auctions.arrays import Floats, Whole
from crossbandit.auctions.formats import SECOND_PRICE
from crossbandit.auctions.logs import Auctions
from crossbandit.auctions.replay.rules import Rules
from crossbandit.auctions.replay.tally import Tally
from crossbandit.auctions.ticks import Tick

BANDS = 16


@_jit.state
class Envelope(NamedTuple):
    """Bidding `prices[i]` earns `wins[i]` · (value − `prices[i]`), a line in the value. Bands lie end to end.

    Among the prices from i up, the best is i until the value passes `crossing[i]`, and then it is the best from
    `following[i]` up. `jump` skips along that chain, so that a search takes logarithmic time whatever the floor.
    """

    starts: Whole
    prices: Whole
    wins: Whole
    following: Whole
    crossing: Floats
    jump: Whole
    depth: Whole

    def link(self, band: int) -> None:
        last = self.starts[band + 1] - 1
        for i in range(last, self.starts[band] - 1, -1):
            j, self.crossing[i] = min(i + 1, last), math.inf
            while j != i:
                rise = self.wins[j] / (self.wins[j] - self.wins[i])
                self.crossing[i] = self.prices[i] + (self.prices[j] - self.prices[i]) * rise
                if self.crossing[i] < self.crossing[j]:
                    break
                j = self.following[j]
            self.following[i], self.depth[i], self.jump[i] = j, self.depth[j] + 1, j
            far = self.jump[j]
            if self.depth[j] - self.depth[far] == self.depth[far] - self.depth[self.jump[far]]:
                self.jump[i] = self.jump[far]

    def best(self, band: int, value: float, floor: int) -> float:
        """The best bid in ticks, or NaN if none earns anything."""
        low, end = self.starts[band], self.starts[band + 1]
        i, high = low, end if floor else low
        while i < high:
            middle = (i + high) // 2
            i, high = (middle + 1, high) if self.prices[middle] <= floor else (i, middle)
        bid, most = float(floor), (value - floor) * self.wins[i - 1] if i > low else 0.0
        if i < end:
            while value > self.crossing[i]:
                i = self.jump[i] if value > self.crossing[self.jump[i]] else self.following[i]
            if (value - self.prices[i]) * self.wins[i] > most:
                bid, most = float(self.prices[i]), (value - self.prices[i]) * self.wins[i]
        return bid if most > 0 else math.nan


@_jit.kernel
def _link(envelope: Envelope) -> None:
    for band in range(len(envelope.starts) - 1):
        envelope.link(band)


@_jit.kernel
def _best_bids(envelope: Envelope, bands: NDArray[np.uint8], values: Floats, floors: Floats, bids: Floats) -> None:
    for row in range(len(values)):
        bids[row] = envelope.best(bands[row], values[row], math.ceil(floors[row]))


class Hindsight:
    """Fitted in two passes over a log, in bounded memory."""

    def __init__(self, log: Iterable[Auctions], rules: Rules, tick: Tick) -> None:
        self._tick, self._auction, values = tick, rules.format, Tally()
        self.largest_value = largest_price = 0.0
        for auctions in log:
            values.add(np.abs(auctions.values).view(np.int64))  # the bits of a positive float sort as it does
            self.largest_value = max(self.largest_value, float(auctions.values.max()))
            largest_price = max(largest_price, float(auctions.prices.max()), float(auctions.floors.max()))
        self._top = math.ceil(tick.ticks(max(largest_price, self.largest_value))) + 1
        keys, counts = values.counts()
        self.auctions = int(counts.sum())
        ranks = np.arange(1, BANDS) * self.auctions // BANDS
        self._edges = keys[np.searchsorted(counts.cumsum(), ranks, side="right")].view(np.float64)

        tallies = [Tally() for _ in range(BANDS)]
        for auctions in log:
            bands = self._bands(auctions.values)
            needed = self._mirrored(rules.needed(auctions, tick))[np.argsort(bands, kind="stable")]
            parts = np.split(needed, np.bincount(bands, minlength=BANDS).cumsum()[:-1])
            for tally, part in zip(tallies, parts, strict=True):
                tally.add(part)
        prices, counted = zip(*(tally.counts() for tally in tallies), strict=True)
        starts, wins = np.cumsum([0, *map(len, prices)]), np.concatenate([part.cumsum() for part in counted])
        following, jump, depth = np.zeros((3, len(wins)), np.int64)
        self._envelope = Envelope(starts, np.concatenate(prices), wins, following, np.zeros(len(wins)), jump, depth)
        _link(self._envelope)
        self.median_value = float(self._edges[BANDS // 2 - 1])

    def bids(self, auctions: Auctions, shade: float = 1.0) -> Floats:
        """Its bid in each auction, or NaN. With `shade`, a win is taken to be worth that fraction of the value."""
        bids, tick = np.empty(len(auctions.values)), self._tick
        worth, limits = (
            tick.all_ticks(auctions.values) * self._auction.paced(1.0, shade),
            tick.all_ticks(auctions.floors),
        )
        if self._auction.code == SECOND_PRICE:
            return np.asarray(tick.money(np.floor(worth)))
        floors = np.where(limits > 0, self._mirrored(limits), 0.0)
        _best_bids(self._envelope, self._bands(auctions.values), self._mirrored(worth), floors, bids)
        return np.asarray(tick.money(self._mirrored(bids)))

    def _mirrored(self, ticks: Any) -> Any:
        """Counted down from above every price, a seller's amounts are a buyer's."""
        return ticks if self._auction.sign() > 0 else self._top - ticks

    def _bands(self, values: Floats) -> NDArray[np.uint8]:
        return sum((values >= edge for edge in self._edges), np.zeros(len(values), np.uint8))
