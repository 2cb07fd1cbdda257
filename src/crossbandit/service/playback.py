"""Making a bidder repeat the calls in a journal."""

from pathlib import Path

from crossbandit import checkpoint
from crossbandit.auctions.bidder import Bidder
from crossbandit.errors import InputError
from crossbandit.service.events import Adopted, Event, ObservedMany, Priced, PricedMany


def repeat(event: Event, bidder: Bidder, folder: Path) -> None:
    """The ids and prices of bids are facts: they stand across restarts and gaps, and if this version would differ."""
    if isinstance(event, Priced | PricedMany):
        rows = [event] if isinstance(event, Priced) else event.rows()
        if first := next((row for row in rows if row.id), None):
            bidder.resume_ids(first.id, first.campaign)
    match event:
        case Priced():
            event.apply(bidder, event.price)
        case PricedMany():
            event.apply(bidder, event.prices)
        case Adopted():
            bidder.adopt(checkpoint.load_as(Bidder, folder / event.file))
        case _:
            event.apply(bidder)


def refusals(event: Event, bidder: Bidder, folder: Path) -> list[str]:
    """`repeat` as much of an event as the bidder takes, and say why for the rest.

    Where a journal has a gap or has been trimmed, an outcome may be of a bid that is missing.
    """
    try:
        if isinstance(event, ObservedMany):
            return ["an outcome is of a bid that is missing"] * int((event.apply(bidder) < 0).sum())
        repeat(event, bidder, folder)
    except (InputError, OSError) as error:
        return [str(error)]
    return []
