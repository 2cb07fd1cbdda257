"""The routes: one table, from which both the application and its OpenAPI description are made."""

import tempfile
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

from crossbandit.auctions.bidder import Bidder
from crossbandit.service import messages, monitoring, openrtb
from crossbandit.service.desk import Desk
from crossbandit.service.messages import Health, Loaded, NewBudget, Offer, Receipt
from crossbandit.service.openapi import BYTES, Operation, describe


def operations(desk: Desk) -> list[Operation]:
    store = desk.store

    async def health() -> Health:
        store.check()
        return Health("ok")

    async def metrics() -> bytes:
        return monitoring.metrics(desk)

    async def load(content: bytes) -> Loaded:
        await store.adopt(content)
        return Loaded(store.bidder.lessons)

    async def description() -> dict[str, Any]:
        return describe(table)

    page: Callable[[], Awaitable[bytes]] = partial(store.view, lambda _: monitoring.page(desk))
    table = [
        Operation("POST", "/bid", "Price one auction", desk.bid, messages.Auction, Offer | None),
        Operation("POST", "/outcome", "Report how a bid ended", desk.outcome, messages.Outcome, Receipt),
        *(
            Operation(method, f"/{kind}", f"An OpenRTB {kind} notice", partial(desk.notice, kind), macros=macros)
            for kind, macros in openrtb.MACROS.items()
            for method in ("GET", "POST")
        ),
        Operation("POST", "/bids", "Price many auctions", desk.bid_many, messages.Auctions, list[Offer | None]),
        Operation("POST", "/outcomes", "Report many: all or none", desk.outcome_many, messages.Outcomes, list[Receipt]),
        Operation("GET", "/health", "Whether the server is taking work", health, None, Health, public=True),
        Operation("GET", "/metrics", "Prometheus metrics", metrics, None, "text/plain; version=0.0.4"),
        Operation("GET", "/", "The status page", page, None, "text/html"),
        Operation("GET", "/model", "What has been learned", partial(store.view, _model_file), None, BYTES),
        Operation("PUT", "/model", "Replace what has been learned", load, BYTES, Loaded),
        Operation("PUT", "/budget", "Begin a new budget", desk.begin_budget, NewBudget, NewBudget),
        Operation("GET", "/openapi.json", "This description", description, None, dict[str, Any]),
    ]
    return table


def _model_file(bidder: Bidder) -> bytes:
    """A checkpoint with the model, and none of the bids or money."""
    model = bidder.with_model(bidder)
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model.npz"))
        return Path(folder, "model.npz").read_bytes()
