"""A learner for contexts that predict the loss: regression, and exploration that follows the graph.

It is in the manner of SquareCB.G (Zhang et al. 2023), with a rule of ours in place of its convex program, and so
without its proof. The leader is the arm with the least predicted loss. For each arm a that the leader does not reveal:

    s = how wrong a's prediction may be         Δ = its distance from the leader (for the leader, from the runner-up)
    ρ = s / 2(1 + Δ²/s²)^1.5                    about the expected cost of ignoring a, if errors have Student's tails
    b = the cheapest arm that reveals a         C = how much more than the leader b is predicted to lose

b is played with odds ρ / (ρ + C) against the leader, so exploring costs about what not exploring would. For an arm
that reveals itself, the odds fall as a power of its gap. A weakly observable arm near a tie gets T^⅔ observations.
"""

import copy
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit, checkpoint, draws
from crossbandit.errors import InputError
from crossbandit.files import PathLike
from crossbandit.graphs.compiled import CompiledGraph
from crossbandit.graphs.graph import FeedbackGraph
from crossbandit.learners import maths, tickets
from crossbandit.learners.base import Entry, Learner, observable
from crossbandit.learners.logistic import logistic
from crossbandit.learners.regressors import Regressors
from crossbandit.learners.sums import contexts_of
from crossbandit.learners.tickets import Arms, Floats, Mask


@_jit.state
class RegressionState(NamedTuple):
    """A ticket's tail holds each arm's predicted loss."""

    graph: CompiledGraph
    adjacency: Mask
    model: Any  # `Logistic`, or `Predictions` for the user's regressor
    key: int
    clock: NDArray[Any]
    costs: Floats  # scratch, as are the rest
    revealers: Arms
    arm_list: Arms

    def policy(self, context: Floats, available: Mask, ticket: Floats) -> None:
        self.policy_on(self.adjacency, context, available, ticket)

    @_jit.outline
    def policy_on(self, adjacency: Mask, context: Floats, available: Mask, ticket: Floats) -> None:
        arms = self.graph.arms
        play, predicted = tickets.parts(ticket, arms)[0], ticket[len(ticket) - arms :]
        self.model.predict(context, predicted)
        leader, least, next_least = 0, math.inf, math.inf
        for arm in range(arms):
            if available[arm] and predicted[arm] < least:
                leader, least, next_least = arm, predicted[arm], least
            elif available[arm]:
                next_least = min(next_least, predicted[arm])

        self.find_cheapest_revealers(adjacency, available, predicted)
        maths.fill(play, 0.0)
        for arm in range(arms):
            if available[arm] and not adjacency[leader, arm] and max(self.costs[arm], next_least) < math.inf:
                gap = (next_least if arm == leader else predicted[arm]) - least
                error = self.model.plausible_change(
                    arm, predicted[arm], 1.0 if arm == leader else -1.0, adjacency[arm, arm]
                )
                at_stake = error / (2 * math.sqrt(1 + (gap / error) ** 2) ** 3) if error else 0.0
                cost, revealer = self.costs[arm] - least, self.revealers[arm]
                play[revealer] = max(play[revealer], at_stake / (at_stake + cost) if cost else 1.0)
        play[leader] = 1.0
        scale = 1 / maths.total(play)
        for arm in range(arms):
            play[arm] *= scale

    def find_cheapest_revealers(self, adjacency: Mask, available: Mask, predicted: Floats) -> None:
        costs, revealers = self.costs, self.revealers
        maths.fill(costs, math.inf)
        for played in range(len(costs)):
            loss = predicted[played]
            for arm in range(len(costs) if available[played] else 0):
                cheaper = adjacency[played, arm] & (loss < costs[arm])
                costs[arm] = loss if cheaper else costs[arm]
                revealers[arm] = played if cheaper else revealers[arm]

    def choose(self, context: Floats, available: Mask, ticket: Floats) -> int:
        return self.choose_on(self.adjacency, context, available, ticket)

    def choose_on(self, adjacency: Mask, context: Floats, available: Mask, ticket: Floats) -> int:
        clock, arms = self.clock[0], self.graph.arms
        self.policy_on(adjacency, context, available, ticket)
        arm = tickets.issue(ticket, arms, context, clock.rounds, draws.uniform(self.key, clock.rounds))
        clock.rounds += 1
        maths.copy(adjacency[arm], tickets.parts(ticket, arms)[1])
        return arm

    def revealed(self, ticket: Floats) -> tuple[Arms, Floats]:
        return tickets.weighted_arms(ticket, self.arm_list)

    def learn(self, ticket: Floats, losses: Floats) -> None:
        """`losses` has one column: each revealed arm's loss in the context played. Regression needs no weights."""
        arms, revealed = self.graph.arms, self.revealed(ticket)[0]
        self.model.observe_context(tickets.parts(ticket, arms)[2])
        for row in range(len(revealed)):
            self.model.update(revealed[row], losses[row, 0], ticket[len(ticket) - arms + revealed[row]])

    def saved(self) -> dict[str, NDArray[Any]]:
        return self.model.saved()  # type: ignore[no-any-return]


