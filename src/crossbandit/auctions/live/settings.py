"""Checking the settings of a bidder that can change, and putting them into its engine."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from crossbandit.auctions.live.engine import Engine
from crossbandit.auctions.ticks import MOST_TICKS, Tick
from crossbandit.checks import is_number, positive
from crossbandit.errors import InputError

CHANGEABLE = ("expire_after", "silence", "billing", "holdout", "max_bid")


def changing(engine: Engine, settings: dict[str, Any]) -> Callable[[], None]:
    """A step that gives the engine these settings, which cannot be interrupted. Raises InputError for a bad one."""
    terms = _terms(engine.tick, *(settings[name] for name in CHANGEABLE))
    if terms["holdout"] != engine.terms[0].holdout:
        engine.accounts.restart_comparison()
        terms["first_compared"] = engine.pending.counters[0].issued
    return partial(engine.terms.__setitem__, list(terms), tuple(terms.values()))


def plain_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """With every number an int or a float, which JSON can hold."""
    plain = {name: np.asarray(value).item() for name, value in settings.items()}
    return {name: value if isinstance(value, int | str | None) else float(value) for name, value in plain.items()}


def _terms(tick: Tick, expire_after: Any, silence: Any, billing: Any, holdout: Any, max_bid: Any) -> dict[str, Any]:
    if not isinstance(silence, str) or silence not in ("loss", "unknown"):
        raise InputError(f"silence must be 'loss' or 'unknown', not {silence!r}")
    if not isinstance(billing, str) or billing not in ("learned", "optional"):
        raise InputError(f"billing must be 'learned' or 'optional', not {billing!r}")
    if not (is_number(holdout) and 0 <= holdout <= 1):
        raise InputError(f"holdout must be a fraction from 0 to 1, not {holdout!r}")
    most = MOST_TICKS if max_bid is None else tick.at_most(min(positive("max_bid", max_bid), tick.money(MOST_TICKS)))
    if not most:
        raise InputError(f"max_bid must be at least one tick, which is {tick.money(1):g}, not {max_bid!r}")
    return {
        "expire_after": positive("expire_after", expire_after),
        "silence_is_loss": silence == "loss",
        "bills_decide": billing == "learned",
        "holdout": float(holdout),
        "max_bid": most,
    }
