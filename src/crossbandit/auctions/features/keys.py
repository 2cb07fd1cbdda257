"""One feature of one request as a single 63-bit key: a hash of its name, a kind, and its value.

Text is hashed. A number is held as it is, so that it serves both as a category and by its size, and text that spells a
number is that number, so that a file and a program agree. Keys are stored in checkpoints: changing any rule here
changes the format.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit

Keys = NDArray[np.int64]
Bytes = Any  # `bytes`, or an array of uint8

MOST_FEATURES = 256
MOST_BYTES = 4096  # of a name or a value: room for a long URL or user agent
MOST_PARTS, MOST_CHARACTERS = 8, 512  # of a segment
MOST_KEYS = MOST_FEATURES + MOST_PARTS + 1  # the last is for the exchange

MISSING, REFUSED = 0, -1  # in place of a key or a value
FIRST_NAME = 32  # lower numbers are kept for the parts of a segment (1 to 8) and for what the landscape adds

_PAYLOAD_BITS = 38
_NAME_SHIFT = _PAYLOAD_BITS + 2
_PAYLOAD = (1 << _PAYLOAD_BITS) - 1
_VALUE = (1 << _NAME_SHIFT) - 1
NAMES = 1 << (63 - _NAME_SHIFT)
_TEXT, _WHOLE, _REAL = (kind << _PAYLOAD_BITS for kind in (1, 2, 3))
_PADDED = 1 << 32  # above the bits of a single-precision number
_WHOLE_LIMIT = 1 << (_PAYLOAD_BITS - 1)  # larger whole numbers are taken for ids, and have no size
_LARGEST_REAL = 3.4e38  # other numbers are held in single precision, as many tables hold them
_EXACT_DIGITS = 18  # the most that always fit in 63 bits
_FNV_START, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_SPACE, _PLUS, _MINUS, _POINT, _ZERO, _UNDERSCORE, _E = b" +-.0_e"
_LOWER_CASE = 32  # the bit that tells an ASCII letter's cases apart
_TRUE, _FALSE = (int.from_bytes(word, "big") for word in (b"true", b"false"))


class Request(NamedTuple):
    """What is known of an auction before the bid. Money is in ticks."""

    value: float  # NaN if there is none
    limit: int  # the floor or, where the lowest bid wins, the ceiling; 0 for none
    features: Keys  # in ascending order, so that the order of columns cannot matter


@_jit.inline
def scramble(number: Any) -> int:
    """63 well-mixed bits from 64: the finaliser of SplitMix64."""
    bits = np.uint64(number)
    bits = np.multiply(bits ^ (bits >> np.uint64(30)), np.uint64(0xBF58476D1CE4E5B9))
    bits = np.multiply(bits ^ (bits >> np.uint64(27)), np.uint64(0x94D049BB133111EB))
    return int(np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1)))


@_jit.inline
def key_of(name: int, value: int) -> int:
    return name << _NAME_SHIFT | value if value > 0 else value


@_jit.inline
def name_in(key: Any) -> Any:
    return key >> _NAME_SHIFT


@_jit.inline
def value_in(key: int) -> int:
    return key & _VALUE


@_jit.inline
def size_in(key: int) -> float:
    """The feature's number, or NaN if it is text."""
    kind, payload = key & (_VALUE - _PAYLOAD), key & _PAYLOAD
    if kind == _WHOLE:
        return float(payload - _WHOLE_LIMIT)
    return float(np.uint32(payload & (_PADDED - 1)).view(np.float32)) if kind == _REAL else math.nan


@_jit.inline
def category(number: int) -> int:
    """A value that stands for `number`, but has no size."""
    return _TEXT | scramble(np.int64(number)) & _PAYLOAD


@_jit.inline
def joined(first: int, second: int) -> int:
    """A value that stands for two keys or values together."""
    return category(scramble(first) ^ second)


@_jit.inline
def whole_value(number: int) -> int:
    return _WHOLE | number + _WHOLE_LIMIT if -_WHOLE_LIMIT <= number < _WHOLE_LIMIT else category(number)


@_jit.inline
def real_value(number: float) -> int:
    if not abs(number) <= _LARGEST_REAL:
        return MISSING if math.isnan(number) else REFUSED
    if abs(number) < 10.0**_EXACT_DIGITS and number == math.floor(number):
        return whole_value(int(number))
    return _REAL | int(np.float32(number).view(np.uint32))


