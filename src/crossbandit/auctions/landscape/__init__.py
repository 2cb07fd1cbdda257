"""The bid landscape: the distribution of a hidden price given a request, learned online from intervals.

It is ours, and has no proof; docs/landscape.md has the maths. It knows nothing of money or bids. `model.py` is the
place to start reading.
"""
