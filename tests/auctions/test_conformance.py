"""What every bidding strategy must do. test_formats.py has what it must do in each auction format."""

import copy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import crossbandit as cb
from crossbandit.auctions.markets import market
from crossbandit.auctions.policies import NAMES

pytestmark = pytest.mark.parametrize("strategy", NAMES)


def make(strategy, tick=1, **settings):
    options = {"max_value": 300 * tick} if strategy == "epoch" else {}
    return cb.Bidder(tick, strategy=strategy, **options | settings)


def auctions(count, seed=0):
    log = market("spiky", count, seed)
    return list(zip(log["value"].tolist(), log["price"].tolist(), strict=True))


def play(bidder, rows, segments=(None,)):
    """Bid through rows of (value, price), with a minimum on every third outcome."""
    prices = []
    for index, (value, price) in enumerate(rows):
        bid = bidder.bid(value, segment=segments[index % len(segments)])
        prices.append(bid and bid.price)
        if bid:
            bidder.observe(bid, bid.price >= price, price if index % 3 == 0 else None)
    return prices


def test_a_checkpoint_resumes_exactly(strategy, tmp_path):
    bidder, segments = make(strategy, budget=cb.Budget(50_000, auctions=5000)), [("a", "x"), "b", None]
    play(bidder, auctions(2501), segments)
    in_flight = bidder.bid(250.0)
    bidder.save(tmp_path / "model")
    loaded = cb.load(tmp_path / "model")
    assert loaded.observe(in_flight.id, True) == bidder.observe(in_flight.id, True) == "applied"
    assert play(loaded, auctions(1500, 1), segments) == play(bidder, auctions(1500, 1), segments)
    assert loaded.stats() == bidder.stats()


def test_a_new_process_resumes_exactly(strategy, tmp_path):
    bidder = make(strategy)
    play(bidder, auctions(700))
    bidder.save(tmp_path / "model")
    program = """
import sys, crossbandit
bidder = crossbandit.load(sys.argv[1])
for value in range(100, 300):
    bid = bidder.bid(value)
    bidder.observe(bid, bid.price >= 40)
    print(bid.price)
"""
    printed = subprocess.run([sys.executable, "-c", program, tmp_path / "model"], capture_output=True, check=True)
    expected = []
    for value in range(100, 300):
        bid = bidder.bid(value)
        bidder.observe(bid, bid.price >= 40)
        expected.append(bid.price)
    assert list(map(float, printed.stdout.split())) == expected


@pytest.mark.parametrize("feedback", ["full", "binary"])
def test_a_constant_price_is_found(strategy, feedback):
    log = {"value": np.full(40_000, 100.0), "price": np.full(40_000, 37.0)}
    outcome = cb.replay(log, [strategy], feedback=feedback, tick=1)
    late = outcome.results[0].steps[-128:].sum() / outcome.hindsight.steps[-128:].sum()
    assert late > {"auto": 0.99, "epoch": 0.8}.get(strategy, 0.9)


def test_bids_are_on_the_tick_and_between_floor_and_value(strategy):
    bidder, rng = make(strategy, tick=0.01), np.random.default_rng(0)
    made = 0
    for value in [0.0, 0.01, 0.07, 0.1 + 0.2, 1e10, *rng.lognormal(0, 2, 3000).tolist()]:
        floor = float(
            rng.choice([0, 0.1 + 0.2, 0.07, value, round(value * rng.random(), 2), value - 0.011 * (value > 1)])
        )
        if bid := bidder.bid(value, floor):
            made += 1
            assert floor <= bid.price <= value
            assert Decimal(repr(bid.price)) % Decimal("0.01") == 0
            bidder.observe(bid, bool(rng.random() < 0.3))
    assert made > 500


def test_the_python_calls_and_the_compiled_replay_agree(strategy, tmp_path):
    rows = auctions(3000)
    values, prices = map(list, zip(*rows, strict=True))
    cb.replay({"value": values, "price": prices}, [strategy], tick=1, seed=3, decisions=tmp_path / "bids.csv")
    options = {"max_value": max(values), "horizon": 3000, "feedback": "full"} if strategy == "epoch" else {}
    bidder, made = cb.Bidder(1, strategy=strategy, seed=3, **options), []
    for value, price in rows:
        bid = bidder.bid(value)
        made.append(bid and bid.price)
        if bid:
            bidder.observe(bid, bid.price >= price, price)
    cells = [line.strip('"') for line in (tmp_path / "bids.csv").read_text().splitlines()[1:]]
    assert [float(cell) if cell else None for cell in cells] == made


