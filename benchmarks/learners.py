"""The general learners' speed through each interface, beside a peer or a floor. `speed.py` runs it."""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import vowpalwabbit
from river import bandit

import crossbandit as cb
from crossbandit.simulation import loop, scenarios

Row = tuple[str, float, str, float]
Graph = cb.FeedbackGraph

RIVER = "river's EpsilonGreedy, pull and update"
VOWPAL = "Vowpal Wabbit's SquareCB, predict and learn"
LEARNERS = {
    "AdaptiveLearner": cb.AdaptiveLearner,
    "EpochLearner": partial(cb.EpochLearner, horizon=10**6),
    "CrossLearningUCB": cb.CrossLearningUCB,
}


def rows(quick: bool) -> Iterator[Row]:
    """(what was timed, our seconds, the peer or floor, its seconds)"""
    yield from python_rounds(quick)
    yield from regression(quick)
    yield from round_graphs_and_tokens()
    yield from tables(quick)
    yield from compiled_loop(quick)
    yield from checkpoints(quick)
    yield from command_line(quick)


def timed(
    *calls: Callable[[], object], repeat: int = 25, clock: Callable[[], float] = time.process_time
) -> list[float]:
    """Each call's median time. They take turns, so that a busy machine slows them alike."""
    timers = [timeit.Timer(call, timer=clock) for call in calls]
    numbers = [int(0.004 / max(min(timer.repeat(2, 1)), 1e-6)) + 1 for timer in timers]
    times = [[timer.timeit(n) / n for timer, n in zip(timers, numbers, strict=True)] for _ in range(repeat)]
    return np.median(times, axis=0).tolist()


def our_round(learner: cb.AdaptiveLearner, context: object, width: int, scale: float) -> Callable[[], None]:
    losses = np.random.default_rng(0).random((learner.graph.arms, width)) * scale
    losses = losses if learner.cross_learns else losses[:, 0].copy()
    by_arm = [losses[: len(learner.graph.revealed(arm))] for arm in range(learner.graph.arms)]

    def play() -> None:
        decision = learner.choose(context)
        learner.learn(decision, by_arm[decision.arm])

    for _ in range(1000):  # past EpochLearner's first epoch, in which it learns nothing
        play()
    return play


def river_round(arms: int) -> Callable[[], None]:
    policy, names, rewards = bandit.EpsilonGreedy(0.1, seed=0), list(range(arms)), np.linspace(0, 1, arms).tolist()

    def play() -> None:
        arm = policy.pull(names)
        policy.update(arm, rewards[arm])

    return play


def graphs(arms: int) -> dict[str, cb.FeedbackGraph]:
    return {
        "cliques": Graph.cliques(arms, min(arms, 4)),
        "ordered": Graph.ordered_up(arms),
        "dense": Graph.random(arms, 0.5),
    }


def python_rounds(quick: bool) -> Iterator[Row]:
    context = np.array([1, 0.4])
    everyone = LEARNERS | {
        maker.__name__: maker for maker in (cb.RegressionLearner, cb.ArmElimination, cb.UniformLearner)
    }
    everyone["KnownDistributionLearner, 2 contexts"] = lambda graph, features: cb.KnownDistributionLearner(
        graph, context_probabilities=[0.5, 0.5], features=[context, [1, 0.9]], horizon=10**6
    )
    for arms in (16, 1024) if quick else (2, 16, 128, 1024):
        for (shape, graph), (name, maker) in itertools.product(graphs(arms).items(), everyone.items()):
            if name in ("AdaptiveLearner", "EpochLearner", "RegressionLearner") or (arms, shape) == (16, "cliques"):
                ours, peer = timed(our_round(maker(graph, features=2), context, 2, 0.5), river_round(arms))
                yield f"{name}: choose and learn, {arms:,} arms, {shape}, 2 features", ours, RIVER, peer
    for maker in (cb.PerContextLearner, cb.Exp3G, cb.TsallisINF):
        ours, peer = timed(our_round(maker(Graph.cliques(16, 4), contexts=2), 0, 2, 1), river_round(16))
        yield f"{maker.__name__}: choose and learn, 16 arms, cliques, 2 contexts", ours, RIVER, peer


def regression(quick: bool) -> Iterator[Row]:
    for arms, width in itertools.product((2, 10), (11, 100) if quick else (1, 11, 100, 160, 1000, 10_000)):
        contexts = np.random.default_rng(0).normal(size=(64, width))
        learner, rows = cb.RegressionLearner(Graph.bandit(arms), features=width), itertools.cycle(contexts)
        ours, peer = timed(partial(_regression_round, learner, rows, np.array([0.3])), vowpal_round(arms, contexts))
        yield f"RegressionLearner: a bandit round, {arms} arms, {width:,} features", ours, VOWPAL, peer


def _regression_round(learner: cb.RegressionLearner, rows: Iterator[np.ndarray], loss: np.ndarray) -> None:
    learner.learn(learner.choose(next(rows)), loss)


