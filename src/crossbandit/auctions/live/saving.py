"""An engine's part of a checkpoint, without its policy. The names here are the file format, whatever the code's are.

A field that a saved table lacks, or a table with no rows, starts as in a new bidder. So a migration gives only what its
format knew.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbandit.auctions.features.keys import MOST_KEYS
from crossbandit.auctions.formats import FIXED_PRICE
from crossbandit.auctions.live.engine import Engine
from crossbandit.auctions.live.forgotten import IS_UNCONFIRMED, NO_EXCHANGE, Forgotten
from crossbandit.auctions.live.holdout import BASELINE
from crossbandit.auctions.live.ids import LARGEST_BASE
from crossbandit.auctions.live.pending import NO_SERIAL
from crossbandit.auctions.live.rings import read_ring, write_ring
from crossbandit.checkpoint import Arrays


def _tables(engine: Engine, exchanges: int) -> dict[str, Any]:
    """Views of the rows in use, of all but the rings."""
    whole = {
        "terms": engine.terms,
        "lessons": engine.model.lessons,
        "clock": engine.clock.readings,
        "traffic_log": engine.traffic.log,
        "traffic_logged": engine.traffic.logged,
        "bid_counters": engine.pending.counters,
    }
    by_exchange: dict[str, Any] = {
        "exchanges": engine.exchanges,
        "exchange_ties": engine.model.ties,
        "exchange_echoes": engine.model.echoes,
        "streams": engine.watermarks.streams,
        "stream_histograms": engine.watermarks.histograms,
        "stream_lags": engine.watermarks.lags,
        "stream_reached": engine.watermarks.reached,
    }
    by_account: dict[str, Any] = {
        "traffic_progress": engine.traffic.progress,
        "traffic_slots": engine.traffic.slots,
        "account_totals": engine.accounts.totals,
        "account_periods": engine.accounts.periods,
        "account_holdout": engine.accounts.sides,
        "account_silences": engine.accounts.silences,
        "pacing_plans": engine.pacer.plans,
        "pacing_demands": engine.pacer.demands,
    }
    return (
        whole
        | {name: rows[: exchanges + 1] for name, rows in by_exchange.items()}
        | {name: rows[: engine.terms[0].campaigns + 1] for name, rows in by_account.items()}
    )


def dump(engine: Engine, exchanges: int) -> dict[str, NDArray[Any]]:
    pending = engine.pending
    counters = pending.counters[0]
    tables = {name: rows.view(np.uint8).copy().view(rows.dtype) for name, rows in _tables(engine, exchanges).items()}
    balances = np.asarray(engine.forgotten.balances[:-1])
    in_use = np.flatnonzero(balances["kind"][: counters.first_held])
    return tables | {
        "id_runs": engine.ids.runs[: engine.ids.used[0]].copy(),
        "bid_capacity": np.array([pending.capacity]),
        "bids": read_ring(pending.bids, counters.first_held, counters.issued),
        "bid_notes": read_ring(pending.notes, counters.first_held, counters.issued),
        "bid_keys": read_ring(pending.keys, counters.keys - pending.keys_held(), counters.keys),
        "forgotten_facts": engine.forgotten.facts[:, : counters.first_held // 8 + 1].copy(),
        "forgotten_places": in_use,
        "forgotten_balances": balances[in_use],
    }


def restored(fresh: Engine, exchanges: int, arrays: Arrays) -> Engine:
    """`fresh`, which already has the saved campaigns, with the rest of what `dump` gave. ValueError if damaged."""
    pending = fresh.pending
    campaigns = fresh.terms[0].campaigns
    capacity = int(arrays["bid_capacity"][0]) or pending.capacity
    _require(pending.capacity <= capacity <= pending.most_capacity and len(arrays["bids"]) <= capacity, "the capacity")
    pending = pending.resized(capacity).with_room(len(arrays["bid_keys"]))
    engine = fresh.replaced(pending=pending)
    for name, rows in _tables(engine, exchanges).items():
        _fill(rows, arrays[name], name)

    counters = pending.counters[0]
    _require(0 <= counters.first_held <= counters.first_waiting <= counters.issued, "the count of bids")
    _require(engine.terms[0].campaigns == campaigns, "the count of campaigns")
    _require(_within(engine.traffic.progress["slot"], len(engine.traffic.logged) - 1), "the time of day")
    _require(_within(engine.watermarks.streams["widest"], engine.watermarks.histograms.shape[-1] - 1), "a delay")
    cursors = engine.watermarks.streams["cursor"]
    _require(_within(cursors[cursors != NO_SERIAL] - counters.first_held, len(arrays["bids"]) - 1), "a cursor")
    runs = arrays["id_runs"]
    _require(len(runs) > 0 and _within(runs, LARGEST_BASE), "an id")
    engine.ids.runs[: len(runs)] = runs
    engine.ids.used[0] = len(runs)
    _restore_rings(engine, exchanges, arrays)
    _restore_forgotten(engine.forgotten, exchanges, arrays)
    return engine


def _restore_rings(engine: Engine, exchanges: int, arrays: Arrays) -> None:
    pending = engine.pending
    counters = pending.counters[0]
    count = counters.issued - counters.first_held
    bids = arrays["bids"]
    _require(bids.shape == (count,), "the count of bids")
    if bids.dtype != np.asarray(pending.bids).dtype:
        bids = np.zeros(count, np.asarray(pending.bids).dtype)
        _fill(bids, arrays["bids"], "bids")
    most = {"exchange": exchanges, "campaign": engine.terms[0].campaigns, "side": BASELINE, "auction": FIXED_PRICE}
    for name, highest in (most | {"key_count": MOST_KEYS, "price": 2**53}).items():
        _require(_within(bids[name], highest), f"a bid's {name}")
    _require(_within(bids["to_next"], np.arange(count)[::-1]), "the order of bids")
    _require(bids["key_count"].sum() == len(arrays["bid_keys"]), "a bid's features")
    write_ring(pending.bids, counters.first_held, bids)
    write_ring(pending.keys, counters.keys - len(arrays["bid_keys"]), arrays["bid_keys"])

    notes = arrays["bid_notes"]
    if notes.size:
        _require(notes.shape == (count, pending.notes.shape[1]), "bid_notes")
        engine.model.policy.check_notes(notes)
        write_ring(pending.notes, counters.first_held, notes)


def _restore_forgotten(forgotten: Forgotten, exchanges: int, arrays: Arrays) -> None:
    forgotten.facts[:, : arrays["forgotten_facts"].shape[1]] = arrays["forgotten_facts"]
    places, balances = arrays["forgotten_places"], arrays["forgotten_balances"]
    if len(places):
        _require(_within(places, len(forgotten.balances) - 1), "a forgotten bid")
        least = np.where(balances["kind"] == IS_UNCONFIRMED, 0, NO_EXCHANGE)
        _require(_within(balances["exchange"] - least, exchanges - least), "a forgotten bid's exchange")
        np.asarray(forgotten.balances)[places] = balances


def _fill(rows: NDArray[Any], saved: NDArray[Any], name: str) -> None:
    if not len(saved):
        return
    _require(saved.shape == rows.shape, name)
    if rows.dtype.names is None:
        rows[...] = saved
        return
    _require(saved.dtype.names and set(saved.dtype.names) <= set(rows.dtype.names), name)
    for field in saved.dtype.names or ():
        rows[field] = saved[field]


def _within(numbers: NDArray[Any], most: Any) -> bool:
    return bool(((numbers >= 0) & (numbers <= most)).all())


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"{what} is out of range")
