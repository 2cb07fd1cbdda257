"""Joining bids to the notices of wins and losses that an exchange delivers in separate files."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crossbandit.auctions.arrays import Floats, Mask
from crossbandit.auctions.live.exchanges import LATE_SHARE, is_silent
from crossbandit.auctions.logs import Requests, money_in, optional_column
from crossbandit.auctions.offline.outcomes import Sample
from crossbandit.auctions.ordering import Database, Rows, database, stored
from crossbandit.checks import positive
from crossbandit.errors import InputError
from crossbandit.tables import Column, Table
from crossbandit.tables.arrays import from_numpy

_WON, _LOST, _UNHEARD = 1, 0, -1
_WINS_TIMED = 100_000  # enough to place a high quantile of their delays, for each of several exchanges
_UNTIMED_WAIT = 0.05  # of the log's length: how late wins are taken to come, if the notices have no times
_CLOCK_SKEW = 5.0  # seconds by which a notice may seem to come before its bid

# As in the live bidder, a win overrides a loss, and a repeat can only add a minimum that was lacking.
_LAST_WORDS = """
    CREATE TABLE notices AS
    SELECT hash(id) AS id, max(result) AS result, count(*) AS copies,
        CASE max(result) WHEN 1 THEN max(minimum) FILTER (result = 1) ELSE min(minimum) END AS minimum,
        CASE max(result) WHEN 1 THEN min(heard) FILTER (result = 1) ELSE min(heard) END AS heard
    FROM notice_rows GROUP BY 1
"""
_REPEATS = "SELECT count(*) - count(DISTINCT id) FROM bids"
_ONCE_EACH = """
    CREATE OR REPLACE TABLE bids AS SELECT * EXCLUDE (positions), min(positions) AS positions FROM bids GROUP BY ALL
"""
_JOIN = """
    SELECT bids.* EXCLUDE (id), coalesce(result, -1) AS results,
        coalesce(minimum, 'NaN') AS minimums, coalesce(heard, 'NaN') AS heard
    FROM bids LEFT JOIN notices USING (id) ORDER BY
"""


@dataclass(frozen=True)
class Logged(Rows):
    """Rows as the log gives them, with money in the log's unit."""

    values: Floats
    floors: Floats
    bids: Floats
    results: NDArray[np.int8]  # 1 for a win, 0 for a loss, and -1 for neither
    minimums: Floats
    propensities: Floats | None
    other_format: Mask | None
    heard: Floats | None = None  # when a notice came


@dataclass
class Matches:
    """What became of the bids and their notices. Each bid is under one of the five names that follow `bids`."""

    bids: int = 0
    wins: int = 0
    losses: int = 0
    silent_losses: int = 0
    unknown: int = 0
    too_recent: int = 0
    repeated_bids: int = 0
    repeated_notices: int = 0
    without_bid: int = 0  # ids that have a notice


