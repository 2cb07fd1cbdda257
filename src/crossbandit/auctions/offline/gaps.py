"""The live bidder's watermark and outages, for one exchange of a log whose notices have all been read."""

from typing import NamedTuple

import numpy as np

from crossbandit import _jit
from crossbandit.auctions.arrays import Floats, Mask, Whole
from crossbandit.auctions.live.watermarks import (
    LONG_MEMORY,
    OUTAGE,
    PASSED,
    UNDECIDED,
    WINS,
    WITNESSES,
    Watermarks,
    is_stray,
    verdict_after,
    watermarks,
)

_LAST_WINS = 10 * LONG_MEMORY  # earlier ones have faded from the measure of lateness


class Gaps(NamedTuple):
    """Positions count the exchange's bids. Gap i ends at win i, and the last one has no end."""

    wins: Whole
    watermark: int
    is_outage: Mask  # for each gap
    is_last_plausible: bool

    def in_outage(self, positions: Whole) -> Mask:
        return np.asarray(self.is_outage[np.searchsorted(self.wins, positions)])


def gaps_of(wins: Whole, heard: Floats | None, losses: Whole, bids: int) -> Gaps:
    """For each win among this many `bids`: its position, the time of its notice, and the losses reported before it."""
    arrivals = wins if heard is None else wins[np.argsort(heard, kind="stable")]
    is_outage = np.zeros(len(wins) + 1, np.bool_)
    watermark, is_last_plausible = _judge(watermarks(1), wins, arrivals[-_LAST_WINS:].copy(), bids, is_outage)
    is_outage[:-1] &= np.diff(wins, prepend=-1) > np.diff(losses, prepend=0) + 1  # a gap of reported losses is none
    return Gaps(wins, watermark, is_outage, is_last_plausible)


@_jit.kernel
def _judge(marks: Watermarks, wins: Whole, arrivals: Whole, bids: int, is_outage: Mask) -> tuple[int, bool]:
    stream = marks.streams[0, WINS]
    for position in arrivals:
        marks.receive(0, WINS, position, bids, 0.0, 1.0)
    for index in range(len(wins)):
        gap = wins[index] - stream.last_noticed
        if not marks.is_plausible(0, WINS, gap, float(gap)):
            end = index
            while end + 1 < len(wins) and is_stray(stream, end - index, wins[end + 1] - wins[end]):
                gap = max(gap, wins[end + 1] - wins[end])
                end += 1
            witnesses = min(WITNESSES, len(wins) - 1 - end)
            last = wins[end + WITNESSES] if witnesses == WITNESSES else bids - 1
            verdict = verdict_after(gap, last - wins[end], witnesses)
            is_outage[index] = verdict in (OUTAGE, UNDECIDED)
            stream.gap_verdict = OUTAGE if is_outage[index] else verdict
        marks.end_gap(0, WINS, wins[index])
    return marks.reach(0, WINS, PASSED), marks.is_plausible(0, WINS, bids - stream.last_noticed, float(bids))
