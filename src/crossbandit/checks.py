"""Checks on the numbers that users give as settings."""

import math
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

from crossbandit.errors import InputError

_NUMBERS: Any = (float, int, Real, Decimal)  # the usual ones first, because checking for Real is slow


def is_number(thing: Any) -> bool:
    """Whether it is a finite number, of any type."""
    if isinstance(thing, Decimal) and thing.is_nan():
        return False  # converting a signalling NaN would raise
    if type(thing).__name__ == "timedelta64":
        return False  # which NumPy counts among the integers
    return isinstance(thing, _NUMBERS) and (abs(thing) < 10**300 if isinstance(thing, int) else math.isfinite(thing))


def positive(name: str, number: Any) -> float:
    if not (is_number(number) and number > 0):
        raise InputError(f"{name} must be a finite number above 0, not {number!r}")
    return float(number)


def whole_number(name: str, value: Any, least: int = 1, most: int = 2**53) -> int:
    if (
        isinstance(value, bool)
        or not (isinstance(value, Integral) and is_number(value))
        or not least <= int(value) <= most
    ):
        span = f"{least} or more" if most >= 2**53 else f"from {least} to {most:,}"
        raise InputError(f"{name} must be a whole number, {span}, not {value!r}")
    return int(value)
