"""A budget, and the pacing that spreads it.

Pacing follows Wang, Yang, Deng and Kong (2023): bid as if a win were worth value / (1 + μ), and move the multiplier μ
up when spend runs ahead of plan. The step on ln(1 + μ), and the allowance for bids in flight, are ours.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit.auctions.money import positive
from crossbandit.errors import InputError
from crossbandit.learners.base import record

_GAIN = 20.0  # the change in ln(1 + μ) for a whole budget spent ahead of plan
_LEFT_OVER = 0.003  # the part of the budget that the plan may leave in reservations at the end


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

    def shade(self, clock: float, spend: float, reserved: float) -> float:
        """Count an auction. Returns 1 / (1 + μ)."""
        now = self.now[0]
        if not now.auctions:
            now.started = clock
        now.auctions += 1
        progress = (clock - now.started if self.by_seconds else now.auctions) / self.length
        step, left = progress - now.progress, 1 - spend / self.amount
        now.held += reserved * step

        # Money is reserved many times before it is spent, so the last of it drains slowly: plan to finish early.
        drain = now.held / (spend + 0.01 * self.amount)
        finish = 1 - min(drain * math.log(max(drain / _LEFT_OVER, 1.0)), 0.7)
        planned = left * min(step / max(finish - now.progress, 0.005), 1.0)
        # Steps start large, to find the multiplier, and end large, to land on the amount.
        gain = _GAIN * max(1.0, 0.1 / (0.01 + min(progress, max(finish - progress, 0.0))))
        ahead = (spend - now.spend) / self.amount - planned
        now.log_multiplier = min(max(now.log_multiplier + gain * ahead, 0.0), 30.0)
        now.progress, now.spend = progress, spend
        return math.exp(-now.log_multiplier)


def pacer(budget: Budget | None) -> Pacer:
    # `progress` runs from 0 to 1, and `held` is the integral of reservations over it.
    now = record(whole="auctions", real="started progress spend held log_multiplier")
    if budget is None:
        return Pacer(math.inf, 1.0, False, now)
    return Pacer(budget.amount, float(budget.seconds or budget.auctions or 1), budget.seconds is not None, now)
