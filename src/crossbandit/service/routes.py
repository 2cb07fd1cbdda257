"""The routes: one table, from which both the application and its OpenAPI description are made."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Raw

from crossbandit.auctions.bidder import Bidder
from crossbandit.service import campaigns, monitoring, openrtb
from crossbandit.service.handlers import Handlers
from crossbandit.service.messages import (
    Account,
    Auction,
    Auctions,
    Health,
    Loaded,
    NewBudget,
    Offer,
    Offers,
    Outcome,
    Outcomes,
    Receipt,
    Receipts,
)
from crossbandit.service.openapi import BYTES, Operation, describe

_PROMETHEUS = "text/plain; version=0.0.4"


def operations(handlers: Handlers) -> list[Operation]:
    store, bidder = handlers.store, handlers.bidder

    async def health() -> Health:
        store.check()
        return Health("ok")

    async def load(content: bytes) -> Loaded:
        await store.adopt(content)
        return Loaded(bidder.lessons)

    async def account(campaign: str) -> Account:
        return campaigns.one(bidder, campaign)

    async def accounts() -> Raw:
        return Raw(await store.view("campaigns", lambda: partial(campaigns.every, bidder)))

    async def description() -> dict[str, Any]:
        return describe(table)

    page = partial(store.view, "page", lambda: monitoring.page(handlers))
    metrics = partial(store.view, "metrics", lambda: monitoring.metrics(handlers))
    model = partial(store.view, "model", lambda: partial(_model_file, bidder))
    budget, campaign = handlers.begin_budget, "/campaigns/{campaign}"
    table = [
        Operation("POST", "/bid", "Price one auction", handlers.bid, Auction, Offer | None),
        Operation("POST", "/outcome", "Report how a bid ended", handlers.outcome, Outcome, Receipt),
        *(
            Operation(method, f"/{kind}", f"An OpenRTB {kind} notice", partial(handlers.notice, kind), macros=macros)
            for kind, macros in openrtb.MACROS.items()
            for method in ("GET", "POST")
        ),
        Operation("POST", "/bids", "Price many auctions", handlers.bid_many, Auctions, Offers),
        Operation("POST", "/outcomes", "Report many outcomes", handlers.outcome_many, Outcomes, Receipts),
        Operation("GET", "/health", "Whether the server is taking work", health, None, Health, public=True),
        Operation("GET", "/metrics", "Prometheus metrics", metrics, None, _PROMETHEUS, slow=True),
        Operation("GET", "/", "The status page", page, None, "text/html", slow=True),
        Operation("GET", "/model", "What has been learned", model, None, BYTES, slow=True),
        Operation("PUT", "/model", "Replace what has been learned", load, BYTES, Loaded),
        Operation("PUT", "/budget", "Begin a new budget for all bids", budget, NewBudget, NewBudget),
        Operation("GET", "/campaigns", "Every campaign's totals", accounts, None, list[Account], slow=True),
        Operation("GET", campaign, "One campaign's totals", account, None, Account),
        Operation("PUT", campaign, "Create a campaign, or begin its new budget", budget, NewBudget, NewBudget),
        Operation("GET", "/openapi.json", "This description", description, None, dict[str, Any]),
    ]
    return table


def _model_file(bidder: Bidder) -> bytes:
    """A checkpoint with the model, and none of the bids or money."""
    model = bidder.with_model(bidder)
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model.npz"))
        return Path(folder, "model.npz").read_bytes()
