"""Learners by name, and how any learner is made to fit an environment."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from crossbandit import learners
from crossbandit.errors import InputError
from crossbandit.graphs.graph import FeedbackGraph
from crossbandit.simulation.environment import Environment

Maker = Callable[..., Any]


def _without_graph(maker: Maker, graph: FeedbackGraph, **settings: Any) -> Any:
    return maker(graph.self_loops_only(), **settings)


MAKERS: dict[str, Maker] = {
    "adaptive": learners.AdaptiveLearner,
    "regression": learners.RegressionLearner,
    "epoch": learners.EpochLearner,
    "epoch-theory": partial(learners.EpochLearner, tuning="theory"),
    "epoch-uncorrected": partial(learners.EpochLearner, correction=False),
    "known": learners.KnownDistributionLearner,
    "known-uncorrected": partial(learners.KnownDistributionLearner, correction=False),
    "schneider-zimmert": partial(_without_graph, learners.EpochLearner),
    "per-context": learners.PerContextLearner,
    "per-context-bandit": partial(_without_graph, learners.PerContextLearner),
    "exp3g": learners.Exp3G,
    "tsallis-inf": learners.TsallisINF,
    "elimination": learners.ArmElimination,
    "ucb": learners.CrossLearningUCB,
    "uniform": learners.UniformLearner,
}


def maker_of(learner: str | Maker) -> Maker:
    if callable(learner):
        return learner
    if not isinstance(learner, str):
        raise InputError(f"each run needs a fresh learner: give a name, a class or a function, not {learner!r}")
    if learner not in MAKERS:
        raise InputError(f"unknown learner {learner!r}: choose from {', '.join(MAKERS)}")
    return MAKERS[learner]


def make(learner: str | Maker, environment: Environment, horizon: int, seed: int) -> Any:
    """Call `maker(graph, ...)` with those of `contexts` or `features`, `horizon` and `seed` that it takes.

    A maker that names `context_probabilities` gets those too. What a `functools.partial` has set is left alone.
    """
    maker = maker_of(learner)
    parameters = inspect.signature(maker).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    offered: dict[str, Any] = {**environment.contexts.keywords(), "horizon": horizon, "seed": seed}
    if "context_probabilities" in parameters:
        if environment.context_probabilities is None:
            raise InputError("this learner needs a table of contexts whose probabilities are known")
        offered["context_probabilities"] = environment.context_probabilities
    elif not (takes_any or environment.contexts.tabular or "features" in parameters) and "contexts" in parameters:
        raise InputError("this learner needs a table of contexts, and the environment has features")
    fixed = maker.keywords if isinstance(maker, partial) else {}
    taken = {name: value for name, value in offered.items() if (takes_any or name in parameters) and name not in fixed}
    return maker(environment.graph, **taken)
