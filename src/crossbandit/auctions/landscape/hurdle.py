"""A quantity that may often be zero: a regression for whether it is, and the price model for its size when it is not.

A stock of nothing reveals nothing, and a sell-out never shows that demand stopped just there. So `stock` explores. That
is a decision, and the estimates learn only what they are told. Ours, with no proof.
"""

import math
from typing import NamedTuple

from crossbandit import _jit, draws
from crossbandit._jit.records import Record, Table, table
from crossbandit.auctions.features.keys import Keys, Request
from crossbandit.auctions.formats import UNBOUNDED
from crossbandit.auctions.landscape.axis import Axis, Interval
from crossbandit.auctions.landscape.location import FIRST_GUESS, Location, LocationTuning, location
from crossbandit.auctions.landscape.model import PriceModel, Tuning, model
from crossbandit.auctions.landscape.terms import FEATURE, UNKNOWN, Terms, TermTuning, terms
from crossbandit.auctions.ticks import MOST_TICKS

_THRESHOLD = int(FIRST_GUESS)  # the regression's hidden price is at or under this when the quantity is zero
_DECISIONS, _IMPUTATIONS = range(2)  # streams of draws


class Stocking(NamedTuple):
    hope: float = 2.0  # deviations: the most that the chance of zero is taken to be overrated by
    own_hope: float = 0.25  # the same for one feature value, times the odds of the probability
    retries: float = 0.022  # the share of stocks of nothing that are one tick regardless, in case demand has returned,
    patience: float = 200.0  # once there have been this many decisions for each feature value
    probes: float = 0.4  # over the root of the sizes that were seen, the share of stocks that are raised
    reach: float = 0.3  # by this part of the probability above them, or at least a tick
    growth: float = 3.0  # no stock is more than this many times the highest that demand is known to have been


class HurdleTuning(NamedTuple):
    sizes: Tuning = Tuning()
    terms: TermTuning = TermTuning(effect_variance=0.2)
    # With one threshold, the spread of the hidden price cannot be learned, so it is fixed.
    zeros: LocationTuning = LocationTuning(precision_variance=1e-9, censored_fading=0.0, most_precision=50.0)
    stocking: Stocking = Stocking()


class Tally(Record):
    observations: int
    zeros: int
    values: int  # of features, other than fractions, that have been observed
    is_converted: int  # 1 if it is from format 2, whose model of sizes predicts zeros itself
    sizes_seen: int  # observations above zero that had an upper bound
    highest: int
    decisions: int
    is_probing: int  # 1 if the last decision was a probe,
    probe_sold_out: int  # and if it then sold out


class Prediction(Record):
    terms: int
    zero: float  # its probability
    excluded: float  # what the model of sizes gives to zero, where the regression has that job


