"""Algorithm 2 against its definition. The state runs as plain Python here, with its random draws under our control."""

import math

import numpy as np
import pytest

from crossbandit import EpochLearner, FeedbackGraph, draws
from crossbandit.learners import tickets
from crossbandit.learners.epoch import constants, epoch_state

GRAPHS = [
    FeedbackGraph.bandit(3),
    FeedbackGraph.ordered_up(3),
    FeedbackGraph.loopless(3),
    FeedbackGraph.random(4, 0.3, loopless=1, seed=1),
]


def softmax(scores):
    weights = np.exp(scores.min(axis=0) - scores)
    return weights / weights.sum(axis=0)


def loss_round(state, context, arm_draw, keep_draw, monkeypatch):
    """The ticket of a loss round that opens a pair."""
    state.clock["rounds"] = state.clock["step"] = 0
    monkeypatch.setattr(draws, "uniform", lambda key, counter: {0: arm_draw, 1: 0.0}.get(counter, keep_draw))
    ticket = np.empty(state.ticket_width())
    state.choose(np.array([float(context)]), np.ones(state.graph.arms, bool), ticket)
    return ticket


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("tuning", ["theory", "practical"])
def test_arms_are_kept_at_the_target_rate_and_weighed_as_stated(graph, tuning, monkeypatch):
    generator, arms, nu = np.random.default_rng(0), graph.arms, np.array([0.7, 0.3])
    state = epoch_state(graph, contexts=2, horizon=10_000, tuning=tuning)
    clock = state.clock[0]
    clock.epoch, clock.snapshot, clock.next_snapshot = 2, 1, 2
    state.rates[:] = generator.uniform(0.25, 0.5, arms)
    # The policy is close to the snapshot in context 0, and has strayed from it in context 1.
    old = generator.random((arms, 2))
    new = old + np.outer(np.arange(arms) == 0, [0.6, 3.0])
    state.sums.totals[1], state.sums.totals[0] = old / clock.learning_rate, new / clock.learning_rate
    snapshot = softmax(old)
    play = np.column_stack([softmax(new)[:, 0], snapshot[:, 1]])

    rate, expected_weight = np.zeros(arms), np.zeros(arms)
    for context, played in np.ndindex(2, arms):
        arm_draw = play[:played, context].sum() + play[played, context] / 2
        ticket = loss_round(state, context, arm_draw, 0.0, monkeypatch)
        probabilities, weights, _ = tickets.parts(ticket, arms)
        assert ticket[tickets.ARM] == played
        assert probabilities == pytest.approx(play[:, context])
        assert np.array_equal(weights > 0, graph.adjacency[played])
        for arm in graph.revealed(played):
            low, high = 0.0, 2.0  # past 1, to see that the keep probability never is
            for _ in range(30):
                middle = (low + high) / 2
                kept = tickets.parts(loss_round(state, context, arm_draw, middle, monkeypatch), arms)[1][arm] > 0
                low, high = (middle, high) if kept else (low, middle)
            assert low <= 1
            rate[arm] += nu[context] * play[played, context] * low
            expected_weight[arm] += nu[context] * play[played, context] * low * weights[arm]

    seen = graph.adjacency.T @ snapshot
    assert rate == pytest.approx(seen @ nu / 2)
    extra = seen / clock.epoch_length if tuning == "practical" else 0
    assert expected_weight == pytest.approx(seen / (state.rates[:, None] + 1.5 * clock.exploration + extra) @ nu)


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("own", [{}, {"epoch_length": 12, "implicit_exploration": 0.02, "learning_rate": 0.03}])
def test_a_run_follows_the_algorithm_written_out_in_full(graph, own):
    generator, arms, seen_by = np.random.default_rng(1), graph.arms, graph.adjacency.T
    learner = EpochLearner(graph, contexts=2, horizon=1500, seed=3, **own)
    length, gamma, eta = own.values() or constants(arms, graph.independence_number, 1500, False)
    key, sums = draws.stream(3, "learner"), np.zeros((arms, 2))
    snapshots, rates, corrections = [softmax(sums)] * 2, None, 0
    for epoch in range(1500 // length):
        next_rates = np.zeros(arms)
        for pair in range(epoch * length, (epoch + 1) * length, 2):
            policy, snapshot = softmax(eta * sums), snapshots[epoch]
            loss_time = pair + (draws.uniform(key, pair * (arms + 2) + 1) >= 0.5)
            for time in (pair, pair + 1):
                c, losses = (
                    generator.integers(2),
                    generator.random((arms, 2)) * np.where(np.arange(arms), 1, 0.1)[:, None],
                )
                play = policy[:, c] if (policy[:, c] >= snapshot[:, c] / 2).all() else snapshot[:, c]
                decision = learner.choose(c)
                assert np.allclose(decision.probabilities, play)
                learner.learn(decision, losses[decision.revealed])
                if epoch == 0 or time != loss_time:
                    next_rates += seen_by @ snapshots[epoch + 1][:, c] / length / (1 if epoch else 2)
                    continue
                target = seen_by @ snapshot[:, c]
                for row, a in enumerate(decision.revealed):
                    if draws.uniform(key, time * (arms + 2) + 2 + row) < target[a] / (2 * seen_by[a] @ play):
                        sums[a] += 2 * losses[a] / (rates[a] + 1.5 * gamma + target[a] / length)
                for j in [j for j in graph.loopless_arms if rates[j] < 0.25]:
                    sums[j] += 3 * gamma / (rates[j] + 1.5 * gamma)
                    corrections += 1
        snapshots.append(softmax(eta * sums))
        rates = next_rates
    assert bool(corrections) == bool(graph.loopless_arms)


@pytest.mark.parametrize("horizon", [1, 100, 10**5, 10**12])
def test_theory_constants_meet_lemma_10(horizon):
    length, gamma, eta = constants(32, 4, horizon, True)
    assert length % 2 == 0
    assert length * gamma == pytest.approx(32 * math.log(8 * 32 * horizon**2))
    assert eta <= math.log(2) / (5 * length) < 8 / (33 * length)


def test_without_a_horizon_it_restarts_and_ignores_outcomes_from_before():
    learner = EpochLearner(FeedbackGraph.complete(2), contexts=1)
    losses, late = np.array([[0.0], [1.0]]), []
    for _ in range(512):
        learner.learn(learner.choose(0), losses)
        late.append(learner.choose(0))
    assert late[-1].probabilities[0] > 0.99
    learner.choose(0)
    for decision in late:
        learner.learn(decision, losses)
    assert learner.state.clock[0].horizon == 2048
    assert not learner.state.sums.totals[0].any()


def test_rates_describe_the_contexts_that_are_learned_from_even_when_outcomes_come_in_batches():
    learner, losses = EpochLearner(FeedbackGraph.bandit(2), contexts=2, horizon=4000), np.array([[0.0, 1], [1, 0]])
    for _ in range(40):
        for decision, _ in [(learner.choose(0), learner.choose(1)) for _ in range(50)]:
            learner.learn(decision, losses[decision.revealed])
    assert learner.state.rates == pytest.approx([0.5, 0], abs=0.03)
