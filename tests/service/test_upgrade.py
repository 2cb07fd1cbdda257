"""Folders that earlier releases left after kill -9, with what those releases had in them."""

import csv
import json
import tarfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

from crossbandit import InputError, load
from crossbandit.service import exporting
from crossbandit.service.events import Observed

pytestmark = pytest.mark.anyio


@pytest.fixture
def expected(tmp_path, clock):
    with tarfile.open(Path(__file__).parents[1] / "saved" / "1" / "service.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    (tmp_path / "state").rename(tmp_path / "old")
    expected = json.loads((tmp_path / "expected.json").read_text())
    clock.now = expected["now"]
    return expected


async def test_it_opens_with_its_settings_accounts_and_pending_bids(start, expected):
    for _ in range(3):  # the second life can still fall back on the old snapshot, and the third has deleted it
        client = start(folder="old")
        bidder, stats = client.bidder, asdict(client.bidder.stats())
        assert (bidder.settings | {"tick": bidder.tick}).items() >= expected["settings"].items()
        assert asdict(bidder.budget).items() >= expected["budget"].items()
        for name in expected["stats"].keys() - {"reserved"}:
            assert stats[name] == pytest.approx(expected["stats"][name], rel=1e-12), name
        # Bids that were long silent by the journal's end are now reserved for their likely cost, not in full.
        assert 0 < stats["reserved"] <= expected["stats"]["reserved"]
        assert bidder.settings["billing"] == "learned"
    billed, *lost = expected["pending"]
    await client.get("/billing", params={"id": billed["id"], "price": 0.01})
    for outcomes, status in [
        (expected["settled"], "duplicate"),
        ([{"id": bid["id"], "won": False} for bid in lost], "applied"),
    ]:
        assert (await client.post("/outcomes", json=outcomes)).json() == [{"status": status}] * len(outcomes)
    assert bidder.stats().pending == 0
    assert bidder.stats().spend == pytest.approx(expected["stats"]["spend"] + 0.00001)


async def test_it_exports_as_before_whether_or_not_it_has_been_opened(start, expected, tmp_path):
    before = list(csv.DictReader((tmp_path / "export.csv").read_text().splitlines()))
    for _ in range(2):
        exporting.export(tmp_path / "old", tmp_path / "log.csv")
        rows = list(csv.DictReader((tmp_path / "log.csv").read_text().splitlines()))
        assert list(rows[0])[: len(before[0])] == list(before[0])
        changed = [(old, row) for old, row in zip(before, rows, strict=True) if not old.items() <= row.items()]
        # The last six silent bids were presumed lost from their age. No watermark has passed them.
        assert len(changed) == 6
        assert all(old["won"] == "0" and (old | {"won": ""}).items() <= row.items() for old, row in changed)
        start(folder="old")


async def test_its_journal_outlives_its_snapshot(start, expected, tmp_path):
    next((tmp_path / "old").glob("*.snapshot")).write_bytes(b"")
    with pytest.raises(InputError, match="no snapshot can be read"):
        start(folder="old")
    assert start(folder="old", salvage=True).bidder.stats().bids == expected["stats"]["bids"]


@pytest.mark.parametrize("source", ["folder", "checkpoint"])
async def test_format_2_opens_with_its_campaigns_exchanges_and_pending_bids(start, tmp_path, clock, source):
    saved = Path(__file__).parents[1] / "saved" / "2"
    with tarfile.open(saved / "service.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    (tmp_path / "state").rename(tmp_path / "old")
    expected = json.loads((tmp_path / "expected.json").read_text())
    clock.now = expected["now"]
    client = start(folder="old")
    bidder = client.bidder if source == "folder" else load(saved / "exchanges.npz")
    assert bidder.settings == expected["settings"]
    for name, totals in expected["stats"].items():
        assert {key: getattr(bidder.stats(name or None), key) for key in totals} == pytest.approx(totals)
    for name, totals in expected["exchanges"].items():
        assert {key: getattr(bidder.exchange_stats()[name], key) for key in totals} == pytest.approx(totals)
    if source == "checkpoint":
        found = asdict(bidder.stats()) | {"lessons": bidder.lessons}
        assert {key: found[key] for key in expected["held"]} == pytest.approx(expected["held"], rel=0.01)

    lessons, ids = bidder.lessons, [int(bid["id"][:16], 16) for bid in expected["pending"]]
    assert set(bidder.observe_many(ids, [False] * len(ids), now=clock.now)) == {"applied"}
    assert bidder.lessons >= lessons + sum(bid["exchange"] != "silent" for bid in expected["pending"])
    for _ in range(3):
        clock.now += 50
        bidder.bid(0, now=clock.now)
    assert (bidder.stats().pending, bidder.stats().unconfirmed) == (0, 0)
    assert bidder.stats().spend == pytest.approx(expected["stats"][""]["spend"])


def test_a_loss_does_not_undo_a_win_of_format_2_nor_rule_out_a_later_bill():
    bidder = load(Path(__file__).parents[1] / "saved" / "2" / "exchanges.npz")
    held, spend = bidder.held(), bidder.spend
    now, booked, waiting = held.time[-1], np.isfinite(held.paid), np.flatnonzero(np.isnan(held.won))[-1]
    assert set(bidder.observe_many(held.id[booked], [False] * booked.sum(), now=now)) <= {"duplicate", "expired"}
    assert bidder.spend == spend > 0
    bid = int(held.id[waiting]), held.price[waiting]
    Observed(now, *bid, False, None).apply(bidder)  # as format 2's journal has it
    assert Observed(now, *bid, True, None, is_bill=True).apply(bidder) == "applied"
