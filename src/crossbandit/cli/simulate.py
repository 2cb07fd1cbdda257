"""`crossbandit simulate`."""

import inspect
import json
import math
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from crossbandit.cli.console import print_table, progress
from crossbandit.cli.graph import GRAPHS, Arms, Density, Groups, SelfLoops, Undirected
from crossbandit.errors import InputError
from crossbandit.files import check_outputs

if TYPE_CHECKING:
    from crossbandit.graphs import FeedbackGraph
    from crossbandit.simulation import Environment

Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster, not on local cores.")]
_ENVIRONMENTS = (
    "gaps, switching, drifting, skewed, sleeping, continuous, changing, auction, trap, mixed, "
    "or a .npz file of your own arrays."
)
_LEARNERS = (
    "Repeatable: adaptive, regression, epoch, epoch-theory, epoch-uncorrected, known, known-uncorrected, "
    "schneider-zimmert, per-context, per-context-bandit, exp3g, tsallis-inf, elimination, ucb, uniform.  "
    "[default: adaptive, uniform, and epoch where it can run]"
)


def simulate(
    environment: Annotated[str, typer.Argument(help=_ENVIRONMENTS)] = "gaps",
    learner: Annotated[list[str] | None, typer.Option(help=_LEARNERS)] = None,
    graph: Annotated[str, typer.Option(help=f"{GRAPHS} The environments trap and mixed have their own.")] = "cliques",
    arms: Arms = 32,
    groups: Groups = 4,
    density: Density = 0.2,
    self_loops: SelfLoops = False,
    undirected: Undirected = False,
    contexts: Annotated[int | None, typer.Option(help="Contexts in the table.  [default: 16]")] = None,
    features: Annotated[int | None, typer.Option(help="Features, for 'continuous'.  [default: 4]")] = None,
    gap: Annotated[float | None, typer.Option(help="The best arm's lead in mean loss.  [default: 0.2]")] = None,
    instance: Annotated[int | None, typer.Option(help="The seed of the instance itself.  [default: 0]")] = None,
    delay: Annotated[int, typer.Option(help="Rounds by which each outcome is late.")] = 0,
    horizon: Annotated[int | None, typer.Option(help="Rounds in a run.  [default: 10000, or all of a file]")] = None,
    seeds: Annotated[int, typer.Option(help="Runs of each learner.")] = 10,
    out: Annotated[Path | None, typer.Option(help="Write the regret curves as a table (.csv, .parquet, ...).")] = None,
    plot: Annotated[Path | None, typer.Option(help="Draw the regret curves (.png, .svg or .pdf).")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    scheduler: Scheduler = None,
    resume: Annotated[Path | None, typer.Option(help="Keep finished runs in this folder, and reuse them.")] = None,
) -> None:
    """Compare learners' regret on a simulated environment."""
    from crossbandit import experiments
    from crossbandit.simulation import Recorded
    from crossbandit.simulation.graph_sources import find_graph

    feedback, _ = find_graph(graph, arms, groups, density, self_loops=self_loops, undirected=undirected)
    world = _environment(environment, feedback, contexts=contexts, features=features, gap=gap, seed=instance)
    if horizon is None:
        horizon = len(world.losses) if isinstance(world, Recorded) else 10_000

    check_outputs([out, plot], [environment, graph])
    # The outputs are opened first, so that an unknown format does not waste a long run.
    with ExitStack() as stack:
        if out:
            from crossbandit.tables import writing

            writer = stack.enter_context(writing(out))
        if plot:
            from crossbandit.reports import regret

            picture = stack.enter_context(regret.picture_file(plot))
        results = experiments.simulate(
            {environment: world.delayed(delay)},
            learner or None,
            horizon=horizon,
            seeds=seeds,
            scheduler=scheduler,
            resume=resume,
            progress=stack.enter_context(progress("Simulating")),
        )
        if out:
            writer.write(experiments.columns(results.curves))
        if plot:
            regret.plot(results).savefig(picture)
    _print(results.summary, as_json)


def _environment(name: str, graph: "FeedbackGraph", **options: Any) -> "Environment":
    from crossbandit.simulation.scenarios import SCENARIOS, recorded

    if name not in SCENARIOS and not Path(name).is_file():
        raise InputError(f"unknown environment {name!r}: choose from {_ENVIRONMENTS}")
    scenario: Any = SCENARIOS.get(name, recorded)
    takes = inspect.signature(scenario).parameters
    given = {option: value for option, value in options.items() if value is not None}
    for option in given.keys() - takes:
        raise InputError(f"--{'instance' if option == 'seed' else option} does not apply to {name}")
    given |= {key: value for key, value in (("graph", graph), ("path", name)) if key in takes}
    world: Environment = scenario(**given)
    return world


def _print(summary: list[dict[str, Any]], as_json: bool) -> None:
    rows = [row | {"low": None, "high": None} if math.isnan(row["low"]) else row for row in summary]
    if as_json:
        print(json.dumps(rows))
        return
    spans = ["" if row["low"] is None else f"{row['low']:,.1f} to {row['high']:,.1f}" for row in rows]
    print_table(
        ["learner", f"regret after {rows[0]['round']:,} rounds", "95% interval"],
        [[str(row["learner"]), f"{row['regret']:,.1f}", span] for row, span in zip(rows, spans, strict=True)],
    )
