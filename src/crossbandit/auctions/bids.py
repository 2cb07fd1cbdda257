"""Bids as callers hold them, and the checks on what callers pass with them."""

import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbandit.auctions.live.ids import NO_ID
from crossbandit.auctions.live.pending import LOST, VOID, WON
from crossbandit.auctions.ticks import Tick
from crossbandit.errors import InputError

FLOAT_IDS = "an id is a whole number, and a float, as in a pandas column with gaps, has lost its last digits"
RESULTS = {True: WON, False: LOST, None: VOID}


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


def as_floats(name: str, numbers: Any, length: int | None) -> NDArray[np.float64]:
    """A flat array, in which None is NaN. Given a `length`, a single number stands for all."""
    try:
        if isinstance(numbers, np.ma.MaskedArray):
            numbers = np.ma.filled(numbers.astype(np.float64), math.nan)
        array = np.asarray(list(numbers) if isinstance(numbers, Iterator) else numbers, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be numbers: {error}") from None
    if array.ndim == 0 and length is not None:
        return array.repeat(length)
    if array.ndim != 1 or length not in (None, len(array)):
        wanted = "a flat list" if length is None else f"{length} numbers"
        raise InputError(f"{name} must be {wanted}, not of shape {array.shape}")
    return array if array.flags.c_contiguous and array.flags.aligned else array.copy()


def as_money(tick: Tick, name: str, money: Any, length: int | None, *, optional: bool = False) -> NDArray[np.float64]:
    array = as_floats(name, money, length)
    if (optional and money is None) or (isinstance(money, float) and tick.holds(money)):
        return array
    good = tick.holds(array) | np.isnan(array) if optional else tick.holds(array)
    if not good.all():
        raise tick.refuse(f"{name}[{good.argmin()}]", float(array[good.argmin()]))
    return array


def as_results(won: Any, length: int) -> NDArray[np.int64]:
    if type(won) is np.ndarray and (won.dtype, won.shape) == (np.bool_, (length,)):
        return np.add(won, LOST, dtype=np.int64)
    flags = as_floats("won", won, length)
    won_it, lost_it = flags == 1, flags == 0
    if not (won_it | lost_it | np.isnan(flags)).all():
        raise InputError("each of won must be True, False or None")
    return np.where(won_it, WON, np.where(lost_it, LOST, VOID))
