"""A learner with no parameters. It is ours and has no proof: docs/algorithms.md gives the argument for each rule.

It plays exponential weights on importance-weighted *means* of the losses, where the paper's algorithms use sums:

    m(c, a) = Σ W(a) · (ℓ(c, a) − b) / Σ W(a)         over the rounds that revealed a
    p(c, a) ∝ exp(−η · t · (m(c, a) ∓ u(a)))          η = 2√(ln K / V)

W(a) is one over the rate at which a is observed, b is the recent level of all losses, u(a) is the standard error of the
mean, V is the summed variance of the estimates, and t counts outcomes. A mean does not move when a constant is added
to every loss, or when outcomes are late or missing, or while an arm is unavailable. Each arm is observed at a rate of
at least γ, so that no change goes unseen for long.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit, draws
from crossbandit.graphs.compiled import CompiledGraph, add_observations
from crossbandit.graphs.cover import NO_ARM, Cover, empty_cover
from crossbandit.graphs.graph import FeedbackGraph
from crossbandit.learners import maths, tickets
from crossbandit.learners.base import Learner, observable
from crossbandit.learners.sums import LossSums, contexts_of, loss_sums
from crossbandit.learners.tickets import Arms, Floats, Mask

_LEAST_RANGE = 1e-9  # of the losses: differences this small are rounding
_MOST_CALIBRATION = 50.0  # a bound on its exponent, far beyond any that is useful, so that it cannot overflow
_LARGEST_LIFT = 250.0  # in log probability; an arm at the floor of exponential_weights is too far behind to be lifted
_MOST_EXPLORATION = 0.5  # of a round's probability: δ arms, each forced at up to 2γ
_COVERAGE_POWER = 4  # an arm that has missed half of the rounds counts a sixteenth as much towards the level b
LEARNING_RATE, LEVEL, LEVEL_WEIGHT = -3, -2, -1  # η, b, and this round's weight in the next b
HAS_PREDICTIONS = tickets.FLAG  # not so before the first outcome


class AdaptiveTuning(NamedTuple):
    """Chosen by a search over worst cases on small instances. Regret is flat within a factor of about 1.5 of each."""

    learning_rate: float = 2.0  # η in units of √(ln K / V)
    standard_errors: float = 0.5  # u in units of the standard error
    unseen_ranges: float = 5.0  # u allows for one more observation, this many ranges off, so it is never 0
    exploration: float = 0.5  # γ in units of 1 / √(δt)
    weak_exploration: float = 0.3  # a weakly observable arm's γ, in units of (δ²t)^(−1/3)
    calibration_time: float = 2.0  # in units of 1 / γ: quicker would chase the noise of single observations


@_jit.inline
def variance(probability: float, played: float, weight: float, residual: float, eta: float) -> float:
    """What an observation adds to V: p(1 − p) · (W · residual)², at the p that is worst during the update.

    `played` is the probability of the arm played. In this context the observed arm was at least that likely to be seen,
    which W, an average over contexts, would understate.
    """
    lifted = probability * maths.exp(min(max(-eta * weight * residual, 0.0), _LARGEST_LIFT))
    worst = max(min(lifted, 0.5), probability)
    before, during = probability * (1 - probability), worst * (1 - worst)
    return residual**2 * weight * (before * min(weight, 1 / played) + (during - before) * weight)


@_jit.state
class AdaptiveState(NamedTuple):
    """A ticket's tail holds each arm's predicted loss, each arm's expected weight, and then three numbers."""

    graph: CompiledGraph
    adjacency: Mask
    cover: Cover
    sums: LossSums  # Σ W · (ℓ − b)
    tuning: AdaptiveTuning
    key: int
    clock: NDArray[Any]
    weight_sums: Floats  # Σ W
    squared_errors: Floats  # Σ (W · residual)²
    weight_deficits: Floats  # how far Σ W is behind its expectation
    mean_play: Floats  # the recent probability of each arm, over contexts
    own_cover_size: NDArray[np.int64]  # δ while `cover` is that of the learner's own graph, and otherwise 0
    rates: Floats  # scratch, as are the rest
    weights: Floats
    forced: Floats
    arm_list: Arms

    def policy(self, context: Floats, available: Mask, ticket: Floats) -> None:
        if not self.own_cover_size[0]:
            self.own_cover_size[0] = self.cover.find(self.adjacency)
        self.graph.observation_probabilities(self.mean_play, self.rates)
        self.plan(self.adjacency, self.own_cover_size[0], context, available, ticket)

    def policy_on(self, adjacency: Mask, context: Floats, available: Mask, ticket: Floats) -> int:
        self.own_cover_size[0], cover_size = 0, self.cover.find(adjacency)
        maths.fill(self.rates, 0.0)
        add_observations(adjacency, self.mean_play, self.rates)
        self.plan(adjacency, cover_size, context, available, ticket)
        return cover_size

    def choose(self, context: Floats, available: Mask, ticket: Floats) -> int:
        self.policy(context, available, ticket)
        return self.draw(self.adjacency, self.own_cover_size[0], context, ticket)

    def choose_on(self, adjacency: Mask, context: Floats, available: Mask, ticket: Floats) -> int:
        return self.draw(adjacency, self.policy_on(adjacency, context, available, ticket), context, ticket)

    def tail(self, ticket: Floats) -> tuple[Floats, Floats]:
        end, arms = len(ticket) + LEARNING_RATE, self.graph.arms
        return ticket[end - 2 * arms : end - arms], ticket[end - arms : end]

    @_jit.outline
    def plan(self, adjacency: Mask, cover_size: int, context: Floats, available: Mask, ticket: Floats) -> None:
        """Write the probabilities of play, given `rates`: how often the recent play would observe each arm."""
        totals, tuning = self.clock[0], self.tuning
        mean_cover = 1 + (totals.cover_sizes + cover_size - 1) / (totals.rounds + 1)
        gamma = tuning.exploration / math.sqrt(mean_cover * (totals.outcomes + 1))
        gamma = min(gamma, _MOST_EXPLORATION / (2 * mean_cover))
        self.weigh(gamma, mean_cover, ticket)
        self.exploit(context, available, ticket)
        self.explore(adjacency, gamma, mean_cover, available, tickets.parts(ticket, self.graph.arms)[0])

    def weigh(self, gamma: float, mean_cover: float, ticket: Floats) -> None:
        """Set W = 1 / rate, after correcting each rate so that the arm's weights add up to one for each outcome."""
        _, expected = self.tail(ticket)
        # Correcting faster than the outcomes come back would oscillate.
        gain = 1 / (self.tuning.calibration_time / gamma + 2 * self.clock[0].delay)
        for arm in range(self.graph.arms):
            exponent = min(max(-gain * self.weight_deficits[arm], -_MOST_CALIBRATION), _MOST_CALIBRATION)
            self.rates[arm] *= maths.exp(exponent)
            # An arm's first observations, and those of an arm that is seldom available, must not outweigh all others.
            heaviest = min(2 / gamma, mean_cover + self.weight_sums[arm] / 2)
            self.weights[arm] = heaviest / max(self.rates[arm] * heaviest, 1.0)
            expected[arm] = self.rates[arm] * self.weights[arm]

    def exploit(self, context: Floats, available: Mask, ticket: Floats) -> None:
        totals, tuning, arms = self.clock[0], self.tuning, self.graph.arms
        play, (predicted, _) = tickets.parts(ticket, arms)[0], self.tail(ticket)
        loss_range = max(totals.highest_loss - totals.lowest_loss, _LEAST_RANGE)
        self.sums.read(0, context, predicted)
        for arm in range(arms):
            unseen = tuning.unseen_ranges * loss_range * self.weights[arm]
            error = tuning.standard_errors * math.sqrt(self.squared_errors[arm] + unseen * unseen)
            share = 1 / max(self.weight_sums[arm], _LEAST_RANGE)
            predicted[arm] *= share
            # Uncertainty about an arm must lead to observing it: by playing it if it has a loop, and otherwise by not.
            play[arm] = predicted[arm] + (-error if self.cover.has_loop[arm] else error) * share

        least, leaders_loss, unobserved = math.inf, (totals.lowest_loss + totals.highest_loss) / 2, False
        for arm in range(arms):
            unobserved |= self.weight_sums[arm] == 0
        for arm in range(arms if unobserved else 0):
            if available[arm] and self.weight_sums[arm] > 0 and play[arm] < least:
                least, leaders_loss = play[arm], predicted[arm]
        for arm in range(arms if unobserved else 0):
            if self.weight_sums[arm] == 0:  # a new arm starts level with the leader
                play[arm], predicted[arm] = (least if least < math.inf else 0.0), leaders_loss
        eta = tuning.learning_rate * math.sqrt(maths.log_arms(arms) / (totals.variance + loss_range**2))
        ticket[LEARNING_RATE] = eta
        maths.exponential_weights(play, eta * totals.outcomes, available)

    def explore(self, adjacency: Mask, gamma: float, mean_cover: float, available: Mask, play: Floats) -> None:
        """Move probability to the arms that reveal those observed too rarely."""
        arms, total, weak_gamma = self.graph.arms, 0.0, 0.0
        maths.fill(self.forced, 0.0)
        for arm in range(arms):
            if self.cover.weak[arm] and not weak_gamma:
                needed = self.tuning.weak_exploration * (mean_cover**2 * (self.clock[0].outcomes + 1)) ** (-1 / 3)
                weak_gamma = max(gamma, min(needed, _MOST_EXPLORATION / (2 * mean_cover)))
            # The rate includes what was forced before, so this settles where the rate is γ.
            shortfall = 2 * (weak_gamma if self.cover.weak[arm] else gamma) - self.rates[arm]
            if shortfall > 0 and available[arm]:
                revealer = self.cover.available_revealer(adjacency, available, arm)
                if revealer != NO_ARM and shortfall > self.forced[revealer]:
                    total += shortfall - self.forced[revealer]
                    self.forced[revealer] = shortfall
        scale = _MOST_EXPLORATION / max(total, _MOST_EXPLORATION)
        for arm in range(arms):
            play[arm] = (1 - scale * total) * play[arm] + scale * self.forced[arm]

    def draw(self, adjacency: Mask, cover_size: int, context: Floats, ticket: Floats) -> int:
        totals, arms = self.clock[0], self.graph.arms
        play, weights, _ = tickets.parts(ticket, arms)
        played = tickets.issue(ticket, arms, context, totals.rounds, draws.uniform(self.key, totals.rounds))
        coverage = count = 0.0
        for arm in range(arms):
            weights[arm] = self.weights[arm] * adjacency[played, arm]
            coverage += self.weight_sums[arm] * adjacency[played, arm]
            count += adjacency[played, arm]
        # A new arm's own mean absorbs any shift in the level, so only arms with a long record can show one.
        ticket[LEVEL_WEIGHT] = min(coverage / max(count * totals.outcomes, 1.0), 1.0) ** _COVERAGE_POWER
        ticket[HAS_PREDICTIONS] = totals.highest_loss >= totals.lowest_loss
        ticket[LEVEL] = totals.level_sum / totals.level_weight if totals.level_weight else 0.0

        totals.rounds += 1
        totals.cover_sizes += cover_size - 1
        # A memory of √t rounds costs O(√t) in lag, and its noise is as small as that allows.
        step = max(2 / (totals.rounds + 2), 1 / math.sqrt(totals.rounds + 1))
        maths.follow(self.mean_play, play, step)
        totals.delay *= 1 - step
        if totals.level_weight > _LEAST_RANGE:
            totals.level_sum *= 1 - step
            totals.level_weight *= 1 - step
        return played

    def revealed(self, ticket: Floats) -> tuple[Arms, Floats]:
        return tickets.weighted_arms(ticket, self.arm_list)

    @_jit.outline
    def learn(self, ticket: Floats, losses: Floats) -> None:
        """Only sums, minima and maxima of what the ticket fixed, so the order of outcomes does not matter."""
        totals, arms = self.clock[0], self.graph.arms
        (play, weights, context), (predicted, expected) = tickets.parts(ticket, arms), self.tail(ticket)
        revealed, level, level_weight = self.revealed(ticket)[0], ticket[LEVEL], ticket[LEVEL_WEIGHT]
        self.sums.add(revealed, ticket, losses)
        totals.outcomes += 1
        totals.delay = max(totals.delay, totals.rounds - 1 - ticket[tickets.ROUND])
        for arm in range(arms):
            self.weight_deficits[arm] += expected[arm] - weights[arm]
        played = play[int(ticket[tickets.ARM])]
        for row in range(len(revealed)):
            arm = revealed[row]
            loss, weight = self.sums.contexts.loss(context, losses, row), weights[arm]
            totals.lowest_loss, totals.highest_loss = min(totals.lowest_loss, loss), max(totals.highest_loss, loss)
            self.sums.offsets[0, arm] -= weight * level
            self.weight_sums[arm] += weight
            residual = (loss - level - predicted[arm]) * ticket[HAS_PREDICTIONS]
            self.squared_errors[arm] += (weight * residual) ** 2
            totals.variance += variance(play[arm], played, weight, residual, ticket[LEARNING_RATE])
            totals.level_sum += level_weight * (level + residual)
            totals.level_weight += level_weight

    def saved(self) -> dict[str, NDArray[Any]]:
        return self.sums.saved() | {
            "weight_sums": self.weight_sums,
            "squared_errors": self.squared_errors,
            "weight_deficits": self.weight_deficits,
            "mean_play": self.mean_play,
        }


