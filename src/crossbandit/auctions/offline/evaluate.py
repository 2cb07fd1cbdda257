"""Trying a frozen model on the rows of a log that came after it: its calibration, and its gain over the logged bids."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from crossbandit.auctions.arrays import Floats
from crossbandit.auctions.offline.bounds import TieRule, logged_surplus, row_bounds
from crossbandit.auctions.offline.logs import Outcomes
from crossbandit.auctions.offline.suggesting import Frozen
from crossbandit.auctions.replay.metrics import STEPS, paired_interval

FEWEST_ROWS = 200  # for a bootstrap to mean anything
_BINS = 10


class Calibration(NamedTuple):
    """The logged bids to which the model gave about the same chance."""

    bids: int
    predicted: float
    won: float


@dataclass(frozen=True)
class GainBounds:
    """Surplus from the suggested bids less that from the logged ones. Money is the mean for an auction."""

    auctions: int
    logged: float  # what the logged bids earned
    low: float  # on these very auctions, the gain was from `low` to `high`
    high: float
    interval: tuple[float, float] | None  # the bounds widened to 95% for sampling; None if the rows are too few
    estimate: float  # the model's own guess within the bounds
    open_below: float  # the fraction of auctions left open because the suggestion is under a logged win,
    open_above: float  # or over a logged loss,
    open_other: float  # or for want of a bid, an outcome or a rule for ties
    ties: TieRule
    from_ties: float  # the part of `low` that comes from winning ties
    trial_auctions: int  # on each side of a randomised trial, to measure the gain to within `trial_margin`
    trial_margin: float
    steps: Floats = field(repr=False)  # the total gain's two bounds, in equal steps of the rows

    @property
    def verdict(self) -> Literal["switch", "stay", "cannot tell"]:
        low, high = self.interval or (0.0, 0.0)
        return "switch" if low > 0 else "stay" if high < 0 else "cannot tell"


class Backtest:
    """Takes the later rows in order. It must be told how many there are."""

    def __init__(self, model: Frozen, auctions: int, ties: TieRule) -> None:
        self._model, self._auctions, self._ties, self._done = model, auctions, ties, 0
        self._steps, self._bins = np.zeros((3, STEPS)), np.zeros((3, _BINS))
        self._sums: defaultdict[str, float] = defaultdict(float)

    def add(self, rows: Outcomes) -> None:
        bids = self._model.bids(rows.values, rows.floors, rows.keys)
        ours, theirs = (
            self._model.chances(rows.values, rows.floors, rows.keys, made) for made in (bids, rows.whole_bids())
        )
        low, high, wins, loses = row_bounds(rows, bids, self._ties)
        steps = np.minimum((self._done + np.arange(len(rows))) * STEPS // self._auctions, STEPS - 1)
        self._steps += [np.bincount(steps, weights, STEPS) for weights in (low, high, None)]
        self._done += len(rows)

        known = rows.won | rows.lost
        bins = np.minimum(theirs[known] * _BINS, _BINS - 1).astype(np.int64)
        self._bins += [np.bincount(bins, weights, _BINS) for weights in (None, theirs[known], rows.won[known])]

        # The model's chance for our bid, given how the logged one ended.
        is_open, tied = ~(wins | loses), bids == rows.minimums
        chances = np.clip(
            (ours - theirs * rows.lost) / np.select([rows.won, rows.lost], [theirs, 1 - theirs], 1).clip(1e-9), 0, 1
        )
        chances = np.where(is_open, np.where(tied, 0.5, chances), wins)
        margins, logged = np.fmax(rows.values - bids, 0), logged_surplus(rows)
        unheard = np.where(rows.unknown, theirs * (rows.values - rows.bids), 0.0)
        totals = {
            "logged": logged,
            "estimate": np.clip(margins * chances - logged - unheard, low, high),
            "squares": margins**2 * chances + logged**2,
            "open_below": is_open & ~tied & rows.won,
            "open_above": is_open & ~tied & rows.lost,
            "open_other": (high > low) & (tied | ~known),
            "from_ties": margins * (wins & tied & (bids > rows.floors) & (bids != rows.bids)),
        }
        for name, amounts in totals.items():
            self._sums[name] += float(amounts.sum())

    def calibration(self) -> list[Calibration]:
        return [
            Calibration(int(bids), chance / bids, won / bids) for bids, chance, won in self._bins.T.tolist() if bids
        ]

    def gain(self) -> GainBounds:
        tick, (low, high, auctions) = self._model.bidder.tick, self._steps
        means = {name: total / self._done for name, total in self._sums.items()}
        logged, estimate = means["logged"], means["estimate"]
        variance = max(means["squares"] - logged**2 - (logged + estimate) ** 2, 0.0)
        margin = max(abs(estimate) / 2, abs(logged) / 100)
        interval = paired_interval(low * tick, auctions)[0], paired_interval(high * tick, auctions)[1]
        return GainBounds(
            auctions=self._done,
            logged=logged * tick,
            low=float(low.sum()) * tick / self._done,
            high=float(high.sum()) * tick / self._done,
            interval=interval if self._done >= FEWEST_ROWS else None,
            estimate=estimate * tick,
            open_below=means["open_below"],
            open_above=means["open_above"],
            open_other=means["open_other"],
            ties=self._ties,
            from_ties=means["from_ties"] * tick,
            trial_auctions=max(math.ceil(variance * (1.96 / margin) ** 2) if margin else 0, FEWEST_ROWS),
            trial_margin=margin * tick,
            steps=self._steps[:2] * tick,
        )
