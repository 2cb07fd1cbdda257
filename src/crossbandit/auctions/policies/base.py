"""What a bidding policy is. It works in ticks, and in a market where a tie wins: the engine sees to the rest."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from crossbandit.auctions.arrays import Floats
from crossbandit.auctions.features.keys import FIRST_NAME, MOST_PARTS, Request, name_in
from crossbandit.auctions.formats import Observation
from crossbandit.auctions.landscape.terms import FEATURE, Terms
from crossbandit.checkpoint import Arrays

NO_BID = -1


class Choice(NamedTuple):
    """The bids that a policy may choose from, and what it chooses for."""

    worth: float  # the value, shaded to pace a budget
    low: int  # the lowest and the highest bid allowed
    high: int
    draw: float  # uniform in [0, 1), or NaN to ask for the best bid with no exploration


class Census(NamedTuple):
    """The feature values that a policy holds, how many of them are segments, and how many it has had to drop."""

    values: int
    segments: int
    evictions: int


NO_CENSUS = Census(0, 0, 0)


def census_of(terms: Terms) -> Census:
    names = name_in(terms.values["key"][terms.values["key"] != 0])
    features = terms.fields["name"][(terms.fields["kind"] == FEATURE) & (terms.fields["name"] >= FIRST_NAME)]
    segments = int(np.count_nonzero(names <= MOST_PARTS))
    return Census(segments + int(np.isin(names, features).sum()), segments, int(terms.counters[0].evictions))


class Policy(Protocol):
    """A `_jit.state` NamedTuple. A `note` is a row of floats that stays with one bid, for the policy's own use.

    A bid that the policy did not choose has a note of zeros. The first three methods are compiled.
    """

    def price(self, request: Request, choice: Choice, note: Floats) -> tuple[int, float]:
        """The bid to make or NO_BID, and its win probability or NaN. With a `draw` of NaN, this changes nothing."""

    def update(self, request: Request, observation: Observation, note: Floats) -> None:
        """Learn an outcome."""

    def win_probability(self, request: Request, bid: int) -> float:
        """NaN if the policy has no model of winning. Asking changes nothing."""

    def note_width(self) -> int: ...

    def check_notes(self, notes: Floats) -> None:
        """Raise ValueError if notes read from a file would send compiled code out of bounds."""

    def census(self) -> Census: ...

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        """Its hyperparameters, and copies of its arrays, under stable names."""

    def restored(self, hyperparameters: dict[str, Any], arrays: Arrays) -> Self:
        """Called on a fresh policy, which it uses up: the policy that `dump` described. ValueError if it is damaged."""

    def merge(self, others: Sequence[Self]) -> None:
        """Add what each of `others` has learned since it was a copy of this one."""
