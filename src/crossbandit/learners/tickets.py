"""A ticket is one row of floats that holds all that learning needs to know about a decision.

`choose` fills it in and `learn` reads it, so an outcome that comes late is weighted as it would have been on time:

    L̂(·, a) += weights[a] · ℓ(·, a)    for each revealed arm a
    L̂(·, SHIFTED_ARM) += SHIFT

After the header come the K probabilities of play, the K weights, the context, and any tail that a learner adds.
Tickets are stored, in bidders' checkpoints and in users' decisions, so their layout is part of the saved format.
"""

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit.graphs.compiled import CompiledGraph

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Arms = NDArray[np.int64]

ARM, ROUND, SHIFTED_ARM, SHIFT, FLAG, HEADER = range(6)  # each learner says what its FLAG means


def width(arms: int, context_width: int) -> int:
    """The length of a ticket. A context is d features, or a table's index as one float."""
    return HEADER + 2 * arms + context_width


@_jit.inline
def parts(ticket: Floats, arms: int) -> tuple[Floats, Floats, Floats]:
    """Views of the probabilities, the weights, and the rest, which starts with the context."""
    return ticket[HEADER : HEADER + arms], ticket[HEADER + arms : HEADER + 2 * arms], ticket[HEADER + 2 * arms :]


@_jit.inline
def issue(ticket: Floats, arms: int, context: Floats, round_number: int, draw: float) -> int:
    """Pick an arm from the ticket's probabilities with the uniform `draw`, and fill in the rest with no weights."""
    play, weights, kept = parts(ticket, arms)
    arm, total = 0, 0.0
    for candidate in range(arms):
        # Taking the last arm that starts at or below the draw leaves rounding no way to pick an arm of probability 0.
        probability = play[candidate]
        arm = candidate if (total <= draw) & (probability > 0) else arm
        total += probability
    for index in range(arms):
        weights[index] = 0.0
    for index in range(len(context)):
        kept[index] = context[index]
    ticket[ARM], ticket[ROUND] = arm, round_number
    ticket[SHIFTED_ARM] = ticket[SHIFT] = ticket[FLAG] = 0.0
    return arm


@_jit.inline
def revealed_by(graph: CompiledGraph, ticket: Floats) -> tuple[Arms, Floats]:
    """The arms that the ticket's arm reveals, and every arm's weight."""
    return graph.targets[graph.span(int(ticket[ARM]))], parts(ticket, graph.arms)[1]


@_jit.inline
def weighted_arms(ticket: Floats, scratch: Arms) -> tuple[Arms, Floats]:
    """The same for a learner that takes a graph for each round: it gives a weight to the revealed arms alone."""
    _, weights, _ = parts(ticket, len(scratch))
    count = 0
    for arm in range(len(scratch)):
        scratch[count] = arm
        count += weights[arm] > 0
    return scratch[:count], weights


@_jit.inline
def is_masked(play: Floats) -> bool:
    """Whether some arm was unavailable, for a policy that gives every available arm some probability."""
    masked = False
    for arm in range(len(play)):
        masked |= play[arm] == 0
    return masked
