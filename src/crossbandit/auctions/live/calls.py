"""The ways into an engine from Python: one event, or arrays of them. Each is compiled when it is first used."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from crossbandit import _jit
from crossbandit.auctions.arrays import Floats, Whole
from crossbandit.auctions.features.keys import REFUSED, Keys, Request, count_keys
from crossbandit.auctions.features.requests import read
from crossbandit.auctions.live.engine import BAD_MONEY, BUSY, NEVER_ISSUED, Engine
from crossbandit.auctions.live.pending import LOGGED, LOST, NOTHING, WON

_FLOATS, _WHOLE, _KEYS = np.zeros(0), np.zeros(0, np.int64), np.zeros((0, 0), np.int64)


def _bid(
    engine: Engine, value: float, floor: float, packed: bytes, baseline: float, sent: float, clock: float
) -> tuple[int, float]:
    if engine.closed[0]:
        return BUSY, math.nan
    if not (engine.tick.holds(value) and engine.tick.holds(floor)):
        return BAD_MONEY, math.nan
    scratch = engine.scratch
    count, _ = read(packed, 0, scratch)
    if count == REFUSED:
        return BAD_MONEY, math.nan
    return engine.bid(value, floor, scratch[:count], baseline, sent, clock)


def _observe(engine: Engine, bid_id: int, result: int, minimum: float, price: float, clock: float) -> int:
    if engine.closed[0]:
        return BUSY
    return engine.refusal(bid_id, result, minimum) or engine.observe(bid_id, result, minimum, price, clock)


def _bill(engine: Engine, bid_id: int, charge: float, clock: float) -> int:
    return NEVER_ISSUED if engine.ledger.serial_of(bid_id) < 0 else engine.bill(bid_id, charge, clock)


def _bid_many(
    engine: Engine,
    values: Floats,
    floors: Floats,
    keys: Keys,
    baselines: Floats,
    sent: Floats,
    clock: float,
    ids: Whole,
    prices: Floats,
) -> None:
    for row in range(len(values)):
        ids[row], prices[row] = engine.bid(
            values[row], floors[row], keys[row, : count_keys(keys[row])], baselines[row], sent[row], clock
        )


def _observe_many(
    engine: Engine, ids: Whole, results: Whole, minimums: Floats, prices: Floats, clock: float, statuses: Whole
) -> int:
    """Returns -1, or else the first row that is refused, in which case nothing has been taken."""
    for row in range(len(ids)):
        statuses[row] = engine.refusal(ids[row], results[row], minimums[row]) if ids[row] else -1
        if ids[row] and statuses[row]:
            return row
    for row in range(len(ids)):
        if ids[row]:
            statuses[row] = engine.observe(ids[row], results[row], minimums[row], prices[row], clock)
    return -1


def _learn_many(
    engine: Engine, values: Floats, floors: Floats, keys: Keys, prices: Floats, won: Whole, minimums: Floats
) -> None:
    """Teach outcomes of bids that others made, as `observe` would, but with no ledger and no books.

    Each bid is on the tick, and at or above its floor.
    """
    tick, entry, note = engine.tick, engine.ledger.loose[0], engine.ledger.draft
    for row in range(len(values)):
        entry.price = int(tick.ticks(prices[row]) + 0.5)
        entry.value, entry.floor = tick.ticks(values[row]), tick.at_least(floors[row])
        entry.taught, entry.side = NOTHING, LOGGED
        engine.ledger.clear_draft()
        engine.teacher.teach(
            entry, keys[row, : count_keys(keys[row])], note, WON if won[row] else LOST, tick.ticks(minimums[row])
        )


def _chances(engine: Engine, values: Floats, floors: Floats, keys: Keys, prices: Floats, chances: Floats) -> None:
    tick, teacher = engine.tick, engine.teacher
    for row in range(len(values)):
        bid = max(math.floor(tick.ticks(prices[row])) - teacher.tie_step(), 0)
        request = Request(
            tick.ticks(values[row]),
            max(tick.at_least(floors[row]) - teacher.tie_step(), 0),
            keys[row, : count_keys(keys[row])],
        )
        chances[row] = teacher.policy.win_probability(request, bid)


class Calls:
    """These check no types: arrays must be contiguous, of one length, and of the dtype that their function names."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    @cached_property
    def bid(self) -> Callable[..., tuple[int, float]]:
        return _jit.bind(_bid, self.engine, 0.0, 0.0, b"", 0.0, 0.0, 0.0)

    @cached_property
    def observe(self) -> Callable[..., int]:
        return _jit.bind(_observe, self.engine, 0, 0, 0.0, 0.0, 0.0)

    @cached_property
    def bill(self) -> Callable[..., int]:
        return _jit.bind(_bill, self.engine, 0, 0.0, 0.0)

    @cached_property
    def bid_many(self) -> Callable[..., Any]:
        return _jit.bind(
            _bid_many, self.engine, _FLOATS, _FLOATS, _KEYS, _FLOATS, _FLOATS, 0.0, _WHOLE, _FLOATS, nogil=True
        )

    @cached_property
    def observe_many(self) -> Callable[..., int]:
        return _jit.bind(_observe_many, self.engine, _WHOLE, _WHOLE, _FLOATS, _FLOATS, 0.0, _WHOLE, nogil=True)

    @cached_property
    def learn_many(self) -> Callable[..., Any]:
        return _jit.bind(_learn_many, self.engine, _FLOATS, _FLOATS, _KEYS, _FLOATS, _WHOLE, _FLOATS, nogil=True)

    @cached_property
    def chances(self) -> Callable[..., Any]:
        return _jit.bind(_chances, self.engine, _FLOATS, _FLOATS, _KEYS, _FLOATS, _FLOATS, nogil=True)
