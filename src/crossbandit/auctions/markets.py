"""Simulated markets, as logs for `replay`. The tick is 1, and the seed also picks each market's shape."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from crossbandit.auctions.arrays import Floats
from crossbandit.errors import InputError

Rng = np.random.Generator
Log = dict[str, NDArray[np.generic]]


def _smooth(rng: Rng, auctions: int) -> Floats:
    return rng.lognormal(np.log(rng.uniform(30, 60)), rng.uniform(0.35, 0.8), auctions)


def _spiky(rng: Rng, auctions: int) -> Floats:
    """As in display advertising: about 40% of prices sit on a few floors, often round numbers plus a fee."""
    atoms = rng.choice([5, 10, 20, 30, 40, 50, 60, 70, 80], 4, replace=False) * rng.choice([1.0, 1.05, 1.1])
    clustered = rng.choice(np.round(atoms), auctions, p=rng.dirichlet(np.full(4, 4.0)))
    return np.where(rng.random(auctions) < 0.4, clustered, rng.lognormal(np.log(65), 0.9, auctions))


def _scaled(scale: Callable[[Floats], Floats]) -> Callable[[Rng, int], Floats]:
    """Smooth or spiky prices, times a function of the fraction of the log gone by."""

    def prices(rng: Rng, auctions: int) -> Floats:
        shape = _spiky if rng.random() < 0.5 else _smooth
        return np.round(shape(rng, auctions)) * scale(np.arange(auctions) / auctions)

    return prices


_PRICES: dict[str, Callable[[Rng, int], Floats]] = {
    "smooth": _smooth,
    "spiky": _spiky,
    "tied": _smooth,
    "drift": _scaled(lambda time: 1.5 ** (2 * time - 1)),
    "rise": _scaled(lambda time: np.where(time < 0.5, 0.5, 1.0)),
    "fall": _scaled(lambda time: np.where(time < 0.5, 1.0, 0.5)),
    "alternating": _scaled(lambda time: np.where(time * 6 % 2 < 1, 1.0, 0.6)),
    "thin": _smooth,
}
NAMES = tuple(_PRICES)


def market(name: str, auctions: int = 200_000, seed: int = 0) -> Log:
    """Columns `value` and `price`, and for "thin" a `segment` with about 100 auctions each.

    >>> sorted(market("thin", 1000))
    ['price', 'segment', 'value']
    """
    if name not in NAMES:
        raise InputError(f"unknown market {name!r}: choose from {', '.join(NAMES)}")
    rng = np.random.default_rng([seed, NAMES.index(name)])
    typical_value, spread = rng.uniform(60, 110), rng.uniform(0.4, 0.7)
    prices = _PRICES[name](rng, auctions)
    values = rng.lognormal(np.log(typical_value), spread, auctions)
    log: Log = {}
    if name == "tied":
        prices = prices * (values / typical_value) ** rng.uniform(0.5, 1.0)
    if name == "thin":
        segments = rng.integers(max(auctions // 100, 1), size=auctions)
        prices = prices * rng.lognormal(0, 0.6, auctions)[segments]
        log["segment"] = segments
    return {"value": values, "price": np.ceil(prices)} | log
