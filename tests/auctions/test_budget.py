import copy
from datetime import datetime, timedelta, timezone

import numpy as np
import pytest

import crossbandit as cb
from crossbandit.auctions.markets import market


def best_with_a_fixed_multiplier(log, budget):
    """The surplus of the best bids on the log's own prices, with values shaded just enough to meet the budget."""
    bids = np.arange(200)
    chances = (bids[:, None] >= log["price"]).mean(axis=1)
    values, points = log["value"][:5000, None], []
    for shade in np.linspace(0.1, 1, 40):
        best = ((shade * values - bids) * chances).argmax(axis=1)
        points.append(len(log["price"]) * np.mean([best, values[:, 0] - best] * chances[best], axis=1))
    return np.interp(budget, *np.transpose(points))


@pytest.mark.parametrize("rules", [{}, {"feedback": "binary"}, {"delay": 1000}, {"delay": 100, "expire_after": 5000}])
def test_a_binding_budget_is_spent_and_spent_well(rules):
    log, budget = market("spiky", 150_000, 50), 500_000
    (result,) = cb.replay(log, ["auto"], tick=1, budget=budget, **rules).results
    # Bids that are presumed lost are not reserved in full, so only under silence can spend pass the amount.
    assert 0.98 * budget <= result.spend <= budget * (1.002 if "expire_after" in rules else 1)
    assert result.surplus > (0.93 if "delay" in rules else 0.95) * best_with_a_fixed_multiplier(log, budget)


def test_large_batches_are_paced_too():
    log, budget = market("spiky", 150_000, 50), 500_000
    bidder = cb.Bidder(tick=1, budget=cb.Budget(budget, auctions=150_000))
    for values, prices in zip(np.split(log["value"], 30), np.split(log["price"], 30), strict=True):
        bids = bidder.bid_many(values)
        bidder.observe_many(bids, bids.price >= prices, prices)
    assert bidder.stats().spend > 0.96 * budget  # each batch's bids are reserved at once, which slows the end
    assert bidder.stats().surplus > 0.93 * best_with_a_fixed_multiplier(log, budget)


def test_spend_and_reservations_never_pass_the_amount():
    bidder = cb.Bidder(tick=1, budget=cb.Budget(2.0, auctions=50), price_per=1000)
    bids = [bid for _ in range(500) if (bid := bidder.bid(100))]
    assert 1.5 < bidder.stats().reserved == pytest.approx(sum(bid.price for bid in bids) / 1000)
    for bid in bids:
        bidder.observe(bid, True)
    assert bidder.stats().spend <= 2.0


def test_a_budget_in_seconds_is_spread_over_them():
    bidder, rng, spent = cb.Bidder(tick=1, budget=cb.Budget(60_000, seconds=100)), np.random.default_rng(0), []
    for step, price in enumerate(rng.integers(1, 80, 20_000).tolist(), 1):
        if bid := bidder.bid(100, now=5000 + step / 200):
            bidder.observe(bid, bid.price >= price, price)
        if step % 5000 == 0:
            spent.append(bidder.stats().spend)
    assert spent == pytest.approx([15_000, 30_000, 45_000, 60_000], abs=3000)


def spend_at(bidder, times, **request):
    """What each auction cost, in a market whose prices are uniform up to 80."""
    costs, prices = [], np.random.default_rng(0).integers(1, 80, len(times)).tolist()
    for now, price in zip(np.asarray(times, float).tolist(), prices, strict=True):
        if bid := bidder.bid(100, now=now, **request):
            bidder.observe(bid, bid.price >= price, price, now=now)
        costs.append(bid.price if bid and bid.price >= price else 0)
    return np.array(costs)


def test_bidding_stops_when_the_seconds_run_out():
    bidder = cb.Bidder(tick=1, budget=cb.Budget(10**6, seconds=100))
    costs = spend_at(bidder, np.arange(200))
    assert (costs[:100].any(), costs[100:].any(), bidder.stats().multiplier) == (True, False, 0)
    idle = cb.Bidder(tick=1, budget=cb.Budget(10**6, seconds=100))
    assert [idle.bid(100, now=now) is None for now in (0, 1, 50_000)] == [False, False, True]


