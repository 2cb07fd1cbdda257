"""Policies that were saved in format 1."""

from typing import Any

from crossbandit.auctions.policies.base import Policy
from crossbandit.checkpoint import Arrays


def from_format_1(fresh: Policy, settings: dict[str, Any], arrays: Arrays) -> Policy:
    """`fresh`, once it has learned what a bidder of format 1 knew. The rest is that whole checkpoint."""
    prefix = "teacher.strategy."
    return fresh.restored({}, {name.removeprefix(prefix): array for name, array in arrays.items()})
