"""The bidding strategies, by name."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbandit.auctions.policies.old.auto import auto
from crossbandit.auctions.policies.old.base import Strategy
from crossbandit.auctions.policies.old.constant import constant
from crossbandit.auctions.policies.old.epoch import epoch_bids
from crossbandit.auctions.policies.old.histogram import histogram
from crossbandit.auctions.policies.old.smooth import smooth
from crossbandit.auctions.ticks import Tick
from crossbandit.checks import positive, whole_number
from crossbandit.errors import InputError

NAMES = ("auto", "constant", "histogram", "logistic", "lognormal", "epoch")


def build(name: str, options: dict[str, Any], tick: Tick, parents: NDArray[np.int32], seed: int) -> Strategy:
    """A fresh strategy. `options` are those of `epoch`, the only one that takes any."""
    if unknown := options.keys() - {"max_value", "levels", "feedback", "horizon"}:
        raise InputError(f"a bidder has no setting {min(unknown)!r}")
    if name == "epoch":
        return _epoch(tick, seed, **options)
    if options:
        raise InputError(f"only the epoch strategy takes {' or '.join(options)}")
    match str(name).split(":"):
        case ["auto"]:
            return auto(parents, seed)
        case ["constant"]:
            return constant(None)
        case ["constant", factor] if factor.replace(".", "", 1).isdecimal() and 0 < float(factor) <= 1:
            return constant(float(factor))
        case ["histogram"]:
            return histogram(parents, seed, shared=False)
        case ["logistic"]:
            return smooth(parents, normal=False, uses_minimum=False)
        case ["lognormal"]:
            return smooth(parents, normal=True, uses_minimum=True)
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
) -> Strategy:
    if max_value is None:
        raise InputError("the epoch strategy must be told max_value, the largest value to expect")
    largest = tick.ticks(positive("max_value", max_value))
    return epoch_bids(max(largest, 1.0), whole_number("levels", levels, most=1024), feedback, horizon, seed)
