import csv
import datetime
import json

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from crossbandit.errors import InputError
from crossbandit.tables import Column, Table, Text, sinks, writing

SUFFIXES = [".csv", ".tsv", ".csv.gz", ".gz", ".jsonl", ".jsonl.gz", ".parquet", ".xlsx", ".CSV"]


def copy(source, path, **added):
    with writing(path) as writer:
        for batch in Table(source).batches([], keep_all=True):
            writer.write({name: np.full(len(batch), value) for name, value in added.items()}, batch)
    return path


def csv_rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_round_trip(suffix, tmp_path, read):
    names = ["007", 'a "b",\tc\nd', "Zürich"]
    with writing(tmp_path / f"out{suffix}") as writer:
        for site in names, Text(np.array([2, 1, 0]), names[::-1]):
            writer.write({"bid": np.array([0.1, np.nan, 1e-7]), "won": np.array([True, False, True]), "site": site})
    columns = Column("bid", may_be_empty=True), Column("won", "flag"), Column("site", "text")
    expected = {"bid": [0.1, None, 1e-7] * 2, "won": [1, 0, 1] * 2, "site": names * 2}
    assert read(tmp_path / f"out{suffix}", *columns) == expected


def test_empty_rows_of_one_column_survive_other_readers(tmp_path, read):
    path = tmp_path / "bids.csv"
    with writing(path) as writer:
        writer.write({"bid": np.array([np.nan, 1.5, np.nan])})
    assert [row["bid"] for row in csv.DictReader(path.read_text().splitlines())] == ["", "1.5", ""]
    assert pd.read_csv(path)["bid"].fillna(-1).tolist() == [-1, 1.5, -1]
    assert pl.read_csv(path).height == 3
    assert read(path, Column("bid", may_be_empty=True)) == {"bid": [None, 1.5, None]}


def test_standard_output(capsys):
    with writing(None) as writer:
        writer.write({"site": ["é"], "bid": np.array([2.0])})
    assert capsys.readouterr().out == "site,bid\né,2\n"


def test_original_cells_and_clashing_names_are_kept(tmp_path, save):
    source = save("ID;id;Bid;bid_2;x;x\n007;1,50;-3;;NA; b\n")
    assert csv_rows(copy(source, tmp_path / "out.csv", bid=1.5)) == [
        ["ID", "id", "Bid", "bid_2", "x", "x_2", "bid_3"],
        ["007", "1,50", "-3", "", "NA", " b", "1.5"],
    ]


def test_original_types_are_kept(tmp_path):
    source = pa.table({"id": [2**62 + 1], "day": [datetime.date(2024, 1, 2)], "tags": [["a"]], "x": [float("inf")]})
    assert pq.read_table(copy(source, tmp_path / "out.parquet")).equals(source)
    record = {"id": 2**62 + 1, "day": "2024-01-02", "tags": ["a"], "x": "inf"}
    assert json.loads(copy(source, tmp_path / "out.jsonl").read_text()) == record
    cells = [str(2**62 + 1), "2024-01-02", '["a"]', "inf"]
    assert csv_rows(copy(source, tmp_path / "out.csv"))[1] == cells
    assert [cell.value for cell in openpyxl.load_workbook(copy(source, tmp_path / "out.xlsx")).active[2]] == cells


def test_files_with_different_columns_line_up(tmp_path, save):
    sources = [save("a,b\n1,x\n", "1.csv"), save('{"c": true, "A": 2}\n', "2.jsonl")]
    assert pq.read_table(copy(sources, tmp_path / "out.parquet")).to_pydict() == {
        "a": ["1", "2"],
        "b": ["x", None],
        "c": [None, True],
    }


def test_text_never_becomes_a_formula(tmp_path):
    texts = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1"]
    source = {"=name": [*texts, "-1.5"]}
    assert csv_rows(copy(source, tmp_path / "out.csv")) == [["'=name"], *([f"'{text}"] for text in texts), ["-1.5"]]
    cells = openpyxl.load_workbook(copy(source, tmp_path / "out.xlsx")).active["A"]
    assert [(cell.value, cell.data_type) for cell in cells] == [(text, "s") for text in ["=name", *texts, "-1.5"]]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failed_run_leaves_the_old_file_whole(suffix, tmp_path, save):
    path = save("old", f"out{suffix}")

    def fail():
        with writing(path) as writer:
            writer.write({"bid": np.ones(3)})
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_file_can_replace_its_own_source(save):
    path = save("value\n1\n")
    assert copy(path, path, bid=0.5).read_text() == "value,bid\n1,0.5\n"


@pytest.mark.parametrize(
    ("name", "cells", "message"),
    [
        ("out.doc", ["a"], "which format"),
        ("out.parquet.gz", ["a"], "which format"),
        ("missing/out.csv", ["a"], "cannot write"),
        ("out.xlsx", ["a", "b", "c"], "3 rows at most"),
        ("out.xlsx", ["bell \a"], "cannot hold"),
    ],
)
def test_what_cannot_be_written(name, cells, message, tmp_path, monkeypatch):
    monkeypatch.setattr(sinks, "SHEET_ROWS", 3)
    with pytest.raises(InputError, match=message):
        copy({"site": cells}, tmp_path / name)
    assert not list(tmp_path.iterdir())
