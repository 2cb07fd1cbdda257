"""Putting a log's rows in order of time, in bounded memory, whatever the order of its rows and files.

Rows with the same time are put in an order that depends only on what they hold. To keep the order of the file there
would leave wins ahead of losses within each day of a log that has only dates.
"""

import shutil
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import chain, takewhile
from typing import Any, Generic, Self, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit.auctions.arrays import Floats, Mask, Whole
from crossbandit.auctions.features.keys import Keys, scramble
from crossbandit.errors import InputError
from crossbandit.tables.arrays import from_numpy, to_numpy
from crossbandit.tables.part import BATCH_ROWS

KEPT_ROWS = 250_000  # a log this short is kept in memory
_SHARE_OF_DISK = 0.25  # of the temporary folder's free space: the most to take merely to save time
MOST_TIED = 250_000  # more rows than this with one time are only shuffled, so that memory stays bounded
_SORTING_MEMORY = "900MB"  # beyond which DuckDB spills to the temporary folder


@dataclass(frozen=True, kw_only=True)
class Rows:
    """Some rows of a log. Each array has an entry for each row, and is None if the log has no such column."""

    keys: Keys  # of each request's segment and features
    times: Floats | None = None  # Unix seconds
    exchanges: Keys | None = None  # a key for each row's exchange, which `exchange_names` spells
    exchange_names: dict[int, str] = field(default_factory=dict)
    positions: Whole | None = None  # where each row stands in the source, from 0

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: slice | Mask | Whole) -> Self:
        if isinstance(rows, slice):
            return self.with_arrays({name: array[rows] for name, array in self.arrays().items()})
        places = np.flatnonzero(rows) if rows.dtype == bool else rows  # `take` is several times as fast as indexing
        return self.with_arrays({name: array.take(places, axis=0) for name, array in self.arrays().items()})

    def exchange_numbers(self, numbers_of: Callable[[list[str]], Whole]) -> Whole:
        """Each row's exchange, by the numbers that a bidder gives to a list of names; 0 where there is none."""
        if self.exchanges is None:
            return np.zeros(len(self), np.int64)
        keys, names = zip(*sorted(self.exchange_names.items()), strict=True)
        return numbers_of(list(names))[np.searchsorted(keys, self.exchanges)]

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {name: array for name, array in vars(self).items() if isinstance(array, np.ndarray)}

    def with_arrays(self, arrays: dict[str, Any]) -> Self:
        return replace(self, **arrays)

    def columns(self) -> dict[str, pa.Array]:
        """As Arrow columns, with one for each column of keys."""
        flat = self.arrays() | {f"keys_{i}": column for i, column in enumerate(self.keys.T)}
        return {name: from_numpy(array, np.zeros(0, bool)) for name, array in flat.items() if name != "keys"}

    def with_columns(self, batch: pa.RecordBatch) -> Self:
        """Rows of the same kind as these, from what `columns` gave."""
        own = self.arrays()
        keys = np.empty((len(batch), own.pop("keys").shape[1]), np.int64)
        for i in range(keys.shape[1]):
            keys[:, i] = to_numpy(batch[f"keys_{i}"], np.int64)
        stored = {name: np.uint8 if array.dtype == bool else array.dtype for name, array in own.items()}
        arrays = {name: to_numpy(batch[name], stored[name]).astype(array.dtype) for name, array in own.items()}
        return self.with_arrays(arrays | {"keys": keys})


R = TypeVar("R", bound=Rows)


def joined(batches: Sequence[R]) -> R:
    """Several batches as one."""
    if len(batches) == 1:
        return batches[0]
    first = batches[0]
    return first.with_arrays({name: np.concatenate([vars(rows)[name] for rows in batches]) for name in first.arrays()})