def test_nothing_from_later_rows_is_used(strategy, tmp_path):
    log = market("spiky", 2000)
    changed = log | {"price": np.r_[log["price"][:1000], log["price"][1000:] * 3]}
    for name, source in (("a.csv", log), ("b.csv", changed)):
        cb.replay(source, [strategy], tick=1, decisions=tmp_path / name)
    first, second = ((tmp_path / name).read_text().splitlines() for name in ("a.csv", "b.csv"))
    assert first[:1002] == second[:1002]  # the header, and 1,001 bids made before any changed price was seen
    assert first != second


def test_binary_feedback_reveals_no_price(strategy, tmp_path):
    log = market("smooth", 2000)
    cb.replay(log, [strategy], feedback="binary", tick=1, decisions=tmp_path / "a.csv")
    bids = np.array([float(line.strip('"') or 0) for line in (tmp_path / "a.csv").read_text().splitlines()[1:]])
    same_outcomes = log | {"price": np.where(bids >= log["price"], 1.0, 1e6)}
    cb.replay(same_outcomes, [strategy], feedback="binary", tick=1, decisions=tmp_path / "b.csv")
    assert (tmp_path / "a.csv").read_text() == (tmp_path / "b.csv").read_text()


def test_the_seed_fixes_everything(strategy):
    first, again, other = (play(make(strategy, seed=seed), auctions(1000)) for seed in (1, 1, 2))
    assert first == again != other


def test_threads_lose_no_outcome(strategy):
    bidder = make(strategy)
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda seed: play(bidder, auctions(2000, seed), [f"s{seed}", "all"]), range(4)))
    bids = [
        (bid, price)
        for seed, run in enumerate(runs)
        for bid, (_, price) in zip(run, auctions(2000, seed), strict=True)
        if bid
    ]
    stats = bidder.stats()
    assert (stats.bids, stats.pending) == (len(bids), 0)
    assert stats.spend == sum(bid for bid, price in bids if bid >= price)
    assert bidder.lessons >= len(bids)


def test_memory_is_bounded_when_outcomes_never_come(strategy):
    def size():
        return sum(array.nbytes for array in bidder._dump()[1].values())

    bidder, sizes = make(strategy, max_pending=64), []
    for _ in range(2):
        for _ in range(10_000):
            bidder.bid(100.0)
        sizes.append(size())
    assert sizes[0] == sizes[1] < 10**6
    assert (bidder.stats().pending, bidder.stats().pushed_out, bidder.lessons) == (64, 20_000 - 64, 0)


def test_late_shuffled_and_corrected_outcomes_still_teach(strategy):
    bidder, rng, earned = make(strategy), np.random.default_rng(0), []
    for _ in range(300):
        bids = [bidder.bid(100.0) for _ in range(50)]
        for index in rng.permutation(50):
            if bids[index].price >= 37 and index % 2:
                bidder.observe(bids[index], False)
            bidder.observe(bids[index], bids[index].price >= 37)
        earned += [100 - bid.price if bid.price >= 37 else 0 for bid in bids]
    assert np.mean(earned[-3000:]) > (0.5 if strategy == "epoch" else 0.85) * 63


