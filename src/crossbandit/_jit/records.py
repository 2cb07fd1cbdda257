"""Tables of records, for the numbers in a state that change. Compiled code reads a field as `row.field`.

A record's fields are declared as a class, so that both a reader and the type checker know them:

>>> class Tally(Record):
...     wins: int
...     spend: float
>>> tallies = table(Tally, 2)
>>> tallies[1].wins += 1
>>> tallies["wins"].tolist()
[0, 1]
"""

from typing import Annotated, Any, Protocol, Self, TypeVar, cast, get_args, get_type_hints, overload

import numpy as np
from numpy.typing import NDArray

# Narrower fields, for tables with millions of rows.
Int8 = Annotated[int, np.int8]
Int16 = Annotated[int, np.int16]
Int32 = Annotated[int, np.int32]
Float32 = Annotated[float, np.float32]
_PLAIN_TYPES = {int: np.int64, float: np.float64, bool: np.bool_}


class Record:
    """The base of a declaration of fields. It is never instantiated: rows are NumPy's records."""


Row = TypeVar("Row", bound=Record, covariant=True)


class Table(Protocol[Row]):
    """A NumPy array of records, as the type checker sees it."""

    @overload
    def __getitem__(self, index: int | tuple[int, int]) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    @overload
    def __getitem__(self, index: str) -> NDArray[Any]: ...
    def __setitem__(self, index: Any, value: Any) -> None: ...
    def __len__(self) -> int: ...
    def copy(self) -> Self: ...


def table(fields: type[Row], shape: int | tuple[int, int] = 1) -> Table[Row]:
    """A table in which every field is zero."""
    return cast(Table[Row], np.zeros(shape, _dtype(fields)))


def extended(rows: Table[Row], length: int) -> Table[Row]:
    """A copy of a table, with rows of zeros added to make `length`."""
    array = np.asarray(rows)
    longer = np.zeros((length, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return cast(Table[Row], longer)


def _dtype(fields: type[Record]) -> np.dtype[Any]:
    hints = get_type_hints(fields, include_extras=True)
    kinds = {name: np.dtype(_PLAIN_TYPES.get(hint) or get_args(hint)[1]) for name, hint in hints.items()}
    widest_first = sorted(kinds.items(), key=lambda field: -field[1].itemsize)  # so that no field needs padding
    return np.dtype((np.record, np.dtype(widest_first, align=True)))
