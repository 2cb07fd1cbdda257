"""A bidder at work: making bids, taking notices, and keeping the accounts.

Two invariants hold however notices are delivered:

1. Each bid is learned once, in the order of bidding, behind a watermark that only notices move (`cursors`).
2. A bid counts against its budget until there is evidence that it will not be charged (`settlement`).

`engine` declares the state. A bid goes through `bidding`, and a notice through `notices`.
"""
