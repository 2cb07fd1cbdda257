"""However notices are delivered, the model and the budget are safe. The simulated cases are the benchmark's."""

import copy
import itertools
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import crossbandit as cb
from benchmarks.faults import invariants, scenarios, tables, world
from benchmarks.faults.scenarios import DAY, HOUR, Exchange, Outage
from crossbandit.auctions.live.calls import UNTRUSTED
from crossbandit.auctions.live.costs import BILLED
from crossbandit.auctions.live.pending import LOST, VOID, WON

NAN = np.nan
MIDNIGHT = world.MIDNIGHT


@pytest.mark.parametrize("interface", scenarios.INTERFACES)
def test_random_mixes_of_faults_break_no_invariant(interface):
    seeds = (seed for seed in itertools.count(5000) if scenarios.draw(seed).interface == interface)
    for seed in itertools.islice(seeds, 1 if interface == "http" else 3):
        assert invariants.failures(seed) == []


@pytest.mark.parametrize(
    "name", ["Notices stall for 60 s", "That backlog comes behind fresh notices", "60 s of notices are lost"]
)
def test_a_stall_costs_little_surplus(name):
    assert tables.percent_of_faultless(replace(tables.DELIVERIES[name], seed=9, rows=15)) > 96


def test_a_bidder_that_never_wins_at_first_probes_its_way_into_a_dear_market():
    assert tables.percent_of_faultless(replace(tables.QUARTER_HOUR, close_rivals=True, rows=20)) > 96


@pytest.mark.parametrize("backlog", ["later", "never"])
@pytest.mark.parametrize(
    ("exchange", "stops", "silence"),
    [(Exchange(), "all", "unknown"), (Exchange(losses=False), "all", "loss"), (Exchange(bills=True), "bills", "loss")],
)
def test_half_a_day_without_notices_neither_breaks_nor_wastes_a_budget(exchange, stops, silence, backlog):
    faulty = replace(exchange, outage=Outage(10 * HOUR, 12 * HOUR, stops, backlog))
    result = world.run(replace(tables.DAILY_BUDGET, steps=240, rows=60, exchanges=(faulty,), silence=silence))
    assert 0.9 <= result.shares_of_budget().max() <= 1.01
    assert result.exchange_stats["x0"].outages == 1


def test_a_silent_exchange_leaves_the_money_to_the_others():
    charged, others = tables.silent_exchange(9).values()
    assert (95 < charged <= 101, others > 90) == (True, True)


def test_a_campaign_that_silently_stops_winning_does_not_raise_the_others_bids(monkeypatch):
    monkeypatch.setattr(tables, "QUARTER_HOUR", replace(tables.QUARTER_HOUR, rows=20))
    assert list(tables.blocked_campaign(9).values()) == [pytest.approx(100, abs=3)]


@pytest.mark.parametrize("minimums", ["own bid", "micros"])
def test_false_minimums_are_ignored_and_counted(minimums):
    scenario = scenarios.Scenario(9, steps=200, rows=60, exchanges=(Exchange(minimums=minimums),))
    result = world.run(scenario)
    assert result.surplus > 0.98 * world.run(scenario.without_faults()).surplus
    assert result.exchange_stats["x0"].ignored_minimums > 0.99 * result.lessons


def arrays_of(bidder):
    return {name: array.tobytes() for name, array in bidder._dump()[1].items() if name not in ("id_runs", "clock")}


def test_any_order_of_rows_in_one_call_gives_the_same_state():
    rng, original = np.random.default_rng(0), cb.Bidder(budget=cb.Budget(10**4, auctions=10**4))
    original.configure(campaign="shoes", budget=None)
    routes = {"exchange": rng.choice(["a", "b"], 900), "campaign": rng.choice(["shoes", None], 900)}
    bids = original.bid_many(rng.uniform(2, 5, 900), now=0, **routes)
    rows = rng.integers(900, size=1500)  # so some bids have no notice, and some have several that disagree
    won = rng.choice([1, 0, np.nan], 1500)
    minimums = bids.price[rows] + rng.choice([np.nan, 0.1, 0.2], 1500) * (1 - 2 * won)
    prices = np.where(won == 1, rng.choice([np.nan, 0.3, 0.4], 1500), np.nan)
    states = []
    for order in (np.arange(1500), np.argsort(won), np.argsort(-rows), rng.permutation(1500)):
        bidder = copy.deepcopy(original)
        bidder.observe_many(bids[rows[order]], won[order], minimums[order], price=prices[order], now=1)
        states.append(arrays_of(bidder))
    assert bidder.lessons > 500
    assert all(state == states[0] for state in states)


