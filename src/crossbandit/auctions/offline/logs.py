"""A bidder's own log: what it bid and how that ended, with the market price seldom or never."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from crossbandit.auctions.arrays import Floats
from crossbandit.auctions.features.keys import Keys
from crossbandit.auctions.formats import FIRST_PRICE, Format
from crossbandit.auctions.logs import Requests, listed, money_in, optional_column
from crossbandit.auctions.ticks import tick_of
from crossbandit.errors import InputError
from crossbandit.tables import Batch, Column, Source, Table
from crossbandit.tables.part import key

Mask = NDArray[np.bool_]
_FEW_TICKS = 5


@dataclass(frozen=True)
class Outcomes:
    """Consecutive rows of a log, with money in ticks, which need not be whole.

    A row that neither `won` nor `lost` had no bid, a bid under its floor, or an `unknown` outcome.
    """

    values: Floats
    floors: Floats
    bids: Floats  # NaN for none
    minimums: Floats  # never under the floor; NaN for unknown
    won: Mask
    lost: Mask
    unknown: Mask
    keys: Keys

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Mask | NDArray[np.int64]) -> Self:
        return replace(self, **{field.name: getattr(self, field.name)[rows] for field in fields(self)})

    def whole_bids(self) -> Floats:
        """The tick that does what each bid did: the one below, unless the floor or a winner's minimum is higher."""
        return np.asarray(np.fmax(np.floor(self.bids), np.ceil(np.fmax(self.floors, self.minimums * self.won))))


@dataclass
class Counts:
    """Every row is either learned, or counted under one of the four names that follow that."""

    rows: int = 0
    learned: int = 0
    no_bid: int = 0
    unknown: int = 0
    under_floor: int = 0
    contradictory: int = 0
    lost: int = 0  # these are all among the learned rows
    with_minimum: int = 0
    off_tick: int = 0
    tiny: int = 0  # off the tick, and so low that rounding changes them much
    ties_won: int = 0
    ties_lost: int = 0

    def add(self, rows: Outcomes) -> None:
        learned, no_bid, tied = rows.won | rows.lost, np.isnan(rows.bids), rows.bids == rows.minimums
        off_tick = learned & (rows.bids != np.floor(rows.bids))
        kinds = {
            "learned": learned,
            "no_bid": no_bid,
            "unknown": rows.unknown,
            "under_floor": rows.bids < rows.floors,
            "lost": rows.lost,
            "with_minimum": learned & ~np.isnan(rows.minimums),
            "off_tick": off_tick,
            "tiny": off_tick & (rows.bids < _FEW_TICKS),
            "ties_won": tied & rows.won & (rows.bids > rows.floors),  # meeting the floor is no tie
            "ties_lost": tied & rows.lost,
        }
        for name, mask in kinds.items():
            setattr(self, name, getattr(self, name) + int(np.count_nonzero(mask)))

    def left_out(self) -> str:
        """The rows that were not learned, in words, or "" if there are none."""
        reasons = {
            "with no bid": self.no_bid,
            "with an unknown outcome": self.unknown,
            "with a bid under the floor": self.under_floor,
            "skipped as contradictory": self.contradictory,
        }
        words = ", ".join(f"{count:,} {reason}" for reason, count in reasons.items() if count)
        if self.unknown and self.learned and not self.lost:
            words += ". No row is a loss: if an empty outcome means one, write 0 there, or the model will bid too low"
        return words and f"Rows not learned: {words}."


