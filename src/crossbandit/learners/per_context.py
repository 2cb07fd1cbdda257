"""Baselines without cross-learning: an adversarial bandit algorithm in each context on its own.

All three add ℓ(c, a) / (p(c, N_in(a)) + γ) to L̂(c, a), in the context played alone, so their regret grows as √M. They
differ in the regulariser and in their schedules, which are powers of n: T / M if a horizon is given, and otherwise the
rounds that the context has had.

    Exp3-IX (Kocák, Neu, Valko & Munos 2014)        η = 2√(ln K / αn), and γ = η / 2
    Exp3.G (Alon, Cesa-Bianchi, Dekel & Koren 2015)  γ = 0, and a share ε of play is uniform on an exploration set:
        strongly observable graphs                  ε = 1 / √(αn) on all arms, and η = 2ε
        weakly observable graphs                    ε = (δ ln K / n)^⅓ on a dominating set of δ arms, and η = ε² / δ
    Tsallis-INF (Zimmert & Seldin 2021)             p(a) = 4 / (η (L̂(a) − x))², with η = 2 / √n and γ = 0
"""

import math
from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit, draws
from crossbandit.checks import whole_number
from crossbandit.errors import InputError
from crossbandit.graphs.compiled import CompiledGraph
from crossbandit.graphs.cover import empty_cover, find_cover
from crossbandit.graphs.graph import FeedbackGraph
from crossbandit.learners import maths, tickets
from crossbandit.learners.base import Learner, checked_graph, observable, strongly_observable
from crossbandit.learners.sums import contexts_of, table
from crossbandit.learners.tickets import Arms, Floats, Mask

_MOST_EXPLORATION = 0.5  # Exp3.G's own cap on ε
_NEWTON_TOLERANCE = 1e-12
_NEWTON_STEPS = 100  # far more than it takes: the error is squared at each step


class Schedule(NamedTuple):
    """η = learning_rate / n^learning_rate_power, ε likewise, and γ = implicit_exploration · η."""

    learning_rate: float
    learning_rate_power: float = 0.5
    implicit_exploration: float = 0.0
    exploration: float = 0.0
    exploration_power: float = 0.5
    tsallis: bool = False


@_jit.inline
def tsallis_weights(scores: Floats, rate: float, available: Mask) -> None:
    """Turn summed losses, in place, into 4 / (rate · (loss − x))², with the x below them all that gives a sum of 1."""
    least = math.inf
    for arm in range(len(scores)):
        least = min(least, scores[arm] if available[arm] else math.inf)
    for arm in range(len(scores)):
        scores[arm] = rate * (scores[arm] - least) / 2 if available[arm] else math.inf
    offset = 1.0  # the leader alone then sums to 1, and the sum is convex, so Newton's steps rise to the root
    for _ in range(_NEWTON_STEPS):
        total = slope = 0.0
        for arm in range(len(scores)):
            root = 1 / (scores[arm] + offset)
            total, slope = total + root * root, slope + root * root * root
        if total - 1 < _NEWTON_TOLERANCE:
            break
        offset += total * (math.sqrt(total) - 1) / slope  # on total^(−½), which is nearly straight
    for arm in range(len(scores)):
        scores[arm] = 1 / ((scores[arm] + offset) ** 2 * total)


