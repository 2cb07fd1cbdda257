"""What stands between a caller and a learner's state, which trusts its input.

The usual call is checked inside compiled code, which only says that something is wrong. Python then works out what.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbandit import _jit
from crossbandit.errors import InputError
from crossbandit.learners import tickets
from crossbandit.learners.sums import Contexts
from crossbandit.learners.tickets import Floats, Mask

LARGEST = 1e100  # for a feature or a coefficient, so that no sum of their products overflows
SLACK = 1e-6  # for a loss computed from features, which rounding may have put just outside [0, 1]
BAD_CONTEXT, NO_ARM = -1, -2
_BOOL = np.dtype(bool)


class Guarded(NamedTuple):
    state: Any
    contexts: Contexts


def choose(guarded: Guarded, index: int, features: Floats, available: Mask, ticket: Floats) -> int:
    """The arm chosen, or a negative code. For a table, `features` is one float of scratch."""
    contexts = guarded.contexts
    if contexts.tabular:
        sound = 0 <= index < contexts.width
        features[0] = index
    else:
        sound = len(features) == contexts.width
        for feature in range(len(features)):
            sound &= abs(features[feature]) <= LARGEST
    awake = False
    for arm in range(len(available)):
        awake |= available[arm]
    if not (sound and awake):
        return NO_ARM if sound else BAD_CONTEXT
    return guarded.state.choose(features, available, ticket)  # type: ignore[no-any-return]


def learn(guarded: Guarded, ticket: Floats, losses: Floats) -> bool:
    """Learn, or refuse and change nothing."""
    graph, contexts = guarded.state.graph, guarded.contexts
    rows = len(graph.targets[graph.span(int(ticket[tickets.ARM]))])
    if ticket[tickets.LEARNED] or losses.shape[0] != rows or losses.shape[1] != contexts.width:
        return False
    if not _in_range(contexts, tickets.parts(ticket, graph.arms)[2], losses):
        return False
    ticket[tickets.LEARNED] = 1.0
    guarded.state.learn(ticket, losses)
    return True


@_jit.inline
def _in_range(contexts: Contexts, context: Floats, losses: Floats) -> bool:
    least, most = (0.0, 1.0) if contexts.tabular else (-LARGEST, LARGEST)
    sound, flat = True, losses.flat
    for index in range(losses.size):
        sound &= bool((flat[index] >= least) & (flat[index] <= most))
    if not contexts.tabular:
        for row in range(len(losses)):
            sound &= abs(contexts.loss(context, losses, row) - 0.5) <= 0.5 + SLACK
    return sound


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


def context_fault(contexts: Contexts, context: Any) -> InputError:
    if contexts.tabular:
        return InputError(f"context must be a whole number in the range 0 to {contexts.width - 1}, not {context!r}")
    if np.shape(context) != (contexts.width,):
        return InputError(f"context must be {contexts.width} features, but has shape {np.shape(context)}")
    return InputError(f"context has a feature that is NaN, infinite or past {LARGEST:g}: {context}")


def losses_fault(contexts: Contexts, context: Floats, revealed: NDArray[np.int64], losses: Floats) -> InputError:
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
