"""What a bidder reports of its accounts, its exchanges and the bids that it holds."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from crossbandit.auctions.arrays import Floats, Mask, Whole
from crossbandit.auctions.features.keys import Keys
from crossbandit.auctions.live.accounts import CURRENT
from crossbandit.auctions.live.engine import Engine
from crossbandit.auctions.live.exchanges import WINS
from crossbandit.auctions.live.holdout import BASELINE, OURS, gain
from crossbandit.auctions.live.holdout import Gain as Gain
from crossbandit.auctions.live.pacing import Budget
from crossbandit.auctions.live.pending import LOST, WON
from crossbandit.auctions.live.records import read_ring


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
    ties_lose = bool(engine.model.exchanges.tie_step(int(engine.model.exchanges.habits["outcomes"].argmax())))
    periods, totals = accounts.periods[rows], accounts.totals[rows]
    ratios = [
        accounts.cost_ratio(first + row) if any_ else 0.0 for row, any_ in enumerate(periods["likely"].sum(axis=1))
    ]
    counts = ("auctions", "bids", "wins", "pending", "expired", "pushed_out", "under_tick")
    columns: dict[str, Any] = {name: totals[name] for name in (*counts, "spend", "overrun", "predicted_wins")}
    columns["actual_wins"] = totals["actual_wins"].astype(np.int64)
    columns["reserved"] = periods["reserved"].sum(axis=1) + ratios * periods["likely"].sum(axis=1)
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
            cells, budgets, periods["spend"][:, CURRENT].tolist(), accounts.sides[rows].tolist(), strict=True
        )
    ]


def exchange_stats(engine: Engine, number: int) -> ExchangeStats:
    exchanges = engine.model.exchanges
    habits = exchanges.habits[number]
    return ExchangeStats(
        bids=int(habits.bids),
        wins=int(habits.wins),
        spend=float(habits.spend),
        predicted_wins=float(habits.predicted_wins),
        actual_wins=int(habits.actual_wins),
        ties_lose=bool(exchanges.tie_step(number)),
        silent=bool(exchanges.silent(number)),
        bills=engine.outcomes.needs_bills(number),
        billed_share=exchanges.billed_share(number),
        win_delay=float(exchanges.notices[number, WINS].seconds),
    )


def held_bids(engine: Engine, first: int, last: int) -> HeldBids:
    bids, money = read_ring(engine.pending.bids, first, last), engine.tick.money
    whole = {name: bids[name].astype(np.int64) for name in ("side", "auction", "exchange", "campaign", "key_count")}
    counts, first_key = whole.pop("key_count"), int(bids["first_key"][0]) if len(bids) else 0
    booked = ~np.isnan(bids["charge"])
    lost = ~booked & ((bids["learned"] == LOST) | (bids["heard"] == LOST))
    won = booked | ((bids["heard"] == WON) & (bids["learned"] == WON))
    return HeldBids(
        id=engine.ids.ids_of(np.arange(first, last), whole["campaign"]),
        time=bids["time"] - engine.clock.readings[0].skew,
        value=money(bids["value"]),
        limit=money(bids["limit"].clip(0)),
        price=money(bids["price"]),
        won=np.where(won, 1.0, np.where(lost, 0.0, math.nan)),
        min_to_win=np.where(won | (lost & (bids["heard"] == LOST)), money(bids["minimum"]), math.nan),
        paid=bids["charge"],
        multiplier=bids["multiplier"],
        billed=bids["billed"],
        _key_counts=counts,
        _keys=read_ring(engine.pending.keys, first_key, first_key + int(counts.sum())),
        **whole,
    )
