"""Fitting a win curve F to censored outcomes, assuming only that it never falls.

A curve is the `mass` of the minimum at each of n levels, and last the mass above them all. With W wins and L losses
at a bid, E minimums seen exactly, and a Dirichlet prior of A pseudo-counts, the log posterior is

    Σ_k  W_k ln F_k  +  L_k ln(1 − F_k)  +  (E_k + A_k) ln(F_k − F_{k−1})

It is concave. With only exact and right-censored outcomes its maximum is the Kaplan–Meier curve, and with only wins and
losses it is isotonic regression, each smoothed by the prior. A term ties only neighbouring levels, so a Newton step is
a Kalman filter up the levels and a smoother back down: O(n).
"""

from crossbandit import _jit
from crossbandit.auctions.strategies.base import Floats

WINS, LOSSES, EXACT = range(3)  # the rows of a table of counts
_LEAST_MASS = 1e-9


@_jit.outline
def newton_step(counts: Floats, prior: Floats, mass: Floats, scratch: Floats) -> None:
    """Move `mass` one step towards the posterior's maximum. It stays positive, and sums to 1."""
    levels = len(mass) - 1
    slack, filtered, spread = scratch[0], scratch[1], scratch[2]
    for k in range(levels + 1):
        slack[k] = mass[k] * mass[k] / (prior[k] + counts[EXACT, k])
    chance = shift = variance = 0.0
    for k in range(levels):
        chance += mass[k]
        over_win, over_loss = 1 / chance, 1 / max(1 - chance, _LEAST_MASS)
        pull, push = counts[WINS, k] * over_win, counts[LOSSES, k] * over_loss
        variance += slack[k]
        shrink = 1 / (1 + variance * (pull * over_win + push * over_loss))
        shift = (shift + mass[k] + variance * (pull - push)) * shrink
        variance *= shrink
        filtered[k], spread[k] = shift, variance
    shift = 0.0  # of F above the top level, where it is 1
    for k in range(levels, 0, -1):
        gain = spread[k - 1] / (spread[k - 1] + slack[k])
        below = filtered[k - 1] + gain * (shift - filtered[k - 1] - mass[k])
        slack[k], shift = shift - below, below
    slack[0] = shift
    total = 0.0
    for k in range(levels + 1):
        # A step down is taken on 1 / mass, so that it cannot reach 0.
        mass[k] = max((mass[k] + max(slack[k], 0.0)) * mass[k] / (mass[k] - min(slack[k], 0.0)), _LEAST_MASS)
        total += mass[k]
    for k in range(levels + 1):
        mass[k] /= total


@_jit.outline
def variances(counts: Floats, centre: Floats, firmness: float, mass: Floats, scratch: Floats) -> None:
    """Put in `scratch[2]` the variance of F at each level, for a prior worth `firmness` outcomes around `centre`.

    The prior is taken as a Brownian bridge. The Dirichlet's own curvature would be sure of every level that looks
    empty, so a pile of prices once overlooked would never be found.
    """
    levels = len(mass) - 1
    slack, spread = scratch[0], scratch[1]
    exact = hidden = censored = 0.0
    for k in range(levels):
        exact += counts[EXACT, k]
        hidden += counts[WINS, k]
        censored += counts[WINS, k] + counts[LOSSES, k]
    exact_per_censored = exact / (censored + 1)
    chance = variance = 0.0
    for k in range(levels):
        # Exact minimums say nothing of a level that is hidden whenever the minimum falls on it.
        slack[k] = centre[k] / (firmness + max(exact - exact_per_censored * hidden, 0.0))
        hidden += counts[LOSSES, k] - counts[WINS, k]
        chance += mass[k]
        variance += slack[k]
        variance /= 1 + variance * ((counts[WINS, k] + counts[LOSSES, k]) / max(chance * (1 - chance), _LEAST_MASS))
        spread[k] = variance
    slack[levels] = centre[levels] / (firmness + max(exact - exact_per_censored * hidden, 0.0))
    variance = 0.0
    for k in range(levels - 1, -1, -1):
        gain = spread[k] / (spread[k] + slack[k + 1])
        variance = gain * slack[k + 1] + gain * gain * variance
        scratch[2, k] = variance
