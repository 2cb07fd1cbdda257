"""Budgets, and the accounts and pacing that keep to them.

Account 0 covers every bid. Each campaign has an account of its own, so its bids are booked in two.
"""
