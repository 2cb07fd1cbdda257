"""The JSON that callers send and get. The OpenAPI description is made from these."""

from datetime import datetime
from types import NoneType
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from crossbandit.auctions.features.keys import MOST_FEATURES
from crossbandit.auctions.live.notices import MOST_IMPRESSIONS, STATUSES
from crossbandit.service.events import Features, Segment

REFERENCE = "#/components/schemas/{name}"
MOST_BYTES = 4 * 2**20
MOST_MODEL_BYTES = 2**30
MOST_ROWS = 10_000
_LONGEST_CAUSE = 1000  # characters, since a cause may quote the request

Money = Annotated[float, Meta(ge=0)]
Positive = Annotated[float, Meta(gt=0)]
_Multiplier = Annotated[float, Meta(gt=0, le=MOST_IMPRESSIONS)]
_Impressions = Annotated[float, Meta(ge=0, le=MOST_IMPRESSIONS)]
_AuctionId = Annotated[str, Meta(max_length=256)]
_Time = float | Annotated[datetime, Meta(tz=True)]
# The bidder checks the values, because its refusal names the feature.
_FEATURES = Meta(
    description=f"Up to {MOST_FEATURES} facts about the request. Each is text, a number, true, false or null.",
    examples=[{"domain": "news.example", "hour": 14, "viewability": 0.62}],
    extra_json_schema={"additionalProperties": {"type": ["string", "number", "boolean", "null"]}},
)


# An unknown field is refused because it is usually a misspelt one, and a floor that is ignored loses auctions.
class Auction(Struct, forbid_unknown_fields=True, gc=False):
    """A bid request. Money is CPM, unless the server was given another --price-per."""

    value: Annotated[Money, Meta(description="What winning is worth. In procurement, the cost.", examples=[2.4])]
    floor: Annotated[Money | None, Meta(description="The least bid allowed.")] = None
    ceiling: Annotated[Money | None, Meta(description="In procurement, the highest bid allowed.")] = None
    features: Annotated[Features, _FEATURES] = None
    segment: Annotated[Segment, Meta(description="A name, or up to 8 from coarse to fine: 512 characters.")] = None
    exchange: Annotated[str | None, Meta(description="Who runs the auction and sends its notices.")] = None
    campaign: Annotated[str | None, Meta(description="Whose budget pays. It must have been created.")] = None
    auction: Annotated[
        Literal["first-price", "second-price", "fixed-price", "procurement"] | None,
        Meta(description="By default the server's. OpenRTB's at=1, 2 and 3 are the first three."),
    ] = None
    auction_id: Annotated[_AuctionId | None, Meta(description="The caller's own id, which export gives back.")] = None
    baseline: Annotated[Money | None, Meta(description="The caller's own bid, which the holdout uses.")] = None
    multiplier: Annotated[_Multiplier | None, Meta(description="Out of home, imp.qty.multiplier.")] = None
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
    min_to_win: Annotated[Money | None, Meta(description="For a second-price win, the clearing price.")] = None
    price: Annotated[Money | None, Meta(description="What this win cost, if that is not the bid.")] = None
    multiplier: Annotated[_Impressions | None, Meta(description="Out of home, the impressions charged for.")] = None
    billed: Annotated[bool, Meta(description="Whether this is a billing notice.")] = False


class Receipt(Struct, gc=False):
    status: Annotated[str, Meta(extra_json_schema={"enum": list(STATUSES)})]


class NewBudget(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """Spend at most `amount` over `seconds`, where the auctions are. An amount of null is no limit."""

    amount: Positive | None
    seconds: Positive | None = None
    repeat: Annotated[bool, Meta(description="Whether the budget renews every `seconds`.")] = False
    start: Annotated[_Time | None, Meta(description="When a period begins: Unix seconds, or RFC 3339.")] = None


class Account(Struct):
    """The totals of one campaign."""

    campaign: str
    budget: NewBudget
    budget_left: float | None
    pacing_multiplier: Annotated[float, Meta(description="The fraction of each value that is bid on.")]
    auctions: int
    bids: int
    wins: int
    pending: int
    spend: float
    reserved: float
    unconfirmed: float
    overrun: float
    surplus: float


class Health(Struct):
    status: Literal["ok"]


class Loaded(Struct):
    lessons: Annotated[int, Meta(description="How many outcomes the model has learned.")]


class Refusal(Struct):
    """Why a request, or one row of a batch, was not taken."""

    error: str


def refusal_of(cause: object) -> Refusal:
    return Refusal(str(cause)[:_LONGEST_CAUSE])


def _one_of(*kinds: type) -> dict[str, Any]:
    schemas = (
        {"type": "null"} if kind is NoneType else {"$ref": REFERENCE.format(name=kind.__name__)} for kind in kinds
    )
    return {"anyOf": list(schemas)}


Auctions = Annotated[list[Auction], Meta(max_length=MOST_ROWS)]
Outcomes = Annotated[list[Outcome], Meta(max_length=MOST_ROWS)]
# A bad row gets a refusal in its place. msgspec has no union of untagged structs, so the schemas are given.
Offers = Annotated[list[Any], Meta(extra_json_schema={"items": _one_of(Offer, Refusal, NoneType)})]
Receipts = Annotated[list[Any], Meta(extra_json_schema={"items": _one_of(Receipt, Refusal)})]
