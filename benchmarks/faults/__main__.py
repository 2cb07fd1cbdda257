"""How the bidder fares when notices are late, grouped, false or missing.

python -m benchmarks.faults random [--seeds 2000] [--first 0]    checks the invariants on random mixes of faults
python -m benchmarks.faults [TABLE...] [--seeds 5]               measures one kind of fault at a time
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor

from benchmarks.faults.invariants import failures
from benchmarks.faults.tables import TABLES, summary
from crossbandit.cli.console import print_table


def check_random_mixes(seeds):
    failed = 0
    with ProcessPoolExecutor() as pool:
        for found in pool.map(failures, seeds):
            failed += bool(found)
            for failure in found:
                print(failure, flush=True)
    print(f"{failed} of {len(seeds)} scenarios broke an invariant")
    return failed


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(["random", *TABLES]))
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--first", type=int, default=0, help="the first seed of the random mixes")
    options = parser.parse_args()
    if options.tables == ["random"]:
        sys.exit(bool(check_random_mixes(range(options.first, options.first + (options.seeds or 2000)))))
    rows = [row for name in options.tables or TABLES for row in summary(TABLES[name], options.seeds or 5)]
    print_table(["Table", "Figure, in percent", "Mean", "Range"], rows)


if __name__ == "__main__":
    main()
