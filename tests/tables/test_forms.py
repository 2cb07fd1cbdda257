"""Every form of one log gives the same numbers."""

import csv
import gzip
import io
import json
import subprocess
import sys
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from crossbandit.tables import Column, Table

LOG = {
    "value": [12.5, 1234.75, 0.1, 7.0],
    "min_to_win": [3.125, None, 0.0, None],
    "won": [1, 0, 1, 0],
    "segment": ["007", "NA", 'Zürich, "north"', ""],
}
COLUMNS = [Column("value"), Column("min_to_win", may_be_empty=True), Column("won", "flag"), Column("segment", "text")]
ROWS = [list(row) for row in zip(*LOG.values(), strict=True)]
RECORDS = [dict(zip(LOG, row, strict=True)) for row in ROWS]


def delimited(header=tuple(LOG), rows=ROWS, amount=str, flags="01", **dialect):
    text = io.StringIO()
    writer = csv.writer(text, **{"lineterminator": "\n", **dialect})
    writer.writerow(header)
    for value, least, won, segment in rows:
        writer.writerow([amount(value), "" if least is None else amount(least), flags[won], segment])
    return text.getvalue()


def with_comma(amount):
    return str(amount).replace(".", ",")


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


CLEAN = delimited()
TEXTS = {
    "clean": CLEAN,
    "semicolons": delimited(delimiter=";"),
    "tabs": delimited(delimiter="\t"),
    "bars": delimited(delimiter="|"),
    "spaces": delimited(delimiter=" ", quoting=csv.QUOTE_ALL),
    "padded cells": delimited(delimiter="|").replace("|", ", "),
    "all quoted": delimited(quoting=csv.QUOTE_ALL),
    "windows lines": delimited(lineterminator="\r\n"),
    "old mac lines": delimited(lineterminator="\r"),
    "no last newline": CLEAN.rstrip(),
    "decimal commas": delimited(delimiter=";", amount=with_comma),
    "quoted decimal commas": delimited(amount=with_comma),
    "thousands commas": delimited(amount="{:,}".format),
    "thousands points": delimited(delimiter=";", amount=lambda x: with_comma(f"{x:_}").replace("_", ".")),
    "thousands spaces": delimited(delimiter=";", amount=lambda x: with_comma(f"{x:_}").replace("_", "\u202f")),
    "exponents": delimited(amount="{:E}".format),
    "dollars": delimited(amount="${}".format),
    "euros": delimited(delimiter=";", amount=lambda x: f"{with_comma(x)}\xa0€"),
    "byte-order mark": "\ufeff" + CLEAN,
    "header in other case": delimited([" VALUE", "Min To Win ", "Won", "segment\t"]),
    "true and false": delimited(flags=["FALSE", "True"]),
    "yes and no": delimited(flags=["no", " Yes"]),
    "won and lost": delimited(flags=["Lost", "WON"]),
    "empty lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "lines of spaces": CLEAN.replace("\n", "\n  \n"),
    "rows of separators": CLEAN.replace("\n", "\n,,,\n"),
    "title": "Auctions, by value, in May\nExported 2024-06-01\n\n" + CLEAN,
    "padded title": "Auctions;;;\nCampaign;17;;\n;;;\n" + delimited(delimiter=";", amount=with_comma),
    "separator hint": "sep=;\n" + delimited(delimiter=";"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows": CLEAN.replace("\n", ",\n").replace("segment,", "segment"),
    "trailing separator in header": CLEAN.replace("segment", "segment,"),
    "index column": pd.DataFrame(LOG).to_csv(),
    "json lines": json_lines(RECORDS),
    "json without empty keys": json_lines({k: v for k, v in r.items() if v not in (None, "")} for r in RECORDS),
    "json with empty lines": "\ufeff\n" + json_lines(RECORDS).replace("\n", "\r\n\r\n"),
    "json with mixed types": json_lines([*RECORDS[:3], {**RECORDS[3], "value": "7", "won": False, "more": [{}]}]),
}


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])
@pytest.mark.parametrize("form", TEXTS)
def test_text_files(form, pack, save, read):
    assert read(save(pack(TEXTS[form].encode())), *COLUMNS) == LOG


def typed(**kinds):
    return pa.table({name: pa.array(cells).cast(kinds.get(name, pa.array(cells).type)) for name, cells in LOG.items()})


TABLES = {
    "arrow": typed(),
    "narrow types": typed(value=pa.float32(), won=pa.bool_(), segment=pa.large_string()),
    "decimals": typed().set_column(0, "value", pa.array([Decimal(str(value)) for value in LOG["value"]])),
    "categories": typed().set_column(3, "segment", pa.array(LOG["segment"]).dictionary_encode()),
    "numbers as text": typed(value=pa.string(), min_to_win=pa.string(), won=pa.float64()),
    "sliced chunks": pa.concat_tables([typed(), typed().slice(0, 1), typed().slice(1)]).slice(4),
}


@pytest.mark.parametrize("form", TABLES)
def test_arrow_and_parquet(form, tmp_path, read):
    pq.write_table(TABLES[form], tmp_path / "log.parquet", row_group_size=3)
    assert read(TABLES[form], *COLUMNS) == LOG
    assert read(tmp_path / "log.parquet", *COLUMNS) == LOG


