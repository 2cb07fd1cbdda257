"""`Bidder`: the checked, thread-safe face of an engine."""

import math
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from operator import index
from time import time
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbandit import checkpoint, draws
from crossbandit.auctions import arguments, formats, policies
from crossbandit.auctions.arguments import RESULTS
from crossbandit.auctions.arrays import Floats, Mask, Whole
from crossbandit.auctions.bids import Bid, Bids, WinCurve, as_bids
from crossbandit.auctions.features.columns import keys_of_many
from crossbandit.auctions.features.keys import MOST_KEYS
from crossbandit.auctions.features.requests import NO_FEATURES, UNPACKABLE, Features, Segment, keys_of, pack, plain
from crossbandit.auctions.lineage import Lineage
from crossbandit.auctions.live import calls, saving
from crossbandit.auctions.live.calls import BUSY, NO_FLOATS, Calls
from crossbandit.auctions.live.campaigns.budget import Budget
from crossbandit.auctions.live.campaigns.registry import Budgets
from crossbandit.auctions.live.clock import LATEST_TIME
from crossbandit.auctions.live.costs import BILLED
from crossbandit.auctions.live.engine import Engine, engine
from crossbandit.auctions.live.holdout import is_held_out
from crossbandit.auctions.live.ids import LARGEST_BASE, MOST_CAMPAIGNS, NO_ID
from crossbandit.auctions.live.lock import Lock, uninterrupted, watch_forks
from crossbandit.auctions.live.notices import STATUSES
from crossbandit.auctions.live.pending import LOST, VOID
from crossbandit.auctions.live.routes import CEILING, MOST_EXCHANGES, Routes, checked_name, names_by_row
from crossbandit.auctions.live.settings import CHANGEABLE, changing, plain_settings
from crossbandit.auctions.live.stats import ExchangeStats, HeldBids, Stats, account_stats, exchange_stats, held_bids
from crossbandit.auctions.policies.base import Policy
from crossbandit.auctions.ticks import MOST_TICKS, Tick, tick_of
from crossbandit.checks import positive, whole_number
from crossbandit.errors import InputError

Names = str | Sequence[str | None] | None

_NAN = math.nan
_UNREADABLE = (TypeError, ValueError, ArithmeticError, KeyError)
_UNUSUAL = (*UNPACKABLE, *_UNREADABLE)
_STATUS_WORDS = np.array([*STATUSES, None], object)
_POLICY = "policy."  # begins the names of its arrays in a checkpoint
_HAS_GIL = getattr(sys, "_is_gil_enabled", lambda: True)  # without it, every call takes the lock
_new = tuple.__new__  # a third of the cost of calling Bid


