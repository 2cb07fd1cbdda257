"""A win curve for each cell, with no assumption about its shape. Ours, with no proof.

Each is fitted twice. The wide fit pools the neighbouring bands, with the parent segment's curve as its prior. The
narrow fit takes the cell's own counts, with the wide fit as its prior. So a pile of prices found at one value is known
at the next, a new segment starts from its parent, and a cell with data of its own has the last word.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit, draws
from crossbandit.auctions.policies.old.base import Floats
from crossbandit.auctions.policies.old.cells import LEVELS, MOST_CELLS, Cells
from crossbandit.auctions.policies.old.curve import WINS, accumulate, newton_step, variances
from crossbandit.auctions.policies.old.levels import PRICES, VAGUE, between
from crossbandit.auctions.policies.old.neighbours import REACH, own_counts, pooled_counts

WIDE, NARROW, CHANCE, HOPE = range(4)  # a cell's rows: the two fits' masses, the narrow fit's F, and F with its bonus
_VAGUE, _CENTRE, _MASS, _PSEUDO, _CURVE, _COUNTS, _SCRATCH = 0, 1, 2, 3, 4, 5, 8  # the rows of `work`
_VAGUE_TAIL = 0.02  # the prior chance that the minimum is above a cell's top level
_LEAST_PRIOR = 0.1  # outcomes' worth of the vague curve in every prior, so that no level is ever written off
_BUSY = 15.0  # outcomes
_REFIT_AFTER = 4.0  # times the square root of a cell's outcomes
_WIDE_EVERY = 3  # refits


class Sharing(NamedTuple):
    """Each weight is the number of outcomes that a prior is worth."""

    pools: bool  # whether there is a wide fit
    market_weight: float  # of the vague curve, in the whole market's wide fit
    parent_weight: float  # of the parent's curve, in a segment's wide fit
    narrow_weight: float  # of the prior in a narrow fit
    firmness: float  # the same, when it comes to doubt
    bonus: float  # the squared number of standard deviations added to F, in a cell of about 500 outcomes
    probes: float  # the part of a very busy cell's bids that may be probes


@_jit.state
class Fits(NamedTuple):
    sharing: Sharing
    key: int
    cells: Cells
    rows: NDArray[np.float32]  # for each cell, WIDE to HOPE
    log_odds: NDArray[np.float32]  # for each cell, its neighbours'
    work: Floats

    def read(self, cell: int, row: int, bid: int) -> float:
        """A row at any bid: straight between levels, and from 0 up to the lowest."""
        about = self.cells.about[cell]
        if bid <= PRICES[about.start]:
            return float(self.rows[cell, row, 0] * (bid + 1) / (PRICES[about.start] + 1))
        level, lower_share = between(min(bid, PRICES[about.start + about.levels - 1]))
        column = level - about.start
        return float(self.rows[cell, row, column] * (1 - lower_share) + self.rows[cell, row, column - 1] * lower_share)

    def update(self, cell: int) -> None:
        if self.cells.about[cell].stale >= 1 or not self.cells.about[cell].due:
            self.refit_from_top(cell)

    @_jit.outline
    def refit_from_top(self, cell: int) -> None:
        """Refit a cell, and before it any ancestor that has never been fitted."""
        target = 0
        while target != cell:
            target, parent = cell, self.cells.above(cell)
            while parent and not self.cells.about[parent].due:
                target, parent = parent, self.cells.above(parent)
            self.refit(target, parent)

    @_jit.outline
    def refit(self, cell: int, parent: int) -> None:
        about, sharing, vague, centre = self.cells.about[cell], self.sharing, self.work[_VAGUE], self.work[_CENTRE]
        levels, shape = about.levels, VAGUE[about.start :]
        scale = (1 - _VAGUE_TAIL) / shape[levels - 1]
        vague[0], vague[levels] = scale * shape[0], _VAGUE_TAIL
        for k in range(1, levels):
            vague[k] = scale * (shape[k] - shape[k - 1])
        for k in range(levels + 1):
            centre[k] = self.rows[parent, NARROW, k] if parent else vague[k]

        if sharing.pools:
            if not parent:
                self.inherit(cell)
            about.since_wide += about.due
            if about.since_wide >= min(_WIDE_EVERY * about.due, about.outcomes / 2):
                self.improve(cell, WIDE, sharing.parent_weight if parent else sharing.market_weight, about.since_wide)
                about.since_wide = 0.0
            # The wide fit, tilted to this band's own odds of winning.
            odds, chance, below = math.exp(self.log_odds[cell, REACH]), 0.0, 0.0
            for k in range(levels + 1):
                chance += self.rows[cell, WIDE, k]
                tilted = odds * chance / (1 + (odds - 1) * chance)
                centre[k], below = max(tilted - below, 1e-9), tilted
        self.improve(cell, NARROW, sharing.narrow_weight / (1 + about.outcomes / 1000), about.due)
        self.add_hope(cell)
        about.stale, about.most_worth, about.asked = 0.0, 0.0, 0
        about.due = max(_REFIT_AFTER * math.sqrt(about.outcomes), 1.0)

    @_jit.outline
    def inherit(self, cell: int) -> None:
        """Move a quiet band's prior towards the curve of the nearest busy band below it.

        The vague curve scales with the value, so on its own it would overpay for every rare high value.
        """
        about, centre = self.cells.about[cell], self.work[_CENTRE]
        band = about.band - 1 if about.outcomes < _BUSY else -1
        while band >= 0 and self.cells.about[self.cells.sheets[0, band]].outcomes < _BUSY:
            band -= 1
        if band < 0:
            return
        donor, trust, below = self.cells.sheets[0, band], 0.97 * (1 - about.outcomes / _BUSY), 0.0
        rest = 1 - trust * self.read(donor, CHANCE, PRICES[about.start + about.levels - 1])
        for k in range(about.levels):
            chance = self.read(donor, CHANCE, PRICES[about.start + k])
            centre[k], below = rest * centre[k] + trust * max(chance - below, 0.0), chance
        centre[about.levels] *= rest

    @_jit.outline
    def improve(self, cell: int, row: int, weight: float, fresh: float) -> None:
        """Bring one of a cell's fits up to date with `fresh` new outcomes, around the masses in `_CENTRE`."""
        about, work = self.cells.about[cell], self.work
        mass, pseudo, curve, counts = work[_MASS][: about.levels + 1], work[_PSEUDO], work[_CURVE], work[_COUNTS:]
        for k in range(len(mass)):
            pseudo[k] = weight * work[_CENTRE, k] + _LEAST_PRIOR * work[_VAGUE, k]
            mass[k] = self.rows[cell, row, k] if about.due else work[_CENTRE, k]
        # One step from the last fit is enough, unless much of the data is new.
        for _ in range(1 + int(min(2 * (fresh + 1) / (about.outcomes + 1), 3.0))):
            if row == WIDE:
                accumulate(mass[:-1], curve[1:])
                pooled_counts(self.cells, cell, curve, self.log_odds[cell], counts)
            else:
                own_counts(self.cells, cell, counts)
            newton_step(counts, pseudo, mass, work[_SCRATCH:])
        for k in range(len(mass)):
            self.rows[cell, row, k] = mass[k]

    def add_hope(self, cell: int) -> None:
        """Decide how much to explore, just after the narrow fit."""
        about, work, rows = self.cells.about[cell], self.work, self.rows[cell]
        mass, chances, doubts = work[_MASS][: about.levels + 1], work[_CURVE][1:], work[_SCRATCH + 2]
        # It pays only where outcomes are censored. It pays more in a busy cell, and where the bids so far were made by
        # someone else, who may never have tried the best.
        censored = 1 - about.exact / (about.outcomes + 1)
        foreign = min(about.foreign / (about.outcomes + 1), 1.0)
        busy = about.outcomes / (about.outcomes + 1000)
        about.upward = work[_COUNTS + WINS, : about.levels].sum() < 0.01 * about.exact
        about.probing = self.sharing.probes * censored * busy * (1 + 25 * foreign**2 + 3 * about.upward)
        appetite = self.sharing.bonus * censored * (0.1 + about.outcomes / 500) ** 0.8 * (1 + 5 * foreign**8)
        appetite *= 0.5 + draws.uniform(self.key, self.cells.seen[0] * MOST_CELLS + cell)
        variances(work[_COUNTS:], work[_CENTRE], self.sharing.firmness, mass, work[_SCRATCH:])
        accumulate(mass[:-1], chances)
        for k in range(about.levels):
            rows[CHANCE, k] = min(chances[k], 1.0)
            rows[HOPE, k] = chances[k] + math.sqrt(max(appetite * doubts[k], 0.0))

    def in_use(self) -> Self:
        cells = self.cells.in_use()
        used = len(cells.about)
        return self._replace(cells=cells, rows=self.rows[:used], log_odds=self.log_odds[:used], work=self.work[:0])


def fits(sharing: Sharing, cells: Cells, seed: int) -> Fits:
    return Fits(
        sharing=sharing,
        key=draws.stream(seed, "bonus"),
        cells=cells,
        rows=np.zeros((MOST_CELLS, 4, LEVELS + 1), np.float32),
        log_odds=np.zeros((MOST_CELLS, 2 * REACH + 1), np.float32),
        work=np.zeros((_SCRATCH + 3, LEVELS + 1)),
    )
