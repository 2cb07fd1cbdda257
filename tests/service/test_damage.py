"""A state folder as a kill leaves it, and then harmed."""

import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from crossbandit import Bidder, Budget, InputError
from crossbandit.service import snapshots

pytestmark = pytest.mark.anyio


async def win(client, count):
    bids = [(await client.post("/bid", json={"value": 3, "features": {"site": "a"}})).json() for _ in range(count)]
    for bid in bids:
        await client.post("/outcome", json={"id": bid["id"], "won": True})
    return bids


@pytest.fixture
async def killed(start, tmp_path):
    """Two lives' work in the folder `killed`, with the second's still in the write-ahead log."""
    Bidder(max_pending=1).save(tmp_path / "model.npz")
    await win(start(budget=Budget(50, seconds=600), model=tmp_path / "model.npz"), 5)
    client = start(holdout=0.5)
    client.bids = [bid for _ in range(4) for bid in await win(client, 5)]
    client.folder = shutil.copytree(tmp_path / "state", tmp_path / "killed", ignore=shutil.ignore_patterns("*-shm"))
    return client


def accounts(bidder):
    stats = bidder.stats()
    return stats.bids, stats.wins, stats.spend, stats.pending, stats.budget_left, bidder.lessons, bidder.settings


def zero(path, part):
    content = bytearray(path.read_bytes())
    at = int(len(content) * part)
    content[at : at + 512] = bytes(512)
    path.write_bytes(content)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if not path.name.endswith(("-shm", ".lock"))}


def flip_an_outcome(folder):
    with closing(sqlite3.connect(folder / "journal.sqlite", isolation_level=None)) as database:
        rows = database.execute("SELECT position, events FROM events").fetchall()
        position, events = [row for row in rows if b"\xc3\xc0" in row[1][-6:]][-8]  # won, with no minimum
        at = events.rindex(b"\xc3\xc0")
        flipped = events[:at] + b"\xc2" + events[at + 1 :]
        database.execute("UPDATE events SET events = ? WHERE position = ?", (flipped, position))


async def test_a_zeroed_block_in_the_log_is_named_and_salvage_goes_on(killed, start):
    zero(killed.folder / "journal.sqlite-wal", 0.6)
    before, spend = contents(killed.folder), killed.bidder.stats().spend
    with pytest.raises(InputError, match=rf"missing or altered, from .* spend was {spend:.10g}, and .*--salvage"):
        start(folder="killed")
    assert contents(killed.folder) == before
    client = start(folder="killed", salvage=True)
    assert 0 < client.bidder.stats().spend < spend
    assert (await client.post("/outcome", json={"id": killed.bids[0]["id"], "won": True})).is_success
    (aside,) = killed.folder.glob("damaged-*")
    assert contents(aside) == before
    await win(client, 2)
    assert accounts(start(folder="killed").bidder) == accounts(client.bidder)


async def test_a_flipped_bit_is_found_and_salvage_loses_only_its_commit(killed, start):
    flip_an_outcome(killed.folder)
    with pytest.raises(InputError, match="missing or altered"):
        start(folder="killed")
    client = start(folder="killed", salvage=True)
    receipts = (await client.post("/outcomes", json=[{"id": bid["id"], "won": True} for bid in killed.bids])).json()
    assert [receipt["status"] for receipt in receipts].count("duplicate") == len(killed.bids) - 1
    assert client.bidder.stats().spend == pytest.approx(killed.bidder.stats().spend)


async def test_bids_after_a_lost_one_keep_their_ids(killed, start):
    with closing(sqlite3.connect(killed.folder / "journal.sqlite", isolation_level=None)) as database:
        database.execute("DELETE FROM events WHERE instr(events, ?)", (bytes.fromhex(killed.bids[7]["id"][:16]),))
    stats = start(folder="killed", salvage=True).bidder.stats()
    assert (stats.wins, stats.pending) == (24, 0)
    assert stats.spend == pytest.approx(killed.bidder.stats().spend - killed.bids[7]["price"] / 1000)


@pytest.mark.parametrize("damaged", [1, 2])
async def test_damaged_snapshots_do_not_strand_a_good_journal(killed, start, damaged, caplog):
    for snapshot in snapshots.listed(killed.folder)[:damaged]:
        snapshot.path.write_bytes(snapshot.path.read_bytes()[:-100])
    if damaged == 2:  # the first model's file went once two snapshots held it
        with pytest.raises(InputError, match=r"1 events cannot be applied.*\.model"):
            start(folder="killed")
    client = start(folder="killed", salvage=damaged == 2)
    assert accounts(client.bidder) == accounts(killed.bidder)
    assert caplog.text.count("Passing over a snapshot") >= damaged


async def test_a_ruined_journal_does_not_strand_a_good_snapshot(killed, start):
    (killed.folder / "journal.sqlite").write_bytes(random.Random(0).randbytes(5000))
    (killed.folder / "journal.sqlite-wal").unlink()
    with pytest.raises(InputError, match="not a database"):
        start(folder="killed")
    client = start(folder="killed", salvage=True)
    assert client.bidder.stats().wins == 5
    assert client.store.journal.secret == killed.store.journal.secret


async def test_after_a_power_cut_what_was_not_flushed_is_reported_and_the_server_starts(
    killed, start, monkeypatch, caplog
):
    zero(killed.folder / "journal.sqlite-wal", 0.6)
    monkeypatch.setattr("psutil.boot_time", lambda: 2.0**40)
    assert 5 <= start(folder="killed").bidder.stats().wins < 25
    assert "The machine stopped" in caplog.text


async def test_no_flipped_bit_anywhere_changes_the_accounts_silently(killed, start, tmp_path):
    with closing(sqlite3.connect(killed.folder / "journal.sqlite")) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    rng, refused = random.Random(0), 0
    for trial in range(12):
        path = shutil.copytree(killed.folder, tmp_path / str(trial)) / "journal.sqlite"
        content = bytearray(path.read_bytes())
        for _ in range(2):
            content[rng.randrange(len(content))] ^= 1 << rng.randrange(8)
        path.write_bytes(content)
        try:
            assert accounts(start(folder=str(trial)).bidder) == accounts(killed.bidder)
        except InputError:
            refused += 1
            start(folder=str(trial), salvage=True)
    assert refused
