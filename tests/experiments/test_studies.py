import math

import numpy as np
import pytest

from crossbandit import FeedbackGraph
from crossbandit.experiments import Results
from crossbandit.experiments.studies import STUDIES, Lab
from crossbandit.experiments.studies.lab import exponent
from crossbandit.experiments.studies.proof import graph_sum


class Brief(Lab):
    seeds = 2

    def worst(self, cases, learners):
        """Every other gap."""
        return super().worst({x: (worlds[::2], horizon) for x, (worlds, horizon) in cases.items()}, learners)


@pytest.mark.parametrize("name", [name for name in STUDIES if name not in ("conditions", "tuning")])
def test_only_the_graph_inequality_is_contradicted(name):
    study = STUDIES[name](Brief(quick=True))
    contradicted = [finding.claim for finding in study.findings if finding.verdict == "contradicted"]
    assert contradicted == (["The proof's graph inequality holds without self-loops."] if name == "loopless" else [])
    assert np.isfinite(
        [point for chart in study.charts for line in chart.series.values() for point in line.values()]
    ).all()


@pytest.mark.parametrize("name", STUDIES)
def test_every_verdict_on_a_learner_fails_for_one_that_does_not_learn(name):
    class Idle(Brief):
        """Uniform play stands in for every learner. Its regret is linear, so a short run is scaled up."""

        def simulate(self, worlds, learners, horizon):
            short = super().simulate(worlds, ["uniform"], 256)
            regrets = {
                (world, one): short.regrets[world, "uniform"] * horizon / 256 for world in worlds for one in learners
            }
            return Results(short.seeds, short.rounds * horizon // 256, regrets)

    supported = [
        finding.claim for finding in STUDIES[name](Idle(quick=True)).findings if finding.verdict == "supported"
    ]
    assert supported == (["The repaired η meets Lemma 10."] if name == "conditions" else [])  # which is arithmetic


def test_exponent():
    fitted = exponent({x: np.array([3 * x**0.4, 7 * x**0.6]) for x in (10, 100, 10_000)})
    assert fitted == pytest.approx((0.5, 0.5 - 1.2706, 0.5 + 1.2706), abs=1e-3)


def test_graph_sum():
    assert graph_sum(FeedbackGraph.cliques(4, 2), np.array([0.1, 0.2, 0.3, 0.4])) == pytest.approx(
        (2, 8 * math.log(80))
    )
    assert graph_sum(FeedbackGraph.loopless(2), np.array([0.99, 0.01]))[0] == pytest.approx(99 + 1 / 99)
