"""Bidding live: the engine, pending bids, each exchange's habits, accounts, pacing and the holdout."""
