"""An engine's part of a checkpoint, without its policy. The names here are the file format, whatever the code's are."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbandit.auctions import formats
from crossbandit.auctions.features.keys import MOST_KEYS
from crossbandit.auctions.live.engine import Engine
from crossbandit.auctions.live.holdout import BASELINE
from crossbandit.auctions.live.ids import LARGEST_BASE
from crossbandit.auctions.live.records import read_ring, write_ring
from crossbandit.checkpoint import Arrays


def _tables(engine: Engine, exchanges: int) -> dict[str, NDArray[Any]]:
    """Views of the rows in use, of all but the rings."""
    accounts, habits, pending = engine.terms[0].campaigns + 1, engine.model.exchanges, engine.pending
    return {
        "terms": engine.terms,
        "lessons": engine.model.lessons,
        "clock": engine.clock.readings,
        "traffic_progress": engine.traffic.progress[:accounts],
        "traffic_slots": engine.traffic.slots[:accounts],
        "traffic_log": engine.traffic.log,
        "traffic_logged": engine.traffic.logged,
        "exchange_habits": habits.habits[: exchanges + 1],
        "exchange_notices": habits.notices[: exchanges + 1],
        "exchange_delays": habits.delays[: exchanges + 1],
        "exchange_delay_shares": habits.later[: exchanges + 1],
        "account_totals": engine.accounts.totals[:accounts],
        "account_periods": engine.accounts.periods[:accounts],
        "account_holdout": engine.accounts.sides[:accounts],
        "pacing_plans": engine.pacer.plans[:accounts],
        "pacing_demands": engine.pacer.demands[:accounts],
        "bid_counters": pending.counters,
        "bids_reviewed": engine.outcomes.reviewed,
    }


def dump(engine: Engine, exchanges: int) -> dict[str, NDArray[Any]]:
    pending, counters = engine.pending, engine.pending.counters[0]
    first, last = counters.first_held, counters.issued
    return {
        name: table.view(np.uint8).copy().view(table.dtype) for name, table in _tables(engine, exchanges).items()
    } | {
        "id_runs": engine.ids.runs[: engine.ids.used[0]].copy(),
        "bid_capacity": np.array([pending.capacity]),
        "bids": read_ring(pending.bids, first, last),
        "bids_unsettled": read_ring(pending.unsettled, first, last),
        "bid_notes": read_ring(pending.notes, first, last),
        "bid_keys": read_ring(pending.keys, counters.keys - pending.keys_held(), counters.keys),
        "bids_booked": pending.booked[: last // 8 + 1].copy(),
    }


def restored(fresh: Engine, exchanges: int, arrays: Arrays) -> Engine:
    """`fresh`, which already has the saved campaigns, with the rest of what `dump` gave. ValueError if damaged."""
    pending, campaigns = fresh.pending, fresh.terms[0].campaigns
    capacity, bids, runs = int(arrays["bid_capacity"][0]), arrays["bids"], arrays["id_runs"]
    _require(pending.capacity <= capacity <= pending.most_capacity and len(bids) <= capacity, "the capacity")
    pending = pending.resized(capacity).with_room(len(arrays["bid_keys"]))
    engine = fresh.replaced(pending=pending)
    for name, table in _tables(engine, exchanges).items():
        _require((arrays[name].shape, arrays[name].dtype.names) == (table.shape, table.dtype.names), name)
        table[...] = arrays[name]

    counters, notices = pending.counters[0], engine.model.exchanges.notices
    _require(0 <= counters.first_held <= counters.first_waiting <= counters.issued, "the count of bids")
    _require(bids.dtype.names == pending.bids.dtype.names and engine.terms[0].campaigns == campaigns, "a table")
    _require(_within(engine.traffic.progress["slot"], len(engine.traffic.logged) - 1), "the time of day")
    _require(
        _within(np.r_[notices["longest"], notices["median"]], engine.model.exchanges.delays.shape[2] - 1), "a delay"
    )
    _require(len(runs) > 0 and _within(runs, LARGEST_BASE), "an id")
    most = {"exchange": exchanges, "campaign": campaigns, "side": BASELINE, "key_count": MOST_KEYS, "price": 2**53}
    for name, highest in (most | {"auction": len(formats.NAMES) - 1, "tie_step": 1}).items():
        _require(_within(bids[name], highest), f"a bid's {name}")
    _require(bids["key_count"].sum() == len(arrays["bid_keys"]), "a bid's features")
    for name, ring in (("bids", pending.bids), ("bids_unsettled", pending.unsettled), ("bid_notes", pending.notes)):
        _require(arrays[name].shape == (counters.issued - counters.first_held, *ring.shape[1:]), name)
        write_ring(ring, counters.first_held, arrays[name])
    write_ring(pending.keys, counters.keys - len(arrays["bid_keys"]), arrays["bid_keys"])
    pending.booked[: len(arrays["bids_booked"])] = arrays["bids_booked"]
    engine.ids.runs[: len(runs)], engine.ids.used[0] = runs, len(runs)
    engine.model.policy.check_notes(arrays["bid_notes"])
    return engine


def _within(numbers: NDArray[Any], most: int) -> bool:
    return bool(((numbers >= 0) & (numbers <= most)).all())


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"{what} is out of range")
