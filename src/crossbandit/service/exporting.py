"""The journal as a log of bids and their outcomes, which `crossbandit fit` reads."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbandit.auctions.features.requests import path_of
from crossbandit.errors import InputError
from crossbandit.files import PathLike
from crossbandit.service import journal as journals
from crossbandit.service.events import Billed, Event, Heard, HeardMany, Offered, OfferedMany
from crossbandit.service.journal import Journal, Snapshot
from crossbandit.tables import Text, writing

_BATCH = 65_536
_SILENT, _VOID, _LOST, _WON = range(4)  # later ones override earlier ones
_RANKS = {None: _VOID, False: _LOST, True: _WON}
_NEWS = np.dtype([("id", np.int64), ("rank", np.int8), ("minimum", np.float64), ("time", np.float64)])
Columns = Sequence[list[Any]]
Floats = NDArray[np.float64]


def export(folder: Path, out: PathLike | None) -> tuple[int, list[str]]:
    """Write a row for each bid that the journal still holds. Returns their number, and the columns of segments."""
    if not (folder / journals.NAME).is_file():
        raise InputError(f"{folder} is not a server's state folder: it has no {journals.NAME}")
    with journals.readable(folder), closing(Journal(folder, write=False)) as journal, writing(out) as writer:
        if journal.snapshot is None:
            raise InputError(f"no server has run in {folder} yet")
        news, rows = _News(journal), 0
        depth, losses_before = _survey(journal, journal.snapshot, news)
        columns = _segment_columns(journal.snapshot.segment_columns, depth)
        for bids in _bids(journal):
            ranks, minimums, _ = news.of(bids.ids)
            ranks[(ranks == _SILENT) & (bids.times < losses_before)] = _LOST
            # The bidder checks a minimum only while it holds the bid.
            possible = np.where(ranks == _WON, minimums <= bids.prices, (ranks == _LOST) & (minimums >= bids.prices))
            table: dict[str, Any] = {"time": bids.times, "value": bids.values, "floor": bids.floors, "bid": bids.prices}
            table["won"] = Text(ranks, ["", "", "0", "1"])
            table["min_to_win"] = np.where(possible, minimums, math.nan)
            for part, name in enumerate(columns):
                table[name] = Text(bids.codes, [path[part] if part < len(path) else "" for path in bids.paths])
            writer.write(table)
            rows += len(ranks)
    return rows, columns


class _News:
    """The last word on each bid: a win over a loss over neither, and the first minimum that came with it."""

    def __init__(self, journal: Journal) -> None:
        parts = [np.array([(0, _SILENT, math.nan, -math.inf)], _NEWS)]
        for ids, won, minimums, times in _batches(journal, _outcome_columns, 4):
            parts.append(part := np.empty(len(ids), _NEWS))
            part["id"], part["rank"] = ids, list(map(_RANKS.__getitem__, won))
            part["minimum"], part["time"] = np.array(minimums, float), times
        news = np.concatenate(parts)
        del parts
        self.latest = float(news["time"].max())
        order = np.lexsort((np.isnan(news["minimum"]), -news["rank"], news["id"]))
        self._ids, first = np.unique(news["id"][order], return_index=True)
        self._columns = [news[field][order[first]] for field in ("rank", "minimum", "time")]

    def of(self, ids: NDArray[np.int64]) -> tuple[NDArray[np.int64], Floats, Floats]:
        """The rank, minimum and time of the news of each id. Row 0 stands for no news."""
        rows = np.searchsorted(self._ids, ids, "right") - 1
        rows[self._ids[rows] != ids] = 0
        ranks, minimums, times = (column[rows] for column in self._columns)
        return ranks.astype(np.int64), minimums, times


def _outcome_columns(event: Event) -> Columns | None:
    match event:
        case Heard():
            return [event.id], [event.won], [event.minimum], [event.now]
        case HeardMany():
            return event.ids, event.won, event.minimums, [event.now] * len(event.ids)
        case Billed():
            return [event.id], [True], [None], [event.now]
    return None


def _bid_columns(event: Event) -> Columns | None:
    match event:
        case Offered():
            return [event.id], [event.segment], [event.now], [event.value], [event.floor], [event.price]
        case OfferedMany():
            return event.ids, event.segments, [event.now] * len(event.ids), event.values, event.floors, event.prices
    return None


def _batches(journal: Journal, columns_of: Callable[[Event], Columns | None], width: int) -> Iterator[Columns]:
    """At least one batch, so that an empty log has its header."""
    columns: Columns = [[] for _ in range(width)]
    for added in filter(None, map(columns_of, journal.events())):
        for column, cells in zip(columns, added, strict=True):
            column += cells
        if len(columns[0]) >= _BATCH:
            yield columns
            columns = [[] for _ in columns]
    yield columns


class _Bids:
    """Consecutive auctions, without those that had no bid. Row i is in the segment `paths[codes[i]]`."""

    def __init__(self, columns: Columns) -> None:
        ids, segments, *numbers = columns
        code_of = {segment: code for code, segment in enumerate(dict.fromkeys(segments))}
        made = np.flatnonzero(all_ids := np.array(ids, np.int64))
        self.ids, self.paths = all_ids[made], list(map(path_of, code_of))
        self.codes = np.fromiter(map(code_of.__getitem__, segments), np.int64)[made]
        self.times, self.values, self.floors, self.prices = np.array(numbers)[:, made]


def _bids(journal: Journal) -> Iterator[_Bids]:
    return map(_Bids, _batches(journal, _bid_columns, 6))


def _survey(journal: Journal, rules: Snapshot, news: _News) -> tuple[int, float]:
    """The most parts in a segment, and the time before which a bid with no news has lost.

    Where only wins are reported, waiting for expiry would end the log with nothing but wins. So, as in the bidder,
    silence is also a loss once a later bid has won and the usual wait for a win has passed.
    """
    depth, latest, latest_win, waited, wins = 0, news.latest, -math.inf, 0.0, 0
    for bids in _bids(journal):
        ranks, _, heard = news.of(bids.ids)
        won = ranks == _WON
        depth = max([depth, *map(len, bids.paths)])
        latest, latest_win = bids.times.max(initial=latest), bids.times[won].max(initial=latest_win)
        waited, wins = waited + (heard[won] - bids.times[won]).sum(), wins + int(won.sum())
    if rules.silence != "loss":
        return depth, -math.inf
    return depth, max(latest - rules.expire_after, latest_win - waited / max(wins, 1))


def _segment_columns(fitted_on: list[str], depth: int) -> list[str]:
    """The names that the server's model was fitted with, if they will do."""
    taken = {"time", "value", "floor", "bid", "won", "min_to_win"}
    if len(fitted_on) >= depth and taken.isdisjoint(map(str.lower, fitted_on)):
        return fitted_on
    return ["segment", *(f"segment_{part}" for part in range(2, depth + 1))][:depth]
