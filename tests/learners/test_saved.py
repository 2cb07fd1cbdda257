"""Learners' checkpoints of every format keep opening.

Running this file writes those of the installed version's format, with the decisions that each went on to make.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import crossbandit as cb
from crossbandit.checkpoint import FORMAT_VERSION

SAVED = Path(__file__).parents[1] / "saved"
FIRST = ["AdaptiveLearner", "CrossLearningUCB", "EpochLearner", "KnownDistributionLearner", "PerContextLearner"]
NAMES = {1: [*FIRST, "UniformLearner"]}
NAMES[2] = [*NAMES[1], "ArmElimination", "Exp3G", "RegressionLearner", "TsallisINF"]
NAMES[3] = NAMES[2]
MEANS = np.array([[0.3, 0.6], [0.5, 0.5], [0.6, 0.3]])


def play(learner, rounds, means=MEANS):
    generator, trace = np.random.default_rng(0), []
    for _ in range(rounds):
        context, losses = generator.integers(2), generator.random((3, 2)) < means
        decision = learner.choose(context)
        shown = losses[decision.revealed]
        learner.learn(decision, shown if getattr(learner, "cross_learns", True) else shown[:, context])
        trace.append([decision.arm, round(decision.probability, 9)])
    return trace


def saved(version, name):
    folder = SAVED / str(version) / "learners"
    return cb.load(folder / f"{name}.npz"), json.loads((folder / "continuations.json").read_text())[name]


@pytest.mark.parametrize(
    ("version", "name"),
    [(version, name) for version in NAMES for name in NAMES[version] if (version, name) != (1, "AdaptiveLearner")],
)
def test_a_saved_learner_carries_on_as_the_version_that_saved_it_did(version, name):
    learner, continuation = saved(version, name)
    assert np.allclose(play(learner, len(continuation)), continuation, atol=1e-7)


@pytest.mark.parametrize("name", FIRST)
def test_a_learner_saved_with_full_feedback_knows_the_best_arms(name):
    learner = cb.load(SAVED / "1" / f"{name}.npz")
    assert min(learner.policy(0)[0], learner.policy(1)[2]) > 0.9


def test_the_first_adaptive_learner_keeps_what_it_knew_and_goes_on_learning(tmp_path):
    learner, _ = saved(1, "AdaptiveLearner")
    decision = saved(1, "AdaptiveLearner")[0].choose(0)
    assert min(learner.policy(0)[0], learner.policy(1)[2]) > 0.8
    learner.learn(decision, MEANS[decision.revealed])
    play(learner, 3000, MEANS[::-1])
    learner.save(tmp_path / "again.npz")
    again = cb.load(tmp_path / "again.npz")
    assert min(again.policy(0)[2], again.policy(1)[0]) > 0.8


@pytest.mark.parametrize("name", ["AdaptiveLearner", "RegressionLearner", "Exp3G", "EpochLearner"])
def test_saved_hyperparameters_outlast_a_change_of_defaults(name, tmp_path):
    learner, twin = (saved(FORMAT_VERSION, name)[0] for _ in range(2))
    field = {"RegressionLearner": "linear_range", "EpochLearner": "corrects"}.get(name, "learning_rate")
    settings, arrays = learner._dump()
    settings["hyperparameters"][field] = False if field == "corrects" else 0.01
    type(learner)._restore(settings, arrays).save(tmp_path / "retuned.npz")
    assert play(cb.load(tmp_path / "retuned.npz"), 200) != play(twin, 200)


if __name__ == "__main__":
    folder, continuations = SAVED / str(FORMAT_VERSION) / "learners", {}
    folder.mkdir(parents=True, exist_ok=True)
    for name in NAMES[FORMAT_VERSION]:
        contexts = {"context_probabilities": [0.5, 0.5]} if name.startswith("Known") else {"contexts": 2}
        graph = cb.FeedbackGraph(
            [[1, 1, 0], [1, 1, 0], [1, 0, 1]] if name == "TsallisINF" else [[0, 1, 0], [1, 1, 0], [1, 0, 1]]
        )
        learner = getattr(cb, name)(graph, seed=3, **contexts)
        play(learner, 951)  # within an epoch and a pair, and shortly before the first restart
        learner.save(path := folder / f"{name}.npz")
        np.savez_compressed(path, **dict(np.load(path)))
        continuations[name] = play(learner, 100)
    (folder / "continuations.json").write_text(json.dumps(continuations, separators=(",", ":")) + "\n")
