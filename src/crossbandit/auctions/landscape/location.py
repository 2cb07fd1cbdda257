"""Where a request's price lies, roughly: a censored log-normal regression, learned by an extended Kalman filter.

    P(price ≤ t) = Φ(θ₀ ln t + θ₁ + θ₂ ln(value) + θ₃ [limit] + θ₄ ln(limit) + numbers' terms + Σ effects)

In this form (Olsen, 1978) the log likelihood of an interval is concave, and 1 / θ₀ is the deviation of ln(price). The θ
have a full covariance, so a price that scales with the value, the limit or a number is found in a few outcomes. Each
feature value has an effect with a variance of its own, under a prior whose variance is learned for each field.
"""

import math
from typing import NamedTuple

import numpy as np

from crossbandit import _jit
from crossbandit._jit import lanes
from crossbandit._jit.records import Record, Table, table
from crossbandit.auctions.arrays import Floats, Whole
from crossbandit.auctions.features.keys import FIRST_NAME
from crossbandit.auctions.formats import UNBOUNDED
from crossbandit.auctions.landscape.axis import Axis, Interval
from crossbandit.auctions.landscape.terms import FIELDS, NUMBER_BAND, UNKNOWN, USUAL, Terms

PRICE, INTERCEPT, VALUE, HAS_LIMIT, LIMIT, FIRST_NUMBER = range(6)  # the regressors; a number has a log and a line
REGRESSORS = 3 * lanes.WIDTH  # room for 21 numbers; the filter's work is quadratic, so later ones have only bands
FIRST_GUESS = 20.0  # ticks: the scale that is assumed where there is no value, until the first outcome

_START_PRECISION, _START_SHADE, _START_SLOPE = 1.5, 0.5, 0.5  # at first, ln(price) is ln(value) − 0.5 ± 1 / 1.5
_LEAST_PRECISION = 0.3  # of θ₀: prices that span more than this are left to the levels
_FARTHEST = 3.0  # deviations: an outlier pulls no harder than a price this far out
_CERTAIN = 8.0  # deviations: an outcome that is this sure teaches nothing, and further out its gradient is subnormal
_WIDEST_SIZE = 4.0  # mean absolute deviations: the same for a number
_FIRST_NUMBERS = 9  # of a feature, by which a first outlier has been found out
_CLOSED = 0.95  # the recurrence of a field whose values have nearly all been seen
_FIRST_REACH = 30.0  # in logarithms, over the count of values: before their spread is known, any value is in reach
_NARROW = 0.05  # deviations: an interval narrower than this is taken for a point
_PRECISIONS = (0.02, 1e4)  # the range of a field's prior precision
_LOGISTIC = 1.7  # scaled by this, the logistic curve is within 0.01 of the normal one, so the same priors suit it
_ROOT_TAU = math.sqrt(2 * math.pi)


class LocationTuning(NamedTuple):
    """Variances are in squared residual deviations."""

    precision_variance: float = 100.0  # the priors on θ
    intercept_variance: float = 2.0
    slope_variance: float = 2.0
    log_size_variance: float = 2.0
    size_variance: float = 0.015
    memory: float = 60_000.0  # outcomes over which what is known of θ fades by a factor e
    early_fading: float = 1.8  # and the nth exact price fades it by this over n, since first steps start far away
    censored_fading: float = 0.8  # the same for any other outcome
    window: float = 1500.0  # once the residuals' sum over this many outcomes
    alarm: float = 3.0  # has a squared z-score above this,
    response: float = 1.4e-6  # the intercept gains this variance for each unit beyond
    short_window: float = 20.0  # the same for a sudden change
    short_alarm: float = 20.0
    short_response: float = 1e-3
    sharpest: float = 1000.0  # the most that censored outcomes can raise θ₀ to,
    bluntest: float = 0.85  # and the least that they can lower it to
    outlier: float = 4.0  # deviations: an exact price further out is not believed,
    outlier_share: float = 0.2  # unless such prices near this share
    outlier_memory: float = 200.0  # of this many outcomes
    most_precision: float = 2000.0  # of an effect, so that it can still follow drift
    prior_evidence: float = 2.0  # how firmly a field's prior precision is held at first


