"""What every learner shares: checked calls, features, checkpoints and threads."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import crossbandit as cb
from crossbandit import FeedbackGraph, InputError
from crossbandit.simulation import Bernoulli
from crossbandit.simulation.makers import MAKERS, make

GRAPH = FeedbackGraph.random(5, 0.3, loopless=2, seed=4)
NU = np.array([0.5, 0.3, 0.2])
ON_FEATURES = [cb.AdaptiveLearner, partial(cb.EpochLearner, horizon=500), cb.CrossLearningUCB, cb.UniformLearner]
ON_TABLES = [
    *(partial(maker, contexts=3) for maker in [*ON_FEATURES, cb.EpochLearner, cb.PerContextLearner]),
    partial(cb.KnownDistributionLearner, context_probabilities=NU),
]


def trace(learner, rounds):
    generator, arms = np.random.default_rng(0), []
    for time in range(rounds):
        decision = learner.choose(time % 3)
        learner.learn(decision, generator.random((5, 3))[decision.revealed])
        arms.append([decision.arm, decision.probability])
    return arms


def frozen(learner):
    return {name: array.tobytes() for name, array in learner._live_arrays().items()}


@pytest.mark.parametrize("maker", [*ON_FEATURES, cb.KnownDistributionLearner])
def test_the_feature_form_equals_the_table_form(maker):
    generator = np.random.default_rng(0)
    features = np.column_stack([np.ones(3), [0, 0.4, 1]])
    if maker is cb.KnownDistributionLearner:
        by_table, by_features = (maker(GRAPH, context_probabilities=NU, features=rows) for rows in (None, features))
    else:
        by_table, by_features = maker(GRAPH, contexts=3), maker(GRAPH, features=2)
    for time in range(500):
        context, ends = generator.choice(3, p=NU), generator.random((5, 2)) * np.linspace(0.3, 1, 5)[:, None]
        theta = np.column_stack([ends[:, 0], ends[:, 1] - ends[:, 0]])  # the slope is often negative
        available = None if time < 300 else generator.permutation(5)[:3]
        first, second = by_table.choose(context, available), by_features.choose(features[context], available)
        assert first.arm == second.arm
        assert np.allclose(first.probabilities, second.probabilities)
        by_table.learn(first, theta[first.revealed] @ features.T)
        by_features.learn(second, theta[second.revealed])


def test_a_new_process_carries_on_exactly(tmp_path):
    paths, expected = [], []
    for maker in ON_TABLES:
        for rounds in (0, 33, 1000):
            learner = maker(GRAPH, seed=np.int64(7))
            trace(learner, rounds)
            paths.append(tmp_path / f"{len(paths)}.npz")
            learner.save(paths[-1])
            expected.append(trace(learner, 60))
    script = "import sys, runpy, crossbandit as cb; trace = runpy.run_path(sys.argv[1])['trace']\n"
    script += "print([trace(cb.load(path), 60) for path in sys.argv[2:]])"
    output = subprocess.check_output([sys.executable, "-c", script, __file__, *paths], text=True)
    assert output.strip() == str(expected)


@pytest.mark.parametrize(
    ("maker", "name", "spoil"),
    [
        (ON_TABLES[1], "adjacency", lambda array: array[:3]),
        (ON_TABLES[1], "held_ticket", lambda array: array - 1),
        (ON_TABLES[1], "snapshot", lambda array: array + 7),
        (ON_TABLES[0], "loss_sums", lambda array: array * np.nan),
        (ON_TABLES[0], "variance", lambda array: array * np.nan),
        (ON_TABLES[0], "rounds", lambda array: array - 1),
        (ON_TABLES[0], "squared_errors", lambda array: array - 1),
        (ON_TABLES[0], "loss_sums", lambda array: array[:, :2]),
        (ON_TABLES[0], "learned_ids", lambda array: np.zeros((1, 9), np.uint8)),
        (ON_TABLES[-1], "horizon", lambda array: array * 0),
    ],
)
def test_a_checkpoint_with_impossible_contents_is_refused(tmp_path, maker, name, spoil):
    path = tmp_path / "learner.npz"
    maker(GRAPH).save(path)
    with np.load(path) as archive:
        arrays = dict(archive)
    np.savez(path, **arrays | {name: spoil(arrays[name])})
    with pytest.raises(InputError, match="damaged"):
        cb.load(path)


@pytest.mark.parametrize(
    ("context", "available", "cause"),
    [
        *((bad, None, "range 0 to 2") for bad in (3, -1, 2**70, 1.0, "1", None, np.array([1, 2]))),
        (0, [], "no arm is available"),
        (0, [5], "out of range"),
        (0, [-1], "out of range"),
        (0, [1, 0, 1, 1, 0], "give booleans"),
        (0, np.ones(4, bool), "5 booleans"),
        (0, [0.5], "5 booleans"),
        (0, 2, "5 booleans"),
    ],
)
def test_bad_choices(context, available, cause):
    learner = cb.AdaptiveLearner(GRAPH, contexts=3)
    before = frozen(learner)
    with pytest.raises(InputError, match=cause):
        learner.choose(context, available)
    assert frozen(learner) == before


@pytest.mark.parametrize(
    ("context", "cause"),
    [
        (np.ones(3), "2 features"),
        (np.ones((1, 2)), "2 features"),
        (1, "2 features"),
        ([1, np.nan], "NaN"),
        ([1, 1e300], "past"),
        (["1", "2"], "real numbers"),
    ],
)
def test_bad_features(context, cause):
    with pytest.raises(InputError, match=cause):
        cb.AdaptiveLearner(GRAPH, features=2).choose(context)


@pytest.mark.parametrize(
    ("space", "losses", "cause"),
    [
        ("contexts", [[0, 0], [0, 1.0000001]], "arm 1 in context 1 is 1.0000001"),
        ("contexts", [[-0.1, 0], [0, 0]], "arm 0 in context 0 is -0.1"),
        ("contexts", [[0, np.nan], [0, 0]], r"losses\[0, 1\].*NaN"),
        ("contexts", np.zeros((3, 2)), r"shape \(2, 2\).*not \(3, 2\)"),
        ("contexts", np.zeros((2, 4))[:, :1], "shape"),
        ("contexts", np.zeros((2, 2, 1)), "shape"),
        ("contexts", 0.5, "shape"),
        ("contexts", [[0, 0], [0]], "equal length"),
        ("contexts", np.ma.masked_equal(np.eye(2), 0), "missing"),
        ("contexts", np.eye(2) * 1j, "real"),
        ("features", [[0, 9], [1.5, 0]], "arm 1 in the context played is 1.5"),
        ("features", [[0, np.inf], [0, 0]], "inf"),
    ],
)
def test_bad_losses(space, losses, cause):
    learner = cb.AdaptiveLearner(FeedbackGraph.complete(2), **{space: 2})
    decision = learner.choose(0 if space == "contexts" else [1, 0])
    before = frozen(learner)
    with pytest.raises(InputError, match=cause):
        learner.learn(decision, losses)
    assert frozen(learner) == before
    learner.learn(decision, np.zeros((2, 2)))
    with pytest.raises(InputError, match="already been learned"):
        learner.learn(decision, np.zeros((2, 2)))


def test_any_layout_or_type_of_array_reads_the_same():
    losses, context = np.array([[0.25, 0.5], [0.75, 0.0]]), np.array([1.0, 0.5])
    forms = [np.array, np.ndarray.tolist, np.asfortranarray, lambda array: np.repeat(array, 2, axis=-1)[..., ::2]]
    forms += [partial(np.array, dtype=dtype) for dtype in (np.float32, ">f8", object)]
    states = []
    for form in forms:
        learner = cb.AdaptiveLearner(FeedbackGraph.complete(2), features=2)
        learner.learn(learner.choose(form(context), np.ones(4, bool)[::2]), form(losses))
        states.append(frozen(learner))
    assert all(state == states[0] for state in states)


def test_a_decision_keeps_its_own_context():
    learner, context = cb.AdaptiveLearner(FeedbackGraph.complete(2), features=1), np.ones(1)
    decision = learner.choose(context)
    context[0] = 9
    learner.learn(decision, [[1], [1]])


@pytest.mark.parametrize("maker", ON_TABLES)
def test_the_policy_is_what_choose_does_and_asking_changes_nothing(maker):
    asked, untroubled, generator = maker(GRAPH), maker(GRAPH), np.random.default_rng(0)
    for time in range(1100):  # past a restart
        available = None if time < 1050 else [0, 2, 3]
        asked.policy(2, [1, 4])
        policy, losses = asked.policy(time % 3, available), generator.random((5, 3)) * np.linspace(0, 1, 5)[:, None]
        for learner in (asked, untroubled):
            decision = learner.choose(time % 3, available)
            assert np.array_equal(decision.probabilities, policy)
            learner.learn(decision, losses[decision.revealed])


@pytest.mark.parametrize(
    "name", [name for name in MAKERS if name not in ("uniform", "epoch-theory") and "uncorrected" not in name]
)
@pytest.mark.parametrize("extra", [0, 1])
def test_an_extra_decision_each_round_that_is_never_learned_leaves_regret_sublinear(name, extra):
    """Uniform play would err in half of the rounds."""
    means = np.array([[0.3, 0.7], [0.7, 0.3]])
    learner = make(name, Bernoulli(FeedbackGraph.bandit(2), means), 8000, 0)
    contexts, errors = np.random.default_rng(0).integers(2, size=4000).tolist(), []
    for context, losses in zip(contexts, np.random.default_rng(1).random((4000, 2, 2)) < means, strict=True):
        learner.choose(extra)
        decision = learner.choose(context)
        shown = losses[decision.revealed]
        learner.learn(decision, shown if learner.cross_learns else shown[:, context])
        errors.append(decision.arm != context)
    assert np.mean(errors[2000:]) < 0.05


def test_threads_lose_no_update_and_every_checkpoint_is_whole():
    learner, ones = cb.CrossLearningUCB(FeedbackGraph.complete(4), contexts=5000), np.ones((4, 5000))

    def work(_):
        for _ in range(100):
            learner.learn(learner.choose(0), ones)
        arrays = learner._dump()[1]
        assert (arrays["loss_sums"] == arrays["observations"][0]).all()

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(20)))
    assert (learner.state.sums.totals == 2000).all()


@pytest.mark.parametrize(
    ("maker", "cause"),
    [
        (lambda: cb.AdaptiveLearner(GRAPH), "either contexts"),
        (lambda: cb.AdaptiveLearner(GRAPH, contexts=2, features=2), "either contexts"),
        (lambda: cb.AdaptiveLearner(GRAPH, contexts=0), "contexts must be"),
        (lambda: cb.AdaptiveLearner(GRAPH, contexts=10**13), "GB of memory"),
        (lambda: cb.AdaptiveLearner(np.eye(2), contexts=1), "FeedbackGraph"),
        (lambda: cb.EpochLearner(FeedbackGraph([[1, 0], [0, 0]]), contexts=1), "not strongly observable"),
        (lambda: cb.AdaptiveLearner(FeedbackGraph([[1, 0], [0, 0]]), contexts=1), "nothing reveals these arms: 1"),
        (lambda: cb.EpochLearner(GRAPH, contexts=1).choose(0, graph=GRAPH), "one fixed graph"),
        (lambda: cb.EpochLearner(GRAPH, contexts=1, epoch_length=7), "must be even"),
        (lambda: cb.EpochLearner(GRAPH, contexts=1, learning_rate=-1), "learning_rate"),
        (lambda: cb.TsallisINF(GRAPH, contexts=1), "no self-loop"),
        (lambda: cb.EpochLearner(GRAPH, contexts=1, horizon=0), "horizon"),
        (lambda: cb.EpochLearner(GRAPH, contexts=1, tuning="fast"), "tuning"),
        (lambda: cb.PerContextLearner(GRAPH, features=2), "table of contexts"),
    ],
)
def test_bad_settings(maker, cause):
    with pytest.raises(InputError, match=cause):
        maker()
