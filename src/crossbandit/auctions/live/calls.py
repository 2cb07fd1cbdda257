"""The ways into an engine from Python: one event, or arrays of them. Each is compiled when it is first used."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from crossbandit import _jit, draws
from crossbandit.auctions.arrays import Floats, Mask, Whole
from crossbandit.auctions.features.keys import MOST_KEYS, REFUSED, Keys, Request, count_keys
from crossbandit.auctions.features.requests import read
from crossbandit.auctions.formats import PROCUREMENT
from crossbandit.auctions.live.engine import BAD_MONEY, BUSY, Engine
from crossbandit.auctions.live.model import Outcome
from crossbandit.auctions.live.routes import CEILING, route_of

_FLOATS, _WHOLE, _MASK, _KEYS = np.zeros(0), np.zeros(0, np.int64), np.zeros(0, np.bool_), np.zeros((0, 0), np.int64)


def _bid(
    engine: Engine,
    value: float,
    limit: float,
    packed: bytes,
    route: int,
    baseline: float,
    sent: float,
    now: float,
    system: float,
) -> tuple[int, float]:
    if engine.admitted[0] != engine.generation or engine.pending.needs_room(MOST_KEYS):
        return BUSY, math.nan
    wrong_limit = limit != 0 and (engine.auction.code == PROCUREMENT) != (route & CEILING != 0)
    count, _ = read(packed, 0, engine.keys)
    if count == REFUSED or wrong_limit or not (engine.tick.holds(value) and engine.tick.holds(limit)):
        return BAD_MONEY, math.nan
    engine.advance(now, system, 1, True)
    return engine.offer(value, limit, engine.keys[:count], route_of(route), baseline, sent)


def _notice(
    engine: Engine,
    bid: tuple[int, float],
    kind: int,
    money: float,
    multiplier: float,
    now: float,
    system: float,
) -> int:
    if engine.admitted[0] != engine.generation:
        return BUSY
    bid_id, price = bid
    refusal = engine.refusal(bid_id, kind, money)
    if refusal:
        return refusal
    engine.advance(now, system, 1, False)
    return engine.notice(bid_id, kind, money, price, multiplier)


def _bid_many(
    engine: Engine,
    values: Floats,
    limits: Floats,
    keys: Keys,
    routes: Whole,
    baselines: Floats,
    sent: Floats,
    now: float,
    system: float,
    ids: Whole,
    prices: Floats,
) -> None:
    engine.advance(now, system, len(values), True)
    for row in range(len(values)):
        own, route = keys[row, : count_keys(keys[row])], route_of(routes[row])
        ids[row], prices[row] = engine.offer(values[row], limits[row], own, route, baselines[row], sent[row])


def _observe_many(
    engine: Engine,
    ids: Whole,
    results: Whole,
    minimums: Floats,
    prices: Floats,
    now: float,
    system: float,
    statuses: Whole,
) -> int:
    """Returns -1, or else the first row that is refused, in which case nothing has been taken."""
    for row in range(len(ids)):
        statuses[row] = engine.refusal(ids[row], results[row], minimums[row]) if ids[row] else -1
        if ids[row] and statuses[row]:
            return row
    engine.advance(now, system, len(ids), False)
    for row in range(len(ids)):
        if ids[row]:
            statuses[row] = engine.notice(ids[row], results[row], minimums[row], prices[row], 1.0)
    return -1


@_jit.inline
def _request(engine: Engine, value: float, limit: int, keys: Keys, exchange: int) -> Request:
    engine.clear_note()
    count = engine.model.keys_with_exchange(keys[: count_keys(keys)], exchange, engine.keys)
    return Request(value, limit, engine.keys[:count])


def _learn(
    engine: Engine,
    values: Floats,
    limits: Whole,
    keys: Keys,
    exchanges: Whole,
    bids: Floats,
    won: Mask,
    minimums: Floats,
) -> None:
    for row in range(len(values)):
        request = _request(engine, values[row], limits[row], keys[row], exchanges[row])
        outcome = Outcome(int(bids[row] + 0.5), won[row], minimums[row], True)
        step = engine.model.tie_step_after(request, exchanges[row], outcome)
        engine.model.update(request, outcome, step, engine.note, False)


def _suggest(
    engine: Engine,
    values: Floats,
    limits: Whole,
    keys: Keys,
    exchanges: Whole,
    first_draw: int,
    bids: Floats,
    probabilities: Floats,
) -> None:
    model, most = engine.model, engine.terms[0].max_bid
    for row in range(len(values)):
        request = _request(engine, values[row], limits[row], keys[row], exchanges[row])
        draw = math.nan if first_draw < 0 else draws.uniform(engine.key, 2 * (first_draw + row))
        bid, probability = model.choose(request, exchanges[row], engine.auction, values[row], most, draw, engine.note)
        bids[row], probabilities[row] = bid if bid else math.nan, probability


def _predict(
    engine: Engine, values: Floats, limits: Whole, keys: Keys, exchanges: Whole, bids: Whole, probabilities: Floats
) -> None:
    for row in range(len(values)):
        request = _request(engine, values[row], limits[row], keys[row], exchanges[row])
        probabilities[row] = engine.model.win_probability(request, exchanges[row], bids[row])


class Calls:
    """These check no types: arrays must be contiguous, of one length, and of the dtype that their function names.

    `bid` and `notice` return BUSY unless the lock admits them. The rest are called under the lock.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    @_jit.cached_property
    def bid(self) -> Callable[..., tuple[int, float]]:
        return _jit.bind(_bid, self.engine, 0.0, 0.0, b"", 0, 0.0, 0.0, 0.0, 0.0)

    @_jit.cached_property
    def notice(self) -> Callable[..., int]:
        return _jit.bind(_notice, self.engine, (0, 0.0), 0, 0.0, 0.0, 0.0, 0.0)

    @_jit.cached_property
    def bid_many(self) -> Callable[..., Any]:
        examples = _FLOATS, _FLOATS, _KEYS, _WHOLE, _FLOATS, _FLOATS, 0.0, 0.0, _WHOLE, _FLOATS
        return _jit.bind(_bid_many, self.engine, *examples, nogil=True)

    @_jit.cached_property
    def observe_many(self) -> Callable[..., int]:
        return _jit.bind(_observe_many, self.engine, _WHOLE, _WHOLE, _FLOATS, _FLOATS, 0.0, 0.0, _WHOLE, nogil=True)

    @_jit.cached_property
    def learn(self) -> Callable[..., Any]:
        return _jit.bind(_learn, self.engine, _FLOATS, _WHOLE, _KEYS, _WHOLE, _FLOATS, _MASK, _FLOATS, nogil=True)

    @_jit.cached_property
    def suggest(self) -> Callable[..., Any]:
        return _jit.bind(_suggest, self.engine, _FLOATS, _WHOLE, _KEYS, _WHOLE, 0, _FLOATS, _FLOATS, nogil=True)

    @_jit.cached_property
    def predict(self) -> Callable[..., Any]:
        return _jit.bind(_predict, self.engine, _FLOATS, _WHOLE, _KEYS, _WHOLE, _WHOLE, _FLOATS, nogil=True)
