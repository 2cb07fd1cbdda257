"""A bid's money. It counts against its budget until there is evidence that it will not be charged.

Evidence is a notice, or a watermark passing the bid outside an outage. `settle` works out what should be booked and
held from the bid's record alone, so the order in which that was filled in does not matter.
"""

import math

from crossbandit import _jit
from crossbandit.auctions.live.campaigns.accounts import Entry
from crossbandit.auctions.live.engine import Engine
from crossbandit.auctions.live.holdout import NO_TRIAL
from crossbandit.auctions.live.pending import IN_FULL, LIKELY, LOST, NOTHING, RELEASED, UNCONFIRMED, WON, HeldBid
from crossbandit.auctions.live.watermarks import BILLS, OUTAGE, PASSED, UNDECIDED, WINS

_LEAST_PROBABILITY = 0.01  # no prediction is trusted to be nearer to 0 or 1


@_jit.inline
def bounded(probability: float) -> float:
    """A win probability to budget with. For a policy that gives none, the accounts' cost ratio corrects the guess."""
    return 0.5 if math.isnan(probability) else min(max(probability, _LEAST_PROBABILITY), 1 - _LEAST_PROBABILITY)


@_jit.inline
def wins_predicted(bid: HeldBid) -> float:
    """A bid's win probability, or 1 if its policy has no model."""
    return 1.0 if math.isnan(bid.probability) else float(bid.probability)


@_jit.inline
def awaits_bill(bid: HeldBid) -> bool:
    return bid.heard == WON and not bid.is_billed and not bid.is_withdrawn


@_jit.inline
def price_paid(engine: Engine, bid: HeldBid) -> float:
    """What one impression costs if the bid is charged, in the unit of bids."""
    return float(engine.tick.money(bid.price)) if math.isnan(bid.reported_price) else bid.reported_price


@_jit.inline
def cost_of_win(engine: Engine, bid: HeldBid) -> float:
    """In currency."""
    return price_paid(engine, bid) * bid.impressions / engine.price_per


@_jit.outline
def settle(engine: Engine, serial: int) -> None:
    bid = engine.pending.bid(serial)
    has_expired = engine.pending.has_expired(serial)
    # A win whose bill is neither here nor ruled out is only held at first, but once it has expired it is spend.
    win_stands = awaits_bill(bid) and bid.bill_evidence != PASSED
    is_charged = bid.is_billed or (win_stands and (has_expired or not engine.needs_bills(bid.exchange)))
    if is_charged != bid.is_booked:
        if is_charged:  # a few wins are expected behind a watermark, so those overrun only if they pass the budget
            is_expected = not has_expired and PASSED in (bid.win_evidence, bid.bill_evidence)
            bid.overran = bid.hold == RELEASED and not is_expected
        book(engine, serial, 1 if is_charged else -1)

    is_in_doubt = not is_charged and (bid.heard == NOTHING or awaits_bill(bid))
    kind, probability = _hold_for(engine, bid, has_expired) if is_in_doubt else (RELEASED, 0.0)
    hold(engine, serial, kind, probability)


@_jit.inline
def _hold_for(engine: Engine, bid: HeldBid, has_expired: bool) -> tuple[int, float]:
    """How to hold a bid that may yet be charged, and the probability that it will be."""
    if bid.heard == WON:
        evidence = bid.bill_evidence
        probability = bounded(1 - engine.watermarks.streams[bid.exchange, BILLS].missing_share)
        silence_is_usual = engine.watermarks.is_silent(bid.exchange, BILLS)
    else:
        evidence = bid.win_evidence
        probability = bounded(bounded(bid.probability) * engine.accounts.cost_ratio(bid.campaign))
        silence_is_usual = engine.watermarks.is_silent(bid.exchange, WINS)
    silence_is_loss = engine.terms[0].silence_is_loss

    if evidence == PASSED and (has_expired or (silence_is_usual and silence_is_loss)):
        return RELEASED, 0.0
    kind = LIKELY
    # In an outage, only an ordinary bid on an exchange that never reports losses is as likely to lose as ever.
    is_blind = bid.is_blind and bid.heard == NOTHING and evidence != PASSED
    if is_blind or (evidence == OUTAGE and (bid.heard == WON or not silence_is_usual)):
        kind = IN_FULL
        probability = 1.0
    elif evidence == UNDECIDED or not silence_is_loss:
        kind = IN_FULL
    elif evidence < PASSED:
        unreported_win = probability * 0.5 ** (evidence - 1)
        probability = unreported_win / (unreported_win + 1 - probability)  # Bayes' rule
    if has_expired:
        return UNCONFIRMED, 1.0 if kind == IN_FULL else probability
    return kind, probability


@_jit.inline
def hold(engine: Engine, serial: int, kind: int, probability: float) -> None:
    """Replace what is held for a bid."""
    bid = engine.pending.bid(serial)
    if bid.hold != RELEASED:
        _enter_hold(engine, serial, bid, -1)
    bid.hold = kind
    bid.expected = probability * engine.cost(bid.price, bid.multiplier)
    if bid.hold != RELEASED:
        _enter_hold(engine, serial, bid, 1)


@_jit.inline
def _enter_hold(engine: Engine, serial: int, bid: HeldBid, sign: int) -> None:
    expected = float(bid.expected)  # as it was rounded, so that the sums come back to zero
    entry = Entry(serial, int(bid.campaign), int(bid.side))
    engine.accounts.hold(entry, bid.hold, engine.cost(bid.price, bid.multiplier), expected, sign)
    if bid.hold == UNCONFIRMED:
        engine.exchanges[bid.exchange].unconfirmed += sign * expected


@_jit.outline
def book(engine: Engine, serial: int, sign: int) -> None:
    """Enter a win in the accounts or, with a `sign` of -1, take it out again."""
    bid = engine.pending.bid(serial)
    bid.is_booked = sign > 0
    paid = price_paid(engine, bid)
    spend = cost_of_win(engine, bid)
    unreserved = spend if bid.overran else max(spend - engine.cost(bid.price, bid.multiplier), 0.0)
    engine.accounts.book(Entry(serial, int(bid.campaign), int(bid.side)), sign, sign * spend, sign * unreserved)

    surplus = engine.auction.surplus(engine.tick.money(bid.value), paid) * bid.impressions / engine.price_per
    side = bid.side if serial >= engine.terms[0].first_compared else NO_TRIAL
    engine.accounts.earn(bid.campaign, side, surplus, sign)
    engine.exchanges[bid.exchange].wins += sign
    engine.exchanges[bid.exchange].spend += sign * spend
    if bid.learned == LOST:  # the model will never know of this win, but pacing must
        engine.accounts.calibrate(bid.campaign, 0.0, 0.0, sign * spend)
