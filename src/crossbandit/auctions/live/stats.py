"""What a bidder reports of its accounts, its exchanges and the bids that it holds."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from crossbandit.auctions.arrays import Floats, Mask, Whole
from crossbandit.auctions.features.keys import Keys
from crossbandit.auctions.live.campaigns.accounts import CURRENT
from crossbandit.auctions.live.campaigns.budget import Budget
from crossbandit.auctions.live.engine import Engine
from crossbandit.auctions.live.holdout import BASELINE, OURS, gain
from crossbandit.auctions.live.holdout import Gain as Gain
from crossbandit.auctions.live.pending import LOST, WON
from crossbandit.auctions.live.rings import read_ring
from crossbandit.auctions.live.watermarks import BILLS, WINS


@dataclass(frozen=True)
class Stats:
    """The totals of a bidder or of one campaign, as of the last bid or notice. Money is in currency."""

    auctions: int
    bids: int
    wins: int
    pending: int  # bids that may yet be charged for
    expired: int  # bids of which nothing was ever heard
    pushed_out: int  # bids that were forgotten, for lack of room, before they could be learned from
    under_tick: int  # auctions whose value was less than one tick
    spend: float
    reserved: float
    unconfirmed: float  # the cost of bids that expired in an outage, which may or may not have been charged
    budget: Budget | None
    budget_left: float | None  # the amount, less the spend of the current period
    overrun: float  # spend that no reservation covered
    multiplier: float  # by which pacing shades values: 1 where no budget binds, and 0 outside a budget's period
    surplus: float
    predicted_wins: float  # the sum of the win probabilities of the bids that have been learned from
    actual_wins: int  # among those bids
    gain: Gain | None
    segments: int  # these three describe the model, which campaigns share
    feature_values: int
    evictions: int
    ties_lose: bool  # on the exchange with the most outcomes


@dataclass(frozen=True)
class ExchangeStats:
    """An exchange's totals, and the habits learned of it."""

    bids: int
    wins: int
    spend: float
    predicted_wins: float
    actual_wins: int
    ties_lose: bool
    in_outage: bool  # whether its notices, or its bills, had stopped by its last auction
    outages: int
    unconfirmed: float
    ignored_minimums: int  # minimums to win that only repeated the bid, or were absurd
    silent: bool  # whether it leaves losses unreported
    bills: bool  # whether a win counts only once it is billed
    billed_share: float  # of recent wins
    win_delay: float  # the mean seconds from a bid to the first news that it won


@dataclass(frozen=True)
class HeldBids:
    """Bids as the engine now understands them, an array for each field. Prices are as they were given."""

    id: Whole
    time: Floats
    value: Floats
    limit: Floats  # the floor or ceiling, or 0
    price: Floats
    won: Floats  # 1, 0, or NaN if it is not known. A presumed loss is 0
    min_to_win: Floats
    paid: Floats  # the price booked, or NaN
    multiplier: Floats
    billed: Mask
    side: Whole  # of the holdout
    auction: Whole  # a format's code
    exchange: Whole  # 0 for none, or 1 more than the place in `Bidder.exchanges`
    campaign: Whole  # likewise
    _key_counts: Whole
    _keys: Keys

    def keys(self) -> Keys:
        """A row of keys for each bid, padded with zeros."""
        used = np.arange(self._key_counts.max(initial=0)) < self._key_counts[:, None]
        table = np.zeros(used.shape, np.int64)
        table[used] = self._keys
        return table


