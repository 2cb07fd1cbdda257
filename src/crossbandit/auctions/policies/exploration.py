"""Exploring where outcomes are censored, and the cap on bids. Ours, with no proof.

A bidder that always makes its best bid learns one point of each win curve. So it bids as if its margin were a little
wider or thinner. That bid is the best for a nearby value, so it costs only second-order surplus, and it still lands on
point masses. The spread shrinks as outcomes^(−1/4), which balances that cost against the error that it removes. A long
run of one outcome sets off a wider search. Both stop where every price is seen.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

from crossbandit import _jit
from crossbandit._jit.records import Record, Table, table
from crossbandit.auctions.formats import UNBOUNDED
from crossbandit.auctions.landscape.axis import Axis, Interval
from crossbandit.auctions.landscape.location import Estimate

_DIGITS = 4096  # a draw's later digits in this base serve as a second draw


class Exploration(NamedTuple):
    spread: float = 1.4  # the value is moved by up to twice the margin × spread × outcomes^(−1/4),
    most_spread: float = 0.25  # with that factor no more than this,
    memory: float = 30_000.0  # and outcomes count only up to this many, since markets drift
    censoring_memory: float = 1000.0  # outcomes over which the censored share is measured

    long_run: float = 7.0  # once a run of wins or of losses with no price is this many times as long as usual,
    searches: float = 0.25  # this share of bids tries to end it
    deepest: float = 0.5  # in logarithms: how far below a winning bid a search may go
    least_run: float = 5.0  # added to the usual length of a run
    run_memory: float = 30.0  # the runs over which that is measured

    headroom: float = 0.1  # how far beyond the dearest bid that has lost a price is taken to have been
    # Whatever prices have been seen, a bid may go this many deviations from the location's median, towards winning
    # and away from it, and this far above the floor in logarithms.
    dearer: float = 0.3
    cheaper: float = 2.0
    markup: float = 0.5
    huge: float = 50.0  # of a value's part beyond this many times the dearest price,
    insurance: float = 0.001  # this much may be risked


class History(Record):
    outcomes: int  # that exploring would add to
    logged: int  # the others, which are another bidder's censored outcomes
    censored: float  # the share of both
    highest: int  # that a price on the axis is known to have been
    lowest: float  # that a recent price has been beside the median, in logarithms: for a seller, the richest buyer
    run: int  # of wins with no price or, under 0, of such losses
    usual_wins: float  # in a run
    usual_losses: float


@_jit.state
class Explorer(NamedTuple):
    axis: Axis
    tuning: Exploration
    history: Table[History]

    def plausible(self, span: tuple[int, int], location: Estimate) -> tuple[int, int]:
        """A model's tails are guesses, and a rare huge stake would chase them. So bids stop about where prices do."""
        axis, tuning = self.axis, self.tuning
        low, high = span
        highest = self.history[0].highest
        has_floor = not math.isnan(location.log_limit)
        if high > highest:
            # In a run of losses the median runs away, since nothing shows where prices stop.
            is_adrift = self.history[0].run < -tuning.run_memory
            usual = axis.log(highest) if is_adrift else location.median + tuning.dearer * location.deviation
            usual = max(usual, location.log_limit + tuning.markup) if has_floor else usual
            # Without prices, the dearest loss is no proof that they stop there.
            beyond = max(high - tuning.huge * abs(float(highest)), 0.0)
            insured = highest + int(self.history[0].censored ** 4 * tuning.insurance * beyond)
            high = max(min(high, max(math.ceil(axis.price(usual)), insured)), low)
        if axis.sign < 0 and not has_floor:
            furthest = min(-tuning.cheaper * location.deviation, self.history[0].lowest)
            low = min(max(low, math.floor(axis.price(location.median + furthest))), high)
        return low, high

    def tilt(self, worth: float, margin: float, draw: float) -> float:
        """The value on the axis to bid for. A `draw` of NaN leaves it as it is."""
        history, tuning = self.history[0], self.tuning
        if math.isnan(draw) or history.censored < 1 / tuning.censoring_memory:
            return worth
        age = min(history.outcomes + 1.0, tuning.memory)
        spread = min(tuning.spread / math.sqrt(math.sqrt(age)), tuning.most_spread)
        return worth + 2 * margin * history.censored * spread * (2 * draw - 1)

    def search(self, bid: int, span: tuple[int, int], draw: float) -> int:
        """`bid` or, in an unusually long run of wins or of losses, now and then a bid that could end the run."""
        history, tuning = self.history[0], self.tuning
        usual = history.usual_wins if history.run > 0 else history.usual_losses
        is_long = abs(history.run) >= tuning.long_run * (usual + tuning.least_run)
        if not (is_long and draw * _DIGITS % 1 < tuning.searches):
            return bid
        # Wins are most often ended by a small step down, and losses may need nearly the whole value.
        log_bid, log_high = self.axis.log(bid), self.axis.log(span[1])
        log = log_bid - tuning.deepest * draw**3 if history.run > 0 else log_high - (log_high - log_bid) * draw**2
        return min(max(math.floor(self.axis.price(log)), span[0]), span[1])

    def count_run(self, side: int) -> None:
        """`side` is 1 for a win with no price, −1 for such a loss, and 0 for an outcome that had one."""
        history = self.history[0]
        if history.run > 0 and side <= 0:
            history.usual_wins = self.usual_after(history.usual_wins, history.run)
        if history.run < 0 and side >= 0:
            history.usual_losses = self.usual_after(history.usual_losses, -history.run)
        history.run = side + history.run * (side * history.run > 0)

    def usual_after(self, usual: float, run: int) -> float:
        """A long run counts as no more than twice the usual, or each search would put off the next."""
        return usual + min(run - usual, usual + self.tuning.least_run) / self.tuning.run_memory

    def record(self, interval: Interval, bid: int, logged: bool, median: float) -> None:
        history = self.history[0]
        exact = not (interval.at_most == UNBOUNDED or (interval.above == -UNBOUNDED and interval.at_most >= bid))
        self.count_run(0 if exact or logged else -1 if interval.at_most == UNBOUNDED else 1)
        # Another bidder's censored outcomes say little about the bids that it never tried.
        history.outcomes += exact or not logged
        history.logged += logged and not exact
        count = history.outcomes + history.logged
        history.censored += ((not exact) - history.censored) / min(count + 1, self.tuning.censoring_memory)
        history.censored *= history.censored > 1e-9  # or it would end as a subnormal number, which is slow
        if exact and self.axis.sign < 0:
            faded = min(history.lowest * (1 - 1 / self.tuning.memory), -1e-9)
            history.lowest = min(faded, self.axis.log(interval.at_most) - median)
        if interval.above > -UNBOUNDED:
            headroom = 0 if exact else int(self.tuning.headroom * abs(interval.above))
            history.highest = max(history.highest, interval.above + 1 + headroom)

    def merge(self, others: Sequence[Self]) -> None:
        history, histories = self.history[0], [other.history[0] for other in others]
        history.censored = max(histories, key=lambda other: other.outcomes).censored
        history.outcomes += sum(other.outcomes - history.outcomes for other in histories)
        history.highest = max(other.highest for other in histories)
        history.lowest = min(other.lowest for other in histories)


def explorer(sign: int, tuning: Exploration) -> Explorer:
    history = table(History)
    history["censored"], history["highest"] = 1.0, -UNBOUNDED
    return Explorer(Axis(sign), tuning, history)
