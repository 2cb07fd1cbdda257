"""Warm-starting a bidder from a log of bids that something else made."""

import logging
from collections.abc import Sequence
from typing import Any, cast

from crossbandit.auctions.bidder import Bidder
from crossbandit.auctions.formats import NAMES, Format
from crossbandit.auctions.offline import rows as engine
from crossbandit.auctions.offline import soundness
from crossbandit.auctions.offline.logs import OwnLog
from crossbandit.auctions.offline.outcomes import Outcomes, Sample
from crossbandit.auctions.ticks import Tick
from crossbandit.tables import Source

_EARLIEST_DATE = 1e8  # Unix seconds, in 1973. Smaller times count from some start, and tell no time of day


def fit(log: Source, tick: float = 0.01, *, seed: int = 0, trust: Sequence[str] = (), **options: Any) -> Bidder:
    """A bidder that has learned every outcome in a log of your own bids. `assess` also says whether to switch to it.

    Parameters
    ----------
    log : a file, folder or glob, a list of those, a pandas, Polars or Arrow table, or a dict of columns
    tick : the step between bids
    seed : the bidder's seed
    trust : the names of checks to overrule, or "all". A log that fails any other raises `InputError`
    auction : "first-price", "second-price", or "procurement", where the lowest bid wins
    value, bid, won : the names of those columns
    min_to_win, floor, ceiling, time, exchange, propensity : the names of optional columns. Each is found by itself if
        it has that name, and "none" ignores it
    segments : columns of segments, from coarse to fine
    features : columns that describe the request, in any order
    won_if, lost_if : the words in the column `won` that mean a win, and those that mean a loss
    zero : "unknown" or "price": what a minimum of 0 means
    wins, losses, id : tables of notices, and the column that joins them to the bids in `log`
    silence, expire_after : what a bid with no notice means, as for `Bidder`
    columns, encoding, decimal : names for a file with no header, its encoding, and its decimal mark
    time_format : a `strptime` format, for times that are not in ISO 8601 or Unix form
    skip_contradictions : whether to leave out rows that contradict themselves, and not stop

    Examples
    --------
    >>> log = {"value": [9, 9, 12], "bid": [4, 6, 5], "won": [False, True, True], "site": ["a", "b", "a"]}
    >>> fit(log, tick=1, features=["site"]).lessons
    3
    """
    own = OwnLog(log, tick, **options)
    fitter = Fitter(own, seed, trust)
    for rows in own.in_order():
        fitter.learn(rows)
    if left_out := own.counts.left_out():
        logging.getLogger("crossbandit").warning(left_out)
    return fitter.checked()


class Fitter:
    """Gives a new bidder the rows of a log, through the same code as `observe`, and samples them for the checks."""

    def __init__(self, log: OwnLog, seed: int, trust: Sequence[str]) -> None:
        soundness.check_names(trust)
        self._log, self._trust, self._sample = log, trust, Sample[Outcomes](soundness.SAMPLED)
        self.bidder = bidder = new_bidder(log.tick, log.auction, seed)
        bidder.segment_columns, bidder.feature_columns = log.requests.segments, log.requests.features
        bidder.exchange_column = log.requests.exchange

    def learn(self, rows: Outcomes) -> None:
        self._sample.add(rows)
        if rows.times is not None and len(rows) and rows.times[0] >= _EARLIEST_DATE:
            engine.learn_traffic(self.bidder, rows.times)
        learn(self.bidder, rows)

    def checked(self) -> Bidder:
        """The bidder, if the log can support it."""
        soundness.check(self._log, self._sample.rows(), self._trust)
        return self.bidder


def new_bidder(tick: Tick, auction: Format, seed: int = 0) -> Bidder:
    return Bidder(tick.money(1), auction=cast(Any, NAMES[auction.code]), seed=seed)


def learn(bidder: Bidder, rows: Outcomes) -> None:
    """Learn from the rows that won or lost."""
    if not (known := rows.won | rows.lost).all():
        rows = rows[known]
    exchanges = rows.exchange_numbers(bidder.exchange_numbers)
    engine.learn(bidder, rows.values, rows.floors, rows.keys, rows.whole_bids(), rows.won, rows.minimums, exchanges)