def test_a_budget_renews_at_the_users_midnight_and_carries_nothing_over():
    midnight = datetime(2026, 3, 1, tzinfo=timezone(timedelta(hours=-5)))
    bidder = cb.Bidder(tick=1, budget=cb.Budget(8000, seconds=86_400, repeat=True, start=midnight))
    days = np.r_[-0.5:1:0.0005, 2.5:4:0.0005]  # nothing comes from the second midnight until noon on the third day
    costs = spend_at(bidder, midnight.timestamp() + 1 + 86_400 * days)
    by_day = np.bincount(np.floor(days + 1e-6).astype(int) + 1, costs)
    assert by_day.tolist() == pytest.approx([0, 8000, 0, 8000, 8000], rel=0.01)
    assert by_day.max() <= 8000
    assert bidder.stats().budget_left == 8000 - by_day[-1]


def test_a_win_is_charged_to_the_period_of_its_bid():
    bidder = cb.Bidder(tick=1, budget=cb.Budget(10**6, seconds=60, repeat=True, start=0))
    late = bidder.bid(100, now=59)
    fresh = bidder.bid(100, now=61)
    bidder.observe_many([late, fresh], [True, True], now=62)
    assert (bidder.stats().spend, bidder.stats().budget_left) == (late.price + fresh.price, 10**6 - fresh.price)


def test_changing_the_amount_of_a_repeating_budget_keeps_the_periods_spend():
    bidder = cb.Bidder(tick=1, budget=cb.Budget(5000, seconds=2000, repeat=True))
    morning = spend_at(bidder, np.arange(1000)).sum()
    bidder.configure(budget=cb.Budget(6000, seconds=2000, repeat=True))
    assert 5900 < morning + spend_at(bidder, np.arange(1000, 2000)).sum() <= 6000
    bidder.configure(budget=cb.Budget(700, seconds=500))
    assert bidder.stats().budget_left == 700


def test_a_bill_above_the_bid_is_overrun():
    bidder = cb.Bidder(budget=cb.Budget(10, auctions=10))
    bid = bidder.bid(1.01, floor=1.00)
    bidder.bill(bid, 1000)
    assert (bidder.stats().budget_left, bidder.stats().overrun, bidder.bid(5.0)) == (-990, 999, None)
    bidder.bill(bid, 0.5)
    assert (bidder.stats().budget_left, bidder.stats().overrun) == (9.5, 0)


def test_scarce_reservations_go_to_the_bids_most_likely_to_win():
    bidder = cb.Bidder(tick=1)
    for step in range(500):
        for site, price in (("cheap", 20), ("dear", 20 if step % 10 == 0 else 500)):
            bid = bidder.bid(100, segment=site)
            bidder.observe(bid, bid.price >= price, price)
    bidder.configure(budget=cb.Budget(2000, auctions=1))
    made = [[bidder.bid(100, segment=site) is not None for site in ("cheap", "dear")] for _ in range(200)]
    cheap, dear = np.sum(made, axis=0)
    assert made[0] == [True, True]
    assert cheap > 1.5 * dear


def test_each_campaign_spends_its_own_budget_on_one_shared_model():
    bidder, amounts = cb.Bidder(tick=1), {f"c{number}": 2000 * number for number in range(1, 7)}
    for name, amount in amounts.items():
        bidder.configure(campaign=name, budget=cb.Budget(amount, seconds=1500))
    bidder.configure(campaign="house", budget=None)
    names, paid, rng = [*amounts, "house", None], 0, np.random.default_rng(0)
    for now in range(1500):
        bids, prices = bidder.bid_many(np.full(8, 100.0), campaign=names, now=now), rng.integers(1, 80, 8)
        bidder.observe_many(bids, bids.price >= prices, prices, now=now)
        paid += np.where(bids.price >= prices, bids.price, 0)
    found = copy.deepcopy(bidder).campaign_stats()
    assert [found[name].spend for name in names[:-1]] == paid[:-1].tolist()
    assert all(0.98 * amount < found[name].spend <= amount for name, amount in amounts.items())
    assert (found["house"].budget_left, found["house"].multiplier, found["c1"]) == (None, 1, bidder.stats("c1"))
    assert bidder.stats().spend == paid.sum()
    assert bidder.stats().actual_wins == pytest.approx(bidder.stats().predicted_wins, rel=0.1)


