"""Bidding one fraction of every value: a given one, or the best of 19 by discounted UCB on the surplus earned."""

import math
from typing import NamedTuple, Self

import numpy as np

from crossbandit import _jit
from crossbandit.auctions.strategies.base import NO_BID, Floats, Outcome, Relatives, Request

_FACTORS = 19  # 0.05 to 0.95
_MEMORY = 100_000.0
_BONUS = 1.5
_REVIEW_EVERY = 16
VALUE, SURPLUS, SQUARES, TRIES = range(4)
FACTOR, OUTCOMES = range(2)


@_jit.state
class Constant(NamedTuple):
    learns: bool
    now: Floats  # FACTOR and OUTCOMES
    sums: Floats  # for each factor, VALUE to TRIES

    def price(self, request: Request, note: Floats) -> int:
        note[0] = self.now[FACTOR]
        price = min(int(self.now[FACTOR] * request.worth * (1 + 1e-13)), request.high)
        return price if price >= request.low else NO_BID

    def learn(self, outcome: Outcome, note: Floats, undo: bool) -> None:
        if not self.learns:
            return
        if not undo:
            self.now[OUTCOMES] += 1
            note[1] = self.now[OUTCOMES]
        weight = -math.exp(min(note[1] - self.now[OUTCOMES], 0.0) / _MEMORY) if undo else 1.0
        factor = note[0] if note[0] else outcome.bid / max(outcome.value, 1.0)
        sums = self.sums[min(max(int(factor * (_FACTORS + 1) + 0.5) - 1, 0), _FACTORS - 1)]
        surplus = (outcome.value - outcome.bid) * (outcome.at_most <= outcome.bid)
        sums[VALUE] += weight * outcome.value
        sums[SURPLUS] += weight * surplus
        sums[SQUARES] += weight * surplus * surplus
        sums[TRIES] += weight
        if not undo and self.now[OUTCOMES] % _REVIEW_EVERY == 0:
            self.review()

    @_jit.outline
    def review(self) -> None:
        most = -math.inf
        for arm in range(_FACTORS):
            sums, factor = self.sums[arm], (arm + 1) / (_FACTORS + 1)
            for column in range(4):
                sums[column] *= 1 - _REVIEW_EVERY / _MEMORY
            hope = (sums[SURPLUS] + _BONUS * math.sqrt(max(sums[SQUARES], 0.0))) / max(sums[VALUE], 1e-9)
            hope += 5 * (1 - factor) / max(sums[TRIES], 1e-9)  # a factor that has never won may yet
            if hope > most:
                most, self.now[FACTOR] = hope, factor

    def chance(self, segment: int, value: float, bid: int) -> float:
        return math.nan

    def note_width(self) -> int:
        return 2

    def in_use(self) -> Self:
        return self

    def check(self, notes: Floats) -> None:
        pass

    def pool(self, others: Relatives[Self]) -> None:
        gains = [other.now[OUTCOMES] - self.now[OUTCOMES] for other, _ in others]
        added = sum(
            other.sums - math.exp(-gain / _MEMORY) * self.sums for (other, _), gain in zip(others, gains, strict=True)
        )
        self.sums[:] = math.exp(-sum(gains) / _MEMORY) * self.sums + added
        self.now[OUTCOMES] += sum(gains)


def constant(factor: float | None) -> Constant:
    return Constant(factor is None, np.array([factor or 0.5, 0.0]), np.zeros((_FACTORS, 4)))
