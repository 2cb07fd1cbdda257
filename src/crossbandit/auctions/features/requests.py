"""The keys of requests that come as Python objects.

A segment and a dict of features are packed as MessagePack, which msgspec does in C, and compiled code reads the keys
from those bytes. That costs the same for a value that never recurs as for one that does. Whatever the reader does not
take goes to `plain`, which converts it or says what is wrong with it.
"""

import math
import sys
from collections.abc import Mapping, Sequence
from datetime import date, time
from decimal import Decimal
from enum import Enum
from numbers import Integral, Real
from typing import Any
from uuid import UUID

import msgspec
import numpy as np

from crossbandit import _jit
from crossbandit.auctions.features import keys as rules
from crossbandit.auctions.features.keys import MISSING, MOST_BYTES, MOST_FEATURES, REFUSED, Keys
from crossbandit.errors import InputError

Path = tuple[str, ...]
Segment = str | Path | None
Features = Mapping[str, Any] | None

_encoder = msgspec.msgpack.Encoder(decimal_format="number")
pack, _pack_into = _encoder.encode, _encoder.encode_into  # of a pair: (segment, features)
_PACKED_BYTES = 2**22
UNPACKABLE = (TypeError, ValueError, OverflowError, RecursionError, msgspec.EncodeError)
NO_FEATURES = pack((None, None))

# The first bytes of MessagePack's types. Each family goes on with twice the width: 1, 2, 4 and 8 bytes.
_SHORT_MAP, _SHORT_ARRAY, _SHORT_TEXT, _NIL, _FALSE, _TRUE = 0x80, 0x90, 0xA0, 0xC0, 0xC2, 0xC3
_DOUBLE, _UNSIGNED, _SIGNED, _TEXT, _ARRAY, _MAP, _SHORT_NEGATIVE = 0xCB, 0xCC, 0xD0, 0xD9, 0xDC, 0xDE, 0xE0
_LONG_ID = 10**18  # from here up, a whole number is read as its digits, as it is in a file


@_jit.inline
def _big_endian(packed: bytes, at: int, width: int) -> Any:
    bits = np.uint64(0)
    for place in range(at, at + width):
        bits = bits << np.uint64(8) | np.uint64(packed[place])
    return bits


@_jit.inline
def _header(packed: bytes, at: int, short: int, short_lengths: int, long: int, width: int) -> tuple[int, int]:
    """The length of the text, array or map at `at` and where its contents start. The length is -1 for another type."""
    first = int(packed[at])
    if short <= first < short + short_lengths:
        return first - short, at + 1
    if long <= first <= long + 1:
        width <<= first - long
        return int(np.int64(_big_endian(packed, at + 1, width))), at + 1 + width
    return -1, at


@_jit.inline
def _text(packed: bytes, at: int) -> tuple[int, int]:
    return _header(packed, at, _SHORT_TEXT, 32, _TEXT, 1)


@_jit.inline
def _value(packed: bytes, at: int) -> tuple[int, int]:
    """A feature's value, and where the next thing starts."""
    length, start = _text(packed, at)
    if length >= 0:
        return rules.text_value(packed, start, start + length), start + length
    first = int(packed[at])
    if first < _SHORT_MAP or first >= _SHORT_NEGATIVE:
        return rules.whole_value(first if first < _SHORT_MAP else first - 256), at + 1
    if first == _DOUBLE:
        return rules.real_value(np.uint64(_big_endian(packed, at + 1, 8)).view(np.float64)), at + 9
    if _UNSIGNED <= first < _SIGNED + 4:
        width = 1 << (first & 3)
        spare = np.uint64(64 - 8 * width if first >= _SIGNED else 0)
        number = int(np.uint64(_big_endian(packed, at + 1, width) << spare).view(np.int64) >> np.int64(spare))
        fits = -_LONG_ID < number < _LONG_ID and (number >= 0 or first >= _SIGNED)
        return rules.whole_value(number) if fits else REFUSED, at + 1 + width
    if first in (_FALSE, _TRUE):
        return rules.whole_value(first - _FALSE), at + 1
    return MISSING if first == _NIL else REFUSED, at + 1


