"""What the default strategy earns on simulated markets."""

from statistics import NormalDist

import numpy as np
import pyarrow.parquet as pq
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
    # From 20,000 auctions after the change. Wins and losses alone take longer to place some markets' point masses.
    assert steps[356:].sum() > (0.92 if feedback == "binary" else 0.95) * after.hindsight.steps[200:].sum()


@pytest.mark.parametrize("scale", [0.001, 1000])
def test_the_unit_of_money_does_not_matter(scale):
    log = markets.market("spiky", 30_000, SEED)
    scaled = {name: column * scale for name, column in log.items()}
    assert share(scaled, tick=scale) == pytest.approx(share(log), abs=1e-6)


@pytest.mark.parametrize("feedback", REVEALS)
@pytest.mark.parametrize(("tick", "price"), [(1, 37), (0.01, 1.35)])
def test_it_bids_a_tick_above_a_point_mass_where_ties_lose(tick, price, feedback):
    log = {"value": np.full(20_000, 3.0 * price), "price": np.full(20_000, price)}
    for ties, best in (("win", price), ("lose", price + tick)):
        bids = cb.replay(log, ["auto"], feedback=feedback, tick=tick, ties=ties).results[0].shown[:, 1]
        # Wins and losses alone are slow to show that a bid which always wins could be a tick lower.
        assert best - 1e-9 <= np.median(bids) <= best * (1.03 if (ties, feedback) == ("lose", "binary") else 1) + 1e-9


@pytest.mark.parametrize("feedback", ["full", "binary"])
def test_it_does_not_overpay_for_rare_high_values(feedback):
    log = markets.market("spiky", 100_000, SEED)
    log["value"][20_000::2000] = np.geomspace(2000, 200_000, 40)
    assert share(log, feedback=feedback) > 0.95


def test_it_bids_the_floor_when_no_rival_does():
    log = {"value": np.full(5000, 30.0), "price": np.zeros(5000), "floor": np.tile([12.37, 21.11], 2500)}
    assert share(log, tick=0.01, zero="price") > 0.99


@pytest.mark.parametrize("feedback", ["full", "binary"])
def test_segments_with_point_masses_of_their_own(feedback):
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


@pytest.mark.parametrize("feedback", ["full", "binary"])
def test_it_follows_rivals_that_bid_a_markup_on_the_floor(feedback):
    rng = np.random.default_rng(SEED)
    floors, values = rng.lognormal(4, 0.7, 30_000).round() + 1, rng.lognormal(4.9, 0.5, 30_000)
    log = {"value": values, "floor": floors, "price": np.ceil(floors * rng.uniform(1, 1.3, 30_000))}
    rule = np.maximum(values - np.ceil(1.3 * floors), 0).sum()
    assert cb.replay(log, ["auto"], feedback=feedback, tick=1).results[0].surplus > 0.97 * rule


def additive(auctions):
    """A log whose ln(price) is normal around a sum of four effects, and the surplus of the true best bids."""
    rng = np.random.default_rng(SEED)
    log = {f"f{size}": rng.integers(size, size=auctions) for size in (5, 10, 20, 40)}
    medians = np.log(50) + sum(rng.normal(0, 0.3, 40)[column] for column in log.values())
    values, prices = rng.lognormal(4.7, 0.5, auctions), np.ceil(rng.lognormal(medians, 0.35))
    bids, scores = np.unique(np.geomspace(1, 400, 120).round()), np.linspace(-6, 6, 601)
    chances = np.interp((np.log(bids) - medians[:, None]) / 0.35, scores, list(map(NormalDist().cdf, scores)))
    best = bids[((values[:, None] - bids) * chances).argmax(axis=1)]
    return log | {"value": values, "price": prices}, list(log), ((values - best) * (best >= prices)).sum()


def test_additive_features_are_learned_whatever_their_order_and_the_noise_beside_them():
    (log, features, best), rng = additive(50_000), np.random.default_rng(SEED)
    noise = {"id": np.arange(50_000).astype(str), "real": rng.random(50_000)}
    noise |= {f"n{size}": rng.integers(size, size=50_000) for size in (3, 100, 3000)}
    plain, reordered, noisy = (
        cb.replay(log | noise, ["auto"], tick=1, features=names).results[0].surplus
        for names in (features, features[::-1], [*noise, *features])
    )
    assert plain == reordered > 0.99 * best
    assert noisy > 0.993 * plain


def test_two_features_that_matter_only_together():
    rng = np.random.default_rng(SEED)
    site, size = rng.choice(list("ab"), (2, 10_000))
    log = {"value": np.full(10_000, 100), "price": np.where(site == size, 20, 70), "site": site, "size": size}
    assert cb.replay(log, ["auto"], tick=1, features=["site", "size"]).results[0].share_of_optimal > 0.97


@pytest.mark.parametrize("feedback", ["full", "binary"])
def test_a_seller_learns_a_ratio_to_the_ceiling_from_few_contracts(feedback):
    rng = np.random.default_rng(SEED)
    ceilings = (10 ** rng.uniform(5, 8.5, 600)).round()
    log = {"value": ceilings * rng.uniform(0.6, 0.8, 600), "price": (ceilings * rng.normal(0.9, 0.02, 600)).round()}
    told = ((0.87 * ceilings - log["value"]) * (0.87 * ceilings <= log["price"])).sum()
    outcome = cb.replay(log | {"ceiling": ceilings}, ["auto"], auction="procurement", feedback=feedback)
    assert outcome.results[0].surplus > (0.93 if feedback == "full" else 0.8) * told


