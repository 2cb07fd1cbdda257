"""The paper's Algorithm 2 as a bidder. Its arms are levels of bid, and the kind of feedback fixes its graph.

With money in units of the largest value, bidding b at value v has the loss b·1[won] + v·1[lost]. That is linear in the
features (1, v), so one outcome teaches every value, and no table of values is needed.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit.auctions.arrays import Floats
from crossbandit.auctions.features.keys import Request
from crossbandit.auctions.formats import Observation
from crossbandit.auctions.landscape.storage import copy_in
from crossbandit.auctions.policies.base import NO_BID, NO_CENSUS, Census, Choice
from crossbandit.checkpoint import Arrays
from crossbandit.errors import InputError
from crossbandit.graphs import FeedbackGraph
from crossbandit.learners import tickets
from crossbandit.learners.epoch import EpochState, epoch_state

GRAPHS = {
    "full": FeedbackGraph.complete,
    "price-on-loss": FeedbackGraph.ordered_up,
    "price-on-win": FeedbackGraph.ordered_down,
    "binary": FeedbackGraph.bandit,
}


@_jit.state
class EpochBids(NamedTuple):
    learner: EpochState
    largest: float
    levels: Floats
    context: Floats
    available: NDArray[np.bool_]
    losses: Floats

    @_jit.outline
    def price(self, request: Request, choice: Choice, note: Floats) -> tuple[int, float]:
        choices = 0
        for arm in range(len(self.levels)):
            self.available[arm] = (choice.low <= self.levels[arm]) & (self.levels[arm] <= choice.high)
            choices += self.available[arm]
        if not choices:
            return NO_BID, math.nan
        self.context[1] = min(choice.worth / self.largest, 1.0)
        return int(self.levels[self.learner.choose(self.context, self.available, note)]), math.nan

    @_jit.outline
    def update(self, request: Request, observation: Observation, note: Floats) -> None:
        graph = self.learner.graph
        revealed = graph.targets[graph.span(int(note[tickets.ARM]))]
        for row in range(len(revealed)):
            level = self.levels[np.uint64(revealed[row])]
            wins = level >= observation.at_most
            self.losses[row, 0] = wins * level * (1 / self.largest)
            self.losses[row, 1] = 1 - wins
        self.learner.learn(note, self.losses)

    def win_probability(self, request: Request, bid: int) -> float:
        return math.nan

    def note_width(self) -> int:
        return self.learner.ticket_width()

    def check_notes(self, notes: Floats) -> None:
        self.learner.check_ticket(notes)

    def census(self) -> Census:
        return NO_CENSUS

    def saved(self) -> dict[str, NDArray[Any]]:
        clock = self.learner.clock
        return self.learner.saved() | {name: clock[name] for name in clock.dtype.names or ()} | {"levels": self.levels}

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        return self.learner.tuning._asdict(), {name: array.copy() for name, array in self.saved().items()}

    def restored(self, hyperparameters: dict[str, Any], arrays: Arrays) -> Self:
        copy_in(self.saved(), arrays)
        self.learner.check()
        usual = self.learner.tuning
        tuning = usual._replace(**{name: type(value)(hyperparameters[name]) for name, value in usual._asdict().items()})
        return self._replace(learner=self.learner._replace(tuning=tuning))

    def merge(self, others: Sequence[Self]) -> None:
        raise InputError("the epoch strategy cannot be merged: its estimates depend on each bidder's own epochs")


def epoch_bids(largest: float, levels: int, feedback: str, horizon: int | None, seed: int) -> EpochBids:
    """`largest` is in ticks. Levels rise geometrically, at least a tick apart, from a hundredth of it."""
    if feedback not in GRAPHS:
        raise InputError(f"feedback must be one of {', '.join(GRAPHS)}, not {feedback!r}")
    prices = [max(1, round(largest / 100))]
    while (left := levels - len(prices)) and prices[-1] + 1 < largest:
        prices.append(max(prices[-1] + 1, round(prices[-1] * (largest / prices[-1]) ** (1 / (left + 1)))))
    arms = len(prices)
    learner = epoch_state(GRAPHS[feedback](arms), features=2, horizon=horizon, seed=seed)
    return EpochBids(learner, largest, np.array(prices, float), np.ones(2), np.ones(arms, bool), np.zeros((arms, 2)))
