"""`Budget`: a limit on spend."""

from dataclasses import dataclass, replace
from datetime import datetime

from crossbandit.auctions.live.clock import LATEST_TIME
from crossbandit.checks import is_number, positive
from crossbandit.errors import InputError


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
