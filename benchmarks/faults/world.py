"""Running a scenario. The world knows every price and charge, and the bidder knows only the notices."""

import heapq
import itertools
import math
from dataclasses import dataclass

import numpy as np

import crossbandit as cb
from benchmarks.faults.clients import CLIENTS, Auction, Notice
from benchmarks.faults.scenarios import Exchange, Scenario

MIDNIGHT = 1_767_225_600.0
SITES = 50
BILL_DELAY = 2.0  # seconds after the win notice


@dataclass(frozen=True)
class Result:
    """The arrays have a row for each auction."""

    times: np.ndarray
    exchanges: np.ndarray
    campaigns: np.ndarray
    bids: np.ndarray  # NaN for none
    charges: np.ndarray  # the invoice
    booked: np.ndarray  # by the bidder, in the end
    surplus: float
    amount: float | None  # of each campaign's budget, or of the only one
    stats: object  # the bidder's, once every notice that will ever come has come
    exchange_stats: dict
    lessons: int

    def shares_of_budget(self):
        return np.bincount(self.campaigns, self.charges) / self.amount


class Market:
    """The auctions of a scenario, which do not depend on its faults."""

    def __init__(self, scenario: Scenario):
        rng, count = np.random.default_rng(scenario.seed), scenario.steps * scenario.rows
        self.times = np.arange(count) // scenario.rows * (scenario.seconds / scenario.steps)
        self.sites = rng.integers(SITES, size=count)
        self.values = rng.lognormal(1.1, 0.6, count).round(2)
        self.exchanges = rng.integers(len(scenario.exchanges), size=count)
        self.campaigns = rng.integers(max(scenario.campaigns, 1), size=count)
        prices = rng.lognormal(rng.normal(0.2, 0.6, SITES)[self.sites], 0.4)
        if scenario.close_rivals:
            prices = self.values * rng.uniform(0.7, 0.8, count)
        if scenario.price_jump:
            when, factor = scenario.price_jump
            prices[self.times >= when] *= factor
        self.mediation_prices = rng.lognormal(-0.4, 0.5, count)
        if scenario.blocked_from is not None:
            prices[(self.times >= scenario.blocked_from) & (self.campaigns == 0)] = math.inf
        self.prices = np.maximum(prices.round(2), 0.01)


class Post:
    """Notices on their way to the bidder."""

    def __init__(self, scenario: Scenario):
        self.scenario, self.rng = scenario, np.random.default_rng([scenario.seed, 2])
        self.queue, self.numbers = [], itertools.count()

    def send(self, exchange: Exchange, notices: list[Notice], now: float):
        delay = exchange.delay * math.exp(exchange.spread * self.rng.standard_normal())
        leaks = exchange.outage and exchange.outage.leak and self.rng.random() < exchange.outage.leak
        for notice in notices:
            due = now + delay + BILL_DELAY * (notice.kind == "bill" and exchange.wins)
            due = due if leaks else self._after_outage(exchange, notice, now, due)
            if due == math.inf:
                continue
            if exchange.interval:
                due = math.ceil(due / exchange.interval) * exchange.interval
            heapq.heappush(self.queue, (due, next(self.numbers), notice))
            if exchange.repeats and self.rng.random() < exchange.repeats:
                heapq.heappush(self.queue, (due + self.rng.exponential(5), next(self.numbers), notice))

    def _after_outage(self, exchange: Exchange, notice: Notice, made: float, due: float) -> float:
        outage = exchange.outage
        if outage is None:
            return due
        stopped_kinds = {"all": ("win", "loss", "bill"), "wins": ("win", "bill"), "bills": ("bill",)}[outage.stops]
        end = outage.start + outage.seconds
        if notice.kind not in stopped_kinds or not outage.start <= (due if outage.by_arrival else made) < end:
            return due
        released = {"later": end, "behind": end + self.scenario.seconds / 8, "never": math.inf}[outage.backlog]
        return max(due, released)

    def collect(self, until: float) -> list[Notice]:
        notices = []
        while self.queue and self.queue[0][0] <= until:
            notices.append(heapq.heappop(self.queue)[2])
        if self.scenario.order == "shuffled":
            self.rng.shuffle(notices)
        elif self.scenario.order == "losses first":
            notices.sort(key=lambda notice: notice.kind != "loss")
        return notices


