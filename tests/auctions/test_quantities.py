"""`Landscape` on its own."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import crossbandit as cb


def stock(landscape, demands, features=None):
    stocks = []
    for demand in demands:
        stocks.append(landscape.stock(0.7, features))
        landscape.observe(features, at_least=min(stocks[-1], demand), at_most=demand if demand < stocks[-1] else None)
    return np.array(stocks)


@pytest.mark.parametrize("scale", [0.01, 1, 1e5])
def test_it_learns_a_distribution_through_every_kind_of_censoring(scale):
    rng, landscape = np.random.default_rng(0), cb.Landscape(tick=scale)
    truth, cuts, kinds = rng.gamma(5, 12, 20_000).round(), rng.integers(10, 150, 20_000), rng.integers(3, size=20_000)
    lows = np.select([kinds == 0, kinds == 1, truth >= cuts], [truth // 20 * 20, np.minimum(truth, cuts), cuts], np.nan)
    highs = np.select([kinds == 0, truth >= cuts, kinds == 1], [truth // 20 * 20 + 19, np.nan, truth], cuts - 1)
    landscape.observe_many(at_least=lows * scale, at_most=highs * scale)
    amounts = np.arange(20, 140, 10)
    assert landscape.cdf_many(amounts * scale) == pytest.approx((truth[:, None] <= amounts).mean(axis=0), abs=0.03)


def test_a_quantity_that_scales_with_a_number_is_learned_from_few_outcomes():
    rng, landscape = np.random.default_rng(0), cb.Landscape()
    estimates = 10 ** rng.uniform(3, 7, 200)
    seen = (estimates * rng.lognormal(-0.2, 0.05, 200)).round()
    landscape.observe_many({"estimate": estimates}, seen, seen)
    new = np.array([3e3, 2e5, 5e6])
    assert landscape.quantile_many(0.5, {"estimate": new}) / new == pytest.approx(np.exp(-0.2), rel=0.05)


@pytest.mark.parametrize(("before", "after"), [(None, 50_000), (0, 30), (1, 30), (10, 100), (500, 5)])
def test_the_stock_is_never_trapped(before, after):
    rng, landscape = np.random.default_rng(0), cb.Landscape()
    stock(landscape, [] if before is None else [before] * 1000)
    assert np.median(stock(landscape, rng.poisson(after, 400))[-100:]) == pytest.approx(after, rel=0.3)


def test_one_day_without_demand_does_not_trap_a_low_quantile_at_zero():
    landscape = cb.Landscape()
    landscape.observe(None, 0, 0)
    for _ in range(600):
        stock = landscape.stock(0.2)
        landscape.observe(None, min(stock, 50), 50 if stock > 50 else None)
    assert landscape.quantile(0.2) >= 45


def test_a_few_small_counts_give_small_quantiles():
    landscape, counts = cb.Landscape(), np.random.default_rng(0).poisson(2, 30)
    landscape.observe_many(None, counts, counts)
    assert landscape.quantile(0.9) <= 7


def test_single_calls_arrays_and_checkpoints_agree(tmp_path):
    rng, singly, together = np.random.default_rng(0), cb.Landscape(0.5), cb.Landscape(0.5)
    table = pd.DataFrame({"day": rng.choice(["Fri", "Sat"], 300), "heat": rng.normal(20, 5, 300)})
    lows, rows = rng.integers(40, size=300), table.to_dict("records")
    highs = [None if low % 3 == 0 else low + low % 2 for low in lows]
    together.observe_many(table[:200], lows[:200], highs[:200], times=range(200))
    together.save(tmp_path / "demand.npz")
    together = cb.load(tmp_path / "demand.npz")
    together.observe_many(table[200:], lows[200:], highs[200:], times=pd.date_range("2026-01-01", periods=100))
    for row in zip(rows, lows, highs, strict=True):
        singly.observe(*row)
    quantiles = together.quantile_many(0.7, table)
    assert quantiles.tolist() == [singly.quantile(0.7, row) for row in rows]
    assert (together.cdf_many(quantiles, table) >= 0.7).all()
    assert (together.cdf_many(quantiles - 0.5, table) < 0.7).all()


def state(landscape):
    return {name: array.tobytes() for name, array in landscape._dump()[1].items()}


@pytest.mark.parametrize("seed", range(300, 304))
def test_lumpy_demand_earns_most_of_the_best_fixed_stocks_profit(seed):
    rng = np.random.default_rng(seed)
    demands = (rng.random(1000) < 0.5) * rng.poisson(70, 1000)

    def profit(stocks):
        return (np.minimum(stocks, demands) - 0.3 * stocks).sum()

    assert profit(stock(cb.Landscape(), demands)) > 0.85 * max(map(profit, range(100)))


def test_an_item_that_never_sells_is_seldom_stocked():
    assert 0 < (stock(cb.Landscape(), np.zeros(1500))[500:] > 0).mean() < 0.03


@pytest.mark.parametrize(("low", "high"), [(0, None), (None, None), (np.nan, np.inf), (-np.inf, np.nan)])
def test_an_observation_that_says_nothing_changes_nothing(low, high):
    landscape = cb.Landscape()
    landscape.observe_many({"day": "Fri"}, [0, 0, 4], [0, 0, np.inf])
    before = state(landscape)
    landscape.observe({"day": "Sat"}, low, high)
    landscape.observe_many({"day": "Sat"}, [low] * 2, [high] * 2)
    assert state(landscape) == before


def test_the_rows_of_one_call_have_no_order_unless_they_have_times():
    amounts = np.sort(np.random.default_rng(1).lognormal(5, 0.6, 3000).round())
    rising, falling, timed = (cb.Landscape() for _ in range(3))
    rising.observe_many(None, amounts, amounts)
    falling.observe_many(None, amounts[::-1], amounts[::-1])
    timed.observe_many(None, amounts[::-1], amounts[::-1], times=-np.arange(3000))
    assert state(rising) == state(falling)
    assert rising.quantile(0.5) == pytest.approx(np.median(amounts), rel=0.1)
    assert timed.quantile(0.5) > 2 * np.median(amounts)


def test_a_dead_item_among_many_live_ones_is_seldom_stocked():
    rng, landscape, items = np.random.default_rng(5), cb.Landscape(), {"item": [f"item {n}" for n in range(150)]}
    means, dead_stocked = rng.uniform(5, 30, 150) * (np.arange(150) >= 10), []
    for _ in range(400):
        stocks = landscape.stock_many(0.7, items)
        sold = np.minimum(stocks, rng.poisson(means))
        landscape.observe_many(items, sold, np.where(sold == stocks, np.inf, sold))
        dead_stocked.append(stocks[:10] > 0)
    assert np.mean(dead_stocked[200:]) < 0.04


@pytest.mark.parametrize(
    "times",
    [[], ["2026-02-01", "2026-01-31"], pd.period_range("2026-01", periods=2, freq="M"), np.array([3, 1], "M8[M]")],
)
def test_times_come_in_many_forms(times):
    landscape = cb.Landscape()
    landscape.observe_many(None, [4] * len(times), [4] * len(times), times=times)
    assert landscape.observations == len(times)


@pytest.mark.parametrize("heat", [None, "n/a"])
def test_a_number_that_is_missing_beside_another_feature_widens_the_answer(heat):
    rng, landscape = np.random.default_rng(6), cb.Landscape()
    heats, is_busy = rng.uniform(10, 40, 2000), rng.random(2000) < 0.5
    amounts = rng.poisson(heats * np.where(is_busy, 30, 8))
    landscape.observe_many({"heat": heats, "day": np.where(is_busy, "Sat", "Mon")}, amounts, amounts)
    low, high = landscape.quantile_many([0.1, 0.9], {"heat": heat, "day": "Sat"})
    assert np.mean((low <= amounts) & (amounts <= high), where=is_busy) == pytest.approx(0.8, abs=0.12)


def test_a_leading_zero_does_no_lasting_harm():
    rng, landscape = np.random.default_rng(2), cb.Landscape()
    amounts = np.r_[0, (rng.random(3000) < 0.6) * rng.poisson(900, 3000)]
    landscape.observe_many(None, amounts, amounts, times=np.arange(3001))
    assert landscape.quantile_many([0.3, 0.7, 0.9]) == pytest.approx(np.quantile(amounts, [0.3, 0.7, 0.9]), rel=0.02)


@pytest.mark.parametrize("codes", [[2, 31, 70], ["north", "east", "west"]])
def test_a_missing_feature_gives_the_distribution_over_its_usual_values(codes):
    rng, landscape = np.random.default_rng(3), cb.Landscape()
    stores = rng.integers(3, size=2000)
    amounts = rng.poisson(np.array([200, 60, 400])[stores])
    landscape.observe_many({"store": np.array(codes)[stores]}, amounts, amounts)
    assert landscape.quantile_many([0.1, 0.5, 0.9]) == pytest.approx(np.quantile(amounts, [0.1, 0.5, 0.9]), rel=0.3)


def test_a_number_beyond_those_seen_causes_no_jump():
    rng, landscape = np.random.default_rng(4), cb.Landscape()
    heat = rng.uniform(8, 35, 1500).round(1)
    amounts = rng.poisson(12 * heat)
    landscape.observe_many({"heat": heat}, amounts, amounts)
    medians = landscape.quantile_many(0.5, {"heat": [7, 4, 1, 0.1, 0, -5]})
    assert (np.diff(medians) <= 0.05 * medians[1:]).all()
    assert medians[3] == pytest.approx(medians[4], rel=0.05)


def test_versions_that_differ_by_a_last_zero_are_different_categories():
    landscape, amounts = cb.Landscape(), [10, 80] * 200
    landscape.observe_many({"version": ["17.1", "17.10"] * 200}, amounts, amounts)
    assert landscape.quantile_many(0.5, {"version": ["17.1", "17.10"]}) == pytest.approx([10, 80], abs=1)


def test_a_checkpoint_opens_when_a_hyperparameter_is_added_or_removed():
    settings, arrays = cb.Landscape()._dump()
    settings["hyperparameters"]["sizes"]["cells"]["retired"] = 1.0
    del settings["hyperparameters"]["sizes"]["location"]["memory"]
    assert cb.Landscape._restore(settings, arrays)._dump()[0] == cb.Landscape()._dump()[0]


def test_a_landscape_of_format_2_predicts_as_it_did():
    landscape = cb.load(Path(__file__).parents[1] / "saved" / "2" / "landscape.npz")
    assert landscape.observations == 2000
    assert landscape.quantile_many([0.2, 0.6, 0.9], {"day": "Fri", "heat": 20}).tolist() == [0, 85, 126]
    cold = landscape.quantile(0.9, {"day": "Fri", "heat": 0})
    landscape.observe({"day": "Fri", "heat": 20}, 0, 0)
    landscape.observe({"day": "Sat", "heat": 200}, 1)
    assert landscape.quantile(0.9, {"day": "Fri", "heat": 0}) == pytest.approx(cold, rel=0.2)
    assert landscape.quantile_many([0.2, 0.6, 0.9], {"day": "Fri", "heat": 20}) == pytest.approx([0, 85, 126], rel=0.1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda landscape: landscape.quantile(70), "above 0 and under 1"),
        (lambda landscape: landscape.quantile({"day": "Fri"}, 0.7), "above 0 and under 1"),
        (lambda landscape: landscape.cdf(float("nan")), "amount"),
        (lambda landscape: landscape.observe(12), "features must be a dict"),
        (lambda landscape: landscape.observe(at_least=-1), "at_least"),
        (lambda landscape: landscape.observe(at_least=5, at_most=4), "above at_most"),
        (lambda landscape: landscape.observe({"day": ["Fri"]}, 5, 5), "'day'"),
        (lambda landscape: landscape.observe_many(None, [1, 5], [1, 4]), "row 1"),
        (lambda landscape: landscape.observe_many({"day": ["Fri"]}, [1, 5]), "'day'"),
        (lambda landscape: landscape.stock_many([0.5, 1]), "row 1"),
        (lambda landscape: landscape.observe_many(None, [1, 5], times=["early", "late"]), "times"),
        (lambda landscape: landscape.quantile_many([0.5, 1]), "row 1"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, message):
    landscape = cb.Landscape()
    with pytest.raises(cb.InputError, match=message):
        call(landscape)
    assert landscape.observations == 0
