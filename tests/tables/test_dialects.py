"""Data lakes, times, features, and what a user must say because a file cannot."""

import bz2
from datetime import UTC, date, datetime

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from crossbandit.auctions.features.columns import feature_column
from crossbandit.auctions.features.requests import keys_of
from crossbandit.errors import InputError
from crossbandit.tables import Column, Dialect, Table, writing

TEXT = "value,site\n1.5,Zürich\n2,a\n"
LOG = {"value": [1.5, 2], "site": ["Zürich", "a"]}
SITE = Column("site", "text")


@pytest.mark.parametrize("pack", [bz2.compress, lambda data: pa.compress(data, "zstd", asbytes=True)])
def test_compressed_files_of_several_frames_and_truncated_ones(pack, save, read):
    data = pack(TEXT.encode()[:14]) + pack(TEXT.encode()[14:])
    assert read(save(data), "value", SITE) == LOG
    with pytest.raises(InputError, match="cannot read"):
        read(save(data[:-3]), "value")


def test_a_spark_folder_with_partitions(tmp_path, read):
    parts = {"day=2/site=a": [2.0], "day=1/site=Z%C3%BCrich": [1.5], "day=3/site=b": [], "_temporary/0": [9.0]}
    for folder, values in (parts | {"day=10/site=__HIVE_DEFAULT_PARTITION__": [3.0]}).items():
        (place := tmp_path / "lake" / folder).mkdir(parents=True)
        pq.write_table(pa.table({"value": pa.array(values, pa.float64())}), place / "part-0.snappy.parquet")
        (place / ".part-0.snappy.parquet.crc").write_bytes(b"crc\0")
        (place / "part-1.snappy.parquet").touch()
    (tmp_path / "lake/_SUCCESS").write_text("{}")
    for source in (tmp_path / "lake", tmp_path / "lake/day=*/*/*"):
        assert read(source, "value", "day", SITE) == {
            "value": [1.5, 2, 3],
            "day": [1, 2, 10],
            "site": ["Zürich", "a", ""],
        }
    assert read(tmp_path / "lake", "day") == {"day": [1, 2, 10]}
    (tmp_path / "lake/_delta_log").mkdir()
    with pytest.raises(InputError, match="Delta table"):
        Table(tmp_path / "lake")


def test_a_file_named_twice_is_read_once(save, read):
    path = save(TEXT)
    assert read([path, path.parent], "value", SITE) == LOG


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-8"])
def test_encodings(encoding, save, read):
    assert read(save(TEXT.encode(encoding)), "value", SITE, encoding=encoding) == LOG


def test_the_decimal_mark_settles_what_is_ambiguous(save, read):
    path = save("a;b\n1,234;1.234\n")
    assert read(path, "a", "b", decimal=",") == {"a": [1.234], "b": [1234]}
    assert read(path, "a", "b", decimal=".") == {"a": [1234], "b": [1.234]}
    with pytest.raises(InputError, match=r"'1\.5' is not a number with the decimal mark ','"):
        read(save("a\n1.5\n"), "a", decimal=",")


@pytest.mark.parametrize("options", [{"decimal": "comma"}, {"encoding": "klingon"}, {"encoding": "hex"}])
def test_bad_dialects(options):
    with pytest.raises(InputError):
        Dialect(**options)


def test_a_file_with_no_header(save, read):
    path = save("2\t1\n300\t5,5\n")
    assert read(path, "value", "price", columns="value,price") == {"value": [2, 300], "price": [1, 5.5]}
    with pytest.raises(InputError, match=r"no header.*--columns"):
        read(path, "1", "2")
    assert read(save(",0,1\n0,7,8\n"), "1") == {"1": [8]}


def test_words_for_unknown_and_for_outcomes(save, read):
    path = save("least,result\n1,Winner\nnull,outbid\nNULL,Low\nNA,Blocked\n\\N,\n")
    result = Column("result", "flag", True, ("winner",), ("Outbid", "Low"))
    assert read(path, Column("least", may_be_empty=True), result) == {
        "least": [1, None, None, None, None],
        "result": [1, 0, 0, -1, -1],
    }
    with pytest.raises(InputError, match="'null' is not a number"):
        read(path, "least")
    with pytest.raises(InputError, match=r"'outbid', 'Low', 'Blocked' .* --won-if"):
        read(path, Column("result", "flag", True, ("winner",)))


MOMENT = datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)
SECONDS = int(MOMENT.timestamp())


