import itertools

import numpy as np
import pytest

import crossbandit as cb
from crossbandit.auctions.markets import market
from crossbandit.auctions.offline.bounds import row_bounds
from crossbandit.auctions.offline.logs import OwnLog

NAN = np.nan


def beats(bid, rival, floor, tie_wins):
    return (bid >= floor) & ((bid > rival) | ((bid == rival) & tie_wins))


@pytest.mark.parametrize(("ties", "rules"), [("win", [True]), ("lose", [False]), ("either", [True, False])])
def test_a_rows_bounds_are_the_extremes_over_every_market_that_could_have_made_it(ties, rules):
    gains = {}
    for bid, ours, floor, rival, tie_wins, told in itertools.product(
        [NAN, 1, 2, 2.5, 3, 7], [NAN, 2, 3, 4], [0, 2], np.arange(0, 8, 0.25), rules, ["nothing", "outcome", "minimum"]
    ):
        won = beats(bid, rival, floor, tie_wins)
        row = (bid, floor, NAN if told == "nothing" else won, max(rival, floor) if told == "minimum" else NAN, ours)
        gain = (6 - ours if beats(ours, rival, floor, tie_wins) else 0) - (6 - bid if won else 0)
        gains.setdefault(row, []).append(gain)
    bids, floors, won, minimums, ours = np.array(list(gains)).T
    (rows,) = OwnLog(
        {"value": np.full(len(bids), 6), "bid": bids, "floor": floors, "won": won, "min_to_win": minimums}, 1
    )
    bounds = row_bounds(rows, ours, ties)
    assert bounds.low.tolist() == list(map(min, gains.values()))
    assert bounds.high.tolist() == list(map(max, gains.values()))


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


def test_silent_ranges_are_those_that_no_bid_or_minimum_reaches():
    prices, sites = np.tile([5, 35], 500), ["big"] * 900 + ["007"] * 100
    log = {"value": [40] * 1000, "bid": [20] * 1000, "won": prices <= 20, "site": sites}

    def silent(minimums):
        portraits = cb.assess(log | {"min_to_win": minimums}, 1, segments="site").portraits
        assert [(each.segment, each.share) for each in portraits] == [((), 1), (("big",), 0.9), (("007",), 0.1)]
        return portraits[1].bands[0].silent

    assert silent(np.full(1000, NAN)) == [(0, 20), (21, 40)]
    assert silent(np.where(prices > 20, prices, NAN)) == [(0, 20)]
    assert silent(prices) == []


def test_a_short_log_gets_no_verdict():
    gain = cb.assess({"value": [20] * 40, "bid": [19] * 40, "won": [1] * 40, "min_to_win": [2] * 40}, 1).gain
    assert (gain.low > 0, gain.interval, gain.verdict) == (True, None, "cannot tell")


@pytest.mark.parametrize("later", [0, 1, NAN, "half"])
def test_later_must_be_a_fraction(later):
    with pytest.raises(cb.InputError, match="later must be"):
        cb.assess({"value": [2], "bid": [1], "won": [1]}, later=later)
