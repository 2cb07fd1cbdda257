import runpy
from pathlib import Path

import numpy as np

from crossbandit.auctions import sample
from crossbandit.tables import Column, Table


def test_the_sample_is_what_its_notice_says():
    table = Table(sample.path())
    assert table.columns == ["value", "price", "year", "state"]
    (batch,) = table.batches([Column(name) for name in table.columns])
    value, price, year, _ = map(batch.money, table.columns)

    notice = sample.path().with_name("NOTICE.md").read_text(encoding="utf-8")
    assert f"{len(batch):,} are kept" in notice
    assert "Permission is hereby granted" in notice
    assert 100 <= price.min() < price.max() <= 500
    assert np.array_equal(price, price.round(2))
    assert (year[0], year[-1]) == (1973, 1993)
    assert (np.diff(year) >= 0).all()
    assert abs(np.corrcoef(value, price)[0, 1]) < 3 / np.sqrt(len(batch))


def test_the_script_keeps_each_highest_bid_within_the_range_in_year_order():
    derive = runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "derive_sample.py"))["derive"]
    bids = np.array([[0, 12, 10, 90, 1], [1, 9, 10, 80, 2], [0, 15, 10, 90, 1], [2, 4, 3, 85, 3], [3, 51, 10, 80, 4]])
    log = derive(dict(zip(["auctionid", "actual_bid", "adv_value", "year", "state"], bids.T, strict=True)))
    assert [log[name].tolist() for name in ("price", "year", "state")] == [[133.33, 150], [1985, 1990], [3, 1]]
