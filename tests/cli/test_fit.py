import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import crossbandit as cb
from crossbandit.auctions.markets import market
from crossbandit.cli import app

SITE = "<b>$x^$"


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False).stdout


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(market("spiky", 1000)).round(2)
    frame["bid"], frame["site"] = np.floor(0.8 * frame.value), ["007", SITE] * 500
    frame["won"] = frame.bid >= frame.price
    frame.to_csv("log.csv", index=False)
    return frame


def test_a_log_with_no_minimums_cannot_tell_and_says_what_would():
    text = run("fit log.csv --tick 1")
    assert "This log cannot tell" in text
    assert "log min_to_win on wins" in text
    assert "auctions picked at random" in text
    assert "Should you switch? Yes" in run("fit log.csv --tick 1 --min-to-win price")


def test_an_assumption_about_ties_is_stated_with_what_rests_on_it():
    Path("sure.csv").write_text("value,bid,won,min_to_win\n" + "20,15,1,7\n" * 1000)
    assert "If ties lose, take 13 an auction off the gain" in run("fit sure.csv --tick 1")


def test_every_form_of_file_gives_the_same_numbers(log):
    log.to_parquet("log.parquet")
    log.to_json("log.jsonl", orient="records", lines=True)
    log.to_excel("log.xlsx", index=False)
    log[:300].to_csv("part-2.tsv", sep="\t", index=False)
    log[300:].to_parquet("part-10.parquet")
    european = log.rename(columns=str.upper).to_csv(sep=";", decimal=",", index=False)
    Path("log.gz").write_bytes(gzip.compress(f"\ufeffBids in May\n\n{european}".encode()))
    names = ["log.csv", "log.parquet", "log.jsonl", "log.xlsx", "part-*", "log.gz"]
    clean, *others = (json.loads(run(f"fit {name} --tick 1 --segment site --json")) for name in names)
    assert (clean["counts"]["learned"], clean["gain"]["auctions"]) == (1000, 250)
    assert others == [clean] * len(others)


def test_the_report_keeps_users_names_as_text():
    run("fit log.csv --tick 1 --segment site --report fit.html")
    page = Path("fit.html").read_text()
    assert "segment: site" in page
    assert page.count("<img") == 4
    Path("odd.csv").write_text(Path("log.csv").read_text().replace("site", SITE, 1))
    run(f"fit odd.csv --tick 1 --feature {SITE} --report fit.html")
    assert "&lt;b&gt;$x^$" in Path("fit.html").read_text()


def test_a_refused_log_leaves_no_model_until_the_check_is_overruled(log):
    log[log.won].to_csv("wins.csv", index=False)
    with pytest.raises(cb.InputError, match=r"no losses.*--trust outcomes"):
        run("fit wins.csv --tick 1 -o model.npz")
    assert not Path("model.npz").exists()
    run("fit wins.csv --tick 1 -o model.npz --trust outcomes")
    assert cb.load("model.npz").lessons == log.won.sum()


def test_notices_apart_give_the_joined_logs_numbers(log):
    log = log.assign(auction_id=log.index + 10**12, time=log.index)
    log.drop(columns=["won", "price"]).sample(frac=1, random_state=0).to_csv("bids.csv", index=False)
    log[log.won][["auction_id", "price"]].to_parquet("wins.parquet")
    log[~log.won][["auction_id", "price"]].to_json("losses.jsonl", orient="records", lines=True)
    line = "fit bids.csv --wins wins.parquet --losses losses.jsonl --id auction_id --tick 1 --min-to-win price"
    assert (
        json.loads(run(f"{line} --json"))["gain"]
        == json.loads(run("fit log.csv --tick 1 --min-to-win price --json"))["gain"]
    )
    assert f"Of 1,000 bids, {log.won.sum()} won, {(~log.won).sum()} had a loss notice." in run(line)


def test_too_many_rows_for_a_workbook_are_refused_before_any_is_priced(monkeypatch):
    cb.Bidder().save("model.npz")
    Path("many.csv").write_text("value\nnot even a number\n" + "1\n" * 10)
    monkeypatch.setattr("crossbandit.tables.sinks.SHEET_ROWS", 5)
    with pytest.raises(cb.InputError, match="5 rows at most"):
        run("bid model.npz many.csv -o priced.xlsx")


def test_bid_keeps_the_columns_and_the_model():
    run("fit log.csv --tick 1 --segment site -o model.npz")
    saved = Path("model.npz").read_bytes()
    Path("new.csv").write_text("id,Site,value,floor\n01,007,100.50,99\n02,NA,3,5\n")
    assert run("bid model.npz new.csv") == "id,Site,value,floor,bid\n01,007,100.50,99,99\n02,NA,3,5,\n"
    run("bid model.npz new.csv --explore -o priced.parquet")
    assert pd.read_parquet("priced.parquet").Site.tolist() == ["007", "NA"]
    assert Path("model.npz").read_bytes() == saved

    Path("none.csv").write_text("site,value\n")
    assert run("bid model.npz none.csv") == "site,value,bid\n"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit bad.csv -o kept.csv", "row 1,?002"),
        ("bid model.npz bad.csv -o kept.csv", "row 1,?002"),
        ("bid log.csv log.csv -o kept.csv", "not a crossbandit checkpoint"),
        ("fit kept.csv -o kept.csv", "also reads it"),
        ("bid model.npz kept.csv -o kept.csv", "also reads it"),
    ],
)
def test_a_failed_run_leaves_the_output_whole(line, cause):
    cb.Bidder().save("model.npz")
    Path("bad.csv").write_text(Path("log.csv").read_text() + "n/a,1,1,007,True\n")
    Path("kept.csv").write_text("value\n1\n")
    with pytest.raises(cb.InputError, match=cause):
        run(line)
    assert Path("kept.csv").read_text() == "value\n1\n"
