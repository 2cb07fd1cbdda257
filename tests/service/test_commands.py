import csv
import random
import shlex
import tracemalloc

import pytest
from typer.testing import CliRunner

import crossbandit as cb
from crossbandit.cli import app
from crossbandit.service import exporting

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
    assert [list(row.values())[1:8] for row in exported(tmp_path)] == [
        ["5", "0.5", "1", "1", "", "a,b", "x"],
        ["5", "0.5", "2", "0", "2.2", "a,b", "x"],
        ["5", "0.5", "3", "", "", "a,b", "x"],
        ["5", "0.5", "4", "", "", "a,b", "x"],
        ["6", "0", "2.5", "1", "", "c", ""],
    ]


async def test_the_export_reconciles_with_the_callers_own_records(start, tmp_path):
    client = start(holdout=0.5)
    await client.put("/campaigns/shoes", json={"amount": None})
    asked = {"value": 5, "baseline": 0.77, "campaign": "shoes", "exchange": "east", "multiplier": 5}
    rows = [asked | {"auction_id": f"a{number}"} for number in range(20)]
    bids = (await client.post("/bids", json=rows[:10])).json()
    client = start()
    bids += [(await client.post("/bid", json=row)).json() for row in rows[10:]]
    await client.post("/bid", json={"value": 5, "auction": "second-price", "features": {"Time": 3, "Ad Size": "x"}})
    await client.post("/bid", json={"value": 5, "features": {"ad_size": True}})
    await client.get("/billing", params={"id": bids[3]["id"], "price": 0.5, "multiplier": 4})
    *log, second, last = exported(tmp_path)
    assert [(row["auction_id"], row["campaign"], row["exchange"]) for row in log] == [
        (row["auction_id"], "shoes", "east") for row in rows
    ]
    assert [row["holdout"] for row in log] == [str(int(bid["price"] == 0.77)) for bid in bids]
    assert {row["holdout"] for row in log[:10]} == {row["holdout"] for row in log[10:]} == {"0", "1"}
    assert [(row["auction_id"], row["billed_price"], row["spend"]) for row in log if row["spend"]] == [
        ("a3", "0.5", "0.002")
    ]
    assert [second[name] for name in ("auction", "holdout", "feature_Time", "Ad Size")] == [
        "second-price",
        "",
        "3",
        "x",
    ]
    assert [last[name] for name in ("auction", "feature_Time", "Ad Size")] == ["first-price", "", "True"]


async def test_where_only_wins_are_reported_the_export_has_the_losses_that_the_server_learned(start, tmp_path, clock):
    client = start()
    for _ in range(100):
        clock.now += 1
        bids = (await client.post("/bids", json=[{"value": 2}] * 10)).json()
        await client.post("/outcomes", json=[{"id": bid["id"], "won": True} for bid in bids[::2] if bid])
    won = [row["won"] for row in exported(tmp_path)]
    assert won.count("0") > 0.9 * won.count("1")
    assert won == [{0: "0", 1: "1"}.get(flag, "") for flag in client.bidder.held(-1000).won]


async def test_a_trimmed_journal_exports_in_memory_that_does_not_grow(start, tmp_path, monkeypatch):
    monkeypatch.setattr(exporting, "_BATCH", 200)
    monkeypatch.setattr(exporting, "MOST_ROWS", 100)
    client, peaks, late = start(max_pending=300, holdout=1), [], []
    await client.put("/campaigns/shoes", json={"amount": None})
    for batches in (20, 100):
        for _ in range(batches):
            bids = (await client.post("/bids", json=[{"value": 2, "baseline": 1, "campaign": "shoes"}] * 100)).json()
            await client.post("/outcomes", json=late)
            late = [{"id": bid["id"], "won": True} for bid in bids]
        client = start(max_pending=300)
        client.store.journal.trim(1000)
        exporting.export(tmp_path / "state", tmp_path / "log.csv")
        tracemalloc.start()
        exporting.export(tmp_path / "state", tmp_path / "log.csv")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]
    assert [row["won"] for row in exported(tmp_path)] == ["1"] * 11_800 + [""] * 100


async def test_the_export_says_when_the_journal_is_damaged(start, tmp_path, caplog):
    client = start()
    for value in (2, 3, 4):
        await client.post("/bid", json={"value": value})
    client.store.journal.database.execute("UPDATE events SET checksum = 0 WHERE instr(events, x'cb400800000000')")
    assert [row["value"] for row in exported(tmp_path)] == ["2", "4"]
    assert "missing or altered" in caplog.text


async def test_the_printed_command_fits_what_the_server_learned(start, tmp_path):
    client, rng = start(), random.Random(0)
    for _ in range(20):
        asked = [
            {"value": rng.uniform(2, 4), "segment": ["x", "y"], "features": {"ad size": rng.choice([14, "b"])}}
            for _ in range(100)
        ]
        bids = (await client.post("/bids", json=asked)).json()
        minimums = [{14: 0.5, "b": 1.5}[auction["features"]["ad size"]] for auction in asked]
        told = [(bid, least) for bid, least in zip(bids, minimums, strict=True) if bid]
        await client.post("/outcomes", json=[{"id": b["id"], "won": b["price"] >= m, "min_to_win": m} for b, m in told])
    hint = run("export", "--state", tmp_path / "state", "-o", tmp_path / "log.parquet").stderr
    assert "--segment segment --segment segment_2 --feature 'ad size'" in hint
    run(*shlex.split(hint.partition(": crossbandit ")[2])[:-1], tmp_path / "fitted.npz")
    fitted = cb.load(tmp_path / "fitted.npz")
    assert fitted.lessons == client.bidder.lessons
    curves = [fitted.win_curve(3, ("x", "y"), [1.0], features={"ad size": size}) for size in (14, "b")]
    assert [curve.chances[0] for curve in curves] == pytest.approx([1, 0], abs=0.1)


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
