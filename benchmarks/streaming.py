"""Time and peak memory of `fit`, `bid` and `replay` on long logs, beside those of only reading the log.

python benchmarks/streaming.py [ROWS...] [--features 11] [--format csv] [--only fit,joined]

"joined" fits the same rows shuffled, with their notices in separate files. The logs go in the temporary folder.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from crossbandit.auctions.markets import market
from crossbandit.cli.console import print_table
from crossbandit.tables import Text, writing

CHUNK = 10**6
DISTINCT = [4, 3000, 20_000, 20, 3, 2, 35, 370, 24, 12, 9]  # values of each feature, much as in display advertising
READ = """
import sys
from crossbandit.auctions.offline.logs import OwnLog
for _ in OwnLog(sys.argv[1], 1, bid="offer", features=sys.argv[2:]).in_order():
    pass
"""


def chunk(number, rows, features):
    """An incumbent with a random factor, told the price in a third of auctions. The market changes every chunk."""
    log, rng = market("spiky", rows, 200 + number), np.random.default_rng(number)
    places = number * CHUNK + np.arange(rows)
    columns = {"id": places * 7919 + 10**12, "time": 1_700_000_000_000 + places // 3, "value": log["value"].round(2)}
    prices = log["price"]
    for feature in range(features):
        distinct = DISTINCT[feature % len(DISTINCT)]
        columns[f"f{feature}"] = codes = (distinct ** rng.random(rows)).astype(np.int64)
        prices = prices * (1 + 0.1 * np.sin(codes * (feature + 1)))
    prices, offers = np.ceil(prices), np.floor(columns["value"] * rng.uniform(0.3, 0.9, rows))
    told = np.where(rng.random(rows) < 1 / 3, prices, np.nan)
    return columns | {"price": prices, "offer": offers, "won": offers >= prices, "min_to_win": told}


def spelled(columns, rows, names):
    """Every other feature is text."""
    cells = {name: columns[name][rows] for name in names}
    for name in [name for name in names if name[0] == "f"][::2]:
        cells[name] = Text(cells[name], [f"{name}-value-{code}" for code in range(cells[name].max() + 1)])
    return cells


def write_logs(folder, suffix, rows, features, apart):
    starts = range(0, rows, CHUNK)
    with writing(folder / f"log.{suffix}") as writer:
        for number, start in enumerate(starts):
            columns = chunk(number, min(rows - start, CHUNK), features)
            writer.write(spelled(columns, slice(None), list(columns)[1:]))
    if not apart:
        return
    with ExitStack() as stack:
        bids, wins, losses = (
            stack.enter_context(writing(folder / f"{n}.{suffix}")) for n in ("bids", "wins", "losses")
        )
        rng, phases = np.random.default_rng(0), min(len(starts), 5)
        for phase in range(phases):  # each phase shuffles a share of every chunk's rows together
            chunks = (chunk(number, min(rows - start, CHUNK), features) for number, start in enumerate(starts))
            pieces = [{name: column[phase::phases].copy() for name, column in each.items()} for each in chunks]
            columns = {name: np.concatenate([piece.pop(name) for piece in pieces]) for name in list(pieces[0])}
            names = [name for name in columns if name not in ("price", "won", "min_to_win")]
            for part in np.array_split(rng.permutation(len(columns["id"])), 10):
                bids.write(spelled(columns, part, names))
            columns["time"] = columns["time"] + rng.integers(2000, size=len(columns["id"]))
            for part in np.array_split(rng.permutation(len(columns["id"])), 10):
                for notices, ended in ((wins, columns["won"][part]), (losses, ~columns["won"][part])):
                    notices.write(spelled(columns, part[ended], ["id", "time", "min_to_win"]))


def commands(suffix, features):
    names = [f"f{feature}" for feature in range(features)]
    log, options = f"log.{suffix}", "--tick 1" + "".join(f" --feature {name}" for name in names)
    lines = {
        "fit": f"fit {log} --bid offer -o model.npz {options}",
        "joined": f"fit bids.{suffix} --wins wins.{suffix} --losses losses.{suffix} --id id --bid offer {options}",
        "bid": f"bid model.npz {log} -o priced.parquet",
        "replay": f"replay {log} --strategy auto --feedback binary {options}",
    }
    return {"reading": ["-c", READ, log, *names]} | {
        name: ["-m", "crossbandit", *line.split()] for name, line in lines.items()
    }


def measure(arguments, folder):
    """Seconds on the clock, seconds of CPU, and the peak resident memory in MB (on Linux)."""
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL)
    _, child.returncode, usage = os.wait4(child.pid, 0)
    if child.returncode:
        raise SystemExit(f"{' '.join(arguments)} failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", type=int, default=[10**6, 10**7], metavar="ROWS")
    parser.add_argument("--features", type=int, default=11)
    parser.add_argument("--format", default="parquet", choices=["parquet", "csv"])
    parser.add_argument("--only", default="reading,fit,joined,bid,replay", help="bid needs fit")
    options, table = parser.parse_args(), []
    chosen = {name: line for name, line in commands(options.format, options.features).items() if name in options.only}
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as writer:
        for rows in [20_000, *options.rows]:  # the first is only to compile
            # In another process, because a child's peak memory counts what its parent held.
            writer.submit(write_logs, Path(folder), options.format, rows, options.features, "joined" in chosen).result()
            for name, arguments in chosen.items():
                seconds, cpu, memory = measure(arguments, folder)
                table.append([name, f"{rows:,}", f"{seconds:.1f}", f"{cpu:.1f}", f"{rows / cpu:,.0f}", f"{memory:.0f}"])
    print_table(["Command", "Rows", "Seconds", "CPU seconds", "Rows a CPU second", "Peak MB"], table[len(chosen) :])


if __name__ == "__main__":
    main()
