"""Checkpoints of every format version keep opening. `python tests/test_saved.py` writes those of the present one."""

from pathlib import Path

import numpy as np
import pytest

import crossbandit as cb
from crossbandit.auctions.policies import NAMES
from crossbandit.checkpoint import FORMAT_VERSION

SAVED = Path(__file__).with_name("saved")
VERSIONS = range(1, FORMAT_VERSION + 1)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("strategy", NAMES)
def test_a_saved_bidder_opens_whole(version, strategy):
    bidder = cb.load(SAVED / str(version) / f"{strategy}.npz")
    stats = bidder.stats()
    assert (stats.bids, stats.pending, stats.segments, bidder.lessons) == (3001, 1, 2, 3000)
    assert stats.budget_left == pytest.approx(10**7 - stats.spend)
    assert bidder.observe(1000 + 3000, True, now=0) == "applied"
    assert 20 <= np.median([bidder.bid(100, segment=("a", "b"), now=0).price for _ in range(25)]) <= 45


def taught_bidder(strategy):
    options = {"max_value": 100, "feedback": "full", "horizon": 3000} if strategy == "epoch" else {}
    bidder = cb.Bidder(1, strategy=strategy, budget=cb.Budget(10**7, auctions=4000), max_pending=4, **options)
    bidder.id_base = 1000
    for _ in range(3000):
        bid = bidder.bid(100, segment=("a", "b"), now=0)
        bidder.observe(bid, bid.price >= 20, 20, now=0)
    bidder.bid(100, now=0)
    return bidder


if __name__ == "__main__":
    for name, saved in [*((n, taught_bidder(n)) for n in NAMES)]:
        path = SAVED / str(FORMAT_VERSION) / f"{name}.npz"
        path.parent.mkdir(exist_ok=True)
        saved.save(path)
        np.savez_compressed(path, **dict(np.load(path)))
