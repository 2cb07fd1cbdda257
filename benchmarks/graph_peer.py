"""Regret and time beside Vowpal Wabbit's `--graph_feedback`, on an instance small enough for it.

python benchmarks/graph_peer.py    (needs the `peers` extra; takes several minutes)
"""

import time
from functools import partial

import numpy as np
import vowpalwabbit

import crossbandit as cb
from crossbandit.cli.console import print_table
from crossbandit.simulation import scenarios

HORIZON, SEEDS = 400, 5


class VowpalWabbit:
    """It learns from all that our cross-learning learners do: each revealed arm's loss, in each context."""

    def __init__(self, graph: cb.FeedbackGraph, contexts: int, seed: int, options: str) -> None:
        self.graph, self.generator = graph, np.random.default_rng(seed)
        self.model = vowpalwabbit.Workspace(f"--cb_explore_adf --graph_feedback -q UA --quiet {options}")
        # In its triplets the row is the arm revealed, and the column the arm played.
        self.edges = " ".join(f"{seen},{played},{edge:d}" for (played, seen), edge in np.ndenumerate(graph.adjacency))

    def choose(self, context: int, available: None = None) -> cb.Decision:
        probabilities = np.clip(self.model.predict(self._example(context, {})), 0, None)
        arm = int(self.generator.choice(len(probabilities), p=probabilities / probabilities.sum()))
        return cb.Decision(arm, probabilities[arm], self.graph.revealed(arm))

    def learn(self, decision: cb.Decision, losses: np.ndarray) -> None:
        for context, column in enumerate(losses.T):
            labels = {
                arm: f"{arm}:{loss}:{decision.probability}" for arm, loss in zip(decision.revealed, column, strict=True)
            }
            self.model.learn(self._example(context, labels))

    def _example(self, context: int, labels: dict[int, str]) -> list[str]:
        arms = [f"{labels.get(arm, '')} |A a{arm}" for arm in range(self.graph.arms)]
        return [f"shared graph {self.edges} |U c{context}", *arms]


def through_python(maker: type) -> type:
    """The learner called one decision at a time, as the peer is, and not by the compiled loop."""
    return type(maker.__name__, (maker,), {"choose": lambda self, *given, **named: maker.choose(self, *given, **named)})


def main() -> None:
    world = scenarios.gaps(cb.FeedbackGraph.cliques(5, 2), contexts=2, gap=0.3)
    ours = [cb.AdaptiveLearner, cb.CrossLearningUCB, cb.RegressionLearner, cb.EpochLearner, cb.UniformLearner]
    learners = {maker.__name__: through_python(maker) for maker in ours}
    cb.simulate(world, learners, horizon=10, seeds=1)  # compiles
    for options in ("", "--gamma_scale 10", "--gamma_scale 100"):
        learners[f"Vowpal Wabbit {options}"] = partial(VowpalWabbit, options=options)
    rows = []
    for name, maker in learners.items():
        start = time.process_time()
        results = cb.simulate(world, {name: maker}, horizon=HORIZON, seeds=SEEDS, threads=1)
        seconds = (time.process_time() - start) / (HORIZON * SEEDS)
        rows.append([name, f"{results.regret(name):.1f}", f"{seconds * 1e6:,.0f}"])
    print_table(["learner", f"regret after {HORIZON} rounds", "µs a round, with the simulator"], rows)


if __name__ == "__main__":
    main()
