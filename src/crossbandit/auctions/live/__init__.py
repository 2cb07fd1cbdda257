"""Bidding live: the engine, pending bids, exchanges, accounts and pacing."""
