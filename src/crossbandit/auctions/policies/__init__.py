"""The bidding policies, by the names that `strategy` takes."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from crossbandit import _jit, checkpoint
from crossbandit.auctions.arrays import Floats
from crossbandit.auctions.features.keys import Request
from crossbandit.auctions.formats import Format, Observation
from crossbandit.auctions.policies import old
from crossbandit.auctions.policies.base import Census, Choice, Policy
from crossbandit.auctions.policies.old.base import Outcome
from crossbandit.auctions.policies.old.base import Request as OldRequest
from crossbandit.auctions.ticks import Tick

NAMES = old.NAMES


@_jit.state
class Adapter(NamedTuple):
    strategy: Any

    def price(self, request: Request, choice: Choice, note: Floats) -> tuple[int, float]:
        draw = 0.5 if math.isnan(choice.draw) else choice.draw
        bid = self.strategy.price(OldRequest(0, request.value, choice.worth, choice.low, choice.high, draw), note)
        return bid, self.strategy.chance(0, request.value, max(bid, 0))

    def update(self, request: Request, seen: Observation, note: Floats, undo: bool) -> None:
        self.strategy.learn(Outcome(0, request.value, seen.bid, seen.above, seen.at_most, seen.logged), note, undo)

    def win_probability(self, request: Request, bid: int) -> float:
        return float(self.strategy.chance(0, request.value, bid))

    def note_width(self) -> int:
        return int(self.strategy.note_width())

    def check_notes(self, notes: Floats) -> None:
        self.strategy.check(notes)

    def census(self) -> Census:
        return Census(0, 0, 0)

    def dump(self) -> tuple[dict[str, Any], checkpoint.Arrays]:
        return {}, {name: array.copy() for name, array in checkpoint.arrays_of(self.strategy.in_use()).items()}

    def restored(self, hyperparameters: dict[str, Any], arrays: checkpoint.Arrays) -> Self:
        checkpoint.fill(self.strategy, arrays, short=True)
        return self

    def merge(self, others: Sequence[Self]) -> None:
        self.strategy.pool([(other.strategy, np.zeros(1, np.int64)) for other in others])


def build(name: str, options: dict[str, Any], tick: Tick, auction: Format, max_values: int, seed: int) -> Policy:
    """A fresh policy, with room for `max_values` feature values. `options` are those of `epoch`."""
    return Adapter(old.build(name, options, tick, np.zeros(250_001, np.int32), seed))
