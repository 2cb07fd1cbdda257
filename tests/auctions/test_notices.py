"""Bids and their notices in separate tables."""

from dataclasses import asdict

import numpy as np
import pytest

import crossbandit as cb
from crossbandit.auctions.offline.logs import OwnLog
from crossbandit.auctions.ordering import joined

NAN = np.nan


def read(bids, **options):
    own = OwnLog(bids, 1, id="id", **options)
    rows = joined(list(own.in_order()))
    return rows, {name: count for name, count in asdict(own.matches).items() if count}


def bids_of(ids, **columns):
    return {"id": ids, "value": [20] * len(ids), "bid": [10] * len(ids)} | columns


def test_repeats_strays_and_a_win_after_a_loss():
    bids = bids_of(["c", "a", "b", "d", "a"], time=[30, 10, 20, 40, 10])
    wins = {"id": ["a", "a", "c", "stray"], "min_to_win": [None, 7, None, 1]}
    rows, matches = read(bids, wins=wins, losses={"id": ["b", "c", "d"], "min_to_win": [12, 15, None]})
    assert (rows.times.tolist(), rows.won.tolist()) == ([10, 20, 30, 40], [True, False, True, False])
    np.testing.assert_array_equal(rows.minimums, [7, 12, NAN, NAN])
    assert matches == {"bids": 4, "wins": 2, "losses": 2, "repeated_bids": 1, "repeated_notices": 2, "without_bid": 1}


@pytest.mark.parametrize("timed", ["both", "two zones", "bids", "neither"])
def test_the_last_bids_are_not_taken_for_losses(timed):
    # Every other bid wins, notices take 40 seconds, and all files end at the same moment.
    ids = np.arange(2000)
    heard = ids[(ids % 2 == 0) & (ids + 40 < 2000)]
    wins = {"id": heard} | {"both": {"time": heard + 40}, "two zones": {"time": heard - 3560}}.get(timed, {})
    rows, matches = read(bids_of(ids) | ({} if timed == "neither" else {"time": ids}), wins=wins)
    assert rows.won.tolist() == (rows.positions % 2 == 0).tolist() == (~rows.lost).tolist()
    assert 40 <= matches["too_recent"] == 2000 - len(rows) <= (42 if timed == "both" else 140)


def test_each_exchange_has_its_own_watermark():
    # A reports nearly every loss, at once. B reports only wins, 500 seconds late.
    ids = np.arange(4000)
    on_a, won = ids % 2 == 0, ids % 4 < 2
    bids = bids_of(ids, time=ids, exchange=np.where(on_a, "A", "B"))
    heard = ids + np.where(on_a, 1, 500)
    wins = {"id": ids[won & (heard <= 4000)], "time": heard[won & (heard <= 4000)]}
    notices = {"wins": wins, "losses": {"id": ids[on_a & ~won & (ids % 1000 != 2)]}}
    rows, _ = read(bids, **notices)
    assert rows.positions.tolist() == ids[on_a | (ids <= 3497)].tolist()
    assert rows.lost.tolist() == (~won[rows.positions]).tolist()
    rows, matches = read(bids, **notices, silence="unknown")
    assert (matches["losses"], "silent_losses" in matches) == (996, False) == (rows.lost.sum(), False)


@pytest.mark.parametrize("reports_losses", [False, True])
@pytest.mark.parametrize("cause", ["outage", "prices"])
def test_fit_learns_the_bids_that_the_live_bidder_does(cause, reports_losses):
    ids, rng = np.arange(6000), np.random.default_rng(0)
    won = rng.random(6000) < np.where((cause == "prices") & (ids >= 2000), 0.01, 0.3)
    sent = np.where(won, (cause == "prices") | (ids < 2000) | (ids >= 3000), reports_losses)
    live = cb.Bidder(tick=1, strategy="constant:0.5")
    for row in ids.tolist():
        bid = live.bid(20, now=row / 10)
        if sent[row]:
            live.observe(bid, won[row], now=row / 10)
    notices = {
        name: {"id": ids[sent & kind], "time": ids[sent & kind] / 10}
        for name, kind in [("wins", won), ("losses", ~won)]
    }
    rows, matches = read(bids_of(ids, time=ids / 10), **notices)
    assert (matches.get("in_outages", 0) >= 1000) == (cause == "outage")
    assert (rows.won | rows.lost).sum() == pytest.approx(live.lessons, abs=10)  # it cannot wait for more evidence


def test_a_deal_at_a_fixed_price_is_not_learned_and_is_priced_at_its_floor():
    log = bids_of([1, 2, 3], won=[1, 0, 1], floor=[0, 0, 10], auction=["first-price", "first-price", "fixed-price"])
    fitted = cb.fit(log, 1)
    assert fitted.lessons == 2
    deals = {"value": [20, 20], "floor": [12, 25], "auction": ["fixed-price"] * 2}
    np.testing.assert_array_equal(cb.suggest(fitted, deals), [12, NAN])


@pytest.mark.parametrize(
    ("bids", "options", "cause"),
    [
        (bids_of([1, 1], bid=[5, 6]), {}, "share their 'id' with a different bid"),
        (bids_of(["x1"]), {}, "no notice has the 'id' of any bid"),
        (bids_of([2, 1], floor=[0, 15]), {"losses": {"id": [2]}}, r"row 2 .* won under a floor of 15"),
        (bids_of([1]), {"losses": {"id": [2, None]}}, r"row 2 .* is empty"),
        (bids_of([1]), {"min_to_win": "price"}, "the notices have no column 'price'"),
        (bids_of([1]), {"wins": None, "losses": {"id": [1]}}, "need --wins"),
    ],
)
def test_refusals(bids, options, cause):
    with pytest.raises(cb.InputError, match=cause):
        read(bids, **{"wins": {"id": [1]}} | options)
