"""Taking a notice: what it adds to all that has been heard of its bid.

What is booked depends on the set of notices, and not on their order, apart from a caller's deliberate correction. A
notice is *trusted* if it comes from the caller. One that anybody with its URL could send never overrides a trusted one.
"""

import math
from typing import NamedTuple

import numpy as np

from crossbandit import _jit
from crossbandit.auctions.formats import SECOND_PRICE
from crossbandit.auctions.live import cursors, exchanges, expiry, minimums, settlement
from crossbandit.auctions.live.campaigns.accounts import Entry
from crossbandit.auctions.live.engine import Engine
from crossbandit.auctions.live.holdout import NO_TRIAL
from crossbandit.auctions.live.pending import (
    LOST,
    NOTHING,
    UNCONFIRMED,
    VOID,
    WAS_BOOKED,
    WAS_OTHER_FORMAT,
    WAS_UNCONFIRMED,
    WON,
)
from crossbandit.auctions.live.watermarks import BILLS, LONG_MEMORY, WINS, faded

BILLED = VOID + 1  # a kind of notice, beside LOST, WON and VOID
STATUSES = ("applied", "duplicate", "corrected", "expired")
APPLIED, DUPLICATE, CORRECTED, TOO_LATE = range(4)
BAD_MONEY, NEVER_ISSUED, CONTRADICTION, PRICE_OF_NO_WIN = -1, -2, -3, -4
MOST_IMPRESSIONS = 1e9  # that one play of an advertisement can count for

# Where a bid's price came from, from the weakest source to the strongest. Any trusted source outranks all the others.
_CLEARING_PRICE, _WIN_NOTICE, _BILL = range(1, 4)
_TRUSTED = _BILL


class Notice(NamedTuple):
    """Amounts are in money, and NaN if the notice has none."""

    kind: int
    minimum: float
    price: float  # what the win cost
    multiplier: float  # the impressions that it is for
    is_trusted: bool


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
        return _take_for_forgotten(engine, serial, campaign, bid_price, notice)
    bid = engine.pending.bid(serial)
    if expiry.is_past_expiry(engine, bid):
        expiry.time_out(engine, bid)  # in case a long queue of others is ahead of it
    was_billed = bid.is_billed
    had_outcome = bid.has_outcome

    result = WON if notice.kind == BILLED else notice.kind
    is_overruled = bid.is_trusted and not notice.is_trusted and (result != bid.heard or bid.is_withdrawn)
    is_news = not is_overruled and _hear(engine, serial, result, notice)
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
def _hear(engine: Engine, serial: int, result: int, notice: Notice) -> bool:
    """Add a notice to its bid's record. Returns whether it was news."""
    bid = engine.pending.bid(serial)
    exchange = engine.exchanges[bid.exchange]
    exchange.reports_losses |= result == LOST
    supersedes = notice.is_trusted and not bid.is_trusted and result != bid.heard
    overrides = supersedes or rank(result) > rank(bid.heard)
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
    bid.is_trusted |= notice.is_trusted
    bid.has_outcome |= is_first_outcome

    is_repriced = result == WON and _hear_cost(engine, serial, notice)
    is_first_bill = notice.kind == BILLED and not bid.is_billed
    if is_first_bill:
        bid.is_billed = True
        exchanges.count_bill(exchange)
        _receive(engine, serial, BILLS)
    bid.is_bill_trusted |= notice.kind == BILLED and notice.is_trusted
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
    is_second_price = bid.auction == SECOND_PRICE
    price = notice.price
    source = _BILL if notice.kind == BILLED else _WIN_NOTICE
    if math.isnan(price) and is_second_price and not math.isnan(notice.minimum):
        price = engine.tick.money(min(max(engine.tick.ticks(notice.minimum), bid.limit), bid.price))
        source = _CLEARING_PRICE
    source += _TRUSTED * notice.is_trusted
    paid = settlement.price_paid(engine, bid)
    impressions = bid.impressions

    if notice.is_trusted:
        is_correction = source == bid.price_source and source > _TRUSTED + _CLEARING_PRICE
        is_taken = source > bid.price_source or is_correction or (source == bid.price_source and price > paid)
        if is_taken and not math.isnan(notice.multiplier):
            impressions = notice.multiplier
        elif is_taken and notice.kind == BILLED and not math.isnan(price):
            impressions = bid.multiplier
    else:
        # Only a clearing price that a bill left out may lower that bill.
        may_lower = source > bid.price_source and (not bid.is_billed or (is_second_price and notice.kind != BILLED))
        is_open = bid.price_source <= source and not (bid.is_bill_trusted and notice.kind == BILLED)
        is_taken = is_open and (may_lower or price >= paid)
        if is_open and (notice.multiplier > impressions or (notice.multiplier > 0 and not bid.is_billed)):
            impressions = notice.multiplier
    is_taken = is_taken and not math.isnan(price)

    has_changed = (is_taken and price != paid) or impressions != bid.impressions
    is_rebooked = has_changed and bid.is_booked
    if is_rebooked:
        settlement.book(engine, serial, -1)
    bid.impressions = impressions
    if is_taken:
        bid.reported_price = price
        bid.price_source = source
        if is_second_price and math.isnan(bid.minimum) and engine.tick.ticks(price) <= bid.price:
            bid.minimum = engine.tick.ticks(price)
    if is_rebooked:
        settlement.book(engine, serial, 1)
    return has_changed


@_jit.outline
def _take_for_forgotten(engine: Engine, serial: int, campaign: int, bid_price: float, notice: Notice) -> int:
    """Book a win once, in place of any unconfirmed money. It adds no surplus, since its value is gone."""
    pending = engine.pending
    if not pending.remembers(serial):
        return TOO_LATE
    entry = Entry(serial, campaign, NO_TRIAL)
    was_held = pending.recall(serial, WAS_UNCONFIRMED) and engine.tick.holds(bid_price)
    if was_held:
        pending.remember(serial, WAS_UNCONFIRMED, False)
        engine.accounts.hold(entry, UNCONFIRMED, 0.0, float(np.float32(bid_price / engine.price_per)), -1)

    is_second_price = (engine.auction.code == SECOND_PRICE) != pending.recall(serial, WAS_OTHER_FORMAT)
    paid = notice.price
    if math.isnan(paid):
        paid = notice.minimum if is_second_price and not notice.minimum > bid_price else math.nan
        paid = bid_price if math.isnan(paid) else paid
    if notice.kind in (LOST, VOID) or not engine.tick.holds(paid) or pending.recall(serial, WAS_BOOKED):
        return TOO_LATE
    pending.remember(serial, WAS_BOOKED, True)
    pending.count_win(serial)
    spend = paid * (1.0 if math.isnan(notice.multiplier) else notice.multiplier) / engine.price_per
    engine.accounts.book(entry, 1, spend, 0.0 if was_held else spend)
    return APPLIED if notice.kind == BILLED else TOO_LATE
