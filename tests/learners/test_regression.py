import pickle

import numpy as np
import pytest

import crossbandit as cb
from crossbandit import FeedbackGraph, InputError
from crossbandit.learners.logistic import MAX_FULL_COVARIANCE
from crossbandit.simulation import Bernoulli, scenarios


class LeastSquares:
    def __init__(self):
        self.gram, self.moments = 0, 0

    def partial_fit(self, rows, losses):
        rows = np.column_stack([rows, np.ones(len(rows))])
        self.gram, self.moments = self.gram + rows.T @ rows, self.moments + rows.T @ losses

    def predict(self, rows):
        weights = np.linalg.solve(self.gram + 1e-3 * np.eye(len(self.gram)), self.moments)
        return rows @ weights[:-1] + weights[-1]


class Constant:
    def __init__(self, value):
        self.value = value

    def partial_fit(self, rows, losses):
        pass

    def predict(self, rows):
        return np.full(len(rows), self.value)


def classes(rounds, width=4, arms=3):
    generator = np.random.default_rng(0)
    features = generator.normal(size=(rounds, width))
    return features, (features[:, :arms].argmax(axis=1)[:, None] != np.arange(arms)).astype(float)


def mistakes(learner, features, losses, graphs=(None,)):
    made = []
    for time, (context, row) in enumerate(zip(features, losses, strict=True)):
        decision = learner.choose(context, graph=graphs[time % len(graphs)])
        learner.learn(decision, row[decision.revealed])
        made.append(row[decision.arm])
    return np.array(made)


@pytest.mark.parametrize("regressor", [None, LeastSquares()])
@pytest.mark.parametrize("family", ["bandit", "loopless", "ordered_up", "revealing_action"])
def test_it_learns_a_linear_rule_on_any_observable_graph(family, regressor):
    learner = cb.RegressionLearner(getattr(FeedbackGraph, family)(3), features=4, regressor=regressor)
    assert mistakes(learner, *classes(1000))[-400:].mean() < (0.15 if regressor is None else 0.25)  # guessing has 0.67


def test_it_learns_on_changing_graphs_and_from_many_features():
    graphs = [FeedbackGraph.bandit(3), FeedbackGraph(np.zeros((3, 3))), FeedbackGraph.loopless(3)]
    learner = cb.RegressionLearner(graphs[0], features=MAX_FULL_COVARIANCE + 1)
    assert mistakes(learner, *classes(6000, MAX_FULL_COVARIANCE + 1), graphs)[-1000:].mean() < 0.35
    assert learner.state.model.covariances.shape[1] == 1


def test_the_weights_approach_the_true_ones():
    generator, learner = np.random.default_rng(0), cb.RegressionLearner(FeedbackGraph.bandit(1), features=2)
    features = generator.choice([-1.0, 1.0], (8000, 2))
    truth = 1 / (1 + np.exp(-(features @ [1.0, -0.5] + 0.7)))
    mistakes(learner, features, (generator.random(8000) < truth)[:, None])
    predicted = np.zeros((20, 1))
    for context, out in zip(features, predicted, strict=False):
        learner.state.model.predict(context, out)
    assert predicted[:, 0] == pytest.approx(truth[:20], abs=0.03)


def test_units_constants_and_one_wild_value_hardly_matter():
    features, losses = classes(1500)
    plain, rescaled, wild = (cb.RegressionLearner(FeedbackGraph.bandit(3), features=4) for _ in range(3))
    expected = mistakes(plain, features, losses)
    assert np.array_equal(mistakes(rescaled, features * [1e-6, 1e9, 1, 1] + [0, 0, 1e4, 0], losses), expected)
    features[50, 0], features[:, 3] = 1e90, 0.1
    assert mistakes(wild, features, losses).sum() < 1.5 * expected.sum()


def test_it_explores_with_the_cheapest_arm_that_reveals_and_not_where_the_leader_reveals():
    graph = FeedbackGraph([[1, 1, 0, 0], [0, 1, 0, 0], [0, 0, 1, 1], [0, 0, 1, 1]])
    learner = cb.RegressionLearner(graph, features=1)
    for _ in range(20):
        learner.learn(learner.choose([0], graph=FeedbackGraph.complete(4)), [0.3, 0.35, 0.45, 0.4])
    assert (learner.policy([0]) > 0).tolist() == [True, False, False, True]
    assert (learner.policy([0], available=[0, 1, 2]) > 0).tolist() == [True, False, True, False]
    assert learner.policy([0], graph=FeedbackGraph.complete(4)).tolist() == [1, 0, 0, 0]


def test_regret_on_a_weakly_observable_graph_is_far_below_linear():
    world = Bernoulli(FeedbackGraph.revealing_action(3), [[1], [0.4], [0.5]])
    results = cb.simulate(world, ["regression", "adaptive", "exp3g"], horizon=2**15, seeds=3)
    assert max(results.regret(name).mean for name in ("regression", "adaptive")) < 2**10 < results.regret("exp3g").mean


def test_your_own_regressor_is_pickled_and_not_saved(tmp_path, monkeypatch):
    features, losses = classes(200)
    learner = cb.RegressionLearner(FeedbackGraph.bandit(3), features=4, regressor=LeastSquares())
    mistakes(learner, features, losses)
    twin = pickle.loads(pickle.dumps(learner))
    assert np.array_equal(mistakes(twin, features, losses), mistakes(learner, features, losses))
    assert twin.regressors[0] is not learner.regressors[0]
    with pytest.raises(InputError, match="use pickle"):
        learner.save(tmp_path / "learner.npz")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("regressor", [None, Constant(0.5)])
@pytest.mark.parametrize(
    ("losses", "cause"),
    [
        ([0.5], "2 numbers"),
        (0.5, "2 numbers"),
        ([[0.5], [0.5]], "2 numbers"),
        ([0, 2], "arm 1 is 2"),
        ([np.nan, 0], "arm 0 is nan"),
    ],
)
def test_bad_losses(losses, cause, regressor):
    learner = cb.RegressionLearner(FeedbackGraph.complete(2), features=1, regressor=regressor)
    decision = learner.choose([1])
    with pytest.raises(InputError, match=cause):
        learner.learn(decision, losses)
    learner.learn(decision, [0, 1])
    with pytest.raises(InputError, match="1 features"):
        learner.choose([1, 2])


@pytest.mark.parametrize("value", [1e12, np.nan])
def test_a_regressor_that_diverges_or_is_none_is_named(value):
    learner = cb.RegressionLearner(FeedbackGraph.complete(2), features=1, regressor=Constant(value))
    learner.learn(learner.choose([1]), [0, 1])
    with pytest.raises(InputError, match="diverged"):
        learner.choose([1])
    with pytest.raises(InputError, match="partial_fit"):
        cb.RegressionLearner(FeedbackGraph.complete(2), features=1, regressor=Constant)


def test_losses_in_a_narrow_range_are_learned_about_as_well():
    wide = scenarios.continuous(FeedbackGraph.bandit(5), gap=0.3)
    narrow = Bernoulli(wide.graph, 0.4 + wide.means / 100, continuous=True, noise=False)
    results = cb.simulate(narrow, ["regression", "uniform"], horizon=20_000, seeds=2)
    assert results.regret("regression").mean < 0.15 * results.regret("uniform").mean
