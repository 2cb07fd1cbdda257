"""Policies that were saved in format 1, whose models no longer exist.

A new model learns the old one: first from auctions drawn from the old win curves, and then from the real outcomes of
the bids that the checkpoint still held. The constants here are those that gave format 1's arrays their meaning.
"""

import math
from statistics import NormalDist
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit.auctions.arrays import Floats, Whole
from crossbandit.auctions.bidder import Bidder
from crossbandit.auctions.features.keys import Keys, Request, count_keys
from crossbandit.auctions.features.requests import keys_of_rows
from crossbandit.auctions.formats import UNBOUNDED, Observation
from crossbandit.auctions.policies.base import Policy
from crossbandit.auctions.policies.constant import Constant
from crossbandit.auctions.policies.epoch import EpochBids
from crossbandit.auctions.ticks import MOST_TICKS
from crossbandit.checkpoint import Arrays

_DECADE = np.r_[205:501:5, 510:1001:10, 1020:2001:20]
_LEVELS = np.concatenate([np.arange(201), *(_DECADE * 10**power for power in range(11))])
_BAND_WIDTHS = {"auto": 0.11, "histogram": 0.33}
_WIN_CURVE = 2  # the row of a histogram's cell that holds it
_MOST_EVIDENCE = 700.0  # of a segment's effect
_LOST, _WON = 1, 2

_DRAWS_AN_OUTCOME, _MOST_DRAWS = 10, 1_500_000  # enough that drawing adds little noise to what the old model knew
_MOST_HELD = 100_000  # real outcomes: about what the new model remembers
_VALUE_SPREAD = 0.7  # in ln(value), for the models that kept only a typical value
_GOLDEN = (math.sqrt(5) - 1) / 2


def from_format_1(settings: dict[str, Any], arrays: Arrays) -> Policy:
    """A policy that has learned what a bidder of format 1 knew, from that whole checkpoint."""
    fresh = Bidder(**settings["bidder"] | {"max_pending": 1}).engine.model.policy
    old = _under("teacher.strategy.", arrays)
    if isinstance(fresh, EpochBids):
        renamed = {"loss_sums": "sums.totals", "loss_offsets": "sums.offsets", "observation_rates": "rates"}
        renamed |= {"next_mean_play": "next_play", "held_ticket": "held_ticket", "held_losses": "held_losses"}
        saved = {name: old[f"learner.{was}"] for name, was in renamed.items()}
        saved |= {name: old["learner.clock"][name] for name in old["learner.clock"].dtype.names or ()}
        return fresh.restored(fresh.dump()[0], {**saved, "levels": old["levels"]})
    if isinstance(fresh, Constant):
        fresh.curve.counts[0], fresh.curve.masses[0], was = old["counts"], old["mass"], old["now"][0]
        fresh.curve.fitted[0], fresh.curve.clocks[0] = was["outcomes"], was["outcomes"]
        fresh.shading[0] = was["factor"], was["mean_value"]
        fresh.curve.refit(0)
        return cast(Policy, fresh)

    paths = [tuple(path) for path in settings["segments"]]
    numbers = {path: number for number, path in enumerate(paths)}
    parents = np.array([numbers[path[:-1]] for path in paths])
    keys = keys_of_rows([(path, None) for path in paths])
    draws = min(_DRAWS_AN_OUTCOME * int(arrays["teacher.now"][0]["lessons"]), _MOST_DRAWS)
    for rows in (_drawn(settings["bidder"]["strategy"], old, parents, draws), _held(arrays)) if draws else ():
        values, segments, table = rows[0], rows[1], np.column_stack(rows[2:]).astype(np.int64)
        inputs = np.ascontiguousarray(values), keys[segments], table, np.zeros(fresh.note_width())
        _jit.bind(_learn, fresh, *inputs, nogil=True)(*inputs)
    return fresh


def _learn(policy: Policy, values: Floats, keys: Keys, table: Whole, note: Floats) -> None:
    for row in range(len(values)):
        floor, above, at_most, bid = table[row, 0], table[row, 1], table[row, 2], table[row, 3]
        request = Request(values[row], floor, keys[row, : count_keys(keys[row])])
        policy.update(request, Observation(above, at_most, bid, at_most <= bid, False), note)


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def _held(arrays: Arrays) -> tuple[NDArray[Any], ...]:
    """The value, segment, floor, interval and bid of each held bid whose outcome was learned, oldest first."""
    entries, issued = arrays["ledger.entries"], int(arrays["ledger.now"][0]["issued"])
    entries = entries[np.arange(max(issued - min(len(entries), _MOST_HELD), 0), issued) % max(len(entries), 1)]
    entries = entries[np.isin(entries["taught"], (_LOST, _WON))]
    bids, floors = (np.maximum(entries[name] - entries["tie_step"], 0) for name in ("price", "floor"))
    won, minimums = entries["taught"] == _WON, np.ceil(entries["minimum"])
    exact = minimums > entries["floor"]
    at_most = np.select([exact, won & (minimums <= entries["floor"]), won], [minimums, floors, bids], UNBOUNDED)
    return (
        entries["value"],
        entries["segment"],
        floors,
        np.select([exact, won], [minimums - 1, -1], bids),
        at_most,
        bids,
    )


