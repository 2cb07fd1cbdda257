import numpy as np
import pytest

import crossbandit as cb
from crossbandit.simulation import Bernoulli, conformance, loop
from crossbandit.simulation.makers import MAKERS, make

LEARNERS = [name for name in MAKERS if "uncorrected" not in name]


@pytest.mark.parametrize("name", LEARNERS)
def test_every_learner_conforms(name):
    too_slow_to_learn = [check for check in conformance.CHECKS if check.startswith("learns")]
    expected = {"uniform": too_slow_to_learn, "epoch-theory": too_slow_to_learn}
    expected["regression"] = ["order_and_threads_change_nothing"]  # as with any online regression, order matters
    assert list(conformance.faults(name)) == expected.get(name, [])


@pytest.mark.parametrize("name", ["adaptive", "regression", "epoch", "known", "per-context", "ucb"])
def test_a_valid_distribution_after_ten_million_rounds_of_extreme_losses(name):
    means = [[[0], [1], [1]], [[1], [1], [0]]]
    world = Bernoulli(cb.FeedbackGraph.random(3, 0, loopless=1), means, switches=[0.7], noise=False)
    learner = make(name, world, 10**7, 0)
    player = loop.Player(learner, world)
    for block in loop.blocks(world, 10**7, 0):
        player.play(block)
    for available in (None, [1], [1, 2]):
        policy = learner.policy(0, available)
        assert policy.min() >= 0
        assert policy.sum() == pytest.approx(1)


@pytest.mark.parametrize("name", ["adaptive", "epoch", "known", "ucb"])
def test_a_new_context_starts_from_what_is_known_and_a_late_arm_is_tried(name):
    world = Bernoulli(cb.FeedbackGraph.bandit(3), [[0.5, 0.9], [0.5, 0.3], [0.1, 0.9]], context_probabilities=[1, 0])
    learner = make(name, world, 4000, 0)
    for available in ([0, 1], None):
        for _ in range(2000):
            decision = learner.choose(0, available)
            learner.learn(decision, world.means[0, decision.revealed])
        assert learner.choose(1, [0, 1]).probabilities[1] > 0.9
    assert learner.choose(0).probabilities[2] > 0.9


class IgnoresMasks(cb.AdaptiveLearner):
    def choose(self, context, available=None):
        return super().choose(context)


class DividesByLogK(cb.AdaptiveLearner):
    def choose(self, context, available=None):
        self.rate = 1 / float(np.log(self.graph.arms))
        return super().choose(context, available)


class Hoards(cb.AdaptiveLearner):
    def choose(self, context, available=None):
        vars(self).setdefault("history", []).append(super().choose(context, available))
        return self.history[-1]


class UsesLatestWeights(cb.AdaptiveLearner):
    def learn(self, decision, losses):
        self.latest = 0.9 * getattr(self, "latest", 1.0)
        super().learn(decision, losses * self.latest)


class Clips(cb.AdaptiveLearner):
    def learn(self, decision, losses):
        super().learn(decision, losses.clip(0, 1))


class ReloadsAfresh(cb.AdaptiveLearner):
    def __deepcopy__(self, memo):
        return cb.AdaptiveLearner(self.graph, contexts=2)


@pytest.mark.parametrize(
    ("maker", "check"),
    [
        (IgnoresMasks, "decisions_stay_valid"),
        (DividesByLogK, "handles_one_of_everything"),
        (Hoards, "memory_is_bounded"),
        (UsesLatestWeights, "order_and_threads_change_nothing"),
        (Clips, "bad_input_is_refused_and_changes_nothing"),
        (ReloadsAfresh, "a_copy_carries_on_the_same"),
        (lambda graph, contexts: cb.AdaptiveLearner(graph, contexts=contexts), "the_seed_fixes_everything"),
    ],
)
def test_each_check_catches_its_fault(maker, check):
    with pytest.raises((conformance.Fault, ZeroDivisionError)):
        conformance.CHECKS[check](maker)
