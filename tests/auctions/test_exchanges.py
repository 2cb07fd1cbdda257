"""Each exchange's habits are learned apart, and cost little surplus. The simulated cases are the benchmark's."""

import numpy as np
import pytest

import crossbandit as cb
from benchmarks.exchanges import CASES


def run(case, scale):
    """Returns a function that gives the case's figures whose names have a word."""
    found = CASES[case](0, scale)
    return lambda word: np.array([figure for name, figure in found.items() if word in name] or [np.nan])


def test_wins_that_come_only_as_bills():
    figures = run("bills_only", 0.5)
    assert figures("surplus") > 98


def test_wins_that_are_lost_in_mediation():
    figures = run("mediation", 0.5)
    assert figures("spend") == pytest.approx(100, abs=0.01)
    assert figures("surplus").min() > 98


def test_silent_losses_under_a_one_hour_budget():
    figures = run("silent_budget", 1)
    assert figures("% spent") == pytest.approx(100, abs=1)
    assert figures("overrun").max() < 1
    assert figures("surplus").min() > 95


def test_a_slow_silent_exchange_beside_a_prompt_one():
    figures = run("two_exchanges", 0.6)
    assert figures("surplus") > 98
    assert figures("spend") == pytest.approx(100, abs=6)  # near the best bid, surplus hardly moves


def test_a_daily_cycle_of_traffic():
    figures = run("daily_cycle", 0.4)
    assert figures("surplus").min() > 97


def test_silent_losses_at_a_rate_that_fills_the_ring():
    figures = run("high_rate", 0.15)
    assert figures("surplus") > 98
    assert figures("pushed out") == 0


def billed_bidder(share, **settings):
    """One that has won 400 auctions at 50, and been billed for this share of them."""
    bidder = cb.Bidder(tick=1, strategy="constant:0.5", **settings)
    for step in range(400):
        bid = bidder.bid(100, now=step, exchange="x")
        bidder.observe(bid, True, now=step)
        if share and step % round(1 / share) == 0:
            bidder.bill(bid, 50, now=step)
    return bidder


def test_where_bills_come_a_win_is_only_reserved_and_a_loss_can_follow_it():
    bidder = billed_bidder(1)
    kept, lost = (bidder.bid(100, exchange="x") for _ in range(2))
    elsewhere = bidder.bid(100, exchange="y")
    assert bidder.observe_many([kept, lost, elsewhere], [True] * 3).tolist() == ["applied"] * 3
    assert (bidder.stats().spend, bidder.stats().reserved) == (401 * 50, 100)
    assert bidder.bill(kept, 45) == "applied"
    assert [bidder.observe(bid, False) for bid in (kept, lost, elsewhere)] == ["duplicate", "corrected", "duplicate"]
    assert (bidder.stats().spend, bidder.stats().reserved, bidder.stats().overrun) == (401 * 50 + 45, 0, 0)
    assert bidder.held(-3).won.tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("share", "billing", "charged"),
    [(0, "learned", 400), (0.05, "learned", 400), (0.5, "learned", 200), (0.5, "optional", 400)],
)
def test_unbilled_wins_are_spend_unless_the_exchange_bills_as_a_rule(share, billing, charged):
    bidder = billed_bidder(share, billing=billing)
    for now in (3000, 3001):
        bidder.bid(0, now=now)
    assert (bidder.stats().spend, bidder.stats().pending) == (50 * charged, 0)
    assert bidder.exchange_stats()["x"].bills == (charged < 400)


def test_wins_count_again_when_an_exchange_stops_billing():
    bidder = billed_bidder(1)
    for step in range(400, 3400):
        bidder.observe(bidder.bid(100, now=step, exchange="x"), True, now=step)
    assert not bidder.exchange_stats()["x"].bills
    assert bidder.stats().spend > 50 * 3000


@pytest.mark.parametrize("reports_losses", [True, False])
def test_an_outage_of_notices_does_not_break_a_budget(reports_losses):
    bidder, rng = cb.Bidder(tick=1, budget=cb.Budget(30_000, seconds=1000)), np.random.default_rng(0)
    held_back = []
    for step in range(10_000):
        bid = bidder.bid(100, now=step / 10)
        if bid and ((won := bid.price >= rng.uniform(0, 80)) or reports_losses):
            held_back.append(bid if won else None) if step > 3000 else bidder.observe(bid, bool(won), now=step / 10)
    bidder.observe_many(held_back, [True] * len(held_back), now=1000)
    assert bidder.stats().spend <= 30_000


def test_tie_rules_and_prices_are_learned_for_each_exchange():
    bidder, late = cb.Bidder(tick=1), []
    for _ in range(1500):
        for exchange, price, needed in (("ties win", 30, 30), ("ties lose", 30, 31), ("dear", 60, 60)):
            bid = bidder.bid(100, exchange=exchange)
            bidder.observe(bid, bid.price >= needed, price)
            late.append(bid.price)
    assert np.median(np.reshape(late[-900:], (-1, 3)), axis=0).tolist() == [30, 31, 60]
    assert [found.ties_lose for found in bidder.exchange_stats().values()] == [False, True, False]
    by_name, as_feature = bidder.win_curve(100, exchange="dear"), bidder.win_curve(100, features={"exchange": "dear"})
    np.testing.assert_array_equal(by_name.chances, as_feature.chances)


def test_bad_or_too_many_exchanges_are_refused_and_change_nothing():
    bidder = cb.Bidder()
    for name in (7, "x" * 201, ["a", "b"], "line\nbreak"):
        with pytest.raises(cb.InputError, match="exchange"):
            bidder.bid(2.0, exchange=name)
    with pytest.raises(cb.InputError, match="value"):
        bidder.bid(-2.0, exchange="fine")
    with pytest.raises(cb.InputError, match="at most 1,000 exchanges"):
        bidder.bid_many(np.ones(1001), exchange=[f"x{number}" for number in range(1001)])
    assert (bidder.exchanges, bidder.stats().auctions) == ([], 0)
