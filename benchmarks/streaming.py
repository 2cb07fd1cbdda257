"""Time and peak memory of `fit`, `bid` and `replay` on long Parquet logs, beside those of just reading the log.

python benchmarks/streaming.py [ROWS...] [--segments N]    (it writes about 15 bytes a row to the temporary folder)
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from crossbandit.auctions.markets import market
from crossbandit.cli.console import print_table
from crossbandit.tables import writing

READ = """
from crossbandit.tables import Column, Table
for _ in Table("log.parquet").batches([*map(Column, ["value", "offer"]), Column("won", "flag")]):
    pass
"""


def write_log(path, rows, segments):
    """An incumbent with a random factor, told the price in a third of auctions. The market changes every million."""
    with writing(path) as writer:
        for seed, start in enumerate(range(0, rows, 10**6)):
            log, rng = market("spiky", min(rows - start, 10**6), 200 + seed), np.random.default_rng(seed)
            values, prices = log["value"].round(2), log["price"]
            offers = np.floor(values * rng.uniform(0.3, 0.9, len(values)))
            told = np.where(rng.random(len(values)) < 1 / 3, prices, np.nan)
            columns = {"value": values, "price": prices, "offer": offers, "won": offers >= prices, "min_to_win": told}
            writer.write(columns | {"site": rng.integers(max(segments, 1), size=len(values))})


def commands(segments):
    by_site = " --segment site" if segments else ""
    lines = {
        "fit": f"fit log.parquet --tick 1 --bid offer -o model.npz{by_site}",
        "bid": "bid model.npz log.parquet -o priced.parquet",
        "replay": f"replay log.parquet --tick 1 --strategy auto --feedback binary{by_site}",
    }
    return {"reading alone": ["-c", READ]} | {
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
    parser.add_argument("rows", nargs="*", type=int, default=[5 * 10**6, 50 * 10**6], metavar="ROWS")
    parser.add_argument("--segments", type=int, default=0)
    options, table = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as writer:
        for rows in [1000, *options.rows]:  # the first is only to compile
            # In another process, because a child's peak memory counts what its parent held.
            writer.submit(write_log, Path(folder, "log.parquet"), rows, options.segments).result()
            for name, arguments in commands(options.segments).items():
                seconds, cpu, memory = measure(arguments, folder)
                table.append(
                    [name, f"{rows:,}", f"{seconds:.1f}", f"{cpu:.1f}", f"{rows / seconds:,.0f}", f"{memory:.0f}"]
                )
    print_table(["Command", "Rows", "Seconds", "CPU seconds", "Rows a second", "Peak MB"], table[len(commands(0)) :])


if __name__ == "__main__":
    main()
