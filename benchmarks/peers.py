"""crossbandit's strategies beside other bandit libraries, bidding through logs under `binary` feedback.

python benchmarks/peers.py LOG... [--only river ...]    (needs the `peers` extra)

A log has the columns `value` and `price`. Every setting of every peer runs through the whole of each log, and the best
is picked afterwards, which favours the peers, so it is also run on other seeds. crossbandit runs on its defaults. Times
are CPU time on one core.
"""

import argparse
import math
import time
from importlib.metadata import version
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import numpy as np
from peer_bidders import PEERS

import crossbandit as cb
from crossbandit.auctions.logs import PriceLog
from crossbandit.auctions.policies import NAMES
from crossbandit.auctions.replay.loop import play, replay_bidder
from crossbandit.auctions.replay.rules import Rules
from crossbandit.auctions.ticks import tick_of
from crossbandit.cli.console import print_table

BAND_RATIO = 1.4


class Log:
    def __init__(self, path, tick):
        self.name, self.tick, self.batches = Path(path).stem, tick, list(PriceLog(path, tick_of(tick)))
        if any(batch.floors.any() for batch in self.batches):
            raise SystemExit(f"{path} has floors, for which the peers are not set up")
        self.values = np.concatenate([batch.values for batch in self.batches])
        self.prices = np.concatenate([batch.prices for batch in self.batches])
        self.hindsight = cb.replay(path, ["constant:0.5"], tick=tick).hindsight.surplus


class Run(NamedTuple):
    share: float
    microseconds: float  # for a round: one bid and its outcome


def run_peer(log, build, settings, bid_range, seed=0):
    levels = tick_of(log.tick).money(np.unique((np.geomspace(*bid_range, settings["levels"]) / log.tick).round()))
    arms = np.searchsorted(levels, log.values)
    rows = np.flatnonzero(arms)  # with no level under the value there is no round, and no time is counted
    bands = np.floor(np.log(log.values[rows]) / math.log(BAND_RATIO)).astype(int)
    rounds = list(
        zip(*(column.tolist() for column in (bands, arms[rows], log.values[rows], log.prices[rows])), strict=True)
    )
    bidder, levels, surplus = build(**settings | {"levels": len(levels), "seed": seed}), levels.tolist(), 0.0

    def payoff(arm):
        nonlocal surplus
        earned = value - levels[arm] if levels[arm] >= price else 0.0
        surplus += earned
        return earned / value

    start = time.process_time()
    for band, allowed, value, price in rounds:  # noqa: B007 (payoff reads them)
        bidder(band, allowed, payoff)
    return Run(surplus / log.hindsight, 1e6 * (time.process_time() - start) / len(rounds))


def run_ours(log, strategy, seed):
    """Through `bid` and `observe`, and then the microseconds of a round in the compiled loop of `replay`."""
    settings = {"strategy": strategy, "seed": seed}
    if strategy == "epoch":
        settings |= {"max_value": float(log.values.max()), "horizon": len(log.values)}
    bidder, surplus, rounds = cb.Bidder(log.tick, **settings), 0.0, 0
    auctions = list(zip(log.values.tolist(), log.prices.tolist(), strict=True))
    start = time.process_time()
    for value, price in auctions:
        if bid := bidder.bid(value):
            won = bid.price >= price
            bidder.observe(bid, won)
            surplus += value - bid.price if won else 0.0
            rounds += 1
    run = Run(surplus / log.hindsight, 1e6 * (time.process_time() - start) / rounds)
    rules = Rules("binary")
    bidder, start = replay_bidder(rules, log.tick, **settings), time.process_time()
    for _ in play(bidder, log.batches, rules):
        pass
    return run, 1e6 * (time.process_time() - start) / rounds


def our_row(logs, strategy, seeds):
    runs, compiled = [], []
    for log in logs:
        by_seed, times = zip(*(run_ours(log, strategy, seed) for seed in range(seeds)), strict=True)
        runs.append(averaged(by_seed))
        compiled.append(min(times))
    return [f"crossbandit {strategy}", *cells(runs), f"{mean(compiled):.2f}", "defaults"]


def peer_rows(logs, name, bid_range, seeds):
    build, searched = PEERS[name]
    results = {}
    for settings in searched:
        label = ", ".join(f"{key} {setting}" for key, setting in settings.items())
        results[label] = [run_peer(log, build, settings, bid_range) for log in logs]
        print(name, *cells(results[label]), label, sep="  ", flush=True)
    picks = {"best on average": max(results, key=lambda label: mean(run.share for run in results[label]))}
    for index, log in enumerate(logs if len(logs) > 1 else []):
        picks[f"best on {log.name}"] = max((runs[index].share, label) for label, runs in results.items())[1]
    picks["fastest"] = min(results, key=lambda label: mean(run.microseconds for run in results[label]))
    rows = [[f"{name} {version(name)}, {why}", *cells(results[label]), "", label] for why, label in picks.items()]
    if name != "mabwiser":  # whose UCB1 draws nothing at random
        label = picks["best on average"]
        best = searched[list(results).index(label)]
        again = [averaged([run_peer(log, build, best, bid_range, 1 + seed) for seed in range(seeds)]) for log in logs]
        rows.insert(1, [f"{name} {version(name)}, the same on {seeds} other seeds", *cells(again), "", label])
    return rows


def averaged(runs):
    """The mean share, and the least time, which leaves out compiling."""
    return Run(mean(run.share for run in runs), min(run.microseconds for run in runs))


def cells(runs):
    shares = [run.share for run in runs]
    return [*(f"{share:.2%}" for share in (*shares, mean(shares))), f"{mean(run.microseconds for run in runs):.2f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("logs", nargs="+", metavar="LOG")
    parser.add_argument("--tick", type=float, default=1.0)
    parser.add_argument("--bids", type=float, nargs=2, default=(4, 200), help="the peers' lowest and highest level")
    parser.add_argument("--only", nargs="*", choices=PEERS, default=list(PEERS), help="the peers to run; may be none")
    parser.add_argument("--seeds", type=int, default=3, help="for crossbandit, and for each peer's best setting")
    options = parser.parse_args()
    logs = [Log(path, options.tick) for path in options.logs]
    rows = [row for name in options.only for row in peer_rows(logs, name, options.bids, options.seeds)]
    rows = [our_row(logs, strategy, options.seeds) for strategy in NAMES] + rows
    print()
    print_table(
        ["Bidder", *(log.name for log in logs), "Mean share", "µs from Python", "µs in replay", "Setting"], rows
    )


if __name__ == "__main__":
    main()
