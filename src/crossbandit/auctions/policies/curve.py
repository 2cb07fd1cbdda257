"""For the baselines: fitting a win curve F to censored outcomes, assuming only that it never falls.

A curve is the `mass` of the minimum at each of n levels, and last the mass above them all. With W wins and L losses
at a bid, E minimums seen exactly, and a Dirichlet prior of A pseudo-counts, the log posterior is

    Σ_k  W_k ln F_k  +  L_k ln(1 − F_k)  +  (E_k + A_k) ln(F_k − F_{k−1})

It is concave. With only exact and right-censored outcomes its maximum is the Kaplan–Meier curve, and with only wins and
losses it is isotonic regression, each smoothed by the prior. A term ties only neighbouring levels, so a Newton step is
a Kalman filter up the levels and a smoother back down: O(n).
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit.auctions.arrays import Floats, Whole
from crossbandit.auctions.landscape.storage import copy_in
from crossbandit.checkpoint import Arrays

WINS, LOSSES, EXACT = range(3)  # the rows of a table of counts
_CLOCK, _THEN, _NOW = range(3)
_LEAST_MASS = 1e-9
_PRIOR, _FIRMNESS = 5.0, 10.0  # the outcomes that the even prior is worth: to the fit, and to its variance
_LONGEST_WAIT = 64  # a band is refitted after the square root of its outcomes, but no more than this
_STEPS_FROM_AFAR = 4  # Newton steps after a merge


@_jit.outline
def newton_step(counts: Floats, prior: Floats, mass: Floats, scratch: Floats) -> None:
    """Move `mass` one step towards the posterior's maximum. It stays positive, and sums to 1."""
    levels = len(mass) - 1
    slack, filtered, gain = scratch[0], scratch[1], scratch[2]
    for k in range(levels + 1):
        slack[k] = mass[k] * mass[k] / (prior[k] + counts[EXACT, k])
    accumulate(mass, filtered)
    for k in range(levels):
        chance, miss = filtered[k], max(1 - filtered[k], _LEAST_MASS)
        both = 1 / (chance * miss)
        pull, push = counts[WINS, k] * miss * both, counts[LOSSES, k] * chance * both
        filtered[k], gain[k] = pull - push, (pull * miss + push * chance) * both
    _filter(slack, mass, filtered, gain)
    shift = 0.0  # of F above the top level, where it is 1
    for k in range(levels - 1, -1, -1):
        below = gain[k] * shift + (filtered[k] - gain[k] * (filtered[k] + mass[k + 1]))
        slack[k + 1], shift = shift - below, below
    slack[0] = shift
    total = 0.0
    for k in range(levels + 1):
        # A step down is taken on 1 / mass, so that it cannot reach 0.
        mass[k] = max((mass[k] + max(slack[k], 0.0)) * mass[k] / (mass[k] - min(slack[k], 0.0)), _LEAST_MASS)
        total += mass[k]
    for k in range(levels + 1):
        mass[k] *= 1 / total


@_jit.outline
def variances(counts: Floats, centre: Floats, firmness: float, mass: Floats, scratch: Floats) -> None:
    """Put in `scratch[2]` the variance of F at each level, for a prior worth `firmness` outcomes around `centre`.

    The prior is taken as a Brownian bridge. The Dirichlet's own curvature would be sure of every level that looks
    empty, so a point mass once overlooked would never be found.
    """
    levels = len(mass) - 1
    slack, unused, gain = scratch[0], scratch[1], scratch[2]
    exact = hidden = censored = 0.0
    for k in range(levels):
        exact += counts[EXACT, k]
        hidden += counts[WINS, k]
        censored += counts[WINS, k] + counts[LOSSES, k]
    # Exact minimums say nothing of a level that is hidden whenever the minimum falls on it, unless some did.
    for k in range(levels + 1):
        slack[k] = hidden
        hidden += counts[LOSSES, k] - counts[WINS, k]
    exact_per_censored = exact / (censored + 1)
    for k in range(levels + 1):
        slack[k] = centre[k] / (firmness + max(exact - exact_per_censored * slack[k], counts[EXACT, k] / mass[k]))
    accumulate(mass, gain)
    for k in range(levels):
        gain[k], unused[k] = (counts[WINS, k] + counts[LOSSES, k]) / max(gain[k] * (1 - gain[k]), _LEAST_MASS), 0.0
    _filter(slack, mass, unused, gain)
    variance = 0.0
    for k in range(levels - 1, -1, -1):
        gain[k] = variance = gain[k] * slack[k + 1] + gain[k] * gain[k] * variance


@_jit.inline
def accumulate(mass: Floats, chances: Floats) -> None:
    chance = 0.0
    for k in range(len(mass)):
        chances[k] = chance = chance + mass[k]