class Ordered(Generic[R]):
    """A log that has been checked, and can be read in order of time any number of times, from any thread.

    `read` makes one pass over the source. Parsing costs ten times as much as reading arrays back, so its rows are kept,
    in memory or in a temporary file. Only a log that is in order, and too large for that file, is parsed again.
    """

    def __init__(self, read: Callable[[], Iterator[R]], progress: Callable[[int], None] = lambda rows: None) -> None:
        self._read, self.rows, self.was_in_order = read, 0, True
        batches = takewhile(lambda rows: self.was_in_order, self._counted(read(), progress))
        self._kept: Iterable[R] | None = None
        with suppress(_NoRoomError):
            self._kept = stored(_ties_broken(batches), _SHARE_OF_DISK * shutil.disk_usage(tempfile.gettempdir()).free)
        deque(batches, maxlen=0)
        if not self.was_in_order:
            self._kept = None  # which frees the file first
            self._kept = stored(_ties_broken(_by_time(self._counted(read(), progress))))

    def __iter__(self) -> Iterator[R]:
        if self._kept is None and not self.was_in_order:  # in another process, which has no copy of the sorted file
            self._kept = stored(_ties_broken(_by_time(self._read())))
        return _ties_broken(self._read()) if self._kept is None else iter(self._kept)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": self._kept if isinstance(self._kept, list) else None}

    def _counted(self, batches: Iterator[R], progress: Callable[[int], None]) -> Iterator[R]:
        self.rows, latest, tied = 0, -np.inf, 0
        for rows in filter(len, batches):
            self.rows += len(rows)
            if (times := rows.times) is not None and self.was_in_order:
                tied += int(np.count_nonzero(times == latest))
                self.was_in_order = bool(times[0] >= latest and (times[1:] >= times[:-1]).all() and tied <= MOST_TIED)
                latest, tied = times[-1], tied if times[-1] == latest else int(np.count_nonzero(times == times[-1]))
            progress(self.rows)
            yield rows


def stored(batches: Iterable[R], most_bytes: float = np.inf) -> Iterable[R]:
    """The batches, to be read any number of times: in a list if they are short, and otherwise in a temporary file."""
    head, rows, batches = [], 0, iter(batches)
    for batch in batches:
        head.append(batch)
        if (rows := rows + len(batch)) > KEPT_ROWS:
            return _OnDisk(chain(head, batches), most_bytes)
    return head


class _NoRoomError(Exception):
    """The rows would take more of the temporary folder than they may."""


class _OnDisk(Generic[R]):
    def __init__(self, batches: Iterable[R], most_bytes: float) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it has no name, so not even a kill leaves it behind)
        weakref.finalize(self, self._file.close)
        self._lock, self._batches = threading.Lock(), []
        for rows in batches:
            if (start := self._file.tell()) > most_bytes:
                raise _NoRoomError
            self._like = rows[np.arange(0)]
            self._batches.append((start, len(rows)))
            try:
                self._file.writelines(np.ascontiguousarray(array).data for array in rows.arrays().values())
            except OSError as error:
                raise _no_room(error) from None

    def __iter__(self) -> Iterator[R]:
        for start, rows in self._batches:
            arrays = {name: np.empty((rows, *a.shape[1:]), a.dtype) for name, a in self._like.arrays().items()}
            with self._lock:
                self._file.seek(start)
                for array in arrays.values():
                    self._file.readinto(array.data)
            yield self._like.with_arrays(arrays)


@contextmanager
def database() -> Iterator["Database"]:
    """A DuckDB database that spills to the temporary folder, and is gone after the block."""
    import duckdb

    with tempfile.TemporaryDirectory(prefix="crossbandit-") as folder:
        settings: dict[str, Any] = {"memory_limit": _SORTING_MEMORY, "temp_directory": folder, "threads": 1}
        with duckdb.connect(config=settings) as connection:
            connection.execute("SET enable_progress_bar = false")
            opened = Database(connection)
            try:
                yield opened
            except (duckdb.Error, OSError) as error:
                raise opened.failure or _no_room(error) from None


