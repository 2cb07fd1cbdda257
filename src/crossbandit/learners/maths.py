"""The arithmetic that the learners share."""

import math

import numpy as np

from crossbandit import _jit
from crossbandit.learners.tickets import Floats, Mask

_LEAST_EXPONENT = -300.0  # keeps clear of subnormal numbers, which are slow, and every available arm above 0
_ROUNDER = 1.5 * 2.0**52  # adding this rounds to a whole number, and leaves that number in the low bits


@_jit.inline
def exp(x: float) -> float:
    """eˣ for x in [-700, 700], to 12 digits. Unlike the C library's, it compiles to vector instructions."""
    rounded = x * 1.4426950408889634 + _ROUNDER
    r = x - (rounded - _ROUNDER) * 0.6931471805599453
    r2 = r * r
    r4 = r2 * r2
    low = (1 + r) + r2 * (1 / 2 + r * (1 / 6))
    middle = (1 / 24 + r * (1 / 120)) + r2 * (1 / 720 + r * (1 / 5040))
    high = (1 / 40320 + r * (1 / 362880)) + r2 * (1 / 3628800)
    power_of_two = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
    return float((low + r4 * (middle + r4 * high)) * power_of_two)


@_jit.inline
def total(values: Floats) -> float:
    summed = np.float64(0.0)
    for index in range(len(values)):
        summed += values[index]
    return summed


@_jit.inline
def exponential_weights(scores: Floats, rate: float, available: Mask | Floats) -> None:
    """Turn summed losses, in place, into probabilities ∝ exp(-rate · loss) over the arms where `available` is not 0."""
    least = math.inf
    for arm in range(len(scores)):
        score = scores[arm] if available[arm] else math.inf
        least = score if score < least else least
    for arm in range(len(scores)):
        weight = exp(max(rate * (least - scores[arm]), _LEAST_EXPONENT))
        scores[arm] = weight if available[arm] else 0.0
    scale = 1 / total(scores)
    for arm in range(len(scores)):
        scores[arm] *= scale


@_jit.inline
def uniform(available: Mask, out: Floats) -> None:
    """Write the same probability for each available arm."""
    count = 0
    for arm in range(len(out)):
        count += available[arm]
    for arm in range(len(out)):
        out[arm] = available[arm] / count


@_jit.inline
def log_arms(arms: int) -> float:
    """ln K, kept above 0 so that one arm needs no special case."""
    return math.log(max(arms, 2))


@_jit.inline
def follow(mean: Floats, sample: Floats, step: float) -> None:
    """Move a running mean towards `sample`."""
    for index in range(len(mean)):
        mean[index] += step * (sample[index] - mean[index])


@_jit.inline
def fill(target: Floats, value: float) -> None:
    for index in range(len(target)):
        target[index] = value


@_jit.inline
def copy(source: Floats | Mask, target: Floats) -> None:
    """`target[:] = source`, which Numba would compile into something far larger."""
    for index in range(len(source)):
        target[index] = source[index]
