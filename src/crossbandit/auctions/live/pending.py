"""The latest bids, in a ring of records, and the ids that name them.

A bid's `serial` counts bids from 0. Its id is the serial plus a random base that changes whenever a bidder is loaded,
so that replicas of one checkpoint never share an id, while each can still settle the bids that the checkpoint held.
"""

import math
import secrets
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit.auctions.arrays import Floats
from crossbandit.auctions.features.keys import MOST_KEYS, Keys

NOTHING, LOST, WON, VOID, EXPIRED = range(5)  # what has been heard of a bid; the first three are also what was taught
NO_TRIAL, OURS, BASELINE, LOGGED = range(4)  # a bid's side in the comparison with the caller's; or it is from a log
_LIVES = 1024
_BOOKED_SPAN = 32  # whether a win was booked is remembered for this many rings

# `charge` is the money booked, or NaN. Other amounts are in ticks, and `minimum` is NaN if unknown. `tie_step` is the
# one in force when the outcome was taught.
ENTRY = np.dtype(
    (
        np.record,
        [
            *((name, np.float64) for name in ("time", "value", "minimum", "charge")),
            *((name, np.int64) for name in ("price", "floor", "first_key")),
            ("key_count", np.int32),
            *((name, np.int8) for name in ("heard", "taught", "side", "tie_step", "billed", "overran")),
        ],
    ),
    align=True,
)


@_jit.inline
def awaited(entry: Any) -> bool:
    """Whether nothing has come for a bid, so that its price is still reserved."""
    return bool(entry.heard == NOTHING and math.isnan(entry.charge))


@_jit.state
class Ledger(NamedTuple):
    capacity: int
    now: NDArray[Any]  # one record: see `ledger`
    entries: NDArray[Any]  # the capacity, rounded up to a power of two
    notes: Floats  # the strategy's, for each entry
    keys: Keys  # a ring of the bids' features
    request_keys: Keys  # those of the request at hand
    loose: NDArray[Any]  # one entry, for a bid that another bidder made
    draft: Floats  # the note of a bid that may yet not be made
    booked: NDArray[np.uint8]  # a bit for each bid, which outlasts its entry
    lives: NDArray[np.int64]  # rows of (the base of ids, the first serial), oldest first

    def slot(self, serial: int) -> int:
        return serial & (len(self.entries) - 1)

    def load_keys(self, entry: Any) -> int:
        for index in range(entry.key_count):
            self.request_keys[index] = self.keys[(entry.first_key + index) & (len(self.keys) - 1)]
        return int(entry.key_count)

    def clear_draft(self) -> None:
        for index in range(len(self.draft)):
            self.draft[index] = 0.0

    def holds(self, serial: int) -> bool:
        return bool(serial >= self.now[0].issued - self.capacity)

    def id_of(self, serial: int) -> int:
        return int(self.lives[self.now[0].lives - 1, 0] + serial)

    def serial_of(self, bid_id: int) -> int:
        """-1 for an id that was never issued."""
        end = self.now[0].issued
        for life in range(self.now[0].lives - 1, -1, -1):
            base, first = self.lives[life, 0], self.lives[life, 1]
            if base + first <= bid_id < base + end:
                return int(bid_id - base)
            end = first
        return -1

    def mark_booked(self, serial: int, booked: bool) -> bool:
        """Set a bid's bit, and return what it was. A bid too old to have one counts as booked."""
        if serial < self.now[0].issued - 8 * len(self.booked):
            return True
        byte, bit = (serial >> 3) & (len(self.booked) - 1), 1 << (serial & 7)
        was = self.booked[byte] & bit
        self.booked[byte] = self.booked[byte] | bit if booked else self.booked[byte] & ~bit
        return bool(was)

    def begin_life(self, base: int | None = None) -> None:
        now = self.now[0]
        if now.lives and self.lives[now.lives - 1, 1] == now.issued:
            now.lives -= 1  # it issued nothing
        if now.lives == _LIVES:
            self.lives[:-1], now.lives = self.lives[1:].copy(), _LIVES - 1
        self.lives[now.lives] = 2**53 + secrets.randbits(62) if base is None else base, now.issued
        now.lives += 1

    def in_use(self) -> Self:
        issued = self.now[0].issued
        return self._replace(
            entries=self.entries[:issued],
            notes=self.notes[:issued],
            booked=self.booked[: issued // 8 + 1],
            keys=self.keys[: self.now[0].keys],
            request_keys=self.keys[:0],
        )

    def check(self) -> None:
        now, held = self.now[0], self.in_use().entries
        in_range = 1 <= now.lives <= _LIVES and 0 <= now.oldest <= now.issued <= now.oldest + self.capacity
        if not (in_range and ((held["key_count"] >= 0) & (held["key_count"] <= MOST_KEYS)).all()):
            raise ValueError("the ledger is out of range")
        if not ((held["price"] >= 0) & (held["side"] >= 0) & (held["side"] <= BASELINE) & ~(held["minimum"] < 0)).all():
            raise ValueError("a bid is out of range")


def ledger(capacity: int, note_width: int) -> Ledger:
    # Bids before `oldest` are past expiry. Silent bids before `overdue` are presumed lost, and `presumed` is how far
    # that has been carried out. `latest_win` is a serial, and `lateness` is how far behind it wins come on average.
    # `age` is how many bids are made, on average, before a win comes, and `silence` the part of losses only presumed.
    now = _jit.record(whole="issued oldest overdue presumed latest_win lives keys", real="lateness age silence")
    slots = 1 << (capacity - 1).bit_length()
    booked = np.zeros(max(slots * _BOOKED_SPAN // 8, 1024), np.uint8)
    made = Ledger(
        capacity,
        now,
        np.zeros(slots, ENTRY),
        np.zeros((slots, note_width)),
        np.zeros(max(16 * slots, 512 * min(slots, 8192)), np.int64),
        np.zeros(MOST_KEYS, np.int64),
        np.zeros(1, ENTRY),
        np.zeros(note_width),
        booked,
        np.zeros((_LIVES, 2), np.int64),
    )
    made.begin_life()
    return made
