"""A feature is the same whichever way it comes, and a bad one is named."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import crossbandit as cb
from crossbandit.auctions.features.columns import keys_of_many
from crossbandit.auctions.features.keys import size_in
from crossbandit.auctions.features.requests import keys_of
from crossbandit.auctions.logs import PriceLog
from crossbandit.auctions.ticks import tick_of

MOMENT = datetime.datetime(2026, 1, 2, 3, 4, 5)


def key(value):
    return keys_of(features={"x": value}).tolist()


def listed(table):
    return [[key for key in row if key] for row in table.tolist()]


@pytest.mark.parametrize(
    "alike",
    [
        [14, 14.0, "14", " 14 ", "014", "14.0", "1.4e1", np.int8(14), np.float32(14), Decimal(14)],
        [0.62, "0.62", ".620", "6.2E-1", np.float32(0.62), Decimal("0.62")],
        [True, 1, "true", "TRUE", np.True_],
        [-300, "-300", -300.0],
        [2**40, str(2**40), float(2**40)],
        [2**63 + 5, str(2**63 + 5), np.uint64(2**63 + 5)],
        ["news", " news", np.str_("news")],
        [datetime.date(2026, 1, 2), "2026-01-02", np.datetime64("2026-01-02")],
        [MOMENT, pd.Timestamp(MOMENT), np.datetime64(MOMENT)],
        [None, "", "  ", float("nan"), pd.NA, pd.NaT, Decimal("NaN"), np.ma.masked],
    ],
    ids=lambda alike: repr(alike[0]),
)
def test_spellings_of_one_value_agree(alike):
    assert [key(value) for value in alike] == [key(alike[0])] * len(alike)


def test_different_values_differ():
    values = [0, 1, -1, 0.5, "a", "A", "1e", "e5", "-", "1.2.3", "0x10", 2**62, 2**62 + 1, "9" * 30, "9" * 29 + "8"]
    assert len({key(value)[0] for value in values}) == len(values)


def test_a_number_keeps_its_size_however_it_is_written():
    rng = np.random.default_rng(0)
    numbers = (rng.normal(size=300) * 10.0 ** rng.integers(-9, 10, 300)).tolist() + rng.integers(
        -(2**36), 2**36, 300
    ).tolist()
    for number in numbers:
        assert key(repr(number)) == key(number)
        assert size_in(key(number)[0]) == pytest.approx(number, rel=1e-7)


COLUMNS = {"site": ["a", None, "14", "é" * 300], "hour": [14, 0, -2, 2**40], "share": [0.62, None, 3.0, 1e-5]}
COLUMNS["seen"] = [MOMENT, None, MOMENT, MOMENT.replace(microsecond=7)]
SEGMENTS = ["x", ("x", "", "z"), None, ("y", "")]


@pytest.mark.parametrize(
    "form", [dict, pd.DataFrame, pl.DataFrame, pa.table, lambda columns: pd.DataFrame(columns).astype("category")]
)
def test_every_table_gives_the_keys_of_single_calls(form):
    rows = [{name: cells[row] for name, cells in reversed(COLUMNS.items())} for row in range(4)]
    singly = [keys_of(*request).tolist() for request in zip(SEGMENTS, rows, strict=True)]
    assert listed(keys_of_many(4, SEGMENTS, form(COLUMNS))) == listed(keys_of_many(4, SEGMENTS, rows)) == singly


def test_a_file_gives_them_too(tmp_path):
    (tmp_path / "log.csv").write_text("value,price,Top,sub,Hour,share\n9,1,x,y,14,0.620\n9,1,x,,,3\n")
    described = {"segments": ["top", "sub"], "features": ["share", "hour"]}
    (auctions,) = PriceLog(tmp_path / "log.csv", tick_of(1), described=described)
    requests = [(("x", "y"), {"hour": 14, "share": 0.62}), ("x", {"share": 3})]
    assert listed(auctions.keys) == [keys_of(*request).tolist() for request in requests]


@pytest.mark.parametrize(
    ("bad", "message"),
    [([1, 2], "text, a number"), ({"a": 1}, "text, a number"), (float("inf"), "finite"), ("x" * 5000, "longer than")],
)
def test_a_bad_value_is_named_with_its_row_and_changes_nothing(bad, message):
    bidder = cb.Bidder()
    with pytest.raises(cb.InputError, match=f"'site'.*{message}"):
        bidder.bid(5.0, features={"hour": 1, "site": bad})
    for features in ([{}, {"site": bad}], {"site": [None, bad]}, pd.DataFrame({"site": [None, bad]})):
        with pytest.raises(cb.InputError, match=f"row 1: .*'site'.*{message}"):
            bidder.bid_many([5.0, 5.0], features=features)
    assert bidder.stats().auctions == 0


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({str(n): n for n in range(257)}, "at most 256"),
        ({7: 1}, "name is text"),
        ({"": 1}, "name is text"),
        ("a", "dict"),
    ],
)
def test_bad_sets_of_features_are_refused(features, message):
    with pytest.raises(cb.InputError, match=message):
        cb.Bidder().bid(5.0, features=features)


def test_a_column_of_the_wrong_length_is_refused():
    with pytest.raises(cb.InputError, match="'site' must be given once for all 2"):
        cb.Bidder().bid_many([5.0, 5.0], features={"site": ["a", "b", "c"]})
