"""The life of a bid: late, repeated, missing and overriding outcomes, and the accounts."""

import copy
import random
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import crossbandit as cb
from crossbandit.auctions.features.requests import keys_of
from crossbandit.auctions.live.pending import UNCONFIRMED

START = 1_800_000_000.0


def counting(**settings):
    """A bidder whose policy keeps plain counts, so that a test can see exactly what was learned."""
    return cb.Bidder(tick=1, strategy="constant", **settings)


def counts(bidder):
    """The wins, losses and exact minimums that the policy has counted."""
    return bidder.engine.model.policy.curve.counts[0].sum(axis=1).round(3).tolist()


@pytest.mark.parametrize(
    ("notices", "statuses", "counted"),
    [
        ([(True, None)], ["applied"], [1, 0, 0]),
        ([(None, None)], ["applied"], [0, 0, 0]),
        ([(False, None), (False, None)], ["applied", "duplicate"], [0, 1, 0]),
        ([(False, None), (True, None)], ["applied", "corrected"], [0, 1, 0]),
        ([(False, 99), (True, None)], ["applied", "corrected"], [0, 0, 1]),
        ([(True, None), (False, None), (None, None)], ["applied", "duplicate", "duplicate"], [1, 0, 0]),
        ([(True, None), (True, 1), (True, 1)], ["applied", "corrected", "duplicate"], [1, 0, 0]),
        ([(False, 99), (False, None)], ["applied", "duplicate"], [0, 0, 1]),
        ([(None, None), (None, None), (True, None)], ["applied", "duplicate", "corrected"], [0, 0, 0]),
    ],
)
def test_each_bid_is_learned_once_and_a_later_notice_is_only_booked(notices, statuses, counted):
    bidder = counting()
    bid = bidder.bid(100)
    assert [bidder.observe(bid.id, *notice) for notice in notices] == statuses
    assert counts(bidder) == counted
    won = any(won for won, _ in notices)
    stats = bidder.stats()
    assert (stats.pending, stats.reserved, stats.wins, stats.spend) == (0, 0, won, won * bid.price)
    assert stats.surplus == won * (100 - bid.price)


@pytest.mark.parametrize(("silence", "losses"), [("loss", 1), ("unknown", 0)])
def test_silence_expires_and_a_late_win_is_booked_but_not_learned(silence, losses):
    bidder = counting(expire_after=60, silence=silence)
    bid = bidder.bid(100, now=0)
    bidder.bid(0, now=59)
    assert bidder.stats().pending == 1
    assert [bidder.observe(bid, True, now=60), bidder.observe(bid, True)] == ["expired", "expired"]
    assert counts(bidder) == [0, losses, 0]
    stats = bidder.stats()
    assert (stats.expired, stats.spend, stats.overrun) == (1, bid.price, bid.price)


def test_a_bid_pushed_out_is_never_a_loss_and_is_booked_once():
    bidder = counting(max_pending=3)
    winner, silent = bidder.bid(100), bidder.bid(100)
    bidder.observe(winner, True)
    for _ in range(3):
        bidder.bid(100)
    assert counts(bidder) == [1, 0, 0]
    assert [bidder.observe(bid, True) for bid in (silent, silent, winner)] == ["expired"] * 3
    assert bidder.bill(silent, 5) == "expired"
    stats = bidder.stats()
    assert (stats.pushed_out, stats.spend, stats.overrun) == (1, silent.price + winner.price, silent.price)


def test_billing_replaces_the_bid_and_means_a_win():
    bidder = counting(price_per=1000)
    first, second = bidder.bid(100), bidder.bid(100)
    assert bidder.stats().reserved == pytest.approx((first.price + second.price) / 1000)
    bidder.observe(first, True)
    assert [bidder.bill(first.id, 7), bidder.bill(first.id, 7), bidder.bill(second, 9)] == [
        "applied",
        "duplicate",
        "applied",
    ]
    assert [bidder.observe(second, False), bidder.observe(second, True)] == ["duplicate", "applied"]
    stats = bidder.stats()
    assert (stats.spend, stats.surplus, stats.reserved, stats.overrun) == pytest.approx((0.016, 0.184, 0, 0))
    assert counts(bidder) == [2, 0, 0]
    with pytest.raises(cb.InputError, match="price"):
        bidder.bill(first, -1)


