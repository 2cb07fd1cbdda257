"""The steps of the paper's proof, and the arms without self-loops that its last step leaves out."""

import math

import numpy as np

from crossbandit.experiments.charts import Chart
from crossbandit.experiments.intervals import interval
from crossbandit.experiments.studies.lab import (
    CLIQUES,
    SQUARE_ROOT,
    Finding,
    Lab,
    Samples,
    Study,
    exact,
    exponent,
    judge,
    largest,
    series,
    share_of_uniform,
    unit,
)
from crossbandit.experiments.sweep import Result, sweep
from crossbandit.graphs.graph import FeedbackGraph
from crossbandit.learners.epoch import LIVE, EpochLearner, EpochState, Tuning, confidence, constants
from crossbandit.learners.tickets import Floats
from crossbandit.simulation import loop, scenarios

_TUNINGS: dict[Tuning, str] = {"practical": "epoch", "theory": "epoch-theory"}
_WATCHED = {  # the claim, what is measured, and the most that the claim allows
    "fallbacks": ("q seldom falls back to the snapshot", "Share of rounds that fell back", 0.01),
    "error": ("ŵ stays as close to w as the proof needs", "Largest |ŵ − w| ÷ its bound", 1.0),
    "sum": ("the graph sum keeps its bound", "Graph sum ÷ its bound", 1.0),
}


def graph_sum(graph: FeedbackGraph, play: Floats) -> tuple[float, float]:
    """Σ p(a) / p(N_in(a)), and the bound of Alon et al. (2015) that the proof ends with."""
    alpha = graph.independence_number
    return float(np.sum(play / (play @ graph.adjacency))), 4 * alpha * math.log(4 * graph.arms / (alpha * play.min()))


def loopless(lab: Lab) -> Study:
    bad, good = scenarios.trap(turns_bad=True), scenarios.trap(turns_bad=False)
    sums = {rest: graph_sum(bad.graph, np.array([1 - rest, *[rest / 3] * 3])) for rest in np.geomspace(1e-4, 0.5, 9)}
    horizons = [2**power for power in range(14, 19 if lab.quick else 21, 2)]
    learners = ["epoch", "known", "epoch-uncorrected", "known-uncorrected"]
    regrets = {
        name: lab.worst({horizon: ([world], horizon) for horizon in horizons}, learners)
        for name, world in (("turns bad", bad), ("stays good", good))
    }
    scaled = {
        name: {
            learner: {t: values / unit(bad.graph, t) for t, values in by_t.items()}
            for learner, by_t in runs.items()
            if learner != "uniform"
        }
        for name, runs in regrets.items()
    }
    worst_ratio = exact(max(total / bound for total, bound in sums.values()))
    findings = [judge("The proof's graph inequality holds without self-loops.", "sum ÷ bound", worst_ratio, most=1)]
    for learner, name in (("epoch", "Algorithm 2"), ("known", "Algorithm 1")):
        linear, rooted = (
            exponent(regrets["turns bad"][f"{learner}-uncorrected"]),
            exponent(regrets["stays good"][learner]),
        )
        worst = max(largest(runs[learner]) for runs in scaled.values())
        with_it, without = (share_of_uniform(regrets["stays good"], one) for one in (learner, f"{learner}-uncorrected"))
        findings += [
            judge(f"Without a correction, {name}'s regret is linear.", "exponent", linear, least=0.9).if_it_learns(
                without
            ),
            judge(f"Ours: with it, {name} escapes the trap.", "largest regret ÷ √(T ln K)", worst, most=3).if_it_learns(
                with_it
            ),
            judge(
                f"Ours: where the arm stays good, it costs {name} √T.", "exponent", rooted, *SQUARE_ROOT
            ).if_it_learns(with_it),
        ]
    both = {name: {rest: exact(pair[i]) for rest, pair in sums.items()} for i, name in enumerate(("sum", "bound"))}
    charts = [Chart("Probability of not playing the favourite", "Graph sum", both, "xy")]
    charts += [
        Chart(f"Rounds T; arm 0 {name}", "Regret ÷ √(T ln K)", series(runs), "x") for name, runs in scaled.items()
    ]
    setup = (
        "Four arms that each reveal all but themselves. Arm 0 has mean loss 0.1 and the rest 0.5; after 30% of the "
        "rounds it turns to 0.9, or stays. This tests our rule, which follows the abstract, and not the paper's text."
    )
    return Study("Arms without self-loops", setup, findings, charts)