@_jit.inline
def _trimmed(text: Bytes, start: int, end: int) -> tuple[int, int]:
    while start < end and text[start] <= _SPACE:
        start += 1
    while start < end and text[end - 1] <= _SPACE:
        end -= 1
    return start, end


@_jit.outline
def name_of(text: Bytes, start: int, end: int) -> int:
    """The number of a feature's name. As with a table's columns, "Ad Size" is ad_size."""
    start, end = _trimmed(text, start, end)
    digest = _FNV_START
    for at in range(start, end):
        byte = _UNDERSCORE if text[at] == _SPACE else text[at]
        digest = np.multiply(digest ^ np.uint64(byte | _LOWER_CASE), _FNV_PRIME)
    return FIRST_NAME + scramble(digest) % (NAMES - FIRST_NAME)


@_jit.outline
def hashed_value(text: Bytes, start: int, end: int) -> int:
    """Text as a category, whatever it spells."""
    start, end = _trimmed(text, start, end)
    digest = _FNV_START
    for at in range(start, end):
        digest = np.multiply(digest ^ np.uint64(text[at]), _FNV_PRIME)
    return _TEXT | scramble(digest) & _PAYLOAD if start < end else MISSING


@_jit.outline
def text_value(text: Bytes, start: int, end: int) -> int:
    """Text as the number, the truth value or else the category that it spells."""
    if end - start > MOST_BYTES:
        return REFUSED
    start, end = _trimmed(text, start, end)
    if 4 <= end - start <= 5:
        word = 0
        for at in range(start, end):
            word = word << 8 | int(text[at]) | _LOWER_CASE
        if word in (_TRUE, _FALSE):
            return whole_value(int(word == _TRUE))
    number = _spelled_number(text, start, end) if start < end else MISSING
    return number if number > 0 else hashed_value(text, start, end)


@_jit.inline
def _spelled_number(text: Bytes, start: int, end: int) -> int:
    """The value of a decimal number such as -12, 0.62 or 1e-05, or MISSING for other text."""
    sign = -1 if text[start] == _MINUS else 1
    at = start + (text[start] == _MINUS or text[start] == _PLUS)
    digits = count = power = 0
    point = False
    while at < end and (0 <= int(text[at]) - _ZERO <= 9 or (text[at] == _POINT and not point)):
        if text[at] == _POINT:
            point = True
        elif digits < 10 ** (_EXACT_DIGITS - 1):
            digits, count, power = 10 * digits + int(text[at]) - _ZERO, count + 1, power - point
        elif not point:
            return MISSING  # an id, whose every digit counts
        at += 1
    if not count:
        return MISSING
    if at == end and not power:
        return whole_value(sign * digits)
    if at < end:
        if text[at] | _LOWER_CASE != _E or not 2 <= end - at <= 4:
            return MISSING
        exponent, signed = 0, text[at + 1] == _MINUS or text[at + 1] == _PLUS
        for place in range(min(at + 1 + signed, end - 1), end):
            if not 0 <= int(text[place]) - _ZERO <= 9:
                return MISSING
            exponent = 10 * exponent + int(text[place]) - _ZERO
        power += -exponent if text[at + 1] == _MINUS else exponent
    scale = 10.0 ** min(abs(power), 300)
    value = real_value(sign * (digits * scale if power > 0 else digits / scale))
    # "17.10" has the size of "17.1", but as a version it is another category. Under 1, it is just a fraction.
    is_padded = text[end - 1] == _ZERO and at == end and digits >= scale and value > 0 and value & _REAL == _REAL
    return value | _PADDED * is_padded


@_jit.inline
def insert(keys: Keys, count: int, key: int) -> int:
    """Put `key` in its place among the first `count` keys, unless it is missing or there. Returns the new count."""
    place = count
    while place and keys[place - 1] > key:
        place -= 1
    if key == MISSING or (place and keys[place - 1] == key):
        return count
    for later in range(count, place, -1):
        keys[later] = keys[later - 1]
    keys[place] = key
    return count + 1


@_jit.inline
def count_keys(row: Keys) -> int:
    """How many keys a row of a table has before the zeros that pad it."""
    count = len(row)
    while count and row[count - 1] == MISSING:
        count -= 1
    return count
