"""The accounts, budget and pending bids of a bidder that was saved in format 1."""

from typing import Any

import numpy as np

from crossbandit.auctions.features.requests import keys_of_rows
from crossbandit.auctions.live import saving
from crossbandit.auctions.live.accounts import CURRENT
from crossbandit.auctions.live.engine import Engine
from crossbandit.auctions.live.pending import BID, EXPIRED, IN_FULL, LAPSED, NOTHING, RELEASED, WAITING, WON
from crossbandit.auctions.live.records import Records, read_ring
from crossbandit.checkpoint import Arrays

_HEARD_NOTHING_IN_TIME = 4
_UNKNOWN_PROBABILITY = 0.5  # what `outcomes.trusted` makes of NaN


def from_format_1(fresh: Engine, settings: dict[str, Any], old: Arrays) -> dict[str, Any]:
    """What `saving.dump` would have written. `fresh` has the saved settings and budget."""
    new = saving.dump(fresh, 0)
    ring, totals, ties = old["ledger.now"][0], old["books.totals"][0], old["teacher.now"][0]
    issued = int(ring["issued"])
    first = max(issued - fresh.pending.capacity, 0)
    serials, entries = (
        np.arange(first, issued),
        read_ring(old["ledger.entries"], first, issued) if issued else old["ledger.entries"],
    )
    bids = _bids(fresh, entries, serials, int(ring["oldest"]))

    chains = keys_of_rows([(path, None) for path in settings["segments"]])
    keys = chains[entries["segment"]]
    bids["key_count"] = np.count_nonzero(keys, axis=1)
    bids["first_key"] = np.cumsum(bids["key_count"]) - bids["key_count"]
    notes = np.zeros((len(bids), fresh.pending.notes.shape[1]))
    if settings["bidder"]["strategy"] == "epoch" and issued:  # the other policies have been replaced
        notes = read_ring(old["ledger.notes"], first, issued)
    waiting = bids["reservation"] == IN_FULL
    new |= {"bids": bids, "bids_unsettled": waiting, "bid_notes": notes, "bid_keys": keys[keys != 0]}
    new |= {"bids_booked": old["ledger.booked"], "id_runs": old["ledger.lives"][: ring["lives"]]}
    _set(new["bid_counters"], issued=issued, calls=issued, first_held=first, first_waiting=ring["oldest"])
    _set(new["bid_counters"], unsettled=waiting.sum(), keys=len(new["bid_keys"]))

    new["lessons"][0] = ties["lessons"]
    _set(new["exchange_habits"], bids=issued, wins=totals["wins"], spend=totals["spend"], outcomes=ties["lessons"])
    _set(new["exchange_habits"], **{name: ties[name] for name in ("ties_lose", "last_minimum", "win_rate")})
    if np.isfinite(totals["clock"]):
        _set(new["clock"], time=totals["clock"], skew=totals["skew"], believed=2)
    _set(new["clock"], offset=settings["clock_offset"])

    kept = ("auctions", "wins", "pending", "expired", "pushed_out", "spend", "overrun")
    _set(new["account_totals"], bids=issued, **{name: totals[name] for name in kept})
    _set(new["account_holdout"], **dict(zip(("auctions", "surplus", "squares"), old["books.sides"].T, strict=True)))
    period, expected = new["account_periods"][:, CURRENT], bids["expected"].astype(np.float64)
    _set(period, pending=totals["pending"], reserved=totals["reserved"], expected=expected.sum())
    _set(period, spend=totals["spend"] - old["pacer.now"][0]["spend_before"])
    if settings["budget"] and old["pacer.now"][0]["auctions"]:
        _resume_pacing(new, old["pacer.now"][0])
    return new


def _bids(fresh: Engine, entries: Records, serials: Records, oldest: int) -> Records:
    bids = np.zeros(len(entries), BID)
    same = ("time", "value", "minimum", "charge", "price", "side", "tie_step", "billed", "overran")
    _set(bids, **{name: entries[name] for name in same}, limit=entries["floor"], call=serials + 1)
    _set(bids, learned=entries["taught"], learned_minimum=entries["minimum"], multiplier=1, probability=np.nan)
    expired, booked = entries["heard"] == _HEARD_NOTHING_IN_TIME, ~np.isnan(entries["charge"])
    bids["heard"] = np.where(expired, np.where(booked, WON, NOTHING), entries["heard"])
    bids["stage"] = np.where(expired, EXPIRED, np.where(serials < oldest, LAPSED, WAITING))
    waiting = (entries["heard"] == NOTHING) & ~booked
    bids["reservation"] = np.where(waiting, IN_FULL, RELEASED)
    bids["expected"] = waiting * _UNKNOWN_PROBABILITY * fresh.tick.money(entries["price"]) / fresh.price_per
    return bids


def _resume_pacing(new: dict[str, Any], old: Any) -> None:
    """Carry on from the same point in the period, at the same multiplier."""
    plans, period = new["pacing_plans"], new["account_periods"][0, CURRENT]
    auctions, multiplier = old["auctions"], np.exp(-old["log_multiplier"])
    seconds = old["progress"] * plans["length"]
    _set(plans, auctions=auctions, multiplier=multiplier, start=old["started"] if plans["by_seconds"][0] else 0)
    _set(plans, position=seconds, recent_auctions=auctions, recent_traffic=seconds)
    committed = period["spend"] + period["expected"]
    _set(new["pacing_demands"][:, 0], auctions=auctions, committed=committed)
    _set(new["pacing_demands"][:, 0], cost=period["spend"], squares=auctions * multiplier**2)


def _set(table: Records, **columns: Any) -> None:
    for name, column in columns.items():
        table[name] = column
