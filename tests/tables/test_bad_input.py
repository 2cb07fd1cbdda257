"""What cannot be read for certain is refused, with its place and its cause."""

import gzip
import os
import re
import sys

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from crossbandit.errors import InputError
from crossbandit.tables import Column, Table


def refused(message):
    return pytest.raises(InputError, match=".*".join(map(re.escape, message.split("..."))))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "log.csv is empty"),
        ("\ufeff \n\n", "log.csv is empty"),
        (",,\n,,\n", "log.csv is empty"),
        ("\n" * 300 + "value,price\n", "has no header in its first 200 rows"),
        (bytes(range(256)), "row 1: this is not UTF-8 text"),
        ("value,price,city\n1,2,a\n1,2,Zürich\n".encode("cp1252"), "row 3: this is not UTF-8"),
        ("value,price\n1,2\n".encode("utf-16"), "row 1: this is not UTF-8"),
        (b"PAR1 and no more", "cannot read"),
        (b"PK\x03\x04 and no more", "as an xlsx workbook"),
        (b"\x1f\x8b and no more", "cannot read"),
        ("value,cost\n1,2\n", "no column 'price'. Columns found: 'value', 'cost'"),
        ("1,2\n3,4\n", "no header: its first row is '1', '2'...--columns"),
        ("value,price,Price\n1,2,3\n", "more than one column named 'price'"),
        ("Title\n\nvalue,price\n1,2\n\n,\n3,abc\n", "log.csv, row 7, column 'price': 'abc' is not a number"),
        ("value,price\nabc,def\n1,2\n", "row 2, column 'value': 'abc' is not a number"),
        ("value,price\n1,2\nvalue,price\n1,2\n", "row 3, column 'value': 'value' is not a number"),
        ('value,price,note\n1,2,"two\nlines"\n1,,x\n', "row 3, column 'price': the cell is empty"),
        ("value,price,note\n1,2,x\n,,x\n", "row 3, column 'value': the cell is empty"),
        ("value,price\n1,-2\n", "row 2, column 'price': '-2' is negative"),
        ("value,price\n1,nan\n", "row 2, column 'price': 'nan' is not a finite number"),
        ("value,price\n1,1e999\n", "'1e999' is not a finite number"),
        ("value,price\n1,5%\n", "'5%' is not a number"),
        ("value,price\n1,$\n", "'$' is not a number"),
        ("value,price\n1,1 2\n", "'1 2' is not a number"),
        ("value,price\n$1,2\n3,€4\n", "row 3, column 'price': '€4' is in another currency"),
        ("value,price\n1,2\n3\n", "row 3: the header has 2 cells, but this row has 1"),
        ("value,price\n1,5,2,5\n", "row 2: the header has 2 cells, but this row has 4"),
        ('value,price,note\n1,2,"open\n3,4,x\n', 'row 2: a quote (")'),
        ('value,price,note\n1,2,x\n3,4,"open\n', 'row 3: a quote (")'),
        ('value,price,note\n1,2,"open\n3,4,"x"\n', 'row 2: a quote (")'),
        ('value,price,note\n1,2,"\n3,4,x\n5,6,"\n', 'row 2: a quote (")'),
        ('value,price,"note\n1,2,x\n3,4,y"\n5,6,z\n', 'row 1: a quote (")'),
        ('value,price\n"1,234",2\n', "row 2, column 'value': '1,234' is ambiguous"),
        ('value,price\n"1,234",2.5\n', "'1,234' is ambiguous...'2.5' uses the other mark"),
        ("value;price\n1,5;1.234\n", "'1.234' is ambiguous...'1,5' uses the other mark"),
        ("value;price\n1.234;980\n", "'1.234' is ambiguous"),
        ("value\tprice\n1,5\t1\n1.234\t1\n", "row 3, column 'value': '1.234' is ambiguous"),
        ("value;price\n1.5;1\n2,5;1\n", "mark decimals differently"),
        ("site,value,price\na,1,2\nb,3,4\nTotal,4,6\n,,\n", "row 4: the last row starts with 'Total'"),
        ('{"value": 1, "price": 2}\n\n{"value": 1, "price"', "row 3: JSON Lines holds one whole object a line"),
        ('{"value": 1, "price": 2}\nnull\n', "row 2: JSON Lines holds"),
        ('[{"value": 1, "price": 2}]', "row 1: JSON Lines holds"),
        ('{"value": 1, "price": 2, "price": 3}\n', "a key appears twice"),
        ('{"value": 1, "price": 2}\n{"value": true, "price": 2}\n', "row 2, column 'value': 'true' is not a number"),
        ('{"value": 1, "price": NaN}\n', "row 1, column 'price'...is not a finite number"),
    ],
)
def test_bad_files(content, message, save, read):
    with refused(message):
        read(save(content), "value", "price")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"value": [1, -1]}, "the table, row 2 (position 1), column 'value': '-1' is negative"),
        ({"value": np.array([1, np.inf])}, "'inf' is not a finite number"),
        ({"value": np.array([1, np.nan])}, "the cell is empty"),
        ({"value": [None]}, "the cell is empty"),
        ({"value": [True]}, "'true' is not a number"),
        ({"value": [[1, 2]]}, "'[1, 2]' is not a number"),
        ({"value": [1], "price": [1, 2]}, "'value' has 1, 'price' has 2"),
        ({"value": np.ones((2, 2))}, "one-dimensional"),
        ({"value": 3}, "must be a list"),
        ({}, "Columns found: none"),
        (np.ones(3), "cannot read a table from ndarray"),
        ([], "no file was given"),
        ("no-such-*.csv", "no such file"),
    ],
)
def test_bad_sources(source, message, read):
    with refused(message):
        read(source, "value")


