"""The life of a bid, compiled. Single calls, batches, replays and the service all come through here."""

import math
from typing import Any, NamedTuple, Self

from numpy.typing import NDArray

from crossbandit import _jit, draws
from crossbandit.auctions.features.keys import Keys, Request
from crossbandit.auctions.live.accounts import Books
from crossbandit.auctions.live.exchanges import Teacher, contradicts
from crossbandit.auctions.live.pacing import Pacer
from crossbandit.auctions.live.pending import (
    BASELINE,
    EXPIRED,
    LOST,
    NO_TRIAL,
    NOTHING,
    OURS,
    VOID,
    WON,
    Ledger,
    awaited,
)
from crossbandit.auctions.policies.base import NO_BID, Choice
from crossbandit.auctions.ticks import Tick

STATUSES = ("applied", "duplicate", "corrected", "expired")
APPLIED, DUPLICATE, CORRECTED, TOO_LATE = range(4)
BAD_MONEY, NEVER_ISSUED, CONTRADICTION, BUSY = -1, -2, -3, -4
NO_ID = 0


@_jit.state
class Engine(NamedTuple):
    closed: NDArray[Any]  # see `gate`
    tick: Tick
    key: int
    expire_after: float
    silence_is_loss: bool
    holdout: float
    teacher: Teacher
    ledger: Ledger
    books: Books
    pacer: Pacer
    scratch: Keys

    def bid(
        self, value: float, floor: float, keys: Keys, baseline: float, sent: float, clock: float
    ) -> tuple[int, float]:
        """The id and price of a bid, or NO_ID. `baseline` and `sent` are as in `Bidder.bid`, or NaN."""
        tick, ledger, totals = self.tick, self.ledger, self.books.totals[0]
        self.advance(clock, True)
        side, draw = NO_TRIAL, draws.uniform(self.key, 2 * totals.auctions)
        if not math.isnan(baseline):
            side = BASELINE if draws.uniform(self.key, 2 * totals.auctions + 1) < self.holdout else OURS
        self.books.count_auction(side)

        value_ticks, least, most = tick.ticks(value), tick.at_least(floor) if floor else 0, tick.at_most(value)
        worth, paced = value_ticks, self.pacer.amount < math.inf
        if paced:
            worth *= self.pacer.shade(totals)
        ledger.clear_draft()
        if side == BASELINE:
            price = min(tick.at_most(baseline), most)
        else:
            price = self.choose(keys, value_ticks, worth, least, min(most, math.ceil(worth) - 1), draw)
        if price < max(least, 1) or (paced and not self.pacer.admits(tick.money(price) / self.books.price_per, totals)):
            price = 0
        if not math.isnan(sent) and tick.at_most(sent) != price:
            price = tick.at_most(sent)
            ledger.clear_draft()
        if not price:
            return NO_ID, math.nan
        return self.issue(value_ticks, least, keys, side, price), tick.money(price)

    def issue(self, value: float, floor: int, keys: Keys, side: int, price: int) -> int:
        ledger, serial = self.ledger, self.ledger.now[0].issued
        if serial - ledger.now[0].oldest == ledger.capacity:
            self.push_out()
        slot = ledger.slot(serial)
        entry = ledger.entries[slot]
        entry.time, entry.value, entry.price, entry.floor = self.books.totals[0].clock, value, price, floor
        entry.side, entry.heard, entry.taught = side, NOTHING, NOTHING
        entry.minimum, entry.charge, entry.billed = math.nan, math.nan, False
        for index in range(len(ledger.draft)):
            ledger.notes[slot, index] = ledger.draft[index]
        entry.first_key, entry.key_count = ledger.now[0].keys, len(keys)
        for index in range(len(keys)):
            ledger.keys[(entry.first_key + index) & (len(ledger.keys) - 1)] = keys[index]
        ledger.now[0].keys += len(keys)
        ledger.now[0].issued += 1
        ledger.mark_booked(serial, False)
        self.books.reserve(self.tick.money(price))
        return ledger.id_of(serial)

    def choose(self, keys: Keys, value: float, worth: float, least: int, most: int, draw: float) -> int:
        step = self.teacher.tie_step()
        request, least = Request(value, max(least - step, 0), keys), max(least, 1)
        if least > most:
            return NO_BID
        choice = Choice(worth - step, least - step, most - step, draw)
        price, _ = self.teacher.policy.price(request, choice, self.ledger.draft)
        return NO_BID if price == NO_BID else price + step

    def refusal(self, bid_id: int, result: int, minimum: float) -> int:
        """Why an outcome cannot be taken, or 0."""
        serial = self.ledger.serial_of(bid_id)
        if serial < 0:
            return NEVER_ISSUED
        if math.isnan(minimum):
            return 0
        if not self.tick.holds(minimum):
            return BAD_MONEY
        if result == VOID or not self.ledger.holds(serial):
            return 0
        price = self.ledger.entries[self.ledger.slot(serial)].price
        return CONTRADICTION if contradicts(price, result == WON, self.tick.ticks(minimum)) else 0

    def observe(self, bid_id: int, result: int, minimum: float, price: float, clock: float) -> int:
        """Take an outcome that has no `refusal`. `price` is the bid's, or NaN: it is needed once the entry is gone."""
        ledger, serial = self.ledger, self.ledger.serial_of(bid_id)
        self.advance(clock, False)
        if not ledger.holds(serial):
            if result == WON and self.tick.holds(price):
                self.book_forgotten(serial, price)
            return TOO_LATE
        slot = ledger.slot(serial)
        entry, minimum = ledger.entries[slot], self.tick.ticks(minimum)
        if result == WON and math.isnan(entry.charge):
            self.book(serial, self.tick.money(entry.price))
        if entry.heard == EXPIRED:
            return TOO_LATE
        status = APPLIED if entry.heard == NOTHING else CORRECTED
        adds_minimum = result == entry.heard != VOID and math.isnan(entry.minimum) and not math.isnan(minimum)
        if _rank(result) <= _rank(entry.heard) and not adds_minimum:
            return DUPLICATE
        if result != WON and not math.isnan(entry.charge):
            return DUPLICATE  # it has been billed
        self.hear(entry, result)
        lesson = NOTHING if result == VOID else result
        if lesson != entry.taught or (lesson != NOTHING and not math.isnan(minimum)):
            self.teacher.teach(
                entry,
                ledger.request_keys[: ledger.load_keys(entry)],
                ledger.notes[slot],
                lesson,
                math.nan if result == VOID else minimum,
            )
        if result == WON and status == APPLIED:
            self.note_win(serial)
        elif result == LOST:
            ledger.now[0].silence *= 0.99
        return status

    def bill(self, bid_id: int, charge: float, clock: float) -> int:
        """Book what a bid that was issued really cost. Only a win is billed, so this also teaches that it won."""
        ledger, serial = self.ledger, self.ledger.serial_of(bid_id)
        self.advance(clock, False)
        if not ledger.holds(serial):
            return APPLIED if self.book_forgotten(serial, charge) else TOO_LATE
        slot = ledger.slot(serial)
        entry = ledger.entries[slot]
        status = APPLIED if not entry.billed else DUPLICATE if entry.charge == charge else CORRECTED
        self.book(serial, charge)
        entry.billed = True
        if entry.heard != EXPIRED and entry.taught != WON:
            self.teacher.teach(entry, ledger.request_keys[: ledger.load_keys(entry)], ledger.notes[slot], WON, math.nan)
        return status

    def in_use(self) -> Self:
        return self._replace(
            closed=self.closed[:0],
            scratch=self.scratch[:0],
            teacher=self.teacher._replace(policy=None),  # type: ignore[arg-type]
            ledger=self.ledger.in_use(),
        )

    def hear(self, entry: Any, news: int) -> None:
        if awaited(entry):
            self.books.release(self.tick.money(entry.price))
        entry.heard = news

    def book(self, serial: int, charge: float) -> None:
        entry = self.ledger.entries[self.ledger.slot(serial)]
        if math.isnan(entry.charge):
            entry.overran = not awaited(entry)
        if awaited(entry):
            self.books.release(self.tick.money(entry.price))
        self.books.book(self.tick.money(entry.value), entry.charge, charge, entry.side, entry.overran)
        entry.charge = charge
        self.ledger.mark_booked(serial, True)

    def book_forgotten(self, serial: int, charge: float) -> bool:
        """Book a win whose entry is gone, unless it was booked before. Its value is unknown, so it adds no surplus."""
        fresh = not self.ledger.mark_booked(serial, True)
        if fresh:
            self.books.book(charge, math.nan, charge, NO_TRIAL, True)
        return fresh

    def note_win(self, serial: int) -> None:
        """Wins that come quickly, beside losses that come late or only by expiry, would bias the curve upward.

        So once a later bid is known to have won, and wins' usual lateness has passed, silence is presumed a loss. An
        outcome that does come replaces the presumption.
        """
        now = self.ledger.now[0]
        now.latest_win = max(now.latest_win, serial)
        step = 1 / min(self.books.totals[0].wins, 100)
        now.lateness += step * (now.latest_win - serial - now.lateness)
        now.age += step * (now.issued - serial - now.age)
        now.overdue = now.latest_win - int(now.lateness + 0.5)

    def advance(self, clock: float, bidding: bool) -> None:
        now, totals = self.ledger.now[0], self.books.totals[0]
        if bidding and clock + totals.skew < totals.clock - self.expire_after:
            totals.skew = totals.clock - clock  # the clock was set back, and nothing would expire until it caught up
        totals.clock = max(totals.clock, clock + totals.skew)
        oldest = self.ledger.entries[self.ledger.slot(now.oldest)]
        if now.oldest < now.issued and oldest.time + self.expire_after <= totals.clock:
            self.expire()
        if bidding and self.silence_is_loss:
            if now.silence > 0.45:  # losses go unreported here, so if wins stop, that is all there will be to go on
                now.overdue = max(now.overdue, now.issued - int(2 * now.age) - 100)
            if now.presumed < now.overdue:
                self.presume()

    @_jit.outline
    def expire(self) -> None:
        ledger, now = self.ledger, self.ledger.now[0]
        while now.oldest < now.issued:
            slot = ledger.slot(now.oldest)
            entry = ledger.entries[slot]
            if entry.time + self.expire_after > self.books.totals[0].clock:
                break
            if awaited(entry):
                self.books.totals[0].expired += 1
                self.hear(entry, EXPIRED)
                if self.silence_is_loss and entry.taught == NOTHING:
                    self.teacher.teach(
                        entry, ledger.request_keys[: ledger.load_keys(entry)], ledger.notes[slot], LOST, math.nan
                    )
            now.oldest += 1

    @_jit.outline
    def presume(self) -> None:
        ledger, now = self.ledger, self.ledger.now[0]
        for serial in range(max(now.presumed, now.oldest), min(now.overdue, now.issued)):
            entry = ledger.entries[ledger.slot(serial)]
            if entry.heard == NOTHING and entry.taught == NOTHING:
                self.teacher.teach(
                    entry,
                    ledger.request_keys[: ledger.load_keys(entry)],
                    ledger.notes[ledger.slot(serial)],
                    LOST,
                    math.nan,
                )
                now.silence += 0.01 * (1 - now.silence)
        now.presumed = now.overdue

    def push_out(self) -> None:
        now = self.ledger.now[0]
        entry = self.ledger.entries[self.ledger.slot(now.oldest)]
        if awaited(entry):
            self.books.totals[0].pushed_out += 1
            self.hear(entry, EXPIRED)
        now.oldest += 1


@_jit.inline
def _rank(news: int) -> int:
    """News overrides only news of a lower rank."""
    return 3 if news == WON else 2 if news == LOST else 1 if news == VOID else 0
