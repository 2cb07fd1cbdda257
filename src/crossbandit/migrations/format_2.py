"""From format 2 to format 3, in which bids are learned behind watermarks.

Lateness was not measured, so each watermark waits for its first few notices. A bid that had been learned, or presumed
lost, stays so, and all that was held or booked stays as it was.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbandit.auctions.ticks import MOST_TICKS, tick_of
from crossbandit.checkpoint import Arrays
from crossbandit.migrations.tables import NO_ROWS, columns_of, table_of

# The codes of format 2, and those that format 3 adds.
NOTHING, LOST, WON = range(3)
RELEASED, IN_FULL, LIKELY = range(3)
WAITING, LAPSED, EXPIRED = range(3)
_SECOND_PRICE, _BASELINE = 1, 2
_PASSED, _NO_SERIAL = 5, 2**62
_CLEARING_PRICE, _BILL = 1, 6

_KEPT = ("terms", "lessons", "clock", "account_holdout", "pacing_demands", "id_runs", "bid_capacity", "bid_notes")
_NEW = ("exchange_echoes", "stream_histograms", "stream_lags", "stream_reached", "account_silences")


def upgraded(kind: str, settings: dict[str, Any], old: Arrays) -> tuple[dict[str, Any], Arrays]:
    old = _with_price_model(old, "policy." if kind == "Bidder" else "")
    if kind == "Landscape":
        outcomes = int(old["counters"]["outcomes"][0])
        highest = MOST_TICKS if outcomes else 0
        tally = table_of(1, observations=outcomes, sizes_seen=outcomes, highest=highest, is_converted=int(outcomes > 0))
        return settings | {"hyperparameters": {"sizes": settings["hyperparameters"]}}, dict(old, tally=tally)
    if kind != "Bidder":
        return settings, old
    if "landscape" in settings["policy"]:
        is_seller = settings["bidder"].get("auction") == "procurement"
        # Exploration is left at its defaults, since its hyperparameters have other meanings now.
        landscape = _hyperparameters(settings["policy"]["landscape"], is_seller)
        settings = settings | {"policy": {"landscape": landscape}}
    counters, habits, totals = old["bid_counters"], old["exchange_habits"], old["account_totals"]
    serials = np.arange(counters["first_held"][0], counters["issued"][0])
    bids = _bids(settings["bidder"], old["bids"], totals)
    exchanges, streams = _exchanges(habits, old["exchange_notices"], bids, serials)
    new = {name: array for name, array in old.items() if name in _KEPT or name.startswith(("policy.", "traffic_"))}
    return settings, {
        **new,
        **dict.fromkeys(_NEW, NO_ROWS),
        "exchanges": exchanges,
        "exchange_ties": table_of(len(habits), **columns_of(habits, "outcomes win_rate last_minimum ties_lose")),
        "streams": streams,
        "account_totals": _without(totals, "pending", "first_of_period"),
        "account_periods": _periods(settings["bidder"], old["account_periods"], totals, bids, serials),
        "pacing_plans": _plans(old["pacing_plans"], old["clock"]),
        "bid_counters": _without(counters, "unsettled", "calls"),
        "bids": bids,
        "bid_keys": old["bid_keys"],
        "forgotten_facts": _forgotten_facts(settings["bidder"], old["bids_booked"], serials),
        "forgotten_places": NO_ROWS,
        "forgotten_balances": NO_ROWS,
    }


def _hyperparameters(old: dict[str, Any], is_seller: bool) -> dict[str, Any]:
    """A price model's, so that it predicts as it did. Format 2 added one number to a seller's priors."""
    cells = dict(old["cells"])
    extra = cells.pop("seller_prior", 0.0) * is_seller
    for name, times in {"relative_prior": 1, "floor_prior": 1, "markup_prior": 2}.items():
        cells[name] += times * extra
    return old | {"cells": cells}


def _with_price_model(old: Arrays, prefix: str) -> Arrays:
    """Add the arrays that a price model has gained, as they are in a new one."""
    added = {"usual_features": np.zeros(64, np.int64), "trust": table_of(4, weight=0.0)}
    if f"{prefix}paired_features" not in old:
        return old
    fields = columns_of(old[f"{prefix}fields"])
    fields.setdefault("smallest", -1.0 * (fields["sizes"] > 0))
    changed = {f"{prefix}fields": table_of(len(fields["sizes"]), **fields)}
    return {prefix + name: array for name, array in added.items()} | dict(old) | changed


def _forgotten_facts(settings: dict[str, Any], booked: NDArray[Any], held: NDArray[Any]) -> NDArray[Any]:
    """Format 2's ring of bits also covered the held bids. Older bids in their places must not be booked again."""
    slots = 1 << ((settings["max_pending"] or 1_000_000) - 1).bit_length()
    facts = np.zeros((3, max(4 * slots, 1024)), np.uint8)
    facts[0, : len(booked)] = booked
    np.bitwise_or.at(facts[0], (held >> 3) % facts.shape[1], (1 << (held & 7)).astype(np.uint8))
    return facts


def _without(table: NDArray[Any], *names: str) -> NDArray[Any]:
    return table_of(table.shape, **{name: column for name, column in columns_of(table).items() if name not in names})