def test_a_backlog_in_random_order_over_single_calls_is_not_learned_as_losses():
    rng, bidder, backlog = np.random.default_rng(0), cb.Bidder(tick=1), []
    for step in range(9000):
        bid = bidder.bid(100, now=step)
        if bid.price >= rng.uniform(0, 80):
            backlog.append(bid) if step >= 5000 else bidder.observe(bid, True, now=step)
    before = bidder.win_curve(100, prices=[50]).chances[0]
    for index in rng.permutation(len(backlog)):
        bidder.observe(backlog[index], True, now=9000)
    assert bidder.win_curve(100, prices=[50]).chances[0] == pytest.approx(before, abs=0.08)


@pytest.mark.parametrize("second_notice", ["win", "minimum"])
def test_an_exchange_that_amends_its_notices_is_waited_for(second_notice):
    bidder = cb.Bidder(tick=1, strategy="constant")
    for step in range(2000):
        bid, won = bidder.bid(100), step % 2 == 0
        bidder.observe(bid, won and second_notice == "minimum")
        bidder.observe(bid, won, None if second_notice == "win" else 0.5 if won else 99.5)
    wins, _, exact = bidder.engine.model.policy.curve.counts[0].sum(axis=1)
    assert wins > 850 if second_notice == "win" else exact > 1800


def test_a_few_bids_a_day_are_learned_and_released_as_they_expire():
    bidder = cb.Bidder(tick=1, budget=cb.Budget(10**6, seconds=100 * DAY))
    for step in range(60):
        bid = bidder.bid(100, now=step * 5 * HOUR)
        if step % 4 == 0:
            bidder.observe(bid, True)
    assert (bidder.lessons, bidder.stats().pending, bidder.stats().unconfirmed) == (59, 1, 0)


@pytest.mark.parametrize("multiplier", [1, 10])
def test_bids_forgotten_in_an_outage_count_until_their_notices_come(multiplier):
    bidder = cb.Bidder(tick=1, strategy="constant:0.5", max_pending=100)
    bids = [bidder.bid(100, multiplier=multiplier) for _ in range(1000)]
    cost = 50 * multiplier
    assert (bidder.stats().unconfirmed, bidder.stats().reserved) == (900 * cost, 100 * cost)
    for _ in range(2):
        bidder = copy.deepcopy(bidder)
        for row, bid in enumerate(bids):
            bidder.observe(bid.id, False) if row % 4 else bidder.bill(bid.id, 50)
        stats, exchange = bidder.stats(), bidder.exchange_stats()[""]
        assert (stats.unconfirmed, stats.reserved, stats.spend, stats.overrun) == (0, 0, 250 * cost, 0)
        assert (exchange.unconfirmed, exchange.spend, exchange.wins) == (0, 250 * cost, 250)


@pytest.mark.parametrize("forgotten_after", [0, 1])
def test_a_forgotten_second_price_win_costs_its_clearing_price_even_after_a_bill(forgotten_after):
    bidder = cb.Bidder(auction="second-price", max_pending=1)
    bid = bidder.bid(100)
    notices = [lambda: bidder.bill(bid, None), lambda: bidder.observe(bid, True, 5), lambda: bidder.bill(bid, None)]
    for number, notice in enumerate(notices):
        if number == forgotten_after:
            bidder.bid(100)
        notice()
    assert bidder.stats().spend == 5


# By name: the kind, the minimum, the price and the multiplier. The bid is 50, for 3 impressions.
NOTICES = {
    "win": (WON, NAN, NAN, NAN),
    "win with a minimum": (WON, 20.0, NAN, NAN),
    "discounted win": (WON, NAN, 45.0, NAN),
    "bill": (BILLED, NAN, NAN, NAN),
    "priced bill": (BILLED, NAN, 30.0, 2.0),
    "loss": (LOST, NAN, NAN, NAN),
    "void": (VOID, NAN, NAN, NAN),
}


