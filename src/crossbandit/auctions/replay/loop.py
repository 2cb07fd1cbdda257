"""Running a bidder through a log, compiled. It sees each auction's price only as the rules reveal it."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit.auctions.arrays import Floats, Mask, Whole
from crossbandit.auctions.bidder import Bidder
from crossbandit.auctions.features.keys import Keys, count_keys
from crossbandit.auctions.formats import SECOND_PRICE
from crossbandit.auctions.live import calls
from crossbandit.auctions.live.engine import Engine
from crossbandit.auctions.live.ids import NO_ID
from crossbandit.auctions.live.pending import LOST, WON
from crossbandit.auctions.logs import Auctions
from crossbandit.auctions.replay.rules import REVEALS, Rules

_NEVER = 1e9  # seconds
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
    times: Floats,
    values: Floats,
    limits: Floats,
    keys: Keys,
    exchanges: Whole,
    minimums: Floats,
    needed: Whole,
    bids: Floats,
) -> None:
    notices = exchange.notices
    slot = first % len(notices)
    for row in range(len(values)):
        features = keys[row, : count_keys(keys[row])]
        bid_id, bids[row] = calls.bid_once(engine, values[row], limits[row], features, exchanges[row], times[row])
        won = engine.auction.wins(bids[row], engine.tick.money(needed[row]))
        sent = notices[slot]
        sent.id, sent.result = bid_id if won or exchange.sends_losses else NO_ID, WON if won else LOST
        sent.minimum = minimums[row] if (exchange.tells_winner if won else exchange.tells_loser) else math.nan
        slot = slot + 1 if slot + 1 < len(notices) else 0
        due = notices[slot]
        if due.id != NO_ID:
            calls.observe_once(engine, due.id, due.result, due.minimum, times[row])


def replay_bidder(rules: Rules, tick: float, seconds_an_auction: float | None = None, **settings: Any) -> Bidder:
    """A bidder with just the room that the rules need. Its clock counts auctions, unless it is told their pace."""
    wait = rules.expire_after or rules.delay + 1
    expire_after = wait if seconds_an_auction is None else wait * seconds_an_auction if rules.expire_after else _NEVER
    settings |= {"auction": rules.auction, "expire_after": expire_after, "max_pending": wait + 1}
    return Bidder(tick, **settings)


def play(bidder: Bidder, log: Iterable[Auctions], rules: Rules) -> Iterator[tuple[Auctions, Floats, Mask]]:
    """Yield each batch with its bids (NaN for none) and whether each won. A budget in seconds uses the log's times."""
    tells_winner, tells_loser = REVEALS[rules.feedback]
    tells_winner |= rules.format.code == SECOND_PRICE  # the winner pays that price
    exchange = Exchange(tells_winner, tells_loser, rules.expire_after is None, np.zeros(rules.delay + 1, _NOTICE))
    tick, timed, first = bidder.engine.tick, bool(bidder.budget and bidder.budget.seconds), 0
    for auctions in log:
        needed, bids = rules.needed(auctions, tick), np.empty(len(auctions))
        times = auctions.times if timed else np.arange(first, first + len(bids), dtype=np.float64)
        exchanges = auctions.exchange_numbers(bidder.exchange_numbers)
        columns = times, auctions.values, auctions.floors, auctions.keys, exchanges, rules.minimums(auctions), needed
        inputs = exchange, first, *(np.require(np.asarray(column), requirements=["C", "W"]) for column in columns), bids
        with bidder.lock:
            _jit.bind(_play, bidder.make_room(len(bids), auctions.keys.shape[1]), *inputs, nogil=True)(*inputs)
        first += len(bids)
        yield auctions, bids, rules.format.wins(bids, tick.money(needed))
