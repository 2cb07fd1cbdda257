import pickle

import numpy as np
import pytest

import crossbandit as cb
from crossbandit.auctions import ordering
from crossbandit.auctions.logs import PriceLog
from crossbandit.auctions.ticks import tick_of
from crossbandit.tables import Column, Table


def log_of(rows=3000, ticks=40):
    rng = np.random.default_rng(0)
    columns = {"time": np.sort(rng.integers(ticks, size=rows)), "value": rng.integers(20, 24, rows)}
    return columns | {"price": rng.integers(1, 20, rows), "exchange": rng.choice(["a", "b"], rows)}


def reordered(log, order):
    return {name: column[order] for name, column in log.items()}


def content(batches):
    rows = ordering.joined(list(batches))
    return np.column_stack([rows.times, rows.values, rows.prices, rows.exchanges]).tolist()


@pytest.mark.parametrize(("kept", "disk"), [(10**6, 0.25), (500, 0.25), (500, 0)])
def test_the_order_of_rows_does_not_matter(kept, disk, monkeypatch):
    log = log_of()
    expected = content(PriceLog(log, tick_of(1)))
    monkeypatch.setattr(ordering, "KEPT_ROWS", kept)
    monkeypatch.setattr(ordering, "_SHARE_OF_DISK", disk)
    monkeypatch.setattr("crossbandit.tables.table.BATCH_ROWS", 50)
    late_swap = np.r_[:2000, 2999, 2001:2999, 2000]
    for order in (np.arange(3000), np.lexsort((log["price"], log["time"])), np.argsort(log["price"]), late_swap):
        ordered = PriceLog(reordered(log, order), tick_of(1)).in_order()
        assert content(ordered) == content(pickle.loads(pickle.dumps(ordered))) == expected
        assert ordered.was_in_order == (np.diff(log["time"][order]) >= 0).all()
    assert sorted(row[:3] for row in expected) == sorted(np.column_stack([*log.values()][:3]).tolist())
    assert [row[0] for row in expected] == log["time"].tolist()


@pytest.mark.parametrize("most_tied", [10**6, 300])
def test_copies_of_a_row_with_one_time_are_mixed_with_the_others(most_tied, monkeypatch):
    monkeypatch.setattr(ordering, "MOST_TIED", most_tied)
    monkeypatch.setattr("crossbandit.tables.table.BATCH_ROWS", 100)
    log = {"time": ["2026-01-01"] * 2000, "value": [9] * 2000, "price": [1] * 1000 + [2] * 1000}
    prices = ordering.joined(list(PriceLog(log, tick_of(1)))).prices
    assert 900 < np.count_nonzero(np.diff(prices)) < 1100


def test_a_bad_row_that_is_met_while_sorting_is_named(monkeypatch):
    monkeypatch.setattr("crossbandit.tables.table.BATCH_ROWS", 2)
    with pytest.raises(cb.InputError, match=r"row 5 .* is negative"):
        PriceLog({"time": [5, 4, 3, 2, 1], "value": [1] * 5, "price": [1, 1, 1, 1, -1]}, tick_of(1)).in_order()


def test_decisions_stand_in_the_rows_of_the_log(tmp_path, caplog):
    log = {"time": [3, 1, 2, 1, 0], "value": [10, 20, 30, 40, 50], "price": [1, 1, 0, 1, 0]}
    with pytest.raises(cb.InputError, match=r"2 of the 5 prices are 0.*--zero unknown"):
        cb.replay(log, "constant:0.5", tick=1)
    for zero, bids in (("price", [5, 10, 15, 20, 25]), ("unknown", [5, 10, np.nan, 20, np.nan])):
        cb.replay(log, "constant:0.5", tick=1, zero=zero, decisions=tmp_path / "bids.csv")
        (batch,) = Table(tmp_path / "bids.csv").batches([Column("bid", may_be_empty=True)])
        np.testing.assert_array_equal(batch.money("bid"), bids)
    assert "left out" in caplog.text
