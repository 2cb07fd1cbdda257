"""The rules for a bid's outcome. They are written only here.

`reconcile` works out what should be booked, reserved and learned for a bid, from what has been heard of it, its age and
its exchange's habits. It runs at each notice, each time that a bid still in doubt doubles its age, and at expiry.
"""

import math
from typing import Any, NamedTuple

from crossbandit import _jit
from crossbandit.auctions.arrays import Whole
from crossbandit.auctions.features.keys import Keys, Request
from crossbandit.auctions.formats import SECOND_PRICE, Format
from crossbandit.auctions.live.accounts import Accounts, accounts_of
from crossbandit.auctions.live.clock import Clock
from crossbandit.auctions.live.exchanges import BILLS, LATE_SHARE, WINS, Exchanges
from crossbandit.auctions.live.holdout import NO_TRIAL
from crossbandit.auctions.live.model import Model, Outcome
from crossbandit.auctions.live.pending import (
    EXPIRED,
    IN_FULL,
    LAPSED,
    LIKELY,
    LOST,
    NOTHING,
    RELEASED,
    VOID,
    WAITING,
    WON,
    PendingBids,
)
from crossbandit.auctions.live.records import Records
from crossbandit.auctions.ticks import Tick

STATUSES = ("applied", "duplicate", "corrected", "expired")
APPLIED, DUPLICATE, CORRECTED, TOO_LATE = range(4)
DOUBLINGS = 32  # of a bid's age, at each of which it is reviewed

_LOST_CAUSE = 0.002  # even where losses are reported, a bid is given up once only this share of wins come later
_SWEEP = 1024  # the most bids that one call expires, beyond its own number: about a millisecond's work
_FIRST_BILL_REACH = 64  # wins this many bids before the first one billed could have been billed too
_LEAST_PROBABILITY = 0.01  # no prediction is trusted to be nearer to 0 or 1


@_jit.inline
def trusted(probability: float) -> float:
    """A win probability to budget with. For a policy that gives none, the accounts' cost ratio corrects the guess."""
    return 0.5 if math.isnan(probability) else min(max(probability, _LEAST_PROBABILITY), 1 - _LEAST_PROBABILITY)


@_jit.inline
def _rank(result: int) -> int:
    """A notice overrides only one of a lower rank."""
    return 3 if result == WON else 2 if result == LOST else 1 if result == VOID else 0


