"""What a logged outcome settles about a bid that was not made, and so what that bid could have gained.

The only assumption is that a higher bid wins whenever a lower one does. In particular, the logged bids may have been
chosen with knowledge that the log does not hold.
"""

from typing import Literal, NamedTuple

import numpy as np

from crossbandit.auctions.arrays import Floats
from crossbandit.auctions.offline.logs import Counts, Mask, Outcomes

TieRule = Literal["win", "lose", "either"]


class RowBounds(NamedTuple):
    """The least and the most that each row could have gained, and whether the other bid is sure to win or to lose."""

    low: Floats
    high: Floats
    wins: Mask
    loses: Mask


def tie_rule(counts: Counts, seem_to_lose: bool) -> TieRule:
    """What a bid equal to the minimum does, by the log's own ties. With none, the bidder's inference stands."""
    if counts.ties_won:
        return "either" if counts.ties_lost else "win"
    return "lose" if counts.ties_lost or seem_to_lose else "win"


def settled(rows: Outcomes, bids: Floats | float, ties: TieRule) -> tuple[Mask, Mask]:
    """Where `bids` would surely have won, and where surely not. NaN is no bid."""
    tied = bids == rows.minimums
    wins = (rows.won & (bids >= rows.bids)) | (bids > rows.minimums)
    loses = (rows.lost & (bids <= rows.bids)) | (bids < rows.minimums) | ~(bids >= rows.floors)
    if ties == "win":
        wins |= tied
    elif ties == "lose":
        loses |= tied & (rows.minimums > rows.floors)  # a minimum at the floor may have had no rival behind it
    return wins, loses


def logged_surplus(rows: Outcomes) -> Floats:
    return np.where(rows.won, rows.values - rows.bids, 0.0)


def row_bounds(rows: Outcomes, bids: Floats, ties: TieRule) -> RowBounds:
    """Sharp bounds on the surplus of `bids`, each from its floor up to its value, less that of the logged bids."""
    wins, loses = settled(rows, bids, ties)
    ours, logged = np.fmax(rows.values - bids, 0), logged_surplus(rows)
    low, high = ours * wins - logged, ours * ~loses - logged
    if (unknown := np.flatnonzero(rows.unknown)).size:
        # Neither bid won, or both did, or only the higher.
        ours, theirs = ours[unknown], (rows.values - rows.bids)[unknown]
        higher = np.select([bids[unknown] > rows.bids[unknown], bids[unknown] != rows.bids[unknown]], [ours, -theirs])
        cases = np.stack([np.zeros(len(unknown)), ours - theirs, higher])
        low[unknown], high[unknown] = cases.min(axis=0), cases.max(axis=0)
    return RowBounds(low, high, wins, loses)
