"""Baseline: a fading histogram of prices for each band of value, which is Kaplan–Meier where losses are censored."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from crossbandit import _jit
from crossbandit.auctions.arrays import Floats, Whole
from crossbandit.auctions.features.keys import Request
from crossbandit.auctions.formats import Format, Observation
from crossbandit.auctions.policies.base import NO_CENSUS, Census, Choice
from crossbandit.auctions.policies.curve import EXACT, LOSSES, WINS, Curves, curves
from crossbandit.auctions.ticks import MOST_TICKS
from crossbandit.checkpoint import Arrays

_BAND_WIDTH = 0.33  # in ln(value)
_BANDS = math.ceil(math.log(MOST_TICKS) / _BAND_WIDTH)
_LEVELS = 160  # for each band: evenly spaced up to its largest value, or for a seller up to ten times its cost
_SELLER_REACH = 10.0
_MEMORY, _BONUS = 15_000.0, 0.3


@_jit.state
class Histogram(NamedTuple):
    auction: Format
    levels: Whole  # each band's bids, from the least likely to win to the most
    curves: Curves

    def place(self, request: Request, price: int) -> tuple[int, int]:
        """The request's band, and its first level that wins against `price`."""
        band = min(int(math.log(max(request.value, 1.0)) / _BAND_WIDTH), _BANDS - 1)
        level, end = 0, _LEVELS
        while level < end:
            middle = (level + end) // 2
            level, end = (level, middle) if self.auction.wins(self.levels[band, middle], price) else (middle + 1, end)
        return band, level

    @_jit.outline
    def price(self, request: Request, choice: Choice, note: Floats) -> tuple[int, float]:
        band, first = self.place(request, choice.low if self.auction.sign() > 0 else choice.high)
        best, most = choice.low if self.auction.sign() > 0 else choice.high, 0.0
        jitter = 1.0 if math.isnan(choice.draw) else 1 + 0.02 * (choice.draw - 0.5)  # so that near ties both get tried
        for level in range(first, _LEVELS):
            bid = self.levels[band, level]
            surplus = self.auction.surplus(jitter * choice.worth, bid) * self.curves.bounds[band, level]
            if surplus > most and choice.low <= bid <= choice.high:
                best, most = bid, surplus
        return best, self.win_probability(request, best)

    @_jit.outline
    def update(self, request: Request, observation: Observation, note: Floats) -> None:
        exact = observation.at_most - observation.above == 1
        band, level = self.place(request, observation.at_most if exact else observation.bid)
        row = EXACT if exact else WINS if observation.won else LOSSES
        self.curves.add(band, row, min(level, _LEVELS - (not exact)), 1.0)

    @_jit.outline
    def win_probability(self, request: Request, bid: int) -> float:
        band, beyond = self.place(request, bid + self.auction.sign())
        probability = 0.0
        for level in range(beyond):
            probability += self.curves.masses[band, level]
        return min(probability, 1.0)

    def note_width(self) -> int:
        return 0

    def check_notes(self, notes: Floats) -> None:
        pass

    def census(self) -> Census:
        return NO_CENSUS

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        return self.curves.dump()

    def restored(self, hyperparameters: dict[str, Any], arrays: Arrays) -> Self:
        return self._replace(curves=self.curves.restored(hyperparameters, arrays))

    def merge(self, others: Sequence[Self]) -> None:
        self.curves.merge([other.curves for other in others])


@functools.cache
def _levels(sign: int) -> Whole:
    edges, steps = np.exp(_BAND_WIDTH * np.arange(_BANDS + 1))[:, None], np.arange(1, _LEVELS + 1)
    if sign > 0:
        return np.asarray(np.maximum(np.round(edges[1:] * steps / _LEVELS), steps), np.int64)
    return np.asarray(
        np.maximum(np.round(edges[:-1] * _SELLER_REACH ** (steps / _LEVELS)), edges[:-1] + steps), np.int64
    )[:, ::-1].copy()


def histogram(auction: Format) -> Histogram:
    return Histogram(auction, _levels(auction.sign()), curves(_BANDS, _LEVELS, _MEMORY, _BONUS))
