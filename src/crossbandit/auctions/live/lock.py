"""A lock that single bids need not take, and that neither Ctrl-C nor a fork can leave held.

A compiled call keeps the GIL, so two of them never overlap, and taking a lock would cost a fifth of a bid. So only
longer work takes it. That also clears a flag, which makes the next single call turn back and wait for the lock.
"""

import operator
import os
import threading
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np

from crossbandit import _jit  # noqa: F401  (first, so that a fork takes these locks before the compiler's)


class Lock:
    """Use it in a `with` statement. Entering and leaving run no Python code, so an interrupt cannot split them."""

    def __init__(self) -> None:
        self.mutex = threading.RLock()
        self.admitted = np.zeros(1, np.int64)  # the generation of the engine that single calls may use, or 0
        self._steps = self.mutex.acquire, partial(self.admitted.fill, 0)

    @property
    def __enter__(self) -> Callable[[], Any]:
        return partial(list, map(operator.call, self._steps))  # type: ignore[arg-type]

    @property
    def __exit__(self) -> Callable[..., None]:
        return self.mutex.__exit__

    def admit(self, generation: int) -> None:
        """As the last step under the lock, let single calls through again."""
        self.admitted[0] = generation


def uninterrupted(*steps: Callable[[], Any]) -> None:
    """Take all of the steps or none. Each must run no Python code, as a `partial` of a built-in function does not."""
    list(map(operator.call, steps))


class Forkable(Protocol):
    lock: Lock

    def _become_replica(self) -> None: ...


_watched: weakref.WeakSet[Forkable] = weakref.WeakSet()
_held: list[Forkable] = []
_forking = threading.RLock()


def watch_forks(owner: Forkable) -> None:
    """Make a fork wait until `owner` is between calls, and turn the child's copy into a replica."""
    with _forking:
        _watched.add(owner)


def _before_fork() -> None:
    _forking.acquire()
    for owner in list(_watched):
        owner.lock.mutex.acquire()
        _held.append(owner)


def _after_fork(in_child: bool) -> None:
    while _held:
        owner = _held.pop()
        if in_child:
            owner._become_replica()
        owner.lock.mutex.release()
    _forking.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=partial(_after_fork, False), after_in_child=partial(_after_fork, True)
    )
