"""Making one bid: pacing, the policy or the holdout's baseline, probes, and the budget's last word."""

import math
from typing import NamedTuple

from crossbandit import _jit, draws
from crossbandit.auctions.features.keys import Keys, Request
from crossbandit.auctions.formats import FIXED_PRICE, Format
from crossbandit.auctions.live import cursors, expiry, probes, settlement
from crossbandit.auctions.live.campaigns.accounts import CURRENT, accounts_of
from crossbandit.auctions.live.engine import Engine
from crossbandit.auctions.live.holdout import BASELINE, NO_TRIAL, OURS, is_held_out
from crossbandit.auctions.live.ids import NO_ID
from crossbandit.auctions.live.pending import NO_SERIAL
from crossbandit.auctions.live.routes import Route
from crossbandit.auctions.live.watermarks import BILLS, WINS


class Auction(NamedTuple):
    """What a caller says of one auction, apart from its features. Amounts are in money."""

    value: float
    limit: float  # the floor or ceiling, or 0
    route: Route
    multiplier: float  # the impressions that a win counts for
    baseline: float  # the caller's own bid, or NaN
    sent: float  # in a journal, the price that was really bid; otherwise NaN


class Offer(NamedTuple):
    price: int  # in ticks; 0 for no bid
    probability: float
    is_probe: bool


@_jit.inline
def bid(engine: Engine, auction: Auction, keys: Keys) -> tuple[int, float]:
    """The id and price of a bid, or NO_ID. The call must have begun with `expiry.begin_call`."""
    tick = engine.tick
    route = auction.route
    rules = Format(route.auction)
    count = engine.model.keys_with_exchange(keys, route.exchange, engine.keys)
    request = Request(tick.ticks(auction.value), rules.limit(tick, auction.limit), engine.keys[:count])
    number = engine.accounts.totals[0].auctions
    side = NO_TRIAL
    if not math.isnan(auction.baseline):
        side = BASELINE if is_held_out(engine.key, number, engine.terms[0].holdout) else OURS
    engine.accounts.count_auction(route.campaign, side, 0 < request.value < 1)

    cursors.count_pause(engine, route.exchange)
    multiplier = _pacing_multiplier(engine, route.campaign, side)
    offer = _paced_offer(engine, auction, request, side, number, multiplier)
    is_blind = probes.watch_for_outage(engine, route.exchange)
    overdue = probes.overdue(engine, route.campaign, route.exchange)
    if offer.price and (is_blind or overdue > 1):
        offer = _offer_in_silence(engine, auction, request, offer, side, is_blind, overdue, multiplier)
    price = _allowed_price(engine, auction, request, offer)
    probability = offer.probability

    if not math.isnan(auction.sent) and tick.at_most(auction.sent) != price:
        price = tick.at_most(auction.sent)
        probability = engine.model.win_probability(request, route.exchange, price)
        engine.clear_note()
    if not price:
        return NO_ID, math.nan
    serial = _issue(engine, auction, request, Offer(price, probability, offer.is_probe), side, is_blind)
    return engine.ids.id_of(serial, route.campaign), tick.money(price)


@_jit.inline
def _pacing_multiplier(engine: Engine, campaign: int, side: int) -> float:
    """1 / (1 + μ). Under both a campaign's budget and the bidder's, their μ add."""
    inverse = 1.0
    for account in accounts_of(campaign):
        if engine.accounts.periods[account, CURRENT].amount:
            serial = engine.pending.counters[0].issued
            engine.pacer.resume_after(account, engine.terms[0].breakers_closed)
            own = engine.pacer.multiplier(account, side, engine.accounts, engine.clock, engine.traffic, serial)
            inverse += 1 / own - 1 if own else math.inf
    return 1 / inverse


@_jit.inline
def _paced_offer(
    engine: Engine, auction: Auction, request: Request, side: int, number: int, multiplier: float
) -> Offer:
    rules = Format(auction.route.auction)
    exchange = auction.route.exchange
    max_bid = engine.terms[0].max_bid
    engine.clear_note()
    if not multiplier:
        return Offer(0, math.nan, False)
    if side == BASELINE:
        own = min(rules.paced(engine.tick.ticks(auction.baseline), multiplier), max_bid)
        price = rules.own_bid(own, request.value)
        if rules.code == FIXED_PRICE:
            return Offer(min(price, max(request.limit, 1)), math.nan, False)
        return Offer(price, engine.model.win_probability(request, exchange, price), False)
    value = rules.paced(request.value, multiplier)
    draw = draws.uniform(engine.key, 2 * number)
    price, probability = engine.model.choose(request, exchange, rules, value, max_bid, draw, engine.note)
    return Offer(price, probability, False)


