"""Bidders of every format version keep opening. `python tests/test_saved.py` records those of the installed one."""

import json
from pathlib import Path

import numpy as np
import pytest

import crossbandit as cb
from crossbandit.checkpoint import FORMAT_VERSION

SAVED = Path(__file__).with_name("saved")
VERSIONS = range(1, FORMAT_VERSION + 1)
STRATEGIES = ("auto", "constant", "histogram", "logistic", "lognormal", "epoch")
ACCOUNTS = "auctions bids wins pending expired pushed_out spend reserved budget_left overrun surplus ties_lose"
SEGMENTS = [None, "news", ("news", "top"), "games"]
FIRST_ID = 1000


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_saved_bidder_opens_whole(version, strategy):
    bidder = cb.load(SAVED / str(version) / f"{strategy}.npz")
    stats = bidder.stats()
    assert (stats.bids, stats.pending, bidder.lessons) == (3001, 1, 3000)
    assert stats.segments == (2 if strategy in ("auto", "logistic", "lognormal") else 0)
    assert stats.budget_left == pytest.approx(10**7 - stats.spend)
    assert bidder.observe(FIRST_ID + 3000, True, now=0) == "applied"
    assert 20 <= np.median([bidder.bid(100, segment=("a", "b"), now=0).price for _ in range(25)]) <= 45


@pytest.mark.parametrize("version", VERSIONS)
def test_accounts_and_pending_bids_carry_on_exactly_as_they_did(version):
    bidder = cb.load(SAVED / str(version) / "busy.npz")
    expected = json.loads((SAVED / str(version) / "busy.json").read_text())
    assert expected["settings"].items() <= bidder.settings.items()
    assert bidder.budget == cb.Budget(0.3, seconds=2000)
    assert accounts(bidder) == pytest.approx(expected["saved"], rel=1e-12)
    held = bidder.held()
    assert held.id.tolist() == list(range(FIRST_ID + expected["saved"]["bids"]))[-100:]
    assert (held.price.tolist(), np.count_nonzero(held.keys(), axis=1).tolist()) == tuple(expected["held"])
    assert settle(bidder) == expected["statuses"]
    assert accounts(bidder) == pytest.approx(expected["settled"], rel=1e-12)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_budget_carries_on_at_its_pace(version):
    bidder, rng = cb.load(SAVED / str(version) / "busy.npz"), np.random.default_rng(1)
    left = [bidder.stats().budget_left]
    for now in range(1000, 2000):
        if bid := bidder.bid(2.0, now=now):
            bidder.observe(bid, bid.price >= rng.uniform(0.2, 1.5), now=now)
        left.append(bidder.stats().budget_left)
    assert left[500] == pytest.approx(left[0] / 2, rel=0.35)
    assert bidder.bid(2.0, now=2001) is None


def test_a_full_table_of_segments_keeps_every_one():
    bidder = cb.load(SAVED / "1" / "twelve-segments.npz")  # with max_segments=12
    bids = [np.median([bidder.bid(100, segment=name, now=0).price for _ in range(9)]) for name in "abcdefghijkl"]
    assert bids == pytest.approx([23, 30, 35, 41, 46, 51, 55, 59, 63, 67, 71, 74], abs=1)  # as format 1 bid


def accounts(bidder):
    stats = bidder.stats()
    return {name: getattr(stats, name) for name in ACCOUNTS.split()} | vars(stats.gain)


def settle(bidder):
    """A win for each of the last 110 bids, which are in every state that a bid can be in."""
    last = FIRST_ID + bidder.stats().bids
    return [bidder.observe(bid_id, True, now=999) for bid_id in range(last - 110, last)]


def busy_bidder():
    """Also returns the price and the depth of segment of each bid."""
    settings = {"price_per": 1000, "expire_after": 60, "holdout": 0.3, "max_pending": 100, "silence": "unknown"}
    bidder, rng, made = cb.Bidder(budget=cb.Budget(0.3, seconds=2000), **settings), np.random.default_rng(0), []
    bidder.id_base = FIRST_ID
    for now in range(1000):
        if bid := bidder.bid(2.0, 0.1, SEGMENTS[now % 4], baseline=0.9, now=now):
            made.append((bid.price, [0, 1, 2, 1][now % 4]))
            won, news = bid.price >= rng.uniform(0.2, 1.5), rng.integers(8)
            if news:
                bidder.observe(bid, None if news == 1 else won, now=now)
            if news == 2 and won and now > 900:
                bidder.bill(bid, bid.price - 0.01, now=now)
    return bidder, made


def taught_bidder(strategy):
    options = {"max_value": 100, "feedback": "full", "horizon": 3000} if strategy == "epoch" else {}
    bidder = cb.Bidder(1, strategy=strategy, budget=cb.Budget(10**7, auctions=4000), max_pending=4, **options)
    bidder.id_base = FIRST_ID
    for _ in range(3000):
        bid = bidder.bid(100, segment=("a", "b"), now=0)
        bidder.observe(bid, bid.price >= 20, 20, now=0)
    bidder.bid(100, now=0)
    return bidder


def record(name, bidder):
    path = SAVED / str(FORMAT_VERSION) / f"{name}.npz"
    bidder.save(path)
    np.savez_compressed(path, **dict(np.load(path)))


if __name__ == "__main__":
    for strategy in STRATEGIES:
        record(strategy, taught_bidder(strategy))
    busy, made = busy_bidder()
    record("busy", busy)
    found = {"settings": busy.settings, "saved": accounts(busy), "held": list(zip(*made[-100:], strict=True))}
    found |= {"statuses": settle(busy), "settled": accounts(busy)}
    (SAVED / str(FORMAT_VERSION) / "busy.json").write_text(json.dumps(found) + "\n")