def _bids(settings: dict[str, Any], old: NDArray[Any], totals: NDArray[Any]) -> NDArray[Any]:
    is_booked = ~np.isnan(old["charge"])
    is_billed = old["billed"].astype(np.bool_)
    heard = np.where(is_billed, WON, old["heard"])
    is_closed = old["stage"] != WAITING
    # An unbilled second-price win was booked at its minimum.
    clearing = tick_of(settings["tick"]).money(np.minimum(np.maximum(old["minimum"], old["limit"]), old["price"]))
    has_clearing = (old["auction"] == _SECOND_PRICE) & (heard == WON) & ~np.isnan(clearing)
    source = np.select([is_billed, has_clearing], [_BILL, _CLEARING_PRICE], 0)
    same = "time value limit price probability first_key key_count exchange campaign auction side minimum learned"
    return table_of(
        len(old),
        **columns_of(old, same),
        multiplier=1.0,
        impressions=old["multiplier"],
        heard=heard,
        reported_price=np.select([is_billed, has_clearing], [old["charge"], clearing], np.nan),
        price_source=source,
        impressions_source=_BILL * is_billed,
        is_trusted=heard == WON,  # format 2 did not know who had sent a notice, and let no loss undo a win
        has_outcome=old["heard"] != NOTHING,
        is_billed=is_billed,
        timed_out=old["stage"] == EXPIRED,
        win_evidence=_PASSED * ((heard == NOTHING) & (is_closed | (old["learned"] == LOST))),
        bill_evidence=_PASSED * ((heard == WON) & ~is_booked & is_closed),
        hold=old["reservation"],
        expected=(old["expected"] * _cost_ratios(totals)[old["campaign"]]).astype(np.float32),
        is_booked=is_booked,
        overran=old["overran"],
        position=0,
        to_next=0,
    )


def _cost_ratios(totals: NDArray[Any]) -> NDArray[np.float64]:
    """Each account's actual over predicted cost, which format 2 applied to sums and format 3 applies to each bid."""
    if "recent_cost" not in columns_of(totals):
        return np.ones(len(totals))
    predicted = totals["recent_predicted"]
    ratios = np.divide(totals["recent_cost"], predicted, out=np.ones(len(totals)), where=predicted > 0)
    return np.asarray((ratios * totals["recent_wins"] + 5) / (totals["recent_wins"] + 5))


def _exchanges(habits: Any, notices: Any, bids: Any, serials: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """The tables of exchanges and of streams. This also links each exchange's bids."""
    count = len(habits)
    last_serials, cursors = np.full(count, -1), np.full((count, 2), _NO_SERIAL)
    positions = np.repeat(habits["bids"][:, None], 2, axis=1)
    is_unlearned = (bids["learned"] == NOTHING) & (bids["win_evidence"] != _PASSED) & (bids["heard"] <= WON)
    awaited = is_unlearned & ~bids["timed_out"], (bids["hold"] != RELEASED) & (bids["win_evidence"] != _PASSED)
    for exchange in np.unique(bids["exchange"]):
        rows = np.flatnonzero(bids["exchange"] == exchange)
        bids["position"][rows] = habits["bids"][exchange] - len(rows) + np.arange(len(rows))
        bids["to_next"][rows[:-1]] = np.diff(rows)
        last_serials[exchange] = serials[rows[-1]]
        for kind, is_awaited in enumerate(awaited):
            for row in rows[is_awaited[rows]][:1]:
                cursors[exchange, kind], positions[exchange, kind] = serials[row], bids["position"][row]

    wins, losses = habits["billed"] + habits["unbilled"], habits["reported"] + habits["unreported"]
    missing = np.column_stack([habits["unreported"] / (losses + 20), habits["unbilled"] / np.maximum(wins, 1)])
    streams = table_of(
        (count, 2),
        cursor=cursors,
        position=positions,
        newest=positions - 1,
        last_noticed=positions - 1,
        spacing=((habits["bids"] + 3) / (habits["wins"] + 1))[:, None],
        missing_share=missing,
        delay=notices["seconds"] if len(notices) else 0.0,
    )
    exchanges = table_of(
        count,
        **columns_of(habits, "bids wins spend predicted_wins actual_wins"),
        last_serial=last_serials,
        predicted_in_all=(habits["bids"] - positions[:, 0]).astype(float),
        reports_losses=habits["reported"] > 0,
        recent_wins=wins / 1000,
        recent_bills=habits["billed"] / 1000,
    )
    return exchanges, streams


def _periods(settings: dict[str, Any], old: Any, totals: Any, bids: Any, serials: Any) -> NDArray[Any]:
    """The sums that are held are made again from the bids."""
    sums = dict.fromkeys(("amount", "spend", "overrun", "in_full", "likely", "expected", "baseline"), 0.0)
    periods = table_of((len(old), 3), first=0, pending=0, **sums)
    periods["first"][:, 0] = totals["first_of_period"]
    for name in ("amount", "spend", "overrun"):
        periods[name][:, :2] = old[name]
    periods["baseline"][:, :2] = old["baseline_spend"]

    is_held = bids["hold"] != RELEASED
    held, expected = bids[is_held], bids["expected"][is_held].astype(np.float64)
    cost = tick_of(settings["tick"]).money(held["price"]) / settings["price_per"]
    parts = {
        "pending": np.ones(len(held), np.int64),
        "in_full": cost * (held["hold"] == IN_FULL),
        "likely": expected * (held["hold"] == LIKELY),
        "expected": expected,
        "baseline": expected * (held["side"] == _BASELINE),
    }
    for accounts, rows in ((0 * held["campaign"], slice(None)), (held["campaign"], held["campaign"] > 0)):
        is_earlier = serials[is_held] < totals["first_of_period"][accounts]
        for name, part in parts.items():
            np.add.at(periods[name], (accounts[rows], is_earlier[rows].astype(int)), part[rows])
    return periods


def _plans(old: NDArray[Any], clock: NDArray[Any]) -> NDArray[Any]:
    if not len(old):
        return old
    time = columns_of(clock).get("time", 0.0)
    return table_of(old.shape, **columns_of(_without(old, "position")), clock_time=time, left_number=-1)
