"""States in compiled code: calling their methods, and passing them by address."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.imputils import lower_getattr_generic
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr
from numba.extending import NativeValue, intrinsic, lower_builtin, models, register_model, unbox
from numpy.typing import NDArray

from crossbandit._jit.compiling import dispatcher

_classes: dict[str, type] = {}
_methods: set[Callable[..., Any]] = set()


def register(cls: type, methods: Iterable[Callable[..., Any]]) -> None:
    # Numba tells tuple types apart by name, so a namesake would silently run the other's code.
    if _classes.setdefault(cls.__name__, cls).__module__ != cls.__module__:
        raise TypeError(f"another state class is named {cls.__name__}")
    _methods.update(methods)


def store(held: Any) -> tuple["Stored", NDArray[np.uint8]]:
    """Unpack a state into the form that compiled code reads. The arrays themselves are not copied."""
    write = dispatcher(_store, True)
    storage = np.zeros(write(held, np.zeros(0, np.uint8)), np.uint8)
    write(held, storage)
    return Stored(numba.typeof(held)), storage


class Stored(types.Type):  # type: ignore[misc]
    """The address of an unpacked state. As a plain tuple, a state would be passed as hundreds of numbers."""

    def __init__(self, held: Any) -> None:
        self.held, self.instance_class = held, held.instance_class
        super().__init__(f"Stored({held})")

    @property
    def key(self) -> Any:
        return self.held

    def field(self, name: str) -> Any:
        member = self.held[self.held.fields.index(name)]
        return Stored(member) if getattr(member, "instance_class", None) in _classes.values() else member


register_model(Stored)(models.OpaqueModel)


@unbox(Stored)  # type: ignore[untyped-decorator]
def _from_address(stored: Stored, address: Any, compiler: Any) -> Any:
    return NativeValue(compiler.pyapi.long_as_voidptr(address))


@lower_getattr_generic(Stored)  # type: ignore[untyped-decorator]
def _read_field(context: Any, builder: Any, stored: Stored, address: Any, name: str) -> Any:
    whole = builder.bitcast(address, context.get_value_type(stored.held).as_pointer())
    field = _member(builder, whole, stored.held.fields.index(name))
    return builder.bitcast(field, address.type) if isinstance(stored.field(name), Stored) else _load(builder, field)


def _member(builder: Any, pointer: Any, index: int) -> Any:
    return builder.gep(pointer, [ir.IntType(32)(0), ir.IntType(32)(index)], inbounds=True)


def _load(builder: Any, pointer: Any) -> Any:
    """Load number by number, each marked as never changing, so that loops need not read it again."""
    kind = pointer.type.pointee
    if not isinstance(kind, ir.Aggregate):
        value = builder.load(pointer)
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value
    value = kind(ir.Undefined)
    for index in range(len(kind)):
        value = builder.insert_value(value, _load(builder, _member(builder, pointer, index)), index)
    return value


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


def _store(held: tuple[Any, ...], storage: Any) -> int:
    return _write(held, storage)  # type: ignore[no-any-return]


@infer_getattr
class _Methods(AttributeTemplate):  # type: ignore[misc]
    """Types `state.method(...)` as the call `method(state, ...)`."""

    key = types.BaseNamedTuple

    def generic_resolve(self, held: Any, name: str) -> Any:
        method = getattr(held.instance_class, name, None)
        return types.BoundFunction(_call_template(method), held) if method in _methods else None


@infer_getattr
class _FieldsAndMethods(_Methods):
    key = Stored

    def generic_resolve(self, held: Any, name: str) -> Any:
        return held.field(name) if name in held.held.fields else super().generic_resolve(held, name)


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
