from functools import partial

import numpy as np
import pandas as pd
import pytest

import crossbandit as cb
from crossbandit import InputError
from crossbandit.experiments.intervals import student_quantile
from crossbandit.simulation import scenarios

GRAPH = cb.FeedbackGraph.cliques(4, 2)
WORLD = scenarios.gaps(GRAPH, 3)


class FirstArm:
    def __init__(self, graph):
        self.graph = graph

    def choose(self, context, available=None):
        return cb.Decision(0, 1.0, self.graph.revealed(0))

    def learn(self, decision, losses):
        pass


def test_tables_are_tidy_and_agree():
    worlds = {"gaps": WORLD, "drift": scenarios.drifting(GRAPH, 3)}
    results = cb.simulate(worlds, ["uniform", FirstArm], horizon=200, seeds=[5, 6, 9])
    runs, summary, curves = map(pd.DataFrame, (results.runs, results.summary, results.curves))
    grouped = runs.groupby(["environment", "learner"], sort=False).regret
    assert summary.regret.tolist() == pytest.approx(grouped.mean().tolist())
    assert (summary.high - summary.regret).tolist() == pytest.approx((4.3027 * grouped.sem()).tolist(), rel=1e-4)
    assert curves[curves["round"] == 200].reset_index(drop=True).equals(summary)
    assert results.regret("FirstArm", "drift").mean == summary.regret[3]
    assert "drift, FirstArm" in repr(results)


def test_names_classes_threads_and_resuming_give_the_same_numbers(tmp_path):
    learners = {"name": "epoch-theory", "class": partial(cb.EpochLearner, tuning="theory")}
    ways = [{"threads": 1}, {"threads": 2, "resume": tmp_path}, {"resume": tmp_path}]
    curves = [c for way in ways for c in cb.simulate(WORLD, learners, horizon=300, seeds=3, **way).regrets.values()]
    assert all(np.array_equal(curves[0], other) for other in curves)
    assert len({row.tobytes() for row in curves[0]}) == 3
    kept = len(list(tmp_path.iterdir()))
    cb.simulate(scenarios.gaps(GRAPH, 3, gap=0.3), learners, horizon=300, seeds=3, resume=tmp_path)
    assert len(list(tmp_path.iterdir())) == 2 * kept


@pytest.mark.parametrize(("freedom", "quantile"), [(1, 12.706), (4, 2.776), (9, 2.262), (100, 1.984), (10**5, 1.960)])
def test_students_quantiles_match_the_tables(freedom, quantile):
    assert student_quantile(freedom) == pytest.approx(quantile, abs=1e-3)


@pytest.mark.parametrize(
    ("world", "options", "cause"),
    [
        (WORLD, {"learners": ["exp4"]}, "unknown learner 'exp4': choose from adaptive"),
        (WORLD, {"learners": [cb.UniformLearner(GRAPH, contexts=3)]}, "fresh learner"),
        (WORLD, {"learners": ["ucb", "ucb"]}, "same name"),
        (WORLD, {"seeds": [1, 1]}, "no seed twice"),
        (WORLD, {"seeds": 0}, "seeds"),
        (WORLD, {"horizon": 1e4}, "horizon"),
        ("gaps", {}, "must be an Environment"),
        (scenarios.trap(), {"learners": ["schneider-zimmert"]}, "no self-loop"),
        (scenarios.continuous(GRAPH), {"learners": ["known"]}, "cannot run known"),
        (scenarios.continuous(GRAPH), {"learners": [lambda graph, contexts: None]}, "has features"),
    ],
)
def test_impossible_requests(world, options, cause):
    with pytest.raises(InputError, match=cause):
        cb.simulate(world, **options)


def test_a_failure_does_not_wait_for_an_endless_run():
    def fails_on_seed_one(graph, contexts, seed):
        return cb.UniformLearner(graph, contexts=contexts - 3 * seed)

    with pytest.raises(InputError, match="contexts must be"):
        cb.simulate(WORLD, [fails_on_seed_one], horizon=10**13, seeds=2, threads=2)
