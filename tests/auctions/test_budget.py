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
    assert 0.98 * budget <= result.spend <= budget
    if "delay" not in rules:
        assert result.surplus > 0.95 * best_with_a_fixed_multiplier(log, budget)


def test_large_batches_are_paced_too():
    log, budget = market("spiky", 150_000, 50), 500_000
    bidder = cb.Bidder(tick=1, budget=cb.Budget(budget, auctions=150_000))
    for values, prices in zip(np.split(log["value"], 30), np.split(log["price"], 30), strict=True):
        bids = bidder.bid_many(values)
        bidder.observe_many(bids, bids.price >= prices, prices)
    assert bidder.stats().spend > 0.98 * budget
    assert bidder.stats().surplus > 0.85 * best_with_a_fixed_multiplier(log, budget)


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


@pytest.mark.parametrize(
    "settings", [{"amount": 1}, {"amount": -1, "auctions": 5}, {"amount": 1, "auctions": 5, "seconds": 5}]
)
def test_bad_budgets(settings):
    with pytest.raises(cb.InputError, match="budget"):
        cb.Budget(**settings)