@_jit.state
class PerContextState(NamedTuple):
    graph: CompiledGraph
    tuning: Schedule
    exploration_set: Mask
    key: int
    expected_visits: float  # T / M, or 0
    clock: NDArray[Any]
    totals: Floats  # (M, K)
    rates: Floats  # (M, K)
    visits: Floats
    scratch: Floats

    def rounds_in(self, index: int) -> float:
        return float(self.expected_visits if self.expected_visits else self.visits[index] + 1)

    def learning_rate(self, index: int) -> float:
        return float(self.tuning.learning_rate / self.rounds_in(index) ** self.tuning.learning_rate_power)

    def policy(self, context: Floats, available: Mask, ticket: Floats) -> None:
        arms, index = self.graph.arms, int(context[0])
        play, _, _ = tickets.parts(ticket, arms)
        maths.copy(self.totals[index], play)
        if self.tuning.tsallis:
            tsallis_weights(play, self.learning_rate(index), available)
        else:
            maths.exponential_weights(play, self.learning_rate(index), available)
        explorers = 0
        for arm in range(arms if self.tuning.exploration else 0):
            explorers += self.exploration_set[arm] & available[arm]
        if explorers:
            share = self.tuning.exploration / self.rounds_in(index) ** self.tuning.exploration_power
            share = min(share, _MOST_EXPLORATION)
            for arm in range(arms):
                play[arm] = (1 - share) * play[arm] + share * (self.exploration_set[arm] & available[arm]) / explorers

    def choose(self, context: Floats, available: Mask, ticket: Floats) -> int:
        clock, arms, index = self.clock[0], self.graph.arms, int(context[0])
        self.policy(context, available, ticket)
        play, weights, _ = tickets.parts(ticket, arms)
        arm = tickets.issue(ticket, arms, context, clock.rounds, draws.uniform(self.key, clock.rounds))
        clock.rounds += 1

        rates, gamma = self.scratch[1], self.tuning.implicit_exploration * self.learning_rate(index)
        maths.copy(self.rates[index], rates)
        self.follow_play(play, index, rates)
        for shown in self.revealed(ticket)[0]:
            weights[shown] = 1 / (rates[shown] + gamma)
        # γ errs towards a low loss, which draws play to an arm and so corrects itself. For a loopless favourite, more
        # play means fewer observations, so its gain 1 − ℓ is weighed instead, and the error goes the other way.
        favourite = self.graph.rarely_observed_arm(rates, 0.5)
        if gamma and favourite >= 0:
            ticket[tickets.SHIFTED_ARM], ticket[tickets.SHIFT] = favourite, 1 - weights[favourite]
        return arm

    def follow_play(self, play: Floats, index: int, rates: Floats) -> None:
        """Ours: once arms sleep, one round's probabilities are not an arm's rate of being observed, so average them."""
        step = 1.0
        if self.clock[0].masked or tickets.is_masked(play):
            step = max(2 / (self.visits[index] + 2), min(self.learning_rate(index) / 2, 1.0))
        self.graph.observation_probabilities(play, self.scratch[0])
        for arm in range(len(rates)):
            rates[arm] = (1 - step) * rates[arm] + step * self.scratch[0, arm]

    def revealed(self, ticket: Floats) -> tuple[Arms, Floats]:
        return tickets.revealed_by(self.graph, ticket)

    def learn(self, ticket: Floats, losses: Floats) -> None:
        play, weights, context = tickets.parts(ticket, self.graph.arms)
        index, revealed = int(context[0]), self.revealed(ticket)[0]
        self.follow_play(play, index, self.rates[index])
        self.clock[0].masked |= tickets.is_masked(play)
        self.visits[index] += 1
        self.totals[index, int(ticket[tickets.SHIFTED_ARM])] += ticket[tickets.SHIFT]
        for row in range(len(revealed)):
            self.totals[index, revealed[row]] += weights[revealed[row]] * losses[row, index]

    def saved(self) -> dict[str, NDArray[Any]]:
        return {"loss_sums": self.totals, "observation_rates": self.rates, "visits": self.visits}


class _EachContextAlone(Learner):
    def __init__(
        self,
        graph: FeedbackGraph,
        *,
        contexts: int | None = None,
        features: int | None = None,
        horizon: int | None = None,
        seed: int = 0,
    ) -> None:
        graph, schedule, exploration_set = self._design(checked_graph(graph))
        space = contexts_of(contexts, features)
        if not space.tabular:
            raise InputError("a learner for each context needs a table of contexts, and cannot use features")
        state = PerContextState(
            graph=graph.compiled(),
            tuning=schedule,
            exploration_set=exploration_set,
            key=draws.stream(seed, "learner"),
            expected_visits=0.0 if horizon is None else whole_number("horizon", horizon) / space.width,
            clock=_jit.record(whole="rounds", flags="masked"),
            totals=table(space.width, graph.arms),
            rates=table(space.width, graph.arms),
            visits=np.zeros(space.width),
            scratch=np.zeros((2, graph.arms)),
        )
        super().__init__(graph, space, state, {"contexts": contexts, "horizon": horizon, "seed": seed})

    @staticmethod
    @abstractmethod
    def _design(graph: FeedbackGraph) -> tuple[FeedbackGraph, Schedule, Mask]:
        """The graph that the algorithm uses, its schedule, and its exploration set."""