class Bidder(checkpoint.Saveable):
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

    def __init__(
        self,
        tick: float = 0.01,
        *,
        seed: int = 0,
        strategy: str = "auto",
        auction: Literal["first-price", "second-price", "procurement"] = "first-price",
        budget: Budget | None = None,
        price_per: float = 1.0,
        max_bid: float | None = None,
        expire_after: float = 1800.0,
        silence: Literal["loss", "unknown"] = "loss",
        billing: Literal["learned", "optional"] = "learned",
        holdout: float = 0.1,
        max_pending: int | None = None,
        max_segments: int = 250_000,
        **options: Any,
    ) -> None:
        size, rules = tick_of(tick), formats.format_of(auction)
        if strategy == "epoch" and rules.code != formats.FIRST_PRICE:
            raise InputError("the epoch strategy bids only in first-price auctions")
        whole_number("max_segments", max_segments, least=0, most=10**7)
        capacity = None if max_pending is None else whole_number("max_pending", max_pending, most=10**8)
        changeable = dict(zip(CHANGEABLE, (expire_after, silence, billing, holdout, max_bid), strict=True))
        fixed = {"seed": seed, "strategy": strategy, "auction": auction, "price_per": price_per}
        self.settings: dict[str, Any] = fixed | {"max_pending": capacity, "max_segments": max_segments} | options
        self.tick, self._options = float(size.money(1)), options
        self.lock = Lock()
        policy, key = self._new_policy(size), draws.stream(seed, "bidder")
        made = engine(
            self.lock.admitted,
            size,
            rules,
            policy,
            key=key,
            price_per=positive("price_per", price_per),
            probes=strategy != "epoch" and not strategy.startswith("constant:"),  # those two bid exactly as stated
            max_pending=capacity,
        )
        self.calls = Calls(made)
        self._routes = Routes(auction, only_first_price=strategy == "epoch")
        self._budgets = Budgets()
        self.settings |= changeable
        self.configure(budget=budget)
        self.segment_columns: list[str] = []  # of the log that it was fitted on, if any
        self.feature_columns: list[str] = []
        self.exchange_column: str | None = None
        self.lineage = Lineage()
        self._warned_of_tick = False
        # Shortcuts to `calls`, set by the first call of each kind. One to an engine that has been replaced is BUSY.
        self._bid: Callable[..., tuple[int, float]] = _busy_bid
        self._notice: Callable[..., int] = lambda *notice: BUSY
        watch_forks(self)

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
        multiplier: float | None = None,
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
        auction : "first-price" or "second-price", if this auction differs from the bidder's usual kind; or
            "fixed-price" for a deal whose price is the floor.
        ceiling : In procurement, the highest bid that is accepted.
        multiplier : Out of home, the impressions that a win counts for. The price of all of them is reserved.

        >>> Bidder(tick=1).bid(80, floor=20, exchange="north", auction="second-price").price
        80.0
        """
        baseline = _NAN if baseline is None else arguments.money(self.engine.tick, "baseline", baseline)
        sent = _NAN if sent is None else arguments.money(self.engine.tick, "sent", sent)
        multiplier = 1.0 if multiplier is None else arguments.impressions(multiplier)
        if now is None or type(now) is not float or not -LATEST_TIME < now < LATEST_TIME:
            now = _NAN if now is None else arguments.seconds(now)
        try:  # the signs keep out text, which compiled code would parse
            packed = NO_FEATURES if segment is None and features is None else pack((segment, features))
            routes = self._routes
            limit = floor
            route = routes.usual
            if exchange is not None or campaign is not None or auction is not None or ceiling is not None:
                route = routes.exchanges[exchange] + routes.campaigns[campaign] + routes.auctions[auction]
                if ceiling is not None:
                    limit = ceiling if ceiling and not floor else _NAN  # NaN leaves the odd cases to the checks below
                    route += CEILING
            made = self._bid(+value, +limit, packed, route, multiplier, baseline, sent, now, time())
        except _UNUSUAL:
            made = BUSY, _NAN
        if made[0] > NO_ID:
            return _new(Bid, made)
        if made[0] < NO_ID:  # a wait, a new exchange, an unusual type, or bad input
            checked = self.check_request(value, floor, segment, features, exchange, campaign, auction, ceiling)
            value, limit, packed, route = checked
            route += int(self.exchange_numbers([exchange])[0])
            made = self._bid_in_turn(value, limit, packed, route, multiplier, baseline, sent, now)
        if 0 < value < self.tick:
            self._warn_of_tick(value)
        return None if made[0] == NO_ID else _new(Bid, made)

    def observe(
        self,
        bid: Bid | int,
        won: bool | None,
        min_to_win: float | None = None,
        now: float | None = None,
        price: float | None = None,
    ) -> str:
        """Report how a bid ended. Returns "applied", "duplicate", "corrected" or "expired".

        Parameters
        ----------
        bid : The `Bid`, or its id.
        won : True, False, or None if the auction said nothing about price, as when the bid was filtered.
        min_to_win : The best rival bid or the floor, if the exchange tells it. A second-price win costs this.
        now : The time in seconds, if it is not the system's.
        price : What this win cost, if that is not the bid, as after a discount. It is no billing notice.

        >>> bidder = Bidder()
        >>> bid = bidder.bid(2.40)
        >>> bidder.observe(bid, won=False), bidder.observe(bid, won=True)
        ('applied', 'corrected')
        """
        if now is None or type(now) is not float or not -LATEST_TIME < now < LATEST_TIME:
            now = _NAN if now is None else arguments.seconds(now)
        try:
            # Compiled code reads NaN as no amount, so a NaN that is given must be refused as something else.
            minimum = _NAN if min_to_win is None else min_to_win if min_to_win >= 0 else -1.0
            paid = _NAN if price is None else price if price >= 0 else -1.0
            pair = bid if isinstance(bid, Bid) else (index(bid), _NAN)
            status = self._notice(pair, RESULTS[won], minimum, paid, _NAN, now, time())
            if status == BUSY:
                status = self.notify(pair, RESULTS[won], minimum, paid, _NAN, now)
        except _UNREADABLE:
            status = -1
        if status < 0:
            raise arguments.refusal(self.engine, status, bid, won, min_to_win, price)
        return STATUSES[status]

    def bill(
        self, bid: Bid | int, price: float | None, multiplier: float | None = None, now: float | None = None
    ) -> str:
        """Take a billing notice, which also says that the bid won. Returns what `observe` does.

        Parameters
        ----------
        bid : The `Bid`, or its id.
        price : The price charged, in the unit of bids, or None if the bill does not say.
        multiplier : Out of home, the impressions charged for. By default, those that the request announced.
        now : The time in seconds, if it is not the system's.

        >>> bidder = Bidder(price_per=1000)
        >>> bidder.bill(bidder.bid(2.40, floor=2), 2.00), bidder.stats().spend
        ('applied', 0.002)
        """
        paid = _NAN if price is None else arguments.money(self.engine.tick, "price", price)
        multiplier = _NAN if multiplier is None else arguments.impressions(multiplier, may_be_zero=True)
        now = arguments.seconds(now)
        try:
            pair = bid if isinstance(bid, Bid) else (index(bid), _NAN)
            status = self.notify(pair, BILLED, _NAN, paid, multiplier, now)
        except _UNREADABLE:
            status = -1
        if status < 0:
            raise arguments.refusal(self.engine, status, bid, True, None, price)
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
        multipliers: ArrayLike | None = None,
        baselines: ArrayLike | None = None,
        sent: ArrayLike | None = None,
        now: float | None = None,
    ) -> Bids:
        """`bid` for each value. Returns the arrays `id` and `price`, which are 0 and NaN where there is no bid.

        Each other argument is one for all rows, or a column. `features` is a pandas, Polars or Arrow table, a dict of
        columns, or a list of dicts. A baseline, ceiling or multiplier of NaN or None is none.

        >>> Bidder(tick=1, strategy="constant:0.5").bid_many([80, 0], features={"size": ["300x250", "728x90"]}).price
        array([40., nan])
        """
        tick = self.engine.tick
        values = arguments.money_column(tick, "values", values, None)
        count = len(values)
        limits = arguments.limits(self.engine, floors, ceilings, count)
        options = (
            NO_FLOATS if multipliers is None else arguments.impressions_column(multipliers, count),
            NO_FLOATS
            if baselines is None
            else arguments.money_column(tick, "baselines", baselines, count, optional=True),
            NO_FLOATS if sent is None else arguments.money_column(tick, "sent", sent, count, optional=True),
        )
        now = arguments.seconds(now)
        keys = keys_of_many(count, segments, features)
        if len(keys) != count or keys.shape[1] >= MOST_KEYS:
            raise InputError(f"segments and features must be given once for all {count:,} requests, or once for each")
        routes = self._routes_of(count, exchange, campaign, auction)
        bids = Bids(np.empty(count, np.int64), np.empty(count))
        with self.lock:
            engine = self.make_room(count, keys.shape[1])
            self.calls.bid_many(values, limits, keys, routes, *options, now, time(), bids.id, bids.price)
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
        price: ArrayLike | None = None,
    ) -> NDArray[np.object_]:
        """`observe` for each bid, or for none if one is refused. A minimum or price of NaN or None is unknown.

        The order of the rows makes no difference. Returns the status of each, which is None where there was no bid.

        >>> bidder = Bidder()
        >>> bidder.observe_many(bidder.bid_many([1.20, 3.10, 0.0]), won=[True, False, None]).tolist()
        ['applied', 'applied', None]
        """
        bids = as_bids(bids)
        kinds = arguments.results(won, len(bids))
        minimums = NO_FLOATS if min_to_win is None else arguments.column("min_to_win", min_to_win, len(bids))
        prices = NO_FLOATS if price is None else arguments.column("price", price, len(bids))
        statuses = self.notify_many(bids, kinds, minimums, prices, NO_FLOATS, arguments.seconds(now), all_or_none=True)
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
        tick = self.engine.tick
        value = arguments.money(tick, "value", value)
        limit = arguments.limit(self.engine, floor, ceiling)
        if prices is None:
            is_selling = self.engine.auction.code == formats.PROCUREMENT
            low, high = (value, limit or min(2 * value, tick.money(MOST_TICKS))) if is_selling else (0.0, value)
            prices = tick.money(np.unique(np.linspace(tick.at_least(low), math.floor(tick.ticks(high)), 201).round()))
        prices = arguments.money_column(tick, "prices", prices, None)
        path, named = plain(segment, features)
        number = 0 if self._routes.new_exchanges([exchange]) else self._routes.exchanges[exchange]
        keys = keys_of(path, named | {"exchange": exchange} if exchange and not number else named)
        request = tick.ticks(value), self.engine.auction.limit(tick, limit), keys, number
        requests = (np.repeat(np.array([each]), len(prices), 0) for each in request)
        sign = self.engine.auction.sign()
        bids = (sign * np.floor(sign * tick.all_ticks(prices))).astype(np.int64)
        chances = np.empty(len(prices))
        with self.lock:
            self.calls.predict(*requests, bids, chances)
        return WinCurve(prices, chances)

    def configure(self, **changes: Any) -> None:
        """Change `budget`, `max_bid`, `holdout`, `expire_after`, `silence` or `billing`, and keep all else.

        With `campaign`, this sets that campaign's budget, and makes the campaign if it is new. A budget of None is no
        limit. A new budget counts spend from now on, unless it only changes the amount of one that repeats or has a
        start. A new holdout starts the comparison afresh.

        >>> from crossbandit import Bidder, Budget
        >>> bidder = Bidder()
        >>> bidder.configure(campaign="shoes", budget=Budget(200, seconds=86_400, repeat=True))
        >>> bidder.stats(campaign="shoes").budget_left
        200.0
        """
        campaign, budget = changes.pop("campaign", None), changes.get("budget")
        if fixed := changes.keys() - {"budget", *CHANGEABLE}:
            raise InputError(f"{', '.join(sorted(fixed))} cannot be changed")
        if not isinstance(budget, Budget | None):
            raise InputError(f"budget must be a Budget, not {budget!r}")
        if campaign is not None and changes.keys() != {"budget"}:
            raise InputError("a campaign takes a budget, which may be None, and no other setting")
        with self.lock:
            if campaign is None:
                changed = self.settings | {name: changes[name] for name in changes.keys() - {"budget"}}
                change = changing(self.engine, changed)
                uninterrupted(change, partial(setattr, self, "settings", plain_settings(changed)))
            elif checked_name("a campaign", campaign) not in self._routes.campaigns:
                self._add_campaign(campaign, budget)
                return
            if "budget" in changes:
                self._set_budget(self._routes.campaign_number(campaign), budget)

    def compile(self) -> None:
        """Compile, or load from the cache, all that live bidding needs, so that no later call waits for it."""
        for name in ("bid", "notice", "bid_many", "notice_many", "predict"):
            getattr(self.calls, name)
        keys_of("segment", {"feature": 0})

    def stats(self, campaign: str | None = None) -> Stats:
        """The totals of all bids, or of one campaign's: `spend`, `surplus`, `wins`, `budget_left`, `gain` and more.

        >>> from crossbandit import Bidder
        >>> bidder = Bidder(tick=1, strategy="constant:0.5")
        >>> _ = bidder.observe(bidder.bid(100), won=True)
        >>> bidder.stats().spend, bidder.stats().surplus
        (50.0, 50.0)
        """
        with self.lock:
            account = self._routes.campaign_number(campaign)
            return account_stats(self.engine, account, [self._budgets.by_account[account]])[0]

    def campaign_stats(self) -> dict[str, Stats]:
        """`stats` for every campaign, by name."""
        with self.lock:
            names = self.campaigns
            return dict(
                zip(names, account_stats(self.engine, 1, self._budgets.by_account[1 : len(names) + 1]), strict=True)
            )

    def exchange_stats(self) -> dict[str, ExchangeStats]:
        """Each exchange's totals and learned habits, by name. Bids that named no exchange are under ""."""
        with self.lock:
            each = {name: exchange_stats(self.engine, number) for number, name in enumerate(["", *self.exchanges])}
        return {name: found for name, found in each.items() if name or found.bids}

    def held(self, first: int = 0, last: int | None = None) -> HeldBids:
        """The bids still held, and their outcomes so far. `first` and `last` slice the list of all bids ever made."""
        with self.lock:
            counters = self.engine.pending.counters[0]
            first, last, _ = slice(first, last).indices(counters.issued)
            first = max(first, int(counters.first_held))
            return held_bids(self.engine, first, max(first, last))

    def held_out(self, rows: int) -> Mask:
        """Whether each of the last `rows` auctions was drawn for the holdout, which matters if it had a baseline."""
        engine = self.engine
        last, holdout = int(engine.accounts.totals["auctions"][0]), self.settings["holdout"]
        return np.array([is_held_out(engine.key, number, holdout) for number in range(last - rows, last)], np.bool_)

    def adopt(self, model: "Bidder") -> None:
        """Replace what this bidder has learned with what `model` has. Pending bids, budgets and totals stay.

        >>> from crossbandit import Bidder
        >>> bidder, model = Bidder(), Bidder()
        >>> _ = model.observe(model.bid(2.40), won=False)
        >>> bidder.adopt(model)
        >>> bidder.lessons
        1
        """
        self.prepare(model)()

    def with_model(self, model: "Bidder | None", **changes: Any) -> Self:
        """A new bidder with these settings and what `model` has learned, but no bids, totals or budget."""
        bidder = type(self)(self.tick, **self.settings | changes)
        if model is not None:
            bidder.adopt(model)
        return bidder

    def prepare(self, model: "Bidder") -> Callable[[], None]:
        """Do the slow part of `adopt`, while bidding goes on. Call the result, once, to make the swap."""
        if not isinstance(model, Bidder) or model.kind != self.kind:
            theirs = model.kind if isinstance(model, Bidder) else type(model).__name__
            raise InputError(f"the model is {theirs}, but this bidder is {self.kind}")
        with model.lock:
            source, names = model.engine, ["", *model.exchanges]
            lineage, learned = model.lineage.forked(model.lessons), source.model.policy.dump()
            ties, lessons = np.array(source.model.ties[: len(names)]), source.model.lessons.copy()
            cycle, days = source.traffic.cycle()
        policy = self._new_policy(self.engine.tick).restored(*learned)

        def swap() -> None:
            with self.lock:
                swapped = Calls(self.engine.replaced(model=self.engine.model._replace(policy=policy, lessons=lessons)))
                self.calls, self.lineage, self.exchange_column = swapped, lineage, model.exchange_column
                self.segment_columns, self.feature_columns = model.segment_columns, model.feature_columns
                for name, row in zip(names, ties, strict=True):
                    if name in self._routes.exchanges or len(self.exchanges) < MOST_EXCHANGES:
                        self.engine.model.ties[self.exchange_numbers([name])[0]] = row
                if days:
                    self.engine.traffic.use(cycle, days)

        return swap

    @property
    def engine(self) -> Engine:
        return self.calls.engine

    @property
    def budget(self) -> Budget | None:
        """The budget that covers all bids."""
        return self._budgets.by_account[0]

    @property
    def campaigns(self) -> list[str]:
        """The campaigns' names, oldest first."""
        return list(filter(None, list(self._routes.campaigns)))

    @property
    def exchanges(self) -> list[str]:
        """The exchanges' names, oldest first."""
        return list(filter(None, list(self._routes.exchanges)))

    @property
    def spend(self) -> float:
        """`stats().spend`, without waiting for the lock."""
        return float(self.calls.engine.accounts.totals["spend"][0])

    @property
    def capacity(self) -> int:
        """How many of the latest bids are held."""
        return self.engine.pending.capacity

    @property
    def kind(self) -> str:
        """What two bidders must share for one to use what the other has learned."""
        options = "".join(f", {name} {self.settings[name]}" for name in sorted(self._options))
        side = " for procurement" * (self.engine.auction.code == formats.PROCUREMENT)
        return f"{self.settings['strategy']}{side} with tick {self.tick:.12g}{options}"

    @property
    def lessons(self) -> int:
        """How many outcomes have been learned, by this bidder and by those it came from."""
        return int(self.engine.model.lessons[0])

    @property
    def id_base(self) -> int:
        """What ids are counted from. Setting it back replays a journal under its own ids."""
        return self.engine.ids.id_of(0, 0)

    @id_base.setter
    def id_base(self, base: int) -> None:
        with self.lock:
            issued = int(self.engine.pending.counters[0].issued)
            self.engine.ids.begin_run(issued, whole_number("id_base", base, most=LARGEST_BASE))

    def resume_ids(self, bid_id: int, campaign: str | None = None) -> None:
        """Give this id to the next bid, if it is for this campaign. For replaying part of a journal."""
        with self.lock:
            issued = int(self.engine.pending.counters[0].issued)
            if shift := bid_id - self.engine.ids.id_of(issued, self._routes.campaign_number(campaign)):
                self.id_base += shift

    # The rest is for the service and for the project's own loops.

    def check_request(
        self,
        value: Any,
        floor: Any,
        segment: Any,
        features: Any,
        exchange: Any,
        campaign: Any,
        auction: Any,
        ceiling: Any,
    ) -> tuple[float, float, bytes, int]:
        """The value, limit, packed features and route without its exchange, or InputError. This changes nothing."""
        value = arguments.money(self.engine.tick, "value", value)
        limit = arguments.limit(self.engine, floor, ceiling)
        packed = pack(plain(segment, features))
        route = self._routes.campaign(campaign) + self._routes.auction(auction)
        self._routes.new_exchanges([exchange])
        self._budgets.check_own(self._routes.campaign_number(campaign), campaign)
        return value, limit, packed, route + CEILING * (self.engine.auction.code == formats.PROCUREMENT)

    def notify(
        self, bid: tuple[int, float], kind: int, minimum: float, price: float, multiplier: float, now: float
    ) -> int:
        """Take a notice as compiled code does, with NaN for what it lacks. A status under 0 is a refusal."""
        status = self._notice(bid, kind, minimum, price, multiplier, now, time())
        if status != BUSY:
            return status
        with self.lock:
            call = self.calls.notice
            self.lock.admit(self.engine.generation)
            self._notice = call if _HAS_GIL() else self._notice
            return call(bid, kind, minimum, price, multiplier, now, time())

    def notify_many(
        self,
        bids: Bids,
        kinds: Whole,
        minimums: Floats,
        prices: Floats,
        multipliers: Floats,
        now: float,
        all_or_none: bool = False,
    ) -> Whole:
        """`notify` for each row, in the order of bidding. A column of amounts may be empty."""
        columns = bids.id, bids.price, kinds, minimums, prices, multipliers
        statuses = np.empty(len(bids), np.int64)
        with self.lock:
            ending = self.calls.notice_many(*columns, calls.NO_WHOLE, all_or_none, now, time(), statuses)
            if ending == calls.OUT_OF_ORDER:
                amounts = [column for column in (bids.price, multipliers, prices, minimums) if len(column)]
                order = calls.order_of(statuses, amounts)
                ending = self.calls.notice_many(*columns, order, all_or_none, now, time(), statuses)
            self.lock.admit(self.engine.generation)
        if ending == calls.REFUSED_ROW:
            row = int(statuses.argmin())
            won = None if kinds[row] == VOID else bool(kinds[row] != LOST)
            given = (
                float(column[row]) if len(column) and column[row] == column[row] else None
                for column in (minimums, prices)
            )
            raise InputError(
                f"row {row}: {arguments.refusal(self.engine, statuses[row], int(bids.id[row]), won, *given)}"
            )
        return statuses

    def exchange_numbers(self, names: Sequence[str | None]) -> Whole:
        """The engine's number for each exchange, which is added if it is new. None and "" are 0."""
        with self.lock:
            model = self.engine.model
            numbers = self._routes.exchanges
            for name in self._routes.new_exchanges(dict.fromkeys(names)):
                number = len(numbers) - 1
                model.exchange_keys[number] = keys_of(features={"exchange": name}).max(initial=0)
                model.ties[number].ties_lose = model.ties[0].ties_lose  # as fitted on a log with no names
                numbers[name] = number
            return np.array([numbers[name] for name in names], np.int64)

    def make_room(self, rows: int, keys: int) -> Engine:
        """Under the lock: the engine, with its rings enlarged if `rows` more bids with `keys` keys each need it."""
        needed = min(rows, self.capacity) * (keys + bool(self.exchanges))
        if self.engine.pending.needs_room(needed):
            self._replace(pending=self.engine.pending.with_room(needed))
        return self.engine

    def _routes_of(self, count: int, exchange: Names, campaign: Names, auction: Names) -> Whole:
        routes = self._routes
        codes = np.full(count, routes.usual)
        if campaign is not None or auction is not None or self._budgets.inherited:
            names, places = names_by_row("auction", auction, count)
            codes = np.array(list(map(routes.auction, names)), np.int64)[places]
            names, places = names_by_row("campaign", campaign, count)
            codes += np.array(list(map(routes.campaign, names)), np.int64)[places]
            for name in names if self._budgets.inherited else ():
                self._budgets.check_own(routes.campaign_number(name), name)
        if exchange is not None:
            names, places = names_by_row("exchange", exchange, count)
            routes.new_exchanges(names)
            codes += self.exchange_numbers(names)[places]
        return codes

    def _bid_in_turn(self, *request: Any) -> tuple[int, float]:
        made = BUSY, _NAN
        while made[0] == BUSY:  # again if another thread's bid took the last of the room
            with self.lock:
                engine = self.make_room(1, MOST_KEYS)
                call = self.calls.bid
                self.lock.admit(engine.generation)
                made = call(*request, time())
                if _HAS_GIL() and not self._budgets.inherited:
                    self._bid = call
        return made

    def _warn_of_tick(self, value: float) -> None:
        totals = self.engine.accounts.totals
        if not self._warned_of_tick and 2 * totals["under_tick"][0] > totals["auctions"][0]:
            self._warned_of_tick, finer = True, 10.0 ** math.floor(math.log10(value) - 2)
            warnings.warn(
                f"the tick of {self.tick:g} is too coarse: most values so far, such as {value:g}, are under one tick "
                f"and get no bid. Give Bidder a tick such as {finer:g}, or use CPM prices",
                stacklevel=3,
            )

    def _new_policy(self, tick: Tick) -> Policy:
        given = self.settings
        rules = formats.format_of(given["auction"])
        return policies.build(
            given["strategy"], self._options, tick, rules.shaded(), given["max_segments"], given["seed"]
        )

    def _set_budget(self, account: int, budget: Budget | None) -> None:
        engine = self.engine
        self._budgets.replace(account, budget, engine.accounts, engine.pacer, engine.pending.counters[0].first_waiting)

    def _add_campaign(self, name: str, budget: Budget | None) -> None:
        engine, account = self.engine, len(self._routes.campaigns)
        if account > MOST_CAMPAIGNS:
            raise InputError(f"a bidder has at most {MOST_CAMPAIGNS:,} campaigns")
        if account == len(engine.accounts.totals):
            self._replace(
                **{name: getattr(engine, name).with_rows(4 * account) for name in ("accounts", "pacer", "traffic")}
            )
        self._set_budget(account, budget)
        # Last, so that no bid can find the campaign without its budget.
        uninterrupted(partial(engine.terms.__setitem__, "campaigns", account), self._routes.adding_campaign(str(name)))

    def _replace(self, **parts: Any) -> None:
        self.calls = Calls(self.engine.replaced(**parts))

    def _become_replica(self) -> None:
        """In a forked process."""
        self._branch_off()
        self._budgets.inherit()
        self._bid = _busy_bid

    def _branch_off(self) -> None:
        self.engine.ids.begin_run(int(self.engine.pending.counters[0].issued))
        self.lineage = self.lineage.forked(self.lessons)

    def _dump(self) -> tuple[dict[str, Any], checkpoint.Arrays]:
        with self.lock:
            hyperparameters, learned = self.engine.model.policy.dump()
            budget, *budgets = (budget and asdict(budget) for budget in self._budgets.by_account)
            return {
                "bidder": self.settings | {"tick": self.tick},
                "budget": budget,
                "campaigns": dict(zip(self.campaigns, budgets, strict=False)),
                "exchanges": self.exchanges,
                "policy": hyperparameters,
                "feature_columns": self.feature_columns,
                "segment_columns": self.segment_columns,
                "exchange_column": self.exchange_column,
                "lineage": self.lineage.forked(self.lessons).past,
            }, saving.dump(self.engine, len(self.exchanges)) | {_POLICY + name: a for name, a in learned.items()}

    @classmethod
    def _restore(cls, settings: dict[str, Any], arrays: checkpoint.Arrays) -> Self:
        bidder = cls(**settings["bidder"], budget=settings["budget"] and Budget(**settings["budget"]))
        for name, budget in settings["campaigns"].items():
            bidder.configure(campaign=name, budget=budget and Budget(**budget))
        bidder.exchange_numbers(settings["exchanges"])
        learned = {name.removeprefix(_POLICY): array for name, array in arrays.items() if name.startswith(_POLICY)}
        model = bidder.engine.model
        bidder._replace(model=model._replace(policy=model.policy.restored(settings["policy"], learned)))
        bidder.calls = Calls(saving.restored(bidder.engine, len(bidder.exchanges), arrays))
        bidder.segment_columns, bidder.feature_columns = settings["segment_columns"], settings["feature_columns"]
        bidder.exchange_column = settings["exchange_column"]
        bidder.lineage = Lineage(settings["lineage"], bidder.lessons)
        bidder._branch_off()
        return bidder


def _busy_bid(*request: Any) -> tuple[int, float]:
    return BUSY, _NAN
