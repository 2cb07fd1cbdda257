"""Pooling what a fleet of bidders has learned."""

from collections.abc import Iterable

import numpy as np

from crossbandit.auctions.bidder import Bidder
from crossbandit.auctions.lineage import joined
from crossbandit.errors import InputError


def merge(bidders: Iterable[Bidder], base: Bidder | None = None) -> Bidder:
    """A new bidder that knows what all of `bidders` do, and has no bids, totals or budget.

    Parameters
    ----------
    bidders : Bidders with the same strategy and tick. They are not changed, and may go on bidding meanwhile.
    base : The model that they all started from, which is counted once. Leave it out if they started from nothing.

    >>> fleet = [Bidder(tick=1), Bidder(tick=1)]
    >>> for bidder in fleet:
    ...     _ = bidder.observe(bidder.bid(50), won=False)
    >>> merge(fleet).lessons
    2
    """
    bidders = list(bidders)
    if not bidders or not all(isinstance(bidder, Bidder) for bidder in bidders):
        raise InputError("merge needs one or more bidders")
    merged, *relatives = (bidders[0].with_model(bidder) for bidder in [base, *bidders])
    lessons = merged.lessons + sum(relative.lessons - merged.lessons for relative in relatives)
    lineage = joined(merged.lineage, [relative.lineage for relative in relatives], lessons)
    if lineage is None:
        raise InputError(
            "some outcomes would be counted twice or not at all: give each bidder once, and as the base "
            "the very model that they all started from"
        )
    merged.engine.model.policy.merge([other.engine.model.policy for other in relatives])
    merged.engine.model.lessons[0], merged.lineage = lessons, lineage
    _merge_ties(merged, relatives)
    if cycles := [cycle for other in relatives if (cycle := other.engine.traffic.cycle())[1]]:
        weights, days = zip(*cycles, strict=True)
        merged.engine.traffic.use(np.mean(weights, axis=0), max(days))
    merged.segment_columns, merged.feature_columns = bidders[0].segment_columns, bidders[0].feature_columns
    merged.exchange_column = bidders[0].exchange_column
    return merged


def _merge_ties(merged: Bidder, relatives: list[Bidder]) -> None:
    """For each exchange, take the tie rule of the bidder that has had the most outcomes from it."""
    ties = merged.engine.model.ties
    for other in relatives:
        for theirs, number in enumerate(merged.exchange_numbers(["", *other.exchanges]).tolist()):
            if other.engine.model.ties[theirs].outcomes >= ties[number].outcomes:
                ties[number] = other.engine.model.ties[theirs]
