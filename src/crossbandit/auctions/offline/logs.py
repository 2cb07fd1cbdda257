"""Reading a bidder's own log: what it bid and how that ended, with the market price seldom or never."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from crossbandit.auctions.arrays import Mask
from crossbandit.auctions.formats import DEAL, NAMES, Format, format_of
from crossbandit.auctions.logs import Requests, check_zero, listed, money_in, optional_column
from crossbandit.auctions.offline.notices import Logged, Matches, Notices
from crossbandit.auctions.offline.outcomes import FEW_TICKS, Counts, Outcomes, signed_limits, within_limits
from crossbandit.auctions.ordering import Ordered, Rows
from crossbandit.auctions.ticks import tick_of
from crossbandit.errors import InputError
from crossbandit.tables import Batch, Column, Dialect, Source, Table
from crossbandit.tables.part import key


def format_columns(table: Table, auction: Format) -> list[Column]:
    """The column `auction`, if a buyer's table has one that gives each row's format, as the service's export does."""
    column = Column("auction", "text")
    first = next(table.batches([column]), None) if table.has(column.name) and auction.sign() > 0 else None
    return [column] if first and set(first.text(column.name).names) & {*NAMES[:2], DEAL} else []


def other_format(batch: Batch, auction: Format) -> Mask:
    codes, names = batch.text("auction")
    return np.array([name in NAMES and format_of(name) != auction for name in names])[codes]


def deals(batch: Batch) -> Mask:
    codes, names = batch.text("auction")
    return np.array([name == DEAL for name in names])[codes]


