"""What happens to bids as they grow old: reviews, expiry, and being pushed out of the ring.

Each call does a bounded amount of this, so no single bid pays for a million others.
"""

from crossbandit import _jit
from crossbandit.auctions.live.accounts import accounts_of
from crossbandit.auctions.live.outcomes import DOUBLINGS, OutcomeRules
from crossbandit.auctions.live.pending import EXPIRED, LAPSED, NOTHING, RELEASED, WAITING

_SWEEP = 1024  # the most bids that one pass visits, beyond twice the call's own rows: about a millisecond's work


@_jit.outline
def review(rules: OutcomeRules, rows: int) -> None:
    """Reconcile the unsettled bids whose age has just doubled. `rows` is the size of the call being served."""
    pending, counters = rules.pending, rules.pending.counters[0]
    if not counters.unsettled:
        rules.reviewed[DOUBLINGS] = counters.issued  # the extra entry stands for all the others
        return
    first, end = max(counters.first_waiting, rules.reviewed[DOUBLINGS]), counters.issued
    for doubling in range(DOUBLINGS):
        serial = max(rules.reviewed[doubling], first)
        end = min(end, serial + _SWEEP + 2 * rows)
        while serial < end:
            if 0 < pending.unsettled[pending.slot(serial)] <= doubling + 1:
                if (counters.calls - pending.bid(serial).call) >> doubling == 0:
                    break
                rules.reconcile(serial)
            serial += 1
        rules.reviewed[doubling] = end = serial
        if serial == first:
            break


@_jit.inline
def is_past_expiry(rules: OutcomeRules, serial: int) -> bool:
    return bool(rules.pending.bid(serial).time + rules.terms[0].expire_after <= rules.clock.time())


@_jit.outline
def expire(rules: OutcomeRules, rows: int) -> None:
    counters = rules.pending.counters[0]
    end = min(counters.issued, counters.first_waiting + _SWEEP + 2 * rows)
    while counters.first_waiting < end and is_past_expiry(rules, counters.first_waiting):
        lapse(rules, counters.first_waiting)
        counters.first_waiting += 1


@_jit.inline
def lapse(rules: OutcomeRules, serial: int) -> None:
    bid = rules.pending.bid(serial)
    if bid.stage == WAITING:
        bid.stage = LAPSED
        if rules.pending.unsettled[rules.pending.slot(serial)]:
            rules.reconcile(serial)
        if bid.heard == NOTHING and not bid.billed:
            bid.stage = EXPIRED
            for account in accounts_of(bid.campaign):
                rules.accounts.totals[account].expired += 1


@_jit.inline
def push_out(rules: OutcomeRules) -> None:
    """Forget the oldest bid. That alone never makes it a loss."""
    counters = rules.pending.counters[0]
    serial, bid = counters.first_held, rules.pending.bid(counters.first_held)
    if rules.pending.unsettled[rules.pending.slot(serial)]:
        rules.reconcile(serial)
        if bid.reservation != RELEASED:
            for account in accounts_of(bid.campaign):
                rules.accounts.totals[account].expired += bid.learned != NOTHING
                rules.accounts.totals[account].pushed_out += bid.learned == NOTHING
        rules.reserve(serial, bid, RELEASED, 0.0)
        rules.pending.mark_unsettled(serial, False)
    counters.first_held += 1
    counters.first_waiting = max(counters.first_waiting, counters.first_held)
