"""The journal as a log of bids and their outcomes, which `crossbandit fit` reads."""

import math
from array import array
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbandit.auctions.segments import path_of
from crossbandit.errors import InputError
from crossbandit.files import PathLike
from crossbandit.service import journal as journals
from crossbandit.service.events import Billed, Event, Heard, HeardMany, Offered, OfferedMany, Segment
from crossbandit.service.journal import Journal, Snapshot
from crossbandit.tables import Text, writing

_BATCH = 65_536
_SILENT, _VOID, _LOST, _WON = range(4)  # later ones override earlier ones
_RANKS = {None: _VOID, False: _LOST, True: _WON}
Floats = NDArray[np.float64]


def export(folder: Path, out: PathLike | None) -> tuple[int, list[str]]:
    """Write a row for each bid that the journal still holds. Returns their number, and the columns of segments."""
    if not (folder / journals.NAME).is_file():
        raise InputError(f"{folder} is not a server's state folder: it has no {journals.NAME}")
    with journals.readable(folder), closing(Journal(folder, write=False)) as journal, writing(out) as writer:
        if journal.snapshot is None:
            raise InputError(f"no server has run in {folder} yet")
        news, rows = _News(journal.events()), 0
        depth, losses_before = _survey(journal, journal.snapshot, news)
        columns = _segment_columns(journal.snapshot.segment_columns, depth)
        for bids in _bids(journal.events()):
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

    def __init__(self, events: Iterable[Event]) -> None:
        ids, ranks, minimums, times = array("q", [0]), array("b", [_SILENT]), array("d", [math.nan]), array("d", [0])
        self.latest = -math.inf
        for event in events:
            self.latest = max(self.latest, event.now)
            for bid_id, won, minimum in _outcomes(event):
                ids.append(bid_id)
                ranks.append(_RANKS[won])
                minimums.append(math.nan if minimum is None else minimum)
                times.append(event.now)
        order = np.lexsort((np.isnan(minimums), np.negative(ranks), np.asarray(ids)))
        self._ids, first = np.unique(np.asarray(ids)[order], return_index=True)
        self._columns = [np.asarray(column)[order[first]] for column in (ranks, minimums, times)]

    def of(self, ids: NDArray[np.int64]) -> tuple[NDArray[np.int64], Floats, Floats]:
        """The rank, minimum and time of the news of each id. Row 0 stands for no news."""
        rows = np.searchsorted(self._ids, ids, "right") - 1
        rows[self._ids[rows] != ids] = 0
        ranks, minimums, times = (column[rows] for column in self._columns)
        return ranks.astype(np.int64), minimums, times


def _outcomes(event: Event) -> Iterable[tuple[int, bool | None, float | None]]:
    match event:
        case Heard():
            return [(event.id, event.won, event.minimum)]
        case HeardMany():
            return zip(event.ids, event.won, event.minimums, strict=True)
        case Billed():
            return [(event.id, True, None)]
    return []


class _Bids:
    """Consecutive auctions, without those that had no bid. Row i is in the segment `paths[codes[i]]`."""

    def __init__(self, times: list[float], values: list[float], floors: list[float], *rest: list[Any]) -> None:
        segments, ids, prices = rest
        known: dict[Segment, int] = {}
        codes = np.array([known.setdefault(segment, len(known)) for segment in segments], np.int64)
        made = np.flatnonzero(np.array(ids, np.int64))
        self.ids, self.codes, self.paths = np.array(ids, np.int64)[made], codes[made], list(map(path_of, known))
        self.times, self.values, self.floors, self.prices = np.array([times, values, floors, prices])[:, made]


def _bids(events: Iterable[Event]) -> Iterator[_Bids]:
    """At least one batch, so that an empty log has its header."""
    columns: list[list[Any]] = [[] for _ in range(6)]
    for event in events:
        if isinstance(event, Offered):
            row = event.now, event.value, event.floor, event.segment, event.id, event.price
            for column, cell in zip(columns, row, strict=True):
                column.append(cell)
        elif isinstance(event, OfferedMany):
            times = [event.now] * len(event.ids)
            rows: list[list[Any]] = [times, event.values, event.floors, event.segments, event.ids, event.prices]
            for column, cells in zip(columns, rows, strict=True):
                column.extend(cells)
        if len(columns[0]) >= _BATCH:
            yield _Bids(*columns)
            columns = [[] for _ in columns]
    yield _Bids(*columns)


def _survey(journal: Journal, rules: Snapshot, news: _News) -> tuple[int, float]:
    """The most parts in a segment, and the time before which a bid with no news has lost.

    Where only wins are reported, waiting for expiry would end the log with nothing but wins. So, as in the bidder,
    silence is also a loss once a later bid has won and the usual wait for a win has passed.
    """
    depth, latest_win, waited, wins = 0, -math.inf, 0.0, 0
    for bids in _bids(journal.events()):
        ranks, _, heard = news.of(bids.ids)
        won = ranks == _WON
        depth = max([depth, *map(len, bids.paths)])
        latest_win = bids.times[won].max(initial=latest_win)
        waited, wins = waited + (heard - bids.times)[won].sum(), wins + int(won.sum())
    if rules.silence != "loss":
        return depth, -math.inf
    return depth, max(news.latest - rules.expire_after, latest_win - waited / max(wins, 1))


def _segment_columns(fitted_on: list[str], depth: int) -> list[str]:
    """The names that the server's model was fitted with, if they will do."""
    taken = {"time", "value", "floor", "bid", "won", "min_to_win"}
    if len(fitted_on) >= depth and taken.isdisjoint(map(str.lower, fitted_on)):
        return fitted_on
    return ["segment", *(f"segment_{part}" for part in range(2, depth + 1))][:depth]
