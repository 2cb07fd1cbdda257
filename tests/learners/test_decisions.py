"""Decisions that leave the process, and learners in hosts that fork and interrupt."""

import _thread
import copy
import json
import os
import pickle
import threading
from types import SimpleNamespace

import numpy as np
import pytest

import crossbandit as cb
from crossbandit import FeedbackGraph, InputError
from crossbandit.learners import decisions
from crossbandit.simulation import scenarios
from crossbandit.simulation.makers import make

GRAPH = FeedbackGraph.cliques(4, 2)
WORLD = scenarios.gaps(GRAPH, 2)
ROUTES = [
    lambda decision: pickle.loads(pickle.dumps(decision)),
    lambda decision: cb.Decision.from_json(decision.to_json()),
    lambda decision: cb.Decision.from_json(json.loads(decision.to_json())),
]


def learn(learner, decision):
    losses = WORLD.means[0, decision.revealed]
    learner.learn(decision, losses if learner.cross_learns else losses[:, 0])


@pytest.mark.parametrize("name", ["adaptive", "regression", "epoch", "known", "exp3g", "ucb"])
def test_a_late_outcome_survives_a_queue_and_a_restart_and_counts_once(name, tmp_path):
    learner = make(name, WORLD, 200, 0)
    for _ in range(50):
        learn(learner, early := learner.choose(0))
    pending = [learner.choose(0) for _ in range(30)]
    sent = [ROUTES[index % 3](decision) for index, decision in enumerate(pending)]
    learner.save(tmp_path / "learner.npz")
    restored = cb.load(tmp_path / "learner.npz")
    before = restored.policy(0), restored._dump()[1]
    for original, received in zip(pending, sent, strict=True):
        assert repr(received) == repr(original)
        learn(learner, original)
        learn(restored, received)
    assert np.array_equal(restored.policy(0), learner.policy(0))
    assert any(not np.array_equal(before[1][name], array) for name, array in restored.state.saved().items())
    for again in (early, pending[0], sent[0], ROUTES[1](sent[1])):
        with pytest.raises(InputError, match="already been learned"):
            learn(restored, again)
    with pytest.raises(InputError, match="another learner"):
        learn(make(name, WORLD, 200, 0), sent[0])


def test_decisions_made_after_the_last_checkpoint_are_learned_beside_the_new_ones():
    crashed = cb.AdaptiveLearner(GRAPH, contexts=2)
    restored = copy.deepcopy(crashed)
    for decision in [one.choose(0) for one in (crashed, restored) for _ in range(10)]:
        learn(restored, decision)
    assert restored.state.clock[0].outcomes == 20


def test_the_record_of_learned_decisions_is_bounded(monkeypatch):
    monkeypatch.setattr(decisions, "MAX_PAGES", 2)
    learner = cb.UniformLearner(FeedbackGraph.bandit(1), contexts=1)
    oldest = learner.choose(0)
    for _ in range(3 * 2**decisions.PAGE_BITS):
        learner.learn(learner.choose(0), np.zeros((1, 1)))
    learner.learn(oldest, [[0]])
    assert len(learner._learned) == 2


def test_a_damaged_decision_is_refused():
    learner = cb.AdaptiveLearner(GRAPH, contexts=2)
    fields = json.loads(learner.choose(0).to_json())
    token = fields["token"]
    changes = [{"arm": 3 - fields["arm"]}, {"revealed": fields["revealed"][::-1]}, {"token": None}, {"token": "é"}]
    changes += [{"token": token[:cut]} for cut in (0, 8, 100)] + [{"token": token[:60] + "_" + token[61:]}]
    for text in ["", "[]", "{}", b"\xff", None, *(fields | change for change in changes)]:
        with pytest.raises(InputError, match="damaged"):
            cb.Decision.from_json(text)
    with pytest.raises(InputError, match="not what choose returned"):
        learn(learner, cb.Decision.from_json(cb.Decision(0, 1.0, [0, 1]).to_json()))


@pytest.mark.parametrize(("place", "value"), [(0, 4), (0, -1), (2, 9), (13, 2), (13, -1), (6, np.nan), (None, 0)])
def test_a_ticket_with_a_valid_checksum_cannot_send_compiled_code_out_of_bounds(place, value):
    learner = cb.AdaptiveLearner(GRAPH, contexts=2)
    decision = learner.choose(0)
    if place is None:
        decision._ticket = decision._ticket[:-1]
    else:
        decision._ticket[place] = value
    with pytest.raises(InputError, match="damaged"):
        learn(learner, ROUTES[1](decision))


def with_own_regressor():
    regressor = SimpleNamespace(partial_fit=lambda features, losses: None, predict=lambda features: [0.5])
    return cb.RegressionLearner(GRAPH, contexts=2, regressor=regressor)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("maker", [lambda: cb.AdaptiveLearner(GRAPH, contexts=2), with_own_regressor])
def test_children_forked_under_load_do_not_hang_and_issue_their_own_decisions(maker):
    learner, stop, received = maker(), threading.Event(), []
    learn(learner, learner.choose(0))

    def load():
        while not stop.is_set():
            learn(learner, learner.choose(0))

    (thread := threading.Thread(target=load)).start()
    try:
        for _ in range(5):
            reading, writing = os.pipe()
            if not (child := os.fork()):
                try:
                    os.write(writing, learner.choose(0).to_json().encode())
                finally:
                    os._exit(0)
            os.close(writing)
            with os.fdopen(reading) as pipe:
                received.append(cb.Decision.from_json(pipe.read()))
            os.waitpid(child, 0)
    finally:
        stop.set()
        thread.join()
    for decision in received:
        learn(learner, decision)


def test_ctrl_c_leaves_a_learner_whole_and_unlocked():
    counted, locked = cb.CrossLearningUCB(FeedbackGraph.complete(4), contexts=2), with_own_regressor()

    def rounds():
        counted.learn(counted.choose(0), np.ones((4, 2)))
        learn(locked, locked.choose(0))

    def until_interrupted():
        threading.Timer(0.0002, _thread.interrupt_main).start()
        while True:
            rounds()

    if threading.current_thread() is not threading.main_thread():
        pytest.skip("only the main thread can be interrupted")
    rounds()
    for _ in range(30):
        with pytest.raises((KeyboardInterrupt, RuntimeError)):  # the second, if it lands inside `Timer.start`
            until_interrupted()
    (other := threading.Thread(target=rounds, daemon=True)).start()
    other.join(30)
    assert not other.is_alive()
    arrays = counted._dump()[1]
    assert (arrays["loss_sums"] == np.unpackbits(arrays["learned_ids"][:, 8:]).sum()).all()
