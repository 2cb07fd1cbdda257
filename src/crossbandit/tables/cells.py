"""Reading a column's cells as flags or as text, and naming the cell that cannot be read."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from crossbandit.errors import InputError
from crossbandit.tables.arrays import spell, to_numpy, to_strings

_FLAGS = {
    **dict.fromkeys(["1", "1.0", "1,0", "true", "t", "yes", "y", "won", "win"], 1),
    **dict.fromkeys(["0", "0.0", "0,0", "false", "f", "no", "n", "lost", "loss", "lose"], 0),
    "": -1,
}
_NOT_A_FLAG = -2


class Text(NamedTuple):
    """A column of text, in which row i reads `names[codes[i]]`. An empty cell is ""."""

    codes: NDArray[np.int64]
    names: list[str]


class Cells(NamedTuple):
    """One column of one batch, as its source holds it."""

    array: pa.Array
    name: str
    where: Callable[[int], str]

    def describe(self, index: int) -> str:
        shown = (to_strings(self.array.slice(index, 1))[0].as_py() or "").strip()
        return f"{self.where(index)}, column {self.name!r}: {repr(shown[:80]) if shown else 'the cell'}"

    def refuse(self, bad: NDArray[np.bool_], problem: str) -> None:
        """Raise for the first of the bad cells, if there is one."""
        if bad.any():
            raise InputError(f"{self.describe(int(bad.argmax()))} {problem}")


def read_text(cells: Cells) -> Text:
    array = cells.array
    if not (pa.types.is_integer(array.type) or pa.types.is_boolean(array.type) or array.type == pa.float64()):
        array = to_strings(array)
    encoded = array.dictionary_encode(null_encoding="encode")
    codes = to_numpy(encoded.indices, np.int64)
    if array.type == pa.string():
        spellings = pc.utf8_trim_whitespace(encoded.dictionary).to_pylist()
    elif pa.types.is_integer(array.type):
        spellings = encoded.dictionary.cast(pa.string()).to_pylist()
    else:
        spellings = [spell(value) for value in encoded.dictionary.to_pylist()]
    # Cells that differ only by padding share one name.
    names: dict[str, int] = {}
    merged = np.array([names.setdefault(spelling or "", len(names)) for spelling in spellings], dtype=np.int64)
    return Text(merged[codes], list(names))


def read_flags(cells: Cells, may_be_empty: bool) -> NDArray[np.int8]:
    codes, names = read_text(cells)
    flags = np.array([_FLAGS.get(name.casefold(), _NOT_A_FLAG) for name in names], dtype=np.int8)[codes]
    cells.refuse(flags == _NOT_A_FLAG, "is neither true (1, true, yes, won) nor false (0, false, no, lost)")
    if not may_be_empty:
        cells.refuse(flags < 0, "is empty")
    return flags
