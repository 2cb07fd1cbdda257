"""What time does to bids: they expire, and are pushed out of the ring. Neither is by itself evidence of a loss."""

from crossbandit import _jit
from crossbandit.auctions.live import cursors, latecomers, settlement
from crossbandit.auctions.live.campaigns.accounts import accounts_of
from crossbandit.auctions.live.engine import Engine
from crossbandit.auctions.live.pending import NOTHING, RELEASED, HeldBid
from crossbandit.auctions.live.watermarks import BILLS, WINS


@_jit.inline
def begin_call(engine: Engine, now: float, system: float, rows: int, bidding: bool) -> None:
    """Begin a call of `rows` bids or notices. The times are as in `Clock.read`."""
    counters = engine.pending.counters[0]
    if not engine.clock.doubted_lead():
        engine.terms[0].first_in_doubt = counters.issued
    if engine.clock.read(now, system, bidding):
        _correct_times(engine)
    if counters.first_waiting < counters.issued and is_past_expiry(engine, engine.pending.bid(counters.first_waiting)):
        _expire(engine, cursors.MOST_STEPS + 2 * rows)  # bounded, so that no one bid pays for a million others
    if bidding:
        engine.traffic.add(0, engine.clock.calendar(), rows)


@_jit.inline
def is_past_expiry(engine: Engine, bid: HeldBid) -> bool:
    return bid.time + engine.terms[0].expire_after <= engine.clock.time()


@_jit.outline
def _correct_times(engine: Engine) -> None:
    """After a jump of the clock, date the bids that were made while it was in doubt, or wrongly ahead."""
    counters = engine.pending.counters[0]
    for serial in range(counters.issued - 1, counters.first_waiting - 1, -1):
        bid = engine.pending.bid(serial)
        if serial < engine.terms[0].first_in_doubt and bid.time <= engine.clock.time():
            break
        bid.time = engine.clock.time()
    engine.terms[0].first_in_doubt = counters.issued


@_jit.outline
def _expire(engine: Engine, most: int) -> None:
    counters = engine.pending.counters[0]
    for serial in range(counters.first_waiting, min(counters.issued, counters.first_waiting + most)):
        bid = engine.pending.bid(serial)
        if not is_past_expiry(engine, bid):
            break
        counters.first_waiting += 1
        time_out(engine, bid)
        if bid.hold != RELEASED or engine.watermarks.streams[bid.exchange, WINS].cursor <= serial:
            cursors.advance(engine, bid.exchange, 2, -1)
            settlement.settle(engine, serial)


@_jit.inline
def time_out(engine: Engine, bid: HeldBid) -> None:
    if bid.heard == NOTHING and not bid.timed_out:
        bid.timed_out = True
        for account in accounts_of(bid.campaign):
            engine.accounts.totals[account].expired += 1


@_jit.outline
def push_out(engine: Engine) -> None:
    """Forget the oldest bid. What it may still cost stays behind, as unconfirmed money."""
    pending = engine.pending
    counters = pending.counters[0]
    serial = counters.first_held
    bid = pending.bid(serial)
    counters.first_waiting = max(counters.first_waiting, serial + 1)
    streams = engine.watermarks.streams
    if serial == streams[bid.exchange, WINS].cursor or serial == streams[bid.exchange, BILLS].cursor:
        cursors.advance(engine, bid.exchange, 1, serial)
    if bid.hold != RELEASED:
        settlement.settle(engine, serial)
    if bid.learned != NOTHING:
        time_out(engine, bid)
    elif bid.heard == NOTHING and not bid.timed_out:
        for account in accounts_of(bid.campaign):
            engine.accounts.totals[account].pushed_out += 1

    latecomers.forget(engine, serial)
    counters.first_held += 1
