import math

import numpy as np
import pytest

from crossbandit import FeedbackGraph
from crossbandit.experiments.studies import STUDIES, Lab
from crossbandit.experiments.studies.lab import exponent
from crossbandit.experiments.studies.proof import graph_sum


class Brief(Lab):
    seeds = 2


@pytest.mark.parametrize("name", [name for name in STUDIES if name not in ("conditions", "tuning")])
def test_only_the_graph_inequality_is_contradicted(name):
    study = STUDIES[name](Brief(quick=True))
    contradicted = [finding.claim for finding in study.findings if finding.verdict == "contradicted"]
    assert contradicted == (["The proof's graph inequality holds without self-loops."] if name == "loopless" else [])
    assert np.isfinite(
        [point for chart in study.charts for line in chart.series.values() for point in line.values()]
    ).all()


def test_a_learner_that_learns_nothing_does_not_pass_for_a_square_root():
    class Idle(Brief):
        def worst(self, cases, learners):
            return dict.fromkeys(learners, super().worst(cases, ["uniform"])["uniform"])

    assert {finding.verdict for finding in STUDIES["horizon"](Idle(quick=True)).findings} == {"contradicted"}


def test_exponent():
    fitted = exponent({x: np.array([3 * x**0.4, 7 * x**0.6]) for x in (10, 100, 10_000)})
    assert fitted == pytest.approx((0.5, 0.5 - 1.2706, 0.5 + 1.2706), abs=1e-3)


def test_graph_sum():
    assert graph_sum(FeedbackGraph.cliques(4, 2), np.array([0.1, 0.2, 0.3, 0.4])) == pytest.approx(
        (2, 8 * math.log(80))
    )
    assert graph_sum(FeedbackGraph.loopless(2), np.array([0.99, 0.01]))[0] == pytest.approx(99 + 1 / 99)
