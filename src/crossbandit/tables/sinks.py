"""The formats that a table can be written in."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from crossbandit.errors import InputError, needs_extra
from crossbandit.tables.arrays import from_strings, literal, to_bytes, to_strings

SHEET_ROWS = 1_048_576
CELL_CHARACTERS = 32_767
_NEEDS_QUOTES = r'["\r\n,;\t]'
_FORMULA = r"^'*\s*[-+=@]"
_SIGNED_NUMBER = r"^\s*[-+][\d.,]*([eE][-+]?\d+)?\s*$"


class Sink:
    most_rows: float = math.inf

    def start(self, schema: pa.Schema) -> None:
        """Called once, before the first rows."""

    def write(self, batch: pa.RecordBatch) -> None:
        raise NotImplementedError

    def close(self) -> None:
        """Called once, even if nothing was written."""


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def _concatenated(*pieces: pa.Array | str) -> pa.Array:
    arguments = [literal(piece) if isinstance(piece, str) else piece for piece in (*pieces, "")]
    return pc.binary_join_element_wise(*arguments, null_handling="replace")


class DelimitedSink(Sink):
    """Arrow's own writer quotes all text or none, and writes a lone empty cell as a blank line, which readers skip."""

    def __init__(self, write: Callable[[bytes], object], separator: str) -> None:
        self._write, self._separator = write, separator

    def start(self, schema: pa.Schema) -> None:
        self.write(pa.RecordBatch.from_arrays([from_strings([name]) for name in schema.names], schema.names))

    def write(self, batch: pa.RecordBatch) -> None:
        cells = [self._cells(column) for column in batch.columns]
        if len(cells) == 1:
            cells = [pc.if_else(pc.equal(_concatenated(cells[0]), literal("")), literal('""'), cells[0])]
        pieces = [piece for column in cells for piece in (self._separator, column)]
        self._write(to_bytes(_concatenated(*pieces[1:], "\n")))

    def _cells(self, column: pa.Array) -> pa.Array:
        texts = to_strings(column)
        if (
            _is_number(column.type)
            or not pc.any(pc.match_substring_regex(texts, f"{_FORMULA}|{_NEEDS_QUOTES}")).as_py()
        ):
            return texts
        # A leading apostrophe makes a spreadsheet show the cell as text instead of running it.
        runs = pc.and_not(pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, _SIGNED_NUMBER))
        texts = pc.if_else(runs, _concatenated("'", texts), texts)
        quoted = _concatenated('"', pc.replace_substring(texts, '"', '""'), '"')
        return pc.if_else(pc.match_substring_regex(texts, _NEEDS_QUOTES), quoted, texts)


class JsonLinesSink(Sink):
    def __init__(self, write: Callable[[bytes], object]) -> None:
        self._write = write
        self._encode = json.JSONEncoder(ensure_ascii=False, default=str).encode

    def write(self, batch: pa.RecordBatch) -> None:
        pieces = []
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            pieces += [",", f"{self._encode(name)}:", pc.coalesce(self._values(column), literal("null"))]
        self._write(to_bytes(_concatenated("{", *pieces[1:], "}\n")))

    def _values(self, column: pa.Array) -> pa.Array:
        if pa.types.is_nested(column.type):
            return from_strings([self._encode(value) for value in column.to_pylist()])
        texts = to_strings(column)
        if pa.types.is_floating(column.type):  # JSON has no number for infinity or NaN
            return pc.if_else(pc.is_finite(column), texts, _concatenated('"', texts, '"'))
        if _is_number(column.type) or pa.types.is_boolean(column.type):
            return texts
        encoded = texts.dictionary_encode()
        return from_strings([self._encode(text) for text in encoded.dictionary.to_pylist()]).take(encoded.indices)


class ParquetSink(Sink):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: Any = None

    def start(self, schema: pa.Schema) -> None:
        from pyarrow.parquet import ParquetWriter

        self._file = ParquetWriter(self._path, schema, write_page_checksum=True)

    def write(self, batch: pa.RecordBatch) -> None:
        self._file.write_batch(batch)

    def close(self) -> None:
        if self._file is None:
            self.start(pa.schema([]))
        self._file.close()


class WorkbookSink(Sink):
    def __init__(self, path: Path) -> None:
        with needs_extra("excel"):
            import openpyxl

        self._path, self.most_rows = path, SHEET_ROWS - 1
        self._book = openpyxl.Workbook(write_only=True)
        self._sheet = self._book.create_sheet()
        self._cells = openpyxl.cell.cell

    def start(self, schema: pa.Schema) -> None:
        self._sheet.append([self._text(name) for name in schema.names])

    def write(self, batch: pa.RecordBatch) -> None:
        columns = [
            (column if _is_number(column.type) or pa.types.is_boolean(column.type) else to_strings(column)).to_pylist()
            for column in batch.columns
        ]
        for row in zip(*columns, strict=True):
            self._sheet.append([self._cell(value) for value in row])

    def close(self) -> None:
        self._book.save(self._path)

    def _cell(self, value: Any) -> Any:
        if value is None:
            return None
        # A spreadsheet keeps 15 digits of a number, which would change a long identifier.
        if isinstance(value, str) or not math.isfinite(value) or (isinstance(value, int) and abs(value) >= 10**15):
            return self._text(str(value))
        return value

    def _text(self, text: str) -> Any:
        if len(text) > CELL_CHARACTERS or self._cells.ILLEGAL_CHARACTERS_RE.search(text):
            raise InputError(f"an xlsx cell cannot hold {text[:80]!r}: write .csv or .parquet instead")
        cell = self._cells.WriteOnlyCell(self._sheet, text)
        cell.data_type = "s"  # never a formula
        return cell
