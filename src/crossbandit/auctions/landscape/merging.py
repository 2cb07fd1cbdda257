"""Merging landscapes that all started from one base, given as `storage` saves them.

A weight moves by the sum of its relatives' changes where each has seen little of it, and by their mean where each has
seen enough to learn it alone. One rule does both: a change counts by (prior + its own evidence) / (prior + all of it).
The levels, and the shared terms that every relative knows well, start from those of the busiest.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbandit.auctions.arrays import Floats, Whole
from crossbandit.auctions.features.keys import name_in
from crossbandit.auctions.landscape.levels import LEVELS
from crossbandit.auctions.landscape.location import HAS_LIMIT, INTERCEPT, LIMIT, PRICE, VALUE, LocationTuning
from crossbandit.auctions.landscape.model import Tuning
from crossbandit.auctions.landscape.storage import Saved
from crossbandit.auctions.landscape.terms import Terms, terms
from crossbandit.auctions.landscape.weights import MOST_ROWS, ROW, WIDTH

_EVIDENCE_AN_OUTCOME = 0.5  # about what an outcome adds to an effect's precision, for effects whose own is at its cap


def merge_regressions(base: Saved, relatives: Sequence[Saved], blank: Terms, location: LocationTuning) -> Saved:
    """The terms and the location. `blank` is an unused table, whose fields this fills."""
    gained = np.array([_gained(relative, base) for relative in relatives])
    if not gained.any():
        return base
    busiest = relatives[int(gained.argmax())]
    merged = {name: array.copy() for name, array in busiest.items()}
    for name in ("outcomes", "evictions"):
        merged["counters"][name] = base["counters"][name] + sum(_gained(relative, base, name) for relative in relatives)
    merged["filter"]["outcomes"] = merged["counters"]["outcomes"]

    # The busiest comes first, since its numbers' places in the regression are the ones kept.
    for saved in [busiest, *relatives, base]:
        for field in saved["fields"]:
            if not blank.fields[slot := blank.field_slot(int(field["name"]))].name:
                blank.fields[slot] = field
                blank.fields[slot].regressor *= saved is busiest
    merged["field_slots"] = np.flatnonzero(blank.fields["name"])
    merged["fields"] = blank.fields[merged["field_slots"]]
    merged["fields"]["last_outcome"] += merged["counters"]["outcomes"] - busiest["counters"]["outcomes"]
    merged["coefficients"] = np.average([_coefficients(saved, busiest) for saved in relatives], 0, gained)
    merged["values"] = _merge_values(base, relatives, merged, location.most_precision)
    return merged | {"value_slots": np.zeros(len(merged["values"]), np.int64), "value_room": np.zeros(1, np.int64)}


def merge(base: Saved, relatives: Sequence[Saved], tunings: Tuning) -> Saved:
    merged, tuning = merge_regressions(base, relatives, terms(tunings.terms, 0), tunings.location), tunings.weights
    if merged is base:
        return base
    names, values = merged["fields"]["name"], merged["values"]
    gains, shares = np.zeros((len(names), merged["gains"].shape[1])), np.full(len(names), 1e-9)
    for saved in relatives:
        share = _look_up(saved["fields"], "name", names)["outcomes"].astype(float)
        gains, shares = gains + share[:, None] * _by_name(saved, "gains", names), shares + share
    merged["gains"] = (gains / shares[:, None]).astype(np.float32)

    owners = np.flatnonzero(values["row"])
    owners = owners[np.argsort(-values["count"][owners], kind="stable")[: MOST_ROWS - 1]]
    values["row"], keys = 0, values["key"][owners]
    values["row"][owners] = np.arange(1, len(owners) + 1)
    start, start_updates = _rows(base, keys, merged)
    prior = np.float32(tuning.floor)
    moves, evidence, updates = np.zeros_like(start[:, :WIDTH]), np.zeros_like(start[:, WIDTH:]), start_updates.copy()
    for saved in relatives:
        rows, own_updates = _rows(saved, keys, merged)
        kept = own_updates >= start_updates  # or else it lost the row, and began again
        fresh = own_updates - start_updates * kept
        remains = (kept * np.exp(-fresh / tuning.memory)).astype(np.float32)[:, None]
        own = np.maximum(rows[:, WIDTH:] - remains * start[:, WIDTH:], 0)
        moves += (prior * kept[:, None] + own) * (rows[:, :WIDTH] - start[:, :WIDTH])
        evidence, updates = evidence + own, updates + fresh
    remains = np.exp((start_updates - updates) / tuning.memory).astype(np.float32)[:, None]
    merged["rows"] = np.zeros((len(keys) + 1, ROW), np.float32)
    merged["rows"][1:, :WIDTH] = start[:, :WIDTH] + moves / (prior + evidence)
    merged["rows"][1:, WIDTH:] = remains * start[:, WIDTH:] + evidence
    return merged | {"row_updates": np.r_[0, updates], "row_turn": np.zeros(1, np.int64)}


def _gained(relative: Saved, base: Saved, counter: str = "outcomes") -> int:
    return int(relative["counters"][counter][0] - base["counters"][counter][0])


def _places(known: Whole, wanted: Whole) -> Whole:
    """The place of each of `wanted` in `known`, or its length for one that is not there."""
    order = np.r_[np.argsort(known), len(known)]
    found = order[np.searchsorted(known[order[:-1]], wanted)]
    return np.where(np.r_[known, 0][found] == wanted, found, len(known))


def _padded(array: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([array, np.zeros((1, *array.shape[1:]), array.dtype)])


def _look_up(records: NDArray[Any], column: str, wanted: Whole) -> NDArray[Any]:
    """The record for each of `wanted`, or a blank one."""
    return np.asarray(_padded(records).take(_places(records[column], wanted)))


def _by_name(saved: Saved, array: str, names: Whole) -> NDArray[Any]:
    return np.asarray(_padded(saved[array])[_places(saved["fields"]["name"], names)])


def _coefficients(saved: Saved, like: Saved) -> Floats:
    """A relative's θ, for the regressors and the centres of `like`."""
    theirs = _look_up(saved["fields"], "name", like["fields"]["name"])["regressor"]
    ours, theta, centres = like["fields"]["regressor"], like["coefficients"].copy(), like["centres"].copy()
    theta[: LIMIT + 1], centres[: LIMIT + 1] = saved["coefficients"][: LIMIT + 1], saved["centres"][: LIMIT + 1]
    for our, their in zip(ours[ours * theirs > 0], theirs[ours * theirs > 0], strict=True):
        theta[our : our + 2], centres[our] = saved["coefficients"][their : their + 2], saved["centres"][their]
    shifts = theta * (like["centres"] - centres)
    theta[HAS_LIMIT] += shifts[LIMIT]
    theta[INTERCEPT] += shifts[PRICE] + shifts[VALUE] + shifts[LIMIT + 1 :].sum()
    return np.asarray(theta)


