"""From a caller's message to a call on the bidder, into the journal, and back."""

from collections import Counter
from collections.abc import Mapping
from time import time
from typing import Any

import numpy as np

from crossbandit.auctions.live.pacing import Budget
from crossbandit.errors import InputError
from crossbandit.service import openrtb
from crossbandit.service.events import Billed, Budgeted, Heard, HeardMany, Offered, OfferedMany
from crossbandit.service.ids import Signer, UnknownId
from crossbandit.service.messages import Auction, NewBudget, Offer, Outcome, Receipt
from crossbandit.service.recovery import tell
from crossbandit.service.store import Store, Unavailable


class Desk:
    """`public_url` is where exchanges reach this server, if that is known."""

    def __init__(self, store: Store, public_url: str | None) -> None:
        self.store, self.bidder, self.public_url = store, store.bidder, public_url
        self.signer = Signer(store.journal.secret)
        # Since the server started:
        self.statuses: Counter[str] = Counter()
        self.oddities = Counter(dict.fromkeys(["audit", "garbled", "impossible_minimum", "billed_above_bid"], 0))
        self.refusals: Counter[int] = Counter()

    async def bid(self, auction: Auction) -> Offer | None:
        self._admit(auction.urls)
        now, value, floor, segment = time(), auction.value, auction.floor or 0.0, auction.segment
        bid_id, price = self.bidder.bid(value, floor, segment, baseline=auction.baseline, now=now) or (0, 0.0)
        try:
            await self.store.record(Offered(now, value, floor, segment, auction.baseline, bid_id, price))
        except Unavailable:
            self._withdraw([bid_id], [price])
            raise
        return self._offer(auction, bid_id, price)

    async def bid_many(self, auctions: list[Auction]) -> list[Offer | None]:
        self._admit(any(auction.urls for auction in auctions))
        values, floors = [auction.value for auction in auctions], [auction.floor or 0.0 for auction in auctions]
        segments, baselines = [auction.segment for auction in auctions], [auction.baseline for auction in auctions]
        now = time()
        bids = self.bidder.bid_many(values, floors, segments, baselines=np.array(baselines, float), now=now)
        ids, prices = bids.id.tolist(), np.nan_to_num(bids.price).tolist()
        try:
            await self.store.record(OfferedMany(now, values, floors, segments, baselines, ids, prices))
        except Unavailable:
            self._withdraw(ids, prices)
            raise
        return list(map(self._offer, auctions, ids, prices))

    async def outcome(self, outcome: Outcome) -> Receipt:
        status = await self._hear(Heard(time(), *self.signer.read(outcome.id), outcome.won, outcome.min_to_win))
        self.statuses[status] += 1
        return Receipt(status)

    async def outcome_many(self, outcomes: list[Outcome]) -> list[Receipt]:
        news = HeardMany(time(), [], [], [row.won for row in outcomes], [row.min_to_win for row in outcomes])
        try:
            for outcome in outcomes:
                bid_id, price = self.signer.read(outcome.id)
                news.ids.append(bid_id)
                news.prices.append(price)
        except UnknownId as error:
            raise UnknownId(f"row {len(news.ids)}: {error}") from None
        statuses = (await self._hear(news)).tolist()
        self.statuses.update(statuses)
        return list(map(Receipt, statuses))

    async def notice(self, kind: openrtb.Kind, query: Mapping[str, str]) -> str:
        """An exchange cannot mend a notice that is refused, so whatever part of one makes sense is taken."""
        bid, notice = self.signer.read(query.get("id", "")), openrtb.read(kind, query)
        if notice is None:
            self.oddities["audit"] += 1
            return "ignored"
        if notice.charge is not None:
            status: str = await self._hear(Billed(time(), bid.id, min(notice.charge, bid.price)))
            self.oddities["billed_above_bid"] += notice.charge > bid.price
        else:
            try:
                status = await self._hear(Heard(time(), *bid, notice.won, notice.minimum))
            except InputError:
                status = await self._hear(Heard(time(), *bid, notice.won, None))
                self.oddities["impossible_minimum"] += 1
        self.oddities["garbled"] += notice.garbled
        self.statuses[status] += 1
        return status

    async def begin_budget(self, budget: NewBudget) -> NewBudget:
        self.store.check()
        self.bidder.configure(budget=Budget(budget.amount, seconds=budget.seconds))
        await self.store.record(Budgeted(time(), budget.amount, budget.seconds))
        return budget

    async def _hear(self, news: Heard | HeardMany | Billed) -> Any:
        self.store.check()
        status = tell(self.bidder, news)
        await self.store.record(news)
        return status

    def _admit(self, wants_urls: bool) -> None:
        self.store.check()
        if wants_urls and self.public_url is None:
            raise InputError("to return notice URLs, the server must be started with --public-url")

    def _offer(self, auction: Auction, bid_id: int, price: float) -> Offer | None:
        if not bid_id:
            return None
        signed = self.signer.sign(bid_id, price)
        if auction.urls and self.public_url:
            return Offer(signed, price, *openrtb.urls(self.public_url, signed))
        return Offer(signed, price)

    def _withdraw(self, ids: list[int], prices: list[float]) -> None:
        """Release bids that the caller was never given, or their silence would be learned as losses."""
        news = HeardMany(time(), ids, prices, [None] * len(ids), [None] * len(ids))
        tell(self.bidder, news)
        self.store.queue(news)
