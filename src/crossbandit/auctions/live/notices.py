"""Taking a notice: what it adds to all that has been heard of its bid.

What is booked depends on the set of notices, and not on their order, apart from a caller's correction of a price and a
loss that withdraws an unbilled win. A notice is *trusted* if it comes from the caller. One that anybody with its URL
could send never overrides a trusted one.
"""

import math

from crossbandit import _jit
from crossbandit.auctions.formats import SECOND_PRICE
from crossbandit.auctions.live import costs, cursors, exchanges, expiry, latecomers, minimums, settlement
from crossbandit.auctions.live.costs import BILLED, Notice
from crossbandit.auctions.live.engine import Engine
from crossbandit.auctions.live.pending import LOST, NOTHING, VOID, WON, HeldBid
from crossbandit.auctions.live.watermarks import BILLS, LONG_MEMORY, WINS, faded

STATUSES = ("applied", "duplicate", "corrected", "expired")
APPLIED, DUPLICATE, CORRECTED, TOO_LATE = range(4)
BAD_MONEY, NEVER_ISSUED, CONTRADICTION, PRICE_OF_NO_WIN = -1, -2, -3, -4
MOST_IMPRESSIONS = 1e9  # that one play of an advertisement can count for


@_jit.inline
def rank(kind: int) -> int:
    """A notice overrides only an outcome of a lower rank."""
    return 0 if kind == NOTHING else 1 if kind == VOID else 2 if kind == LOST else 3


@_jit.inline
def find(engine: Engine, bid_id: int) -> tuple[int, int]:
    """The serial of a bid, or -1, and its campaign."""
    serial, campaign = engine.ids.find(bid_id, engine.pending.counters[0].issued, engine.terms[0].campaigns)
    is_anothers = engine.pending.holds(serial) and engine.pending.bid(serial).campaign != campaign
    return -1 if is_anothers else serial, campaign


@_jit.inline
def refusal(engine: Engine, serial: int, notice: Notice) -> int:
    """Why a notice cannot be taken, or 0."""
    if serial < 0:
        return NEVER_ISSUED
    for money in (notice.minimum, notice.price):
        if not (math.isnan(money) or engine.tick.holds(money)):
            return BAD_MONEY
    if notice.multiplier < 0 or notice.multiplier > MOST_IMPRESSIONS:
        return BAD_MONEY
    if notice.kind in (LOST, VOID) and not math.isnan(notice.price):
        return PRICE_OF_NO_WIN
    if notice.kind == VOID or math.isnan(notice.minimum) or not engine.pending.holds(serial):
        return 0
    bid = engine.pending.bid(serial)
    minimum = engine.tick.ticks(notice.minimum)
    is_impossible = engine.auction.contradicts(bid.price, notice.kind != LOST, minimum)
    return CONTRADICTION if is_impossible and not minimums.is_absurd(minimum, bid.value, bid.price) else 0


@_jit.outline
def take(engine: Engine, serial: int, campaign: int, bid_price: float, notice: Notice) -> int:
    """Take a notice that has no `refusal`, and return its status. Call `follow` after a bid's last notice of a call.

    `bid_price` is needed only once the bid is no longer held, and may be NaN.
    """
    if not engine.pending.holds(serial):
        is_booked = latecomers.take(engine, serial, campaign, bid_price, notice)
        return APPLIED if is_booked and notice.kind == BILLED else TOO_LATE
    bid = engine.pending.bid(serial)
    if expiry.is_past_expiry(engine, bid):
        expiry.time_out(engine, bid)  # in case a long queue of others is ahead of it
    was_billed = bid.is_billed
    had_outcome = bid.has_outcome

    is_news = not _is_overruled(bid, notice) and _hear(engine, serial, notice)
    if is_news:
        engine.exchanges[bid.exchange].quiet_bids = 0
        settlement.settle(engine, serial)

    if notice.kind == BILLED:
        return DUPLICATE if not is_news else CORRECTED if was_billed else APPLIED
    if bid.timed_out:
        return TOO_LATE
    return DUPLICATE if not is_news else CORRECTED if had_outcome else APPLIED


@_jit.inline
def follow(engine: Engine, serial: int) -> None:
    """Learn all that the notices for this bid have made ready."""
    if engine.pending.holds(serial):
        cursors.advance(engine, engine.pending.bid(serial).exchange, cursors.MOST_STEPS, -1)


@_jit.inline
def _result(notice: Notice) -> int:
    return WON if notice.kind == BILLED else notice.kind


@_jit.inline
def _is_overruled(bid: HeldBid, notice: Notice) -> bool:
    """Whether the caller has said otherwise. A void bid may yet have been shown, so only a loss rules out a bill."""
    if notice.is_trusted or not bid.is_trusted:
        return False
    return bid.heard == LOST if notice.kind == BILLED else notice.kind != bid.heard