def _effects(saved: Saved, keys: Whole) -> tuple[NDArray[Any], Floats]:
    values = _look_up(saved["values"], "key", keys)
    precisions = _look_up(saved["fields"], "name", name_in(keys))["precision"] + values["precision"]
    return values, values["pull"] / np.maximum(precisions, 1e-9)


def _merge_values(base: Saved, relatives: Sequence[Saved], merged: Saved, most_precision: float) -> NDArray[Any]:
    keys = np.unique(np.concatenate([saved["values"]["key"] for saved in [base, *relatives]]))
    start, start_effects = _effects(base, keys)
    values, moves, evidence = start.copy(), np.zeros(len(keys)), np.zeros(len(keys))
    prior = np.maximum(_look_up(merged["fields"], "name", name_in(keys))["precision"], 1e-9)
    for saved in relatives:
        own, effects = _effects(saved, keys)
        kept = own["precision"] >= start["precision"]  # or else it evicted the value
        counted = np.maximum(own["count"] - kept * start["count"], 0)
        added = own["precision"] - kept * start["precision"]
        added = np.where(own["precision"] < most_precision, added, np.maximum(added, _EVIDENCE_AN_OUTCOME * counted))
        moves += (kept * (prior + start["precision"]) + added) * (effects - start_effects)
        evidence += added
        values["count"] += counted
        values["row"] |= own["row"]
    effects = start_effects + moves / (prior + start["precision"] + evidence)
    values["key"], values["precision"] = keys, np.minimum(start["precision"] + evidence, most_precision)
    values["pull"] = effects * (prior + values["precision"])
    return values


def _rows(saved: Saved, keys: Whole, like: Saved) -> tuple[NDArray[np.float32], Whole]:
    """Each key's row, on the levels of `like`, and how often it has been updated."""
    places, columns = _look_up(saved["values"], "key", keys)["row"], np.arange(ROW)
    cells = np.searchsorted(saved["level_prices"][: LEVELS - 1], like["level_prices"][:LEVELS])
    columns[:LEVELS], columns[WIDTH : WIDTH + LEVELS] = cells, WIDTH + cells
    return saved["rows"][places].take(columns, axis=1), saved["row_updates"][places] * (places > 0)