def test_wins_wait_to_be_learned_with_the_silent_bids_between_them():
    bidder = counting()
    bids = [bidder.bid(100) for _ in range(400)]
    for bid in bids[:6:2]:
        bidder.observe(bid, True)
    assert (bidder.lessons, bidder.stats().wins) == (1, 3)  # too few to tell how late wins can be
    for bid in bids[6::2]:
        bidder.observe(bid, True)
    assert counts(bidder) == pytest.approx([200, 199, 0], abs=0.5)  # the last bid is newer than any win


def test_replicas_share_no_id():
    original = cb.Bidder()
    shared = original.bid(2.0)
    replicas = [copy.deepcopy(original) for _ in range(3)]
    assert len({bidder.bid(2.0).id for bidder in [original, *replicas] for _ in range(50)}) == 200
    assert [replica.observe(shared, True) for replica in replicas] == ["applied"] * 3


def test_batches_do_what_single_calls_do():
    rng = np.random.default_rng(0)
    batched, single = cb.Bidder(tick=1), cb.Bidder(tick=1)
    for _ in range(30):
        values, floors, prices = rng.uniform(0, 100, 40), rng.choice([0, 20], 40), rng.integers(20, 60, 40)
        segments = [("site", f"slot{slot}") for slot in rng.integers(2, size=40)]
        minimums = [price if rng.random() < 0.5 else None for price in prices]
        bids = batched.bid_many(values, floors, segments)
        each = [single.bid(*request) for request in zip(values, floors, segments, strict=True)]
        assert [bid and bid.price for bid in bids] == [bid and bid.price for bid in each]
        statuses = batched.observe_many(bids, bids.price >= prices, minimums)
        rows = zip(each, prices, minimums, strict=True)
        assert list(statuses) == [bid and single.observe(bid, bid.price >= price, told) for bid, price, told in rows]
    assert batched.stats() == single.stats()


def test_single_calls_wait_for_batches_saves_and_swaps():
    bidder, model = cb.Bidder(tick=1), cb.Bidder(tick=1)

    def singles():
        for _ in range(20_000):
            assert bidder.observe(bidder.bid(100, segment="a"), True) == "applied"

    with ThreadPoolExecutor(2) as pool:
        running, batched = [pool.submit(singles) for _ in range(2)], 0
        while not all(future.done() for future in running):
            batched += len(bidder.observe_many(bidder.bid_many(np.full(5000, 100.0)), np.ones(5000, bool)))
            copied = copy.deepcopy(bidder).stats()
            assert copied.bids == copied.wins + copied.pending
            bidder.adopt(model)
        assert [future.result() for future in running] == [None, None]
    stats = bidder.stats()
    assert (stats.bids, stats.wins, stats.pending) == (40_000 + batched, 40_000 + batched, 0)
    assert stats.spend + stats.surplus == 100 * stats.wins


def test_a_batch_with_a_bad_row_changes_nothing():
    bidder = cb.Bidder(tick=1)
    with pytest.raises(cb.InputError, match=r"values\[1\]"):
        bidder.bid_many([50, np.nan], segments=["a", "b"])
    with pytest.raises(cb.InputError, match="a segment is"):
        bidder.bid_many([50, 50], segments=["a", 3])
    bids = bidder.bid_many([50, 50])
    with pytest.raises(cb.InputError, match=r"row 1: min_to_win 49.0 contradicts"):
        bidder.observe_many(bids, [True, True], [None, 49])
    with pytest.raises(cb.InputError, match="2 numbers"):
        bidder.observe_many(bids, [True])
    stats = bidder.stats()
    assert (stats.auctions, stats.pending, stats.segments, bidder.lessons) == (2, 2, 0, 0)


