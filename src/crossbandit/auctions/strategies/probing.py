"""Checking where a pile of prices really is.

Wins and losses place a pile only somewhere between two bids that were tried, and a fit puts it on one level. A bonus in
standard deviations would never look further, though each tick saved is saved on every win to come. So a few bids bisect
the gap below the best bid, until the counts rule it out.
"""

from crossbandit import _jit
from crossbandit.auctions.strategies.cells import BANDS
from crossbandit.auctions.strategies.curve import EXACT, LOSSES, WINS
from crossbandit.auctions.strategies.fits import CHANCE, Fits

_WIDEST_GAP = 16  # levels
_WITNESSES = 4  # bands on each side whose counts are heard


@_jit.outline
def probe(fits: Fits, cell: int, best: int) -> int:
    """The column to try instead of `best`, or `best` if there is nothing to check."""
    cells, about = fits.cells, fits.cells.about[cell]
    if cells.counts[cell, EXACT, best] >= 1:
        return best
    lowest, shortfall, variance = best, 0.0, 0.5
    while lowest > max(best - _WIDEST_GAP, 0):
        # How many wins are missing, if the bids from here up win as often as the best?
        for band in range(max(about.band - _WITNESSES, 0), min(about.band + _WITNESSES + 1, BANDS)):
            witness = cells.sheets[about.sheet, band]
            offset = about.start - cells.about[witness].start
            if lowest + offset > 0 and best + offset < cells.about[witness].levels:
                chance, counts = (
                    fits.rows[witness, CHANCE, best + offset],
                    cells.counts[witness, :, lowest - 1 + offset],
                )
                shortfall += (counts[WINS] + counts[LOSSES]) * chance - counts[WINS]
                variance += (counts[WINS] + counts[LOSSES]) * chance * (1 - chance)
        if shortfall > 0 and shortfall * shortfall > fits.sharing.ruled_out * variance:
            break
        lowest -= 1
    middle = (lowest + best) // 2
    steep = fits.rows[cell, CHANCE, middle] < fits.sharing.steep * fits.rows[cell, CHANCE, best]
    return middle if steep else best
