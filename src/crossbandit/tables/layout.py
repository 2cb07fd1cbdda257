"""What people put around the data in a sheet: titles and a header above it, and totals below."""

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from crossbandit.errors import InputError
from crossbandit.tables.part import key

SAMPLE_ROWS = 200
_USUAL_NAMES = {"value", "price", "bid", "won", "min_to_win", "floor"}
_TOTALS = {"total", "totals", "grand_total", "sum"}
_NUMBER = re.compile(r"[\W_]*\d[\W\d]*([eE][-+]?\d+)?")


class Header(NamedTuple):
    position: int
    familiar: bool  # it names a column that auction logs usually have


def is_number(cell: str) -> bool:
    """Whether the cell has digits and no words, as amounts and dates do."""
    return bool(_NUMBER.fullmatch(cell))


def may_be_data(names: Sequence[str]) -> bool:
    """Whether a header could as well be a row of data. pandas calls columns that have no names 0, 1, 2 and so on."""
    counting = [name for name in names if name] == [str(i) for i in range(sum(map(bool, names)))]
    return any(map(is_number, names)) and not counting and _USUAL_NAMES.isdisjoint(map(key, names))


def refuse_totals(last_row: Sequence[str], where: str) -> None:
    """A row of sums would otherwise pass for one very large auction."""
    label = next((cell for cell in last_row if cell.strip()), "")
    if key(label).rstrip(":") in _TOTALS:
        raise InputError(f"{where}: the last row starts with {label!r}, so it seems to hold totals. Remove it")


def find_header(rows: Sequence[Sequence[str]]) -> Header | None:
    """The row that looks most like column names, or None if all are empty.

    A wrong choice cannot pass unnoticed, because the columns asked for would be missing.
    """
    filled = {i: cells for i, row in enumerate(rows) if (cells := [key(cell) for cell in row if cell.strip()])}
    words = {i: [cell for cell in cells if not is_number(cell)] for i, cells in filled.items()}
    has_number = {i: len(words[i]) < len(filled[i]) for i in filled}
    below = dict(zip(filled, list(filled)[1:], strict=False))

    def familiar(i: int) -> bool:
        return not has_number[i] and not _USUAL_NAMES.isdisjoint(words[i])

    def likeness(i: int) -> tuple[bool, int, bool]:
        return familiar(i), len(words[i]), i in below and has_number[below[i]]

    if not filled:
        return None
    # A row with numbers is data, unless it is the first that is so wide.
    widest = accumulate((len(cells) for cells in filled.values()), max, initial=0)
    candidates = [i for i, width in zip(filled, widest, strict=False) if not has_number[i] or len(filled[i]) > width]
    best = max(candidates, key=likeness)
    first = next(i for i in filled if filled[i] == filled[best])  # a header may be repeated further down
    return Header(first, familiar(first))
