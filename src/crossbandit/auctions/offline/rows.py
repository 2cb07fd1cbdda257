"""A bidder's model on the rows of a table, with no bids held and no money booked. All amounts are in ticks.

`limits` are floors or ceilings, with 0 for none. `exchanges` come from `Bidder.exchange_numbers`.
"""

from typing import Any

import numpy as np

from crossbandit.auctions.arrays import Floats, Mask, Whole
from crossbandit.auctions.bidder import Bidder
from crossbandit.auctions.features.keys import MOST_KEYS, Keys


def learn(
    bidder: Bidder,
    values: Floats,
    limits: Floats,
    keys: Keys,
    bids: Floats,
    won: Mask,
    minimums: Floats,
    exchanges: Whole | None = None,
) -> None:
    """Learn the outcomes of bids that others made, as `observe` would. Each bid is whole, and meets its limit."""
    requests, rows = _requests(bidder, values, limits, keys, exchanges), len(values)
    outcomes = _column(bids, rows, np.float64), _column(won, rows, np.bool_), _column(minimums, rows, np.float64)
    with bidder.lock:
        bidder.calls.learn(*requests, *outcomes)


def learn_traffic(bidder: Bidder, times: Floats) -> None:
    """Learn the daily cycle of traffic from one batch of a log's times, in Unix seconds."""
    with bidder.lock:
        bidder.engine.traffic.fit(times)


def suggest(
    bidder: Bidder,
    values: Floats,
    limits: Floats,
    keys: Keys,
    exchanges: Whole | None = None,
    explore_from: int | None = None,
) -> tuple[Floats, Floats]:
    """The best bids, with NaN for none, and their win probabilities.

    With `explore_from`, the number of the first row, these are the bids of a live bidder, which may change its policy.
    """
    requests, (bids, probabilities) = _requests(bidder, values, limits, keys, exchanges), np.empty((2, len(values)))
    with bidder.lock:
        bidder.calls.suggest(*requests, -1 if explore_from is None else explore_from, bids, probabilities)
    return bids, probabilities


def win_probabilities(
    bidder: Bidder, values: Floats, limits: Floats, keys: Keys, bids: Floats, exchanges: Whole | None = None
) -> Floats:
    """The probability that each bid wins. It is 0 for a bid of NaN, and NaN from a policy with no landscape."""
    requests, probabilities = _requests(bidder, values, limits, keys, exchanges), np.empty(len(values))
    sign = bidder.engine.auction.sign()
    whole = _column(sign * np.floor(sign * np.fmax(bids, 0)), len(values), np.int64)
    with bidder.lock:
        bidder.calls.predict(*requests, whole, probabilities)
    return np.where(np.isnan(bids), 0.0, probabilities)


def _requests(bidder: Bidder, values: Floats, limits: Floats, keys: Keys, exchanges: Whole | None) -> list[Any]:
    rows, sign = len(values), bidder.engine.auction.sign()
    whole = sign * np.ceil(sign * limits)
    whole[(whole == 0) & (limits > 0)] = -1  # as in `Format.limit`
    numbers = np.zeros(rows, np.int64) if exchanges is None else _column(exchanges, rows, np.int64)
    known = (numbers >= 0) & (numbers <= len(bidder.exchanges))
    if keys.ndim != 2 or len(keys) != rows or keys.shape[1] > MOST_KEYS or not known.all():
        raise ValueError("the keys or exchanges do not fit these rows")
    table = np.require(keys, np.int64, ["C", "W"])
    return [_column(values, rows, np.float64), _column(whole, rows, np.int64), table, numbers]


def _column(cells: Any, rows: int, kind: type) -> Any:
    return np.require(cells, kind, ["C", "W"]).reshape(rows)  # which raises if the length is wrong