class Notices:
    """`tables` holds the wins, then the losses or None. A bid with no notice follows the live bidder's rule."""

    def __init__(
        self,
        tables: Sequence[Table | None],
        id: str,
        minimum: str | None,
        requests: Requests,
        zero: str | None,
        silence: str,
        expire_after: float,
    ) -> None:
        if silence not in ("loss", "unknown"):
            raise InputError(f"silence must be 'loss' or 'unknown', not {silence!r}")
        self._tables = {result: table for result, table in zip((_WON, _LOST), tables, strict=True) if table}
        if minimum not in (None, "none") and not any(table.has(str(minimum)) for table in self._tables.values()):
            raise InputError(f"the notices have no column {minimum!r}")
        self._id, self._minimum, self._requests, self._zero = id, minimum or "min_to_win", requests, zero
        self._silence, self._expire_after = silence, positive("expire_after", expire_after)
        self.matches, self._last_notice = Matches(), -np.inf
        self._joined: Iterable[Logged] = []

    def join(self, bids: Iterator[tuple[pa.Array, Logged]]) -> None:
        """Give each bid, which comes with its id, the last word of its notices, and put the bids in order."""
        if (first := next(bids, None)) is None:
            raise InputError("the log has no bids")
        like = replace(first[1][np.arange(0)], heard=np.zeros(0))
        with database() as db:
            db.stream("notice_rows", self._notice_rows())
            db.run(_LAST_WORDS)
            ids, copies = db.run("SELECT count(*), coalesce(sum(copies), 0) FROM notices")[0]
            self._load(db, chain([first], bids))
            order = "positions" if like.times is None else "times, hash(positions)"
            self._joined = stored(map(like.with_columns, db.batches(_JOIN + order)))
        matched = self._survey()
        self.matches.repeated_notices, self.matches.without_bid = copies - ids, ids - matched
        if not matched:
            raise InputError(
                f"no notice has the {self._id!r} of any bid: the ids differ in form, or the files in dates"
            )

    def settled(self) -> Iterator[Logged]:
        """The bids with their results, less those so recent that their notices may still be on the way."""
        kinds: Counter[str] = Counter()
        for rows in self._joined:
            unheard, ages = (rows.results == _UNHEARD) & ~np.isnan(rows.bids), self._end - self._clock(rows)
            exchanges = np.searchsorted(self._exchanges, 0 if rows.exchanges is None else rows.exchanges)
            silent, recent = self._silent[exchanges], ages < self._waits[exchanges]
            # Where losses are silent, recent wins must go too, or the log would end with nothing but wins.
            dropped = recent & (unheard | silent)
            lost = (
                unheard & (silent | (ages >= self._expire_after * (rows.times is not None))) & (self._silence == "loss")
            )
            counted = {"wins": rows.results == _WON, "losses": rows.results == _LOST, "silent_losses": lost}
            for name, mask in (counted | {"unknown": (rows.results == _UNHEARD) & ~lost}).items():
                kinds[name] += int(np.count_nonzero(mask & ~dropped))
            kinds.update(bids=len(rows), too_recent=int(dropped.sum()))
            rows = replace(rows, results=np.where(lost, np.int8(_LOST), rows.results))
            yield rows[~dropped] if dropped.any() else rows
        self.matches = replace(self.matches, **kinds)

    def _notice_rows(self) -> Iterator[dict[str, pa.Array]]:
        def columns(ids: pa.Array, result: int, minimums: Floats, heard: Floats) -> dict[str, pa.Array]:
            results = from_numpy(np.full(len(ids), result, np.int8))
            return {"id": ids, "result": results, "minimum": from_numpy(minimums), "heard": from_numpy(heard)}

        yield columns(pa.nulls(0, pa.string()), _WON, np.zeros(0), np.zeros(0))  # the files may have no rows
        for result, table in self._tables.items():
            time = self._requests.time and optional_column(table, None, self._requests.time, "time", "timestamp")
            minimum = optional_column(table, None, self._minimum)
            wanted = [Column(self._id, "id"), *([Column(time, "time")] if time else [])]
            for batch in table.batches([*wanted, *([Column(minimum, may_be_empty=True)] if minimum else [])]):
                nothing = np.full(len(batch), np.nan)
                minimums = money_in(batch, minimum, self._requests.tick) if minimum else nothing
                minimums = np.where(minimums == 0, np.nan, minimums) if self._zero == "unknown" else minimums
                heard = batch.time(time) if time else nothing
                self._last_notice = np.fmax.reduce(heard, initial=self._last_notice)
                yield columns(batch.ids(self._id), result, minimums, heard)

    def _load(self, db: Database, bids: Iterable[tuple[pa.Array, Logged]]) -> None:
        """A bid that was logged twice counts once. Two different bids with one id cannot be told apart."""
        db.stream("bid_rows", ({"id": ids} | rows.columns() for ids, rows in bids))
        db.run("CREATE TABLE bids AS SELECT hash(id) AS id, * EXCLUDE (id, results, minimums) FROM bid_rows")
        if repeats := db.run(_REPEATS)[0][0]:
            db.run(_ONCE_EACH)
            self.matches.repeated_bids = repeats
            if shared := db.run(_REPEATS)[0][0]:
                raise InputError(
                    f"{shared:,} bids share their {self._id!r} with a different bid, so a notice could belong to "
                    "either. Give --id a column that names one bid, such as the bid's or the impression's id"
                )

    def _survey(self) -> int:
        """Find whether each exchange is silent about losses, and how late its wins come. Returns the bids matched."""
        tallies: defaultdict[int, Any] = defaultdict(lambda: np.zeros(3, np.int64))
        wins, start, last_heard = Sample[Logged](_WINS_TIMED), np.inf, -np.inf
        for rows in self._joined:
            for exchange, mask in _by_exchange(rows):
                tallies[exchange] += np.bincount(rows.results[mask & ~np.isnan(rows.bids)] + 1, minlength=3)
            wins.add(replace(rows, keys=rows.keys[:, :0])[rows.results == _WON])
            clock = self._clock(rows)
            start, last_heard = min(start, clock[0]), clock[rows.results != _UNHEARD].max(initial=last_heard)

        timed, self._exchanges = wins.rows(), np.array(sorted(tallies))
        delays = np.zeros(0) if timed.heard is None else timed.heard - self._clock(timed)
        known = ~np.isnan(delays)
        if known.any() and not -_CLOCK_SKEW <= np.median(delays[known]) <= self._expire_after:
            known[:] = False  # the notices are on another clock, as in another time zone
        self._end = self._last_notice if known.any() else last_heard
        waits = dict.fromkeys(self._exchanges.tolist(), _UNTIMED_WAIT * (last_heard - start))
        for exchange, mask in _by_exchange(timed):
            if (mask & known).any():
                waits[exchange] = float(np.quantile(delays[mask & known], 1 - LATE_SHARE))
        self._waits = np.minimum(list(waits.values()), np.inf if timed.times is None else self._expire_after)
        self._silent = np.array([is_silent(*tallies[exchange][:2]) for exchange in self._exchanges.tolist()], bool)
        return int(sum(tally[1:].sum() for tally in tallies.values()))

    @staticmethod
    def _clock(rows: Logged) -> Floats:
        """In a log with no times, the order of the bids stands for them."""
        return np.asarray(rows.positions if rows.times is None else rows.times, np.float64)


def _by_exchange(rows: Rows) -> Iterator[tuple[int, Mask]]:
    if rows.exchanges is None:
        yield 0, np.ones(len(rows), bool)
    else:
        yield from ((exchange, rows.exchanges == exchange) for exchange in rows.exchange_names)
