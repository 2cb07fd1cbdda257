"""The policy as the engine uses it, in ticks.

A policy works in a market where ties win. On an exchange where they lose, every bid is made a tick better and read a
tick worse, so no policy needs to know.
"""

import math
from typing import NamedTuple

import numpy as np

from crossbandit import _jit
from crossbandit._jit.records import Table, table
from crossbandit.auctions.arrays import Floats, Whole
from crossbandit.auctions.features.keys import Keys, Request, insert
from crossbandit.auctions.formats import FIXED_PRICE, SECOND_PRICE, Format
from crossbandit.auctions.live import minimums
from crossbandit.auctions.live.minimums import Echoes, Ties
from crossbandit.auctions.live.routes import MOST_EXCHANGES
from crossbandit.auctions.policies.base import NO_BID, Choice, Policy

_UNCONTESTED = 0.9  # a win rate


class Outcome(NamedTuple):
    price: int
    won: bool
    minimum: float  # NaN if it is not known
    logged: bool  # whether another bidder made the bid


@_jit.state
class Model(NamedTuple):
    policy: Policy
    auction: Format
    exchange_keys: Keys  # each exchange's name, as a feature
    ties: Table[Ties]  # for each exchange
    echoes: Table[Echoes]  # for each exchange, of its losses and of its wins
    lessons: Whole  # one number: the outcomes learned

    def tie_step(self, exchange: int) -> int:
        return minimums.tie_step(self.ties[exchange])

    def keys_with_exchange(self, keys: Keys, exchange: int, scratch: Keys) -> int:
        """Copy `keys` to `scratch`, which they may already begin, and add the exchange's. Returns their count."""
        for index in range(len(keys)):
            scratch[index] = keys[index]
        return insert(scratch, len(keys), self.exchange_keys[exchange]) if exchange else len(keys)

    def shifted(self, request: Request, step: int) -> Request:
        return Request(request.value, self.auction.shifted(request.limit, step), request.features)

    @_jit.outline
    def choose(
        self, request: Request, exchange: int, auction: Format, value: float, most: int, draw: float, note: Floats
    ) -> tuple[int, float]:
        """The bid, of at most `most`, and its win probability. The bid is 0 if none can profit."""
        low, high = auction.profitable(value, request.limit)
        high = min(high, most)
        if low > high:
            return 0, 0.0
        if auction.code == FIXED_PRICE:
            return low, math.nan
        if auction.code == SECOND_PRICE:
            return high, self.win_probability(request, exchange, high)
        step = self.tie_step(exchange)
        shift = auction.sign() * step
        choice = Choice(value - shift, low - shift, high - shift, draw)
        price, probability = self.policy.price(self.shifted(request, step), choice, note)
        return (0, 0.0) if price == NO_BID else (price + shift, probability)

    @_jit.outline
    def win_probability(self, request: Request, exchange: int, price: int) -> float:
        step = self.tie_step(exchange)
        return self.policy.win_probability(self.shifted(request, step), self.auction.shifted(price, step))

    @_jit.outline
    def learn(self, request: Request, exchange: int, outcome: Outcome, note: Floats) -> None:
        minimum = self.believed_minimum(request, exchange, outcome)
        is_rivals = minimum > 0 and not self.is_limit(request, minimum)
        minimums.weigh_tie(self.ties[exchange], outcome.price, outcome.won, minimum if is_rivals else math.nan)
        step = self.tie_step(exchange)
        seen = self.auction.observation(outcome.price, outcome.won, minimum, request.limit, step, outcome.logged)
        self.policy.update(self.shifted(request, step), seen, note)
        self.lessons[0] += 1

    def is_limit(self, request: Request, minimum: float) -> bool:
        """Whether a minimum is only the floor or ceiling, which no rival met."""
        return bool(request.limit and self.auction.wins(request.limit, minimum))

    def believed_minimum(self, request: Request, exchange: int, outcome: Outcome) -> float:
        """The outcome's minimum to win, or NaN if it is false."""
        echoes = self.echoes[exchange, int(outcome.won)]
        # Protobuf gives 0 for no minimum. Where there really are no rivals, nearly every bid wins.
        may_be_unset = outcome.minimum == 0 and self.ties[exchange].win_rate < _UNCONTESTED
        if math.isnan(outcome.minimum) or (self.is_limit(request, outcome.minimum) and not may_be_unset):
            return outcome.minimum
        if not minimums.is_absurd(outcome.minimum, request.value, outcome.price):
            # A log's minimums are checked as a whole, before it is learned.
            if outcome.logged or not minimums.is_echo(echoes, outcome.minimum == outcome.price or may_be_unset):
                return outcome.minimum
            if not outcome.won:
                self.ties[exchange].ties_lose = 0.0  # the run before this looked like lost ties
        echoes.ignored += 1
        return math.nan


def model(policy: Policy, auction: Format) -> Model:
    rows = MOST_EXCHANGES + 1
    return Model(
        policy, auction, np.zeros(rows, np.int64), table(Ties, rows), table(Echoes, (rows, 2)), np.zeros(1, np.int64)
    )
