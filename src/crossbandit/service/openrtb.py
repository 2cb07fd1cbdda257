"""Win, billing and loss notices, as section 4.4 of OpenRTB 2.6 defines their macros, and as exchanges vary them."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple
from urllib.parse import parse_qsl

from crossbandit.checks import positive
from crossbandit.errors import InputError

Kind = Literal["win", "billing", "loss"]
_MINIMUM = "AUCTION_MIN_TO_WIN"
# In the order nurl, burl, lurl: the name of the macro for each parameter.
MACROS: dict[Kind, dict[str, str]] = {
    "win": {"price": "AUCTION_PRICE", "min_to_win": _MINIMUM},
    "billing": {"price": "AUCTION_PRICE", "multiplier": "AUCTION_MULTIPLIER"},
    "loss": {"reason": "AUCTION_LOSS", "min_to_win": _MINIMUM},
}
ODDITIES = {
    "audit": "Test renders, which were ignored",
    "encrypted_price": "Notices with an encrypted price, which were taken without it",
    "garbled": "Notices with text in place of a number",
    "escaped_query": "Notices with &amp; in place of &",
    "unexpanded_price": "Notices whose price macro was not filled in",
    "unexpanded_reason": "Notices whose loss reason macro was not filled in",
    "unexpanded_min_to_win": "Notices whose minimum-to-win macro was not filled in: see --min-to-win-macro",
    "impossible_minimum": "Notices with a minimum to win that contradicts the outcome",
    "billed_above_bid": "Notices with a price above the bid, which were booked at the bid",
    "multiplier_above_limit": "Bills with a multiplier above the request's, which were booked at that",
}
# Won; under the auction's floor; under the deal's floor; outbid. No other reason by itself says anything about price.
_WON_BY_REASON = {0.0: True, 100.0: False, 101.0: False, 102.0: False}
_LOST_TO_A_DEAL = 103.0  # by price if it comes with a minimum, and otherwise by priority
_NUMBER = re.compile(r"(\d{1,30}(\.\d{0,40})?|\.\d{1,40})([eE][-+]?\d{1,2})?", re.ASCII)
_ESCAPED_AMPERSAND = re.compile(r"&(amp(;|%3B))+", re.IGNORECASE)  # from a URL that went through HTML or XML
_ENCRYPTED = re.compile(r"[\w+/ .~-]{6,}={0,2}", re.ASCII)  # hexadecimal, or Base64 whose + may have become a space
_OPTION = re.compile(
    r"(?:(?P<exchange>.*?)(?::(?P<url>nurl|lurl))?=)?(?:\$\{(?P<braced>\w+)\}|(?P<bare>\w+))", re.ASCII
)
_URLS: dict[str, Kind] = {"nurl": "win", "lurl": "loss"}


class Notice(NamedTuple):
    id: str
    won: bool | None
    won_if_minimum_fails: bool | None  # what the notice says if its minimum turns out to be impossible
    minimum: float | None
    price: float | None
    multiplier: float | None
    oddities: list[str]


class Dialects:
    """How exchanges differ. `options` name the macro for the minimum to win, as [EXCHANGE][:URL]=MACRO.

    `max_multiplier` is the most impressions that a bill may be for, if its request announced none.

    >>> Dialects(["east=MIN_BID_TO_WIN"]).urls("https://bids.example", "1f", "east")[2]
    'https://bids.example/loss?id=1f&reason=${AUCTION_LOSS}&min_to_win=${MIN_BID_TO_WIN}'
    """

    def __init__(self, options: Iterable[str] = (), max_multiplier: float = 1.0) -> None:
        self.max_multiplier = positive("--max-multiplier", max_multiplier)
        minimums: dict[tuple[str | None, Kind | None], str] = {(None, None): _MINIMUM}
        for option in options:
            if not (parts := _OPTION.fullmatch(option)):
                raise InputError(
                    "--min-to-win-macro is like MIN_BID_TO_WIN, EXCHANGE=MIN_BID_TO_WIN or "
                    f"EXCHANGE:lurl=AUCTION_PRICE, not {option!r}"
                )
            minimums[parts["exchange"] or None, _URLS.get(parts["url"])] = parts["braced"] or parts["bare"]
        self._queries = {exchange: _queries(minimums, exchange) for exchange, _ in minimums}
        # However often it was URL-encoded, a macro still holds its name.
        self._unexpanded = re.compile("|".join(["AUCTION_", *minimums.values()]))

    def urls(self, base: str, signed_id: str, exchange: str | None) -> list[str]:
        queries = self._queries.get(exchange) or self._queries[None]
        return [f"{base}/{kind}?id={signed_id}{query}" for kind, query in queries.items()]

    def read(self, kind: Kind, query: str) -> Notice:
        """What a notice says.

        >>> notice = Dialects().read("loss", "id=1f&amp;reason=102&amp;min_to_win=${AUCTION_MIN_TO_WIN}")
        >>> notice.won, notice.minimum, notice.oddities
        (False, None, ['escaped_query', 'unexpanded_min_to_win'])
        """
        query, escapes = _ESCAPED_AMPERSAND.subn("&", query)
        fields, numbers, oddities = dict(parse_qsl(query)), {}, ["escaped_query"] if escapes else []
        for name in MACROS[kind]:
            text = fields.get(name, "").strip()
            if _NUMBER.fullmatch(text):
                numbers[name] = float(text)
            elif text.upper() == "AUDIT":
                oddities.append("audit")
            elif text and not self._unexpanded.search(text):
                # Some exchanges put a loss's minimum in the price macro, which they encrypt too.
                is_encrypted = name in ("price", "min_to_win") and _ENCRYPTED.fullmatch(text)
                oddities.append("encrypted_price" if is_encrypted else "garbled")
            elif text and name != "multiplier":  # which only out-of-home exchanges know
                oddities.append(f"unexpanded_{name}")
        reason, minimum = numbers.get("reason"), numbers.get("min_to_win")
        alone = kind != "loss" if reason is None else _WON_BY_REASON.get(reason)
        won = False if reason == _LOST_TO_A_DEAL and minimum is not None else alone
        minimum = None if won is None else minimum
        amounts = minimum, numbers.get("price"), numbers.get("multiplier")
        return Notice(fields.get("id", ""), won, alone, *amounts, [*dict.fromkeys(oddities)])


def _queries(minimums: dict[tuple[str | None, Kind | None], str], exchange: str | None) -> dict[Kind, str]:
    queries = {}
    for kind, macros in MACROS.items():
        most_specific_first = (exchange, kind), (exchange, None), (None, kind), (None, None)
        minimum = next(minimums[place] for place in most_specific_first if place in minimums)
        queries[kind] = "".join(
            f"&{name}=${{{minimum if macro == _MINIMUM else macro}}}" for name, macro in macros.items()
        )
    return queries
