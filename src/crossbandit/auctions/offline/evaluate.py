"""Trying a frozen model on rows of a log that came after it: its calibration, and its gain over the logged bids."""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from crossbandit.auctions.arrays import Floats, Mask
from crossbandit.auctions.formats import SECOND_PRICE
from crossbandit.auctions.offline.bounds import RowBounds, TieRule, logged_surplus, margins, row_bounds
from crossbandit.auctions.offline.contrasts import SURE, rises
from crossbandit.auctions.offline.outcomes import Outcomes
from crossbandit.auctions.offline.propensities import DoublyRobust, doubly_robust, in_steps, mean_interval
from crossbandit.auctions.offline.suggesting import Frozen

FEWEST_ROWS = 200  # for a bootstrap to mean anything
_BINS = 10
_VALUE_BANDS = 20
_MOST_UNSUPPORTED = 0.25  # of surplus: the most that a guess may take on trust
_MOST_MISCALIBRATED = 0.06  # the mean error in win probability, which sampling alone brings near 0.05 on 500 rows


class Calibration(NamedTuple):
    """Some `bids` to which the model gave about the same win probability: its mean, and the share that won."""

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
    estimate_is_supported: bool  # whether the log gives grounds to believe that guess
    doubly_robust: DoublyRobust | None  # if the log has propensities, and enough random bids near the suggested ones
    open_below: float  # the fraction of auctions left open because the suggestion is weaker than a logged win,
    open_above: float  # or stronger than a logged loss,
    open_other: float  # or for want of a bid, an outcome or a rule for ties
    ties: TieRule
    from_ties: float  # the part of `low` that comes from winning ties
    trial_auctions: int  # on each side of a randomised trial, to measure the gain to within `trial_margin`
    trial_margin: float
    steps: Floats = field(repr=False)  # the total gain's two bounds, in equal steps of the rows

    @property
    def verdict(self) -> Literal["switch", "stay", "cannot tell"]:
        """From the bounds if they settle it, since they assume less, and otherwise from the propensities."""
        for low, high in filter(None, [self.interval, self.doubly_robust.interval if self.doubly_robust else None]):
            if low > 0 or high < 0:
                return "switch" if low > 0 else "stay"
        return "cannot tell"


