"""The regret that the learners must keep to, on the instances that are known to be hard."""

import math

import numpy as np
import pytest

from crossbandit import FeedbackGraph, simulate
from crossbandit.learners.epoch import constants
from crossbandit.simulation import Bernoulli, Recorded, scenarios

CLIQUES = FeedbackGraph.cliques(32, 4)


def scaled(world, learner, horizon, seeds=3):
    """Mean regret in units of √(αT ln K)."""
    regret = simulate(world, [learner], horizon=horizon, seeds=seeds).regret(learner).mean
    return regret / math.sqrt(world.graph.independence_number * horizon * math.log(world.graph.arms))


def test_both_kinds_of_feedback_beat_either_alone():
    world = scenarios.gaps(CLIQUES, 64, 0.2)
    together = scaled(world, "epoch", 2**16, seeds=10)
    assert together < 1.5
    assert min(scaled(world, rival, 2**16) for rival in ("per-context", "schneider-zimmert")) > 3 * together


def test_regret_does_not_depend_on_the_number_of_contexts():
    regrets = [scaled(scenarios.gaps(CLIQUES, contexts, 0.2), "epoch", 2**14) for contexts in (16, 256, 4096)]
    assert max(regrets) <= 1.2 * min(regrets)


@pytest.mark.parametrize("alpha", [1, 2, 4, 8, 16, 32])
def test_the_adaptive_learners_worst_case_over_gaps(alpha):
    worlds = [scenarios.gaps(FeedbackGraph.cliques(32, alpha), 16, 0.4 / 2**halvings) for halvings in range(6)]
    adaptive, epoch = (max(scaled(world, learner, 2**13) for world in worlds) for learner in ("adaptive", "epoch"))
    assert adaptive <= min(0.7, epoch / 2)


@pytest.mark.parametrize("learner", ["epoch", "known"])
@pytest.mark.parametrize("horizon", [2**14, 2**17])
def test_the_loopless_trap(learner, horizon):
    assert max(scaled(scenarios.trap(turns_bad), learner, horizon) for turns_bad in (True, False)) < 3
    uncorrected = simulate(scenarios.trap(), [f"{learner}-uncorrected"], horizon=horizon, seeds=3)
    assert uncorrected.summary[0]["regret"] > 0.14 * horizon


def hard_instances(horizon):
    two = FeedbackGraph.bandit(2)
    rare = 4 / constants(2, 2, horizon, False)[0]
    return {
        "a rare context": Bernoulli(
            two, [[[0, 0.7], [1, 0.5]], [[0, 0.1], [1, 0.9]]], context_probabilities=[rare, 1 - rare]
        ),
        "a stalled variance": Bernoulli(two, [[0, 0.5], [1, 0.9]], context_probabilities=[0.95, 0.05]),
        "a perfect loopless arm": Bernoulli(FeedbackGraph.random(3, 1, loopless=1), [[0], [0.5], [0.9]], noise=False),
        "high loopless losses": Bernoulli(FeedbackGraph.loopless(4), [[0.9], [1], [1], [1]], noise=False),
        "a loopless favourite": scenarios.trap(turns_bad=False),
        "a bad arm seldom awake": Bernoulli(two, [[0.4], [0.8]], awake=[1, 0.1]),
    }


@pytest.mark.parametrize("name", hard_instances(2**18))
def test_instances_that_break_simpler_rules(name):
    world = hard_instances(2**18)[name]
    assert scaled(world, "adaptive", 2**18, seeds=2) < 1
    # UCB needs i.i.d. losses, and Algorithm 1's bound is on a mean that takes many seeds to see when a context is rare.
    for learner in ("epoch", "per-context", *(["ucb", "known"] if name != "a rare context" else [])):
        assert scaled(world, learner, 2**18, seeds=2) < 3


def test_rare_rewards_do_not_drown_in_the_noise_of_losses_near_one():
    clicks = Bernoulli(CLIQUES, 1 - np.random.default_rng(0).uniform(0.01, 0.06, (32, 8)))
    assert scaled(clicks, "adaptive", 100_000) < 0.16


def test_random_instances():
    for seed in range(200):
        world = scenarios.mixed(seed)
        adaptive, epoch = (scaled(world, learner, 2**12, seeds=1) for learner in ("adaptive", "epoch"))
        assert adaptive <= 1 + max(0, epoch), seed
        assert epoch < 5, seed


@pytest.mark.parametrize("horizon", [2**12, 2**14, 2**16])
def test_long_ties_between_switches_cost_no_more_than_they_cost_algorithm_2(horizon):
    near_ties = [[[0.97], [1]], [[1], [1]], [[1], [0]], [[0.97], [1]]]
    for graph in (FeedbackGraph.apple_tasting(), FeedbackGraph.bandit(2), FeedbackGraph.loopless(2)):
        world = Bernoulli(graph, near_ties, switches=[0.28, 0.42, 0.59], awake=[0.41, 0.73], noise=False)
        assert scaled(world, "adaptive", horizon) <= scaled(world, "epoch", horizon)


@pytest.mark.parametrize("horizon", [2**10, 2**14, 2**18, 2**20])
def test_a_jump_in_all_losses_behind_a_loopless_favourite(horizon):
    world = Bernoulli(FeedbackGraph.loopless(2), [[[0.02], [0]], [[0.98], [0.9]]])
    assert scaled(world, "adaptive", horizon) < 2.5


@pytest.mark.parametrize("means", [[[0.5], [0.3]], [[0.3], [0.5]]])
def test_outcomes_a_thousand_rounds_late(means):
    world = Bernoulli(FeedbackGraph.apple_tasting(), means, delay=1000)
    assert scaled(world, "adaptive", 50_000) <= scaled(world, "epoch", 50_000)


def test_a_constant_added_to_noiseless_losses():
    gaps = np.array([[0]] + [[0.02]] * 9)
    plain, raised = (Bernoulli(FeedbackGraph.bandit(10), gaps + shift, noise=False) for shift in (0, 0.5))
    assert scaled(raised, "adaptive", 50_000) == pytest.approx(scaled(plain, "adaptive", 50_000), rel=0.05)
    assert scaled(raised, "adaptive", 50_000) < 0.02


@pytest.mark.parametrize("horizon", [2**13, 2**17])
def test_a_bad_arm_that_arrives_just_as_all_losses_fall(horizon):
    late = np.arange(horizon) >= horizon // 2
    losses = np.where(late[:, None], [0.2, 0.3, 0.4], [0.8, 0.9, 1.0])[:, :, None]
    world = Recorded(FeedbackGraph.bandit(3), losses, available=late[:, None] | [True, True, False])
    assert scaled(world, "adaptive", horizon) < 5  # always playing it would give 5 and 20


def test_rare_heavy_observations_on_changing_graphs_do_not_keep_lifting_bad_arms():
    assert scaled(scenarios.changing(FeedbackGraph.cliques(32, 4), 4, gap=0.1), "adaptive", 2**14, seeds=6) < 0.7


def test_graphs_that_change_in_step_with_the_losses():
    """Arm 1 is better on the whole, but worse in the rounds that show it for free."""
    horizon, graphs = 2**14, [FeedbackGraph.complete(2).adjacency, FeedbackGraph.bandit(2).adjacency]
    losses = np.tile([[[0.5], [0.7]], [[0.5], [0.1]]], (horizon // 2, 1, 1))
    world = Recorded(FeedbackGraph.bandit(2), losses, graphs=np.tile(graphs, (horizon // 2, 1, 1)))
    assert scaled(world, "adaptive", horizon) < 1.5
