"""Replaying a log that has every auction's price: the loop, the hindsight policy and the metrics."""
