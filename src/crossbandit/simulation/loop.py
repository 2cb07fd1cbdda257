"""Playing a learner against an environment, and its regret.

Regret is measured on mean losses, against the fixed policy that is best on average over the whole run. The best arm
in hindsight for each of many contexts would fit noise, and so fake a dependence on their number.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit, draws
from crossbandit.checks import whole_number
from crossbandit.errors import InputError
from crossbandit.learners import tickets
from crossbandit.learners.base import Learner, State
from crossbandit.learners.sums import LossSums, loss_sums, table
from crossbandit.learners.tickets import Floats
from crossbandit.simulation.environment import BLOCK_ROUNDS, Block, Environment

Arms = NDArray[np.int64]


def run(
    learner: Any,
    environment: Environment,
    horizon: int,
    seed: int = 0,
    points: int = 64,
    between_blocks: Callable[[], None] = lambda: None,
) -> tuple[Arms, Floats]:
    """Play `horizon` rounds. Return up to `points` evenly spaced round counts, and the regret after each."""
    horizon = whole_number("horizon", horizon)
    times = np.unique(np.ceil(np.linspace(0, horizon, points + 1)[1:]).astype(np.int64))
    totals = loss_sums(environment.graph.arms, environment.contexts)
    for block in blocks(environment, horizon, seed):
        between_blocks()
        summed = np.einsum("p,pak->ak", np.bincount(block.phase, minlength=len(block.means)), block.means)
        totals.totals[0] += summed if environment.contexts.tabular else summed.T

    curve, start, so_far = np.zeros(len(times)), 0, 0.0
    for block in blocks(environment, horizon, seed):
        between_blocks()
        regrets = np.empty(len(block.contexts))
        so_far = _add_up_regret(
            block, totals, play(learner, environment, block), so_far, np.empty(environment.graph.arms), regrets
        )
        inside = (times > start) & (times <= start + len(regrets))
        curve[inside] = regrets[times[inside] - start - 1]
        start += len(regrets)
    return times, curve


def blocks(environment: Environment, horizon: int, seed: int, size: int = BLOCK_ROUNDS) -> Iterator[Block]:
    """A run's rounds. Their stream is not the learner's, so under one seed every learner meets the same losses."""
    return environment.blocks(horizon, np.random.default_rng(draws.stream(seed, "environment")), size)


def play(learner: Any, environment: Environment, block: Block) -> Arms:
    """Play a block, compiled if the learner is one of ours, and return the arms played."""
    arms, space = np.empty(len(block.contexts), np.int64), environment.contexts
    losses = table(environment.graph.arms, space.width)
    if not _runs_compiled(learner):
        _play_in_python(learner, environment, block, losses, arms)
        return arms
    if learner.contexts != space or learner.graph.arms != environment.graph.arms:
        raise InputError(f"{learner} does not fit {environment}")
    if (learner.graph.adjacency > environment.graph.adjacency).any():
        raise InputError("the learner's graph has edges that the environment's lacks")
    _play_compiled(learner.state, block, np.empty(learner.ticket_width), losses, arms)
    return arms


def _runs_compiled(learner: Any) -> bool:
    """A subclass that changes `choose` or `learn` must be called through them."""
    methods = [getattr(getattr(learner, name), "__func__", None) for name in ("choose", "learn")]
    return methods == [Learner.choose, Learner.learn]


@_jit.kernel
def _play_compiled(state: State, block: Block, ticket: Floats, losses: Floats, arms: Arms) -> None:
    _, weights, _ = tickets.parts(ticket, state.graph.arms)
    for time in range(len(arms)):
        arms[time] = state.choose(block.contexts[time], block.available[block.mask_row(time)], ticket)
        revealed = state.graph.targets[state.graph.span(arms[time])]
        for row in range(len(revealed)):
            if weights[revealed[row]]:  # a row of no weight would be drawn for nothing
                block.reveal(time, revealed[row], losses[row])
        state.learn(ticket, losses)


def _play_in_python(learner: Any, environment: Environment, block: Block, losses: Floats, arms: Arms) -> None:
    graph, tabular = environment.graph, environment.contexts.tabular
    reveal = _jit.bind(_reveal, block, 0, arms, losses)
    for time in range(len(arms)):
        available = block.available[block.mask_row(time)]
        context = int(block.contexts[time, 0]) if tabular else block.contexts[time].copy()
        decision = learner.choose(context, available=None if available.all() else available.copy())
        arms[time] = arm = whole_number("the learner's arm", decision.arm, 0, graph.arms - 1)
        revealed = np.array(decision.revealed, np.int64, ndmin=1)
        if not available[arm]:
            raise InputError(f"the learner played arm {arm}, which was not available")
        if not set(revealed.tolist()).issubset(graph.revealed(arm).tolist()) or len(revealed) > graph.arms:
            raise InputError(f"the learner asked for arms {revealed}, but arm {arm} reveals {graph.revealed(arm)}")
        reveal(time, revealed, losses)
        learner.learn(decision, losses[: len(revealed)].copy())


def _reveal(block: Block, time: int, revealed: Arms, losses: Floats) -> None:
    for row in range(len(revealed)):
        block.reveal(time, revealed[row], losses[row])


@_jit.kernel
def _add_up_regret(block: Block, totals: LossSums, arms: Arms, so_far: float, scores: Floats, out: Floats) -> float:
    for time in range(len(arms)):
        context, available = block.contexts[time], block.available[block.mask_row(time)]
        totals.read(0, context, scores)
        best, least = 0, np.inf
        for arm in range(len(scores)):
            if available[arm] and scores[arm] < least:
                best, least = arm, scores[arm]
        means = block.means[block.phase[time]]
        so_far += totals.contexts.loss(context, means, arms[time]) - totals.contexts.loss(context, means, best)
        out[time] = so_far
    return so_far
