"""Each exchange's totals, and whether its notices are coming. Exchange 0 is that of bids which name none."""

from crossbandit import _jit
from crossbandit._jit.records import Record
from crossbandit.auctions.live.watermarks import LONG_MEMORY, faded

_BILLING_SHARE = 0.1  # with fewer of its wins billed, or fewer than ten, an exchange's bills only correct prices


class Exchange(Record):
    bids: int
    wins: int
    spend: float
    unconfirmed: float
    predicted_wins: float
    actual_wins: int
    predicted_in_all: float  # the wins predicted for all of its bids, learned or not
    last_serial: int  # of its latest bid, or -1

    reports_losses: bool  # whether it ever has
    recent_wins: float  # fading counts of notices, over the memory that they fade with
    recent_bills: float
    amended_share: float  # of its notices, those that changed what there was to learn of a bid
    skip_until: int  # reported losses before this position lie in an outage, which hides the wins between them
    paused_at: float  # the start of the present stretch of `longest_pause` seconds
    bids_at_pause: int

    # The circuit breaker.
    quiet_bids: int  # since its last notice
    quiet_wins: float  # predicted for them
    quiet_since: float  # the time of the first of them
    unbilled_wins: int  # since its last bill
    unbilled_since: float
    won_at: float  # when its last win notice came
    probe_wins: float  # predicted for the probes since its last win
    in_outage: bool
    outages: int


@_jit.inline
def count_win(exchange: Exchange, now: float) -> None:
    exchange.recent_wins = faded(exchange.recent_wins, True, LONG_MEMORY)
    exchange.recent_bills = faded(exchange.recent_bills, False, LONG_MEMORY)
    exchange.probe_wins = 0.0
    exchange.won_at = now
    if not exchange.unbilled_wins:
        exchange.unbilled_since = now
    exchange.unbilled_wins += 1


@_jit.inline
def count_bill(exchange: Exchange) -> None:
    exchange.recent_bills += 1 / LONG_MEMORY
    exchange.unbilled_wins = 0


@_jit.inline
def sends_bills(exchange: Exchange) -> bool:
    return exchange.recent_bills >= _BILLING_SHARE * max(exchange.recent_wins, _BILLING_SHARE)
