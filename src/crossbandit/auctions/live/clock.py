"""A steady clock, built from the times that callers give.

One wrong time must not expire every bid or end a budget. So a time far from the last one is only noted, and the clock
follows it once a later call agrees. If times then return to where they were, that jump is undone.
"""

import math
from typing import NamedTuple

from crossbandit import _jit
from crossbandit._jit.records import Record, Table, table

LATEST_TIME = 1e11  # the year 5138 in Unix seconds, but 1973 in milliseconds
_LEAST_LEAP = 60.0  # seconds; shorter steps are the usual disorder between threads and hosts
_LEAP_IN_GAPS = 100.0  # a pause of this many usual gaps between calls is too long to be chance
_LONGEST_PAUSE = 6 * 3600.0  # so that "a day ahead" is doubted even where calls are minutes apart
_FIRST_GAP = 36.0  # until the pace of calls is known, a step of an hour is believed
_GAP_MEMORY = 64  # calls
_YEAR = 365 * 86_400.0


class Readings(Record):
    time: float
    skew: float  # `time`, less the caller's
    offset: float  # the last `now`, less the system's time then
    gap: float  # the usual time between calls
    believed: int  # the distinct times taken
    doubted: float  # a time that is far off, or NaN
    repeats: int  # the calls that have agreed with it
    # The last long jump: the caller's time and the skew before it, and `time` after it.
    left_at: float
    left_skew: float
    arrived_at: float


@_jit.state
class Clock(NamedTuple):
    readings: Table[Readings]

    def time(self) -> float:
        return float(self.readings[0].time)

    def calendar(self) -> float:
        """The time as the caller counts it, which differs from `time` once the caller's clock has been set back."""
        return float(self.readings[0].time - self.readings[0].skew)

    def doubted_lead(self) -> float:
        """How many seconds later it is if the last time, which is not believed yet, proves right."""
        lead = self.readings[0].doubted - self.readings[0].time
        return float(lead) if lead > 0 else 0.0

    def read(self, now: float, system: float, bidding: bool) -> bool:
        """Take a call's time: `now`, or if that is NaN, the `system` clock carried on from the last `now`.

        Returns whether a doubted time was confirmed, which makes it the true time of the calls made since.
        """
        state = self.readings[0]
        given = not math.isnan(now)
        time = (now if given else system + state.offset) + state.skew
        leap = _LEAST_LEAP + min(_LEAP_IN_GAPS * state.gap, _LONGEST_PAUSE) + 3 * state.gap
        if not state.believed:
            state.time = time
        if time < state.time - leap and not bidding:
            return False  # a notice may carry the time of its auction
        confirmed = given and abs(time - state.doubted) < abs(time - state.time)
        if confirmed:
            state.repeats += 1
            if time == state.doubted and state.repeats < 2:
                return False  # a bid and its outcome may share one wrong time
            time += self.jump(state.doubted, leap)
        if abs(time - state.time) > leap:
            if given:
                state.doubted = time
                state.repeats = 0
                return confirmed
            time += self.jump(time, leap)
        if given:
            state.doubted = math.nan
            state.offset = now - system
        state.believed += time > state.time or not state.believed
        self.step_to(time)
        return confirmed

    def step_to(self, time: float) -> None:
        state = self.readings[0]
        state.gap += (max(time - state.time, 0.0) - state.gap) / _GAP_MEMORY
        state.time = max(state.time, time)

    def jump(self, time: float, leap: float) -> float:
        """Follow a jump that is longer than `leap`. Returns the change in the skew."""
        state = self.readings[0]
        skew = state.skew
        calendar = self.calendar()
        elapsed = state.time - state.arrived_at
        returns = -leap <= time - skew - state.left_at <= elapsed + abs(time - state.time) / 2
        # An ordinary pause must not hide a longer jump, which may yet return.
        last_length = abs(state.arrived_at - skew - state.left_at)
        is_minor = not returns and max(abs(time - state.time), elapsed) < last_length / 2
        first_was_wrong = state.believed == 1 and time > state.time + _YEAR
        if returns:
            state.skew = state.left_skew
            state.time = max(time - skew, state.left_at) + state.skew
        elif time < state.time or first_was_wrong:
            state.skew += state.time - time  # no time has passed
        else:
            state.time = time
            state.gap += _FIRST_GAP  # calls may have become sparse; if not, this soon fades
        if not is_minor:
            state.left_at = calendar
            state.left_skew = skew
            state.arrived_at = state.time
        return float(state.skew - skew)


def clock() -> Clock:
    readings = table(Readings)
    readings["doubted"] = readings["left_at"] = math.nan
    readings["gap"] = _FIRST_GAP
    return Clock(readings)
