"""Ready-made environments. `seed` fixes the instance, such as which arms are best; a run's own seed fixes its noise."""

import zipfile
import zlib
from typing import Any

import numpy as np

from crossbandit import draws
from crossbandit.checks import whole_number
from crossbandit.errors import InputError
from crossbandit.files import PathLike
from crossbandit.graphs.graph import FeedbackGraph
from crossbandit.learners.sums import check_room
from crossbandit.learners.tickets import Floats
from crossbandit.simulation.synthetic import Auction, Bernoulli, Recorded


def gaps(graph: FeedbackGraph, contexts: int = 16, gap: float = 0.2, seed: int = 0) -> Bernoulli:
    """Every mean loss is 0.5, but for one arm in each context, which is better by `gap`.

    Args:
        graph: Which losses each arm reveals.
        contexts: The number of contexts, which are equally likely.
        gap: From 0 to 0.5.
        seed: Fixes which arms are best.

    >>> gaps(FeedbackGraph.bandit(2), contexts=3, gap=0.1)
    <Bernoulli: 2 arms, 3 contexts>
    """
    return Bernoulli(graph, _one_better_arm(1, graph, contexts, gap, seed))


def switching(graph: FeedbackGraph, contexts: int = 16, gap: float = 0.2, seed: int = 0) -> Bernoulli:
    """As `gaps`, but a third of the way through each context's best arm turns bad, and another takes its place.

    >>> switching(FeedbackGraph.cliques(8, 2), contexts=4)
    <Bernoulli: 8 arms, 4 contexts>
    """
    means = _one_better_arm(2, graph, contexts, gap, seed)
    means[1] += 0.5 - means[0]
    return Bernoulli(graph, means, switches=[1 / 3])


def drifting(graph: FeedbackGraph, contexts: int = 16, gap: float = 0.2, seed: int = 0) -> Bernoulli:
    """As `gaps` on average, but each mean rides its own slow wave, so that the lead keeps changing hands.

    >>> drifting(FeedbackGraph.cliques(8, 2), contexts=4)
    <Bernoulli: 8 arms, 4 contexts>
    """
    means = _one_better_arm(32, graph, contexts, gap, seed)
    means[1:] = means[0]
    offsets = _generator(seed, "waves").random(means[0].shape)
    for step, phase in enumerate(means):
        phase += min(gap, 0.5 - gap) * np.sin(2 * np.pi * (step / len(means) + offsets))
    return Bernoulli(graph, means.clip(0, 1, out=means))


def skewed(graph: FeedbackGraph, contexts: int = 16, gap: float = 0.2, seed: int = 0) -> Bernoulli:
    """As `gaps`, but context c comes with probability ∝ 1 / (c + 1)².

    >>> skewed(FeedbackGraph.cliques(8, 2), contexts=4)
    <Bernoulli: 8 arms, 4 contexts>
    """
    means = _one_better_arm(1, graph, contexts, gap, seed)
    weights = 1 / np.arange(1.0, contexts + 1) ** 2
    return Bernoulli(graph, means, context_probabilities=weights / weights.sum())


def sleeping(graph: FeedbackGraph, contexts: int = 16, gap: float = 0.2, seed: int = 0) -> Bernoulli:
    """As `gaps`, but each arm is available in only some rounds: from a tenth of them to nine tenths.

    >>> sleeping(FeedbackGraph.cliques(8, 2), contexts=4)
    <Bernoulli: 8 arms, 4 contexts>
    """
    means = _one_better_arm(1, graph, contexts, gap, seed)
    return Bernoulli(graph, means, awake=_generator(seed, "awake").uniform(0.1, 0.9, graph.arms))


def continuous(graph: FeedbackGraph, features: int = 4, gap: float = 0.2, seed: int = 0) -> Bernoulli:
    """Each context is a new random blend of `features` contexts of `gaps`, so that none ever comes twice.

    >>> continuous(FeedbackGraph.cliques(8, 2), features=3)
    <Bernoulli: 8 arms, 3 features>
    """
    return Bernoulli(graph, _one_better_arm(1, graph, features, gap, seed), continuous=True)


