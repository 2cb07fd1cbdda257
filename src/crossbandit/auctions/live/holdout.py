"""The comparison of this bidder's bids with the caller's own, which a random share of auctions use instead."""

import math
from dataclasses import dataclass
from typing import Any

from crossbandit import _jit, draws

NO_TRIAL, OURS, BASELINE = range(3)  # an auction's side in the comparison
_Z_95 = 1.96


@dataclass(frozen=True)
class Gain:
    """Surplus an auction from our bids, less that from the caller's, with a 95% interval."""

    per_auction: float
    low: float
    high: float
    baseline_per_auction: float
    auctions: int
    baseline_auctions: int


@_jit.inline
def is_held_out(key: int, auction: int, holdout: float) -> bool:
    return draws.uniform(key, 2 * auction + 1) < holdout  # the policy has the even draws


def gain(ours: Any, baseline: Any) -> Gain | None:
    """From each side's count of auctions, its surplus, and the sum of that surplus's squares."""
    if min(ours[0], baseline[0]) < 2:
        return None
    means, variance = [], 0.0
    for auctions, surplus, squares in (ours, baseline):
        means.append(surplus / auctions)
        variance += (squares / auctions - means[-1] ** 2) / (auctions - 1)
    difference, error = means[0] - means[1], _Z_95 * math.sqrt(max(variance, 0.0))
    return Gain(difference, difference - error, difference + error, means[1], int(ours[0]), int(baseline[0]))
