"""What an environment is: a graph, and rounds that do not depend on what the learner does."""

import copy
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbandit import _jit, draws
from crossbandit.checks import whole_number
from crossbandit.errors import InputError
from crossbandit.graphs.graph import FeedbackGraph
from crossbandit.learners.base import checked_graph
from crossbandit.learners.guards import LARGEST, SLACK
from crossbandit.learners.inputs import as_floats, as_mask, distribution
from crossbandit.learners.sums import Contexts, contexts_of
from crossbandit.learners.tickets import Floats, Mask

BLOCK_ROUNDS = 16_384  # enough to hide the cost of Python between blocks
_BLOCK_NUMBERS = 2**20  # in a block whose rounds each have their own losses, so that it stays in the cache
NO_GRAPHS, NO_GRAPH_INDICES = np.zeros((0, 0, 0), bool), np.zeros(0, np.int64)


class Round(NamedTuple):
    """One round of your own `Environment`.

    Args:
        context: An index into the table of contexts, or a vector of features.
        losses: A row for every arm, and a column for each context or feature.
        available: The arms that may be played, as a boolean mask or a list. By default, all.
        means: If the losses are random, their means. Regret is then measured on those, free of noise.
        graph: This round's feedback graph, in place of the environment's.

    >>> Round(context=0, losses=[[0.2], [0.7]], available=[1]).available
    [1]
    """

    context: int | ArrayLike
    losses: ArrayLike
    available: ArrayLike | None = None
    means: ArrayLike | None = None
    graph: FeedbackGraph | None = None


@_jit.state
class Block(NamedTuple):
    """Consecutive rounds, for compiled code. Rounds share tables of losses, so a block is small for any M."""

    contexts: Floats  # a row a round: features, or [index]
    available: Mask  # a row a round, or one row for all
    means: Floats  # (phases, K, width)
    phase: NDArray[np.int64]  # each round's table of means
    losses: Floats  # (tables, K, width)
    loss_table: NDArray[np.int64]  # each round's table of losses
    coin_key: int  # unless negative, each loss is the probability of a 1, and its coin comes from this stream
    graphs: Mask = NO_GRAPHS  # (graphs, K, K), if they change
    graph: NDArray[np.int64] = NO_GRAPH_INDICES  # each round's

    def reveal(self, time: int, arm: int, out: Floats) -> None:
        """Write an arm's losses in a round. They are the same whichever learner asks, and whenever."""
        losses = self.losses[self.loss_table[time], arm]
        if self.coin_key < 0:
            for column in range(len(out)):
                out[column] = losses[column]
        else:
            counter = (time * self.losses.shape[1] + arm) * len(out)
            for column in range(len(out)):
                out[column] = draws.uniform(self.coin_key, counter + column) < losses[column]

    def mask_row(self, time: int) -> int:
        return min(time, len(self.available) - 1)

    def check(self, arms: int, space: Contexts) -> None:
        """Compiled code checks no bounds, and a subclass of `Environment` may have made this block."""
        rounds, changing = len(self.contexts), len(self.graphs) > 0
        indices = [(self.phase, self.means), (self.loss_table, self.losses), *[(self.graph, self.graphs)] * changing]
        if not (
            self.contexts.shape == (rounds, space.length())
            and self.available.shape in ((1, arms), (rounds, arms))
            and self.means.shape[1:] == self.losses.shape[1:] == (arms, space.width)
            and (not changing or self.graphs.shape[1:] == (arms, arms))
            and all(each.shape == (rounds,) and 0 <= each.min() <= each.max() < len(among) for each, among in indices)
            and (not space.tabular or 0 <= self.contexts.min() <= self.contexts.max() < space.width)
        ):
            raise InputError(f"a block of rounds does not fit {arms} arms and {space.describe()}")


