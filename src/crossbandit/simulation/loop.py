"""Playing a learner against an environment."""

import inspect
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from crossbandit import _jit, draws
from crossbandit.checks import whole_number
from crossbandit.errors import InputError
from crossbandit.graphs.graph import FeedbackGraph
from crossbandit.learners import tickets
from crossbandit.learners.base import Learner
from crossbandit.learners.sums import Contexts, table
from crossbandit.learners.tickets import Arms, Floats
from crossbandit.simulation import regret
from crossbandit.simulation.environment import BLOCK_ROUNDS, Block, Environment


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

    def rounds() -> Iterator[Block]:
        for block in blocks(environment, horizon, seed):
            between_blocks()
            yield block

    times = np.unique(np.ceil(np.linspace(0, horizon, points + 1)[1:]).astype(np.int64))
    player, policies = Player(learner, environment, horizon), regret.candidates(environment, rounds())
    curves, so_far, start = np.zeros((len(policies.totals), len(times))), [0.0] * len(policies.totals), 0
    for block in rounds():
        arms, scratch = player.play(block), np.empty(environment.graph.arms)
        inside, regrets = (times > start) & (times <= start + len(arms)), np.empty(len(arms))
        for copy, curve in enumerate(curves):
            so_far[copy] = regret.add_up(block, policies, copy, arms, so_far[copy], scratch, regrets)
            curve[inside] = regrets[times[inside] - start - 1]
        start += len(arms)
    return times, curves[np.argmax(so_far)]


def blocks(environment: Environment, horizon: int, seed: int, size: int = BLOCK_ROUNDS) -> Iterator[Block]:
    """A run's rounds. Their stream is not the learner's, so under one seed every learner meets the same losses."""
    for block in environment.blocks(horizon, np.random.default_rng(draws.stream(seed, "environment")), size):
        block.check(environment.graph.arms, environment.contexts)
        yield block


@_jit.state
class Outcomes(NamedTuple):
    """A ring of the decisions whose outcomes are on their way, with room for one more than the delay."""

    contexts: Contexts
    cross_learns: bool
    tickets: Floats
    losses: Floats

    def slot(self, round_number: int) -> tuple[Floats, Floats]:
        return self.tickets[round_number % len(self.tickets)], self.losses[round_number % len(self.tickets)]

    def settle(self, state: Any, block: Block, time: int, round_number: int) -> None:
        """Record this round's outcome, and give the learner the one that is due."""
        ticket, losses = self.slot(round_number)
        (revealed, weights), context = state.revealed(ticket), tickets.parts(ticket, state.graph.arms)[2]
        for row in range(len(revealed)):
            if weights[revealed[row]]:  # a row of no weight would be drawn for nothing
                block.reveal(time, revealed[row], losses[row])
                if not self.cross_learns:
                    losses[row, 0] = self.contexts.loss(context, losses, row)
        delay = len(self.tickets) - 1
        if not delay or not len(revealed):  # as in `Learner.choose`, a decision that reveals nothing does not wait
            self.learn(state, round_number)
        if 0 < delay <= round_number and len(state.revealed(self.slot(round_number - delay)[0])[0]):
            self.learn(state, round_number - delay)

    @_jit.outline
    def learn(self, state: Any, round_number: int) -> None:
        ticket, losses = self.slot(round_number)
        state.learn(ticket, losses)


@_jit.kernel
def _play(state: Any, block: Block, outcomes: Outcomes, start: int, arms: Arms) -> None:
    for time in range(len(arms)):
        available = block.available[block.mask_row(time)]
        arms[time] = state.choose(block.contexts[time], available, outcomes.slot(start + time)[0])
        outcomes.settle(state, block, time, start + time)


@_jit.kernel
def _play_on_round_graphs(state: Any, block: Block, outcomes: Outcomes, start: int, arms: Arms) -> None:
    for time in range(len(arms)):
        adjacency, available = block.graphs[block.graph[time]], block.available[block.mask_row(time)]
        arms[time] = state.choose_on(adjacency, block.contexts[time], available, outcomes.slot(start + time)[0])
        outcomes.settle(state, block, time, start + time)


