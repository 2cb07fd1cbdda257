"""The journal as a log of bids and their outcomes, which `crossbandit fit` reads.

A scratch bidder repeats the journal, so what each bid came to is decided by the engine's own rules. It holds as many
bids as the server does, and each is read just before it is overwritten, so memory does not grow with the journal.
Requests and outcomes wait in temporary files, because the columns are known only at the end.
"""

import logging
import pickle
import tempfile
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from crossbandit import checkpoint
from crossbandit.auctions.bidder import Bidder
from crossbandit.auctions.features.keys import MOST_FEATURES
from crossbandit.auctions.features.requests import path_of
from crossbandit.errors import InputError
from crossbandit.files import PathLike, check_outputs
from crossbandit.service import journal, playback
from crossbandit.service.events import Adopted, Budgeted, Event, Priced, PricedMany, bids_in
from crossbandit.service.journal import Gap, Reader, Setup
from crossbandit.service.messages import MOST_ROWS
from crossbandit.tables import Text, writing
from crossbandit.tables.part import key

_BATCH = 16_384  # bids
_NAMES_COUNTED = 100_000  # of features, in case a caller makes up new ones without end
_OF_THE_SERVER = ("tick", "auction", "price_per", "expire_after", "silence", "billing")
_OWN_COLUMNS = {"time", "value", "floor", "ceiling", "bid", "won", "min_to_win", "exchange", "campaign", "auction"}
_OWN_COLUMNS |= {"auction_id", "holdout", "billed_price", "spend"}
_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(list[Priced]).decode
_log = logging.getLogger(__name__)


class Exported(NamedTuple):
    rows: int
    settings: dict[str, Any]  # of the server's bidder
    segments: list[str]  # the names of columns
    features: list[str]


def export(folder: Path, out: PathLike | None) -> Exported:
    """Write a row for each bid that the journal still holds."""
    if not (folder / journal.NAME).is_file():
        raise InputError(f"{folder} is not a server's state folder: it has no {journal.NAME}")
    check_outputs([out], [folder / journal.NAME])
    with writing(out) as writer, tempfile.TemporaryFile() as requests, tempfile.TemporaryFile() as outcomes:
        with closing(Reader(folder)) as reader:
            setup = _setup(reader)
            spool = _Spool(setup, requests, outcomes)
            spool.bidder.configure(**reader.legacy.rules_at(reader.start))
            for event in _intact(reader):
                spool.play(event, folder)
            spool.finish()
        segments = _segment_columns(setup.segment_columns, spool.depth)
        features = _feature_columns(spool.names, _OWN_COLUMNS | set(map(key, segments)))
        for encoded, results in zip(_unspooled(requests), _unspooled(outcomes), strict=True):
            writer.write(_table(_decode(encoded), results, setup.settings["auction"], segments, features))
    return Exported(spool.written, setup.settings, segments, list(features.values()))


def _setup(reader: Reader) -> Setup:
    if reader.setup:
        return reader.setup
    for snapshot in reader.snapshots:  # they have the settings too
        with suppress(InputError, OSError):
            return Setup.of(checkpoint.load_as(Bidder, snapshot.path), None)
    if reader.faults or reader.snapshots:
        raise InputError(f"{reader.folder} is damaged: {'; '.join(reader.faults) or 'its snapshot cannot be read'}")
    raise InputError(f"no server has run in {reader.folder} yet")


def _intact(reader: Reader) -> Iterator[Event]:
    missing = 0
    for event in reader.events(reader.start):
        if isinstance(event, Gap):
            missing += event.size
        else:
            yield event
    if missing or reader.faults:
        causes = "; ".join([*reader.faults, *[f"{missing:,} bytes of events are missing or altered"] * bool(missing)])
        _log.warning("The journal is incomplete (%s), so some bids and outcomes are not in the export.", causes)


