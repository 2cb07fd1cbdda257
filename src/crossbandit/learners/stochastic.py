"""Baselines for i.i.d. losses. Both keep each arm's mean loss in every context, and n, the times that it was revealed.

Upper confidence bounds with cross-learning, after Balseiro et al. (2019): play the arm with the least
mean − √(ln t / 2n). Playing a loopless leader never shows whether it deserves its lead. So, while their intervals
overlap, the runner-up is played whenever the leader has been seen no more often than it. That rule is ours.

Arm elimination with cross-learning, after Wen, Han & Zhou (2024): in a context, an arm is active unless its interval
mean ± √(ln(2MKt / δ) / n) lies wholly above another's. Play the active arm that reveals the most of the least observed
active arms. The active set is worked out afresh each round, so that features and sleeping arms need no special case.
"""

import math
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit.graphs.compiled import CompiledGraph
from crossbandit.graphs.graph import FeedbackGraph
from crossbandit.learners import maths, tickets
from crossbandit.learners.base import Learner, strongly_observable
from crossbandit.learners.sums import LossSums, contexts_of, loss_sums
from crossbandit.learners.tickets import Arms, Floats, Mask

_FAILURE_PROBABILITY = 0.05  # δ: the customary one
_NO_OBSERVATIONS = 1e-9  # in place of n = 0, which makes an interval far wider than [0, 1] and still finite


@_jit.state
class StochasticState(NamedTuple):
    graph: CompiledGraph
    sums: LossSums
    eliminates: bool
    has_loop: Mask
    clock: NDArray[Any]
    counts: Floats

    def policy(self, context: Floats, available: Mask, ticket: Floats) -> None:
        play, scratch, _ = tickets.parts(ticket, self.graph.arms)
        self.sums.read(0, context, play)
        best = self.most_informative(play, available, scratch) if self.eliminates else self.optimist(play, available)
        for arm in range(len(play)):
            play[arm] = arm == best

    def bound(self, sums: Floats, arm: int, width: float) -> float:
        """The mean loss plus `width` / √n."""
        count = max(self.counts[arm], _NO_OBSERVATIONS)
        return float((sums[arm] + width * math.sqrt(count)) / count)

    def optimist(self, sums: Floats, available: Mask) -> int:
        width = math.sqrt(math.log(self.clock[0].rounds + 2) / 2)
        for arm in range(len(sums)):
            sums[arm] = self.bound(sums, arm, -width) if available[arm] else math.inf
        leader, runner_up, least, next_least = 0, 0, math.inf, math.inf
        for arm in range(len(sums)):
            if sums[arm] < least:
                leader, runner_up, least, next_least = arm, leader, sums[arm], least
            elif sums[arm] < next_least:
                runner_up, next_least = arm, sums[arm]
        overlap = next_least < least + 2 * width / np.sqrt(self.counts[leader])
        unseen = not self.has_loop[leader] and self.counts[leader] <= self.counts[runner_up]
        return runner_up if overlap and unseen else leader

    def most_informative(self, sums: Floats, available: Mask, active: Floats) -> int:
        arms = len(sums)
        intervals = 2.0 * self.sums.contexts.width * arms * (self.clock[0].rounds + 1)
        width = math.sqrt(math.log(intervals / _FAILURE_PROBABILITY))
        ceiling = fewest = math.inf
        for arm in range(arms):
            ceiling = min(ceiling, self.bound(sums, arm, width) if available[arm] else math.inf)
        for arm in range(arms):
            active[arm] = available[arm] and self.bound(sums, arm, -width) <= ceiling
            fewest = min(fewest, self.counts[arm] if active[arm] else math.inf)
        best, most = 0, -1
        for arm in range(arms):
            if active[arm]:
                gain = 0
                for shown in self.graph.targets[self.graph.span(arm)]:
                    gain += active[shown] > 0 and self.counts[shown] == fewest
                best, most = (arm, gain) if gain > most else (best, most)
        return best

    def choose(self, context: Floats, available: Mask, ticket: Floats) -> int:
        clock, arms = self.clock[0], self.graph.arms
        self.policy(context, available, ticket)
        arm = tickets.issue(ticket, arms, context, clock.rounds, 0.0)
        clock.rounds += 1
        maths.fill(tickets.parts(ticket, arms)[1], 1.0)
        return arm

    def revealed(self, ticket: Floats) -> tuple[Arms, Floats]:
        return tickets.revealed_by(self.graph, ticket)

    def learn(self, ticket: Floats, losses: Floats) -> None:
        self.sums.add(self.revealed(ticket)[0], ticket, losses)
        for shown in self.revealed(ticket)[0]:
            self.counts[shown] += 1

    def saved(self) -> dict[str, NDArray[Any]]:
        return self.sums.saved() | {"observations": self.counts}


class _ConfidenceIntervals(Learner):
    _eliminates: ClassVar[bool]

    def __init__(
        self, graph: FeedbackGraph, *, contexts: int | None = None, features: int | None = None, seed: int = 0
    ) -> None:
        compiled, space = strongly_observable(graph), contexts_of(contexts, features)
        state = StochasticState(
            graph=compiled,
            sums=loss_sums(graph.arms, space),
            eliminates=self._eliminates,
            has_loop=graph.adjacency.diagonal().copy(),
            clock=_jit.record(whole="rounds"),
            counts=np.zeros(graph.arms),
        )
        super().__init__(graph, space, state, space.keywords())


class CrossLearningUCB(_ConfidenceIntervals):
    """Upper confidence bounds with cross-learning: strong when losses are i.i.d., and with no guarantee otherwise.

    Args:
        graph: Which losses each arm reveals. It must be strongly observable.
        contexts: The number of contexts, if they are indices into a table.
        features: Or the length of a context, if each arm's loss is linear in it.
        seed: Has no effect, since the learner draws nothing.

    >>> learner = CrossLearningUCB(FeedbackGraph.complete(2), contexts=2)
    >>> learner.learn(learner.choose(0), [[0, 1], [1, 0]])
    >>> learner.choose(0).arm, learner.choose(1).arm
    (0, 1)
    """

    _eliminates = False


class ArmElimination(_ConfidenceIntervals):
    """Arm elimination with cross-learning, for i.i.d. losses and any sequence of contexts.

    Args:
        graph: Which losses each arm reveals. It must be strongly observable.
        contexts: The number of contexts, if they are indices into a table.
        features: Or the length of a context, if each arm's loss is linear in it.
        seed: Has no effect, since the learner draws nothing.

    >>> ArmElimination(FeedbackGraph.ordered_down(3), contexts=1).choose(0).revealed
    array([0, 1, 2])
    """

    _eliminates = True
