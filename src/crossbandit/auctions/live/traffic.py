"""The daily cycle of traffic, which tells pacing what share of a budget's auctions are still to come."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit.auctions.arrays import Floats, Mask

DAY = 86_400.0
_SLOTS = 48
_SLOT = DAY / _SLOTS
_DAYS_REMEMBERED = 4
_PRIOR_AUCTIONS = 5.0  # added to each slot's count, so that a thin day leaves the cycle nearly flat
_SHORTEST_LOG = 0.8 * DAY  # a shorter log shows a trend, but not a cycle


@_jit.state
class Traffic(NamedTuple):
    progress: NDArray[Any]  # one record: see `traffic`
    weights: Floats  # for each half hour of the day, its traffic over the mean
    counts: Floats  # auctions in the day being counted
    was_empty: Mask  # the slots that had none on the day before
    totals: Floats  # the weighted seconds before each slot
    logged: Floats  # auctions in the log that was fitted

    def between(self, start: float, end: float) -> float:
        """The traffic expected between two times, in seconds of average traffic."""
        return self.until(end) - self.until(start)

    def until(self, time: float) -> float:
        midnight = math.floor(time / DAY) * DAY
        slot = min(max(int((time - midnight) / _SLOT), 0), _SLOTS - 1)
        return float(midnight + self.totals[slot] + self.weights[slot] * (time - midnight - slot * _SLOT))

    def add(self, time: float, auctions: int) -> None:
        progress = self.progress[0]
        if not progress.slot_ends - _SLOT <= time < progress.slot_ends:
            self.next_slot(time)
        self.counts[progress.slot] += auctions

    @_jit.outline
    def next_slot(self, time: float) -> None:
        progress, number = self.progress[0], math.floor(time / _SLOT)
        progress.slot, progress.slot_ends = number % _SLOTS, (number + 1) * _SLOT
        elapsed = progress.slot_ends - progress.day_began
        if not 0 < elapsed <= DAY:
            if DAY < elapsed <= 2 * DAY:
                self.learn_day()
            progress.day_began = number * _SLOT
            for slot in range(_SLOTS):
                self.counts[slot] = 0.0

    def learn_day(self) -> None:
        """Blend the day's counts in. An empty slot may be an outage, so it counts only on its second day running."""
        auctions = weight = 0.0
        for slot in range(_SLOTS):
            if self.counts[slot] or self.was_empty[slot]:
                auctions, weight = auctions + self.counts[slot] + _PRIOR_AUCTIONS, weight + self.weights[slot]
        self.progress[0].days += 1
        step = 1 / min(self.progress[0].days, _DAYS_REMEMBERED)
        for slot in range(_SLOTS):
            if self.counts[slot] or self.was_empty[slot]:
                seen = (self.counts[slot] + _PRIOR_AUCTIONS) * weight / auctions
                self.weights[slot] += step * (seen - self.weights[slot])
            self.was_empty[slot] = not self.counts[slot]
        self.add_up()

    def add_up(self) -> None:
        for slot in range(1, _SLOTS):
            self.totals[slot] = self.totals[slot - 1] + self.weights[slot - 1] * _SLOT

    def use(self, weights: Floats, days: int) -> None:
        self.weights[:], self.progress["days"] = weights / weights.mean(), days
        self.add_up()

    def fit(self, times: Floats) -> None:
        """Learn the cycle from one more batch of a log's times, in any order."""
        if not len(times := times[np.isfinite(times)]):
            return
        progress = self.progress[0]
        self.logged[:] += np.bincount((times // _SLOT % _SLOTS).astype(np.int64), minlength=_SLOTS)
        progress.log_began, progress.log_ended = (
            min(progress.log_began, times.min()),
            max(progress.log_ended, times.max()),
        )
        if (span := progress.log_ended - progress.log_began) >= _SHORTEST_LOG:
            # A slot that the log covers twice has twice the auctions, and one that it misses is taken to be average.
            covered = (_seconds_in_slots(progress.log_ended) - _seconds_in_slots(progress.log_began)) / _SLOT
            prior_slots = _PRIOR_AUCTIONS * covered.sum() / self.logged.sum()
            self.use((self.logged + _PRIOR_AUCTIONS) / (covered + prior_slots), math.ceil(span / DAY))


def _seconds_in_slots(time: float) -> Floats:
    """How long each slot of the day has lasted in all, from time 0 until `time`."""
    days, rest = divmod(time, DAY)
    return np.asarray(days * _SLOT + np.clip(rest - _SLOT * np.arange(_SLOTS), 0, _SLOT))


def traffic() -> Traffic:
    progress = _jit.record(whole="days slot", real="slot_ends day_began log_began log_ended")
    progress["slot_ends"] = progress["day_began"] = progress["log_ended"] = -math.inf
    progress["log_began"] = math.inf
    counts, logged = np.zeros((2, _SLOTS))
    return Traffic(progress, np.ones(_SLOTS), counts, np.zeros(_SLOTS, np.bool_), np.arange(0.0, DAY, _SLOT), logged)
