"""Learners' checkpoints of format 1, which named each array by its place in the code."""

import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbandit.checkpoint import Arrays
from crossbandit.learners.decisions import PAGE_BYTES

_NEW_NAMES = {
    "sums.totals": "loss_sums",
    "sums.offsets": "loss_offsets",
    "totals": "loss_sums",
    "rates": "observation_rates",
    "next_play": "next_mean_play",
    "counts": "observations",
}


def from_format_1(kind: str, arguments: dict[str, Any], old: Arrays) -> tuple[dict[str, Any], Arrays]:
    arrays = {_NEW_NAMES.get(name, name): array for name, array in old.items()}
    arrays |= {name: old["clock"][name] for name in old["clock"].dtype.names or ()}
    arrays["learned_ids"] = np.zeros((0, PAGE_BYTES), np.uint8)
    if kind == "AdaptiveLearner":
        arrays |= _adaptive(arrays, tabular="contexts" in arguments)
    # Taken from the contents, so that each load of one file accepts the decisions of the others.
    lineage = zlib.crc32(b"".join([repr(arguments).encode(), *(old[name].tobytes() for name in sorted(old))]))
    return {"arguments": arguments, "hyperparameters": {}, "lineage": lineage}, arrays


def _adaptive(arrays: Arrays, tabular: bool) -> dict[str, NDArray[Any]]:
    """The old sums estimate each arm's total loss over all rounds, so they become means with a weight of that many."""
    rounds, arms = arrays["rounds"].astype(float), len(arrays["adjacency"])
    seen = (arrays["observation_rates"] > 0) | arrays["loss_sums"][0].any(axis=1 if tabular else 0)
    used = float(rounds[0] > 0)
    return {
        "weight_sums": rounds * seen,
        "squared_errors": np.zeros(arms),
        "weight_deficits": np.zeros(arms),
        "mean_play": np.full(arms, 1 / arms),
        "outcomes": arrays["rounds"],
        "cover_sizes": np.zeros(1),
        "lowest_loss": np.array([1 - used]),
        "highest_loss": np.array([used]),
        **{name: np.zeros(1) for name in ("level_sum", "level_weight", "delay")},
    }
