"""The one module that knows Numba.

An algorithm's state is a NamedTuple of arrays, whose methods change it in place. `@state` lets compiled code call those
methods, and `@inline` does the same for a plain function. `@kernel` marks where Python enters compiled code, and `bind`
makes that entry cheap enough for one decision at a time.

Compiled code allocates nothing, so it needs no reference counts: pass it scratch arrays. It checks no bounds, and a
division by zero gives inf or NaN: validate at the Python edge.
"""

import functools
import hashlib
import inspect
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from filelock import FileLock
from numba import types
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr
from numba.extending import (
    NativeValue,
    intrinsic,
    lower_builtin,
    models,
    register_jitable,
    register_model,
    unbox,
)
from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])
State = TypeVar("State", bound=type)

_OPTIONS = {"error_model": "numpy", "_nrt": False}
_INLINE = {**_OPTIONS, "forceinline": True}
_state_classes: dict[str, type] = {}
_methods: set[Callable[..., Any]] = set()


def inline(function: Function) -> Function:
    """Let compiled code call `function`. From Python it stays plain Python."""
    return cast(Function, register_jitable(**_INLINE)(function))


def state(cls: State) -> State:
    """Let compiled code call the methods of a NamedTuple class."""
    # Numba tells tuple types apart by name, so a namesake would silently run the other's code.
    if _state_classes.setdefault(cls.__name__, cls).__module__ != cls.__module__:
        raise TypeError(f"another state class is named {cls.__name__}")
    for member in vars(cls).values():
        if inspect.isfunction(member) and member.__module__ == cls.__module__:
            _methods.add(inline(member))
    return cls


def kernel(function: Function) -> Function:
    """Compile `function` on first use and cache it on disk. It releases the GIL, so threads run it side by side."""
    return cast(Function, _dispatcher(function, nogil=True))


def bind(function: Callable[..., Any], held: tuple[Any, ...], *examples: Any) -> Callable[..., Any]:
    """Return compiled `function(held, ...)` for further arguments typed like `examples`.

    The state is unpacked once, here, so a call costs the same however many arrays it has. The result checks no types:
    numbers are converted, but an array must have its example's dtype, dimensions and layout.
    """
    held_type = numba.typeof(held)
    storage = np.zeros(_size_of(held), np.uint8)
    _store(held, storage)
    signature = (_Stored(tuple(held_type), held_type.instance_class), *map(numba.typeof, examples))
    bound = functools.partial(_dispatcher(function, nogil=False).compile(signature), storage.ctypes.data)
    vars(bound)["keeps_alive"] = (held, storage)
    return bound


@functools.cache
def _dispatcher(function: Callable[..., Any], nogil: bool) -> Any:
    folder = _cache_folder()
    if folder is None:
        return numba.njit(nogil=nogil, **_OPTIONS)(function)
    # Numba reads this setting when it decorates; the program's other compiled code keeps its own.
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        dispatcher = numba.njit(nogil=nogil, cache=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    finally:
        numba.config.CACHE_DIR = usual
    compile_unlocked = dispatcher.compile

    def compile_locked(signature: Any) -> Any:
        # Two processes that add to one cache index at once can swap each other's code.
        with global_compiler_lock, FileLock(folder / f"{function.__module__}.{function.__name__}.lock"):
            return compile_unlocked(signature)

    dispatcher.compile = compile_locked
    return dispatcher


@functools.cache
def _cache_folder() -> Path | None:
    """A folder for this exact source, or None if there is nowhere to write.

    Numba notices edits only to the file that defines a kernel, and would go on running a stale callee.
    """
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    digest = hashlib.sha256(b"".join(source for source in sources if b"_jit" in source)).hexdigest()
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


@infer_getattr
class _Methods(AttributeTemplate):  # type: ignore[misc]
    """Types `state.method(...)` as the call `method(state, ...)`, for the methods of `@state` classes alone."""

    key = types.BaseNamedTuple

    def generic_resolve(self, held: Any, name: str) -> Any:
        method = getattr(held.instance_class, name, None)
        return types.BoundFunction(_call_template(method), held) if method in _methods else None


@functools.cache
def _call_template(method: Callable[..., Any]) -> type:
    class Call(AbstractTemplate):  # type: ignore[misc]
        key = (method, "bound")

        def generic(self, arguments: Any, keywords: Any) -> Any:
            function = self.context.resolve_value_type(method)
            return function.get_call_type(self.context, (self.this, *arguments), keywords).as_method()

    @lower_builtin(Call.key, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function = context.typing_context.resolve_value_type(method)
        call = context.get_function(function, function.get_call_type(context.typing_context, signature.args, {}))
        context.add_linking_libs(getattr(call, "libs", ()))
        return call(builder, arguments)

    return Call


class _Stored(types.NamedTuple):  # type: ignore[misc]
    """A state that Python passes as the address of its unpacked form."""

    def __init__(self, members: tuple[Any, ...], cls: type) -> None:
        super().__init__(members, cls)
        self.name: str = f"Stored{self.name}"


register_model(_Stored)(models.TupleModel)


@unbox(_Stored)  # type: ignore[untyped-decorator]
def _read_stored(stored: Any, address: Any, compiler: Any) -> Any:
    layout = compiler.context.get_value_type(stored)
    pointer = compiler.builder.bitcast(compiler.pyapi.long_as_voidptr(address), layout.as_pointer())
    return NativeValue(compiler.builder.load(pointer))


@intrinsic  # type: ignore[untyped-decorator]
def _write(typing_context: Any, held: Any, storage: Any) -> Any:
    """Copy the unpacked form of `held` into `storage` if it fits, and return its size in bytes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(storage)(context, builder, arguments[1])
        size = context.get_constant(types.intp, context.get_abi_sizeof(arguments[0].type))
        with builder.if_then(builder.icmp_signed("<=", size, array.nitems)):
            builder.store(arguments[0], builder.bitcast(array.data, arguments[0].type.as_pointer()))
        return size

    return types.intp(held, storage), generate


@kernel
def _store(held: tuple[Any, ...], storage: Any) -> int:
    return _write(held, storage)  # type: ignore[no-any-return]


def _size_of(held: tuple[Any, ...]) -> int:
    return _store(held, np.zeros(0, np.uint8))
