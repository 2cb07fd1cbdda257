"""`crossbandit graph`."""

import json
import math
from typing import Annotated

import typer

GRAPHS = (
    "bandit, complete, cliques, ordered-up, ordered-down, loopless, apple-tasting, revealing-action, random, "
    "or an edge-list file."
)
Arms = Annotated[int, typer.Option(help="Arms in a named graph.")]
Groups = Annotated[int, typer.Option(help="Cliques in the graph 'cliques'.")]
Density = Annotated[float, typer.Option(help="Probability of each edge in the graph 'random'.")]
SelfLoops = Annotated[bool, typer.Option("--self-loops", help="Let every arm reveal itself.")]
Undirected = Annotated[bool, typer.Option("--undirected", help="Let every edge go both ways.")]


def graph(
    source: Annotated[str, typer.Argument(metavar="GRAPH", help=GRAPHS)],
    arms: Arms = 32,
    groups: Groups = 4,
    density: Density = 0.2,
    self_loops: SelfLoops = False,
    undirected: Undirected = False,
    horizon: Annotated[int, typer.Option(min=1, max=2**53, help="Rounds for which to work out the regret.")] = 100_000,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Describe a feedback graph, and the regret to expect on it."""
    from crossbandit.simulation.graph_sources import find_graph

    found, names = find_graph(source, arms, groups, density, self_loops=self_loops, undirected=undirected)
    lower, alpha = found.independence_bounds
    scale = math.sqrt(alpha * horizon * math.log(found.arms))
    edges = int(found.adjacency.sum())
    loopless, poor = ([names[arm] for arm in some] for some in (found.loopless_arms, found.poorly_observed_arms))
    if as_json:
        facts = {
            "arms": found.arms,
            "edges": edges,
            "observability": found.observability,
            "independence_number": alpha,
            "independence_is_exact": found.independence_is_exact,
            "loopless_arms": loopless,
            "poorly_observed_arms": poor,
            "regret_scale": None if poor else scale,
        }
        print(json.dumps(facts))
        return

    print(f"Arms: {found.arms:,}\nEdges: {edges:,}\nObservability: {found.observability}")
    print("Independence number:", alpha if lower == alpha else f"at most {alpha} (a bound; it is at least {lower})")
    print("Arms without a self-loop:", _some(loopless))
    if poor:
        print(f"Arms with neither a self-loop nor an edge from every other arm: {_some(poor)}")
        if found.observability == "weak":
            print("Regret: grows as T^(2/3) at best. Use the adaptive or the regression learner, not the paper's.")
        else:
            print("Regret: grows as T, because nothing reveals some arm. The learners refuse this graph.")
        print("If each arm does reveal its own loss, add --self-loops.")
    else:
        print(f"Regret after {horizon:,} rounds: of the order of sqrt(alpha T ln K) = {scale:,.0f}, for any contexts")
        print(f"With bandit feedback it would be {scale * math.sqrt(found.arms / alpha):,.0f}")


def _some(names: list[str]) -> str:
    return ", ".join(names[:10]) + (f" and {len(names) - 10:,} more" if len(names) > 10 else "") or "none"
