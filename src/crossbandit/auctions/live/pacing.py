"""Budgets, and the pacing that spreads them over auctions.

Under a budget, the best bids are those for the value times one constant multiplier (Wang, Yang, Deng and Kong, 2023).
The rule for finding it is ours, and has no proof. Before each auction, it picks the multiplier m which, if it were kept
to the end, would spend exactly what is left:

    target = money left / auctions expected in the rest of the period
    demand = recent cost / recent sum of m²          (the cost of an auction is modelled as demand × m²)
    m      = min(1, √(target / demand))

A pending bid counts for its predicted cost, so late notices do not make the loop swing. The square is exact where the
prices to beat are uniform. Elsewhere it only sets the loop's gain, since demand is measured near the current m.
"""

import math
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple, Self

from crossbandit import _jit
from crossbandit.auctions.live.accounts import CURRENT, Accounts
from crossbandit.auctions.live.clock import LATEST_TIME, Clock
from crossbandit.auctions.live.holdout import BASELINE
from crossbandit.auctions.live.records import Records, extended, records
from crossbandit.auctions.live.traffic import Traffic
from crossbandit.checks import is_number, positive
from crossbandit.errors import InputError

# "Recent" is the later half of the auctions so far, so that a new model's poor bids fade, but at most this share of a
# period. A shorter memory would chase hourly swings in prices, and a longer one would follow a lasting change too late.
_MEMORY = 0.05
_LEAST_WINS = 100  # but it covers this many, which measure demand to 10% and so the multiplier to 5%
_CARRIED = 0.25  # a new period starts with demand and traffic known as well as this share of it would show them
_SHORTEST_VIEW = 0.002  # of a period: traffic is never judged on less, so a first burst is not taken for the rate
_LEAST_MULTIPLIER = 1e-6


@dataclass(frozen=True)
class Budget:
    """A limit on spend, which the bidder spreads over a period.

    Parameters
    ----------
    amount : The most to spend, in currency: a win costs its price divided by the bidder's `price_per`.
    auctions : The length of the period, as a number of auctions. Money left after them is spent at the same rate.
    seconds : Or its length in seconds. Bidding stops when they run out.
    repeat : Whether each period is followed by another with the same amount. Unspent money is not carried over.
    start : When the first period begins, as a `datetime` or in Unix seconds. By default, at the first auction.

    >>> from datetime import UTC, datetime
    >>> Budget(500, seconds=86_400, repeat=True, start=datetime(2026, 1, 1, tzinfo=UTC))
    Budget(amount=500.0, auctions=None, seconds=86400.0, repeat=True, start=1767225600.0)
    """

    amount: float
    auctions: float | None = None
    seconds: float | None = None
    repeat: bool = False
    start: float | datetime | None = None

    def __post_init__(self) -> None:
        if (self.auctions is None) == (self.seconds is None):
            raise InputError("a budget needs either auctions or seconds, and not both")
        for name in ("amount", "auctions" if self.seconds is None else "seconds"):
            object.__setattr__(self, name, positive(f"a budget's {name}", getattr(self, name)))
        if self.repeat not in (True, False):
            raise InputError(f"a budget's repeat must be True or False, not {self.repeat!r}")
        object.__setattr__(self, "repeat", bool(self.repeat))
        if self.start is not None:
            start = self.start.timestamp() if isinstance(self.start, datetime) else self.start
            if not (is_number(start) and abs(start) < LATEST_TIME):
                raise InputError(f"a budget's start must be a datetime or Unix seconds, not {self.start!r}")
            if self.seconds is None:
                raise InputError("a budget with a start needs seconds, not auctions")
            object.__setattr__(self, "start", float(start))

    def continues(self, earlier: "Budget | None") -> bool:
        """Whether this is `earlier`'s schedule with perhaps another amount, so that the period's spend still counts."""
        scheduled = self.repeat or self.start is not None
        return scheduled and earlier is not None and replace(earlier, amount=self.amount) == self


