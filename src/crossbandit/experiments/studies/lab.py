"""What the studies share: where they run, what they return, and how a verdict is reached."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from crossbandit.experiments.charts import Chart, Series
from crossbandit.experiments.comparison import Results, simulate
from crossbandit.experiments.intervals import Interval, interval
from crossbandit.experiments.sweep import Progress
from crossbandit.graphs.graph import FeedbackGraph
from crossbandit.learners.tickets import Floats
from crossbandit.simulation.environment import Environment

Samples = dict[float, Floats]  # by x, a value for each seed
Verdict = Literal["supported", "contradicted", "inconclusive"]

CLIQUES = FeedbackGraph.cliques(32, 4)
SQUARE_ROOT = (0.4, 0.65)  # exponents that pass for ½, given the bound's logarithms
LEARNS = 0.5  # the largest share of uniform play's regret that counts as learning
GAPS = tuple(0.4 / 2**halvings for halvings in range(8))  # the last is below √(ln K / T) at every horizon here
OVER_GAPS = "Each point is the worst mean regret over the gaps 0.4, 0.2, … 0.003."
WORST = "Regret, worst case over gaps"


class Finding(NamedTuple):
    claim: str
    verdict: Verdict
    evidence: str

    def if_it_learns(self, share: float, otherwise: Verdict = "contradicted") -> "Finding":
        """Uniform play has no dependence on K or M either, so a claim stands only for a learner that beats it."""
        evidence = f"{self.evidence}. Regret ÷ uniform play's: {share:.2g}; needs at most {LEARNS:g}"
        return Finding(self.claim, self.verdict if share <= LEARNS else otherwise, evidence)


class Study(NamedTuple):
    title: str
    setup: str
    findings: list[Finding]
    charts: list[Chart]


@dataclass(frozen=True)
class Lab:
    quick: bool
    scheduler: str | None = None
    resume: Path | None = None
    progress: Progress | None = None

    @property
    def seeds(self) -> int:
        return 5 if self.quick else 10

    @property
    def sweeping(self) -> dict[str, Any]:
        return {"scheduler": self.scheduler, "resume": self.resume, "progress": self.progress}

    def simulate(self, worlds: Mapping[str, Environment], learners: Sequence[str], horizon: int) -> Results:
        return simulate(worlds, learners, horizon=horizon, seeds=self.seeds, **self.sweeping)

    def worst(
        self, cases: Mapping[int, tuple[Sequence[Environment], int]], learners: Sequence[str]
    ) -> dict[str, Samples]:
        """For each x's (environments, horizon): each learner's final regrets on the one where its mean is highest.

        Uniform play is always among them.
        """
        learners = [*learners, "uniform"]
        found: dict[str, Samples] = {learner: {} for learner in learners}
        for x, (worlds, horizon) in cases.items():
            results = self.simulate({str(index): world for index, world in enumerate(worlds)}, learners, horizon)
            for learner in learners:
                finals = [results.regrets[str(index), learner][:, -1] for index in range(len(worlds))]
                found[learner][x] = max(finals, key=lambda regrets: regrets.mean())
        return found


def judge(claim: str, measure: str, measured: Interval, least: float = -math.inf, most: float = math.inf) -> Finding:
    """Supported if the whole interval lies in [least, most], contradicted if none of it does.

    >>> [judge("", "", Interval(2, 1, 3), most=most).verdict for most in (0.9, 2.5, 3)]
    ['contradicted', 'inconclusive', 'supported']
    """
    needs = (
        f"at most {most:g}" if least < -1e300 else f"{least:g} to {most:g}" if most < 1e300 else f"at least {least:g}"
    )
    evidence = f"{measure}: {measured:.3g}; needs {needs}"
    if least <= measured.low and measured.high <= most:
        return Finding(claim, "supported", evidence)
    return Finding(claim, "contradicted" if measured.high < least or measured.low > most else "inconclusive", evidence)


def share_of_uniform(regrets: Mapping[str, Samples], learner: str) -> float:
    """The learner's mean regret over uniform play's, at the x where that is highest."""
    return max(float(values.mean() / regrets["uniform"][x].mean()) for x, values in regrets[learner].items())


def exact(value: float) -> Interval:
    return Interval(value, value, value)


def exponent(samples: Samples) -> Interval:
    """The slope of log regret against log x, fitted for each seed."""
    return interval(np.polyfit(np.log(list(samples)), np.log(np.maximum(list(samples.values()), 1.0)), 1)[0])


def largest(samples: Samples) -> Interval:
    """The interval at the x whose mean is highest."""
    return max(map(interval, samples.values()))


def series(samples: Mapping[str, Samples]) -> dict[str, Series]:
    return {name: {x: interval(values) for x, values in by_x.items()} for name, by_x in samples.items()}


def unit(graph: FeedbackGraph, horizon: float) -> float:
    """√(αT ln K), the scale of the paper's bound."""
    return math.sqrt(graph.independence_number * horizon * math.log(graph.arms))
