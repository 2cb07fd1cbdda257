import numpy as np
import pytest

import crossbandit as cb
from crossbandit.auctions.markets import market
from crossbandit.auctions.offline.logs import OwnLog

HEADER = ("value", "bid", "won", "min_to_win", "floor")


def log_of(*rows):
    return dict(zip(HEADER, map(list, zip(*rows, strict=True)), strict=True))


def curve(bidder, segment=None):
    return bidder.win_curve(80, segment).chances


def test_it_learns_what_observe_would():
    log, rng = market("spiky", 3000), np.random.default_rng(0)
    values, floors = log["value"].round(2) + 12, rng.choice([0.0, 10.0], 3000)
    bids, sites = np.maximum(np.floor(values * rng.uniform(0.2, 0.9, 3000)), 10), rng.choice(["007", "NA"], 3000)
    won, minimums = bids >= log["price"], np.where(rng.random(3000) < 0.3, np.maximum(log["price"], floors), np.nan)
    live = cb.Bidder(tick=1, holdout=1)
    for value, floor, site, bid, result, minimum in zip(values, floors, sites, bids, won, minimums, strict=True):
        made = live.bid(value, floor, site, baseline=bid)
        live.observe(made, bool(result), None if np.isnan(minimum) else minimum)
    columns = {"worth": values, "offer": bids, "result": won, "least": minimums, "reserve": floors, "site": sites}
    names = {"value": "worth", "bid": "offer", "won": "result", "min_to_win": "least", "floor": "reserve"}
    fitted = cb.fit(columns, tick=1, segments=["site"], **names)
    assert fitted.lessons == live.lessons == 3000
    assert (fitted.segment_columns, fitted.stats().bids, fitted.stats().spend) == (["site"], 0, 0)
    for segment in (None, "007", "NA"):
        np.testing.assert_allclose(curve(fitted, segment), curve(live, segment), atol=1e-6)


def test_rows_that_teach_nothing_are_counted_and_change_nothing(caplog):
    taught = [(80, 40, True, None, None), (80, 30, False, 35, 5)]
    idle = [(80, None, None, None, 0), (80, None, False, 20, 0), (80, 50, None, 60, 0), (80, 3, False, 1, 9)]
    np.testing.assert_array_equal(curve(cb.fit(log_of(*idle, *taught), 1)), curve(cb.fit(log_of(*taught), 1)))
    assert caplog.messages == [
        "Rows not learned: 2 with no bid, 1 with an unknown outcome, 1 with a bid under the floor or over the ceiling."
    ]


def test_a_log_of_wins_and_blanks_is_refused_until_the_blanks_are_named():
    log = log_of(*[(80, 40, True, None, 0), (80, 30, None, None, 0)] * 20)
    with pytest.raises(cb.InputError, match=r"no losses.*--lost-if ''"):
        cb.fit(log, 1)
    assert cb.fit(log, 1, lost_if=[""]).lessons == 40


