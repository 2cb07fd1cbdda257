"""Baseline: bid one fraction of every value, or the floor if that is higher. A seller bids its cost over the fraction.

The fraction is given, or is the best on a win curve over fractions, in which outcomes are weighted by their value.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit.auctions.arrays import Floats
from crossbandit.auctions.features.keys import Request
from crossbandit.auctions.formats import Format, Observation
from crossbandit.auctions.landscape.storage import copy_in
from crossbandit.auctions.policies.base import NO_CENSUS, Census, Choice
from crossbandit.auctions.policies.curve import EXACT, LOSSES, WINS, Curves, curves
from crossbandit.checkpoint import Arrays

STEPS = 50  # level k is the fraction (k + 1) / 50
_MEMORY, _BONUS = 100_000.0, 1.0
_PROBES = 0.02  # of bids go up to three steps lower, in case a point mass lies there
_DEAREST = 14  # a seller's lowest level: beyond 3.3 times its cost, the faintest hope would seem worth chasing
_ROUNDING = 1e-13  # keeps 0.6 × 5 from rounding down to 2


@_jit.state
class Constant(NamedTuple):
    auction: Format
    learns: bool
    shading: NDArray[Any]  # one record: the `fraction` to bid, and the `mean_value`
    curve: Curves

    @_jit.outline
    def price(self, request: Request, choice: Choice, note: Floats) -> tuple[int, float]:
        fraction, sign = self.shading[0].fraction, self.auction.sign()
        if self.learns and choice.draw < _PROBES:
            fraction = max(fraction - (1 + int(3 * choice.draw / _PROBES)) / STEPS, 1 / STEPS)
        wanted = sign * math.floor(sign * choice.worth * fraction**sign * (1 + sign * _ROUNDING))
        price = min(max(wanted, choice.low), choice.high)
        note[0] = fraction if price == wanted and choice.worth == request.value else 0.0
        return price, math.nan

    @_jit.outline
    def update(self, request: Request, observation: Observation, note: Floats) -> None:
        shading, value, sign = self.shading[0], max(request.value, 1.0), self.auction.sign()
        if not self.learns:
            return
        shading.mean_value += (value - shading.mean_value) / min(self.curve.clocks[0] + 1, _MEMORY)
        row, fraction = WINS if observation.won else LOSSES, note[0] or (max(observation.bid, 0.5) / value) ** sign
        if observation.at_most - observation.above == 1:
            row, fraction = EXACT, (max(observation.at_most, 0.5) / value) ** sign
        level = max(math.ceil(min(fraction, 2.0) * STEPS - 1e-9) - 1, 0)
        weight = value / max(shading.mean_value, 1.0)
        self.curve.add(0, row, min(level, STEPS - (row != EXACT)), weight)
        self.choose()

    def choose(self) -> None:
        most = 0.0
        for level in range(0 if self.auction.sign() > 0 else _DEAREST, STEPS):
            fraction = (level + 1) / STEPS
            surplus = self.auction.surplus(1.0, fraction ** self.auction.sign()) * self.curve.bounds[0, level]
            if surplus > most:
                most, self.shading[0].fraction = surplus, fraction

    def win_probability(self, request: Request, bid: int) -> float:
        return math.nan

    def note_width(self) -> int:
        return 1

    def check_notes(self, notes: Floats) -> None:
        pass

    def census(self) -> Census:
        return NO_CENSUS

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        hyperparameters, arrays = self.curve.dump()
        return hyperparameters, arrays | {"shading": self.shading.copy()}

    def restored(self, hyperparameters: dict[str, Any], arrays: Arrays) -> Self:
        copy_in({"shading": self.shading}, arrays)
        return self._replace(curve=self.curve.restored(hyperparameters, arrays))

    def merge(self, others: Sequence[Self]) -> None:
        if self.learns:
            self.shading[:] = max(others, key=lambda other: other.curve.clocks[0]).shading
            self.curve.merge([other.curve for other in others])
            self.choose()


def constant(auction: Format, fraction: float | None) -> Constant:
    shading = _jit.record(real="fraction mean_value")
    shading["fraction"] = fraction or 0.5
    return Constant(auction, fraction is None, shading, curves(1, STEPS, _MEMORY, _BONUS))
