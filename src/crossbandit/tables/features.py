"""Reading a column of features, so that each cell means what the same value means in a program."""

import pyarrow as pa
import pyarrow.compute as pc

from crossbandit.tables.arrays import cast_or_none, contains, from_numpy, to_mask, to_strings
from crossbandit.tables.cells import UNKNOWN, Cells, blanked
from crossbandit.tables.money import number_pattern, with_points

_NO_NUMBER = rf"^\s*({UNKNOWN}|(?i:nan|none))\s*$"
_INFINITY = r"(?i)^\s*[-+]?inf(inity)?\s*$"


def read_features(cells: Cells, decimal: str | None) -> pa.Array:
    """Numbers, or text in which every number has a decimal point. `decimal` is the file's mark, if that is known."""
    if pa.types.is_floating(cells.array.type) or pa.types.is_nested(cells.array.type):
        return cells.array
    if pa.types.is_integer(cells.array.type) and (numbers := cast_or_none(cells.array, pa.float64())) is not None:
        return numbers  # none is too long for a float
    texts = to_strings(cells.array)
    if contains(texts, "\\"):
        texts = blanked(texts, r"^\\N$")
    if contains(texts, ",") or (decimal == "," and contains(texts, ".")):
        texts = _with_decimal_points(pc.ascii_trim_whitespace(texts), decimal)
    # Among numbers, NA means that there is none. Among words it may mean North America.
    if (contains(texts, "n") or contains(texts, "N")) and _are_numbers(texts.slice(0, 64)) and _are_numbers(texts):
        cells.refuse(to_mask(pc.match_substring_regex(texts, _INFINITY)), "is infinite, which no feature may be")
        return blanked(texts, _NO_NUMBER)
    return texts


def _are_numbers(texts: pa.Array) -> bool:
    pattern = f"{number_pattern('.')}|{_NO_NUMBER}|{_INFINITY}|^$"
    return pc.all(pc.match_substring_regex(pc.ascii_trim_whitespace(texts), pattern)).as_py() is not False


def _with_decimal_points(texts: pa.Array, decimal: str | None) -> pa.Array:
    fits = {mark: to_mask(pc.match_substring_regex(texts, number_pattern(mark))) for mark in ".,"}
    if decimal is None:  # then the column must show it: some cell such as 0,5, and none such as 0.5
        decimal = "," if (fits[","] & ~fits["."]).any() and not (fits["."] & ~fits[","]).any() else "."
    return pc.if_else(from_numpy(fits[decimal]), with_points(texts, decimal), texts) if fits[decimal].any() else texts
