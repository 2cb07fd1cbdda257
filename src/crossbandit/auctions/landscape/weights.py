"""Each busy term's row of weights, and each field's gains, learned by AdaGrad.

A row has a weight for every cell, and then coarse weights at knots, which nearby cells share. The parts of a
row count in proportion to their field's gains, which is how a feature that says nothing is silenced.
"""

import math
from typing import NamedTuple

import numpy as np

from crossbandit import _jit
from crossbandit._jit import lanes
from crossbandit._jit.lanes import Singles
from crossbandit._jit.records import Record, Table, table
from crossbandit.auctions.arrays import Whole
from crossbandit.auctions.landscape.levels import LEVELS, SOURCE
from crossbandit.auctions.landscape.terms import (
    CONSTANT,
    FEATURE,
    FIELDS,
    HALF_LIFE,
    LIMIT,
    PAIRED,
    UNKNOWN,
    Term,
    Terms,
)

RELATIVE, MARKUPS = 32, 16  # cells placed around the location, and cells above the floor
FIRST_RELATIVE, FIRST_MARKUP, CELLS = LEVELS, LEVELS + RELATIVE, LEVELS + RELATIVE + MARKUPS
NARROW_KNOTS, WIDE_KNOTS, OTHER_KNOTS, WIDTH = CELLS, CELLS + 32, CELLS + 48, CELLS + 64
PARTS = (0, FIRST_RELATIVE, FIRST_MARKUP, NARROW_KNOTS, WIDE_KNOTS, OTHER_KNOTS, WIDTH)  # each has a gain
ROW = 2 * WIDTH  # the weights, and then the sums of their squared gradients
GAINS = 2 * lanes.WIDTH  # likewise for each field
MOST_ROWS = 16_384  # 27 MB; rarer terms have only their effect on the location

_TINY = 1e-20  # keeps fading sums from becoming subnormal numbers, which are slow
_SELDOM = 30  # a row that is used less than once in this many outcomes will have left the processor's near caches
_RECURRING = 0.1  # a field whose values recur this often gives them rows at first sight
_LOYALTY = 1.3  # how much more useful a feature must be to displace one that is paired


class WeightTuning(NamedTuple):
    rate: float = 0.04  # a weight's step is rate × gradient / √(floor + Σ gradient²)
    floor: float = 0.02
    memory: float = 8000.0  # a row's outcomes over which that sum fades by a factor e
    gain_rate: float = 0.55  # the same for gains
    gain_floor: float = 0.12
    gain_memory: float = 40_000.0
    most_gain: float = 12.0


class Pool(Record):
    used: int  # rows
    turn: int  # the row that is next to be challenged