class Backtest:
    """What a `model` would have bid in `rows` that it has not learned, and what the log says of those bids."""

    def __init__(self, model: Frozen, rows: Outcomes, ties: TieRule) -> None:
        self.model, self.rows, self.ties = model, rows, ties
        self.bids, self.probabilities = model.suggest(rows)
        self.logged_probabilities = model.win_probabilities(rows, rows.whole_bids())
        self.bounds = row_bounds(rows, self.bids, ties)

    def expected_gains(self, bids: Floats, probabilities: Floats, bounds: RowBounds) -> Floats:
        """The gain from each of `bids`: exact where the log settles it, and otherwise as the model expects."""
        rows, theirs = self.rows, self.logged_probabilities
        wins = self._given_outcome(bids, probabilities, bounds)
        if rows.auction.code == SECOND_PRICE:  # the gain is where only the higher bid wins, at a price between the two
            wins = np.where(rows.won, 1 - wins, wins) / 2
        unheard = probabilities * margins(rows, bids) - theirs * margins(rows, rows.bids)
        known = bounds.low + (bounds.high - bounds.low) * wins
        return np.where(rows.unknown, np.clip(unheard, bounds.low, bounds.high), known)

    def calibration(self) -> list[Calibration]:
        """Of the logged bids or, in a log that has none, of the suggested ones."""
        if (known := self.rows.won | self.rows.lost).any():
            return _calibration(self.logged_probabilities[known], self.rows.won[known])
        known = (self.bounds.wins | self.bounds.loses) & ~np.isnan(self.bids)
        return _calibration(self.probabilities[known], self.bounds.wins[known])

    def gain(self) -> GainBounds:
        rows, bids, tick = self.rows, self.bids, self.model.bidder.tick
        (low, high, wins, loses), enough = self.bounds, len(rows) >= FEWEST_ROWS
        is_open, tied = ~(wins | loses), bids == rows.minimums
        ours, theirs = margins(rows, bids), logged_surplus(rows)
        logged, estimate = (
            float(theirs.mean()),
            float(self.expected_gains(bids, self.probabilities, self.bounds).mean()),
        )
        squares = float((ours**2 * self._given_outcome(bids, self.probabilities, self.bounds) + theirs**2).mean())
        variance = max(squares - logged**2 - (logged + estimate) ** 2, 0.0)
        margin = max(abs(estimate) / 2, abs(logged) / 100)
        weighted = None
        if enough and rows.propensities is not None and rows.auction.code != SECOND_PRICE:
            weighted = doubly_robust(self.model, rows, bids, self.probabilities, self.logged_probabilities, self.bounds)
        return GainBounds(
            auctions=len(rows),
            logged=logged * tick,
            low=float(low.mean()) * tick,
            high=float(high.mean()) * tick,
            interval=mean_interval(low * tick, high * tick) if enough else None,
            estimate=estimate * tick,
            estimate_is_supported=self._supports_a_guess(),
            doubly_robust=weighted,
            open_below=float((is_open & ~tied & rows.won).mean()),
            open_above=float((is_open & ~tied & rows.lost).mean()),
            open_other=float(((high > low) & (tied | ~(rows.won | rows.lost))).mean()),
            ties=self.ties,
            from_ties=float((ours * (wins & tied & (bids != rows.floors) & (bids != rows.bids))).mean()) * tick,
            trial_auctions=max(math.ceil(variance * (1.96 / margin) ** 2) if margin else 0, FEWEST_ROWS),
            trial_margin=margin * tick,
            steps=np.array([in_steps(low), in_steps(high)]) * tick,
        )

    def _supports_a_guess(self) -> bool:
        """Either little is unsettled, or the model has seen bids like those that it suggests, and predicts them well.

        If stronger logged bids did not win more often, they were made with knowledge of prices that the model lacks.
        """
        rows, widths = self.rows, self.bounds.high - self.bounds.low
        surplus = float((margins(rows, self.bids) * self.probabilities).sum())
        if widths.sum() <= _MOST_UNSUPPORTED * surplus:
            return True
        return bool(
            (known := rows.won | rows.lost).any()
            and calibration_error(self.calibration()) <= _MOST_MISCALIBRATED
            and (rises(rows[known]) > SURE).all()
            and widths[self._unlike_the_log()].sum() <= _MOST_UNSUPPORTED * max(widths.sum(), surplus)
        )

    def _unlike_the_log(self) -> Mask:
        """Where the suggestion is shaded more, or less, than nearly all logged bids of like value."""
        rows = self.rows
        made, outside = rows.won | rows.lost, np.ones(len(rows), bool)
        ours, theirs = (bids / np.maximum(rows.values, 1) for bids in (self.bids, rows.bids))
        for band in np.array_split(np.argsort(rows.values), _VALUE_BANDS):
            if made[band].any():
                least, most = np.quantile(theirs[band][made[band]], [0.02, 0.98])
                outside[band] = (ours[band] < least) | (ours[band] > most)
        return outside

    def _given_outcome(self, bids: Floats, probabilities: Floats, bounds: RowBounds) -> Floats:
        """The probability that each of `bids` wins, given how the logged one ended."""
        rows, theirs = self.rows, self.logged_probabilities
        possible = np.select([rows.won, rows.lost], [theirs, 1 - theirs], 1).clip(1e-9)
        given = np.where(bids == rows.minimums, 0.5, np.clip((probabilities - theirs * rows.lost) / possible, 0, 1))
        return np.where(bounds.wins | bounds.loses, bounds.wins, given)


def calibration_error(groups: list[Calibration]) -> float:
    """The mean gap between predicted and actual win rates."""
    return sum(group.bids * abs(group.predicted - group.won) for group in groups) / sum(group.bids for group in groups)


def _calibration(probabilities: Floats, won: Mask) -> list[Calibration]:
    bins = np.minimum(probabilities * _BINS, _BINS - 1).astype(np.int64)
    sums = np.transpose([np.bincount(bins, weights, _BINS) for weights in (None, probabilities, won)])
    return [Calibration(int(bids), predicted / bids, wins / bids) for bids, predicted, wins in sums.tolist() if bids]