@_jit.outline
def read(packed: bytes, at: int, keys: Keys) -> tuple[int, int]:
    """Write the keys of the pair at `at`. Returns how many, or REFUSED, and where the next pair starts.

    `keys` must have room for them all, as MOST_KEYS always does.
    """
    parts, at = _header(packed, at + 1, _SHORT_ARRAY, 16, _ARRAY, 2)
    if parts < 0:
        parts, at = (0, at + 1) if packed[at] == _NIL else (1, at)
    if parts > rules.MOST_PARTS:
        return REFUSED, at
    count = chain = characters = 0
    for depth in range(1, parts + 1):
        length, start = _text(packed, at)
        if length < 0:
            return REFUSED, at
        at = start + length
        for place in range(start, at):
            characters += packed[place] >> 6 != 2  # UTF-8 marks the later bytes of a character so
        part = rules.hashed_value(packed, start, at)
        chain = rules.joined(chain, part)
        keys[depth - 1], count = rules.key_of(depth, chain), count if part == MISSING else depth
    if characters > rules.MOST_CHARACTERS:
        return REFUSED, at
    if packed[at] == _NIL:
        return count, at + 1

    features, at = _header(packed, at, _SHORT_MAP, 16, _MAP, 2)
    if not 0 <= features <= MOST_FEATURES:
        return REFUSED, at
    for _ in range(features):
        length, start = _text(packed, at)
        if not 0 < length <= MOST_BYTES:
            return REFUSED, at
        value, at = _value(packed, start + length)
        if value == REFUSED:
            return REFUSED, at
        count = rules.insert(keys, count, rules.key_of(rules.name_of(packed, start, start + length), value))
    return count, at


@_jit.kernel
def _read_rows(packed: bytes, scratch: Keys, table: Keys) -> int:
    """Returns the most keys in a row, or REFUSED. A row that is wider than the table is cut short."""
    at, widest = 0, 0
    for row in range(len(table)):
        count, at = read(packed, at, scratch)
        if count == REFUSED:
            return REFUSED
        widest = max(widest, count)
        for column in range(min(count, table.shape[1])):
            table[row, column] = scratch[column]
    return widest


def keys_of_rows(pairs: Sequence[tuple[Any, Any]]) -> Keys:
    """A row of keys, padded with zeros, for each pair of a segment and its features."""
    try:
        table = _table(pairs)
    except UNPACKABLE:
        table = None
    if table is None:
        table = _table([plain(*pair, where=f"row {row}: " * (len(pairs) > 1)) for row, pair in enumerate(pairs)])
    assert table is not None
    return table


def _table(pairs: Sequence[tuple[Any, Any]]) -> Keys | None:
    """The pairs are packed and checked a little at a time, since many rows may share one huge value."""
    parts, packed, rows = [], bytearray(), 0
    for pair in pairs:
        _pack_into(pair, packed, -1)
        rows += 1
        if len(packed) >= _PACKED_BYTES:
            parts.append(_read_part(bytes(packed), rows))
            if parts[-1] is None:
                return None
            packed, rows = bytearray(), 0
    last = _read_part(bytes(packed), rows)
    if last is None or not parts:
        return last
    tables = [part for part in (*parts, last) if part is not None]
    width = max(table.shape[1] for table in tables)
    return np.concatenate([np.pad(table, ((0, 0), (0, width - table.shape[1]))) for table in tables])


def _read_part(packed: bytes, rows: int) -> Keys | None:
    scratch = np.empty(rules.MOST_KEYS, np.int64)
    table = np.zeros((min(rows, 1), 0), np.int64)  # the first row is a good guess at the width
    while (width := _read_rows(packed, scratch, table)) > table.shape[1] or len(table) < rows:
        if width == REFUSED:
            break
        table = np.zeros((rows, width), np.int64)
    return None if width == REFUSED else table


