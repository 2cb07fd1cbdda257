"""The default strategy. Ours, with no proof.

Two models learn from every outcome. The histogram assumes no shape, so it finds the piles that real prices have. The
smooth curve has three parameters, so where prices really are smooth, or segments thin, it needs far fewer outcomes. The
histogram bids unless the smooth curve has been predicting wins clearly better.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit.auctions.policies.old.base import Floats, Outcome, Relatives, Request
from crossbandit.auctions.policies.old.histogram import Histogram, histogram
from crossbandit.auctions.policies.old.smooth import Smooth, smooth


class Judging(NamedTuple):
    memory: float  # outcomes over which the comparison fades by a factor e
    recent: float  # outcomes over which a gap common to all bids is measured
    real: float  # the part of the histogram's departures that must be real for it to lead
    margin: float  # the z-score by which the smooth curve must lead to take over
    most_credit: float  # outcomes of leading that the histogram can save up, and that the smooth curve must match
    challenge: float  # the part of bids that the histogram makes even then
    decisive: float  # the z-score beyond which old evidence gives way to new
    hopeless: float  # the z-score behind which it learns from only one outcome in eight, to save time


@_jit.state
class Auto(NamedTuple):
    judging: Judging
    histogram: Histogram
    smooth: Smooth
    contest: NDArray[Any]  # one record: see `auto`

    def smooth_leads(self, z_score: float) -> bool:
        contest = self.contest[0]
        return bool(contest.lead * abs(contest.lead) > z_score * abs(z_score) * contest.variance)

    def smooth_bids(self) -> bool:
        return bool(self.contest[0].credit < 0)

    def price(self, request: Request, note: Floats) -> int:
        # The histogram always makes a few bids, or it could never show that it knows a better one.
        if request.draw >= self.judging.challenge and self.smooth_bids():
            return self.smooth.price(request, note)
        return self.histogram.price(request, note)

    def learn(self, outcome: Outcome, note: Floats, undo: bool) -> None:
        rough = self.histogram.learn_and_recall(outcome, note, undo)
        if not undo:
            turn = self.histogram.fits.cells.seen[0] % 8 == 0
            note[1] = 1.0 if self.smooth_leads(-self.judging.hopeless) else 8.0 * turn
        if note[1]:
            smooth = self.smooth.learn_and_recall(outcome, note, undo)
            self.compare(outcome, smooth, rough, -1.0 if undo else note[1])
        # The smooth curve is the quicker to follow a shock, but a market that had piles will have them after it too.
        contest = self.contest[0]
        if self.smooth_leads(self.judging.margin):
            contest.credit = max(contest.credit - 1, -1.0)
        elif not self.smooth_leads(0.0):
            contest.credit = min(
                max(contest.credit + (not self.smooth_leads(-self.judging.hopeless)), 0.0), self.judging.most_credit
            )

    def compare(self, outcome: Outcome, smooth: float, rough: float, weight: float) -> None:
        """Test how much of the gap between the two chances the outcome bears out, weighted by the surplus at stake.

        A gap between the two that all recent bids share is left out: it comes from a passing change in how often any
        bid wins, which hardly moves the best bid.
        """
        contest, judging = self.contest[0], self.judging
        contest.common_gap += (rough - smooth - contest.common_gap) * abs(weight) / judging.recent
        gap = rough - smooth - contest.common_gap
        stake = min(outcome.value - outcome.bid, 5 * contest.stake + 1)
        contest.stake += (stake - contest.stake) / judging.recent
        # Exact minimums make the histogram nearly as good on smooth prices, so it needs less to lead.
        real = judging.real / (2 if outcome.at_most - outcome.above == 1 else 1)
        gain = stake * gap * (real * gap - ((outcome.at_most <= outcome.bid) - smooth))
        fade = abs(weight) / judging.memory
        contest.lead += math.copysign(1.0, weight) * gain - fade * contest.lead
        contest.variance += gain * gain - 2 * fade * contest.variance
        if contest.lead**2 > judging.decisive**2 * contest.variance:
            kept = judging.decisive**2 * contest.variance / contest.lead**2
            contest.lead, contest.variance = kept * contest.lead, kept * contest.variance

    def chance(self, segment: int, value: float, bid: int) -> float:
        rough = self.histogram.chance(segment, value, bid)
        if self.smooth_bids() or math.isnan(rough):
            return self.smooth.chance(segment, value, bid)
        return rough

    def note_width(self) -> int:
        return 3  # the histogram's, whether the smooth curve learned, and the smooth curve's

    def in_use(self) -> Self:
        return self._replace(histogram=self.histogram.in_use(), smooth=self.smooth.in_use())

    def check(self, notes: Floats) -> None:
        self.histogram.check(notes)

    def pool(self, others: Relatives[Self]) -> None:
        self.histogram.pool([(other.histogram, numbers) for other, numbers in others])
        self.smooth.pool([(other.smooth, numbers) for other, numbers in others])
        for name in self.contest.dtype.names or ():
            self.contest[name] = np.mean([other.contest[name] for other, _ in others])


JUDGING = Judging(
    memory=30_000.0,
    recent=200.0,
    real=0.28,
    margin=1.2,
    most_credit=20_000.0,
    challenge=0.01,
    decisive=4.0,
    hopeless=2.0,
)


def auto(parents: NDArray[np.int32], seed: int) -> Auto:
    contest = _jit.record(real="lead variance common_gap stake credit")
    return Auto(
        JUDGING, histogram(parents, seed, shared=True), smooth(parents, normal=True, uses_minimum=True), contest
    )
