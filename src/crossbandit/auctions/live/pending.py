"""The latest bids, held in a ring with their features until their outcomes are known. A `serial` counts bids from 0."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit.auctions.arrays import Floats
from crossbandit.auctions.features.keys import MOST_KEYS, Keys
from crossbandit.auctions.live.records import Records, read_ring, write_ring

NOTHING, LOST, WON, VOID = range(4)  # what has been heard of a bid; the first three are also what was learned
RELEASED, IN_FULL, LIKELY = range(3)  # what is reserved for it: nothing, its price, or what it is likely to cost
WAITING, LAPSED, EXPIRED = range(3)  # past `expire_after`, a bid has lapsed, or expired if nothing was heard of it

USUAL_CAPACITY = 1_000_000
MOST_GROWTH = 16  # at 10,000 bids a second, this many times the usual capacity lasts almost half an hour
_BOOKED_SPAN = 32  # whether a win was booked is remembered for this many rings
_FIRST_KEYS = 2**20
_KEYS_A_BID = 64  # the ring of keys grows to this average; bids with more features are held in smaller numbers
_LATE_WIN_MEMORY = 1000  # wins
_TOO_MANY_LATE = 0.02  # the share of wins that may come when their bids are about to be pushed out

_FIELDS = {
    # `charge` is the money booked for one impression, or NaN. The others but `time` are in ticks, and NaN if unknown.
    np.float64: "time value minimum learned_minimum charge multiplier",
    np.int64: "price limit call first_key",
    # `expected` is the likely cost that the accounts hold for the bid, in currency.
    np.float32: "probability expected",
    np.int32: "campaign key_count exchange",
    np.int8: "auction side heard learned tie_step reservation stage",
    # The last three say how the bid has been counted in its exchange's habits.
    np.bool_: "billed overran loss_counted unreported bill_counted",
}
BID = np.dtype((np.record, np.dtype([(name, kind) for kind in _FIELDS for name in _FIELDS[kind].split()], align=True)))


@_jit.state
class PendingBids(NamedTuple):
    capacity: int
    most_capacity: int
    counters: Records  # one record: see `pending_bids`
    bids: Records  # the capacity, rounded up to a power of two
    # For each of them, 0 if time alone can no longer change how it is booked or learned. Otherwise 1 more than the
    # first doubling of its age at which to review it.
    unsettled: NDArray[np.uint8]
    notes: Floats  # the policy's, for each
    keys: Keys  # a ring of their features
    booked: NDArray[np.uint8]  # a bit for each bid, which outlasts its record

    def slot(self, serial: int) -> int:
        return serial & (len(self.bids) - 1)

    def bid(self, serial: int) -> Any:
        return self.bids[self.slot(serial)]

    def holds(self, serial: int) -> bool:
        return bool(serial >= self.counters[0].first_held)

    def keys_held(self) -> int:
        counters = self.counters[0]
        empty = counters.first_held == counters.issued
        return 0 if empty else int(counters.keys - self.bid(counters.first_held).first_key)

    def is_full(self, keys: int) -> bool:
        """Whether the oldest bid must go before one with this many keys can be added."""
        if self.counters[0].issued - self.counters[0].first_held >= self.capacity:
            return True
        return keys > 0 and self.keys_held() + keys > len(self.keys)

    def add(self, keys: Keys, note: Floats, first_review: int) -> int:
        """Hold one more bid, of which nothing has been heard. Returns its serial."""
        counters = self.counters[0]
        serial = int(counters.issued)
        bid = self.bid(serial)
        bid.minimum = bid.learned_minimum = bid.charge = math.nan
        bid.heard, bid.learned, bid.reservation, bid.stage = NOTHING, NOTHING, RELEASED, WAITING
        bid.billed = bid.overran = bid.loss_counted = bid.unreported = bid.bill_counted = False
        bid.first_key, bid.key_count, bid.multiplier, bid.expected = counters.keys, len(keys), 1.0, 0.0
        for index in range(len(keys)):
            self.keys[(counters.keys + index) & (len(self.keys) - 1)] = keys[index]
        for index in range(len(note)):
            self.notes[self.slot(serial), index] = note[index]
        counters.keys += len(keys)
        counters.issued += 1
        self.mark_booked(serial, False)
        self.mark_unsettled(serial, True)
        self.unsettled[self.slot(serial)] += first_review
        return serial

    def load_keys(self, bid: Any, keys: Keys) -> int:
        for index in range(bid.key_count):
            keys[index] = self.keys[(bid.first_key + index) & (len(self.keys) - 1)]
        return int(bid.key_count)

    def mark_unsettled(self, serial: int, unsettled: bool) -> None:
        self.counters[0].unsettled += int(unsettled) - int(self.unsettled[self.slot(serial)] > 0)
        self.unsettled[self.slot(serial)] = unsettled

    def mark_booked(self, serial: int, booked: bool) -> bool:
        """Set a bid's bit, and return what it was. A bid too old to have one counts as booked."""
        if serial < self.counters[0].issued - 8 * len(self.booked):
            return True
        byte, bit = (serial >> 3) & (len(self.booked) - 1), 1 << (serial & 7)
        was = int(self.booked[byte])
        self.booked[byte] = was | bit if booked else was & ~bit
        return bool(was & bit)

    def note_win(self, serial: int) -> None:
        counters = self.counters[0]
        late = 4 * (counters.issued - serial) > 3 * self.capacity
        counters.late_wins += (late - counters.late_wins) / _LATE_WIN_MEMORY

    def needs_more_bids(self) -> bool:
        return bool(self.counters[0].late_wins > _TOO_MANY_LATE and self.capacity < self.most_capacity)

    def needs_more_keys(self, keys: int) -> bool:
        may_grow = len(self.keys) < _KEYS_A_BID * len(self.bids)
        return may_grow and self.counters[0].keys + keys > len(self.keys) and self.keys_held() + keys > len(self.keys)

    def needs_room(self, keys: int) -> bool:
        return self.needs_more_bids() or self.needs_more_keys(keys)

    def with_room(self, keys: int) -> Self:
        """These bids, in larger rings if wins come too late for this one, or `keys` more keys would push some out."""
        pending, counters = self, self.counters[0]
        if self.needs_more_bids():
            pending = pending.resized(2 * self.capacity)
            pending.counters["late_wins"] = 0.0
        if pending.needs_more_keys(keys):
            size = min(_power_of_two(self.keys_held() + keys), _KEYS_A_BID * len(pending.bids))
            pending = pending._replace(keys=_moved(self.keys, counters.keys - self.keys_held(), counters.keys, size))
        return pending

    def resized(self, capacity: int) -> Self:
        first, last, slots = self.counters[0].first_held, self.counters[0].issued, _power_of_two(capacity)
        bids, unsettled, notes = (_moved(ring, first, last, slots) for ring in (self.bids, self.unsettled, self.notes))
        return self._replace(capacity=capacity, bids=bids, unsettled=unsettled, notes=notes)


