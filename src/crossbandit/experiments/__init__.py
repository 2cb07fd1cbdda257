"""Sweeps over settings and seeds, comparisons of learners, and the studies of the paper's claims."""
