"""Checks on what callers pass to a bidder. Each returns what compiled code takes, or raises InputError."""

import math
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from crossbandit.auctions.arrays import Floats, Whole
from crossbandit.auctions.bids import FLOAT_IDS, Bid
from crossbandit.auctions.formats import PROCUREMENT
from crossbandit.auctions.live.clock import LATEST_TIME
from crossbandit.auctions.live.engine import Engine
from crossbandit.auctions.live.notices import CONTRADICTION, MOST_IMPRESSIONS, PRICE_OF_NO_WIN
from crossbandit.auctions.live.pending import LOST, VOID, WON
from crossbandit.auctions.ticks import Tick
from crossbandit.checks import is_number
from crossbandit.errors import InputError

RESULTS = {True: WON, False: LOST, None: VOID}
LEAST_CEILING = 5e-324  # stands for a ceiling of 0, which no bid can meet, since a limit of 0 is none


def money(tick: Tick, name: str, amount: Any) -> float:
    if not (is_number(amount) and tick.holds(float(amount))):
        raise tick.refuse(name, amount) from None
    return float(amount)


def seconds(now: Any) -> float:
    """NaN for None."""
    if now is None:
        return math.nan
    if not is_number(now):
        raise InputError(f"now must be a finite number of seconds, not {now!r}")
    if abs(now) >= LATEST_TIME:
        raise InputError(f"now must be in seconds, but {now!r} looks like milliseconds or a smaller unit")
    return float(now)


def impressions(multiplier: Any, *, may_be_zero: bool = False) -> float:
    if not (is_number(multiplier) and 0 <= multiplier <= MOST_IMPRESSIONS and (multiplier or may_be_zero)):
        least = "from 0 to" if may_be_zero else "above 0, up to"
        raise InputError(f"multiplier must be a number {least} {MOST_IMPRESSIONS:g}, not {multiplier!r}")
    return float(multiplier)


def limit(engine: Engine, floor: Any, ceiling: Any) -> float:
    """A buyer's floor or a seller's ceiling, or 0 for none."""
    floor = money(engine.tick, "floor", 0.0 if floor is None else floor)
    ceiling = None if ceiling is None else money(engine.tick, "ceiling", ceiling)
    if engine.auction.code != PROCUREMENT:
        if ceiling:
            raise InputError('a ceiling is for Bidder(auction="procurement"); to cap your own bids, set max_bid')
        return float(floor)
    if floor:
        raise InputError("in procurement the lowest bid wins, so give a ceiling and not a floor")
    return 0.0 if ceiling is None else float(ceiling or LEAST_CEILING)


def limits(engine: Engine, floors: Any, ceilings: Any, length: int) -> Floats:
    """`limit` for each row. A ceiling of NaN is none."""
    floors = money_column(engine.tick, "floors", floors, length)
    is_selling = engine.auction.code == PROCUREMENT
    if ceilings is None and not is_selling:
        return np.asarray(floors)
    ceilings = money_column(engine.tick, "ceilings", ceilings, length, optional=True)
    limit(engine, floors.max(initial=0), np.fmax(ceilings, 0).max(initial=0))
    return np.asarray(np.nan_to_num(np.maximum(ceilings, LEAST_CEILING)) if is_selling else floors)


def column(name: str, numbers: Any, length: int | None) -> Floats:
    """A flat array, in which None is NaN. Given a `length`, a single number stands for all."""
    try:
        if isinstance(numbers, np.ma.MaskedArray):
            numbers = np.ma.filled(numbers.astype(np.float64), math.nan)
        if getattr(getattr(numbers, "dtype", None), "kind", "") in ("m", "M"):
            raise TypeError("these are times")
        array = np.asarray(list(numbers) if isinstance(numbers, Iterator) else numbers, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be numbers: {error}") from None
    if array.ndim == 0 and length is not None:
        return array.repeat(length)
    if array.ndim != 1 or length not in (None, len(array)):
        wanted = "a flat list" if length is None else f"{length} numbers"
        raise InputError(f"{name} must be {wanted}, not of shape {array.shape}")
    return array if array.flags.c_contiguous and array.flags.aligned else array.copy()


def money_column(tick: Tick, name: str, amounts: Any, length: int | None, *, optional: bool = False) -> Floats:
    array = column(name, amounts, length)
    if (optional and amounts is None) or (isinstance(amounts, float) and tick.holds(amounts)):
        return array
    good = tick.holds(array) | np.isnan(array) if optional else tick.holds(array)
    if not good.all():
        raise tick.refuse(f"{name}[{good.argmin()}]", float(array[good.argmin()]))
    return array


def impressions_column(multipliers: Any, length: int) -> Floats:
    """NaN or None is 1."""
    array = column("multipliers", multipliers, length)
    array = np.where(np.isnan(array), 1.0, array)
    for extreme in (array.min(initial=1), array.max(initial=1)):
        impressions(float(extreme))
    return array


def results(won: Any, length: int) -> Whole:
    if type(won) is np.ndarray and (won.dtype, won.shape) == (np.bool_, (length,)):
        return np.add(won, LOST, dtype=np.int64)
    flags = column("won", won, length)
    if not ((flags == 1) | (flags == 0) | np.isnan(flags)).all():
        raise InputError("each of won must be True, False or None")
    return np.where(flags == 1, WON, np.where(flags == 0, LOST, VOID))


def refusal(engine: Engine, status: int, bid: Any, won: Any, min_to_win: Any, price: Any) -> InputError:
    """Why compiled code could not take a notice, to which it gave this `status`."""
    if not isinstance(won, Hashable) or won not in RESULTS:
        return InputError(f"won must be True, False or None, not {won!r}")
    for name, amount in (("min_to_win", min_to_win), ("price", price)):
        if amount is not None and not (is_number(amount) and engine.tick.holds(float(amount))):
            return engine.tick.refuse(name, amount)
    if status == PRICE_OF_NO_WIN:
        return InputError("price is what a win cost; for the price that would have won, use min_to_win")
    if status == CONTRADICTION:
        side = "above" if bool(won) == (engine.auction.sign() > 0) else "below"
        cause = f"the bid {'won' if won else 'lost'}, so it cannot be {side} the bid's price"
        return InputError(f"min_to_win {min_to_win} contradicts the outcome: {cause}")
    bid_id = bid.id if isinstance(bid, Bid) else bid
    hint = f": {FLOAT_IDS}" if isinstance(bid_id, float) else ""
    return InputError(f"this bidder never issued a bid with the id {bid_id!r}{hint}")
