"""The ways into an engine: one event, or arrays of them. Each is compiled when it is first used."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from crossbandit import _jit, draws
from crossbandit.auctions.arrays import Floats, Mask, Whole
from crossbandit.auctions.features.keys import MOST_KEYS, REFUSED, Keys, Request, count_keys
from crossbandit.auctions.features.requests import read
from crossbandit.auctions.formats import PROCUREMENT
from crossbandit.auctions.live import bidding, expiry, notices
from crossbandit.auctions.live.bidding import Auction
from crossbandit.auctions.live.costs import BILLED, Notice
from crossbandit.auctions.live.engine import Engine
from crossbandit.auctions.live.ids import NO_ID
from crossbandit.auctions.live.model import Outcome
from crossbandit.auctions.live.notices import BAD_MONEY
from crossbandit.auctions.live.routes import CEILING, Route, route_of

BUSY = -8  # the call must be made again, under the lock
NO_BID = len(notices.STATUSES)  # the status of a row that had no bid
UNTRUSTED = 8  # added to a kind of notice
TAKEN, REFUSED_ROW, OUT_OF_ORDER = range(3)  # what becomes of a batch of notices
NO_FLOATS, NO_WHOLE = np.zeros(0), np.zeros(0, np.int64)  # in place of an optional column
_FLOATS, _WHOLE, _MASK, _KEYS = NO_FLOATS, NO_WHOLE, np.zeros(0, np.bool_), np.zeros((0, 0), np.int64)


@_jit.inline
def bid_once(engine: Engine, value: float, limit: float, keys: Keys, exchange: int, now: float) -> tuple[int, float]:
    """A whole call for one auction, for compiled loops."""
    expiry.begin_call(engine, now, 0.0, 1, True)
    route = Route(exchange, 0, engine.auction.code)
    return bidding.bid(engine, Auction(value, limit, route, 1.0, math.nan, math.nan), keys)


@_jit.inline
def observe_once(engine: Engine, bid_id: int, result: int, minimum: float, now: float) -> None:
    """A whole call for one sound outcome, for compiled loops."""
    expiry.begin_call(engine, now, 0.0, 1, False)
    serial, campaign = notices.find(engine, bid_id)
    notices.take(engine, serial, campaign, math.nan, Notice(result, minimum, math.nan, math.nan, True))
    notices.follow(engine, serial)


def _bid(
    engine: Engine,
    value: float,
    limit: float,
    packed: bytes,
    route: int,
    multiplier: float,
    baseline: float,
    sent: float,
    now: float,
    system: float,
) -> tuple[int, float]:
    if engine.admitted[0] != engine.generation or engine.pending.needs_room(MOST_KEYS):
        return BUSY, math.nan
    has_wrong_limit = limit != 0 and (engine.auction.code == PROCUREMENT) != (route & CEILING != 0)
    count, _ = read(packed, 0, engine.keys)
    if count == REFUSED or has_wrong_limit or not (engine.tick.holds(value) and engine.tick.holds(limit)):
        return BAD_MONEY, math.nan
    expiry.begin_call(engine, now, system, 1, True)
    return bidding.bid(engine, Auction(value, limit, route_of(route), multiplier, baseline, sent), engine.keys[:count])


@_jit.inline
def _notice_of(kind: int, minimum: float, price: float, multiplier: float) -> Notice:
    return Notice(kind % UNTRUSTED, minimum, price, multiplier, kind < UNTRUSTED)


def _notice(
    engine: Engine,
    bid: tuple[int, float],
    kind: int,
    minimum: float,
    price: float,
    multiplier: float,
    now: float,
    system: float,
) -> int:
    if engine.admitted[0] != engine.generation:
        return BUSY
    serial, campaign = notices.find(engine, bid[0])
    notice = _notice_of(kind, minimum, price, multiplier)
    refusal = notices.refusal(engine, serial, notice)
    if refusal:
        return refusal
    expiry.begin_call(engine, now, system, 1, False)
    status = notices.take(engine, serial, campaign, bid[1], notice)
    notices.follow(engine, serial)
    return status


@_jit.inline
def _cell(column: Floats, row: int, default: float) -> float:
    return column[row] if len(column) else default


def _bid_many(
    engine: Engine,
    values: Floats,
    limits: Floats,
    keys: Keys,
    routes: Whole,
    multipliers: Floats,
    baselines: Floats,
    sent: Floats,
    now: float,
    system: float,
    ids: Whole,
    prices: Floats,
) -> None:
    expiry.begin_call(engine, now, system, len(values), True)
    for row in range(len(values)):
        options = _cell(multipliers, row, 1.0), _cell(baselines, row, math.nan), _cell(sent, row, math.nan)
        auction = Auction(values[row], limits[row], route_of(routes[row]), *options)
        ids[row], prices[row] = bidding.bid(engine, auction, keys[row, : count_keys(keys[row])])


@_jit.inline
def _row(kinds: Whole, minimums: Floats, prices: Floats, multipliers: Floats, row: int) -> Notice:
    amounts = _cell(minimums, row, math.nan), _cell(prices, row, math.nan), _cell(multipliers, row, math.nan)
    return _notice_of(kinds[row], *amounts)


def _notice_many(
    engine: Engine,
    ids: Whole,
    bid_prices: Floats,
    kinds: Whole,
    minimums: Floats,
    prices: Floats,
    multipliers: Floats,
    order: Whole,
    all_or_none: bool,
    now: float,
    system: float,
    statuses: Whole,
) -> int:
    """Take the rows in the order of bidding, which must be given unless they are in it.

    If it returns OUT_OF_ORDER, nothing has been taken, and `statuses` has the key to sort each row by.
    """
    last, is_in_order = -1, True
    for row in range(len(ids)):
        serial, _ = notices.find(engine, ids[row])
        statuses[row] = notices.refusal(engine, serial, _row(kinds, minimums, prices, multipliers, row))
        if ids[row] == NO_ID:
            statuses[row] = NO_BID
        elif statuses[row] and all_or_none:
            statuses[row + 1 :] = 0
            return REFUSED_ROW
        elif not statuses[row]:
            is_in_order &= serial > last
            last = serial
    if not (is_in_order or len(order)):
        for row in range(len(ids)):
            statuses[row] = 8 * notices.find(engine, ids[row])[0] + 2 * notices.rank(kinds[row] % UNTRUSTED)
            statuses[row] += kinds[row] % UNTRUSTED == BILLED
        return OUT_OF_ORDER

    expiry.begin_call(engine, now, system, len(ids), False)
    last = -1
    for place in range(len(ids)):
        row = order[place] if len(order) else place
        if not statuses[row]:
            serial, campaign = notices.find(engine, ids[row])
            if serial != last:
                notices.follow(engine, last)
            last = serial
            notice = _row(kinds, minimums, prices, multipliers, row)
            statuses[row] = notices.take(engine, serial, campaign, bid_prices[row], notice)
    notices.follow(engine, last)
    return TAKEN


def order_of(keys: Whole, amounts: list[Floats]) -> Whole:
    """The rows by their keys. Only where one bid has two notices of a kind do their amounts have to decide."""
    order = np.argsort(keys)
    return np.lexsort([*amounts, keys]) if (np.diff(keys[order]) == 0).any() else order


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
        engine.model.learn(request, exchanges[row], outcome, engine.note)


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
        return _jit.bind(_bid, self.engine, 0.0, 0.0, b"", 0, 0.0, 0.0, 0.0, 0.0, 0.0)

    @_jit.cached_property
    def notice(self) -> Callable[..., int]:
        return _jit.bind(_notice, self.engine, (0, 0.0), 0, 0.0, 0.0, 0.0, 0.0, 0.0)

    @_jit.cached_property
    def bid_many(self) -> Callable[..., Any]:
        examples = _FLOATS, _FLOATS, _KEYS, _WHOLE, _FLOATS, _FLOATS, _FLOATS, 0.0, 0.0, _WHOLE, _FLOATS
        return _jit.bind(_bid_many, self.engine, *examples, nogil=True)

    @_jit.cached_property
    def notice_many(self) -> Callable[..., int]:
        examples = _WHOLE, _FLOATS, _WHOLE, _FLOATS, _FLOATS, _FLOATS, _WHOLE, False, 0.0, 0.0, _WHOLE
        return _jit.bind(_notice_many, self.engine, *examples, nogil=True)

    @_jit.cached_property
    def learn(self) -> Callable[..., Any]:
        return _jit.bind(_learn, self.engine, _FLOATS, _WHOLE, _KEYS, _WHOLE, _FLOATS, _MASK, _FLOATS, nogil=True)

    @_jit.cached_property
    def suggest(self) -> Callable[..., Any]:
        return _jit.bind(_suggest, self.engine, _FLOATS, _WHOLE, _KEYS, _WHOLE, 0, _FLOATS, _FLOATS, nogil=True)

    @_jit.cached_property
    def predict(self) -> Callable[..., Any]:
        return _jit.bind(_predict, self.engine, _FLOATS, _WHOLE, _KEYS, _WHOLE, _WHOLE, _FLOATS, nogil=True)
