"""Reading amounts of money, however their decimals and thousands are marked.

1,234 and 1.234 can each be read two ways. Such a cell is accepted only if other numbers settle which mark is the
decimal one: those in its column or, if they are silent, those in the rest of its file.
"""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from crossbandit.errors import InputError
from crossbandit.tables.arrays import cast_or_none, contains, from_numpy, to_mask, to_numpy, to_strings
from crossbandit.tables.cells import UNKNOWN, Cells, blanked

_OTHER = {".": ",", ",": "."}
_SPACERS = " '’\u00a0\u202f"  # noqa: RUF001
_CURRENCIES = "$€£¥₹"
_DOUBTFUL = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"


def number_pattern(mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}([{_OTHER[mark]}{_SPACERS}]\d{{3}})+"
    return rf"^[-+]?((\d+|{grouped})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"


def _matches(texts: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return to_mask(pc.match_substring_regex(texts, pattern))


def with_points(texts: pa.Array, mark: str) -> pa.Array:
    """Numbers whose decimal mark is `mark`, with a decimal point and no thousands separators."""
    return pc.replace_substring(pc.replace_substring_regex(texts, f"[{_OTHER[mark]}{_SPACERS}]", ""), ",", ".")


@dataclass
class _Evidence:
    """For each mark, the first cell of a column that proves it the decimal one, and the first that is in doubt."""

    proofs: dict[str, str] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)


class MoneyReader:
    """Reads the amounts of one file, and remembers how they have been written so far."""

    def __init__(self, expects_decimal_point: bool, decimal: str | None) -> None:
        self._given = decimal
        self._presumed = {"."} if expects_decimal_point else set()
        self._columns: dict[str, _Evidence] = {}
        self._currencies: dict[str, str] = {}

    @property
    def decimal(self) -> str | None:
        """The file's decimal mark, if it was given or its amounts have shown it."""
        marks = {mark for column in self._columns.values() for mark in column.proofs}
        return self._given or (marks.pop() if len(marks) == 1 else None)

    def read(self, cells: Cells, may_be_empty: bool) -> NDArray[np.float64]:
        array = cells.array
        if pa.types.is_float32(array.type) or pa.types.is_decimal(array.type):
            array = to_strings(array).cast(pa.float64())  # by its digits, so that 0.1 does not become 0.100000001
        elif not (pa.types.is_integer(array.type) or pa.types.is_floating(array.type)):
            array = self._from_text(cells, may_be_empty)
        amounts: NDArray[np.float64] = to_numpy(array, np.float64) + 0.0  # a writable copy, with -0 as 0
        empty = to_mask(array.is_null()) if array.null_count else None
        if empty is not None:
            if not may_be_empty:
                cells.refuse(empty, "is empty")
            np.putmask(amounts, empty, 0)
        if not (amounts.min() >= 0 and amounts.max() < np.inf):
            cells.refuse(~np.isfinite(amounts), "is not a finite number")
            cells.refuse(amounts < 0, "is negative")
        if empty is not None:
            np.putmask(amounts, empty, np.nan)
        return amounts

    def settle(self) -> None:
        """Raise if a cell read so far could stand for two different amounts."""
        in_file = {mark: cell for column in self._columns.values() for mark, cell in column.proofs.items()}
        for column in self._columns.values():
            if len(column.proofs) > 1:
                earlier, later = column.proofs.values()
                raise InputError(f"{later} and {earlier} mark decimals differently: use points or commas throughout")
            proofs = column.proofs or in_file
            for mark, cell in column.doubts.items():
                if (set(proofs) or self._presumed) != {mark}:
                    against = f" ({proofs[_OTHER[mark]]} uses the other mark)" if _OTHER[mark] in proofs else ""
                    raise InputError(
                        f"{cell} is ambiguous: {mark!r} could mark decimals or thousands{against}. "
                        "Say which mark is the decimal one, with --decimal . or --decimal ,"
                    )

    def _from_text(self, cells: Cells, may_be_empty: bool) -> pa.Array:
        evidence = self._columns.setdefault(cells.name, _Evidence())
        texts = to_strings(cells.array)
        amounts = cast_or_none(texts, pa.float64())
        if amounts is None:
            texts = self._bare(cells, texts, may_be_empty)
        if self._given and (amounts is None or self._given == ","):
            unfit = to_mask(texts.is_valid()) & ~_matches(texts, number_pattern(self._given))
            cells.refuse(unfit, f"is not a number with the decimal mark {self._given!r}")
            amounts = with_points(texts, self._given).cast(pa.float64())
        if self._given:
            return amounts
        marks = [mark for mark in _OTHER if contains(texts, mark)]
        # Plain numbers, with a mark that the column has already used, have nothing more to tell.
        if len(marks) < 2 and all(mark in evidence.proofs or mark in evidence.doubts for mark in marks):
            if amounts is None:
                amounts = cast_or_none(pc.replace_substring(texts, ",", ".") if marks == [","] else texts, pa.float64())
            if amounts is not None:
                return amounts
        return self._weighed(cells, texts, evidence)

    def _bare(self, cells: Cells, texts: pa.Array, may_be_empty: bool) -> pa.Array:
        """The cells without padding or a currency sign, and null where they are empty."""
        texts = pc.utf8_trim_whitespace(texts)
        filled = from_numpy(to_numpy(pc.binary_length(texts), np.int32) > 0)
        texts = pc.if_else(filled, texts, pa.nulls(1, pa.string())[0])
        if may_be_empty and (contains(texts, "n") or contains(texts, "N")):
            texts = blanked(texts, f"^({UNKNOWN})$")
        for sign in _CURRENCIES:
            if contains(texts, sign):
                first = int(to_mask(pc.match_substring(texts, sign)).argmax())
                self._currencies.setdefault(sign, cells.describe(first))
                texts = pc.replace_substring_regex(texts, rf"^[{sign}][\s\pZ]*|[\s\pZ]*[{sign}]$", "")
        if len(self._currencies) > 1:
            earlier, later, *_ = self._currencies.values()
            raise InputError(f"{later} is in another currency than {earlier}")
        return texts

    def _weighed(self, cells: Cells, texts: pa.Array, evidence: _Evidence) -> pa.Array:
        """Parse each cell by the mark that it fits, and note what that shows about the column."""
        fits = {mark: _matches(texts, number_pattern(mark)) for mark in _OTHER}
        cells.refuse(to_mask(texts.is_valid()) & ~fits["."] & ~fits[","], "is not a number")
        doubtful = _matches(texts, _DOUBTFUL)
        for mark, other in _OTHER.items():
            marked = to_mask(pc.match_substring(texts, mark))
            proving = fits[mark] & ~fits[other]
            for found, notes in (proving, evidence.proofs), (marked & doubtful, evidence.doubts):
                if found.any():
                    notes.setdefault(mark, cells.describe(int(found.argmax())))
        return _spelled_out(texts, fits, doubtful)


def _spelled_out(texts: pa.Array, fits: dict[str, NDArray[np.bool_]], doubtful: NDArray[np.bool_]) -> pa.Array:
    # A doubtful cell's mark is taken for the decimal one; `settle` refuses the cell if that is not certain.
    comma = np.where(doubtful, to_mask(pc.match_substring(texts, ",")), ~fits["."])
    return pc.if_else(from_numpy(comma), with_points(texts, ","), with_points(texts, ".")).cast(pa.float64())
