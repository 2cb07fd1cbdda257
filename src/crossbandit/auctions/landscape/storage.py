"""A landscape as arrays under stable names, for checkpoints, copies and merges. Only the slots in use are kept."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from crossbandit import _jit
from crossbandit.auctions.arrays import Whole
from crossbandit.auctions.landscape.levels import LEVELS
from crossbandit.auctions.landscape.location import FIRST_NUMBER, REGRESSORS, Location
from crossbandit.auctions.landscape.model import PriceModel
from crossbandit.auctions.landscape.terms import FIELDS, UNKNOWN, Terms
from crossbandit.auctions.landscape.weights import GAINS, ROW
from crossbandit.checkpoint import Arrays

Saved = dict[str, Any]


def settings_of(tuning: Any) -> dict[str, Any]:
    """Hyperparameters, which are nested NamedTuples, as JSON can hold them."""
    return {name: settings_of(part) if hasattr(part, "_fields") else part for name, part in tuning._asdict().items()}


def tuning_like(usual: Any, settings: Any) -> Any:
    """Undo `settings_of`, given today's hyperparameters at their defaults. One that was not saved keeps its default."""
    if hasattr(usual, "_fields"):
        saved = (name for name in usual._fields if name in settings)
        return usual._replace(**{name: tuning_like(getattr(usual, name), settings[name]) for name in saved})
    if not np.isfinite(settings):
        raise ValueError("a hyperparameter is not finite")
    return float(settings)


def copy_in(targets: Mapping[str, Any], arrays: Arrays) -> None:
    """Fill each target from the saved array of its name, which must have its shape and types, and be finite.

    A field of a record that was not saved is left as it is, and one that is no longer used is dropped.
    """
    for name, target in targets.items():
        saved = arrays[name]
        _require(name, saved.shape == target.shape and bool(saved.dtype.names) == bool(target.dtype.names))
        for part in set(saved.dtype.names) & set(target.dtype.names) if saved.dtype.names else [...]:
            _require(name, saved[part].dtype == target[part].dtype and np.isfinite(saved[part]).all())
            target[part] = saved[part]


def _require(name: str, sound: Any) -> None:
    if not np.all(sound):
        raise ValueError(f"{name} is out of range, or has the wrong shape or type")


def _regression_parts(terms: Terms, location: Location) -> Saved:
    return {
        "paired_features": terms.paired,
        "usual_features": terms.usual,
        "counters": terms.counters,
        "coefficients": location.coefficients,
        "covariance": location.covariance,
        "centres": location.centres,
        "filter": location.filter,
    }


def dump_regression(terms: Terms, location: Location) -> Saved:
    saved = {name: array.copy() for name, array in _regression_parts(terms, location).items()}
    if not terms.counters[0].outcomes:
        saved["centres"][:] = 0.0  # until then they follow each request
    fields, values = np.flatnonzero(terms.fields["name"]), np.flatnonzero(terms.values["key"])
    saved |= {
        "field_slots": fields,
        "fields": np.asarray(terms.fields)[fields],
        "values": np.asarray(terms.values).take(values),
    }
    return saved | {"value_slots": values, "value_room": np.array([len(terms.values)])}


def load_regression(terms: Terms, location: Location, arrays: Arrays) -> Whole:
    """Fill fresh parts. Returns the slot of each saved value: UNKNOWN for the rarest, if the table is smaller."""
    copy_in(_regression_parts(terms, location), arrays)
    fields, values = (np.zeros(len(arrays[name]), getattr(terms, name).dtype) for name in ("fields", "values"))
    field_slots, slots = np.zeros(len(fields), np.int64), np.zeros(len(values), np.int64)
    copy_in({"fields": fields, "values": values, "field_slots": field_slots, "value_slots": slots}, arrays)
    used = location.filter[0].regressors
    _require("filter", FIRST_NUMBER <= used <= REGRESSORS)
    _require("counters", terms.counters["outcomes"] >= 0)
    _require("fields", (field_slots > 0) & (field_slots < FIELDS) & (fields["precision"] > 0))
    _require("fields", (fields["regressor"] >= 0) & (fields["regressor"] < used - 1))
    if arrays["value_room"][0] != len(terms.values):
        _place(terms, np.ascontiguousarray(values["key"]), np.argsort(-values["count"], kind="stable"), slots)
    _require("values", (slots >= 0) & (slots < len(terms.values)))
    _require("fields", fields["effect_variance"] >= 0)
    _require("usual_features", (terms.usual >= 0) & (terms.usual < FIELDS))
    terms.fields[field_slots] = fields
    np.asarray(terms.values).put(slots[slots != UNKNOWN], values[slots != UNKNOWN])
    return slots


@_jit.kernel
def _place(terms: Terms, keys: Whole, order: Whole, slots: Whole) -> None:
    for index in order:
        slot, end = terms.bucket(keys[index])
        while slot < end and terms.values[slot].key:
            slot += 1
        slots[index] = slot if slot < end else UNKNOWN
        if slot < end:
            terms.values[slot].key = keys[index]


def _other_parts(model: PriceModel) -> Saved:
    levels = model.cells.levels
    return {
        "level_prices": levels.prices,
        "level_tallies": levels.tallies,
        "knot_places": model.cells.places,
        "schedule": model.schedule,
        "trust": model.cells.trust,
    }


def dump(model: PriceModel) -> Saved:
    """Each value's `row` is its place in `rows`, whose first is blank."""
    saved, weights = dump_regression(model.terms, model.location), model.weights
    used = weights.pool[0].used
    saved |= {name: array.copy() for name, array in _other_parts(model).items()}
    saved |= {
        "rows": weights.rows[: used * ROW].reshape(used, ROW).copy(),
        "row_updates": weights.updates[:used].copy(),
    }
    return saved | {
        "gains": weights.gains.reshape(-1, GAINS)[saved["field_slots"]],
        "row_turn": weights.pool["turn"].copy(),
    }


def load(model: PriceModel, arrays: Arrays) -> None:
    """Fill a fresh model. Raises ValueError for anything that would send compiled code out of bounds."""
    slots, weights, levels = load_regression(model.terms, model.location, arrays), model.weights, model.cells.levels
    used, gains = min(len(arrays["rows"]), len(weights.owners)), np.zeros((len(arrays["fields"]), GAINS), np.float32)
    copy_in(_other_parts(model) | {"gains": gains, "row_turn": weights.pool["turn"]}, arrays)
    rows: Saved = {"rows": weights.rows[: used * ROW].reshape(used, ROW), "row_updates": weights.updates[:used]}
    copy_in(rows, {name: arrays[name][:used] for name in rows})
    weights.gains.reshape(-1, GAINS)[arrays["field_slots"]] = gains
    _require("trust", model.cells.trust["squares"] >= 0)
    owned = model.terms.values["row"]
    _require("rows", used >= 1 and weights.pool["turn"] >= 0 and owned[slots].min(initial=0) >= 0)
    owned[slots[owned[slots] >= used]] = 0
    weights.pool["used"], weights.owners[owned[slots]] = used, slots
    if model.terms.counters[0].outcomes:
        _require("level_prices", np.diff(levels.prices[:LEVELS]) > 0)
        model.cells.link_runs()