def conditions(lab: Lab) -> Study:
    horizon = 2**15 if lab.quick else 2**18
    settings = [(tuning, horizon, seed) for tuning in _TUNINGS for seed in range(lab.seeds)]
    watched = sweep(_watch, settings, **lab.sweeping)
    regrets = lab.worst({horizon: ([scenarios.switching(CLIQUES, 16, 0.2)], horizon)}, list(_TUNINGS.values()))
    findings, charts = _lemma_10(horizon), []
    for quantity, (claim, label, most) in _WATCHED.items():
        curves: dict[str, Samples] = {}
        for index, tuning in enumerate(_TUNINGS):
            runs = watched[index * lab.seeds : (index + 1) * lab.seeds]
            values = np.array([run[quantity] for run in runs])
            curves[tuning] = dict(zip(runs[0]["rounds"].tolist(), values.T, strict=True))
            peak = interval(values.max(axis=1))
            finding = judge(f"With the {tuning} constants, {claim}.", f"{label}, at its peak", peak, most=most)
            # A policy that hardly moves meets these conditions without putting them to the test.
            findings.append(finding.if_it_learns(share_of_uniform(regrets, _TUNINGS[tuning]), "inconclusive"))
        charts.append(Chart("Round", label, series(curves)))
    setup = (
        f"Algorithm 2 on 32 arms in 4 cliques and 16 contexts, with a switch a third of the way through {horizon:,} "
        "rounds, looked at 32 times. The bound on ŵ is 2 max(√(wι/L), ι/L)."
    )
    return Study("The proof's own conditions", setup, findings, charts)


def _lemma_10(horizon: int) -> list[Finding]:
    length, gamma, repaired = constants(CLIQUES.arms, CLIQUES.independence_number, horizon, True)
    practical_length, _, practical = constants(CLIQUES.arms, CLIQUES.independence_number, horizon, False)
    printed = gamma / (2 * (2 * length * gamma + confidence(CLIQUES.arms, horizon)))
    products = {
        "The paper's": printed * length,
        "The repaired": repaired * length,
        "The practical": practical * practical_length,
    }
    return [
        judge(f"{whose} η meets Lemma 10.", "η ÷ (ln 2 / 5L)", exact(round(5 * product / math.log(2), 9)), most=1)
        for whose, product in products.items()
    ]


def _watch(setting: tuple[Tuning, int, int]) -> Result:
    tuning, horizon, seed = setting
    world = scenarios.switching(CLIQUES, 16, 0.2)
    learner = EpochLearner(CLIQUES, contexts=16, horizon=horizon, tuning=tuning, seed=seed)
    player = loop.Player(learner, world)
    clock, iota, rows = learner.state.clock[0], confidence(CLIQUES.arms, horizon), []
    for block in loop.blocks(world, horizon, seed, horizon // 32):
        player.play(block)
        rates = _mean_play(learner.state, clock.snapshot) @ CLIQUES.adjacency / 2
        allowed = 2 * np.maximum(np.sqrt(rates * iota / clock.epoch_length), iota / clock.epoch_length)
        total, bound = graph_sum(CLIQUES, _mean_play(learner.state, LIVE))
        if clock.epoch > 1:  # the first has no ŵ
            error = np.max(np.abs(learner.state.rates - rates) / allowed)
            rows.append((clock.rounds, clock.fallbacks / clock.rounds, error, total / bound))
    return dict(zip(("rounds", *_WATCHED), np.array(rows).T, strict=True))


def _mean_play(state: EpochState, copy: int) -> Floats:
    """A policy's probability of each arm, over uniform contexts."""
    scores = state.clock[0].learning_rate * (state.sums.totals[copy] + state.sums.offsets[copy][:, None])
    weights = np.exp(np.maximum(scores.min(axis=0) - scores, -300))
    mean: Floats = (weights / weights.sum(axis=0)).mean(axis=1)
    return mean
