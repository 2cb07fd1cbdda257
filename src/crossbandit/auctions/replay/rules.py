"""The rules of a replayed auction: who wins, and what a bidder is told, and when."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from crossbandit.auctions.arrays import Floats, Mask, Whole
from crossbandit.auctions.formats import Format, format_of
from crossbandit.auctions.logs import Auctions
from crossbandit.auctions.ticks import Tick
from crossbandit.checks import whole_number
from crossbandit.errors import InputError

Feedback = Literal["full", "price-on-loss", "price-on-win", "binary"]
Ties = Literal["win", "lose"]
# Whether a win, and whether a loss, comes with the minimum bid to win.
REVEALS = {
    "full": (True, True),
    "price-on-loss": (False, True),
    "price-on-win": (True, False),
    "binary": (False, False),
}


@dataclass(frozen=True)
class Rules:
    """Outcomes come `delay` auctions late. With `expire_after`, losses never come, and bids expire after that many."""

    feedback: Feedback = "full"
    ties: Ties = "win"
    delay: int = 0
    expire_after: int | None = None
    auction: str = "first-price"

    def __post_init__(self) -> None:
        format_of(self.auction)
        if self.feedback not in REVEALS:
            raise InputError(f"feedback must be one of {', '.join(REVEALS)}, not {self.feedback!r}")
        if self.ties not in ("win", "lose"):
            raise InputError(f"ties must be 'win' or 'lose', not {self.ties!r}")
        whole_number("delay", self.delay, least=0, most=10**7)
        if self.expire_after is not None:
            whole_number("expire_after", self.expire_after, least=self.delay + 1, most=10**7)

    @property
    def format(self) -> Format:
        return format_of(self.auction)

    def minimums(self, auctions: Auctions) -> Floats:
        """Each auction's hidden price: the log's, unless the floor or ceiling is harder to meet."""
        limit_binds = (auctions.floors > 0) & self.format.wins(auctions.floors, auctions.prices)
        return np.where(limit_binds, auctions.floors, auctions.prices)

    def needed(self, auctions: Auctions, tick: Tick) -> Whole:
        """The most profitable bid that wins each auction, in ticks. Meeting a floor or ceiling is enough for it."""
        sign = self.format.sign()
        prices, limits = sign * tick.all_ticks(auctions.prices), sign * tick.all_ticks(auctions.floors)
        needed = np.floor(prices) + 1 if self.ties == "lose" else np.ceil(prices)
        return sign * np.where(limits != 0, np.maximum(needed, np.ceil(limits)), needed).astype(np.int64)

    def wins(self, auctions: Auctions, bids: Floats) -> Mask:
        """Whether each of a log's own bids wins. They need not be on the tick."""
        meets_limit = (auctions.floors == 0) | self.format.wins(bids, auctions.floors)
        loses_tie = (bids == auctions.prices) & (self.ties == "lose")
        return np.asarray(self.format.wins(bids, auctions.prices) & meets_limit & ~loses_tie)
