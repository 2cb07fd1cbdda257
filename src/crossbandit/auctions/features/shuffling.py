"""An order for a batch of rows that looks random, and depends only on what the rows hold."""

from collections.abc import Sequence

import numpy as np

from crossbandit.auctions.arrays import Floats, Whole
from crossbandit.auctions.features.keys import Keys

_ODD = np.uint64(0x9E3779B97F4A7C15)


def neutral_order(keys: Keys, amounts: Sequence[Floats], times: Floats | None = None) -> Whole:
    """An online model follows its latest rows, so a sorted table would leave it with one end of the data.

    >>> rows = np.array([1.0, 1.0, 2.0, 3.0])
    >>> order = lambda rows: rows[neutral_order(np.zeros((4, 0), np.int64), [rows])].tolist()
    >>> order(rows) == order(rows[::-1])
    True
    """
    digests = np.zeros(len(keys), np.uint64)
    numbers = [np.nan_to_num(column, nan=-1.0) + 0.0 for column in amounts]
    for column in (*keys.T, *numbers, *([] if times is None else [times])):
        digests = (digests ^ digests >> np.uint64(29)) * _ODD + column.view(np.uint64)
    # Equal rows must not stay together, so it is the places in a canonical order that are shuffled.
    order = np.argsort(digests)[np.random.default_rng(0).permutation(len(digests))]
    return order if times is None else order[np.argsort(times[order], kind="stable")]
