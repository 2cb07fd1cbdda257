import numpy as np
import pytest

import crossbandit as cb
from crossbandit.auctions.markets import market


def fitted(name, tick=1.0, tie_wins=True):
    log = market(name, 6000)
    bids = np.floor(0.7 * log["value"])
    won = (bids > log["price"]) | ((bids == log["price"]) & tie_wins)
    return cb.fit(log | {"bid": bids, "won": won, "min_to_win": log["price"]}, tick)


@pytest.mark.parametrize(("name", "tie_wins"), [("smooth", True), ("spiky", True), ("spiky", False)])
def test_a_suggestion_is_the_best_tick_on_the_win_curve(name, tie_wins):
    model, rng = fitted(name, tie_wins=tie_wins), np.random.default_rng(0)
    values, floors = rng.uniform(12, 190, 100), rng.choice([0, 0, 7.5, 45], 100)
    for value, floor, bid in zip(values, floors, cb.suggest(model, {"value": values, "floor": floors}), strict=True):
        prices, chances = model.win_curve(value, prices=np.arange(max(np.ceil(floor), 1), value), floor=floor)
        surplus = (value - prices) * chances
        assert (
            surplus[prices == bid].tolist() == pytest.approx([surplus.max()], rel=0.002)
            if len(prices)
            else np.isnan(bid)
        )


@pytest.mark.parametrize("explore", [False, True])
def test_bids_are_on_the_tick_from_the_floor_to_the_value(explore):
    rng = np.random.default_rng(0)
    values = np.r_[0, 0.01, 0.02, 8e9, 10 ** rng.uniform(-3, 9, 3000)]
    floors = values * rng.choice([0, 0.3, 0.999, 1.2], len(values))
    values[-1], floors[-1] = 0.32, 0.1 * 3  # a shade over 0.3
    bids = cb.suggest(fitted("spiky", 0.01), {"value": values, "floor": floors}, explore=explore)
    made = ~np.isnan(bids)
    assert ((floors <= bids) & (bids < values) & (bids == bids.round(2)))[made].all()
    assert made[values - floors > 0.021].all()


def test_a_request_gets_the_same_bid_wherever_it_stands():
    model, values = fitted("spiky"), np.random.default_rng(0).uniform(1, 300, 5000)
    np.testing.assert_array_equal(
        cb.suggest(model, {"value": values}), cb.suggest(model, {"value": values[::-1]})[::-1]
    )


def test_segments_default_to_the_models_and_a_new_one_takes_after_its_parent():
    log = {"value": [100] * 4000, "bid": [90] * 4000, "won": [1] * 4000, "min_to_win": [10, 60] * 2000}
    model = cb.fit(log | {"site": ["007", "7"] * 2000, "slot": ["top"] * 4000}, 1, segments=["site", "slot"])
    requests = {"value": [100] * 3, "site": ["007", "7", "7"], "slot": ["top", "top", "new"]}
    assert cb.suggest(model, requests).tolist() == [10, 60, 60]
    assert model.stats().segments == 4


def test_pricing_neither_spends_a_budget_nor_is_held_back_by_one():
    live = cb.Bidder(tick=1, budget=cb.Budget(50, auctions=10))
    live.adopt(fitted("spiky"))
    assert not np.isnan(cb.suggest(live, {"value": [100] * 100}, explore=True)).any()
    assert (live.stats().bids, live.stats().reserved) == (0, 0)


def test_a_model_with_no_win_curve_must_be_asked_for_its_own_bids():
    model = cb.Bidder(tick=1, strategy="constant:0.5")
    with pytest.raises(cb.InputError, match="no win curve"):
        cb.suggest(model, {"value": [10]})
    assert cb.suggest(model, {"value": [10]}, explore=True).tolist() == [5]
