"""Reading a column's cells as flags or as text, and naming the cell that cannot be read."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from crossbandit.errors import InputError
from crossbandit.tables.arrays import EXACT_INTEGERS, contains, spell, to_mask, to_numpy, to_strings

_UNKNOWN_WORDS = ("null", "NULL", "NA", "N/A", "n/a", "\\N")  # how databases and R write an empty cell
UNKNOWN = "|".join(map(re.escape, _UNKNOWN_WORDS))
_FLAGS = {
    **dict.fromkeys(["1", "1.0", "1,0", "true", "t", "yes", "y", "won", "win"], 1),
    **dict.fromkeys(["0", "0.0", "0,0", "false", "f", "no", "n", "lost", "loss", "lose"], 0),
    **dict.fromkeys(["", *map(str.casefold, _UNKNOWN_WORDS)], -1),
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


def blanked(texts: pa.Array, pattern: str) -> pa.Array:
    """With null in each cell that matches."""
    return pc.if_else(pc.match_substring_regex(texts, pattern), pa.nulls(1, pa.string())[0], texts)


def read_ids(cells: Cells) -> pa.Array:
    """Text that is the same for the same identifier, whether a file holds it as text or as a number."""
    array = cells.array
    if pa.types.is_floating(array.type):
        numbers = np.where(to_mask(array.is_valid()), to_numpy(array, np.float64), 0)
        exact = (numbers == np.floor(numbers)) & (np.abs(numbers) < EXACT_INTEGERS)
        cells.refuse(~exact, "is an id that has been rounded to a float: save the ids as text")
        array = array.cast(pa.int64())
    texts = pc.ascii_trim_whitespace(to_strings(array))
    if contains(texts, "."):  # pandas writes whole numbers so if any is missing
        texts = pc.replace_substring_regex(texts, r"^(\d{1,15})\.0+$", r"\1")
    cells.refuse((to_numpy(pc.binary_length(texts), np.int32) == 0) | to_mask(texts.is_null()), "is empty")
    return texts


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


def read_flags(cells: Cells, may_be_empty: bool, true: Sequence[str], false: Sequence[str]) -> NDArray[np.int8]:
    """Once words for both `true` and `false` are given, any other word is as an empty cell."""
    codes, names = read_text(cells)
    meanings = _FLAGS | {word.strip().casefold(): flag for flag, words in enumerate((false, true)) for word in words}
    known = np.array([meanings.get(name.casefold(), _NOT_A_FLAG) for name in names], dtype=np.int8)
    flags = (known.clip(-1) if true and false else known)[codes]
    others = ", ".join(repr(names[code][:40]) for code in np.flatnonzero(known == _NOT_A_FLAG)[:10])
    cells.refuse(
        flags == _NOT_A_FLAG,
        "is neither true (1, true, yes, won) nor false (0, false, no, lost). "
        f"Say which of the words {others} mean what, as in --won-if WORD --lost-if WORD --lost-if WORD",
    )
    if not may_be_empty:
        cells.refuse(flags < 0, "is empty")
    return flags
