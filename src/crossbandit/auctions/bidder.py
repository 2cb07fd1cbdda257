"""`Bidder`: the checked, thread-safe face of an engine."""

import math
import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import asdict
from time import time
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbandit import checkpoint, draws
from crossbandit.auctions import strategies
from crossbandit.auctions.bids import RESULTS, Bid, Bids, WinCurve, as_bids, as_floats, as_money, as_results
from crossbandit.auctions.books import SURPLUS, Stats, books
from crossbandit.auctions.budget import Budget, pacer
from crossbandit.auctions.calls import Calls
from crossbandit.auctions.engine import BAD_MONEY, CONTRADICTION, STATUSES, Engine
from crossbandit.auctions.ledger import NO_TRIAL, WON, ledger
from crossbandit.auctions.lineage import Lineage
from crossbandit.auctions.money import is_number, positive, tick_of
from crossbandit.auctions.segments import Segment, Segments, path_of
from crossbandit.auctions.teaching import teacher
from crossbandit.errors import InputError
from crossbandit.graphs.graph import whole_number

_NAN = math.nan
_UNREADABLE = (TypeError, ValueError, OverflowError, KeyError)
_STATUS_WORDS = np.array([*STATUSES, None], object)
_new = tuple.__new__  # a third of the cost of calling Bid


