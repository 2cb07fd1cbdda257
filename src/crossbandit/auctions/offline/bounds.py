"""What a logged outcome settles about a bid that was not made, and so what that bid could have gained.

The only assumption is that a stronger bid wins whenever a weaker one does. In particular, the logged bids may have
been chosen with knowledge that the log does not hold.
"""

from typing import Literal, NamedTuple

import numpy as np

from crossbandit.auctions.arrays import Floats, Mask
from crossbandit.auctions.offline.outcomes import Counts, Outcomes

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


def settled(rows: Outcomes, bids: Floats, ties: TieRule) -> tuple[Mask, Mask]:
    """Where `bids` would surely have won, and where surely not. NaN is no bid."""
    (logged, minimums, limits), bids = rows.signed(), rows.auction.sign() * bids
    tied = bids == minimums
    wins = (rows.won & (bids >= logged)) | (bids > minimums)
    loses = (rows.lost & (bids <= logged)) | (bids < minimums) | ~(bids >= limits)
    if ties == "win":
        wins |= tied
    elif ties == "lose":
        loses |= tied & (minimums > limits)  # a minimum at the floor may have had no rival behind it
    return wins, loses


def margins(rows: Outcomes, bids: Floats, prices: Floats | None = None) -> Floats:
    """What each bid earns if it wins; 0 for no bid. Where the price matters and is unknown, it is taken as the bid."""
    prices = np.where(np.isnan(rows.minimums), bids, rows.minimums) if prices is None else prices
    return np.where(np.isnan(bids), 0.0, rows.auction.surplus(rows.values, rows.auction.paid(bids, prices)))


def logged_surplus(rows: Outcomes) -> Floats:
    return margins(rows, rows.bids) * rows.won


def row_bounds(rows: Outcomes, bids: Floats, ties: TieRule) -> RowBounds:
    """Sharp bounds on the surplus of `bids`, each within its floor or ceiling, less that of the logged bids.

    Neither bid won, or both did, or only the stronger. Each case that the row allows is tried at both ends of the
    range of prices that would bring it about.
    """
    wins, loses = settled(rows, bids, ties)
    sign, (theirs, minimums, limits) = rows.auction.sign(), rows.signed()
    ours, may_have_won = sign * bids, rows.won | rows.unknown
    theirs = np.where(may_have_won | rows.lost, theirs, np.nan)
    least = np.fmax(np.fmax(limits, minimums), np.where(rows.lost, theirs, np.nan))
    most = np.fmin(minimums, np.where(rows.won, theirs, np.nan))
    between = sign * np.fmax(least, np.minimum(ours, theirs)), sign * np.fmin(most, np.fmax(ours, theirs))

    both = margins(rows, bids, rows.bids) - margins(rows, rows.bids, rows.bids)  # both would pay one price, if any
    cases = [(~wins & ~rows.won, np.zeros(len(rows))), (~loses & may_have_won, both)]
    for prices in between:
        cases.append((~loses & ~rows.won & ~(ours <= theirs), margins(rows, bids, prices)))
        cases.append((~wins & may_have_won & ~(theirs <= ours), -margins(rows, rows.bids, prices)))
    gains = [np.where(possible, gain, np.nan) for possible, gain in cases]
    return RowBounds(np.fmin.reduce(gains), np.fmax.reduce(gains), wins, loses)