def keys_of(segment: Segment = None, features: Features = None) -> Keys:
    """The keys of one request.

    >>> keys_of(features={"hour": 14}).tolist() == keys_of(features={"Hour": "14.0", "size": None}).tolist()
    True
    """
    return np.asarray(keys_of_rows([(segment, features)])[0])


def plain(segment: Any, features: Any, where: str = "") -> tuple[Path, dict[str, Any]]:
    """The same request in the types that `read` takes. If there is none, the error starts with `where`."""
    try:
        return path_of(segment), _plain_features({} if features is None else features)
    except InputError as error:
        raise InputError(f"{where}{error}") from None


def path_of(segment: Any) -> Path:
    """`None` and "" are the whole market, and "a" is ("a",). Empty names at the end are dropped."""
    path = () if segment is None else (segment,) if isinstance(segment, str) else segment
    if not isinstance(path, tuple | list) or not all(isinstance(name, str) for name in path):
        raise InputError(f"a segment is a string or a tuple of strings, not {segment!r:.200}")
    if len(path) > rules.MOST_PARTS or sum(map(len, path)) > rules.MOST_CHARACTERS:
        raise InputError(
            f"a segment has at most {rules.MOST_PARTS} parts and {rules.MOST_CHARACTERS} characters: {segment!r:.80}"
        )
    while path and not path[-1]:
        path = path[:-1]
    return tuple(map(_encodable, path))


def plain_name(name: Any) -> str:
    if not (isinstance(name, str) and 0 < len(_encodable(name).encode()) <= MOST_BYTES):
        raise InputError(f"a feature's name is text of 1 to {MOST_BYTES:,} bytes, not {name!r:.80}")
    return _encodable(name)


def check_count(features: int) -> None:
    if features > MOST_FEATURES:
        raise InputError(f"a request has at most {MOST_FEATURES} features, not {features:,}")


def _plain_features(features: Any) -> dict[str, Any]:
    if not hasattr(features, "items"):
        raise InputError(f"features must be a dict of names and values, not {features!r:.80}")
    check_count(len(features))
    return {plain_name(name): plain_value(name, value) for name, value in features.items()}


def plain_value(name: str, value: Any) -> str | float | None:
    """One feature's value as text, a number or None."""
    value = value.value if isinstance(value, Enum) else value
    if isinstance(value, np.datetime64):
        value = (value if value.dtype == "datetime64[D]" else value.astype("datetime64[us]")).item()
    pandas = sys.modules.get("pandas")
    if value is None or value is np.ma.masked or (pandas and (value is pandas.NA or value is pandas.NaT)):
        return None
    if isinstance(value, Integral | np.bool_) and not isinstance(value, np.timedelta64):
        if abs(int(value)) < _LONG_ID:
            return int(value)
        value = str(Decimal(int(value)))  # which, unlike str, takes any number of digits
    elif isinstance(value, Real | Decimal) and not isinstance(value, np.timedelta64):
        number = math.nan if isinstance(value, Decimal) and value.is_nan() else float(value)
        if rules.real_value(number) == REFUSED:
            raise InputError(f"the feature {name!r:.80} is {value!r:.80}, but a number must be finite and under 3e38")
        return number
    elif isinstance(value, date | time | UUID):
        value = str(value) if isinstance(value, UUID) else value.isoformat()
    if not isinstance(value, str):
        raise InputError(f"the feature {name!r:.80} must be text, a number or None, not {value!r:.80}")
    if len((text := _encodable(value)).encode()) > MOST_BYTES:
        raise InputError(f"the feature {name!r:.80} is longer than {MOST_BYTES:,} bytes: {value!r:.40}")
    return text


def _encodable(text: str) -> str:
    """Plain ASCII text is not copied, so that rows which share a value go on sharing it."""
    return text if type(text) is str and text.isascii() else str.encode(text, errors="backslashreplace").decode()