@pytest.mark.parametrize("feedback", ["full", "binary"])
def test_it_does_not_bid_far_above_every_price(feedback, tmp_path):
    rng = np.random.default_rng(SEED)
    log = {"value": 20 * (1 + rng.pareto(1.0, 50_000)), "price": rng.lognormal(4, 0.8, 50_000).round().clip(1, 300)}
    cb.replay(log, ["auto"], tick=1, feedback=feedback, decisions=tmp_path / "bids.parquet")
    bids = pq.read_table(tmp_path / "bids.parquet")["bid"].to_numpy()
    assert np.nansum(np.maximum(bids - 300, 0)) < 0.01 * bids[bids >= log["price"]].sum()


@pytest.mark.parametrize("price", [2, 96])
@pytest.mark.parametrize("feedback", REVEALS)
def test_a_price_at_either_end_of_the_range_is_found(feedback, price):
    log = {"value": np.full(20_000, 100.0), "price": np.full(20_000, price)}
    assert late_share(cb.replay(log, ["auto"], feedback=feedback, tick=1), 0.5) > 0.9


def test_wins_and_losses_find_a_thin_margin():
    rng = np.random.default_rng(SEED)
    values = 10_000 * rng.lognormal(0, 0.5, 20_000)
    prices = np.ceil(values * rng.normal(0.9, 0.025, 20_000))
    best = max((values * (1 - share) * (values * share >= prices)).sum() for share in np.linspace(0.85, 1, 31))
    assert (
        cb.replay({"value": values, "price": prices}, ["auto"], feedback="binary", tick=1).results[0].surplus
        > 0.8 * best
    )


def test_a_seller_follows_a_thousandfold_fall_in_scale():
    rng = np.random.default_rng(SEED)
    costs = 10_000 * rng.lognormal(0, 0.5, 10_240) * np.repeat([1000, 1], 5120)
    log = {"value": costs, "price": np.floor(costs * rng.normal(1.35, 0.1, 10_240))}
    steps = cb.replay(log, ["auto"], auction="procurement", feedback="binary", tick=1).results[0].steps
    assert 1000 * steps[384:].sum() > 0.8 * steps[128:256].sum()


def test_a_delay_costs_little():
    log = markets.market("spiky", 200_000, SEED)
    prompt, late = (late_share(cb.replay(log, ["auto"], tick=1, delay=delay), 0.05) for delay in (0, 1000))
    assert late > prompt - 0.01


def test_a_search_does_not_pass_the_cap():
    bidder = cb.Bidder(tick=1)
    for _ in range(2000):
        bid = bidder.bid(100)
        bidder.observe(bid, bid.price >= 40)
    for _ in range(80):
        bidder.observe(bidder.bid(100), False)
    assert bidder.bid_many(np.full(500, 4000.0)).price.max() <= 110


def test_round_prices_close_to_the_value_are_found_from_wins_and_losses():
    rng = np.random.default_rng(SEED)
    prices = rng.choice([10, 20, 30, 50, 80, 120, 200], 20_000)
    log = {"value": 1.1 * prices * rng.lognormal(0, 0.1, 20_000), "price": prices}
    ours, simple = cb.replay(log, ["auto", "lognormal"], feedback="binary", tick=1).results
    assert ours.share_of_optimal > simple.share_of_optimal + 0.2


def later_share(bidder, rng, auctions=10_000):
    """Of optimal surplus in the second half, under binary feedback. The price scales with the feature `size`."""
    sizes, values = rng.uniform(2, 5, auctions), rng.uniform(300, 900, auctions)
    prices, earned = np.ceil(60 * sizes * rng.lognormal(0, 0.2, auctions)), np.zeros(auctions)
    for rows in np.split(np.arange(auctions), auctions // 50):
        bids = bidder.bid_many(values[rows], features={"size": sizes[rows]})
        bidder.observe_many(bids, bids.price >= prices[rows])
        earned[rows] = np.where(bids.price >= prices[rows], values[rows] - bids.price, 0)
    return earned[auctions // 2 :].sum() / np.maximum(values - prices, 0)[auctions // 2 :].sum()


@pytest.mark.parametrize("outlier", ["first number", "minimums"])
def test_outliers_do_no_lasting_harm(outlier):
    bidder = cb.Bidder(tick=1)
    if outlier == "first number":
        bidder.observe(bidder.bid(500, features={"size": 1e9}), False)
    else:
        later_share(bidder, np.random.default_rng(SEED + 1))
        for _ in range(20):
            bidder.observe(bidder.bid(500, features={"size": 3}), False, 30_000)
    clean = later_share(cb.Bidder(tick=1), np.random.default_rng(SEED))
    assert later_share(bidder, np.random.default_rng(SEED)) > clean - 0.015


def test_a_seller_who_is_told_prices_finds_a_few_rich_buyers():
    rng = np.random.default_rng(SEED)
    log = {"value": np.full(10_000, 50.0), "price": np.where(rng.random(10_000) < 0.04, 400, 5)}
    assert cb.replay(log, ["auto"], auction="procurement", tick=1).results[0].share_of_optimal > 0.8


def test_a_rare_dear_segment_is_not_taken_for_wild_prices():
    rng = np.random.default_rng(SEED)
    is_dear = rng.random(20_000) < 0.01
    prices = np.ceil(np.where(is_dear, 400, 50) * rng.lognormal(0, 0.15, 20_000))
    bidder = cb.Bidder(tick=1, strategy="lognormal")
    for rows in np.split(np.arange(20_000), 200):
        bids = bidder.bid_many(np.full(100, 1000.0), features={"site": np.where(is_dear[rows], "dear", "usual")})
        bidder.observe_many(bids, bids.price >= prices[rows], prices[rows])
    assert bidder.bid(1000, features={"site": "dear"}).price > 350
