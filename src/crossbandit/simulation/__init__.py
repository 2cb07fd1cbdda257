"""Environments, the loop that plays a learner against one, and the checks that every learner should pass."""

from crossbandit.simulation.environment import Environment, Round
from crossbandit.simulation.synthetic import Auction, Bernoulli, Recorded

__all__ = ["Auction", "Bernoulli", "Environment", "Recorded", "Round"]
