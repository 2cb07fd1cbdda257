"""From what an exchange says to what a strategy learns: an interval on the minimum, in a market where ties win.

Where ties lose, every bid is made a tick higher and read a tick lower, so no strategy needs to know.
"""

import math
from typing import Any, NamedTuple

from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit.auctions.arrays import Floats
from crossbandit.auctions.features.keys import Keys, Request
from crossbandit.auctions.formats import UNBOUNDED, Observation
from crossbandit.auctions.live.pending import LOGGED, NOTHING, WON
from crossbandit.auctions.policies.base import Policy

_SURE = 20.0


@_jit.inline
def contradicts(price: float, won: bool, minimum: float) -> bool:
    """Whether a minimum is impossible with this outcome. A tie can go either way, and NaN is no minimum."""
    return minimum > price if won else minimum < price


@_jit.state
class Teacher(NamedTuple):
    policy: Policy
    now: NDArray[Any]  # one record: a count of `lessons`, the evidence that `ties_lose`, and what weighs it

    def tie_step(self) -> int:
        return int(self.now[0].ties_lose > 0.9)

    def weigh_tie(self, entry: Any, won: bool, minimum: float) -> None:
        """A lost tie shows only if losses come with a minimum. Else the sign is losing with the last minimum seen."""
        now = self.now[0]
        now.win_rate += (won - now.win_rate) / min(now.lessons, 1000)
        evidence = 0.0
        if minimum > entry.floor:
            now.last_minimum, evidence = minimum, (minimum == entry.price) * (-0.5 if won else 1.0)
        elif not won and entry.price == now.last_minimum:
            # Where ties win, this is outweighed by the ties that are won, however seldom bids win.
            now.last_minimum, evidence = 0.0, 0.3 * now.win_rate
        now.ties_lose = min(max(now.ties_lose + evidence, -_SURE / 10), _SURE)

    @_jit.outline
    def teach(self, entry: Any, keys: Keys, note: Floats, result: int, minimum: float) -> None:
        """Replace whatever a ledger entry has taught with `result`: WON, LOST or NOTHING."""
        for undo in (True, False):  # a loop, so that the strategy's code is compiled in once
            if not undo:
                if result != NOTHING:
                    self.now[0].lessons += 1
                    self.weigh_tie(entry, result == WON, minimum)
                entry.taught, entry.minimum, entry.tie_step = result, minimum, self.tie_step()
            if entry.taught != NOTHING:
                request = Request(entry.value, max(entry.floor - entry.tie_step, 0), keys)
                self.policy.update(request, _outcome(entry), note, undo)


def teacher(policy: Policy) -> Teacher:
    return Teacher(policy, _jit.record(whole="lessons", real="ties_lose last_minimum win_rate"))


@_jit.inline
def _outcome(entry: Any) -> Observation:
    won, bid = entry.taught == WON, max(entry.price - entry.tie_step, 0)
    above, at_most = (-1, bid) if won else (bid, UNBOUNDED)
    if won and entry.minimum <= entry.floor:
        # The floor hides how far below it the rivals were.
        at_most = min(max(entry.floor - entry.tie_step, 0), bid)
    elif entry.minimum > entry.floor:
        minimum = math.floor(entry.minimum) if entry.tie_step else math.ceil(entry.minimum)
        at_most = min(max(minimum, above + 1), at_most)
        above = at_most - 1
    return Observation(above, at_most, bid, won, entry.side == LOGGED)
