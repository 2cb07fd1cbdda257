"""The baseline that learns nothing, against which every regret should be read."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit, draws
from crossbandit.graphs.compiled import CompiledGraph
from crossbandit.graphs.graph import FeedbackGraph
from crossbandit.learners import maths, tickets
from crossbandit.learners.base import Learner, checked_graph
from crossbandit.learners.sums import contexts_of
from crossbandit.learners.tickets import Arms, Floats, Mask


@_jit.state
class UniformState(NamedTuple):
    graph: CompiledGraph
    adjacency: Mask
    key: int
    clock: NDArray[Any]
    arm_list: Arms  # scratch

    def policy(self, context: Floats, available: Mask, ticket: Floats) -> None:
        maths.uniform(available, tickets.parts(ticket, self.graph.arms)[0])

    def policy_on(self, adjacency: Mask, context: Floats, available: Mask, ticket: Floats) -> None:
        self.policy(context, available, ticket)

    def choose(self, context: Floats, available: Mask, ticket: Floats) -> int:
        return self.choose_on(self.adjacency, context, available, ticket)

    def choose_on(self, adjacency: Mask, context: Floats, available: Mask, ticket: Floats) -> int:
        clock, arms = self.clock[0], self.graph.arms
        self.policy(context, available, ticket)
        clock.rounds += 1
        arm = tickets.issue(ticket, arms, context, clock.rounds - 1, draws.uniform(self.key, clock.rounds))
        maths.copy(adjacency[arm], tickets.parts(ticket, arms)[1])
        return arm

    def revealed(self, ticket: Floats) -> tuple[Arms, Floats]:
        return tickets.weighted_arms(ticket, self.arm_list)

    def learn(self, ticket: Floats, losses: Floats) -> None:
        pass

    def saved(self) -> dict[str, NDArray[Any]]:
        return {}


class UniformLearner(Learner):
    """Plays each available arm with the same probability.

    Args:
        graph: Any graph. It decides only which losses `learn` expects.
        contexts: The number of contexts, if they are indices into a table.
        features: Or the length of a context.
        seed: Fixes every decision.

    >>> UniformLearner(FeedbackGraph.bandit(3), contexts=1).policy(0, available=[0, 2])
    array([0.5, 0. , 0.5])
    """

    takes_round_graphs = True

    def __init__(
        self, graph: FeedbackGraph, *, contexts: int | None = None, features: int | None = None, seed: int = 0
    ) -> None:
        compiled, space = checked_graph(graph).compiled(), contexts_of(contexts, features)
        key, clock = draws.stream(seed, "learner"), _jit.record(whole="rounds")
        state = UniformState(compiled, graph.adjacency, key, clock, np.zeros(graph.arms, np.int64))
        super().__init__(graph, space, state, {**space.keywords(), "seed": seed})
