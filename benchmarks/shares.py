"""What the bidder earns on real logs, under each kind of feedback and as conditions change.

python benchmarks/shares.py LOG... [--tick 1] [--segment COLUMN] [--seeds 10] [--plot PNG]

A log has the columns `value` and `price`. Each cell gives the share of the hindsight policy's surplus, in percent, on
each log and then their mean.
"""

import argparse
from pathlib import Path

import numpy as np

import crossbandit as cb
from crossbandit.auctions.policies import NAMES
from crossbandit.auctions.replay.rules import REVEALS
from crossbandit.cli.console import print_table
from crossbandit.reports.style import panels
from crossbandit.tables import Column, Table


def read(path, segment):
    table = Table(path)
    names = [segment] if segment and table.has(segment) else []
    batches = list(table.batches([Column("value"), Column("price"), *(Column(name, "text") for name in names)]))
    log = {name: np.concatenate([batch.money(name) for batch in batches]) for name in ("value", "price")}
    return log | {n: np.concatenate([np.take(b.text(n).names, b.text(n).codes) for b in batches]) for n in names}


def share(log, strategy="auto", *, skip=0, scale=1, **settings):
    """Of the surplus after the first `skip` auctions, with all money times `scale`."""
    log = log | {name: log[name] * scale for name in ("value", "price")}
    outcome = cb.replay(log, [strategy], **settings | {"tick": settings["tick"] * scale})
    first = -(-skip * len(outcome.hindsight.steps) // outcome.auctions)
    return 100 * outcome.results[0].steps[first:].sum() / outcome.hindsight.steps[first:].sum()


def cell(numbers):
    return " / ".join(f"{number:.1f}" for number in numbers) + (
        f" = {np.mean(numbers):.1f}" if len(numbers) > 1 else ""
    )


def conditions(logs, segment, usual):
    usual = usual | {"exchange": "none"}
    rows = {name: {"strategy": name} for name in NAMES}
    rows |= {"auto, ties lose": {"ties": "lose"}, "auto, tick ÷ 1,000": {"tick": usual["tick"] / 1000}}
    rows |= {"auto, money × 0.001": {"scale": 0.001}, "auto, money × 1,000": {"scale": 1000}}
    rows |= {"auto, after row 10,000": {"skip": 10_000}, "the same, delay 1,000": {"skip": 10_000, "delay": 1000}}
    for label, settings in rows.items():
        yield [label, *(cell([share(log, feedback=kind, **usual | settings) for log in logs]) for kind in REVEALS)]
    if having := [log for log in logs if segment in log]:
        shares = ([share(log, feedback=kind, segments=[segment], **usual) for log in having] for kind in REVEALS)
        yield [f"auto, --segment {segment}", *map(cell, shares)]


def plot(logs, paths, usual, file):
    """Regret under binary feedback: the mean over seeds, and their range."""
    figure, row = panels(*[("Auctions (thousands)", "Regret (% of the hindsight policy's total)")] * len(logs))
    for axes, log, path in zip(row, logs, paths, strict=True):
        names = ["auto", "histogram", "lognormal", "constant"]
        runs = [
            cb.replay(log, names, feedback="binary", exchange="none", tick=usual["tick"], seed=seed)
            for seed in range(usual["seeds"])
        ]
        best = runs[0].hindsight
        auctions = np.linspace(0, runs[0].auctions / 1000, len(best.steps) + 1)[1:]
        for index, name in enumerate(names):
            regrets = 100 * np.cumsum([best.steps - run.results[index].steps for run in runs], axis=1) / best.surplus
            (line,) = axes.plot(auctions, regrets.mean(axis=0), label=name)
            axes.fill_between(
                auctions, regrets.min(axis=0), regrets.max(axis=0), color=line.get_color(), alpha=0.2, lw=0
            )
        axes.set_title(Path(path).stem)
    row[0].legend()
    figure.savefig(file)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("logs", nargs="+", metavar="LOG")
    parser.add_argument("--tick", type=float, default=1.0)
    parser.add_argument("--segment", help="a column that some of the logs have")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--plot", metavar="PNG", help="only plot regret over time")
    options = parser.parse_args()
    logs, usual = [read(path, options.segment) for path in options.logs], {"tick": options.tick, "seeds": options.seeds}
    if options.plot:
        plot(logs, options.logs, usual, options.plot)
        return
    print_table(["", *REVEALS], conditions(logs, options.segment, usual))


if __name__ == "__main__":
    main()
