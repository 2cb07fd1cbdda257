"""The little that is remembered of a bid once it has left the ring, so that a very late notice can still be booked."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit._jit.records import Float32, Int8, Int16, Record, Table, table

WAS_BOOKED, WAS_OTHER_FORMAT, WAS_LOST_BY_CALLER = range(3)  # the facts about every forgotten bid
NO_BALANCE, NOT_COUNTED, IS_UNCONFIRMED, IS_SPEND = range(4)
NO_EXCHANGE = -1

# How many rings of bids these outlast. A fact takes a bit. A balance takes 12 bytes, but most bids need none.
_RINGS_OF_FACTS = 32
_RINGS_OF_BALANCES = 8
_FEWEST = 2**13


class Balance(Record):
    """What is counted for a forgotten bid whose cost may yet change."""

    amount: Float32  # in currency
    multiplier: Float32  # the impressions that it counts for
    exchange: Int16
    kind: Int8
    source: Int8  # of the price, if it is spend; see `costs`


@_jit.state
class Forgotten(NamedTuple):
    facts: NDArray[np.uint8]  # for each fact, a ring of bits
    balances: Table[Balance]  # a ring, and then one spare for bids that are too old for it

    def remembers(self, serial: int, first_held: int) -> bool:
        return bool(serial >= first_held - 8 * self.facts.shape[1])

    def recall(self, serial: int, fact: int) -> bool:
        return bool(self.facts[fact, (serial >> 3) & (self.facts.shape[1] - 1)] >> (serial & 7) & 1)

    def remember(self, serial: int, fact: int, is_so: bool) -> None:
        if self.recall(serial, fact) != is_so:
            self.facts[fact, (serial >> 3) & (self.facts.shape[1] - 1)] ^= 1 << (serial & 7)

    def balance(self, serial: int, first_held: int) -> Balance:
        size = len(self.balances) - 1
        if serial >= first_held - size:
            return self.balances[serial & (size - 1)]
        self.balances[size].kind = NO_BALANCE
        return self.balances[size]


def forgotten(slots: int) -> Forgotten:
    """For a ring of bids with this many `slots`, which is a power of two."""
    facts = np.zeros((WAS_LOST_BY_CALLER + 1, max(_RINGS_OF_FACTS * slots, _FEWEST) // 8), np.uint8)
    return Forgotten(facts, table(Balance, max(_RINGS_OF_BALANCES * slots, _FEWEST) + 1))
