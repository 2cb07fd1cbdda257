"""Sixteen numbers at a time, in vector registers.

The compiler will not vectorise short loops over arrays that might overlap, so the landscape's inner loops say so
themselves. `+`, `-`, `*` and `/` work between lanes, and with plain numbers; the functions of one operand need single
precision. LLVM splits the sixteen to fit any processor. From Python, lanes are a NumPy array, and each function below
is the definition of its compiled form.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

WIDTH = 16
Singles = NDArray[np.float32]
Lanes = Any
Function = TypeVar("Function", bound=Callable[..., Any])

_ALIGNMENT = 64  # bytes: lanes that straddle two cache lines load at half the speed
_RSQRT_BITS = 0x5F3759DF  # halving a float's bits and subtracting them from this gives about its inverse square root
_SINGLE, _INT = ir.FloatType(), ir.IntType(32)
_VECTOR, _BITS = ir.VectorType(_SINGLE, WIDTH), ir.VectorType(_INT, WIDTH)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"lanes({dtype})")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), WIDTH))


_LANES = _LanesType(types.float32)


def zeros(count: int) -> Singles:
    """An array whose lanes are aligned. The system gives memory only to the part that is written."""
    spare = np.zeros(count + WIDTH, np.float32)
    start = -spare.ctypes.data % _ALIGNMENT // spare.itemsize
    return spare[start : start + count]


def _kind_of(*kinds: Any) -> Any:
    """The one type of lanes among some operands, or None."""
    found = {kind for kind in kinds if isinstance(kind, _LanesType)}
    return found.pop() if len(found) == 1 else None


def _spread(context: Any, builder: Any, kind: Any, value: Any, wanted: Any) -> Any:
    if kind == wanted:
        return value
    blank = context.get_value_type(wanted)(ir.Undefined)
    first = builder.insert_element(blank, context.cast(builder, value, kind, wanted.dtype), _INT(0))
    return builder.shuffle_vector(first, first, _BITS([0] * WIDTH))


def _elementwise(function: Any, emit: Callable[..., Any], operands: int = 1, result: Any = _LANES) -> None:
    """Compile `function` of lanes, or of lanes and a number, as `emit(builder, *vectors)`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wanted, operands = _kind_of(*signature.args) or _LANES, zip(signature.args, values, strict=True)
        return emit(builder, *(_spread(context, builder, kind, value, wanted) for kind, value in operands))

    if operands == 1:
        type_callable(function)(lambda context: lambda a: result if _kind_of(a) in (_LANES, None) else None)
        lower_builtin(function, types.Any)(lower)
        return
    type_callable(function)(lambda context: lambda a, b: _kind_of(a, b))
    for kinds in ((_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)):
        lower_builtin(function, *kinds)(lower)


def _compiled_as(emit: Callable[..., Any], operands: int = 1, result: Any = _LANES) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        _elementwise(function, emit, operands, result)
        return function

    return register


def _arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",))


