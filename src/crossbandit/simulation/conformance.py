"""Checks for the faults that bandit libraries are known to have. They run on any learner that `simulate` can run.

>>> list(faults("uniform"))
['learns_an_easy_problem', 'learns_with_sleeping_arms', 'learns_from_late_outcomes', 'learns_despite_gaps']
"""

import copy
import gc
import math
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from crossbandit.graphs.graph import FeedbackGraph
from crossbandit.learners.tickets import Floats
from crossbandit.simulation.environment import Environment
from crossbandit.simulation.makers import Maker, make, maker_of

ROUNDS = 4000
_GRAPH = FeedbackGraph.cliques(4, 2)
_LOSSES = np.array([[0.9, 0.9], [0.1, 0.9], [0.9, 0.9], [0.8, 0.1]])
_BEST = (1, 3)

CHECKS: dict[str, Callable[[Maker], None]] = {}


class Fault(AssertionError):
    """A learner broke a rule."""


def faults(learner: str | Maker) -> dict[str, str]:
    """Run every check, and return what went wrong by the check's name: empty if nothing did.

    Args:
        learner: A learner's name, its class, or a function that makes it, as `simulate` takes them.
    """
    maker, found = maker_of(learner), {}
    for name, check in CHECKS.items():
        try:
            check(maker)
        except Exception as error:
            found[name] = str(error) if isinstance(error, Fault) else f"raised {error!r}"
    return found


def _check(function: Callable[[Maker], None]) -> Callable[[Maker], None]:
    CHECKS[function.__name__] = function
    return function


def _require(holds: Any, fault: str) -> None:
    if not holds:
        raise Fault(fault)


def _fresh(maker: Maker, seed: int = 0, graph: FeedbackGraph = _GRAPH, contexts: int = 2, horizon: int = ROUNDS) -> Any:
    world = Environment(graph, contexts=contexts, context_probabilities=np.full(contexts, 1 / contexts))
    return make(maker, world, horizon, seed)


class _Played(NamedTuple):
    decision: Any
    context: int


def _choose(learner: Any, context: int, **options: Any) -> _Played:
    return _Played(learner.choose(context, **options), context)


def _shown(learner: Any, played: _Played, losses: Floats) -> Floats:
    """Each revealed arm's loss in every context, or only in the one played if the learner does not cross-learn."""
    rows: Floats = losses[played.decision.revealed]
    return rows if getattr(learner, "cross_learns", True) else rows[:, played.context]


def _learn(learner: Any, played: _Played, losses: Floats = _LOSSES) -> None:
    learner.learn(played.decision, _shown(learner, played, losses))


def _trace(learner: Any, rounds: int) -> list[tuple[int, float]]:
    """Play with immediate feedback, and return each arm with its probability."""
    trace = []
    for time in range(rounds):
        played = _choose(learner, time % 2)
        _learn(learner, played)
        trace.append((played.decision.arm, played.decision.probability))
    return trace


def _require_learned(learner: Any) -> None:
    share = np.mean([arm == _BEST[time % 2] for time, (arm, _) in enumerate(_trace(learner, 100))])
    _require(share > 0.8, f"it played the obviously best arm in only {share:.0%} of rounds")


@_check
def decisions_stay_valid(maker: Maker) -> None:
    learner, generator = _fresh(maker), np.random.default_rng(0)
    for time in range(ROUNDS):
        available = (generator.random(4) < 0.7) | (np.arange(4) == time % 4)
        decision = learner.choose(time % 2, available=available)
        _require(available[decision.arm], "it played an arm that was not available")
        _require(0 < decision.probability <= 1 + 1e-9, f"it gave the probability {decision.probability}")
        _require(_GRAPH.adjacency[decision.arm, decision.revealed].all(), "it asked for an arm that was not revealed")
        extreme = _LOSSES.round() if time < ROUNDS * 0.75 else 1 - _LOSSES.round()
        _learn(learner, _Played(decision, time % 2), extreme)


@_check
def handles_one_of_everything(maker: Maker) -> None:
    learner = _fresh(maker, graph=FeedbackGraph.bandit(1), contexts=1, horizon=1)
    decision = learner.choose(0)
    _learn(learner, _Played(decision, 0), np.ones((1, 1)))
    _require(decision.arm == 0 and math.isclose(decision.probability, 1), "its only arm did not have probability 1")
    decision = _fresh(maker).choose(0, available=np.arange(4) == 2)
    _require(decision.arm == 2 and math.isclose(decision.probability, 1), "the one available arm was not certain")


@_check
def learns_an_easy_problem(maker: Maker) -> None:
    learner = _fresh(maker)
    _trace(learner, ROUNDS - 100)
    _require_learned(learner)


