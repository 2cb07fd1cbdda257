"""What a bidder holds: its settings, model and books, and how they are saved, shown and swapped."""

import math
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, Literal, Self

import numpy as np

from crossbandit import checkpoint, draws
from crossbandit.auctions import policies
from crossbandit.auctions.features.keys import MOST_KEYS
from crossbandit.auctions.formats import format_of
from crossbandit.auctions.lineage import Lineage
from crossbandit.auctions.live.accounts import SURPLUS, Stats, books
from crossbandit.auctions.live.calls import Calls
from crossbandit.auctions.live.engine import BUSY, Engine
from crossbandit.auctions.live.exchanges import teacher
from crossbandit.auctions.live.lock import Gate
from crossbandit.auctions.live.pacing import Budget, pacer
from crossbandit.auctions.live.pending import NO_TRIAL, ledger
from crossbandit.auctions.ticks import tick_of
from crossbandit.checks import is_number, positive, whole_number
from crossbandit.errors import InputError


class BidderCore(checkpoint.Saveable):
    """All of `Bidder` but the bidding."""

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
        size, room = tick_of(tick), whole_number("max_segments", max_segments, least=0, most=10**7)
        chosen = policies.build(strategy, options, size, format_of("first-price"), room, seed)
        self.lock = Gate()
        self.engine = Engine(
            closed=self.lock.closed,
            tick=size,
            key=draws.stream(seed, "bidder"),
            teacher=teacher(chosen),
            ledger=ledger(whole_number("max_pending", max_pending, most=10**8), chosen.note_width()),
            books=books(positive("price_per", price_per)),
            pacer=pacer(budget, 0.0),
            scratch=np.zeros(MOST_KEYS, np.int64),
            **_terms(expire_after, silence, holdout),
        )
        self._options = options
        given = {"seed": seed, "strategy": strategy, "price_per": price_per, "expire_after": expire_after}
        given |= {"silence": silence, "holdout": holdout, "max_pending": max_pending, "max_segments": max_segments}
        self.tick, self.budget = float(size.money(1)), budget
        self.settings = _plain(given | options)
        self.segment_columns: list[str] = []  # of the log that it was fitted on, if any
        self.feature_columns: list[str] = []
        self.lineage = Lineage()
        self._clock_offset = 0.0
        self._connect()

    def _connect(self) -> None:
        """After any change of engine. The first bid and the first outcome each open their shortcut."""
        self.calls = Calls(self.engine)
        self._bid: Callable[..., tuple[int, float]] = lambda *request: (BUSY, math.nan)
        self._observe: Callable[..., int] = lambda *outcome: BUSY

    def stats(self) -> Stats:
        with self.lock:
            engine = self.engine
            totals = dict(zip(engine.books.totals.dtype.names or (), engine.books.totals.item(), strict=True))
            del totals["clock"], totals["skew"], totals["released"]
            return Stats(
                **totals,
                bids=int(engine.ledger.now[0].issued),
                surplus=float(engine.books.sides[:, SURPLUS].sum()),
                budget_left=None if self.budget is None else engine.pacer.left(totals["spend"]),
                segments=engine.teacher.policy.census().segments,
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
            self.settings, self.budget = self.settings | _plain(terms), budget
            self._connect()

    def adopt(self, model: "BidderCore") -> None:
        """Replace what this bidder has learned with what `model` has. Bids in flight, budget and totals stay."""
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
            lineage, learned = model.lineage.forked(model.lessons), model.engine.teacher.policy.dump()
            ties = model.engine.teacher.now.copy()
        settings, tick = self.settings, self.engine.tick
        fresh = policies.build(
            settings["strategy"],
            self._options,
            tick,
            format_of("first-price"),
            settings["max_segments"],
            settings["seed"],
        )
        taught = teacher(fresh.restored(*learned))
        taught.now[:] = ties

        def swap() -> None:
            with self.lock:
                self.engine, self.lineage = self.engine._replace(teacher=taught), lineage
                self.segment_columns, self.feature_columns = model.segment_columns, model.feature_columns
                self._connect()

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

    def _dump(self) -> tuple[dict[str, Any], checkpoint.Arrays]:
        with self.lock:
            hyperparameters, learned = self.engine.teacher.policy.dump()
            return {
                "bidder": self.settings | {"tick": self.tick},
                "budget": self.budget and asdict(self.budget),
                "policy": hyperparameters,
                "feature_columns": self.feature_columns,
                "segment_columns": self.segment_columns,
                "lineage": self.lineage.forked(self.lessons).past,
                "clock_offset": self._clock_offset,
            }, {**_copied(self.engine.in_use()), **{f"policy.{name}": array for name, array in learned.items()}}

    @classmethod
    def _restore(cls, settings: dict[str, Any], arrays: checkpoint.Arrays) -> Self:
        bidder = cls(**settings["bidder"], budget=settings["budget"] and Budget(**settings["budget"]))
        engine = bidder.engine
        learned = {name.removeprefix("policy."): array for name, array in arrays.items() if name.startswith("policy.")}
        policy = engine.teacher.policy.restored(settings["policy"], learned)
        checkpoint.fill(engine._replace(teacher=engine.teacher._replace(policy=None)), arrays, short=True)  # type: ignore[arg-type]
        bidder.engine = engine._replace(teacher=engine.teacher._replace(policy=policy))
        bidder._connect()
        bidder.engine.ledger.check()
        policy.check_notes(bidder.engine.ledger.in_use().notes)
        bidder.feature_columns = settings["feature_columns"]
        bidder.engine.ledger.begin_life()
        bidder.segment_columns, bidder._clock_offset = settings["segment_columns"], float(settings["clock_offset"])
        bidder.lineage = Lineage(settings["lineage"], bidder.lessons)
        return bidder


def _plain(settings: dict[str, Any]) -> dict[str, Any]:
    """With every number an int or a float, which JSON can hold."""
    plain = {name: np.asarray(value).item() for name, value in settings.items()}
    return {name: value if isinstance(value, int | str | None) else float(value) for name, value in plain.items()}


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
