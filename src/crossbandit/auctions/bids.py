"""Bids as callers hold them."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbandit.auctions.live.ids import NO_ID
from crossbandit.errors import InputError

FLOAT_IDS = "an id is a whole number, and a float, as in a pandas column with gaps, has lost its last digits"


class Bid(NamedTuple):
    """What `Bidder.bid` returns: the `price` to offer, and an opaque 63-bit `id` for reporting the outcome.

    >>> from crossbandit import Bidder
    >>> bid = Bidder(tick=1, strategy="constant:0.5").bid(80)
    >>> bid.price
    40.0
    """

    id: int
    price: float


class WinCurve(NamedTuple):
    prices: NDArray[np.float64]
    chances: NDArray[np.float64]  # NaN from a strategy that has no model of winning


@dataclass(eq=False, slots=True)
class Bids:
    """The answer to many requests. Where there is no bid, the id is 0, the price is NaN, and indexing gives None."""

    id: NDArray[np.int64]
    price: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.id)

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, int | np.integer):
            return Bids(self.id[index], self.price[index])
        return None if self.id[index] == NO_ID else Bid(int(self.id[index]), float(self.price[index]))


def as_bids(bids: Bids | Sequence[Bid | int | None] | NDArray[np.int64]) -> Bids:
    """Bids, or their ids alone, as arrays that compiled code can take."""
    try:
        if type(bids) is np.ndarray and bids.dtype.kind == "i":
            bids = Bids(bids, np.full(len(bids), math.nan))
        if not isinstance(bids, Bids):
            pairs = [
                bid if isinstance(bid, Bid) else (NO_ID if bid is None else operator.index(bid), math.nan)
                for bid in bids
            ]
            bids = Bids(np.array([pair[0] for pair in pairs], np.int64), np.array([pair[1] for pair in pairs]))
        ids = np.ascontiguousarray(bids.id).astype(np.int64, casting="same_kind", copy=False).reshape(-1)
        return Bids(ids, np.ascontiguousarray(bids.price, np.float64).reshape(len(ids)))
    except (TypeError, ValueError, OverflowError):
        raise InputError(
            f"bids must be what bid_many returned, or a list of bids or of their ids; {FLOAT_IDS}"
        ) from None
