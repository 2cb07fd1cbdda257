"""`RegressionLearner`'s own model: online Bayesian logistic regression of each arm's loss on the features.

Each arm's weights have a Gaussian posterior, updated in one step for each observation as an extended Kalman filter is,
with the prediction averaged over that posterior (MacKay 1992). A loss between 0 and 1 counts as a fractional label,
and where losses vary less than coin flips would, each observation counts for more (a quasi-likelihood).
Features are standardised as they come, so their units do not matter, and there is an intercept. Where there are
few features, each one's distance from its mean is an input too, so that its effect can bend.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit.learners import maths
from crossbandit.learners.sums import Contexts, table
from crossbandit.learners.tickets import Floats

MAX_FULL_COVARIANCE = 160  # features; beyond this a round would take several µs an arm, so only variances are kept
MAX_BENDING = 32  # features; bends double the inputs, and so make a round up to four times slower
_MEAN_DISTANCE = 0.7  # of a standardised normal feature from 0, once its tails are tamed
_COIN_VARIANCE = 0.25
_LEAST_DISPERSION = 1e-8  # keeps the update finite when a loss is predicted exactly
_LARGEST_LOGIT = 30.0  # a sigmoid is then within rounding of 0 or 1


class LogisticTuning(NamedTuple):
    """Chosen on data sets that the benchmark does not use. Halving or doubling one costs a few percent."""

    prior_variance: float = 5.0  # of each weight, times √features: more features each tend to matter less
    bend_variance: float = 0.25  # as a share of that, or 0 for no bends
    intercept_variance: float = 1.0
    linear_range: float = 2.0  # standard deviations; beyond them a feature grows as a square root, to tame long tails
    outlier_range: float = 8.0  # standard deviations; one wild value must not inflate a feature's scale for good
    standard_errors: float = 0.4  # the error in a prediction that exploration allows for
    loopless_standard_errors: float = 0.8  # playing such an arm does not test it, so a wrong lead would last
    dispersion_memory: float = 50.0  # observations: enough for a variance, and soon rid of the first large errors
    full_covariance: bool = True


@_jit.inline
def sigmoid(logit: float) -> float:
    return 1 / (1 + maths.exp(-min(max(logit, -_LARGEST_LOGIT), _LARGEST_LOGIT)))


@_jit.state
class Logistic(NamedTuple):
    contexts: Contexts
    tuning: LogisticTuning
    seen: Floats  # one number: the contexts in the two arrays below
    feature_means: Floats
    feature_variances: Floats
    dispersions: Floats  # (K, 2): fading sums of (loss − prediction)² and of loss · (1 − loss)
    weights: Floats  # (K, inputs), with the intercept last
    covariances: Floats  # (K, inputs, inputs), or (K, 1, inputs) for variances alone
    inputs: Floats  # scratch: the standardised context
    gains: Floats  # scratch: covariance @ inputs
    logits: Floats  # scratch

    @_jit.outline
    def standardise(self, context: Floats, keep: bool) -> None:
        """The context counts towards its own mean and variance, so even a feature's first value is in range."""
        width, count, tuning = self.contexts.width, self.seen[0] + 1, self.tuning
        inputs, means, variances = self.inputs, self.feature_means, self.feature_variances
        if self.contexts.tabular:
            for feature in range(width):
                inputs[feature] = feature == context[0]
        else:
            maths.copy(context[:width], inputs)
        step, curvature = 1 / count, 1 / tuning.linear_range**2
        for feature in range(width):
            deviation = inputs[feature] - means[feature]
            limit = tuning.outlier_range * math.sqrt(variances[feature]) if variances[feature] > 0 else math.inf
            deviation = min(max(deviation, -limit), limit)
            variance = (1 - step) * (variances[feature] + step * deviation * deviation)
            score = (1 - step) * deviation / math.sqrt(variance) if variance > 0 else 0.0
            inputs[feature] = score / math.sqrt(math.sqrt(1 + curvature * score * score))
            means[feature] += step * deviation if keep else 0.0
            variances[feature] = variance if keep else variances[feature]
        for feature in range(width if tuning.bend_variance else 0):
            inputs[width + feature] = abs(inputs[feature]) - _MEAN_DISTANCE
        inputs[len(inputs) - 1] = 1.0
        self.seen[0] += keep

    @_jit.outline
    def logit(self, arm: int) -> float:
        total = 0.0
        for feature in range(len(self.inputs)):
            total += self.weights[arm, feature] * self.inputs[feature]
        return total

    @_jit.outline
    def variance(self, arm: int) -> float:
        """Of the arm's logit. It leaves covariance @ inputs in `gains`."""
        inputs, gains, covariance, total = self.inputs, self.gains, self.covariances[arm], 0.0
        if self.tuning.full_covariance:
            for row in range(len(inputs)):
                gain = 0.0
                for column in range(len(inputs)):
                    gain += covariance[row, column] * inputs[column]
                gains[row] = gain
        else:
            for row in range(len(inputs)):
                gains[row] = covariance[0, row] * inputs[row]
        for row in range(len(inputs)):
            total += gains[row] * inputs[row]
        return max(total, 0.0)

    def predict(self, context: Floats, out: Floats) -> None:
        self.standardise(context, False)
        for arm in range(len(out)):
            self.logits[arm] = self.logit(arm)
        for arm in range(len(out)):  # apart, so that it compiles to vector instructions
            out[arm] = sigmoid(self.logits[arm])

    def plausible_change(self, arm: int, predicted: float, direction: float, has_loop: bool) -> float:
        """After `predict`: how much higher (1) or lower (-1) than predicted the arm's loss may well be."""
        errors = self.tuning.standard_errors if has_loop else self.tuning.loopless_standard_errors
        return abs(sigmoid(self.logits[arm] + direction * errors * math.sqrt(self.variance(arm))) - predicted)

    def observe_context(self, context: Floats) -> None:
        self.standardise(context, True)

    @_jit.outline
    def update(self, arm: int, loss: float, predicted: float) -> None:
        """After `observe_context`. It predicts afresh, because the weights may have moved since `predicted`."""
        variance, gains, covariance = self.variance(arm), self.gains, self.covariances[arm]
        shrink = 1 / math.sqrt(1 + math.pi * variance / 8)
        mean = sigmoid(shrink * self.logit(arm))
        slope, dispersion = shrink * mean * (1 - mean), self.dispersion(arm, loss, mean)
        step, precision = (loss - mean) / (dispersion + slope * variance), slope / (dispersion + slope * variance)
        for row in range(len(gains)):
            self.weights[arm, row] += step * gains[row]
        if self.tuning.full_covariance:
            for row in range(len(gains)):
                factor = precision * gains[row]
                for column in range(len(gains)):
                    covariance[row, column] -= factor * gains[column]
        else:
            for row in range(len(gains)):
                covariance[0, row] -= precision * gains[row] * gains[row]

    def dispersion(self, arm: int, loss: float, mean: float) -> float:
        """The variance of the arm's loss, as a share of a coin flip's with the same mean. It is 1 for 0s and 1s."""
        sums, kept = self.dispersions[arm], 1 - 1 / self.tuning.dispersion_memory
        sums[0], sums[1] = kept * sums[0] + (loss - mean) ** 2, kept * sums[1] + max(loss * (1 - loss), 0.0)
        return float(max(sums[0] / (sums[0] + sums[1]), _LEAST_DISPERSION)) if sums[1] else 1.0

    def saved(self) -> dict[str, NDArray[Any]]:
        return {
            "contexts_seen": self.seen,
            "feature_means": self.feature_means,
            "feature_variances": self.feature_variances,
            "dispersions": self.dispersions,
            "weights": self.weights,
            "covariances": self.covariances,
        }


def logistic(arms: int, contexts: Contexts, tuning: LogisticTuning | None = None) -> Logistic:
    width = contexts.width
    if tuning is None:
        tuning = LogisticTuning(full_covariance=width <= MAX_FULL_COVARIANCE)
        if contexts.tabular or width > MAX_BENDING:
            tuning = tuning._replace(bend_variance=0.0)
    shares = [1.0, tuning.bend_variance] if tuning.bend_variance else [1.0]
    inputs = len(shares) * width + 1
    covariances = table(arms, inputs if tuning.full_covariance else 1, inputs)
    prior = np.append(np.repeat(shares, width) * tuning.prior_variance / math.sqrt(width), tuning.intercept_variance)
    covariances[:] = np.diag(prior) if tuning.full_covariance else prior
    return Logistic(
        contexts=contexts,
        tuning=tuning,
        seen=np.zeros(1),
        feature_means=np.zeros(width),
        feature_variances=np.zeros(width),
        dispersions=np.tile([_COIN_VARIANCE, 0.0], (arms, 1)),  # as if one coin flip had been seen
        weights=table(arms, inputs),
        covariances=covariances,
        inputs=np.zeros(inputs),
        gains=np.zeros(inputs),
        logits=np.zeros(arms),
    )
