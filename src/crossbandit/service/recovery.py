"""The bidder that a server starts with: a new one, or the last snapshot with the journal played over it."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from crossbandit import checkpoint
from crossbandit.auctions.bidder import Bidder
from crossbandit.auctions.bids import Bid, Bids
from crossbandit.errors import InputError
from crossbandit.service.events import Adopted, Billed, Event, Heard, HeardMany, Offered, OfferedMany
from crossbandit.service.journal import Journal

_CPM = 1000.0
_OF_A_RUN = ("price_per", "expire_after", "silence", "holdout", "max_pending")  # a model's own do not carry over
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
        _replay(bidder, event, folder)
    bidder.id_base = fresh
    _change(bidder, settings, folder)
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


def _change(bidder: Bidder, settings: dict[str, Any], folder: Path) -> None:
    saved = bidder.settings | {"tick": bidder.tick, "budget": bidder.budget}
    for name in (name for name in settings if settings[name] != saved[name]):
        raise InputError(
            f"{folder} was started with --{name.replace('_', '-')} {saved[name]}, which cannot change: "
            "leave the option out, or use a new state folder"
        )


def _replay(bidder: Bidder, event: Event, folder: Path) -> None:
    match event:
        case Offered():
            bid = bidder.bid(event.value, event.floor, event.segment, baseline=event.baseline, now=event.now)
            _check((bid or (0, 0.0)) == (event.id, event.price), folder)
        case OfferedMany():
            baselines = np.array(event.baselines, float)
            bids = bidder.bid_many(event.values, event.floors, event.segments, baselines=baselines, now=event.now)
            _check(bids.id.tolist() == event.ids and np.nan_to_num(bids.price).tolist() == event.prices, folder)
        case Adopted():
            bidder.adopt(checkpoint.load_as(Bidder, folder / event.file))
        case _:
            tell(bidder, event)


def _check(same: bool, folder: Path) -> None:
    if not same:
        raise InputError(
            f"the journal in {folder} does not replay to the bids that were sent: "
            "start and stop the version of crossbandit that wrote it, then start this one"
        )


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