@_check
def learns_with_sleeping_arms(maker: Maker) -> None:
    """A bad arm that is seldom awake must not look good for having lost in few rounds."""
    learner, generator = _fresh(maker, horizon=3 * ROUNDS), np.random.default_rng(0)
    for time in range(3 * ROUNDS - 100):
        _learn(learner, _choose(learner, time % 2, available=generator.random(4) < [0.2, 1, 0.2, 0.5]))
    _require_learned(learner)


@_check
def learns_from_late_outcomes(maker: Maker) -> None:
    learner, generator = _fresh(maker), np.random.default_rng(0)
    pending = [_choose(learner, 0) for _ in range(20)]
    for time in range(ROUNDS - 120):
        pending.append(_choose(learner, time % 2))
        _learn(learner, pending.pop(generator.integers(len(pending))))
    _require_learned(learner)


@_check
def learns_despite_gaps(maker: Maker) -> None:
    """Decisions whose outcomes never come must not distort what is learned from the others."""
    learner = _fresh(maker, horizon=2 * ROUNDS)
    for time in range(ROUNDS - 100):
        learner.choose(0)
        _learn(learner, _choose(learner, time % 2))
    _require_learned(learner)


@_check
def order_and_threads_change_nothing(maker: Maker) -> None:
    """Outcomes must be weighted as at decision time, and a `thread_safe` learner must lose none to threads."""
    orderly, shuffled = _fresh(maker), _fresh(maker)
    losses = np.random.default_rng(0).random((110, 4, 2))  # no arm is better, since a sure learner shows no difference
    for table in losses[100:]:
        for learner in (orderly, shuffled):
            _learn(learner, _choose(learner, 0), table)
    in_order, backwards = ([_choose(one, time % 2) for time in range(100)] for one in (orderly, shuffled))
    for played, table in zip(in_order, losses, strict=False):
        _learn(orderly, played, table)
    with ThreadPoolExecutor(4 if getattr(shuffled, "thread_safe", False) else 1) as threads:
        list(threads.map(partial(_learn, shuffled), backwards[::-1], losses[99::-1]))
    _require(np.allclose(_trace(orderly, 100), _trace(shuffled, 100)), "the order of outcomes changed what it learned")


@_check
def the_seed_fixes_everything(maker: Maker) -> None:
    first, again, other = (_trace(_fresh(maker, seed), 200) for seed in (1, 1, 2))
    _require(first == again, "one seed gave two different runs")
    _require(first != other or all(probability == 1 for _, probability in first), "two seeds gave the same run")


@_check
def a_copy_carries_on_the_same(maker: Maker) -> None:
    for rounds in (0, 1, 77, 78, 301):
        learner = _fresh(maker)
        _trace(learner, rounds)
        twin = copy.deepcopy(learner)
        _require(_trace(learner, 100) == _trace(twin, 100), f"a copy made after {rounds} rounds decided otherwise")


@_check
def memory_is_bounded(maker: Maker) -> None:
    """Whether outcomes come or not."""
    learner, was_tracing = _fresh(maker, horizon=3 * ROUNDS), tracemalloc.is_tracing()
    _trace(learner, 100)
    tracemalloc.start()
    try:
        before = tracemalloc.get_traced_memory()[0]
        for _ in range(ROUNDS):
            learner.choose(0)
            _learn(learner, _choose(learner, 1))
        gc.collect()
        grown = tracemalloc.get_traced_memory()[0] - before
    finally:
        if not was_tracing:
            tracemalloc.stop()
    _require(grown < 6 * ROUNDS, f"it grew by {grown:,} bytes in {2 * ROUNDS:,} decisions")


@_check
def bad_input_is_refused_and_changes_nothing(maker: Maker) -> None:
    learner, untroubled = _fresh(maker), _fresh(maker)
    old = _choose(learner, 0)
    _learn(learner, old)
    _learn(untroubled, _choose(untroubled, 0))
    played, foreign = _choose(learner, 1), _choose(_fresh(maker), 1)
    decision, good = played.decision, _shown(learner, played, _LOSSES)
    calls = {
        "a context out of range": partial(learner.choose, 2),
        "a negative context": partial(learner.choose, -1),
        "a round with no available arm": partial(learner.choose, 0, available=np.zeros(4, bool)),
        "a loss above 1": partial(learner.learn, decision, good + 1),
        "a negative loss": partial(learner.learn, decision, good - 1),
        "a NaN loss": partial(learner.learn, decision, good * np.nan),
        "losses of the wrong shape": partial(learner.learn, decision, np.append(good, good, axis=-1)),
        "a decision for the second time": partial(_learn, learner, old),
        "another learner's decision": partial(_learn, learner, foreign),
    }
    for what, call in calls.items():
        try:
            call()
        except (ValueError, IndexError):
            continue
        raise Fault(f"it accepted {what}")
    _learn(learner, played)
    _learn(untroubled, _choose(untroubled, 1))
    _require(_trace(learner, 200) == _trace(untroubled, 200), "a refused call changed its later decisions")