class _Spool:
    """Writes batches of bids to one file, and later their outcomes, in the same batches, to another."""

    def __init__(self, setup: Setup, requests: IO[bytes], outcomes: IO[bytes]) -> None:
        self.requests, self.outcomes, self.capacity = requests, outcomes, setup.capacity
        settings = {name: setup.settings[name] for name in _OF_THE_SERVER}
        room = self.capacity + 2 * (_BATCH + MOST_ROWS)
        self.bidder = Bidder(**settings, strategy="constant:0.5", max_pending=room)
        for campaign in setup.campaigns:
            self.bidder.configure(campaign=campaign, budget=None)
        self.depth = self.made = self.written = 0  # the most parts in a segment; bids
        self.names: Counter[str] = Counter()
        self._batch: list[Priced] = []
        self._open: deque[int] = deque()  # the sizes of the batches whose outcomes can still change

    def play(self, event: Event, folder: Path) -> None:
        bids = bids_in(event)
        # Outcomes do not depend on budgets, and with no model, outages are judged by the rate of wins, as in `fit`.
        if isinstance(event, Priced):
            event = msgspec.structs.replace(event, segment=None, features=None)
        elif isinstance(event, PricedMany):
            event = msgspec.structs.replace(event, segments=None, features=None)
        elif isinstance(event, Budgeted):
            event = Budgeted(event.now, None, None, campaign=event.campaign)
        if isinstance(event, Adopted) or playback.refusals(event, self.bidder, folder):
            return
        self._batch += bids
        self.made += len(bids)
        if len(self._batch) >= _BATCH:
            self._write_requests()
        while self._open and self.made - self.written - self._open[0] >= self.capacity:
            self._write_outcomes()

    def finish(self) -> None:
        self._write_requests()  # even if empty, so that an empty log has its header
        while self._open:
            self._write_outcomes()

    def _write_requests(self) -> None:
        batch, self._batch = self._batch, []
        self.depth = max([self.depth, *(len(path_of(segment)) for segment in {bid.segment for bid in batch})])
        if len(self.names) < _NAMES_COUNTED:
            self.names.update(name for bid in batch if bid.features for name in bid.features)
        pickle.dump(_encode(batch), self.requests)
        self._open.append(len(batch))

    def _write_outcomes(self) -> None:
        first, self.written = self.written, self.written + self._open.popleft()
        held = self.bidder.held(first, self.written)
        spend = held.paid * held.multiplier / self.bidder.settings["price_per"]
        results = np.stack([held.won, held.min_to_win, np.where(held.billed, held.paid, np.nan), spend])
        pickle.dump(results, self.outcomes)


def _unspooled(file: IO[bytes]) -> Iterator[Any]:
    end = file.tell()
    file.seek(0)
    while file.tell() < end:
        yield pickle.load(file)  # of this process's own, which has no name for another to open


def _table(
    bids: list[Priced], results: NDArray[np.float64], auction: str, segments: list[str], features: dict[str, str]
) -> dict[str, Any]:
    def numbers(field: str) -> NDArray[np.float64]:
        return np.array([getattr(bid, field) for bid in bids], float)

    def texts(field: str, default: str = "") -> list[str]:
        return [getattr(bid, field) or default for bid in bids]

    won, minimums, billed_prices, spend = results
    limit = "ceiling" if auction == "procurement" else "floor"
    table: dict[str, Any] = {"time": numbers("now"), "value": numbers("value"), limit: numbers(limit)}
    table |= {"bid": numbers("price"), "won": _flags(won), "min_to_win": minimums}
    paths = {segment: path_of(segment) for segment in {bid.segment for bid in bids}}
    for part, name in enumerate(segments):
        table[name] = [(paths[bid.segment][part:] or ("",))[0] for bid in bids]
    table |= {"exchange": texts("exchange"), "campaign": texts("campaign"), "auction": texts("auction", auction)}
    table["auction_id"] = texts("auction_id")
    table["holdout"] = _flags(np.where(np.isnan(numbers("baseline")), np.nan, numbers("held_out")))
    table |= {"billed_price": billed_prices, "spend": spend}
    return table | _feature_cells(bids, features)


def _flags(flags: NDArray[np.float64]) -> Text:
    return Text(np.nan_to_num(flags, nan=2).astype(np.int64), ["0", "1", ""])


def _feature_cells(bids: list[Priced], features: dict[str, str]) -> dict[str, list[str]]:
    """As text, in which the bidder reads a number or a truth value as it did in JSON."""
    cells = {column: [""] * len(bids) for column in features.values()}
    each = [bid.features or {} for bid in bids]
    for name in set().union(*each):
        if column := features.get(key(name)):
            rows = zip(cells[column], each, strict=True)
            cells[column] = [cell if (value := given.get(name)) is None else str(value) for cell, given in rows]
    return cells


def _segment_columns(fitted_on: list[str], depth: int) -> list[str]:
    """The names that the server's model was fitted with, if they will do."""
    if len(fitted_on) >= depth and _OWN_COLUMNS.isdisjoint(map(key, fitted_on)):
        return fitted_on
    return ["segment", *(f"segment_{part}" for part in range(2, depth + 1))][:depth]


def _feature_columns(names: Counter[str], taken: set[str]) -> dict[str, str]:
    """The column for each feature, by the form of its name that ignores case and spaces."""
    columns: dict[str, str] = {}
    for name, _ in names.most_common():
        if key(name) not in columns:
            column = name
            while key(column) in taken:
                column = f"feature_{column}"
            if column != name:
                _log.warning("The feature %r is in the column %r, and fit will know it by that name.", name, column)
            columns[key(name)] = column
            taken = taken | {key(column)}
        if len(columns) == MOST_FEATURES < len(names):
            _log.warning("Only the %d commonest features are in the export.", MOST_FEATURES)
            break
    return columns
