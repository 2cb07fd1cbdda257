"""Sweeps over settings and seeds, comparisons of learners, and the studies of the paper's claims."""

from crossbandit.experiments.comparison import DEFAULT_LEARNERS, Results, columns, simulate

__all__ = ["DEFAULT_LEARNERS", "Results", "columns", "simulate"]
