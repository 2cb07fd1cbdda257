"""How regret grows with T, α, K and M.

An exponent is fitted to the worst case over gaps. With one gap that shrinks as √(α/T), even uniform play would show ½.
"""

from collections.abc import Callable

from crossbandit.experiments.charts import Chart
from crossbandit.experiments.intervals import interval
from crossbandit.experiments.studies.lab import (
    CLIQUES,
    SQUARE_ROOT,
    Lab,
    Study,
    exponent,
    judge,
    largest,
    series,
    unit,
)
from crossbandit.graphs.graph import FeedbackGraph
from crossbandit.simulation import Environment, scenarios

GAPS = (0.4, 0.2, 0.1, 0.05, 0.025, 0.0125)
_WORST = "Regret, worst case over gaps"
_OVER_GAPS = "Each point is the worst mean regret over the gaps 0.4, 0.2, … 0.0125."


def _over_gaps(
    graph: FeedbackGraph, width: int = 16, scenario: Callable[..., Environment] = scenarios.gaps
) -> list[Environment]:
    return [scenario(graph, width, gap) for gap in GAPS]


def _horizons(lab: Lab) -> list[int]:
    return [2**power for power in (range(12, 17, 2) if lab.quick else range(12, 19))]


def horizon(lab: Lab) -> Study:
    regrets = lab.worst(
        {rounds: (_over_gaps(CLIQUES), rounds) for rounds in _horizons(lab)}, ["epoch", "adaptive", "uniform"]
    )
    scaled = {rounds: values / unit(CLIQUES, rounds) for rounds, values in regrets["adaptive"].items()}
    shares = {rounds: values / regrets["epoch"][rounds] for rounds, values in regrets["adaptive"].items()}
    findings = [
        judge("Algorithm 2's regret grows as √T.", "exponent", exponent(regrets["epoch"]), *SQUARE_ROOT),
        judge("Ours: so does the adaptive learner's.", "exponent", exponent(regrets["adaptive"]), *SQUARE_ROOT),
        judge(
            "Ours: it stays well within the bound's scale.", "largest regret ÷ √(αT ln K)", largest(scaled), most=0.7
        ),
        judge("Ours: it is at most half of Algorithm 2's.", "largest ratio", largest(shares), most=0.5),
    ]
    setup = f"32 arms in 4 cliques, 16 contexts. {_OVER_GAPS}"
    return Study("Regret against T", setup, findings, [Chart("Rounds T", _WORST, series(regrets), "xy")])


def alpha(lab: Lab) -> Study:
    rounds, alphas = (2**15, (1, 4, 32)) if lab.quick else (2**16, (1, 2, 4, 8, 16, 32))
    cases = {groups: (_over_gaps(FeedbackGraph.cliques(32, groups)), rounds) for groups in alphas}
    regrets = lab.worst(cases, ["epoch", "adaptive", "uniform"])
    findings = [judge("Algorithm 2's regret grows as √α.", "exponent", exponent(regrets["epoch"]), *SQUARE_ROOT)]
    setup = f"32 arms in α cliques, 16 contexts, {rounds:,} rounds. {_OVER_GAPS}"
    return Study("Regret against α", setup, findings, [Chart("Independence number α", _WORST, series(regrets), "xy")])


def arms(lab: Lab) -> Study:
    rounds, sizes = (2**14, (8, 32, 128)) if lab.quick else (2**16, (8, 16, 32, 64, 128, 256))
    families: dict[str, Callable[[int], FeedbackGraph]] = {
        "4 cliques": lambda size: FeedbackGraph.cliques(size, 4),
        "an ordered graph": FeedbackGraph.ordered_up,
    }
    findings, charts = [], []
    for name, family in families.items():
        cases = {size: (_over_gaps(family(size)), rounds) for size in sizes}
        regrets = lab.worst(cases, ["epoch", "schneider-zimmert"])
        claim = f"At fixed α, K matters only through logarithms: on {name}."
        findings.append(judge(claim, "exponent", exponent(regrets["epoch"]), most=0.3))
        charts.append(Chart(f"Arms K, in {name}", _WORST, series(regrets), "xy"))
    setup = (
        f"16 contexts, {rounds:,} rounds. An ordered graph has α = 1 though it has no cycle but its loops, which is "
        f"where adversarial contexts would be harder than i.i.d. ones. {_OVER_GAPS}"
    )
    return Study("Regret against K", setup, findings, charts)


def contexts(lab: Lab) -> Study:
    rounds, sizes = (2**13, (1, 16, 256, 10_000)) if lab.quick else (2**16, (1, 4, 16, 64, 256, 1024, 4096, 10_000))
    cases = {size: ([scenarios.gaps(CLIQUES, size, 0.2)], rounds) for size in sizes}
    tables = lab.worst(cases, ["epoch", "adaptive", "per-context"])
    ranked = sorted((tables["epoch"][size] for size in sizes if size >= 16), key=lambda regrets: regrets.mean())
    blends = _over_gaps(CLIQUES, 2, scenarios.continuous)
    endless = lab.worst({length: (blends, length) for length in _horizons(lab)}, ["epoch", "adaptive", "uniform"])
    findings = [
        judge(
            "Algorithm 2's regret does not depend on M.",
            "largest ÷ smallest, for M from 16 to 10,000",
            interval(ranked[-1] / ranked[0]),
            most=1.2,
        ),
        judge("It grows as √T for continuous contexts too.", "exponent", exponent(endless["epoch"]), *SQUARE_ROOT),
    ]
    setup = (
        f"32 arms in 4 cliques. Tables have a gap of 0.2 and {rounds:,} rounds. "
        "Continuous contexts are blends of two, so that none comes twice, with the worst case over gaps."
    )
    charts = [
        Chart("Contexts M", "Regret", series(tables), "xy"),
        Chart("Rounds T, with continuous contexts", _WORST, series(endless), "xy"),
    ]
    return Study("Regret against M", setup, findings, charts)