class PerContextLearner(_EachContextAlone):
    """Exp3-IX in each context on its own. `graph.self_loops_only()` drops the graph too.

    Args:
        graph: Which losses each arm reveals. It must be strongly observable.
        contexts: The number of contexts in the table. `features` is refused.
        horizon: The number of rounds, over all contexts. Without it, the rates fall as a context's rounds mount up.
        seed: Fixes every decision.

    >>> learner = PerContextLearner(FeedbackGraph.complete(2), contexts=2)
    >>> learner.learn(learner.choose(0), [[0, 0], [1, 1]])
    >>> learner.policy(1)
    array([0.5, 0.5])
    """

    @staticmethod
    def _design(graph: FeedbackGraph) -> tuple[FeedbackGraph, Schedule, Mask]:
        strongly_observable(graph)
        rate = 2 * math.sqrt(maths.log_arms(graph.arms) / graph.independence_number)
        return graph, Schedule(rate, implicit_exploration=0.5), np.zeros(graph.arms, bool)


class Exp3G(_EachContextAlone):
    """Exp3.G in each context on its own, with the constants of its paper for strongly and weakly observable graphs.

    Args:
        graph: Which losses each arm reveals. Some arm must reveal each.
        contexts: The number of contexts in the table. `features` is refused.
        horizon: The number of rounds, over all contexts. Without it, the rates fall as a context's rounds mount up.
        seed: Fixes every decision.

    >>> Exp3G(FeedbackGraph.revealing_action(3), contexts=1, horizon=1000).policy(0).round(2)
    array([0.4, 0.3, 0.3])
    """

    @staticmethod
    def _design(graph: FeedbackGraph) -> tuple[FeedbackGraph, Schedule, Mask]:
        observable(graph)
        if not graph.poorly_observed_arms:
            share = 1 / math.sqrt(graph.independence_number)
            return graph, Schedule(2 * share, exploration=share), np.ones(graph.arms, bool)
        cover = empty_cover(graph.arms)
        find_cover(cover, graph.adjacency & np.isin(np.arange(graph.arms), graph.poorly_observed_arms))
        dominating = np.isin(np.arange(graph.arms), cover.revealer)
        size = int(dominating.sum())
        share = (size * math.log(graph.arms)) ** (1 / 3)
        return graph, Schedule(share**2 / size, 2 / 3, exploration=share, exploration_power=1 / 3), dominating


class TsallisINF(_EachContextAlone):
    """Tsallis-INF in each context on its own. It is a bandit algorithm, so a decision reveals only the arm played.

    Args:
        graph: A graph in which every arm has a self-loop. Its other edges are ignored.
        contexts: The number of contexts in the table. `features` is refused.
        seed: Fixes every decision.

    >>> learner = TsallisINF(FeedbackGraph.complete(2), contexts=1)
    >>> learner.learn(learner.choose(0, available=[0]), [[1.0]])
    >>> learner.policy(0).round(2)
    array([0.28, 0.72])
    """

    def __init__(
        self, graph: FeedbackGraph, *, contexts: int | None = None, features: int | None = None, seed: int = 0
    ) -> None:
        super().__init__(graph, contexts=contexts, features=features, seed=seed)
        del self._arguments["horizon"]

    @staticmethod
    def _design(graph: FeedbackGraph) -> tuple[FeedbackGraph, Schedule, Mask]:
        return graph.self_loops_only(), Schedule(2.0, tsallis=True), np.zeros(graph.arms, bool)