FRAMES = {
    "lists": LOG,
    "arrays": {name: np.array(cells, dtype=float if name == "min_to_win" else None) for name, cells in LOG.items()},
    "strided and masked": {
        **LOG,
        "value": np.repeat(LOG["value"], 2)[::2],
        "min_to_win": np.ma.array([3.125, 9, 0, 9], mask=[0, 1, 0, 1]),
    },
    "pandas": pd.DataFrame(LOG, index=[9, 3, 5, 1]),
    "pandas objects": pd.DataFrame({**LOG, "vectors": [np.zeros(2)] * 4}, dtype=object),
    "pandas nullable": pd.DataFrame(LOG).convert_dtypes().astype({"segment": "category"}),
    "pandas series": dict(pd.DataFrame(LOG).items()),
    "polars": pl.DataFrame(LOG),
    "polars categories": pl.DataFrame(LOG).cast({"segment": pl.Categorical, "won": pl.Boolean}),
    "polars series": pl.DataFrame(LOG).to_dict(),
}


@pytest.mark.parametrize("form", FRAMES)
def test_tables_in_memory(form, read):
    assert read(FRAMES[form], *COLUMNS) == LOG


def test_workbook_with_a_cover_sheet_a_title_and_empty_rows(tmp_path, read):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the export"])
    sheet = book.create_sheet("May")
    for row in [["Auctions"], [], list(LOG), ROWS[0], [], *ROWS[1:3], ["7", None, False]]:
        sheet.append([None, *row])
    book.save(tmp_path / "log.xlsx")
    assert read(tmp_path / "log.xlsx", *COLUMNS) == LOG
    assert next(Table(tmp_path / "log.xlsx").batches(COLUMNS)).where(1).endswith("log.xlsx, sheet 'May', row 6")


def test_several_files_in_their_own_formats_and_column_orders(tmp_path, save, read):
    first = save(delimited(rows=ROWS[:1], delimiter=";", amount=with_comma), "log-1.csv")
    second = save(json_lines(dict(reversed(record.items())) for record in RECORDS[1:3]), "log-2.jsonl")
    pq.write_table(typed().slice(3).select([2, 0, 3, 1]), tmp_path / "log-10.parquet")
    assert read([first, second, tmp_path / "log-10.parquet"], *COLUMNS) == LOG
    assert read(str(tmp_path / "log-*"), *COLUMNS) == LOG


@pytest.mark.parametrize("name", ["it's a log.csv", "log[1].csv", "a;b -- {c}.txt", "журнал"])
def test_odd_file_names(name, save, read):
    save("value\n1\n", "log1.csv")
    assert read(save(CLEAN, name), *COLUMNS) == LOG


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cpm\n1,5\n2\n", [1.5, 2]),
        ("Auctions, May\ncpm,paid\n1.5,1\n2,1\n", [1.5, 2]),
        ("My log\n\ncpm\n1.5\n2\n", [1.5, 2]),
        ("cpm,2023,2024\n1.5,a,b\n2,c,d\n", [1.5, 2]),
        ("cpm,event\n1.5,bid\n2,won\n", [1.5, 2]),
        ("Prices, net, in euros\ncpm;paid\n1,5;1,5\n2;1\n", [1.5, 2]),
        ("cpm paid\n1.5 1\n2 1\n", [1.5, 2]),
        ("cpm,paid\n", []),
    ],
)
def test_headers_with_unfamiliar_names(text, expected, save, read):
    assert read(save(text), "cpm") == {"cpm": expected}


def test_columns_keep_their_spelling(save):
    table = Table(save(" Value ,PRICE\n1,2\n"))
    assert [name.strip() for name in table.columns] == ["Value", "PRICE"]
    assert (table.has("value"), table.has(" Price"), table.has("floor")) == (True, True, False)


def test_typed_cells_as_text(read):
    source = {"a": [7.0, 1e15, 2.5, None], "b": [2**63 + 1, 7, None, 7], "c": np.array([7, 8, 7, 7], np.float32)}
    assert read(source, *(Column(name, "text") for name in source)) == {
        "a": ["7", "1000000000000000", "2.5", ""],
        "b": ["9223372036854775809", "7", "", "7"],
        "c": ["7", "8", "7", "7"],
    }


def test_json_keeps_dates_and_long_identifiers_as_typed(save, read):
    path = save('{"day": "2024-01-02", "id": 18446744073709551615}\n')
    assert read(path, Column("day", "text"), Column("id", "text")) == {
        "day": ["2024-01-02"],
        "id": ["18446744073709551615"],
    }


def test_pandas_is_not_imported(tmp_path, save):
    script = """
import sys
from crossbandit.tables import Column, Table, writing
source = sys.argv[1]
for suffix in ".tsv", ".jsonl", ".parquet", ".xlsx", ".csv":
    with writing(sys.argv[1] + suffix) as writer:
        for batch in Table(source).batches([Column("value"), Column("segment", "text")], keep_all=True):
            writer.write({"bid": batch.money("value"), "name": batch.text("segment")}, batch)
    source = sys.argv[1] + suffix
next(Table({"value": [1, 2]}).batches([Column("value")]))
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, save(TEXTS["euros"])], check=True)


def test_an_accent_in_a_header_matches_however_it_is_encoded(save, read):
    assert read(save("cou\u0302t\n1\n"), "coût") == {"coût": [1]}