@_jit.state
class Hurdle(NamedTuple):
    stocking: Stocking
    sizes: PriceModel
    terms: Terms
    zeros: Location
    tally: Table[Tally]
    prediction: Table[Prediction]  # scratch

    @_jit.outline
    def predict(self, features: Keys) -> None:
        request = Request(math.nan, 0, features)
        prediction = self.prediction[0]
        self.sizes.predict(request)
        prediction.terms = self.terms.look_up(request, math.nan)
        self.zeros.predict(self.terms, prediction.terms, math.nan, 0)
        prediction.zero = prediction.excluded = 0.0
        if self.tally[0].zeros and not self.tally[0].is_converted:
            prediction.zero = self.zeros.cdf(self.zeros.axis.log(_THRESHOLD))
            prediction.excluded = min(self.sizes.cells.cdf(0), 1 - 1e-6)

    def cdf(self, ticks: int) -> float:
        prediction = self.prediction[0]
        positive = max(self.sizes.cells.cdf(ticks) - prediction.excluded, 0.0) / (1 - prediction.excluded)
        return prediction.zero + (1 - prediction.zero) * positive

    @_jit.outline
    def quantile(self, probability: float) -> int:
        under, enough = -1, 1
        while enough < MOST_TICKS and self.cdf(enough) < probability:
            under, enough = enough, min(4 * enough, MOST_TICKS)
        while enough - under > 1:
            middle = (under + enough) // 2
            under, enough = (middle, enough) if self.cdf(middle) < probability else (under, middle)
        return enough

    def stock(self, probability: float) -> int:
        """The quantile or, now and then, a probe above it. A probe that sells out is followed by another."""
        tally, stocking = self.tally[0], self.stocking
        tally.decisions += 1
        draw = draws.uniform(_DECISIONS, tally.decisions)
        stock = self.quantile(probability)
        chance = min(stocking.probes / math.sqrt(tally.sizes_seen + 1), 1.0) * (tally.observations > 0)
        is_due = draw < chance if stock else self.has_hope(probability, draw)
        tally.is_probing = is_due or tally.probe_sold_out
        tally.probe_sold_out = False
        if tally.is_probing:
            stock = max(stock + 1, self.quantile(probability + stocking.reach * (1 - probability))) if stock else 1
        # The model's tail is a guess for as long as everything sells out.
        return min(stock, int(stocking.growth * max(tally.highest, FIRST_GUESS)), MOST_TICKS)

    def has_hope(self, probability: float, draw: float) -> bool:
        """Whether to stock one, though the best guess is none: as a retry, or on a hopeful draw from what is known."""
        stocking = self.stocking
        maturity = self.tally[0].decisions / (stocking.patience * max(self.tally[0].values, 1))
        if draw < stocking.retries * min(maturity, 1.0):
            return True
        if self.tally[0].is_converted:
            return False
        odds = probability / (1 - probability)  # of what a sale earns to what an unsold unit costs
        shared = stocking.hope * (1 - draw)
        own = min(stocking.own_hope * odds, stocking.hope) * (1 - draw)
        return self.zeros.hopeful_cdf(self.zeros.axis.log(_THRESHOLD), shared, own) < probability

    @_jit.outline
    def update(self, features: Keys, least: int, most: int) -> None:
        """After `predict`, learn that the quantity was from `least` to `most`, which may be UNBOUNDED."""
        if least == 0 and most == UNBOUNDED:
            return
        tally, prediction = self.tally[0], self.prediction[0]
        tally.observations += 1
        tally.probe_sold_out = tally.is_probing and most == UNBOUNDED
        is_zero = most == 0
        tally.zeros += is_zero
        tally.sizes_seen += 0 < most < UNBOUNDED
        tally.highest = max(tally.highest, least)
        if least == 0 < most:  # it may have been either, so one is drawn by its share of the probability
            is_zero = draws.uniform(_IMPUTATIONS, tally.observations) * self.cdf(most) < prediction.zero
        for index in range(1, prediction.terms):
            term = self.terms.active[index]
            tally.values += term.value == UNKNOWN and term.kind == FEATURE and not term.size % 1 > 0
        self.terms.admit(prediction.terms)
        side = Interval(-UNBOUNDED, _THRESHOLD) if is_zero else Interval(_THRESHOLD, UNBOUNDED)
        self.zeros.update(self.terms, prediction.terms, side)
        says_only_positive = least == 1 and most == UNBOUNDED and tally.zeros > 0
        if self.tally[0].is_converted or not (is_zero or says_only_positive):
            self.sizes.update(
                Request(math.nan, 0, features), Interval(least - 1 if least else -UNBOUNDED, most), 0, 0.0
            )

    def tuning(self) -> HurdleTuning:
        return HurdleTuning(self.sizes.tuning(), self.terms.tuning, self.zeros.tuning, self.stocking)


def hurdle(max_values: int, tuning: HurdleTuning) -> Hurdle:
    parts = model(1, max_values, tuning.sizes), terms(tuning.terms, max_values), location(Axis(1), tuning.zeros)
    return Hurdle(tuning.stocking, *parts, table(Tally), table(Prediction))
