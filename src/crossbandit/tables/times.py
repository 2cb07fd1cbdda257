"""Reading a column of times as Unix seconds: ISO 8601 text, Unix time in any usual unit, or a typed column."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from crossbandit.tables.arrays import cast_or_none, to_mask, to_numpy, to_strings
from crossbandit.tables.cells import Cells

# 10^11 is the year 1973 in milliseconds and the year 5138 in seconds, so a time's size tells its unit.
_UNIT_LIMITS, _PER_SECOND = np.array([1e11, 1e14, 1e17]), np.array([1, 1e3, 1e6, 1e9])
_COMPACT = r"^((?:19|20)\d\d)([01]\d)([0-3]\d)([0-2]\d)([0-5]\d)([0-5]\d)(\d{3})?$"
_TO_ISO = [  # in order; each turns another unambiguous spelling into the one that Arrow parses
    (_COMPACT, r"\1-\2-\3T\4:\5:\6.\7"),
    (r"^(\d\d?)\.(\d\d?)\.(\d{4})", r"\3-\2-\1"),  # with points, the day always comes first
    (r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[-T_ ]+|$)", r"\1-\2-\3T"),
    (r"^(\d{4})-(\d)-", r"\1-0\2-"),
    (r"-(\d)T", r"-0\1T"),
    (r"T(\d):", r"T0\1:"),
    (r"T$", "T00:00"),
    (r"(:\d\d),(\d)", r"\1.\2"),
    (r"(:\d\d)\.$", r"\1"),
    (r" ?(?:UTC|GMT)?( ?)([-+]\d\d(?::?\d\d)?|Z)$| ?(?:UTC|GMT)$", r"\2"),
    (r"(T[\d:.]+)$", r"\1Z"),
]
_UNREADABLE = (
    "is not a time in ISO 8601 (2026-01-31 14:05:09) or Unix form. Give its form, as in --time-format "
    "'%m/%d/%Y %H:%M:%S', or give --time none to take the rows in the order of the file"
)


def read_times(cells: Cells, time_format: str | None) -> NDArray[np.float64]:
    """Seconds since 1970. A time with no zone is taken as UTC."""
    array = cells.array
    if time_format and not pa.types.is_temporal(array.type):
        array = pc.strptime(pc.utf8_trim_whitespace(to_strings(array)), time_format, "s", error_is_null=True)
        cells.refuse(to_mask(array.is_null()), f"is not a time in the form {time_format!r}")
    typed = pa.types.is_timestamp(array.type) or pa.types.is_integer(array.type) or pa.types.is_floating(array.type)
    if not typed or _is_compact(to_strings(array.slice(0, 1))):
        array = _parsed(cells, to_strings(array))
    if array.null_count:
        cells.refuse(to_mask(array.is_null()), _UNREADABLE)
    if pa.types.is_timestamp(array.type):
        per_second = int(_PER_SECOND[["s", "ms", "us", "ns"].index(array.type.unit)])
        seconds, rest = np.divmod(to_numpy(array, np.int64), per_second)
        return np.asarray(seconds + rest / per_second)
    numbers = to_numpy(array, np.float64)
    cells.refuse(~np.isfinite(numbers), _UNREADABLE)
    return np.asarray(numbers / _PER_SECOND[np.searchsorted(_UNIT_LIMITS, numbers, "right")])


def _is_compact(texts: pa.Array) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts.slice(0, 1), _COMPACT)).as_py())


def _parsed(cells: Cells, texts: pa.Array) -> pa.Array:
    with_zone = pa.timestamp("ns", "UTC")
    if not _is_compact(texts):
        for kind in (pa.float64(), with_zone, pa.timestamp("ns")):
            if (times := cast_or_none(texts, kind)) is not None:
                return times
    encoded = texts.dictionary_encode()  # a busy log repeats each time many times over
    texts = pc.utf8_trim_whitespace(encoded.dictionary)
    if not _is_compact(texts):
        numbers = cast_or_none(pc.replace_substring(texts, ",", "."), pa.float64())
        if numbers is not None:
            return numbers.take(encoded.indices)
    for pattern, replacement in _TO_ISO:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
        if (times := cast_or_none(texts, with_zone)) is not None:
            return times.take(encoded.indices)
    numeric = cast_or_none(encoded.dictionary.slice(0, 1), pa.float64()) is not None and not _is_compact(
        encoded.dictionary
    )
    texts, kind = (encoded.dictionary, pa.float64()) if numeric else (texts, with_zone)
    bad = next(i for i in range(len(texts)) if cast_or_none(texts.slice(i, 1), kind) is None)
    cells.refuse((to_numpy(encoded.indices, np.int64) == bad) & to_mask(encoded.is_valid()), _UNREADABLE)
    raise AssertionError("every entry of a dictionary is some cell's")