def test_a_log_with_times_and_exchanges_gives_the_model_both():
    hours = np.repeat(np.arange(48), np.tile([10] * 12 + [90] * 12, 2))
    rows, midnight = len(hours), 20_000 * 86_400
    log = {
        "timestamp": midnight + 3600 * (hours + np.random.default_rng(0).random(rows)),
        "ssp": ["a", "b"] * (rows // 2),
    }
    log |= {"value": [100] * rows, "bid": [90] * rows, "won": [1] * rows, "min_to_win": [10, 60] * (rows // 2)}
    model = cb.fit(log, 1, exchange="ssp")
    assert sorted(model.exchanges) == ["a", "b"]
    assert cb.suggest(model, {"value": [100, 100], "ssp": ["b", "a"]}).tolist() == [60, 10]
    assert not np.isnan(cb.suggest(model, {"value": [100]})).any()
    assert model.engine.traffic.between(0, 0, 43_200) / 86_400 == pytest.approx(0.1, abs=0.05)


def test_an_empty_minimum_is_not_zero():
    blank, zero = (cb.fit(log_of(*[(80, 40, True, minimum, 0)] * 200), 1, trust="all") for minimum in (None, 0))
    np.testing.assert_array_equal(
        curve(blank), curve(cb.fit({"value": [80] * 200, "bid": [40] * 200, "won": [1] * 200}, 1, trust="all"))
    )
    assert curve(blank)[1] < 0.7 < curve(zero)[1]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ((80, 40, True, 41, 0), "a bid of 40 won where the minimum to win was 41"),
        ((80, 40, False, 39.5, 0), "a bid of 40 lost where the minimum to win was 39.5"),
        ((80, None, True, None, 0), "it won with no bid"),
        ((80, 40, True, None, 50), "a bid of 40 won under a floor of 50"),
    ],
)
def test_contradictions_are_named_counted_and_skipped_on_request(row, cause):
    ties = [(80, 40, True, 40, 0), (80, 40, False, 40, 0)]
    with pytest.raises(cb.InputError, match=rf"row 3 .*: {cause}\. .*: 2 of 5\. .*--skip-contradictions"):
        cb.fit(log_of(*ties, row, ties[0], row), 1)
    skipped = cb.fit(log_of(*ties, row, ties[0], row), 1, skip_contradictions=True)
    np.testing.assert_array_equal(curve(skipped), curve(cb.fit(log_of(*ties, ties[0]), 1)))


def test_contradictions_are_counted_past_the_first_batch():
    minimums = np.full(200_000, 30.0)
    minimums[[70_000, 199_999]] = 41
    log = {"value": np.full(200_000, 80), "bid": np.full(200_000, 40), "won": np.ones(200_000), "min_to_win": minimums}
    with pytest.raises(cb.InputError, match=r"row 70001 .*: 2 of 200,000"):
        OwnLog(log, 1).in_order()


def test_a_bid_between_ticks_is_learned_as_the_tick_that_does_the_same():
    log = log_of(
        (9, 0.056, False, None, 0),  # 0.06 might have won
        (9, 0.064, True, None, 0),
        (9, 0.064, True, 0.062, 0),  # 0.06 would have lost
        (9, 0.125, False, None, 0.125),
        (9, 0.29, True, None, 0),  # 28.999… ticks in floating point
    )
    assert next(iter(OwnLog(log).in_order())).whole_bids().tolist() == [5, 6, 7, 13, 29]


@pytest.mark.parametrize(
    ("log", "options", "cause"),
    [
        (log_of((0.009, 0.004, True, None, 0)), {}, "too coarse"),
        (log_of((9, None, None, None, 0)), {}, "no bid with a known outcome. Rows not learned: 1 with no bid"),
        (log_of((9, 1e11, True, None, 0)), {}, "row 1 .*: bid must be a number from 0"),
        (log_of((9, 4, True, None, 0)), {"floor": "Bid"}, "'bid' is named for two purposes"),
        (log_of((9, 4, True, None, 0)), {"min_to_win": "price"}, "no column 'price'"),
        (log_of((9, 4, True, None, 0)), {"tick": 0}, "tick must be"),
    ],
)
def test_refusals(log, options, cause):
    with pytest.raises(cb.InputError, match=cause):
        cb.fit(log, **options)


def test_a_warm_start_earns_more_and_still_explores():
    earlier, later = (
        {name: column[rows] for name, column in market("smooth", 24_000).items()}
        for rows in (np.s_[:20_000], np.s_[20_000:])
    )
    bids = np.floor(earlier["value"] * np.random.default_rng(0).uniform(0.3, 0.9, 20_000))
    model = cb.fit(earlier | {"bid": bids, "won": bids >= earlier["price"]}, 1)
    warm, cold = (
        cb.replay(later, "auto", feedback="binary", tick=1, model=start, seeds=4).results[0] for start in (model, None)
    )
    assert warm.surplus > cold.surplus

    # This incumbent always won, so only exploring can find that a tenth of its bid is enough.
    model = cb.fit({"value": [100] * 20_000, "bid": [80] * 20_000, "won": [1] * 20_000}, 1, trust="outcomes")
    found = cb.replay({"value": [100] * 20_000, "price": [8] * 20_000}, "auto", feedback="binary", model=model)
    assert np.median(found.results[0].shown[:, 1]) < 12
