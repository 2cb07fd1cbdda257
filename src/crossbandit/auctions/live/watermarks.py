"""How far each exchange's notices have come, and what a stretch with none of them means. Ours, with no proof.

An exchange has a stream of wins and a stream of bills. A `position` counts the exchange's bids. A notice's *lateness*
is how many bids it lies behind the newest bid with such a notice. The *watermark* is that newest bid, less the lateness
that nearly all notices keep within. It reads no clock, so when notices stall, it stalls too.

A *gap* is a run of bids with no such notice. It is an *outage* if many notices were due in it, by the rates both before
and after it. Judging by both sides tells an outage from a rise in prices.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit._jit.records import Record, Table, table
from crossbandit.auctions.arrays import Floats
from crossbandit.auctions.live.pending import NO_SERIAL, NOTHING, WON

WINS, BILLS = range(2)
# The evidence that a bid will get no notice. The first levels are reached on the way to the watermark: at level 1 some
# notice has come since the bid was made, and at each next one, half as many notices are still to come.
UNDECIDED, LEVELS = 0, 4
PASSED, OUTAGE = LEVELS + 1, LEVELS + 2
DEARER = OUTAGE + 1  # of a gap: it is long because prices rose

LATE_SHARE = 0.05  # of notices come behind the watermark. Missing these scales the win curve, and moves no bid
SILENT_SHARE = 3 * LATE_SHARE  # with more of its notices missing, an exchange does not send them as a rule
MOST_DUE = 15  # a gap in which this many notices were due has a chance of 1 in 3 million
WITNESSES = 4  # with this many notices in half of a gap's length after it, prices have not risen
LONG_MEMORY = 1000  # notices: enough to measure a share to about a point
SHORT_MEMORY = 20  # notices: the fewest among which a late one is expected
_SPACING_MEMORY = 3 * SHORT_MEMORY  # gaps
LEAST_WAIT = 10.0  # seconds: a burst of bids is no outage
_DELAYS_WAITED = 3.0  # and nor is the pause between deliveries, which is twice the mean delay

_LATENESS, _IN_FLIGHT = range(2)  # the two histograms of a stream
_BUCKETS = 128  # four for each doubling


class Stream(Record):
    received: int
    bids: int  # that the exchange had had when the last notice came
    newest: int  # the position of the newest bid with a notice, or -1
    in_flight: int  # the median number of bids that are made before a bid's notice comes
    delay: float  # the mean of that in seconds
    recently_late: float  # the share of the last few notices that came behind the watermark
    recently_expired: float  # and that came after their bids had expired
    backlog: int  # by how many its notices have outrun `newest`, which cannot go on for long
    widest: int  # the last bucket in use

    # The cursor goes over the exchange's bids in order.
    cursor: int  # the serial of its next bid, or NO_SERIAL
    position: int  # that bid's
    last_noticed: int  # the position of the last bid with a notice that it went over, or -1
    predicted_wins: float  # of all the bids that it has gone over
    predicted_at_gap: float  # that sum at the last one with a notice
    gap_verdict: int  # on the gap that it is in
    judge_after: int  # while that is UNDECIDED, the position that the watermark must pass for another try
    suspected_at: int  # the exchange's count of bids when the cursor last came to an implausible gap
    edge: int  # up to this position, bids may have lost their earliest notices to the last outage
    gaps: int  # the number measured
    spacing: float  # their mean length, which is the bids for each notice
    missing_share: float  # of the notices that it looked for: loss notices in the stream of wins, or bills
    recently_missing: float  # the same with a short memory, for loss notices alone, and in outages too
    shortfall: float  # the wins that were due lately, less twice those that came


@_jit.inline
def knows_rate(stream: Stream) -> bool:
    return stream.gaps >= _SPACING_MEMORY


@_jit.inline
def longest_pause(stream: Stream) -> float:
    """The seconds for which it is no surprise to get no notice."""
    return LEAST_WAIT + _DELAYS_WAITED * stream.delay


@_jit.inline
def is_stray(stream: Stream, strays: int, next_gap: int) -> bool:
    """Whether a notice only interrupted a gap, after `strays` others. Any more would be a low rate of wins."""
    return knows_rate(stream) and strays < WITNESSES and next_gap > MOST_DUE * stream.spacing


@_jit.inline
def verdict_after(gap: int, bids: int, notices: int) -> int:
    """What an implausible gap was, given the `notices` that came for the first `bids` after it."""
    if 2 * bids > gap:
        return DEARER
    return OUTAGE if notices >= WITNESSES else UNDECIDED


@_jit.inline
def _bucket(distance: int) -> int:
    if distance < 4:
        return max(distance, 0)
    # A float's exponent and the two bits after it are its logarithm in quarters, at a tenth of the cost.
    return min(int(np.float64(distance).view(np.int64) >> 50) - 4 * 1024, _BUCKETS - 1)


@_jit.inline
def _longest_in(bucket: int) -> int:
    return bucket if bucket < 4 else ((5 + bucket % 4) << (bucket // 4 - 1)) - 1


@_jit.state
class Watermarks(NamedTuple):
    streams: Table[Stream]  # for each exchange and kind of notice
    histograms: Floats  # for each of those, fading counts of lateness and of bids in flight
    lags: NDArray[np.int64]  # for each of those and each level up to PASSED, how far it is behind the newest notice
    reached: NDArray[np.int64]  # likewise for the levels before PASSED, the serial of the last bid that was given it

    def reach(self, exchange: int, kind: int, level: int) -> int:
        """The bids before this position have evidence of this level."""
        stream = self.streams[exchange, kind]
        return stream.bids if level == 1 else int(stream.newest - self.lags[exchange, kind, level])

    def knows_lateness(self, exchange: int, kind: int) -> bool:
        """The first notices are the quickest ones, so a few will do only if bidding has lasted for several delays."""
        stream = self.streams[exchange, kind]
        has_lasted = stream.received >= WITNESSES and stream.newest > WITNESSES * stream.in_flight
        return has_lasted or stream.received >= SHORT_MEMORY

    def watermark(self, exchange: int, kind: int) -> int:
        """It waits while lateness is not known: at first, when notices turn late, and until a backlog has ended."""
        stream = self.streams[exchange, kind]
        is_disordered = stream.recently_late > 2 * LATE_SHARE or stream.backlog > SHORT_MEMORY
        if is_disordered or not self.knows_lateness(exchange, kind):
            return 0
        return self.reach(exchange, kind, PASSED)

    def is_timely(self, exchange: int, kind: int) -> bool:
        """Whether notices come before their bids expire, as they do not while a backlog is being delivered."""
        return self.streams[exchange, kind].recently_expired <= 2 * LATE_SHARE

    def is_silent(self, exchange: int, kind: int) -> bool:
        """Whether losses go unreported or, for bills, whether many wins are never charged for."""
        return self.streams[exchange, kind].missing_share > SILENT_SHARE

    def lacks_losses(self, exchange: int) -> bool:
        """Whether far more losses than usual have gone unreported lately."""
        stream = self.streams[exchange, WINS]
        return stream.recently_missing > SILENT_SHARE + 2 * stream.missing_share

    def is_plausible(self, exchange: int, kind: int, gap: int, predicted_wins: float) -> bool:
        """Whether `gap` bids could have had no notice by chance, going by the recent rate or else by the model.

        Real traffic has runs of auctions that are not worth winning, which the rate alone would take for outages.
        """
        return gap <= MOST_DUE * self.streams[exchange, kind].spacing or predicted_wins <= MOST_DUE

    def may_be_quiet(self, exchange: int, kind: int, gap: int, predicted_wins: float) -> bool:
        """The same of a gap that has not ended, allowing for a rate that rests on few notices.

        After k notices in n bids, `gap` more have none with a chance of (n / (n + gap))^k.
        """
        stream = self.streams[exchange, kind]
        is_rough = stream.received > 0 and not knows_rate(stream)
        if is_rough and stream.received * math.log1p(gap / (stream.newest + 1)) <= MOST_DUE:
            return True
        return self.is_plausible(exchange, kind, gap, predicted_wins)

    def receive(self, exchange: int, kind: int, position: int, bids: int, seconds: float, wait: float) -> None:
        """Count a notice for the bid at `position`, made `seconds` ago, of `bids`. A bid expires after `wait`."""
        stream = self.streams[exchange, kind]
        self.measure_lateness(exchange, kind, position)
        self.tally(exchange, kind, _IN_FLIGHT, bids - position)
        stream.received += 1
        stream.bids = bids
        stream.backlog = max(stream.backlog + 1 - max(position - stream.newest, 0), 0)
        stream.newest = max(stream.newest, position)
        stream.recently_expired = faded(stream.recently_expired, seconds >= wait, SHORT_MEMORY)
        stream.delay += (min(seconds, wait) - stream.delay) / min(stream.received, LONG_MEMORY)
        if stream.received < SHORT_MEMORY or not stream.received % SHORT_MEMORY:
            self.refresh(exchange, kind)

    def measure_lateness(self, exchange: int, kind: int, position: int) -> None:
        stream = self.streams[exchange, kind]
        is_late = position < self.reach(exchange, kind, PASSED)
        stream.recently_late = faded(stream.recently_late, is_late, SHORT_MEMORY)
        self.tally(exchange, kind, _LATENESS, stream.newest - position)

    def tally(self, exchange: int, kind: int, histogram: int, distance: int) -> None:
        stream = self.streams[exchange, kind]
        self.histograms[exchange, kind, histogram, _bucket(distance)] += 1
        stream.widest = max(stream.widest, _bucket(distance))

    @_jit.outline
    def refresh(self, exchange: int, kind: int) -> None:
        stream = self.streams[exchange, kind]
        for level in range(2, PASSED + 1):
            share = LATE_SHARE if level == PASSED else 0.5 ** (level - 1)
            self.lags[exchange, kind, level] = self.exceeded_by(exchange, kind, _LATENESS, share)
        stream.in_flight = self.exceeded_by(exchange, kind, _IN_FLIGHT, 0.5)
        for histogram in (_LATENESS, _IN_FLIGHT):
            for bucket in range(stream.widest + 1):
                count = self.histograms[exchange, kind, histogram, bucket]
                self.histograms[exchange, kind, histogram, bucket] = faded(count, False, LONG_MEMORY // SHORT_MEMORY)

    @_jit.outline
    def exceeded_by(self, exchange: int, kind: int, histogram: int, share: float) -> int:
        """The distance that no more than `share` of notices exceed."""
        bucket = self.streams[exchange, kind].widest
        allowed = 0.0
        for index in range(bucket + 1):
            allowed += share * self.histograms[exchange, kind, histogram, index]
        while bucket > 0 and self.histograms[exchange, kind, histogram, bucket] <= allowed:
            allowed -= self.histograms[exchange, kind, histogram, bucket]
            bucket -= 1
        return _longest_in(bucket)

    def end_gap(self, exchange: int, kind: int, position: int) -> None:
        """The cursor has come to a bid with a notice."""
        stream = self.streams[exchange, kind]
        if stream.gap_verdict != OUTAGE:
            stream.gaps += 1
            stream.spacing += (position - stream.last_noticed - stream.spacing) / min(stream.gaps + 1, _SPACING_MEMORY)
        stream.last_noticed = position
        stream.predicted_at_gap = stream.predicted_wins
        stream.gap_verdict = UNDECIDED
        stream.judge_after = 0

    def count_outcome(self, exchange: int, heard: int) -> None:
        """The cursor of wins has gone over a bid."""
        stream = self.streams[exchange, WINS]
        stream.shortfall = min(max(stream.shortfall + 1 / stream.spacing - 2 * (heard == WON), 0.0), MOST_DUE)
        if heard != WON:
            stream.recently_missing = faded(stream.recently_missing, heard == NOTHING, SHORT_MEMORY)

    def count_missing(self, exchange: int, kind: int, is_missing: bool) -> None:
        stream = self.streams[exchange, kind]
        memory = min(SHORT_MEMORY + stream.position, LONG_MEMORY)
        stream.missing_share = faded(stream.missing_share, is_missing, memory)


@_jit.inline
def faded(share: float, happened: bool, memory: int) -> float:
    """A recent share, after one more trial. It ends at 0, and not as a subnormal number, which is slow."""
    share += (happened - share) / memory
    return share if share > 1e-9 else 0.0


def watermarks(exchanges: int) -> Watermarks:
    streams = table(Stream, (exchanges, 2))
    streams["newest"] = streams["last_noticed"] = -1
    streams["cursor"] = NO_SERIAL
    streams["spacing"] = 3.0  # until it is measured
    levels = (exchanges, 2, PASSED + 1)
    return Watermarks(
        streams, np.zeros((exchanges, 2, 2, _BUCKETS)), np.zeros(levels, np.int64), np.full(levels, -1, np.int64)
    )
