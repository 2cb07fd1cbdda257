"""Compiling quickly, and safely beside interrupts and forks.

A kernel is a function that Python calls. A piece is a function that only compiled code calls.
"""

import functools
import gc
import itertools
import os
import secrets
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from numba import types
from numba.core.bytecode import FunctionIdentity
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.extending import models, register_model

from crossbandit._jit.cache import KernelCache

_OPTIONS = {"nopython": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

LOCK = global_compiler_lock._lock  # the bare lock: an interrupt can leave its Python wrapper half entered
_interrupts: list[Callable[[], Any]] = []


class Kernel(CPUDispatcher):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any], nogil: bool) -> None:
        super().__init__(function, targetoptions=_OPTIONS | {"nogil": nogil})
        self._cache = KernelCache(self)

    def compile(self, signature: tuple[Any, ...]) -> Any:
        if signature in self.overloads:
            return self.overloads[signature].entry_point
        with LOCK, _holding_interrupts(), _without_collecting():
            return super().compile(signature)


dispatcher = functools.cache(Kernel)


@contextmanager
def _holding_interrupts() -> Iterator[None]:
    """Deliver Ctrl-C only between functions. Anywhere else it may be lost, or leave Numba's registries half built."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler) or _is_held(handler):
        yield
        return
    signal.signal(signal.SIGINT, functools.partial(_hold, handler))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        _deliver_interrupt()


def _hold(handler: Callable[..., Any], number: int, frame: Any) -> None:
    _interrupts[:] = [functools.partial(handler, number, frame)]


def _is_held(handler: Any) -> bool:
    return getattr(handler, "func", None) is _hold


def _deliver_interrupt() -> None:
    if _interrupts and threading.current_thread() is threading.main_thread():
        _interrupts.pop()()


@contextmanager
def _without_collecting() -> Iterator[None]:
    """The compiler makes millions of objects, and searching them for garbage would take a tenth of its time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def _renumber_symbols() -> None:
    """Numba tells a function's versions apart by a counter, so code cached by two processes could share a symbol."""
    FunctionIdentity._unique_ids = itertools.count(secrets.randbits(60))


_renumber_symbols()
if hasattr(os, "register_at_fork"):
    # A fork waits for any compilation to end, since the child would inherit a held lock and a half-made module.
    os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)
    os.register_at_fork(after_in_child=_renumber_symbols)


class Piece(types.Dispatcher):  # type: ignore[misc]
    """The type of a piece, which is compiled once for each set of argument types.

    Numba would compile it again for each caller's options, for each constant that it is passed, and for each width of
    integer.
    """

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        options |= _OPTIONS | {"no_cpython_wrapper": True}
        self._kept = CPUDispatcher(function, targetoptions=options, pipeline_class=_PieceCompiler)
        super().__init__(self._kept)

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Any:
        keywords = {name: _general(kind) for name, kind in dict(keywords).items()}
        return super().get_call_type(context, tuple(map(_general, arguments)), keywords)


def _general(kind: Any) -> Any:
    kind = types.unliteral(kind)
    return types.int64 if kind in types.signed_domain else kind


register_model(Piece)(models.OpaqueModel)


class _PieceLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Code that is only ever linked into kernels.

    Numba would optimise it and make machine code of it, together with all that it calls. Over ten levels of calls, that
    repetition takes most of the time of a first run.
    """

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class _PieceCompiler(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        _deliver_interrupt()
        self.state.library = _PieceLibrary(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        return super().define_pipelines()
