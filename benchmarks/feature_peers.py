"""crossbandit beside LightGBM and Vowpal Wabbit, on logs with request features.

python benchmarks/feature_peers.py LOG... [--best] [--only lightgbm ...]    (needs the `peers` extra)

A log is a CSV file with the columns `value`, `price` and `floor`, in whole ticks, and every other column is a feature.
Each bidder learns online from the first row, and is scored by its percent of the optimal surplus, Σ max(value − minimum
to win, 0). A peer's settings are searched one at a time on the start of the same logs, which favours the peer;
`--best` skips the search and runs the settings that it found on iPinYou's logs. crossbandit runs on its defaults. Times
are CPU time on one core.
"""

import argparse
import time
from importlib.metadata import version
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import numpy as np
import pyarrow.csv
from feature_bidders import PEERS

import crossbandit as cb
from crossbandit.auctions.logs import PriceLog
from crossbandit.auctions.replay.loop import play, replay_bidder
from crossbandit.auctions.replay.rules import Rules
from crossbandit.auctions.ticks import tick_of
from crossbandit.cli.console import print_table

STRATEGIES = ("auto", "logistic", "lognormal")
FEEDBACK = ("full", "price-on-loss", "price-on-win", "binary")
SEARCH_ROWS = 10_000  # of each log
LINEAR_SETTINGS = [("terms", "effect_variance"), ("exploration", "spread")]
LINEAR_SETTINGS += [("location", name) for name in ("drift", "most_precision", "prior_evidence")]
TIMING_REPEATS = 3  # the least time counts, which leaves out compiling


class Log:
    def __init__(self, path):
        table = pyarrow.csv.read_csv(path)
        self.path, self.name = path, Path(path).name.partition(".")[0]
        self.features = [name for name in table.column_names if name not in ("value", "price", "floor")]
        values, prices, floors = (table[name].to_numpy().astype(float) for name in ("value", "price", "floor"))
        minimums = np.maximum(np.maximum(prices, floors), 1)
        requests = table.select(self.features).to_pylist()
        self.auctions = list(zip(values.tolist(), floors.tolist(), requests, minimums.tolist(), strict=True))


class Run(NamedTuple):
    percent: float
    bidding: float  # microseconds for an auction
    learning: float


def optimal_surplus(auctions):
    return sum(max(value - minimum, 0) for value, _, _, minimum in auctions)


def run_peer(peer, settings, log, rows=None, seed=0):
    bidder, auctions = peer(log.features, seed, **settings), log.auctions[:rows]
    surplus, bidding, started = 0.0, 0.0, time.process_time()
    for value, floor, features, minimum in auctions:
        before = time.process_time()
        price = bidder.bid(value, floor, features)
        bidding += time.process_time() - before
        won = price is not None and price >= minimum
        surplus += value - price if won else 0.0
        bidder.observe(floor, features, minimum if peer.feedback == "full" else won)
    learning = time.process_time() - started - bidding
    return Run(100 * surplus / optimal_surplus(auctions), 1e6 * bidding / len(auctions), 1e6 * learning / len(auctions))


def search(peer, logs):
    """Coordinate ascent: try each choice of each setting in turn, and keep it if the mean score rises."""

    def score(settings):
        runs = [run_peer(peer, settings, log, SEARCH_ROWS) for log in logs]
        print(peer.package, *peer_cells(runs), label(settings), sep="  ", flush=True)
        return mean(run.percent for run in runs)

    best, best_score = peer.start, score(peer.start)
    for name, choices in peer.choices.items():
        for settings in [best | {name: choice} for choice in choices]:
            if (found := score(settings)) > best_score:
                best, best_score = settings, found
    return best


def replay(log, strategies, feedback, **options):
    return cb.replay(log.path, strategies, tick=1, feedback=feedback, features=log.features, **options)


def our_rows(logs, seeds):
    for strategy in STRATEGIES:
        for feedback in FEEDBACK:
            surpluses = [replay(log, [strategy], feedback, seeds=seeds).results[0].surplus for log in logs]
            percents = [100 * got / optimal_surplus(log.auctions) for got, log in zip(surpluses, logs, strict=True)]
            yield [f"crossbandit {strategy}", feedback, *percent_cells(percents), "", "", "defaults"]


