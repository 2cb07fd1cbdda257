import csv
import random

import pytest
from typer.testing import CliRunner

import crossbandit as cb
from crossbandit.cli import app

pytestmark = pytest.mark.anyio


def run(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def exported(tmp_path):
    run("export", "--state", tmp_path / "state", "--output", tmp_path / "log.csv")
    with (tmp_path / "log.csv").open(newline="") as file:
        return list(csv.DictReader(file))


async def test_the_export_has_the_last_word_on_each_bid(start, tmp_path):
    client = start(holdout=1, silence="unknown")
    assert exported(tmp_path) == []
    asked = [{"value": 5, "floor": 0.5, "baseline": price, "segment": ["a,b", "x"]} for price in (1, 2, 3, 0.1, 4)]
    overridden, completed, filtered, _, _ = (await client.post("/bids", json=asked)).json()
    billed = (await client.post("/bid", json={"value": 6, "baseline": 2.5, "segment": "c"})).json()
    for bid, won, minimum in [
        (overridden, False, 1.5),
        (overridden, True, None),
        (overridden, False, 1.5),
        (completed, False, None),
        (completed, False, 2.2),
        (completed, False, 2.4),
        (filtered, None, 9),
    ]:
        await client.post("/outcome", json={"id": bid["id"], "won": won, "min_to_win": minimum})
    await client.get("/billing", params={"id": billed["id"], "price": 2})
    assert [list(row.values())[1:] for row in exported(tmp_path)] == [
        ["5", "0.5", "1", "1", "", "a,b", "x"],
        ["5", "0.5", "2", "0", "2.2", "a,b", "x"],
        ["5", "0.5", "3", "", "", "a,b", "x"],
        ["5", "0.5", "4", "", "", "a,b", "x"],
        ["6", "0", "2.5", "1", "", "c", ""],
    ]


async def test_where_only_wins_are_reported_the_export_still_has_losses(start, tmp_path, monkeypatch):
    client, clock = start(), iter([0, 9, 10, 12, 13])
    monkeypatch.setattr("crossbandit.service.desk.time", lambda: float(next(clock)))
    bids = [(await client.post("/bid", json={"value": 2})).json() for _ in range(4)]
    await client.get("/win", params={"id": bids[2]["id"]})
    assert [row["won"] for row in exported(tmp_path)] == ["0", "", "1", ""]


async def test_fit_learns_from_the_export_what_the_server_did(start, tmp_path):
    client, rng = start(), random.Random(0)
    for _ in range(20):
        asked = [{"value": rng.uniform(2, 4), "segment": [rng.choice("ab"), "x"]} for _ in range(100)]
        bids = (await client.post("/bids", json=asked)).json()
        minimums = [{"a": 0.5, "b": 1.5}[auction["segment"][0]] for auction in asked]
        told = [(bid, least) for bid, least in zip(bids, minimums, strict=True) if bid]
        await client.post("/outcomes", json=[{"id": b["id"], "won": b["price"] >= m, "min_to_win": m} for b, m in told])
    hint = run("export", "--state", tmp_path / "state", "-o", tmp_path / "log.parquet").stderr
    assert "--segment segment --segment segment_2" in hint
    fitted = cb.fit(tmp_path / "log.parquet", segments=["segment", "segment_2"])
    assert fitted.lessons == client.bidder.lessons
    assert [fitted.win_curve(3, (name, "x"), [1.0]).chances[0] for name in "ab"] == pytest.approx([1, 0], abs=0.1)


def test_export_names_a_folder_with_no_journal(tmp_path):
    with pytest.raises(cb.InputError, match="not a server's state folder"):
        run("export", "--state", tmp_path)
    assert not list(tmp_path.iterdir())


async def test_a_fleet_merges_round_after_round_and_a_wrong_base_is_refused(start, tmp_path):
    base, downloads = tmp_path / "base.npz", [tmp_path / "a.npz", tmp_path / "b.npz"]
    for lessons in (20, 40, 60):
        for path in downloads:
            client = start(folder=path.stem)
            if base.exists():
                await client.put("/model", content=base.read_bytes())
            bids = (await client.post("/bids", json=[{"value": 2, "segment": path.stem}] * 10)).json()
            await client.post("/outcomes", json=[{"id": bid["id"], "won": False} for bid in bids])
            path.write_bytes((await client.get("/model")).content)
        if base.exists():
            with pytest.raises(cb.InputError, match="counted twice"):
                run("merge", *downloads, "--output", base)
        run("merge", *downloads, "--output", base, *(["--base", base] if base.exists() else []))
        assert cb.load(base).lessons == lessons
