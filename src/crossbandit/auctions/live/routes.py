"""Exchanges, campaigns and auction formats by name. A request's three numbers travel as one, which is their sum."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from crossbandit import _jit
from crossbandit.auctions import formats
from crossbandit.auctions.arrays import Whole
from crossbandit.errors import InputError

MOST_EXCHANGES = 1000
_LONGEST_NAME = 200
CEILING = 1 << 12  # added to the sum when a request's limit is a ceiling
_AUCTION_SHIFT, _CAMPAIGN_SHIFT = 10, 13


class Route(NamedTuple):
    """Where a bid goes and who pays for it. 0 is no exchange, and no campaign."""

    exchange: int
    campaign: int
    auction: int


@_jit.inline
def route_of(code: int) -> Route:
    return Route(code % 2**_AUCTION_SHIFT, code >> _CAMPAIGN_SHIFT, code % CEILING >> _AUCTION_SHIFT)


def checked_name(kind: str, name: Any) -> str:
    if not (isinstance(name, str) and 0 < len(name) <= _LONGEST_NAME and name.isprintable()):
        raise InputError(f"the name of {kind} is text of 1 to {_LONGEST_NAME} printable characters, not {name!r:.80}")
    return str(name)


class Routes:
    """Each dict gives a name's part of the sum, in order of arrival."""

    def __init__(self, auction: str, only_first_price: bool) -> None:
        self.exchanges: dict[str | None, int] = {None: 0, "": 0}
        self.campaigns: dict[str | None, int] = {None: 0}
        # Buyers' formats share one landscape, so a request may have either.
        names = [auction] if auction == "procurement" or only_first_price else ["first-price", "second-price"]
        self.auctions: dict[str | None, int] = {name: formats.NAMES.index(name) << _AUCTION_SHIFT for name in names}
        if auction != "procurement":
            self.auctions[formats.DEAL] = formats.FIXED_PRICE << _AUCTION_SHIFT
        self.usual = self.auctions[None] = self.auctions[auction]

    def adding_campaign(self, name: str) -> Callable[[], None]:
        return partial(self.campaigns.__setitem__, name, len(self.campaigns) << _CAMPAIGN_SHIFT)

    def campaign_number(self, name: Any) -> int:
        return self.campaign(name) >> _CAMPAIGN_SHIFT

    def campaign(self, name: Any) -> int:
        if not isinstance(name, str | None) or name not in self.campaigns:
            raise InputError(f"unknown campaign {name!r:.80}: first call configure(campaign=..., budget=...)")
        return self.campaigns[name]

    def auction(self, name: Any) -> int:
        if not isinstance(name, str | None) or name not in self.auctions:
            allowed = " or ".join(filter(None, self.auctions))
            raise InputError(f"for this bidder, auction must be {allowed}, not {name!r:.80}")
        return self.auctions[name]

    def new_exchanges(self, names: Iterable[Any]) -> list[str]:
        """Those of these distinct names that are not known yet, if they can all be added."""
        unknown = (name for name in names if not isinstance(name, str | None) or name not in self.exchanges)
        new = [checked_name("an exchange", name) for name in unknown]
        if len(self.exchanges) - 2 + len(new) > MOST_EXCHANGES:
            raise InputError(f"a bidder has at most {MOST_EXCHANGES:,} exchanges, so it cannot add {new[-1]!r}")
        return new


def names_by_row(kind: str, names: Any, rows: int) -> tuple[list[Any], Whole]:
    """The distinct names in one for all rows or a column of them, and each row's place among those."""
    if isinstance(names, str | bytes) or not np.iterable(names):
        return [names], np.zeros(rows, np.int64)
    convert = getattr(names, "to_pylist", None) or getattr(names, "tolist", None)
    cells = list(convert() if convert else names)
    if len(cells) != rows:
        raise InputError(f"{kind} must be given once for all {rows:,} requests, or once for each")
    try:
        places = {name: place for place, name in enumerate(dict.fromkeys(cells))}
    except TypeError:
        raise InputError(f"each {kind} must be a name or None") from None
    return list(places), np.fromiter(map(places.__getitem__, cells), np.int64, rows)