class RegressionLearner(Learner):
    """Learns how features predict each arm's loss. `learn` takes one loss in [0, 1] for each revealed arm.

    Args:
        graph: Which losses each arm reveals. It may be weakly observable, and `choose` can take another for a round.
        features: The length of a context. Features need no scaling, and no constant among them.
        contexts: Or the number of contexts, if they are indices. Each is then a feature of its own.
        regressor: A model with scikit-learn's `partial_fit(X, y)` and `predict(X)`, in place of the built-in Bayesian
            logistic regression. Each arm gets a copy, which sees the features as you give them.
        seed: Fixes every decision, apart from what your regressor draws.

    >>> learner = RegressionLearner(FeedbackGraph.apple_tasting(), features=1)
    >>> for size in np.random.default_rng(0).uniform(0, 100, 500):
    ...     decision = learner.choose([size])
    ...     losses = np.array([size > 60, size <= 60])  # arm 0 is right for small sizes
    ...     learner.learn(decision, losses[decision.revealed])
    >>> learner.policy([20]).round(1), learner.policy([90]).round(1)
    (array([1., 0.]), array([0., 1.]))
    """

    cross_learns = False
    takes_round_graphs = True
    state: RegressionState

    def __init__(
        self,
        graph: FeedbackGraph,
        *,
        features: int | None = None,
        contexts: int | None = None,
        regressor: Any = None,
        seed: int = 0,
    ) -> None:
        compiled, space = observable(graph), contexts_of(contexts, features)
        self._regressors = None if regressor is None else Regressors(regressor, graph.arms, space)
        self.runs_compiled = regressor is None
        state = RegressionState(
            graph=compiled,
            adjacency=graph.adjacency,
            model=logistic(graph.arms, space) if self._regressors is None else self._regressors.predictions,
            key=draws.stream(seed, "learner"),
            clock=_jit.record(whole="rounds"),
            costs=np.zeros(graph.arms),
            revealers=np.zeros(graph.arms, np.int64),
            arm_list=np.zeros(graph.arms, np.int64),
        )
        super().__init__(graph, space, state, {**space.keywords(), "seed": seed}, ticket_tail=graph.arms)

    @property
    def regressors(self) -> list[Any]:
        """Each arm's copy of your `regressor`, or nothing if you gave none."""
        return [] if self._regressors is None else self._regressors.models

    def _around_deciding(self, entry: Entry) -> Entry:
        return entry if self._regressors is None else self._regressors.predicting(entry)

    def _around_learning(self, entry: Entry) -> Entry:
        return entry if self._regressors is None else self._regressors.learning(entry)

    def _tuning(self) -> Any:
        return self.state.model.tuning

    def _retune(self, tuning: Any) -> None:
        model = self.state.model._replace(tuning=tuning)
        self.state = self.state._replace(
            model=model if self._regressors else logistic(self.graph.arms, self.contexts, tuning)
        )

    def _check_restored(self) -> None:
        if self._regressors is None and min(self.state.model.seen[0], self.state.model.feature_variances.min()) < 0:
            raise ValueError("a count or a variance is negative")

    def save(self, path: PathLike) -> None:
        """Write a checkpoint. With your own regressor, pickle the learner instead, since a checkpoint runs no code."""
        if self._regressors is not None:
            raise InputError("a checkpoint cannot hold your own regressor: use pickle, which does")
        super().save(path)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._regressors is None:
            return super().__reduce__()
        with self._regressors.lock:
            return _with_regressors, (
                *self._dump(),
                copy.deepcopy(self._regressors.models),
                list(self._regressors.fitted),
            )


def _with_regressors(
    settings: dict[str, Any], arrays: checkpoint.Arrays, models: list[Any], fitted: list[bool]
) -> RegressionLearner:
    learner = RegressionLearner._restore(
        settings | {"arguments": settings["arguments"] | {"regressor": models[0]}}, arrays
    )
    assert learner._regressors is not None
    learner._regressors.models, learner._regressors.fitted = models, fitted
    return learner
