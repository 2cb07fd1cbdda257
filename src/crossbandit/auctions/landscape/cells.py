"""The cells that a price can fall in, and one request's softmax over them.

Three sets of cells each cover the whole axis, and share one softmax, so that the model learns which to rely on:

- between absolute levels, for point masses and any shape that stays put;
- around the location, for prices that move with the features or over time;
- at the floor and at markups on it, for rivals that follow the floor.

A position counts the cells at or under a price within one set, with a fraction for the cell that holds it.
"""

import math
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit._jit import lanes
from crossbandit._jit.lanes import Lanes, Singles
from crossbandit.auctions.arrays import Floats
from crossbandit.auctions.formats import UNBOUNDED
from crossbandit.auctions.landscape.axis import Interval
from crossbandit.auctions.landscape.levels import LEVELS, LOG_LEVEL, LOG_PRIOR, Levels
from crossbandit.auctions.landscape.weights import (
    CELLS,
    FIRST_MARKUP,
    FIRST_RELATIVE,
    MARKUPS,
    NARROW_RUNS,
    OTHER_RUNS,
    RELATIVE,
    WIDE_RUNS,
    WIDTH,
)

COUNTING = np.arange(CELLS, dtype=np.float32)
_RUN = np.dtype((np.record, [("weight", "u2"), ("start", "u2"), ("end", "u2")]))
_OTHER_RUNS = np.array(
    [
        *((start, start + 4) for start in range(FIRST_RELATIVE, FIRST_MARKUP, 4)),
        *((FIRST_MARKUP + start, FIRST_MARKUP + end) for start, end in ((0, 3), (1, 5), (3, 8), (5, 11), (8, 16))),
        (0, FIRST_RELATIVE),
        (FIRST_RELATIVE, FIRST_MARKUP),
        (FIRST_MARKUP, CELLS),
    ]
)
_IMPOSSIBLE = -1e4  # the logit of a cell under the floor
_LEAST_LOGIT = -30.0  # below the largest, so that no price is ever ruled out
_NEXT_LEVELS = 2  # on each side of a bid
_SUREST = 1e-5  # single precision cannot tell a probability closer to 1 than this
_SQUARINGS = 8  # exp(x) is (1 + y + y² / 2)^256 with y = x / 256: within 0.03% down to x = −5


class CellTuning(NamedTuple):
    narrow_run: float = 0.2  # the spans of the coarse weights on the levels, in logarithms
    wide_run: float = 0.9
    tail: float = 2.0  # a relative position is ½ (1 + z / √(z² + tail²)), for a price z deviations from the median
    markup: float = 0.2  # a markup's is m / (m + markup), for m = ln(price / floor)
    relative_prior: float = -0.8  # log odds against the levels: of the relative cells, the markups and the floor
    markup_prior: float = -1.0
    floor_prior: float = -1.5
    emphasis: float = 7.0  # the weight of the term that `emphasise` adds
    outliers: float = 0.001  # the least prior probability of a relative cell


