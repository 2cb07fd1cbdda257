"""From a caller's message to a call on the bidder, into the journal, and back."""

from collections import Counter, defaultdict
from collections.abc import Container
from datetime import datetime
from operator import attrgetter
from time import time
from typing import Any

import numpy as np

from crossbandit.auctions.bidder import Bidder
from crossbandit.auctions.live.pacing import Budget
from crossbandit.errors import InputError
from crossbandit.service import openrtb
from crossbandit.service.campaigns import unknown_campaign
from crossbandit.service.events import Billed, Budgeted, Observed, ObservedMany, Priced, PricedMany
from crossbandit.service.ids import Signer
from crossbandit.service.latency import Histogram
from crossbandit.service.messages import Auction, NewBudget, Offer, Outcome, Receipt
from crossbandit.service.store import Store, Unavailable

_OPTIONAL = ("features", "exchange", "campaign", "auction", "ceiling", "auction_id")  # in the events' order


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
        self.latencies: defaultdict[str, Histogram] = defaultdict(Histogram)  # by route
        self.loop_lag = Histogram()

    async def bid(self, asked: Auction) -> Offer | None:
        self._admit(asked.urls)
        event = Priced(
            time(), asked.value, asked.floor or 0.0, asked.segment, asked.baseline, 0, 0.0, *_optional(asked)
        )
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

    async def bid_many(self, asked: list[Auction]) -> list[Offer | None]:
        self._admit(any(row.urls for row in asked))
        values, floors = [row.value for row in asked], [row.floor or 0.0 for row in asked]
        segments, baselines, *optional = (_column(asked, name) for name in ("segment", "baseline", *_OPTIONAL))
        event = PricedMany(time(), values, floors, segments, baselines, [], [], *optional)
        try:
            bids = event.apply(self.bidder)
        except InputError as error:
            campaigns = set(self.bidder.campaigns)
            causes = ((number, self._misfit(row, campaigns)) for number, row in enumerate(asked))
            raise InputError(next((f"row {number}: {cause}" for number, cause in causes if cause), error)) from None
        event.ids, event.prices = bids.id.tolist(), np.nan_to_num(bids.price).tolist()
        if baselines:
            event.held_out = self.bidder.held_out(len(asked)).tolist()
        try:
            await self.store.record(event)
        except Unavailable:
            self._withdraw(event.ids, event.prices)
            raise
        return list(map(self._offer, asked, event.ids, event.prices))

    async def outcome(self, outcome: Outcome) -> Receipt:
        self.store.check()
        bid_id, price = self._bid_of(outcome)
        status = self._apply(Observed(time(), bid_id, price, outcome.won, outcome.min_to_win))
        if outcome.price is not None:
            self._bill(bid_id, price, outcome.price, outcome.multiplier)
        await self.store.record()
        self.statuses[status] += 1
        return Receipt(status)

    async def outcome_many(self, outcomes: list[Outcome]) -> list[Receipt]:
        self.store.check()
        event = ObservedMany(time(), [], [], [row.won for row in outcomes], [row.min_to_win for row in outcomes])
        try:
            for outcome in outcomes:
                bid_id, price = self._bid_of(outcome)
                event.ids.append(bid_id)
                event.prices.append(price)
        except InputError as error:
            raise type(error)(f"row {len(event.ids)}: {error}") from None
        statuses = event.apply(self.bidder).tolist()
        self.store.queue(event)
        for outcome, bid_id, price in zip(outcomes, event.ids, event.prices, strict=True):
            if outcome.price is not None:
                self._bill(bid_id, price, outcome.price, outcome.multiplier)
        await self.store.record()
        self.statuses.update(statuses)
        return list(map(Receipt, statuses))

    async def notice(self, kind: openrtb.Kind, query: str) -> str:
        """An exchange cannot mend a notice that is refused, so whatever part of one makes sense is taken."""
        self.store.check()
        notice = self.dialects.read(kind, query)
        bid_id, price, second_price = self.signer.read(notice.id)
        self.oddities.update(notice.oddities)
        if "audit" in notice.oddities:
            return "ignored"
        if kind == "billing":
            status = self._bill(bid_id, price, notice.price, notice.multiplier)
        else:
            minimum = notice.price if second_price and notice.price is not None else notice.minimum
            try:
                status = self._apply(Observed(time(), bid_id, price, notice.won, minimum))
            except InputError:
                status = self._apply(Observed(time(), bid_id, price, notice.won_if_minimum_fails, None))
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

    def _bid_of(self, outcome: Outcome) -> tuple[int, float]:
        if outcome.price is not None and not outcome.won:
            raise InputError("`price` is what a win was billed; for the price that would have won, use `min_to_win`")
        if outcome.multiplier is not None and outcome.price is None:
            raise InputError("`multiplier` needs the billed `price`")
        return self.signer.read(outcome.id)[:2]

    def _bill(self, bid_id: int, price: float, charge: float | None, multiplier: float | None) -> str:
        """Notices need no token, so what one can claim is capped."""
        if charge is not None and charge > price:
            charge = price
            self.oddities["billed_above_bid"] += 1
        if multiplier is not None and multiplier > self.dialects.max_multiplier:
            multiplier = self.dialects.max_multiplier
            self.oddities["multiplier_above_limit"] += 1
        return self._apply(Billed(time(), bid_id, charge, 1.0 if multiplier is None else multiplier, price))

    def _apply(self, event: Observed | Billed) -> str:
        status = event.apply(self.bidder)
        self.store.queue(event)
        return status

    def _admit(self, wants_urls: bool) -> None:
        self.store.check()
        if wants_urls and self.public_url is None:
            raise InputError("to return notice URLs, the server must be started with --public-url")

    def _offer(self, asked: Auction, bid_id: int, price: float) -> Offer | None:
        if not bid_id:
            return None
        signed = self.signer.sign(bid_id, price, (asked.auction or self._auction) == "second-price")
        if asked.urls and self.public_url:
            return Offer(signed, price, *self.dialects.urls(self.public_url, signed, asked.exchange))
        return Offer(signed, price)

    def _withdraw(self, ids: list[int], prices: list[float]) -> None:
        """Release bids that the caller was never given, or their silence would be learned as losses."""
        event = ObservedMany(time(), ids, prices, [None] * len(ids), [None] * len(ids))
        event.apply(self.bidder)
        self.store.queue(event)


_optional = attrgetter(*_OPTIONAL)


def _has_budget(bidder: Bidder, campaign: str, budget: Budget | None) -> bool:
    try:
        return bidder.stats(campaign).budget == budget
    except InputError:
        return False


def _column(rows: list[Auction], name: str) -> Any:
    cells = list(map(attrgetter(name), rows))
    return None if cells.count(None) == len(cells) else cells
