"""The daily cycle of traffic, which tells pacing what share of a budget's auctions are still to come.

Each account has its own cycle, since a campaign may buy in its own hours. Until a campaign has had a whole day, and as
far as its traffic is thin, it takes after account 0, which counts all auctions.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from crossbandit import _jit
from crossbandit._jit.records import Record, Table, extended, table
from crossbandit.auctions.arrays import Floats

DAY = 86_400.0
_SLOTS = 48
_SLOT = DAY / _SLOTS
_DAYS_REMEMBERED = 4
_PRIOR_AUCTIONS = 5.0  # added to an average slot's count, so that a thin day changes the cycle little
_SHORTEST_LOG = 0.8 * DAY  # a shorter log shows a trend, but not a cycle


class Progress(Record):
    days: int  # that have been learned
    counting: bool
    day_began: float
    slot: int  # the one being counted
    slot_ends: float
    auctions: int  # in it so far


class Slot(Record):
    """Half an hour of the day."""

    days: int
    weight: float  # its traffic, over the mean
    before: float  # the weighted seconds of the day before it
    auctions: float  # in the day being counted
    was_empty: bool


class LogSpan(Record):
    began: float
    ended: float


@_jit.state
class Traffic(NamedTuple):
    progress: Table[Progress]  # for each account
    slots: Table[Slot]  # for each account and half hour
    log: Table[LogSpan]  # of the log that was fitted
    logged: Floats  # its auctions in each half hour

    def between(self, account: int, start: float, end: float) -> float:
        """The traffic expected between two times, in seconds of average traffic."""
        cycle = account if self.progress[account].days else 0
        return self.until(cycle, end) - self.until(cycle, start)

    def until(self, account: int, time: float) -> float:
        midnight = math.floor(time / DAY) * DAY
        number = min(max(int((time - midnight) / _SLOT), 0), _SLOTS - 1)
        slot = self.slots[account, number]
        return float(midnight + slot.before + slot.weight * (time - midnight - number * _SLOT))

    def add(self, account: int, time: float, auctions: int) -> None:
        progress = self.progress[account]
        if not (progress.counting and progress.slot_ends - _SLOT <= time < progress.slot_ends):
            self.next_slot(account, time)
        progress.auctions += auctions

    @_jit.outline
    def next_slot(self, account: int, time: float) -> None:
        progress, number = self.progress[account], math.floor(time / _SLOT)
        self.slots[account, progress.slot].auctions += progress.auctions
        progress.slot, progress.slot_ends, progress.auctions = number % _SLOTS, (number + 1) * _SLOT, 0
        elapsed = progress.slot_ends - progress.day_began if progress.counting else 0.0
        if not 0 < elapsed <= DAY:
            if DAY < elapsed <= 2 * DAY:
                self.learn_day(account)
            progress.day_began, progress.counting = number * _SLOT, True
            for slot in range(_SLOTS):
                self.slots[account, slot].auctions = 0.0

    def learn_day(self, account: int) -> None:
        """Blend the day's counts in. An empty slot may be an outage, so it counts only on its second day running."""
        progress, auctions, weight = self.progress[account], 0.0, 0.0
        for number in range(_SLOTS):
            slot, usual = self.slots[account, number], self.slots[0, number].weight
            slot.weight = slot.weight if progress.days else usual
            counts, slot.was_empty = slot.auctions > 0 or slot.was_empty, not slot.auctions
            if counts:
                slot.auctions += _PRIOR_AUCTIONS * (usual if account else 1.0)
                auctions, weight = auctions + slot.auctions, weight + slot.weight
        progress.days, total = progress.days + 1, 0.0
        for number in range(_SLOTS):
            slot = self.slots[account, number]
            if slot.auctions:
                slot.days += 1
                slot.weight += (slot.auctions * weight / auctions - slot.weight) / min(slot.days, _DAYS_REMEMBERED)
            total += slot.weight
        before = 0.0
        for number in range(_SLOTS):
            slot = self.slots[account, number]
            slot.weight, slot.before = slot.weight * _SLOTS / total, before
            before += slot.weight * _SLOT

    def cycle(self) -> tuple[Floats, int]:
        """The cycle of all traffic, and the days that it was learned from."""
        return self.slots["weight"][0].copy(), int(self.progress[0].days)

    def use(self, weights: Floats, days: int) -> None:
        weights = weights / weights.mean()
        self.slots["weight"][0], self.slots["before"][0] = weights, _SLOT * (np.cumsum(weights) - weights)
        self.slots["days"][0] = self.progress[0].days = days

    def fit(self, times: Floats) -> None:
        """Learn the cycle of all traffic from one more batch of a log's times, in any order."""
        if not len(times := times[np.isfinite(times)]):
            return
        log = self.log[0]
        self.logged[:] += np.bincount((times // _SLOT % _SLOTS).astype(np.int64), minlength=_SLOTS)
        log.began, log.ended = min(log.began, times.min()), max(log.ended, times.max())
        if (span := log.ended - log.began) >= _SHORTEST_LOG:
            # A slot that the log covers twice has twice the auctions, and one that it misses is taken to be average.
            covered = (_seconds_in_slots(log.ended) - _seconds_in_slots(log.began)) / _SLOT
            prior_slots = _PRIOR_AUCTIONS * covered.sum() / self.logged.sum()
            self.use((self.logged + _PRIOR_AUCTIONS) / (covered + prior_slots), math.ceil(span / DAY))

    def with_rows(self, rows: int) -> Self:
        return self._replace(progress=extended(self.progress, rows), slots=extended(self.slots, rows))


def _seconds_in_slots(time: float) -> Floats:
    """How long each slot of the day has lasted in all, from time 0 until `time`."""
    days, rest = divmod(time, DAY)
    return np.asarray(days * _SLOT + np.clip(rest - _SLOT * np.arange(_SLOTS), 0, _SLOT))


def traffic() -> Traffic:
    log = table(LogSpan)
    log["began"] = math.inf
    log["ended"] = -math.inf
    made = Traffic(table(Progress), table(Slot, (1, _SLOTS)), log, np.zeros(_SLOTS))
    made.use(np.ones(_SLOTS), 0)
    return made