def searched_rows(logs):
    """The two linear models at the best of a search, one hyperparameter at a time, on the whole logs."""
    for strategy, feedback in (("logistic", "binary"), ("lognormal", "full"), ("lognormal", "binary")):

        def percents(changes, strategy=strategy, feedback=feedback):
            settings, arrays = cb.Bidder(tick=1, strategy=strategy)._dump()
            for (part, name), factor in changes.items():
                settings["policy"][part][name] *= factor
            model = cb.Bidder._restore(settings, arrays)
            surpluses = [replay(log, [strategy], feedback, model=model).results[0].surplus for log in logs]
            return [100 * got / optimal_surplus(log.auctions) for got, log in zip(surpluses, logs, strict=True)]

        best = {}
        for key in LINEAR_SETTINGS:
            best = max((best | {key: factor} for factor in (1, 0.2, 5)), key=lambda changes: mean(percents(changes)))
        changed = ", ".join(f"{name} × {factor}" for (_, name), factor in best.items() if factor != 1)
        yield [f"crossbandit {strategy}, searched", feedback, *percent_cells(percents(best)), "", "", changed]


def bid_and_observe(log):
    bidder = cb.Bidder(tick=1)
    started = time.process_time()
    for value, floor, features, minimum in log.auctions:
        if bid := bidder.bid(value, floor, features=features):
            bidder.observe(bid, bid.price >= minimum, minimum)
    return time.process_time() - started


def replay_loop(log):
    batches, rules = list(PriceLog(log.path, tick_of(1), described={"features": log.features})), Rules("full")
    bidder = replay_bidder(rules, tick=1)
    started = time.process_time()
    for _ in play(bidder, batches, rules):
        pass
    return time.process_time() - started


def whole_replay(log):
    started = time.process_time()
    replay(log, ["auto"], "full")
    return time.process_time() - started


def speed_rows(logs, lightgbm_microseconds):
    timers = {
        "bid and observe from Python": bid_and_observe,
        "the replay loop": replay_loop,
        "a whole replay, with reading the file and scoring": whole_replay,
    }
    for what, seconds in timers.items():
        microseconds = mean(1e6 * min(seconds(log) for _ in range(TIMING_REPEATS)) / len(log.auctions) for log in logs)
        yield [what, f"{microseconds:.2f}", f"1/{lightgbm_microseconds / microseconds:.1f}"]


def label(settings):
    return ", ".join(f"{name} {setting}" for name, setting in settings.items())


def percent_cells(percents):
    return [f"{percent:.1f}" for percent in (*percents, mean(percents))]


def peer_cells(runs):
    percents, *times = zip(*runs, strict=True)
    return [*percent_cells(percents), *(f"{mean(microseconds):.0f}" for microseconds in times)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("logs", nargs="+", metavar="LOG")
    parser.add_argument("--best", action="store_true", help="skip the search over the peers' settings")
    everyone = [*PEERS, "crossbandit"]
    parser.add_argument("--only", nargs="+", choices=everyone, default=everyone, help="the bidders to run")
    parser.add_argument("--seeds", type=int, default=1, help="for crossbandit")
    options = parser.parse_args()
    logs, rows, runs = [Log(path) for path in options.logs], [], {}
    for name, peer in PEERS.items():
        if name in options.only:
            settings = peer.best if options.best else search(peer, logs)
            runs[name] = [run_peer(peer, settings, log) for log in logs]
            rows.append([f"{name} {version(name)}", peer.feedback, *peer_cells(runs[name]), label(settings)])
    if "crossbandit" in options.only:
        rows += [*our_rows(logs, options.seeds), *searched_rows(logs)]
    print()
    print_table(
        ["Bidder", "Feedback", *(log.name for log in logs), "Mean", "µs to bid", "µs to learn", "Settings"], rows
    )
    if {"lightgbm", "crossbandit"} <= set(options.only):
        print()
        speeds = speed_rows(logs, mean(run.bidding for run in runs["lightgbm"]))
        print_table(["crossbandit auto, full feedback", "µs an auction", "Of LightGBM's time to bid"], speeds)


if __name__ == "__main__":
    main()
