"""A learner with no parameters. It is ours, and has no proof: docs/experiments.md has the evidence for it.

It is Algorithm 1 with a running mean ŵ in place of w, and a learning rate that follows the estimates' own variance:

    η = 1.5√(ln K / V)        γ = min(η / 3, 1 / 2√t)        L̂(·, a) += ℓ(·, a) / (ŵ(a) + γ)  for each revealed a
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit, draws
from crossbandit.graphs.graph import FeedbackGraph
from crossbandit.graphs.wiring import Wiring
from crossbandit.learners import maths, tickets
from crossbandit.learners.base import Learner, record, wiring_of
from crossbandit.learners.sums import LossSums, contexts_of, loss_sums
from crossbandit.learners.tickets import Floats, Mask


@_jit.state
class AdaptiveState(NamedTuple):
    graph: Wiring
    sums: LossSums
    key: int
    clock: NDArray[Any]  # the rounds so far, and V
    rates: Floats  # ŵ
    scratch: Floats

    def choose(self, context: Floats, available: Mask, ticket: Floats) -> int:
        now, arms = self.clock[0], self.graph.arms
        learning_rate = 1.5 * math.sqrt(maths.log_arms(arms) / (1 + now.variance))
        play, _, _ = tickets.parts(ticket, arms)
        self.sums.policy(0, learning_rate, context, available, play)
        arm = tickets.issue(ticket, arms, context, now.rounds, draws.uniform(self.key, now.rounds))
        now.rounds += 1

        # η stalls when one arm is clearly best, and a γ tied to it alone would leave a bias for good.
        gamma = min(learning_rate / 3, 0.5 / math.sqrt(now.rounds))
        self.graph.observation_chances(play, self.scratch)
        maths.follow(self.rates, self.scratch, max(2 / (now.rounds + 1), gamma))
        tickets.weigh_by_rates(ticket, self.graph, self.rates, gamma)
        return arm

    def learn(self, ticket: Floats, losses: Floats) -> None:
        self.sums.add(self.graph, ticket, losses)
        # V grows by the variance, over the arms as they were played, of the estimate in the context played.
        play, weights, context = tickets.parts(ticket, self.graph.arms)
        shifted, shift = int(ticket[tickets.SHIFTED_ARM]), ticket[tickets.SHIFT]
        mean, square = play[shifted] * shift, play[shifted] * shift * shift
        revealed = self.graph.targets[self.graph.span(int(ticket[tickets.ARM]))]
        for row in range(len(revealed)):
            arm = revealed[row]
            estimate = weights[arm] * self.sums.contexts.loss(context, losses, row)
            mean += play[arm] * estimate
            square += play[arm] * estimate * (estimate + 2 * shift * (arm == shifted))
        self.clock[0].variance += max(square - mean * mean, 0.0)

    def check(self) -> None:
        self.graph.check()


class AdaptiveLearner(Learner):
    """The learner to try first. It needs no horizon, independence number or distribution of contexts.

    >>> learner = AdaptiveLearner(FeedbackGraph.complete(2), features=2)
    >>> for _ in range(50):  # arm 0 loses x, and arm 1 loses 1 - x
    ...     learner.learn(learner.choose([1, 0.9]), [[0, 1], [1, -1]])
    >>> learner.choose([1, 0.9]).arm, learner.choose([1, 0.1]).arm
    (1, 0)
    """

    def __init__(
        self, graph: FeedbackGraph, *, contexts: int | None = None, features: int | None = None, seed: int = 0
    ) -> None:
        wiring, space = wiring_of(graph), contexts_of(contexts, features)
        state = AdaptiveState(
            graph=wiring,
            sums=loss_sums(graph.arms, space),
            key=draws.stream(seed, "learner"),
            clock=record(whole="rounds", real="variance"),
            rates=np.zeros(graph.arms),
            scratch=np.zeros(graph.arms),
        )
        super().__init__(graph, space, state, {**space.keywords(), "seed": seed})
