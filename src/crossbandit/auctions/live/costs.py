"""What a win costs, when its notices say different things.

Each notice makes a claim about the price and one about the impressions. The claim from the strongest source stands,
and among equal sources the highest does, so their order does not matter. Only the caller can correct itself.
"""

import math
from typing import NamedTuple

import numpy as np

from crossbandit import _jit
from crossbandit.auctions.live.pending import VOID

BILLED = VOID + 1  # a kind of notice, beside LOST, WON and VOID

# The sources, from the weakest. Anyone who has seen a notice's URL can send it. The caller has the token.
NO_SOURCE = 0
_URL_MINIMUM = 1  # which is a second-price win's price
_URL_WIN = 2
_URL_BILL = 3  # and a notice of the caller's with no amount, which claims the bid's, so that a URL can only raise it
_CALLERS_MINIMUM = 4
_CALLERS_WIN = 5
_CALLERS_BILL = 6


class Notice(NamedTuple):
    """Amounts are in money, and NaN if the notice has none."""

    kind: int
    minimum: float
    price: float  # what the win cost
    multiplier: float  # the impressions that it is for
    is_trusted: bool  # whether it is the caller's


class Claim(NamedTuple):
    amount: float
    source: int


@_jit.inline
def recorded(amount: float, source: int) -> Claim:
    """A claim from the narrow fields of a record."""
    return Claim(np.float64(amount), int(np.int64(source)))


@_jit.inline
def _source(notice: Notice, is_plain: bool) -> int:
    if not notice.is_trusted:
        return _URL_BILL if notice.kind == BILLED else NO_SOURCE if is_plain else _URL_WIN
    if is_plain:
        return _URL_BILL
    return _CALLERS_BILL if notice.kind == BILLED else _CALLERS_WIN


@_jit.inline
def price_claimed(notice: Notice, bid: float, floor: float, is_second_price: bool) -> Claim:
    if not math.isnan(notice.price):
        return Claim(notice.price, _source(notice, False))
    if not is_second_price:
        return Claim(bid, _source(notice, True))
    if math.isnan(notice.minimum) or math.isnan(bid):  # with no bid to cap it, a minimum could be in any unit
        return Claim(bid, NO_SOURCE)
    price = bid if notice.minimum > bid else max(notice.minimum, floor)
    return Claim(price, _CALLERS_MINIMUM if notice.is_trusted else _URL_MINIMUM)


@_jit.inline
def impressions_claimed(notice: Notice, announced: float) -> Claim:
    if not math.isnan(notice.multiplier):
        return Claim(notice.multiplier, _source(notice, False))
    is_whole_bill = notice.kind == BILLED and not math.isnan(notice.price)
    return Claim(announced, _source(notice, not is_whole_bill))


@_jit.inline
def prevails(claim: Claim, standing: Claim) -> bool:
    if claim.source != standing.source:
        return claim.source > standing.source
    return claim.source >= _CALLERS_WIN or claim.amount > standing.amount
