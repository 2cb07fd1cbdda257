"""Between Arrow arrays, NumPy arrays and Python values.

`pa.array`, `pa.scalar` and `to_numpy` import pandas wherever it is installed, which takes longer than reading most
logs. These conversions go through buffers instead.
"""

import json
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

EXACT_INTEGERS = 2**53  # past this, a float cannot hold every whole number


def _bits(flags: NDArray[Any]) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def _validity(empty: NDArray[np.bool_] | None) -> pa.Buffer | None:
    return _bits(~empty) if empty is not None and empty.any() else None


def from_numpy(values: NDArray[Any], empty: NDArray[np.bool_] | None = None) -> pa.Array:
    """An Arrow array of the same values, in which NaN is an empty cell."""
    if values.dtype.kind not in "biuf" or not values.dtype.isnative or np.ma.isMaskedArray(values):
        return from_values((values.astype(str) if values.dtype.kind in "MmS" else values).tolist())
    if values.dtype.kind == "f" and empty is None:
        empty = np.isnan(values)
    data = _bits(values) if values.dtype.kind == "b" else pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [_validity(empty), data])


def from_strings(texts: Sequence[str], empty: NDArray[np.bool_] | None = None) -> pa.Array:
    encoded = [text.encode(errors="backslashreplace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [_validity(empty), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def from_values(values: Sequence[Any]) -> pa.Array:
    """Python values as one column: numbers or flags if they all are, else text. None and NaN are empty cells."""
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    empty = np.array([value is None or (type(value) is float and value != value) for value in values], dtype=bool)
    kinds = {type(value) for value, absent in zip(values, empty.tolist(), strict=True) if not absent}
    if not kinds:
        return pa.nulls(len(values))
    largest = max((abs(value) for value in values if type(value) is int), default=0)
    dtype: type
    if kinds == {bool}:
        dtype = bool
    elif kinds == {int} and largest < 2**63:
        dtype = np.int64
    elif kinds <= {int, float} and largest <= EXACT_INTEGERS:
        dtype = np.float64
    else:
        return from_strings([spell(value) for value in values], empty)
    filled = [0 if value is None or value != value else value for value in values]
    return from_numpy(np.array(filled, dtype=dtype), empty)


def spell(value: object) -> str:
    """One value as text, the same whichever format it came from."""
    if isinstance(value, float) and value.is_integer() and abs(value) <= EXACT_INTEGERS:
        return str(int(value))
    if isinstance(value, datetime):  # a spreadsheet holds a date as its midnight
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else str(value)


def literal(text: str) -> pa.Scalar:
    return from_strings([text])[0]


def to_numpy(array: pa.Array, dtype: DTypeLike) -> NDArray[Any]:
    """A read-only view of the array as `dtype`. What stands in an empty cell is undefined."""
    array = array.cast(pa.from_numpy_dtype(dtype), safe=False)
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]


def to_mask(flags: pa.Array) -> NDArray[np.bool_]:
    """A Boolean array as NumPy's, with False for an empty cell."""
    return to_numpy(pc.and_kleene(flags, flags.is_valid()), np.uint8).view(np.bool_)


def to_strings(array: pa.Array) -> pa.Array:
    """Any column as text. Empty cells stay null."""
    try:
        return array.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # nested or binary cells
        return from_strings([spell(value) for value in array.to_pylist()], to_mask(array.is_null()))


def to_bytes(texts: pa.Array) -> bytes:
    """The bytes of all the cells, end to end."""
    _, offsets, data = texts.buffers()
    ends = np.frombuffer(offsets, np.int32, texts.offset + len(texts) + 1)
    return b"" if data is None else bytes(data[int(ends[texts.offset]) : int(ends[-1])].to_pybytes())


def contains(texts: pa.Array, character: str) -> bool:
    """Whether any cell has the character: one search of the bytes behind them all."""
    return character.encode() in to_bytes(texts)


def cast_or_none(texts: pa.Array, kind: pa.DataType) -> pa.Array | None:
    try:
        texts.slice(0, 256).cast(kind)  # a cast is slow when it fails on many cells, so try a few first
        return texts.cast(kind)
    except pa.ArrowInvalid:
        return None


def to_type(array: pa.Array, kind: pa.DataType) -> pa.Array:
    return to_strings(array) if kind == pa.string() else array.cast(kind)


def common_type(kinds: Iterable[pa.DataType]) -> pa.DataType:
    """The type that holds a column whose parts have these types."""
    distinct = set(kinds) - {pa.null()}
    if len(distinct) == 1:
        return distinct.pop()
    others = {kind for kind in distinct if not pa.types.is_signed_integer(kind)}
    if distinct and others <= {pa.float64()}:
        return pa.float64() if others else pa.int64()
    return pa.string()
