"""Checking that a nearby bid would not do as well.

Wins and losses place a pile of prices only somewhere between two bids that were tried, and a fit tends to put it at the
favourite bid. A bonus in standard deviations would never look further, though each tick saved is saved on every win to
come. So a busy cell makes a few bids a random way below its best, until its own counts rule them out. Where wins
come with their minimum it is the prices above that go unseen, so there the probes go upward.
"""

from crossbandit import _jit
from crossbandit.auctions.policies.old.curve import EXACT, LOSSES, WINS
from crossbandit.auctions.policies.old.fits import CHANCE, Fits
from crossbandit.auctions.policies.old.levels import PRICES, level_of

_DEEPEST = 0.35  # the farthest step, as a part of the best bid's margin
_RULED_OUT = 2.0  # a squared z-score


@_jit.outline
def probe(fits: Fits, cell: int, best: int, worth: float, draw: float) -> int:
    """The column to try instead of `best`, or `best` if the one that `draw` picks is ruled out."""
    counts, about = fits.cells.counts[cell], fits.cells.about[cell]
    start = about.start
    margin = worth - PRICES[start + best]
    reach = _DEEPEST * max(margin, 0.0)
    if about.upward:
        higher = PRICES[start + best] + 1 + int(reach * (0.3 + 0.7 * draw))
        return int(min(level_of(higher) - start, about.levels - 1))
    column = min(level_of(max(PRICES[start + best] - 1 - int(reach * draw * draw), 1)) - start, best - 1)
    if column < 0 or margin <= 0 or counts[EXACT, best] >= 1:
        return best
    needed = fits.rows[cell, CHANCE, best] * margin / (worth - PRICES[start + column])
    # A bid wins no more often than those above it, so their losses count against it too.
    shortfall, variance = 0.0, 0.5
    for k in range(column, best):
        shortfall += (counts[WINS, k] + counts[LOSSES, k]) * needed - counts[WINS, k]
        variance += (counts[WINS, k] + counts[LOSSES, k]) * needed * (1 - needed)
        if shortfall > 0 and shortfall * shortfall > _RULED_OUT * variance:
            return best
    return column
