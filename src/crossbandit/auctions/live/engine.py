"""A bidder's whole state, as compiled code sees it. Single calls, batches, replays and the service all share it."""

import itertools
from typing import NamedTuple

import numpy as np

from crossbandit import _jit
from crossbandit._jit.records import Record, Table, table
from crossbandit.auctions.arrays import Floats, Whole
from crossbandit.auctions.features.keys import MOST_KEYS, Keys
from crossbandit.auctions.formats import Format
from crossbandit.auctions.live.campaigns.accounts import Accounts, accounts
from crossbandit.auctions.live.campaigns.pacing import Pacer, pacer
from crossbandit.auctions.live.campaigns.traffic import Traffic, traffic
from crossbandit.auctions.live.clock import Clock, clock
from crossbandit.auctions.live.exchanges import Exchange, sends_bills
from crossbandit.auctions.live.forgotten import Forgotten, forgotten
from crossbandit.auctions.live.ids import Ids, ids
from crossbandit.auctions.live.model import Model, model
from crossbandit.auctions.live.pending import PendingBids, pending_bids
from crossbandit.auctions.live.routes import MOST_EXCHANGES
from crossbandit.auctions.live.watermarks import BILLS, WINS, Watermarks, watermarks
from crossbandit.auctions.policies.base import Policy
from crossbandit.auctions.ticks import Tick

_generations = itertools.count(1)


class Terms(Record):
    """The settings that can change, and what goes with them."""

    max_bid: int  # in ticks
    expire_after: float
    holdout: float
    silence_is_loss: bool
    bills_decide: bool
    campaigns: int
    breakers_closed: int  # how often an outage has ended
    first_compared: int  # the first bid in the holdout's present comparison
    first_in_doubt: int  # the first bid made at a time that the clock does not believe yet


@_jit.state
class Engine(NamedTuple):
    admitted: Whole  # see `Lock`
    generation: int  # a new one for each engine that replaces another
    tick: Tick
    auction: Format
    key: int  # of its random draws
    price_per: float
    probes: bool  # whether the policy may be overruled to end a silence
    terms: Table[Terms]
    clock: Clock
    ids: Ids
    pending: PendingBids
    forgotten: Forgotten
    exchanges: Table[Exchange]
    watermarks: Watermarks
    accounts: Accounts
    pacer: Pacer
    traffic: Traffic
    model: Model
    keys: Keys  # scratch: of the request at hand
    learned_keys: Keys  # scratch: of the bid being learned, which may be while that request is made room for
    note: Floats  # scratch: of a bid that may yet not be made

    def cost(self, ticks: float, impressions: float) -> float:
        """In currency."""
        return float(self.tick.money(ticks) * impressions / self.price_per)

    def needs_bills(self, exchange: int) -> bool:
        """Whether only a bill makes a win on this exchange final."""
        return self.terms[0].bills_decide and sends_bills(self.exchanges[exchange])

    def is_mediated(self, exchange: int) -> bool:
        """Whether so many wins go unbilled that the exchange's own auction is not the one that decides."""
        return self.needs_bills(exchange) and self.watermarks.is_silent(exchange, BILLS)

    def is_silence_usual(self, exchange: int, kind: int) -> bool:
        """Whether a bid that costs nothing gets no notice of it, as far as the exchange has shown so far."""
        has_reported_none = kind == WINS and not self.exchanges[exchange].reports_losses
        return has_reported_none or self.watermarks.is_silent(exchange, kind)

    def clear_note(self) -> None:
        for index in range(len(self.note)):
            self.note[index] = 0.0

    def replaced(self, **parts: object) -> "Engine":
        """An engine with some new parts, which shares all the others with this one."""
        return self._replace(generation=next(_generations), **parts)  # type: ignore[arg-type]


def engine(
    admitted: Whole,
    tick: Tick,
    auction: Format,
    policy: Policy,
    *,
    key: int,
    price_per: float,
    probes: bool,
    max_pending: int | None,
) -> Engine:
    exchanges = table(Exchange, MOST_EXCHANGES + 1)
    exchanges["last_serial"] = -1
    pending = pending_bids(max_pending, policy.note_width())
    return Engine(
        admitted=admitted,
        generation=next(_generations),
        tick=tick,
        auction=auction,
        key=key,
        price_per=price_per,
        probes=probes,
        terms=table(Terms),
        clock=clock(),
        ids=ids(),
        pending=pending,
        forgotten=forgotten(len(pending.bids)),
        exchanges=exchanges,
        watermarks=watermarks(len(exchanges)),
        accounts=accounts(),
        pacer=pacer(),
        traffic=traffic(),
        model=model(policy, auction),
        keys=np.zeros(MOST_KEYS, np.int64),
        learned_keys=np.zeros(MOST_KEYS, np.int64),
        note=np.zeros(policy.note_width()),
    )
