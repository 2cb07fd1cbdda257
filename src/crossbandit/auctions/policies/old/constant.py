"""Bidding one fraction of every value: a given one, or the best on a win curve over fractions, weighted by value.

Where that is under the floor, it bids the floor.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit.auctions.policies.old.base import Floats, Outcome, Relatives, Request
from crossbandit.auctions.policies.old.curve import EXACT, LOSSES, WINS, newton_step, variances

_STEPS = 50  # level k is the factor (k + 1) / 50
_MEMORY = 100_000.0
_BONUS = 1.0  # standard deviations
_PROBES = 0.02
_REVIEW_EVERY = 32


@_jit.state
class Constant(NamedTuple):
    learns: bool
    now: NDArray[Any]  # one record: the `factor`, and the count and `mean_value` of `outcomes`
    counts: Floats
    prior: Floats
    mass: Floats
    scratch: Floats

    def price(self, request: Request, note: Floats) -> int:
        note[0] = self.now[0].factor
        if self.learns and request.draw < _PROBES:  # a little lower, in case a pile of prices lies there
            note[0] = max(note[0] - (1 + int(3 * request.draw / _PROBES)) / _STEPS, 1 / _STEPS)
        price = min(int(note[0] * request.worth * (1 + 1e-13)), request.high)
        if price < request.low:
            price, note[0] = request.low, 0.0
        return price

    def learn(self, outcome: Outcome, note: Floats, undo: bool) -> None:
        now, value = self.now[0], max(outcome.value, 1.0)
        if not self.learns:
            return
        if not undo:
            now.outcomes += 1
            now.mean_value += (value - now.mean_value) / min(now.outcomes, _MEMORY)
            note[1], note[2] = now.outcomes, value / now.mean_value
        weight = -note[2] * math.exp(min(note[1] - now.outcomes, 0.0) / _MEMORY) if undo else note[2]
        row, factor = WINS if outcome.at_most <= outcome.bid else LOSSES, note[0] if note[0] else outcome.bid / value
        if outcome.at_most - outcome.above == 1:
            row, factor = EXACT, outcome.at_most / value
        level = min(max(math.ceil(factor * _STEPS - 1e-9) - 1, 0), _STEPS - (row != EXACT))
        self.counts[row, level] = max(self.counts[row, level] + weight, 0.0)
        if not undo and now.outcomes % _REVIEW_EVERY == 0:
            self.review()

    @_jit.outline
    def review(self) -> None:
        for row in range(3):
            for level in range(_STEPS + 1):
                self.counts[row, level] = max(self.counts[row, level] * (1 - _REVIEW_EVERY / _MEMORY) - 1e-12, 0.0)
        newton_step(self.counts, self.prior, self.mass, self.scratch)
        variances(self.counts, self.prior, 10.0, self.mass, self.scratch)
        chance = most = 0.0
        for level in range(_STEPS):
            chance, factor = chance + self.mass[level], (level + 1) / _STEPS
            hope = (1 - factor) * (chance + _BONUS * math.sqrt(self.scratch[2, level]))
            if hope > most:
                most, self.now[0].factor = hope, factor

    def chance(self, segment: int, value: float, bid: int) -> float:
        return math.nan

    def note_width(self) -> int:
        return 3

    def in_use(self) -> Self:
        return self

    def check(self, notes: Floats) -> None:
        pass

    def pool(self, others: Relatives[Self]) -> None:
        now, start = self.now[0], self.counts.copy()
        gains = [other.now[0].outcomes - now.outcomes for other, _ in others]
        self.counts[:] *= math.exp(-sum(gains) / _MEMORY)
        for (other, _), gain in zip(others, gains, strict=True):
            self.counts[:] += np.maximum(other.counts - math.exp(-gain / _MEMORY) * start, 0)
        busiest = others[int(np.argmax(gains))][0]
        self.now[0] = now.outcomes + sum(gains), busiest.now[0].factor, busiest.now[0].mean_value
        self.mass[:] = busiest.mass


def constant(factor: float | None) -> Constant:
    now = _jit.record(whole="outcomes", real="factor mean_value")
    now["factor"] = factor or 0.5
    even = np.full(_STEPS + 1, 1 / (_STEPS + 1))
    return Constant(factor is None, now, np.zeros((3, _STEPS + 1)), 5 * even, even, np.zeros((3, _STEPS + 1)))
