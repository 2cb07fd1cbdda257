"""CSV and its relatives.

Arrow parses each block in which every line is one well-formed row. Any other block goes through Python's strict
reader, which is slower but can tell a cell of several lines from a stray quote, and name the row.
"""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from crossbandit.errors import InputError
from crossbandit.tables.arrays import contains, from_numpy, from_strings, to_numpy
from crossbandit.tables.layout import SAMPLE_ROWS, find_header, is_number, may_be_data, refuse_totals
from crossbandit.tables.lines import LONGEST_LINE, check_text, count_lines, open_text, read_block
from crossbandit.tables.part import Chunk, Dialect, Part, whole

_SEPARATORS = ",;\t| "
csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))


def _records(lines: Iterable[str], separator: str, *, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _sample_rows(sample: str, separator: str) -> list[list[str]]:
    rows: list[list[str]] = []
    try:
        rows.extend(islice(_records(io.StringIO(sample), separator), SAMPLE_ROWS))
    except csv.Error:
        return rows  # a quote that never closes, which is reported when its row is read
    return rows


def _plausibility(rows: list[list[str]], separator: str) -> tuple[bool, bool, float]:
    """How much like a table the rows look, when split at this separator."""
    header = find_header(rows)
    if header is None:
        return False, False, 0
    width = len(rows[header.position])
    fits = [len(row) == width for row in rows[header.position + 1 :] if row]
    share = sum(fits) / len(fits) if fits else 1
    if separator == " " and (share < 1 or not fits):  # spaces are mostly just spaces
        return False, False, 0
    return header.familiar, width > 1, share


def _unescaped(texts: pa.Array) -> pa.Array:
    """Without the apostrophe that a writer puts before text that a spreadsheet would run."""
    return pc.replace_substring_regex(texts, r"^'('*\s*[-+=@])", r"\1") if contains(texts, "'") else texts


class Delimited(Part):
    def __init__(self, path: Path, sample: str, dialect: Dialect) -> None:
        self.path, self.name, self.encoding = path, str(path), dialect.encoding
        splits = {mark: _sample_rows(sample, mark) for mark in _SEPARATORS if mark == "," or mark in sample}
        if "," in sample:
            splits.setdefault(";", _sample_rows(sample, ";"))  # a single column with decimal commas
        if names := dialect.header:
            self.separator = max(splits, key=lambda mark: sum(len(row) == len(names) for row in splits[mark]))
            self.header_row = 0
        else:
            self.separator = max(splits, key=lambda mark: _plausibility(splits[mark], mark))
            header = find_header(splits[self.separator])
            if header is None:
                raise InputError(f"{path} has no header in its first {SAMPLE_ROWS} rows")
            names, self.header_row = splits[self.separator][header.position], header.position + 1
            if any(self.separator in name.partition("\n")[2] for name in names):
                raise self._stray_quote(self.header_row)
            self.header_may_be_data = may_be_data(names)
        self.width = len(names)
        self.named_width = max((i + 1 for i, name in enumerate(names) if name.strip()), default=0)
        self.schema = pa.schema([(name, pa.string()) for name in names])
        self.expects_decimal_point = self.separator != ";"

    def chunks(self, wanted: Sequence[int]) -> Iterator[Chunk]:
        last_block, last_row = "", 0
        with open_text(self.path, self.encoding) as file:
            row = 1 + len(list(islice(_records(file, self.separator), self.header_row)))
            while text := read_block(file, self.name):
                check_text(text, self.name, row, self.encoding)
                chunk, row = self._regular(text, wanted, row) or self._irregular(text, file, wanted, row)
                if len(chunk.rows):
                    last_block, last_row = text, int(chunk.rows[-1])
                    yield chunk._replace(columns=list(map(_unescaped, chunk.columns))) if "'" in text else chunk
        last_line = last_block.rstrip(self.separator + ' \t\n"').rpartition("\n")[2]
        refuse_totals(last_line.replace('"', "").split(self.separator), self.where(last_row))

    def _regular(self, text: str, wanted: Sequence[int], first_row: int) -> tuple[Chunk, int] | None:
        if '"' in text and f'{self.separator} "' in text:  # Arrow would take a quote after padding for text
            return None
        data = text.encode() + b"\n"  # a quote left open on the last line swallows this extra one
        lines = count_lines(data) - 1
        names = [str(i) for i in range(self.width)]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
                pyarrow.csv.ParseOptions(delimiter=self.separator, newlines_in_values=True, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(names, pa.string()),
                    include_columns=[names[i] for i in wanted],
                ),
            )
        except pa.ArrowInvalid:
            return None
        if table.num_rows != lines + 1:
            return None
        chunk = Chunk(whole(table.slice(0, lines)), range(first_row, first_row + lines))
        return self._without_empty_rows(chunk, text), first_row + lines

    def _without_empty_rows(self, chunk: Chunk, text: str) -> Chunk:
        suspects = np.arange(len(chunk.rows))
        for column in chunk.columns:
            lengths = to_numpy(pc.binary_length(pc.ascii_trim_whitespace(column)), np.int32)
            if lengths.all():
                return chunk
            suspects = suspects[lengths[suspects] == 0]
        lines = text.split("\n") if len(suspects) else []
        # In a file of one column, "" is how an empty cell differs from an empty row.
        filler = self.separator + " \t" + '"' * (self.width > 1)
        keep = np.ones(len(chunk.rows), dtype=bool)
        keep[suspects] = [bool(lines[i].strip(filler)) for i in suspects]
        mask = from_numpy(keep)
        return Chunk([column.filter(mask) for column in chunk.columns], np.flatnonzero(keep) + chunk.rows[0])

    def _irregular(self, text: str, file: TextIO, wanted: Sequence[int], row: int) -> tuple[Chunk, int]:
        block = io.StringIO(text)
        records = _records(chain(block, file), self.separator, strict=True)  # the last cell may run on into `file`
        kept, rows = [], []
        while block.tell() < len(text):
            start = block.tell()
            try:
                cells = next(records)
            except csv.Error:
                raise self._stray_quote(row) from None
            content = "".join(cells)
            if "\n" in content and self._hides_rows(cells):
                raise self._stray_quote(row)
            if content.strip() or (self.width == 1 and text.startswith('""', start)):
                kept.append(cells if len(cells) == self.width else self._fitted(cells, row))
                rows.append(row)
            row += 1
        columns = [from_strings([cells[i] for cells in kept]) for i in wanted]
        return Chunk(columns, np.array(rows, dtype=np.int64)), row

    def _hides_rows(self, cells: list[str]) -> bool:
        """Whether a cell of several lines is rather whole rows, caught between two stray quotes."""
        lines = [line.split(self.separator) for line in self.separator.join(cells).split("\n") if line]
        if len(lines) < 2 or any(len(line) != self.width for line in lines):
            return False
        return any(all(map(is_number, column)) for column in zip(*lines, strict=True))

    def _fitted(self, cells: list[str], row: int) -> list[str]:
        """A row that differs from the header only by trailing separators, at the header's width."""
        if len(cells) < self.named_width or "".join(cells[self.width :]).strip():
            raise InputError(
                f"{self.where(row)}: the header has {self.width} cells, but this row has {len(cells)}: "
                f"{self.separator.join(cells)[:80]!r}"
            )
        return (cells + [""] * self.width)[: self.width]

    def _stray_quote(self, row: int) -> InputError:
        return InputError(
            f'{self.where(row)}: a quote (") opens a cell, but none closes it at its end. Remove or pair the quote'
        )
