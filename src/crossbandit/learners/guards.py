"""The compiled entries to a learner's state, which trusts its input.

They check the lengths and values of the very arrays that they pass on, and only say that something is wrong. Python
then works out what (`inputs.py`). Each runs in one step that holds the GIL, so neither another thread, nor Ctrl-C, nor
a fork can find a learner half updated, and no lock is needed.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit.learners import tickets
from crossbandit.learners.decisions import place_in_page
from crossbandit.learners.sums import Contexts
from crossbandit.learners.tickets import Floats, Mask

LARGEST = 1e100  # for a feature or a coefficient, so that no sum of their products overflows
SLACK = 1e-6  # for a loss computed from features, which rounding may have put just outside [0, 1]
OK, BAD_CONTEXT, NO_ARM, BAD_LOSSES, ALREADY_LEARNED = 0, -1, -2, -3, -4


class Guarded(NamedTuple):
    state: Any
    contexts: Contexts
    no_losses: Floats  # with no rows


def choose(guarded: Guarded, index: int, features: Floats, available: Mask, ticket: Floats) -> int:
    """The arm chosen, or a negative code. For a table, `features` is one float of scratch."""
    fault = _check_round(guarded, index, features, available)
    if fault:
        return fault
    arm: int = guarded.state.choose(features, available, ticket)
    _learn_if_nothing_is_revealed(guarded, ticket)
    return arm


def choose_on(guarded: Guarded, adjacency: Mask, index: int, features: Floats, available: Mask, ticket: Floats) -> int:
    fault = _check_round(guarded, index, features, available)
    if fault:
        return fault
    arm: int = guarded.state.choose_on(adjacency, features, available, ticket)
    _learn_if_nothing_is_revealed(guarded, ticket)
    return arm


def policy(guarded: Guarded, index: int, features: Floats, available: Mask, ticket: Floats) -> int:
    fault = _check_round(guarded, index, features, available)
    if fault:
        return fault
    guarded.state.policy(features, available, ticket)
    return OK


def policy_on(guarded: Guarded, adjacency: Mask, index: int, features: Floats, available: Mask, ticket: Floats) -> int:
    fault = _check_round(guarded, index, features, available)
    if fault:
        return fault
    guarded.state.policy_on(adjacency, features, available, ticket)
    return OK


def learn(guarded: Guarded, ticket: Floats, losses: Floats, page: NDArray[np.uint8], number: int) -> int:
    """Learn from a row of losses for each revealed arm, or refuse and change nothing."""
    contexts = guarded.contexts
    _, _, context = tickets.parts(ticket, guarded.state.graph.arms)
    sound = losses.shape[1] == contexts.width and _in_range(contexts, context, losses)
    return _learn_once(guarded, ticket, losses, sound, page, number)


def learn_one_loss_each(guarded: Guarded, ticket: Floats, losses: Floats, page: NDArray[np.uint8], number: int) -> int:
    sound = True
    for row in range(len(losses)):
        sound &= abs(losses[row] - 0.5) <= 0.5 + SLACK
    return _learn_once(guarded, ticket, losses[:, np.newaxis], sound, page, number)


@_jit.inline
def _learn_once(
    guarded: Guarded, ticket: Floats, losses: Floats, sound: bool, page: NDArray[np.uint8], number: int
) -> int:
    byte, bit = place_in_page(number)
    if page[byte] & bit:
        return ALREADY_LEARNED
    if not sound or len(losses) != len(guarded.state.revealed(ticket)[0]):
        return BAD_LOSSES
    page[byte] |= bit
    if len(losses):
        guarded.state.learn(ticket, losses)
    return OK


@_jit.inline
def _learn_if_nothing_is_revealed(guarded: Guarded, ticket: Floats) -> None:
    """Such a decision has no outcome to wait for, and the estimates are right only if it counts as a round."""
    if not len(guarded.state.revealed(ticket)[0]):
        guarded.state.learn(ticket, guarded.no_losses)


@_jit.inline
def _check_round(guarded: Guarded, index: int, features: Floats, available: Mask) -> int:
    contexts = guarded.contexts
    if contexts.tabular:
        sound = 0 <= index < contexts.width
        features[0] = index
    else:
        sound = len(features) == contexts.width
        for feature in range(len(features)):
            sound &= abs(features[feature]) <= LARGEST
    some_arm = False
    for arm in range(len(available)):
        some_arm |= available[arm]
    if not sound:
        return BAD_CONTEXT
    return OK if some_arm and len(available) == guarded.state.graph.arms else NO_ARM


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
