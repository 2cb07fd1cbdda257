import asyncio
import random
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from crossbandit import Bidder, Budget, InputError, checkpoint
from crossbandit.service import recovery

pytestmark = pytest.mark.anyio


async def traffic(client, rounds, seed=0):
    """Every kind of call. Returns the bids that are left in flight."""
    rng, in_flight = random.Random(seed), []
    for _ in range(rounds):
        asked = [{"value": rng.uniform(0, 4), "floor": 1, "segment": ["a", str(rng.randrange(5))]} for _ in range(12)]
        asked = [row | {"features": {"hour": rng.randrange(5)}, "exchange": "east"} for row in asked]
        single = await client.post("/bid", json=asked[0] | {"baseline": 1.5})
        bids = [bid for bid in (await client.post("/bids", json=asked)).json() if bid]
        if single.content:
            await client.get("/billing", params={"id": single.json()["id"], "price": 1})
        await client.post("/outcomes", json=[{"id": bid["id"], "won": bid["price"] > 1.5} for bid in bids[2:]])
        for bid in bids[:1]:
            await client.post("/outcome", json={"id": bid["id"], "won": False, "min_to_win": 5})
        in_flight += bids[1:2]
    return in_flight


def state_of(bidder):
    curve = bidder.win_curve(3, ("a", "1"), features={"hour": 3}).chances.tolist()
    return bidder.stats(), bidder.exchange_stats(), bidder.lessons, bidder.held(-1000).won.tobytes(), curve


def assert_same(bidder, before):
    assert state_of(bidder) == before


async def test_after_each_crash_everything_is_as_it_was_and_bids_in_flight_settle(start):
    client, in_flight = start(budget=Budget(50, seconds=600), billing="optional"), []
    for life in range(3):
        in_flight += await traffic(client, 20, life)
        before = state_of(client.bidder)
        client = start()
        assert_same(client.bidder, before)
    assert len({bid["id"][:16] for bid in in_flight}) == len(in_flight) > 30
    receipts = await client.post("/outcomes", json=[{"id": bid["id"], "won": True} for bid in in_flight])
    assert receipts.json() == [{"status": "applied"}] * len(in_flight)
    assert client.bidder.stats().reserved == 0


async def test_a_relative_folder_keeps_two_snapshots_over_a_restart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(3):
        with recovery.opened(Path("state"), {"max_pending": 10}, None, 10**9):
            pass
    assert len(list(Path("state").glob("*.snapshot"))) == 2


async def test_bids_that_were_sent_stand_when_a_new_version_would_bid_otherwise(start, monkeypatch):
    client = start(billing="optional")
    in_flight = await traffic(client, 20)
    before, load = client.bidder.stats(), checkpoint.load_as

    def upgraded(kind, path):
        bidder, taught = load(kind, path), Bidder()
        for _ in range(300):
            taught.observe(taught.bid(3), won=True, min_to_win=0.01)
        bidder.adopt(taught)
        return bidder

    monkeypatch.setattr(checkpoint, "load_as", upgraded)
    client = start()
    predictions = {"reserved": 0, "predicted_wins": 0, "segments": 0, "feature_values": 0}
    assert replace(client.bidder.stats(), **predictions) == replace(before, **predictions)
    await client.post("/outcome", json={"id": in_flight[0]["id"], "won": True})
    assert client.bidder.stats().spend == pytest.approx(before.spend + in_flight[0]["price"] / 1000)


async def test_a_restart_renews_a_budget_only_if_the_option_has_changed(start):
    async def spend_all(client):
        bids = (await client.post("/bids", json=[{"value": 1e6, "floor": 1000}] * 9)).json()
        await client.post("/outcomes", json=[{"id": bid["id"], "won": True} for bid in bids if bid])
        return client.bidder.stats().spend

    one = Budget(1, seconds=60)
    assert await spend_all(start(budget=one, max_bid=1000)) == 1
    assert await spend_all(start()) == 1
    client = start(budget=one)
    assert await spend_all(client) == 1
    assert (await client.put("/budget", json={"amount": 1.5, "seconds": 60})).is_success
    assert await spend_all(client) == 2
    assert "crossbandit_budget_left 0.5" in (await client.get("/metrics")).text
    assert await spend_all(start(budget=one)) == 2
    assert await spend_all(start(budget=Budget(1, seconds=90))) == 3
    assert start(holdout=0.5).bidder.settings["holdout"] == 0.5


