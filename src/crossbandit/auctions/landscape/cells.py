"""The cells that a price can fall in, and one request's softmax over them.

Three sets of cells each cover the whole axis, and share one softmax, so that the model learns which to rely on:

- between absolute levels, for point masses and any shape that stays put, weighted by their nearness to the location;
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
from crossbandit._jit.records import Record, Table, table
from crossbandit.auctions.arrays import Floats
from crossbandit.auctions.formats import UNBOUNDED
from crossbandit.auctions.landscape.axis import Interval
from crossbandit.auctions.landscape.levels import LEVELS, LOG_LEVEL, LOG_PRIOR, Levels
from crossbandit.auctions.landscape.location import Estimate
from crossbandit.auctions.landscape.weights import (
    CELLS,
    FIRST_MARKUP,
    FIRST_RELATIVE,
    MARKUPS,
    NARROW_KNOTS,
    OTHER_KNOTS,
    PARTS,
    RELATIVE,
    WIDE_KNOTS,
    WIDTH,
)

COUNTING = np.arange(CELLS, dtype=np.float32)
# Coarse weights sit at knots, and a cell gets what lies on the line between the two around it. There are two layers:
# narrow knots over the levels, and wide ones over every cell. A run is the cells between two neighbouring knots.
_NARROW, _WIDE = 0, CELLS + lanes.WIDTH  # where each layer starts in `places` and in `moments`
_RUN = np.dtype((np.record, [(name, np.uint16) for name in ("layer", "start", "end", "lower", "upper")]))
_RELATIVE_KNOTS = 10  # of OTHER_KNOTS; the markups have the rest
_IMPOSSIBLE = -1e4  # the logit of a cell under the floor
_LEAST_LOGIT = -30.0  # below the largest, so that no price is ever ruled out
_NEXT_LEVELS = 2  # on each side of a bid
_SUREST = 1e-5  # single precision cannot tell a probability closer to 1 than this
FOCUS = 3  # its place in `trust`
_MOST_LOG_ODDS, _MOST_FOCUS = 4.0, 2.0  # so that no set is ever ruled out
_BLUR = 0.03  # in logarithms: about the gap between levels, which cannot follow a narrower density
_BEND = 2.0  # deviations, beyond which that density falls only exponentially,
_LEAST_NEARNESS = -8.0  # and at last not at all
_EVEN_SPREAD = 1.8  # the deviation of a density that is as high as the levels' prior
_TINY = 1e-20  # keeps a fading sum from becoming a subnormal number, which is slow
_SQUARINGS = 8  # exp(x) is (1 + y + y² / 2)^256 with y = x / 256: within 0.03% down to x = −5


class CellTuning(NamedTuple):
    narrow_knots: float = 0.2  # the gaps between the levels' knots, in logarithms
    wide_knots: float = 0.8
    tail: float = 2.0  # a relative position is ½ (1 + z / √(z² + tail²)), for a price z deviations from the median
    markup: float = 0.2  # a markup's is m / (m + markup), for m = ln(price / floor)
    relative_prior: float = -0.7  # log odds against the levels: of the relative cells, the markups and the floor
    markup_prior: float = -1.0
    floor_prior: float = -1.0
    outliers: float = 0.001  # the least prior probability of a relative cell
    emphasis: float = 4.5  # the weight of the term that `emphasise` adds
    head_start: float = 0.05  # the extra gradient for a cell that holds an exact price and no other
    focus: float = 0.5  # at first, the power of the location's density that multiplies the levels' probabilities
    trust_rate: float = 0.1  # that power and each set's log odds move like a weight, with this rate,
    trust_floor: float = 0.3  # floor
    trust_memory: float = 8000.0  # and memory


class Trust(Record):
    """A weight that all requests share."""

    weight: float
    squares: float  # of its gradients


class Placing(Record):
    floor: int
    log_floor: float
    median: float
    deviation: float


@_jit.state
class Cells(NamedTuple):
    tuning: CellTuning
    levels: Levels
    places: Singles  # of each cell among each layer's knots
    runs: NDArray[Any]  # up to one with an `end` of 0
    log_priors: Singles  # of the cells beyond the levels
    edges: Floats  # the upper edge of each of those cells, in deviations or as a markup
    trust: Table[Trust]  # the log odds of each set, and then the FOCUS
    placing: Table[Placing]  # scratch, as is the rest
    probabilities: Singles
    cumulative: Singles  # the probability of the cells before each
    posterior: Singles
    nearness: Singles  # of each level to the location
    totals: Singles  # running totals of the gradient,
    moments: Singles  # and for each layer, of the gradient times how far its cell is past a knot

    @_jit.outline
    def place_knots(self) -> None:
        """The levels' knots are even in ln(price), counted round and round, so they stay put when the levels move."""
        logs, tuning = self.levels.tallies[LOG_LEVEL:], self.tuning
        for cell in range(LEVELS):
            log, beyond = logs[min(cell, LEVELS - 2)], cell == LEVELS - 1
            self.places[_NARROW + cell] = (log / tuning.narrow_knots + beyond) % (WIDE_KNOTS - NARROW_KNOTS)
            self.places[_WIDE + cell] = (log / tuning.wide_knots + beyond) % lanes.WIDTH
        self.link_runs()

    def link_runs(self) -> None:
        runs, count = self.runs, 0
        for layer, first, knots, end in (
            (_NARROW, NARROW_KNOTS, WIDE_KNOTS - NARROW_KNOTS, LEVELS),
            (_WIDE, WIDE_KNOTS, lanes.WIDTH, CELLS),
        ):
            for cell in range(end):
                start, knot = first if cell < LEVELS else OTHER_KNOTS, int(self.places[layer + cell])
                if not cell or runs[count - 1].lower != start + knot % knots:
                    run, count = runs[count], count + 1
                    run.layer, run.start = layer, cell
                    run.lower, run.upper = start + knot % knots, start + (knot + 1) % knots
                runs[count - 1].end = cell + 1
        runs[count].end = 0

    def coarse(self, sums: Singles, at: int) -> Lanes:
        """What the coarse weights add to sixteen cells' logits."""
        places, table = (
            lanes.load(self.places, _WIDE + at),
            lanes.load(sums, WIDE_KNOTS if at < LEVELS else OTHER_KNOTS),
        )
        lower = lanes.floor(places)
        total = _blend(lanes.pick(table, lower), lanes.pick(table, lower + 1.0), places - lower)
        if at >= LEVELS:
            return total
        places = lanes.load(self.places, _NARROW + at)
        lower = lanes.floor(places)
        return total + _blend(_narrow_weights(sums, lower), _narrow_weights(sums, lower + 1.0), places - lower)

    @_jit.outline
    def softmax(self, sums: Singles, floor: int, estimate: Estimate, has_levels: bool) -> None:
        """Set `probabilities` and `cumulative`, from the active rows' `sums` and the location's `estimate`."""
        placing, logits = self.placing[0], self.probabilities
        placing.floor, placing.log_floor = floor, estimate.log_limit
        placing.median, placing.deviation = estimate.median, estimate.deviation
        has_floor = floor > -UNBOUNDED
        first = LEVELS if not has_levels else self.levels.cell_of(floor) if has_floor else 0
        end, highest = CELLS if has_floor else FIRST_MARKUP, lanes.full(_IMPOSSIBLE)
        # What was learned of prices given all the usual features is too sure of itself when some are missing.
        sureness = 1 / (1 + (2 * estimate.missing_variance) ** 2)
        self.measure_nearness()
        for at in range(0, CELLS, lanes.WIDTH):
            odds = self.trust[int(at >= FIRST_RELATIVE) + int(at >= FIRST_MARKUP)].weight
            logit = sureness * (lanes.load(sums, at) + self.coarse(sums, at) + odds)
            if at < LEVELS:
                logit += lanes.load(self.levels.tallies, LOG_PRIOR + at) + (math.log(sureness) if sureness < 1 else 0.0)
                logit += self.trust[FOCUS].weight * lanes.load(self.nearness, at)
            else:
                logit += lanes.load(self.log_priors, at)
            logit += _IMPOSSIBLE * (1.0 - within(at, first, end))
            lanes.store(logits, at, logit)
            highest = lanes.maximum(logit, highest)
        top, total = lanes.largest(highest), lanes.full(0.0)
        for at in range(0, CELLS, lanes.WIDTH):
            mass = _exp(lanes.maximum(lanes.load(logits, at) - top, _LEAST_LOGIT)) * within(at, first, end)
            lanes.store(logits, at, mass)
            total += mass
        scale = 1 / lanes.total(total)
        running = lanes.full(0.0)
        for at in range(0, CELLS, lanes.WIDTH):
            lanes.store(logits, at, scale * lanes.load(logits, at))
            running = _accumulate(running, lanes.load(logits, at), self.cumulative, at)

    def measure_nearness(self) -> None:
        """The logarithm of the location's density at each level, with straight tails, over that of an even spread."""
        placing = self.placing[0]
        sharpness = 1 / math.sqrt(placing.deviation**2 + _BLUR**2)
        peak = _BEND**2 + math.log(_EVEN_SPREAD * sharpness)
        for at in range(0, LEVELS, lanes.WIDTH):
            score = (lanes.load(self.levels.tallies, LOG_LEVEL + at) - placing.median) * sharpness
            nearness = peak - _BEND * lanes.sqrt(score * score + _BEND**2)
            lanes.store(self.nearness, at, lanes.maximum(nearness, _LEAST_NEARNESS))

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
        running = narrow = wide = lanes.full(0.0)
        for at in range(0, CELLS, lanes.WIDTH):
            restricted = lanes.load(posterior, at) * (1 / likelihood) if possible else lanes.load(probabilities, at)
            change = restricted - lanes.load(probabilities, at)
            lanes.store(posterior, at, restricted)
            lanes.store(gradient, at, change)
            running = _accumulate(running, change, self.totals, at)
            wide = _accumulate(wide, change * self.past_knot(_WIDE + at), self.moments, _WIDE + at)
            if at < LEVELS:
                narrow = _accumulate(narrow, change * self.past_knot(_NARROW + at), self.moments, _NARROW + at)
        for at in range(CELLS, WIDTH, lanes.WIDTH):
            lanes.store(gradient, at, lanes.full(0.0))
        carried = np.float32(0.0)  # from the run before, whose upper knot is usually this one's lower
        for index in range(len(self.runs)):
            run = self.runs[index]
            if not run.end:
                break
            upper = self.moments[run.layer + run.end] - self.moments[run.layer + run.start]
            gradient[run.lower] += self.totals[run.end] - self.totals[run.start] - upper + carried
            carried = upper if self.runs[index + 1].end and self.runs[index + 1].lower == run.upper else np.float32(0.0)
            if not carried:
                gradient[run.upper] += upper

    def favour_level(self, price: int, gradient: Singles) -> None:
        """A level that is exactly the price explains it best, but could never show that from a tiny probability."""
        cell = self.levels.cell_of(price)
        if cell and self.levels.prices[cell] == price == self.levels.prices[cell - 1] + 1:
            gradient[cell] += self.tuning.head_start * (1 - self.posterior[cell])

    def update_trust(self) -> None:
        """After `differentiate`, trust each set, and the location's say over the levels, as far as they explain it."""
        for part in range(FOCUS):
            gradient = self.totals[PARTS[part + 1]] - self.totals[PARTS[part]]
            self.move_trust(self.trust[part], gradient, -_MOST_LOG_ODDS, _MOST_LOG_ODDS)
        total = lanes.full(0.0)
        for at in range(0, LEVELS, lanes.WIDTH):
            change = lanes.load(self.posterior, at) - lanes.load(self.probabilities, at)
            total += change * lanes.load(self.nearness, at)
        self.move_trust(self.trust[FOCUS], lanes.total(total), 0.0, _MOST_FOCUS)

    def move_trust(self, trust: Trust, gradient: float, least: float, most: float) -> None:
        tuning = self.tuning
        trust.squares += gradient**2 + _TINY - trust.squares / tuning.trust_memory
        step = tuning.trust_rate * gradient / math.sqrt(trust.squares + tuning.trust_floor)
        trust.weight = min(max(trust.weight + step, least), most)

    def past_knot(self, at: int) -> Lanes:
        return lanes.load(self.places, at) - lanes.floor(lanes.load(self.places, at))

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
def _accumulate(before: Lanes, numbers: Lanes, totals: Singles, at: int) -> Lanes:
    """Carry running totals on over sixteen cells. Each of `totals` is the sum of the cells before it."""
    running = lanes.last(before) + lanes.running_total(numbers)
    lanes.store(totals, at + 1, running)
    return running


