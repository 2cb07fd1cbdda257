"""What every strategy must do in every auction format."""

import copy
import itertools
import math

import numpy as np
import pytest

import crossbandit as cb
from crossbandit.auctions import formats
from crossbandit.auctions.policies import NAMES

CASES = [(name, auction) for name in NAMES for auction in formats.NAMES if name != "epoch" or auction == "first-price"]
every_case = pytest.mark.parametrize(("strategy", "auction"), CASES)


def make(strategy, auction, tick=1, **settings):
    options = {"max_value": 300 * tick} if strategy == "epoch" else {}
    return cb.Bidder(tick, strategy=strategy, auction=auction, **options | settings)


def play(bidder, values, prices, told=True, ties_win=True):
    """Returns each bid, and what it earned. These payoffs are written apart from the library's."""
    auction, bids, earned = bidder.settings["auction"], [], []
    for value, price in zip(values, prices, strict=True):
        bid, profit = bidder.bid(value), 0
        if bid:
            won = (bid.price < price if auction == "procurement" else bid.price > price) or (
                ties_win and bid.price == price
            )
            bidder.observe(bid, won, price if told or (won and auction == "second-price") else None)
            profit = won * {"first-price": value - bid.price, "second-price": value - price}.get(
                auction, bid.price - value
            )
        bids.append(bid and bid.price)
        earned.append(profit)
    return bids, np.array(earned)


def market(count, seed=0):
    rng = np.random.default_rng(seed)
    return rng.uniform(30, 90, count).tolist(), rng.integers(30, 100, count).tolist()


@every_case
def test_a_bid_is_on_the_tick_meets_its_limits_and_can_profit(strategy, auction):
    bidder, rng, made = make(strategy, auction, tick=0.01, max_bid=40), np.random.default_rng(0), 0
    for value in [2.0, 0.0, 0.01, 0.07, 0.1 + 0.2, 1e10, *rng.lognormal(0, 2, 1000).tolist()]:
        limit = min(float(rng.choice([0, 0.1 + 0.2, 0.07, 0.004, value, round(2 * value * rng.random(), 2)])), 1e10)
        if bid := bidder.bid(value, **{"ceiling" if auction == "procurement" else "floor": limit or None}):
            made += 1
            assert 0.01 <= bid.price == round(bid.price, 2) <= 40
            if auction == "procurement":
                assert value < bid.price <= (limit or math.inf)
            else:
                assert limit <= bid.price <= value
                assert (limit if auction == "second-price" else bid.price) < value
            bidder.observe(bid, bool(rng.random() < 0.3))
    assert made > 150


@every_case
@pytest.mark.parametrize(("told", "ties_win"), [(True, True), (True, False), (False, True)])
def test_a_constant_price_is_found_and_the_accounts_agree(strategy, auction, told, ties_win):
    bidder, count = make(strategy, auction), 15_000 if strategy == "epoch" else 5000
    value = 20 if auction == "procurement" else 100
    _, earned = play(bidder, [value] * count, [37] * count, told, ties_win)
    assert earned[-1000:].mean() > {"auto": 0.93, "epoch": 0.5}.get(strategy, 0.75) * abs(value - 37)
    assert (bidder.stats().surplus, bidder.stats().pending) == (earned.sum(), 0)


@every_case
def test_a_checkpoint_resumes_exactly_and_batches_match_single_calls(strategy, auction):
    bidder = make(strategy, auction, budget=cb.Budget(20_000, auctions=2000))
    play(bidder, *market(700))
    loaded = copy.deepcopy(bidder)
    assert play(loaded, *market(500, 1))[0] == play(bidder, *market(500, 1))[0]
    values, limits = market(50, 2)
    name = "ceiling" if auction == "procurement" else "floor"
    each = [bidder.bid(value, **{name: limit}) for value, limit in zip(values, limits, strict=True)]
    assert [bid and bid.price for bid in loaded.bid_many(values, **{f"{name}s": limits})] == [
        b and b.price for b in each
    ]
    assert loaded.stats() == bidder.stats()


@every_case
def test_a_budget_is_spent_but_not_passed(strategy, auction):
    bidder = make(strategy, auction, budget=cb.Budget(15_000, auctions=4000))
    play(bidder, *market(4000))
    assert (0.9 if strategy == "epoch" else 0.95) * 15_000 < bidder.stats().spend <= 15_000


@pytest.mark.parametrize("auction", formats.NAMES)
def test_an_observation_holds_exactly_the_prices_that_give_its_outcome(auction):
    """By enumeration. Where ties lose, the policy sees a bid that is one tick worse, and the same price."""
    rules = formats.format_of(auction)
    sign, prices = rules.sign(), range(14)
    for bid, step, told, price in itertools.product(range(2, 11), (0, 1), (False, True), range(1, 13)):
        won = sign * (bid - price) >= step
        seen = rules.observation(bid, won, price if told else math.nan, 0, step, False)
        alike = [other for other in prices if (sign * (bid - other) >= step) == won and (not told or other == price)]
        assert [other for other in prices if seen.above < other <= seen.at_most] == alike
        assert rules.wins(seen.bid, price) == won
    # A win whose minimum is the limit says only that no rival was beyond the limit.
    seen = rules.observation(6, True, 6 - 2 * sign, 6 - 2 * sign, 0, False)
    assert (seen.above, seen.at_most) == ((7, formats.UNBOUNDED) if sign < 0 else (-1, 4))


def test_second_price_requests_bid_the_value_pay_the_price_and_teach_first_price_bids():
    bidder = cb.Bidder(tick=1, billing="optional")
    for step in range(600):
        bid = bidder.bid(100.5, auction="second-price")
        assert bid.price == 100
        bidder.bill(bid, 37) if step % 2 else bidder.observe(bid, True, 37)
    assert bidder.stats().spend == 600 * 37
    assert np.median(bidder.bid_many([100.5] * 9).price) == 37
    unpriced, floored = bidder.bid(100, auction="second-price"), bidder.bid(100, 50, auction="second-price")
    bidder.observe_many([unpriced, floored], [True, True], [None, 20])
    assert bidder.held(-2).paid.tolist() == [100, 50]


def test_a_sellers_mistakes_are_named():
    seller = cb.Bidder(tick=1, auction="procurement", holdout=1)
    assert [bid and bid.price for bid in seller.bid_many([50] * 3, ceilings=[None, 70, 60], baselines=64.2)] == [
        65,
        65,
        None,
    ]
    bid = seller.bid(50, ceiling=51)
    for call, message in [
        (lambda: seller.bid(50, floor=10), "ceiling and not a floor"),
        (lambda: seller.bid(50, floor=10, ceiling=90), "ceiling and not a floor"),
        (lambda: seller.bid_many([50], 10), "ceiling and not a floor"),
        (lambda: seller.bid(50, auction="second-price"), "must be procurement"),
        (lambda: seller.observe(bid, True, 50), "won, so it cannot be below"),
        (lambda: seller.observe(bid, False, 52), "lost, so it cannot be above"),
        (lambda: cb.Bidder(strategy="epoch", max_value=5, auction="second-price"), "only in first-price"),
        (lambda: cb.Bidder(strategy="epoch", max_value=5).bid(2, auction="second-price"), "must be first-price"),
    ]:
        with pytest.raises(cb.InputError, match=message):
            call()
