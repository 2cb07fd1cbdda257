import json
import sys

import numpy as np
import pytest

import crossbandit as cb
from crossbandit.auctions.markets import market
from crossbandit.cli import main

LOG = "value,price,bid\n10,4,5\n10,6,5\n0.5,1,\n20,3,9\n"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").write_text(LOG)

    def run(command):
        monkeypatch.setattr(sys, "argv", ["crossbandit", "replay", *command.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        printed = capsys.readouterr()
        return stopped.value.code, printed.out, printed.err

    return run


def test_json_and_decisions_by_hand(run, tmp_path):
    status, out, _ = run("log.csv --tick 1 --strategy constant:0.5 --json --decisions bids.csv")
    printed = json.loads(out)
    assert (status, printed["auctions"], printed["hindsight_surplus"]) == (0, 4, 25)  # bids 6, 6, none and 3
    fields = ("strategy", "surplus", "share", "wins", "spend")
    assert [[result[name] for name in fields] for result in printed["results"]] == [
        ["constant:0.5", 15, 0.6, 2, 15],
        ["logged", 16, 0.64, 2, 14],
    ]
    assert (tmp_path / "bids.csv").read_text().replace('"', "").split("\n") == ["bid", "5", "5", "", "10", ""]


def test_the_sample_with_a_report(run, tmp_path):
    status, out, _ = run("--sample --report page.html")
    assert status == 0
    assert "simulated values" in out
    assert [line.split()[0] for line in out.splitlines()[-6:]] == [
        "auto",
        "constant",
        "histogram",
        "logistic",
        "lognormal",
        "epoch",
    ]
    page = (tmp_path / "page.html").read_text()
    assert page.count("data:image/png") == 6
    assert "http" not in page.replace("base64,", "\n").split("\n")[0]


def test_share_is_null_when_nothing_can_be_earned(run, tmp_path):
    (tmp_path / "dear.csv").write_text("value,price\n1,5\n")
    assert json.loads(run("dear.csv --json --report page.html")[1])["results"][0]["share"] is None


def test_seeds_and_resuming_give_the_same_result(run, tmp_path):
    command = "--sample --strategy auto --feedback binary --seeds 3 --json"
    first = run(f"{command} --resume kept")
    assert len(list((tmp_path / "kept").iterdir())) == 3
    assert run(f"{command} --resume kept") == first == run(f"{command} --threads 1")


@pytest.mark.parametrize("pattern", ["logs/**/*.csv", "~/logs/a/b/log.csv"])
def test_every_file_that_is_read_is_kept_safe_and_watched(run, tmp_path, monkeypatch, pattern):
    monkeypatch.setenv("HOME", str(tmp_path))
    deep = tmp_path / "logs/a/b/log.csv"
    deep.parent.mkdir(parents=True)
    deep.write_text(LOG)
    assert "also reads it" in run(f"{pattern} --strategy constant:0.5 --decisions logs/a/b/log.csv")[2]
    assert deep.read_text() == LOG
    for content in (LOG, LOG + "\n"):
        deep.write_text(content)
        run(f"{pattern} --strategy constant:0.5 --resume kept")
    assert len(list((tmp_path / "kept").iterdir())) == 2


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("worth,price\n1,2\n", "", "Columns found: 'worth', 'price'"),
        ("value,price\n1,2\n3,abc\n", "", "row 3"),
        ("value,price\n1,2\n1e30,2\n", "", "row 3: value must be"),
        ("value,price\n", "", "no auctions"),
        (LOG, "--strategy best", "unknown strategy 'best'"),
        (LOG, "--strategy constant:2", "unknown strategy"),
        (LOG, "--feedback some", "feedback must be one of"),
        (LOG, "--tick 0", "tick must be"),
        (LOG, "--delay -1", "delay"),
        (LOG, "--model log.csv", "not a crossbandit checkpoint"),
        (LOG, "--report log.csv", "also reads it"),
        (LOG, "--report missing/page.html", "cannot write"),
    ],
)
def test_bad_input_is_named_and_nothing_is_lost(run, tmp_path, content, options, message):
    (tmp_path / "log.csv").write_text(content)
    (tmp_path / "old.csv").write_text("old")
    status, out, err = run(f"log.csv --decisions old.csv {options}")
    assert (status, out) == (2, "")
    assert message in err
    assert ((tmp_path / "log.csv").read_text(), (tmp_path / "old.csv").read_text()) == (content, "old")


def test_too_coarse_a_tick_is_named():
    log = {"value": [0.0024, 0.0031, 0.0100], "price": [0.0011, 0.0019, 0.0042]}
    with pytest.raises(cb.InputError, match=r"tick of 0\.01 is too coarse"):
        cb.replay(log)
    assert cb.replay(log, ["constant:0.7"], tick=0.0001).results[0].wins == 3


def test_each_format_by_hand():
    log = {"value": [10, 10, 10], "price": [4, 14, 30], "ceiling": [None, None, 18], "floor": [6, None, None]}
    second = cb.replay(log, ["auto"], tick=1, auction="second-price")
    assert (second.results[0].surplus, second.results[0].spend, second.hindsight.surplus) == (4, 6, 4)
    selling = cb.replay(log, ["constant:0.5"], tick=1, auction="procurement")  # it asks 20, or the ceiling
    assert (selling.results[0].surplus, selling.results[0].share_of_optimal) == (8, 8 / 12)
    assert selling.hindsight.surplus == 8  # 14 wins two, and 18 one


def test_a_budget_in_seconds_renews_on_the_times_of_the_log():
    log = market("smooth", 30_000) | {"time": 1.8e9 + np.arange(30_000) * 8.64}
    daily = cb.Budget(20_000, seconds=86_400, repeat=True)
    assert 59_000 < cb.replay(log, ["auto"], tick=1, budget=daily).results[0].spend <= 60_000
    with pytest.raises(cb.InputError, match="--time"):
        cb.replay(log, ["auto"], tick=1, budget=daily, time="none")
