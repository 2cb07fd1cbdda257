"""Scoring bids against a log: totals, surplus over time, and paired intervals on differences."""

import numpy as np
from numpy.typing import NDArray

from crossbandit.auctions.arrays import Floats
from crossbandit.auctions.logs import Auctions
from crossbandit.auctions.replay.rules import Rules

Summary = dict[str, Floats]
BLOCKS = 64  # runs of consecutive auctions that the bootstrap resamples; long, because prices come in spells
STEPS = 8 * BLOCKS
_SHOWN = 1500


class Score:
    """Takes a log's batches in order. `surplus` is kept in STEPS equal steps, and some late bids for a plot."""

    def __init__(self, auctions: int, rules: Rules) -> None:
        self.auctions, self.done, self._rules = auctions, 0, rules
        self.surplus, self.wins, self.spend = np.zeros(STEPS), 0, 0.0
        self._rows_shown = np.unique(np.linspace(auctions // 2, auctions - 1, _SHOWN).astype(np.int64))
        self._shown = [np.zeros((0, 2))]

    def add(self, auctions: Auctions, bids: Floats, won: NDArray[np.bool_]) -> None:
        rows, auction = np.flatnonzero(won), self._rules.format
        paid = auction.paid(bids, self._rules.minimums(auctions))[rows]
        steps = (self.done + rows) * STEPS // self.auctions
        self.surplus += np.bincount(steps, auction.surplus(auctions.values[rows], paid), STEPS)
        self.wins += len(rows)
        self.spend += float(paid.sum())
        shown = self._rows_shown[slice(*np.searchsorted(self._rows_shown, [self.done, self.done + len(bids)]))]
        self._shown.append(np.column_stack([auctions.values[shown - self.done], bids[shown - self.done]]))
        self.done += len(bids)

    def summary(self) -> Summary:
        totals = {"surplus": self.surplus, "wins": self.wins, "spend": self.spend, "shown": np.concatenate(self._shown)}
        return {name: np.asarray(total, np.float64) for name, total in totals.items()}


def paired_interval(difference: Floats, yardstick: Floats) -> tuple[float, float]:
    """A 95% block-bootstrap interval for Σ difference / Σ yardstick, both given in STEPS steps."""
    draws = np.random.default_rng(0).integers(BLOCKS, size=(2000, BLOCKS))
    top, bottom = (steps.reshape(BLOCKS, -1).sum(axis=1)[draws].sum(axis=1) for steps in (difference, yardstick))
    low, high = np.quantile(top[bottom > 0] / bottom[bottom > 0], [0.025, 0.975])
    return float(low), float(high)
