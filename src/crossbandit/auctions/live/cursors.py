"""Each bid is learned once, in the order of bidding, behind a watermark that only notices move.

Each exchange has a cursor for its wins and another for its bills. A cursor goes over a bid that has its notice, and
over one that the watermark has passed, which it gives that evidence. The cursor of wins learns as it goes. Nothing is
taken back: a notice that comes behind it is booked, and not learned.
"""

import math

from crossbandit import _jit
from crossbandit.auctions.features.keys import Request
from crossbandit.auctions.formats import FIXED_PRICE
from crossbandit.auctions.live import settlement
from crossbandit.auctions.live.campaigns.accounts import EXCHANGE_GROUPS, Silence, accounts_of
from crossbandit.auctions.live.engine import Engine
from crossbandit.auctions.live.model import Outcome
from crossbandit.auctions.live.pending import LOST, NO_SERIAL, NOTHING, VOID, WON, HeldBid
from crossbandit.auctions.live.verdicts import verdict_on
from crossbandit.auctions.live.watermarks import (
    BILLS,
    DEARER,
    LATE_SHARE,
    LEVELS,
    MOST_DUE,
    OUTAGE,
    PASSED,
    UNDECIDED,
    WINS,
    WITNESSES,
    knows_rate,
    longest_pause,
)

MOST_STEPS = 1024  # that one notice or one call pays for: about two milliseconds of learning


@_jit.outline
def advance(engine: Engine, exchange: int, steps: int, forgotten: int) -> None:
    """Move an exchange's cursors by up to `steps`. They must go over the bid with the serial `forgotten`, or -1."""
    for kind in range(BILLS, WINS - 1, -1):  # what is learned of a win may depend on its bill
        stream = engine.watermarks.streams[exchange, kind]
        is_in_use = kind == WINS or engine.needs_bills(exchange)
        for _ in range(steps):
            serial = stream.cursor
            is_forced = serial == forgotten
            if serial == NO_SERIAL or not (is_in_use or is_forced):
                break
            if kind == WINS and not _go_over_outcome(engine, serial, is_forced):
                break
            if kind == BILLS and is_in_use and not _go_over_bill(engine, serial, is_forced):
                break
            stream.cursor = engine.pending.after(serial)
            stream.position += 1
            stream.predicted_wins += settlement.wins_predicted(engine.pending.bid(serial))
        if is_in_use and stream.position < stream.bids and engine.is_silence_usual(exchange, kind):
            _raise_levels(engine, exchange, kind, steps)


@_jit.inline
def _go_over_bill(engine: Engine, serial: int, is_forced: bool) -> bool:
    """Returns whether the cursor may move on."""
    bid = engine.pending.bid(serial)
    if bid.is_billed:
        engine.watermarks.end_gap(bid.exchange, BILLS, bid.position)
    elif bid.heard == NOTHING or settlement.awaits_bill(bid):
        verdict = verdict_on(engine, serial, BILLS, is_forced)
        if verdict == UNDECIDED:
            return False
        bid.bill_evidence = OUTAGE if verdict == OUTAGE else PASSED
        settlement.settle(engine, serial)
    if bid.heard == WON and bid.bill_evidence != OUTAGE:
        engine.watermarks.count_missing(bid.exchange, BILLS, not bid.is_billed)
    return True


@_jit.inline
def _go_over_outcome(engine: Engine, serial: int, is_forced: bool) -> bool:
    """Returns whether the cursor may move on."""
    bid = engine.pending.bid(serial)
    exchange = engine.exchanges[bid.exchange]
    if bid.heard == NOTHING:
        verdict = verdict_on(engine, serial, WINS, is_forced)
        if verdict == UNDECIDED:
            return False
        result = _take_silence(engine, serial, verdict)
    elif _may_change(engine, bid) and not (is_forced or engine.pending.has_expired(serial)):
        return False
    elif bid.heard == WON:
        engine.watermarks.end_gap(bid.exchange, WINS, bid.position)
        exchange.skip_until = 0
        _end_campaign_silence(engine, bid)
        is_never_billed = not bid.is_billed and bid.bill_evidence == PASSED and engine.is_mediated(bid.exchange)
        result = LOST if is_never_billed or (bid.is_withdrawn and not bid.is_billed) else WON
    else:
        engine.watermarks.count_missing(bid.exchange, WINS, False)
        result = NOTHING if bid.heard == VOID or bid.position < exchange.skip_until else LOST
    engine.watermarks.count_outcome(bid.exchange, bid.heard)
    is_at_edge = bid.position < engine.watermarks.streams[bid.exchange, WINS].edge
    if result != NOTHING and not is_at_edge and bid.learned == NOTHING and bid.auction != FIXED_PRICE:
        _learn(engine, serial, result)
    return True


@_jit.inline
def _may_change(engine: Engine, bid: HeldBid) -> bool:
    """Whether this exchange often has more to say of a bid that it has reported, and may not have said it yet."""
    if settlement.awaits_bill(bid) and bid.bill_evidence < PASSED and engine.is_mediated(bid.exchange):
        return True
    amends = engine.exchanges[bid.exchange].amended_share > LATE_SHARE
    return amends and bid.position >= engine.watermarks.watermark(bid.exchange, WINS)


