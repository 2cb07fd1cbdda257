"""Finding the header among the first rows of a sheet, where titles and notes may stand above it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from crossbandit.tables.part import key

SAMPLE_ROWS = 200
_USUAL_NAMES = {"value", "price", "bid", "won", "min_to_win", "floor"}
_NUMBER = re.compile(r"[\W_]*\d[\W\d]*([eE][-+]?\d+)?")


class Header(NamedTuple):
    position: int
    familiar: bool  # it names a column that auction logs usually have


def find_header(rows: Sequence[Sequence[str]]) -> Header | None:
    """The row that looks most like column names, or None if all are empty.

    A wrong choice cannot pass unnoticed, because the columns asked for would be missing.
    """
    filled = {i: cells for i, row in enumerate(rows) if (cells := [key(cell) for cell in row if cell.strip()])}
    words = {i: [cell for cell in cells if not _NUMBER.fullmatch(cell)] for i, cells in filled.items()}
    has_number = {i: len(words[i]) < len(filled[i]) for i in filled}
    below = dict(zip(filled, list(filled)[1:], strict=False))

    def familiar(i: int) -> bool:
        return not has_number[i] and not _USUAL_NAMES.isdisjoint(words[i])

    def likeness(i: int) -> tuple[bool, int, bool]:
        return familiar(i), len(words[i]), i in below and has_number[below[i]]

    if not filled:
        return None
    best = max(filled, key=likeness)
    first = next(i for i in filled if filled[i] == filled[best])  # a header may be repeated further down
    return Header(first, familiar(first))
