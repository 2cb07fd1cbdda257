"""Times every feature through every interface, each beside a peer or a floor measured in the same run.

python benchmarks/speed.py [--quick] [bidder] [learners] [service]    (needs the `peers` and `service` extras, and wrk)
"""

import argparse
from importlib import import_module

from crossbandit.cli.console import print_table

PARTS = ("bidder", "learners", "service")


def duration(seconds):
    unit, scale = next(
        (unit, scale) for unit, scale in (("s", 1), ("ms", 1e3), ("µs", 1e6)) if seconds * scale >= 1 or unit == "µs"
    )
    return f"{seconds * scale:.3g} {unit}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; default all")
    parser.add_argument("--quick", action="store_true", help="leave out the largest sizes")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()!r}")
    for part in options.parts or PARTS:
        rows = import_module(part).rows(options.quick)
        table = [
            [what, duration(ours), peer, duration(theirs), f"{ours / theirs:.2f}"] for what, ours, peer, theirs in rows
        ]
        print_table([part, "Time", "Beside", "Its time", "Ratio"], table)
        print(flush=True)


if __name__ == "__main__":
    main()
