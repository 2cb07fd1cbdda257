import numpy as np
import pytest

from crossbandit import AdaptiveLearner, FeedbackGraph, InputError, draws

GRAPHS = [
    FeedbackGraph.bandit(3),
    FeedbackGraph.ordered_up(3),
    FeedbackGraph.loopless(3),
    FeedbackGraph.revealing_action(3),
]


def play(learner, means, rounds, available=None, skips=lambda decision: False, extra=None):
    """Bernoulli losses in context 0. Returns the arms played."""
    generator, arms = np.random.default_rng(0), []
    for losses in generator.random((rounds, *np.shape(means))) < means:
        if extra is not None:
            learner.choose(extra)
        decision = learner.choose(0, available)
        arms.append(decision.arm)
        if not skips(decision):
            learner.learn(decision, losses[decision.revealed])
    return np.array(arms)


@pytest.mark.parametrize("graph", GRAPHS)
def test_a_mean_is_unbiased_by_exact_enumeration(graph, monkeypatch):
    """Over contexts and arms, each arm's weights add up to 1 and its weighted losses to the true ones."""
    learner, nu = AdaptiveLearner(graph, contexts=2), np.array([0.7, 0.3])
    losses = np.array([[0.6, 0.2], [0.9, 0.5], [0.7, 0.1]])
    learner._retune(learner.state.tuning._replace(learning_rate=0.02))  # so that every arm has some probability
    play(learner, losses, 300)
    state, ticket = learner.state, np.empty(learner.ticket_width)
    state.weight_deficits[:] = 0
    for _ in range(30):  # until the recent play is the present policy's
        policy = np.array([learner.policy(context) for context in (0, 1)])
        state.mean_play[:] = nu @ policy
    assert not np.allclose(policy[0], policy[1], atol=0.02)
    live = learner._live_arrays()
    before = {name: array.copy() for name, array in live.items()}

    sums, weights = np.zeros((3, 2)), np.zeros(3)
    for context, arm in np.ndindex(2, 3):
        draw = policy[context, :arm].sum() + policy[context, arm] / 2
        monkeypatch.setattr(draws, "uniform", lambda key, counter, draw=draw: draw)
        assert state.choose(np.array([float(context)]), np.ones(3, bool), ticket) == arm
        state.learn(ticket, losses[graph.revealed(arm)])
        sums += nu[context] * policy[context, arm] * (live["loss_sums"] - before["loss_sums"])[0]
        weights += nu[context] * policy[context, arm] * (live["weight_sums"] - before["weight_sums"])
        for name, array in live.items():
            array[...] = before[name]
    assert weights == pytest.approx(np.ones(3), rel=1e-4)
    assert sums == pytest.approx(losses, rel=1e-4)


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize(("shift", "scale"), [(0.5, 0.5), (0, 0.001), (0.99, 0.01)])
def test_shifting_or_shrinking_all_losses_changes_no_decision(graph, shift, scale):
    losses = np.random.default_rng(1).random((400, 3, 2)) * [[1, 0.7], [0.8, 1], [0.9, 0.9]]
    plain, moved = AdaptiveLearner(graph, contexts=2), AdaptiveLearner(graph, contexts=2)
    for time, table in enumerate(losses):
        first, second = plain.choose(time % 2), moved.choose(time % 2)
        assert np.allclose(first.probabilities, second.probabilities, atol=1e-5)
        plain.learn(first, table[first.revealed])
        moved.learn(second, shift + scale * table[second.revealed])


def test_a_decision_that_reveals_nothing_need_not_be_learned():
    runs = [
        play(AdaptiveLearner(FeedbackGraph.apple_tasting(), contexts=1), [[0.5], [0.45]], 2000, skips=skips)
        for skips in (lambda decision: False, lambda decision: not len(decision.revealed))
    ]
    assert 0.02 < runs[0].mean() < 0.98
    assert np.array_equal(*runs)


def test_unlearned_decisions_elsewhere_do_not_hide_a_change():
    """Context 1 always plays arm 1, so by the decisions alone, that arm would seem to be observed all the time."""
    learner = AdaptiveLearner(FeedbackGraph.bandit(2), contexts=2)
    play(learner, [[0.3, 1], [0.6, 0]], 3000, extra=1)
    assert play(learner, [[0.3, 1], [0.0, 0]], 12_000, extra=1)[-3000:].mean() > 0.9


@pytest.mark.parametrize("early_rounds", [0, 5])
@pytest.mark.parametrize("late_mean", [0.8, 0.2])
def test_an_arm_that_comes_late_starts_level_and_is_soon_judged(late_mean, early_rounds):
    learner, means = AdaptiveLearner(FeedbackGraph.bandit(3), contexts=1), [[0.4], [0.5], [late_mean]]
    play(learner, means, early_rounds)
    play(learner, means, 5000, available=[0, 1])
    if not early_rounds:
        assert learner.policy(0)[2] == pytest.approx(learner.policy(0).max(), abs=0.02)
    share = (play(learner, means, 3000) == 2).mean()
    assert share < 0.05 if late_mean > 0.4 else share > 0.85


def test_a_rounds_graph_decides_what_is_revealed_and_equals_a_fixed_graph():
    graph = FeedbackGraph.random(6, 0.3, loopless=1, seed=1)
    fixed, told = AdaptiveLearner(graph, contexts=1), AdaptiveLearner(FeedbackGraph.bandit(6), contexts=1)
    for losses in np.random.default_rng(0).random((300, 6, 1)):
        told.policy(0)
        first, second = fixed.choose(0), told.choose(0, graph=graph)
        assert np.allclose(first.probabilities, second.probabilities)
        assert second.revealed.tolist() == graph.revealed(second.arm).tolist()
        fixed.learn(first, losses[first.revealed])
        told.learn(second, losses[second.revealed])
    with pytest.raises(InputError, match="with 6 arms"):
        told.choose(0, graph=FeedbackGraph.bandit(7))
    assert not len(told.choose(0, graph=FeedbackGraph(np.zeros((6, 6)))).revealed)
