"""What `fit` makes of logs whose prices are hidden behind simulated incumbents, checked against those prices.

python benchmarks/own_log.py LOG... [--tick 1]    (a log has the columns `value` and `price`)
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import crossbandit as cb
from crossbandit.cli.console import print_table
from crossbandit.tables import Column, Table

# The least and the most of the value that each bids, drawn uniformly.
INCUMBENTS = {"fixed 0.4": (0.4, 0.4), "fixed 0.7": (0.7, 0.7), "random 0.3-0.9": (0.3, 0.9)}


def read(path, *names):
    batches = list(Table(path).batches([Column(name, may_be_empty=True) for name in names]))
    return {name: np.concatenate([batch.money(name) for batch in batches]) for name in names}


def part(log, rows):
    return {name: column[rows] for name, column in log.items()}


def censored(log, factors, tick):
    """The log with the incumbent's bids and outcomes. `fit` reads no `price` unless it is named as `min_to_win`."""
    bids = np.floor(log["value"] * np.random.default_rng(0).uniform(*factors, len(log["value"])) / tick) * tick
    return log | {"bid": bids, "won": bids >= log["price"]}


def surplus(log, bids):
    return np.where(bids >= log["price"], log["value"] - bids, 0.0)


def bounds(log, tick, min_to_win):
    """The cells of a row, in percent of the incumbent's surplus."""
    gain = cb.assess(log, tick, min_to_win=min_to_win).gain
    earlier, later = part(log, slice(-gain.auctions)), part(log, slice(-gain.auctions, None))
    bids = cb.suggest(cb.fit(earlier, tick, min_to_win=min_to_win), later)
    truth = float((surplus(later, bids) - surplus(later, later["bid"])).mean())
    inside = gain.low - 1e-9 * gain.logged <= truth <= gain.high + 1e-9 * gain.logged
    ranges = [(truth,), (gain.low, gain.high), gain.interval, (gain.estimate,)]
    cells = [" to ".join(f"{100 * end / gain.logged:+.1f}" for end in ends) for ends in ranges]
    return [*cells, "yes" if inside else "NO", gain.verdict]


def warm_start(log, factors, tick, seeds, feedback):
    """Shares on the second half, and how often the bidder warmed on wins and losses leaves the incumbent's range."""
    half = len(log["value"]) // 2
    first, second = part(log, slice(half)), part(log, slice(half, None))
    replay = partial(cb.replay, second, ["auto"], feedback=feedback, tick=tick, seeds=seeds, threads=1)
    with tempfile.TemporaryDirectory() as folder:
        warm, logged = replay(model=cb.fit(first, tick), decisions=Path(folder, "bids.parquet")).results
        bids = read(Path(folder, "bids.parquet"), "bid")["bid"]
    cold, told = (replay(model=model).results[0] for model in (None, cb.fit(first, tick, min_to_win="price")))
    # Two ticks and 5% clear of anything that the incumbent would have bid at that value.
    under = bids < 0.95 * factors[0] * second["value"] - 2 * tick
    over = bids > 1.05 * factors[1] * second["value"] + 2 * tick
    return [f"{share:.1%}" for share in (logged.share, cold.share, warm.share, told.share, (under | over).mean())]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("logs", nargs="+", metavar="LOG")
    parser.add_argument("--tick", type=float, default=1.0)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--feedback", default="binary", help="in the second half")
    options = parser.parse_args()
    gains, starts = [], []
    for path in options.logs:
        prices = read(path, "value", "price")
        for incumbent, factors in INCUMBENTS.items():
            log, names = censored(prices, factors, options.tick), [Path(path).stem, incumbent]
            gains.append([*names, "no", *bounds(log, options.tick, None)])
            gains.append([*names, "yes", *bounds(log, options.tick, "price")])
            starts.append([*names, *warm_start(log, factors, options.tick, options.seeds, options.feedback)])
    print("Gain on the last quarter, in percent of the incumbent's surplus\n")
    header = ["Log", "Incumbent", "min_to_win", "True", "Bounds", "With sampling", "Guess", "Contained", "Verdict"]
    print_table(header, gains)
    print(f"\nShare on the second half, under {options.feedback} feedback\n")
    print_table(["Log", "Incumbent", "Its share", "Cold", "Warm", "Warm, with min_to_win", "New bids"], starts)


if __name__ == "__main__":
    main()
