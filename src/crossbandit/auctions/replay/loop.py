"""Running a bidder through a log, compiled. It sees each auction's price only as the rules reveal it."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit.auctions.arrays import Floats, Whole
from crossbandit.auctions.bidder import Bidder
from crossbandit.auctions.features.keys import Keys, count_keys
from crossbandit.auctions.live.engine import Engine
from crossbandit.auctions.live.ids import NO_ID
from crossbandit.auctions.live.pending import LOST, WON
from crossbandit.auctions.logs import Auctions
from crossbandit.auctions.replay.rules import REVEALS, Rules

_NOTICE = np.dtype((np.record, [("id", np.int64), ("result", np.int64), ("minimum", np.float64)]))


class Exchange(NamedTuple):
    tells_winner: bool
    tells_loser: bool
    sends_losses: bool
    notices: NDArray[Any]  # on their way to the bidder: a ring with one for each auction of delay, and one more


def _play(
    engine: Engine,
    exchange: Exchange,
    first: int,
    values: Floats,
    floors: Floats,
    keys: Keys,
    minimums: Floats,
    needed: Whole,
    bids: Floats,
) -> None:
    notices = exchange.notices
    slot = first % len(notices)
    for row in range(len(values)):
        clock = float(first + row)
        bid_id, bids[row] = engine.bid(values[row], floors[row], keys[row, : count_keys(keys[row])], 0, clock)
        won = bids[row] >= engine.tick.money(needed[row])
        sent = notices[slot]
        sent.id, sent.result = bid_id if won or exchange.sends_losses else NO_ID, WON if won else LOST
        sent.minimum = minimums[row] if (exchange.tells_winner if won else exchange.tells_loser) else math.nan
        slot = slot + 1 if slot + 1 < len(notices) else 0
        due = notices[slot]
        if due.id != NO_ID:
            engine.observe(due.id, due.result, due.minimum, clock)


def replay_bidder(rules: Rules, tick: float, **settings: Any) -> Bidder:
    """A bidder whose clock counts auctions, with just the room that the rules need."""
    wait = rules.expire_after or rules.delay + 1
    return Bidder(tick, expire_after=wait, max_pending=wait + 1, **settings)


def play(bidder: Bidder, log: Iterable[Auctions], rules: Rules) -> Iterator[tuple[Auctions, Floats, NDArray[np.bool_]]]:
    """Yield each batch with its bids (NaN for none) and whether each won."""
    exchange = Exchange(*REVEALS[rules.feedback], rules.expire_after is None, np.zeros(rules.delay + 1, _NOTICE))
    floats, whole, tick = np.zeros(0), np.zeros(0, np.int64), bidder.engine.tick
    loop = _jit.bind(
        _play, bidder.engine, exchange, 0, floats, floats, whole.reshape(0, 0), floats, whole, floats, nogil=True
    )
    first = 0
    for auctions in log:
        needed, bids = rules.needed(auctions, tick), np.empty(len(auctions.values))
        minimums = np.maximum(auctions.prices, auctions.floors)
        with bidder.lock:
            loop(exchange, first, auctions.values, auctions.floors, auctions.keys, minimums, needed, bids)
        first += len(bids)
        yield auctions, bids, bids >= tick.money(needed)
