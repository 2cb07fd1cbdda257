"""What a model has made of a log's features, judged on rows that it has not learned."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from crossbandit.auctions.arrays import Floats, Whole
from crossbandit.auctions.features.columns import name_number, table_of
from crossbandit.auctions.features.keys import FIRST_NAME, MISSING, Keys, name_in
from crossbandit.auctions.formats import FIRST_PRICE, Format
from crossbandit.auctions.logs import Auctions, PriceLog, Requests
from crossbandit.auctions.offline.bounds import logged_surplus, row_bounds
from crossbandit.auctions.offline.evaluate import Backtest, Calibration
from crossbandit.auctions.offline.fit import learn, new_bidder
from crossbandit.auctions.offline.outcomes import Outcomes, Sample, within_limits
from crossbandit.auctions.offline.suggesting import Frozen
from crossbandit.auctions.ordering import Ordered, Rows
from crossbandit.auctions.ticks import Tick
from crossbandit.tables import Batch, Table
from crossbandit.tables.arrays import spell
from crossbandit.tables.part import key

_ROWS = 20_000  # enough to see a feature that is worth half a percent
_FEATURES_DRAWN, _VALUES_DRAWN = 3, 4
_REQUESTS_A_CURVE, _POINTS = 200, 100
_FEWEST_ROWS = 30  # of a value, for its curve to be drawn


@dataclass(frozen=True)
class Worth:
    """The share of the suggested bids' surplus that is lost when a feature is shuffled among the rows."""

    feature: str
    loss: float
    error: float  # half of a 95% interval


@dataclass(frozen=True)
class Curve:
    """The mean win probability of each bid, over the requests that have one value of a feature."""

    value: str
    share: float  # of the rows
    predicted: Floats
    observed: Floats | None  # if the log gives those requests' prices


@dataclass(frozen=True)
class Landscapes:
    """Curves for the busiest values of one feature. `bids` are money, or multiples of the value if `relative`."""

    feature: str
    bids: Floats
    relative: bool
    curves: list[Curve]


@dataclass(frozen=True)
class Explanation:
    """Plain data for a report. `reports.explanation.sections` draws it."""

    auctions: int
    exact: bool  # whether the log settles every bid, so that surplus is measured and not expected
    together: Worth | None  # all features at once, if there are several
    worths: list[Worth]  # the largest first
    landscapes: list[Landscapes]  # the whole market, then the features that are worth most
    calibration: list[Calibration]


def explain_prices(log: PriceLog, auctions: Ordered[Auctions], later: float = 0.25) -> Explanation:
    """For a log with every price: fit a bidder to the earlier `auctions`, and explain it on the `later` fraction."""
    auction = log.described.get("auction", Format(FIRST_PRICE))
    bidder = new_bidder(log.tick, auction)
    earlier, sample = auctions.rows - max(round(later * auctions.rows), 1), Sample[Outcomes](_ROWS)
    for batch in auctions:
        rows, cut = _with_prices(batch, log.tick, auction), max(earlier, 0)
        learn(bidder, replace(rows, bids=rows.minimums, won=~rows.won)[:cut])  # as a bid that just won
        sample.add(rows[cut:])
        earlier -= len(rows)
    return explain(Backtest(Frozen(bidder), sample.rows(), "win"), log.requests, Table(log.source, log.dialect))


def _with_prices(auctions: Auctions, tick: Tick, auction: Format) -> Outcomes:
    values, floors, prices = map(tick.all_ticks, (auctions.values, auctions.floors, auctions.prices))
    fields = {name: getattr(auctions, name) for name in Rows.__dataclass_fields__}
    rows = Outcomes.of_requests(fields | {"values": values, "floors": floors}, auction)
    return replace(rows, minimums=within_limits(prices, floors, auction))


def explain(backtest: Backtest, requests: Requests, table: Table) -> Explanation:
    """Explain a backtest's model. The `table` is read with `requests`, to spell the values that are drawn."""
    calibration, sample = backtest.calibration(), Sample[Outcomes](_ROWS)
    sample.add(backtest.rows)
    backtest = Backtest(backtest.model, rows := sample.rows(), backtest.ties)
    columns = dict(_columns(rows, requests))
    worths = sorted((_worth(backtest, name, [name], requests) for name in columns), key=lambda worth: -worth.loss)
    busiest = {worth.feature: _busiest(columns[worth.feature]) for worth in worths}
    drawn = [name for name, values in busiest.items() if len(values) > 1][:_FEATURES_DRAWN]
    spellings = _spellings({int(value) for name in drawn for value in busiest[name]}, rows, requests, table)
    landscapes = [_landscapes(backtest, "", {"all requests": np.arange(len(rows))})]
    for name in drawn:
        groups = {spellings[value]: np.flatnonzero(columns[name] == value) for value in busiest[name].tolist()}
        landscapes.append(_landscapes(backtest, name, groups))
    together = _worth(backtest, "all", list(columns), requests) if len(columns) > 1 else None
    return Explanation(len(rows), not np.isnan(rows.minimums).any(), together, worths, landscapes, calibration)


