"""`simulate`: learners against environments over seeds."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbandit import draws
from crossbandit.checks import whole_number
from crossbandit.errors import InputError
from crossbandit.experiments.charts import Chart
from crossbandit.experiments.intervals import Interval, interval
from crossbandit.experiments.sweep import Progress, Result, stop_if_abandoned, sweep
from crossbandit.files import PathLike
from crossbandit.simulation import loop
from crossbandit.simulation.environment import Environment
from crossbandit.simulation.makers import Maker, make

Row = dict[str, Any]
DEFAULT_LEARNERS = ("adaptive", "epoch", "uniform")
MAX_SEEDS = 100_000


class Run(NamedTuple):
    environment: Environment
    learner: str | Maker
    horizon: int
    seed: int

    def __call__(self) -> Result:
        learner = make(self.learner, self.environment, self.horizon, self.seed)
        rounds, regret = loop.run(learner, self.environment, self.horizon, self.seed, between_blocks=stop_if_abandoned)
        return {"rounds": rounds, "regret": regret}


@dataclass(frozen=True, repr=False)
class Results:
    """What `simulate` returns. Each table is a list of rows, which `pandas.DataFrame` and `polars.DataFrame` take.

    >>> results = Results([0, 1], np.array([10]), {("gaps", "ucb"): np.array([[2.0], [4.0]])})
    >>> results.regret("ucb").mean, len(results.runs)
    (3.0, 2)
    """

    seeds: list[int]
    rounds: NDArray[np.int64]
    regrets: dict[tuple[str, str], NDArray[np.float64]]  # by (environment, learner): a row a seed, over `rounds`

    def regret(self, learner: str, environment: str | None = None) -> Interval:
        """The final regret's mean and 95% interval."""
        found = [curves for key, curves in self.regrets.items() if key[1] == learner and environment in (None, key[0])]
        if len(found) != 1:
            raise InputError(f"name one of these pairs of environment and learner: {list(self.regrets)}")
        return interval(found[0][:, -1])

    @property
    def summary(self) -> list[Row]:
        """A row for each environment and learner: the final regret, and its interval from `low` to `high`."""
        return self._means([-1])

    @property
    def curves(self) -> list[Row]:
        """The same at each of up to 64 rounds."""
        return self._means(range(len(self.rounds)))

    @property
    def runs(self) -> list[Row]:
        """A row for each run, with its final regret."""
        return [
            {"environment": environment, "learner": learner, "seed": seed, "regret": regret}
            for (environment, learner), curves in self.regrets.items()
            for seed, regret in zip(self.seeds, curves[:, -1].tolist(), strict=True)
        ]

    def _means(self, points: Sequence[int]) -> list[Row]:
        return [
            {"environment": environment, "learner": learner, "round": int(self.rounds[point])}
            | dict(zip(("regret", "low", "high"), interval(curves[:, point]), strict=True))
            for (environment, learner), curves in self.regrets.items()
            for point in points
        ]

    def chart(self) -> Chart:
        """The curves, as `reports.regret.plot` draws them."""
        alone = len({environment for environment, _ in self.regrets}) == 1
        series = {
            learner if alone else f"{environment}, {learner}": dict(
                zip(self.rounds.tolist(), map(interval, curves.T), strict=True)
            )
            for (environment, learner), curves in self.regrets.items()
        }
        return Chart("Round", "Regret", series)

    def __repr__(self) -> str:
        series, horizon = self.chart().series, int(self.rounds[-1])
        lines = [f"{name:{max(map(len, series))}}  {points[horizon]:,.0f}" for name, points in series.items()]
        return "\n".join([f"Regret after {horizon:,} rounds, over {len(self.seeds)} seeds (95% interval)", *lines])


def columns(rows: Sequence[Row]) -> dict[str, Any]:
    """A table of rows as the columns that `tables.writing` takes."""
    listed = {name: [row[name] for row in rows] for name in rows[0]}
    return {name: cells if isinstance(cells[0], str) else np.array(cells) for name, cells in listed.items()}


def simulate(
    environment: Environment | Mapping[str, Environment],
    learners: Iterable[str | Maker] | Mapping[str, str | Maker] | None = None,
    *,
    horizon: int = 10_000,
    seeds: int | Iterable[int] = 10,
    threads: int | None = None,
    scheduler: str | None = None,
    resume: PathLike | None = None,
    progress: Progress | None = None,
) -> Results:
    """Run each learner on each environment under each seed, and measure its regret.

    Args:
        environment: An `Environment`, or a dict of them by label.
        learners: A list, or a dict by label, of names, classes, or functions that make a learner from the graph and
            keywords. The default is "adaptive", "uniform", and "epoch" if its conditions hold.
        horizon: The rounds in a run.
        seeds: How many runs, or their seeds.
        threads: How many run at once. By default, one for each core.
        scheduler: The address of a Dask cluster to run on.
        resume: A folder that keeps each finished run, for use by a later call.
        progress: Called with the number of runs done, and the total.

    >>> from crossbandit.simulation import scenarios
    >>> results = simulate(scenarios.trap(turns_bad=False), ["adaptive", "uniform"], horizon=1000, seeds=3)
    >>> results.regret("adaptive").high < results.regret("uniform").low
    True
    """
    environments = environment if isinstance(environment, Mapping) else {type(environment).__name__: environment}
    for world in environments.values():
        if not isinstance(world, Environment):
            raise InputError(f"an environment must be an Environment, such as scenarios.gaps(graph), not {world!r}")
    makers = _labelled(_default_learners(environments.values()) if learners is None else learners)
    numbers = list(seeds) if isinstance(seeds, Iterable) else list(range(whole_number("seeds", seeds, 1, MAX_SEEDS)))
    if not (environments and makers and numbers) or len(set(numbers)) < len(numbers):
        raise InputError("give at least one environment, one learner and one seed, and no seed twice")
    for seed in numbers:
        draws.stream(seed, "")
    whole_number("horizon", horizon)

    # Each learner is made once here, so that one that cannot run is refused before any work is done.
    runs = []
    for world in environments.values():
        for name, maker in makers.items():
            try:
                make(maker, world, horizon, numbers[0])
            except InputError as error:
                raise InputError(f"cannot run {name}: {error}") from None
            runs += [Run(world, maker, horizon, seed) for seed in numbers]

    done = sweep(Run.__call__, runs, threads=threads, scheduler=scheduler, resume=resume, progress=progress)
    regrets = np.array([result["regret"] for result in done]).reshape(len(environments) * len(makers), len(numbers), -1)
    labels = [(str(world), name) for world in environments for name in makers]
    return Results(numbers, done[0]["rounds"], dict(zip(labels, regrets, strict=True)))


def _default_learners(environments: Iterable[Environment]) -> list[str]:
    """Algorithm 2 needs one fixed, strongly observable graph."""
    fits = all(
        world.graph.observability == "strong" and not len(next(loop.blocks(world, 1, 0)).graphs)
        for world in environments
    )
    return [name for name in DEFAULT_LEARNERS if fits or name != "epoch"]


def _labelled(learners: Any) -> dict[str, str | Maker]:
    if isinstance(learners, Mapping):
        return dict(learners)
    listed = [learners] if isinstance(learners, str) or not isinstance(learners, Iterable) else list(learners)
    named = {one if isinstance(one, str) else getattr(one, "__name__", repr(one)): one for one in listed}
    if len(named) < len(listed):
        raise InputError("two learners have the same name: list each once, or label them in a dict")
    return named