def test_extreme_outcomes_and_long_silences_leave_it_sound(strategy):
    bidder, rng = make(strategy), np.random.default_rng(0)
    for spell in range(6):
        for _ in range(3000):
            bid = bidder.bid(float(10 ** rng.uniform(2, 12)), segment=f"s{rng.integers(3)}", now=spell * 1e9)
            bidder.observe(bid, spell % 2 == 0, [0.0, 1e12, None, None, bid.price, bid.price][spell])
    learned = bidder.engine.model.policy.dump()[1].values()
    for array in learned:
        assert all(np.isfinite(array[name] if name else array).all() for name in array.dtype.names or [None])
    assert 1 <= bidder.bid(100.0).price <= 100


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda bidder, bid: bidder.bid(-1.0), "value"),
        (lambda bidder, bid: bidder.bid(float("nan"), segment="new"), "value"),
        (lambda bidder, bid: bidder.bid(float("inf")), "value"),
        (lambda bidder, bid: bidder.bid(None), "value"),
        (lambda bidder, bid: bidder.bid("2.4"), "value"),
        (lambda bidder, bid: bidder.bid(-1.0, now=1e10, exchange="new"), "value"),
        (lambda bidder, bid: bidder.bid(5.0, floor=pd.NA), "floor"),
        (lambda bidder, bid: bidder.observe(bid, True, pd.NA), "min_to_win"),
        (lambda bidder, bid: bidder.observe(bid, True, "1"), "min_to_win"),
        (lambda bidder, bid: bidder.observe(float(bid.id), True), "lost its last digits"),
        (lambda bidder, bid: bidder.observe_many(pd.Series([bid.id, None]), [True, True]), "lost its last digits"),
        (lambda bidder, bid: bidder.bid(10**400), "value"),
        (lambda bidder, bid: bidder.bid(Decimal("NaN")), "value"),
        (lambda bidder, bid: bidder.bid(Decimal("sNaN")), "value"),
        (lambda bidder, bid: bidder.bid(np.ma.masked), "value"),
        (lambda bidder, bid: bidder.bid(np.array([5.0, 6.0])), "value"),
        (lambda bidder, bid: bidder.observe(bid, True, Decimal("NaN")), "min_to_win"),
        (lambda bidder, bid: bidder.observe(bid, np.array([True, False])), "won"),
        (lambda bidder, bid: bidder.bill(bid, 1, multiplier=-1), "multiplier"),
        (lambda bidder, bid: bidder.bid(5.0, multiplier=0), "multiplier"),
        (lambda bidder, bid: bidder.bid_many([5.0], multipliers=[np.inf]), "multiplier"),
        (lambda bidder, bid: bidder.observe(bid, False, price=1), "price is what a win cost"),
        (lambda bidder, bid: bidder.observe(bid, True, price=float("nan")), "price must be"),
        (lambda bidder, bid: bidder.observe_many([bid], [True], price=-1), "row 0: price must be"),
        (lambda bidder, bid: bidder.bid_many([5.0], segments={"a": 1}), "segments must be"),
        (lambda bidder, bid: bidder.bid(np.timedelta64(5, "s")), "value"),
        (lambda bidder, bid: bidder.bid(5.0, now=np.timedelta64(5, "s")), "now"),
        (lambda bidder, bid: bidder.observe(bid, True, np.timedelta64(5, "s")), "min_to_win"),
        (lambda bidder, bid: bidder.bid_many(np.array([5], "m8[s]")), "values"),
        (lambda bidder, bid: bidder.configure(expire_after=np.timedelta64(5, "m")), "expire_after"),
        (lambda bidder, bid: bidder.bid(5.0, ceiling=9), "ceiling"),
        (lambda bidder, bid: bidder.bid_many([5.0], ceilings=[9]), "ceiling"),
        (lambda bidder, bid: bidder.bid(5.0, auction="procurement"), "auction must be"),
        (lambda bidder, bid: bidder.bid(5.0, features={"a": [1]}, exchange="new"), "'a'"),
        (lambda bidder, bid: bidder.configure(holdout=0.5, max_bid=0.1), "max_bid"),
        (lambda bidder, bid: bidder.bid(5.0, floor=-1), "floor"),
        (lambda bidder, bid: bidder.bid(5.0, baseline=float("nan")), "baseline"),
        (lambda bidder, bid: bidder.bid(5.0, segment=7), "segment"),
        (lambda bidder, bid: bidder.bid(5.0, segment="x" * 1000), "512 characters"),
        (lambda bidder, bid: bidder.bid(5.0, now=float("nan")), "now"),
        (lambda bidder, bid: bidder.observe(bid, True, bid.price + 1), "contradicts"),
        (lambda bidder, bid: bidder.observe(bid, False, bid.price - 1), "contradicts"),
        (lambda bidder, bid: bidder.observe(bid, True, -1), "min_to_win"),
        (lambda bidder, bid: bidder.observe(bid, True, float("nan")), "min_to_win"),
        (lambda bidder, bid: bidder.observe(bid, False, float("inf")), "min_to_win"),
        (lambda bidder, bid: bidder.observe(bid, "yes"), "won"),
        (lambda bidder, bid: bidder.observe(bid.id + 1, True), "never issued"),
        (lambda bidder, bid: bidder.observe(None, True), "never issued"),
        (lambda bidder, bid: bidder.observe("abc", True), "never issued"),
        (lambda bidder, bid: bidder.observe(2**70, True), "never issued"),
        (lambda bidder, bid: bidder.observe(copy.deepcopy(bidder).bid(99.0), True), "never issued"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(strategy, call, message):
    bidder = make(strategy)
    bid = bidder.bid(200.0)
    settings, before = bidder._dump()
    with pytest.raises(cb.InputError, match=message):
        call(bidder, bid)
    assert bidder._dump()[0] == settings
    assert all(array.tobytes() == before[name].tobytes() for name, array in bidder._dump()[1].items())
