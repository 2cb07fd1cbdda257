"""The accounts, budget and pending bids of a bidder that was saved in format 1, in the tables of format 2."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbandit.auctions.features.requests import keys_of_rows
from crossbandit.auctions.live.rings import read_ring
from crossbandit.auctions.ticks import tick_of
from crossbandit.checkpoint import Arrays
from crossbandit.migrations.format_2 import EXPIRED, IN_FULL, LAPSED, NOTHING, RELEASED, WAITING, WON
from crossbandit.migrations.tables import NO_ROWS, columns_of, table_of

_HEARD_NOTHING_IN_TIME = 4
_UNKNOWN_PROBABILITY = 0.5


def from_format_1(settings: dict[str, Any], old: Arrays) -> dict[str, Any]:
    ring, totals, ties = old["ledger.now"][0], old["books.totals"][0], old["teacher.now"][0]
    issued = int(ring["issued"])
    first = max(issued - settings["bidder"]["max_pending"], 0)
    entries = read_ring(old["ledger.entries"], first, issued) if issued else old["ledger.entries"][:0]
    keys = keys_of_rows([(path, None) for path in settings["segments"]])[entries["segment"]]
    bids = _bids(settings["bidder"], entries, np.arange(first, issued) < ring["oldest"], np.count_nonzero(keys, axis=1))
    keeps_notes = settings["bidder"]["strategy"] == "epoch" and issued  # the other policies have been replaced

    spend = totals["spend"] - old["pacer.now"][0]["spend_before"]
    amount = settings["budget"]["amount"] if settings["budget"] else 0.0
    periods = table_of((1, 2), amount=[amount, 0.0], spend=[spend, 0.0], overrun=0.0, baseline_spend=0.0)
    counts = {name: totals[name] for name in ("auctions", "wins", "expired", "pushed_out", "spend", "overrun")}
    habits = {name: ties[name] for name in ("ties_lose", "last_minimum", "win_rate")}
    habits |= {"bids": issued, "wins": totals["wins"], "spend": totals["spend"], "outcomes": ties["lessons"]}
    clock = {"time": totals["clock"], "skew": totals["skew"], "believed": 2} if np.isfinite(totals["clock"]) else {}
    sides = dict(zip(("auctions", "surplus", "squares"), old["books.sides"].T, strict=True))
    unknown = ("terms", "traffic_progress", "traffic_slots", "traffic_log", "traffic_logged", "exchange_notices")
    return {
        **dict.fromkeys(unknown, NO_ROWS),
        **_pacing(settings, old["pacer.now"][0], spend, bids["expected"].sum(dtype=np.float64)),
        "lessons": np.array([ties["lessons"]]),
        "clock": table_of(1, offset=settings["clock_offset"], **clock),
        "exchange_habits": table_of(1, **habits, reported=0.0, unreported=0.0, billed=0.0, unbilled=0.0),
        "account_totals": table_of(1, bids=issued, first_of_period=0, **counts),
        "account_periods": periods,
        "account_holdout": table_of((1, 3), **sides),
        "bid_counters": table_of(
            1, issued=issued, first_held=first, first_waiting=ring["oldest"], keys=np.count_nonzero(keys)
        ),
        "bid_capacity": np.array([settings["bidder"]["max_pending"]]),
        "bids": bids,
        "bid_notes": read_ring(old["ledger.notes"], first, issued) if keeps_notes else NO_ROWS,
        "bid_keys": keys[keys != 0],
        "bids_booked": old["ledger.booked"],
        "id_runs": old["ledger.lives"][: ring["lives"]],
    }


def _bids(settings: dict[str, Any], entries: Any, has_lapsed: Any, key_counts: Any) -> NDArray[Any]:
    is_expired = entries["heard"] == _HEARD_NOTHING_IN_TIME
    is_booked = ~np.isnan(entries["charge"])
    is_waiting = (entries["heard"] == NOTHING) & ~is_booked
    cost = tick_of(settings["tick"]).money(entries["price"]) / settings["price_per"]
    return table_of(
        len(entries),
        **columns_of(entries, "time value minimum charge price side billed overran"),
        limit=entries["floor"],
        learned=entries["taught"],
        heard=np.where(is_expired, np.where(is_booked, WON, NOTHING), entries["heard"]),
        stage=np.where(is_expired, EXPIRED, np.where(has_lapsed, LAPSED, WAITING)),
        reservation=np.where(is_waiting, IN_FULL, RELEASED),
        expected=(is_waiting * _UNKNOWN_PROBABILITY * cost).astype(np.float32),
        key_count=key_counts,
        first_key=np.cumsum(key_counts) - key_counts,
        multiplier=1.0,
        probability=np.nan,
        exchange=0,
        campaign=0,
        auction=0,
    )


def _pacing(settings: dict[str, Any], old: Any, spend: float, expected: float) -> dict[str, Any]:
    """Carry on from the same point in the period, at the same multiplier."""
    budget, auctions = settings["budget"], old["auctions"]
    if not (budget and auctions):
        return {"pacing_plans": NO_ROWS, "pacing_demands": NO_ROWS}
    multiplier = np.exp(-old["log_multiplier"])
    seconds = old["progress"] * (budget["seconds"] or budget["auctions"])
    plans = table_of(
        1,
        auctions=auctions,
        multiplier=multiplier,
        start=old["started"] if budget["seconds"] else 0.0,
        recent_auctions=auctions,
        recent_traffic=seconds,
    )
    ours = {"auctions": auctions, "committed": spend + expected, "cost": spend, "squares": auctions * multiplier**2}
    return {"pacing_plans": plans, "pacing_demands": table_of((1, 2), **{name: [x, 0] for name, x in ours.items()})}
