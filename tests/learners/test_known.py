import math

import numpy as np
import pytest

from crossbandit import FeedbackGraph, InputError, KnownDistributionLearner, draws
from crossbandit.learners import tickets


@pytest.mark.parametrize("graph", [FeedbackGraph.bandit(3), FeedbackGraph.ordered_up(3), FeedbackGraph.loopless(3)])
def test_the_estimate_has_the_stated_expectation(graph, monkeypatch):
    nu, losses = np.array([0.8, 0.2]), np.array([[0.1, 0.2], [0.9, 0.5], [0.7, 1.0]])
    learner = KnownDistributionLearner(graph, context_probabilities=nu, horizon=400)
    for time in range(120):
        decision = learner.choose(time % 2)
        learner.learn(decision, losses[decision.revealed])
    policy = np.array([learner.choose(context).probabilities for context in (0, 1)])

    expected, ticket = np.zeros((3, 2)), np.empty(tickets.width(3, 1))
    for context, arm in np.ndindex(2, 3):
        draw = policy[context, :arm].sum() + policy[context, arm] / 2
        monkeypatch.setattr(draws, "uniform", lambda key, counter, draw=draw: draw)
        assert learner.state.choose(np.array([float(context)]), np.ones(3, bool), ticket) == arm
        estimate = tickets.parts(ticket, 3)[1][:, None] * losses
        estimate[int(ticket[tickets.SHIFTED_ARM])] += ticket[tickets.SHIFT]
        expected += nu[context] * policy[context, arm] * estimate

    if not graph.loopless_arms:
        assert expected == pytest.approx(losses)
        return
    seen, gamma = (nu @ policy @ graph.adjacency)[:, None], math.sqrt(math.log(3) / 400)
    assert seen[0] < 0.5
    assert expected == pytest.approx((losses * seen + gamma * (seen < 0.5)) / (seen + gamma))
    assert (expected[0] >= losses[0]).all()


@pytest.mark.parametrize("nu", [[0.5, 0.6], [-0.5, 1.5], [np.nan, 1], [], [[1.0]], "ab"])
def test_bad_distributions(nu):
    with pytest.raises(InputError, match="context_probabilities"):
        KnownDistributionLearner(FeedbackGraph.bandit(2), context_probabilities=nu)


def test_the_constants_can_be_set():
    graph = FeedbackGraph.complete(2)
    learner = KnownDistributionLearner(graph, context_probabilities=[1], learning_rate=2, implicit_exploration=0.25)
    learner.learn(learner.choose(0), [[0], [1]])
    assert learner.policy(0)[1] == pytest.approx(1 / (1 + math.exp(2 / 1.25)))
