"""Exploring where outcomes are censored. Ours, with no proof.

A bidder that always makes its best bid learns one point of each win curve. So it bids as if the value were a little
higher or lower. That bid is the best for a nearby value, so it costs only second-order surplus, and it still lands on
point masses. The spread shrinks as outcomes^(−1/4), which balances that cost against the error that it removes. A few
bids also probe the next levels, to find what a smooth guess would hide, and a long run of one outcome sets off a wider
search. All of this stops where every price is seen.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit.auctions.formats import UNBOUNDED
from crossbandit.auctions.landscape.axis import Axis, Interval

_CENSORING_MEMORY = 1000.0  # outcomes over which the censored share is measured
# Whatever prices have been seen, a bid may go this many deviations from the location's median, towards winning and
# away from it, and this far above the floor in logarithms.
_DEARER, _CHEAPER, _MARKUP = 0.3, 2.0, 0.5
_HUGE, _INSURANCE = 50.0, 0.001  # of a value's part beyond that many times the dearest price, this much may be risked
_LEAST_RUN, _RUN_MEMORY = 5.0, 30.0  # added to the usual length of a run; and the runs over which that is measured
_DEEPEST = 0.5  # in logarithms: how far below a winning bid a search may go
_DIGITS = 4096  # a draw's later digits in this base serve as further draws


class Exploration(NamedTuple):
    spread: float = 1.0  # ln(value) is moved by up to spread × outcomes^(−1/4),
    most_spread: float = 0.3  # but no further than this,
    memory: float = 30_000.0  # and outcomes count only up to this many, since markets drift
    most_cost: float = 0.1  # a moved bid is made only if it gives up no more than this share of expected surplus
    daring: float = 0.4  # or in this share of cases
    patience: float = 15_000.0  # the outcomes by which cheaper probes reach half of their rate
    probes: float = 0.012  # the share of bids that go to a cheaper level,
    probes_up: float = 0.03  # and to a dearer one, which risks only a little of the margin
    depth: float = 3.0  # the most levels by which a probe moves; nearer ones are likelier
    long_run: float = 7.0  # once a run of wins or of losses with no price is this many times as long as usual,
    searches: float = 0.25  # this share of bids tries to end it
    features: float = 7.0  # a request with this many explores half as much
    headroom: float = 0.1  # how far beyond the dearest bid that has lost a price is taken to have been


@_jit.state
class Explorer(NamedTuple):
    axis: Axis
    tuning: Exploration
    # One record: the `outcomes` that exploring would add to, the share of them `censored`, and the `highest`
    # that a price on the axis is known to have been, and the present `run` and the usual ones.
    history: NDArray[Any]

    def plausible(self, span: tuple[int, int], location: Any) -> tuple[int, int]:
        """A model's tails are guesses, and a rare huge stake would chase them. So bids stop about where prices do."""
        axis, history, (low, high), has_floor = self.axis, self.history[0], span, not math.isnan(location.log_limit)
        if high > history.highest:
            usual = location.median + _DEARER * location.deviation
            usual = max(usual, location.log_limit + _MARKUP) if has_floor else usual
            # Without prices, the dearest loss is no proof that they stop there.
            beyond = max(high - _HUGE * abs(float(history.highest)), 0.0)
            known = history.highest + int(history.censored**4 * _INSURANCE * beyond)
            high = max(min(high, max(math.ceil(axis.price(usual)), known)), low)
        if axis.sign < 0 and not has_floor:
            low = min(max(low, math.floor(axis.price(location.median - _CHEAPER * location.deviation))), high)
        return low, high

    def need(self, features: int) -> float:
        """How much to explore, from 0 to 1. Features that vary already vary the bids, which explores at no cost."""
        return float(self.history[0].censored / (1 + (features / self.tuning.features) ** 2))

    def tilt(self, worth: float, features: int, draw: float) -> float:
        """The value to bid for. A `draw` of NaN leaves it as it is."""
        history, tuning = self.history[0], self.tuning
        if math.isnan(draw) or history.censored < 1 / _CENSORING_MEMORY:
            return worth
        spread = min(
            tuning.spread / math.sqrt(math.sqrt(min(history.outcomes + 1.0, tuning.memory))), tuning.most_spread
        )
        return worth * math.exp(self.need(features) * spread * (2 * draw - 1))

    def affords(self, surplus: float, best: float, draw: float) -> bool:
        """Whether to make a moved bid. The curve that calls it costly may be untested there, so some go regardless."""
        return surplus >= (1 - self.tuning.most_cost) * best or _fraction(draw * _DIGITS**2.5) < self.tuning.daring

    def probe(self, features: int, draw: float) -> int:
        """How many levels to move a bid by, which is nearly always 0."""
        history, tuning, chance = self.history[0], self.tuning, _fraction(draw * _DIGITS)
        dearer = tuning.probes_up * self.need(features)
        cheaper = tuning.probes * self.need(features) * history.outcomes / (history.outcomes + tuning.patience)
        if not chance < dearer + cheaper:
            return 0
        return (1 if chance < dearer else -1) * (1 + int(tuning.depth * _fraction(draw * _DIGITS**2) ** 2))

    def search(self, bid: int, span: tuple[int, int], draw: float) -> int:
        """`bid` or, in an unusually long run of wins or of losses, now and then a bid that could end the run."""
        history, tuning = self.history[0], self.tuning
        usual = history.usual_wins if history.run > 0 else history.usual_losses
        if (
            abs(history.run) < tuning.long_run * (usual + _LEAST_RUN)
            or not _fraction(draw * _DIGITS**3) < tuning.searches
        ):
            return bid
        # Wins are most often ended by a small step down, and losses may need nearly the whole value.
        log_bid, log_high = self.axis.log(bid), self.axis.log(span[1])
        log = log_bid - _DEEPEST * draw**3 if history.run > 0 else log_high - (log_high - log_bid) * draw**2
        return min(max(math.floor(self.axis.price(log)), span[0]), span[1])

    def count_run(self, side: int) -> None:
        """`side` is 1 for a win with no price, −1 for such a loss, and 0 for an outcome that had one."""
        history = self.history[0]
        # A long run counts as no more than twice the usual, or each search would put off the next.
        if history.run > 0 and side <= 0:
            history.usual_wins += min(history.run - history.usual_wins, history.usual_wins + _LEAST_RUN) / _RUN_MEMORY
        if history.run < 0 and side >= 0:
            history.usual_losses += (
                min(-history.run - history.usual_losses, history.usual_losses + _LEAST_RUN) / _RUN_MEMORY
            )
        history.run = side + history.run * (side * history.run > 0)

    def record(self, interval: Interval, bid: int, logged: bool) -> None:
        history = self.history[0]
        exact = not (interval.at_most == UNBOUNDED or (interval.above == -UNBOUNDED and interval.at_most >= bid))
        self.count_run(0 if exact or logged else -1 if interval.at_most == UNBOUNDED else 1)
        # Another bidder's censored outcomes say little about the bids that it never tried.
        history.outcomes += exact or not logged
        history.censored += ((not exact) - history.censored) / min(history.outcomes + 1, _CENSORING_MEMORY)
        history.censored *= history.censored > 1e-9  # or it would end as a subnormal number, which is slow
        if interval.above > -UNBOUNDED:
            headroom = 0 if exact else int(self.tuning.headroom * abs(interval.above))
            history.highest = max(history.highest, interval.above + 1 + headroom)

    def merge(self, others: Sequence[Self]) -> None:
        history, histories = self.history[0], [other.history[0] for other in others]
        history.censored = max(histories, key=lambda other: other.outcomes).censored
        history.outcomes += sum(other.outcomes - history.outcomes for other in histories)
        history.highest = max(other.highest for other in histories)


@_jit.inline
def _fraction(number: float) -> float:
    return float(number - np.floor(number))


def explorer(sign: int, tuning: Exploration) -> Explorer:
    history = _jit.record(whole="outcomes highest run", real="censored usual_wins usual_losses")
    history["censored"], history["highest"] = 1.0, -UNBOUNDED
    return Explorer(Axis(sign), tuning, history)
