"""What a bidder holds: its settings, model and accounts, and how they are changed, shown and saved."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any, Literal, Self

import numpy as np

from crossbandit import checkpoint, draws
from crossbandit.auctions import formats, policies
from crossbandit.auctions.arrays import Mask, Whole
from crossbandit.auctions.features.requests import keys_of
from crossbandit.auctions.lineage import Lineage
from crossbandit.auctions.live import migration, saving
from crossbandit.auctions.live.accounts import CURRENT, Accounts
from crossbandit.auctions.live.calls import Calls
from crossbandit.auctions.live.engine import BUSY, Engine, engine
from crossbandit.auctions.live.holdout import is_held_out
from crossbandit.auctions.live.ids import LARGEST_BASE, MOST_CAMPAIGNS
from crossbandit.auctions.live.lock import Lock, uninterrupted, watch_forks
from crossbandit.auctions.live.pacing import Budget, Pacer
from crossbandit.auctions.live.routes import MOST_EXCHANGES, Routes, checked_name
from crossbandit.auctions.live.stats import ExchangeStats, HeldBids, Stats, account_stats, exchange_stats, held_bids
from crossbandit.auctions.policies import migration as policy_migration
from crossbandit.auctions.policies.base import Policy
from crossbandit.auctions.ticks import MOST_TICKS, Tick, tick_of
from crossbandit.checks import is_number, positive, whole_number
from crossbandit.errors import InputError

_CHANGEABLE = ("expire_after", "silence", "billing", "holdout", "max_bid")
_POLICY = "policy."  # begins the names of its arrays in a checkpoint


class BidderCore(checkpoint.Saveable):
    """All of `Bidder` but the bidding."""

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
        changeable = dict(zip(_CHANGEABLE, (expire_after, silence, billing, holdout, max_bid), strict=True))
        fixed = {"seed": seed, "strategy": strategy, "auction": auction, "price_per": price_per}
        self.settings: dict[str, Any] = fixed | {"max_pending": capacity, "max_segments": max_segments} | options
        self.tick, self._options = float(size.money(1)), options
        self.lock = Lock()
        policy, key = self._new_policy(size), draws.stream(seed, "bidder")
        self.calls = Calls(
            engine(self.lock.admitted, size, rules, policy, key, positive("price_per", price_per), capacity)
        )
        self._routes = Routes(auction, only_first_price=strategy == "epoch")
        self._budgets: list[Budget | None] = [None]  # for each account
        self.settings |= changeable
        self.configure(budget=budget)
        self.segment_columns: list[str] = []  # of the log that it was fitted on, if any
        self.feature_columns: list[str] = []
        self.exchange_column: str | None = None
        self.lineage = Lineage()
        self._warned_of_tick = False
        # Shortcuts to `calls`, set by the first call of each kind. One to an engine that has been replaced is BUSY.
        self._bid: Callable[..., tuple[int, float]] = lambda *request: (BUSY, math.nan)
        self._notice: Callable[..., int] = lambda *notice: BUSY
        watch_forks(self)

    def _new_policy(self, tick: Tick) -> Policy:
        settings, rules = self.settings, formats.format_of(self.settings["auction"])
        return policies.build(
            settings["strategy"], self._options, tick, rules.shaded(), settings["max_segments"], settings["seed"]
        )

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
        if fixed := changes.keys() - {"budget", *_CHANGEABLE}:
            raise InputError(f"{', '.join(sorted(fixed))} cannot be changed")
        if not isinstance(budget, Budget | None):
            raise InputError(f"budget must be a Budget, not {budget!r}")
        if campaign is not None and changes.keys() != {"budget"}:
            raise InputError("a campaign takes a budget, which may be None, and no other setting")
        with self.lock:
            if campaign is None:
                self._change_terms(self.settings | {name: changes[name] for name in changes.keys() - {"budget"}})
            elif checked_name("a campaign", campaign) not in self._routes.campaigns:
                self._add_campaign(campaign, budget)
                return
            if "budget" in changes:
                self._begin_budget(self._routes.campaign_number(campaign), budget)

    def _change_terms(self, settings: dict[str, Any]) -> None:
        engine, checked = self.engine, _terms(self.engine.tick, *(settings[name] for name in _CHANGEABLE))
        if checked["holdout"] != engine.terms[0].holdout:
            engine.accounts.restart_comparison()
            checked["first_compared"] = engine.pending.counters[0].issued
        change = partial(engine.terms.__setitem__, list(checked), tuple(checked.values()))
        uninterrupted(change, partial(setattr, self, "settings", _plain(settings)))

    def _begin_budget(self, account: int, budget: Budget | None) -> None:
        row, accounts, pacer = slice(account, account + 1), self.engine.accounts, self.engine.pacer
        periods, own = accounts.periods[row].copy(), Pacer(*(table[row].copy() for table in pacer))
        if budget and account < len(self._budgets) and budget.continues(self._budgets[account]):
            periods["amount"][0, CURRENT] = budget.amount
        else:
            own.begin(0, budget, Accounts(accounts.totals[row], periods, accounts.sides[row]))
        changes: Any = zip((accounts.periods, *pacer, self._budgets), (periods, *own, [budget]), strict=True)
        uninterrupted(*(partial(table.__setitem__, row, new) for table, new in changes))

    def _add_campaign(self, name: str, budget: Budget | None) -> None:
        engine, account = self.engine, len(self._routes.campaigns)
        if account > MOST_CAMPAIGNS:
            raise InputError(f"a bidder has at most {MOST_CAMPAIGNS:,} campaigns")
        if account == len(engine.accounts.totals):
            self._replace(
                **{name: getattr(engine, name).with_rows(4 * account) for name in ("accounts", "pacer", "traffic")}
            )
        self._begin_budget(account, budget)
        # Last, so that no bid can find the campaign without its budget.
        uninterrupted(partial(engine.terms.__setitem__, "campaigns", account), self._routes.adding_campaign(str(name)))

    def _replace(self, **parts: Any) -> None:
        self.calls = Calls(self.engine.replaced(**parts))

    def exchange_numbers(self, names: Sequence[str | None]) -> Whole:
        """The engine's number for each exchange, which is added if it is new. None and "" are 0."""
        with self.lock:
            exchanges, numbers = self.engine.model.exchanges, self._routes.exchanges
            for name in self._routes.new_exchanges(dict.fromkeys(names)):
                number = len(numbers) - 1
                exchanges.habits[number].key = keys_of(features={"exchange": name}).max(initial=0)
                exchanges.habits[number].ties_lose = exchanges.habits[0].ties_lose  # as fitted on a log with no names
                numbers[name] = number
            return np.array([numbers[name] for name in names], np.int64)

    def make_room(self, rows: int, keys: int) -> Engine:
        """Under the lock: the engine, with its rings enlarged if `rows` more bids with `keys` keys each need it."""
        needed = min(rows, self.capacity) * (keys + bool(self.exchanges))
        if self.engine.pending.needs_room(needed):
            self._replace(pending=self.engine.pending.with_room(needed))
        return self.engine

    def compile(self) -> None:
        """Compile, or load from the cache, all that live bidding needs, so that no later call waits for it."""
        for name in ("bid", "notice", "bid_many", "observe_many", "predict"):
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
            return account_stats(self.engine, account, [self._budgets[account]])[0]

    def campaign_stats(self) -> dict[str, Stats]:
        """`stats` for every campaign, by name."""
        with self.lock:
            names = self.campaigns
            return dict(zip(names, account_stats(self.engine, 1, self._budgets[1 : len(names) + 1]), strict=True))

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

    def adopt(self, model: "BidderCore") -> None:
        """Replace what this bidder has learned with what `model` has. Pending bids, budgets and totals stay.

        >>> from crossbandit import Bidder
        >>> bidder, model = Bidder(), Bidder()
        >>> _ = model.observe(model.bid(2.40), won=False)
        >>> bidder.adopt(model)
        >>> bidder.lessons
        1
        """
        self.prepare(model)()

    def with_model(self, model: "BidderCore | None", **changes: Any) -> Self:
        """A new bidder with these settings and what `model` has learned, but no bids, totals or budget."""
        bidder = type(self)(self.tick, **self.settings | changes)
        if model is not None:
            bidder.adopt(model)
        return bidder

    def prepare(self, model: "BidderCore") -> Callable[[], None]:
        """Do the slow part of `adopt`, while bidding goes on. Call the result, once, to make the swap."""
        if not isinstance(model, BidderCore) or model.kind != self.kind:
            theirs = model.kind if isinstance(model, BidderCore) else type(model).__name__
            raise InputError(f"the model is {theirs}, but this bidder is {self.kind}")
        with model.lock:
            source, names = model.engine, ["", *model.exchanges]
            lineage, learned = model.lineage.forked(model.lessons), source.model.policy.dump()
            habits, lessons = source.model.exchanges.habits[: len(names)].copy(), source.model.lessons.copy()
            cycle, days = source.traffic.cycle()
        policy = self._new_policy(self.engine.tick).restored(*learned)

        def swap() -> None:
            with self.lock:
                calls = Calls(self.engine.replaced(model=self.engine.model._replace(policy=policy, lessons=lessons)))
                self.calls, self.lineage, self.exchange_column = calls, lineage, model.exchange_column
                self.segment_columns, self.feature_columns = model.segment_columns, model.feature_columns
                for name, row in zip(names, habits, strict=True):
                    if name in self._routes.exchanges or len(self.exchanges) < MOST_EXCHANGES:
                        self.engine.model.exchanges.inherit(self.exchange_numbers([name])[0], row)
                if days:
                    self.engine.traffic.use(cycle, days)

        return swap

    @property
    def engine(self) -> Engine:
        return self.calls.engine

    @property
    def budget(self) -> Budget | None:
        """The budget that covers all bids."""
        return self._budgets[0]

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
        """How many outcomes and corrections have been learned, by this bidder and by those it came from."""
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

    def _become_replica(self) -> None:
        self.engine.ids.begin_run(int(self.engine.pending.counters[0].issued))
        self.lineage = self.lineage.forked(self.lessons)

    def _dump(self) -> tuple[dict[str, Any], checkpoint.Arrays]:
        with self.lock:
            hyperparameters, learned = self.engine.model.policy.dump()
            budget, *budgets = (budget and asdict(budget) for budget in self._budgets)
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
        bidder._become_replica()
        return bidder

    @classmethod
    def _migrate(
        cls, version: int, settings: dict[str, Any], arrays: checkpoint.Arrays
    ) -> tuple[dict[str, Any], checkpoint.Arrays]:
        fresh = cls(**settings["bidder"], budget=settings["budget"] and Budget(**settings["budget"]))
        kept = {name: settings[name] for name in ("segment_columns", "lineage")}
        blank, accounts = fresh._dump()[0], migration.from_format_1(fresh.engine, settings, arrays)
        hyperparameters, learned = policy_migration.from_format_1(fresh.engine.model.policy, settings, arrays).dump()
        return blank | kept | {"policy": hyperparameters}, accounts | {_POLICY + name: a for name, a in learned.items()}