def hold_auction(exchange: Exchange, handle, bid: float, price: float, mediation_price: float):
    """What the bid is charged, and the notices that the exchange sends of it."""
    won = bid >= price
    minimum = {"none": None, "true": price, "own bid": bid, "micros": price * 1e6}[exchange.minimums]
    if not won:
        return 0.0, [Notice("loss", handle, minimum, None)] if exchange.losses else []
    cost = price if exchange.second_price else bid
    is_shown = not exchange.mediation or bid >= mediation_price
    notices = [Notice("win", handle, price if exchange.second_price else minimum, None)] if exchange.wins else []
    if exchange.bills and is_shown:
        notices.append(Notice("bill", handle, None, cost))
    return cost if is_shown else 0.0, notices


def run(scenario: Scenario) -> Result:
    market, post = Market(scenario), Post(scenario)
    bids, charges = np.full(len(market.times), math.nan), np.zeros(len(market.times))
    names = [f"c{number}" for number in range(scenario.campaigns)] or [None]
    amount = scenario.budget and scenario.budget * len(bids) / len(names)
    step_seconds = scenario.seconds / scenario.steps
    formats = ["second-price" if each.second_price else None for each in scenario.exchanges]
    columns = (market.values, market.sites, market.exchanges, market.campaigns)
    auctions = [
        Auction(value, f"s{site}", f"x{exchange}", names[campaign], formats[exchange])
        for value, site, exchange, campaign in zip(*(column.tolist() for column in columns), strict=True)
    ]

    with CLIENTS[scenario.interface](scenario, MIDNIGHT) as client:

        def set_budgets():
            budget = amount and cb.Budget(amount, seconds=scenario.seconds, repeat=True, start=MIDNIGHT)
            for name in names:
                client.set_budget(name, budget)

        set_budgets()
        for step in range(scenario.steps):
            now, first = step * step_seconds, step * scenario.rows
            client.now = MIDNIGHT + now + _clock_error(scenario, now, step_seconds)
            if any(now <= restart < now + step_seconds for restart in scenario.restarts):
                client.restart()
            if amount and scenario.budget_edit and now <= scenario.budget_edit[0] < now + step_seconds:
                amount *= scenario.budget_edit[1]
                set_budgets()
            client.deliver(post.collect(now))
            for row, offer in enumerate(client.bid(auctions[first : first + scenario.rows]), first):
                if offer:
                    handle, bids[row] = offer
                    exchange = scenario.exchanges[market.exchanges[row]]
                    prices = float(market.prices[row]), market.mediation_prices[row]
                    charges[row], notices = hold_auction(exchange, handle, offer[1], *prices)
                    post.send(exchange, notices, now)
        client.deliver(post.collect(math.inf))
        client.wait(scenario.seconds)

        scored = (charges > 0) & (market.times >= scenario.score_from)
        surplus = float((market.values - charges)[scored].sum())
        found = client.bidder.stats(), client.bidder.exchange_stats(), client.bidder.lessons
        booked = np.zeros(len(bids))
        booked[np.isfinite(bids)] = np.nan_to_num(client.bidder.held().paid)
        return Result(market.times, market.exchanges, market.campaigns, bids, charges, booked, surplus, amount, *found)


def _clock_error(scenario: Scenario, now: float, step_seconds: float) -> float:
    if scenario.wrong_clock is None:
        return 0.0
    start, steps, error = scenario.wrong_clock
    return error if start <= now < start + steps * step_seconds else 0.0
