import itertools

import numpy as np
import pytest

import crossbandit as cb
from crossbandit.auctions.logs import PriceLog
from crossbandit.auctions.markets import market
from crossbandit.auctions.offline.bounds import row_bounds
from crossbandit.auctions.offline.explain import explain_prices
from crossbandit.auctions.offline.logs import OwnLog
from crossbandit.auctions.ticks import tick_of

NAN = np.nan


def beats(bid, rival, floor, tie_wins):
    return (bid >= floor) & ((bid > rival) | ((bid == rival) & tie_wins))


@pytest.mark.parametrize("auction", ["first-price", "second-price", "procurement"])
@pytest.mark.parametrize(("ties", "rules"), [("win", [True]), ("lose", [False]), ("either", [True, False])])
def test_a_rows_bounds_are_the_extremes_over_every_market_that_could_have_made_it(ties, rules, auction):
    gains = {}
    for bid, ours, floor, rival, tie_wins, told in itertools.product(
        [NAN, 1, 2, 2.5, 3, 7], [NAN, 2, 3, 4], [0, 2], np.arange(0, 8, 0.25), rules, ["nothing", "outcome", "minimum"]
    ):
        won, price = beats(bid, rival, floor, tie_wins), max(rival, floor)
        row = (bid, floor, NAN if told == "nothing" else won, price if told == "minimum" else NAN, ours)
        earned = [
            beats(b, rival, floor, tie_wins) and 6 - (price if auction == "second-price" else b) for b in (ours, bid)
        ]
        gains.setdefault(row, []).append(float(earned[0]) - float(earned[1]))
    bids, floors, won, minimums, ours = np.array(list(gains)).T
    log = {"value": np.full(len(bids), 6), "bid": bids, "floor": floors, "won": won, "min_to_win": minimums}
    if auction == "procurement":  # the same market in a mirror
        log = {"won": won, "ceiling": (floors > 0) * (20 - floors)} | {
            name: 20 - log[name] for name in ("value", "bid", "min_to_win")
        }
        ours = 20 - ours
    (rows,) = OwnLog(log, 1, auction=auction).in_order()
    bounds = row_bounds(rows, ours, ties)
    # A price that is paid can come as near to a bid as it likes, and the rivals here are a quarter apart.
    near = 0.25 if auction == "second-price" else 0
    least, most = (np.array(list(map(extreme, gains.values()))) for extreme in (min, max))
    assert ((least - near <= bounds.low) & (bounds.low <= least)).all()
    assert ((most <= bounds.high) & (bounds.high <= most + near)).all()


def censored(name, factors, *, minimum=False, tie_wins=True, rows=8000):
    log, rng = market(name, rows), np.random.default_rng(1)
    log["floor"] = rng.choice([0, 12.5], rows)
    log["bid"] = np.floor(2 * log["value"] * rng.uniform(*factors, rows)) / 2
    log["won"] = beats(log["bid"], log["price"], log["floor"], tie_wins)
    return log | ({"min_to_win": np.maximum(log["price"], log["floor"])} if minimum else {})


def true_gain(log, tie_wins):
    earlier, later = ({name: column[rows] for name, column in log.items()} for rows in (np.s_[:6000], np.s_[6000:]))
    ours, theirs = (
        np.where(beats(bids, later["price"], later["floor"], tie_wins), later["value"] - bids, 0).mean()
        for bids in (cb.suggest(cb.fit(earlier, 1), later), later["bid"])
    )
    return ours - theirs


@pytest.mark.parametrize("tie_wins", [True, False])
@pytest.mark.parametrize(("name", "factors"), [("spiky", (0.8, 0.8)), ("drift", (0.3, 0.9))])
def test_the_bounds_hold_the_true_gain_and_close_on_it_given_minimums(name, factors, tie_wins):
    log = censored(name, factors, tie_wins=tie_wins)
    gain = cb.assess(log, 1).gain
    assert gain.interval[0] < gain.low < true_gain(log, tie_wins) < gain.high < gain.interval[1]
    assert gain.low < gain.estimate < gain.high
    assert gain.verdict == "cannot tell"

    log = censored(name, factors, tie_wins=tie_wins, minimum=True)
    gain = cb.assess(log, 1).gain
    assert [gain.low, gain.estimate, gain.high] == pytest.approx([true_gain(log, tie_wins)] * 3)
    assert (gain.auctions, gain.verdict, gain.ties) == (2000, "switch", "win" if tie_wins else "lose")


def test_later_rows_do_not_reach_the_model_that_is_judged():
    prices = np.repeat([10, 50], [3000, 1000])
    found = cb.assess({"value": [100] * 4000, "bid": [60] * 4000, "won": [1] * 4000, "min_to_win": prices}, 1)
    assert (found.gain.low, found.gain.high, found.gain.verdict) == (-40, -40, "stay")
    assert found.bidder.lessons == 4000


