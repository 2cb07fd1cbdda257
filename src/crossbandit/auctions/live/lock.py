"""A lock that single bids need not take.

A compiled call keeps the GIL, so two of them never overlap, and taking a lock would cost a fifth of a bid. So only
longer work takes it, and while it does, a flag tells single calls to turn back and wait for it.
"""

import sys
import threading

import numpy as np

HAS_GIL = getattr(sys, "_is_gil_enabled", lambda: True)


class Gate:
    def __init__(self) -> None:
        self.closed = np.zeros(1, np.bool_)
        self.turn = threading.Lock()  # to hold this alone is to know that the gate is open

    def __enter__(self) -> None:
        self.turn.acquire()
        self.closed[0] = True

    def __exit__(self, *error: object) -> None:
        self.closed[0] = False
        self.turn.release()
