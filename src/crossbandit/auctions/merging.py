"""Pooling what a fleet of bidders has learned."""

from collections.abc import Iterable

import numpy as np

from crossbandit.auctions.bidder import Bidder
from crossbandit.auctions.lineage import joined
from crossbandit.errors import InputError


def merge(bidders: Iterable[Bidder], base: Bidder | None = None) -> Bidder:
    """A new bidder that knows what all of `bidders` do, and has no bids, totals or budget.

    `base` is the model that they all started from, which is counted once. Leave it out if they started from nothing.

    >>> fleet = [Bidder(tick=1), Bidder(tick=1)]
    >>> for bidder in fleet:
    ...     _ = bidder.observe(bidder.bid(50), won=False)
    >>> merge(fleet).lessons
    2
    """
    bidders = list(bidders)
    if not bidders or not all(isinstance(bidder, Bidder) for bidder in bidders):
        raise InputError("merge needs one or more bidders")
    # Copies of the models alone, so that the bidders can go on bidding meanwhile.
    merged, *relatives = (bidders[0].with_model(bidder) for bidder in [base, *bidders])
    lessons = merged.lessons + sum(relative.lessons - merged.lessons for relative in relatives)
    lineage = joined(merged.lineage, [relative.lineage for relative in relatives], lessons)
    if lineage is None:
        raise InputError(
            "some outcomes would be counted twice or not at all: give each bidder once, and as the base "
            "the very model that they all started from"
        )
    teacher = merged.engine.teacher
    teacher.policy.merge([other.engine.teacher.policy for other in relatives])
    teacher.now["lessons"] = lessons
    teacher.now["ties_lose"] = np.mean([other.engine.teacher.now[0].ties_lose for other in relatives])
    merged.lineage, merged.segment_columns = lineage, bidders[0].segment_columns
    merged.feature_columns = bidders[0].feature_columns
    return merged
