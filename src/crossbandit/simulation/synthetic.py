"""The built-in kinds of environment, which make their rounds in bulk."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from crossbandit.checks import whole_number
from crossbandit.errors import InputError
from crossbandit.graphs.graph import FeedbackGraph
from crossbandit.learners.inputs import as_floats
from crossbandit.learners.sums import check_room
from crossbandit.learners.tickets import Floats
from crossbandit.simulation.environment import (
    BLOCK_ROUNDS,
    NO_GRAPHS,
    Block,
    Environment,
    check_rounds,
    shaped,
    stacked,
)


class Bernoulli(Environment):
    """Losses of 0 or 1, with given means.

    Args:
        graph: Which losses each arm reveals.
        means: Of shape (K, M), or (phases, K, M) if they change with time.
        switches: The fractions of the horizon at which phases change. By default, phases last equally long.
        context_probabilities: The distribution of contexts. By default, uniform.
        continuous: Makes the last axis of `means` features, with contexts uniform on the simplex.
        awake: Each arm's probability of being available in a round. If none is, one is picked at random.
        noise: False makes each loss its mean.
        graphs: Graphs of which each round draws one, in place of `graph`.
        delay: How many further decisions the learner makes before it learns an outcome.

    >>> Bernoulli(FeedbackGraph.bandit(2), [[0.1, 0.9, 0.5], [0.5, 0.5, 0.4]])
    <Bernoulli: 2 arms, 3 contexts>
    """

    oblivious = True

    def __init__(
        self,
        graph: FeedbackGraph,
        means: ArrayLike,
        *,
        switches: ArrayLike | None = None,
        context_probabilities: ArrayLike | None = None,
        continuous: bool = False,
        awake: ArrayLike = 1.0,
        noise: bool = True,
        graphs: Sequence[FeedbackGraph] | ArrayLike | None = None,
        delay: int = 0,
    ) -> None:
        self.means = _tables("means", np.array(as_floats("means", means), ndmin=3), graph)
        phases, arms, width = self.means.shape
        if continuous:
            super().__init__(graph, features=width, context_probabilities=context_probabilities, delay=delay)
        else:
            nu = np.full(width, 1 / width) if context_probabilities is None else context_probabilities
            super().__init__(graph, contexts=width, context_probabilities=nu, delay=delay)
        evenly = np.arange(1, phases) / phases
        self.switches = evenly if switches is None else np.sort(shaped("switches", switches, evenly.shape))
        self.awake = shaped("awake", np.full(arms, awake) if np.ndim(awake) == 0 else awake, (arms,))
        self.noise, self.graphs = noise, NO_GRAPHS if graphs is None else stacked(graphs, arms)
        for name, values in (("means", self.means), ("switches", self.switches), ("awake", self.awake)):
            if not ((values >= 0) & (values <= 1)).all():
                raise InputError(f"{name} must lie in [0, 1]")

    def blocks(self, horizon: int, generator: np.random.Generator, size: int = BLOCK_ROUNDS) -> Iterator[Block]:
        for start in range(0, horizon, size):
            phase = np.searchsorted(self.switches * horizon, np.arange(start, min(start + size, horizon)), "right")
            rounds, arms = len(phase), self.graph.arms
            if self.contexts.tabular:
                contexts = _indices(self, generator, rounds)
            else:
                contexts = generator.dirichlet(np.ones(self.contexts.width), rounds)
            available = generator.random((rounds if self.awake.min() < 1 else 1, arms)) < self.awake
            empty = np.flatnonzero(~available.any(axis=1))
            available[empty, generator.integers(arms, size=len(empty))] = True
            coin_key = int(generator.integers(2**62)) if self.noise else -1
            graph = generator.integers(len(self.graphs), size=rounds if len(self.graphs) else 0)
            yield Block(contexts, available, self.means, phase, self.means, phase, coin_key, self.graphs, graph)


class Auction(Environment):
    """First-price auctions. Arm a bids a / K, the price to beat is Beta(2, 4), and no bid may pass the value.

    The loss is the value less the surplus.

    Args:
        graph: `ordered_up` if losers see the price, and `ordered_down` if winners do.
        contexts: The number of values, evenly spaced. By default a value is uniform, with the features (1, value).
        delay: How many further decisions the learner makes before it learns an outcome.

    >>> Auction(FeedbackGraph.ordered_up(10))
    <Auction: 10 arms, 2 features>
    """

    oblivious = True

    def __init__(self, graph: FeedbackGraph, contexts: int | None = None, *, delay: int = 0) -> None:
        self.bids = np.arange(graph.arms) / graph.arms
        beaten = 1 - (1 - self.bids) ** 4 * (1 + 4 * self.bids)  # Beta(2, 4)'s distribution function
        self.probabilities = np.diff(beaten, prepend=0, append=1)  # that each bid, or none, is the least to win
        check_room(graph.arms + 6, graph.arms, 4 + (0 if contexts is None else whole_number("contexts", contexts)))
        if contexts is None:
            super().__init__(graph, features=2, delay=delay)
            basis = np.eye(2)
        else:
            super().__init__(
                graph, contexts=contexts, context_probabilities=np.full(contexts, 1 / contexts), delay=delay
            )
            basis = np.array([np.ones(contexts), np.arange(1, contexts + 1) / contexts])
        wins = np.arange(graph.arms) >= np.arange(graph.arms + 1)[:, None]
        self.losses = np.stack([wins * self.bids, ~wins], axis=2) @ basis
        self.means = np.tensordot(self.probabilities, self.losses, 1)[None]

    def blocks(self, horizon: int, generator: np.random.Generator, size: int = BLOCK_ROUNDS) -> Iterator[Block]:
        for start in range(0, horizon, size):
            rounds = min(size, horizon - start)
            if self.contexts.tabular:
                contexts = _indices(self, generator, rounds)
                values = (contexts + 1) / self.contexts.width
            else:
                values = generator.random((rounds, 1))
                contexts = np.hstack([np.ones_like(values), values])
            loss_table = generator.choice(len(self.probabilities), rounds, p=self.probabilities)
            yield Block(
                contexts, self.bids <= values, self.means, np.zeros_like(loss_table), self.losses, loss_table, -1
            )


class Recorded(Environment):
    """Your own arrays, for T rounds.

    Args:
        graph: Which losses each arm reveals.
        losses: Of shape (T, K, M) for a table, or (T, K, d) for the coefficients of `features`.
        contexts: T indices into the table. By default, they are drawn uniformly for each seed.
        features: Of shape (T, d), in place of a table.
        available: T boolean masks.
        graphs: A graph or an adjacency matrix for each round, in place of `graph`.
        delay: How many further decisions the learner makes before it learns an outcome.

    >>> Recorded(FeedbackGraph.bandit(2), np.zeros((100, 2, 5)))
    <Recorded: 2 arms, 5 contexts>
    """

    def __init__(
        self,
        graph: FeedbackGraph,
        losses: ArrayLike,
        *,
        contexts: ArrayLike | None = None,
        features: ArrayLike | None = None,
        available: ArrayLike | None = None,
        graphs: Sequence[FeedbackGraph] | ArrayLike | None = None,
        delay: int = 0,
    ) -> None:
        self.losses = _tables("losses", as_floats("losses", losses).copy(), graph)
        rounds, arms, width = self.losses.shape
        self.given: Floats | None = None
        if features is not None:
            super().__init__(graph, contexts=None if contexts is None else width, features=width, delay=delay)
            self.given = shaped("features", features, (rounds, width)).copy()
        elif contexts is not None:
            super().__init__(graph, contexts=width, delay=delay)
            self.given = shaped("contexts", contexts, (rounds,))[:, None].copy()
        else:
            super().__init__(graph, contexts=width, context_probabilities=np.full(width, 1 / width), delay=delay)
        masks = np.ones((rounds, arms)) if available is None else shaped("available", available, (rounds, arms))
        self.available, self.oblivious = masks != 0, self.given is None and available is None
        self.graphs = NO_GRAPHS if graphs is None else stacked(graphs, arms)
        if graphs is not None and len(self.graphs) != rounds:
            raise InputError(f"graphs must have one for each of {rounds:,} rounds, not {len(self.graphs):,}")
        check_rounds(self.contexts, np.zeros(1) if self.given is None else self.given, self.available, self.losses)

    def blocks(self, horizon: int, generator: np.random.Generator, size: int = BLOCK_ROUNDS) -> Iterator[Block]:
        if horizon > len(self.losses):
            raise InputError(f"the horizon is {horizon:,}, but the arrays hold {len(self.losses):,} rounds")
        for start in range(0, horizon, size):
            part = slice(start, min(start + size, horizon))
            losses, own = self.losses[part], np.arange(part.stop - start)
            contexts = _indices(self, generator, len(own)) if self.given is None else self.given[part]
            yield Block(contexts, self.available[part], losses, own, losses, own, -1, self.graphs[part], own)


def _tables(name: str, tables: Floats, graph: FeedbackGraph) -> Floats:
    if tables.ndim != 3 or tables.shape[1] != graph.arms or not tables.size:
        raise InputError(f"{name} must have shape (time, {graph.arms} arms, contexts or features), not {tables.shape}")
    return tables


def _indices(environment: Environment, generator: np.random.Generator, rounds: int) -> Floats:
    return generator.choice(environment.contexts.width, (rounds, 1), p=environment.context_probabilities).astype(float)