async def test_requests_that_are_ready_together_share_a_commit(start):
    client = start()
    await asyncio.gather(*(client.post("/bid", json={"value": 2}) for _ in range(50)))
    assert client.store.journal.database.execute("SELECT count(*) FROM events").fetchone() == (2,)  # and the start
    assert start().bidder.stats().bids == 50


async def test_a_loaded_model_keeps_bids_in_flight_and_survives_a_crash(start, tmp_path):
    client = start(folder="other")
    await traffic(client, 30, seed=1)
    model, lessons = (await client.get("/model")).content, client.bidder.lessons
    (tmp_path / "model.npz").write_bytes(model)
    assert checkpoint.load(tmp_path / "model.npz").stats().bids == 0
    assert start(folder="warm", model=tmp_path / "model.npz").bidder.lessons == lessons

    client = start()
    in_flight = await traffic(client, 5)
    assert (await client.put("/model", content=model)).json() == {"lessons": lessons}
    await traffic(client, 5)
    before = state_of(client.bidder)
    client = start()
    assert_same(client.bidder, before)
    assert (await client.post("/outcome", json={"id": in_flight[0]["id"], "won": True})).json()["status"] == "applied"


async def test_a_bad_model_is_refused_and_leaves_no_file(start, tmp_path):
    client = start()
    Bidder(tick=1, max_pending=1).save(tmp_path / "coarse.npz")
    for content, cause in [(b"junk", "the body is damaged"), ((tmp_path / "coarse.npz").read_bytes(), "tick 1")]:
        response = await client.put("/model", content=content)
        assert (response.status_code, cause in response.text) == (400, True)
    assert not list((tmp_path / "state").glob("*.model"))


async def test_a_full_disk_refuses_work_until_there_is_room(start):
    client = start()
    (kept,) = (await client.post("/bids", json=[{"value": 2}])).json()
    win = {"id": kept["id"], "won": True}
    async with client.app.lifespan_context(client.app):
        client.store.journal.database.execute("PRAGMA max_page_count = 1")
        refused = await client.post("/bids", json=[{"value": 2}] * 500)
        assert (refused.status_code, "full" in refused.text) == (503, True)
        assert (await client.post("/outcome", json=win)).status_code == 503
        assert (await client.get("/health")).status_code == 503
        assert (client.bidder.stats().wins, client.bidder.stats().pending) == (0, 1)
        client.store.journal.database.execute("PRAGMA max_page_count = 100000")
        await until(lambda: not client.store.fault)
        assert (await client.post("/outcome", json=win)).json() == {"status": "applied"}
    recovered = start().bidder
    assert (recovered.stats().wins, recovered.stats().pending, recovered.lessons) == (1, 0, 1)


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.02)


async def test_the_journal_is_bounded_and_a_clean_stop_leaves_nothing_to_replay(start, tmp_path):
    client = start(keep=20_000)
    held = "SELECT sum(length(events)) FROM events"
    async with client.app.lifespan_context(client.app):
        await traffic(client, 150)
        assert client.store.journal.end > 100_000
        for _ in range(2):  # the journal goes back to the snapshot before the last
            await until(lambda: client.store._kept[0].position > client.store.journal.end - 10_000)
            await traffic(client, 14)
        await until(lambda: client.store.journal.database.execute(held).fetchone()[0] <= 40_000)
        await traffic(client, 1)
    before = state_of(client.bidder)
    assert len(list((tmp_path / "state").glob("*.snapshot"))) == 2
    with closing(sqlite3.connect(tmp_path / "state" / "journal.sqlite", isolation_level=None)) as database:
        database.execute("DELETE FROM events")
    assert_same(start().bidder, before)


async def test_a_folder_that_cannot_be_used_says_why_and_is_left_alone(start, tmp_path):
    folder = tmp_path / "state"
    start()
    with pytest.raises(InputError, match="another server"), recovery.opened(folder, {}, None, 1):
        pass
    with pytest.raises(InputError, match=r"--tick 0\.01"):
        start(tick=1)
    (folder / "journal.sqlite").write_bytes(np.random.default_rng(0).bytes(5000))
    with pytest.raises(InputError, match="not a database"):
        start()
    (folder / "journal.sqlite").write_bytes(b"")
    with pytest.raises(InputError, match="missing or empty"):
        start()
    assert len(list(folder.glob("*.snapshot"))) == 1
