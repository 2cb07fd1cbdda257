"""From a caller's message to a call on the bidder, into the journal, and back."""

from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from datetime import datetime
from operator import attrgetter
from time import time
from typing import Any, TypeVar, cast

import numpy as np

from crossbandit.auctions import arguments
from crossbandit.auctions.bidder import Bidder
from crossbandit.auctions.live.campaigns.budget import Budget
from crossbandit.auctions.live.notices import STATUSES
from crossbandit.auctions.live.routes import MOST_EXCHANGES
from crossbandit.errors import InputError
from crossbandit.service import openrtb
from crossbandit.service.campaigns import unknown_campaign
from crossbandit.service.events import Budgeted, Observed, ObservedMany, Priced, PricedMany
from crossbandit.service.ids import SignedBid, Signer
from crossbandit.service.latency import Histogram
from crossbandit.service.messages import Auction, NewBudget, Offer, Outcome, Receipt, Refusal, refusal_of
from crossbandit.service.store import Store, Unavailable

_OPTIONAL = ("features", "exchange", "campaign", "auction", "ceiling", "auction_id")  # in the events' order
_RECEIPTS = list(map(Receipt, STATUSES))
_NO_URLS = "to return notice URLs, the server must be started with --public-url"
_Row = TypeVar("_Row", Auction, Outcome)


