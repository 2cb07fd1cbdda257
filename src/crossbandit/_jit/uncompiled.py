"""Running kernels as plain Python under `NUMBA_DISABLE_JIT=1`, with the conventions of compiled code."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from crossbandit._jit.compiling import LOCK


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Numbers go in as NumPy's, which overflow and divide by zero as compiled ones do, and come out as Python's."""

    @functools.wraps(function)
    def run(*arguments: Any) -> Any:
        # Callers rely on a compiled call never giving up the GIL midway; the lock stands in for that.
        with LOCK, np.errstate(all="ignore"):
            return _to_python(function(*(_like(argument, argument) for argument in arguments)))

    return run


def bind(function: Callable[..., Any], held: Any, *examples: Any) -> Callable[..., Any]:
    run = kernel(function)
    return lambda *arguments: run(held, *(_like(*pair) for pair in zip(examples, arguments, strict=True)))


def _like(example: Any, argument: Any) -> Any:
    if isinstance(example, bool):
        return bool(argument)
    if isinstance(example, int):
        return np.int64(int(argument))
    if isinstance(example, float):
        return np.float64(float(argument))
    return type(example)(argument) if isinstance(example, np.number) else argument


def _to_python(result: Any) -> Any:
    if type(result) is tuple:
        return tuple(map(_to_python, result))
    return result.item() if isinstance(result, np.number | np.bool_) else result
