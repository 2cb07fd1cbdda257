"""The bidding policies, by the names that `strategy` takes: the default, and baselines to compare it with."""

from typing import Any

from crossbandit.auctions.formats import PROCUREMENT, Format
from crossbandit.auctions.policies.auto import auto
from crossbandit.auctions.policies.base import Policy
from crossbandit.auctions.policies.constant import constant
from crossbandit.auctions.policies.epoch import epoch_bids
from crossbandit.auctions.policies.histogram import histogram
from crossbandit.auctions.policies.regression import regression
from crossbandit.auctions.ticks import Tick
from crossbandit.checks import positive, whole_number
from crossbandit.errors import InputError

NAMES = ("auto", "constant", "histogram", "logistic", "lognormal", "epoch")


def build(name: str, options: dict[str, Any], tick: Tick, auction: Format, max_values: int, seed: int) -> Policy:
    """A fresh policy, with room for `max_values` feature values. Only `epoch` takes `options`."""
    if unknown := options.keys() - {"max_value", "levels", "feedback", "horizon"}:
        raise InputError(f"a bidder has no setting {min(unknown)!r}")
    if name == "epoch":
        if auction.code == PROCUREMENT:
            raise InputError("the epoch strategy bids only as a buyer")
        return _epoch(tick, seed, **options)
    if options:
        raise InputError(f"only the epoch strategy takes {' or '.join(options)}")
    match str(name).split(":"):
        case ["auto"]:
            return auto(auction.sign(), max_values)
        case ["constant"]:
            return constant(auction, None)
        case ["constant", fraction] if fraction.replace(".", "", 1).isdecimal() and 0 < float(fraction) <= 1:
            return constant(auction, float(fraction))
        case ["histogram"]:
            return histogram(auction)
        case ["logistic" | "lognormal"]:
            return regression(auction.sign(), max_values, logistic=name == "logistic")
    raise InputError(
        f"unknown strategy {name!r}: choose from {', '.join(NAMES)}, or constant:F with F above 0, up to 1"
    )


def _epoch(
    tick: Tick,
    seed: int,
    max_value: float | None = None,
    levels: int = 32,
    feedback: str = "binary",
    horizon: int | None = None,
) -> Policy:
    if max_value is None:
        raise InputError("the epoch strategy must be told max_value, the largest value to expect")
    largest = tick.ticks(positive("max_value", max_value))
    return epoch_bids(max(largest, 1.0), whole_number("levels", levels, most=1024), feedback, horizon, seed)