class Filter(Record):
    outcomes: int
    regressors: int  # in use
    limits: int  # 1 once a request has had one
    values: int  # the requests that have had one,
    least_value: float  # and their range, in logarithms
    most_value: float
    residuals: float  # fading sums, over a long window and a short one
    squares: float
    recent: float
    recent_squares: float
    outliers: float  # their recent share
    fading: float  # what is still to be applied to the covariance


class Estimate(Record):
    """Of ln(price), for one request."""

    median: float
    deviation: float
    effects_variance: float  # in squared residual deviations
    missing_variance: float  # the part of that which is due to missing features
    doubt: float  # the variance that is due to θ
    log_value: float  # or NaN
    log_limit: float  # or NaN
    number: int  # counts the requests


@_jit.state
class Location(NamedTuple):
    axis: Axis
    logistic: bool  # whether the link is logistic, for the baseline of that name, which is given no exact prices
    tuning: LocationTuning
    coefficients: Floats
    covariance: Floats
    centres: Floats  # subtracted from each regressor, so that priors hold at any scale
    filter: Table[Filter]
    estimate: Table[Estimate]  # scratch
    seen: Whole  # scratch: for each field, the number of the last request that had it
    regressors: Floats  # scratch
    gain: Floats  # scratch: the covariance times the regressors

    @_jit.outline
    def predict(self, terms: Terms, count: int, log_value: float, limit: int) -> None:
        """Leave in `estimate` the `median` and `deviation` of ln(price), for the first `count` active terms."""
        x, theta, estimate, used = self.regressors, self.coefficients, self.estimate[0], self.filter[0].regressors
        if not self.filter[0].outcomes:
            self.centre_on(math.log(FIRST_GUESS) if math.isnan(log_value) else log_value, log_value)
        for index in range(used):
            x[index] = 0.0
        x[INTERCEPT] = 1.0
        if not math.isnan(log_value):
            x[VALUE] = self.within_reach(log_value) - self.centres[VALUE]
        estimate.log_value = log_value
        estimate.log_limit = self.axis.log(self.axis.sign * limit) if limit else math.nan
        if limit and self.filter[0].limits:
            x[HAS_LIMIT], x[LIMIT] = 1.0, self.axis.sign * estimate.log_limit - self.centres[LIMIT]
        score = variance = 0.0
        estimate.number += 1
        for index in range(1, count):
            term = terms.active[index]
            field, value = terms.fields[term.field], terms.values[term.value]
            # Text that is new, where values seldom are or are numbers, says no more than a missing value.
            is_closed = field.name >= FIRST_NAME and (field.regressor or field.recurrence > _CLOSED)
            is_strange = is_closed and term.value == UNKNOWN and math.isnan(term.size)
            self.seen[term.field] = 0 if is_strange else estimate.number
            own = 1 / (field.precision + value.precision)
            term.effect = value.pull * own
            score += term.effect
            variance += own
            if field.regressor and field.deviation > 0 and not math.isnan(term.size):
                at = field.regressor
                size = term.size
                if field.smallest > 0:
                    size = min(max(size, field.smallest / _WIDEST_SIZE), field.largest * _WIDEST_SIZE)
                x[at] = math.log(size) - self.centres[at] if size > 0 else 0.0
                x[at + 1] = min(max((term.size - field.average) / field.deviation, -_WIDEST_SIZE), _WIDEST_SIZE)
                term.effect += theta[at] * x[at] + theta[at + 1] * x[at + 1]
            if term.kind == NUMBER_BAND:
                terms.active[index - 1].effect += term.effect
        missing_effect, estimate.missing_variance = self.stand_in(terms)
        score += missing_effect
        variance += estimate.missing_variance
        for index in range(used):
            score += theta[index] * x[index]
        x[PRICE] = -score / theta[PRICE]
        # What is unknown of θ widens the prediction too, but never past doubling its variance.
        estimate.doubt = min(max(self.project(), 0.0), 1.0)
        estimate.effects_variance, estimate.median = variance, self.centres[PRICE] + x[PRICE]
        estimate.deviation = math.sqrt(1 + estimate.doubt + variance) / theta[PRICE]

    def within_reach(self, log_value: float) -> float:
        """The slope in the value holds only about as far beyond the values seen as those are spread."""
        sums = self.filter[0]
        if not sums.values:
            return log_value
        reach = sums.most_value - sums.least_value + _FIRST_REACH / sums.values
        return min(max(log_value, sums.least_value - reach), sums.most_value + reach)

    def stand_in(self, terms: Terms) -> tuple[float, float]:
        """The mean and the variance of the effects of the usual features that the request lacks."""
        effect = variance = 0.0
        for slot in terms.usual:
            if not slot:
                break
            if self.seen[slot] != self.estimate[0].number:
                field = terms.fields[slot]
                weight = min(max(2 * terms.presence(field) / USUAL - 1, 0.0), 1.0)
                effect += weight * field.usual_effect
                variance += weight * field.effect_variance
        return effect, variance

    def centre_on(self, log_scale: float, log_value: float) -> None:
        shade = 0.0 if math.isnan(log_value) else _START_SHADE
        self.centres[PRICE], self.centres[VALUE] = self.axis.sign * log_scale - shade, log_scale

    @_jit.outline
    def project(self) -> float:
        """Set `gain`, and return the variance of θ · x."""
        x, used, variance = self.regressors, self.filter[0].regressors, 0.0
        for at in range(0, used, lanes.WIDTH):
            total = x[0] * lanes.load(self.covariance[0], at)
            for row in range(1, used):
                total += x[row] * lanes.load(self.covariance[row], at)
            lanes.store(self.gain, at, total)
        for row in range(used):
            variance += self.gain[row] * x[row]
        return variance

    def cdf(self, log_price: float) -> float:
        score = (log_price - self.estimate[0].median) / self.estimate[0].deviation
        return 1 / (1 + math.exp(min(-_LOGISTIC * score, 700.0))) if self.logistic else _normal_cdf(score)

    def hopeful_cdf(self, log_price: float, shared: float, own: float) -> float:
        """`cdf` if the median is higher, by these many deviations of the doubt about θ and about the effects."""
        estimate = self.estimate[0]
        rise = shared * math.sqrt(estimate.doubt) + own * math.sqrt(estimate.effects_variance)
        return self.cdf(log_price - rise / self.coefficients[PRICE])

    @_jit.outline
    def update(self, terms: Terms, count: int, interval: Interval) -> None:
        """Learn from the request that was last predicted."""
        x, theta, estimate, used = self.regressors, self.coefficients, self.estimate[0], self.filter[0].regressors
        has_low, has_high = interval.above > -UNBOUNDED, interval.at_most < UNBOUNDED
        low = self.axis.log(interval.above if has_low else interval.at_most)
        high = self.axis.log(interval.at_most) if has_low and has_high else low
        shift, variance = (low + high) / 2 - estimate.median, 0.0
        x[PRICE] += shift
        for at in range(0, used, lanes.WIDTH):
            lanes.store(self.gain, at, lanes.load(self.gain, at) + shift * lanes.load(self.covariance[PRICE], at))
        for row in range(used):
            variance += self.gain[row] * x[row]
        spread = math.sqrt(1 + max(variance, 0.0) + estimate.effects_variance)
        score, exactness = theta[PRICE] * shift / spread, 0.0
        if has_low and has_high:
            gradient, curvature, exactness = _between(score, theta[PRICE] * (high - low) / (2 * spread))
        else:
            side = 1.0 if has_high else -1.0
            gradient, curvature = self.tail(min(max(side * score, -_FARTHEST), _CERTAIN))
            gradient *= side
        belief = self.belief(exactness == 1 and abs(score) > self.tuning.outlier)
        slope, bend = gradient / spread, curvature / spread**2
        exactness *= belief
        least, most = max(_LEAST_PRECISION, theta[PRICE] / 2), math.inf
        if not (has_low and has_high):  # a run of like outcomes would take θ₀ to either extreme
            least = max(least, min(self.tuning.bluntest, theta[PRICE]))
            most = max(self.tuning.sharpest, theta[PRICE])
        self.step(belief * slope, belief * bend)  # effects learn in full, since a rare dear segment looks wild at first
        if exactness > 0 or theta[PRICE] < least:
            self.sharpen(exactness, least)
        if theta[PRICE] > most:
            self.rescale(most / theta[PRICE])
        self.update_effects(terms, count, slope, bend)
        self.follow_drift(gradient)
        self.fade(exactness)
        self.enrol(terms, count)

    def belief(self, is_outlier: bool) -> float:
        """The weight of an outcome. A few wild prices are errors, and many are a change in the market."""
        sums, tuning = self.filter[0], self.tuning
        sums.outliers += (is_outlier - sums.outliers) / min(sums.outcomes + 1, tuning.outlier_memory)
        sums.outliers *= sums.outliers > 1e-9  # or it would end as a subnormal number, which is slow
        return min(sums.outliers / tuning.outlier_share, 1.0) ** 4 if is_outlier else 1.0

    def rescale(self, factor: float) -> None:
        """Change the deviation, and not the median."""
        for index in range(self.filter[0].regressors):
            self.coefficients[index] *= factor

    def tail(self, score: float) -> tuple[float, float]:
        """The first derivative, and minus the second, of the logarithm of the link."""
        if self.logistic:
            probability = 1 / (1 + math.exp(-_LOGISTIC * score))
            return _LOGISTIC * (1 - probability), _LOGISTIC**2 * probability * (1 - probability)
        hazard = _normal_density(score) / _normal_cdf(score)
        return hazard, hazard * (score + hazard)

    @_jit.outline
    def step(self, slope: float, bend: float) -> None:
        """One step of the filter along `gain`."""
        gain, used = self.gain, self.filter[0].regressors
        for at in range(0, used, lanes.WIDTH):
            gains = lanes.load(gain, at)
            lanes.store(self.coefficients, at, lanes.load(self.coefficients, at) + slope * gains)
            for row in range(used):
                lanes.store(self.covariance[row], at, lanes.load(self.covariance[row], at) - bend * gain[row] * gains)

    def sharpen(self, exactness: float, least: float) -> None:
        """An exact price's density has the factor θ₀, which is a second observation. θ₀ ends at `least` or more."""
        precision, variance = self.coefficients[PRICE], self.covariance[PRICE, PRICE]
        for at in range(0, self.filter[0].regressors, lanes.WIDTH):
            lanes.store(self.gain, at, lanes.load(self.covariance[PRICE], at))
        bend = exactness / (max(precision, least) ** 2 + exactness * variance)
        self.step(max(bend * max(precision, least), (least - precision) / variance), bend)

    def update_effects(self, terms: Terms, count: int, slope: float, bend: float) -> None:
        tuning = self.tuning
        for index in range(1, count):
            term = terms.active[index]
            field, value = terms.fields[term.field], terms.values[term.value]
            step, surprise = 3 / (min(field.outcomes, tuning.window) + 2), term.effect - field.usual_effect
            field.usual_effect += step * surprise
            field.effect_variance = (1 - step) * (field.effect_variance + step * surprise**2)
            if term.value == UNKNOWN:
                continue
            variance = 1 / (field.precision + value.precision)
            effect = value.pull * variance
            sensitivity = effect * field.precision * variance  # of the effect, to the logarithm of the prior's variance
            field.evidence += bend * sensitivity**2 - field.evidence / tuning.memory
            change = min(max(slope * sensitivity / (field.evidence + tuning.prior_evidence), -0.3), 0.3)
            value.precision = min(value.precision + bend / max(1 - bend * variance, 0.05), tuning.most_precision)
            value.pull = (effect + variance * slope) * (field.precision + value.precision)
            field.precision = min(max(field.precision * (1 - change), _PRECISIONS[0]), _PRECISIONS[1])

    def follow_drift(self, residual: float) -> None:
        """Loosen the intercept while residuals keep to one side."""
        sums, tuning = self.filter[0], self.tuning
        sums.residuals += residual - sums.residuals / tuning.window
        sums.squares += residual**2 - 2 * sums.squares / tuning.window
        sums.recent += residual - sums.recent / tuning.short_window
        sums.recent_squares += residual**2 - 2 * sums.recent_squares / tuning.short_window
        slow = max(sums.residuals**2 / (sums.squares + 1) - tuning.alarm, 0.0)
        sudden = max(sums.recent**2 / (sums.recent_squares + 0.1) - tuning.short_alarm, 0.0)
        self.covariance[INTERCEPT, INTERCEPT] += tuning.response * slow + tuning.short_response * sudden

    def fade(self, exactness: float) -> None:
        """Widen the covariance, in rare large steps, but not in a direction that outcomes have never narrowed."""
        sums, covariance, scales = self.filter[0], self.covariance, self.gain
        sums.outcomes += 1
        early = max(exactness * self.tuning.early_fading, self.tuning.censored_fading)
        sums.fading += 1 / self.tuning.memory + early / (sums.outcomes + 10)
        if sums.fading < 0.002:
            return
        for row in range(sums.regressors):
            narrowed = covariance[row, row] < 0.2 * self.coefficients[PRICE] ** 2
            narrowed &= row != PRICE or covariance[row, row] < self.tuning.precision_variance
            scales[row] = math.sqrt(1 + sums.fading) if narrowed else 1.0
        for row in range(sums.regressors):
            # Mirroring keeps it symmetric: no outcome would shrink a rounding error between the two halves.
            for column in range(row + 1):
                widened = covariance[row, column] * scales[row] * scales[column]
                covariance[column, row] = covariance[row, column] = widened
        sums.fading = 0.0

    def enrol(self, terms: Terms, count: int) -> None:
        """Note the range of values, and centre the regressors of the first limit and of each new number."""
        sums, log_limit, log_value = self.filter[0], self.estimate[0].log_limit, self.estimate[0].log_value
        if not math.isnan(log_value):
            sums.least_value = min(sums.least_value, log_value) if sums.values else log_value
            sums.most_value = max(sums.most_value, log_value) if sums.values else log_value
            sums.values += 1
        if not (sums.limits or math.isnan(log_limit)):
            sums.limits, self.centres[LIMIT] = 1, self.axis.sign * log_limit
        for index in range(count):
            field = terms.fields[terms.active[index].field]
            if field.sizes >= _FIRST_NUMBERS and not field.regressor and sums.regressors + 2 <= REGRESSORS:
                field.regressor = sums.regressors
                self.centres[sums.regressors] = math.log(field.average) if field.average > 0 else 0.0
                sums.regressors += 2


