"""Joining bids to the notices of wins and losses that an exchange delivers in separate files."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crossbandit.auctions.arrays import Floats, Mask, Whole
from crossbandit.auctions.logs import Requests, money_in, optional_column
from crossbandit.auctions.offline.gaps import Gaps, gaps_of
from crossbandit.auctions.ordering import Database, Rows, database, stored
from crossbandit.checks import positive
from crossbandit.errors import InputError
from crossbandit.tables import Column, Table
from crossbandit.tables.arrays import from_numpy

_WON, _LOST, _UNHEARD = 1, 0, -1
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
    is_deal: Mask | None = None  # at a fixed price, whose outcome says nothing of rivals
    heard: Floats | None = None  # when a notice came


@dataclass
class Matches:
    """What became of the bids and their notices. Each bid is under one of the six names that follow `bids`."""

    bids: int = 0
    wins: int = 0
    losses: int = 0
    silent_losses: int = 0
    unknown: int = 0
    in_outages: int = 0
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
        self._gaps: dict[int, Gaps] = {}
        self._last_settled = np.inf  # where lateness cannot be measured, later bids may still get notices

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
        """The bids with their results, up to where the live bidder's cursor would stand when the log ends."""
        kinds: Counter[str] = Counter()
        counted: Counter[int] = Counter()
        waiting: set[int] = set()  # the exchanges whose cursors have stopped
        for rows in self._joined:
            is_unheard = (rows.results == _UNHEARD) & ~np.isnan(rows.bids)
            in_outage, too_recent, is_cut_off = np.zeros((3, len(rows)), np.bool_)
            for exchange, places, positions in _bids_by_exchange(rows, counted):
                gaps = self._gaps[exchange]
                is_passed = (positions < gaps.watermark) & (self._clock(rows)[places] <= self._last_settled)
                if rows.times is not None:  # time counts only while the silence is plausible
                    has_expired = rows.times[places] + self._expire_after <= self._end
                    is_plausible = gaps.is_last_plausible | (positions < gaps.wins.max(initial=0))
                    is_passed |= has_expired & is_plausible
                    is_cut_off[places] = has_expired & ~is_plausible
                stops = is_unheard[places] & ~is_passed
                too_recent[places] = np.logical_or.accumulate(stops) | (exchange in waiting)
                waiting |= {exchange} if stops.any() else set()
                in_outage[places] = gaps.in_outage(positions)
            in_outage &= rows.results != _WON
            is_lost = is_unheard & ~in_outage & (self._silence == "loss")
            results = np.where(in_outage, np.int8(_UNHEARD), np.where(is_lost, np.int8(_LOST), rows.results))
            masks = {
                "wins": results == _WON,
                "losses": (results == _LOST) & ~is_lost,
                "silent_losses": is_lost,
                "unknown": (results == _UNHEARD) & ~in_outage,
                "in_outages": in_outage,
            }
            kinds.update({name: int(np.count_nonzero(mask & ~too_recent)) for name, mask in masks.items()})
            kinds.update(bids=len(rows), too_recent=int((too_recent & ~is_cut_off).sum()))
            kinds.update(in_outages=int((too_recent & is_cut_off).sum()))
            rows = replace(rows, results=results)
            yield rows[~too_recent] if too_recent.any() else rows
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
        """Find each exchange's gaps and watermark, and when the log ends. Returns the bids matched."""
        counted: Counter[int] = Counter()
        losses: Counter[int] = Counter()
        wins: defaultdict[int, list[tuple[Whole, Floats, Whole]]] = defaultdict(list)
        matched, start, last_heard, delays = 0, np.inf, -np.inf, []
        for rows in self._joined:
            assert rows.heard is not None
            clock = self._clock(rows)
            for exchange, places, positions in _bids_by_exchange(rows, counted):
                is_won = rows.results[places] == _WON
                losses_so_far = losses[exchange] + np.cumsum(rows.results[places] == _LOST)
                wins[exchange].append((positions[is_won], rows.heard[places[is_won]], losses_so_far[is_won]))
                losses[exchange] = int(losses_so_far[-1])
            is_heard = rows.results != _UNHEARD
            matched += int(np.count_nonzero(is_heard & ~np.isnan(rows.bids)))
            start = min(start, clock[0])
            last_heard = clock[is_heard].max(initial=last_heard)
            if (is_timed := (rows.results == _WON) & ~np.isnan(rows.heard)).any():
                delays.append(np.median((rows.heard - clock)[is_timed]))

        for exchange, parts in wins.items():
            positions, heard, losses_so_far = map(np.concatenate, zip(*parts, strict=True))
            self._gaps[exchange] = gaps_of(positions, heard if delays else None, losses_so_far, counted[exchange])
        # The notices may be on another clock, as in another time zone, which keeps only their order.
        shares_clock = delays and -_CLOCK_SKEW <= np.median(delays) <= self._expire_after
        self._end = self._last_notice if shares_clock else last_heard
        if matched and not delays:
            self._last_settled = last_heard - _UNTIMED_WAIT * (last_heard - start)
        return matched

    @staticmethod
    def _clock(rows: Logged) -> Floats:
        """In a log with no times, the order of the bids stands for them."""
        return np.asarray(rows.positions if rows.times is None else rows.times, np.float64)


def _bids_by_exchange(rows: Logged, counted: Counter[int]) -> Iterator[tuple[int, Whole, Whole]]:
    """Each exchange with the places of its bids in `rows`, and their positions after those already `counted`."""
    has_bid = ~np.isnan(rows.bids)
    for exchange in [0] if rows.exchanges is None else rows.exchange_names:
        places = np.flatnonzero(has_bid if rows.exchanges is None else has_bid & (rows.exchanges == exchange))
        if len(places):
            counted[exchange] += len(places)
            yield exchange, places, np.arange(counted[exchange] - len(places), counted[exchange])
