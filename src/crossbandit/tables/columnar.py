"""Sources whose columns already have types: Parquet files, the keys of partitions, and tables in memory."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from crossbandit.errors import InputError
from crossbandit.tables.arrays import from_numpy, from_values, literal
from crossbandit.tables.part import BATCH_ROWS, Chunk, Part, key, whole


class Parquet(Part):
    def __init__(self, path: Path) -> None:
        self.path, self.name = path, str(path)
        with self._open() as file:
            self.schema = file.schema_arrow

    def _open(self) -> Any:
        from pyarrow.parquet import ParquetFile

        # With a buffer, memory does not grow with the size of a row group.
        return ParquetFile(self.path, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True)

    def chunks(self, wanted: Sequence[int]) -> Iterator[Chunk]:
        names = self.schema.names
        # Parquet selects by name, and a name may be repeated, or be the path of a nested field.
        by_name = len(set(names)) == len(names) and not any("." in names[i] for i in wanted)
        selection = [names[i] for i in wanted] if by_name else None
        row = 1
        with self._open() as file:
            for batch in file.iter_batches(BATCH_ROWS, columns=selection, use_threads=False):
                yield Chunk(batch.select(selection or wanted).columns, range(row, row + len(batch)))
                row += len(batch)


class Partition(Part):
    """A file in folders such as day=2026-01-31, with a column for each of those keys that it lacks."""

    def __init__(self, file: Part, keys: Mapping[str, str]) -> None:
        own = set(map(key, file.schema.names))
        self._file, self._keys = file, {name: value for name, value in keys.items() if key(name) not in own}
        self.name, self.expects_decimal_point = file.name, file.expects_decimal_point
        self.header_may_be_data = file.header_may_be_data
        self.schema = pa.schema([*file.schema, *((name, pa.string()) for name in self._keys)])

    def chunks(self, wanted: Sequence[int]) -> Iterator[Chunk]:
        width, values = len(self._file.schema), list(self._keys.values())
        own = [i for i in wanted if i < width]
        for chunk in self._file.chunks(own or [0]):
            keys = [pa.repeat(literal(values[i - width]), len(chunk.rows)) for i in wanted if i >= width]
            yield Chunk([*chunk.columns[: len(own)], *keys], chunk.rows)


class InMemory(Part):
    name = "the table"

    def __init__(self, source: Any) -> None:
        pandas = sys.modules.get("pandas")
        if isinstance(source, Mapping) or (pandas and isinstance(source, pandas.DataFrame)):
            names = [str(name) for name in source]
            columns = [_column(str(name), values) for name, values in source.items()]
            if len({len(column) for column in columns}) > 1:
                lengths = ", ".join(f"{name!r} has {len(c)}" for name, c in zip(names, columns, strict=True))
                raise InputError(f"the table's columns differ in length: {lengths}")
            self.table = pa.Table.from_arrays(columns, names)
        elif hasattr(source, "__arrow_c_stream__"):
            self.table = pa.RecordBatchReader.from_stream(source).read_all()
        else:
            raise InputError(
                f"cannot read a table from {type(source).__name__}: give a path, a list of paths, "
                "a pandas, Polars or Arrow table, or a dict of columns"
            )
        self.schema = self.table.schema

    def chunks(self, wanted: Sequence[int]) -> Iterator[Chunk]:
        table = self.table.select(wanted)
        for start in range(0, table.num_rows, BATCH_ROWS):
            piece = table.slice(start, BATCH_ROWS)
            yield Chunk(whole(piece), range(start + 1, start + 1 + piece.num_rows))

    def where(self, row: int) -> str:
        return f"{self.name}, row {row} (position {row - 1})"


def _column(name: str, values: Any) -> pa.Array | pa.ChunkedArray:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(values, pandas.Series | pandas.Index | pandas.api.extensions.ExtensionArray):
        if values.dtype == object:  # any mixture of types
            return from_values(values.to_numpy(na_value=None).tolist())
        return pa.array(values, from_pandas=True)
    if isinstance(values, pa.Array):
        return values
    if hasattr(values, "__arrow_c_stream__"):
        return pa.chunked_array(values)
    if isinstance(values, np.ndarray) and values.ndim == 1:
        return from_numpy(values)
    if isinstance(values, Sequence) and not isinstance(values, str | bytes):
        return from_values(values)
    raise InputError(f"column {name!r} must be a list or a one-dimensional array, not {type(values).__name__}")