@_jit.state
class Weights(NamedTuple):
    tuning: WeightTuning
    rows: Singles
    gains: Singles
    owners: Whole  # each row's slot among the values
    updates: Whole  # of each row
    pool: Table[Pool]
    sums: Singles  # scratch: the active rows added up
    gradient: Singles  # scratch: of the log likelihood in those sums
    moves: Singles  # scratch: of the log likelihood in each active term's gains

    @_jit.outline
    def prefetch(self, terms: Terms, count: int, half: int) -> None:
        """Start to fetch the weights, or with a `half` of 1 the sums, of the active rows that are seldom used."""
        for index in range(count):
            value = terms.values[terms.active[index].value]
            if value.row and value.count * _SELDOM < min(terms.counters[0].outcomes, HALF_LIFE):
                for at in range(0, WIDTH, lanes.WIDTH):
                    lanes.prefetch(self.rows, value.row * ROW + half * WIDTH + at)

    @_jit.outline
    def add_up(self, terms: Terms, count: int) -> None:
        rows, sums = self.rows, self.sums
        for at in range(0, WIDTH, lanes.WIDTH):
            lanes.store(sums, at, lanes.full(0.0))
        for index in range(count):
            term = terms.active[index]
            row = terms.values[term.value].row * ROW
            if not row:
                continue
            for part in range(len(PARTS) - 1):
                gain = self.gains[term.field * GAINS + part]
                for at in range(PARTS[part], PARTS[part + 1], lanes.WIDTH):
                    lanes.store(sums, at, lanes.load(sums, at) + gain * lanes.load(rows, row + at))

    @_jit.outline
    def step(self, terms: Terms, count: int) -> None:
        """Move the active rows and their gains along `gradient`."""
        tuning, rows, gains, moves = self.tuning, self.rows, self.gains, self.moves
        rate, floor, kept = tuning.rate, tuning.floor, 1 - 1 / tuning.memory
        for index in range(count):
            term, start = terms.active[index], index * lanes.WIDTH
            row = terms.values[term.value].row or self.claim(terms, term)
            lanes.store(moves, start, lanes.full(0.0))
            if not row:
                continue
            self.updates[row] += 1
            for part in range(len(PARTS) - 1):
                product = lanes.full(0.0)
                for at in range(PARTS[part], PARTS[part + 1], lanes.WIDTH):
                    gradient, weights = lanes.load(self.gradient, at), lanes.load(rows, row * ROW + at)
                    squares = kept * lanes.load(rows, row * ROW + WIDTH + at) + (gradient * gradient + _TINY)
                    product += weights * gradient
                    lanes.store(rows, row * ROW + WIDTH + at, squares)
                    lanes.store(rows, row * ROW + at, weights + rate * gradient * lanes.rough_rsqrt(squares + floor))
                moves[start + part] = lanes.total(product)
        for index in range(count):
            at, move = terms.active[index].field * GAINS, lanes.load(moves, index * lanes.WIDTH)
            squares = (1 - 1 / tuning.gain_memory) * lanes.load(gains, at + lanes.WIDTH) + move * move
            moved = lanes.load(gains, at) + tuning.gain_rate * move * lanes.rough_rsqrt(squares + tuning.gain_floor)
            lanes.store(gains, at + lanes.WIDTH, squares + _TINY)
            lanes.store(gains, at, lanes.minimum(lanes.maximum(moved, 0.0), tuning.most_gain))

    @_jit.outline
    def claim(self, terms: Terms, term: Term) -> int:
        """A blank row for a term, or 0. Once all are used, it takes that of a term under half as busy, in turn."""
        pool, field, value = self.pool[0], terms.fields[term.field], terms.values[term.value]
        if field.outcomes == 1:
            lanes.store(self.gains, term.field * GAINS, lanes.full(1.0))
        if term.value == UNKNOWN or (value.count < 2 and field.recurrence < _RECURRING):
            return 0
        if pool.used < len(self.owners):
            row, pool.used = pool.used, pool.used + 1
        else:
            row = pool.turn = pool.turn + 1 if pool.turn + 1 < pool.used else 1
            owner = terms.values[self.owners[row]]
            if owner.row == row and 2 * owner.count >= value.count:
                return 0
            owner.row = 0 if owner.row == row else owner.row
            for at in range(row * ROW, (row + 1) * ROW, lanes.WIDTH):
                lanes.store(self.rows, at, lanes.full(0.0))
        value.row, self.owners[row], self.updates[row] = row, term.value, 0
        return int(row)

    @_jit.outline
    def follow_levels(self, prices: Whole) -> None:
        """After levels have moved, give each cell the weights of its SOURCE."""
        first, last, before = LEVELS, -1, self.sums
        for cell in range(LEVELS):
            if prices[SOURCE + cell] != cell:
                first, last = min(first, cell), cell
        for start in range(ROW, self.pool[0].used * ROW, WIDTH):
            for at in range(0, LEVELS, lanes.WIDTH):
                lanes.store(before, at, lanes.load(self.rows, start + at))
            for cell in range(first, last + 1):
                self.rows[np.uint64(start + cell)] = before[np.uint64(prices[SOURCE + cell])]

    @_jit.outline
    def choose_pairs(self, terms: Terms) -> None:
        """Pair the features whose rows move the log likelihood most."""
        chosen, bar = terms.pairing, math.inf
        for place in range(PAIRED):
            chosen[place], most = 0, 0.0
            for slot in range(FIELDS):
                field = terms.fields[slot]
                if (
                    not field.name
                    or field.kind != FEATURE
                    or (CONSTANT <= field.name <= LIMIT + 2 and field.name != LIMIT)
                ):
                    continue
                gains = lanes.load(self.gains, slot * GAINS)
                use = float(lanes.total(gains * gains * lanes.load(self.gains, slot * GAINS + lanes.WIDTH)))
                for other in range(PAIRED):
                    use *= _LOYALTY if terms.paired[other] == field.name else 1.0
                if most < use < bar:
                    chosen[place], most = field.name, use
            bar = most
        for place in range(PAIRED):
            terms.paired[place] = chosen[place]


def weights(tuning: WeightTuning, terms: Terms) -> Weights:
    rows, pool = min(len(terms.values), MOST_ROWS), table(Pool)
    pool["used"] = 1  # row 0 stands for none
    return Weights(
        tuning=tuning,
        rows=lanes.zeros(rows * ROW),
        gains=lanes.zeros(FIELDS * GAINS),
        owners=np.zeros(rows, np.int64),
        updates=np.zeros(rows, np.int64),
        pool=pool,
        sums=lanes.zeros(WIDTH),
        gradient=lanes.zeros(WIDTH),
        moves=lanes.zeros(len(terms.active) * lanes.WIDTH),
    )
