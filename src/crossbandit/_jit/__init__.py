"""The one package that knows Numba.

An algorithm's state is a NamedTuple of arrays, whose methods change it in place. `@state` lets compiled code call those
methods, and `@inline` does the same for a plain function. `@kernel` marks where Python enters compiled code, and `bind`
makes that entry cheap enough for one decision at a time.

Compiled code allocates nothing, so it needs no reference counts: pass it scratch arrays. It checks no bounds, and a
division by zero gives inf or NaN: validate at the Python edge. `NUMBA_BOUNDSCHECK=1` turns the checks on, and
`NUMBA_DISABLE_JIT=1` runs the same code as plain Python.
"""

import inspect
from collections.abc import Callable
from types import MethodType
from typing import Any, Generic, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from crossbandit._jit import states, uncompiled
from crossbandit._jit.compiling import Piece, dispatcher

Function = TypeVar("Function", bound=Callable[..., Any])
State = TypeVar("State", bound=type)
Value = TypeVar("Value")

COMPILED = not numba.config.DISABLE_JIT


def inline(function: Function) -> Function:
    """Let compiled code call `function`. From Python it stays plain Python."""
    return _piece(function, forceinline=True, fastmath=False)


def outline(function: Function) -> Function:
    """Like `inline`, for a long function or method: it is not copied into each caller, and its sums vectorise."""
    return _piece(function, forceinline=False, fastmath={"reassoc", "nsz", "contract"})


def _piece(function: Function, **options: Any) -> Function:
    vars(function)["_numba_type_"] = Piece(function, **options)
    return function


def state(cls: State) -> State:
    """Let compiled code call the methods of a NamedTuple class."""
    own = [
        member for member in vars(cls).values() if inspect.isfunction(member) and member.__module__ == cls.__module__
    ]
    states.register(cls, [method if hasattr(method, "_numba_type_") else inline(method) for method in own])
    return cls


def record(whole: str = "", real: str = "", flags: str = "") -> NDArray[Any]:
    """An array of one record of zeros, for the numbers in a state that change. Each argument lists field names."""
    kinds = ((whole, np.int64), (real, np.float64), (flags, np.bool_))
    return np.zeros(1, np.dtype((np.record, [(name, kind) for names, kind in kinds for name in names.split()])))


def kernel(function: Function) -> Function:
    """Compile `function` on first use and cache it on disk. It releases the GIL, so threads run it side by side."""
    return cast(Function, dispatcher(function, True) if COMPILED else uncompiled.kernel(function))


def bind(function: Callable[..., Any], held: Any, *examples: Any, nogil: bool = False) -> Callable[..., Any]:
    """Return compiled `function(held, ...)` for further arguments typed like `examples`.

    The state is unpacked once, here, so a call costs the same however many arrays it has. The result checks no types:
    numbers are converted, but an array must have its example's dtype, dimensions and layout.
    """
    if not COMPILED:
        return uncompiled.bind(function, held, *examples)
    stored_type, storage = states.store(held)
    entry = dispatcher(function, nogil).compile((stored_type, *map(numba.typeof, examples)))
    address = _Address(storage.ctypes.data)
    address.keeps_alive = held, storage
    return MethodType(entry, address)  # `functools.partial` would copy the arguments twice at each call


class _Address(int):
    keeps_alive: tuple[Any, ...]


class cached_property(Generic[Value]):
    """`functools.cached_property` for a value that compiles, such as the result of `bind`.

    Python 3.11's holds a lock for the whole class meanwhile, which a child forked by another thread never gets.
    """

    def __init__(self, make: Callable[[Any], Value]) -> None:
        self.make = make

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return cast(Value, self)
        return cast(Value, vars(instance).setdefault(self.make.__name__, self.make(instance)))