@pytest.mark.parametrize("spread", [0, 200])
def test_quick_wins_and_silent_losses_do_not_bias_the_curve(spread):
    """Prices are uniform up to 120. Wins come after about 100 auctions, and losses expire after 5,000."""
    rng, bidder = np.random.default_rng(0), cb.Bidder(tick=1, expire_after=5000)
    due, prices, errors = {}, [], []
    for now in range(12_000):
        bid = bidder.bid(100, now=now)
        prices.append(bid.price)
        if rng.uniform(0, 120) < bid.price:
            due.setdefault(now + 100 + int(rng.integers(spread + 1)) - spread // 2, []).append(bid)
        for winner in due.pop(now, ()):
            bidder.observe(winner, True, now=now)
        if now >= 2000 and now % 500 == 0:
            curve = bidder.win_curve(100, prices=prices[-1000:])
            errors.append(np.mean(curve.chances - curve.prices / 120))
    assert abs(np.mean(errors[:6])) < 0.03  # before any loss has expired
    assert abs(np.mean(errors)) < 0.02


@pytest.mark.parametrize("max_pending", [500, 1_000_000])
def test_with_wins_alone_and_no_time_to_expire_it_follows_a_rise(max_pending):
    bidder, won = cb.Bidder(tick=1, max_pending=max_pending), []
    for price in [20] * 10_000 + [40] * 20_000:
        bid = bidder.bid(100, now=0)
        won.append(bid.price >= price)
        if won[-1]:
            bidder.observe(bid, True, now=0)
    assert np.mean(won[-5000:]) > 0.9
    assert bidder.win_curve(100, prices=[20]).chances[0] < 0.1


def test_bids_still_expire_after_the_clock_is_set_back():
    bidder = cb.Bidder(expire_after=10)
    bidder.bid(2.0)
    for now in range(100):
        bidder.bid(2.0, now=now)
    assert bidder.stats().pending == 10


@pytest.mark.parametrize("odd", [0.0, START + 86_400, START + 7200])
@pytest.mark.parametrize("place", [0, 300])
def test_one_odd_time_costs_nothing(odd, place):
    def run(odd):
        bidder, waiting = counting(budget=cb.Budget(5000, seconds=1000), expire_after=100), []
        for step in range(1000):
            waiting.append(bidder.bid(100, now=odd if step == place and odd is not None else START + step))
            if step >= 20 and (bid := waiting.pop(0)):
                assert bidder.observe(bid, bid.price >= 10 + step % 40, now=START + step) == "applied"
        return bidder.stats()

    usual, found = run(None), run(odd)
    assert (found.expired, found.overrun) == (0, 0)
    assert (found.spend, found.surplus) == pytest.approx((usual.spend, usual.surplus), rel=0.03)


def test_an_odd_time_does_not_carry_over_to_calls_that_give_none():
    bidder = counting()
    early = bidder.bid(100)
    odd = bidder.bid(100, now=time.time() + 86_400)
    assert [bidder.observe(bid, True) for bid in (odd, early)] == ["applied", "applied"]
    with pytest.raises(cb.InputError, match="milliseconds"):
        bidder.bid(100, now=1000 * time.time())


def test_a_real_jump_of_the_clock_is_followed():
    bidder = counting()
    before = [bidder.bid(100, now=START + step) for step in range(5)]
    after = [bidder.bid(100, now=START + 86_400 + step) for step in range(2)]
    assert (bidder.stats().expired, bidder.stats().pending) == (5, 2)
    assert [bidder.observe(bid, True) for bid in (before[-1], *after)] == ["expired", "applied", "applied"]


def test_expiring_many_bids_is_spread_over_later_calls():
    bidder = counting(expire_after=10)
    bids = bidder.bid_many(np.full(20_000, 100.0), now=0)
    bidder.bid(0, now=11)
    assert 0 < bidder.stats().expired < 2000
    assert bidder.observe(bids[-1], True, now=11) == "expired"
    for _ in range(20):
        bidder.bid(0, now=11)
    stats = bidder.stats()
    assert (stats.expired, stats.reserved, bidder.lessons) == (20_000, 0, 0)  # so long a silence is no evidence
    assert stats.spend + stats.unconfirmed == pytest.approx(bids.price.sum(), rel=0.01)


def test_held_bids_keep_their_own_features_as_the_rings_wrap_and_grow(monkeypatch):
    monkeypatch.setattr("crossbandit.auctions.live.pending._FIRST_KEYS", 512)
    bidder, rng, made = counting(max_pending=50), np.random.default_rng(0), []
    for step in range(300):
        features = {f"f{name}": step for name in range(rng.integers(20 if step < 200 else 250))}
        made.append((bidder.bid(100, features=features, exchange="x").id, keys_of(None, features | {"exchange": "x"})))
        if step in (199, 299):
            held = copy.deepcopy(bidder).held()
            assert len(held.id) == 50 if step == 199 else 20 < len(held.id) < 50  # wide requests leave room for fewer
            for (bid_id, keys), held_id, row in zip(made[-len(held.id) :], held.id, held.keys(), strict=True):
                assert (held_id, row[row > 0].tolist()) == (bid_id, keys.tolist())
    assert bidder.stats().pending + bidder.stats().pushed_out == 300


def test_the_default_ring_grows_until_it_holds_late_wins(monkeypatch):
    monkeypatch.setattr("crossbandit.auctions.live.pending.USUAL_CAPACITY", 500)
    bidder, made, statuses = counting(), [], []
    for step in range(8000):
        made.append(bidder.bid(100, now=0))
        if step >= 1500 and step % 3 == 0:
            statuses.append(bidder.observe(made[step - 1500], True, now=0))
    assert (statuses[0], set(statuses[-1000:])) == ("expired", {"applied"})
    assert copy.deepcopy(bidder).capacity == bidder.capacity == 4000
    assert bidder.stats().spend == sum(bid.price for bid in made[:6500:3])
    assert counts(bidder)[1] > 1000  # the silent ones are learned as losses


def test_a_bill_may_have_a_multiplier_or_no_price():
    bidder = counting()
    screen, blank = bidder.bid(100), bidder.bid(100)
    assert [bidder.bill(screen, 20, multiplier=14.5), bidder.bill(screen, None)] == ["applied", "duplicate"]
    assert (bidder.stats().spend, bidder.stats().surplus) == (20 * 14.5, 80 * 14.5)
    assert bidder.bill(blank, None) == "applied"
    assert bidder.stats().spend == 20 * 14.5 + blank.price


def test_a_tick_too_coarse_for_the_values_is_reported_once(recwarn):
    fine = cb.Bidder()
    assert [fine.bid(value) is None for value in (2.4, 0.0024, 0.0)] == [False, True, True]
    assert not recwarn
    for call in (
        lambda bidder: [bidder.bid(0.0024) for _ in range(3)],
        lambda bidder: bidder.bid_many([0, 0.002, 0.003]),
    ):
        with pytest.warns(UserWarning, match="tick of 0.01 is too coarse.*such as 1e-05") as caught:
            call(cb.Bidder())
        assert len(caught) == 1


def test_odd_containers_give_what_plain_lists_do():
    values, floors, sites = [50.0, 0.0, 80.0], [0.0, 5.0, 45.0], ["a", "b", "a"]
    frame = pd.DataFrame({"value": values, "floor": floors, "site": sites, "size": ["s", "m", "l"]}, index=[7, 3, 5])
    expected = counting().bid_many(values, floors, list(zip(sites, "sml", strict=True)), exchange=sites)
    forms = [
        tuple,
        iter,
        np.ma.array,
        pd.Series,
        lambda cells: np.repeat(cells, 2)[::2],
        lambda cells: np.array(cells, object),
    ]
    for form in forms:
        bidder = counting()
        bids = bidder.bid_many(form(values), form(floors), frame[["site", "size"]], exchange=form(sites))
        np.testing.assert_array_equal(bids.price, expected.price)
        assert np.count_nonzero(bidder.held().keys(), axis=1).tolist() == [3, 3]
        hidden = np.ma.array([1.0, 0.0, 99.0], mask=[False, False, True])
        assert bidder.observe_many(bids, form([True, False, True]), hidden).tolist() == ["applied", None, "applied"]
    for name in ("floors", "segments", "features", "exchange", "campaign", "auction", "baselines", "sent"):
        for bad in ([None] * 2, [None] * 4, frame[["site", "size"]][:2], np.zeros((3, 3, 3))):
            with pytest.raises(cb.InputError):
                bidder.bid_many(values, **{name: bad})
    with pytest.raises(cb.InputError, match=r"values\[1\]"):
        bidder.bid_many(np.ma.array(values, mask=[False, True, False]))


def test_an_overrun_follows_the_bill():
    bidder = cb.Bidder(tick=1)
    bid = bidder.bid(100)
    assert [bidder.observe(bid, False), bidder.observe(bid, True), bidder.bill(bid, 3)] == [
        "applied",
        "corrected",
        "applied",
    ]
    assert (bidder.stats().spend, bidder.stats().overrun) == (3, 3)


def test_float32_and_decimal_money(tmp_path):
    bidder = cb.Bidder(tick=np.float32(0.01), price_per=Decimal(1000))
    for value in np.linspace(1, 9, 200, dtype=np.float32):
        bid = bidder.bid(value)
        assert bid.price == round(bid.price, 2)
        assert bidder.observe(bid, value > 5, np.float32(bid.price)) == "applied"
    bidder.save(tmp_path / "model")
    assert cb.load(tmp_path / "model").stats() == bidder.stats()


def test_a_mistyped_setting_is_named():
    with pytest.raises(cb.InputError, match="no setting 'budjet'"):
        cb.Bidder(budjet=3)


def test_a_holdout_measures_the_gain_over_the_callers_bids():
    rng, bidder = np.random.default_rng(0), cb.Bidder(tick=1, holdout=0.2)
    earned = {True: [], False: []}
    for price in rng.integers(20, 40, 5000).tolist():
        bid = bidder.bid(100, baseline=97.5)
        bidder.observe(bid, bid.price >= price)
        earned[bid.price == 97].append((100 - bid.price) * (bid.price >= price))
    gain = bidder.stats().gain
    assert gain.baseline_auctions == len(earned[True]) == pytest.approx(1000, rel=0.1)
    assert gain.per_auction == pytest.approx(np.mean(earned[False]) - 3)
    assert gain.high - gain.per_auction == pytest.approx(
        1.96 * np.std(earned[False], ddof=1) / len(earned[False]) ** 0.5
    )
    assert bidder.lessons == 5000


def test_a_saved_bid_has_no_padding_for_stray_memory_to_fill():
    fields = cb.Bidder()._dump()[1]["bids"].dtype
    assert fields.itemsize == sum(fields[name].itemsize for name in fields.names)


def test_looking_at_the_curve_changes_nothing():
    bidder = cb.Bidder(tick=1)
    bidder.observe(bidder.bid(100, segment="a"), True)
    settings, before = bidder._dump()
    curve = bidder.win_curve(5000, ("b", "c"))
    assert (np.diff(curve.chances) >= 0).all()
    assert bidder._dump()[0] == settings
    assert all(array.tobytes() == before[name].tobytes() for name, array in bidder._dump()[1].items())


@pytest.mark.parametrize(
    ("name", "field", "bad"),
    [
        ("bids", "exchange", 5),
        ("bids", "campaign", -1),
        ("bids", "key_count", 3),
        ("bids", "side", 9),
        ("bid_counters", "issued", 7),
        ("terms", "campaigns", 4),
        ("streams", "widest", 10**6),
        ("streams", "cursor", 7),
        ("bids", "to_next", 1),
        ("traffic_progress", "slot", 48),
        ("id_runs", None, -1),
    ],
)
def test_a_checkpoint_with_a_wild_index_is_refused(name, field, bad, tmp_path):
    bidder = cb.Bidder()
    bidder.bid(2.0)
    bidder.save(tmp_path / "good.npz")
    arrays = dict(np.load(tmp_path / "good.npz"))
    (arrays[name][field] if field else arrays[name])[...] = bad
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(cb.InputError, match="damaged"):
        cb.load(tmp_path / "bad.npz")


@pytest.mark.parametrize("seed", range(4))
def test_accounts_add_up_after_any_mix_of_calls(seed):
    rng, amount = random.Random(seed), 15_000
    bidder = counting(expire_after=rng.choice([30, 500]), silence=rng.choice(["loss", "loss", "unknown"]), holdout=0.3)
    bidder.configure(campaign="capped", budget=cb.Budget(amount, seconds=3000))
    bidder.configure(campaign="daily", budget=cb.Budget(2000, seconds=300, repeat=True))
    made, now = [], 0.0
    for step in range(6000):
        now += rng.expovariate(2)
        request = {"exchange": rng.choice(["bills", "silent", None]), "campaign": rng.choice(["capped", "daily", None])}
        request |= {"auction": rng.choice([None, "second-price"]), "now": now if step % 500 else now + 86_400}
        bids = bidder.bid_many(
            [100] * rng.randrange(3), features={"step": step}, baselines=rng.choice([None, 40]), **request
        )
        made += [(bid, request["exchange"], rng.random() < 0.3) for bid in bids if bid]
        for bid, exchange, lucky in (
            made[-min(int(rng.paretovariate(0.5)), len(made))] for _ in range(min(len(made), 2))
        ):
            won = True if exchange == "silent" else rng.choice([True, False, None])
            if exchange == "bills" and rng.random() < 0.3:
                bidder.bill(bid, rng.choice([None, 10, bid.price + 5]), multiplier=rng.choice([1, 1, 2]), now=now)
            elif exchange != "silent" or lucky:
                bidder.observe(bid, won, rng.choice([None, bid.price / 2 if won else bid.price + 9]), now=now)
        if step % 2000 == 1000:
            bidder = copy.deepcopy(bidder)
        if step % 50 == 0:
            capped = bidder.stats("capped")
            assert capped.spend <= amount + capped.overrun + 1e-6
            assert min(capped.reserved, capped.overrun, capped.pending) > -1e-6
    for later in range(20):
        bidder.bid(0, now=now + 1000 + later)
    held = bidder.held()
    spend = np.nan_to_num(held.paid * held.multiplier)
    for number, found in enumerate([bidder.stats(), *bidder.campaign_stats().values()]):
        own = (held.campaign == number) | (number == 0)
        assert (found.bids, found.wins, found.pending, found.reserved) == (own.sum(), (held.paid[own] >= 0).sum(), 0, 0)
        assert found.spend == pytest.approx(spend[own].sum())
        assert found.surplus == pytest.approx(np.nansum(((100 - held.paid) * held.multiplier)[own]))
    assert [each.spend for each in bidder.exchange_stats().values()] == pytest.approx(np.bincount(held.exchange, spend))
    left_behind = bidder.engine.pending.bids[: len(held.id)]
    unconfirmed = left_behind["expected"][left_behind["hold"] == UNCONFIRMED].sum(dtype=float)
    assert bidder.stats().unconfirmed == pytest.approx(unconfirmed)
