"""What each account holds, has spent and has earned, in currency."""

import math
from typing import NamedTuple, Self

from crossbandit import _jit
from crossbandit._jit.records import Record, Table, extended, table
from crossbandit.auctions.live.holdout import BASELINE, NO_TRIAL
from crossbandit.auctions.live.pending import IN_FULL, LIKELY, UNCONFIRMED

CURRENT, PREVIOUS, OLDER = range(3)  # a budget's periods. A bid is charged to the one in which it was made
EXCHANGE_GROUPS = 8  # a campaign's silence is watched in this many groups of exchanges
_CALIBRATION_WINS = 500  # the memory of the ratio of actual to predicted cost
_PRIOR_WINS = 5  # at a ratio of 1
_MARGIN = 2.0  # standard deviations of the cost of bids that are not reserved in full
_CROWDING_POWER = 4  # so that almost no bid is turned away until reservations hold half of what is left


class Totals(Record):
    auctions: int
    bids: int
    wins: int
    expired: int
    pushed_out: int
    under_tick: int
    spend: float
    overrun: float
    predicted_wins: float
    actual_wins: int
    # Fading sums over the bids that were learned.
    recent_wins: float  # predicted
    recent_predicted: float  # cost
    recent_cost: float


class Period(Record):
    first: int  # the serial of its first bid
    amount: float  # 0 for no budget
    spend: float
    overrun: float
    pending: int  # the bids that are held in full or for their likely cost
    in_full: float  # the prices of the first kind
    likely: float  # the expected cost of the second
    expected: float  # the expected cost of both
    unconfirmed_bids: int
    unconfirmed: float
    baseline: float  # the holdout's part of what is committed


class Side(Record):
    """One side of the holdout."""

    auctions: int
    surplus: float
    squares: float  # of each auction's surplus


class Silence(Record):
    """A campaign's bids since its last win, in one group of exchanges."""

    predicted_wins: float
    others_wins: int  # on the exchange, up to the last of these bids
    exchange_wins: int  # the exchange's count then


class Entry(NamedTuple):
    """Where a bid's money is entered."""

    serial: int
    campaign: int
    side: int


@_jit.inline
def accounts_of(campaign: int) -> range:
    return range(0, campaign + 1, max(campaign, 1))


