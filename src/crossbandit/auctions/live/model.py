"""The policy as the engine uses it, in ticks.

A policy works in a market where ties win. On an exchange where they lose, every bid is made a tick better and read a
tick worse, so no policy needs to know.
"""

import math
from typing import NamedTuple

from crossbandit import _jit
from crossbandit.auctions.arrays import Floats, Whole
from crossbandit.auctions.features.keys import Keys, Request, insert
from crossbandit.auctions.formats import SECOND_PRICE, Format
from crossbandit.auctions.live.exchanges import Exchanges
from crossbandit.auctions.policies.base import NO_BID, Choice, Policy


class Outcome(NamedTuple):
    price: int
    won: bool
    minimum: float  # NaN if it is not known
    logged: bool  # whether another bidder made the bid


@_jit.state
class Model(NamedTuple):
    policy: Policy
    auction: Format
    exchanges: Exchanges
    lessons: Whole  # one number: the outcomes and corrections learned

    def keys_with_exchange(self, keys: Keys, exchange: int, scratch: Keys) -> int:
        """Copy `keys` to `scratch`, which they may already begin, and add the exchange's. Returns their count."""
        for index in range(len(keys)):
            scratch[index] = keys[index]
        return insert(scratch, len(keys), self.exchanges.habits[exchange].key) if exchange else len(keys)

    def shifted(self, request: Request, step: int) -> Request:
        return Request(request.value, self.auction.shifted(request.limit, step), request.features)

    @_jit.outline
    def choose(
        self, request: Request, exchange: int, auction: Format, worth: float, most: int, draw: float, note: Floats
    ) -> tuple[int, float]:
        """The bid, of at most `most`, and its win probability. The bid is 0 if none can profit."""
        low, high = auction.profitable(worth, request.limit)
        high, step = min(high, most), self.exchanges.tie_step(exchange)
        if low > high:
            return 0, 0.0
        if auction.code == SECOND_PRICE:
            return high, self.win_probability(request, exchange, high)
        shift = auction.sign() * step
        choice = Choice(worth - shift, low - shift, high - shift, draw)
        price, probability = self.policy.price(self.shifted(request, step), choice, note)
        return (0, 0.0) if price == NO_BID else (price + shift, probability)

    @_jit.outline
    def win_probability(self, request: Request, exchange: int, price: int) -> float:
        step = self.exchanges.tie_step(exchange)
        return self.policy.win_probability(self.shifted(request, step), self.auction.shifted(price, step))

    def tie_step_after(self, request: Request, exchange: int, outcome: Outcome) -> int:
        """Count an outcome that is about to be learned, and take what it shows of ties."""
        self.lessons[0] += 1
        from_rival = outcome.minimum > 0 and not (request.limit and self.auction.wins(request.limit, outcome.minimum))
        self.exchanges.weigh_tie(exchange, outcome.price, outcome.won, outcome.minimum if from_rival else math.nan)
        return self.exchanges.tie_step(exchange)

    @_jit.outline
    def update(self, request: Request, outcome: Outcome, step: int, note: Floats, undo: bool) -> None:
        seen = self.auction.observation(
            outcome.price, outcome.won, outcome.minimum, request.limit, step, outcome.logged
        )
        self.policy.update(self.shifted(request, step), seen, note, undo)
