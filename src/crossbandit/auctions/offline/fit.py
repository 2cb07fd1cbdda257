"""Warm-starting a bidder from a log of bids that something else made."""

import logging
from collections.abc import Sequence

from crossbandit.auctions.bidder import Bidder
from crossbandit.auctions.live.rows import learn
from crossbandit.auctions.offline.logs import Outcomes, OwnLog
from crossbandit.tables import Source


def fit(
    log: Source,
    tick: float = 0.01,
    *,
    value: str = "value",
    bid: str = "bid",
    won: str = "won",
    min_to_win: str | None = None,
    floor: str | None = None,
    segments: Sequence[str] = (),
    features: Sequence[str] = (),
    skip_contradictions: bool = False,
    seed: int = 0,
) -> Bidder:
    """A bidder that has learned every outcome in a log, oldest first. The arguments are those of `crossbandit fit`.

    Columns named `min_to_win` and `floor` are used if there are any. `assess` also says what switching would gain.

    >>> fit({"value": [9, 9, 12], "bid": [4, 6, 5], "won": [False, True, True]}, tick=1).lessons
    3
    """
    own = OwnLog(
        log,
        tick,
        value=value,
        bid=bid,
        won=won,
        min_to_win=min_to_win,
        floor=floor,
        segments=segments,
        features=features,
        skip_contradictions=skip_contradictions,
    )
    bidder = pupil(own, seed)
    for rows in own:
        teach(bidder, rows)
    if left_out := own.counts.left_out():
        logging.getLogger("crossbandit").warning(left_out)
    return bidder


def pupil(log: OwnLog, seed: int) -> Bidder:
    bidder = Bidder(log.tick.money(1), seed=seed)
    bidder.segment_columns, bidder.feature_columns = log.segments, log.features
    return bidder


def teach(bidder: Bidder, rows: Outcomes) -> None:
    """Teach the rows that won or lost, through the same code as `observe`."""
    if not (known := rows.won | rows.lost).all():
        rows = rows[known]
    learn(bidder, rows.values, rows.floors, rows.keys, rows.whole_bids(), rows.won, rows.minimums)
