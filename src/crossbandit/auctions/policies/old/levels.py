"""The bids that a price curve tells apart: every tick up to 200, then round numbers 1% to 2.5% apart.

Prices pile up on round numbers, and the best bid sits right on the pile, so a plain geometric grid would not do.
"""

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit

_EVERY_TICK = 200
_DECADE = np.r_[205:501:5, 510:1001:10, 1020:2001:20]  # from 200 to 2,000
PRICES: NDArray[np.int64] = np.concatenate([np.arange(_EVERY_TICK + 1), *(_DECADE * 10**power for power in range(11))])
_PER_DECADE = len(_DECADE)
_LEVEL_IN_DECADE = np.searchsorted(PRICES, np.arange(2001))


def _vague_curve() -> NDArray[np.float64]:
    """Some of its mass is moved down on to prices of two significant digits, or of one."""
    digit = 10 ** np.floor(np.log10(np.maximum(PRICES, 1) + 0.5))
    steps = ((1.0, 1.0), (0.6, np.maximum(digit / 10, 1)), (0.2, digit))
    return np.asarray(sum(weight * ((PRICES // step + 1) * step) ** 0.55 for weight, step in steps))


VAGUE = _vague_curve()  # the shape of a win curve before any outcome: it leans to low prices and round ones


@_jit.inline
def level_of(price: int) -> int:
    """The lowest level at or above `price`."""
    skipped = 0
    while price > 2000:
        price, skipped = (price + 9) // 10, skipped + _PER_DECADE
    return skipped + int(_LEVEL_IN_DECADE[price])


@_jit.inline
def between(price: int) -> tuple[int, float]:
    """The lowest level at or above `price`, and how far `price` lies towards the level below, from 0 to under 1."""
    level = level_of(price)
    if PRICES[level] == price:
        return level, 0.0
    return level, (PRICES[level] - price) / (PRICES[level] - PRICES[level - 1])
