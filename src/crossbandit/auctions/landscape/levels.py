"""The absolute price levels. They move to where prices are, and on to point masses.

Cell k holds the prices above level k − 1, up to level k. A price inside a cell is overpaid by the gap to the level
above it, so a level is moved whenever that would cut the expected gap by clearly more than its absence would add.
"""

import math
from typing import NamedTuple

import numpy as np

from crossbandit import _jit
from crossbandit._jit import lanes
from crossbandit._jit.lanes import Singles
from crossbandit.auctions.arrays import Whole
from crossbandit.auctions.formats import UNBOUNDED
from crossbandit.auctions.landscape.axis import Axis, Interval
from crossbandit.auctions.ticks import MOST_TICKS

LEVELS = 96

# Where each row of `Levels.tallies` starts. MASS is the recent posterior mass of a cell, ON_LEVEL is the part of it
# seen exactly at the level, and VOTES is the lead of the cell's candidate among exact prices inside it.
# SINGLE is the level in single precision, LOWEST the cell's lowest price, and SPAN its width if that is not the level.
LOG_PRIOR, LOG_LEVEL, SINGLE, LOWEST, SPAN, MASS, ON_LEVEL, VOTES = range(0, 8 * LEVELS, LEVELS)
# And of `Levels.prices`. SOURCE is the cell whose weights a cell inherits after a move.
LEVEL, CANDIDATE, SOURCE = range(0, 3 * LEVELS, LEVELS)

_START = {1: (1 / 40, 3.0), -1: (0.7, 10.0)}  # the first levels' range, in values, for a buyer and a seller
_BUYER_LOW, _BUYER_HIGH, _SELLER_LOW, _SELLER_HIGH = *_START[1], *_START[-1]
_OUTER_WIDTH = 1.0  # the open-ended first and last cells count as this wide, in logarithms
_MOST_MOVES = 8  # in one review
_PROOF = 2.0  # votes: a price must recur before it is taken for a point mass
_DISSENT = 0.3  # the votes that another price takes from the candidate, so one with a quarter of the cell leads
_LEAST_SHARE = 0.15  # of a split cell's mass, for the new cell, which must stay able to learn
_FEW_TICKS = 4  # a cell with no more than this inside it may always be split
_SMOOTHING = 0.05  # outcomes added to each cell's mass, so that empty cells keep an even spacing


class LevelTuning(NamedTuple):
    hysteresis: float = 2.5  # how many times its cost a move must gain
    memory: float = 0.95  # the part of the tallies that each review keeps
    neighbourhood: float = 0.4  # how far from a censored outcome's end, in logarithms, its posterior is counted
    narrowest: float = 0.06  # in logarithms: a narrower cell has too little to gain, unless it holds a point mass
    round_odds: float = 0.6  # the extra prior odds of a multiple of five, and again of a price with one digit
    width_power: float = 0.7  # a cell's prior mass grows as this power of its width


