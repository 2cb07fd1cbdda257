import copy

import numpy as np
import pytest

import crossbandit as cb
from crossbandit.auctions.offline import rows
from crossbandit.auctions.policies.curve import EXACT


def teach(bidder, segment, prices):
    for price in prices:
        bid = bidder.bid(100, segment=segment)
        bidder.observe(bid, bid.price >= price, price)
    return bidder


def test_the_common_start_is_counted_once():
    base = teach(cb.Bidder(tick=1, strategy="constant"), None, [9] * 100)
    fleet = [teach(copy.deepcopy(base), None, [price] * 50) for price in (19, 29, 29)]
    merged = cb.merge(fleet, base=base)
    exact = merged.engine.model.policy.curve.counts[0, EXACT]
    assert exact[exact > 0.5].tolist() == pytest.approx([100, 50, 100], rel=0.01)
    assert merged.lessons == 250


def test_segments_are_matched_by_name():
    first, second = cb.Bidder(tick=1), cb.Bidder(tick=1)
    for _ in range(1500):
        teach(teach(first, "cheap", [10]), "middle", [35])
        teach(teach(second, "dear", [60]), "cheap", [10])
    merged = cb.merge([first, second])
    assert [merged.bid(100, segment=name).price for name in ("cheap", "middle", "dear")] == pytest.approx(
        [10, 35, 60], abs=2
    )


def test_counting_twice_is_refused():
    base = teach(cb.Bidder(tick=1), None, [10] * 5)
    first, second = (teach(copy.deepcopy(base), None, [20] * 5) for _ in range(2))
    for bidders, start in [([first, second], None), ([first, first], base), ([first, second], first)]:
        with pytest.raises(cb.InputError, match="counted twice"):
            cb.merge(bidders, base=start)
    with pytest.raises(cb.InputError, match=r"tick 0\.01"):
        cb.merge([first, cb.Bidder()])


def test_adopting_keeps_pending_bids_with_their_segments_and_campaigns():
    bidder = cb.Bidder(tick=1)
    bidder.configure(campaign="shoes", budget=cb.Budget(10**6, auctions=200))
    bids = [bidder.bid(100, segment="mine", campaign="shoes") for _ in range(200)]
    bidder.adopt(teach(cb.Bidder(tick=1), "theirs", [10] * 200))
    assert {bidder.observe(bid, False, 100) for bid in bids[1:]} | {bidder.observe(bids[0], True)} == {"applied"}
    mine, theirs = (bidder.win_curve(100, name, [50]).chances[0] for name in ("mine", "theirs"))
    assert mine < 0.2 < 0.5 < theirs
    assert (bidder.lessons, bidder.stats("shoes").spend) == (400, bids[0].price)


def test_tie_rules_and_the_daily_cycle_travel_with_the_model():
    first, second = cb.Bidder(tick=1), cb.Bidder(tick=1)
    for bidder, exchange, won in ((first, "north", False), (second, "south", True), (second, "west", False)):
        bid = bidder.bid(100, exchange=exchange)
        bidder.observe(bid, won, bid.price)
    rows.learn_traffic(second, np.r_[np.arange(0, 86_400, 10.0), np.arange(0, 43_200, 5.0)])
    third = cb.Bidder(tick=1)
    third.bid(100, exchange="west")
    third.adopt(cb.merge([first, second]))
    ties_lose = {name: found.ties_lose for name, found in third.exchange_stats().items()}
    assert ties_lose == {"west": True, "north": True, "south": False}
    assert third.engine.traffic.between(0, 0, 43_200) == pytest.approx(0.75 * 86_400, rel=0.02)


def test_buyers_share_a_model_whatever_their_format_but_sellers_do_not():
    assert cb.merge([teach(cb.Bidder(tick=1, auction="second-price"), None, [10] * 5), cb.Bidder(tick=1)]).lessons == 5
    with pytest.raises(cb.InputError, match="for procurement"):
        cb.merge([cb.Bidder(tick=1), cb.Bidder(tick=1, auction="procurement")])


@pytest.mark.parametrize("strategy", ["constant", "histogram", "lognormal"])
def test_other_strategies_merge_too(strategy):
    prices = np.random.default_rng(0).integers(18, 23, 3000).tolist()
    merged = cb.merge([cb.Bidder(tick=1, strategy=strategy), teach(cb.Bidder(tick=1, strategy=strategy), None, prices)])
    assert 20 <= merged.bid(100).price <= 30
