"""Feedback graphs: which arms' losses playing an arm reveals."""

from crossbandit.graphs.graph import FeedbackGraph

__all__ = ["FeedbackGraph"]
