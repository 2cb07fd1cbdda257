"""Auction logs: a table read as batches of auctions, in order of time."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from crossbandit.auctions.arrays import Floats
from crossbandit.auctions.features.columns import feature_column, segment_columns, table_of
from crossbandit.auctions.features.keys import Keys
from crossbandit.auctions.features.requests import check_count
from crossbandit.auctions.formats import FIRST_PRICE, PROCUREMENT, Format
from crossbandit.auctions.ordering import Ordered, Rows
from crossbandit.auctions.ticks import Tick
from crossbandit.errors import InputError
from crossbandit.tables import Batch, Column, Dialect, Source, Table
from crossbandit.tables.arrays import from_numpy, from_strings
from crossbandit.tables.part import key

_MANY_ZEROS = 0.02  # of a log's prices; the real logs that we know have under 0.1%


@dataclass(frozen=True)
class Auctions(Rows):
    """Consecutive auctions of a log, with `keys`, `times`, `exchanges` and `positions` as in `Rows`."""

    values: Floats
    floors: Floats  # or, where the lowest bid wins, ceilings; 0 for none
    prices: Floats
    bids: Floats | None  # the log's own, NaN for none


class Requests:
    """Reads what is known of each auction before the bid: the fields of `Rows`, the value, and the floor or ceiling.

    An optional column is the one named, or else the one with its usual name, if any. The name "none" turns it off.
    """

    def __init__(
        self,
        table: Table,
        tick: Tick,
        *,
        value: str = "value",
        floor: str | None = None,
        ceiling: str | None = None,
        segments: Sequence[str] = (),
        features: Sequence[str] = (),
        exchange: str | None = None,
        time: str | None = None,
        auction: Format = Format(FIRST_PRICE),  # noqa: B008
        **unknown: Any,
    ) -> None:
        if unknown:
            raise InputError(f"there is no option {min(unknown)!r}")
        selling = auction.code == PROCUREMENT
        if floor if selling else ceiling:
            raise InputError("a ceiling goes with --auction procurement, and a floor with any other auction")
        self.tick, self.value, self.segments, self.features = tick, value, listed(segments), listed(features)
        self.limit = optional_column(table, ceiling or floor, "ceiling" if selling else "floor")
        self.exchange = optional_column(table, exchange, "exchange")
        self.time = optional_column(table, time, "time", "timestamp")
        self._exchange_names: dict[int, str] = {}
        check_count(len(self.features))

    def columns(self) -> list[Column]:
        """The columns that `fields` needs."""
        columns = [Column(self.value)]
        columns += [Column(self.limit, may_be_empty=True)] if self.limit else []
        columns += [Column(self.time, "time")] if self.time else []
        columns += [Column(self.exchange, "text")] if self.exchange else []
        columns += [Column(name, "text") for name in self.segments]
        return columns + [Column(name, "feature") for name in self.features]

    def fields(self, batch: Batch, first: int) -> dict[str, Any]:
        """For a batch that starts at the position `first`. An auction with an empty floor or ceiling has none."""
        return {
            "values": money_in(batch, self.value, self.tick),
            "floors": np.nan_to_num(money_in(batch, self.limit, self.tick)) if self.limit else np.zeros(len(batch)),
            "times": batch.time(self.time) if self.time else None,
            "exchanges": self._exchanges(batch, self.exchange) if self.exchange else None,
            "exchange_names": self._exchange_names,
            "keys": self._keys(batch),
            "positions": np.arange(first, first + len(batch)),
        }

    def feature_keys(self, batch: Batch) -> dict[str, Keys]:
        return {name: feature_column(name, batch.feature(name), batch.where) for name in self.features}

    def segment_keys(self, batch: Batch) -> list[Keys]:
        return segment_columns([_spelled(batch, name) for name in self.segments], batch.where)

    def _keys(self, batch: Batch) -> Keys:
        return table_of(len(batch), [*self.segment_keys(batch), *self.feature_keys(batch).values()])

    def _exchanges(self, batch: Batch, column: str) -> Keys:
        codes, names = batch.text(column)
        (keys,) = segment_columns([from_strings(names)], lambda code: batch.where(int((codes == code).argmax())))
        self._exchange_names.update(zip(keys.tolist(), names, strict=True))
        return keys[codes]


@dataclass
class PriceLog:
    """A log that has the market price of every auction. `described` holds the options of `Requests`.

    `zero` says whether a price of 0 is a "price" or "unknown", and must be given if there are many.

    >>> from crossbandit.auctions.ticks import tick_of
    >>> log = PriceLog({"time": [20, 10], "value": [9, 7], "price": [4, 5]}, tick_of(1)).in_order()
    >>> [price for auctions in log for price in auctions.prices.tolist()]
    [5.0, 4.0]
    """

    source: Source
    tick: Tick
    price: str = "price"
    zero: str | None = None
    dialect: Dialect | None = None
    described: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_zero(self.zero)
        self.requests = Requests(Table(self.source, self.dialect), self.tick, **self.described)
        self.rows = self.zeros = 0  # in the source, as of the last whole pass

    def __iter__(self) -> Iterator[Auctions]:
        return iter(self.in_order())

    def in_order(self) -> Ordered[Auctions]:
        """Check every row, and return the auctions in order of time, to be read as often as needed."""
        auctions = Ordered(self.read)
        zeros = f"{self.zeros:,} of the {self.rows:,} prices are 0"
        if self.zero is None and self.zeros > _MANY_ZEROS * self.rows:
            raise InputError(
                f"{zeros}, and many logs write 0 where the price is unknown, as after a loss. Give --zero unknown to "
                "leave those auctions out, or --zero price if they could really be won for nothing"
            )
        if not auctions.rows:
            raise InputError("the log has no auctions" + " with a price" * bool(self.rows))
        if self.zero == "unknown" and self.zeros:
            logging.getLogger("crossbandit").warning(
                f"{zeros}, so those auctions are left out. If they were your losses, the rest are the cheap ones: "
                "`crossbandit fit` learns from both."
            )
        return auctions

    def read(self) -> Iterator[Auctions]:
        """One pass, in the order of the source."""
        table, requests = Table(self.source, self.dialect), self.requests
        has_bids = table.has("bid") and "bid" not in map(key, (requests.value, self.price, requests.limit or ""))
        columns = [Column(self.price), *([Column("bid", may_be_empty=True)] if has_bids else [])]
        rows = zeros = 0
        for batch in table.batches([*requests.columns(), *columns]):
            auctions = Auctions(
                **requests.fields(batch, rows),
                prices=money_in(batch, self.price, self.tick),
                bids=money_in(batch, "bid", self.tick) if has_bids else None,
            )
            rows, zeros = rows + len(batch), zeros + int(np.count_nonzero(auctions.prices == 0))
            yield auctions[auctions.prices > 0] if self.zero == "unknown" else auctions
        self.rows, self.zeros = rows, zeros


def check_zero(zero: str | None) -> None:
    if zero not in (None, "price", "unknown"):
        raise InputError(f"zero must be 'price' or 'unknown', not {zero!r}")


def optional_column(table: Table, given: str | None, *usual: str) -> str | None:
    """The column that the user named, or else the first with a `usual` name that the table has. "none" is none."""
    if given == "none" and not table.has(given):
        return None
    return given or next(filter(table.has, usual), None)


def listed(names: Sequence[str]) -> list[str]:
    """A string is one name, not a sequence of letters."""
    return [names] if isinstance(names, str) else list(names)


def money_in(batch: Batch, name: str, tick: Tick) -> Floats:
    """A column of money, with NaN where it may be empty and is."""
    money = batch.money(name)
    if (beyond := ~(tick.holds(money) | np.isnan(money))).any():
        row = int(beyond.argmax())
        raise InputError(f"{batch.where(row)}: {tick.refuse(name, float(money[row]))}")
    return money


def _spelled(batch: Batch, name: str) -> Any:
    codes, names = batch.text(name)
    return from_strings(names).take(from_numpy(codes))
