"""Cross-learning: lending the counts of neighbouring bands of value to a cell.

Bands differ most in how often they win at all. Plain pooling would mistake that for shape, since each band favours its
own bids: a level tried only by a band that rarely wins would look hopeless to all. So each neighbour has an odds ratio
against the pooled curve, and its counts are reweighted to what they would have been at even odds.
"""

import math

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit.auctions.policies.old.base import Floats
from crossbandit.auctions.policies.old.cells import BANDS, Cells
from crossbandit.auctions.policies.old.curve import EXACT, LOSSES, WINS

REACH = 12  # bands on each side
_DISTANCE = 4.0  # bands over which a neighbour's weight falls by a factor e, for a cell with no outcomes of its own
_ODDS_PRIOR = 15.0  # the information that a band wins as often as its neighbours


@_jit.outline
def own_counts(cells: Cells, cell: int, pooled: Floats) -> None:
    about = cells.about[cell]
    for row in range(3):
        for k in range(about.levels):
            pooled[row, k] = cells.counts[cell, row, k]
    pooled[EXACT, about.levels] = about.beyond


@_jit.outline
def pooled_counts(cells: Cells, cell: int, curve: Floats, log_odds: NDArray[np.float32], pooled: Floats) -> None:
    """Pool the counts around `cell`, and move each band's `log_odds` a step closer. `curve[k + 1]` is F at level k."""
    about = cells.about[cell]
    for row in range(3):
        for k in range(about.levels + 1):
            pooled[row, k] = 0.0
    distance = _DISTANCE / math.sqrt(1 + about.outcomes / 300)
    for band in range(max(about.band - REACH, 0), min(about.band + REACH + 1, BANDS)):
        neighbour, slot = cells.sheets[about.sheet, band], band - about.band + REACH
        if not cells.about[neighbour].outcomes or abs(band - about.band) > 5 * distance:
            continue
        cells.age(neighbour)
        weight = math.exp(-abs(band - about.band) / distance - 0.2 * abs(log_odds[slot]))
        score, information = _lend(cells, neighbour, cell, weight, math.exp(log_odds[slot]), curve, pooled)
        step = (score - _ODDS_PRIOR * log_odds[slot]) / (information + _ODDS_PRIOR)
        log_odds[slot] = min(max(log_odds[slot] + min(max(step, -1.0), 1.0), -10.0), 10.0)


@_jit.outline
def _lend(
    cells: Cells, lender: int, cell: int, weight: float, odds: float, curve: Floats, pooled: Floats
) -> tuple[float, float]:
    """Add one band's reweighted counts to `pooled`. Returns the score and information of its log odds ratio."""
    theirs, ours, counts = cells.about[lender], cells.about[cell], cells.counts[lender]
    first = max(theirs.start, ours.start)
    shared = min(theirs.start + theirs.levels, ours.start + ours.levels) - first
    if shared <= 0:
        return 0.0, 0.0
    source, target = first - theirs.start, first - ours.start
    wins, losses, exact = counts[WINS, source:], counts[LOSSES, source:], counts[EXACT, source:]
    to_wins, to_losses, to_exact = pooled[WINS, target:], pooled[LOSSES, target:], pooled[EXACT, target:]
    lower, upper = curve[target:], curve[target + 1 :]
    score = information = 0.0
    weight_of_win = weight / odds
    for k in range(shared):
        tilt, tilt_below = 1 + (odds - 1) * upper[k], 1 + (odds - 1) * lower[k]
        scale = odds / (tilt * tilt_below)
        chance, chance_below = upper[k] * tilt_below * scale, lower[k] * tilt * scale
        to_wins[k] += weight_of_win * tilt * wins[k]
        to_losses[k] += weight * tilt * losses[k]
        to_exact[k] += weight_of_win * tilt * tilt_below * exact[k]
        score += wins[k] * (1 - chance) - losses[k] * chance + exact[k] * (1 - chance - chance_below)
        information += (wins[k] + losses[k] + 2 * exact[k]) * chance * (1 - chance) + 0.1 * exact[k]

    # Exact minimums outside the shared levels count as being at the lowest, or above the highest.
    under, over = 0.0, theirs.beyond
    for k in range(source):
        under += counts[EXACT, k]
    for k in range(shared, theirs.levels - source):
        over += exact[k]
    tilt = 1 + (odds - 1) * upper[shared - 1]
    chance = odds * upper[shared - 1] / tilt
    to_exact[0] += weight_of_win * under
    to_losses[shared - 1] += weight * tilt * over
    return score + under - over * chance, information + over * chance * (1 - chance)