def spend_after(bidder, auction, notices):
    bid, before = bidder.bid(100 if auction == "first-price" else 50, auction=auction, multiplier=3), bidder.spend
    for name, is_trusted in notices:
        kind, *amounts = NOTICES[name]
        assert bidder.notify(bid, kind + UNTRUSTED * (not is_trusted), *amounts, NAN) >= 0
    return bidder.spend - before


@pytest.mark.parametrize("auction", ["first-price", "second-price"])
def test_two_notices_cost_the_same_in_either_order(auction):
    bidder = cb.Bidder(tick=1, strategy="constant:0.5", billing="optional")
    for pair in itertools.combinations(itertools.product(NOTICES, (False, True)), 2):
        repeats_a_bill = ("priced bill", False) in pair and "bill" in dict(pair)  # which then says nothing new
        if not repeats_a_bill:
            assert spend_after(bidder, auction, pair) == spend_after(bidder, auction, pair[::-1]), pair


@pytest.mark.parametrize(
    ("own", "other", "spend"),
    [
        ("win", "discounted win", 150),
        ("win", "priced bill", 150),
        ("bill", "priced bill", 150),
        ("loss", "priced bill", 0),
        ("void", "win", 0),
        ("void", "bill", 150),
    ],
)
def test_a_notice_from_a_url_does_not_override_the_caller(own, other, spend):
    bidder = cb.Bidder(tick=1, strategy="constant:0.5")
    assert spend_after(bidder, "first-price", [(own, True), (other, False)]) == spend


@pytest.mark.parametrize(
    ("exchange", "stops", "leak"),
    [(Exchange(), "all", 0.05), (Exchange(losses=False), "all", 0.001), (Exchange(bills=True), "bills", 0.002)],
)
def test_a_few_notices_that_get_through_do_not_end_an_outage(exchange, stops, leak):
    faulty = replace(exchange, outage=Outage(6 * HOUR, 12 * HOUR, stops, "never", leak=leak))
    result = world.run(replace(tables.DAILY_BUDGET, exchanges=(faulty,)))
    assert result.shares_of_budget().max() <= 1.01
    assert result.exchange_stats["x0"].outages


def test_an_exchange_that_stops_reporting_losses_is_in_no_outage():
    rng, bidder = np.random.default_rng(0), cb.Bidder(tick=1)
    for step in range(8000):
        bid = bidder.bid(100, now=10 * step)
        won = bid.price >= rng.uniform(0, 100)
        if won or step < 3000:
            bidder.observe(bid, won, now=10 * step)
    assert bidder.stats().unconfirmed < 0.03 * bidder.stats().spend
    assert bidder.win_curve(100, prices=[50]).chances[0] == pytest.approx(0.5, abs=0.06)


def test_a_slow_bidder_keeps_to_its_budget_when_reports_of_every_outcome_stop():
    exchange = Exchange(outage=Outage(8 * HOUR, 12 * HOUR, backlog="never"))
    result = world.run(replace(tables.DAILY_BUDGET, steps=400, rows=1, exchanges=(exchange,)))
    assert result.shares_of_budget().max() <= 1


def test_a_slow_bidder_books_its_wins_when_bills_stop():
    bidder = cb.Bidder(tick=1, strategy="constant:0.5")
    for hour in range(50):
        bid = bidder.bid(100, now=hour * HOUR)
        bidder.observe(bid, True)
        if hour < 30:
            bidder.bill(bid, 50)
    assert bidder.stats().spend + bidder.stats().reserved == 50 * 50


def test_a_new_bidder_spends_its_budget_where_few_bids_win_and_losses_are_silent():
    figures = tables.rare_wins(0)
    assert min(figure for name, figure in figures.items() if name.endswith("charged")) > 90


