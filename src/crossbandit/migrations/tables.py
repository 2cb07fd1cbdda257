"""Building a checkpoint's tables from columns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

NO_ROWS = np.zeros(0)  # a table that starts as in a new bidder


def table_of(shape: int | tuple[int, ...], **columns: Any) -> NDArray[Any]:
    """A table with only these fields. A single number stands for a whole column."""
    table = np.zeros(shape, [(name, np.asarray(column).dtype) for name, column in columns.items()])
    for name, column in columns.items():
        table[name] = column
    return table


def columns_of(table: NDArray[Any], names: str = "") -> dict[str, NDArray[Any]]:
    """Those of `names`, which are separated by spaces, that the table has; or all of its columns."""
    fields = table.dtype.names or ()
    return {name: table[name] for name in names.split() or fields if name in fields}
