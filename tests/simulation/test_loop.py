import numpy as np
import pytest

import crossbandit as cb
from crossbandit import FeedbackGraph, InputError
from crossbandit.simulation import Auction, Bernoulli, Environment, Recorded, Round, loop, scenarios
from crossbandit.simulation.makers import make

GRAPH = FeedbackGraph.random(5, 0.3, loopless=1, seed=2)


class ThroughPython:
    def __init__(self, learner):
        self.cross_learns = learner.cross_learns
        self.choose, self.learn = lambda *given, **named: learner.choose(*given, **named), learner.learn


class Always:
    """Plays one arm, and keeps what it is shown."""

    def __init__(self, arm, revealed):
        self.decision, self.contexts, self.losses = cb.Decision(arm, 1.0, revealed), [], []

    def choose(self, context, available=None):
        self.contexts.append(context)
        return self.decision

    def learn(self, decision, losses):
        self.losses.append(losses)


@pytest.mark.parametrize("name", ["adaptive", "regression", "epoch", "known", "per-context", "ucb", "uniform"])
def test_the_compiled_loop_and_the_python_calls_decide_alike(name):
    worlds = [scenarios.switching(GRAPH, 3), scenarios.sleeping(GRAPH, 3)]
    worlds += [] if name in ("known", "per-context") else [scenarios.auction(GRAPH), scenarios.continuous(GRAPH)]
    worlds += [scenarios.gaps(GRAPH, 3).delayed(7), scenarios.gaps(FeedbackGraph.apple_tasting(), 8).delayed(400)]
    if name in ("adaptive", "regression"):
        worlds += [scenarios.changing(GRAPH, 3).delayed(3), scenarios.gaps(FeedbackGraph.revealing_action(4))]
    for world in worlds:
        players = [loop.Player(wrap(make(name, world, 1000, 1)), world) for wrap in (lambda one: one, ThroughPython)]
        compiled, called = (np.concatenate([*map(one.play, loop.blocks(world, 1000, 1, 300))]) for one in players)
        assert len(set(compiled)) > 1
        assert np.array_equal(compiled, called)


def test_regret_is_against_the_best_fixed_policy_on_the_contexts_that_came_across_blocks():
    generator, horizon = np.random.default_rng(0), 17_000
    losses, contexts = generator.random((horizon, 5, 3)), generator.integers(3, size=horizon)
    world = Recorded(GRAPH, losses, contexts=contexts)
    times, regret = loop.run(Always(2, []), world, horizon, points=7)

    played = losses[np.arange(horizon), :, contexts]
    policies = (np.array(policy)[contexts] for policy in np.ndindex(5, 5, 5))
    best = min(policies, key=lambda arms: played[np.arange(horizon), arms].sum())
    assert times[-1] == horizon
    assert regret == pytest.approx(np.cumsum(played[:, 2] - played[np.arange(horizon), best])[times - 1])


@pytest.mark.parametrize("form", ["contexts", "features"])
def test_regret_when_losses_depend_on_the_context_drawn(form):
    """As with labelled data: only the context that came has real losses, and the other's would mislead."""
    contexts, rounds = np.random.default_rng(0).integers(2, size=2000) * (np.arange(2000) % 3 > 0), np.arange(2000)
    losses = np.zeros((2000, 2, 2))
    losses[rounds, 1 - contexts, :] = 1
    world = Recorded(FeedbackGraph.bandit(2), losses, **{form: contexts if form == "contexts" else np.eye(2)[contexts]})
    assert cb.simulate(world, ["uniform"], horizon=2000, seeds=4).regret("uniform").mean == pytest.approx(
        1000, rel=0.05
    )


def test_an_arm_is_ranked_by_the_rounds_in_which_it_was_available():
    losses, available = np.full((100, 2, 1), 0.5), np.ones((100, 2), bool)
    losses[:80, 1], losses[80:, 1], available[:80, 1] = 1, 0, False
    world = Recorded(FeedbackGraph.bandit(2), losses, available=available)
    assert loop.run(Always(0, [0]), world, 100)[1][-1] == 10


def test_your_own_learner_gets_each_rounds_graph_and_its_outcomes_late():
    graphs, log = [FeedbackGraph.revealing_action(3), FeedbackGraph.complete(3)] * 2, []

    class Logs:
        def choose(self, context, available=None, graph=None):
            log.append(graph)
            return cb.Decision(1, 1.0, graph.revealed(1))

        def learn(self, decision, losses):
            log.append(losses.ravel().tolist())

    class Yields(Environment):
        def rounds(self, horizon, generator):
            return (
                Round(0, table, graph=graph if time else None)
                for time, (table, graph) in enumerate(zip(losses, graphs, strict=True))
            )

    losses = np.arange(12).reshape(4, 3, 1) / 16
    for world in (Recorded(graphs[0], losses, graphs=graphs, delay=2), Yields(graphs[0], contexts=1, delay=2)):
        log.clear()
        loop.run(Logs(), world, 4)
        assert log == [*graphs[:3], [], graphs[3], [3 / 16, 4 / 16, 5 / 16]]
        for learner in (Always(0, []), cb.Exp3G(graphs[0], contexts=1)):
            with pytest.raises(InputError, match="takes no graph"):
                loop.run(learner, world, 4)


