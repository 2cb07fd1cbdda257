"""`Landscape` on its own."""

import numpy as np
import pandas as pd
import pytest

import crossbandit as cb


def stock(landscape, demands, features=None):
    stocks = []
    for demand in demands:
        stocks.append(landscape.quantile(0.7, features))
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
        stock = landscape.quantile(0.2)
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
    together.observe_many(table[:200], lows[:200], highs[:200])
    together.save(tmp_path / "demand.npz")
    together = cb.load(tmp_path / "demand.npz")
    together.observe_many(table[200:], lows[200:], highs[200:])
    for row in zip(rows, lows, highs, strict=True):
        singly.observe(*row)
    quantiles = together.quantile_many(0.7, table)
    assert quantiles.tolist() == [singly.quantile(0.7, row) for row in rows]
    assert (together.cdf_many(quantiles, table) >= 0.7).all()
    assert (together.cdf_many(quantiles - 0.5, table) < 0.7).all()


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
        (lambda landscape: landscape.quantile_many([0.5, 1]), "row 1"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, message):
    landscape = cb.Landscape()
    with pytest.raises(cb.InputError, match=message):
        call(landscape)
    assert landscape.observations == 0
