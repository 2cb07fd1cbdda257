"""Fitting a log, and saying on the way whether its owner should switch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from crossbandit.auctions.bidder import Bidder
from crossbandit.auctions.offline.bounds import tie_rule
from crossbandit.auctions.offline.diagnostics import Portrait, Sample
from crossbandit.auctions.offline.evaluate import Backtest, Calibration, GainBounds
from crossbandit.auctions.offline.fit import pupil, teach
from crossbandit.auctions.offline.logs import Counts, OwnLog
from crossbandit.auctions.offline.suggesting import Frozen
from crossbandit.checks import is_number
from crossbandit.errors import InputError
from crossbandit.tables import Source


@dataclass(frozen=True)
class Assessment:
    bidder: Bidder  # fitted on the whole log, as by `fit`
    counts: Counts
    gain: GainBounds  # these two are of the model as it was before the later rows
    calibration: list[Calibration]
    portraits: list[Portrait] = field(repr=False)


def assess(
    log: Source,
    tick: float = 0.01,
    *,
    later: float = 0.25,
    seed: int = 0,
    progress: Callable[[int, int | None], None] = lambda done, total: None,
    **options: Any,
) -> Assessment:
    """`fit`, whose `options` it takes, with a test of the model on the last fraction `later` of the rows.

    >>> log = {"value": [20] * 1000, "bid": [15] * 1000, "won": [True] * 1000, "min_to_win": [7] * 1000}
    >>> gain = assess(log, tick=1).gain
    >>> gain.verdict, gain.logged, gain.low, gain.high
    ('switch', 5.0, 8.0, 8.0)
    """
    if not (is_number(later) and 0 < later < 1):
        raise InputError(f"later must be a fraction above 0 and under 1, not {later!r}")
    own = OwnLog(log, tick, **options)
    bidder = pupil(own, seed)
    for done in own.survey():  # to place the split, and to refuse a bad row before any long work
        progress(done, None)
    counts = own.counts
    total = counts.rows - counts.contradictory
    earlier = total - max(round(later * total), 1)

    sample, backtest, done = Sample(total), None, 0
    for rows in own:
        cut = max(earlier - done, 0)
        if cut:
            teach(bidder, rows[:cut])
        if cut < len(rows):
            if backtest is None:
                backtest = Backtest(Frozen(bidder), total - earlier, tie_rule(counts, bidder.stats().ties_lose))
            backtest.add(rows[cut:])
            teach(bidder, rows[cut:])
        sample.add(rows)
        done += len(rows)
        progress(done, total)
    if backtest is None:
        raise InputError("the log grew shorter while it was being read")
    gain = backtest.gain()
    return Assessment(bidder, own.counts, gain, backtest.calibration(), sample.portraits(Frozen(bidder), gain.ties))