def test_a_campaign_that_buys_only_in_its_own_hours_learns_them():
    bidder, rng, spent = cb.Bidder(tick=1), np.random.default_rng(0), np.zeros((4, 24))
    bidder.configure(campaign="office", budget=cb.Budget(10_000, seconds=86_400, repeat=True, start=0))
    for now in range(0, 4 * 86_400, 120):
        day, hour = divmod(now // 3600, 24)
        bids = bidder.bid_many(np.full(10, 100.0), campaign="office" if 9 <= hour < 17 else None, now=now)
        bidder.observe_many(bids, won := bids.price >= rng.uniform(0, 80, 10), now=now)
        spent[day, hour] += bids.price[won].sum()
    assert spent[0, 9:17].sum() < 7000 < 9500 < spent[2, 9:17].sum() <= 10_000
    assert spent[3, 9:13].sum() == pytest.approx(5000, rel=0.15)


def test_the_bidders_budget_covers_its_campaigns():
    bidder = cb.Bidder(tick=1, budget=cb.Budget(4000, seconds=2000))
    bidder.configure(campaign="shoes", budget=cb.Budget(9000, seconds=2000))
    costs = spend_at(bidder, np.arange(2000), campaign="shoes")
    assert 3900 < costs.sum() <= 4000
    assert costs[:1000].sum() == pytest.approx(2000, rel=0.2)


def test_a_win_that_comes_after_its_bid_is_forgotten_goes_to_its_campaign():
    bidder = cb.Bidder(tick=1, max_pending=1)
    for name in ("hats", "shoes"):
        bidder.configure(campaign=name, budget=None)
    old = bidder.bid(100, campaign="shoes")
    bidder.bid(100, campaign="hats")
    assert [bidder.bill(old.id, 7), bidder.bill(old.id, 7)] == ["applied", "expired"]
    assert [bidder.stats(name).spend for name in ("hats", "shoes", None)] == [0, 7, 7]


def test_an_unknown_campaign_is_refused():
    bidder = cb.Bidder()
    calls = [
        lambda: bidder.bid(2.0, campaign="x"),
        lambda: bidder.bid_many([2.0], campaign=["x"]),
        lambda: bidder.stats("x"),
    ]
    for call in [*calls, lambda: bidder.configure(campaign="x"), lambda: bidder.configure(campaign=7, budget=None)]:
        with pytest.raises(cb.InputError, match="campaign"):
            call()
    assert (bidder.campaigns, bidder.stats().auctions) == ([], 0)


@pytest.mark.parametrize(("baseline", "paced"), [(50, 20), (90, 20), (10, 10)])
def test_the_holdout_is_compared_at_the_same_spend(baseline, paced):
    """A budget of 5 an auction allows bids of 20. A higher baseline is paced down to that, and a lower one is not."""
    bidder, rng = cb.Bidder(tick=1, holdout=0.5, budget=cb.Budget(200_000, auctions=40_000)), np.random.default_rng(0)
    for _ in range(400):
        bids, prices = bidder.bid_many(np.full(100, 100.0), baselines=baseline), rng.uniform(0, 80, 100)
        bidder.observe_many(bids, bids.price >= prices, prices)
    gain, best = bidder.stats().gain, (100 - 20) * 20 / 80
    assert gain.baseline_per_auction + gain.per_auction == pytest.approx(best, rel=0.05)
    assert gain.baseline_per_auction == pytest.approx((100 - paced) * paced / 80, rel=0.05)


@pytest.mark.parametrize(
    "settings",
    [
        {"amount": 1},
        {"amount": -1, "auctions": 5},
        {"amount": 1, "auctions": 5, "seconds": 5},
        {"amount": 1, "auctions": 5, "start": 0},
        {"amount": 1, "seconds": 5, "start": 1.8e12},
        {"amount": 1, "seconds": 5, "start": "midnight"},
        {"amount": 1, "seconds": 5, "repeat": "no"},
    ],
)
def test_bad_budgets(settings):
    with pytest.raises(cb.InputError, match="budget"):
        cb.Budget(**settings)


def test_a_budget_with_room_turns_no_bid_away_while_only_silent_bids_are_pending():
    bidder, rng, wins = cb.Bidder(price_per=1000), np.random.default_rng(0), {}
    for campaign in range(30):
        bidder.configure(campaign=str(campaign), budget=cb.Budget(10**6, auctions=10**6))
    for now, value in enumerate(rng.uniform(2, 5, 6000)):
        for bid in wins.pop(now, []):
            bidder.observe(bid, True, now=now)
        bid = bidder.bid(value, campaign=str(rng.integers(30)), now=now)
        assert bid, now
        if bid.price >= rng.lognormal(0.3, 0.5):
            wins.setdefault(now + int(rng.integers(1, 100)), []).append(bid)
