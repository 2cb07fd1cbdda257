"""A baseline for stochastic losses: upper confidence bounds with cross-learning, after Balseiro et al. (2019).

Play the arm with the least  mean loss − √(ln t / 2n),  where n counts the times that the arm was revealed. Playing a
loopless leader never shows whether it deserves its lead. So, while their intervals overlap, the runner-up is played
whenever the leader has been seen no more often than it. That rule is ours.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit.graphs.graph import FeedbackGraph
from crossbandit.graphs.wiring import Wiring
from crossbandit.learners import tickets
from crossbandit.learners.base import Learner, wiring_of
from crossbandit.learners.sums import LossSums, contexts_of, loss_sums
from crossbandit.learners.tickets import Floats, Mask


@_jit.state
class UCBState(NamedTuple):
    graph: Wiring
    sums: LossSums
    has_loop: Mask
    clock: NDArray[Any]
    counts: Floats

    def choose(self, context: Floats, available: Mask, ticket: Floats) -> int:
        now, arms = self.clock[0], self.graph.arms
        play, weights, _ = tickets.parts(ticket, arms)
        bounds, confidence = play, math.log(now.rounds + 2) / 2
        self.sums.read(0, context, bounds)
        for arm in range(arms):
            count = max(self.counts[arm], 1e-9)
            bound = (bounds[arm] - math.sqrt(confidence * count)) / count
            bounds[arm] = bound if available[arm] else math.inf
        leader, runner_up, least, next_least = 0, 0, math.inf, math.inf
        for arm in range(arms):
            if bounds[arm] < least:
                leader, runner_up, least, next_least = arm, leader, bounds[arm], least
            elif bounds[arm] < next_least:
                runner_up, next_least = arm, bounds[arm]
        overlap = next_least < least + 2 * math.sqrt(confidence / self.counts[leader])
        if overlap and not self.has_loop[leader] and self.counts[leader] <= self.counts[runner_up]:
            leader = runner_up

        for arm in range(arms):
            play[arm] = arm == leader
        tickets.issue(ticket, arms, context, now.rounds, 0.0)
        now.rounds += 1
        for arm in range(arms):
            weights[arm] = 1.0
        return leader

    def learn(self, ticket: Floats, losses: Floats) -> None:
        self.sums.add(self.graph, ticket, losses)
        revealed = self.graph.targets[self.graph.span(int(ticket[tickets.ARM]))]
        for row in range(len(revealed)):
            self.counts[revealed[row]] += 1

    def check(self) -> None:
        self.graph.check()


class CrossLearningUCB(Learner):
    """Strong when losses are i.i.d., and with no guarantee otherwise. It draws nothing, so `seed` has no effect.

    >>> learner = CrossLearningUCB(FeedbackGraph.complete(2), contexts=2)
    >>> learner.learn(learner.choose(0), [[0, 1], [1, 0]])
    >>> learner.choose(0).arm, learner.choose(1).arm
    (0, 1)
    """

    def __init__(
        self, graph: FeedbackGraph, *, contexts: int | None = None, features: int | None = None, seed: int = 0
    ) -> None:
        wiring, space = wiring_of(graph), contexts_of(contexts, features)
        state = UCBState(
            graph=wiring,
            sums=loss_sums(graph.arms, space),
            has_loop=graph.adjacency.diagonal().copy(),
            clock=_jit.record(whole="rounds"),
            counts=np.zeros(graph.arms),
        )
        super().__init__(graph, space, state, space.keywords())
