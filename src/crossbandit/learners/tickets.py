"""A ticket is one row of floats that holds all that learning needs to know about a decision.

`choose` fills it in and `learn` reads it, so an outcome that comes late is weighted as it would have been on time:

    L̂(·, a) += weights[a] · ℓ(·, a)    for each revealed arm a
    L̂(·, SHIFTED_ARM) += SHIFT

After the header come the K probabilities of play, the K weights, the context, and any tail that a learner adds.
"""

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit.graphs.wiring import Wiring

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

ARM, ROUND, SHIFTED_ARM, SHIFT, LEARNED, HEADER = range(6)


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
        chance = play[candidate]
        arm = candidate if (total <= draw) & (chance > 0) else arm
        total += chance
    for index in range(arms):
        weights[index] = 0.0
    for index in range(len(context)):
        kept[index] = context[index]
    ticket[ARM], ticket[ROUND] = arm, round_number
    ticket[SHIFTED_ARM] = ticket[SHIFT] = ticket[LEARNED] = 0.0
    return arm


@_jit.inline
def weigh_by_rates(ticket: Floats, graph: Wiring, rates: Floats, gamma: float) -> None:
    """Weigh each revealed arm by 1 / (its rate of being observed + γ).

    γ errs towards a low loss, which draws play to an arm and so corrects itself. For a loopless favourite, more play
    means fewer observations, so its gain 1 - ℓ is weighed instead, and the error goes the other way.
    """
    _, weights, _ = parts(ticket, graph.arms)
    revealed = graph.targets[graph.span(int(ticket[ARM]))]
    for row in range(len(revealed)):
        arm = np.uint64(revealed[row])
        weights[arm] = 1 / (rates[arm] + gamma)
    favourite = graph.hidden_favourite(rates, 0.5)
    if favourite >= 0:
        ticket[SHIFTED_ARM], ticket[SHIFT] = favourite, 1 - weights[favourite]
