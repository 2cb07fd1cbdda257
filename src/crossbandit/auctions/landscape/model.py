"""The landscape as a whole: predict a request's price, and update from an interval.

request ─ terms ─┬─ location: the median and deviation of ln(price) ─┬─ cells: a softmax, and so a distribution
                 └─ weights: a logit for each cell ──────────────────┘
"""

import math
from typing import NamedTuple

import numpy as np

from crossbandit import _jit
from crossbandit._jit.records import Record, Table, table
from crossbandit.auctions.features.keys import MOST_KEYS, Keys, Request
from crossbandit.auctions.formats import UNBOUNDED
from crossbandit.auctions.landscape.axis import Axis, Interval
from crossbandit.auctions.landscape.cells import Cells, CellTuning, cells
from crossbandit.auctions.landscape.levels import LevelTuning, levels
from crossbandit.auctions.landscape.location import Location, LocationTuning, location
from crossbandit.auctions.landscape.terms import Terms, TermTuning, terms
from crossbandit.auctions.landscape.weights import ROW, Weights, WeightTuning, weights

_FIRST_REVIEW, _LONGEST_WAIT = 8, 1024  # outcomes; in between, reviews come each time that outcomes grow by an eighth
_ROWS_AN_OUTCOME = 2  # moving levels rewrites every row, so it waits until that costs no more than this


class Tuning(NamedTuple):
    """All of the landscape's hyperparameters. A checkpoint keeps those that it was made with."""

    terms: TermTuning = TermTuning()
    location: LocationTuning = LocationTuning()
    weights: WeightTuning = WeightTuning()
    levels: LevelTuning = LevelTuning()
    cells: CellTuning = CellTuning()


class Schedule(Record):
    pairs: int  # the outcomes at which each is next reviewed
    levels: int


class LastRequest(Record):
    """The request that the parts now describe, if it is still `valid`."""

    valid: bool
    value: float
    log_value: float
    limit: int
    keys: int
    terms: int


@_jit.state
class PriceModel(NamedTuple):
    axis: Axis
    terms: Terms
    location: Location
    weights: Weights
    cells: Cells
    schedule: Table[Schedule]
    last: Table[LastRequest]  # scratch
    last_keys: Keys

    @_jit.outline
    def predict(self, request: Request) -> None:
        """Make `cells` describe a request. An outcome that follows its own bid finds this already done."""
        last, count = self.last[0], len(request.features)
        same = last.valid and last.limit == request.limit and last.keys == count
        same &= last.value == request.value or (math.isnan(last.value) and math.isnan(request.value))
        for index in range(count):
            same &= self.last_keys[index] == request.features[index]
            self.last_keys[index] = request.features[index]
        if same:
            return
        last.valid, last.value, last.limit, last.keys = True, request.value, request.limit, count
        last.log_value = math.nan if math.isnan(request.value) else math.log(max(request.value, 1.0))
        last.terms = self.terms.look_up(request, last.log_value)
        self.weights.prefetch(self.terms, last.terms, 0)
        self.location.predict(self.terms, last.terms, last.log_value, request.limit)
        self.weights.add_up(self.terms, last.terms)
        self.cells.softmax(
            self.weights.sums, self.axis.floor(request.limit), self.location.estimate[0], self.has_levels()
        )

    @_jit.outline
    def update(self, request: Request, interval: Interval, bid: int, emphasis: float) -> None:
        """Learn that the price was in `interval`.

        `emphasis`, from 0 to 1, is the weight to give to which side of `bid` it was. It must not depend on the outcome.
        """
        says_nothing = interval.above <= -UNBOUNDED and interval.at_most >= UNBOUNDED
        if says_nothing:
            return
        self.predict(request)
        last, schedule = self.last[0], self.schedule[0]
        last.valid = False
        if not self.has_levels():
            self.start(interval)
        self.weights.prefetch(self.terms, last.terms, 1)
        self.cells.differentiate(interval, self.weights.gradient)
        self.cells.update_trust()
        if interval.above + 1 == interval.at_most:
            self.cells.favour_level(interval.at_most, self.weights.gradient)
        if emphasis > 0:
            self.cells.emphasise(bid, interval.at_most <= bid, emphasis, self.weights.gradient)
        self.terms.admit(last.terms)
        self.cells.levels.tally(self.cells.posterior, interval)
        self.location.update(self.terms, last.terms, interval)
        self.weights.step(self.terms, last.terms)

        outcomes = self.terms.counters[0].outcomes
        wait = min(_FIRST_REVIEW + outcomes // 8, _LONGEST_WAIT)
        if outcomes >= schedule.pairs:
            self.weights.choose_pairs(self.terms)
            schedule.pairs = outcomes + wait
        if outcomes >= schedule.levels:
            if self.cells.levels.review():
                self.weights.follow_levels(self.cells.levels.prices)
                self.cells.place_knots()
                wait = max(wait, self.weights.pool[0].used // _ROWS_AN_OUTCOME)
            schedule.levels = outcomes + wait

    def has_levels(self) -> bool:
        return bool(self.terms.counters[0].outcomes > 0)

    def start(self, interval: Interval) -> None:
        """Take the scale of prices from the first request's value or, if it has none, from the first outcome."""
        log_scale = self.last[0].log_value
        if math.isnan(log_scale):
            log_scale = math.log(max(interval.at_most if interval.at_most < UNBOUNDED else interval.above, 1))
            self.location.centre_on(log_scale, math.nan)
            self.location.estimate[0].median = log_scale
        self.cells.levels.start(math.exp(log_scale), math.isnan(self.last[0].log_value))
        self.cells.place_knots()

    def tuning(self) -> Tuning:
        parts = self.terms, self.location, self.weights, self.cells.levels, self.cells
        return Tuning._make(part.tuning for part in parts)

    def clear(self) -> None:
        """Make way for `storage.load`, which fills all else."""
        self.terms.clear()
        self.weights.rows[: self.weights.pool[0].used * ROW] = 0.0
        self.last["valid"] = False


def model(sign: int, max_values: int, tuning: Tuning) -> PriceModel:
    """A landscape that has learned nothing, for a buyer's `sign` of 1 or a seller's of −1."""
    axis, own_terms = Axis(sign), terms(tuning.terms, max_values)
    return PriceModel(
        axis=axis,
        terms=own_terms,
        location=location(axis, tuning.location),
        weights=weights(tuning.weights, own_terms),
        cells=cells(tuning.cells, levels(axis, tuning.levels)),
        schedule=table(Schedule),
        last=table(LastRequest),
        last_keys=np.zeros(MOST_KEYS, np.int64),
    )