class Handlers:
    """`public_url` is where exchanges reach this server, if that is known."""

    def __init__(self, store: Store, public_url: str | None, dialects: openrtb.Dialects) -> None:
        self.store, self.bidder, self.public_url = store, store.bidder, public_url
        self.signer, self.dialects = Signer(store.journal.secret), dialects
        self._auction = self.bidder.settings["auction"]
        # Since the server started:
        self.statuses: Counter[str] = Counter()
        self.oddities = Counter(dict.fromkeys(openrtb.ODDITIES, 0))
        self.refusals: Counter[int] = Counter()
        self.refused_rows = 0  # of batches
        self.latencies: defaultdict[str, Histogram] = defaultdict(Histogram)  # by route
        self.loop_lag = Histogram()

    async def bid(self, asked: Auction) -> Offer | None:
        self.store.check()
        if asked.urls and self.public_url is None:
            raise InputError(_NO_URLS)
        event = Priced(
            time(), asked.value, asked.floor or 0.0, asked.segment, asked.baseline, 0, 0.0, *_optional(asked)
        )
        event.multiplier = asked.multiplier
        try:
            event.id, event.price = event.apply(self.bidder) or (0, 0.0)
        except InputError as error:
            raise InputError(self._misfit(asked, self.bidder.campaigns) or error) from None
        if asked.baseline is not None:
            event.held_out = bool(self.bidder.held_out(1)[0])
        try:
            await self.store.record(event)
        except Unavailable:
            self._withdraw([event.id], [event.price])
            raise
        return self._offer(asked, event.id, event.price)

    async def bid_many(self, rows: list[Auction | Refusal]) -> list[Offer | Refusal | None]:
        self.store.check()
        if self.public_url is None:
            rows = [Refusal(_NO_URLS) if type(row) is Auction and row.urls else row for row in rows]
        asked = _without_refusals(rows)
        try:
            event = self._price_many(asked)
        except InputError:
            campaigns, exchanges = set(self.bidder.campaigns), set(self.bidder.exchanges)
            rows = [row if type(row) is Refusal else self._checked(row, campaigns, exchanges) for row in rows]
            asked = _without_refusals(rows)
            event = self._price_many(asked)
        try:
            await self.store.record(event)
        except Unavailable:
            self._withdraw(event.ids, event.prices)
            raise
        return self._in_place(rows, list(map(self._offer, asked, event.ids, event.prices)))

    def _price_many(self, asked: list[Auction]) -> PricedMany:
        values, floors = [row.value for row in asked], [row.floor or 0.0 for row in asked]
        segments, baselines, *optional = (_column(asked, name) for name in ("segment", "baseline", *_OPTIONAL))
        event = PricedMany(time(), values, floors, segments, baselines, [], [], *optional)
        event.multipliers = _column(asked, "multiplier")
        bids = event.apply(self.bidder)
        event.ids, event.prices = bids.id.tolist(), np.nan_to_num(bids.price).tolist()
        if baselines:
            event.held_out = self.bidder.held_out(len(asked)).tolist()
        return event

    def _checked(self, row: Any, campaigns: Container[str], exchanges: set[str]) -> Auction | Refusal:
        """The row, or why the bidder would refuse it. Its exchange is added to `exchanges`."""
        try:
            self.bidder.check_request(row.value, row.floor, row.segment, *_optional(row)[:-1])
            arguments.money(self.bidder.engine.tick, "baseline", row.baseline or 0.0)
        except InputError as error:
            return refusal_of(self._misfit(row, campaigns) or error)
        if row.exchange and row.exchange not in exchanges:
            if len(exchanges) >= MOST_EXCHANGES:
                return refusal_of(f"a server has at most {MOST_EXCHANGES:,} exchanges")
            exchanges.add(row.exchange)
        return cast(Auction, row)

    def _in_place(self, rows: Sequence[Any], answers: list[Any]) -> list[Any]:
        """The refusals among `rows`, with `answers` in the places of the others."""
        if len(answers) == len(rows):
            return answers
        self.refused_rows += len(rows) - len(answers)
        remaining = iter(answers)
        return [row if type(row) is Refusal else next(remaining) for row in rows]

    async def outcome(self, outcome: Outcome) -> Receipt:
        self.store.check()
        status = self._apply(self._observed(outcome, self._bid_of(outcome)))
        await self.store.record()
        self.statuses[status] += 1
        return Receipt(status)

    async def outcome_many(self, rows: list[Outcome | Refusal]) -> list[Receipt | Refusal]:
        self.store.check()
        bids = []
        for number, row in enumerate(rows):
            try:
                if isinstance(row, Outcome):
                    bids.append(self._bid_of(row))
            except InputError as error:
                rows[number] = refusal_of(error)
        outcomes = _without_refusals(rows)
        statuses = self._apply_many(outcomes, bids)
        await self.store.record()
        answers: list[Receipt | Refusal] = []
        for outcome, bid, status in zip(outcomes, bids, statuses, strict=True):
            if status < 0:
                self.refused_rows += 1
                answers.append(refusal_of(self._observed(outcome, bid).refusal(self.bidder, status)))
            else:
                self.statuses[STATUSES[status]] += 1
                answers.append(_RECEIPTS[status])
        return self._in_place(rows, answers)

    def _apply_many(self, outcomes: list[Outcome], bids: list[SignedBid]) -> list[int]:
        ids, prices, won = [bid.id for bid in bids], [bid.price for bid in bids], [row.won for row in outcomes]
        amounts = (_column(outcomes, name) for name in ("min_to_win", "price", "multiplier"))
        event = ObservedMany(time(), ids, prices, won, *amounts)
        event.is_trusted = True
        if any(row.billed for row in outcomes):
            event.are_bills = [row.billed for row in outcomes]
        statuses = event.apply(self.bidder)
        # In a journal, an outcome that is refused is a sign of damage. The id 0 is that of no bid.
        event.ids = np.where(statuses < 0, 0, ids).tolist() if (statuses < 0).any() else ids
        self.store.queue(event)
        return list(statuses.tolist())

    async def notice(self, kind: openrtb.Kind, query: str) -> str:
        """An exchange cannot mend a notice that is refused, so whatever part of one makes sense is taken."""
        self.store.check()
        notice = self.dialects.read(kind, query)
        bid = self.signer.read(notice.id)
        self.oddities.update(notice.oddities)
        if "audit" in notice.oddities:
            return "ignored"
        # Anyone who has seen the URL can send this, so what it can claim is capped. Protobuf gives 0 for no number.
        paid = self._capped(notice.price or None, bid.price, "billed_above_bid")
        most = bid.multiplier or self.dialects.max_multiplier
        multiplier = self._capped(notice.multiplier or None, most, "multiplier_above_limit")
        minimum = paid if bid.is_second_price and kind == "win" and paid else notice.minimum
        event = Observed(time(), bid.id, bid.price, notice.won, minimum, paid, multiplier, kind == "billing")
        try:
            status = self._apply(event)
        except InputError:
            event.won = notice.won_if_minimum_fails
            event.minimum = None
            status = self._apply(event)
            self.oddities["impossible_minimum"] += 1
        await self.store.record()
        self.statuses[status] += 1
        return status

    async def begin_budget(self, budget: NewBudget, campaign: str | None = None) -> NewBudget:
        self.store.check()
        if (budget.amount is None) != (budget.seconds is None):
            raise InputError('give both `amount` and `seconds`, or only "amount": null for no limit')
        start = budget.start.timestamp() if isinstance(budget.start, datetime) else budget.start
        event = Budgeted(time(), budget.amount, budget.seconds, budget.repeat, start, campaign)
        # So that a retry, or a job that sends every campaign's budget again, renews none.
        if campaign is None or not _has_budget(self.bidder, campaign, event.budget()):
            event.apply(self.bidder)
            self.store.queue(event)
        await self.store.record()
        return budget

    def _misfit(self, asked: Auction, campaigns: Container[str]) -> str | None:
        """Those of the bidder's refusals whose remedy, for a caller over HTTP, is not the one that it names."""
        if asked.campaign is not None and asked.campaign not in campaigns:
            return unknown_campaign(asked.campaign)
        if self._auction == "procurement":
            return "in procurement the limit is `ceiling`, not `floor`" if asked.floor else None
        if asked.ceiling or asked.auction == "procurement":
            return "`ceiling` and procurement need a server with --auction procurement; to cap bids, use --max-bid"
        return None

    def _bid_of(self, outcome: Outcome) -> SignedBid:
        if not outcome.won and outcome.price is not None:
            raise InputError("`price` is what a win cost; for the price that would have won, use `min_to_win`")
        if not outcome.won and outcome.billed:
            raise InputError("only a win can be `billed`")
        if outcome.multiplier is not None and outcome.price is None and not outcome.billed:
            raise InputError("`multiplier` needs a `price`, or `billed`")
        return self.signer.read(outcome.id)

    def _observed(self, outcome: Outcome, bid: SignedBid) -> Observed:
        amounts = outcome.min_to_win, outcome.price, outcome.multiplier
        return Observed(time(), bid.id, bid.price, outcome.won, *amounts, outcome.billed, is_trusted=True)

    def _capped(self, amount: float | None, most: float, oddity: str) -> float | None:
        if amount is None or amount <= most:
            return amount
        self.oddities[oddity] += 1
        return most

    def _apply(self, event: Observed) -> str:
        status = event.apply(self.bidder)
        self.store.queue(event)
        return status

    def _offer(self, asked: Auction, bid_id: int, price: float) -> Offer | None:
        if not bid_id:
            return None
        signed = self.signer.sign(bid_id, price, (asked.auction or self._auction) == "second-price", asked.multiplier)
        if asked.urls and self.public_url:
            return Offer(signed, price, *self.dialects.urls(self.public_url, signed, asked.exchange))
        return Offer(signed, price)

    def _withdraw(self, ids: list[int], prices: list[float]) -> None:
        """Release bids that the caller was never given, or their silence would be learned as losses."""
        event = ObservedMany(time(), ids, prices, [None] * len(ids), None, is_trusted=True)
        event.apply(self.bidder)
        self.store.queue(event)


_optional = attrgetter(*_OPTIONAL)


def _has_budget(bidder: Bidder, campaign: str, budget: Budget | None) -> bool:
    try:
        return bidder.stats(campaign).budget == budget
    except InputError:
        return False


def _without_refusals(rows: Sequence[_Row | Refusal]) -> list[_Row]:
    return [row for row in rows if not isinstance(row, Refusal)]


def _column(rows: Sequence[Auction | Outcome], name: str) -> Any:
    cells = list(map(attrgetter(name), rows))
    return None if cells.count(None) == len(cells) else cells