def _no_room(error: Exception) -> InputError:
    return InputError(f"cannot sort the log in {tempfile.gettempdir()} (TMPDIR names another folder): {error}")


class Database:
    def __init__(self, connection: Any) -> None:
        self.connection = connection
        self.failure: BaseException | None = None  # of a stream, which DuckDB would report only as text

    def stream(self, name: str, batches: Iterable[dict[str, pa.Array]]) -> None:
        """Let one query read `batches`, of which there is at least one, as the table `name`."""
        records = (pa.RecordBatch.from_arrays(list(columns.values()), list(columns)) for columns in batches)
        first = next(records)

        def watched() -> Iterator[pa.RecordBatch]:
            try:
                yield from chain([first], records)
            except (Exception, KeyboardInterrupt) as error:
                self.failure = error
                raise

        self.connection.register(name, pa.RecordBatchReader.from_batches(first.schema, watched()))

    def run(self, query: str) -> list[Any]:
        return list(self.connection.execute(query).fetchall())

    def batches(self, query: str) -> Iterator[pa.RecordBatch]:
        yield from self.connection.sql(query).to_arrow_reader(BATCH_ROWS)


def sorted_by(order: str, batches: Iterable[R]) -> Iterator[R]:
    """The rows in the order of an SQL expression over their fields."""
    batches = iter(batches)
    if (first := next(batches, None)) is not None:
        with database() as sorter:
            sorter.stream("log", (rows.columns() for rows in chain([first], batches)))
            yield from map(first.with_columns, sorter.batches(f"SELECT * FROM log ORDER BY {order}"))


def _by_time(batches: Iterable[R]) -> Iterator[R]:
    return sorted_by("times, hash(positions)", batches)


def _ties_broken(batches: Iterable[R]) -> Iterator[R]:
    """Rows that are in order of time, with those of each time in the order that their content gives."""
    waiting: list[R] = []  # the rows of the latest time, which may go on in the next batch
    for rows in filter(len, batches):
        if rows.times is None:
            yield rows
            continue
        cut = int(np.searchsorted(rows.times, rows.times[-1]))
        goes_on = waiting and vars(waiting[0])["times"][0] == rows.times[-1] and sum(map(len, waiting)) <= MOST_TIED
        if (cut or waiting) and not goes_on:
            yield _by_content(joined([*waiting, rows[:cut]]))
            waiting = []
        waiting.append(rows[cut:])
    if waiting:
        yield _by_content(joined(waiting))


def _by_content(rows: R) -> R:
    assert rows.times is not None
    if not (tied := rows.times[1:] == rows.times[:-1]).any():
        return rows
    digests = np.zeros(len(rows), np.int64)
    for name, array in rows.arrays().items():
        if name != "positions":
            bits = np.where(np.isnan(array), -1.0, array).view(np.int64) if array.dtype.kind == "f" else array
            _absorb(digests, np.ascontiguousarray(bits.reshape(len(rows), -1), np.int64))
    # A row's rank is the number of its time in the high bits, and its digest in the low ones.
    spare = 63 - len(rows).bit_length()
    groups = np.r_[0, np.cumsum(~tied)] << spare
    order = np.argsort(groups | digests >> 63 - spare)
    digests = digests[order]
    if (repeats := digests[1:] == digests[:-1]).any():  # copies of a row would otherwise all come together
        places = np.arange(len(rows))
        copies = places - np.maximum.accumulate(np.where(np.r_[False, repeats], 0, places))
        again = digests.copy()
        _absorb(again, copies[:, None].copy())
        order = order[np.argsort(groups | np.where(copies > 0, again, digests) >> 63 - spare)]
    return rows[order]


@_jit.kernel
def _absorb(digests: Whole, table: Whole) -> None:
    for row in range(len(table)):
        mixed = 0  # the terms do not wait for each other, so the processor overlaps them
        for column in range(table.shape[1]):
            mixed ^= scramble(table[row, column] ^ column)
        digests[row] = scramble(digests[row] >> 1 ^ mixed)