def account_stats(engine: Engine, first: int, budgets: list[Budget | None]) -> list[Stats]:
    """For the accounts from number `first` on, which have these budgets."""
    accounts, rows, census = engine.accounts, slice(first, first + len(budgets)), engine.model.policy.census()
    ties_lose = bool(engine.model.tie_step(int(engine.model.ties["outcomes"].argmax())))
    periods, totals = accounts.periods[rows], accounts.totals[rows]
    counts = ("auctions", "bids", "wins", "actual_wins", "expired", "pushed_out", "under_tick")
    columns: dict[str, Any] = {name: totals[name] for name in (*counts, "spend", "overrun", "predicted_wins")}
    columns["pending"] = periods["pending"].sum(axis=1)
    columns["reserved"] = (periods["in_full"] + periods["likely"]).sum(axis=1)
    columns["unconfirmed"] = periods["unconfirmed"].sum(axis=1)
    columns["multiplier"] = np.where(periods["amount"][:, CURRENT], engine.pacer.plans["multiplier"][rows], 1.0)
    columns["surplus"] = accounts.sides["surplus"][rows].sum(axis=1)
    cells = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [
        Stats(
            **dict(zip(columns, row, strict=True)),
            budget=budget,
            budget_left=None if budget is None else budget.amount - spend,
            gain=gain(sides[OURS], sides[BASELINE]),
            segments=census.segments,
            feature_values=census.values,
            evictions=census.evictions,
            ties_lose=ties_lose,
        )
        for row, budget, spend, sides in zip(
            cells,
            budgets,
            periods["spend"][:, CURRENT].tolist(),
            np.asarray(accounts.sides[rows]).tolist(),
            strict=True,
        )
    ]


def exchange_stats(engine: Engine, number: int) -> ExchangeStats:
    exchange = engine.exchanges[number]
    streams = engine.watermarks.streams
    bills = bool(engine.needs_bills(number))
    billed_share = 1 - streams[number, BILLS].missing_share
    if not bills:
        billed_share = min(exchange.recent_bills / (exchange.recent_wins or 1.0), 1.0)
    return ExchangeStats(
        bids=int(exchange.bids),
        wins=int(exchange.wins),
        spend=float(exchange.spend),
        predicted_wins=float(exchange.predicted_wins),
        actual_wins=int(exchange.actual_wins),
        ties_lose=bool(engine.model.tie_step(number)),
        in_outage=bool(exchange.in_outage),
        outages=int(exchange.outages),
        unconfirmed=round(float(exchange.unconfirmed), 9) + 0.0,
        ignored_minimums=int(engine.model.echoes["ignored"][number].sum()),
        silent=bool(engine.watermarks.is_silent(number, WINS)),
        bills=bills,
        billed_share=float(billed_share),
        win_delay=float(streams[number, WINS].delay),
    )


def held_bids(engine: Engine, first: int, last: int) -> HeldBids:
    bids, money = read_ring(engine.pending.bids, first, last), engine.tick.money
    whole = {name: bids[name].astype(np.int64) for name in ("side", "auction", "exchange", "campaign", "key_count")}
    counts, first_key = whole.pop("key_count"), int(bids["first_key"][0]) if len(bids) else 0
    booked = bids["is_booked"]
    lost = ~booked & ((bids["heard"] == LOST) | (bids["learned"] == LOST) | bids["is_withdrawn"])
    won = booked | (~lost & (bids["learned"] == WON))
    paid = np.where(np.isnan(bids["reported_price"]), money(bids["price"]), bids["reported_price"])
    return HeldBids(
        id=engine.ids.ids_of(np.arange(first, last), whole["campaign"]),
        time=bids["time"] - engine.clock.readings[0].skew,
        value=money(bids["value"]),
        limit=money(bids["limit"].clip(0)),
        price=money(bids["price"]),
        won=np.where(won, 1.0, np.where(lost, 0.0, math.nan)),
        min_to_win=np.where(won | (lost & (bids["heard"] == LOST)), money(bids["minimum"]), math.nan),
        paid=np.where(booked, paid, math.nan),
        multiplier=bids["impressions"],
        billed=bids["is_billed"],
        _key_counts=counts,
        _keys=read_ring(engine.pending.keys, first_key, first_key + int(counts.sum())),
        **whole,
    )
