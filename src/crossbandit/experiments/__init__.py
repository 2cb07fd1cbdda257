"""Sweeps over settings and seeds, comparisons of learners, and the studies of the paper's claims."""

from crossbandit.experiments.comparison import Results, simulate

__all__ = ["Results", "simulate"]
