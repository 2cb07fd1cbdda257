"""The landscape's parts, against independent answers. Some run as plain Python, on a model filled compiled."""

import copy
import math
from statistics import NormalDist

import numpy as np
import pytest

import crossbandit as cb
from crossbandit import _jit
from crossbandit._jit import lanes
from crossbandit.auctions.features.keys import Request
from crossbandit.auctions.features.requests import keys_of
from crossbandit.auctions.formats import UNBOUNDED
from crossbandit.auctions.landscape.axis import Axis, Interval
from crossbandit.auctions.landscape.location import _between
from crossbandit.auctions.landscape.weights import WIDTH
from crossbandit.auctions.markets import market


def play(bidder, values, prices, floors=0.0, features=None, batch=20):
    """With every price told. Returns the bids."""
    floors, made = np.broadcast_to(floors, len(values)), []
    for start in range(0, len(values), batch):
        rows = slice(start, start + batch)
        bids = bidder.bid_many(values[rows], floors[rows], features={n: c[rows] for n, c in (features or {}).items()})
        minimums = np.maximum(prices[rows], floors[rows])
        bidder.observe_many(bids, bids.price >= minimums, minimums)
        made.append(bids.price)
    return np.concatenate(made)


@pytest.fixture(scope="module")
def bidder():
    rng, bidder = np.random.default_rng(0), cb.Bidder(tick=1)
    prices = np.where(rng.random(4000) < 0.3, 41, rng.lognormal(4, 0.6, 4000).round())
    play(bidder, rng.uniform(60, 200, 4000), prices, rng.choice([0, 30], 4000), {"site": rng.choice(["a", "b"], 4000)})
    return bidder


def use_lanes(numbers, results):
    some = lanes.load(numbers, 3)
    lanes.store(results, 0, lanes.running_total(2 * some - 1.0) / lanes.sqrt(some))
    lanes.store(results, 16, lanes.rough_rsqrt(lanes.minimum(lanes.maximum(some, 2.0), lanes.full(50))))
    lanes.store(results, 35, lanes.pick(some, lanes.floor(some)) * lanes.at_least(some, 30))
    results[32], results[33], results[34] = lanes.total(some), lanes.largest(some), lanes.last(some)


@pytest.mark.parametrize("run", [use_lanes, _jit.kernel(use_lanes)])
def test_lanes_do_what_numpy_does(run):
    numbers, results = np.random.default_rng(0).uniform(0.5, 80, 20).astype(np.float32), lanes.zeros(51)
    run(numbers, results)
    some = numbers[3:19]
    assert results[:16] == pytest.approx(np.cumsum(2 * some - 1) / np.sqrt(some), rel=1e-5)
    assert results[16:32] == pytest.approx(some.clip(2, 50) ** -0.5, rel=0.035)
    assert results[35:].tolist() == (some[some.astype(int) % 16] * (some >= 30)).tolist()
    assert results[32:35] == pytest.approx([some.sum(), some.max(), some[-1]])


@pytest.mark.parametrize(
    "interval", [(40, 41), (56, 57), (-UNBOUNDED, 30), (-UNBOUNDED, 73), (44, UNBOUNDED), (35, 90)]
)
def test_the_gradient_is_that_of_the_log_likelihood(bidder, interval):
    model, gradient = bidder.engine.model.policy.model, lanes.zeros(WIDTH)
    model.predict(Request(100.0, 30, keys_of(features={"site": "a"})))
    model.cells.differentiate(Interval(*interval), gradient)
    model.last["valid"] = False

    def log_likelihood(sums):
        model.cells.softmax(sums.astype(np.float32), 30, model.location.estimate[0], True)
        return math.log(model.cells.cdf(interval[1]) - model.cells.cdf(interval[0]))

    for direction in np.random.default_rng(0).normal(size=(4, WIDTH)):
        rise = log_likelihood(model.weights.sums + 0.02 * direction) - log_likelihood(
            model.weights.sums - 0.02 * direction
        )
        assert rise / 0.04 == pytest.approx(gradient @ direction, abs=0.02)


@pytest.mark.parametrize(("middle", "half"), [(0.3, 0.001), (-1.2, 0.4), (2.0, 1.5), (0.0, 4.0)])
def test_an_interval_moves_the_location_as_its_normal_probability_says(middle, half):
    def log_mass(shift):
        return math.log(NormalDist().cdf(middle + shift + half) - NormalDist().cdf(middle + shift - half))

    low, centre, high = map(log_mass, (-0.01, 0, 0.01))
    assert _between(middle, half)[:2] == pytest.approx(
        [(high - low) / 0.02, (2 * centre - low - high) / 1e-4], abs=1e-3
    )


def test_the_roundest_price_by_brute_force():
    steps = [unit * 10**power for power in range(5) for unit in (1, 5)]
    for low, high in np.sort(np.random.default_rng(0).integers(1, 3000, (200, 2))).tolist():
        best = max(step for step in steps for price in range(low, high + 1) if price % step == 0)
        chosen = Axis(1).roundest(low, high)
        assert low <= chosen <= high
        assert chosen % best == 0
        assert Axis(-1).roundest(-high, -low) == -chosen


