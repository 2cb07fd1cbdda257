"""The JSON that callers send and get. The OpenAPI description is made from these."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from crossbandit.service.events import Segment

MOST_BYTES = 4 * 2**20
MOST_MODEL_BYTES = 2**30
MOST_ROWS = 10_000

Money = Annotated[float, Meta(ge=0)]


# An unknown field is refused because it is usually a misspelt one, and a floor that is ignored loses auctions.
class Auction(Struct, forbid_unknown_fields=True, gc=False):
    """A chance to bid. Money is CPM, unless the server was given another --price-per."""

    value: Annotated[Money, Meta(description="What winning is worth.", examples=[2.4])]
    floor: Annotated[Money | None, Meta(description="The least bid allowed.")] = None
    segment: Annotated[Segment, Meta(description="A name, or up to 8 from coarse to fine: 512 characters.")] = None
    baseline: Annotated[Money | None, Meta(description="The caller's own bid, which some auctions use.")] = None
    urls: Annotated[bool, Meta(description="Whether to return notice URLs.")] = False


class Offer(Struct, omit_defaults=True, gc=False):
    """A bid. The URLs carry OpenRTB macros, for the exchange to fill in."""

    id: str
    price: float
    nurl: str = ""
    burl: str = ""
    lurl: str = ""


class Outcome(Struct, forbid_unknown_fields=True, gc=False):
    """How a bid ended."""

    id: str
    won: Annotated[bool | None, Meta(description="null if the auction said nothing about price.")]
    min_to_win: Money | None = None


class Receipt(Struct, gc=False):
    status: Literal["applied", "duplicate", "corrected", "expired"]


class NewBudget(Struct, forbid_unknown_fields=True):
    """Spend at most `amount` from now on, evenly over `seconds`."""

    amount: Annotated[float, Meta(gt=0)]
    seconds: Annotated[float, Meta(gt=0)]


class Health(Struct):
    status: Literal["ok"]


class Loaded(Struct):
    lessons: Annotated[int, Meta(description="How many outcomes the model has learned.")]


class Refusal(Struct):
    error: str


Auctions = Annotated[list[Auction], Meta(max_length=MOST_ROWS)]
Outcomes = Annotated[list[Outcome], Meta(max_length=MOST_ROWS)]