@_jit.inline
def _take_silence(engine: Engine, serial: int, verdict: int) -> int:
    """Give a bid with no notice its evidence. Returns what to learn from it."""
    bid = engine.pending.bid(serial)
    stream = engine.watermarks.streams[bid.exchange, WINS]
    is_short = stream.shortfall > WITNESSES
    is_unusual = engine.exchanges[bid.exchange].reports_losses and engine.watermarks.lacks_losses(bid.exchange)
    if verdict != OUTAGE and not (is_unusual and is_short):
        engine.watermarks.count_missing(bid.exchange, WINS, True)
    if is_unusual and (is_short or bid.position > stream.newest):  # no wins show that only loss notices have stopped
        verdict = stream.gap_verdict = OUTAGE
    is_loss = verdict != OUTAGE
    if is_loss:
        is_loss = not _extend_campaign_silence(engine, bid)
    else:
        engine.exchanges[bid.exchange].skip_until = bid.position + int(MOST_DUE * stream.spacing)
    # A rise in prices is the likelier cause of a blind bid's silence, but that is too little to free its money.
    is_in_doubt = verdict == DEARER and bid.is_blind and knows_rate(stream)
    bid.win_evidence = PASSED if is_loss and not is_in_doubt else OUTAGE
    settlement.settle(engine, serial)
    was_awaited = bid.position < stream.newest or bid.timed_out  # being forgotten does not by itself make a loss
    return LOST if is_loss and was_awaited and engine.terms[0].silence_is_loss else NOTHING


@_jit.inline
def count_pause(engine: Engine, number: int) -> None:
    """Where wins are rare, a plausible pause says as much of the bids before it as a later notice would."""
    exchange = engine.exchanges[number]
    stream = engine.watermarks.streams[number, WINS]
    if engine.clock.time() <= exchange.paused_at + longest_pause(stream):
        return
    is_plausible = engine.watermarks.may_be_quiet(number, WINS, exchange.quiet_bids, exchange.quiet_wins)
    if is_plausible and stream.received and exchange.bids_at_pause > stream.bids:
        stream.bids = exchange.bids_at_pause
        advance(engine, number, MOST_STEPS, -1)
    exchange.paused_at = engine.clock.time()
    exchange.bids_at_pause = exchange.bids


@_jit.outline
def _raise_levels(engine: Engine, exchange: int, kind: int, steps: int) -> None:
    """Give the bids ahead of the cursor the evidence that they have so far."""
    watermarks = engine.watermarks
    stream = watermarks.streams[exchange, kind]
    cursor = stream.cursor
    # If the cursor lags by more than lateness explains, an outage may lie ahead, for which later notices say nothing.
    usual_lag = watermarks.lags[exchange, kind, PASSED] + 2 * stream.in_flight
    furthest = stream.position + usual_lag + int(MOST_DUE * stream.spacing)
    for level in range(LEVELS if watermarks.knows_lateness(exchange, kind) else 1, 0, -1):
        reach = min(watermarks.reach(exchange, kind, level), furthest)
        for _ in range(steps):
            last = watermarks.reached[exchange, kind, level]
            serial = cursor if last < cursor else engine.pending.after(last)
            if serial == NO_SERIAL or engine.pending.bid(serial).position >= reach:
                break
            watermarks.reached[exchange, kind, level] = serial
            bid = engine.pending.bid(serial)
            if kind == WINS and bid.heard == NOTHING and bid.win_evidence < level:
                bid.win_evidence = level
                settlement.settle(engine, serial)
            elif kind == BILLS and settlement.awaits_bill(bid) and bid.bill_evidence < level:
                bid.bill_evidence = level
                settlement.settle(engine, serial)


@_jit.inline
def campaign_silence(engine: Engine, campaign: int, exchange: int) -> Silence:
    return engine.accounts.silences[campaign, exchange % EXCHANGE_GROUPS]


@_jit.inline
def wins_due(silence: Silence) -> float:
    """The wins that a campaign has missed. Those of other campaigns show that the exchange itself is sound."""
    return min(silence.predicted_wins, float(silence.others_wins))


@_jit.inline
def _end_campaign_silence(engine: Engine, bid: HeldBid) -> None:
    silence = campaign_silence(engine, bid.campaign, bid.exchange)
    silence.predicted_wins = 0.0
    silence.others_wins = 0


@_jit.inline
def _extend_campaign_silence(engine: Engine, bid: HeldBid) -> bool:
    """Count a silent bid. Returns whether its campaign alone has stopped winning, which says nothing of prices."""
    silence = campaign_silence(engine, bid.campaign, bid.exchange)
    if math.isnan(bid.probability):
        return False
    exchange_wins = engine.watermarks.streams[bid.exchange, WINS].gaps
    if silence.predicted_wins:
        silence.others_wins += max(exchange_wins - silence.exchange_wins, 0)
    silence.exchange_wins = exchange_wins
    silence.predicted_wins += bid.probability
    return wins_due(silence) > MOST_DUE


@_jit.inline
def _learn(engine: Engine, serial: int, result: int) -> None:
    bid = engine.pending.bid(serial)
    bid.learned = result
    won = result == WON
    # Where many wins fail later, the exchange's own minimum is not the price to beat.
    has_minimum = result == bid.heard and not engine.is_mediated(bid.exchange)
    outcome = Outcome(bid.price, won, bid.minimum if has_minimum else math.nan, False)
    keys = engine.learned_keys[: engine.pending.load_keys(bid, engine.learned_keys)]
    note = engine.pending.notes[engine.pending.slot(serial)]
    engine.model.learn(Request(bid.value, bid.limit, keys), bid.exchange, outcome, note)

    cost = won * settlement.cost_of_win(engine, bid)
    price = engine.cost(bid.price, bid.multiplier)
    engine.accounts.calibrate(bid.campaign, settlement.bounded(bid.probability), price, cost)
    if not math.isnan(bid.probability):
        engine.exchanges[bid.exchange].predicted_wins += bid.probability
        engine.exchanges[bid.exchange].actual_wins += won
        for account in accounts_of(bid.campaign):
            engine.accounts.totals[account].predicted_wins += bid.probability
            engine.accounts.totals[account].actual_wins += won
