"""Learners for cross-learning bandits on a feedback graph. They all have the interface of `Learner`."""

from crossbandit.learners.adaptive import AdaptiveLearner
from crossbandit.learners.base import Learner
from crossbandit.learners.decisions import Decision
from crossbandit.learners.epoch import EpochLearner
from crossbandit.learners.known import KnownDistributionLearner
from crossbandit.learners.per_context import Exp3G, PerContextLearner, TsallisINF
from crossbandit.learners.regression import RegressionLearner
from crossbandit.learners.stochastic import ArmElimination, CrossLearningUCB
from crossbandit.learners.uniform import UniformLearner

__all__ = [
    "AdaptiveLearner",
    "ArmElimination",
    "CrossLearningUCB",
    "Decision",
    "EpochLearner",
    "Exp3G",
    "KnownDistributionLearner",
    "Learner",
    "PerContextLearner",
    "RegressionLearner",
    "TsallisINF",
    "UniformLearner",
]
