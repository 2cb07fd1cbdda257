"""A budget, and the pacing that spreads it.

Pacing follows Wang, Yang, Deng and Kong (2023): bid as if a win were worth value / (1 + μ), and move the multiplier μ
up when spend runs ahead of plan. The step on ln(1 + μ), and the allowance for bids in flight, are ours.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit.checks import positive
from crossbandit.errors import InputError

_LEFT_OVER = 0.005  # the part of the budget that the plan may leave in reservations at the end


@dataclass(frozen=True)
class Budget:
    """Spend at most `amount`, evenly over a number of `auctions` or of `seconds` from the first bid.

    >>> Budget(500.0, seconds=3600)
    Budget(amount=500.0, auctions=None, seconds=3600.0)
    """

    amount: float
    auctions: float | None = None
    seconds: float | None = None

    def __post_init__(self) -> None:
        if (self.auctions is None) == (self.seconds is None):
            raise InputError("a budget needs either auctions or seconds, and not both")
        for name in ("amount", "auctions" if self.seconds is None else "seconds"):
            object.__setattr__(self, name, positive(f"a budget's {name}", getattr(self, name)))


@_jit.state
class Pacer(NamedTuple):
    amount: float  # inf for no budget
    length: float
    by_seconds: bool
    now: NDArray[Any]  # one record: see `pacer`

    def shade(self, totals: Any) -> float:
        """Count an auction, given the books' totals. Returns 1 / (1 + μ)."""
        now, clock, spend = self.now[0], totals.clock, totals.spend - self.now[0].spend_before
        if not now.auctions:
            now.started = clock
        now.auctions += 1
        progress = (clock - now.started if self.by_seconds else now.auctions) / self.length
        # Bids in flight count for what they are likely to cost, or late outcomes would make the multiplier swing.
        expected = spend + totals.reserved * (totals.spend + 3e-4 * self.amount) / (
            totals.released + 1e-3 * self.amount
        )
        step, left = progress - now.progress, 1 - expected / self.amount
        now.held += totals.reserved * step

        # Money is reserved many times before it is spent, so the last of it drains slowly: plan to finish early.
        drain = now.held / (spend + 0.01 * self.amount)
        finish = 1 - min(0.6 * drain * math.log(max(drain / _LEFT_OVER, 1.0)), 0.7)
        planned = left * min(step / max(finish - now.progress, 0.005), 1.0)
        # Steps start large, to find the multiplier, and end large, to land on the amount.
        lumps = 3 * totals.spend / (self.amount * (totals.wins + 1))  # one win must not swing it far
        gain = 1.2 / (progress + 0.003 + lumps) + 1.5 / (max(finish - progress, 0.0) + 0.01 + lumps)
        ahead = (expected - now.spend) / self.amount - planned
        now.log_multiplier = min(max(now.log_multiplier + gain * ahead, 0.0), 30.0)
        now.progress, now.spend = progress, expected
        return math.exp(-now.log_multiplier)

    def left(self, spend: float) -> float:
        return float(self.amount - (spend - self.now[0].spend_before))

    def admits(self, cost: float, totals: Any) -> bool:
        """Whether to reserve `cost` for a bid. As room runs short, low bids go first: they would hold it and lose."""
        if totals.reserved + cost > self.left(totals.spend):
            return False
        crowding = totals.reserved / self.left(totals.spend)
        return bool(cost >= 2 * crowding**4 * totals.spend / (totals.wins + 1))


def pacer(budget: Budget | None, spend_before: float) -> Pacer:
    if not isinstance(budget, Budget | None):
        raise InputError(f"budget must be a Budget, not {budget!r}")
    # `progress` runs from 0 to 1, and `held` is the integral of reservations over it.
    now = _jit.record(whole="auctions", real="started progress spend_before spend held log_multiplier")
    now["spend_before"] = spend_before
    if budget is None:
        return Pacer(math.inf, 1.0, False, now)
    return Pacer(budget.amount, float(budget.seconds or budget.auctions or 1), budget.seconds is not None, now)
