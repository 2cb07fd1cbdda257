"""The latest bids, held in a ring with their features. A `serial` counts bids from 0."""

import math
from typing import NamedTuple, Self

import numpy as np

from crossbandit import _jit
from crossbandit._jit.records import Float32, Int8, Int16, Int32, Record, Table, table
from crossbandit.auctions.arrays import Floats
from crossbandit.auctions.features.keys import MOST_KEYS, Keys
from crossbandit.auctions.live.rings import enlarged

NOTHING, LOST, WON, VOID = range(4)  # what has been heard of a bid; the first three are also what was learned
# How a bid that is not booked counts against its budget: not at all, for its price, for its likely cost, or, once it
# has expired with no evidence, as unconfirmed money.
RELEASED, IN_FULL, LIKELY, UNCONFIRMED = range(4)
NO_SERIAL = 2**62  # later than any bid

USUAL_CAPACITY = 1_000_000
MOST_GROWTH = 16  # at 10,000 bids a second, this many times the usual capacity lasts almost half an hour
_FIRST_KEYS = 2**20
_KEYS_A_BID = 64  # the ring of keys grows to this average; bids with more features are held in smaller numbers
_LATE_WIN_MEMORY = 1000  # wins
_TOO_MANY_LATE = 0.02  # the share of wins that may come when their bids are about to be pushed out


class HeldBid(Record):
    # The request and the bid. Amounts are in ticks.
    time: float
    value: float
    limit: int  # the floor or ceiling
    price: int
    multiplier: float  # the impressions that the request announced
    probability: Float32  # of winning, or NaN if the policy has no model
    first_key: int
    key_count: Int32
    exchange: Int16
    campaign: Int32
    auction: Int8
    side: Int8  # of the holdout
    is_probe: bool
    is_blind: bool  # whether it was made while its exchange's breaker was open

    # Its place among the bids on its exchange.
    position: int
    to_next: Int32  # what to add to its serial for the next of them, or 0 for none yet

    # What notices have said.
    heard: Int8
    minimum: float  # in ticks, or NaN
    reported_price: float  # in money, or NaN
    price_source: Int8  # see `costs`
    impressions: float
    impressions_source: Int8
    has_outcome: bool  # whether a notice other than a bill has come
    is_billed: bool
    is_withdrawn: bool  # whether its win was followed by a loss, on an exchange that bills
    is_trusted: bool  # whether `heard` came from the caller, and not only from a notice URL
    timed_out: bool  # whether it expired before anything was heard

    # What has come of that.
    win_evidence: Int8  # see `watermarks`
    bill_evidence: Int8
    learned: Int8
    hold: Int8
    expected: Float32  # the cost that pacing expects of it, in currency
    is_booked: bool
    overran: bool  # whether nothing was held for it when it was booked


class RingCounters(Record):
    issued: int
    first_held: int  # the oldest bid in the ring
    first_waiting: int  # the oldest bid that has not expired
    keys: int  # ever written
    late_wins: float  # the recent share of wins that came when their bids were gone, or nearly


