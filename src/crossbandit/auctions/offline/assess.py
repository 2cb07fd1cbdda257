"""Fitting a log, and saying on the way whether its owner should switch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from crossbandit.auctions.bidder import Bidder
from crossbandit.auctions.offline.bounds import tie_rule
from crossbandit.auctions.offline.evaluate import Backtest, Calibration, GainBounds
from crossbandit.auctions.offline.explain import Explanation, explain
from crossbandit.auctions.offline.fit import Fitter
from crossbandit.auctions.offline.logs import OwnLog
from crossbandit.auctions.offline.notices import Matches
from crossbandit.auctions.offline.outcomes import Counts, Outcomes, Sample
from crossbandit.auctions.offline.suggesting import Frozen
from crossbandit.checks import is_number, whole_number
from crossbandit.errors import InputError
from crossbandit.tables import Source

_JUDGED = 100_000  # enough to place most gains to within 1% of surplus
_JUDGED_BY_PROPENSITY = 1_000_000  # few of these come near a suggested bid


@dataclass(frozen=True)
class Assessment:
    """What `assess` found. All but `bidder`, `counts` and `matches` is about the model before the later rows."""

    bidder: Bidder  # fitted on the whole log, as by `fit`
    counts: Counts
    matches: Matches | None  # of notices to bids, if they came apart
    later: int  # rows, of which `gain.auctions` were judged
    gain: GainBounds
    calibration: list[Calibration]
    backtest: Backtest = field(repr=False)
    log: OwnLog = field(repr=False)

    def explain(self) -> Explanation:
        """Which features carry the gain, and the landscape for their busiest values. This reads the log again."""
        return explain(self.backtest, self.log.requests, self.log.table)


def assess(
    log: Source,
    tick: float = 0.01,
    *,
    later: float = 0.25,
    judge: int | None = None,
    seed: int = 0,
    trust: Sequence[str] = (),
    progress: Callable[[int, int | None], None] = lambda done, total: None,
    **options: Any,
) -> Assessment:
    """`fit`, with a test of the model on the last rows of the log, before it has learned them.

    Parameters
    ----------
    later : the fraction of the rows, at the end, that make the test
    judge : the most of those to use, drawn at random; by default 100,000, or a million if there are propensities
    progress : called with the rows done so far, and the total once that is known
    log, tick, seed, trust, options : as for `fit`

    Examples
    --------
    >>> log = {"value": [20] * 1000, "bid": [15] * 1000, "won": [True] * 1000, "min_to_win": [7] * 1000}
    >>> gain = assess(log, tick=1).gain
    >>> gain.verdict, gain.logged, gain.low, gain.high
    ('switch', 5.0, 8.0, 8.0)
    """
    if not (is_number(later) and 0 < later < 1):
        raise InputError(f"later must be a fraction above 0 and under 1, not {later!r}")
    own = OwnLog(log, tick, **options)
    fitter, usual = Fitter(own, seed, trust), _JUDGED_BY_PROPENSITY if own.propensity else _JUDGED
    sample = Sample[Outcomes](usual if judge is None else whole_number("judge", judge, most=10**9))
    ordered = own.in_order(lambda done: progress(done, None))
    earlier = ordered.rows - max(round(later * ordered.rows), 1)

    frozen, done, eligible = None, 0, 0
    for rows in ordered:
        if cut := max(earlier - done, 0):
            fitter.learn(rows[:cut])
        if cut < len(rows):
            frozen = frozen or Frozen(fitter.bidder)
            sample.add(judged := rows[cut:].of_own_format())
            fitter.learn(rows[cut:])
            eligible += len(judged)
        progress(done := done + len(rows), ordered.rows)
    if frozen is None:
        raise InputError("the log grew shorter while it was being read")
    bidder = fitter.checked()
    if not eligible:
        raise InputError("the column 'auction' puts all the later rows in another format: name that with --auction")
    backtest = Backtest(frozen, sample.rows(), tie_rule(own.counts, frozen.bidder.stats().ties_lose))
    return Assessment(bidder, own.counts, own.matches, eligible, backtest.gain(), backtest.calibration(), backtest, own)
