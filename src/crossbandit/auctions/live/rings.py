"""Rings: arrays that hold item i at i modulo their length."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def read_ring(ring: Any, first: int, last: int) -> NDArray[Any]:
    """A copy of the items from `first` to before `last`."""
    items = np.empty((last - first, *ring.shape[1:]), ring.dtype)
    for in_ring, in_items in _spans(ring, first, len(items)):
        items[in_items].view(np.uint8)[...] = ring[in_ring].view(np.uint8)  # NumPy would copy field by field
    return items


def write_ring(ring: Any, first: int, items: NDArray[Any]) -> None:
    items = np.ascontiguousarray(items, ring.dtype)
    for in_ring, in_items in _spans(ring, first, len(items)):
        ring[in_ring].view(np.uint8)[...] = items[in_items].view(np.uint8)


def enlarged(ring: Any, first: int, last: int, size: int) -> Any:
    """A ring of `size`, with the items from `first` to before `last`."""
    larger = np.zeros((size, *ring.shape[1:]), ring.dtype)
    write_ring(larger, first, read_ring(ring, first, last))
    return larger


def _spans(ring: Any, first: int, count: int) -> list[tuple[slice, slice]]:
    if not 0 <= count <= len(ring):
        raise ValueError("a ring cannot hold that many items")
    start = first % len(ring)
    before_end = min(count, len(ring) - start)
    return [(slice(start, start + before_end), slice(before_end)), (slice(count - before_end), slice(before_end, None))]
