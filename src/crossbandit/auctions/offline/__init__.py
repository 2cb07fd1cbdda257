"""Working from a log of one's own bids: fitting, evaluating and predicting."""
