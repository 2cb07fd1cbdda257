"""Each busy term's row of weights, and each field's gains, learned by AdaGrad.

A row has a weight for every cell, and then coarse weights at knots, which nearby cells share. The parts of a
row count in proportion to their field's gains, which is how a feature that says nothing is silenced.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit._jit import lanes
from crossbandit._jit.lanes import Singles
from crossbandit.auctions.arrays import Whole
from crossbandit.auctions.landscape.levels import LEVELS, SOURCE
from crossbandit.auctions.landscape.terms import (
    CONSTANT,
    FEATURE,
    FIELDS,
    HALF_LIFE,
    LIMIT,
    NUMBER_BAND,
    PAIRED,
    UNKNOWN,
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
    # A weight's step is rate × gradient / √(floor + Σ gradient²), with a rate and a floor for each of PARTS.
    rates: tuple[float, ...] = (0.04, 0.04, 0.08, 0.04, 0.045, 0.03)
    floors: tuple[float, ...] = (0.03, 0.045, 0.05, 0.03, 0.03, 0.03)
    memory: float = 8000.0  # a row's outcomes over which those sums fade by a factor e
    gain_rate: float = 0.55  # the same for gains
    gain_floor: float = 0.12
    gain_memory: float = 40_000.0
    most_gain: float = 12.0
    band_gain: float = 0.3  # the first gains of a band and of a pair; a feature's are 1
    number_gain: float = 0.25
    pair_gain: float = 0.4
    # The constant's row sees every outcome, so it is where a new point mass shows first. Gains judge only the present
    # fit, and would silence it in a calm spell.
    constant_boost: float = 1.3  # on the rates of its levels and relative cells
    least_constant_gain: float = 0.7


@_jit.state
class Weights(NamedTuple):
    tuning: WeightTuning
    rows: Singles
    gains: Singles
    owners: Whole  # each row's slot among the values
    updates: Whole  # of each row
    pool: NDArray[Any]  # one record: the rows `used`, and the one whose `turn` it is to be challenged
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
    def step(self, terms: Terms, count: int, stake: float) -> None:
        """Move the active rows and their gains along `gradient`.

        Gains are shared by cheap requests and dear ones, so each counts for them by its `stake`.
        """
        tuning, rows, gains, moves = self.tuning, self.rows, self.gains, self.moves
        kept = 1 - 1 / tuning.memory
        for index in range(count):
            term, start = terms.active[index], index * lanes.WIDTH
            row = terms.values[term.value].row or self.claim(terms, term)
            lanes.store(moves, start, lanes.full(0.0))
            if not row:
                continue
            self.updates[row] += 1
            for part in range(len(PARTS) - 1):
                product, rate, floor = lanes.full(0.0), tuning.rates[part], tuning.floors[part]
                rate *= tuning.constant_boost if index == 0 and PARTS[part] < FIRST_MARKUP else 1.0
                for at in range(PARTS[part], PARTS[part + 1], lanes.WIDTH):
                    gradient, weights = lanes.load(self.gradient, at), lanes.load(rows, row * ROW + at)
                    squares = kept * lanes.load(rows, row * ROW + WIDTH + at) + (gradient * gradient + _TINY)
                    product += weights * gradient
                    lanes.store(rows, row * ROW + WIDTH + at, squares)
                    lanes.store(rows, row * ROW + at, weights + rate * gradient * lanes.rough_rsqrt(squares + floor))
                moves[start + part] = lanes.total(product)
        for index in range(count):
            at, move = terms.active[index].field * GAINS, stake * lanes.load(moves, index * lanes.WIDTH)
            squares = (1 - 1 / tuning.gain_memory) * lanes.load(gains, at + lanes.WIDTH) + move * move
            moved = lanes.load(gains, at) + tuning.gain_rate * move * lanes.rough_rsqrt(squares + tuning.gain_floor)
            lanes.store(gains, at + lanes.WIDTH, squares + _TINY)
            lanes.store(
                gains,
                at,
                lanes.minimum(lanes.maximum(moved, tuning.least_constant_gain * (index == 0)), tuning.most_gain),
            )

    @_jit.outline
    def claim(self, terms: Terms, term: Any) -> int:
        """A blank row for a term, or 0. Once all are used, it takes that of a term under half as busy, in turn."""
        pool, field, value = self.pool[0], terms.fields[term.field], terms.values[term.value]
        if field.outcomes == 1:
            lanes.store(self.gains, term.field * GAINS, lanes.full(self.first_gain(field)))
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

    def first_gain(self, field: Any) -> float:
        if field.kind != FEATURE:
            return self.tuning.number_gain if field.kind == NUMBER_BAND else self.tuning.pair_gain
        return self.tuning.band_gain if LIMIT < field.name <= LIMIT + 2 else 1.0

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
    rows, pool = min(len(terms.values), MOST_ROWS), _jit.record(whole="used turn")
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
