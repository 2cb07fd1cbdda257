"""The baseline that learns nothing, against which every regret should be read."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from crossbandit import _jit, draws
from crossbandit.graphs.graph import FeedbackGraph
from crossbandit.graphs.wiring import Wiring
from crossbandit.learners import tickets
from crossbandit.learners.base import Learner, wiring_of
from crossbandit.learners.sums import contexts_of
from crossbandit.learners.tickets import Floats, Mask


@_jit.state
class UniformState(NamedTuple):
    graph: Wiring
    key: int
    clock: NDArray[Any]

    def choose(self, context: Floats, available: Mask, ticket: Floats) -> int:
        now, arms = self.clock[0], self.graph.arms
        play, _, _ = tickets.parts(ticket, arms)
        awake = 0
        for arm in range(arms):
            awake += available[arm]
        for arm in range(arms):
            play[arm] = available[arm] / awake
        now.rounds += 1
        return tickets.issue(ticket, arms, context, now.rounds - 1, draws.uniform(self.key, now.rounds))

    def learn(self, ticket: Floats, losses: Floats) -> None:
        pass

    def check(self) -> None:
        self.graph.check()


class UniformLearner(Learner):
    """Plays each available arm with the same chance.

    >>> UniformLearner(FeedbackGraph.bandit(3), contexts=1).choose(0, available=[0, 2]).probabilities
    array([0.5, 0. , 0.5])
    """

    def __init__(
        self, graph: FeedbackGraph, *, contexts: int | None = None, features: int | None = None, seed: int = 0
    ) -> None:
        space = contexts_of(contexts, features)
        state = UniformState(wiring_of(graph), draws.stream(seed, "learner"), _jit.record(whole="rounds"))
        super().__init__(graph, space, state, {**space.keywords(), "seed": seed})