class Environment:
    """For your own environment, subclass this and write `rounds`.

    Args:
        graph: Which losses each arm reveals, in rounds that have no graph of their own.
        contexts: The number of contexts, if they are indices into a table.
        features: Or the length of a context.
        context_probabilities: The distribution of a table's contexts, for learners that need to be told it.
        delay: How many further decisions the learner makes before it learns an outcome.

    >>> class Alternating(Environment):
    ...     def rounds(self, horizon, generator):
    ...         for time in range(horizon):
    ...             yield Round(context=generator.integers(2), losses=[[time % 2, 0.0], [0.6, 1.0]])
    >>> Alternating(FeedbackGraph.bandit(2), contexts=2)
    <Alternating: 2 arms, 2 contexts>
    """

    delay = 0
    oblivious = False  # whether the losses are known not to depend on the round's context or its available arms

    def __init__(
        self,
        graph: FeedbackGraph,
        *,
        contexts: int | None = None,
        features: int | None = None,
        context_probabilities: ArrayLike | None = None,
        delay: int = 0,
    ) -> None:
        self.graph, self.contexts = checked_graph(graph), contexts_of(contexts, features)
        self.delay = whole_number("delay", delay, least=0)
        self.context_probabilities = None if context_probabilities is None else distribution(context_probabilities)
        if self.context_probabilities is not None and len(self.context_probabilities) != contexts:
            raise InputError("context_probabilities needs a number for each context of a table")

    def delayed(self, delay: int) -> Self:
        """The same environment, with each outcome `delay` rounds late."""
        twin = copy.copy(self)
        twin.delay = whole_number("delay", delay, least=0)
        return twin

    def rounds(self, horizon: int, generator: np.random.Generator) -> Iterator[Round]:
        """Yield `horizon` rounds. Draw only from `generator`: the rounds are made twice, to find the best policy."""
        raise InputError(f"{type(self).__name__} must define rounds(self, horizon, generator)")

    def blocks(self, horizon: int, generator: np.random.Generator, size: int = BLOCK_ROUNDS) -> Iterator[Block]:
        """The same rounds in bulk. An environment can define this instead, to be quick."""
        rounds = iter(self.rounds(horizon, generator))
        size = max(1, min(size, _BLOCK_NUMBERS // (self.graph.arms * max(self.contexts.width, self.graph.arms // 8))))
        for start in range(0, horizon, size):
            wanted = min(size, horizon - start)
            # Each round is copied as it comes, in case the next one reuses its arrays.
            rows, graphs = [], []
            for one in (Round(*fields) for fields in islice(rounds, wanted)):
                rows.append(self._arrays(one))
                graphs.append(one.graph)
            if len(rows) < wanted:
                raise InputError(f"the environment ended after {start + len(rows):,} of {horizon:,} rounds")
            contexts, available, means, losses = map(np.array, zip(*rows, strict=True))
            check_rounds(self.contexts, contexts, available, means, start)
            check_rounds(self.contexts, contexts, available, losses, start)
            own = np.arange(wanted)
            block = Block(contexts, available, means, own, losses, own, -1)
            if any(graph is not None for graph in graphs):
                listed = [self.graph if graph is None else graph for graph in graphs]
                block = block._replace(graphs=stacked(listed, self.graph.arms), graph=own)
            yield block

    def _arrays(self, one: Round) -> tuple[NDArray[Any], ...]:
        arms, space = self.graph.arms, self.contexts
        context = shaped("a round's context", one.context, () if space.tabular else (space.width,))
        losses = shaped("a round's losses", one.losses, (arms, space.width)).copy()
        means = losses if one.means is None else shaped("a round's means", one.means, losses.shape).copy()
        available = np.ones(arms, bool) if one.available is None else as_mask(one.available, arms).copy()
        return context.flatten(), available, means, losses

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.graph.arms} arms, {self.contexts.describe()}>"


def shaped(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Floats:
    array = as_floats(name, values)
    if array.shape != shape:
        raise InputError(f"{name} must have shape {shape}, not {array.shape}")
    return array


def stacked(graphs: Any, arms: int) -> Mask:
    """The adjacency matrices of some FeedbackGraphs, or of matrices."""
    try:
        matrices = [(one if isinstance(one, FeedbackGraph) else FeedbackGraph(one)).adjacency for one in graphs]
    except TypeError:
        raise InputError(f"graphs must be a list of graphs, not {graphs!r}") from None
    if {len(matrix) for matrix in matrices} != {arms}:
        raise InputError(f"every round's graph must have {arms} arms")
    return np.array(matrices)


def check_rounds(space: Contexts, contexts: Floats, available: Mask, losses: Floats, start: int = 0) -> None:
    """Refuse rounds that a learner would refuse, because the compiled loop checks nothing."""
    if space.tabular:
        known = (contexts >= 0) & (contexts < space.width) & (contexts == np.floor(contexts))
        in_range = (losses >= 0) & (losses <= 1)
    else:
        known = np.abs(contexts) <= LARGEST
        in_range = np.abs(np.einsum("tad,td->ta", losses, contexts) - 0.5) <= 0.5 + SLACK
    faults = {
        "has a context that is NaN or out of range": known,
        "has no available arm": available.any(axis=1),
        "has a loss that is NaN or outside [0, 1]": in_range,
    }
    for fault, sound in faults.items():
        if not sound.all():
            raise InputError(f"round {start + np.argwhere(~sound)[0, 0]} {fault}")
