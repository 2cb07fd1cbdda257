"""Bidding on an exchange that has gone quiet. Ours, with no proof.

Only a win moves a watermark, so a long silence is probed with a few dearer bids. And since every bid made in an outage
counts in full, a circuit breaker keeps a silent exchange from tying up money that could be spent elsewhere.
"""

import math

from crossbandit import _jit
from crossbandit.auctions.live import cursors
from crossbandit.auctions.live.campaigns.accounts import CURRENT, accounts_of
from crossbandit.auctions.live.engine import Engine
from crossbandit.auctions.live.watermarks import (
    BILLS,
    MOST_DUE,
    SHORT_MEMORY,
    WINS,
    WITNESSES,
    knows_rate,
    longest_pause,
)

PROBES = 0.1  # the most bids that are probes and the most of a budget's pace that they take
_FIRST_RAISE = 8.0  # a probe is at most this many times the unpaced bid, at first


@_jit.inline
def _is_overdue(engine: Engine, exchange: int, kind: int, count: int, wins: float, since: float) -> bool:
    """Whether `count` bids from the time `since`, with this many `wins`, should have had a notice by now."""
    wait = longest_pause(engine.watermarks.streams[exchange, kind])
    return engine.clock.time() > since + wait and not engine.watermarks.may_be_quiet(exchange, kind, count, wins)


@_jit.inline
def watch_for_outage(engine: Engine, number: int) -> bool:
    """Whether an exchange's breaker is open, which any notice ends. Partial outages are only counted."""
    exchange = engine.exchanges[number]
    is_open = _is_overdue(engine, number, WINS, exchange.quiet_bids, exchange.quiet_wins, exchange.quiet_since)
    is_short = engine.watermarks.streams[number, WINS].shortfall > WITNESSES
    in_outage = is_open or (is_short and exchange.reports_losses and engine.watermarks.lacks_losses(number))
    if engine.needs_bills(number) and not in_outage:
        unbilled = exchange.unbilled_wins
        in_outage = _is_overdue(engine, number, BILLS, unbilled, float(unbilled), exchange.unbilled_since)
    exchange.outages += in_outage and not exchange.in_outage
    engine.terms[0].breakers_closed += exchange.in_outage and not in_outage
    exchange.in_outage = in_outage
    return is_open


@_jit.inline
def overdue(engine: Engine, campaign: int, exchange: int) -> float:
    """How long a cursor or a campaign has waited for a win, over the longest wait that needs no probing."""
    kind = BILLS if engine.is_mediated(exchange) else WINS
    if not engine.is_silence_usual(exchange, kind):
        return 0.0  # every notice moves the cursor, so no win is needed
    stream = engine.watermarks.streams[exchange, kind]
    waiting = engine.exchanges[exchange].bids - max(stream.newest, stream.position)
    usual = 2 * stream.in_flight + MOST_DUE / 2 * stream.spacing
    return max(waiting / usual, cursors.wins_due(cursors.campaign_silence(engine, campaign, exchange)) / MOST_DUE)


@_jit.inline
def _most_raise(overdue: float) -> float:
    return max(_FIRST_RAISE, math.sqrt(overdue))


@_jit.inline
def share(overdue: float) -> float:
    """The share of bids to probe with. Probes grow rarer as they grow dearer, so a long silence costs no more."""
    return PROBES * _FIRST_RAISE / _most_raise(overdue) if overdue > 1 else 0.0


@_jit.inline
def price(usual: int, furthest: int, overdue: float, multiplier: float, draw: float) -> int:
    """A bid between the `usual` one without its pacing and the `furthest` that profits; mostly near that."""
    unpaced = min(usual / multiplier, max(usual, furthest))
    most = _most_raise(max(overdue, 0.0))
    ratio = min(max(furthest / unpaced, 1 / most), most)
    return round(unpaced * math.pow(ratio, 1 - draw**3))


@_jit.inline
def has_room(engine: Engine, campaign: int, probability: float) -> bool:
    """Whether budgets can spare a bid's whole price, which is its expected cost over its win probability."""
    for account in accounts_of(campaign):
        if engine.accounts.periods[account, CURRENT].amount and engine.pacer.plans[account].slack * probability < 1:
            return False
    return True


@_jit.inline
def trickle(engine: Engine, campaign: int, exchange: int, cost: float) -> float:
    """The share of auctions in which budgets allow a probe of this cost.

    It halves with each win that probes should have had by now, until they keep to a small part of the budgets' pace.
    On a new exchange whose bids have begun to expire, it halves more slowly: the model may expect far too many wins.
    """
    affordable = 1.0
    for account in accounts_of(campaign):
        if engine.accounts.periods[account, CURRENT].amount:
            affordable = min(affordable, engine.pacer.plans[account].target / cost)
    is_new = not knows_rate(engine.watermarks.streams[exchange, WINS])
    has_waited = engine.clock.time() > engine.exchanges[exchange].quiet_since + engine.terms[0].expire_after
    half_life = SHORT_MEMORY if is_new and has_waited else 1
    return PROBES * max(affordable, math.pow(0.5, engine.exchanges[exchange].probe_wins / half_life))
