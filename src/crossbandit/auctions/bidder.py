"""`Bidder`: the checked, thread-safe face of an engine."""

import math
from collections.abc import Hashable, Sequence
from operator import index
from time import time
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbandit.auctions.bids import FLOAT_IDS, RESULTS, Bid, Bids, WinCurve, as_bids, as_floats, as_money, as_results
from crossbandit.auctions.features.columns import keys_of_many
from crossbandit.auctions.features.requests import NO_FEATURES, UNPACKABLE, Features, Segment, keys_of, pack, plain
from crossbandit.auctions.live.core import BidderCore
from crossbandit.auctions.live.engine import BUSY, CONTRADICTION, NO_ID, STATUSES
from crossbandit.auctions.live.lock import HAS_GIL
from crossbandit.auctions.live.pending import WON
from crossbandit.checks import is_number
from crossbandit.errors import InputError

_NAN = math.nan
_UNREADABLE = (TypeError, ValueError, OverflowError, KeyError)
_STATUS_WORDS = np.array([*STATUSES, None], object)
_new = tuple.__new__  # a third of the cost of calling Bid


class Bidder(BidderCore):
    """Shades bids in first-price auctions, and learns from whatever each auction reveals.

    >>> bidder = Bidder(tick=0.01, seed=0)
    >>> bid = bidder.bid(2.40, floor=0.10, segment=("news", "300x250"))
    >>> 0.10 <= bid.price < 2.40
    True
    >>> bidder.observe(bid, won=False, min_to_win=2.35), bidder.observe(bid.id, won=False)
    ('applied', 'duplicate')

    docs/api.md describes every setting.
    """

    def bid(
        self,
        value: float,
        floor: float = 0.0,
        segment: Segment = None,
        baseline: float | None = None,
        now: float | None = None,
        sent: float | None = None,
        features: Features = None,
    ) -> Bid | None:
        """What to bid for something worth `value`, or None for no bid.

        With `baseline`, the bid that the caller would have made, a fraction `holdout` of auctions use that instead.
        `sent` is for replaying a journal: it is the price that was really bid, or 0 for none, and it stands.
        """
        baseline = _NAN if baseline is None else self._money("baseline", baseline)
        sent = _NAN if sent is None else self._money("sent", sent)
        clock = time() + self._clock_offset if now is None else _seconds(now)
        try:  # the signs keep out text, which compiled code would parse
            packed = NO_FEATURES if segment is None is features else pack((segment, features))
            made = self._bid(+value, +floor, packed, baseline, sent, clock)
        except UNPACKABLE:
            made = BUSY, _NAN
        if made[0] < 0:  # the first bid, a new segment, a wait, or bad input
            value, floor = self._money("value", value), self._money("floor", 0.0 if floor is None else floor)
            packed = pack(plain(segment, features))
            with self.lock.turn:
                made = self.calls.bid(value, floor, packed, baseline, sent, clock)
                self._bid = self.calls.bid if HAS_GIL() else self._bid
        if now is not None:
            self._follow(clock)
        return None if made[0] == NO_ID else _new(Bid, made)

    def observe(
        self, bid: Bid | int, won: bool | None, min_to_win: float | None = None, now: float | None = None
    ) -> str:
        """Learn how a bid ended: `won=None` if the auction said nothing about price.

        Returns "applied", "duplicate", "corrected" or "expired".
        """
        bid_id, price = bid if isinstance(bid, Bid) else (bid, _NAN)
        clock = time() + self._clock_offset if now is None else _seconds(now)
        try:
            # Compiled code reads NaN as no minimum, so a NaN that is given must be refused as something else.
            minimum = _NAN if min_to_win is None else min_to_win if min_to_win >= 0 else -1.0
            status = self._observe(index(bid_id), RESULTS[won], minimum, price, clock)
            if status == BUSY:
                with self.lock.turn:
                    status = self.calls.observe(bid_id, RESULTS[won], minimum, price, clock)
                    self._observe = self.calls.observe if HAS_GIL() else self._observe
        except _UNREADABLE:
            status = -1
        if status < 0:
            raise self._refusal(status, bid_id, won, min_to_win)
        if now is not None:
            self._follow(clock)
        return STATUSES[status]

    def bill(self, bid: Bid | int, price: float, *, now: float | None = None) -> str:
        """Book what a win really cost, in place of its bid. Returns what `observe` does."""
        bid_id = bid.id if isinstance(bid, Bid) else bid
        price = self._money("price", price)
        clock = time() + self._clock_offset if now is None else _seconds(now)
        try:
            with self.lock:
                status = self.calls.bill(index(bid_id), price, clock)
        except _UNREADABLE:
            status = -1
        if status < 0:
            raise self._refusal(status, bid_id, True, None)
        if now is not None:
            self._follow(clock)
        return STATUSES[status]

    def bid_many(
        self,
        values: ArrayLike,
        floors: ArrayLike = 0.0,
        segments: Segment | Sequence[Segment] = None,
        *,
        features: Any = None,
        baselines: ArrayLike | None = None,
        sent: ArrayLike | None = None,
        now: float | None = None,
    ) -> Bids:
        """`bid` for each value. `segments` is one for all, or a list. A baseline of NaN or None is no baseline."""
        tick = self.engine.tick
        values = as_money(tick, "values", values, None)
        floors = as_money(tick, "floors", floors, len(values))
        baselines = as_money(tick, "baselines", baselines, len(values), optional=True)
        sent = as_money(tick, "sent", sent, len(values), optional=True)
        clock = time() + self._clock_offset if now is None else _seconds(now)
        bids = Bids(np.empty(len(values), np.int64), np.empty(len(values)))
        keys = keys_of_many(len(values), segments, features)
        with self.lock:
            self.calls.bid_many(values, floors, keys, baselines, sent, clock, bids.id, bids.price)
        if now is not None:
            self._follow(clock)
        return bids

    def observe_many(
        self,
        bids: Bids | Sequence[Bid | int | None] | NDArray[np.int64],
        won: ArrayLike,
        min_to_win: ArrayLike | None = None,
        *,
        now: float | None = None,
    ) -> NDArray[np.object_]:
        """`observe` for each bid, or for none if one is refused. A minimum of NaN or None is unknown.

        Returns the status of each, which is None where there was no bid.
        """
        bids = as_bids(bids)
        results, minimums = as_results(won, len(bids)), as_floats("min_to_win", min_to_win, len(bids))
        clock = time() + self._clock_offset if now is None else _seconds(now)
        statuses = np.empty(len(bids), np.int64)
        with self.lock:
            row = self.calls.observe_many(bids.id, results, minimums, bids.price, clock, statuses)
        if row >= 0:
            minimum = None if math.isnan(minimums[row]) else float(minimums[row])
            raise InputError(
                f"row {row}: {self._refusal(statuses[row], int(bids.id[row]), results[row] == WON, minimum)}"
            )
        if now is not None:
            self._follow(clock)
        return _STATUS_WORDS[statuses]

    def win_curve(
        self,
        value: float,
        segment: Segment = None,
        prices: ArrayLike | None = None,
        *,
        floor: float = 0.0,
        features: Features = None,
    ) -> WinCurve:
        """The learned chance of winning at each of `prices`: by default, up to 200 ticks spread from 0 to `value`."""
        tick = self.engine.tick
        value = self._money("value", value)
        if prices is None:
            prices = tick.money(np.unique(np.linspace(0, math.floor(tick.ticks(value)), 201).round()))
        prices = as_money(tick, "prices", prices, None)
        chances = np.empty(len(prices))
        keys, floors = (
            keys_of(segment, features)[None].repeat(len(prices), 0),
            np.full(len(prices), self._money("floor", floor)),
        )
        with self.lock:
            self.calls.chances(np.full(len(prices), value), floors, keys, prices, chances)
        return WinCurve(prices, chances)

    def _follow(self, now: float) -> None:
        """Later calls that give no time carry on from this one."""
        self._clock_offset = now - time()

    def _money(self, name: str, money: Any) -> float:
        if not (is_number(money) and self.engine.tick.holds(float(money))):
            raise self.engine.tick.refuse(name, money) from None
        return float(money)

    def _refusal(self, status: int, bid_id: Any, won: Any, min_to_win: Any) -> InputError:
        if not isinstance(won, Hashable) or won not in RESULTS:
            return InputError(f"won must be True, False or None, not {won!r}")
        self._money("min_to_win", 0.0 if min_to_win is None else min_to_win)
        if status == CONTRADICTION:
            cause = "won, so it cannot be above" if won else "lost, so it cannot be below"
            return InputError(f"min_to_win {min_to_win} contradicts the outcome: the bid {cause} the bid's price")
        hint = f": {FLOAT_IDS}" if isinstance(bid_id, float) else ""
        return InputError(f"this bidder never issued a bid with the id {bid_id!r}{hint}")


def _seconds(now: float) -> float:
    if not is_number(now):
        raise InputError(f"now must be a finite number of seconds, not {now!r}")
    return float(now)
