"""Baselines: the linear forms of the two published bid-shading models, on the same features as the landscape.

`logistic` is the win-rate model of Pan et al. (2020), which learns from wins and losses. `lognormal` is the censored
log-normal model of Zhou et al. (2021), which uses exact prices too. Both are the landscape's location on its own.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from crossbandit import _jit
from crossbandit.auctions.arrays import Floats
from crossbandit.auctions.features.keys import Request
from crossbandit.auctions.formats import UNBOUNDED, Observation
from crossbandit.auctions.landscape import merging, storage
from crossbandit.auctions.landscape.axis import Axis, Interval
from crossbandit.auctions.landscape.location import Location, LocationTuning, location
from crossbandit.auctions.landscape.terms import Terms, TermTuning, terms
from crossbandit.auctions.policies.base import Census, Choice, census_of
from crossbandit.auctions.policies.exploration import Exploration, Explorer, explorer
from crossbandit.checkpoint import Arrays

_GOLDEN = (math.sqrt(5) - 1) / 2
_SEARCH = 0.02  # deviations: how closely the best bid is found
_REACH = 6.0  # deviations below the median, beyond which a bid is taken never to win


class RegressionTuning(NamedTuple):
    terms: TermTuning = TermTuning()
    location: LocationTuning = LocationTuning(outlier=1e30)  # the published models believe every price
    exploration: Exploration = Exploration()


@_jit.state
class Regression(NamedTuple):
    terms: Terms
    location: Location
    explorer: Explorer

    @_jit.outline
    def predict(self, request: Request) -> int:
        log_value = math.log(max(request.value, 1.0))
        count = self.terms.look_up(request, log_value)
        self.location.predict(self.terms, count, log_value, request.limit)
        return count

    @_jit.outline
    def price(self, request: Request, choice: Choice, note: Floats) -> tuple[int, float]:
        """Expected surplus has one peak in ln(bid), which a golden-section search finds."""
        self.predict(request)
        axis, estimate = self.location.axis, self.location.estimate[0]
        worth, (low, high) = (
            self.explorer.tilt(axis.sign * choice.worth, choice.worth / 2, choice.draw),
            axis.span(choice.low, choice.high),
        )
        low, high = self.explorer.plausible((low, high), estimate)
        top = axis.log(high)
        bottom = min(max(axis.log(low), estimate.median - _REACH * estimate.deviation), top)
        inner, most = top, -math.inf
        while top - bottom > _SEARCH * estimate.deviation:
            other = bottom + top - inner if most > -math.inf else top - _GOLDEN * (top - bottom)
            surplus = (worth - axis.price(other)) * self.location.cdf(other)
            if most > -math.inf:
                worse, better = (inner, other) if surplus > most else (other, inner)
                bottom, top = (worse, top) if worse < better else (bottom, worse)
            if surplus > most:
                inner, most = other, surplus
        bid = min(max(round(axis.price(inner)), low), high)
        return axis.sign * bid, self.location.cdf(axis.log(bid))

    @_jit.outline
    def update(self, request: Request, observation: Observation, note: Floats) -> None:
        axis, count = self.location.axis, self.predict(request)
        interval, bid = axis.interval(observation, request.limit), axis.sign * observation.bid
        if self.location.logistic:
            interval = Interval(-UNBOUNDED, bid) if observation.won else Interval(bid, UNBOUNDED)
        self.terms.admit(count)
        self.explorer.record(interval, bid, observation.logged, self.location.estimate[0].median)
        self.location.update(self.terms, count, interval)

    @_jit.outline
    def win_probability(self, request: Request, bid: int) -> float:
        self.predict(request)
        axis = self.location.axis
        return self.location.cdf(axis.log(axis.sign * bid)) * (axis.sign * bid >= axis.floor(request.limit))

    def note_width(self) -> int:
        return 0

    def check_notes(self, notes: Floats) -> None:
        pass

    def census(self) -> Census:
        return census_of(self.terms)

    def tuning(self) -> RegressionTuning:
        return RegressionTuning(self.terms.tuning, self.location.tuning, self.explorer.tuning)

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        arrays = storage.dump_regression(self.terms, self.location) | {"history": np.array(self.explorer.history)}
        return storage.settings_of(self.tuning()), arrays

    def restored(self, hyperparameters: dict[str, Any], arrays: Arrays) -> "Regression":
        tuning = storage.tuning_like(RegressionTuning(), hyperparameters)
        policy = regression(self.location.axis.sign, self.terms.room(), self.location.logistic, tuning)
        storage.load_regression(policy.terms, policy.location, arrays)
        storage.copy_in({"history": policy.explorer.history}, arrays)
        return policy

    def merge(self, others: Sequence[Self]) -> None:
        base, *relatives = (storage.dump_regression(policy.terms, policy.location) for policy in [self, *others])
        merged = merging.merge_regressions(base, relatives, terms(self.terms.tuning, 0), self.location.tuning)
        self.terms.clear()
        storage.load_regression(self.terms, self.location, merged)
        self.explorer.merge([other.explorer for other in others])


def regression(sign: int, max_values: int, logistic: bool, tuning: RegressionTuning | None = None) -> Regression:
    tuning = tuning or RegressionTuning()
    where = location(Axis(sign), tuning.location, logistic=logistic)
    return Regression(terms(tuning.terms, max_values), where, explorer(sign, tuning.exploration))
