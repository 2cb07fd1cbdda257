"""A learner with no parameters. It is ours, and has no proof: docs/experiments.md has the evidence for it.

It is Algorithm 1 with a running mean ŵ in place of w, and a learning rate that follows the estimates' own variance:

    η = 1.5√(ln K / V)        γ = min(η / 3, 1 / 2√t)        O(a) = 1 if a is revealed, else 0
    L̂(·, a) += ℓ(·, a) · O(a) / (ŵ(a) + γ)  −  min(b / (ŵ(a) + γ), 1 / η) · (O(a) − p(c, N_in(a)))

The second term has mean 0, and b is the recent mean loss. A ticket ends with that term for each arm.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit, draws
from crossbandit.graphs.graph import FeedbackGraph
from crossbandit.graphs.wiring import Wiring
from crossbandit.learners import maths, tickets
from crossbandit.learners.base import Learner, wiring_of
from crossbandit.learners.sums import LossSums, contexts_of, loss_sums
from crossbandit.learners.tickets import Floats, Mask


@_jit.state
class AdaptiveState(NamedTuple):
    graph: Wiring
    sums: LossSums
    key: int
    clock: NDArray[Any]  # the rounds so far, V, and two fading sums whose ratio is b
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
        self.cancel_noise(ticket, self.scratch, learning_rate, gamma)
        return arm

    def cancel_noise(self, ticket: Floats, chances: Floats, learning_rate: float, gamma: float) -> None:
        """Write the control variate. It takes out the noise of losses that are all high, as when clicks are rare."""
        now, arms = self.clock[0], self.graph.arms
        _, weights, _ = tickets.parts(ticket, arms)
        controls, usual_loss = ticket[len(ticket) - arms :], now.seen_loss / (now.seen + 1e-9)
        cap = 1 / learning_rate  # so that no one round can multiply an arm's chance by more than e
        for arm in range(arms):
            controls[arm] = min(usual_loss / (self.rates[arm] + gamma), cap) * (chances[arm] - (weights[arm] > 0))
        favourite = self.graph.hidden_favourite(self.rates, 0.5)
        if favourite >= 0:  # its gain is weighed, not its loss, so its usual value is b - 1
            controls[favourite] -= chances[favourite] / (self.rates[favourite] + gamma) - weights[favourite]
        now.seen_loss *= 1 - 2 * gamma
        now.seen *= 1 - 2 * gamma

    def learn(self, ticket: Floats, losses: Floats) -> None:
        now, arms = self.clock[0], self.graph.arms
        play, weights, context = tickets.parts(ticket, arms)
        controls, estimates = ticket[len(ticket) - arms :], self.scratch
        self.sums.add(self.graph, ticket, losses)
        for arm in range(arms):
            self.sums.offsets[0, arm] += controls[arm]
            estimates[arm] = controls[arm]

        # V grows by the variance, over the arms as they were played, of the estimate in the context played.
        estimates[int(ticket[tickets.SHIFTED_ARM])] += ticket[tickets.SHIFT]
        revealed = self.graph.targets[self.graph.span(int(ticket[tickets.ARM]))]
        seen = seen_loss = mean = square = 0.0
        for row in range(len(revealed)):
            shown = np.uint64(revealed[row])
            weighted = weights[shown] * self.sums.contexts.loss(context, losses, row)
            estimates[shown] += weighted
            seen, seen_loss = seen + play[shown] * weights[shown], seen_loss + play[shown] * weighted
        for arm in range(arms):
            mean, square = mean + play[arm] * estimates[arm], square + play[arm] * estimates[arm] ** 2
        now.variance += max(square - mean * mean, 0.0)
        now.seen += seen
        now.seen_loss += max(seen_loss, 0.0)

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
            clock=_jit.record(whole="rounds", real="variance seen seen_loss"),
            rates=np.zeros(graph.arms),
            scratch=np.zeros(graph.arms),
        )
        super().__init__(graph, space, state, {**space.keywords(), "seed": seed}, ticket_tail=graph.arms)
