"""What every format provides: a schema, and chunks of rows that know where they stand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crossbandit.errors import InputError

BATCH_ROWS = 65_536

RowNumbers = range | NDArray[np.int64]


@dataclass(frozen=True)
class Dialect:
    """What a file cannot say itself.

    `columns` names the columns of a file that has no header, `encoding` is that of a text file that is not UTF-8, and
    `decimal` is "." or ",", for numbers such as 1,234 that can be read two ways. `time_format` is a `strptime`
    format such as "%m/%d/%Y %H:%M", for text that is not ISO 8601.

    >>> Dialect(columns="value, price", decimal=",").header
    ['value', 'price']
    """

    columns: Sequence[str] | None = None
    encoding: str | None = None
    decimal: str | None = None
    time_format: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {self.decimal!r}")
        try:
            "x".encode(self.encoding or "utf-8")
        except (LookupError, TypeError):
            raise InputError(f"{self.encoding!r} is not an encoding, as cp1252, latin-1 and utf-16 are") from None

    @property
    def header(self) -> list[str]:
        names = self.columns.split(",") if isinstance(self.columns, str) else self.columns or []
        return [str(name).strip() for name in names]


class Chunk(NamedTuple):
    columns: list[pa.Array]
    rows: RowNumbers


class Part:
    """One file, or one table in memory."""

    name: str
    schema: pa.Schema
    # Whether 1.234 may be taken for a decimal when no other number shows which mark the file uses.
    expects_decimal_point = True
    header_may_be_data = False

    def chunks(self, wanted: Sequence[int]) -> Iterator[Chunk]:
        """One pass over the columns at these ascending positions, of which there is at least one."""
        raise NotImplementedError

    def where(self, row: int) -> str:
        return f"{self.name}, row {row}"


def key(name: str) -> str:
    """What is left of a column's name once letter case and padding are set aside: " Min To Win" is min_to_win."""
    return "_".join(normalize("NFC", name).replace("\ufeff", "").split()).casefold()


def whole(table: pa.Table) -> list[pa.Array]:
    return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
