"""The budget of each account, as the caller gave it, and how one is replaced."""

from functools import partial
from typing import Any

from crossbandit.auctions.live.campaigns.accounts import CURRENT, Accounts
from crossbandit.auctions.live.campaigns.budget import Budget
from crossbandit.auctions.live.campaigns.pacing import Pacer
from crossbandit.auctions.live.lock import uninterrupted
from crossbandit.errors import InputError


class Budgets:
    def __init__(self) -> None:
        self.by_account: list[Budget | None] = [None]
        self.inherited: set[int] = set()  # the accounts whose budgets a fork has copied

    def replace(self, account: int, budget: Budget | None, accounts: Accounts, pacer: Pacer, waiting: int) -> None:
        """Give an account, or the next new one, a budget. Bids from the serial `waiting` on are still in flight."""
        row = slice(account, account + 1)
        # The change is made on copies, so that Ctrl-C cannot leave half of it.
        own_accounts = Accounts._make(part[row].copy() for part in accounts)
        own_pacer = Pacer._make(part[row].copy() for part in pacer)
        if budget and account < len(self.by_account) and budget.continues(self.by_account[account]):
            own_accounts.periods[0, CURRENT].amount = budget.amount
        else:
            own_accounts.begin_budget(0, budget.amount if budget else 0.0, waiting)
            own_pacer.begin(0, budget, own_accounts)
        wholes: Any = (accounts.periods, *pacer, self.by_account)
        parts = (own_accounts.periods, *own_pacer, [budget])
        steps = [partial(whole.__setitem__, row, part) for whole, part in zip(wholes, parts, strict=True)]
        uninterrupted(*steps, partial(self.inherited.discard, account))

    def inherit(self) -> None:
        """In a forked process: its parent and each of its siblings has the same money."""
        self.inherited = {account for account, budget in enumerate(self.by_account) if budget}

    def check_own(self, account: int, campaign: str | None) -> None:
        for each, argument in ((0, ""), (account, f"campaign={campaign!r}, ")):
            if each in self.inherited:
                raise InputError(
                    "this process was forked from a bidder with a budget, and every such process would spend all of "
                    f"it: first give this one its own share, with configure({argument}budget=...)"
                )
