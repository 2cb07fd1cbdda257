"""A table of one or more files, read in batches of checked columns."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crossbandit.errors import InputError
from crossbandit.tables.arrays import common_type, to_type
from crossbandit.tables.cells import Cells, Text, read_flags, read_ids, read_text
from crossbandit.tables.features import read_features
from crossbandit.tables.layout import is_number
from crossbandit.tables.money import MoneyReader
from crossbandit.tables.part import BATCH_ROWS, Dialect, Part, RowNumbers, key
from crossbandit.tables.sources import Source, open_parts, reading
from crossbandit.tables.times import read_times

_NAMES_SHOWN = 30


@dataclass(frozen=True)
class Column:
    """A column to read: its `name`, the `kind` of its cells, and whether money or a flag `may_be_empty`.

    Text and features may always be empty, and times and ids never. `true` and `false` are more words for a flag.

    >>> outcome = Column("result", "flag", true=("Winner",), false=("Outbid",))
    >>> next(Table({"result": ["Outbid", "Winner"]}).batches([outcome])).flag("result").tolist()
    [0, 1]
    """

    name: str
    kind: Literal["money", "flag", "text", "feature", "time", "id"] = "money"
    may_be_empty: bool = False
    true: tuple[str, ...] = ()
    false: tuple[str, ...] = ()


class Batch:
    """Consecutive rows of one file, with the columns that were asked for, all checked."""

    def __init__(self, part: Part, rows: RowNumbers) -> None:
        self._part, self._rows = part, rows
        self._columns: dict[tuple[str, str], Any] = {}
        self.originals: list[tuple[str, pa.Array]] | None = None  # every column, if read with keep_all

    def __len__(self) -> int:
        return len(self._rows)

    def money(self, name: str) -> NDArray[np.float64]:
        """Finite amounts of at least 0, with NaN for an empty cell where one is allowed."""
        return np.asarray(self._columns["money", key(name)])

    def flag(self, name: str) -> NDArray[np.int8]:
        """1 or 0, with -1 for an empty cell where one is allowed."""
        return np.asarray(self._columns["flag", key(name)])

    def text(self, name: str) -> Text:
        """Each cell as it was typed, less its padding."""
        return Text(*self._columns["text", key(name)])

    def time(self, name: str) -> NDArray[np.float64]:
        """Seconds since 1970."""
        return np.asarray(self._columns["time", key(name)])

    def ids(self, name: str) -> pa.Array:
        """Identifiers, as Arrow text."""
        return self._columns["id", key(name)]

    def feature(self, name: str) -> pa.Array:
        """Numbers or text, in an Arrow array."""
        return self._columns["feature", key(name)]

    def where(self, index: int) -> str:
        """The file and row of this batch's row `index`, as a spreadsheet would number it."""
        return self._part.where(int(self._rows[index]))

    def _add(self, column: Column, cells: Cells, amounts: MoneyReader, dialect: Dialect) -> None:
        readers: dict[str, Callable[[], Any]] = {
            "money": lambda: amounts.read(cells, column.may_be_empty),
            "flag": lambda: read_flags(cells, column.may_be_empty, column.true, column.false),
            "text": lambda: read_text(cells),
            "feature": lambda: read_features(cells, amounts.decimal),
            "time": lambda: read_times(cells, dialect.time_format),
            "id": lambda: read_ids(cells),
        }
        self._columns[column.kind, key(column.name)] = readers[column.kind]()


class Table:
    """Rows from a `source`: a file, a folder, a glob, a list of those, a pandas, Polars or Arrow table, or a dict.

    A `dialect` gives what a file cannot say itself: names for its columns, its encoding, and so on.

    >>> table = Table({"Value": [3, 4.5], "won": ["yes", "no"]})
    >>> batch = next(table.batches([Column("value"), Column("won", "flag")]))
    >>> batch.money("value").tolist(), batch.flag("won").tolist()
    ([3.0, 4.5], [1, 0])
    """

    def __init__(self, source: Source, dialect: Dialect | None = None) -> None:
        self._dialect = dialect or Dialect()
        self._parts = {part: _positions(part) for part in open_parts(source, self._dialect)}
        alike = defaultdict(list)
        for part, positions in self._parts.items():
            for identity, position in positions.items():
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
        columns = sorted(columns, key=lambda column: column.kind != "money")  # amounts show the decimal mark
        found = [{column: _find(*part, column.name) for column in columns} for part in self._parts.items()]
        return (
            batch
            for part, positions in zip(self._parts, found, strict=True)
            for batch in self._read(part, positions, keep_all)
        )

    def _read(self, part: Part, positions: dict[Column, int], keep_all: bool) -> Iterator[Batch]:
        wanted = list(range(len(part.schema))) if keep_all else sorted(set(positions.values())) or [0]
        amounts = MoneyReader(part.expects_decimal_point, self._dialect.decimal)
        with reading(part.name):
            for chunk in part.chunks(wanted):
                for start in range(0, len(chunk.rows), BATCH_ROWS):
                    batch = Batch(part, chunk.rows[start : start + BATCH_ROWS])
                    arrays = {i: array.slice(start, BATCH_ROWS) for i, array in zip(wanted, chunk.columns, strict=True)}
                    for column, i in positions.items():
                        cells = Cells(arrays[i], part.schema[i].name.strip(), batch.where)
                        batch._add(column, cells, amounts, self._dialect)
                    amounts.settle()
                    if keep_all:
                        batch.originals = self._aligned(part, arrays, len(batch))
                    yield batch

    def _aligned(self, part: Part, arrays: dict[int, pa.Array], length: int) -> list[tuple[str, pa.Array]]:
        """One file's columns in the order and the types that all the files share."""
        own = {identity: arrays[position] for identity, position in self._parts[part].items()}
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


def _find(part: Part, positions: dict[tuple[str, int], int], name: str) -> int:
    if (key(name), 1) in positions:
        raise InputError(f"{part.name} has more than one column named {name!r}: rename or remove all but one")
    missing = (key(name), 0) not in positions
    if part.header_may_be_data and (missing or is_number(name)):
        raise InputError(
            f"{part.name} seems to have no header: its first row is {_some(part.schema.names, name)}. "
            "Name all of its columns, in order, as in --columns value,price"
        )
    if missing:
        raise InputError(f"{part.name} has no column {name!r}. Columns found: {_some(part.schema.names, name)}")
    return positions[key(name), 0]


def _some(names: list[str], wanted: str) -> str:
    """All the names or, if there are many, those most like the one that is wanted."""
    names = [name[:80] for name in names]
    if len(names) <= _NAMES_SHOWN:
        return ", ".join(map(repr, names)) or "none"
    closest = get_close_matches(wanted, names, _NAMES_SHOWN, cutoff=0)
    return f"{', '.join(map(repr, closest))} and {len(names) - _NAMES_SHOWN:,} more"
