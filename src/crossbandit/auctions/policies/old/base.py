"""What a bidding strategy is. It works in ticks, and in a market where a tie wins: the engine sees to the rest."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Whole = NDArray[np.int64]
_Kind = TypeVar("_Kind")
Relatives = Sequence[tuple[_Kind, Whole]]  # each with our number for each of its segments
NO_BID = -1
NEVER = 2**62  # the upper end of a minimum that is only known to be above the bid


class Request(NamedTuple):
    segment: int
    value: float
    worth: float  # what a win is worth to the bidder: the value, shaded to pace a budget
    low: int  # the lowest and the highest bid allowed
    high: int
    draw: float  # uniform in [0, 1)


class Outcome(NamedTuple):
    """The minimum bid to win was in (`above`, `at_most`]. That one form holds every kind of feedback."""

    segment: int
    value: float
    bid: int
    above: int
    at_most: int
    foreign: bool  # whether the bid came from another bidder's log


class Strategy(Protocol):
    """A `_jit.state` NamedTuple. A `note` is a row of floats that stays with one bid, for the strategy's own use."""

    def price(self, request: Request, note: Floats) -> int:
        """The bid to make, or NO_BID."""

    def learn(self, outcome: Outcome, note: Floats, undo: bool) -> None:
        """Learn an outcome or, with `undo`, take back what is left of one learned before."""

    def chance(self, segment: int, value: float, bid: int) -> float:
        """The chance that `bid` wins, or NaN if the strategy cannot say. Asking changes nothing."""

    def note_width(self) -> int: ...

    def in_use(self) -> Self:
        """The same state with its large arrays cut to the rows in use."""

    def check(self, notes: Floats) -> None:
        """Raise ValueError if arrays read from a file would send compiled code out of bounds."""

    def pool(self, others: Relatives[Self]) -> None:
        """Add what each of `others` has learned since it was a copy of this one."""