def _moved(ring: Records, first: int, last: int, size: int) -> Records:
    larger = np.zeros((size, *ring.shape[1:]), ring.dtype)
    write_ring(larger, first, read_ring(ring, first, last))
    return larger


def _power_of_two(least: int) -> int:
    return 1 << (int(least) - 1).bit_length()


def pending_bids(capacity: int | None, note_width: int) -> PendingBids:
    """With no `capacity`, the ring has the usual one, and may grow."""
    # Bids from `first_held` are in the ring, and those from `first_waiting` have not lapsed. `calls` counts calls to
    # bid, which is how a bid's age is measured, and `late_wins` is the recent share of wins that the ring barely held.
    counters = _jit.record(whole="issued first_held first_waiting unsettled keys calls", real="late_wins")
    slots = _power_of_two(capacity or USUAL_CAPACITY)
    return PendingBids(
        capacity or USUAL_CAPACITY,
        capacity or MOST_GROWTH * USUAL_CAPACITY,
        counters,
        np.zeros(slots, BID),
        np.zeros(slots, np.uint8),
        np.zeros((slots, note_width)),
        np.zeros(min(slots * _power_of_two(MOST_KEYS), _FIRST_KEYS), np.int64),
        np.zeros(max(slots * _BOOKED_SPAN // 8, 1024), np.uint8),
    )