@_jit.state
class Pacer(NamedTuple):
    plans: Records  # a row for each account: see `pacer`
    demands: Records  # for each account, one for our bids and one for the holdout's, which is paced alike

    @_jit.outline
    def multiplier(
        self, account: int, side: int, accounts: Accounts, clock: Clock, traffic: Traffic, serial: int
    ) -> float:
        """Count an auction for an account that has a budget. Returns 0 outside the budget's period."""
        plan, period = self.plans[account], accounts.periods[account, CURRENT]
        position = self.position(account, accounts, clock, serial)
        if position < 0 or (plan.by_seconds and not plan.repeat and position + clock.doubted_lead() >= plan.length):
            plan.multiplier = 0.0
            return 0.0
        plan.auctions += 1
        ratio = accounts.cost_ratio(account)
        committed = period.spend + ratio * period.expected
        left = period.amount - committed - plan.forgone
        if plan.by_seconds:
            ahead = self.auctions_ahead(account, position, clock.calendar(), traffic)
            target, in_period = left / ahead, plan.period_auctions + ahead
        else:
            target = left / (plan.length - position) if position < plan.length else period.amount / plan.length
            in_period = plan.length

        demand = self.demands[account, int(side == BASELINE)]
        baseline = period.baseline_spend + ratio * period.baseline_expected
        own = baseline if side == BASELINE else committed - baseline
        demand.auctions += 1
        memory = in_period * max(_MEMORY, _LEAST_WINS * accounts.usual_price(account) / period.amount)
        fading = 1 - 1 / (1 + min(demand.auctions, memory))
        demand.cost, demand.squares = (demand.cost + own - demand.committed) * fading, demand.squares * fading
        demand.committed = own
        square = target * demand.squares / demand.cost if demand.cost > 0 and demand.squares > 0 else 1.0
        multiplier = math.sqrt(min(max(square, _LEAST_MULTIPLIER**2), 1.0))
        demand.squares += multiplier**2
        if side != BASELINE:
            plan.multiplier = multiplier
        elif square > 1:
            plan.forgone += target * (1 - 1 / square)  # given to our bids, it would flatter them
        return multiplier

    def position(self, account: int, accounts: Accounts, clock: Clock, serial: int) -> float:
        """The seconds or auctions that have passed in the current period, which is renewed if it is over."""
        plan = self.plans[account]
        time = clock.calendar() if plan.has_start else clock.time() if plan.by_seconds else float(plan.auctions)
        if math.isnan(plan.start):
            plan.start = time
        if not plan.repeat or time < plan.start:
            return float(time - plan.start)
        number = math.floor((time - plan.start) / plan.length)
        if number > plan.number and plan.auctions:
            accounts.renew(account, serial)
            self.carry_over(account, accounts)
        plan.number = number
        return float(max(time - plan.start - number * plan.length, 0.0))

    def carry_over(self, account: int, accounts: Accounts) -> None:
        """Begin a period, whose account has been reset, from what the last one showed."""
        plan, period = self.plans[account], accounts.periods[account, CURRENT]
        plan.recent_traffic = min(plan.period_traffic, _CARRIED * plan.length)
        plan.recent_auctions = plan.recent_traffic * plan.period_auctions / max(plan.period_traffic, 1e-300)
        plan.period_auctions = plan.period_traffic = plan.forgone = 0.0
        for side in range(2):
            demand = self.demands[account, side]
            kept = min(_CARRIED * period.amount / demand.cost, 1.0) if demand.cost > 0 else 0.0
            demand.cost, demand.squares, demand.auctions = (
                demand.cost * kept,
                demand.squares * kept,
                demand.auctions * kept,
            )
            expected = period.baseline_expected if side else period.expected - period.baseline_expected
            demand.committed = accounts.cost_ratio(account) * expected

    def auctions_ahead(self, account: int, position: float, time: float, traffic: Traffic) -> float:
        """The daily cycle's forecast, scaled by this account's traffic over a past as long as the time left."""
        if account:
            traffic.add(account, time, 1)
        plan = self.plans[account]
        ahead = traffic.between(account, time, time + plan.length - position)
        elapsed = position - plan.position if position >= plan.position else position
        passed = traffic.between(account, time - elapsed, time) if plan.auctions > 1 else 0.0
        shortest = _SHORTEST_VIEW * plan.length
        fading = (ahead + shortest) / (ahead + shortest + passed)
        plan.position = position
        plan.period_auctions, plan.period_traffic = plan.period_auctions + 1, plan.period_traffic + passed
        plan.recent_auctions = plan.recent_auctions * fading + 1
        plan.recent_traffic = plan.recent_traffic * fading + passed
        return float(1 + ahead * plan.recent_auctions / max(plan.recent_traffic, shortest))

    def begin(self, account: int, budget: Budget | None, accounts: Accounts) -> None:
        """Replace an account's budget. Spend counts from now, and bids in flight are charged to the new one."""
        period, plan = accounts.periods[account, CURRENT], self.plans[account]
        period.amount, period.spend, period.overrun, period.baseline_spend = budget.amount if budget else 0, 0, 0, 0
        self.plans[account] = 0
        if budget:
            plan.length, plan.by_seconds = budget.seconds or budget.auctions, budget.seconds is not None
            plan.repeat, plan.has_start, plan.multiplier = budget.repeat, budget.start is not None, 1.0
            plan.start = math.nan if budget.start is None else budget.start
        self.carry_over(account, accounts)

    def with_rows(self, rows: int) -> Self:
        return type(self)(*(extended(table, rows) for table in self))


def pacer() -> Pacer:
    # `number` is the current period's. Traffic is in seconds of average traffic. `forgone` is the part of the
    # holdout's share that its bids have not spent.
    plans = records(
        1,
        whole="auctions number",
        real="length start position multiplier forgone recent_auctions recent_traffic period_auctions period_traffic",
        flags="by_seconds repeat has_start",
    )
    return Pacer(plans, records((1, 2), real="auctions cost squares committed"))
