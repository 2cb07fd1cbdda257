"""Campaigns' totals, as the routes give them."""

import msgspec
from starlette.exceptions import HTTPException

from crossbandit.auctions.bidder import Bidder
from crossbandit.auctions.live.stats import Stats
from crossbandit.errors import InputError
from crossbandit.service.messages import Account, NewBudget

_TOTALS = ("auctions", "bids", "wins", "pending", "spend", "reserved", "unconfirmed", "overrun", "surplus")


def unknown_campaign(name: str) -> str:
    return f"there is no campaign {name!r:.210}: create it with PUT /campaigns/NAME"


def one(bidder: Bidder, name: str) -> Account:
    try:
        return _account(name, bidder.stats(campaign=name))
    except InputError:
        raise HTTPException(404, unknown_campaign(name)) from None


def every(bidder: Bidder) -> bytes:
    """As JSON, for a forked copy to hand over."""
    return msgspec.json.encode([_account(*pair) for pair in bidder.campaign_stats().items()])


def _account(name: str, stats: Stats) -> Account:
    budget = stats.budget
    given = NewBudget(budget.amount, budget.seconds, budget.repeat, budget.start) if budget else NewBudget(None)
    return Account(name, given, stats.budget_left, stats.multiplier, *(getattr(stats, total) for total in _TOTALS))
