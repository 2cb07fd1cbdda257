"""Auction logs: a table read as batches of auctions, as many times as needed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from crossbandit.auctions.arrays import Floats
from crossbandit.auctions.features.columns import feature_column, segment_columns, table_of
from crossbandit.auctions.features.keys import Keys
from crossbandit.auctions.features.requests import check_count
from crossbandit.auctions.ticks import Tick
from crossbandit.errors import InputError
from crossbandit.tables import Batch, Column, Source, Table
from crossbandit.tables.arrays import from_numpy, from_strings

_KEPT_ROWS = 500_000  # a log this short is read once, and kept


@dataclass(frozen=True)
class Auctions:
    """Consecutive rows of a log."""

    values: Floats
    floors: Floats
    prices: Floats
    bids: Floats | None  # the log's own, NaN for none
    keys: Keys  # a row for each auction


@dataclass(frozen=True)
class PriceLog:
    """A log that has the market price of every auction. Without `floor`, a column named so is used if there is one."""

    source: Source
    tick: Tick
    value: str = "value"
    price: str = "price"
    floor: str | None = None
    segments: Sequence[str] = ()
    features: Sequence[str] = ()

    def __iter__(self) -> Iterator[Auctions]:
        table = Table(self.source)
        floor = optional_column(table, self.floor, "floor")
        has_bids = table.has("bid") and "bid" not in (self.value.lower(), self.price.lower(), (floor or "").lower())
        columns = [Column(self.value), Column(self.price), *key_columns(self.segments, self.features)]
        columns += [Column(name, may_be_empty=True) for name in (floor, "bid" if has_bids else None) if name]
        for batch in table.batches(columns):
            yield Auctions(
                money_in(batch, self.value, self.tick),
                floors_in(batch, floor, self.tick),
                money_in(batch, self.price, self.tick),
                money_in(batch, "bid", self.tick) if has_bids else None,
                keys_in(batch, self.segments, self.features),
            )

    def kept_if_short(self) -> "PriceLog | list[Auctions]":
        batches, rows = [], 0
        for batch in self:
            batches.append(batch)
            rows += len(batch.values)
            if rows > _KEPT_ROWS:
                return self
        if not rows:
            raise InputError("the log has no auctions")
        return batches


def optional_column(table: Table, given: str | None, usual: str) -> str | None:
    """The column that the user named, or else the one with the `usual` name if the table has it."""
    return given or (usual if table.has(usual) else None)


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


def floors_in(batch: Batch, name: str | None, tick: Tick) -> Floats:
    """An auction with an empty floor has none."""
    return np.zeros(len(batch)) if name is None else np.nan_to_num(money_in(batch, name, tick))


def key_columns(segments: Sequence[str], features: Sequence[str]) -> list[Column]:
    """The columns that `keys_in` needs."""
    check_count(len(features))
    return [*(Column(name, "text") for name in segments), *(Column(name, "feature") for name in features)]


def keys_in(batch: Batch, segments: Sequence[str], features: Sequence[str]) -> Keys:
    """A row of keys for each request, from the columns of its segment and of its features."""
    parts = [from_strings(text.names).take(from_numpy(text.codes)) for text in map(batch.text, segments)]
    columns = [feature_column(name, batch.feature(name), batch.where) for name in features]
    return table_of(len(batch), [*segment_columns(parts, batch.where), *columns])
