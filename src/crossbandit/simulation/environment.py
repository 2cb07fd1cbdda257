"""What an environment is: a graph, and rounds that do not depend on what the learner does."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbandit import _jit, draws
from crossbandit.errors import InputError
from crossbandit.graphs.graph import FeedbackGraph
from crossbandit.learners.base import wiring_of
from crossbandit.learners.inputs import LARGEST, SLACK, as_floats, as_mask
from crossbandit.learners.known import distribution
from crossbandit.learners.sums import Contexts, contexts_of
from crossbandit.learners.tickets import Floats, Mask

BLOCK_ROUNDS = 16_384


class Round(NamedTuple):
    """`losses` has a row for every arm, and a column for each context or feature.

    If the losses are random, give their `means` too: regret is then measured on those, free of noise.
    """

    context: int | ArrayLike
    losses: ArrayLike
    available: ArrayLike | None = None
    means: ArrayLike | None = None


@_jit.state
class Block(NamedTuple):
    """Consecutive rounds, for compiled code. Rounds share tables of losses, so a block is small for any M."""

    contexts: Floats  # a row a round: features, or [index]
    available: Mask  # a row a round, or one row for all
    means: Floats  # (phases, K, width)
    phase: NDArray[np.int64]  # each round's table of means
    losses: Floats  # (scenes, K, width)
    scene: NDArray[np.int64]  # each round's table of losses
    coin_key: int  # unless negative, each loss is the chance of a 1, and its coin comes from this stream

    def reveal(self, time: int, arm: int, out: Floats) -> None:
        """Write an arm's losses in a round. They are the same whichever learner asks, and whenever."""
        losses = self.losses[self.scene[time], arm]
        if self.coin_key < 0:
            for column in range(len(out)):
                out[column] = losses[column]
        else:
            counter = (time * self.losses.shape[1] + arm) * len(out)
            for column in range(len(out)):
                out[column] = draws.uniform(self.coin_key, counter + column) < losses[column]

    def mask_row(self, time: int) -> int:
        return min(time, len(self.available) - 1)


class Environment:
    """For your own environment, subclass this and write `rounds`.

    `context_probabilities` is for learners that need to be told the distribution of a table's contexts.

    >>> class Alternating(Environment):
    ...     def rounds(self, horizon, generator):
    ...         for time in range(horizon):
    ...             yield Round(context=generator.integers(2), losses=[[time % 2, 0.0], [0.6, 1.0]])
    >>> Alternating(FeedbackGraph.bandit(2), contexts=2)
    <Alternating: 2 arms, 2 contexts>
    """

    def __init__(
        self,
        graph: FeedbackGraph,
        *,
        contexts: int | None = None,
        features: int | None = None,
        context_probabilities: ArrayLike | None = None,
    ) -> None:
        wiring_of(graph)
        self.graph, self.contexts = graph, contexts_of(contexts, features)
        self.context_probabilities = None if context_probabilities is None else distribution(context_probabilities)
        if self.context_probabilities is not None and len(self.context_probabilities) != contexts:
            raise InputError("context_probabilities needs a number for each context of a table")

    def rounds(self, horizon: int, generator: np.random.Generator) -> Iterator[Round]:
        """Yield `horizon` rounds. Draw only from `generator`: the rounds are made twice, to find the best policy."""
        raise InputError(f"{type(self).__name__} must define rounds(self, horizon, generator)")

    def blocks(self, horizon: int, generator: np.random.Generator, size: int = BLOCK_ROUNDS) -> Iterator[Block]:
        """The same rounds in bulk. An environment can define this instead, to be quick."""
        rounds = iter(self.rounds(horizon, generator))
        size = max(1, min(size, 2**20 // (self.graph.arms * self.contexts.width)))
        for start in range(0, horizon, size):
            wanted = min(size, horizon - start)
            # Each round is copied as it comes, in case the next one reuses its arrays.
            rows = [self._arrays(Round(*one)) for one in islice(rounds, wanted)]
            if len(rows) < wanted:
                raise InputError(f"the environment ended after {start + len(rows):,} of {horizon:,} rounds")
            contexts, available, means, losses = map(np.array, zip(*rows, strict=True))
            check_rounds(self.contexts, contexts, available, means, start)
            check_rounds(self.contexts, contexts, available, losses, start)
            yield Block(contexts, available, means, np.arange(wanted), losses, np.arange(wanted), -1)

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
