"""What a model has learned of a log's largest segments, and at which bids the log gave it nothing to go on."""

from dataclasses import dataclass, fields

import numpy as np

from crossbandit.auctions.arrays import Floats
from crossbandit.auctions.features.requests import Path
from crossbandit.auctions.offline.bounds import TieRule, settled
from crossbandit.auctions.offline.logs import Mask, Outcomes
from crossbandit.auctions.offline.suggesting import Frozen

_SAMPLED, _SEGMENTS, _BANDS, _RANGES = 100_000, 4, 18, 40
_SETTLED = 0.95  # the fraction of auctions whose outcomes must settle a bid that nobody made, for it to be known


@dataclass(frozen=True)
class Band:
    """A segment's auctions with values from `least` to `most`. The rest is about the median value."""

    least: float
    most: float
    value: float
    logged: float  # the median bid, or NaN
    suggested: float  # with no floor, or NaN
    prices: Floats  # the win curve
    chances: Floats
    silent: list[tuple[float, float]]  # the ranges of bid about which the log says nothing


@dataclass(frozen=True)
class Portrait:
    segment: Path  # () for the whole market
    share: float  # of the log's rows
    bands: list[Band]
    values: Floats  # the suggested bid against value
    suggested: Floats
    logged: Floats  # some rows of (value, bid)


class Sample:
    """Rows drawn at random from the whole length of a log, with `codes` that are a bidder's numbers for segments."""

    def __init__(self, rows: int) -> None:
        self._chance, self._rng = _SAMPLED / rows, np.random.default_rng(0)
        self._parts: list[Outcomes] = []

    def add(self, rows: Outcomes) -> None:
        self._parts.append(rows[np.flatnonzero(self._rng.random(len(rows)) < self._chance)])

    def portraits(self, model: Frozen, ties: TieRule) -> list[Portrait]:
        """Of the whole market."""
        names = [field.name for field in fields(Outcomes)]
        rows = Outcomes(**{name: np.concatenate([getattr(part, name) for part in self._parts]) for name in names})
        return [_portrait(model, 0, rows, 1.0, ties)]


def _portrait(model: Frozen, segment: int, rows: Outcomes, share: float, ties: TieRule) -> Portrait:
    # A few extreme values would squeeze the rest into a corner.
    least, most = np.quantile(rows.values, [0.005, 0.995], method="nearest")
    edges = np.linspace(least, most, _BANDS + 1)
    numbers = np.where(rows.values <= most, np.searchsorted(edges[:-1], rows.values, side="right"), 0)
    bands = [_band(model, segment, rows[numbers == number], ties) for number in np.unique(numbers[numbers > 0])]
    values, money = np.linspace(least, most, 300), model.bidder.engine.tick.money
    suggested = model.bids(values, np.zeros(len(values)), np.zeros((len(values), 0), np.int64))
    logged = np.column_stack([rows.values, rows.bids])[:: len(rows) // 1500 + 1]
    return Portrait((), share, bands, money(values), money(suggested), money(logged))


def _band(model: Frozen, segment: int, rows: Outcomes, ties: TieRule) -> Band:
    value, money = float(np.median(rows.values)), model.bidder.engine.tick.money
    prices, made = np.unique(np.linspace(0, value, 201).round()), rows.bids[~np.isnan(rows.bids)]
    edges = np.unique(np.linspace(0, np.ceil(rows.values.max()), _RANGES + 1).round())
    runs = np.flatnonzero(np.diff(_silent(rows[rows.won | rows.lost], edges, ties), prepend=False, append=False))
    return Band(
        least=money(float(rows.values.min())),
        most=money(float(rows.values.max())),
        value=money(value),
        logged=money(float(np.median(made))) if len(made) else np.nan,
        suggested=money(float(model.bids(np.array([value]), np.zeros(1), np.zeros((1, 0), np.int64))[0])),
        prices=money(prices),
        chances=model.chances(
            np.full(len(prices), value), np.zeros(len(prices)), np.zeros((len(prices), 0), np.int64), prices
        ),
        silent=[(low, high) for low, high in money(edges[runs]).reshape(-1, 2).tolist()],
    )


def _silent(rows: Outcomes, edges: Floats, ties: TieRule) -> Mask:
    """For each range between `edges`: no bid was made in it, and outcomes elsewhere do not settle it either."""
    known = [
        len(rows) > 0 and np.logical_or(*settled(rows, middle, ties)).mean() >= _SETTLED
        for middle in (edges[:-1] + edges[1:]) / 2
    ]
    return np.asarray((np.histogram(rows.bids, edges)[0] == 0) & ~np.array(known, bool))
