"""Learners side by side."""

import numpy as np

from crossbandit.experiments.charts import Chart
from crossbandit.experiments.intervals import interval
from crossbandit.experiments.studies.lab import CLIQUES, LEARNS, Lab, Samples, Study, exact, judge, series, unit
from crossbandit.simulation import scenarios


def together(lab: Lab) -> Study:
    horizon = 2**16
    rivals = {
        "per-context": "the graph alone",
        "schneider-zimmert": "cross-learning alone",
        "per-context-bandit": "neither",
    }
    learners = ["epoch", "adaptive", "uniform", *rivals, "ucb", "elimination", "exp3g", "tsallis-inf"]
    results = lab.simulate({"gaps": scenarios.gaps(CLIQUES, 64, 0.2)}, learners, horizon)
    final = {learner: results.regrets["gaps", learner][:, -1] for learner in learners}
    findings = [
        judge(
            f"The graph and cross-learning together beat {what} ({rival}).",
            "its regret ÷ Algorithm 2's",
            interval(final[rival] / final["epoch"]),
            least=1,
        )
        for rival, what in rivals.items()
    ]
    scaled = interval(final["epoch"] / unit(CLIQUES, horizon))
    findings.append(judge("Algorithm 2's regret is of the size of its bound.", "regret ÷ √(αT ln K)", scaled, most=1.5))
    findings = [finding.if_it_learns(final["epoch"].mean() / final["uniform"].mean()) for finding in findings]
    setup = f"32 arms in 4 cliques, 64 contexts, {horizon:,} rounds. In each context one arm is better by 0.2."
    return Study(
        "Graph feedback and cross-learning together", setup, findings, [results.chart()._replace(logarithmic="xy")]
    )


def tuning(lab: Lab) -> Study:
    horizons = [2**power for power in range(12, 19 if lab.quick else 23, 2)]
    world = scenarios.gaps(CLIQUES, 16, 0.2)
    regrets = lab.worst({horizon: ([world], horizon) for horizon in horizons}, ["epoch", "epoch-theory"])
    findings = [
        judge(
            f"With the {name} constants, Algorithm 2 learns within {horizons[-1]:,} rounds.",
            "regret ÷ uniform play's",
            interval(regrets[learner][horizons[-1]] / regrets["uniform"][horizons[-1]]),
            most=LEARNS,
        )
        for learner, name in (("epoch-theory", "theory"), ("epoch", "practical"))
    ]
    setup = (
        "32 arms in 4 cliques, 16 contexts, a gap of 0.2. The paper's bound is asymptotic, so a slow start does not "
        "refute it. The other studies use the practical constants, which are ours and lie outside the proof."
    )
    return Study(
        "Theory against practical constants", setup, findings, [Chart("Rounds T", "Regret", series(regrets), "xy")]
    )


def stress(lab: Lab) -> Study:
    # Instances below 2,000 were used while the adaptive learner was designed.
    worlds = {str(seed): scenarios.mixed(seed) for seed in range(2000, 2060 if lab.quick else 2400)}
    horizon, learners = 2**13 if lab.quick else 2**15, ["epoch", "adaptive"]
    results = lab.simulate(worlds, [*learners, "uniform"], horizon)
    scaled = {
        learner: np.array(
            [results.regrets[name, learner][:, -1] / unit(worlds[name].graph, horizon) for name in worlds]
        )
        for learner in [*learners, "uniform"]
    }
    positive = {learner: np.maximum(runs.mean(axis=1), 0).sum() for learner, runs in scaled.items()}
    shares = {learner: positive[learner] / positive["uniform"] for learner in learners}
    del scaled["uniform"]
    epoch, adaptive = (scaled[learner].mean(axis=1) for learner in learners)
    excess = adaptive - np.maximum(epoch, 0)
    findings = [
        judge(
            "Ours: on no instance is the adaptive learner far behind both Algorithm 2 and the best policy.",
            "largest excess ÷ √(αT ln K)",
            interval(scaled["adaptive"][excess.argmax()] - max(epoch[excess.argmax()], 0)),
            most=1,
        ).if_it_learns(shares["adaptive"]),
        *(
            judge(
                f"No instance breaks {name}.", "largest mean regret ÷ √(αT ln K)", exact(means.max()), most=5
            ).if_it_learns(shares[learner])
            for name, learner, means in (
                ("Algorithm 2", "epoch", epoch),
                ("the adaptive learner", "adaptive", adaptive),
            )
        ),
    ]
    ranked: dict[str, Samples] = {
        learner: dict(enumerate(runs[np.argsort(-runs.mean(axis=1))[: len(runs) // 2]], start=1))
        for learner, runs in scaled.items()
    }
    setup = (
        f"{len(worlds)} random instances of {horizon:,} rounds: graphs with and without loops, skewed contexts, "
        "sleeping arms and switching losses. Regret is negative where following a switch beats every fixed policy."
    )
    chart = Chart(
        "Each learner's worse half of the instances, from its worst", "Regret ÷ √(αT ln K)", series(ranked), "x"
    )
    return Study("Random instances", setup, findings, [chart])