class OwnLog:
    """A log of bids with their outcomes, in one table or with notices apart. The arguments are those of `fit`."""

    def __init__(
        self,
        source: Source,
        tick: float = 0.01,
        *,
        auction: str = "first-price",
        bid: str = "bid",
        won: str = "won",
        won_if: Sequence[str] = (),
        lost_if: Sequence[str] = (),
        min_to_win: str | None = None,
        zero: str | None = None,
        propensity: str | None = None,
        wins: Source | None = None,
        losses: Source | None = None,
        id: str | None = None,
        silence: str = "loss",
        expire_after: float = 1800.0,
        columns: Sequence[str] | None = None,
        encoding: str | None = None,
        decimal: str | None = None,
        time_format: str | None = None,
        skip_contradictions: bool = False,
        **described: Any,
    ) -> None:
        check_zero(zero)
        dialect = Dialect(columns, encoding, decimal, time_format)
        self.tick, self.auction, self.table = tick_of(tick), format_of(auction), Table(source, dialect)
        self.requests = Requests(self.table, self.tick, auction=self.auction, **described)
        self.zero, self.counts, self._skip = zero, Counts(), skip_contradictions
        self._notices: Notices | None = None
        self._bid, self.propensity = bid, optional_column(self.table, propensity, "propensity")
        if wins is None and losses is None:
            self._outcome = Column(won, "flag", True, tuple(listed(won_if)), tuple(listed(lost_if)))
            self._minimum = optional_column(self.table, min_to_win, "min_to_win")
        elif wins is None or id is None:
            raise InputError("notices in separate files need --wins, and --id to name the column that joins them")
        else:
            tables = [None if part is None else Table(part, replace(dialect, columns=None)) for part in (wins, losses)]
            self._notices = Notices(tables, id, min_to_win, self.requests, zero, silence, expire_after)
            self._outcome, self._minimum = Column(id, "id"), None
        self._formats = format_columns(self.table, self.auction)
        self._check_names()

    @property
    def matches(self) -> Matches | None:
        """How the notices matched the bids, if they came apart."""
        return self._notices.matches if self._notices else None

    def in_order(self, progress: Callable[[int], None] = lambda rows: None) -> Ordered[Outcomes]:
        """Check and count every row, and return those that are usable in order of time."""
        if self._notices:
            self._notices.join(self._with_ids(progress))
        return Ordered(self._read, progress)

    def _check_names(self) -> None:
        requests, after = self.requests, [self._bid, self._outcome.name, self._minimum, self.propensity]
        named = [key(name) for name in (requests.value, requests.limit, *after) if name]
        if len(set(named)) < len(named):
            raise InputError(f"the column {max(named, key=named.count)!r} is named for two purposes")
        unknowable = {key(name) for name in after if name and (name != self._outcome.name or not self._notices)}
        for name in (*requests.segments, *requests.features):
            if key(name) in unknowable:
                raise InputError(f"the column {name!r} is not known before a bid, so it cannot describe the request")

    def _batches(self) -> Iterator[tuple[Batch, Logged]]:
        optional = [Column(name, may_be_empty=True) for name in (self._bid, self._minimum, self.propensity) if name]
        first = 0
        for batch in self.table.batches([*self.requests.columns(), self._outcome, *optional, *self._formats]):
            nothing = np.full(len(batch), np.nan)
            propensities = batch.money(self.propensity) if self.propensity else None
            bids = money_in(batch, self._bid, self.tick)
            if propensities is not None and (bad := (propensities > 1) | ((propensities == 0) & (bids > 0))).any():
                raise InputError(
                    f"{batch.where(int(bad.argmax()))}: a propensity is the probability with which that very bid was "
                    "chosen, so it is above 0 and at most 1. Give --propensity none to ignore the column"
                )
            yield (
                batch,
                Logged(
                    **self.requests.fields(batch, first),
                    bids=bids,
                    results=np.full(len(batch), -1, np.int8) if self._notices else batch.flag(self._outcome.name),
                    minimums=money_in(batch, self._minimum, self.tick) if self._minimum else nothing,
                    propensities=propensities,
                    other_format=other_format(batch, self.auction) if self._formats else None,
                    is_deal=deals(batch) if self._formats else None,
                ),
            )
            first += len(batch)

    def _with_ids(self, progress: Callable[[int], None]) -> Iterator[tuple[pa.Array, Logged]]:
        done = 0
        for batch, rows in self._batches():
            progress(done := done + len(rows))
            yield batch.ids(self._outcome.name), rows

    def _read(self) -> Iterator[Outcomes]:
        counts, contradiction = Counts(), None
        for logged in self._notices.settled() if self._notices else (rows for _, rows in self._batches()):
            rows, impossible = self._outcomes(logged)
            counts.rows += len(rows)
            if impossible.any():
                contradiction = contradiction or rows[np.flatnonzero(impossible)[:1]]
                counts.contradictory += int(impossible.sum())
                rows = rows[~impossible]
            counts.add(rows)
            if self._skip or not contradiction:  # or else read on only to count
                yield rows
        counts.too_recent = self.matches.too_recent if self.matches else 0
        counts.rows += counts.too_recent
        self.counts = counts
        self._check(contradiction)

    def _outcomes(self, logged: Logged) -> tuple[Outcomes, Mask]:
        """The rows, and which of them contradict themselves."""
        money = (logged.values, logged.floors, logged.bids, logged.minimums)
        (values, floors, bids, minimums), sign = map(self.tick.all_ticks, money), self.auction.sign()
        entered, zeros = sign * bids >= signed_limits(floors, self.auction), minimums == 0
        results = logged.results if logged.is_deal is None else np.where(logged.is_deal, -1, logged.results)
        won, lost, unknown = results == 1, entered & (results == 0), entered & (results < 0)
        minimums = within_limits(minimums, floors, self.auction)
        minimums[unknown | zeros if self.zero == "unknown" else unknown] = np.nan
        impossible = (won & ~entered) | ((won | lost) & self.auction.contradicts(bids, won, minimums))
        shared = {name: getattr(logged, name) for name in (*Rows.__dataclass_fields__, "other_format")}
        fields = (values, floors, bids, minimums, won, lost, unknown, zeros & ~np.isnan(minimums), logged.propensities)
        return Outcomes(self.auction, *fields, **shared), impossible

    def _check(self, contradiction: Outcomes | None) -> None:
        counts = self.counts
        if contradiction and not self._skip:
            raise InputError(
                f"{self._where(contradiction)}: {self._explain(contradiction)}. Rows that contradict themselves: "
                f"{counts.contradictory:,} of {counts.rows:,}. {self._remedy(contradiction)}"
            )
        if not counts.learned:
            raise InputError(f"the log has no bid with a known outcome. {counts.left_out()}".strip())
        if 2 * counts.tiny > counts.learned:
            raise InputError(
                f"a tick of {self.tick.money(1):g} is too coarse for this log: most bids are under {FEW_TICKS} ticks, "
                "and lie between ticks. Give a finer --tick"
            )

    def _where(self, row: Outcomes) -> str:
        assert row.positions is not None
        position, batches = int(row.positions[0]), self.table.batches([])
        while position >= len(batch := next(batches)):
            position -= len(batch)
        return batch.where(position)

    def _explain(self, row: Outcomes) -> str:
        bid, limit, minimum = (f"{self.tick.money(ticks[0]):.12g}" for ticks in (row.bids, row.floors, row.minimums))
        (bids, _, limits), buying = row.signed(), self.auction.sign() > 0
        if np.isnan(bids[0]):
            return "it won with no bid"
        if bids[0] < limits[0]:
            return f"a bid of {bid} won {'under a floor' if buying else 'over a ceiling'} of {limit}"
        price = "minimum to win" if buying else "best rival bid"
        return (
            f"a bid of {bid} {'won' if row.won[0] else 'lost'} where the {price} was {0 if row.zeros[0] else minimum}"
        )

    def _remedy(self, row: Outcomes) -> str:
        if row.zeros[0]:
            return "If 0 stands for an unknown price, give --zero unknown"
        if 2 * self.counts.contradictory > self.counts.with_minimum + self.counts.contradictory > 10:
            other = "procurement" if self.auction.sign() > 0 else "first-price"
            return f"So many suggest that the columns are in different units, or that this needs --auction {other}"
        return "To leave them out, give --skip-contradictions (in Python, skip_contradictions=True)"