@pytest.mark.parametrize(
    "field", ["contexts", "available", "means", "phase", "losses", "loss_table", "graphs", "graph"]
)
def test_a_block_that_does_not_fit_never_reaches_compiled_code(field):
    class Spoiled(Bernoulli):
        def blocks(self, *arguments):
            for block in super().blocks(*arguments):
                array = getattr(block, field)
                yield block._replace(**{field: array + 5 if array.ndim == 1 else array[:, :-1]})

    with pytest.raises(InputError, match="does not fit"):
        cb.simulate(Spoiled(GRAPH, np.zeros((5, 2)), graphs=[GRAPH]), ["uniform"], horizon=10, seeds=1)


def test_losses_have_their_means_are_independent_and_are_the_same_for_every_learner():
    means, nu = np.array([[0.1, 0.5], [0.7, 0.5]]), [0.8, 0.2]
    world = Bernoulli(FeedbackGraph.complete(2), means, context_probabilities=nu)
    both, one = Always(0, [0, 1]), Always(1, [1])
    regrets = [loop.run(learner, world, 5000)[1][-1] for learner in (both, one)]
    seen = np.array(both.losses)
    assert seen.mean(axis=0) == pytest.approx(means, abs=0.03)
    assert np.abs(np.corrcoef(seen.reshape(-1, 4).T) - np.eye(4)).max() < 0.05
    assert np.array_equal(seen[:, 1:], one.losses)
    assert np.mean(one.contexts) == pytest.approx(0.2, abs=0.02)
    assert regrets == [0, pytest.approx(0.6 * one.contexts.count(0))]


@pytest.mark.parametrize("contexts", [None, 4])
def test_an_auctions_loss_is_the_value_less_the_surplus(contexts):
    world = Auction(FeedbackGraph.ordered_up(8), contexts)
    (block,) = loop.blocks(world, 16_000, seed=0)
    at_half = block.losses[block.loss_table] @ ([0, 1, 0, 0] if contexts else [1, 0.5])
    prices, bids = np.random.default_rng(0).beta(2, 4, (16_000, 1)), np.arange(8) / 8
    expected = (0.5 - (0.5 - bids) * (bids >= prices)).mean(axis=0)
    assert at_half.mean(axis=0) == pytest.approx(expected, abs=0.005)
    assert block.means[0] @ ([0, 1, 0, 0] if contexts else [1, 0.5]) == pytest.approx(expected, abs=0.005)
    values = (block.contexts + 1) / 4 if contexts else block.contexts[:, 1:]
    assert np.array_equal(block.available, bids <= values)


class Replays(Environment):
    def __init__(self, listed, **space):
        super().__init__(FeedbackGraph.bandit(2), **space)
        self.listed = listed

    def rounds(self, horizon, generator):
        yield from self.listed


def test_a_plain_python_environment_gives_what_its_arrays_give_even_if_it_reuses_a_buffer():
    losses = np.random.default_rng(0).random((300, 2, 2))

    class Reuses(Environment):
        def rounds(self, horizon, generator):
            buffer = np.empty((2, 2))
            for time in range(horizon):
                buffer[:] = losses[time]
                yield Round(time % 2, buffer)

    graph = FeedbackGraph.bandit(2)
    worlds = Reuses(graph, contexts=2), Recorded(graph, losses, contexts=np.arange(300) % 2)
    assert np.array_equal(*(loop.run(make("adaptive", world, 300, 0), world, 300)[1] for world in worlds))


@pytest.mark.parametrize(
    ("rounds", "space", "cause"),
    [
        ([Round(0, [[0], [0]])], {"contexts": 1}, "ended after 1 of 2"),
        ([Round(0, [[0], [0]]), Round(1, [[0], [0]])], {"contexts": 1}, "round 1 has a context"),
        ([Round(0, [[0], [0]]), Round(0, [[0], [np.nan]])], {"contexts": 1}, "round 1 has a loss"),
        ([Round(0, [[0], [0]], available=[])] * 2, {"contexts": 1}, "round 0 has no available arm"),
        ([Round(0, [0, 0])] * 2, {"contexts": 1}, r"shape \(2, 1\)"),
        ([Round([2], [[0], [0.6]])] * 2, {"features": 1}, "round 0 has a loss"),
    ],
)
def test_bad_rounds(rounds, space, cause):
    with pytest.raises(InputError, match=cause):
        loop.run(Always(0, [0]), Replays(rounds, **space), 2)


@pytest.mark.parametrize(
    ("learner", "cause"),
    [
        (Always(0, [0, 1]), "asked for arms"),
        (Always(2, []), "the learner's arm"),
        (Always(1, [1]), "not available"),
        (cb.AdaptiveLearner(FeedbackGraph.complete(2), contexts=1), "edges that the environment's lacks"),
        (cb.AdaptiveLearner(FeedbackGraph.bandit(2), contexts=9), "does not fit"),
    ],
)
def test_a_learner_cannot_see_or_play_more_than_it_may(learner, cause):
    with pytest.raises(InputError, match=cause):
        loop.run(learner, Replays([Round(0, [[0], [0]], available=[0])], contexts=1), 1)