@_jit.outline
def _offer_in_silence(
    engine: Engine,
    auction: Auction,
    request: Request,
    offer: Offer,
    side: int,
    is_blind: bool,
    overdue: float,
    multiplier: float,
) -> Offer:
    """`offer`, a probe in its place or, if the breaker is open and money is scarce, usually no bid."""
    route = auction.route
    rules = Format(route.auction)
    number = engine.accounts.totals[0].auctions
    chance = draws.uniform(engine.key + 1, 2 * number)
    may_probe = engine.probes and side != BASELINE and rules.code != FIXED_PRICE
    price = offer.price
    if may_probe:
        low, high = rules.profitable(request.value, request.limit)
        furthest = min(high, engine.terms[0].max_bid) if rules.sign() > 0 else low
        price = probes.price(offer.price, furthest, overdue, multiplier, draws.uniform(engine.key + 1, 2 * number + 1))

    trickle = probes.trickle(engine, route.campaign, route.exchange, engine.cost(price, auction.multiplier))
    if is_blind and not probes.has_room(engine, route.campaign, settlement.bounded(offer.probability)):
        if chance >= trickle:
            for account in accounts_of(route.campaign):
                engine.pacer.count_refusal(account, side)
            return Offer(0, math.nan, False)
    elif chance >= min(probes.share(overdue), trickle):
        return offer
    if not may_probe:
        return offer
    engine.clear_note()
    return Offer(price, engine.model.win_probability(request, route.exchange, price), True)


@_jit.inline
def _allowed_price(engine: Engine, auction: Auction, request: Request, offer: Offer) -> int:
    """The offer's price, or 0 if a limit or a budget forbids it."""
    rules = Format(auction.route.auction)
    price = offer.price
    if price and rules.surplus(auction.value, engine.tick.money(price)) < 0:
        price -= rules.sign()  # floating-point noise had put the value on the tick
    misses_limit = request.limit and not rules.wins(price, request.limit)
    if not price or price > engine.terms[0].max_bid or misses_limit:
        return 0
    cost = engine.cost(price, auction.multiplier)
    return price if engine.accounts.affords(auction.route.campaign, cost, settlement.bounded(offer.probability)) else 0


@_jit.inline
def _issue(engine: Engine, auction: Auction, request: Request, offer: Offer, side: int, is_blind: bool) -> int:
    """Hold a bid and its money. Returns its serial."""
    route = auction.route
    exchange = engine.exchanges[route.exchange]
    while engine.pending.is_full(len(request.features)):
        expiry.push_out(engine)
    serial = engine.pending.add(request.features, engine.note, exchange.last_serial)
    held = engine.pending.bid(serial)
    held.time = engine.clock.time()
    held.value = request.value
    held.limit = request.limit
    held.price = offer.price
    held.multiplier = held.impressions = auction.multiplier
    held.probability = offer.probability
    held.exchange = route.exchange
    held.campaign = route.campaign
    held.auction = route.auction
    held.side = side
    held.is_probe = offer.is_probe
    held.is_blind = is_blind
    held.position = exchange.bids
    settlement.settle(engine, serial)

    for kind in (WINS, BILLS):
        stream = engine.watermarks.streams[route.exchange, kind]
        stream.cursor = serial if stream.cursor == NO_SERIAL else stream.cursor
    if not exchange.quiet_bids:
        exchange.quiet_since = held.time
        exchange.quiet_wins = 0.0
    exchange.quiet_wins += settlement.wins_predicted(held)
    exchange.predicted_in_all += settlement.wins_predicted(held)
    exchange.quiet_bids += 1
    exchange.probe_wins += offer.is_probe * settlement.wins_predicted(held)
    exchange.bids += 1
    exchange.last_serial = serial
    for account in accounts_of(route.campaign):
        engine.accounts.totals[account].bids += 1
    return serial
