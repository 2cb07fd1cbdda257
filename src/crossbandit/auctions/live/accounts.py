"""What has been reserved, spent and earned, in currency.

Account 0 covers every bid. Each campaign has an account of its own, so its bids are booked in two.
"""

import math
from typing import Any, NamedTuple, Self

from crossbandit import _jit
from crossbandit.auctions.live.holdout import BASELINE, NO_TRIAL
from crossbandit.auctions.live.pending import IN_FULL, LIKELY, RELEASED
from crossbandit.auctions.live.records import Records, extended, records

CURRENT, EARLIER = range(2)  # a budget's periods. A bid is charged to the one in which it was made
_CALIBRATION_WINS = 500  # the memory of the ratio of actual to predicted cost
_PRIOR_WINS = 5  # at a ratio of 1
_MARGIN = 2.0  # standard deviations of the cost of bids that are not reserved in full
_CROWDING_POWER = 4  # so that almost no bid is turned away until reservations hold half of what is left


@_jit.inline
def accounts_of(campaign: int) -> range:
    return range(0, campaign + 1, max(campaign, 1))


@_jit.state
class Accounts(NamedTuple):
    totals: Records  # a row for each account: see `accounts`
    periods: Records  # for each account, CURRENT and EARLIER
    sides: Records  # for each account and side of the holdout

    def period(self, account: int, serial: int) -> Any:
        return self.periods[account, EARLIER if serial < self.totals[account].first_of_period else CURRENT]

    def count_auction(self, campaign: int, side: int, under_tick: bool) -> None:
        for account in accounts_of(campaign):
            self.totals[account].auctions += 1
            self.totals[account].under_tick += under_tick
            self.sides[account, side].auctions += 1

    def reserve(self, serial: int, bid: Any, price: float, reservation: int, expected: float) -> None:
        """Change what is held for a bid, whose `price` is in currency."""
        before, was = float(bid.expected), bid.reservation
        bid.reservation, bid.expected = reservation, expected
        expected = float(bid.expected)  # as it was rounded, so that the sums come back to zero
        for account in accounts_of(bid.campaign):
            totals, period = self.totals[account], self.period(account, serial)
            change = int(reservation != RELEASED) - int(was != RELEASED)
            totals.pending += change
            period.pending += change
            period.reserved += price * (int(reservation == IN_FULL) - int(was == IN_FULL))
            period.likely += expected * (reservation == LIKELY) - before * (was == LIKELY)
            period.expected += expected - before
            period.baseline_expected += (expected - before) * (bid.side == BASELINE)
            if not period.pending:
                period.reserved = period.likely = period.expected = period.baseline_expected = 0.0

    def book(self, serial: int, campaign: int, side: int, wins: int, spend: float, unreserved: float) -> None:
        """Add to the spend. `unreserved` is the part that no reservation covered."""
        for account in accounts_of(campaign):
            totals, period = self.totals[account], self.period(account, serial)
            totals.wins += wins
            totals.spend += spend
            period.spend += spend
            period.baseline_spend += spend * (side == BASELINE)
            # A reservation at the likely cost covers a win only as far as the budget goes.
            beyond = period.spend - period.amount - period.overrun if period.amount else -math.inf
            period.overrun += max(unreserved, beyond)
            totals.overrun += max(unreserved, beyond)

    def earn(self, campaign: int, side: int, before: float, surplus: float) -> None:
        """Replace the surplus of one auction."""
        for account in accounts_of(campaign):
            self.sides[account, side].surplus += surplus - before
            self.sides[account, side].squares += surplus * surplus - before * before

    def count_prediction(self, campaign: int, predicted: float, actual: float) -> None:
        for account in accounts_of(campaign):
            self.totals[account].predicted_wins += predicted
            self.totals[account].actual_wins += actual

    def calibrate(self, campaign: int, probability: float, price: float, cost: float) -> None:
        """Compare a bid's predicted cost with its actual one. With a `probability` of 0, correct the actual cost."""
        for account in accounts_of(campaign):
            totals, fading = self.totals[account], 1 - probability / _CALIBRATION_WINS
            totals.recent_wins = totals.recent_wins * fading + probability
            totals.recent_predicted = totals.recent_predicted * fading + probability * price
            totals.recent_cost = max(totals.recent_cost * fading + cost, 0.0)

    def cost_ratio(self, account: int) -> float:
        """Actual over predicted cost. It allows for a poor model, for second prices and for multipliers."""
        totals = self.totals[account]
        if not totals.recent_predicted:
            return 1.0
        ratio = totals.recent_cost / totals.recent_predicted
        return float((ratio * totals.recent_wins + _PRIOR_WINS) / (totals.recent_wins + _PRIOR_WINS))

    def usual_price(self, account: int) -> float:
        """What a recent win has been predicted to cost."""
        return float(self.totals[account].recent_predicted / max(self.totals[account].recent_wins, 1e-300))

    def affords(self, campaign: int, price: float, probability: float) -> bool:
        """Whether to reserve one more bid in full.

        As reservations fill what is left of a budget, they go to the bids most likely to win, since a losing bid holds
        money without spending it. Once they fill it, a bid must be as likely to win as the average pending one.
        """
        for account in accounts_of(campaign):
            period = self.periods[account, CURRENT]
            if period.amount:
                ratio = self.cost_ratio(account)
                likely = max(ratio * period.likely, 0.0)
                held = period.reserved + likely + _MARGIN * math.sqrt(likely * price)
                if period.spend + max(held, ratio * period.expected) + price > period.amount:
                    return False
                crowding = (period.reserved / (period.amount - period.spend)) ** _CROWDING_POWER
                # With nothing reserved in full, rounding can leave the sum just under zero.
                if period.reserved > 0 and probability * period.reserved < crowding * (period.expected - period.likely):
                    return False
        return True

    def renew(self, account: int, serial: int) -> None:
        """Begin a budget's next period with the bid numbered `serial`."""
        current, earlier = self.periods[account, CURRENT], self.periods[account, EARLIER]
        self.totals[account].first_of_period = serial
        earlier.amount, earlier.spend, earlier.overrun = current.amount, current.spend, current.overrun
        earlier.pending += current.pending
        earlier.reserved += current.reserved
        earlier.likely += current.likely
        current.pending = 0
        current.spend = current.overrun = current.baseline_spend = 0.0
        current.reserved = current.likely = current.expected = current.baseline_expected = 0.0

    def restart_comparison(self) -> None:
        for name in ("auctions", "surplus", "squares"):
            column = self.sides[name]
            column[:, NO_TRIAL], column[:, NO_TRIAL + 1 :] = column.sum(axis=1), 0

    def with_rows(self, rows: int) -> Self:
        return type(self)(*(extended(table, rows) for table in self))


def accounts() -> Accounts:
    totals = records(
        1,
        whole="auctions bids wins pending expired pushed_out under_tick first_of_period",
        real="spend overrun predicted_wins actual_wins recent_wins recent_predicted recent_cost",
    )
    # `amount` is 0 for no budget. `reserved` sums the prices of bids held in full, `likely` the predicted cost of the
    # other pending bids, and `expected` the predicted cost of both.
    periods = records(
        (1, 2), whole="pending", real="amount spend overrun reserved likely expected baseline_spend baseline_expected"
    )
    return Accounts(totals, periods, records((1, 3), whole="auctions", real="surplus squares"))