def _segment_name(requests: Requests) -> str:
    return "segment: " + " / ".join(requests.segments)


def _places(keys: Keys, name: str, requests: Requests) -> Keys:
    """Where the table of keys holds this feature."""
    return np.asarray(
        name_in(keys) < FIRST_NAME if name == _segment_name(requests) else name_in(keys) == name_number(name)
    )


def _columns(rows: Outcomes, requests: Requests) -> Iterator[tuple[str, Keys]]:
    """A key for each row, for each feature. That of a segment's finest part stands for the whole."""
    for name in [_segment_name(requests)] * bool(requests.segments) + requests.features:
        yield name, np.where(_places(rows.keys, name, requests), rows.keys, MISSING).max(axis=1, initial=MISSING)
    if rows.exchanges is not None and "exchange" not in map(key, requests.features):
        yield "exchange", rows.exchanges


def _worth(backtest: Backtest, label: str, names: list[str], requests: Requests) -> Worth:
    # Shuffled, and not left out, since even a constant feature carries a part of the market's general level.
    rows = backtest.rows
    order = np.random.default_rng(0).permutation(len(rows))
    places = np.logical_or.reduce([_places(rows.keys, name, requests) for name in names])
    mixed = np.hstack([np.where(places, MISSING, rows.keys), np.where(places, rows.keys, MISSING)[order]])
    shuffled = replace(rows, keys=table_of(len(rows), list(mixed.T))[:, : mixed.astype(bool).sum(axis=1).max()].copy())
    if rows.exchanges is not None and "exchange" in map(key, names):
        shuffled = replace(shuffled, exchanges=rows.exchanges[order])
    bids, _ = backtest.model.suggest(shuffled)
    probabilities = backtest.model.win_probabilities(rows, bids)
    gains = backtest.expected_gains(backtest.bids, backtest.probabilities, backtest.bounds)
    losses = gains - backtest.expected_gains(bids, probabilities, row_bounds(rows, bids, backtest.ties))
    surplus = max(float((gains + logged_surplus(rows)).mean()), 1e-12)
    return Worth(label, float(losses.mean()) / surplus, 1.96 * float(losses.std() / len(rows) ** 0.5) / surplus)


def _busiest(column: Keys) -> Keys:
    values, counts = np.unique(column, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:_VALUES_DRAWN]
    return np.asarray(values[order[counts[order] >= _FEWEST_ROWS]])


def _spellings(wanted: set[int], rows: Outcomes, requests: Requests, table: Table) -> dict[int, str]:
    """A key is a hash, so its text must be found in the log. Busy values turn up in the first batch, as a rule."""
    found = {MISSING: "", **rows.exchange_names}
    batches = table.batches(requests.columns())
    while (missing := wanted - found.keys()) and (batch := next(batches, None)):
        found |= _spelled_in(batch, missing, requests)
    return {value: found.get(value) or "(none)" for value in wanted}


def _spelled_in(batch: Batch, wanted: Iterable[int], requests: Requests) -> Iterator[tuple[int, str]]:
    segments, parts = requests.segment_keys(batch), [batch.text(name) for name in requests.segments]
    features = requests.feature_keys(batch)
    for value in wanted:
        for depth, column in enumerate(segments, 1):
            for row in np.flatnonzero(column == value)[:1]:
                yield value, " / ".join(part.names[part.codes[row]] for part in parts[:depth])
        for name, column in features.items():
            for row in np.flatnonzero(column == value)[:1]:
                yield value, spell(batch.feature(name)[row].as_py()).strip()


def _landscapes(backtest: Backtest, feature: str, groups: dict[str, Whole]) -> Landscapes:
    """A seller's jobs differ in size by orders of magnitude, so its bids are drawn as multiples of the cost."""
    rows, made = backtest.rows, ~np.isnan(backtest.bids)
    relative = rows.auction.sign() < 0 and bool((rows.values > 0).all())
    unit = rows.values if relative else np.ones(len(rows))
    usual = float(np.quantile((backtest.bids / unit)[made], 0.9)) if made.any() else 1.0
    grid = np.linspace(1, 2 * usual - 1, _POINTS) if relative else np.unique(np.linspace(0, 2 * usual, _POINTS).round())
    curves = []
    for value, members in groups.items():
        some = np.repeat(members[np.linspace(0, len(members) - 1, _REQUESTS_A_CURVE).astype(int)], len(grid))
        repeated, bids = rows[some], np.rint(np.tile(grid, _REQUESTS_A_CURVE) * unit[some])
        allowed = rows.auction.sign() * bids >= repeated.signed()[2]
        predicted = (allowed * backtest.model.win_probabilities(repeated, bids)).reshape(-1, len(grid)).mean(axis=0)
        prices = (rows.minimums / unit)[members]
        observed = None if np.isnan(prices).any() else rows.auction.wins(grid, prices[:, None]).mean(axis=0)
        curves.append(Curve(value, len(members) / len(rows), predicted, observed))
    return Landscapes(feature, grid if relative else backtest.model.bidder.tick * grid, relative, curves)
