"""Merging cells: what each relative has counted since it was a copy of a common start is added to that start."""

import math

import numpy as np

from crossbandit.auctions.policies.old.base import Relatives
from crossbandit.auctions.policies.old.cells import APPRENTICESHIP
from crossbandit.auctions.policies.old.fits import Fits

_TOTALS = ("outcomes", "foreign", "exact", "beyond")


def pool_fits(fits: Fits, others: Relatives[Fits]) -> None:
    """The start's own counts fade by as much as they did in all the relatives together, as in one bidder."""
    cells = fits.cells
    start = cells.in_use()
    seen, about, counts = cells.seen.copy(), start.about.copy(), start.counts.copy()
    for other, numbers in others:
        cells.seen[numbers] += other.cells.seen[: len(numbers)] - seen[numbers]
    for segment in np.flatnonzero(cells.seen[1:] >= APPRENTICESHIP) + 1:
        cells.promote(int(segment))
    for other, numbers in others:
        for theirs in range(1, other.cells.used[0].cells):
            facts = other.cells.about[theirs]
            owner = other.cells.owners[facts.sheet]
            ours = cells.find(numbers[owner], facts.band)
            merged = cells.about[ours]
            if cells.owners[merged.sheet] != numbers[owner]:
                continue  # there is no room for it, but its parent has counted the same outcomes
            common = ours if ours < len(about) else 0  # cell 0 is always empty
            fading = max(facts.faded - about[common].faded, 0.0)
            remains = math.exp(-fading)
            lost = math.exp(about[common].faded - merged.faded) * (1 - remains)
            change = np.maximum(other.cells.counts[theirs] - remains * counts[common], 0) - lost * counts[common]
            cells.counts[ours] = np.maximum(cells.counts[ours] + change, 0)
            for name in _TOTALS:
                added = max(facts[name] - remains * about[common][name], 0)
                merged[name] = max(merged[name] + added - lost * about[common][name], 0)
            merged.faded, merged.tide_at = merged.faded + fading, cells.tides[merged.sheet].faded
            merged.aged_at = cells.seen[numbers[owner]] - (other.cells.seen[owner] - facts.aged_at)
            if facts.due:  # a fit to start from, until the cell is next used
                fits.rows[ours], fits.log_odds[ours] = other.rows[theirs], other.log_odds[theirs]
                merged.residual, merged.residual_variance = facts.residual, facts.residual_variance
                merged.due, merged.stale, merged.since_wide = facts.due, 1.0, merged.outcomes