@_jit.inline
def _overrides(bid: HeldBid, notice: Notice) -> bool:
    result = _result(notice)
    overrules = notice.is_trusted and not bid.is_trusted and not (result == VOID and bid.is_billed)
    return rank(result) > rank(bid.heard) or (overrules and result != bid.heard)


@_jit.inline
def _hear(engine: Engine, serial: int, notice: Notice) -> bool:
    """Add a notice to its bid's record. Returns whether it was news."""
    bid = engine.pending.bid(serial)
    exchange = engine.exchanges[bid.exchange]
    result = _result(notice)
    exchange.reports_losses |= result == LOST
    overrides = _overrides(bid, notice)
    if not overrides and result != bid.heard:
        # A win can still be lost in mediation, or fail to load. Only where bills come does that make it free.
        withdraws = settlement.awaits_bill(bid) and engine.needs_bills(bid.exchange)
        bid.is_withdrawn |= withdraws
        return withdraws

    adds_minimum = result != VOID and not math.isnan(notice.minimum) and (overrides or math.isnan(bid.minimum))
    is_first_outcome = notice.kind != BILLED and not bid.has_outcome
    amends = bid.has_outcome and ((overrides and result == WON) or adds_minimum)
    if amends or is_first_outcome:
        exchange.amended_share = faded(exchange.amended_share, amends, LONG_MEMORY)
    if overrides:
        _replace_outcome(engine, serial, result)
    elif amends:
        engine.watermarks.measure_lateness(bid.exchange, WINS, bid.position)
    if adds_minimum:
        bid.minimum = engine.tick.ticks(notice.minimum)
    bid.is_trusted = notice.is_trusted or (bid.is_trusted and not overrides)
    bid.has_outcome |= is_first_outcome

    has_amounts = not (math.isnan(notice.price) and math.isnan(notice.multiplier))
    is_bare_repeat = notice.kind == BILLED and bid.is_billed and not has_amounts
    is_repriced = result == WON and not is_bare_repeat and _hear_cost(engine, serial, notice)
    is_first_bill = notice.kind == BILLED and not bid.is_billed
    if is_first_bill:
        bid.is_billed = True
        exchanges.count_bill(exchange)
        _receive(engine, serial, BILLS)
    return overrides or adds_minimum or is_first_outcome or is_repriced or is_first_bill


@_jit.inline
def _replace_outcome(engine: Engine, serial: int, result: int) -> None:
    bid = engine.pending.bid(serial)
    bid.heard = result
    bid.minimum = math.nan
    bid.is_billed = False
    if result == WON:
        exchanges.count_win(engine.exchanges[bid.exchange], engine.clock.time())
        _receive(engine, serial, WINS)


@_jit.outline
def _receive(engine: Engine, serial: int, kind: int) -> None:
    bid = engine.pending.bid(serial)
    bids = engine.exchanges[bid.exchange].bids
    seconds = max(engine.clock.time() - bid.time, 0.0)
    engine.watermarks.receive(bid.exchange, kind, bid.position, bids, seconds, engine.terms[0].expire_after)
    engine.pending.count_win(serial)


@_jit.inline
def _hear_cost(engine: Engine, serial: int, notice: Notice) -> bool:
    """Take what a notice says of a win's price and impressions. Returns whether its cost changed."""
    bid = engine.pending.bid(serial)
    tick = engine.tick
    is_second_price = bid.auction == SECOND_PRICE
    if notice.minimum == 0 and minimums.is_suspect(engine.model.echoes[bid.exchange, 1]):
        notice = Notice(notice.kind, math.nan, notice.price, notice.multiplier, notice.is_trusted)
    old_price = costs.recorded(settlement.price_paid(engine, bid), bid.price_source)
    old_impressions = costs.recorded(bid.impressions, bid.impressions_source)
    price = costs.price_claimed(notice, tick.money(bid.price), tick.money(bid.limit), is_second_price)
    impressions = costs.impressions_claimed(notice, bid.multiplier)
    price = price if costs.prevails(price, old_price) else old_price
    impressions = impressions if costs.prevails(impressions, old_impressions) else old_impressions

    has_changed = price.amount != old_price.amount or impressions.amount != old_impressions.amount
    is_rebooked = has_changed and bid.is_booked
    if is_rebooked:
        settlement.book(engine, serial, -1)
    bid.reported_price, bid.price_source = price
    bid.impressions, bid.impressions_source = impressions
    if is_rebooked:
        settlement.book(engine, serial, 1)

    is_clearing_price = is_second_price and price.source != costs.NO_SOURCE and tick.ticks(price.amount) <= bid.price
    if is_clearing_price and math.isnan(bid.minimum):
        bid.minimum = tick.ticks(price.amount)
    return has_changed