def changing(graph: FeedbackGraph, contexts: int = 16, gap: float = 0.2, seed: int = 0) -> Bernoulli:
    """As `gaps`, but each round draws one of 16 graphs, which are `graph` with its arms shuffled.

    >>> changing(FeedbackGraph.cliques(8, 2), contexts=4)
    <Bernoulli: 8 arms, 4 contexts>
    """
    orders = [_generator(seed, f"graph {index}").permutation(graph.arms) for index in range(16)]
    graphs = [FeedbackGraph(graph.adjacency[np.ix_(order, order)]) for order in orders]
    return Bernoulli(graph, _one_better_arm(1, graph, contexts, gap, seed), graphs=graphs)


def auction(graph: FeedbackGraph, contexts: int | None = None) -> Auction:
    """First-price auctions, with continuous values unless `contexts` sets a grid.

    >>> auction(FeedbackGraph.ordered_up(8), contexts=20)
    <Auction: 8 arms, 20 contexts>
    """
    return Auction(graph, contexts)


def trap(turns_bad: bool = True) -> Bernoulli:
    """Four loopless arms. Arm 0 starts best, so that it is played and not seen, and turns worst 30% of the way in.

    With `turns_bad=False`, it stays the best.

    >>> trap().means[:, 0, 0]
    array([0.1, 0.9])
    """
    means = np.full((2, 4, 1), 0.5)
    means[:, 0, 0] = 0.1, (0.9 if turns_bad else 0.1)
    return Bernoulli(FeedbackGraph.loopless(4), means, switches=[0.3])


def mixed(seed: int = 0) -> Bernoulli:
    """A random instance for each `seed`: arms with and without loops, skewed contexts, sleeping arms and switches.

    >>> mixed(seed=1).graph.observability
    'strong'
    """
    generator = _generator(seed, "mixed")
    arms, contexts, phases = (int(generator.choice(sizes)) for sizes in ([2, 3, 5, 8, 16], [1, 2, 8, 32], [1, 2, 3, 6]))
    loopless = int(generator.choice([0, 0, 1, int(generator.integers(arms + 1))]))
    graph = FeedbackGraph.random(arms, generator.choice([0.0, 0.1, 0.3, 0.7]), loopless=loopless, seed=seed)
    level, spread = generator.random(), generator.choice([0.05, 0.2, 1.0, 5.0])
    means = (level + spread * generator.uniform(-0.5, 0.5, (phases, arms, contexts))).clip(0, 1)
    return Bernoulli(
        graph,
        means,
        switches=generator.random(phases - 1),
        context_probabilities=generator.dirichlet(np.full(contexts, generator.choice([0.2, 1.0, 10.0]))),
        awake=generator.uniform(0.05, 1, arms) if generator.random() < 0.4 else 1.0,
        noise=generator.random() < 0.7,
    )


def recorded(graph: FeedbackGraph, path: PathLike) -> Recorded:
    """From a `numpy.savez` file of `Recorded`'s arguments. An `adjacency` in the file takes the place of `graph`."""
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as archive:
            arrays: dict[str, Any] = dict(archive)
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is not a .npz file of arrays: {error}") from None
    if "losses" not in arrays or arrays.keys() - {"losses", "contexts", "features", "available", "adjacency", "graphs"}:
        raise InputError(
            f"{path} must hold losses, and may hold contexts, features, available, adjacency and graphs. "
            f"Arrays found: {', '.join(arrays)}"
        )
    return Recorded(FeedbackGraph(arrays.pop("adjacency", graph.adjacency)), **arrays)


SCENARIOS = {
    scenario.__name__: scenario
    for scenario in (gaps, switching, drifting, skewed, sleeping, continuous, changing, auction, trap, mixed)
}


def _generator(seed: int, name: str) -> np.random.Generator:
    return np.random.default_rng(draws.stream(seed, name))


def _one_better_arm(phases: int, graph: FeedbackGraph, contexts: int, gap: float, seed: int) -> Floats:
    if not 0 <= gap <= 0.5:
        raise InputError(f"gap must be from 0 to 0.5, not {gap}")
    # With room for a run's own tables, so that the refusal comes before the memory is filled.
    check_room(phases + 6, graph.arms, whole_number("the number of contexts or features", contexts))
    means = np.full((phases, graph.arms, contexts), 0.5)
    best = _generator(seed, "best arms").integers(graph.arms, size=(phases, 1, contexts))
    np.put_along_axis(means, best, 0.5 - gap, axis=1)
    return means
