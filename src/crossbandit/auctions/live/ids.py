"""The ids of bids.

A bid's `serial` counts bids from 0. Its id is the serial, plus its campaign's number in the high bits, plus a random
base that changes whenever a bidder is loaded or forked. So replicas never share an id, each can still settle the bids
that they had in common, and a win that comes after its bid is forgotten is still booked to the right campaign.
"""

import secrets
from typing import NamedTuple

import numpy as np

from crossbandit import _jit
from crossbandit.auctions.arrays import Whole

NO_ID = 0
MOST_CAMPAIGNS = 100_000
SERIAL_BITS = 43  # 28 years at 10,000 bids a second
LARGEST_BASE = 2**63 - 2**61
_LEAST_BASE = 2**53  # so that an id which has been through a float is almost never valid
_MOST_RUNS = 1024


@_jit.state
class Ids(NamedTuple):
    runs: Whole  # rows of (base, first serial), oldest first
    used: Whole  # one number: the rows in use

    def id_of(self, serial: int, campaign: int) -> int:
        return int(self.runs[self.used[0] - 1, 0] + serial + (campaign << SERIAL_BITS))

    def find(self, bid_id: int, issued: int, campaigns: int) -> tuple[int, int]:
        """The serial and campaign of an id. The serial is -1 if the id was never issued."""
        end = issued
        for run in range(self.used[0] - 1, -1, -1):
            base, first = self.runs[run, 0], self.runs[run, 1]
            if bid_id >= base:
                serial, campaign = (bid_id - base) & (2**SERIAL_BITS - 1), (bid_id - base) >> SERIAL_BITS
                if first <= serial < end and campaign <= campaigns:
                    return int(serial), int(campaign)
            end = first
        return -1, 0

    def ids_of(self, serials: Whole, campaigns: Whole) -> Whole:
        bases, firsts = self.runs[: self.used[0]].T
        return np.asarray(bases[np.searchsorted(firsts, serials, "right") - 1] + serials + (campaigns << SERIAL_BITS))

    def begin_run(self, issued: int, base: int | None = None) -> None:
        runs = [run for run in self.runs[: self.used[0]].tolist() if run[1] < issued][1 - _MOST_RUNS :]
        runs.append([_LEAST_BASE + secrets.randbits(62) if base is None else base, issued])
        self.runs[: len(runs)], self.used[0] = runs, len(runs)


def ids() -> Ids:
    made = Ids(np.zeros((_MOST_RUNS, 2), np.int64), np.zeros(1, np.int64))
    made.begin_run(0)
    return made
