"""One bid and one notice, compiled. Single calls, batches, replays and the service all come through here."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from crossbandit import _jit, draws
from crossbandit.auctions.arrays import Floats, Whole
from crossbandit.auctions.features.keys import MOST_KEYS, Keys, Request
from crossbandit.auctions.formats import Format
from crossbandit.auctions.live import ageing
from crossbandit.auctions.live.accounts import CURRENT, Accounts, accounts, accounts_of
from crossbandit.auctions.live.clock import Clock, clock
from crossbandit.auctions.live.exchanges import exchanges
from crossbandit.auctions.live.holdout import BASELINE, NO_TRIAL, OURS, is_held_out
from crossbandit.auctions.live.ids import NO_ID, Ids, ids
from crossbandit.auctions.live.model import Model
from crossbandit.auctions.live.outcomes import APPLIED, DOUBLINGS, TOO_LATE, OutcomeRules, trusted
from crossbandit.auctions.live.pacing import Pacer, pacer
from crossbandit.auctions.live.pending import IN_FULL, VOID, WON, PendingBids, pending_bids
from crossbandit.auctions.live.records import Records
from crossbandit.auctions.live.routes import Route
from crossbandit.auctions.live.traffic import Traffic, traffic
from crossbandit.auctions.policies.base import Policy
from crossbandit.auctions.ticks import Tick

BAD_MONEY, NEVER_ISSUED, CONTRADICTION, BUSY = -1, -2, -3, -4
BILLED = VOID + 1  # a kind of notice, beside LOST, WON and VOID
_CALLS_A_REVIEW = 4  # single calls share the fixed cost of looking for bids to review
_generations = itertools.count(1)


@_jit.state
class Engine(NamedTuple):
    admitted: Whole  # see `Lock`
    generation: int  # a new one for each engine that replaces another
    tick: Tick
    auction: Format
    key: int
    price_per: float
    terms: Records  # one record: see `engine`
    clock: Clock
    traffic: Traffic
    ids: Ids
    pending: PendingBids
    accounts: Accounts
    pacer: Pacer
    model: Model
    outcomes: OutcomeRules
    keys: Keys  # of the request at hand
    note: Floats  # of a bid that may yet not be made

    def bid(self, value: float, limit: float, keys: Keys, exchange: int, now: float) -> tuple[int, float]:
        """A whole call for one auction, for compiled loops. Returns what `offer` does."""
        self.advance(now, 0.0, 1, True)
        return self.offer(value, limit, keys, Route(exchange, 0, self.auction.code), math.nan, math.nan)

    def observe(self, bid_id: int, result: int, minimum: float, now: float) -> int:
        """A whole call for one outcome that has no `refusal`, for compiled loops."""
        self.advance(now, 0.0, 1, False)
        return self.notice(bid_id, result, minimum, math.nan, 1.0)

    def advance(self, now: float, system: float, rows: int, bidding: bool) -> None:
        """Begin a call of `rows` bids or notices. The times are as in `Clock.read`."""
        counters, terms = self.pending.counters[0], self.terms[0]
        if not self.clock.doubted_lead():
            terms.first_in_doubt = counters.issued
        if self.clock.read(now, system, bidding):
            for serial in range(max(terms.first_in_doubt, counters.first_waiting), counters.issued):
                self.pending.bid(serial).time = self.clock.time()
            terms.first_in_doubt = counters.issued
        if counters.first_waiting < counters.issued and ageing.is_past_expiry(self.outcomes, counters.first_waiting):
            ageing.expire(self.outcomes, rows)
        if bidding:
            counters.calls += 1
            self.traffic.add(0, self.clock.calendar(), rows)
            if rows > 1 or not counters.calls % _CALLS_A_REVIEW:
                ageing.review(self.outcomes, rows)

    def offer(
        self, value: float, limit: float, keys: Keys, route: Route, baseline: float, sent: float
    ) -> tuple[int, float]:
        """The id and price of a bid, or NO_ID. `limit` is the floor or ceiling, and the last two may be NaN."""
        tick, terms, auction = self.tick, self.terms[0], Format(route.auction)
        count = self.model.keys_with_exchange(keys, route.exchange, self.keys)
        request = Request(tick.ticks(value), auction.limit(tick, limit), self.keys[:count])
        number, side = self.accounts.totals[0].auctions, NO_TRIAL
        if not math.isnan(baseline):
            side = BASELINE if is_held_out(self.key, number, terms.holdout) else OURS
        self.accounts.count_auction(route.campaign, side, 0 < request.value < 1)

        multiplier, price, probability = self.multiplier(route.campaign, side), 0, math.nan
        self.clear_note()
        if multiplier and side == BASELINE:
            own = min(auction.paced(tick.ticks(baseline), multiplier), terms.max_bid)
            price = auction.own_bid(own, request.value)
            probability = self.model.win_probability(request, route.exchange, price)
        elif multiplier:
            worth, draw = auction.paced(request.value, multiplier), draws.uniform(self.key, 2 * number)
            price, probability = self.model.choose(
                request, route.exchange, auction, worth, terms.max_bid, draw, self.note
            )
        if price and auction.surplus(value, tick.money(price)) < 0:
            price -= auction.sign()  # floating-point noise had put the value on the tick
        if price > terms.max_bid or (request.limit and not auction.wins(price, request.limit)):
            price = 0
        if price and not self.accounts.affords(route.campaign, self.outcomes.cost(price), trusted(probability)):
            price = 0
        if not math.isnan(sent) and tick.at_most(sent) != price:
            price = tick.at_most(sent)
            probability = self.model.win_probability(request, route.exchange, price)
            self.clear_note()
        if not price:
            return NO_ID, math.nan
        return self.issue(request, route, side, price, probability), tick.money(price)

    def multiplier(self, campaign: int, side: int) -> float:
        """The pacing multiplier, 1 / (1 + μ). Under both a campaign's budget and the bidder's, their μ add."""
        inverse = 1.0
        for account in accounts_of(campaign):
            if self.accounts.periods[account, CURRENT].amount:
                serial = self.pending.counters[0].issued
                own = self.pacer.multiplier(account, side, self.accounts, self.clock, self.traffic, serial)
                inverse += 1 / own - 1 if own else math.inf
        return 1 / inverse

    def clear_note(self) -> None:
        for index in range(len(self.note)):
            self.note[index] = 0.0

    def issue(self, request: Request, route: Route, side: int, price: int, probability: float) -> int:
        while self.pending.is_full(len(request.features)):
            ageing.push_out(self.outcomes)
        serial = self.pending.add(request.features, self.note, self.model.exchanges.first_review(route.exchange))
        bid = self.pending.bid(serial)
        bid.time, bid.call = self.clock.time(), self.pending.counters[0].calls
        bid.value, bid.limit, bid.price, bid.probability = request.value, request.limit, price, probability
        bid.exchange, bid.campaign, bid.auction, bid.side = route.exchange, route.campaign, route.auction, side
        self.outcomes.reserve(serial, bid, IN_FULL, trusted(bid.probability))
        self.model.exchanges.habits[route.exchange].bids += 1
        for account in accounts_of(route.campaign):
            self.accounts.totals[account].bids += 1
        return self.ids.id_of(serial, route.campaign)

    def find(self, bid_id: int) -> tuple[int, int]:
        """The serial of the bid, or -1, and its campaign."""
        serial, campaign = self.ids.find(bid_id, self.pending.counters[0].issued, self.terms[0].campaigns)
        return -1 if self.pending.holds(serial) and self.pending.bid(serial).campaign != campaign else serial, campaign

    def refusal(self, bid_id: int, kind: int, money: float) -> int:
        """Why a notice cannot be taken, or 0."""
        serial, _ = self.find(bid_id)
        if serial < 0:
            return NEVER_ISSUED
        if math.isnan(money):
            return 0
        if not self.tick.holds(money):
            return BAD_MONEY
        if kind >= VOID or not self.pending.holds(serial):
            return 0
        contradicts = self.auction.contradicts(self.pending.bid(serial).price, kind == WON, self.tick.ticks(money))
        return CONTRADICTION if contradicts else 0

    def notice(self, bid_id: int, kind: int, money: float, price: float, multiplier: float) -> int:
        """Take a notice that has no `refusal`, and return its status.

        `money` is a bill's price, or else the minimum to win. `price` is the bid's own, which is needed once the bid is
        no longer held. Either may be NaN.
        """
        outcomes, (serial, campaign) = self.outcomes, self.find(bid_id)
        if not self.pending.holds(serial):
            if kind != BILLED or math.isnan(money):
                money = self.auction.paid(price, money if money <= price else price)
            booked = kind in (WON, BILLED) and self.tick.holds(money)
            booked = booked and outcomes.book_forgotten(serial, campaign, money * multiplier)
            return APPLIED if booked and kind == BILLED else TOO_LATE
        if ageing.is_past_expiry(outcomes, serial):
            ageing.lapse(outcomes, serial)  # in case a long queue of others is ahead of it
        if kind == BILLED:
            status = outcomes.hear_bill(serial, money, multiplier)
        else:
            status = outcomes.hear(serial, kind, self.tick.ticks(money))
        outcomes.reconcile(serial)
        return status

    def replaced(self, **parts: object) -> "Engine":
        """An engine with some new parts, which shares all the others with this one."""
        engine = self._replace(generation=next(_generations), **parts)  # type: ignore[arg-type]
        shared = {name: getattr(engine, name) for name in ("pending", "accounts", "model")}
        return engine._replace(outcomes=engine.outcomes._replace(exchanges=engine.model.exchanges, **shared))


def engine(
    admitted: Whole, tick: Tick, auction: Format, policy: Policy, key: int, price_per: float, max_pending: int | None
) -> Engine:
    # The settings that can change, with `max_bid` in ticks. Bids from `first_compared` count in the holdout's current
    # comparison, and those from `first_in_doubt` were made at a time that the clock does not believe yet.
    terms = _jit.record(
        whole="max_bid campaigns first_compared first_in_doubt",
        real="expire_after holdout",
        flags="silence_is_loss bills_decide",
    )
    time, pending, totals = clock(), pending_bids(max_pending, policy.note_width()), accounts()
    model = Model(policy, auction, exchanges(), np.zeros(1, np.int64))
    reviewed, (keys, more_keys) = np.zeros(DOUBLINGS + 1, np.int64), np.zeros((2, MOST_KEYS), np.int64)
    outcomes = OutcomeRules(tick, price_per, terms, time, pending, totals, model.exchanges, model, reviewed, more_keys)
    return Engine(
        admitted=admitted,
        generation=next(_generations),
        tick=tick,
        auction=auction,
        key=key,
        price_per=price_per,
        terms=terms,
        clock=time,
        traffic=traffic(),
        ids=ids(),
        pending=pending,
        accounts=totals,
        pacer=pacer(),
        model=model,
        outcomes=outcomes,
        keys=keys,
        note=np.zeros(policy.note_width()),
    )
