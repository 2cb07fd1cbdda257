"""Auction logs: a table read as batches of auctions, as many times as needed."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from crossbandit.auctions.policies.base import Floats
from crossbandit.auctions.segments import Path
from crossbandit.auctions.ticks import Tick
from crossbandit.errors import InputError
from crossbandit.tables import Batch, Column, Source, Table

_KEPT_ROWS = 500_000  # a log this short is read once, and kept


@dataclass(frozen=True)
class Auctions:
    """Consecutive rows of a log. Row i is in the segment `paths[codes[i]]`."""

    values: Floats
    floors: Floats
    prices: Floats
    bids: Floats | None  # the log's own, NaN for none
    codes: NDArray[np.int64]
    paths: list[Path]


@dataclass(frozen=True)
class PriceLog:
    """A log that has the market price of every auction. Without `floor`, a column named so is used if there is one."""

    source: Source
    tick: Tick
    value: str = "value"
    price: str = "price"
    floor: str | None = None
    segments: Sequence[str] = ()

    def __iter__(self) -> Iterator[Auctions]:
        table = Table(self.source)
        floor = optional_column(table, self.floor, "floor")
        has_bids = table.has("bid") and "bid" not in (self.value.lower(), self.price.lower(), (floor or "").lower())
        columns = [Column(self.value), Column(self.price), *(Column(name, "text") for name in self.segments)]
        columns += [Column(name, may_be_empty=True) for name in (floor, "bid" if has_bids else None) if name]
        for batch in table.batches(columns):
            yield Auctions(
                money_in(batch, self.value, self.tick),
                floors_in(batch, floor, self.tick),
                money_in(batch, self.price, self.tick),
                money_in(batch, "bid", self.tick) if has_bids else None,
                *segments_in(batch, self.segments),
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


def segments_in(batch: Batch, columns: Sequence[str]) -> tuple[NDArray[np.int64], list[Path]]:
    """A code for each row, and the segment that each code stands for."""
    codes: NDArray[np.int64] = np.zeros(len(batch), np.int64)
    paths: list[Path] = [()]
    for text in map(batch.text, columns):
        if len(paths) == 1:
            codes, pairs = text.codes, zip(itertools.repeat(0), range(len(text.names)))
        else:
            present, codes = np.unique(codes * len(text.names) + text.codes, return_inverse=True)
            pairs = zip(*(part.tolist() for part in np.divmod(present, len(text.names))), strict=True)
        paths = [(*paths[parent], text.names[name]) for parent, name in pairs]
    return codes, paths