def _drawn(strategy: str, old: Arrays, parents: Whole, count: int) -> tuple[NDArray[Any], ...]:
    """The same for auctions drawn from the old model, each with a bid that is a second draw of the price."""
    rng, cells = np.random.default_rng(0), _under(f"{'histogram.' * (strategy == 'auto')}fits.cells.", old)
    smooth = _under("smooth." * (strategy == "auto"), old)
    seen = _sized(cells["seen"] if cells else smooth["effects"][:, 1], len(parents))
    seen[0] = seen[0] if cells else max(seen[1:][parents[1:] == 0].sum(), smooth["now"][0]["outcomes"] / 4)
    own = np.maximum(seen - np.bincount(parents[1:], seen[1:], len(seen)), 1e-9)
    segments = np.sort(rng.choice(len(own), count, p=own / own.sum()))
    # Evenly spread quantiles, in place of random ones, reproduce each segment's curve from fewer draws.
    quantiles = np.stack([(np.arange(count) + 0.5) * _GOLDEN % 1, rng.random(count)]).clip(1e-9, 1 - 1e-9)
    if cells:
        curves = old[f"{'histogram.' * (strategy == 'auto')}fits.rows"][:, _WIN_CURVE]
        values, prices, tops = _from_histogram(cells, curves, parents, segments, quantiles, _BAND_WIDTHS[strategy], rng)
    else:
        values = np.exp(rng.normal(smooth["now"][0]["centre"], _VALUE_SPREAD, count))
    if not cells or (strategy == "auto" and old["contest"][0]["credit"] < 0):
        prices = _from_smooth_curve(smooth, parents, segments, quantiles, values, normal=strategy != "logistic")
        tops = np.full(count, MOST_TICKS)
    beyond = prices[0] > tops
    above, at_most = np.where(beyond, tops, prices[0] - 1), np.where(beyond, UNBOUNDED, prices[0])
    order = rng.permutation(count)
    return tuple(part[order] for part in (values, segments, 0 * tops, above, at_most, np.minimum(prices[1], tops)))


def _sized(array: NDArray[Any], length: int) -> NDArray[Any]:
    return np.concatenate([array, np.zeros((length - len(array), *array.shape[1:]), array.dtype)])


def _from_histogram(
    cells: Arrays, curves: Floats, parents: Whole, segments: Whole, quantiles: Floats, width: float, rng: Any
) -> tuple[Floats, Whole, Whole]:
    """Values, prices at each of `quantiles`, and the highest price that each curve tells apart."""
    about, sheets = cells["about"], _sized(cells["sheet_of"], len(parents))
    # Bands are drawn by their money, since a few dear ones can hold most of the surplus.
    weights = about["outcomes"] * (about["due"] > 0) * np.exp(width * about["band"])
    sheets *= np.bincount(about["sheet"], weights, len(cells["sheets"]))[sheets] > 0
    for segment in range(1, len(parents)):  # a parent's number is lower than its children's
        sheets[segment] = sheets[segment] or sheets[parents[segment]]
    chosen = np.zeros(len(segments), np.int64)
    for sheet, rows in _groups(sheets[segments]):
        own = np.flatnonzero(about["sheet"] == sheet)[int(sheet == 0) :]
        chosen[rows] = rng.choice(own, len(rows), p=(weights[own] + 1e-9) / (weights[own] + 1e-9).sum())
    prices = np.zeros(quantiles.shape, np.int64)
    for cell, rows in _groups(chosen):
        places = np.searchsorted(curves[cell, : about["levels"][cell]], quantiles[:, rows])
        prices[:, rows] = _LEVELS[about["start"][cell] + places]
    values = np.exp(width * (about["band"][chosen] + rng.random(len(chosen))))
    return values, prices, _LEVELS[about["start"] + about["levels"] - 1][chosen]


def _groups(labels: Whole) -> list[tuple[int, Whole]]:
    order = np.argsort(labels, kind="stable")
    distinct, starts = np.unique(labels[order], return_index=True)
    return list(zip(distinct.tolist(), np.split(order, starts[1:]), strict=True))


def _from_smooth_curve(
    smooth: Arrays, parents: Whole, segments: Whole, quantiles: Floats, values: Floats, normal: bool
) -> Whole:
    """P(win) was G(θ₀ + θ₁ ln(bid / value) + θ₂ (ln(value) − centre) + the effects of a segment and its ancestors)."""
    (pulls, evidence), state, theta = _sized(smooth["effects"], len(parents)).T, smooth["now"][0], smooth["theta"]
    effects = pulls / (np.minimum(evidence, _MOST_EVIDENCE) + state["firmness"])
    for segment in range(1, len(parents)):
        effects[segment] += effects[parents[segment]]
    scores = np.log(quantiles / (1 - quantiles))
    if normal:
        grid = np.linspace(-6, 6, 1201)
        scores = np.interp(quantiles, list(map(NormalDist().cdf, grid)), grid)
    offsets = theta[0] + theta[2] * (np.log(values) - state["centre"]) + effects[segments]
    log_prices = np.minimum(np.log(values) + (scores - offsets) / theta[1], math.log(MOST_TICKS))
    return np.asarray(np.ceil(np.exp(log_prices)), np.int64)
