"""Compiling once, and quickly: the disk cache, and pieces that wait to be optimised with their kernel."""

import functools
import hashlib
import logging
import os
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numba
from filelock import FileLock
from numba.core import event
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from platformdirs import user_cache_path

OPTIONS = {"error_model": "numpy", "_nrt": False}


_NEVER_COMPILED = ("cli", "reports", "service", "tables")


@functools.cache
def dispatcher(function: Callable[..., Any], nogil: bool) -> Any:
    folder = _cache_folder()
    if folder is None:
        return numba.njit(nogil=nogil, **OPTIONS)(function)
    # Numba reads this setting when it decorates; the program's other compiled code keeps its own.
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        cached = numba.njit(nogil=nogil, cache=True, no_cfunc_wrapper=True, **OPTIONS)(function)
    finally:
        numba.config.CACHE_DIR = usual
    compile_unlocked = cached.compile

    def compile_locked(signature: Any) -> Any:
        # Two processes that add to one cache index at once can swap each other's code.
        with global_compiler_lock, FileLock(folder / f"{function.__module__}.{function.__name__}.lock"):
            return compile_unlocked(signature)

    cached.compile = compile_locked
    return cached


@functools.cache
def _cache_folder() -> Path | None:
    """A folder for this exact source, or None if there is nowhere to write.

    Numba notices edits only to the file that defines a kernel, and would go on running a stale callee.
    """
    package = Path(__file__).parents[1]
    sources = (path.read_bytes() for path in sorted(package.rglob("*.py")) if path.parent.name not in _NEVER_COMPILED)
    digest = hashlib.sha256(b"".join(sources)).hexdigest()
    folder = Path(os.environ.get("CROSSBANDIT_CACHE") or user_cache_path("crossbandit")) / digest[:16]
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Logs, once, why the first run is slow."""

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("crossbandit"):
            self.say()

    def on_end(self, ended: Any) -> None:
        pass

    @staticmethod
    @functools.cache
    def say() -> None:
        logging.getLogger("crossbandit").info("Compiling for this machine; later runs start faster.")


event.register("numba:compile", _CompileNotice())


class _Piece(JITCodeLibrary):  # type: ignore[misc]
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


class PieceCompiler(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        self.state.library = _Piece(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        return super().define_pipelines()