@_jit.inline
def _blend(first: Lanes, second: Lanes, share: Lanes) -> Lanes:
    return first + share * (second - first)


@_jit.inline
def _narrow_weights(sums: Singles, knots: Lanes) -> Lanes:
    first, second = (lanes.load(sums, NARROW_KNOTS), lanes.load(sums, NARROW_KNOTS + lanes.WIDTH))
    in_second = lanes.at_least(knots, lanes.WIDTH) - lanes.at_least(knots, 2 * lanes.WIDTH)
    return _blend(lanes.pick(first, knots), lanes.pick(second, knots), in_second)


def cells(tuning: CellTuning, levels: Levels) -> Cells:
    shares, steps = np.linspace(-1, 1, RELATIVE + 1)[1:-1], np.arange(MARKUPS - 1)
    edges, log_priors = np.full(CELLS, math.inf), lanes.zeros(CELLS)
    edges[FIRST_RELATIVE : FIRST_MARKUP - 1] = scores = tuning.tail * shares / np.sqrt(1 - shares**2)
    edges[FIRST_MARKUP : CELLS - 1] = tuning.markup * steps / (MARKUPS - 1 - steps)
    normal = np.diff([0.0, *map(NormalDist().cdf, scores), 1.0])
    log_priors[FIRST_RELATIVE:FIRST_MARKUP] = np.log(normal + tuning.outliers) + tuning.relative_prior
    log_priors[FIRST_MARKUP:] = tuning.markup_prior - math.log(MARKUPS - 1)
    log_priors[FIRST_MARKUP] = tuning.floor_prior
    places, runs = lanes.zeros(2 * _WIDE), np.zeros(LEVELS + CELLS + 1, _RUN)
    places[_WIDE + FIRST_RELATIVE : _WIDE + FIRST_MARKUP] = np.linspace(0, _RELATIVE_KNOTS - 1, RELATIVE)
    places[_WIDE + FIRST_MARKUP : _WIDE + CELLS] = np.linspace(_RELATIVE_KNOTS, lanes.WIDTH - 1, MARKUPS)
    trust = table(Trust, FOCUS + 1)
    trust["weight"][FOCUS] = tuning.focus
    scratch = (lanes.zeros(size) for size in (_WIDE, _WIDE, _WIDE, LEVELS, _WIDE, 2 * _WIDE))
    return Cells(tuning, levels, places, runs, log_priors, edges, trust, table(Placing), *scratch)
