import math

import numpy as np
import pytest

from crossbandit import AdaptiveLearner, FeedbackGraph, draws


@pytest.mark.parametrize("graph", [FeedbackGraph.bandit(3), FeedbackGraph.ordered_up(3), FeedbackGraph.loopless(3)])
def test_the_estimate_has_the_stated_expectation(graph, monkeypatch):
    learner, losses = AdaptiveLearner(graph, contexts=1), np.array([[0.6], [0.9], [0.7]])
    for _ in range(60):
        decision = learner.choose(0)
        learner.learn(decision, losses[decision.revealed])
    state, ticket = learner.state, np.empty(learner.ticket_width)
    changing = [state.clock, state.rates, state.sums.totals, state.sums.offsets]
    saved, play = [array.copy() for array in changing], learner.choose(0).probabilities

    expected, controls = np.zeros(3), np.zeros(3)
    for arm in range(3):
        for array, original in zip(changing, saved, strict=True):
            array[...] = original
        monkeypatch.setattr(draws, "uniform", lambda key, counter, arm=arm: play[:arm].sum() + play[arm] / 2)
        assert state.choose(np.zeros(1), np.ones(3, bool), ticket) == arm
        state.learn(ticket, losses[graph.revealed(arm)])
        expected += play[arm] * ((state.sums.totals - saved[2])[0, :, 0] + (state.sums.offsets - saved[3])[0])
        controls += np.abs(ticket[-3:])

    gamma = min(math.sqrt(math.log(3) / (1 + saved[0][0].variance)), 1 / math.sqrt(61)) / 2
    share = play @ graph.adjacency / (state.rates + gamma)
    hidden = ~graph.adjacency.diagonal() & (state.rates < 0.5)
    assert hidden.any() == bool(graph.loopless_arms)
    assert controls.max() > 0.1
    assert expected == pytest.approx(np.where(hidden, 1 - (1 - losses[:, 0]) * share, losses[:, 0] * share))