for _name, _instruction in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    _elementwise(getattr(operator, _name), _arithmetic(_instruction), 2)
    _elementwise(getattr(operator, f"i{_name}"), _arithmetic(_instruction), 2)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _reduction(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, vector: Any) -> Any:
        while (count := vector.type.count) > 1:
            halves = (list(range(start, start + count // 2)) for start in (0, count // 2))
            low, high = (builder.shuffle_vector(vector, vector, ir.VectorType(_INT, count // 2)(h)) for h in halves)
            vector = combine(builder, low, high)
        return builder.extract_element(vector, _INT(0))

    return emit


def _emit_running_total(builder: Any, vector: Any) -> Any:
    for shift in (1, 2, 4, 8):
        earlier = _BITS([lane - shift if lane >= shift else WIDTH for lane in range(WIDTH)])
        vector = builder.fadd(vector, builder.shuffle_vector(vector, _VECTOR([0.0] * WIDTH), earlier))
    return vector


def _intrinsic(name: str) -> Callable[..., Any]:
    def emit(builder: Any, vector: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32"), [vector])

    return emit


def _emit_pick(builder: Any, table: Any, places: Any) -> Any:
    # LLVM recognises this as one permutation, on processors that have it.
    picked, places = _VECTOR(ir.Undefined), builder.and_(builder.fptosi(places, _BITS), _BITS([WIDTH - 1] * WIDTH))
    for lane in map(_INT, range(WIDTH)):
        picked = builder.insert_element(
            picked, builder.extract_element(table, builder.extract_element(places, lane)), lane
        )
    return picked


def _emit_rough_rsqrt(builder: Any, vector: Any) -> Any:
    half = builder.lshr(builder.bitcast(vector, _BITS), _BITS([1] * WIDTH))
    return builder.bitcast(builder.sub(_BITS([_RSQRT_BITS] * WIDTH), half), _VECTOR)


@_compiled_as(lambda builder, vector: vector)
def full(number: Any) -> Lanes:
    return np.full(WIDTH, number, np.float32)


@_compiled_as(_larger, 2)
def maximum(a: Lanes, b: Lanes) -> Lanes:
    """`b` where `a` is NaN, as in `minimum`."""
    return np.where(a > b, a, b)


@_compiled_as(_smaller, 2)
def minimum(a: Lanes, b: Lanes) -> Lanes:
    return np.where(a < b, a, b)


@_compiled_as(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(">=", a, b), a.type), 2)
def at_least(a: Lanes, b: Lanes) -> Lanes:
    """1 where `a` is at least `b`, and else 0."""
    return (a >= b).astype(np.float32)


@_compiled_as(_emit_pick, 2)
def pick(table: Lanes, places: Lanes) -> Lanes:
    """The lane of `table` at each of `places`, which count round and round from 0."""
    return table[places.astype(np.int32) % WIDTH]


@_compiled_as(_intrinsic("floor"))
def floor(lanes: Lanes) -> Lanes:
    return np.floor(lanes)


@_compiled_as(_intrinsic("sqrt"))
def sqrt(lanes: Lanes) -> Lanes:
    return np.sqrt(lanes)


@_compiled_as(_emit_rough_rsqrt)
def rough_rsqrt(lanes: Lanes) -> Lanes:
    """1 / √lanes to within 3.5%, which is close enough for a step size."""
    return (_RSQRT_BITS - (lanes.astype(np.float32).view(np.int32) >> 1)).view(np.float32)


@_compiled_as(_emit_running_total)
def running_total(lanes: Lanes) -> Lanes:
    return np.cumsum(lanes)


@_compiled_as(_reduction(_arithmetic("fadd")), result=types.float32)
def total(lanes: Lanes) -> Any:
    return lanes.sum()


@_compiled_as(_reduction(_larger), result=types.float32)
def largest(lanes: Lanes) -> Any:
    return lanes.max()


@_compiled_as(lambda builder, vector: builder.extract_element(vector, _INT(WIDTH - 1)), result=types.float32)
def last(lanes: Lanes) -> Any:
    return lanes[-1]


def load(array: NDArray[Any], at: Any) -> Lanes:
    return array[at : at + WIDTH].copy()


def store(array: NDArray[Any], at: Any, lanes: Lanes) -> None:
    array[at : at + WIDTH] = lanes


def prefetch(array: NDArray[Any], at: Any) -> None:
    """Start to bring one element, of any type, into the cache."""


def _loaded_from(kind: Any) -> Any:
    flat = isinstance(kind, types.Array) and (kind.ndim, kind.layout) == (1, "C")
    return _LanesType(kind.dtype) if flat and isinstance(kind.dtype, types.Float) else None


type_callable(load)(lambda context: lambda array, at: _loaded_from(array))
type_callable(store)(lambda context: lambda array, at, lanes: types.none if _loaded_from(array) == lanes else None)
type_callable(prefetch)(lambda context: lambda array, at: types.none)


@lower_builtin(prefetch, types.Array, types.Integer)  # type: ignore[untyped-decorator]
def _lower_prefetch(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
    address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
    for_reading, keep_in_every_cache, as_data = _INT(0), _INT(3), _INT(1)
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, for_reading, keep_in_every_cache, as_data])
    return context.get_dummy_value()


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    at = context.cast(builder, values[1], signature.args[1], types.intp)
    if context.enable_boundscheck:
        for lane in (0, WIDTH - 1):
            cgutils.do_boundscheck(context, builder, builder.add(at, at.type(lane)), array.nitems)
    return builder.bitcast(
        builder.gep(array.data, [at]), context.get_value_type(_LanesType(signature.args[0].dtype)).as_pointer()
    )


@lower_builtin(load, types.Array, types.Integer)  # type: ignore[untyped-decorator]
def _lower_load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_address(context, builder, signature, values), align=4)


@lower_builtin(store, types.Array, types.Integer, _LanesType)  # type: ignore[untyped-decorator]
def _lower_store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    builder.store(values[2], _address(context, builder, signature, values), align=4)
    return context.get_dummy_value()
