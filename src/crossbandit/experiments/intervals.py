"""95% intervals over seeds."""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Interval(NamedTuple):
    mean: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        if not self.low < self.high:
            return format(self.mean, spec)
        return f"{self.mean:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


def interval(samples: ArrayLike) -> Interval:
    """Student's interval for the mean. One sample gives no interval, so its ends are NaN.

    >>> f"{interval([1, 2, 3]):.2f}"
    '2.00 (-0.48 to 4.48)'
    """
    values = np.asarray(samples, float)
    mean = float(values.mean())
    if len(values) < 2:
        return Interval(mean, math.nan, math.nan)
    margin = student_quantile(len(values) - 1) * float(values.std(ddof=1)) / math.sqrt(len(values))
    return Interval(mean, mean - margin, mean + margin)


@functools.cache
def student_quantile(freedom: int) -> float:
    """The t that holds 95% of Student's distribution. With t = √ν · tan θ, the density of θ is ∝ cos θ to the ν − 1."""
    angles = np.linspace(0, np.pi / 2, 20_001)
    mass = np.cumsum(np.cos((angles[1:] + angles[:-1]) / 2) ** (freedom - 1))
    return math.sqrt(freedom) * math.tan(np.interp(0.95 * mass[-1], mass, angles[1:]))
