import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import crossbandit as cb
from crossbandit.cli import app
from crossbandit.experiments.studies import STUDIES
from crossbandit.simulation import scenarios
from crossbandit.simulation.makers import MAKERS


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda command: CliRunner().invoke(app, command.split(), catch_exceptions=False).stdout


def test_the_command_gives_what_python_gives(run, tmp_path):
    options = "--graph ordered-up --arms 6 --contexts 3 --gap 0.1 --instance 4 --horizon 500 --seeds 3"
    printed = run(f"simulate skewed {options} --learner ucb --learner epoch --json --out a.csv --plot a.png")
    world = scenarios.skewed(cb.FeedbackGraph.ordered_up(6), 3, 0.1, 4)
    results = cb.simulate({"skewed": world}, ["ucb", "epoch"], horizon=500, seeds=3)
    assert json.loads(printed) == results.summary
    pd.testing.assert_frame_equal(pd.read_csv("a.csv"), pd.DataFrame(results.curves))
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", scenarios.SCENARIOS)
def test_the_default_learner_beats_uniform_play_everywhere(run, name):
    adaptive, *_, uniform = json.loads(run(f"simulate {name} --arms 8 --seeds 1 --json"))
    assert adaptive["regret"] < uniform["regret"] / 2
    assert adaptive["low"] is None


def test_late_outcomes_on_a_weakly_observable_graph(run):
    prompt, late = (
        json.loads(run(f"simulate --graph revealing-action --arms 4 --delay {d} --json")) for d in (0, 5000)
    )
    assert [row["learner"] for row in late] == ["adaptive", "uniform"]
    assert prompt[0]["regret"] < late[1]["regret"] / 3 < late[0]["regret"]


def test_your_own_arrays(run):
    np.savez("mine.npz", losses=np.tile([[0.0], [1.0]], (50, 1, 1)), adjacency=np.ones((2, 2)))
    assert run("simulate mine.npz --learner ucb --seeds 1").split()[-2:] == ["ucb", "0.0"]


def test_the_help_lists_every_name(run):
    listed = "".join((run("simulate --help") + run("reproduce --help")).split())
    assert [name for name in [*MAKERS, *scenarios.SCENARIOS, *STUDIES] if name not in listed] == []


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("simulate nowhere", "unknown environment"),
        ("simulate --learner best --out a.csv --plot a.png", "unknown learner"),
        ("simulate --contexts 1000000000000", "GB of memory"),
        ("simulate auction --contexts 1000000000000", "GB of memory"),
        ("simulate trap --gap 0.1", "--gap does not apply"),
        ("simulate --gap 2", "gap must be"),
        ("simulate --horizon 1000000000000 --plot a.doc", "which format"),
        ("simulate --horizon 1000000000000 --out missing/a.csv", "cannot write"),
        (f"simulate {__file__}", "not a .npz file"),
        ("reproduce --out here --study everything", "unknown study"),
    ],
)
def test_refusals_leave_nothing_behind(run, tmp_path, command, cause):
    with pytest.raises(cb.InputError, match=cause):
        run(command)
    assert not list(tmp_path.iterdir())


def test_reproduce_writes_a_page_figures_and_numbers(run, tmp_path):
    run("reproduce --quick --out out --study conditions --study tuning")
    names = {"report.html", "verdicts.csv", "conditions.csv", "conditions.png", "tuning.csv", "tuning.png"}
    assert {path.name for path in (tmp_path / "out").iterdir()} == names
    verdicts = pd.read_csv("out/verdicts.csv").set_index("claim").verdict
    assert verdicts["The paper's η meets Lemma 10."] == "contradicted"
    assert verdicts["The repaired η meets Lemma 10."] == "supported"
    assert verdicts.tolist()[-2:] == ["contradicted", "supported"]
    final = pd.read_csv("out/tuning.csv").groupby("series")["mean"].last()
    assert final["epoch"] < final["uniform"] / 2 < final["epoch-theory"]
    assert (tmp_path / "out/report.html").read_text(encoding="utf-8").count("data:image/png") == 2