@_jit.inline
def _normal_cdf(score: float) -> float:
    return 0.5 * math.erfc(-score / math.sqrt(2))


@_jit.inline
def _normal_density(score: float) -> float:
    return math.exp(-0.5 * score * score) / _ROOT_TAU


@_jit.inline
def _between(middle: float, half: float) -> tuple[float, float, float]:
    """The gradient and curvature of ln P(score within `half` of `middle`), and how like a point that interval is."""
    if 2 * half < _NARROW or abs(middle) - half > _FARTHEST:
        trust = _FARTHEST / max(abs(middle), _FARTHEST)
        return -middle * trust, trust, 1.0
    low, high = max(-abs(middle) - half, -30.0), min(half - abs(middle), 30.0)  # the lower tail keeps its digits
    mass, at_low, at_high = _normal_cdf(high) - _normal_cdf(low), _normal_density(low), _normal_density(high)
    gradient = (at_high - at_low) / mass
    curvature = min(gradient**2 + (high * at_high - low * at_low) / mass, 1.0)
    return math.copysign(gradient, -middle), curvature, min(half * (at_low + at_high) / mass, 1.0)


def location(axis: Axis, tuning: LocationTuning, *, logistic: bool = False) -> Location:
    variances = [tuning.precision_variance, tuning.intercept_variance, tuning.slope_variance]
    variances += [tuning.intercept_variance / 3, tuning.slope_variance]
    variances += [tuning.log_size_variance, tuning.size_variance] * REGRESSORS
    # θ₂ is θ₀ times the price's slope in the value, so the two start out correlated.
    shear = np.eye(REGRESSORS)
    shear[VALUE, PRICE] = -axis.sign * _START_SLOPE
    sums = table(Filter)
    sums["regressors"] = FIRST_NUMBER
    return Location(
        axis=axis,
        logistic=logistic,
        tuning=tuning,
        coefficients=_START_PRECISION * shear[:, PRICE],
        covariance=(shear * variances[:REGRESSORS]) @ shear.T,
        centres=np.zeros(REGRESSORS),
        filter=sums,
        estimate=table(Estimate),
        seen=np.zeros(FIELDS, np.int64),
        regressors=np.zeros(REGRESSORS),
        gain=np.zeros(REGRESSORS),
    )