@_jit.state
class Levels(NamedTuple):
    axis: Axis
    tuning: LevelTuning
    prices: Whole
    tallies: Singles

    @_jit.outline
    def start(self, value: float, observed: bool) -> None:
        """Spread the levels over round numbers around the first request's value, or the first `observed` price."""
        sign, prices, tallies, last = self.axis.sign, self.prices, self.tallies, -1
        least, most = (_BUYER_LOW, _BUYER_HIGH) if sign > 0 else (_SELLER_LOW, _SELLER_HIGH)
        value = min(value, MOST_TICKS / (2 * most))
        for count in range(LEVELS - 1):
            low = max(least * value, last + 1.0)
            ratio = max(most * value / low, 1.0) ** (1 / (LEVELS - count))
            first = max(int(low * ratio**0.5 - 0.5), last + 1, int(sign < 0))
            last = Axis(1).roundest(first, max(int(low * ratio**1.5 - 0.5), first))
            prices[count if sign > 0 else LEVELS - 2 - count] = sign * last
        prices[LEVELS - 1] = MOST_TICKS if sign > 0 else 0
        self.place()
        total = 0.0
        for cell in range(LEVELS):
            digits, zeros = abs(prices[cell]), 0
            while digits and digits % 10 == 0:
                digits, zeros = digits // 10, zeros + 1
            roundness = 2 if digits < 10 and zeros else int(digits < 100 and digits % 5 == 0)
            prior = min(self.width(cell), 0.3) ** self.tuning.width_power * (1 + roundness * self.tuning.round_odds)
            if observed:  # where ticks are few, the levels run on far past such a price, and those are unlikely
                prior *= min(most * max(value, 1.0) / max(abs(prices[min(cell, LEVELS - 2)]), 1), 1.0) ** 3
            tallies[LOG_PRIOR + cell], total = math.log(prior), total + prior
        for cell in range(LEVELS):
            tallies[LOG_PRIOR + cell] -= math.log(total)

    @_jit.outline
    def place(self) -> None:
        for cell in range(LEVELS):
            price, lowest = (
                self.prices[cell],
                self.prices[cell - 1] + 1 if cell else min(self.axis.sign, 0) * MOST_TICKS,
            )
            self.tallies[LOG_LEVEL + cell], self.tallies[SINGLE + cell] = self.axis.log(price), price
            self.tallies[LOWEST + cell], self.tallies[SPAN + cell] = lowest, self.width(cell) * (lowest < price)

    def width(self, cell: int) -> float:
        if cell in (0, LEVELS - 1):
            return _OUTER_WIDTH
        return max(float(self.tallies[LOG_LEVEL + cell] - self.tallies[LOG_LEVEL + cell - 1]), 1e-6)

    def cell_of(self, price: int) -> int:
        cell, span = 0, LEVELS
        while span > 1:
            cell += span // 2 * (self.prices[cell + span // 2 - 1] < price)
            span -= span // 2
        return cell

    def position(self, price: int, log_price: float) -> float:
        """How many cells lie at or under `price`, with a fraction for the one that holds it."""
        cell = self.cell_of(price)
        if self.prices[cell] <= price:
            return cell + 1.0
        if cell == 0:
            return math.exp(log_price - self.axis.log(self.prices[0]))
        if cell == LEVELS - 1:
            return LEVELS - math.exp(self.axis.log(self.prices[cell - 1]) - log_price)
        return float(cell + (price - self.prices[cell - 1]) / (self.prices[cell] - self.prices[cell - 1]))

    def tally(self, posterior: Singles, interval: Interval) -> None:
        """Count an outcome near its interval's end, which is where a level could have sharpened it."""
        tallies, prices, tuning = self.tallies, self.prices, self.tuning
        price = interval.at_most if interval.at_most < UNBOUNDED else interval.above + 1
        cell, log_price = self.cell_of(price), self.axis.log(price)
        exact = interval.above == interval.at_most - 1
        # An exact price counts in full, whichever cells predicted it, since levels are also the bids to choose from.
        mass = 1.0 if exact else posterior[cell]
        tallies[MASS + cell] += mass
        if not exact:
            for at in range(0, LEVELS, lanes.WIDTH):
                gap = (lanes.load(tallies, LOG_LEVEL + at) - log_price) * (1 / tuning.neighbourhood)
                near = lanes.maximum(1.0 - gap * gap, 0.0) * lanes.load(posterior, at)
                lanes.store(tallies, MASS + at, lanes.load(tallies, MASS + at) + near)
        elif prices[cell] == price:
            tallies[ON_LEVEL + cell] += mass
        elif prices[CANDIDATE + cell] == price:
            tallies[VOTES + cell] += 1
        elif tallies[VOTES + cell] > 1:
            tallies[VOTES + cell] -= _DISSENT
        else:
            prices[CANDIDATE + cell], tallies[VOTES + cell] = price, 1.0

    @_jit.outline
    def review(self) -> bool:
        """Move the levels that are worth moving. Returns whether any did, and leaves each cell's SOURCE."""
        prices, tallies, moves = self.prices, self.tallies, 0
        for cell in range(LEVELS):
            prices[SOURCE + cell] = cell
        while moves < _MOST_MOVES:
            split, gain, spare, cost = 0, 0.0, 0, math.inf
            for cell in range(LEVELS):
                if self.gain_from_split(cell) > gain:
                    split, gain = cell, self.gain_from_split(cell)
            for cell in range(LEVELS - 1):
                loss = (tallies[MASS + cell] + _SMOOTHING) * self.width(cell + 1)
                if loss < cost and not cell <= split <= cell + 1:
                    spare, cost = cell, loss
            if gain <= self.tuning.hysteresis * cost:
                break
            self.move(spare, split)
            moves += 1
        for at in range(MASS, len(tallies)):
            tallies[at] = tallies[at] * self.tuning.memory if tallies[at] > 1e-9 else 0.0
        return moves > 0

    def inside(self, cell: int) -> tuple[int, int]:
        """The prices that could be a new level in a cell. An open-ended one is entered by a factor of three at most."""
        prices, buying = self.prices, self.axis.sign > 0
        low = prices[cell - 1] + 1 if cell else prices[0] // 3 if buying else max(3 * prices[0], -MOST_TICKS)
        high = prices[cell] - 1
        return int(low), int(min(high, 3 * low if buying else low // 3) if cell == LEVELS - 1 else high)

    @_jit.outline
    def gain_from_split(self, cell: int) -> float:
        low, high = self.inside(cell)
        if low > high:
            return 0.0
        # Halving a cell saves a quarter of its width on prices spread evenly in it, and half on a point mass.
        spread = max(self.tallies[MASS + cell] - self.tallies[ON_LEVEL + cell], 0.0)
        spread *= self.width(cell) > self.tuning.narrowest or high - low < _FEW_TICKS
        return float(self.width(cell) * (spread / 4 + max(self.tallies[VOTES + cell] - _PROOF, 0.0) / 2))

    def move(self, spare: int, split: int) -> None:
        """Drop the level `spare`, and add one inside the cell `split`. Each keeps the probability that it had."""
        prices, tallies = self.prices, self.tallies
        kept, gone = tallies[MASS + spare + 1] + _SMOOTHING, tallies[MASS + spare] + _SMOOTHING
        tallies[LOG_PRIOR + spare + 1] += math.log(1 + gone / kept)
        tallies[MASS + spare + 1] += tallies[MASS + spare]

        low, high = self.inside(split)
        margin = (high - low + 1) // 5
        level = self.axis.roundest(low + margin, high - margin)
        if tallies[VOTES + split] > _PROOF:
            level = prices[CANDIDATE + split]
        mass, spread = tallies[MASS + split], tallies[MASS + split] - tallies[ON_LEVEL + split]
        share = max(0.5 * spread / (mass + _SMOOTHING), _LEAST_SHARE)

        step = 1 if spare < split else -1
        for cell in range(spare, split, step):
            for row in range(0, len(prices), LEVELS):
                prices[row + cell] = prices[row + cell + step]
            for row in range(0, len(tallies), LEVELS):
                tallies[row + cell] = tallies[row + cell + step]
        new = split - (spare < split)
        prices[new], tallies[ON_LEVEL + new] = level, 0.0
        for cell, part in ((new, share), (new + 1, 1 - share)):
            tallies[LOG_PRIOR + cell] += math.log(part)
            tallies[MASS + cell], tallies[VOTES + cell] = mass * part, 0.0
        self.place()


def levels(axis: Axis, tuning: LevelTuning) -> Levels:
    return Levels(axis, tuning, np.zeros(3 * LEVELS, np.int64), lanes.zeros(8 * LEVELS))
