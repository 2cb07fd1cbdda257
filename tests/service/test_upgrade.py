"""A folder that the first release left after kill -9, with what that release recovered and exported from it."""

import csv
import json
import tarfile
from dataclasses import asdict
from pathlib import Path

import pytest

from crossbandit import InputError
from crossbandit.service import exporting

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
    for outcomes, status in [
        (expected["settled"], "duplicate"),
        ([{"id": bid["id"], "won": False} for bid in expected["pending"]], "applied"),
    ]:
        assert (await client.post("/outcomes", json=outcomes)).json() == [{"status": status}] * len(outcomes)
    assert bidder.stats().pending == 0
    await client.get("/billing", params={"id": expected["pending"][0]["id"], "price": 0.01})
    assert bidder.stats().spend == pytest.approx(expected["stats"]["spend"] + 0.00001)


async def test_it_exports_as_before_whether_or_not_it_has_been_opened(start, expected, tmp_path):
    before = list(csv.DictReader((tmp_path / "export.csv").read_text().splitlines()))
    for _ in range(2):
        exporting.export(tmp_path / "old", tmp_path / "log.csv")
        rows = list(csv.DictReader((tmp_path / "log.csv").read_text().splitlines()))
        assert list(rows[0])[: len(before[0])] == list(before[0])
        changed = [(old, row) for old, row in zip(before, rows, strict=True) if not old.items() <= row.items()]
        # The rule for when silence becomes a loss has changed, so the last few silent bids may differ in that alone.
        assert len(changed) <= 2
        assert all(not old["won"] and (old | {"won": "0"}).items() <= row.items() for old, row in changed)
        start(folder="old")


async def test_its_journal_outlives_its_snapshot(start, expected, tmp_path):
    next((tmp_path / "old").glob("*.snapshot")).write_bytes(b"")
    with pytest.raises(InputError, match="no snapshot can be read"):
        start(folder="old")
    assert start(folder="old", salvage=True).bidder.stats().bids == expected["stats"]["bids"]