@_jit.state
class PendingBids(NamedTuple):
    capacity: int
    most_capacity: int
    counters: Table[RingCounters]
    bids: Table[HeldBid]  # the capacity, rounded up to a power of two
    notes: Floats  # the policy's, for each
    keys: Keys  # a ring of their features

    def slot(self, serial: int) -> int:
        return serial & (len(self.bids) - 1)

    def bid(self, serial: int) -> HeldBid:
        return self.bids[self.slot(serial)]

    def after(self, serial: int) -> int:
        """The next bid on the same exchange, or NO_SERIAL."""
        step = int(self.bid(serial).to_next)
        return serial + step if step else NO_SERIAL

    def holds(self, serial: int) -> bool:
        return serial >= self.counters[0].first_held

    def has_expired(self, serial: int) -> bool:
        return serial < self.counters[0].first_waiting

    def keys_held(self) -> int:
        counters = self.counters[0]
        is_empty = counters.first_held == counters.issued
        return 0 if is_empty else int(counters.keys - self.bid(counters.first_held).first_key)

    def is_full(self, keys: int) -> bool:
        """Whether the oldest bid must go before one with this many keys can be added."""
        if self.counters[0].issued - self.counters[0].first_held >= self.capacity:
            return True
        return keys > 0 and self.keys_held() + keys > len(self.keys)

    def add(self, keys: Keys, note: Floats, previous: int) -> int:
        """Hold one more bid, of which nothing has been heard, and return its serial.

        `previous` is the last bid on the same exchange, or -1.
        """
        counters = self.counters[0]
        serial = int(counters.issued)
        if self.holds(previous):
            self.bid(previous).to_next = serial - previous
        bid = self.bid(serial)
        bid.to_next = bid.heard = bid.price_source = bid.impressions_source = 0
        bid.win_evidence = bid.bill_evidence = bid.learned = bid.hold = 0
        bid.has_outcome = bid.is_billed = bid.is_withdrawn = bid.is_trusted = False
        bid.timed_out = bid.is_booked = bid.overran = False
        bid.minimum = bid.reported_price = math.nan
        bid.expected = 0.0
        bid.first_key = counters.keys
        bid.key_count = len(keys)
        for index in range(len(keys)):
            self.keys[(counters.keys + index) & (len(self.keys) - 1)] = keys[index]
        for index in range(len(note)):
            self.notes[self.slot(serial), index] = note[index]
        counters.keys += len(keys)
        counters.issued += 1
        return serial

    def load_keys(self, bid: HeldBid, keys: Keys) -> int:
        for index in range(bid.key_count):
            keys[index] = self.keys[(bid.first_key + index) & (len(self.keys) - 1)]
        return int(bid.key_count)

    def count_win(self, serial: int) -> None:
        counters = self.counters[0]
        is_late = 4 * (counters.issued - serial) > 3 * self.capacity
        counters.late_wins += (is_late - counters.late_wins) / _LATE_WIN_MEMORY

    def needs_more_bids(self) -> bool:
        return self.counters[0].late_wins > _TOO_MANY_LATE and self.capacity < self.most_capacity

    def needs_more_keys(self, keys: int) -> bool:
        may_grow = len(self.keys) < _KEYS_A_BID * len(self.bids)
        return may_grow and self.counters[0].keys + keys > len(self.keys) and self.keys_held() + keys > len(self.keys)

    def needs_room(self, keys: int) -> bool:
        return self.needs_more_bids() or self.needs_more_keys(keys)

    def with_room(self, keys: int) -> Self:
        """These bids, in larger rings if wins come too late for this one, or `keys` more keys would push some out."""
        pending = self
        if self.needs_more_bids():
            pending = pending.resized(2 * self.capacity)
            pending.counters[0].late_wins = 0.0
        if pending.needs_more_keys(keys):
            size = min(_power_of_two(self.keys_held() + keys), _KEYS_A_BID * len(pending.bids))
            last = self.counters[0].keys
            pending = pending._replace(keys=enlarged(self.keys, last - self.keys_held(), last, size))
        return pending

    def resized(self, capacity: int) -> Self:
        span = self.counters[0].first_held, self.counters[0].issued, _power_of_two(capacity)
        return self._replace(capacity=capacity, bids=enlarged(self.bids, *span), notes=enlarged(self.notes, *span))


def _power_of_two(least: int) -> int:
    return 1 << (int(least) - 1).bit_length()


def pending_bids(capacity: int | None, note_width: int) -> PendingBids:
    """With no `capacity`, the ring has the usual one, and may grow."""
    slots = _power_of_two(capacity or USUAL_CAPACITY)
    return PendingBids(
        capacity=capacity or USUAL_CAPACITY,
        most_capacity=capacity or MOST_GROWTH * USUAL_CAPACITY,
        counters=table(RingCounters),
        bids=table(HeldBid, slots),
        notes=np.zeros((slots, note_width)),
        keys=np.zeros(min(slots * _power_of_two(MOST_KEYS), _FIRST_KEYS), np.int64),
    )
