"""Money as whole ticks. Everything that learns works in ticks, so the unit of money cannot matter."""

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit.checks import positive
from crossbandit.errors import InputError

MOST_TICKS = 10**12
_ROUNDING_NOISE = 1.2e-7  # of a float32, in which many bidders keep money


@_jit.state
class Tick(NamedTuple):
    """The tick as a fraction, so that 7 ticks of 0.01 are 0.07 and not 0.07000000000000001."""

    numerator: float
    denominator: float

    def money(self, ticks: Any) -> Any:
        return ticks * self.numerator / self.denominator

    def ticks(self, money: float) -> float:
        """`money` in ticks, which are whole if only floating-point noise says otherwise."""
        ticks = money * self.denominator / self.numerator
        nearest = np.rint(ticks)
        return float(nearest if abs(ticks - nearest) <= min(_ROUNDING_NOISE * nearest, 0.01) else ticks)

    def at_least(self, money: float) -> int:
        ticks = math.ceil(self.ticks(money))
        return ticks + int(self.money(ticks) < money)

    def at_most(self, money: float) -> int:
        ticks = math.floor(self.ticks(money))
        return ticks - int(self.money(ticks) > money)

    def holds(self, money: Any) -> Any:
        """Whether `money`, a number or an array, is an amount that a bidder can work with. NaN is not."""
        return (money >= 0) & (money <= self.money(MOST_TICKS))

    def refuse(self, name: str, money: object) -> InputError:
        return InputError(f"{name} must be a number from 0 to {self.money(MOST_TICKS):g} (10^12 ticks), not {money!r}")

    def all_ticks(self, money: NDArray[np.float64]) -> NDArray[np.float64]:
        ticks = np.empty(len(money))
        _convert(self, money, ticks)
        return ticks


@_jit.kernel
def _convert(tick: Tick, money: NDArray[np.float64], ticks: NDArray[np.float64]) -> None:
    for index in range(len(money)):
        ticks[index] = tick.ticks(money[index])


def tick_of(size: float) -> Tick:
    digits = 6 if isinstance(size, np.float32) else 12
    fraction = Fraction(f"{positive('tick', size):.{digits}g}")
    if not 1e-15 <= float(fraction) <= 1e15:
        raise InputError(f"tick must be from 1e-15 to 1e15, not {size!r}")
    return Tick(float(fraction.numerator), float(fraction.denominator))