class AdaptiveLearner(Learner):
    """The cross-learning learner to try first. It needs no horizon, independence number or distribution of contexts.

    Args:
        graph: Which losses each arm reveals. It may be weakly observable, and `choose` can take another for a round.
        contexts: The number of contexts, if they are indices into a table.
        features: Or the length of a context, if each arm's loss is linear in it.
        seed: Fixes every decision.

    >>> learner = AdaptiveLearner(FeedbackGraph.complete(2), features=2)
    >>> for _ in range(50):  # arm 0 loses x, and arm 1 loses 1 - x
    ...     learner.learn(learner.choose([1, 0.9]), [[0, 1], [1, -1]])
    >>> learner.policy([1, 0.9]).round(2), learner.policy([1, 0.1]).round(2)
    (array([0., 1.]), array([1., 0.]))
    """

    takes_round_graphs = True
    state: AdaptiveState

    def __init__(
        self, graph: FeedbackGraph, *, contexts: int | None = None, features: int | None = None, seed: int = 0
    ) -> None:
        compiled, space = observable(graph), contexts_of(contexts, features)
        arms = graph.arms
        clock = _jit.record(
            whole="rounds outcomes", real="variance lowest_loss highest_loss level_sum level_weight delay cover_sizes"
        )
        clock["lowest_loss"] = 1.0
        state = AdaptiveState(
            graph=compiled,
            adjacency=graph.adjacency,
            cover=empty_cover(arms),
            sums=loss_sums(arms, space),
            tuning=AdaptiveTuning(),
            key=draws.stream(seed, "learner"),
            clock=clock,
            weight_sums=np.zeros(arms),
            squared_errors=np.zeros(arms),
            weight_deficits=np.zeros(arms),
            mean_play=np.full(arms, 1 / arms),
            own_cover_size=np.zeros(1, np.int64),
            rates=np.zeros(arms),
            weights=np.zeros(arms),
            forced=np.zeros(arms),
            arm_list=np.zeros(arms, np.int64),
        )
        super().__init__(graph, space, state, {**space.keywords(), "seed": seed}, ticket_tail=2 * arms - LEARNING_RATE)

    def _check_restored(self) -> None:
        state, totals = self.state, self.state.clock[0]
        sizes = [totals.variance, totals.delay, totals.cover_sizes, totals.level_weight, *state.tuning]
        if np.concatenate([sizes, state.weight_sums, state.squared_errors, state.mean_play]).min() < 0:
            raise ValueError("a weight or a variance is negative")