def test_what_may_be_empty_may_not_be_junk(read):
    with refused("'nan' is not a finite number"):
        read(pa.table({"floor": [None, float("nan")]}), Column("floor", may_be_empty=True))
    with refused("row 2...'2' is neither true"):
        read({"won": [None, 2]}, Column("won", "flag", may_be_empty=True))
    with refused("row 1...the cell is empty"):
        read({"won": [None, 1]}, Column("won", "flag"))
    assert read({"won": [None, 1]}, Column("won", "flag", may_be_empty=True)) == {"won": [-1, 1]}
    assert read({"floor": [None, " "]}, Column("floor", may_be_empty=True)) == {"floor": [None, None]}


def test_folders_and_pipes(tmp_path):
    with refused("a folder with no data"):
        Table(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    with refused("is not a regular file"):
        Table(tmp_path / "pipe")


def test_a_column_missing_from_the_last_file_is_found_before_any_row(save):
    table = Table([save("value,floor\n1,1\n", "a.csv"), save("value\n1\n", "b.csv")])
    with refused("b.csv has no column 'floor'"):
        table.batches([Column("value"), Column("floor", may_be_empty=True)])


def test_an_endless_line(save):
    with refused("has a line of more than"):
        Table(save("x" * 2**25))


def workbook(path, *sheets):
    book = openpyxl.Workbook(write_only=True)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ([[]], "is empty"),
        ([[["floor"], [1]]] * 2, "a table on several sheets"),
        ([[["floor"], [1], [], ["#N/A"]]], "row 4, column 'floor': '#N/A' is not a number"),
        ([[["floor", "site"], ["=1+1", "a"]]], "row 2, column 'floor': '=1+1' is not a number"),
        ([[["site", "floor"], ["a", 1], ["Grand total", 1]]], "row 3: the last row starts with 'Grand total'"),
    ],
)
def test_bad_workbooks(sheets, message, tmp_path, read):
    with refused(message):
        read(workbook(tmp_path / "log.xlsx", *sheets), Column("floor", may_be_empty=True))


def test_a_workbook_without_the_extra(tmp_path, monkeypatch):
    path = workbook(tmp_path / "log.xlsx", [["value"], [1]])
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with refused("the 'excel' extra"):
        Table(path)


LONG = 300_000  # several blocks and batches


@pytest.mark.parametrize(
    ("tail", "message"),
    [
        ("x;2;a\n", ", column 'value': 'x' is not a number"),
        ("1;2\n", ": the header has 3 cells"),
        ('1;2;"a\n' + "1;2;a\n" * 50_000, ": a quote"),
        ("1,5;2;a\n", ", column 'value': '1,5'...mark decimals differently"),
        ("1;1,234;a\n", ", column 'price': '1,234' is ambiguous"),
    ],
    ids=["text", "short", "quote", "comma", "doubtful"],
)
def test_an_odd_row_far_down(tail, message, save):
    path = save("value;price;site\n\n" + "12.25;200;abc\n" * LONG + tail)
    with refused(f"row {LONG + 3}{message}"):
        list(Table(path).batches([Column("value"), Column("price")]))


def test_a_late_decimal_comma_puts_an_early_point_in_doubt(save):
    path = save("value\tprice\n1.234\t1\n" + "1000\t2000\n" * LONG + "1\t2,5\n")
    with refused("row 2, column 'value': '1.234' is ambiguous"):
        list(Table(path).batches([Column("value"), Column("price")]))


def test_json_types_and_keys_that_change_far_down(save, read):
    path = save('{"value": 1, "site": 7}\n' * 100_000 + '{"value": 1.5, "site": "007", "floor": 2}\n')
    log = read(path, "value", Column("site", "text"), Column("floor", may_be_empty=True))
    assert log == {"value": [1] * 100_000 + [1.5], "site": ["7"] * 100_000 + ["007"], "floor": [None] * 100_000 + [2]}


@pytest.mark.parametrize("lost", [1, 8, 500])
def test_a_truncated_gzip(lost, save):
    path = save(gzip.compress(b"value\n" + b"12345.5\n" * LONG)[:-lost])
    with refused("cannot read...log.csv"):
        list(Table(path).batches([Column("value")]))


def test_parquet_names_a_late_row(tmp_path):
    pq.write_table(pa.table({"value": np.append(np.ones(LONG), -1)}), tmp_path / "log.parquet")
    with refused(f"log.parquet, row {LONG + 1}, column 'value': '-1' is negative"):
        list(Table(tmp_path / "log.parquet").batches([Column("value")]))
