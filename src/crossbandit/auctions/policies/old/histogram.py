"""Bidding on the fitted curves: the best bid on a cell's curve, after a bonus for doubt."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit.auctions.policies.old.base import Floats, Outcome, Relatives, Request
from crossbandit.auctions.policies.old.cells import Memory, Surprise, cells
from crossbandit.auctions.policies.old.fits import CHANCE, HOPE, Fits, Sharing, fits
from crossbandit.auctions.policies.old.levels import PRICES, level_of
from crossbandit.auctions.policies.old.pooling import pool_fits
from crossbandit.auctions.policies.old.probing import probe

_UNTAUGHT = 5.0  # outcomes


@_jit.state
class Histogram(NamedTuple):
    fits: Fits

    def price(self, request: Request, note: Floats) -> int:
        cells = self.fits.cells
        cell = cells.find(request.segment, cells.band(request.value))
        self.fits.update(cell)
        about = cells.about[cell]
        if not about.least_worth <= request.worth <= about.most_worth:
            self.bracket(cell, request)
        column = self.best(cell, request.worth, about.first, about.last)
        if request.draw > 1 - about.probing:
            column = probe(self.fits, cell, column, request.worth, (1 - request.draw) / about.probing)
        price = int(PRICES[about.start + column])
        about.asked += 1
        if about.outcomes < _UNTAUGHT and about.asked > 2 * about.due:
            # Outcomes are late. Repeating one guess until they come would teach only one point of the curve.
            price = int(price * (0.4 + 1.6 * request.draw))
        return price if request.low <= price <= request.high else self.price_within(cell, request)

    def best(self, cell: int, worth: float, first: int, last: int) -> int:
        prices, hopes = PRICES[self.fits.cells.about[cell].start + first :], self.fits.rows[cell, HOPE, first:]
        best, most = 0, -math.inf
        for step in range(last - first + 1):
            surplus = (worth - prices[step]) * hopes[step]
            if surplus > most:
                best, most = step, surplus
        return first + best

    @_jit.outline
    def bracket(self, cell: int, request: Request) -> None:
        """The best bid rises with worth, so those for the two ends of a range hold all the others between them."""
        about, width = self.fits.cells.about[cell], self.fits.cells.memory.band_width
        least = math.exp(about.band * width) * request.worth / request.value
        about.least_worth, about.most_worth = 0.99 * least, 1.01 * least * math.exp(width)
        about.first = self.best(cell, about.least_worth, 0, about.levels - 1)
        about.last = self.best(cell, about.most_worth, about.first, about.levels - 1)

    @_jit.outline
    def price_within(self, cell: int, request: Request) -> int:
        """The best bid when a floor or a cap binds. The floor itself is a candidate, though it may be on no level."""
        about = self.fits.cells.about[cell]
        first = max(level_of(request.low) - about.start, 0)
        last = min(level_of(request.high + 1) - 1 - about.start, about.levels - 1)
        if first > last:
            return request.low
        column = self.best(cell, request.worth, first, last)
        price = int(PRICES[about.start + column])
        at_floor = (request.worth - request.low) * self.fits.read(cell, HOPE, request.low)
        return request.low if at_floor > (request.worth - price) * self.fits.rows[cell, HOPE, column] else price

    def learn(self, outcome: Outcome, note: Floats, undo: bool) -> None:
        self.learn_and_recall(outcome, note, undo)

    def learn_and_recall(self, outcome: Outcome, note: Floats, undo: bool) -> float:
        """Learn an outcome in its segment and every ancestor. Returns the chance that the bid had beforehand."""
        cells = self.fits.cells
        if not undo:
            cells.attend(outcome.segment)
        band = cells.band(outcome.value)
        market = cells.find(0, band)
        cells.age(market)
        if not undo:
            note[0] = cells.about[market].faded
        weight = -math.exp(min(note[0] - cells.about[market].faded, 0.0)) if undo else 1.0
        cell, recalled = cells.find(outcome.segment, band), -1.0
        while cell:
            cells.age(cell)
            self.fits.update(cell)
            chance = self.fits.read(cell, CHANCE, outcome.bid)
            recalled = chance if recalled < 0 else recalled
            cells.note_surprise(cell, outcome.at_most <= outcome.bid, chance, weight)
            cells.add(cell, outcome, weight)
            cell = cells.above(cell)
        return recalled

    def chance(self, segment: int, value: float, bid: int) -> float:
        cell = self.fits.cells.nearest(segment, self.fits.cells.band(value))
        return self.fits.read(cell, CHANCE, bid) if cell else math.nan

    def note_width(self) -> int:
        return 1

    def in_use(self) -> Self:
        return self._replace(fits=self.fits.in_use())

    def check(self, notes: Floats) -> None:
        self.fits.cells.check()

    def pool(self, others: Relatives[Self]) -> None:
        pool_fits(self.fits, [(other.fits, numbers) for other, numbers in others])


SHARED_MEMORY = Memory(
    band_width=0.11,
    span=22_000.0,
    exact_haste=1.5,
    cell=Surprise(window=5000.0, alarm=1.0, haste=2e-5),
    tide=Surprise(window=5000.0, alarm=30.0, haste=1e-5),
)
SHARING = Sharing(
    True, market_weight=5.0, parent_weight=15.0, narrow_weight=75.0, firmness=30.0, bonus=0.09, probes=0.06
)
_UNMOVED = Surprise(window=1000.0, alarm=0.0, haste=0.0)
PLAIN_MEMORY = Memory(band_width=0.33, span=15_000.0, exact_haste=0.0, cell=_UNMOVED, tide=_UNMOVED)
PLAIN = Sharing(False, market_weight=0.0, parent_weight=0.0, narrow_weight=4.5, firmness=8.0, bonus=0.04, probes=0.0)


def histogram(parents: NDArray[np.int32], seed: int, *, shared: bool) -> Histogram:
    """Unless `shared`, the textbook baseline: each band of value on its own, fading at one fixed rate."""
    memory, sharing = (SHARED_MEMORY, SHARING) if shared else (PLAIN_MEMORY, PLAIN)
    return Histogram(fits(sharing, cells(memory, parents), seed))
