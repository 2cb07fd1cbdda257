"""Learners for cross-learning bandits on a feedback graph. They all have the interface of `Learner`."""

from crossbandit.learners.adaptive import AdaptiveLearner
from crossbandit.learners.base import Decision, Learner
from crossbandit.learners.epoch import EpochLearner
from crossbandit.learners.known import KnownDistributionLearner
from crossbandit.learners.per_context import PerContextLearner
from crossbandit.learners.ucb import CrossLearningUCB
from crossbandit.learners.uniform import UniformLearner

__all__ = [
    "AdaptiveLearner",
    "CrossLearningUCB",
    "Decision",
    "EpochLearner",
    "KnownDistributionLearner",
    "Learner",
    "PerContextLearner",
    "UniformLearner",
]