@_jit.state
class OutcomeRules(NamedTuple):
    tick: Tick
    price_per: float
    terms: Records  # one record: the settings that can change
    clock: Clock
    pending: PendingBids
    accounts: Accounts
    exchanges: Exchanges
    model: Model
    reviewed: Whole  # for each doubling of age, the first bid not yet reviewed at it
    keys: Keys  # of the bid being learned

    def cost(self, ticks: float) -> float:
        return float(self.tick.money(ticks) / self.price_per)

    def needs_bills(self, exchange: int) -> bool:
        return bool(self.terms[0].bills_decide and self.exchanges.bills(exchange))

    def is_unconfirmed(self, serial: int, bid: Any) -> bool:
        """Whether a bid has won its auction, on an exchange where only a bill makes that final."""
        unbilled = bid.heard == WON and not bid.billed
        return unbilled and self.exchanges.may_bill(bid.exchange, serial) and self.needs_bills(bid.exchange)

    def hear(self, serial: int, result: int, minimum: float) -> int:
        """Take a notice of a win, a loss or neither. `minimum` is in ticks. Call `reconcile` afterwards."""
        bid = self.pending.bid(serial)
        overturns = result == LOST and self.is_unconfirmed(serial, bid)
        adds_minimum = result == bid.heard != VOID and math.isnan(bid.minimum) and not math.isnan(minimum)
        if (_rank(result) <= _rank(bid.heard) or (bid.billed and result != WON)) and not (overturns or adds_minimum):
            return TOO_LATE if bid.stage == EXPIRED else DUPLICATE
        if result == WON and bid.heard != WON and not bid.billed:
            self.note_notice(serial, bid, WINS)
        if result == LOST and not bid.loss_counted:
            bid.loss_counted, bid.unreported = True, overturns
            self.exchanges.count_loss(bid.exchange, not overturns)
        status = TOO_LATE if bid.stage == EXPIRED else APPLIED if bid.heard == NOTHING else CORRECTED
        if not (bid.billed and math.isnan(minimum)):
            bid.minimum = math.nan if result == VOID else minimum
        bid.heard = result
        return status

    def hear_bill(self, serial: int, charge: float, multiplier: float) -> int:
        """Book what a bid really cost. `charge` is NaN if the bill has no price. Call `reconcile` afterwards."""
        bid = self.pending.bid(serial)
        status = APPLIED
        if bid.billed:
            if math.isnan(charge) or (bid.charge == charge and bid.multiplier == multiplier):
                return DUPLICATE
            status = CORRECTED
        else:
            if bid.heard != WON:
                bid.minimum = math.nan
                self.note_notice(serial, bid, WINS)
            if not self.exchanges.notices[bid.exchange, BILLS].received:
                self.begin_billing(serial, bid.exchange)
            self.note_notice(serial, bid, BILLS)
        bid.billed = True
        if bid.auction == SECOND_PRICE and math.isnan(bid.minimum) and self.tick.ticks(charge) <= bid.price:
            bid.minimum = self.tick.ticks(charge)
        self.book(serial, bid, self.price_paid(bid) if math.isnan(charge) else charge, multiplier)
        return status

    def note_notice(self, serial: int, bid: Any, kind: int) -> None:
        call = self.pending.counters[0].calls
        self.exchanges.note_notice(bid.exchange, kind, call, call - bid.call, self.clock.time() - bid.time)
        self.pending.note_win(serial)

    def begin_billing(self, serial: int, exchange: int) -> None:
        """At an exchange's first bill, recent wins come back into doubt."""
        counters = self.pending.counters[0]
        first = max(2 * serial - counters.issued - _FIRST_BILL_REACH, counters.first_waiting)
        self.exchanges.habits[exchange].first_billable = min(first, serial)
        for earlier in range(first, counters.issued):
            if self.pending.bid(earlier).exchange == exchange:
                self.pending.mark_unsettled(earlier, True)
        for doubling in range(DOUBLINGS + 1):
            self.reviewed[doubling] = min(self.reviewed[doubling], first)

    @_jit.outline
    def reconcile(self, serial: int) -> None:
        bid, exchanges, presuming = self.pending.bid(serial), self.exchanges, self.terms[0].silence_is_loss
        exchange, lapsed = bid.exchange, bid.stage != WAITING
        age, seconds = self.pending.counters[0].calls - bid.call, self.clock.time() - bid.time
        won = bid.billed or bid.heard == WON
        billable = won and exchanges.may_bill(exchange, serial)
        if (
            billable
            and not bid.bill_counted
            and (lapsed or exchanges.is_overdue(exchange, BILLS, age, seconds, LATE_SHARE))
        ):
            bid.bill_counted = True
            exchanges.count_bill(exchange, bid.billed)

        unconfirmed, unheard = self.is_unconfirmed(serial, bid), not won and bid.heard == NOTHING
        kind = BILLS if self.needs_bills(exchange) else WINS
        # While no notices come, as in an outage, bids grow no older as far as money is concerned.
        proven_age = exchanges.notices[exchange, kind].last_call - bid.call
        given_up = False
        if unheard or unconfirmed:
            given_up = presuming and exchanges.is_overdue(exchange, kind, proven_age, seconds, _LOST_CAUSE)
            # If no loss has ever been reported, wins that stop are more likely a rise in prices than an outage.
            waited = proven_age if exchanges.habits[exchange].reported else age
            if not bid.loss_counted and exchanges.is_overdue(exchange, kind, waited, seconds, LATE_SHARE):
                bid.loss_counted = bid.unreported = True
                exchanges.count_loss(exchange, False)
        elif won and bid.unreported:
            bid.unreported = False
            exchanges.uncount_loss(exchange)
        silent = presuming and exchanges.silent(exchange)

        if not bid.billed:
            self.book(serial, bid, self.price_paid(bid) if won and not unconfirmed else math.nan, 1.0)
        if lapsed or not (unheard or unconfirmed):
            self.reserve(serial, bid, RELEASED, 0.0)
        else:
            in_full = bid.reservation != LIKELY and not given_up and not (silent and proven_age > 0)
            self.reserve(serial, bid, IN_FULL if in_full else LIKELY, self.likelihood(bid, kind, in_full, proven_age))

        # Where losses are only presumed, prompt wins would bias the model. So all outcomes wait for the same age.
        waits = silent or (presuming and exchanges.reports_only_wins(exchange))
        due = lapsed or not waits or given_up or exchanges.is_due(exchange, kind, max(age, 1), seconds)
        result = WON if won else LOST if bid.heard == LOST else NOTHING
        mediated = kind == BILLS and exchanges.mediated(exchange)
        if unheard or (unconfirmed and mediated):
            presumed = presuming and (lapsed or given_up or (silent and due and age > 0))
            result = LOST if presumed or (bid.learned == LOST and (unheard or (age > 0 and due))) else result
        if bid.stage != EXPIRED and (due or bid.learned != NOTHING):
            self.learn(serial, bid, result, math.nan if mediated or (won and result == LOST) else bid.minimum)

        awaits_bill = billable and not (bid.billed and bid.bill_counted)
        self.pending.mark_unsettled(serial, not lapsed and (unheard or awaits_bill or bid.learned != result))

    def price_paid(self, bid: Any) -> float:
        """What a win costs, as far as is known without a bill."""
        clearing = bid.price if math.isnan(bid.minimum) else min(max(bid.minimum, bid.limit), bid.price)
        return float(self.tick.money(Format(int(bid.auction)).paid(bid.price, clearing)))

    def likelihood(self, bid: Any, kind: int, in_full: bool, age: int) -> float:
        """The probability that a pending bid will be charged for, given that it has not been yet (Bayes' rule)."""
        exchanges, probability = self.exchanges, trusted(bid.probability)
        if bid.heard == WON:
            probability = trusted(exchanges.billed_share(bid.exchange))
        if in_full:
            return probability
        # This stands until the age has doubled, so it is the mean over that time.
        later = 0.0
        for eighths in range(9, 16, 2):
            later += exchanges.share_later(bid.exchange, kind, age * eighths // 8) / 4
        unreported = later + (1 - later) * exchanges.silent_share(bid.exchange)
        return probability * later / (probability * later + (1 - probability) * unreported)

    def reserve(self, serial: int, bid: Any, reservation: int, probability: float) -> None:
        if reservation != RELEASED or bid.reservation != RELEASED:
            price = self.cost(bid.price)
            self.accounts.reserve(serial, bid, price, reservation, probability * price)

    @_jit.outline
    def book(self, serial: int, bid: Any, charge: float, multiplier: float) -> None:
        """Replace what is booked for a bid with `charge` for each of `multiplier` impressions. NaN is nothing."""
        was_booked, booked = not math.isnan(bid.charge), not math.isnan(charge)
        if not (was_booked or booked) or (charge == bid.charge and multiplier == bid.multiplier):
            return
        if not was_booked:
            bid.overran = bid.reservation == RELEASED
        spend_before, unreserved_before, surplus_before = self.amounts(bid)
        bid.charge, bid.multiplier = charge, multiplier
        spend, unreserved, surplus = self.amounts(bid)
        wins, habits = int(booked) - int(was_booked), self.exchanges.habits[bid.exchange]
        self.accounts.book(serial, bid.campaign, bid.side, wins, spend - spend_before, unreserved - unreserved_before)
        side = bid.side if serial >= self.terms[0].first_compared else NO_TRIAL
        self.accounts.earn(bid.campaign, side, surplus_before, surplus)
        habits.wins, habits.spend = habits.wins + wins, habits.spend + (spend - spend_before)
        if bid.learned != NOTHING:
            self.accounts.calibrate(bid.campaign, 0.0, 0.0, spend - spend_before)
        self.pending.mark_booked(serial, booked)

    def amounts(self, bid: Any) -> tuple[float, float, float]:
        """What is booked for a bid: its spend, the part of that which was not reserved, and its surplus."""
        if math.isnan(bid.charge):
            return 0.0, 0.0, 0.0
        spend = bid.charge * bid.multiplier / self.price_per
        surplus = self.model.auction.surplus(self.tick.money(bid.value), bid.charge) * bid.multiplier / self.price_per
        return spend, spend if bid.overran else max(spend - self.cost(bid.price), 0.0), surplus

    def book_forgotten(self, serial: int, campaign: int, charge: float) -> bool:
        """Book a win whose bid is no longer held, unless it was booked before. It adds no surplus."""
        fresh = not self.pending.mark_booked(serial, True)
        if fresh:
            self.pending.note_win(serial)
            self.accounts.book(serial, campaign, NO_TRIAL, 1, charge / self.price_per, charge / self.price_per)
        return fresh

    def learn(self, serial: int, bid: Any, result: int, minimum: float) -> None:
        """Replace whatever has been learned from a bid with `result`: WON, LOST or NOTHING."""
        if result == bid.learned and (result == NOTHING or math.isnan(minimum) or minimum == bid.learned_minimum):
            return
        self.compare_with_prediction(bid, result)
        request = Request(bid.value, bid.limit, self.keys[: self.pending.load_keys(bid, self.keys)])
        note = self.pending.notes[self.pending.slot(serial)]
        if bid.learned != NOTHING:
            outcome = Outcome(bid.price, bid.learned == WON, bid.learned_minimum, False)
            self.model.update(request, outcome, int(bid.tie_step), note, True)
        bid.learned, bid.learned_minimum = result, minimum
        if result != NOTHING:
            outcome = Outcome(bid.price, result == WON, minimum, False)
            bid.tie_step = self.model.tie_step_after(request, int(bid.exchange), outcome)
            self.model.update(request, outcome, int(bid.tie_step), note, False)

    def compare_with_prediction(self, bid: Any, result: int) -> None:
        added = int(result != NOTHING) - int(bid.learned != NOTHING)
        if added > 0:
            self.accounts.calibrate(bid.campaign, trusted(bid.probability), self.cost(bid.price), self.amounts(bid)[0])
        if not math.isnan(bid.probability):
            habits = self.exchanges.habits[bid.exchange]
            predicted, actual = added * float(bid.probability), int(result == WON) - int(bid.learned == WON)
            habits.predicted_wins, habits.actual_wins = habits.predicted_wins + predicted, habits.actual_wins + actual
            self.accounts.count_prediction(bid.campaign, predicted, actual)

    @_jit.outline
    def review(self, rows: int) -> None:
        """Reconcile the unsettled bids whose age has just doubled. `rows` is the size of the call being served."""
        pending, counters = self.pending, self.pending.counters[0]
        if not counters.unsettled:
            self.reviewed[DOUBLINGS] = counters.issued  # the extra entry stands for all the others
            return
        first, end = max(counters.first_waiting, self.reviewed[DOUBLINGS]), counters.issued
        for doubling in range(DOUBLINGS):
            serial = max(self.reviewed[doubling], first)
            end = min(end, serial + _SWEEP + 2 * rows)
            while serial < end:
                if 0 < pending.unsettled[pending.slot(serial)] <= doubling + 1:
                    if (counters.calls - pending.bid(serial).call) >> doubling == 0:
                        break
                    self.reconcile(serial)
                serial += 1
            self.reviewed[doubling] = end = serial
            if serial == first:
                break

    def is_past_expiry(self, serial: int) -> bool:
        return bool(self.pending.bid(serial).time + self.terms[0].expire_after <= self.clock.time())

    @_jit.outline
    def expire(self, rows: int) -> None:
        counters = self.pending.counters[0]
        end = min(counters.issued, counters.first_waiting + _SWEEP + 2 * rows)
        while counters.first_waiting < end and self.is_past_expiry(counters.first_waiting):
            self.lapse(counters.first_waiting)
            counters.first_waiting += 1

    def lapse(self, serial: int) -> None:
        bid = self.pending.bid(serial)
        if bid.stage == WAITING:
            bid.stage = LAPSED
            if self.pending.unsettled[self.pending.slot(serial)]:
                self.reconcile(serial)
            if bid.heard == NOTHING and not bid.billed:
                bid.stage = EXPIRED
                for account in accounts_of(bid.campaign):
                    self.accounts.totals[account].expired += 1

    def push_out(self) -> None:
        """Forget the oldest bid. That alone never makes it a loss."""
        counters = self.pending.counters[0]
        serial, bid = counters.first_held, self.pending.bid(counters.first_held)
        if self.pending.unsettled[self.pending.slot(serial)]:
            self.reconcile(serial)
            if bid.reservation != RELEASED:
                for account in accounts_of(bid.campaign):
                    self.accounts.totals[account].expired += bid.learned != NOTHING
                    self.accounts.totals[account].pushed_out += bid.learned == NOTHING
            self.reserve(serial, bid, RELEASED, 0.0)
            self.pending.mark_unsettled(serial, False)
        counters.first_held += 1
        counters.first_waiting = max(counters.first_waiting, counters.first_held)
