"""The baselines against their rules, written out in full."""

import math

import numpy as np
import pytest

import crossbandit as cb
from crossbandit import FeedbackGraph


@pytest.mark.parametrize("weak", [False, True])
def test_exp3g(weak):
    graph = FeedbackGraph([[1, 1, 0], [0, 0, 1], [0, 0, 0]]) if weak else FeedbackGraph.random(3, 0, loopless=1)
    if weak:  # arms 0 and 1 dominate the weakly observable arms 1 and 2
        share, explored = (2 * math.log(3) / 500) ** (1 / 3), np.array([0.5, 0.5, 0])
        rate = share**2 / 2
    else:
        share, explored = 1 / math.sqrt(2 * 500), np.full(3, 1 / 3)
        rate = 2 * share
    learner, sums = cb.Exp3G(graph, contexts=1, horizon=500), np.zeros(3)
    for losses in np.random.default_rng(0).random((300, 3)) * [0.3, 1, 0.6]:
        play = (1 - share) * np.exp(-rate * sums) / np.exp(-rate * sums).sum() + share * explored
        decision = learner.choose(0)
        assert decision.probabilities == pytest.approx(play)
        learner.learn(decision, losses[decision.revealed, None])
        sums += losses * graph.adjacency[decision.arm] / (play @ graph.adjacency)


def test_tsallis_inf():
    learner, sums = cb.TsallisINF(FeedbackGraph.complete(5), contexts=1), np.zeros(5)
    for time, losses in enumerate(np.random.default_rng(0).random((200, 5)) * np.linspace(0.1, 1, 5), start=1):
        rate, low, high = 2 / math.sqrt(time), sums.min() - 1000, sums.min()
        for _ in range(60):
            middle = (low + high) / 2
            play = 4 / (rate * (sums - middle)) ** 2
            low, high = (middle, high) if play.sum() < 1 else (low, middle)
        decision = learner.choose(0)
        assert decision.probabilities == pytest.approx(play)
        learner.learn(decision, losses[decision.revealed, None])
        sums[decision.arm] += losses[decision.arm] / play[decision.arm]


def test_arm_elimination():
    graph, means = FeedbackGraph.random(5, 0.3, seed=1), np.array([[0, 1], [1, 1], [0.3, 0.9], [1, 0], [0.8, 0.2]])
    learner, counts, sizes = cb.ArmElimination(graph, contexts=2), np.zeros(5), set()
    for time in range(1, 2500):
        width = np.sqrt(math.log(2 * 2 * 5 * time / 0.05) / np.maximum(counts, 1e-9))
        active = means[:, time % 2] - width <= (means[:, time % 2] + width).min()
        least_observed = active & (counts == counts[active].min())
        decision = learner.choose(time % 2)
        assert decision.arm == np.argmax(np.where(active, (graph.adjacency & least_observed).sum(axis=1), -1))
        learner.learn(decision, means[decision.revealed])
        counts[decision.revealed] += 1
        sizes.add(active.sum())
    assert {1, 5} <= sizes