@_jit.state
class Accounts(NamedTuple):
    totals: Table[Totals]  # for each account
    periods: Table[Period]  # for each account, from CURRENT to OLDER
    sides: Table[Side]  # for each account and side
    silences: Table[Silence]  # for each account and group of exchanges

    def period(self, account: int, serial: int) -> Period:
        if serial >= self.periods[account, CURRENT].first:
            return self.periods[account, CURRENT]
        return self.periods[account, PREVIOUS if serial >= self.periods[account, PREVIOUS].first else OLDER]

    def committed(self, account: int) -> float:
        """What the current period has spent, or is expected to spend on the bids that have been made."""
        period = self.periods[account, CURRENT]
        return period.spend + period.expected + period.unconfirmed

    def committed_by(self, account: int, is_baseline: bool) -> float:
        baseline = self.periods[account, CURRENT].baseline
        return baseline if is_baseline else self.committed(account) - baseline

    def count_auction(self, campaign: int, side: int, under_tick: bool) -> None:
        for account in accounts_of(campaign):
            self.totals[account].auctions += 1
            self.totals[account].under_tick += under_tick
            self.sides[account, side].auctions += 1

    @_jit.outline
    def hold(self, entry: Entry, kind: int, price: float, expected: float, sign: int) -> None:
        """Add a bid to what is held or, with a `sign` of -1, take it away."""
        for account in accounts_of(entry.campaign):
            period = self.period(account, entry.serial)
            period.baseline += sign * expected * (entry.side == BASELINE)
            if kind == UNCONFIRMED:
                period.unconfirmed_bids += sign
                period.unconfirmed = max(period.unconfirmed + sign * expected, 0.0) * (period.unconfirmed_bids > 0)
                continue
            period.pending += sign
            period.in_full += sign * price * (kind == IN_FULL)
            period.likely += sign * expected * (kind == LIKELY)
            period.expected += sign * expected
            if not period.pending:
                period.in_full = period.likely = period.expected = 0.0  # and not what rounding has left

    def book(self, entry: Entry, wins: int, spend: float, unreserved: float) -> None:
        """Add to the spend. `unreserved` is the part that no reservation covered."""
        for account in accounts_of(entry.campaign):
            totals = self.totals[account]
            period = self.period(account, entry.serial)
            totals.wins += wins
            totals.spend += spend
            period.spend += spend
            period.baseline += spend * (entry.side == BASELINE)
            # A reservation at the likely cost covers a win only as far as the budget goes.
            beyond = period.spend - period.amount - period.overrun if period.amount else -math.inf
            period.overrun += max(unreserved, beyond)
            totals.overrun += max(unreserved, beyond)

    def earn(self, campaign: int, side: int, surplus: float, sign: int) -> None:
        for account in accounts_of(campaign):
            self.sides[account, side].surplus += sign * surplus
            self.sides[account, side].squares += sign * surplus * surplus

    def calibrate(self, campaign: int, probability: float, price: float, cost: float) -> None:
        """Compare a bid's predicted cost with its actual one. With a `probability` of 0, correct the actual cost."""
        fading = 1 - probability / _CALIBRATION_WINS
        for account in accounts_of(campaign):
            totals = self.totals[account]
            totals.recent_wins = totals.recent_wins * fading + probability
            totals.recent_predicted = totals.recent_predicted * fading + probability * price
            totals.recent_cost = max(totals.recent_cost * fading + cost, 0.0)

    def cost_ratio(self, account: int) -> float:
        """Actual over predicted cost. It allows for a poor model and for second prices."""
        totals = self.totals[account]
        if not totals.recent_predicted:
            return 1.0
        ratio = totals.recent_cost / totals.recent_predicted
        return (ratio * totals.recent_wins + _PRIOR_WINS) / (totals.recent_wins + _PRIOR_WINS)

    def usual_price(self, account: int) -> float:
        """What a recent win has been predicted to cost."""
        return self.totals[account].recent_predicted / max(self.totals[account].recent_wins, 1e-300)

    def affords(self, campaign: int, price: float, probability: float) -> bool:
        """Whether to reserve one more bid in full.

        As reservations fill what is left of a budget, they go to the bids most likely to win, since a losing bid holds
        money without spending it. Once they fill it, a bid must be as likely to win as the average pending one.
        """
        for account in accounts_of(campaign):
            period = self.periods[account, CURRENT]
            if not period.amount:
                continue
            left = period.amount - period.spend - period.unconfirmed
            likely = max(period.likely, 0.0)
            if period.in_full + likely + _MARGIN * math.sqrt(likely * price) + price > left:
                return False
            # With nothing reserved in full, rounding can leave the sum just under zero.
            if period.in_full > 0:
                crowding = (period.in_full / left) ** _CROWDING_POWER
                if probability * period.in_full < crowding * (period.expected - period.likely):
                    return False
        return True

    def renew(self, account: int, serial: int) -> None:
        """Begin a budget's next period with the bid numbered `serial`."""
        current = self.periods[account, CURRENT]
        previous = self.periods[account, PREVIOUS]
        _move(previous, self.periods[account, OLDER])
        _move(current, previous)
        previous.first = current.first
        previous.amount = current.amount
        current.first = serial

    def undo_renewal(self, account: int) -> None:
        """The last period had not ended after all, so the bids made since belong to it."""
        _move(self.periods[account, PREVIOUS], self.periods[account, CURRENT])
        self.periods[account, CURRENT].first = self.periods[account, PREVIOUS].first

    def begin_budget(self, account: int, amount: float, first_waiting: int) -> None:
        """Count spend from now. Bids in flight are charged to the new budget, and those that have expired are not."""
        current = self.periods[account, CURRENT]
        previous = self.periods[account, PREVIOUS]
        previous.unconfirmed_bids += current.unconfirmed_bids
        previous.unconfirmed += current.unconfirmed
        current.first = max(current.first, first_waiting)
        current.amount = amount
        current.unconfirmed_bids = 0
        current.unconfirmed = current.spend = current.overrun = current.baseline = 0.0

    def restart_comparison(self) -> None:
        for name in ("auctions", "surplus", "squares"):
            column = self.sides[name]
            column[:, NO_TRIAL] = column.sum(axis=1)
            column[:, NO_TRIAL + 1 :] = 0

    def with_rows(self, rows: int) -> Self:
        return type(self)(*(extended(part, rows) for part in self))  # type: ignore[arg-type]


@_jit.outline
def _move(source: Period, target: Period) -> None:
    target.spend += source.spend
    target.overrun += source.overrun
    target.pending += source.pending
    target.in_full += source.in_full
    target.likely += source.likely
    target.expected += source.expected
    target.unconfirmed_bids += source.unconfirmed_bids
    target.unconfirmed += source.unconfirmed
    target.baseline += source.baseline
    source.pending = source.unconfirmed_bids = 0
    source.spend = source.overrun = source.in_full = source.likely = source.expected = 0.0
    source.unconfirmed = source.baseline = 0.0


def accounts() -> Accounts:
    return Accounts(table(Totals), table(Period, (1, 3)), table(Side, (1, 3)), table(Silence, (1, EXCHANGE_GROUPS)))
