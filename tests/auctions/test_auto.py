"""What the default strategy earns on simulated markets."""

import numpy as np
import pytest

import crossbandit as cb
from crossbandit.auctions import markets
from crossbandit.auctions.replay.rules import REVEALS

SEED = 50


def share(log, strategy="auto", **settings):
    return cb.replay(log, [strategy], **{"tick": 1} | settings).results[0].share


def late_share(outcome, start, end=1.0):
    steps = slice(int(start * 512), int(end * 512))
    return outcome.results[0].steps[steps].sum() / outcome.hindsight.steps[steps].sum()


@pytest.mark.parametrize("feedback", ["full", "binary"])
@pytest.mark.parametrize("name", markets.NAMES)
def test_auto_is_within_a_point_of_the_best_other_strategy(name, feedback):
    log = markets.market(name, 200_000, SEED)
    strategies = ["auto", "histogram", "logistic", "lognormal"]
    auto, *others = cb.replay(
        log, strategies, feedback=feedback, tick=1, segments=["segment"] * (name == "thin")
    ).results
    assert auto.share > max(other.share for other in others) - 0.01


@pytest.mark.parametrize("feedback", REVEALS)
@pytest.mark.parametrize("change", [0.5, 2])
def test_it_recovers_when_prices_halve_or_double(change, feedback):
    log = markets.market("spiky", 102_400, SEED)
    log["price"] = np.ceil(log["price"] * np.where(np.arange(102_400) < 51_200, 1 / change, 1))
    after = cb.replay({name: column[51_200:] for name, column in log.items()}, ["constant:0.5"], tick=1)
    steps = cb.replay(log, ["auto"], feedback=feedback, tick=1).results[0].steps
    # From 20,000 auctions after the change. Wins and losses alone take longer to place some markets' piles.
    assert steps[356:].sum() > (0.92 if feedback == "binary" else 0.95) * after.hindsight.steps[200:].sum()


@pytest.mark.parametrize("scale", [0.001, 1000])
def test_the_unit_of_money_does_not_matter(scale):
    log = markets.market("spiky", 30_000, SEED)
    scaled = {name: column * scale for name, column in log.items()}
    assert share(scaled, tick=scale) == pytest.approx(share(log), abs=1e-6)


@pytest.mark.parametrize("feedback", REVEALS)
@pytest.mark.parametrize(("tick", "price"), [(1, 37), (0.01, 1.35)])
def test_it_bids_a_tick_above_a_pile_where_ties_lose(tick, price, feedback):
    log = {"value": np.full(20_000, 3.0 * price), "price": np.full(20_000, price)}
    for ties, best in (("win", price), ("lose", price + tick)):
        bids = cb.replay(log, ["auto"], feedback=feedback, tick=tick, ties=ties).results[0].shown[:, 1]
        assert np.median(bids) == pytest.approx(best)


@pytest.mark.parametrize("feedback", ["full", "binary"])
def test_it_does_not_overpay_for_rare_high_values(feedback):
    log = markets.market("spiky", 100_000, SEED)
    log["value"][20_000::2000] = np.geomspace(2000, 200_000, 40)
    assert share(log, feedback=feedback) > 0.95


def test_it_bids_the_floor_when_no_rival_does():
    log = {"value": np.full(5000, 30.0), "price": np.zeros(5000), "floor": np.tile([12.37, 21.11], 2500)}
    assert share(log, tick=0.01) > 0.99


@pytest.mark.parametrize("feedback", ["full", "binary"])
def test_segments_with_piles_of_their_own(feedback):
    rng = np.random.default_rng(SEED)
    site = rng.integers(3, size=100_000)
    prices = np.where(rng.random(100_000) < 0.5, np.array([12, 33, 57])[site], rng.integers(1, 200, 100_000))
    log = {"value": rng.uniform(70, 120, 100_000), "price": prices, "site": site}
    assert share(log, feedback=feedback, segments=["site"]) > share(log, feedback=feedback) + 0.1


def test_a_new_segment_starts_from_its_parent():
    bidder = cb.Bidder(tick=1)
    for round_number in range(6000):
        site, price = [("cheap", 10), ("dear", 60)][round_number % 2]
        bid = bidder.bid(100, segment=(site, "old"))
        bidder.observe(bid, bid.price >= price, price)
    assert [bidder.bid(100, segment=(site, "new")).price for site in ("cheap", "dear")] == [10, 60]


def test_segments_beyond_the_limit_use_their_parent():
    bidder = cb.Bidder(tick=1, max_segments=3)
    assert all(bidder.bid(100, segment=("site", str(slot))) for slot in range(10))
    assert bidder.segments.paths == [(), ("site",), ("site", "0"), ("site", "1")]


def test_a_delay_costs_little():
    log = markets.market("spiky", 200_000, SEED)
    prompt, late = (late_share(cb.replay(log, ["auto"], tick=1, delay=delay), 0.05) for delay in (0, 1000))
    assert late > prompt - 0.01