def test_a_minimum_of_zero_on_every_win_is_taken_as_unset():
    rng, bidder = np.random.default_rng(0), cb.Bidder(tick=1)
    for price in rng.uniform(0, 100, 5000):
        bid = bidder.bid(100)
        bidder.observe(bid, bid.price >= price, 0 if bid.price >= price else None)
    assert bidder.stats().surplus > 0.9 * 25 * 5000


def spend_in_business_hours(error, first):
    rng, bidder, spent = np.random.default_rng(0), cb.Bidder(), np.zeros(3)
    bidder.configure(campaign="shop", budget=cb.Budget(1000, seconds=DAY, repeat=True, start=MIDNIGHT))
    for minute in range(3 * 1440):
        now = MIDNIGHT + 60 * minute + error * (0 <= minute - first < 3)
        is_open = 9 * 60 <= minute % 1440 < 17 * 60
        bids = bidder.bid_many(rng.uniform(1, 5, 10), campaign="shop" if is_open else None, now=now)
        won = bids.price >= rng.lognormal(0, 0.5, 10)
        bidder.observe_many(bids, won, now=now)
        spent[minute // 1440] += bids.price[won].sum() * is_open
    return spent


@pytest.mark.parametrize(("error", "first_minute"), [(13 * HOUR, 36 * 60), (-14 * HOUR, 34 * 60), (DAY, 9 * 60)])
def test_a_short_error_of_the_clock_wastes_no_days_budget(error, first_minute):
    spent = spend_in_business_hours(error, first_minute)
    assert spent.max() <= 1000
    assert (spent > 0.8 * spend_in_business_hours(0, 0)).all()


@pytest.mark.parametrize("start", [MIDNIGHT, None])
@pytest.mark.parametrize("error", [DAY, -DAY])
@pytest.mark.parametrize("wrong", [range(2700, 2702), range(2500, 2560), range(1700, 2800)])
def test_calls_that_are_a_day_out_bring_no_new_money(start, error, wrong):
    bidder, spent = cb.Bidder(tick=1, budget=cb.Budget(9000, seconds=DAY, repeat=True, start=start)), np.zeros(3)
    for step, price in enumerate(np.random.default_rng(0).uniform(0, 80, 4320)):
        is_wrong = step in wrong and (len(wrong) < 1000 or step % 10 < 3)  # the last is a host among others
        now = MIDNIGHT + 60 * step + error * is_wrong
        if bid := bidder.bid(100, now=now):
            bidder.observe(bid, bid.price >= price, now=now)
            spent[step // 1440] += bid.price * (bid.price >= price)
    assert spent.max() <= 9000
    assert spent.min() > (8000 if len(wrong) < 1000 else 7000)


@pytest.mark.parametrize("max_pending", [100, 1])
@pytest.mark.parametrize("usual", ["first-price", "second-price"])
def test_a_win_costs_the_price_of_its_own_format(usual, max_pending):
    bidder = cb.Bidder(tick=1, auction=usual, strategy="constant:0.5", max_pending=max_pending)
    second, first = (bidder.bid(100, auction=auction) for auction in ("second-price", "first-price"))
    bidder.bid(100)
    bidder.observe_many([second, first], [True, True], 5)
    assert bidder.stats().spend == 5 + 50


def test_a_second_price_win_and_a_bill_with_no_price_cost_the_same_in_either_order():
    bidder = cb.Bidder(auction="second-price")
    for notices in itertools.permutations(
        [lambda bid: bidder.observe(bid, True, 5), lambda bid: bidder.bill(bid, None)]
    ):
        bid = bidder.bid(100)
        for notice in notices:
            notice(bid)
    assert bidder.held().paid.tolist() == [5, 5]


def test_a_price_corrects_one_win_and_leaves_the_others_booked():
    bidder = cb.Bidder(tick=1, strategy="constant:0.5")
    for step in range(300):
        bid = bidder.bid(100)
        bidder.observe(bid, True)
        if step % 2:
            assert [bidder.observe(bid, True, price=45) for _ in range(2)] == ["corrected", "duplicate"]
    assert (bidder.stats().spend, bidder.stats().reserved) == (150 * 50 + 150 * 45, 0)


def test_a_multiplier_is_reserved_and_booked_until_a_bill_says_otherwise():
    bidder = cb.Bidder(tick=1, strategy="constant:0.5", budget=cb.Budget(1000, auctions=1))
    assert bidder.bid(100, multiplier=30) is None
    bid = bidder.bid_many([100], multipliers=[12])[0]
    assert bidder.stats().reserved == 12 * bid.price
    bidder.observe(bid, True)
    assert bidder.stats().spend == 12 * bid.price
    bidder.bill(bid, 10, 9.5)
    assert (bidder.stats().spend, bidder.stats().overrun) == (95, 0)


def test_a_deal_is_bid_at_its_fixed_price_and_teaches_nothing():
    bidder = cb.Bidder()
    bids = bidder.bid_many([3.0, 3.0], floors=[1.25, 3.5], auction="fixed-price")
    np.testing.assert_array_equal(bids.price, [1.25, np.nan])
    bidder.observe(bids[0], True)
    assert (bidder.stats().spend, bidder.lessons) == (1.25, 0)


def test_no_bid_can_meet_a_ceiling_of_zero():
    seller = cb.Bidder(tick=1, auction="procurement")
    assert [seller.bid(50, ceiling=ceiling) is None for ceiling in (None, 0, 0.0, 90)] == [False, True, True, False]
    ceilings = [None, 0, 90]
    for prices in (
        seller.bid_many([50] * 3, ceilings=ceilings).price,
        cb.suggest(seller, {"value": [50] * 3, "ceiling": ceilings}),
    ):
        assert np.isnan(prices).tolist() == [False, True, False]


def test_a_mistyped_option_of_a_log_is_named():
    log = {"value": [9, 9], "bid": [4, 6], "won": [0, 1]}
    for call in (cb.fit, cb.assess, lambda log, **options: cb.suggest(cb.Bidder(), log, **options)):
        with pytest.raises(cb.InputError, match="no option 'feature'"):
            call(log, feature=["site"])


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_a_batch_that_shares_one_huge_feature_value_is_refused_in_little_memory():
    program = """
import resource, psutil, pytest, crossbandit as cb
bidder, huge = cb.Bidder(), "x" * 10**7
bidder.bid_many([2.0], features=[{"url": "x"}])
cap = psutil.Process().memory_info().vms + 10**9
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for given in ({"features": [{"url": huge}] * 5000}, {"features": {"url": [huge] * 5000}}, {"segments": [huge] * 5000}):
    with pytest.raises(cb.InputError, match="row 0"):
        bidder.bid_many([2.0] * 5000, **given)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("back", "at", "lasts", "pause"), [(HOUR, 30, 90, 0), (2 * DAY, 720, 10, 90), (DAY, 30, 10, 90)]
)
def test_a_clock_that_is_set_back_brings_no_new_money(back, at, lasts, pause):
    rng, spent = np.random.default_rng(0), 0.0
    bidder = cb.Bidder(budget=cb.Budget(1000, seconds=DAY, repeat=True, start=MIDNIGHT - 10 * DAY))
    for minute in [*range(at + lasts), *range(at + lasts + pause, 1440)]:
        now = MIDNIGHT + 60 * minute - back * (at <= minute < at + lasts)
        bids = bidder.bid_many(rng.uniform(1, 5, 10), now=now)
        won = bids.price >= rng.lognormal(0, 0.5, 10)
        bidder.observe_many(bids, won, now=now)
        spent += bids.price[won].sum()
    assert 900 < spent <= 1000


def test_an_unset_clearing_price_is_not_booked_as_a_free_win():
    bidder = cb.Bidder(auction="second-price")
    for step in range(200):
        bidder.observe(bidder.bid(2), step % 2 == 0, None if step % 2 else 0)
    assert bidder.stats().spend > 0.85 * 100 * 2


def test_a_forgotten_bid_keeps_the_impressions_that_were_billed():
    bidder = cb.Bidder(tick=1, strategy="constant:0.5", max_pending=1)
    bid = bidder.bid(100, multiplier=14.5)
    bidder.bill(bid, None, 3)
    bidder.bid(100)
    bidder.observe(bid, True)
    assert bidder.stats().spend == 3 * 50
