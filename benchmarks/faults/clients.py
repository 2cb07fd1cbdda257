"""The three ways to reach a bidder: single calls, batches, and HTTP. Each takes its time from `now`."""

import asyncio
import copy
import json
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock
from urllib.parse import urlencode

import crossbandit as cb


class Auction(NamedTuple):
    value: float
    site: str
    exchange: str
    campaign: str | None
    auction: str | None


class Notice(NamedTuple):
    kind: str  # "win", "loss" or "bill"
    handle: Any  # what the client knows the bid by
    minimum: float | None
    price: float | None


class Single(ExitStack):
    def __init__(self, scenario, now):
        super().__init__()
        self.now = now
        self.bidder = cb.Bidder(seed=scenario.seed, silence=scenario.silence)

    def set_budget(self, campaign, budget):
        self.bidder.configure(campaign=campaign, budget=budget)

    def restart(self):
        self.bidder = copy.deepcopy(self.bidder)  # which goes through a checkpoint

    def bid(self, auctions):
        """For each auction, None or a pair: a handle on the bid, and its price."""
        bids = (
            self.bidder.bid(
                value, features={"site": site}, exchange=exchange, campaign=campaign, auction=auction, now=self.now
            )
            for value, site, exchange, campaign, auction in auctions
        )
        return [bid and (bid, bid.price) for bid in bids]

    def deliver(self, notices):
        for kind, bid, minimum, price in notices:
            if kind == "bill":
                self.bidder.bill(bid, price, now=self.now)
            else:
                self.bidder.observe(bid, kind == "win", minimum, now=self.now)

    def wait(self, seconds):
        """Let every bid expire, with auctions that are worth nothing."""
        for _ in range(48):
            self.now += seconds / 48
            self.bid([Auction(0.0, "", "x0", None, None)])


class Batch(Single):
    def bid(self, auctions):
        values, sites, exchanges, campaigns, formats = map(list, zip(*auctions, strict=True))
        bids = self.bidder.bid_many(
            values, features={"site": sites}, exchange=exchanges, campaign=campaigns, auction=formats, now=self.now
        )
        pairs = map(cb.Bid, bids.id.tolist(), bids.price.tolist())
        return [(bid, bid.price) if bid.id else None for bid in pairs]

    def deliver(self, notices):
        if outcomes := [notice for notice in notices if notice.kind != "bill"]:
            kinds, bids, minimums, _ = zip(*outcomes, strict=True)
            self.bidder.observe_many(bids, [kind == "win" for kind in kinds], minimums, now=self.now)
        super().deliver([notice for notice in notices if notice.kind == "bill"])


class Http(Single):
    """The service's application, in this process. Even seeds use notice URLs, and odd ones relay to /outcomes."""

    def __init__(self, scenario, now):
        ExitStack.__init__(self)
        self.now, self.relays = now, bool(scenario.seed % 2)
        self.settings = {"seed": scenario.seed, "silence": scenario.silence, "price_per": 1.0}
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.enter_context(mock.patch("crossbandit.service.handlers.time", self._time))
        self.runner, self.life = self.enter_context(asyncio.Runner()), self.enter_context(ExitStack())
        self.restart()

    def _time(self):
        return self.now

    def restart(self):
        """As after a crash: no snapshot is taken, so the journal is played again."""
        from crossbandit.service import app, handlers, openrtb, recovery

        self.life.close()
        store = self.life.enter_context(recovery.opened(self.folder, self.settings, None, 10**9))
        self.app = app.application(handlers.Handlers(store, None, openrtb.Dialects()), None)
        self.bidder = store.bidder

    def set_budget(self, campaign, budget):
        fields = ("amount", "seconds", "repeat", "start")
        body = {name: getattr(budget, name) for name in fields} if budget else {"amount": None}
        self.runner.run(self._call("PUT", f"/campaigns/{campaign}" if campaign else "/budget", body))

    def bid(self, auctions):
        rows = [each._asdict() for each in auctions]
        for row in rows:
            row["features"] = {"site": row.pop("site")}
        offers = self.runner.run(self._call("POST", "/bids", rows))
        return [offer and (offer["id"], offer["price"]) for offer in offers]

    def deliver(self, notices):
        self.runner.run(self._relay(notices) if self.relays else self._visit_urls(notices))

    async def _relay(self, notices):
        rows = [
            {"id": handle, "won": kind != "loss", "min_to_win": minimum, "price": price, "billed": kind == "bill"}
            for kind, handle, minimum, price in notices
        ]
        for first in range(0, len(rows), 10_000):
            receipts = await self._call("POST", "/outcomes", rows[first : first + 10_000])
            assert all("status" in receipt for receipt in receipts), receipts

    async def _visit_urls(self, notices):
        paths = {"win": "/win", "loss": "/loss", "bill": "/billing"}
        queries = (
            (paths[kind], urlencode({"id": handle, "min_to_win": minimum or "", "price": price or ""}))
            for kind, handle, minimum, price in notices
        )
        await asyncio.gather(*(self._call("GET", path, query=query) for path, query in queries))

    async def _call(self, method, path, body=None, query=""):
        sent = []

        async def receive():
            return {"type": "http.request", "body": json.dumps(body).encode()}

        async def send(message):
            sent.append(message)

        scope = {"type": "http", "method": method, "path": path, "query_string": query.encode(), "headers": []}
        await self.app(scope, receive, send)
        assert sent[0]["status"] < 300, sent
        return json.loads(sent[1]["body"] or "null")


CLIENTS = {"single": Single, "batch": Batch, "http": Http}
