"""Counts of whole numbers in bounded memory."""

import numpy as np
from numpy.typing import NDArray

_MOST_KEYS = 2**17


class Tally:
    """Exact up to 131,072 distinct keys. Beyond that, keys are rounded up to as few leading bits as it takes."""

    def __init__(self) -> None:
        self._parts = [(np.zeros(0, np.int64), np.zeros(0, np.int64))]
        self._size = 0
        self._bits = 63

    def add(self, keys: NDArray[np.int64]) -> None:
        self._parts.append(np.unique(self._rounded(keys), return_counts=True))
        self._size += len(self._parts[-1][0])
        if self._size > 4 * _MOST_KEYS or len(self._parts) > 256:
            self.counts()

    def counts(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The keys, in order, and how often each has been added."""
        keys, counts = (np.concatenate(column) for column in zip(*self._parts, strict=True))
        order = np.argsort(keys, kind="stable")
        keys, counts = keys[order], counts[order]
        while len(starts := np.flatnonzero(np.diff(keys, prepend=-1))) > _MOST_KEYS:
            self._bits = min(self._bits, int(keys[-1]).bit_length()) - 1
            keys, counts = self._rounded(keys[starts]), np.add.reduceat(counts, starts)
        self._parts, self._size = [(keys[starts], np.add.reduceat(counts, starts))], len(starts)
        return self._parts[0]

    def _rounded(self, keys: NDArray[np.int64]) -> NDArray[np.int64]:
        if self._bits == 63:
            return keys
        dropped = np.maximum(np.frexp(keys)[1] - self._bits, 0).astype(np.int64)
        return np.asarray(-(-keys >> dropped) << dropped)
