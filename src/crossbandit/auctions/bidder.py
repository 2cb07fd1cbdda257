"""`Bidder`: the checked, thread-safe face of an engine."""

import math
import sys
import warnings
from collections.abc import Hashable, Sequence
from operator import index
from time import time
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbandit.auctions.bids import FLOAT_IDS, RESULTS, Bid, Bids, WinCurve, as_bids, as_floats, as_money, as_results
from crossbandit.auctions.features.columns import keys_of_many
from crossbandit.auctions.features.keys import MOST_KEYS
from crossbandit.auctions.features.requests import NO_FEATURES, UNPACKABLE, Features, Segment, keys_of, pack, plain
from crossbandit.auctions.formats import PROCUREMENT
from crossbandit.auctions.live import rows
from crossbandit.auctions.live.clock import LATEST_TIME
from crossbandit.auctions.live.core import BidderCore
from crossbandit.auctions.live.engine import BILLED, BUSY, CONTRADICTION
from crossbandit.auctions.live.ids import NO_ID
from crossbandit.auctions.live.outcomes import STATUSES
from crossbandit.auctions.live.pending import WON
from crossbandit.auctions.live.routes import CEILING, names_by_row
from crossbandit.auctions.ticks import MOST_TICKS
from crossbandit.checks import is_number
from crossbandit.errors import InputError

Names = str | Sequence[str | None] | None

_NAN = math.nan
_UNREADABLE = (TypeError, ValueError, ArithmeticError, KeyError)
_UNUSUAL = (*UNPACKABLE, *_UNREADABLE)
_STATUS_WORDS = np.array([*STATUSES, None], object)
_MOST_IMPRESSIONS = 1e9  # that one play of an advertisement can count for
_HAS_GIL = getattr(sys, "_is_gil_enabled", lambda: True)  # without it, every call takes the lock
_new = tuple.__new__  # a third of the cost of calling Bid


