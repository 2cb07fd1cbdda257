"""Pacing, which spreads a budget over its auctions.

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
from typing import NamedTuple, Self

from crossbandit import _jit
from crossbandit._jit.records import Record, Table, extended, table
from crossbandit.auctions.live.campaigns.accounts import CURRENT, Accounts
from crossbandit.auctions.live.campaigns.budget import Budget
from crossbandit.auctions.live.campaigns.traffic import Traffic
from crossbandit.auctions.live.clock import Clock
from crossbandit.auctions.live.holdout import BASELINE

# "Recent" is the later half of the auctions so far, so that a new model's poor bids fade, but at most this share of a
# period. A shorter memory would chase hourly swings in prices, and a longer one would follow a lasting change too late.
_MEMORY = 0.05
_LEAST_WINS = 100  # but it covers this many, which measure demand to 10% and so the multiplier to 5%
_CARRIED = 0.25  # a new period starts with demand and traffic known as well as this share of it would show them
_SHORTEST_VIEW = 0.002  # of a period: traffic is never judged on less, so a first burst is not taken for the rate
_CLOCK_TOLERANCE = 0.05  # of a period: the pauses between calls on either side of a jump
_LEAST_MULTIPLIER = 1e-6


class Plan(Record):
    # The budget's schedule, in seconds or in auctions.
    start: float  # NaN until the first auction, if the budget has none
    length: float
    by_seconds: bool
    repeat: bool
    has_start: bool

    auctions: int
    number: int  # of the current period
    time: float  # the latest seen in it
    left_number: int  # the period before the last change, and when it was left
    left_at: float
    entered_at: float  # the current one
    was_set_back: bool  # whether that was by a step back, which kept the money of the period that was left

    multiplier: float
    target: float  # the money for each auction that is left
    slack: float  # the target, over what an auction would cost with no pacing
    breakers_closed: int  # the bidder's count, at the last auction
    forgone: float  # the part of the holdout's share that its bids have not spent

    # Traffic is in seconds of average traffic.
    clock_time: float  # of the last auction
    recent_auctions: float
    recent_traffic: float
    period_auctions: float
    period_traffic: float


class Demand(Record):
    auctions: float
    cost: float
    squares: float  # of multipliers
    refused: float  # the part of those for auctions in which a breaker allowed no bid
    committed: float  # the account's, at the last auction


@_jit.state
class Pacer(NamedTuple):
    plans: Table[Plan]  # for each account
    demands: Table[Demand]  # for each account, one for our bids and one for the holdout's, which is paced alike

    @_jit.outline
    def multiplier(
        self, account: int, side: int, accounts: Accounts, clock: Clock, traffic: Traffic, serial: int
    ) -> float:
        """Count an auction for an account that has a budget. Returns 0 outside the budget's period."""
        plan = self.plans[account]
        period = accounts.periods[account, CURRENT]
        time = clock.calendar() if plan.has_start else clock.time() if plan.by_seconds else float(plan.auctions)
        if math.isnan(plan.start):
            plan.start = time
        has_ended = plan.by_seconds and not plan.repeat and time + clock.doubted_lead() >= plan.start + plan.length
        if time < plan.start or has_ended:
            plan.multiplier = 0.0
            return 0.0
        if plan.repeat:
            self.find_period(account, accounts, time, serial)
        plan.auctions += 1

        position = time - plan.start - plan.number * plan.length
        left = period.amount - accounts.committed(account) - plan.forgone
        if plan.by_seconds:
            ahead = self.auctions_ahead(account, position, clock, traffic)
            plan.target = left / ahead
            in_period = plan.period_auctions + ahead
        else:
            plan.target = left / (plan.length - position) if position < plan.length else period.amount / plan.length
            in_period = plan.length

        memory = in_period * max(_MEMORY, _LEAST_WINS * accounts.usual_price(account) / period.amount)
        demand = self.demands[account, int(side == BASELINE)]
        _measure(demand, accounts.committed_by(account, side == BASELINE), memory)
        is_measured = demand.cost > 0 and demand.squares > 0
        plan.slack = plan.target * demand.squares / demand.cost if is_measured else 1.0
        multiplier = math.sqrt(min(max(plan.slack, _LEAST_MULTIPLIER**2), 1.0))
        demand.squares += multiplier**2
        if side != BASELINE:
            plan.multiplier = multiplier
        elif plan.slack > 1:
            plan.forgone += plan.target * (1 - 1 / plan.slack)  # given to our bids, it would flatter them
        return multiplier

    def count_refusal(self, account: int, side: int) -> None:
        self.demands[account, int(side == BASELINE)].refused += min(max(self.plans[account].slack, 0.0), 1.0)

    def resume_after(self, account: int, breakers_closed: int) -> None:
        """When an outage ends, forget demand as far as it was measured on auctions in which no bid was allowed."""
        if self.plans[account].breakers_closed != breakers_closed:
            self.plans[account].breakers_closed = breakers_closed
            for side in range(2):
                demand = self.demands[account, side]
                _forget(demand, max(1 - demand.refused / max(demand.squares, 1e-300), 0.0) ** 3)

    def find_period(self, account: int, accounts: Accounts, time: float, serial: int) -> None:
        """Move to the period that `time` is in. Only a period that is new brings new money."""
        plan = self.plans[account]
        number = math.floor((time - plan.start) / plan.length)
        if not plan.auctions:
            plan.entered_at = plan.time = time
        stay = plan.time - plan.entered_at
        tolerance = _CLOCK_TOLERANCE * plan.length
        # A clock that was wrong comes back as much later as it was away. Otherwise, the period may have come in turn.
        is_prompt = plan.was_set_back or time - plan.left_at <= stay + tolerance
        returns = number == plan.left_number and time >= plan.left_at and is_prompt
        began_wrong = plan.left_number < 0 and stay < tolerance and plan.time - time > plan.length - tolerance
        if number < plan.number and not (returns or began_wrong):
            number += 1  # the clock was set back, so the period and its spend last until the end of the next
        if number != plan.number and plan.auctions:
            if not returns and number > plan.number:
                accounts.renew(account, serial)
                self.carry_over(account, accounts)
            elif returns and number < plan.number:
                accounts.undo_renewal(account)
                self.rebase(account, accounts)
                plan.recent_auctions = plan.recent_traffic = 0.0  # the jump was taken for a time with no traffic
            plan.was_set_back = number < plan.number and not returns
            plan.left_number = plan.number
            plan.left_at = plan.time
            plan.entered_at = time
        plan.time = max(plan.time, time) if number == plan.number else time
        plan.number = number

    def carry_over(self, account: int, accounts: Accounts) -> None:
        """Begin a period, whose account has been reset, from what the last one showed."""
        plan = self.plans[account]
        plan.recent_traffic = min(plan.period_traffic, _CARRIED * plan.length)
        plan.recent_auctions = plan.recent_traffic * plan.period_auctions / max(plan.period_traffic, 1e-300)
        plan.period_auctions = plan.period_traffic = plan.forgone = 0.0
        for side in range(2):
            demand = self.demands[account, side]
            carried = _CARRIED * accounts.periods[account, CURRENT].amount
            kept = min(carried / demand.cost, 1.0) if demand.cost > 0 else 0.0
            _forget(demand, kept)
        self.rebase(account, accounts)

    def rebase(self, account: int, accounts: Accounts) -> None:
        """Do not take money that has moved between periods for new demand."""
        for side in range(2):
            self.demands[account, side].committed = accounts.committed_by(account, side == 1)

    def auctions_ahead(self, account: int, position: float, clock: Clock, traffic: Traffic) -> float:
        """The daily cycle's forecast, scaled by this account's traffic over a past as long as the time left."""
        plan = self.plans[account]
        time = clock.calendar()
        if account:
            traffic.add(account, time, 1)
        ahead = traffic.between(account, time, time + plan.length - position)
        elapsed = max(min(clock.time() - plan.clock_time, abs(position)), 0.0)
        passed = traffic.between(account, time - elapsed, time) if plan.auctions > 1 else 0.0
        shortest = _SHORTEST_VIEW * plan.length
        fading = (ahead + shortest) / (ahead + shortest + passed)
        plan.clock_time = clock.time()
        plan.period_auctions += 1
        plan.period_traffic += passed
        plan.recent_auctions = plan.recent_auctions * fading + 1
        plan.recent_traffic = plan.recent_traffic * fading + passed
        return float(1 + ahead * plan.recent_auctions / max(plan.recent_traffic, shortest))

    def begin(self, account: int, budget: Budget | None, accounts: Accounts) -> None:
        """Pace a new budget, whose account has been reset."""
        self.plans[account] = 0
        if budget:
            plan = self.plans[account]
            plan.start = math.nan if budget.start is None else float(budget.start)  # type: ignore[arg-type]
            plan.length = budget.seconds or budget.auctions or 0.0
            plan.by_seconds = budget.seconds is not None
            plan.repeat = budget.repeat
            plan.has_start = budget.start is not None
            plan.left_number = -1
            plan.multiplier = 1.0
        self.carry_over(account, accounts)

    def with_rows(self, rows: int) -> Self:
        return type(self)(extended(self.plans, rows), extended(self.demands, rows))


@_jit.inline
def _measure(demand: Demand, committed: float, memory: float) -> None:
    demand.auctions += 1
    fading = 1 - 1 / (1 + min(demand.auctions, memory))
    demand.cost = (demand.cost + committed - demand.committed) * fading
    demand.squares *= fading
    demand.refused *= fading
    demand.committed = committed


@_jit.inline
def _forget(demand: Demand, kept: float) -> None:
    demand.auctions *= kept
    demand.cost *= kept
    demand.squares *= kept
    demand.refused = 0.0


def pacer() -> Pacer:
    return Pacer(table(Plan), table(Demand, (1, 2)))
