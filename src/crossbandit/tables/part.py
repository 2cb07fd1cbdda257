"""What every format provides: a schema, and chunks of rows that know where they stand."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

BATCH_ROWS = 65_536

RowNumbers = range | NDArray[np.int64]


class Chunk(NamedTuple):
    columns: list[pa.Array]
    rows: RowNumbers


class Part:
    """One file, or one table in memory."""

    name: str
    schema: pa.Schema
    # Whether 1.234 may be taken for a decimal when no other number shows which mark the file uses.
    expects_decimal_point = True

    def chunks(self, wanted: Sequence[int]) -> Iterator[Chunk]:
        """One pass over the columns at these positions, of which there is at least one."""
        raise NotImplementedError

    def where(self, row: int) -> str:
        return f"{self.name}, row {row}"


def key(name: str) -> str:
    """What is left of a column's name once letter case and padding are set aside: " Min To Win" is min_to_win."""
    return "_".join(normalize("NFC", name).replace("\ufeff", "").split()).casefold()


def whole(table: pa.Table) -> list[pa.Array]:
    return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