class Bidder(BidderCore):
    """Chooses bids in auctions, and learns the price to beat from whatever each auction reveals.

    Call `bid` for each auction and `observe` for each outcome, in any order and from any thread.

    >>> bidder = Bidder(tick=0.01)
    >>> bid = bidder.bid(2.40, floor=0.10, features={"domain": "news.example", "hour": 14})
    >>> 0.10 <= bid.price < 2.40
    True
    >>> bidder.observe(bid, won=False, min_to_win=2.40), bidder.observe(bid.id, won=False)
    ('applied', 'duplicate')

    Parameters
    ----------
    tick : The step between bids. All prices are in one currency, and run from 0 to 10¹² ticks.
    seed : Fixes every decision.
    strategy : "auto", or a baseline: "constant", "constant:0.6", "histogram", "logistic", "lognormal" or "epoch".
    auction : "first-price"; "second-price"; or "procurement", where the lowest bid wins and a value is a cost.
    budget : A `Budget` that covers all bids. `configure` gives campaigns budgets of their own.
    price_per : A win adds its price divided by this to spend: 1,000 for CPM prices.
    max_bid : No bid is higher than this.
    expire_after : The seconds for which an outcome is awaited.
    silence : What it means when no outcome comes: a "loss", or "unknown".
    billing : With "learned", a win on an exchange that sends bills is spend only once it is billed. With "optional",
        every win is spend, and a bill only corrects its price.
    holdout : The share of auctions with a `baseline` that bid it, so that `stats` can measure the gain over it.
    max_pending : How many of the latest bids are held. By default a million, and more while wins come later than that.
    max_segments : How many feature values and segments the model holds.
    options : For the "epoch" strategy alone: `max_value`, which it needs, `levels`, `feedback` and `horizon`.

    Bad input raises `InputError` and changes nothing. `save` writes a checkpoint, which `crossbandit.load` reads.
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
        exchange: str | None = None,
        campaign: str | None = None,
        auction: str | None = None,
        ceiling: float | None = None,
    ) -> Bid | None:
        """What to bid in one auction, or None if no bid can profit or the budget allows none.

        Parameters
        ----------
        value : What a win is worth. In procurement, what the job costs.
        floor : The lowest bid that is accepted.
        segment : A name, or a tuple of names from coarse to fine.
        baseline : The bid that you would have made. A share `holdout` of such auctions bid it.
        now : The time in seconds, if it is not the system's.
        sent : For replaying a journal: the price that was really bid, or 0 for none, which stands.
        features : Anything else known of the auction, as a dict of text and numbers.
        exchange : The exchange's name. Its tie rule, delays and notices are learned apart from other exchanges'.
        campaign : The name of a campaign that `configure` has made.
        auction : "first-price" or "second-price", if this auction differs from the bidder's usual kind.
        ceiling : In procurement, the highest bid that is accepted.

        >>> Bidder(tick=1).bid(80, floor=20, exchange="north", auction="second-price").price
        80.0
        """
        baseline = _NAN if baseline is None else self._money("baseline", baseline)
        sent = _NAN if sent is None else self._money("sent", sent)
        now = _NAN if now is None else now if type(now) is float and -LATEST_TIME < now < LATEST_TIME else _seconds(now)
        try:  # the signs keep out text, which compiled code would parse
            packed = NO_FEATURES if segment is None and features is None else pack((segment, features))
            call, routes = self._bid, self._routes
            if exchange is None and campaign is None and auction is None and ceiling is None:
                made = call(+value, +floor, packed, routes.usual, baseline, sent, now, time())
            else:
                limit, route = floor, routes.exchanges[exchange] + routes.campaigns[campaign] + routes.auctions[auction]
                if ceiling is not None:
                    limit, route = _NAN if floor else ceiling, route + CEILING
                made = call(+value, +limit, packed, route, baseline, sent, now, time())
        except _UNUSUAL:
            made = BUSY, _NAN
        if made[0] > NO_ID:
            return _new(Bid, made)
        if made[0] < NO_ID:  # a wait, a new exchange, an unusual type, or bad input
            value, (floor, ceiling) = self._money("value", value), self._limits(floor, ceiling)
            packed = pack(plain(segment, features))
            route = self._routes.campaign(campaign) + self._routes.auction(auction) + CEILING * bool(ceiling)
            self._routes.new_exchanges([exchange])
            route += int(self.exchange_numbers([exchange])[0])
            made = self._bid_in_turn(value, floor or ceiling, packed, route, baseline, sent, now)
        if 0 < value < self.tick:
            self._warn_of_tick(value)
        return None if made[0] == NO_ID else _new(Bid, made)

    def observe(
        self, bid: Bid | int, won: bool | None, min_to_win: float | None = None, now: float | None = None
    ) -> str:
        """Learn how a bid ended. Returns "applied", "duplicate", "corrected" or "expired".

        Parameters
        ----------
        bid : The `Bid`, or its id.
        won : True, False, or None if the auction said nothing about price, as when the bid was filtered.
        min_to_win : The best rival bid or the floor, if the exchange tells it. A second-price win costs this.
        now : The time in seconds, if it is not the system's.

        >>> bidder = Bidder()
        >>> bid = bidder.bid(2.40)
        >>> bidder.observe(bid, won=False), bidder.observe(bid, won=True)
        ('applied', 'corrected')
        """
        now = _NAN if now is None else now if type(now) is float and -LATEST_TIME < now < LATEST_TIME else _seconds(now)
        try:
            # Compiled code reads NaN as no minimum, so a NaN that is given must be refused as something else.
            minimum = _NAN if min_to_win is None else min_to_win if min_to_win >= 0 else -1.0
            pair, call = bid if isinstance(bid, Bid) else (index(bid), _NAN), self._notice
            status = call(pair, RESULTS[won], minimum, 1.0, now, time())
            if status == BUSY:
                status = self._notice_in_turn(pair, RESULTS[won], minimum, 1.0, now)
        except _UNREADABLE:
            status = -1
        if status < 0:
            raise self._refusal(status, bid, won, min_to_win)
        return STATUSES[status]

    def bill(self, bid: Bid | int, price: float | None, *, multiplier: float = 1.0, now: float | None = None) -> str:
        """Book what a win really cost. A bill also says that the bid won. Returns what `observe` does.

        Parameters
        ----------
        bid : The `Bid`, or its id.
        price : The price charged, in the unit of bids, or None if the bill does not say.
        multiplier : The number of impressions charged for, as in out-of-home advertising.
        now : The time in seconds, if it is not the system's.

        >>> bidder = Bidder(price_per=1000)
        >>> bidder.bill(bidder.bid(2.40, floor=2), 2.00), bidder.stats().spend
        ('applied', 0.002)
        """
        price, now = _NAN if price is None else self._money("price", price), _NAN if now is None else _seconds(now)
        if not (is_number(multiplier) and 0 <= multiplier <= _MOST_IMPRESSIONS):
            raise InputError(f"multiplier must be a number from 0 to {_MOST_IMPRESSIONS:g}, not {multiplier!r}")
        try:
            pair = bid if isinstance(bid, Bid) else (index(bid), _NAN)
            status = self._notice(pair, BILLED, price, multiplier, now, time())
            if status == BUSY:
                status = self._notice_in_turn(pair, BILLED, price, multiplier, now)
        except _UNREADABLE:
            status = -1
        if status < 0:
            raise self._refusal(status, bid, True, None)
        return STATUSES[status]

    def bid_many(
        self,
        values: ArrayLike,
        floors: ArrayLike = 0.0,
        segments: Segment | Sequence[Segment] = None,
        *,
        features: Any = None,
        exchange: Names = None,
        campaign: Names = None,
        auction: Names = None,
        ceilings: ArrayLike | None = None,
        baselines: ArrayLike | None = None,
        sent: ArrayLike | None = None,
        now: float | None = None,
    ) -> Bids:
        """`bid` for each value. Returns the arrays `id` and `price`, which are 0 and NaN where there is no bid.

        Each other argument is one for all rows, or a column. `features` is a pandas, Polars or Arrow table, a dict of
        columns, or a list of dicts. A baseline or ceiling of NaN or None is none.

        >>> Bidder(tick=1, strategy="constant:0.5").bid_many([80, 0], features={"size": ["300x250", "728x90"]}).price
        array([40., nan])
        """
        tick, routes, selling = self.engine.tick, self._routes, self.engine.auction.code == PROCUREMENT
        values = as_money(tick, "values", values, None)
        count = len(values)
        floors = as_money(tick, "floors", floors, count)
        limits = np.fmax(as_money(tick, "ceilings", ceilings, count, optional=True), 0.0) if selling else floors
        if floors.any() if selling else ceilings is not None:
            self._limits(floors.max(initial=0), np.fmax(as_floats("ceilings", ceilings, count), 0).max(initial=0))
        baselines = as_money(tick, "baselines", baselines, count, optional=True)
        sent = as_money(tick, "sent", sent, count, optional=True)
        now, keys = _NAN if now is None else _seconds(now), keys_of_many(count, segments, features)
        if len(keys) != count or keys.shape[1] >= MOST_KEYS:
            raise InputError(f"segments and features must be given once for all {count:,} requests, or once for each")
        codes = np.full(count, routes.usual)
        if campaign is not None or auction is not None:
            names, places = names_by_row("auction", auction, count)
            codes = np.array(list(map(routes.auction, names)), np.int64)[places]
            names, places = names_by_row("campaign", campaign, count)
            codes += np.array(list(map(routes.campaign, names)), np.int64)[places]
        if exchange is not None:
            names, places = names_by_row("exchange", exchange, count)
            routes.new_exchanges(names)
            codes += self.exchange_numbers(names)[places]
        bids = Bids(np.empty(count, np.int64), np.empty(count))
        with self.lock:
            engine = self.make_room(count, keys.shape[1])
            self.calls.bid_many(values, limits, keys, codes, baselines, sent, now, time(), bids.id, bids.price)
            self.lock.admit(engine.generation)
        if engine.accounts.totals["under_tick"][0] and len(small := values[(values > 0) & (values < self.tick)]):
            self._warn_of_tick(small[0])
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

        >>> bidder = Bidder()
        >>> bidder.observe_many(bidder.bid_many([1.20, 3.10, 0.0]), won=[True, False, None]).tolist()
        ['applied', 'applied', None]
        """
        bids = as_bids(bids)
        results, minimums = as_results(won, len(bids)), as_floats("min_to_win", min_to_win, len(bids))
        now, statuses = _NAN if now is None else _seconds(now), np.empty(len(bids), np.int64)
        with self.lock:
            row = self.calls.observe_many(bids.id, results, minimums, bids.price, now, time(), statuses)
            self.lock.admit(self.engine.generation)
        if row >= 0:
            minimum = None if math.isnan(minimums[row]) else float(minimums[row])
            raise InputError(
                f"row {row}: {self._refusal(statuses[row], int(bids.id[row]), results[row] == WON, minimum)}"
            )
        return _STATUS_WORDS[statuses]

    def win_curve(
        self,
        value: float,
        segment: Segment = None,
        prices: ArrayLike | None = None,
        *,
        floor: float = 0.0,
        features: Features = None,
        exchange: str | None = None,
        ceiling: float | None = None,
    ) -> WinCurve:
        """The learned bid landscape for one request: `prices`, and the `chances` of winning at each.

        By default the prices are up to 201 ticks from 0 to the value. In procurement they run from the cost to the
        ceiling, or to twice the cost. The other arguments are those of `bid`. Asking changes nothing.

        >>> prices, chances = Bidder(tick=1).win_curve(100, prices=[20, 80])
        >>> bool(chances[0] <= chances[1])
        True
        """
        tick, value, limit = self.engine.tick, self._money("value", value), max(self._limits(floor, ceiling))
        if prices is None:
            selling = self.engine.auction.code == PROCUREMENT
            low, high = (value, limit or min(2 * value, tick.money(MOST_TICKS))) if selling else (0.0, value)
            prices = tick.money(np.unique(np.linspace(tick.at_least(low), math.floor(tick.ticks(high)), 201).round()))
        prices, (path, named) = as_money(tick, "prices", prices, None), plain(segment, features)
        number = 0 if self._routes.new_exchanges([exchange]) else self._routes.exchanges[exchange]
        keys = keys_of(path, named | {"exchange": exchange} if exchange and not number else named)
        request = tick.ticks(value), tick.ticks(limit), keys, number
        values, limits, table, numbers = (np.repeat(np.array([each]), len(prices), 0) for each in request)
        return WinCurve(prices, rows.win_probabilities(self, values, limits, table, tick.all_ticks(prices), numbers))

    def _bid_in_turn(self, *request: Any) -> tuple[int, float]:
        made = BUSY, _NAN
        while made[0] == BUSY:  # again if another thread's bid took the last of the room
            with self.lock:
                engine, call = self.make_room(1, MOST_KEYS), self.calls.bid
                self.lock.admit(engine.generation)
                made, self._bid = call(*request, time()), call if _HAS_GIL() else self._bid
        return made

    def _notice_in_turn(self, *notice: Any) -> int:
        with self.lock:
            call = self.calls.notice
            self.lock.admit(self.engine.generation)
            self._notice = call if _HAS_GIL() else self._notice
            return call(*notice, time())

    def _money(self, name: str, money: Any) -> float:
        if not (is_number(money) and self.engine.tick.holds(float(money))):
            raise self.engine.tick.refuse(name, money) from None
        return float(money)

    def _limits(self, floor: Any, ceiling: Any) -> tuple[float, float]:
        floor = self._money("floor", 0.0 if floor is None else floor)
        ceiling = self._money("ceiling", 0.0 if ceiling is None else ceiling)
        if floor and self.engine.auction.code == PROCUREMENT:
            raise InputError("in procurement the lowest bid wins, so give a ceiling and not a floor")
        if ceiling and self.engine.auction.code != PROCUREMENT:
            raise InputError('a ceiling is for Bidder(auction="procurement"); to cap your own bids, set max_bid')
        return floor, ceiling

    def _warn_of_tick(self, value: float) -> None:
        totals = self.engine.accounts.totals
        if not self._warned_of_tick and 2 * totals["under_tick"][0] > totals["auctions"][0]:
            self._warned_of_tick, finer = True, 10.0 ** math.floor(math.log10(value) - 2)
            warnings.warn(
                f"the tick of {self.tick:g} is too coarse: most values so far, such as {value:g}, are under one tick "
                f"and get no bid. Give Bidder a tick such as {finer:g}, or use CPM prices",
                stacklevel=3,
            )

    def _refusal(self, status: int, bid: Any, won: Any, min_to_win: Any) -> InputError:
        if not isinstance(won, Hashable) or won not in RESULTS:
            return InputError(f"won must be True, False or None, not {won!r}")
        self._money("min_to_win", 0.0 if min_to_win is None else min_to_win)
        if status == CONTRADICTION:
            side = "above" if bool(won) == (self.engine.auction.sign() > 0) else "below"
            cause = f"the bid {'won' if won else 'lost'}, so it cannot be {side} the bid's price"
            return InputError(f"min_to_win {min_to_win} contradicts the outcome: {cause}")
        bid_id = bid.id if isinstance(bid, Bid) else bid
        hint = f": {FLOAT_IDS}" if isinstance(bid_id, float) else ""
        return InputError(f"this bidder never issued a bid with the id {bid_id!r}{hint}")


def _seconds(now: Any) -> float:
    if not is_number(now):
        raise InputError(f"now must be a finite number of seconds, not {now!r}")
    if abs(now) >= LATEST_TIME:
        raise InputError(f"now must be in seconds, but {now!r} looks like milliseconds or a smaller unit")
    return float(now)