def test_the_model_is_that_of_fit_and_batches_do_not_matter(monkeypatch):
    log = censored("thin", (0.3, 0.9))
    whole = cb.assess(log, 1, segments="segment")
    monkeypatch.setattr("crossbandit.tables.table.BATCH_ROWS", 700)
    pieces, fitted = cb.assess(log, 1, segments="segment"), cb.fit(log, 1, segments="segment")
    assert (pieces.counts, pieces.gain.interval) == (whole.counts, pytest.approx(whole.gain.interval))
    for bidder in (pieces.bidder, fitted):
        np.testing.assert_array_equal(bidder.win_curve(80, "3").chances, whole.bidder.win_curve(80, "3").chances)


def test_the_unit_of_money_does_not_matter():
    log = censored("spiky", (0.3, 0.9), minimum=True)
    cents = {name: column if name == "won" else column / 100 for name, column in log.items()}
    assert cb.assess(cents, 0.01).gain.interval == pytest.approx(np.divide(cb.assess(log, 1).gain.interval, 100))


def test_the_sampling_interval_covers_the_long_run_gain():
    # The earlier rows teach it to bid about 10, which later wins half of the time; the logged bid always earns 40.
    rng, covered = np.random.default_rng(0), 0
    same = {"value": np.full(1000, 100), "bid": np.full(1000, 60), "won": np.ones(1000)}
    earlier = {name: column[:500] for name, column in same.items()} | {"min_to_win": np.full(500, 10)}
    (margin,) = 100 - cb.suggest(cb.fit(earlier, 1), {"value": [100]})
    for _ in range(80):
        log = same | {"min_to_win": np.r_[earlier["min_to_win"], rng.choice([10, 50], 500)]}
        low, high = cb.assess(log, 1, later=0.5).gain.interval
        assert high - low == pytest.approx(1.96 * margin / 500**0.5, rel=0.35)
        covered += low < margin / 2 - 40 < high
    assert covered >= 70  # a true 95% interval falls short of this once in 500 seeds


def test_calibration_shows_a_change_in_the_market():
    def error(later_scale):
        log = market("smooth", 20_000)
        log["price"][15_000:] *= later_scale
        bids = np.floor(log["value"] * np.random.default_rng(0).uniform(0.2, 0.9, 20_000))
        bins = cb.assess(log | {"bid": bids, "won": bids >= log["price"]}, 1).calibration
        assert sum(group.bids for group in bins) == 5000
        return sum(group.bids * abs(group.predicted - group.won) for group in bins) / 5000

    assert error(1) < 0.04 < 0.15 < error(2)


def test_a_long_log_is_judged_on_an_even_sample_of_its_later_rows():
    log = censored("rise", (0.3, 0.9), minimum=True)
    whole, some = (cb.assess(log, 1, later=0.75, judge=judge) for judge in (None, 1500))
    assert (whole.gain.auctions, some.gain.auctions, some.later) == (6000, 1500, 6000)
    assert some.gain.interval[0] < whole.gain.low < some.gain.interval[1]
    assert np.mean(some.backtest.rows.positions) == pytest.approx(5000, abs=150)


def test_the_guess_is_supported_only_near_the_logged_bids():
    assert cb.assess(censored("smooth", (0.1, 0.95)), 1).gain.estimate_is_supported
    assert not cb.assess(censored("smooth", (0.9, 0.9)), 1).gain.estimate_is_supported


