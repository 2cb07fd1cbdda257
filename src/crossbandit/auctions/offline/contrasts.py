"""Whether stronger bids win more often among like requests, as they must if bids were made without knowing prices."""

import numpy as np

from crossbandit.auctions.arrays import Floats, Mask, Whole
from crossbandit.auctions.offline.outcomes import Outcomes

SURE = 4  # standard errors
_ROWS_A_BAND = 100


def rises(rows: Outcomes, also_alike: Whole | None = None) -> Floats:
    """For rows that won or lost: the `contrast` of wins with bids, among rows of like value and floor.

    Prices may scale with the value or with the limit, so there are three: for the bid, and for its ratio to each.
    """
    alike = grouped(grouped(_bands(rows.values, len(rows) // _ROWS_A_BAND), _bands(rows.floors, 10)), also_alike)
    scales = (1.0, rows.values.clip(1), np.where(rows.floors > 0, rows.floors, rows.values.clip(1)))
    return np.array([contrast(rows.auction.sign() * rows.bids / scale, rows.won, alike) for scale in scales])


def _bands(amounts: Floats, count: int) -> Whole:
    return np.searchsorted(np.unique(np.quantile(amounts, np.linspace(0, 1, min(count, 100) + 2))), amounts)


def grouped(first: Whole, second: Whole | None = None) -> Whole:
    """A number from 0 for each distinct value, or pair of values."""
    numbers = np.unique(first, return_inverse=True)[1]
    return numbers if second is None else grouped(numbers * len(first) + grouped(second))


def contrast(amounts: Floats, events: Mask, groups: Whole) -> float:
    """How much more often events come with the larger amounts of each group, in standard errors; NaN if unknown."""
    sizes = np.bincount(groups).clip(1)
    larger = np.sign(amounts - (np.bincount(groups, amounts) / sizes)[groups])
    larger, residuals = (x - (np.bincount(groups, x) / sizes)[groups] for x in (larger, events.astype(float)))
    spread = np.sqrt(((larger * residuals) ** 2).sum())
    return float((larger * residuals).sum() / spread) if spread > SURE / 2 else np.nan