class Bidder(checkpoint.Saveable):
    """Shades bids in first-price auctions, and learns from whatever each auction reveals.

    >>> bidder = Bidder(tick=0.01, seed=0)
    >>> bid = bidder.bid(2.40, floor=0.10, segment=("news", "300x250"))
    >>> 0.10 <= bid.price < 2.40
    True
    >>> bidder.observe(bid, won=False, min_to_win=2.35), bidder.observe(bid.id, won=False)
    ('applied', 'duplicate')

    docs/api.md describes every setting. `options` are those of the `epoch` strategy.
    """

    def __init__(
        self,
        tick: float = 0.01,
        *,
        seed: int = 0,
        strategy: str = "auto",
        budget: Budget | None = None,
        price_per: float = 1.0,
        expire_after: float = 1800.0,
        silence: Literal["loss", "unknown"] = "loss",
        holdout: float = 0.1,
        max_pending: int = 1_000_000,
        max_segments: int = 250_000,
        **options: Any,
    ) -> None:
        self.segments = Segments(whole_number("max_segments", max_segments, least=0, most=10**7))
        size, parents = tick_of(tick), self.segments.parents
        chosen = strategies.build(strategy, options, size, parents, seed)
        self.engine = Engine(
            tick=size,
            key=draws.stream(seed, "bidder"),
            teacher=teacher(chosen),
            ledger=ledger(whole_number("max_pending", max_pending, most=10**8), chosen.note_width()),
            books=books(positive("price_per", price_per)),
            pacer=pacer(budget, 0.0),
            **_terms(expire_after, silence, holdout),
        )
        self._options = options
        given = {"seed": seed, "strategy": strategy, "price_per": price_per, "expire_after": expire_after}
        given |= {"silence": silence, "holdout": holdout, "max_pending": max_pending, "max_segments": max_segments}
        self.tick, self.budget = float(size.money(1)), budget
        self.settings = _plain(given | options)
        self.segment_columns: list[str] = []  # of the log that it was fitted on, if any
        self.lineage = Lineage()
        self.lock = threading.Lock()
        self.calls = Calls(self.engine)
        self._clock_offset = 0.0

    def bid(
        self,
        value: float,
        floor: float = 0.0,
        segment: Segment = None,
        *,
        baseline: float | None = None,
        sent: float | None = None,
        now: float | None = None,
    ) -> Bid | None:
        """What to bid for something worth `value`, or None for no bid.

        With `baseline`, the bid that the caller would have made, a fraction `holdout` of auctions use that instead.
        `sent` is for replaying a journal: it is the price that was really bid, or 0 for none, and it stands.
        """
        baseline = _NAN if baseline is None else self._money("baseline", baseline)
        sent = _NAN if sent is None else self._money("sent", sent)
        clock = time() + self._clock_offset if now is None else self._set_clock(now)
        with self.lock:
            try:
                made = self.calls.bid(value, floor, self.segments.numbers[segment], baseline, sent, clock)
            except _UNREADABLE:
                value, floor = self._money("value", value), self._money("floor", floor or 0.0)
                made = self.calls.bid(value, floor, self.segments.number(segment), baseline, sent, clock)
        if made[0] > 0:
            return _new(Bid, made)
        if made[0] == BAD_MONEY:
            self._money("value", value)
            self._money("floor", floor)
        return None

    def observe(
        self, bid: Bid | int, won: bool | None, min_to_win: float | None = None, *, now: float | None = None
    ) -> str:
        """Learn how a bid ended: `won=None` if the auction said nothing about price.

        Returns "applied", "duplicate", "corrected" or "expired".
        """
        bid_id, price = bid if isinstance(bid, Bid) else (bid, _NAN)
        # Compiled code reads NaN as no minimum, so a NaN that is given must be refused as something else.
        minimum = _NAN if min_to_win is None else min_to_win if min_to_win == min_to_win else -1.0
        clock = time() + self._clock_offset if now is None else self._set_clock(now)
        try:
            with self.lock:
                status = self.calls.observe(bid_id, RESULTS[won], minimum, price, clock)
        except _UNREADABLE:
            status = -1
        if status < 0:
            raise self._refusal(status, bid_id, won, min_to_win)
        return STATUSES[status]

    def bill(self, bid: Bid | int, price: float, *, now: float | None = None) -> str:
        """Book what a win really cost, in place of its bid. Returns what `observe` does."""
        bid_id = bid.id if isinstance(bid, Bid) else bid
        price = self._money("price", price)
        clock = time() + self._clock_offset if now is None else self._set_clock(now)
        try:
            with self.lock:
                status = self.calls.bill(bid_id, price, clock)
        except _UNREADABLE:
            status = -1
        if status < 0:
            raise self._refusal(status, bid_id, True, None)
        return STATUSES[status]

    def bid_many(
        self,
        values: ArrayLike,
        floors: ArrayLike = 0.0,
        segments: Segment | Sequence[Segment] = None,
        *,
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
        clock = time() + self._clock_offset if now is None else self._set_clock(now)
        bids = Bids(np.empty(len(values), np.int64), np.empty(len(values)))
        with self.lock:
            numbers = self.segments.spread(segments, len(values))
            self.calls.bid_many(values, floors, numbers, baselines, sent, clock, bids.id, bids.price)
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
        clock = time() + self._clock_offset if now is None else self._set_clock(now)
        statuses = np.empty(len(bids), np.int64)
        with self.lock:
            row = self.calls.observe_many(bids.id, results, minimums, bids.price, clock, statuses)
        if row >= 0:
            minimum = None if math.isnan(minimums[row]) else float(minimums[row])
            raise InputError(
                f"row {row}: {self._refusal(statuses[row], int(bids.id[row]), results[row] == WON, minimum)}"
            )
        return _STATUS_WORDS[statuses]

    def win_curve(self, value: float, segment: Segment = None, prices: ArrayLike | None = None) -> WinCurve:
        """The learned chance of winning at each of `prices`: by default, up to 200 ticks spread from 0 to `value`."""
        tick = self.engine.tick
        value = self._money("value", value)
        if prices is None:
            prices = tick.money(np.unique(np.linspace(0, math.floor(tick.ticks(value)), 201).round()))
        prices = as_money(tick, "prices", prices, None)
        chances = np.empty(len(prices))
        with self.lock:
            numbers = np.full(len(prices), self.segments.known(path_of(segment)))
            self.calls.chances(np.full(len(prices), value), numbers, prices, chances)
        return WinCurve(prices, chances)

    def stats(self) -> Stats:
        with self.lock:
            engine = self.engine
            totals = dict(zip(engine.books.totals.dtype.names or (), engine.books.totals.item(), strict=True))
            del totals["clock"]
            return Stats(
                **totals,
                bids=int(engine.ledger.now[0].issued),
                surplus=float(engine.books.sides[:, SURPLUS].sum()),
                budget_left=None if self.budget is None else engine.pacer.left(totals["spend"]),
                segments=len(self.segments.paths) - 1,
                ties_lose=bool(engine.teacher.tie_step()),
                gain=engine.books.gain(),
            )

    def configure(self, **changes: Any) -> None:
        """Change `budget`, `holdout`, `expire_after` or `silence`, and keep all else.

        A budget counts spend from now on, and a new holdout starts the comparison afresh.
        """
        with self.lock:
            engine, budget = self.engine, changes.get("budget", self.budget)
            terms = {name: changes.get(name, self.settings[name]) for name in ("expire_after", "silence", "holdout")}
            if fixed := changes.keys() - {"budget", *terms}:
                raise InputError(f"{', '.join(sorted(fixed))} cannot be changed")
            paced = pacer(budget, engine.books.totals[0].spend) if "budget" in changes else engine.pacer
            self.engine = engine._replace(pacer=paced, **_terms(**terms))
            if self.engine.holdout != engine.holdout:
                engine.books.restart_comparison()
                engine.ledger.in_use().entries["side"] = NO_TRIAL
            self.settings, self.budget, self.calls = self.settings | _plain(terms), budget, Calls(self.engine)

    def adopt(self, model: "Bidder") -> None:
        """Replace what this bidder has learned with what `model` has. Bids in flight, budget and totals stay."""
        self.prepare(model)()

    def prepare(self, model: "Bidder") -> Callable[[], None]:
        """Do the slow part of `adopt`, while bidding goes on. Call the result, once, to make the swap."""
        if not isinstance(model, Bidder) or model.kind != self.kind:
            theirs = model.kind if isinstance(model, Bidder) else type(model).__name__
            raise InputError(f"the model is {theirs}, but this bidder is {self.kind}")
        with model.lock:
            paths, lineage = list(model.segments.paths), model.lineage.forked(model.lessons)
            learned = _copied(model.engine.teacher.in_use())
        segments = Segments(self.settings["max_segments"])
        if len(paths) > len(segments.parents):
            raise InputError(f"the model has {len(paths) - 1:,} segments, which is more than max_segments")
        segments.all_numbers(paths)
        taught = teacher(
            strategies.build(
                self.settings["strategy"], self._options, self.engine.tick, segments.parents, self.settings["seed"]
            )
        )
        checkpoint.fill(taught, learned, short=True)

        def swap() -> None:
            with self.lock:
                held = self.engine.ledger.in_use().entries
                held["segment"] = segments.all_numbers(self.segments.paths)[held["segment"]]
                self.engine = self.engine._replace(teacher=taught)
                self.segments, self.calls, self.lineage = segments, Calls(self.engine), lineage
                self.segment_columns = model.segment_columns

        return swap

    @property
    def kind(self) -> str:
        """What two bidders must share for one to use what the other has learned."""
        options = "".join(f", {name} {self.settings[name]}" for name in sorted(self._options))
        return f"{self.settings['strategy']} with tick {self.tick:.12g}{options}"

    @property
    def lessons(self) -> int:
        """How many outcomes and corrections have been learned, by this bidder and by those it came from."""
        return int(self.engine.teacher.now[0].lessons)

    @property
    def id_base(self) -> int:
        """The next bid's id is this plus the number of bids so far. Setting it back replays a journal under its ids."""
        return self.engine.ledger.id_of(0)

    @id_base.setter
    def id_base(self, base: int) -> None:
        with self.lock:
            self.engine.ledger.begin_life(whole_number("id_base", base, most=2**63 - 2**53))

    def _set_clock(self, now: float) -> float:
        """Later calls that give no time carry on from this one."""
        if not is_number(now):
            raise InputError(f"now must be a finite number of seconds, not {now!r}")
        self._clock_offset = float(now) - time()
        return now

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
        return InputError(f"this bidder never issued a bid with the id {bid_id!r}")

    def _dump(self) -> tuple[dict[str, Any], checkpoint.Arrays]:
        with self.lock:
            return {
                "bidder": self.settings | {"tick": self.tick},
                "budget": self.budget and asdict(self.budget),
                "segments": list(self.segments.paths),
                "segment_columns": self.segment_columns,
                "lineage": self.lineage.forked(self.lessons).past,
                "clock_offset": self._clock_offset,
            }, _copied(self.engine.in_use())

    @classmethod
    def _restore(cls, settings: dict[str, Any], arrays: checkpoint.Arrays) -> Self:
        bidder = cls(**settings["bidder"], budget=settings["budget"] and Budget(**settings["budget"]))
        bidder.segments.all_numbers(settings["segments"])
        checkpoint.fill(bidder.engine, arrays, short=True)
        bidder.engine.ledger.check(len(bidder.segments.paths))
        bidder.engine.teacher.strategy.check(bidder.engine.ledger.in_use().notes)
        bidder.engine.ledger.begin_life()
        bidder.segment_columns, bidder._clock_offset = settings["segment_columns"], float(settings["clock_offset"])
        bidder.lineage = Lineage(settings["lineage"], bidder.lessons)
        return bidder


def _plain(settings: dict[str, Any]) -> dict[str, Any]:
    """With NumPy's numbers as Python's, which JSON can hold."""
    return {name: np.asarray(value).item() for name, value in settings.items()}


def _terms(expire_after: float, silence: str, holdout: float) -> dict[str, Any]:
    if silence not in ("loss", "unknown"):
        raise InputError(f"silence must be 'loss' or 'unknown', not {silence!r}")
    if not (is_number(holdout) and 0 <= holdout <= 1):
        raise InputError(f"holdout must be a fraction from 0 to 1, not {holdout!r}")
    expire_after = positive("expire_after", expire_after)
    return {"expire_after": expire_after, "silence_is_loss": silence == "loss", "holdout": float(holdout)}


def _copied(state: Any) -> checkpoint.Arrays:
    # As bytes, because NumPy copies records field by field.
    return {name: a.view(np.uint8).copy().view(a.dtype) for name, a in checkpoint.arrays_of(state).items()}
