"""What it means that a bid has no notice: a loss, an outage, dearer prices, or nothing yet. Ours, with no proof."""

from crossbandit import _jit
from crossbandit.auctions.live import settlement
from crossbandit.auctions.live.engine import Engine
from crossbandit.auctions.live.pending import NO_SERIAL, WON, HeldBid
from crossbandit.auctions.live.watermarks import (
    BILLS,
    DEARER,
    LEAST_WAIT,
    OUTAGE,
    PASSED,
    UNDECIDED,
    WINS,
    is_stray,
    knows_rate,
    longest_pause,
    verdict_after,
)


@_jit.outline
def verdict_on(engine: Engine, serial: int, kind: int, is_forced: bool) -> int:
    """What it means that the bid at a cursor has no notice. Time counts only while the silence is plausible."""
    bid = engine.pending.bid(serial)
    watermarks = engine.watermarks
    stream = watermarks.streams[bid.exchange, kind]
    watermark = watermarks.watermark(bid.exchange, kind)
    is_passed = bid.position < watermark
    is_timed_out = engine.pending.has_expired(serial) and watermarks.is_timely(bid.exchange, kind)
    is_timed_out &= kind == WINS or engine.is_mediated(bid.exchange)  # elsewhere, a win with no bill is not plausible
    if not (is_passed or is_timed_out or is_forced):
        return UNDECIDED

    verdict = stream.gap_verdict
    if bid.position > stream.newest:  # no notice has ended the gap yet
        gap = engine.exchanges[bid.exchange].bids - stream.last_noticed
        predicted = engine.exchanges[bid.exchange].predicted_in_all - stream.predicted_at_gap
        verdict = PASSED if watermarks.may_be_quiet(bid.exchange, kind, gap, predicted) else UNDECIDED
    elif verdict == UNDECIDED and watermark >= stream.judge_after:
        verdict = stream.gap_verdict = _judge_gap(engine, serial, kind, watermark)
    if verdict == UNDECIDED and kind == WINS and is_timed_out and _began_slowly(engine, bid):
        return DEARER
    if verdict == UNDECIDED and is_forced:
        verdict = stream.gap_verdict = OUTAGE
    if verdict == OUTAGE:
        length = bid.position - stream.last_noticed
        stream.edge = bid.position + min(watermarks.lags[bid.exchange, kind, PASSED], length)
    if verdict == PASSED and bid.position < stream.edge:
        return OUTAGE
    return verdict if verdict == PASSED or is_passed or is_forced else UNDECIDED


@_jit.inline
def _began_slowly(engine: Engine, bid: HeldBid) -> bool:
    """Whether a new exchange's few wins were followed by a long silence, so that there are no witnesses to wait for."""
    stream = engine.watermarks.streams[bid.exchange, WINS]
    exchange = engine.exchanges[bid.exchange]
    if knows_rate(stream) or bid.position > stream.newest:
        return False
    has_waited = engine.clock.time() > exchange.won_at + longest_pause(stream)
    return has_waited and 2 * (exchange.bids - stream.newest) > stream.newest - stream.last_noticed


@_jit.inline
def _has_notice(bid: HeldBid, kind: int) -> bool:
    return bid.is_billed if kind == BILLS else bid.heard == WON


@_jit.inline
def _judge_gap(engine: Engine, serial: int, kind: int, watermark: int) -> int:
    """Look ahead from the cursor to the end of its gap and, if that is implausibly far, at the bids after it."""
    pending = engine.pending
    exchange = pending.bid(serial).exchange
    stream = engine.watermarks.streams[exchange, kind]
    predicted = stream.predicted_wins - stream.predicted_at_gap
    last = stream.last_noticed
    last_time = 0.0
    gap = strays = unbilled = bids = notices = 0
    while serial != NO_SERIAL and pending.bid(serial).position <= stream.newest:
        bid = pending.bid(serial)
        serial = pending.after(serial)
        bids += not bid.is_probe  # probes win at any prices
        if not _has_notice(bid, kind):
            predicted += settlement.wins_predicted(bid)
            unbilled += bid.heard == WON
            continue
        due = unbilled if unbilled and not knows_rate(stream) else predicted  # a new model expects too many wins
        if not gap and engine.watermarks.is_plausible(exchange, kind, bid.position - last, due):
            return PASSED
        if not gap and bid.position >= stream.suspected_at:
            stream.suspected_at = engine.exchanges[exchange].bids
        has_paused = bid.time > last_time + LEAST_WAIT
        if not gap or (has_paused and is_stray(stream, strays, bid.position - last)):
            strays += gap > 0
            gap = max(gap, bid.position - last)
            bids = notices = 0
        else:
            notices += not bid.is_probe
        last = bid.position
        last_time = bid.time

        lacks_bills = kind == BILLS and knows_rate(stream)  # dearer wins would still be billed
        verdict = OUTAGE if lacks_bills else verdict_after(gap, bids, notices)
        if verdict != UNDECIDED:
            # Bids ahead of the watermark lack some of their notices. So does a backlog that has only begun to come,
            # which looks like a rise in prices until a fresh bid has won.
            stream.judge_after = max(bid.position, stream.suspected_at if verdict == DEARER else 0)
            return verdict if stream.judge_after <= watermark else UNDECIDED
    stream.judge_after = stream.newest + 1
    return UNDECIDED
