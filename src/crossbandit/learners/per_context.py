"""A baseline without cross-learning: Exp3-IX (Kocák, Neu, Valko & Munos 2014) in each context on its own.

    L̂(c, a) += ℓ(c, a) / (p(c, N_in(a)) + γ)  in the context played        η = 2√(ln K / αn)        γ = η / 2

n is T / M if a horizon is given, and otherwise the rounds that the context has had. Regret grows as √(MαT).
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit, draws
from crossbandit.checks import whole_number
from crossbandit.errors import InputError
from crossbandit.graphs.graph import FeedbackGraph
from crossbandit.graphs.wiring import Wiring
from crossbandit.learners import maths, tickets
from crossbandit.learners.base import Learner, wiring_of
from crossbandit.learners.sums import contexts_of, table
from crossbandit.learners.tickets import Floats, Mask


@_jit.state
class PerContextState(NamedTuple):
    graph: Wiring
    key: int
    alpha: int
    expected_visits: float  # T / M, or 0
    clock: NDArray[Any]
    totals: Floats  # (M, K)
    rates: Floats  # (M, K)
    visits: Floats
    scratch: Floats

    def choose(self, context: Floats, available: Mask, ticket: Floats) -> int:
        now, arms, index = self.clock[0], self.graph.arms, int(context[0])
        self.visits[index] += 1
        rounds = self.expected_visits if self.expected_visits else self.visits[index]
        learning_rate = 2 * math.sqrt(maths.log_arms(arms) / (self.alpha * rounds))
        play, _, _ = tickets.parts(ticket, arms)
        maths.copy(self.totals[index], play)
        maths.exponential_weights(play, learning_rate, available)
        arm = tickets.issue(ticket, arms, context, now.rounds, draws.uniform(self.key, now.rounds))
        now.rounds += 1
        self.graph.observation_chances(play, self.scratch)
        # Once arms sleep, this round's chances are no longer an arm's rate of being observed, so they are averaged.
        for other in range(arms):
            now.masked |= not available[other]
        step = max(2 / (self.visits[index] + 1), min(learning_rate / 2, 1.0)) if now.masked else 1.0
        maths.follow(self.rates[index], self.scratch, step)
        tickets.weigh_by_rates(ticket, self.graph, self.rates[index], learning_rate / 2)
        return arm

    def learn(self, ticket: Floats, losses: Floats) -> None:
        _, weights, context = tickets.parts(ticket, self.graph.arms)
        index, revealed = int(context[0]), self.graph.targets[self.graph.span(int(ticket[tickets.ARM]))]
        self.totals[index, int(ticket[tickets.SHIFTED_ARM])] += ticket[tickets.SHIFT]
        for row in range(len(revealed)):
            self.totals[index, revealed[row]] += weights[revealed[row]] * losses[row, index]

    def check(self) -> None:
        self.graph.check()


class PerContextLearner(Learner):
    """Learns each context of a table from its own rounds alone. `graph.self_loops_only()` drops the graph too.

    >>> learner = PerContextLearner(FeedbackGraph.complete(2), contexts=2)
    >>> learner.learn(learner.choose(0), [[0, 0], [1, 1]])
    >>> learner.choose(1).probabilities
    array([0.5, 0.5])
    """

    def __init__(
        self,
        graph: FeedbackGraph,
        *,
        contexts: int | None = None,
        features: int | None = None,
        horizon: int | None = None,
        seed: int = 0,
    ) -> None:
        wiring, space = wiring_of(graph), contexts_of(contexts, features)
        if not space.tabular:
            raise InputError("a learner for each context needs a table of contexts, and cannot use features")
        state = PerContextState(
            graph=wiring,
            key=draws.stream(seed, "learner"),
            alpha=graph.independence_number,
            expected_visits=0.0 if horizon is None else whole_number("horizon", horizon) / space.width,
            clock=_jit.record(whole="rounds", flags="masked"),
            totals=table(space.width, graph.arms),
            rates=table(space.width, graph.arms),
            visits=np.zeros(space.width),
            scratch=np.zeros(graph.arms),
        )
        super().__init__(graph, space, state, {"contexts": contexts, "horizon": horizon, "seed": seed})
