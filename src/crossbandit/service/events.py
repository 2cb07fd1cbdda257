"""What the journal holds: each call that changed the bidder, with its time and the prices that it gave.

A live request and a recovery make a call through the same `apply`, so they cannot differ. Events are stored by
position, so a field may only ever be added at the end, with a default.
"""

import math
from collections.abc import Iterator
from itertools import repeat
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from crossbandit.auctions import arguments
from crossbandit.auctions.arguments import RESULTS
from crossbandit.auctions.arrays import Floats, Whole
from crossbandit.auctions.bidder import Bidder
from crossbandit.auctions.bids import Bid, Bids
from crossbandit.auctions.features.requests import plain
from crossbandit.auctions.live.calls import NO_FLOATS, UNTRUSTED
from crossbandit.auctions.live.campaigns.budget import Budget
from crossbandit.auctions.live.costs import BILLED
from crossbandit.auctions.live.notices import STATUSES
from crossbandit.errors import InputError

Segment = str | tuple[str, ...] | None
Features = dict[str, Any] | None


class Priced(Struct, tag=0, array_like=True, omit_defaults=True, gc=False):
    """An auction. Where there was no bid, the id and the price are 0."""

    now: float
    value: float
    floor: float
    segment: Segment
    baseline: float | None
    id: int
    price: float
    features: Features = None
    exchange: str | None = None
    campaign: str | None = None
    auction: str | None = None
    ceiling: float | None = None
    auction_id: str | None = None
    held_out: bool | None = None  # whether the baseline was bid, if there was one
    multiplier: float | None = None

    def apply(self, bidder: Bidder, sent: float | None = None) -> Bid | None:
        return bidder.bid(
            self.value,
            self.floor,
            self.segment,
            self.baseline,
            self.now,
            sent,
            self.features,
            self.exchange,
            self.campaign,
            self.auction,
            self.ceiling,
            self.multiplier,
        )


class PricedMany(Struct, tag=1, array_like=True, omit_defaults=True, gc=False):
    """The same in columns. One that no row filled is None."""

    now: float
    values: list[float]
    floors: list[float]
    segments: list[Segment] | None
    baselines: list[float | None] | None
    ids: list[int]
    prices: list[float]
    features: list[Features] | None = None
    exchanges: list[str | None] | None = None
    campaigns: list[str | None] | None = None
    auctions: list[str | None] | None = None
    ceilings: list[float | None] | None = None
    auction_ids: list[str | None] | None = None
    held_out: list[bool] | None = None
    multipliers: list[float | None] | None = None

    def apply(self, bidder: Bidder, sent: list[float] | None = None) -> Bids:
        return bidder.bid_many(
            self.values,
            self.floors,
            self.segments,
            features=self.features,
            baselines=_numbers(self.baselines),
            sent=sent,
            now=self.now,
            exchange=self.exchanges,
            campaign=self.campaigns,
            auction=self.auctions,
            ceilings=_numbers(self.ceilings),
            multipliers=_numbers(self.multipliers),
        )

    def rows(self) -> Iterator[Priced]:
        _, values, *others = msgspec.structs.astuple(self)
        return map(Priced, repeat(self.now), values, *(column or repeat(None) for column in others))


class Observed(Struct, tag=2, array_like=True, omit_defaults=True, gc=False):
    """A notice of the bid with this id and price."""

    now: float
    id: int
    price: float
    won: bool | None
    minimum: float | None
    paid: float | None = None
    multiplier: float | None = None
    is_bill: bool = False
    is_trusted: bool = False  # whether it is known to have come with the token, which older journals do not say

    def apply(self, bidder: Bidder) -> str:
        kind = (BILLED if self.is_bill else RESULTS[self.won]) + UNTRUSTED * (not self.is_trusted)
        minimum, paid, multiplier = map(_number, (self.minimum, self.paid, self.multiplier))
        status = bidder.notify((self.id, self.price), kind, minimum, paid, multiplier, self.now)
        if status < 0:
            raise self.refusal(bidder, status)
        return STATUSES[status]

    def refusal(self, bidder: Bidder, status: int) -> InputError:
        return arguments.refusal(bidder.engine, status, self.id, self.won, self.minimum, self.paid)


