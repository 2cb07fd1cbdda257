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
from crossbandit.auctions.live.accounts import Accounts
from crossbandit.auctions.live.clock import Clock
from crossbandit.auctions.live.exchanges import BILLS, LATE_SHARE, WINS, Exchanges
from crossbandit.auctions.live.holdout import NO_TRIAL
from crossbandit.auctions.live.model import Model, Outcome
from crossbandit.auctions.live.pending import (
    EXPIRED,
    IN_FULL,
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


@_jit.inline
def _has_won(bid: Any) -> bool:
    return bool(bid.billed or bid.heard == WON)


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
        before = self.pending.bid(serial - 1)
        if kind == WINS and self.pending.holds(serial - 1) and before.exchange == bid.exchange:
            self.exchanges.habits[bid.exchange].skipped += self.age(bid) * (
                before.heard == NOTHING and not before.billed
            )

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
        bid = self.pending.bid(serial)
        billable = _has_won(bid) and self.exchanges.may_bill(bid.exchange, serial)
        if (
            billable
            and not bid.bill_counted
            and (bid.stage != WAITING or self.is_overdue(bid, BILLS, self.age(bid), LATE_SHARE))
        ):
            bid.bill_counted = True
            self.exchanges.count_bill(bid.exchange, bid.billed)

        unheard = bid.heard == NOTHING and not bid.billed
        in_doubt = unheard or self.is_unconfirmed(serial, bid)
        kind = BILLS if self.needs_bills(bid.exchange) else WINS  # the notice that decides
        self.count_silence(bid, kind, in_doubt)
        presuming = self.terms[0].silence_is_loss
        given_up = in_doubt and presuming and self.is_overdue(bid, kind, self.proven_age(bid, kind), _LOST_CAUSE)
        self.reconcile_money(serial, bid, kind, in_doubt, given_up)
        deferred = bid.stage != EXPIRED and self.reconcile_model(serial, bid, kind, in_doubt, given_up)
        awaits_bill = billable and not (bid.billed and bid.bill_counted)
        self.pending.mark_unsettled(serial, bid.stage == WAITING and (unheard or awaits_bill or deferred))

    def age(self, bid: Any) -> int:
        return int(self.pending.counters[0].calls - bid.call)

    def proven_age(self, bid: Any, kind: int) -> int:
        """A bid's age at its exchange's last notice. In an outage, bids grow no older by this measure."""
        return int(self.exchanges.notices[bid.exchange, kind].last_call - bid.call)

    def is_overdue(self, bid: Any, kind: int, age: int, share: float) -> bool:
        return self.exchanges.is_overdue(bid.exchange, kind, age, self.clock.time() - bid.time, share)

    def presumes_losses(self, exchange: int) -> bool:
        return bool(self.terms[0].silence_is_loss and self.exchanges.silent(exchange))

    def count_silence(self, bid: Any, kind: int, in_doubt: bool) -> None:
        if in_doubt and not bid.loss_counted:
            # If no loss has ever been reported, wins that stop are more likely a rise in prices than an outage.
            age = self.proven_age(bid, kind) if self.exchanges.habits[bid.exchange].reported else self.age(bid)
            if self.is_overdue(bid, kind, age, LATE_SHARE):
                bid.loss_counted = bid.unreported = True
                self.exchanges.count_loss(bid.exchange, False)
        elif bid.unreported and _has_won(bid) and not in_doubt:
            bid.unreported = False
            self.exchanges.uncount_loss(bid.exchange)

    def reconcile_money(self, serial: int, bid: Any, kind: int, in_doubt: bool, given_up: bool) -> None:
        if not bid.billed:
            self.book(serial, bid, self.price_paid(bid) if bid.heard == WON and not in_doubt else math.nan, 1.0)
        reservation, probability = RELEASED, 0.0
        if in_doubt and bid.stage == WAITING:
            age = self.proven_age(bid, kind)
            in_full = (
                bid.reservation != LIKELY and not given_up and not (age > 0 and self.presumes_losses(bid.exchange))
            )
            reservation, probability = IN_FULL if in_full else LIKELY, self.likelihood(bid, kind, in_full, age)
        self.reserve(serial, bid, reservation, probability)

    def reconcile_model(self, serial: int, bid: Any, kind: int, in_doubt: bool, given_up: bool) -> bool:
        """Returns whether the bid has an outcome that must wait to be learned.

        Where losses are only presumed, prompt wins would bias the model, so all outcomes wait for the same age.
        """
        exchange, age, presuming = bid.exchange, self.age(bid), self.terms[0].silence_is_loss
        silent, final = self.presumes_losses(exchange), given_up or bid.stage != WAITING
        waits = silent or (presuming and self.exchanges.reports_only_wins(exchange))
        due = final or not waits or self.exchanges.is_due(exchange, kind, max(age, 1), self.clock.time() - bid.time)
        mediated = kind == BILLS and self.exchanges.mediated(exchange)

        result = WON if _has_won(bid) else LOST if bid.heard == LOST else NOTHING
        if in_doubt and (result == NOTHING or mediated):
            presumed = presuming and (final or (silent and due and age > 0))
            result = LOST if presumed or bid.learned == LOST else result
        if due or bid.learned != NOTHING:
            self.learn(serial, bid, result, math.nan if mediated else bid.minimum)
        return bool(bid.learned != result)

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