@pytest.mark.parametrize(
    "cells",
    [
        ["2026-01-02T03:04:05Z", "2026-01-02T05:04:05+02:00"],
        ["2026-01-02 03:04:05", "2026-01-02 03:04:05.000"],
        [" 2026-01-02-03:04:05", "2026/1/2 3:04:05", "2.1.2026 03:04:05,0", "2026-01-02 03:04:05 UTC"],
        ["2026-01-02 03:04:05", "2026-01-01 22:04:05 -0500"],
        [SECONDS, SECONDS * 10**3, SECONDS * 10**6, SECONDS * 10**9],
        [str(SECONDS), f" {SECONDS},0"],
        [20260102030405, 20260102030405000],
        [MOMENT, MOMENT],
        pa.array([MOMENT]).cast(pa.timestamp("ms", "Asia/Tokyo")),
        np.array([SECONDS], "datetime64[s]"),
    ],
)
def test_times(cells, read):
    assert read({"time": cells}, Column("time", "time")) == {"time": [SECONDS] * len(cells)}


@pytest.mark.parametrize("cell", ["01/02/2026", "10:00:01", "2026-13-01", "", None])
@pytest.mark.parametrize("first", ["2026-01-02", "17"])
def test_bad_times(first, cell, read):
    with pytest.raises(InputError, match=r"row 2 .* --time none"):
        read({"time": [first, cell]}, Column("time", "time"))


def test_times_in_a_named_form(read):
    column, form = Column("time", "time"), "%m/%d/%Y %H:%M:%S"
    assert read({"time": ["1/2/2026 3:04:05"]}, column, time_format=form) == {"time": [SECONDS]}
    with pytest.raises(InputError, match=r"row 1 .* is not a time in the form"):
        read({"time": ["13/1/2026 3:04:05"]}, column, time_format=form)


def test_ids_are_the_same_as_numbers_and_as_text(read):
    for cells in ([7, 10**15], [7.0, 1e15], [" 7", "1000000000000000"], ["7.0", "1000000000000000"]):
        assert read({"id": cells}, Column("id", "id")) == {"id": ["7", "1000000000000000"]}
    for cells, cause in (([1e18], "rounded"), (["a", ""], "is empty")):
        with pytest.raises(InputError, match=cause):
            read({"id": cells}, Column("id", "id"))


def keys(source):
    (batch,) = Table(source).batches([Column("f", "feature"), Column("value")])
    return feature_column("f", batch.feature("f"), batch.where).tolist()


def keys_in_python(values):
    return [keys_of(features={"f": value}).max(initial=0) for value in values]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("f;value\n0,62;1,5\n 14 ;2\n1.234,5;2\n1.234;2\na,b;2\n", [0.62, 14, 1234.5, 1234, "a,b"]),
        ("f\tvalue\n0,62\t1\n14\t2\n", [0.62, 14]),
        ('f,value\n"1,234.5",1.5\n"1,2",1\n14.0,1\nTRUE,1\n', [1234.5, "1,2", 14, True]),
        ("f,value\n0.5,1\nNA,1\nnan,1\n,1\nNULL,1\n", [0.5, None, None, None, None]),
        ("f,value\nEU,1\nNA,1\n\\N,1\ninf,1\n", ["EU", "NA", None, "inf"]),
    ],
)
def test_a_feature_in_a_file_is_the_python_value(text, values, save):
    assert keys(save(text)) == keys_in_python(values)


def test_features_in_a_workbook(tmp_path):
    values, book = [14, 0.62, "300x250", True, None, date(2026, 1, 2)], openpyxl.Workbook()
    for row in [["f", "value"], *([value, 1] for value in values)]:
        book.active.append(row)
    book.save(tmp_path / "log.xlsx")
    assert keys(tmp_path / "log.xlsx") == keys_in_python(values)


def test_an_infinite_feature_is_named(save):
    for source in (save("f,value\n1,1\n-inf,1\n"), {"f": [1, 2, np.inf], "value": [1, 1, 1]}):
        with pytest.raises(InputError, match=r"row 3.*'f'"):
            keys(source)


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_any_text_that_is_written_is_read_back(suffix, tmp_path, read):
    sites = ["a\0b", "=1+1", "-news", "'=quoted", "'tis", "x" * 200_000 + "\ny", 'a, "b"']
    with writing(tmp_path / f"log{suffix}") as writer:
        writer.write({"value": np.ones(len(sites)), "site": sites})
    assert read(tmp_path / f"log{suffix}", SITE) == {"site": sites}


def test_a_column_missing_from_a_wide_file_gets_a_short_message(save, read):
    with pytest.raises(InputError, match=r"found: 'values', .* and 1,971 more") as refusal:
        read(save(",".join(f"c{i}" for i in range(2000)) + ",values\n"), "value")
    assert len(str(refusal.value)) < 600
