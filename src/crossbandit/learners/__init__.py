"""Learners for cross-learning bandits on a feedback graph. They all have the interface of `Learner`."""

from crossbandit.learners.base import Decision, Learner
from crossbandit.learners.epoch import EpochLearner
from crossbandit.learners.known import KnownDistributionLearner

__all__ = ["Decision", "EpochLearner", "KnownDistributionLearner", "Learner"]
