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
from crossbandit.auctions.strategies.base import Floats
from crossbandit.auctions.strategies.cells import LEVELS, MOST_CELLS, Cells
from crossbandit.auctions.strategies.curve import newton_step, variances
from crossbandit.auctions.strategies.levels import PRICES, between, vague_curve
from crossbandit.auctions.strategies.neighbours import REACH, own_counts, pooled_counts

WIDE, WIDE_DOUBT, NARROW, CHANCE, HOPE = range(
    5
)  # a cell's rows: the two fits' masses, the narrow fit's F, and F with its bonus


class Prior(NamedTuple):
    weight: float  # the outcomes that it is worth
    firmness: float
    bonus: float  # the weight of the fit's variance in the squared bonus for exploring


class Sharing(NamedTuple):
    distance: float  # in ln(value), over which a neighbour's weight falls by a factor e; 0 for no wide fit
    odds_prior: float  # the information that a band wins as often as its neighbours
    alike: float
    market: Prior  # of the whole market's wide fit
    segment: Prior  # of a segment's wide fit
    band: Prior  # of a narrow fit
    least_prior: float
    tail: float
    growth: float
    every: float
    wide_every: float
    lean: float
    one_digit: float
    two_digits: float
    probes: float
    ruled_out: float
    steep: float


@_jit.state
class Fits(NamedTuple):
    sharing: Sharing
    key: int
    vague: Floats
    cells: Cells
    rows: NDArray[np.float32]  # for each cell, WIDE to HOPE
    log_odds: NDArray[np.float32]  # for each cell, its neighbours'
    work: Floats  # scratch, in the rows that `refit` and `improve` name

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
        about, sharing, rows, above = self.cells.about[cell], self.sharing, self.rows[cell], self.rows[parent]
        levels = about.levels
        vague, centre, mass, doubt = self.work[0], self.work[1], self.work[2], self.work[3]
        shape = self.vague[about.start :]
        scale = (1 - sharing.tail) / shape[levels - 1]
        vague[0], vague[levels] = scale * shape[0], sharing.tail
        for k in range(1, levels):
            vague[k] = scale * (shape[k] - shape[k - 1])
        for k in range(levels + 1):
            centre[k], doubt[k] = above[NARROW, k] if parent else vague[k], 0.0

        if sharing.distance:
            about.wide_stale += about.due
            if about.wide_stale >= min(sharing.wide_every * about.due, about.outcomes / 2):
                self.improve(cell, WIDE, sharing.segment if parent else sharing.market, about.wide_stale)
                about.wide_stale = 0.0
                for k in range(levels):
                    rows[WIDE_DOUBT, k], doubt[k] = doubt[k], 0.0
            odds, chance, below = math.exp(self.log_odds[cell, REACH]), 0.0, 0.0
            for k in range(levels + 1):
                chance += rows[WIDE, k]
                tilted = odds * chance / (1 + (odds - 1) * chance)
                centre[k], below = max(tilted - below, 1e-9), tilted
        self.improve(cell, NARROW, sharing.band, about.due)

        # Exploring pays only where outcomes are censored, and pays more in a busy cell.
        appetite = (1 - about.exact / (about.outcomes + 1)) * math.log(2 + sharing.growth * about.outcomes)
        appetite *= 0.5 + draws.uniform(self.key, self.cells.seen[0] * MOST_CELLS + cell)
        chance = 0.0
        for k in range(levels):
            chance += mass[k]
            rows[CHANCE, k] = min(chance, 1.0)
        for k in range(levels):
            inherited = above[HOPE, k] - above[CHANCE, k]  # cell 0 holds zeros
            rows[HOPE, k] = rows[CHANCE, k] + math.sqrt(
                max(appetite * (doubt[k] + rows[WIDE_DOUBT, k]), 0.0) + inherited * inherited
            )
        about.stale = about.most_worth = 0.0
        about.due = max(sharing.every * math.sqrt(about.outcomes), 1.0)

    @_jit.outline
    def improve(self, cell: int, row: int, prior: Prior, fresh: float) -> None:
        """Bring one of a cell's fits up to date, around the masses `centre`, and add its variance to `doubt`."""
        about, sharing, work = self.cells.about[cell], self.sharing, self.work
        vague, centre, mass, doubt = work[0], work[1], work[2][: about.levels + 1], work[3]
        pseudo, curve, counts, scratch = work[4], work[5], work[6:9], work[9:]
        for k in range(len(mass)):
            pseudo[k] = prior.weight * centre[k] + sharing.least_prior * vague[k]
            mass[k] = self.rows[cell, row, k] if about.due else centre[k]
        # The last fit is a good start, unless much of the data is new.
        for _ in range(1 + int(min(2 * (fresh + 1) / (about.outcomes + 1), 3.0))):
            if row == WIDE:
                for k in range(about.levels):
                    curve[k + 1] = min(curve[k] + mass[k], 1.0)
                pooled_counts(
                    self.cells,
                    cell,
                    sharing.distance,
                    sharing.odds_prior,
                    sharing.alike,
                    curve,
                    self.log_odds[cell],
                    counts,
                )
            else:
                own_counts(self.cells, cell, counts)
            newton_step(counts, pseudo, mass, scratch)
        variances(counts, centre, prior.firmness, mass, scratch)
        for k in range(len(mass)):
            self.rows[cell, row, k] = mass[k]
        for k in range(about.levels):
            doubt[k] += prior.bonus * scratch[2, k]

    def in_use(self) -> Self:
        cells = self.cells.in_use()
        return self._replace(
            cells=cells, rows=self.rows[: len(cells.about)], log_odds=self.log_odds[: len(cells.about)]
        )


def fits(sharing: Sharing, cells: Cells, seed: int) -> Fits:
    return Fits(
        sharing=sharing,
        key=draws.stream(seed, "bonus"),
        vague=vague_curve(sharing.lean, sharing.one_digit, sharing.two_digits),
        cells=cells,
        rows=np.zeros((MOST_CELLS, 5, LEVELS + 1), np.float32),
        log_odds=np.zeros((MOST_CELLS, 2 * REACH + 1), np.float32),
        work=np.zeros((12, LEVELS + 1)),
    )
