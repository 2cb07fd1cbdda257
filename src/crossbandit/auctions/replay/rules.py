"""The rules of a replayed auction: who wins, and what a bidder is told, and when."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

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

    def __post_init__(self) -> None:
        if self.feedback not in REVEALS:
            raise InputError(f"feedback must be one of {', '.join(REVEALS)}, not {self.feedback!r}")
        if self.ties not in ("win", "lose"):
            raise InputError(f"ties must be 'win' or 'lose', not {self.ties!r}")
        whole_number("delay", self.delay, least=0, most=10**7)
        if self.expire_after is not None:
            whole_number("expire_after", self.expire_after, least=self.delay + 1, most=10**7)

    def needed(self, auctions: Auctions, tick: Tick) -> NDArray[np.int64]:
        """The least bid that wins each auction, in ticks. Meeting the floor is always enough for the floor."""
        prices = tick.all_ticks(auctions.prices)
        needed = np.floor(prices) + 1 if self.ties == "lose" else np.ceil(prices)
        return np.asarray(np.maximum(needed, np.ceil(tick.all_ticks(auctions.floors))), np.int64)