def _plain(settings: dict[str, Any]) -> dict[str, Any]:
    """With every number an int or a float, which JSON can hold."""
    plain = {name: np.asarray(value).item() for name, value in settings.items()}
    return {name: value if isinstance(value, int | str | None) else float(value) for name, value in plain.items()}


def _terms(tick: Tick, expire_after: Any, silence: Any, billing: Any, holdout: Any, max_bid: Any) -> dict[str, Any]:
    if not isinstance(silence, str) or silence not in ("loss", "unknown"):
        raise InputError(f"silence must be 'loss' or 'unknown', not {silence!r}")
    if not isinstance(billing, str) or billing not in ("learned", "optional"):
        raise InputError(f"billing must be 'learned' or 'optional', not {billing!r}")
    if not (is_number(holdout) and 0 <= holdout <= 1):
        raise InputError(f"holdout must be a fraction from 0 to 1, not {holdout!r}")
    most = MOST_TICKS if max_bid is None else tick.at_most(min(positive("max_bid", max_bid), tick.money(MOST_TICKS)))
    if not most:
        raise InputError(f"max_bid must be at least one tick, which is {tick.money(1):g}, not {max_bid!r}")
    return {
        "expire_after": positive("expire_after", expire_after),
        "silence_is_loss": silence == "loss",
        "bills_decide": billing == "learned",
        "holdout": float(holdout),
        "max_bid": most,
    }
