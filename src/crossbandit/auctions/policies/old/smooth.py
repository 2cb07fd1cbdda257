"""The smooth win curves that industry uses, learned online:

    P(win) = G(θ₀ + θ₁ ln(bid / value) + θ₂ ln(value) + the effects of the segment and its ancestors)

With G logistic and only wins and losses used, this is the logistic win-rate model. With G normal and exact minimums
used too, it is the censored log-normal model. Each outcome takes one Newton step, as in an extended Kalman filter.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit.auctions.policies.old.base import Floats, Outcome, Relatives, Request

_START = (1.0, 2.0, 0.0)  # θ before any outcome
_START_INFORMATION = (0.25, 0.5, 0.25)
_LEAST_SLOPE = 0.05
_FARTHEST = 6.0  # an outlier pulls no harder than a score this far out
SUM, EVIDENCE = range(2)  # a segment's effect is SUM / (EVIDENCE + 1 / the variance of effects)


class Pace(NamedTuple):
    memory: float  # outcomes over which information fades by a factor e
    window: float  # outcomes over which surprise is summed
    alarm: float  # the squared z-score of that sum beyond which θ₀ is loosened
    haste: float
    drift: float  # the variance that θ₀ gains with each outcome
    dither: float  # standard errors of the slope by which bids vary, so that the slope can be learned
    most_evidence: float  # of a segment's effect


@_jit.state
class Smooth(NamedTuple):
    normal: bool
    uses_minimum: bool
    pace: Pace
    parents: NDArray[np.int32]
    now: NDArray[Any]  # one record: see `smooth`
    theta: Floats
    information: Floats
    effects: Floats  # for each segment, SUM and EVIDENCE

    def intercept(self, segment: int, log_value: float) -> tuple[float, float, float]:
        """The score of bidding the whole value, its variance from segments, and its slope in their log variance."""
        now = self.now[0]
        score = self.theta[0] + self.theta[2] * (log_value - now.centre) * (now.outcomes > 0)
        variance = slope = 0.0
        while segment:
            doubt = 1 / (min(self.effects[segment, EVIDENCE], self.pace.most_evidence) + now.firmness)
            effect = self.effects[segment, SUM] * doubt
            score, variance, slope = score + effect, variance + doubt, slope + effect * doubt * now.firmness
            segment = self.parents[segment]
        return score, variance, slope

    def flattening(self, variance: float) -> float:
        """The factor on a score that averages the curve over what is not yet known of a segment."""
        return 1 / math.sqrt(1 + variance * (1.0 if self.normal else math.pi / 8)) if variance else 1.0

    def tail(self, score: float) -> tuple[float, float, float]:
        """G, and the first derivative and minus the second derivative of ln G."""
        if not self.normal:
            chance = 1 / (1 + math.exp(min(-score, 50.0)))
            return chance, 1 - chance, chance * (1 - chance)
        score = max(score, -25.0)
        chance = 0.5 * math.erfc(-score / math.sqrt(2))
        hazard = math.exp(-0.5 * min(score, 25.0) ** 2) / (math.sqrt(2 * math.pi) * chance)
        return chance, hazard, hazard * (score + hazard)

    def chance(self, segment: int, value: float, bid: int) -> float:
        value = max(value, 1.0)
        score, variance, _ = self.intercept(segment, math.log(value))
        return self.tail(self.flattening(variance) * (score + self.theta[1] * math.log(max(bid, 0.5) / value)))[0]

    @_jit.outline
    def price(self, request: Request, note: Floats) -> int:
        """At the best bid, bid / (worth − bid) = θ₁ (ln G)'. Newton's method finds ln(bid / worth), from the last."""
        score, variance, _ = self.intercept(request.segment, math.log(request.value))
        now, flat = self.now[0], self.flattening(variance)
        score, slope = flat * score, flat * self.theta[1]
        if request.worth != request.value:
            score += slope * math.log(request.worth / request.value)
        share, log_share = now.share, now.log_share
        for _ in range(20):
            _, rise, bend = self.tail(score + slope * log_share)
            gap = slope * rise * (1 - share) - share
            step = gap / (slope * slope * bend * (1 - share) + slope * rise * share + share)
            log_share = min(log_share + min(max(step, -1.0), 1.0), 0.5 * log_share)
            share = math.exp(log_share)
            if abs(step * slope) < 0.15:
                break
        now.share, now.log_share = share, log_share
        wobble = (2 * request.draw - 1) * min(self.pace.dither * now.slope_error, 0.9)
        price = request.worth * share * (1 + wobble * (1 - share))
        return min(max(int(price + 0.5), request.low), request.high)

    def learn(self, outcome: Outcome, note: Floats, undo: bool) -> None:
        self.learn_and_recall(outcome, note, undo)

    @_jit.outline
    def learn_and_recall(self, outcome: Outcome, note: Floats, undo: bool) -> float:
        """Learn an outcome. Returns the chance that the bid had beforehand."""
        now, slope, log_value = self.now[0], self.theta[1], math.log(max(outcome.value, 1.0))
        if not undo:
            note[-1] = now.outcomes
            now.outcomes += 1
            now.centre = log_value if now.outcomes == 1 else now.centre
        weight = -math.exp(min(note[-1] - now.outcomes, 0.0) / self.pace.memory) if undo else 1.0
        score, variance, firmness_slope = self.intercept(outcome.segment, log_value)

        flat = self.flattening(variance)
        side = 1.0 if outcome.at_most <= outcome.bid else -1.0
        log_share = math.log(max(outcome.bid, 0.5)) - log_value
        likelihood, gradient, curvature = self.tail(max(side * flat * (score + slope * log_share), -_FARTHEST))
        gradient *= side
        stretch = 0.0  # an exact minimum's density also has the factor θ₁
        if self.uses_minimum and outcome.at_most - outcome.above == 1:
            log_share, stretch = math.log(max(outcome.at_most - 0.5, 0.3)) - log_value, 1 / slope
            at = min(max(flat * (score + slope * log_share), -_FARTHEST), _FARTHEST)
            gradient, curvature = (-at, 1.0) if self.normal else (1 - 2 * self.tail(at)[0], 1 / 3)

        gradient, curvature = weight * flat * gradient, max(weight, 0.0) * flat * flat * curvature
        self.step((1.0, log_share, log_value - now.centre), gradient, curvature, weight * stretch)
        if outcome.segment:
            evidence = curvature / max(1 - curvature * variance, flat * flat)
            self.step_effects(outcome.segment, gradient, evidence, firmness_slope)
        return likelihood if side > 0 else 1 - likelihood

    def step(self, x: tuple[float, float, float], gradient: float, curvature: float, stretch: float) -> None:
        now, pace, h = self.now[0], self.pace, self.information
        now.residual += gradient - now.residual / pace.window
        now.residual_variance += gradient * gradient - 2 * now.residual_variance / pace.window
        excess = max(now.residual**2 / (now.residual_variance + 1) - pace.alarm, 0.0)
        loosening = pace.drift + pace.haste * excess
        # Memory starts short, because the first steps were taken from far away.
        fade = 1 / min(pace.memory, 10 + now.outcomes / 2)
        column, loss = (h[0, 0], h[0, 1], h[0, 2]), loosening / (1 + loosening * h[0, 0])
        for i in range(3):
            for j in range(3):
                h[i, j] = (h[i, j] - loss * column[i] * column[j]) * (1 - fade) + curvature * x[i] * x[j]
            h[i, i] += fade * _START_INFORMATION[i]
        h[1, 1] += max(stretch, 0.0) / self.theta[1]

        a, b, c = (
            h[1, 1] * h[2, 2] - h[1, 2] ** 2,
            h[0, 2] * h[1, 2] - h[0, 1] * h[2, 2],
            h[0, 1] * h[1, 2] - h[0, 2] * h[1, 1],
        )
        d, e, f = (
            h[0, 0] * h[2, 2] - h[0, 2] ** 2,
            h[0, 1] * h[0, 2] - h[0, 0] * h[1, 2],
            h[0, 0] * h[1, 1] - h[0, 1] ** 2,
        )
        scale = 1 / (h[0, 0] * a + h[0, 1] * b + h[0, 2] * c)
        g = (gradient * scale, (gradient * x[1] + stretch) * scale, gradient * x[2] * scale)
        self.theta[0] += a * g[0] + b * g[1] + c * g[2]
        self.theta[1] = min(
            max(self.theta[1] + b * g[0] + d * g[1] + e * g[2], 0.5 * self.theta[1], _LEAST_SLOPE), 200.0
        )
        self.theta[2] += c * g[0] + e * g[1] + f * g[2]
        now.slope_error = math.sqrt(max(d * scale, 0.0)) / self.theta[1]

    def step_effects(self, segment: int, gradient: float, curvature: float, firmness_slope: float) -> None:
        now = self.now[0]
        while segment:
            known = min(self.effects[segment, EVIDENCE], self.pace.most_evidence) + now.firmness
            effect = (self.effects[segment, SUM] + gradient) / known
            self.effects[segment, EVIDENCE] += curvature
            known = min(self.effects[segment, EVIDENCE], self.pace.most_evidence) + now.firmness
            self.effects[segment, SUM] = effect * known
            segment = self.parents[segment]
        # How much segments differ is learned as well, so that alike ones cost nothing.
        now.firmness_information += curvature * firmness_slope**2 - now.firmness_information / self.pace.memory
        change = gradient * firmness_slope / (now.firmness_information + 2)
        now.firmness = min(max(now.firmness * (1 - min(max(change, -0.5), 0.5)), 0.1), 1000.0)

    def note_width(self) -> int:
        return 1

    def in_use(self) -> Self:
        known = np.flatnonzero(self.effects[:, EVIDENCE]).max(initial=0) + 1
        return self._replace(parents=self.parents[:0], effects=self.effects[:known])

    def check(self, notes: Floats) -> None:
        pass

    def pool(self, others: Relatives[Self]) -> None:
        """The shared terms are averaged, since each relative knows them well. Evidence about segments adds up."""
        now, start = self.now[0], self.effects.copy()
        gains = np.array([other.now[0].outcomes - now.outcomes for other, _ in others])
        if not gains.any():
            return
        busiest, outcomes = others[int(gains.argmax())][0], now.outcomes + gains.sum()
        self.now[:], self.information[:], self.theta[:] = busiest.now, busiest.information, 0.0
        now.outcomes = outcomes

        def known(effects: Floats) -> Floats:
            return np.minimum(effects[:, EVIDENCE], self.pace.most_evidence) + float(now.firmness)

        moves = np.zeros(len(start))
        for (other, numbers), share in zip(others, gains / gains.sum(), strict=True):
            self.theta[:] += share * other.theta
            self.theta[0] += share * other.theta[2] * (now.centre - other.now[0].centre)
            before, after = start[numbers], other.effects[: len(numbers)]
            gained = after[:, EVIDENCE] - before[:, EVIDENCE]
            moves[numbers] += (known(before) + gained) * (after[:, SUM] / known(after) - before[:, SUM] / known(before))
            self.effects[numbers, EVIDENCE] += gained
        weight = known(start) + self.effects[:, EVIDENCE] - start[:, EVIDENCE]
        self.effects[:, SUM] = (start[:, SUM] / known(start) + moves / weight) * known(self.effects)


PACE = Pace(memory=25_000.0, window=1500.0, alarm=3.0, haste=2e-6, drift=1.5e-8, dither=2.0, most_evidence=700.0)


def smooth(parents: NDArray[np.int32], *, normal: bool, uses_minimum: bool) -> Smooth:
    # `centre` is the first ln(value), `share` the last best bid over worth, `firmness` 1 / the variance of effects.
    now = _jit.record(
        whole="outcomes",
        real="centre share log_share slope_error residual residual_variance firmness firmness_information",
    )
    now["share"], now["log_share"], now["slope_error"], now["firmness"] = 0.5, math.log(0.5), 1.0, 2.0
    theta, information = np.array(_START), np.diag(_START_INFORMATION)
    return Smooth(normal, uses_minimum, PACE, parents, now, theta, information, np.zeros((len(parents), 2)))
