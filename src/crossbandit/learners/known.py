"""Algorithm 1 of Huang & Huang: cross-learning on a graph when the distribution ν of contexts is known.

    w(a) = Σ_c ν(c) · p(c, N_in(a))        L̂(·, a) += ℓ(·, a) / w(a)  for each revealed a        η = √(ln K / αT)

The paper proves regret Õ(√(αT)) where every arm has a self-loop. Two rules are ours, and have no proof. With loopless
arms the denominator is w + γ, with γ = η, and a favourite that is seldom seen is charged what that leaves out. And ν
says nothing of which arms are available, so from the first round that leaves one out, w is a running mean.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbandit import _jit, draws
from crossbandit.checks import whole_number
from crossbandit.errors import InputError
from crossbandit.graphs.compiled import CompiledGraph
from crossbandit.graphs.graph import FeedbackGraph
from crossbandit.learners import maths, tickets
from crossbandit.learners.base import FIRST_HORIZON, Learner, strongly_observable
from crossbandit.learners.guards import LARGEST
from crossbandit.learners.inputs import DEFAULT, as_floats, distribution, override
from crossbandit.learners.sums import Contexts, LossSums, loss_sums
from crossbandit.learners.tickets import Arms, Floats, Mask

_LEAST_RATE = 1e-15  # without γ, this matters only in a context that ν says cannot come


class KnownTuning(NamedTuple):
    alpha: int
    corrects: bool
    doubles: bool
    learning_rate: float  # these two are DEFAULT unless the user set them
    implicit_exploration: float


@_jit.state
class KnownState(NamedTuple):
    graph: CompiledGraph
    sums: LossSums
    tuning: KnownTuning
    key: int
    clock: NDArray[Any]
    support: Floats  # a row for each context
    probabilities: Floats  # ν
    every_arm: Mask
    rates: Floats  # w
    scratch: Floats

    def policy(self, context: Floats, available: Mask, ticket: Floats) -> None:
        rate = 0.0 if self.horizon_is_over() else self.clock[0].learning_rate
        self.sums.policy(0, rate, context, available, tickets.parts(ticket, self.graph.arms)[0])

    def choose(self, context: Floats, available: Mask, ticket: Floats) -> int:
        clock, arms = self.clock[0], self.graph.arms
        if self.horizon_is_over():
            self.restart(2 * clock.horizon)
        self.policy(context, available, ticket)
        play, weights, _ = tickets.parts(ticket, arms)
        arm = tickets.issue(ticket, arms, context, clock.rounds, draws.uniform(self.key, clock.rounds))
        clock.rounds += 1

        rates, masked = self.scratch[1], clock.masked or tickets.is_masked(play)
        maths.copy(self.rates, rates)
        if masked:
            self.follow_play(ticket, rates)
        gamma = self.tuning.implicit_exploration
        if gamma == DEFAULT:
            gamma = clock.learning_rate if masked or len(self.graph.loopless) else 0.0
        for shown in self.revealed(ticket)[0]:
            weights[shown] = 1 / max(rates[shown] + gamma, _LEAST_RATE)
        favourite = self.graph.rarely_observed_arm(rates, 0.5)
        if self.tuning.corrects and favourite >= 0:
            ticket[tickets.SHIFTED_ARM] = favourite
            ticket[tickets.SHIFT] = gamma / max(rates[favourite] + gamma, _LEAST_RATE)
        return arm

    def follow_play(self, ticket: Floats, rates: Floats) -> None:
        """Count a round into a running mean of w. Only `learn` keeps the result, so unlearned rounds leave no bias."""
        clock = self.clock[0]
        self.graph.observation_probabilities(tickets.parts(ticket, self.graph.arms)[0], self.scratch[0])
        step = max(2 / (ticket[tickets.ROUND] - clock.started + 2), clock.learning_rate)
        maths.follow(rates, self.scratch[0], min(step, 1.0))

    def revealed(self, ticket: Floats) -> tuple[Arms, Floats]:
        return tickets.revealed_by(self.graph, ticket)

    def learn(self, ticket: Floats, losses: Floats) -> None:
        clock = self.clock[0]
        if ticket[tickets.ROUND] < clock.started:
            return
        self.sums.add(self.revealed(ticket)[0], ticket, losses)
        clock.masked |= tickets.is_masked(tickets.parts(ticket, self.graph.arms)[0])
        if clock.masked:
            self.follow_play(ticket, self.rates)
            return
        # Summing over ν here, where the policy changes, keeps the cost of a decision free of M.
        play, mean_play = self.scratch[0], self.scratch[1]
        maths.fill(mean_play, 0.0)
        for index in range(len(self.probabilities)):
            self.sums.policy(0, clock.learning_rate, self.support[index], self.every_arm, play)
            probability = self.probabilities[index]
            for arm in range(self.graph.arms):
                mean_play[arm] += probability * play[arm]
        self.graph.observation_probabilities(mean_play, self.rates)

    def horizon_is_over(self) -> bool:
        clock = self.clock[0]
        return bool(self.tuning.doubles and clock.rounds - clock.started >= clock.horizon)

    def restart(self, horizon: int) -> None:
        clock, uniform = self.clock[0], self.scratch[0]
        clock.horizon, clock.started, clock.learning_rate = horizon, clock.rounds, self.tuning.learning_rate
        if clock.learning_rate == DEFAULT:
            clock.learning_rate = math.sqrt(maths.log_arms(self.graph.arms) / (self.tuning.alpha * float(horizon)))
        if clock.rounds:
            self.sums.scale_into(0, 0.0)
        maths.fill(uniform, 1 / self.graph.arms)
        self.graph.observation_probabilities(uniform, self.rates)

    def saved(self) -> dict[str, NDArray[Any]]:
        return self.sums.saved() | {"observation_rates": self.rates}


class KnownDistributionLearner(Learner):
    """The paper's Algorithm 1, for contexts whose distribution is known. Learning costs O(MK) a round.

    Args:
        graph: Which losses each arm reveals. It must be strongly observable.
        context_probabilities: ν, the probability of each context.
        features: A row of features for each context. `choose` then takes such a row, and otherwise an index.
        horizon: The number of rounds T. Without it, the learner starts afresh on twice the horizon whenever one ends.
        correction: False drops the correction for loopless arms. That is for experiments: regret can then be linear.
        learning_rate: η, in place of √(ln K / αT).
        implicit_exploration: γ, which is added to each denominator. By default it is 0, or η if an arm has no
            self-loop or has been unavailable.
        seed: Fixes every decision.

    >>> learner = KnownDistributionLearner(FeedbackGraph.complete(2), context_probabilities=[0.9, 0.1], horizon=100)
    >>> learner.learn(learner.choose(0), [[0.0, 1.0], [1.0, 0.0]])
    >>> learner.policy(1).round(2)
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
        learning_rate: float | None = None,
        implicit_exploration: float | None = None,
        seed: int = 0,
    ) -> None:
        compiled, nu = strongly_observable(graph), distribution(context_probabilities)
        if features is None:
            support, contexts = np.arange(len(nu), dtype=float)[:, None], Contexts(len(nu), True)
        else:
            support = as_floats("features", features)
            if support.ndim != 2 or len(support) != len(nu) or not support.size:
                raise InputError(f"features needs a row for each of {len(nu)} contexts, not shape {support.shape}")
            if not (np.abs(support) <= LARGEST).all():
                raise InputError("features must be finite")
            contexts = Contexts(support.shape[1], False)
        state = KnownState(
            graph=compiled,
            sums=loss_sums(graph.arms, contexts),
            key=draws.stream(seed, "learner"),
            tuning=KnownTuning(
                alpha=graph.independence_number,
                corrects=bool(correction),
                doubles=horizon is None,
                learning_rate=override("learning_rate", learning_rate),
                implicit_exploration=override("implicit_exploration", implicit_exploration),
            ),
            clock=_jit.record(whole="rounds started horizon", real="learning_rate", flags="masked"),
            support=support.copy(),
            probabilities=nu,
            every_arm=np.ones(graph.arms, bool),
            rates=np.zeros(graph.arms),
            scratch=np.zeros((2, graph.arms)),
        )
        state.restart(FIRST_HORIZON if horizon is None else whole_number("horizon", horizon))
        settings: dict[str, Any] = {"horizon": horizon, "correction": correction, "seed": seed}
        settings |= {"learning_rate": learning_rate, "implicit_exploration": implicit_exploration}
        settings |= {"context_probabilities": nu, "features": None if features is None else state.support}
        super().__init__(graph, contexts, state, settings)

    def _check_restored(self) -> None:
        if self.state.clock[0].horizon < 1:
            raise ValueError("the horizon is out of range")
