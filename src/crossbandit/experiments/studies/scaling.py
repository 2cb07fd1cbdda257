"""How regret grows with T, α, K and M.

An exponent is fitted to the worst case over gaps. With one gap that shrinks as √(α/T), even uniform play would show ½.
"""

from collections.abc import Callable, Mapping

from crossbandit.experiments.charts import Chart
from crossbandit.experiments.intervals import interval
from crossbandit.experiments.studies.lab import (
    CLIQUES,
    GAPS,
    OVER_GAPS,
    SQUARE_ROOT,
    WORST,
    Finding,
    Lab,
    Samples,
    Study,
    exponent,
    judge,
    largest,
    series,
    share_of_uniform,
    unit,
)
from crossbandit.graphs.graph import FeedbackGraph
from crossbandit.simulation import Environment, scenarios


def over_gaps(
    graph: FeedbackGraph, width: int = 16, scenario: Callable[..., Environment] = scenarios.gaps
) -> list[Environment]:
    return [scenario(graph, width, gap) for gap in GAPS]


def _horizons(lab: Lab) -> list[int]:
    return [2**power for power in (range(12, 17, 2) if lab.quick else range(12, 19))]


def _growth(regrets: Mapping[str, Samples], variable: str, units: Mapping[float, float]) -> list[Finding]:
    """The same four claims for T and for α, each over the whole range."""
    scaled = {x: values / units[x] for x, values in regrets["adaptive"].items()}
    shares = {x: values / regrets["epoch"][x].mean() for x, values in regrets["adaptive"].items()}
    papers = judge(f"Algorithm 2's regret grows as √{variable}.", "exponent", exponent(regrets["epoch"]), *SQUARE_ROOT)
    ours = [
        judge(
            f"Ours: the adaptive learner's grows as √{variable}.",
            "exponent",
            exponent(regrets["adaptive"]),
            *SQUARE_ROOT,
        ),
        judge(
            f"Ours: it is well within the bound's scale at every {variable}.",
            "largest regret ÷ √(αT ln K)",
            largest(scaled),
            most=0.7,
        ),
        judge(
            f"Ours: it is at most half of Algorithm 2's at every {variable}.",
            "largest ratio",
            largest(shares),
            most=0.5,
        ),
    ]
    adaptive = share_of_uniform(regrets, "adaptive")
    return [papers.if_it_learns(share_of_uniform(regrets, "epoch")), *(one.if_it_learns(adaptive) for one in ours)]


def horizon(lab: Lab) -> Study:
    regrets = lab.worst({rounds: (over_gaps(CLIQUES), rounds) for rounds in _horizons(lab)}, ["epoch", "adaptive"])
    findings = _growth(regrets, "T", {rounds: unit(CLIQUES, rounds) for rounds in _horizons(lab)})
    setup = f"32 arms in 4 cliques, 16 contexts. {OVER_GAPS}"
    return Study("Regret against T", setup, findings, [Chart("Rounds T", WORST, series(regrets), "xy")])


def alpha(lab: Lab) -> Study:
    rounds, alphas = (2**14, (1, 4, 32)) if lab.quick else (2**16, (1, 2, 4, 8, 16, 32))
    graphs = {groups: FeedbackGraph.cliques(32, groups) for groups in alphas}
    regrets = lab.worst({groups: (over_gaps(graph), rounds) for groups, graph in graphs.items()}, ["epoch", "adaptive"])
    findings = _growth(regrets, "α", {groups: unit(graph, rounds) for groups, graph in graphs.items()})
    setup = f"32 arms in α cliques, 16 contexts, {rounds:,} rounds. {OVER_GAPS}"
    return Study("Regret against α", setup, findings, [Chart("Independence number α", WORST, series(regrets), "xy")])


def arms(lab: Lab) -> Study:
    rounds, sizes = (2**14, (8, 32, 128)) if lab.quick else (2**16, (8, 16, 32, 64, 128, 256))
    families: dict[str, Callable[[int], FeedbackGraph]] = {
        "4 cliques": lambda size: FeedbackGraph.cliques(size, 4),
        "an ordered graph": FeedbackGraph.ordered_up,
    }
    findings, charts = [], []
    for name, family in families.items():
        cases = {size: (over_gaps(family(size)), rounds) for size in sizes}
        regrets = lab.worst(cases, ["epoch", "schneider-zimmert"])
        claim = f"At fixed α, K matters only through logarithms: on {name}."
        finding = judge(claim, "exponent", exponent(regrets["epoch"]), most=0.3)
        findings.append(finding.if_it_learns(share_of_uniform(regrets, "epoch")))
        charts.append(Chart(f"Arms K, in {name}", WORST, series(regrets), "xy"))
    setup = (
        f"16 contexts, {rounds:,} rounds. An ordered graph has α = 1 though it has no cycle but its loops, which is "
        f"where adversarial contexts would be harder than i.i.d. ones. {OVER_GAPS}"
    )
    return Study("Regret against K", setup, findings, charts)


def contexts(lab: Lab) -> Study:
    rounds, sizes = (2**13, (1, 16, 256, 10_000)) if lab.quick else (2**16, (1, 4, 16, 64, 256, 1024, 4096, 10_000))
    cases = {size: ([scenarios.gaps(CLIQUES, size, 0.2)], rounds) for size in sizes}
    tables = lab.worst(cases, ["epoch", "adaptive", "per-context"])
    ranked = sorted((tables["epoch"][size] for size in sizes if size >= 16), key=lambda regrets: regrets.mean())
    blends = over_gaps(CLIQUES, 2, scenarios.continuous)
    endless = lab.worst({length: (blends, length) for length in _horizons(lab)}, ["epoch", "adaptive"])
    findings = [
        judge(
            "Algorithm 2's regret does not depend on M.",
            "largest ÷ smallest, for M from 16 to 10,000",
            interval(ranked[-1] / ranked[0]),
            most=1.2,
        ).if_it_learns(share_of_uniform(tables, "epoch")),
        judge(
            "It grows as √T for continuous contexts too.", "exponent", exponent(endless["epoch"]), *SQUARE_ROOT
        ).if_it_learns(share_of_uniform(endless, "epoch")),
    ]
    setup = (
        f"32 arms in 4 cliques. Tables have a gap of 0.2 and {rounds:,} rounds. "
        "Continuous contexts are blends of two, so that none comes twice, with the worst case over gaps."
    )
    charts = [
        Chart("Contexts M", "Regret", series(tables), "xy"),
        Chart("Rounds T, with continuous contexts", WORST, series(endless), "xy"),
    ]
    return Study("Regret against M", setup, findings, charts)