def test_the_order_of_rows_changes_nothing_in_a_log_with_times():
    log = censored("drift", (0.3, 0.9), minimum=True) | {"time": 1.7e9 + np.arange(8000) // 500 * 3600}
    wins_first = {name: column[np.argsort(~log["won"], kind="stable")] for name, column in log.items()}
    ordered, grouped = (cb.assess(each, 1).gain for each in (log, wins_first))
    assert (grouped.low, grouped.interval, grouped.estimate) == (ordered.low, ordered.interval, ordered.estimate)


def test_a_contractor_is_told_to_bid_between_its_cost_and_the_ceiling():
    rng = np.random.default_rng(0)
    costs, rivals = rng.integers(60, 70, 2000), rng.integers(85, 95, 2000)
    log = {"value": costs, "ceiling": [100] * 2000, "bid": costs + 5, "won": [1] * 2000, "min_to_win": rivals}
    found = cb.assess(log, 1, auction="procurement")
    assert (found.gain.verdict, found.gain.logged) == ("switch", 5)
    assert 12 < found.gain.low == found.gain.high < 17
    bids = cb.suggest(found.bidder, {"value": [65, 65, 120, 0], "ceiling": [100, 75.5, 100, 0.5]})
    assert 83 <= bids[0] <= 87
    assert 65 < bids[1] <= 75
    assert np.isnan(bids[2:]).all()
    with pytest.raises(cb.InputError, match="is for procurement"):
        cb.suggest(found.bidder, log, auction="first-price")


def test_second_price_rows_are_bid_truthfully_and_judged_apart():
    prices = np.tile([4, 8], 1000)
    log = {"value": [10] * 2000, "bid": [5] * 2000, "won": prices < 5, "min_to_win": prices}
    found = cb.assess(log, 1, auction="second-price")
    assert (found.gain.logged, found.gain.low, found.gain.high) == (3, 1, 1)
    mixed = cb.assess(log | {"auction": ["first-price", "first-price", "second-price", "second-price"] * 500}, 1)
    assert (mixed.gain.auctions, mixed.gain.logged, mixed.bidder.lessons) == (248 + 2, 2.5, 2000)
    assert cb.suggest(mixed.bidder, {"value": [10, 10], "auction": ["", "second-price"]}).tolist() == [4, 10]


def randomised(design, seed=0, rows=24_000):
    log, rng = market("smooth", rows, seed), np.random.default_rng(seed)
    ticks = np.floor(log["value"])
    bids, propensities = {
        "ticks": (np.floor(rng.random(rows) * ticks) + 1, 1 / ticks),
        "multipliers": (np.floor(ticks * rng.choice(np.arange(1, 20) / 20, rows)), np.full(rows, 1 / 19)),
        "too high": (ticks - rng.integers(3, size=rows), np.full(rows, 1 / 3)),
    }[design]
    return log | {"value": ticks, "bid": bids, "won": bids >= log["price"], "propensity": propensities}


@pytest.mark.parametrize("design", ["ticks", "multipliers"])
def test_propensities_give_a_verdict_that_the_bounds_cannot(design):
    log = randomised(design)
    found = cb.assess(log, 1)
    ours, theirs = (
        np.where(bids >= log["price"][-6000:], log["value"][-6000:] - bids, 0).mean()
        for bids in (found.backtest.bids, log["bid"][-6000:])
    )
    robust = found.gain.doubly_robust
    assert found.gain.low < 0 < robust.interval[0] < ours - theirs < robust.interval[1] < found.gain.high
    assert found.gain.verdict == "switch"
    assert robust.enough < robust.randomised
    assert cb.assess(log, 1, propensity="none").gain.verdict == "cannot tell"


def test_propensities_correct_a_model_that_is_wrong():
    log = randomised("ticks")
    log["price"][-6000:] *= 2
    log["won"] = log["bid"] >= log["price"]
    found = cb.assess(log, 1)
    bids, values = found.backtest.bids, log["value"][-6000:]
    truth = np.where(bids >= log["price"][-6000:], values - bids, 0).mean() - found.gain.logged
    expected = np.nanmean((values - bids) * found.backtest.probabilities) - found.gain.logged
    assert found.gain.doubly_robust.interval[0] < truth < found.gain.doubly_robust.interval[1] < expected


def test_random_bids_far_from_the_suggested_ones_give_no_false_confidence():
    gain = cb.assess(randomised("too high", rows=8000), 1).gain
    assert gain.doubly_robust is None or gain.doubly_robust.reached < 0.3
    assert gain.verdict == "cannot tell"


def test_the_explanation_finds_the_feature_that_matters():
    rng = np.random.default_rng(0)
    sites = rng.choice(["cheap", "dear"], 4000, p=[0.6, 0.4])
    prices = np.where(sites == "cheap", 10, 50) + rng.integers(5, size=4000)
    log = {
        "value": [100] * 4000,
        "price": prices,
        "site": sites,
        "noise": rng.integers(3, size=4000),
        "one": [1] * 4000,
    }
    features = ["noise", "one", "site"]
    fitted = cb.assess(log | {"bid": [90] * 4000, "won": [1] * 4000}, 1, min_to_win="price", features=features)
    priced = PriceLog(log, tick_of(1), described={"features": features})
    for explanation in (fitted.explain(), explain_prices(priced, priced.in_order())):
        losses = {worth.feature: worth.loss for worth in explanation.worths}
        # Shuffled, 24% of auctions lose all of 46 and 24% overpay by 40, out of a mean of 70.
        assert losses == {"site": pytest.approx(0.29, abs=0.04), "noise": pytest.approx(0, abs=0.01), "one": 0}
        by_site = explanation.landscapes[1]
        assert [curve.value for curve in by_site.curves] == ["cheap", "dear"]
        at_30 = [
            np.interp(30, by_site.bids, line) for curve in by_site.curves for line in (curve.predicted, curve.observed)
        ]
        assert at_30 == pytest.approx([1, 1, 0, 0], abs=0.05)


def test_a_short_log_gets_no_verdict():
    gain = cb.assess({"value": [20] * 40, "bid": [19] * 40, "won": [1] * 40, "min_to_win": [2] * 40}, 1).gain
    assert (gain.low > 0, gain.interval, gain.verdict) == (True, None, "cannot tell")


@pytest.mark.parametrize("later", [0, 1, NAN, "half"])
def test_later_must_be_a_fraction(later):
    with pytest.raises(cb.InputError, match="later must be"):
        cb.assess({"value": [2], "bid": [1], "won": [1]}, later=later)
