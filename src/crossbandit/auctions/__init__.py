"""Bidding in first-price auctions."""
