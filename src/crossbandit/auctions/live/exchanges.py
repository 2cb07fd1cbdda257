"""What is learned of each exchange: how it breaks ties, how late its notices come, and which notices it sends.

Exchange 0 is that of bids which name none. Delays are counted in calls to bid, not in seconds, so that the same calls
give the same decisions however fast they are made.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from crossbandit import _jit
from crossbandit.auctions.arrays import Floats
from crossbandit.auctions.live.records import Records, records
from crossbandit.auctions.live.routes import MOST_EXCHANGES

WINS, BILLS = range(2)  # the two kinds of notice whose delays are learned
LATE_SHARE = 0.05  # a notice is overdue once only this share come later; each of those then costs a correction

_MEMORY = 1000  # notices: enough to measure a share to about a point
_REFRESH = 16  # notices between updates of a delay's distribution
_PER_DOUBLING = 4  # buckets of delay
_BUCKETS = 32 * _PER_DOUBLING
_EARLY_REVIEWS = 3  # a bid is first reviewed this many doublings of its age before the median notice comes
_LONGEST_WAIT = 4  # and is learned from at most this many after it
_SILENT_SHARE = 3 * LATE_SHARE  # well above what lateness alone leaves unreported
_PRIOR_LOSSES = 20  # taken as reported, so that two or three stragglers do not make an exchange silent
_LEAST_SKIPPED = 256  # calls of delay, over all wins that skip bids; with less, they mislead few bids
_LEAST_BILLS = 10
_BILLING_SHARE = 0.1  # with fewer of its wins billed, bills are taken for occasional price corrections
_MEDIATED_SHARE = 0.9  # with fewer, so many wins fail later that the exchange's own minimum is not the price to beat

# Evidence that ties lose. A lost tie counts 1, so one is enough, and it is capped so that a change is noticed.
_TIES_LOSE, _MOST_EVIDENCE, _LEAST_EVIDENCE = 0.9, 20.0, -2.0
_WON_TIE = -0.5
_LIKELY_TIE = 0.3  # times the win rate, so that where ties win, the won ties outweigh it however seldom bids win


@_jit.inline
def is_silent(unheard: float, reported_losses: float) -> bool:
    """Whether an exchange leaves losses unreported, given its counts of overdue bids and of reported losses."""
    return unheard > _SILENT_SHARE * (unheard + reported_losses + _PRIOR_LOSSES)


@_jit.inline
def _bucket(age: int) -> int:
    if age < _PER_DOUBLING:
        return max(age, 0)
    # A float's exponent and the two bits after it are its logarithm in quarters, at a tenth of the cost.
    return min(int(np.float64(age).view(np.int64) >> 50) - _PER_DOUBLING * 1024, _BUCKETS - 1)


@_jit.state
class Exchanges(NamedTuple):
    habits: Records  # a row for each exchange: see `exchanges`
    notices: Records  # for each exchange and kind of notice
    delays: Floats  # for each exchange, kind and bucket, a fading count of notices
    later: Floats  # likewise, the share of notices that come in that bucket or after it

    def tie_step(self, exchange: int) -> int:
        """1 if ties lose, so that bids must be a tick better than the policy's."""
        return int(self.habits[exchange].ties_lose > _TIES_LOSE)

    def weigh_tie(self, exchange: int, price: int, won: bool, minimum: float) -> None:
        """`minimum` is a rival's bid, or NaN. Where losses come with none, the sign is losing at the last one seen."""
        habits = self.habits[exchange]
        habits.outcomes += 1
        habits.win_rate += (won - habits.win_rate) / min(habits.outcomes, _MEMORY)
        evidence = 0.0
        if not math.isnan(minimum):
            habits.last_minimum, evidence = minimum, (minimum == price) * (_WON_TIE if won else 1.0)
        elif not won and price == habits.last_minimum:
            habits.last_minimum, evidence = 0.0, _LIKELY_TIE * habits.win_rate
        habits.ties_lose = min(max(habits.ties_lose + evidence, _LEAST_EVIDENCE), _MOST_EVIDENCE)

    def note_notice(self, exchange: int, kind: int, call: int, age: int, seconds: float) -> None:
        notices = self.notices[exchange, kind]
        notices.received += 1
        notices.last_call, notices.longest = call, max(notices.longest, _bucket(age))
        notices.seconds += (seconds - notices.seconds) / min(notices.received, _MEMORY)
        self.delays[exchange, kind, _bucket(age)] += 1
        if notices.received < _REFRESH or not notices.received % _REFRESH:
            self.refresh(exchange, kind)

    @_jit.outline
    def refresh(self, exchange: int, kind: int) -> None:
        """One imagined notice is later than any seen, and half as likely for each doubling of the delay."""
        notices, delays, later = self.notices[exchange, kind], self.delays[exchange, kind], self.later[exchange, kind]
        fading, total = 1.0 if notices.received < _REFRESH else 1 - _REFRESH / _MEMORY, 1.0
        for bucket in range(notices.longest, -1, -1):
            total += delays[bucket]
            later[bucket] = total
            delays[bucket] *= fading
        for bucket in range(notices.longest + 1):
            later[bucket] /= total
            if later[bucket] >= 0.5:
                notices.median = bucket

    def share_later(self, exchange: int, kind: int, age: int) -> float:
        """The share of notices that are still to come when their bids are this old."""
        notices, bucket = self.notices[exchange, kind], _bucket(age)
        if not notices.received:
            return 1.0
        if bucket <= notices.longest:
            return float(self.later[exchange, kind, bucket]) or 1 / _MEMORY
        return float(1 / ((1 + min(notices.received, _MEMORY)) << (bucket - notices.longest) // _PER_DOUBLING))

    def is_overdue(self, exchange: int, kind: int, age: int, seconds: float, share: float) -> bool:
        """Whether all but `share` of notices would have come. A burst of calls does not make a bid old in seconds."""
        usual = self.notices[exchange, kind].seconds
        return bool(age > 0 and (usual < 1 or 2 * seconds >= usual) and self.share_later(exchange, kind, age) <= share)

    def is_due(self, exchange: int, kind: int, age: int, seconds: float) -> bool:
        """Whether to learn from a bid now. Waiting out a far tail would leave the model only corrections to learn."""
        notices = self.notices[exchange, kind]
        waited = notices.received > _REFRESH and _bucket(age) > notices.median + _LONGEST_WAIT * _PER_DOUBLING
        return waited or self.is_overdue(exchange, kind, age, seconds, LATE_SHARE)

    def first_review(self, exchange: int) -> int:
        """The first doubling of a new bid's age at which anything can have changed."""
        return max(int(self.notices[exchange, WINS].median) // _PER_DOUBLING - _EARLY_REVIEWS, 0)

    def count_loss(self, exchange: int, reported: bool) -> None:
        habits = self.habits[exchange]
        habits.reported = habits.reported * (1 - 1 / _MEMORY) + reported
        habits.unreported = habits.unreported * (1 - 1 / _MEMORY) + (not reported)

    def uncount_loss(self, exchange: int) -> None:
        """A bid that was counted as an unreported loss has won after all."""
        self.habits[exchange].unreported = max(self.habits[exchange].unreported - 1, 0.0)

    def silent(self, exchange: int) -> bool:
        return is_silent(self.habits[exchange].unreported, self.habits[exchange].reported)

    def reports_only_wins(self, exchange: int) -> bool:
        """An earlier sign of silence, which needs no bid to be overdue: no loss at all, and wins that skip bids."""
        return bool(not self.habits[exchange].reported and self.habits[exchange].skipped >= _LEAST_SKIPPED)

    def silent_share(self, exchange: int) -> float:
        habits = self.habits[exchange]
        return float((habits.unreported + 1) / (habits.unreported + habits.reported + 1))

    def count_bill(self, exchange: int, billed: bool) -> None:
        """Count a win whose bill is due."""
        habits = self.habits[exchange]
        habits.billed = habits.billed * (1 - 1 / _MEMORY) + billed
        habits.unbilled = habits.unbilled * (1 - 1 / _MEMORY) + (not billed)

    def billed_share(self, exchange: int) -> float:
        habits = self.habits[exchange]
        return float(habits.billed / max(habits.billed + habits.unbilled, 1.0))

    def bills(self, exchange: int) -> bool:
        """Whether the exchange bills for every impression that it charges for."""
        return bool(self.habits[exchange].billed >= _LEAST_BILLS and self.billed_share(exchange) >= _BILLING_SHARE)

    def mediated(self, exchange: int) -> bool:
        return self.bills(exchange) and self.billed_share(exchange) < _MEDIATED_SHARE

    def may_bill(self, exchange: int, serial: int) -> bool:
        """Whether the exchange had begun to send bills when this bid was made."""
        return bool(self.notices[exchange, BILLS].received and serial >= self.habits[exchange].first_billable)

    def inherit(self, exchange: int, source: Any) -> None:
        """Take the tie rule from another row of habits: it belongs to the model, unlike the rest."""
        for name in ("ties_lose", "last_minimum", "win_rate", "outcomes"):
            self.habits[exchange][name] = source[name]


def exchanges() -> Exchanges:
    rows = MOST_EXCHANGES + 1
    habits = records(
        rows,
        whole="key bids wins outcomes skipped first_billable",
        real="spend predicted_wins actual_wins ties_lose last_minimum win_rate reported unreported billed unbilled",
    )
    notices = records((rows, 2), whole="received last_call longest median", real="seconds")
    return Exchanges(habits, notices, np.zeros((rows, 2, _BUCKETS)), np.zeros((rows, 2, _BUCKETS)))
