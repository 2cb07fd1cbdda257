"""Algorithm 1 of Huang & Huang: cross-learning on a graph when the distribution ν of contexts is known.

    w(a) = Σ_c ν(c) · p(c, N_in(a))        L̂(·, a) += ℓ(·, a) / w(a)  for each revealed a        η = √(ln K / αT)

The paper proves regret Õ(√(αT)) where every arm has a self-loop. Two rules are ours, and have no proof. With loopless
arms the denominator is w + γ, with γ = η, and a favourite that is seldom seen is charged what that leaves out. And ν
says nothing of which arms are available, so from the first call that leaves one out, w is a running mean.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbandit import _jit, draws
from crossbandit.checks import whole_number
from crossbandit.errors import InputError
from crossbandit.graphs.graph import FeedbackGraph
from crossbandit.graphs.wiring import Wiring
from crossbandit.learners import maths, tickets
from crossbandit.learners.base import FIRST_HORIZON, Learner, wiring_of
from crossbandit.learners.inputs import LARGEST, as_floats
from crossbandit.learners.sums import Contexts, LossSums, loss_sums
from crossbandit.learners.tickets import Floats, Mask


@_jit.state
class KnownState(NamedTuple):
    graph: Wiring
    sums: LossSums
    key: int
    alpha: int
    corrects: bool
    doubles: bool
    clock: NDArray[Any]
    support: Floats  # a row for each context
    chances: Floats  # ν
    every_arm: Mask
    rates: Floats  # w
    scratch: Floats

    def choose(self, context: Floats, available: Mask, ticket: Floats) -> int:
        now, arms = self.clock[0], self.graph.arms
        if self.doubles and now.rounds - now.started >= now.horizon:
            self.restart(2 * now.horizon)
        play, weights, _ = tickets.parts(ticket, arms)
        self.sums.policy(0, now.learning_rate, context, available, play)
        arm = tickets.issue(ticket, arms, context, now.rounds, draws.uniform(self.key, now.rounds))
        now.rounds += 1

        for other in range(arms):
            now.masked |= not available[other]
        if now.masked:
            self.graph.observation_chances(play, self.scratch[0])
            step = max(2 / (now.rounds - now.started + 1), now.learning_rate)
            maths.follow(self.rates, self.scratch[0], min(step, 1.0))

        # Without γ, the tiny floor matters only in a context that ν says cannot come.
        gamma = now.learning_rate if now.masked or len(self.graph.loopless) else 0.0
        revealed = self.graph.targets[self.graph.span(arm)]
        for row in range(len(revealed)):
            weights[revealed[row]] = 1 / max(self.rates[revealed[row]] + gamma, 1e-15)
        favourite = self.graph.hidden_favourite(self.rates, 0.5)
        if self.corrects and favourite >= 0:
            ticket[tickets.SHIFTED_ARM] = favourite
            ticket[tickets.SHIFT] = gamma / (self.rates[favourite] + gamma)
        return arm

    def learn(self, ticket: Floats, losses: Floats) -> None:
        now = self.clock[0]
        if ticket[tickets.ROUND] < now.started:
            return
        self.sums.add(self.graph, ticket, losses)
        if now.masked:
            return
        # Summing over ν here, where the policy changes, keeps the cost of a decision free of M.
        play, mean_play = self.scratch[0], self.scratch[1]
        for arm in range(self.graph.arms):
            mean_play[arm] = 0.0
        for index in range(len(self.chances)):
            self.sums.policy(0, now.learning_rate, self.support[index], self.every_arm, play)
            chance = self.chances[index]
            for arm in range(self.graph.arms):
                mean_play[arm] += chance * play[arm]
        self.graph.observation_chances(mean_play, self.rates)

    def restart(self, horizon: int) -> None:
        now, uniform = self.clock[0], self.scratch[0]
        now.horizon, now.started = horizon, now.rounds
        now.learning_rate = math.sqrt(maths.log_arms(self.graph.arms) / (self.alpha * float(horizon)))
        if now.rounds:
            self.sums.scale_into(0, 0.0)
        for arm in range(self.graph.arms):
            uniform[arm] = 1 / self.graph.arms
        self.graph.observation_chances(uniform, self.rates)

    def check(self) -> None:
        self.graph.check()
        if self.sums.contexts.tabular and not np.array_equal(self.support[:, 0], np.arange(len(self.support))):
            raise ValueError("a context is out of range")
        if self.clock[0].horizon < 1 or not self.every_arm.all():
            raise ValueError("the horizon or the arms are out of range")


class KnownDistributionLearner(Learner):
    """The paper's algorithm for contexts that come with known `context_probabilities`. Learning costs O(MK) a round.

    Contexts are indices, unless `features` gives a row of features for each: `choose` then takes such a row.
    `horizon` and `correction` are as for `EpochLearner`.

    >>> learner = KnownDistributionLearner(FeedbackGraph.complete(2), context_probabilities=[0.9, 0.1], horizon=100)
    >>> learner.learn(learner.choose(0), [[0.0, 1.0], [1.0, 0.0]])
    >>> learner.choose(1).probabilities.round(2)
    array([0.48, 0.52])
    """

    state: KnownState

    def __init__(
        self,
        graph: FeedbackGraph,
        *,
        context_probabilities: ArrayLike,
        features: ArrayLike | None = None,
        horizon: int | None = None,
        correction: bool = True,
        seed: int = 0,
    ) -> None:
        wiring, chances = wiring_of(graph), distribution(context_probabilities)
        if features is None:
            support, contexts = np.arange(len(chances), dtype=float)[:, None], Contexts(len(chances), True)
        else:
            support = as_floats("features", features)
            if support.ndim != 2 or len(support) != len(chances) or not support.size:
                raise InputError(f"features needs a row for each of {len(chances)} contexts, not shape {support.shape}")
            if not (np.abs(support) <= LARGEST).all():
                raise InputError("features must be finite")
            contexts = Contexts(support.shape[1], False)
        state = KnownState(
            graph=wiring,
            sums=loss_sums(graph.arms, contexts),
            key=draws.stream(seed, "learner"),
            alpha=graph.independence_number,
            corrects=bool(correction),
            doubles=horizon is None,
            clock=_jit.record(whole="rounds started horizon", real="learning_rate", flags="masked"),
            support=support.copy(),
            chances=chances,
            every_arm=np.ones(graph.arms, bool),
            rates=np.zeros(graph.arms),
            scratch=np.zeros((2, graph.arms)),
        )
        state.restart(FIRST_HORIZON if horizon is None else whole_number("horizon", horizon))
        settings = {"context_probabilities": state.chances, "features": None if features is None else state.support}
        super().__init__(
            graph, contexts, state, {**settings, "horizon": horizon, "correction": correction, "seed": seed}
        )


def distribution(context_probabilities: ArrayLike) -> Floats:
    chances = as_floats("context_probabilities", context_probabilities)
    if chances.ndim != 1 or not (chances >= 0).all() or not abs(chances.sum() - 1) < 1e-6:
        raise InputError("context_probabilities must be a list of numbers, none negative or NaN, that sum to 1")
    return chances / float(chances.sum())
