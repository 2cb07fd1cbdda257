"""What each exchange's minimums to win show of its tie rule, and whether they can be believed."""

import math

from crossbandit import _jit
from crossbandit._jit.records import Record
from crossbandit.auctions.live.watermarks import LONG_MEMORY

_ABSURD = 100  # a minimum this many times the value and the bid is in another unit, or else of no use to any bid
_LONGEST_ECHO = 8  # minimums in a row that equal our bid, after which they are taken to be copies of it

# Evidence that ties lose. A lost tie counts 1, so one is enough, and it is capped so that a change is noticed.
_TIES_LOSE, _MOST_EVIDENCE, _LEAST_EVIDENCE = 0.9, 20.0, -2.0
_WON_TIE = -0.5
_LIKELY_TIE = 0.3  # times the win rate, so that where ties win, the won ties outweigh it however seldom bids win


class Ties(Record):
    outcomes: int
    win_rate: float
    last_minimum: float
    ties_lose: float  # the evidence


class Echoes(Record):
    """Of one exchange's wins, or of its losses."""

    run: int  # the latest minimums that have all equalled our bid, or been 0
    false_alarms: int  # long runs that ended. Real prices have point masses, so each doubles the run that is allowed
    ignored: int


@_jit.inline
def is_absurd(minimum: float, value: float, price: int) -> bool:
    return minimum > _ABSURD * max(value, price)


@_jit.inline
def is_suspect(echoes: Echoes) -> bool:
    return echoes.run >> min(echoes.false_alarms, 60) >= _LONGEST_ECHO


@_jit.inline
def is_echo(echoes: Echoes, is_tie: bool) -> bool:
    """Count one more minimum, and say whether it is only a copy of our bid."""
    was_suspect = is_suspect(echoes)
    echoes.false_alarms += was_suspect and not is_tie
    echoes.run = echoes.run + 1 if is_tie else 0
    return was_suspect and is_tie


@_jit.inline
def tie_step(ties: Ties) -> int:
    """1 if ties lose, so that bids must be a tick better than the policy's."""
    return int(ties.ties_lose > _TIES_LOSE)


@_jit.inline
def weigh_tie(ties: Ties, price: int, won: bool, minimum: float) -> None:
    """`minimum` is a rival's bid, or NaN. Where losses come with none, the sign is losing at the last one seen."""
    ties.outcomes += 1
    ties.win_rate += (won - ties.win_rate) / min(ties.outcomes, LONG_MEMORY)
    evidence = 0.0
    if not math.isnan(minimum):
        ties.last_minimum = minimum
        evidence = (minimum == price) * (_WON_TIE if won else 1.0)
    elif not won and price == ties.last_minimum:
        ties.last_minimum = 0.0
        evidence = _LIKELY_TIE * ties.win_rate
    ties.ties_lose = min(max(ties.ties_lose + evidence, _LEAST_EVIDENCE), _MOST_EVIDENCE)