@_jit.state
class Cells(NamedTuple):
    tuning: CellTuning
    levels: Levels
    runs: NDArray[Any]  # the cells that each coarse weight covers, up to one with a `weight` of 0
    log_priors: Singles  # of the cells beyond the levels
    edges: Floats  # the upper edge of each of those cells, in deviations or as a markup
    placing: NDArray[Any]  # scratch, as is the rest: one record, with the request's floor and location
    probabilities: Singles
    cumulative: Singles  # the probability of the cells before each
    posterior: Singles
    work: Singles

    @_jit.outline
    def link_runs(self) -> None:
        """Runs are spans of ln(price), counted round and round, so that they stay put when the levels move."""
        runs, count, wide = self.runs, 0, (OTHER_RUNS - WIDE_RUNS) // 2
        for first, weights, span, offset in (
            (NARROW_RUNS, WIDE_RUNS - NARROW_RUNS, self.tuning.narrow_run, 0.0),
            (WIDE_RUNS, wide, self.tuning.wide_run, 0.0),
            (WIDE_RUNS + wide, wide, self.tuning.wide_run, 0.5),
        ):
            for cell in range(LEVELS):
                log = self.levels.tallies[LOG_LEVEL + min(cell, LEVELS - 2)] + span * (cell == LEVELS - 1)
                weight = first + math.floor(log / span + offset) % weights
                if not cell or runs[count - 1].weight != weight:
                    runs[count].weight, runs[count].start, count = weight, cell, count + 1
                runs[count - 1].end = cell + 1
        for other in range(WIDTH - OTHER_RUNS):
            run, count = runs[count], count + 1
            run.weight, run.start, run.end = OTHER_RUNS + other, _OTHER_RUNS[other, 0], _OTHER_RUNS[other, 1]
        runs[count].weight = 0

    @_jit.outline
    def softmax(self, sums: Singles, floor: int, estimate: Any, has_levels: bool) -> None:
        """Set `probabilities` and `cumulative`, from the active rows' `sums` and the location's `estimate`."""
        placing, logits, rises, falls = self.placing[0], self.probabilities, self.work, self.posterior
        placing.floor, placing.log_floor = floor, estimate.log_limit
        placing.median, placing.deviation = estimate.median, estimate.deviation
        for at in range(0, CELLS + lanes.WIDTH, lanes.WIDTH):
            lanes.store(rises, at, lanes.full(0.0))
            lanes.store(falls, at, lanes.full(0.0))
        for run in self.runs:
            if not run.weight:
                break
            rises[run.start] += sums[run.weight]
            falls[run.end] += sums[run.weight]

        has_floor = floor > -UNBOUNDED
        first = LEVELS if not has_levels else self.levels.cell_of(floor) if has_floor else 0
        end, coarse, highest = CELLS if has_floor else FIRST_MARKUP, lanes.full(0.0), lanes.full(_IMPOSSIBLE)
        for at in range(0, CELLS, lanes.WIDTH):
            coarse = lanes.last(coarse) + lanes.running_total(lanes.load(rises, at) - lanes.load(falls, at))
            prior = lanes.load(self.levels.tallies, LOG_PRIOR + at) if at < LEVELS else lanes.load(self.log_priors, at)
            logit = lanes.load(sums, at) + coarse + prior + _IMPOSSIBLE * (1.0 - within(at, first, end))
            lanes.store(logits, at, logit)
            highest = lanes.maximum(logit, highest)
        top, total = lanes.largest(highest), lanes.full(0.0)
        for at in range(0, CELLS, lanes.WIDTH):
            odds = _exp(lanes.maximum(lanes.load(logits, at) - top, _LEAST_LOGIT)) * within(at, first, end)
            lanes.store(logits, at, odds)
            total += odds
        scale = 1 / lanes.total(total)
        for at in range(0, CELLS, lanes.WIDTH):
            lanes.store(logits, at, scale * lanes.load(logits, at))
        _accumulate(self.probabilities, self.cumulative)

    @_jit.outline
    def positions(self, price: int) -> tuple[float, float, float]:
        """The place of `price` among all the cells, in each of the three sets."""
        placing, tuning = self.placing[0], self.tuning
        if price < placing.floor or price <= -UNBOUNDED:
            return 0.0, float(FIRST_RELATIVE), float(FIRST_MARKUP)
        if price >= UNBOUNDED:
            return float(FIRST_RELATIVE), float(FIRST_MARKUP), float(CELLS)
        log_price = self.levels.axis.log(price)
        score = (log_price - placing.median) / placing.deviation
        markup = log_price - placing.log_floor if placing.floor > -UNBOUNDED else 0.0
        return (
            self.levels.position(price, log_price),
            FIRST_RELATIVE + RELATIVE / 2 * (1 + score / math.sqrt(score * score + tuning.tail**2)),
            FIRST_MARKUP + 1 + (MARKUPS - 1) * markup / (markup + tuning.markup),
        )

    def before(self, position: float) -> float:
        cell = np.uint64(position)
        return float(self.cumulative[cell] + (position - cell) * self.probabilities[cell])

    def cdf(self, price: int) -> float:
        """The probability that the hidden price is `price` or less."""
        if price < self.placing[0].floor:
            return 0.0
        level, relative, markup = self.positions(price)
        others = self.cumulative[FIRST_RELATIVE] + self.cumulative[FIRST_MARKUP]
        return min(max(self.before(level) + self.before(relative) + self.before(markup) - others, 0.0), 1.0)

    @_jit.outline
    def cdf_at_levels(self, first: int, end: int, cdfs: Singles) -> None:
        """`cdf` at the levels from `first` to before `end`, which are all at or above the floor."""
        placing, tuning = self.placing[0], self.tuning
        others = self.cumulative[FIRST_RELATIVE] + self.cumulative[FIRST_MARKUP] * (placing.floor > -UNBOUNDED)
        for at in range(first & -lanes.WIDTH, end, lanes.WIDTH):
            logs = lanes.load(self.levels.tallies, LOG_LEVEL + at)
            score = (logs - placing.median) * (1 / placing.deviation)
            position = RELATIVE / 2 * (1.0 + score / lanes.sqrt(score * score + tuning.tail**2))
            low = self.before_lanes(FIRST_RELATIVE, position)
            high = self.before_lanes(FIRST_RELATIVE + lanes.WIDTH, position - lanes.WIDTH)
            total = lanes.load(self.cumulative, at + 1) + low + high - self.cumulative[FIRST_RELATIVE + lanes.WIDTH]
            if placing.floor > -UNBOUNDED:
                markup = lanes.maximum(logs - placing.log_floor, 0.0)
                total += self.before_lanes(FIRST_MARKUP, 1.0 + (MARKUPS - 1) * markup / (markup + tuning.markup))
            lanes.store(cdfs, at, total - others)

    def before_lanes(self, at: int, positions: Lanes) -> Lanes:
        """`before` for positions that count from the cell `at`, and are held to the sixteen cells from there."""
        positions = lanes.minimum(lanes.maximum(positions, 0.0), lanes.WIDTH)
        cells = lanes.minimum(lanes.floor(positions), lanes.WIDTH - 1)
        inside = (positions - cells) * lanes.pick(lanes.load(self.probabilities, at), cells)
        return lanes.pick(lanes.load(self.cumulative, at), cells) + inside

    def log_edge(self, cell: int) -> float:
        """The logarithm of the highest price in a relative or a markup cell."""
        placing, edge = self.placing[0], self.edges[cell]
        return float(placing.median + placing.deviation * edge if cell < FIRST_MARKUP else placing.log_floor + edge)

    @_jit.outline
    def differentiate(self, interval: Interval, gradient: Singles) -> None:
        """The gradient of ln P(interval) in the sums: the distribution restricted to the interval, less the whole."""
        probabilities, posterior = self.probabilities, self.posterior
        lows, highs = self.positions(interval.above), self.positions(interval.at_most)
        for at in range(0, CELLS, lanes.WIDTH):
            part = int(at >= FIRST_RELATIVE) + int(at >= FIRST_MARKUP)
            inside = within(at, math.ceil(lows[part]), math.floor(highs[part]))
            lanes.store(posterior, at, inside * lanes.load(probabilities, at))
        for part in range(3):
            for cell in (int(lows[part]), int(highs[part])):
                share = min(highs[part], cell + 1) - max(lows[part], cell)
                if share > 0:
                    posterior[cell] = share * probabilities[cell]
        total = lanes.full(0.0)
        for at in range(0, CELLS, lanes.WIDTH):
            total += lanes.load(posterior, at)
        likelihood = lanes.total(total)
        possible = likelihood > 1e-35  # or else single precision has lost the interval, and there is nothing to learn
        for at in range(0, CELLS, lanes.WIDTH):
            restricted = lanes.load(posterior, at) * (1 / likelihood) if possible else lanes.load(probabilities, at)
            lanes.store(posterior, at, restricted)
            lanes.store(gradient, at, restricted - lanes.load(probabilities, at))
        totals = self.work
        _accumulate(gradient, totals)
        for at in range(CELLS, WIDTH, lanes.WIDTH):
            lanes.store(gradient, at, lanes.full(0.0))
        for run in self.runs:
            if not run.weight:
                break
            gradient[run.weight] += totals[run.end] - totals[run.start]

    @_jit.outline
    def emphasise(self, bid: int, won: bool, strength: float, gradient: Singles) -> None:
        """Add the gradient of the win or loss alone, on the levels next to the bid.

        A win spreads its credit over every cheaper level, so wins and losses alone place a point mass very slowly.
        This term has a mean of zero once the win probability is right, so it speeds that up and biases nothing.
        """
        position, probability = self.positions(bid)[0], min(max(self.cdf(bid), _SUREST), 1 - _SUREST)
        residual = won - probability
        below, above = residual / probability, -residual / (1 - probability)
        for cell in range(max(int(position) - _NEXT_LEVELS, 0), min(int(position) + _NEXT_LEVELS, LEVELS)):
            nearness = max(1 - ((cell + 0.5 - position) / _NEXT_LEVELS) ** 2, 0.0) ** 2
            share = min(max(position - cell, 0.0), 1.0)
            change = min(self.probabilities[cell] * (share * below + (1 - share) * above), 1.0)
            gradient[cell] += strength * self.tuning.emphasis * nearness * change