def _reveal(block: Block, time: int, revealed: Arms, losses: Floats) -> None:
    for row in range(len(revealed)):
        block.reveal(time, revealed[row], losses[row])


class Player:
    """A learner in an environment. One of ours runs compiled, and any other through its methods."""

    def __init__(self, learner: Any, environment: Environment, horizon: int = 2**53) -> None:
        self.learner, self.environment, self.rounds = learner, environment, 0
        self.cross_learns = bool(getattr(learner, "cross_learns", True))
        self.pending: deque[tuple[Any, Floats]] = deque()
        # A subclass that changes `choose` or `learn` must be called through them.
        methods = [getattr(getattr(learner, name), "__func__", None) for name in ("choose", "learn")]
        self.compiled = methods == [Learner.choose, Learner.learn] and learner.runs_compiled
        if not self.compiled:
            return
        graph, space = environment.graph, environment.contexts
        if learner.contexts != space or learner.graph.arms != graph.arms:
            raise InputError(f"{learner} does not fit {environment}")
        if (learner.graph.adjacency > graph.adjacency).any():
            raise InputError("the learner's graph has edges that the environment's lacks")
        slots = min(environment.delay, horizon) + 1
        ring = table(slots, learner.ticket_width), table(slots, graph.arms, space.width)
        self.outcomes = Outcomes(space, self.cross_learns, *ring)

    def play(self, block: Block) -> Arms:
        """The arms played in a block's rounds."""
        arms, changing = np.empty(len(block.contexts), np.int64), len(block.graphs) > 0
        if changing and not self._takes_round_graphs():
            raise InputError(
                f"the graph changes from round to round, and {type(self.learner).__name__} takes no graph="
            )
        if self.compiled:
            kernel = _play_on_round_graphs if changing else _play
            kernel(self.learner.state, block, self.outcomes, self.rounds, arms)
        else:
            self._play_in_python(block, arms)
        self.rounds += len(arms)
        return arms

    def _takes_round_graphs(self) -> bool:
        if isinstance(self.learner, Learner):
            return self.learner.takes_round_graphs
        parameters = inspect.signature(self.learner.choose).parameters.values()
        return any(parameter.name == "graph" or parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)

    def _play_in_python(self, block: Block, arms: Arms) -> None:
        graph, space = self.environment.graph, self.environment.contexts
        losses, own_graph = table(graph.arms, space.width), {}
        reveal = _jit.bind(_reveal, block, 0, arms, losses)
        for time in range(len(arms)):
            if len(block.graphs):
                own_graph["graph"] = graph = FeedbackGraph(block.graphs[block.graph[time]])
            available = block.available[block.mask_row(time)]
            context = int(block.contexts[time, 0]) if space.tabular else block.contexts[time].copy()
            decision = self.learner.choose(
                context, available=None if available.all() else available.copy(), **own_graph
            )
            arms[time] = arm = whole_number("the learner's arm", decision.arm, 0, graph.arms - 1)
            revealed = np.array(decision.revealed, np.int64).reshape(-1)
            if not available[arm]:
                raise InputError(f"the learner played arm {arm}, which was not available")
            if not set(revealed.tolist()).issubset(graph.revealed(arm).tolist()) or len(revealed) > graph.arms:
                raise InputError(f"the learner asked for arms {revealed}, but arm {arm} reveals {graph.revealed(arm)}")
            reveal(time, revealed, losses)
            shown = losses[: len(revealed)]
            if not self.cross_learns:
                shown = shown[:, int(block.contexts[time, 0])] if space.tabular else shown @ block.contexts[time]
            self.pending.append((decision, shown.copy()))
            if len(self.pending) > self.environment.delay:
                self.learner.learn(*self.pending.popleft())