class ObservedMany(Struct, tag=3, array_like=True, omit_defaults=True, gc=False):
    """The same in columns. One that no row filled is None."""

    now: float
    ids: list[int]
    prices: list[float]
    won: list[bool | None]
    minimums: list[float | None] | None
    paid: list[float | None] | None = None
    multipliers: list[float | None] | None = None
    are_bills: list[bool] | None = None
    is_trusted: bool = False

    def apply(self, bidder: Bidder) -> Whole:
        """The status of each row, which is under 0 if that row was refused."""
        bids = Bids(np.array(self.ids, np.int64), np.array(self.prices))
        kinds = arguments.results(np.array(self.won, float), len(bids))
        if self.are_bills:
            kinds[np.array(self.are_bills)] = BILLED
        kinds += UNTRUSTED * (not self.is_trusted)
        minimums, paid, multipliers = (
            np.array(column, float) if column else NO_FLOATS for column in (self.minimums, self.paid, self.multipliers)
        )
        return bidder.notify_many(bids, kinds, minimums, paid, multipliers, self.now)


class Billed(Struct, tag=4, array_like=True, omit_defaults=True, gc=False):
    """A billing notice, in journals from before `Observed` could be one."""

    now: float
    id: int
    charge: float | None  # None if the notice had no price
    multiplier: float = 1.0
    price: float | None = None  # of the bid

    def apply(self, bidder: Bidder) -> str:
        bid = self.id if self.price is None else Bid(self.id, self.price)
        return bidder.bill(bid, self.charge, self.multiplier, self.now)


def _numbers(column: list[float | None] | None) -> Floats | None:
    return np.array(column, float) if column else None


def _number(amount: float | None) -> float:
    return math.nan if amount is None else amount


class Adopted(Struct, tag=5, array_like=True, gc=False):
    """A model was loaded from this file in the state folder."""

    now: float
    file: str


class Budgeted(Struct, tag=6, array_like=True, omit_defaults=True, gc=False):
    """A new budget began, for a campaign or for the whole bidder. An amount of None is no limit."""

    now: float
    amount: float | None
    seconds: float | None
    repeat: bool = False
    start: float | None = None
    campaign: str | None = None

    def budget(self) -> Budget | None:
        if self.amount is None:
            return None
        return Budget(self.amount, seconds=self.seconds, repeat=self.repeat, start=self.start)

    def apply(self, bidder: Bidder) -> None:
        bidder.configure(campaign=self.campaign, budget=self.budget())


class Started(Struct, tag=7, array_like=True, gc=False):
    """A server started, and changed these settings of the bidder."""

    now: float
    changes: dict[str, Any]

    def apply(self, bidder: Bidder) -> None:
        bidder.configure(**self.changes)


Event = Priced | PricedMany | Observed | ObservedMany | Billed | Adopted | Budgeted | Started
decode = msgspec.msgpack.Decoder(list[Event]).decode
_encode = msgspec.msgpack.Encoder().encode


def encode(events: list[Event]) -> bytes:
    try:
        return _encode(events)
    except OverflowError:  # JSON holds longer integers than MessagePack does, and the bidder read them as text
        for event in events:
            if isinstance(event, Priced):
                event.features = plain(None, event.features)[1]
            elif isinstance(event, PricedMany) and event.features:
                event.features = [plain(None, features)[1] for features in event.features]
        return _encode(events)


def bids_in(event: object) -> list[Priced]:
    """The auctions of an event in which a bid was made."""
    rows = event.rows() if isinstance(event, PricedMany) else [event] if isinstance(event, Priced) else []
    return [row for row in rows if row.id]
