"""Writing a table batch by batch, in the format that its name asks for."""

import gzip
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import accumulate, count
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crossbandit.errors import InputError
from crossbandit.files import PathLike, replacing
from crossbandit.tables.arrays import from_numpy, from_strings
from crossbandit.tables.cells import Text
from crossbandit.tables.part import key
from crossbandit.tables.sinks import DelimitedSink, JsonLinesSink, ParquetSink, Sink, WorkbookSink
from crossbandit.tables.table import Batch

Values = NDArray[Any] | list[str] | Text

_TEXT_SINKS: dict[str, Callable[[Callable[[bytes], object]], Sink]] = {
    ".csv": lambda write: DelimitedSink(write, ","),
    ".tsv": lambda write: DelimitedSink(write, "\t"),
    ".jsonl": JsonLinesSink,
    ".ndjson": JsonLinesSink,
}
_FILE_SINKS: dict[str, Callable[[Path], Sink]] = {".parquet": ParquetSink, ".xlsx": WorkbookSink}


class Writer:
    """Adds rows to a table. `writing` makes one."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._names: list[str] | None = None
        self._rows = 0

    def expect(self, lengths: Iterable[int]) -> None:
        """Refuse now, and not after a long wait, batches of these lengths if the format cannot hold them all."""
        if self._sink.most_rows < math.inf and any(rows > self._sink.most_rows for rows in accumulate(lengths)):
            most = self._sink.most_rows + 1
            raise InputError(f"an xlsx sheet holds {most:,} rows at most: write .csv or .parquet instead")

    def write(self, columns: Mapping[str, Values], beside: Batch | None = None) -> None:
        """Add rows, in which NaN is an empty cell. Every call must give the same columns.

        The columns of `beside` come first, under their own names. If one of those is `bid`, ours becomes `bid_2`.
        """
        if beside is not None and beside.originals is None:
            raise ValueError("a batch to write beside must be read with keep_all=True")
        originals = (beside.originals or []) if beside is not None else []
        names = _distinct([name for name, _ in originals], list(columns))
        arrays = [*(array for _, array in originals), *map(_array, columns.values())]
        batch = pa.RecordBatch.from_arrays(arrays, names)
        if self._names is None:
            self._names = names
            self._sink.start(batch.schema)
        elif names != self._names:
            raise ValueError(f"the columns changed from {self._names} to {names}")
        self._rows += len(batch)
        self.expect([self._rows])
        if len(batch):
            self._sink.write(batch)


@contextmanager
def writing(path: PathLike | None) -> Iterator[Writer]:
    """Write to `path`, which changes only if the block succeeds; with None, write CSV to standard output.

    >>> with writing(None) as writer:
    ...     writer.write({"site": ["news", "=1+1"], "bid": np.array([0.5, np.nan])})
    site,bid
    news,0.5
    '=1+1,
    """
    with ExitStack() as stack:
        sink = _TEXT_SINKS[".csv"](_print) if path is None else _open(Path(path), stack)
        stack.callback(sink.close)
        yield Writer(sink)


def _open(path: Path, stack: ExitStack) -> Sink:
    zipped = path.suffix.lower() == ".gz"
    suffix = (Path(path.stem).suffix or ".csv" if zipped else path.suffix).lower()
    if suffix in _FILE_SINKS and not zipped:
        return _FILE_SINKS[suffix](stack.enter_context(replacing(path)))
    if suffix not in _TEXT_SINKS:
        raise InputError(
            f"cannot tell which format to write {path} in: end its name with .csv, .tsv or .jsonl "
            "(and then .gz, to compress it), .parquet or .xlsx"
        )
    file = stack.enter_context(stack.enter_context(replacing(path)).open("wb"))
    if zipped:
        return _TEXT_SINKS[suffix](stack.enter_context(gzip.GzipFile("", "wb", 1, file, mtime=0)).write)
    return _TEXT_SINKS[suffix](file.write)


def _print(data: bytes) -> None:
    if hasattr(sys.stdout, "buffer"):  # UTF-8 whatever the locale, as in a file
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
    else:
        sys.stdout.write(data.decode())


def _array(values: Values) -> pa.Array:
    if isinstance(values, Text):
        return from_strings(values.names).take(from_numpy(values.codes))
    return from_numpy(values) if isinstance(values, np.ndarray) else from_strings(values)


def _distinct(theirs: list[str], ours: list[str]) -> list[str]:
    """All the names, with a number added to an exact repeat, and to one of ours that a reader would confuse."""
    taken = set(map(key, theirs))
    names: dict[str, None] = {}
    numbers: defaultdict[str, Iterator[int]] = defaultdict(lambda: count(2))
    for position, name in enumerate(theirs + ours):
        if name in names or (position >= len(theirs) and key(name) in taken):
            name = next(f"{name}_{number}" for number in numbers[name] if key(f"{name}_{number}") not in taken)
        taken.add(key(name))
        names[name] = None
    return list(names)
