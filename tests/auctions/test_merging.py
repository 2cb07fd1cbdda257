import copy

import numpy as np
import pytest

import crossbandit as cb


def teach(bidder, segment, prices):
    for price in prices:
        bid = bidder.bid(100, segment=segment)
        bidder.observe(bid, bid.price >= price, price)
    return bidder


def market_counts(bidder):
    cells = bidder.engine.teacher.strategy.histogram.fits.cells
    return cells.counts[cells.sheets[0]].sum(axis=(0, 1))


def test_the_common_start_is_counted_once():
    base = teach(cb.Bidder(tick=1), None, [10] * 100)
    fleet = [teach(copy.deepcopy(base), None, [price] * 50) for price in (20, 30, 30)]
    merged = cb.merge(fleet, base=base)
    assert market_counts(merged)[[10, 20, 30]].tolist() == [100, 50, 100]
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


def test_adopting_keeps_bids_in_flight_in_their_segments():
    bidder = cb.Bidder(tick=1)
    bid = bidder.bid(100, segment="mine")
    bidder.adopt(teach(cb.Bidder(tick=1), "theirs", [10] * 20))
    assert bidder.observe(bid, True) == "applied"
    seen = bidder.engine.teacher.strategy.histogram.fits.cells.seen
    assert {path: seen[number] for number, path in enumerate(bidder.segments.paths)} == {
        (): 21,
        ("theirs",): 20,
        ("mine",): 1,
    }


@pytest.mark.parametrize("strategy", ["constant", "histogram", "lognormal"])
def test_other_strategies_merge_too(strategy):
    prices = np.random.default_rng(0).integers(18, 23, 3000).tolist()
    merged = cb.merge([cb.Bidder(tick=1, strategy=strategy), teach(cb.Bidder(tick=1, strategy=strategy), None, prices)])
    assert 20 <= merged.bid(100).price <= 30