@_jit.outline
def _filter(slack: Floats, drift: Floats, gradient: Floats, curvature: Floats) -> None:
    """Filter a random walk whose steps have mean `drift` and variance `slack`, under quadratic log likelihoods.

    In place, `gradient` becomes the filtered mean, and `curvature` the gain with which a smoother comes back down.
    """
    # Mean and variance are kept over a common denominator, so that no level waits for a division in the one before.
    mean, variance, denominator = 0.0, slack[0], 1.0
    for k in range(len(drift) - 1):
        mean += drift[k] * denominator + variance * gradient[k]
        denominator += variance * curvature[k]
        following = variance + slack[k + 1] * denominator
        gradient[k], curvature[k], variance = mean / denominator, variance / following, following
        if denominator > 1e100:
            mean, variance, denominator = mean * 1e-100, variance * 1e-100, denominator * 1e-100


@_jit.state
class Curves(NamedTuple):
    """A win curve for each of several bands, on counts that fade, with an upper confidence bound to bid on."""

    memory: float  # outcomes, of all bands together, over which counts fade by a factor e
    bonus: float  # standard deviations, where every outcome is censored
    prior: Floats  # pseudo-counts for each level, and for above them all
    counts: Floats  # for each band, the rows WINS, LOSSES and EXACT
    masses: Floats
    bounds: Floats  # each band's win probabilities, with the bonus
    clocks: Whole  # the outcomes so far
    fitted: Whole  # for each band, the clock when it was last fitted, and its outcomes then and now
    scratch: Floats

    def add(self, band: int, row: int, level: int, weight: float) -> None:
        self.counts[band, row, level] += weight
        self.clocks[0] += 1
        self.fitted[band, _NOW] += 1
        if (self.fitted[band, _NOW] - self.fitted[band, _THEN]) ** 2 >= min(self.fitted[band, _THEN], _LONGEST_WAIT**2):
            self.refit(band)

    @_jit.outline
    def refit(self, band: int) -> None:
        counts, mass, fitted = self.counts[band], self.masses[band], self.fitted[band]
        kept, exact, total = math.exp((fitted[_CLOCK] - self.clocks[0]) / self.memory), 0.0, 1e-9
        for level in range(len(mass)):
            for row in range(3):
                counts[row, level] = max(kept * counts[row, level] - 1e-12, 0.0)
                total += counts[row, level]
            exact += counts[EXACT, level]
        fitted[_CLOCK], fitted[_THEN] = self.clocks[0], fitted[_NOW]
        newton_step(counts, self.prior, mass, self.scratch)
        variances(counts, self.prior, _FIRMNESS, mass, self.scratch)
        accumulate(mass, self.bounds[band])
        for level in range(len(mass) - 1):
            self.bounds[band, level] += self.bonus * math.sqrt(max((1 - exact / total) * self.scratch[2, level], 0.0))

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {name: getattr(self, name) for name in ("counts", "masses", "bounds", "clocks", "fitted")}

    def dump(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        return {"memory": self.memory, "bonus": self.bonus}, {name: a.copy() for name, a in self.arrays().items()}

    def restored(self, hyperparameters: dict[str, Any], arrays: Arrays) -> Self:
        copy_in(self.arrays(), arrays)
        return self._replace(memory=float(hyperparameters["memory"]), bonus=float(hyperparameters["bonus"]))

    def merge(self, others: Sequence[Self]) -> None:
        """Counts add up, and those of the common start fade as they would have in one bidder."""
        start, fitted = self.counts.copy(), self.fitted.copy()
        self.clocks[:] += sum(other.clocks - self.clocks for other in others)
        self.counts[:] *= np.exp((fitted[:, _CLOCK] - self.clocks[0]) / self.memory)[:, None, None]
        for other in others:
            remains = np.exp((fitted[:, _CLOCK] - other.fitted[:, _CLOCK]) / self.memory)[:, None, None]
            self.counts[:] += np.maximum(other.counts - remains * start, 0)
            self.fitted[:, _NOW] += other.fitted[:, _NOW] - fitted[:, _NOW]
        self.fitted[:, _CLOCK] = self.clocks[0]
        for band in np.flatnonzero(self.fitted[:, _NOW]).tolist() * _STEPS_FROM_AFAR:
            self.refit(band)


def curves(bands: int, levels: int, memory: float, bonus: float) -> Curves:
    even = np.full((bands, levels + 1), 1 / (levels + 1))
    counts, clocks, fitted = np.zeros((bands, 3, levels + 1)), np.zeros(1, np.int64), np.zeros((bands, 3), np.int64)
    return Curves(
        memory, bonus, _PRIOR * even[0], counts, even, even.cumsum(1), clocks, fitted, np.zeros((3, levels + 1))
    )
