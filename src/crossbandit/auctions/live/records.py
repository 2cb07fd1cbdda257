"""Tables of records with named fields, which compiled code reads as `row.field`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit

Records = NDArray[Any]


def records(shape: int | tuple[int, ...], whole: str = "", real: str = "", flags: str = "") -> Records:
    return np.zeros(shape, _jit.record(whole, real, flags).dtype)


def extended(table: Records, rows: int) -> Records:
    """A copy of `table`, with zeros added to make `rows`."""
    longer = np.zeros((rows, *table.shape[1:]), table.dtype)
    longer[: len(table)] = table
    return longer


def read_ring(ring: Records, first: int, last: int) -> Records:
    """A copy of items `first` to `last` of a ring, which holds item i at i modulo its length."""
    items = np.empty((last - first, *ring.shape[1:]), ring.dtype)
    for in_ring, in_items in _spans(ring, first, len(items)):
        items[in_items].view(np.uint8)[...] = ring[in_ring].view(np.uint8)  # NumPy would copy field by field
    return items


def write_ring(ring: Records, first: int, items: Records) -> None:
    items = np.ascontiguousarray(items, ring.dtype)
    for in_ring, in_items in _spans(ring, first, len(items)):
        ring[in_ring].view(np.uint8)[...] = items[in_items].view(np.uint8)


def _spans(ring: Records, first: int, count: int) -> list[tuple[slice, slice]]:
    if not 0 <= count <= len(ring):
        raise ValueError("a ring cannot hold that many items")
    start = first % len(ring)
    before_end = min(count, len(ring) - start)
    return [(slice(start, start + before_end), slice(before_end)), (slice(count - before_end), slice(before_end, None))]
