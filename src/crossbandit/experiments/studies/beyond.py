"""Graphs that the paper does not cover: weakly observable ones, and ones that change from round to round."""

import math

import numpy as np

from crossbandit.experiments.charts import Chart
from crossbandit.experiments.studies.lab import (
    GAPS,
    OVER_GAPS,
    SQUARE_ROOT,
    WORST,
    Lab,
    Study,
    exponent,
    judge,
    largest,
    series,
    share_of_uniform,
)
from crossbandit.graphs.graph import FeedbackGraph
from crossbandit.simulation import Bernoulli, scenarios

_OURS = ("adaptive", "regression")
_CONTEXTS = 4
_ARMS = 32


def weak(lab: Lab) -> Study:
    graph, worlds = FeedbackGraph.revealing_action(5), []
    for gap in GAPS:
        means = np.full((graph.arms, _CONTEXTS), 0.5)
        means[0] = 1.0
        means[1:] -= gap * np.eye(_CONTEXTS)
        worlds.append(Bernoulli(graph, means))
    horizons = [2**power for power in (range(11, 16, 2) if lab.quick else range(11, 20, 2))]
    regrets = lab.worst({rounds: (worlds, rounds) for rounds in horizons}, [*_OURS, "exp3g"])
    findings = [
        judge(
            f"Beyond the paper: on a weakly observable graph, the {learner} learner's regret grows as about T^(2/3).",
            "exponent",
            exponent(regrets[learner]),
            most=0.75,
        ).if_it_learns(share_of_uniform(regrets, learner))
        for learner in _OURS
    ]
    setup = (
        f"Five arms and {_CONTEXTS} contexts. Arm 0 reveals every arm and always loses 1; the others reveal nothing. "
        f"No learner can do better than T^(2/3) here (Alon et al. 2015). {OVER_GAPS}"
    )
    chart = Chart("Rounds T", WORST, series(regrets), "xy")
    return Study("Beyond the paper: weakly observable graphs", setup, findings, [chart])


def changing(lab: Lab) -> Study:
    rounds, sizes = (2**13, (1, 4, 16)) if lab.quick else (2**15, (1, 2, 4, 8, 16))
    cases = {}
    for size in sizes:
        families = [FeedbackGraph.cliques(_ARMS, groups) for groups in (size, 2 * size)]
        graphs = np.concatenate([scenarios.changing(family).graphs for family in families])
        worlds = [
            Bernoulli(families[0], scenarios.gaps(families[0], _CONTEXTS, gap).means, graphs=graphs) for gap in GAPS
        ]
        cases[3 * size * rounds // 2] = (worlds, rounds)
    regrets = lab.worst(cases, _OURS)
    findings = []
    for learner in _OURS:
        scaled = {total: values / math.sqrt(total * math.log(_ARMS)) for total, values in regrets[learner].items()}
        claim = f"Beyond the paper: on changing graphs, the {learner} learner's regret"
        findings += [
            finding.if_it_learns(share_of_uniform(regrets, learner))
            for finding in (
                judge(f"{claim} grows as √(Σαₜ).", "exponent", exponent(regrets[learner]), *SQUARE_ROOT),
                judge(f"{claim} is of that size.", "largest regret ÷ √(Σαₜ ln K)", largest(scaled), most=1.5),
            )
        ]
    setup = (
        f"{_ARMS} arms, {_CONTEXTS} contexts and {rounds:,} rounds. Each round draws one of 32 graphs, which split the "
        f"arms at random into n or 2n cliques, for n from 1 to 16. {OVER_GAPS}"
    )
    chart = Chart("Sum of the rounds' independence numbers", WORST, series(regrets), "xy")
    return Study("Beyond the paper: a graph for each round", setup, findings, [chart])