@_jit.inline
def within(at: int, first: int, end: int) -> Lanes:
    """1 for the cells from `first` to before `end`, and 0 for the others."""
    cells = lanes.load(COUNTING, at)
    return lanes.at_least(cells, first) * lanes.at_least(end - 1, cells)


@_jit.inline
def _exp(logits: Lanes) -> Lanes:
    small = logits * 0.5**_SQUARINGS
    power = 1.0 + small * (1.0 + 0.5 * small)
    for _ in range(_SQUARINGS):
        power *= power
    return power


@_jit.inline
def _accumulate(numbers: Singles, totals: Singles) -> None:
    """Set each of `totals` to the sum of the cells' numbers before it."""
    totals[0], running = 0.0, lanes.full(0.0)
    for at in range(0, CELLS, lanes.WIDTH):
        running = lanes.last(running) + lanes.running_total(lanes.load(numbers, at))
        lanes.store(totals, at + 1, running)


def cells(tuning: CellTuning, levels: Levels) -> Cells:
    shares, steps = np.linspace(-1, 1, RELATIVE + 1)[1:-1], np.arange(MARKUPS - 1)
    edges, log_priors = np.full(CELLS, math.inf), lanes.zeros(CELLS)
    edges[FIRST_RELATIVE : FIRST_MARKUP - 1] = scores = tuning.tail * shares / np.sqrt(1 - shares**2)
    edges[FIRST_MARKUP : CELLS - 1] = tuning.markup * steps / (MARKUPS - 1 - steps)
    normal = np.diff([0.0, *map(NormalDist().cdf, scores), 1.0])
    log_priors[FIRST_RELATIVE:FIRST_MARKUP] = np.log(normal + tuning.outliers) + tuning.relative_prior
    log_priors[FIRST_MARKUP:] = tuning.markup_prior - math.log(MARKUPS - 1)
    log_priors[FIRST_MARKUP] = tuning.floor_prior
    placing = _jit.record(whole="floor", real="log_floor median deviation")
    runs = np.zeros(3 * LEVELS + len(_OTHER_RUNS) + 1, _RUN)
    return Cells(
        tuning, levels, runs, log_priors, edges, placing, *(lanes.zeros(CELLS + lanes.WIDTH) for _ in range(4))
    )
