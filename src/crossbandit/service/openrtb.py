"""Win, billing and loss notices, as section 4.4 of OpenRTB 2.6 defines their macros."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

Kind = Literal["win", "billing", "loss"]
# In the order nurl, burl, lurl. A win's price is not booked, but it is where a test render says AUDIT.
MACROS: dict[Kind, dict[str, str]] = {
    "win": {"price": "${AUCTION_PRICE}", "min_to_win": "${AUCTION_MIN_TO_WIN}"},
    "billing": {"price": "${AUCTION_PRICE}"},
    "loss": {"reason": "${AUCTION_LOSS}", "min_to_win": "${AUCTION_MIN_TO_WIN}"},
}
# Won; under the auction's floor; under the deal's floor; outbid. No other reason says anything about price.
_WON_BY_REASON = {0.0: True, 100.0: False, 101.0: False, 102.0: False}
_QUERIES = {kind: "".join(f"&{name}={macro}" for name, macro in macros.items()) for kind, macros in MACROS.items()}
_NUMBER = re.compile(r"(\d{1,30}(\.\d{0,40})?|\.\d{1,40})([eE][-+]?\d{1,2})?", re.ASCII)


class Notice(NamedTuple):
    won: bool | None
    minimum: float | None
    charge: float | None
    garbled: bool  # a field was filled in, but not with a number


def urls(base: str, signed_id: str) -> list[str]:
    """
    >>> urls("https://bids.example", "1f")[1]
    'https://bids.example/billing?id=1f&price=${AUCTION_PRICE}'
    """
    return [f"{base}/{kind}?id={signed_id}{query}" for kind, query in _QUERIES.items()]


def read(kind: Kind, query: Mapping[str, str]) -> Notice | None:
    """What a notice says, or None for a test render.

    >>> read("loss", {"reason": "102", "min_to_win": "${AUCTION_MIN_TO_WIN}"})
    Notice(won=False, minimum=None, charge=None, garbled=False)
    """
    numbers, garbled = {}, False
    for name in MACROS[kind]:
        text = query.get(name, "").strip()
        if _NUMBER.fullmatch(text):
            numbers[name] = float(text)
        elif text.upper() == "AUDIT":
            return None
        elif text and "AUCTION_" not in text:  # an unexpanded macro, however often it was URL-encoded
            garbled = True
    won = _WON_BY_REASON.get(numbers["reason"]) if "reason" in numbers else kind != "loss"
    minimum = None if won is None else numbers.get("min_to_win")
    return Notice(won, minimum, numbers.get("price") if kind == "billing" else None, garbled)