def vowpal_round(arms: int, contexts: np.ndarray) -> Callable[[], None]:
    model = vowpalwabbit.Workspace("--cb_explore_adf --squarecb -q UA --quiet")
    lines = itertools.cycle(["shared |U " + " ".join(f"{i}:{x:.5g}" for i, x in enumerate(row)) for row in contexts])
    actions = [f"|A a{arm}" for arm in range(arms)]

    def play() -> None:
        shared = next(lines)
        model.predict([shared, *actions])
        model.learn([shared, f"0:0.3:0.5 {actions[0]}", *actions[1:]])

    return play


def round_graphs_and_tokens() -> Iterator[Row]:
    for arms, maker in itertools.product((16, 128), (cb.AdaptiveLearner, cb.RegressionLearner)):
        graph = Graph.random(arms, 0.2)
        learner = maker(graph, contexts=2)
        ours, floor = timed(partial(learner.choose, 0, graph=graph), partial(maker(graph, contexts=2).choose, 0))
        yield f"{maker.__name__}: choose with graph=, {arms} arms", ours, "the same on its own graph", floor
    decision = cb.AdaptiveLearner(Graph.cliques(16, 4), contexts=2).choose(0)
    ours, floor = timed(
        lambda: cb.Decision.from_json(decision.to_json()),
        lambda: json.loads(json.dumps(decision.probabilities.tolist())),
    )
    yield "A decision of 16 arms to JSON and back", ours, "the same for its probabilities alone", floor


def tables(quick: bool) -> Iterator[Row]:
    graph = Graph.cliques(32, 4)
    for contexts in (1000, 100_000) if quick else (1, 1000, 10_000, 100_000):
        block, cliques = np.random.default_rng(0).random((8, contexts)), itertools.cycle(np.ones((4, 8, contexts)))
        add = partial(_add_to_next, cliques, block)
        for name, maker in (LEARNERS | {"PerContextLearner": cb.PerContextLearner}).items():
            learner, tiny = maker(graph, contexts=contexts), maker(graph, contexts=1)
            whole, choice, floor = timed(our_round(learner, 0, contexts, 1), partial(learner.choose, 0), add)
            yield f"{name}: learn, {contexts:,} contexts", whole - choice, "NumPy adding the block in place", floor
            if contexts == 100_000:
                ours, floor = timed(scattered_choices(learner, contexts), scattered_choices(tiny, 1))
                yield f"{name}: choose, {contexts:,} contexts", ours, "the same with 1 context", floor


def _add_to_next(cliques: Iterator[np.ndarray], block: np.ndarray) -> None:
    sums = next(cliques)
    sums += block


def scattered_choices(learner: cb.AdaptiveLearner, contexts: int) -> Callable[[], object]:
    indices = itertools.cycle(np.random.default_rng(0).integers(contexts, size=100_000).tolist())
    return lambda: learner.choose(next(indices))


def compiled_loop(quick: bool) -> Iterator[Row]:
    for arms in (32,) if quick else (2, 32, 1024):
        rounds = 2**22 // max(arms, 32)
        for (shape, graph), (name, maker) in itertools.product(graphs(arms).items(), LEARNERS.items()):
            run = partial(_run, maker, scenarios.continuous(graph, features=2), rounds)
            ours, peer = timed(run, river_round(arms), repeat=3)
            yield f"{name}: a compiled round, {arms:,} arms, {shape}, 2 features", ours / rounds, RIVER, peer
    world = scenarios.continuous(Graph.cliques(32, 4), features=2)
    sweeps = [partial(cb.simulate, world, ["epoch"], horizon=2**18, seeds=8, threads=threads) for threads in (2, 1)]
    two, one = timed(*sweeps, repeat=3, clock=time.perf_counter)
    yield "simulate: 8 seeds of 262,144 rounds on two threads", two, "one thread", one


def _run(maker: Callable[..., object], world: scenarios.Bernoulli, rounds: int) -> None:
    loop.run(maker(world.graph, features=2), world, rounds)


def checkpoints(quick: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        saved, plain = Path(folder, "learner.npz"), Path(folder, "plain")
        for contexts in (100_000,) if quick else (1000, 100_000):
            learner = cb.AdaptiveLearner(Graph.cliques(32, 4), contexts=contexts)
            learner.save(saved)
            ours, floor = timed(
                partial(learner.save, saved),
                partial(write, plain, saved.read_bytes()),
                repeat=5,
                clock=time.perf_counter,
            )
            yield f"AdaptiveLearner: save, {contexts:,} contexts", ours, "writing and syncing the bytes", floor
            ours, floor = timed(partial(cb.load, saved), plain.read_bytes, repeat=5)
            yield f"AdaptiveLearner: load, {contexts:,} contexts", ours, "reading the bytes", floor


def write(path: Path, data: bytes) -> None:
    with path.open("wb") as file:
        file.write(data)
        os.fsync(file.fileno())


def command_line(quick: bool) -> Iterator[Row]:
    def python(*arguments: str) -> Callable[[], object]:
        return partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)

    for command in ("graph random --arms 1024 --density 0.5", "simulate")[quick:]:
        ours, floor = timed(
            python("-m", "crossbandit", *command.split()),
            python("-c", "import numba"),
            repeat=2,
            clock=time.perf_counter,
        )
        yield f"crossbandit {command}", ours, "importing Numba", floor
