"""Forgetting a bid, and taking the notices that come after that. They are booked, and never learned."""

import numpy as np

from crossbandit import _jit
from crossbandit.auctions.formats import SECOND_PRICE
from crossbandit.auctions.live import costs, settlement
from crossbandit.auctions.live.campaigns.accounts import Entry
from crossbandit.auctions.live.costs import Claim, Notice
from crossbandit.auctions.live.engine import Engine
from crossbandit.auctions.live.forgotten import (
    IS_SPEND,
    IS_UNCONFIRMED,
    NO_BALANCE,
    NO_EXCHANGE,
    NOT_COUNTED,
    WAS_BOOKED,
    WAS_LOST_BY_CALLER,
    WAS_OTHER_FORMAT,
    Balance,
)
from crossbandit.auctions.live.holdout import NO_TRIAL
from crossbandit.auctions.live.pending import LOST, UNCONFIRMED, VOID


@_jit.inline
def forget(engine: Engine, serial: int) -> None:
    """Keep what a later notice will need of the oldest bid."""
    bid = engine.pending.bid(serial)
    forgotten = engine.forgotten
    is_other_format = (bid.auction == SECOND_PRICE) != (engine.auction.code == SECOND_PRICE)
    forgotten.remember(serial, WAS_BOOKED, bid.is_booked)
    forgotten.remember(serial, WAS_OTHER_FORMAT, is_other_format)
    forgotten.remember(serial, WAS_LOST_BY_CALLER, bid.heard == LOST and bid.is_trusted)

    balance = forgotten.balance(serial, serial)
    lacks_clearing_price = bid.is_booked and bid.auction == SECOND_PRICE and bid.price_source == costs.NO_SOURCE
    if bid.hold == UNCONFIRMED or bid.multiplier != 1 or lacks_clearing_price:
        balance.kind = IS_SPEND if bid.is_booked else IS_UNCONFIRMED if bid.hold == UNCONFIRMED else NOT_COUNTED
        balance.amount = settlement.cost_of_win(engine, bid) if bid.is_booked else bid.expected
        balance.multiplier = bid.impressions
        balance.exchange = bid.exchange
        balance.source = bid.price_source
    elif balance.kind != NO_BALANCE:  # memory that is never written costs nothing
        balance.kind = NO_BALANCE


@_jit.outline
def take(engine: Engine, serial: int, campaign: int, bid_price: float, notice: Notice) -> bool:
    """Returns whether spend changed. A win adds no surplus, since its value is gone. `bid_price` may be NaN."""
    forgotten = engine.forgotten
    first_held = engine.pending.counters[0].first_held
    if not forgotten.remembers(serial, first_held):
        return False
    if forgotten.recall(serial, WAS_LOST_BY_CALLER) and not notice.is_trusted:
        return False
    entry = Entry(serial, campaign, NO_TRIAL)
    balance = forgotten.balance(serial, first_held)
    was_booked = forgotten.recall(serial, WAS_BOOKED)
    if notice.kind in (LOST, VOID):
        _release(engine, entry, balance)
        if notice.kind == LOST and notice.is_trusted and not was_booked:
            forgotten.remember(serial, WAS_LOST_BY_CALLER, True)
        return False
    if was_booked and balance.kind != IS_SPEND:
        return False

    if balance.kind == NO_BALANCE:
        balance.multiplier = 1.0
        balance.exchange = NO_EXCHANGE
    is_second_price = (engine.auction.code == SECOND_PRICE) != forgotten.recall(serial, WAS_OTHER_FORMAT)
    price = costs.price_claimed(notice, bid_price, 0.0, is_second_price)
    impressions = costs.impressions_claimed(notice, np.float64(balance.multiplier))
    if not engine.tick.holds(price.amount):
        return False
    count = max(impressions.amount, np.float64(balance.multiplier)) if was_booked else impressions.amount
    cost = Claim(price.amount * count / engine.price_per, price.source)
    if was_booked:
        return _correct(engine, entry, balance, cost)

    was_held = _release(engine, entry, balance)
    forgotten.remember(serial, WAS_BOOKED, True)
    engine.pending.count_win(serial)
    _book(engine, entry, balance, 1, cost.amount, 0.0 if was_held else cost.amount)
    balance.kind = IS_SPEND
    balance.multiplier = count
    balance.amount, balance.source = cost
    return True


@_jit.inline
def _release(engine: Engine, entry: Entry, balance: Balance) -> bool:
    """Returns whether the bid had unconfirmed money."""
    if balance.kind != IS_UNCONFIRMED:
        return False
    balance.kind = NOT_COUNTED
    engine.accounts.hold(entry, UNCONFIRMED, 0.0, np.float64(balance.amount), -1)
    engine.exchanges[balance.exchange].unconfirmed -= np.float64(balance.amount)
    engine.exchanges[balance.exchange].quiet_bids = 0
    return True


@_jit.inline
def _correct(engine: Engine, entry: Entry, balance: Balance, cost: Claim) -> bool:
    """A cost that is known can only rise, since too little is left of the bid to weigh its notices in full."""
    booked = costs.recorded(balance.amount, balance.source)
    change = 0.0
    if costs.prevails(cost, booked) and (cost.amount > booked.amount or booked.source == costs.NO_SOURCE):
        balance.amount, balance.source = cost
        change = np.float64(balance.amount) - booked.amount  # both rounded alike, so that a repeat changes nothing
        _book(engine, entry, balance, 0, change, max(change, 0.0))
    return change != 0


@_jit.inline
def _book(engine: Engine, entry: Entry, balance: Balance, wins: int, spend: float, unreserved: float) -> None:
    engine.accounts.book(entry, wins, spend, unreserved)
    if balance.exchange != NO_EXCHANGE:
        engine.exchanges[balance.exchange].wins += wins
        engine.exchanges[balance.exchange].spend += spend
