"""The user's own regressor in `RegressionLearner`: Python makes the predictions, and compiled code explores."""

import copy
import math
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit.errors import InputError
from crossbandit.learners import guards, maths, tickets
from crossbandit.learners.sums import Contexts
from crossbandit.learners.tickets import Floats

_DIVERGED = 1e6  # no fitted model predicts so much for losses in [0, 1]


class PredictionsTuning(NamedTuple):
    standard_errors: float = 0.4  # as for the built-in model
    loopless_standard_errors: float = 0.8
    prior_squared_error: float = 0.25  # the largest variance that a loss can have


@_jit.state
class Predictions(NamedTuple):
    """A regressor gives no uncertainty, so take that of least squares: √(parameters × mean squared error / n)."""

    tuning: PredictionsTuning
    parameters: int
    latest: Floats
    observations: Floats
    squared_errors: Floats

    def predict(self, context: Floats, out: Floats) -> None:
        maths.copy(self.latest, out)

    def plausible_change(self, arm: int, predicted: float, direction: float, has_loop: bool) -> float:
        count = self.observations[arm] + 1
        noise = (self.tuning.prior_squared_error + self.squared_errors[arm]) / count
        errors = self.tuning.standard_errors if has_loop else self.tuning.loopless_standard_errors
        return errors * math.sqrt(min(self.parameters * noise / count, 1.0))

    def observe_context(self, context: Floats) -> None:
        pass

    def update(self, arm: int, loss: float, predicted: float) -> None:
        self.observations[arm] += 1
        self.squared_errors[arm] += min((loss - predicted) ** 2, 1.0)

    def saved(self) -> dict[str, NDArray[Any]]:
        return {"observations": self.observations, "squared_errors": self.squared_errors}


class Regressors:
    """A copy of the regressor for each arm, and wrappers that call them around the compiled entries of `guards`."""

    def __init__(self, regressor: Any, arms: int, contexts: Contexts) -> None:
        if isinstance(regressor, type) or not all(hasattr(regressor, name) for name in ("partial_fit", "predict")):
            raise InputError(f"regressor must be an object with the methods partial_fit and predict, not {regressor!r}")
        self.models, self.contexts = [copy.deepcopy(regressor) for _ in range(arms)], contexts
        self.predictions = Predictions(PredictionsTuning(), contexts.width + 1, *np.zeros((3, arms)))
        self.fitted = [False] * arms
        self.lock = threading.RLock()  # `with` on a lock written in C releases it even on Ctrl-C
        _everyone.add(self)

    def predicting(self, entry: Callable[..., int]) -> Callable[..., int]:
        def call(*arguments: Any) -> int:
            index, features = arguments[-4:-2]
            row = self._row(index, features)
            if row is None:
                return guards.BAD_CONTEXT
            with self.lock:
                for arm, model in enumerate(self.models):
                    # An arm with no data is predicted to lose nothing, so that it is tried.
                    self.predictions.latest[arm] = _prediction(model, row) if self.fitted[arm] else 0.0
                return entry(*arguments)

        return call

    def learning(self, entry: Callable[..., int]) -> Callable[..., int]:
        def call(ticket: Floats, losses: Floats, *identity: Any) -> int:
            _, weights, context = tickets.parts(ticket, len(self.models))
            with self.lock:
                if fault := entry(ticket, losses, *identity):
                    return fault
                for arm, loss in zip(weights.nonzero()[0], losses, strict=True):
                    self.models[arm].partial_fit(
                        self._row(context[0], context[: self.contexts.width]), np.array([loss])
                    )
                    self.fitted[arm] = True
            return guards.OK

        return call

    def _row(self, index: float, features: Floats) -> Floats | None:
        """The context as scikit-learn takes it, or None if it is not valid."""
        width = self.contexts.width
        if self.contexts.tabular:
            return np.eye(1, width, int(index)) if index < width else None
        return (
            np.array(features, ndmin=2) if len(features) == width and (abs(features) <= guards.LARGEST).all() else None
        )


def _prediction(model: Any, row: Floats) -> float:
    predicted = float(np.ravel(model.predict(row))[0])
    if not abs(predicted) <= _DIVERGED:
        raise InputError(
            f"the regressor predicted a loss of {predicted:.3g}, so it has diverged: scale the features, lower its "
            "learning rate, or leave it out to use the built-in model"
        )
    return predicted


_everyone: weakref.WeakSet[Regressors] = weakref.WeakSet()


def _replace_locks() -> None:
    """The thread that held a lock does not exist in a forked child."""
    for regressors in _everyone:
        regressors.lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_replace_locks)