@pytest.mark.parametrize("floor", [0, 30, 47])
def test_the_bid_is_the_best_of_every_tick(bidder, floor):
    values = np.array([50.0, 75.0, 120.0, 190.0])
    bids = cb.suggest(bidder, {"value": values, "floor": np.full(4, floor)})
    for value, bid in zip(values, bids, strict=True):
        prices, chances = bidder.win_curve(value, prices=np.arange(value), floor=floor)
        assert (np.diff(chances) >= -1e-6).all()
        assert not chances[:floor].any()
        assert (value - bid) * chances[int(bid)] > 0.997 * ((value - prices) * chances).max()


def test_a_point_mass_at_an_odd_price_is_found_on_a_fine_tick():
    rng = np.random.default_rng(0)
    prices = np.where(rng.random(3000) < 0.5, 1_234_567, rng.lognormal(14.3, 0.5, 3000).round())
    assert np.median(play(cb.Bidder(tick=1), rng.uniform(1.5e6, 2e6, 3000), prices)[-500:]) == 1_234_567


def test_a_correction_takes_back_most_of_what_was_learned(bidder):
    corrected, told_once, misled = (copy.deepcopy(bidder) for _ in range(3))
    for outcomes, each in ([False, True], corrected), ([True], told_once), ([False], misled):
        for _ in range(300):
            bid = each.bid(100.0, sent=50.0)
            for won in outcomes:
                each.observe(bid, won)
    right, wrong, ours = (each.win_curve(100.0, prices=[50]).chances[0] for each in (told_once, misled, corrected))
    assert abs(ours - right) < 0.2 * (right - wrong)


def test_one_off_values_give_way_to_a_busy_one():
    rng, bidder = np.random.default_rng(0), cb.Bidder(tick=1, max_segments=2000)
    sites = np.array([f"once {number}" for number in range(36_000)])
    sites[30_000::2] = "busy"
    prices = np.where(sites == "busy", 12, rng.integers(40, 90, 36_000))
    bids = play(bidder, np.full(36_000, 100.0), prices, features={"site": sites}, batch=100)
    assert np.median(bids[-1000::2]) == 12
    assert bidder.stats().feature_values <= 2000 < bidder.stats().evictions


def test_a_smaller_table_keeps_the_busiest_values(bidder):
    large, sites = copy.deepcopy(bidder), np.array([f"once {n}" if n % 2 else "busy" for n in range(2000)])
    play(large, np.full(2000, 100.0), np.where(sites == "busy", 12.0, 70.0), features={"site": sites})
    small = cb.Bidder(tick=1, max_segments=64)
    small.adopt(large)
    assert small.bid(100, features={"site": "busy"}).price == 12


def test_a_checkpoint_keeps_its_hyperparameters(bidder):
    settings, arrays = bidder._dump()
    settings["policy"]["landscape"]["cells"]["markup"] = 0.4
    retuned = cb.Bidder._restore(settings, arrays)
    assert copy.deepcopy(retuned)._dump()[0]["policy"] == settings["policy"]
    assert retuned.win_curve(99, floor=30).chances.tolist() != bidder.win_curve(99, floor=30).chances.tolist()


@pytest.mark.parametrize(
    ("name", "part", "bad"),
    [
        ("value_slots", None, 10**9),
        ("field_slots", None, -1),
        ("fields", "regressor", 99),
        ("values", "row", -3),
        ("filter", "regressors", 99),
        ("level_prices", None, 5),
        ("rows", None, np.nan),
    ],
)
def test_a_model_out_of_range_is_refused(bidder, name, part, bad):
    policy = bidder.engine.model.policy
    hyperparameters, arrays = policy.dump()
    (arrays[name][part] if part else arrays[name])[...] = bad
    with pytest.raises(ValueError, match="out of range"):
        policy.restored(hyperparameters, arrays)


def test_the_filter_stays_sound_over_millions_of_outcomes():
    log = market("tied", 1_500_000)
    outcome = cb.replay(log, ["lognormal"], tick=1)
    assert outcome.results[0].steps[-50:].sum() > 0.99 * outcome.hindsight.steps[-50:].sum()


def test_merging_one_bidder_again_and_again_changes_nothing():
    rng, bidder, base = np.random.default_rng(0), cb.Bidder(tick=1), None
    for _ in range(4):  # long enough for effects to reach their greatest precision
        sites = rng.choice(["a", "b"], 5000)
        prices = rng.lognormal(np.where(sites == "a", 3, 4), 0.4).round()
        play(bidder, np.full(5000, 100.0), prices, features={"site": sites}, batch=500)
        base = cb.merge([bidder], base)
        curves = [each.win_curve(100, features={"site": "a"}).chances for each in (bidder, base)]
        assert curves[1] == pytest.approx(curves[0], abs=1e-4)
        bidder.adopt(base)
