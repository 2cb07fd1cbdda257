"""The bidder that a server starts with: a new one, or the last snapshot with the journal played over it."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from crossbandit import checkpoint
from crossbandit.auctions.bidder import Bidder
from crossbandit.auctions.bids import Bid, Bids
from crossbandit.auctions.live.pacing import Budget
from crossbandit.errors import InputError
from crossbandit.service.events import Adopted, Billed, Budgeted, Event, Heard, HeardMany, Offered, OfferedMany
from crossbandit.service.journal import Journal, Snapshot

_CPM = 1000.0
_OF_A_RUN = ("price_per", "expire_after", "silence", "holdout", "max_pending")  # a model's own do not carry over
_CHANGEABLE = {"budget", "holdout", "expire_after", "silence"}
_log = logging.getLogger(__name__)


def starting_bidder(journal: Journal, settings: dict[str, Any], model: Path | None) -> Bidder:
    """`settings` are those of `Bidder` that the user gave."""
    if journal.snapshot is None:
        return _new(settings, model)
    folder = journal.path.parent
    bidder = checkpoint.load_as(Bidder, folder / journal.snapshot.file)
    # Ids start afresh afterwards: a power cut may have lost the record of some that were given out.
    fresh, bidder.id_base = bidder.id_base, journal.snapshot.id_base
    for event in journal.events(journal.snapshot.position):
        if not _replay(bidder, event, folder):
            raise InputError(f"the journal in {folder} is damaged: it does not follow on from its snapshot")
    bidder.id_base = fresh
    _change(bidder, settings, journal.snapshot, folder)
    if model:
        _log.info("Carrying on from %s; --model is used only for a new state folder.", folder)
    return bidder


def _new(settings: dict[str, Any], path: Path | None) -> Bidder:
    settings = {"price_per": _CPM} | settings
    if path is None:
        return Bidder(**settings)
    model = checkpoint.load_as(Bidder, path)
    inherited = {name: value for name, value in model.settings.items() if name not in _OF_A_RUN}
    bidder = Bidder(settings.pop("tick", model.tick), **inherited | settings)
    bidder.adopt(model)
    return bidder


def _change(bidder: Bidder, settings: dict[str, Any], last: Snapshot, folder: Path) -> None:
    # The same command must be safe to run again after a crash, even if the budget has since been replaced over HTTP.
    saved = bidder.settings | {"tick": bidder.tick, "budget": last.budget_option}
    changes = {name: value for name, value in settings.items() if value != saved[name]}
    for name in changes.keys() - _CHANGEABLE:
        raise InputError(
            f"{folder} was started with --{name.replace('_', '-')} {saved[name]}, which cannot change: "
            "leave the option out, or use a new state folder"
        )
    bidder.configure(**changes)


def _replay(bidder: Bidder, event: Event, folder: Path) -> bool:
    """Whether bids got the ids that they had. Their prices are facts, which stand even if this version would differ."""
    match event:
        case Offered(now, value, floor, segment, baseline, bid_id, price):
            bid = bidder.bid(value, floor, segment, baseline=baseline, sent=price, now=now)
            return (bid or (0, 0.0)) == (bid_id, price)
        case OfferedMany(now, values, floors, segments, baselines, ids, prices):
            bids = bidder.bid_many(values, floors, segments, baselines=np.array(baselines, float), sent=prices, now=now)
            return bool(bids.id.tolist() == ids)
        case Adopted():
            bidder.adopt(checkpoint.load_as(Bidder, folder / event.file))
        case Budgeted():
            bidder.configure(budget=Budget(event.amount, seconds=event.seconds))
        case _:
            tell(bidder, event)
    return True


def tell(bidder: Bidder, news: Heard | HeardMany | Billed) -> Any:
    """Give a bidder news of its bids, live or from the journal. Returns the status, or an array of them."""
    match news:
        case Heard():
            return bidder.observe(Bid(news.id, news.price), news.won, news.minimum, now=news.now)
        case HeardMany():
            bids = Bids(np.array(news.ids, np.int64), np.array(news.prices))
            return bidder.observe_many(bids, np.array(news.won, float), np.array(news.minimums, float), now=news.now)
        case Billed():
            return bidder.bill(news.id, news.charge, now=news.now)