class OwnLog:
    """Each pass checks every row, and leaves its `counts`. The arguments are those of `fit`."""

    def __init__(
        self,
        source: Source,
        tick: float = 0.01,
        *,
        value: str = "value",
        bid: str = "bid",
        won: str = "won",
        min_to_win: str | None = None,
        floor: str | None = None,
        segments: Sequence[str] = (),
        features: Sequence[str] = (),
        skip_contradictions: bool = False,
    ) -> None:
        self.tick, self.counts, self._table = tick_of(tick), Counts(), Table(source)
        self.segments, self.features = listed(segments), listed(features)
        self._value, self._bid, self._won, self._skip = value, bid, won, skip_contradictions
        self._minimum = optional_column(self._table, min_to_win, "min_to_win")
        self._floor = optional_column(self._table, floor, "floor")
        named = [key(name) for name in (value, bid, won, self._minimum, self._floor) if name]
        if len(set(named)) < len(named):
            raise InputError(f"the column {max(named, key=named.count)!r} is named for two purposes")

    def __iter__(self) -> Iterator[Outcomes]:
        return self._pass(self.segments, self.features)

    def survey(self) -> Iterator[int]:
        """A quicker pass that only checks and counts. It yields the rows so far."""
        self._table.batches(
            self._requests(self.segments, self.features).columns()
        )  # they must be there, but can be anything
        return (self.counts.rows for _ in self._pass([], []))

    def _requests(self, segments: list[str], features: list[str]) -> Requests:
        named = {"value": self._value, "floor": self._floor, "exchange": "none", "time": "none"}
        return Requests(self._table, self.tick, segments=segments, features=features, **named)  # type: ignore[arg-type]

    def _pass(self, segments: list[str], features: list[str]) -> Iterator[Outcomes]:
        columns = [Column(self._value), Column(self._won, "flag", may_be_empty=True)]
        columns += [Column(name, may_be_empty=True) for name in (self._bid, self._minimum, self._floor) if name]
        columns += self._requests(segments, features).columns()
        self.counts, first = Counts(), ""
        for batch in self._table.batches(columns):
            rows, impossible = self._read(batch, segments, features)
            self.counts.rows += len(rows)
            if impossible.any():
                first = first or self._explain(batch, rows, int(impossible.argmax()))
                self.counts.contradictory += int(impossible.sum())
                rows = rows[~impossible]
            self.counts.add(rows)
            if self._skip or not first:  # or else read on only to count
                yield rows
        self._check(first)

    def _read(self, batch: Batch, segments: list[str], features: list[str]) -> tuple[Outcomes, Mask]:
        """The rows, and which of them contradict themselves."""
        values, bids, minimums = (
            self.tick.all_ticks(money_in(batch, name, self.tick)) if name else np.full(len(batch), np.nan)
            for name in (self._value, self._bid, self._minimum)
        )
        known = self._requests(segments, features).fields(batch, 0)
        floors, flags = self.tick.all_ticks(known["floors"]), batch.flag(self._won)
        entered = bids >= floors
        won, lost, unknown = flags == 1, entered & (flags == 0), entered & (flags < 0)
        minimums = np.maximum(minimums, floors)
        minimums[unknown] = np.nan
        impossible = won & (~entered | Format(FIRST_PRICE).contradicts(bids, True, minimums))
        impossible |= lost & Format(FIRST_PRICE).contradicts(bids, False, minimums)
        rows = Outcomes(values, floors, bids, minimums, won, lost, unknown, known["keys"])
        return rows, impossible

    def _explain(self, batch: Batch, rows: Outcomes, row: int) -> str:
        bid, floor, minimum = (
            f"{self.tick.money(ticks[row]):.12g}" for ticks in (rows.bids, rows.floors, rows.minimums)
        )
        if np.isnan(rows.bids[row]):
            return f"{batch.where(row)}: it won with no bid"
        if rows.bids[row] < rows.floors[row]:
            return f"{batch.where(row)}: a bid of {bid} won under a floor of {floor}"
        outcome = "won" if rows.won[row] else "lost"
        return f"{batch.where(row)}: a bid of {bid} {outcome} where the minimum to win was {minimum}"

    def _check(self, contradiction: str) -> None:
        counts = self.counts
        if contradiction and not self._skip:
            raise InputError(
                f"{contradiction}. Rows that contradict themselves: {counts.contradictory:,} of {counts.rows:,}. "
                "To leave them out, give --skip-contradictions (in Python, skip_contradictions=True)"
            )
        if not counts.learned:
            raise InputError(f"the log has no bid with a known outcome. {counts.left_out()}".strip())
        if 2 * counts.tiny > counts.learned:
            raise InputError(
                f"a tick of {self.tick.money(1):g} is too coarse for this log: most bids are under {_FEW_TICKS} ticks, "
                "and lie between ticks. Give a finer --tick"
            )
