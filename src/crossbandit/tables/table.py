"""A table of one or more files, read in batches of checked columns."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crossbandit.errors import InputError
from crossbandit.tables.arrays import common_type, to_type
from crossbandit.tables.cells import Cells, Text, read_flags, read_text
from crossbandit.tables.money import MoneyReader
from crossbandit.tables.part import BATCH_ROWS, Part, RowNumbers, key
from crossbandit.tables.sources import Source, open_parts, reading


@dataclass(frozen=True)
class Column:
    """A column to read. Text and features may always be empty."""

    name: str
    kind: Literal["money", "flag", "text", "feature"] = "money"
    may_be_empty: bool = False


class Batch:
    """Consecutive rows of one file, with the columns that were asked for, all checked."""

    def __init__(self, part: Part, rows: RowNumbers) -> None:
        self._part, self._rows = part, rows
        self._money: dict[str, NDArray[np.float64]] = {}
        self._flags: dict[str, NDArray[np.int8]] = {}
        self._texts: dict[str, Text] = {}
        self._features: dict[str, pa.Array] = {}
        self.originals: list[tuple[str, pa.Array]] | None = None  # every column, if read with keep_all

    def __len__(self) -> int:
        return len(self._rows)

    def money(self, name: str) -> NDArray[np.float64]:
        """Finite amounts of at least 0, with NaN for an empty cell where one is allowed."""
        return self._money[key(name)]

    def flag(self, name: str) -> NDArray[np.int8]:
        """1 or 0, with -1 for an empty cell where one is allowed."""
        return self._flags[key(name)]

    def text(self, name: str) -> Text:
        return self._texts[key(name)]

    def feature(self, name: str) -> pa.Array:
        """Numbers or text, as the source holds them."""
        return self._features[key(name)]

    def where(self, index: int) -> str:
        """The file and row of this batch's row `index`, as a spreadsheet would number it."""
        return self._part.where(int(self._rows[index]))

    def _add(self, column: Column, cells: Cells, amounts: MoneyReader) -> None:
        if column.kind == "money":
            self._money[key(column.name)] = amounts.read(cells, column.may_be_empty)
        elif column.kind == "flag":
            self._flags[key(column.name)] = read_flags(cells, column.may_be_empty)
        elif column.kind == "feature":
            self._features[key(column.name)] = cells.array
        else:
            self._texts[key(column.name)] = read_text(cells)


class Table:
    """A path, a glob, a list of either, a pandas, Polars or Arrow table, or a dict of columns.

    >>> table = Table({"Value": [3, 4.5], "won": ["yes", "no"]})
    >>> batch = next(table.batches([Column("value"), Column("won", "flag")]))
    >>> batch.money("value").tolist(), batch.flag("won").tolist()
    ([3.0, 4.5], [1, 0])
    """

    def __init__(self, source: Source) -> None:
        self._parts = open_parts(source)
        alike = defaultdict(list)
        for part in self._parts:
            for identity, position in _positions(part).items():
                alike[identity].append(part.schema[position])
        self._fields = {
            identity: pa.field(fields[0].name, common_type(field.type for field in fields))
            for identity, fields in alike.items()
        }
        self.columns: list[str] = [field.name for field in self._fields.values()]

    def has(self, name: str) -> bool:
        """Whether there is such a column, whatever its letter case or padding."""
        return (key(name), 0) in self._fields

    def batches(self, columns: Sequence[Column], *, keep_all: bool = False) -> Iterator[Batch]:
        """One pass over the rows, in order. With `keep_all`, a writer can copy each batch's other columns."""
        # Every file is checked first, so that a column missing from the last does not waste a long run.
        found = [{column: _find(part, column.name) for column in columns} for part in self._parts]
        return (
            batch
            for part, positions in zip(self._parts, found, strict=True)
            for batch in self._read(part, positions, keep_all)
        )

    def _read(self, part: Part, positions: dict[Column, int], keep_all: bool) -> Iterator[Batch]:
        wanted = list(range(len(part.schema))) if keep_all else sorted(set(positions.values())) or [0]
        amounts = MoneyReader(part.expects_decimal_point)
        with reading(part.name):
            for chunk in part.chunks(wanted):
                for start in range(0, len(chunk.rows), BATCH_ROWS):
                    batch = Batch(part, chunk.rows[start : start + BATCH_ROWS])
                    arrays = {i: array.slice(start, BATCH_ROWS) for i, array in zip(wanted, chunk.columns, strict=True)}
                    for column, i in positions.items():
                        batch._add(column, Cells(arrays[i], part.schema[i].name.strip(), batch.where), amounts)
                    amounts.settle()
                    if keep_all:
                        batch.originals = self._aligned(part, arrays, len(batch))
                    yield batch

    def _aligned(self, part: Part, arrays: dict[int, pa.Array], length: int) -> list[tuple[str, pa.Array]]:
        """One file's columns in the order and the types that all the files share."""
        own = {identity: arrays[position] for identity, position in _positions(part).items()}
        return [
            (field.name, to_type(own[identity], field.type) if identity in own else pa.nulls(length, field.type))
            for identity, field in self._fields.items()
        ]


def _positions(part: Part) -> dict[tuple[str, int], int]:
    """Each column's position, by its name and the number of earlier columns with that name."""
    seen: Counter[str] = Counter()
    positions = {}
    for position, name in enumerate(map(key, part.schema.names)):
        positions[name, seen[name]] = position
        seen[name] += 1
    return positions


def _find(part: Part, name: str) -> int:
    positions = _positions(part)
    if (key(name), 1) in positions:
        raise InputError(f"{part.name} has more than one column named {name!r}: rename or remove all but one")
    if (key(name), 0) not in positions:
        found = ", ".join(repr(column[:80]) for column in part.schema.names) or "none"
        raise InputError(f"{part.name} has no column {name!r}. Columns found: {found}")
    return positions[key(name), 0]
