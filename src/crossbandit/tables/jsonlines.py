"""JSON Lines: one object a line.

A key or a type may first appear on any line, so opening a file reads it through once. Arrow parses each block whose
types agree; Python parses the others.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from crossbandit.errors import InputError
from crossbandit.tables.arrays import EXACT_INTEGERS, common_type, from_values, to_type
from crossbandit.tables.lines import check_text, count_lines, open_text, read_block
from crossbandit.tables.part import Chunk, Part, whole

_SCALARS = (pa.null(), pa.bool_(), pa.int64(), pa.float64())


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError("a key appears twice")
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_constant=str)


def _with_arrow(text: str, rows: range, schema: pa.Schema | None) -> pa.Table | None:
    if not text.startswith("{") or text.count("\n{") != len(rows) - 1:
        return None
    data = text.encode()
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(schema, unexpected_field_behavior="infer" if schema is None else "ignore"),
        )
    except pa.ArrowInvalid:
        return None
    return table if table.num_rows == len(rows) else None


def _may_be_rounded(column: pa.ChunkedArray) -> bool:
    """Arrow reads a whole number too long for 64 bits, such as an identifier, as a float."""
    return column.type == pa.float64() and bool(pc.max(pc.abs(column)).as_py() >= EXACT_INTEGERS)


class JsonLines(Part):
    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path, self.name, self.encoding = path, str(path), encoding
        kinds = defaultdict(set)
        for text, rows in self._blocks():
            table = _with_arrow(text, rows, None)
            if table is None or any(map(_may_be_rounded, table.columns)):
                records = self._records(text, rows).values()
                for name in dict.fromkeys(name for record in records for name in record):
                    kinds[name].add(from_values([record.get(name) for record in records]).type)
            else:
                for field in table.schema:
                    kinds[field.name].add(field.type if field.type in _SCALARS else pa.string())
        self.schema = pa.schema([(name, common_type(found)) for name, found in kinds.items()])

    def chunks(self, wanted: Sequence[int]) -> Iterator[Chunk]:
        schema = pa.schema([self.schema[i] for i in wanted])
        for text, rows in self._blocks():
            if (table := _with_arrow(text, rows, schema)) is not None:
                yield Chunk(whole(table), rows)
                continue
            records = self._records(text, rows)
            columns = [
                to_type(from_values([record.get(field.name) for record in records.values()]), field.type)
                for field in schema
            ]
            yield Chunk(columns, np.array(list(records), dtype=np.int64))

    def _blocks(self) -> Iterator[tuple[str, range]]:
        rows = range(1, 1)
        with open_text(self.path, self.encoding) as file:
            while text := read_block(file, self.name):
                check_text(text, self.name, rows.stop, self.encoding)
                rows = range(rows.stop, rows.stop + count_lines(text.encode()))
                yield text, rows

    def _records(self, text: str, rows: range) -> dict[int, dict[str, Any]]:
        records = {}
        for row, line in zip(rows, text.split("\n"), strict=False):
            if not line.strip():
                continue
            try:
                records[row] = _DECODER.decode(line)
                if not isinstance(records[row], dict):
                    raise ValueError("found another kind of value")
            except (ValueError, RecursionError) as error:
                cause = error.msg if isinstance(error, json.JSONDecodeError) else error
                raise InputError(
                    f"{self.where(row)}: JSON Lines holds one whole object a line, but this is {line[:60]!r} ({cause})"
                ) from None
        return records
