"""`crossbandit serve`: a bidder behind HTTP."""

import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from crossbandit.errors import InputError, needs_extra


def serve(
    state: Annotated[Path, Option(help="The folder for the journal and snapshots. It is made if it is missing.")],
    host: Annotated[str, Option(help="The address to listen on. Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    public_url: Annotated[str | None, Option(help="Where exchanges reach this server, for notice URLs.")] = None,
    token_file: Annotated[Path | None, Option(help="A file with the token.  [default: $CROSSBANDIT_TOKEN]")] = None,
    model: Annotated[Path | None, Option(help="A saved bidder for a new state folder to start from.")] = None,
    tick: Annotated[float | None, Option(help="The step between bids.  [default: the model's, or 0.01]")] = None,
    auction: Annotated[
        str | None, Option(help="first-price, second-price or procurement.  [default: the model's, or first-price]")
    ] = None,
    max_bid: Annotated[float | None, Option(help="No bid is higher than this.")] = None,
    strategy: Annotated[str | None, Option(help="As for replay.  [default: the model's, or auto]")] = None,
    price_per: Annotated[
        float | None, Option(help="A win costs its price over this.  [default: 1000, for CPM; 1 in procurement]")
    ] = None,
    budget: Annotated[float | None, Option(help="The most to spend, paced over --budget-seconds.")] = None,
    budget_seconds: Annotated[float | None, Option(help="How long the budget is to last.")] = None,
    budget_repeat: Annotated[bool, Option("--budget-repeat", help="Renew it every --budget-seconds.")] = False,
    budget_start: Annotated[
        str | None, Option(metavar="TIME", help="When a period begins, such as 2027-01-01T00:00-05:00.")
    ] = None,
    holdout: Annotated[float | None, Option(help="The fraction of baselines that are bid.  [default: 0.1]")] = None,
    expire_after: Annotated[float | None, Option(help="Seconds to wait for an outcome.  [default: 1800]")] = None,
    silence: Annotated[str | None, Option(help="loss or unknown: what no outcome means.  [default: loss]")] = None,
    billing: Annotated[
        str | None, Option(help="learned, or optional if a win counts as spend even with no bill.  [default: learned]")
    ] = None,
    max_pending: Annotated[
        int | None, Option(help="The latest bids to hold.  [default: 1000000, and more if wins come later]")
    ] = None,
    max_segments: Annotated[int | None, Option(help="The most segments to tell apart.  [default: 250000]")] = None,
    seed: Annotated[int | None, Option(help="The seed of exploration.  [default: 0]")] = None,
    journal_mb: Annotated[int, Option(min=1, help="Megabytes of the latest events to keep for export.")] = 1000,
    min_to_win_macro: Annotated[
        list[str] | None,
        Option(
            metavar="[EXCHANGE[:URL]=]NAME",
            help="For nurl, lurl or both. Repeatable.  [default: AUCTION_MIN_TO_WIN]",
        ),
    ] = None,
    max_multiplier: Annotated[
        float, Option(help="The most impressions in a bill whose request gave no multiplier.")
    ] = 1.0,
    salvage: Annotated[bool, Option("--salvage", help="If the folder is damaged, go on from what is left.")] = False,
) -> None:
    """Answer bid requests over HTTP, and learn from outcomes and OpenRTB notices."""
    if not hasattr(os, "fork"):
        raise InputError("the server needs Linux or macOS")
    if (budget is None) != (budget_seconds is None):
        raise InputError("give --budget and --budget-seconds together")
    if budget is None and (budget_repeat or budget_start):
        raise InputError("--budget-repeat and --budget-start need --budget")
    with needs_extra("service"):
        import uvloop  # noqa: F401 (Uvicorn would only miss it once it had started)

        from crossbandit.service import server
        from crossbandit.service.openrtb import Dialects
    from crossbandit.auctions.live.campaigns.budget import Budget

    settings: dict[str, Any] = {"tick": tick, "strategy": strategy, "price_per": price_per, "holdout": holdout}
    settings |= {"expire_after": expire_after, "silence": silence, "billing": billing, "seed": seed}
    settings |= {"max_pending": max_pending, "max_segments": max_segments, "auction": auction, "max_bid": max_bid}
    if budget is not None:
        settings["budget"] = Budget(budget, seconds=budget_seconds, repeat=budget_repeat, start=_seconds(budget_start))
    token = token_file.read_text("utf-8-sig", "replace") if token_file else os.environ.get("CROSSBANDIT_TOKEN")
    server.serve(
        state,
        host=host,
        port=port,
        public_url=public_url,
        token=None if token is None else os.fsencode(token.strip()),
        model=model,
        keep=journal_mb * 10**6,
        salvage=salvage,
        dialects=Dialects(min_to_win_macro or [], max_multiplier),
        settings={name: value for name, value in settings.items() if value is not None},
    )


def _seconds(time: str | None) -> float | None:
    """A time with no zone is the machine's own."""
    if time is None:
        return None
    for read in (lambda text: datetime.fromisoformat(text).timestamp(), float):
        with suppress(ValueError):
            return float(read(time))
    raise InputError(f"--budget-start is a time such as 2027-01-01T00:00-05:00, or Unix seconds, not {time!r}")
