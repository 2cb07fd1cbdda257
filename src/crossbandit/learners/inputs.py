"""Turning what a caller gives into arrays, and saying what is wrong with it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from crossbandit.checks import is_number
from crossbandit.errors import InputError
from crossbandit.learners.guards import LARGEST
from crossbandit.learners.sums import Contexts
from crossbandit.learners.tickets import Arms, Floats, Mask

DEFAULT = -1  # stands for a constant that the user has not set, since compiled states hold no None
_BOOL = np.dtype(bool)
_SUM_TOLERANCE = 1e-6  # for probabilities that were rounded when they were written down


def as_floats(name: str, values: ArrayLike) -> Floats:
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO" or np.ma.is_masked(values):
            raise TypeError
        return np.asarray(array, np.float64, order="C")
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} must be real numbers, with none missing, in rows of equal length") from None


def as_mask(available: Any, arms: int) -> Mask:
    """From a flag for each arm, or from the indices of the available arms."""
    if (
        type(available) is np.ndarray
        and available.dtype is _BOOL
        and available.strides == (1,)
        and len(available) == arms
    ):
        return available
    try:
        # Iterating over these would give their keys, columns or bytes, or the values behind a mask.
        if isinstance(available, Mapping | bytes) or hasattr(available, "columns") or np.ma.is_masked(available):
            raise TypeError
        given = np.asarray(available if isinstance(available, np.ndarray) else list(available))
    except (TypeError, ValueError):
        raise InputError(f"available must be {arms} booleans or a list of arms, not {available!r}") from None
    if given.dtype == bool and given.shape == (arms,):
        return np.ascontiguousarray(given)
    if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
        raise InputError(
            f"available must be {arms} booleans or a list of arms, not {given.dtype} of shape {given.shape}"
        )
    if given.size and not 0 <= given.min() <= given.max() < arms:
        raise InputError(f"available has an arm out of range: arms go from 0 to {arms - 1}")
    mask = np.zeros(arms, bool)
    mask[given.astype(np.intp)] = True
    if np.count_nonzero(mask) < len(given):
        raise InputError("available lists an arm twice; if it is a mask, give booleans, not 0 and 1")
    return mask


def one_loss_each_fault(revealed: Arms, losses: Floats) -> InputError:
    if losses.shape != revealed.shape:
        return InputError(
            f"losses must be {len(revealed)} numbers, one for each revealed arm, not shape {losses.shape}"
        )
    row = np.argmin((losses >= 0) & (losses <= 1))
    return InputError(f"the loss of arm {revealed[row]} is {losses[row]}, outside [0, 1]")


def context_fault(contexts: Contexts, context: Any) -> InputError:
    if contexts.tabular:
        return InputError(f"context must be a whole number in the range 0 to {contexts.width - 1}, not {context!r}")
    if np.shape(context) != (contexts.width,):
        return InputError(f"context must be {contexts.width} features, but has shape {np.shape(context)}")
    return InputError(f"context has a feature that is NaN, infinite or past {LARGEST:g}: {context}")


def losses_fault(contexts: Contexts, context: Floats, revealed: Arms, losses: Floats) -> InputError:
    if losses.shape != (len(revealed), contexts.width):
        return InputError(
            f"losses must have shape {(len(revealed), contexts.width)}, a row for each revealed arm and a column for "
            f"each {'context' if contexts.tabular else 'feature'}, not {losses.shape}"
        )
    for row, column in np.argwhere(~(np.abs(losses) <= LARGEST))[:1]:
        cause = "NaN" if np.isnan(losses[row, column]) else f"{losses[row, column]}, far outside [0, 1]"
        return InputError(f"losses[{row}, {column}], for arm {revealed[row]}, is {cause}")
    values = losses if contexts.tabular else (losses @ context[: contexts.width])[:, None]
    row, column = np.unravel_index(np.maximum(-values, values - 1).argmax(), values.shape)
    where = f"context {column}" if contexts.tabular else "the context played"
    return InputError(f"the loss of arm {revealed[row]} in {where} is {values[row, column]}, outside [0, 1]")


def override(name: str, value: float | None) -> float:
    if value is not None and not (is_number(value) and 0 <= value <= LARGEST):
        raise InputError(f"{name} must be a finite number, 0 or more, not {value!r}")
    return float(DEFAULT if value is None else value)


def distribution(context_probabilities: ArrayLike) -> Floats:
    given = as_floats("context_probabilities", context_probabilities)
    if given.ndim != 1 or not (given >= 0).all() or not abs(given.sum() - 1) < _SUM_TOLERANCE:
        raise InputError("context_probabilities must be a list of numbers, none negative or NaN, that sum to 1")
    return given / float(given.sum())
