"""The keys of many requests at once, from the columns of a table. A table of keys has a row for each request."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from crossbandit import _jit
from crossbandit.auctions.features import keys as rules
from crossbandit.auctions.features.keys import MISSING, REFUSED, Keys
from crossbandit.auctions.features.requests import check_count, keys_of, keys_of_rows, plain_name, plain_value
from crossbandit.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

Where = Callable[[int], str]


def keys_of_many(rows: int, segments: Any = None, features: Any = None) -> Keys:
    """The keys of `rows` requests, as `bid_many` takes them.

    `segments` is one for all, a list, or a table whose columns run from coarse to fine. `features` is a pandas, Polars
    or Arrow table, a dict of columns (in which a single value stands for all rows), or a list of dicts.
    """
    if segments is None and features is None:
        return np.zeros((rows, 0), np.int64)
    one_segment = segments is None or isinstance(segments, str | tuple)
    segments = segments if one_segment else _checked("segments", _segment_rows(segments), rows)
    if isinstance(features, list | tuple):
        features = _checked("features", features, rows)
        return keys_of_rows(list(zip([segments] * rows if one_segment else segments, features, strict=True)))
    chains = keys_of(segments)[None].repeat(rows, 0) if one_segment else keys_of_rows([(s, None) for s in segments])
    if features is None:
        return chains
    columns = _columns_of(features)
    check_count(len(columns))
    return table_of(rows, [*chains.T, *(_keys_of_cells(plain_name(name), cells, rows) for name, cells in columns)])


def count_rows(features: Any, *columns: Any) -> int:
    """The rows of a call in which any column, or any feature, may be a single value that stands for all."""
    if isinstance(features, list | tuple):
        return len(features)
    every = [*columns, *(cells for _, cells in ([] if features is None else _columns_of(features)))]
    return next((len(cells) for cells in every if not _is_single(cells) and isinstance(cells, Sized)), 1)


def table_of(rows: int, columns: Sequence[Keys]) -> Keys:
    """Columns of keys as a table, with each row in order and padded with zeros."""
    table = np.zeros((rows, len(columns)), np.int64)
    if rows and columns:
        _sort_rows(np.stack(sorted(columns, key=np.max)), table)
    return table


def feature_column(name: str, cells: "pa.Array", where: Where) -> Keys:
    """The key of each cell of an Arrow array, or 0 where it is empty."""
    import pyarrow as pa

    from crossbandit.tables.arrays import from_strings, to_mask, to_numpy

    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_floating(cells.type) or pa.types.is_boolean(cells.type):
        values = _real_values(to_numpy(cells, np.float64))
    elif pa.types.is_integer(cells.type) and _fits_a_float(numbers := to_numpy(cells, np.float64), whole=True):
        values = _real_values(numbers)
    elif pa.types.is_timestamp(cells.type) or pa.types.is_time(cells.type):  # spelled as Python spells them
        texts = from_strings([cell.isoformat() if cell is not None else "" for cell in cells.to_pylist()])
        values = _text_values(texts.cast(pa.large_string()), False)
    elif pa.types.is_nested(cells.type):
        values = np.full(len(cells), REFUSED)
    else:
        values = _text_values(cells.cast(pa.large_string()), False)
    if cells.null_count:
        values[to_mask(cells.is_null())] = MISSING
    return _named(name, values, lambda row: cells[row].as_py(), where)


def segment_columns(parts: Sequence["pa.Array"], where: Where) -> list[Keys]:
    """A column of keys for each part of a segment, from Arrow arrays of text with no nulls."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from crossbandit.tables.arrays import to_numpy

    if not parts:
        return []
    too_long = sum(to_numpy(pc.utf8_length(part), np.int64) for part in parts) > rules.MOST_CHARACTERS
    if len(parts) > rules.MOST_PARTS or np.any(too_long):
        limits = f"{rules.MOST_PARTS} parts and {rules.MOST_CHARACTERS} characters"
        raise InputError(f"{where(int(np.argmax(too_long)))}: a segment has at most {limits}")
    values = np.stack([_text_values(part.cast(pa.large_string()), True) for part in parts])
    _chain(values)
    return list(values)


def name_number(name: str) -> int:
    """What `name_in` gives for every key of the feature called `name`."""
    return int(rules.name_in(keys_of(features={name: 0})[0]))


def _checked(name: str, each: Any, rows: int) -> Any:
    if not isinstance(each, Sized) or len(each) != rows:
        raise InputError(f"{name} must be given once for all {rows:,} requests, or once for each")
    return each


def _fits_a_float(numbers: NDArray[Any], whole: bool = False) -> bool:
    """Whether they can be read as floats. Long ids would lose digits, and are read as text."""
    if whole or numbers.dtype.kind in "iu":
        return bool(numbers.min(initial=0) > -(2**53) and numbers.max(initial=0) < 2**53)
    return numbers.dtype.kind in "bf"


def _is_single(cells: Any) -> bool:
    return isinstance(cells, str | bytes | Mapping) or not np.iterable(cells)


def _is_table(thing: Any) -> bool:
    return isinstance(thing, Mapping) or hasattr(thing, "columns")


def _columns_of(table: Any) -> list[tuple[Any, Any]]:
    if hasattr(table, "column_names"):  # Arrow
        return list(zip(table.column_names, table.columns, strict=True))
    if hasattr(table, "items"):  # a dict, or pandas
        return list(table.items())
    if hasattr(table, "get_columns"):  # Polars
        return [(column.name, column) for column in table.get_columns()]
    raise InputError(f"features must be a table, a dict of columns or a list of dicts, not {table!r:.80}")


def _listed(cells: Any) -> list[Any]:
    convert = getattr(cells, "to_pylist", None) or getattr(cells, "tolist", None)
    return list(convert() if convert else cells)


def _segment_rows(segments: Any) -> Any:
    if not _is_table(segments):
        return _listed(segments) if isinstance(segments, Iterable) and np.iterable(segments) else segments
    from crossbandit.tables.arrays import spell

    # A cell is spelled as it would be when `fit` reads the same table.
    named = _columns_of(segments)
    if any(_is_single(cells) for _, cells in named):
        raise InputError(f"segments must be one segment, a list of them or a table of columns, not {segments!r:.80}")
    columns = [[plain_value(str(name), cell) for cell in _listed(cells)] for name, cells in named]
    if len(set(map(len, columns))) > 1:
        raise InputError("the columns of segments differ in length")
    return [tuple("" if cell != cell else spell(cell) for cell in row) for row in zip(*columns, strict=True)]


def _keys_of_cells(name: str, cells: Any, rows: int) -> Keys:
    if _is_single(cells):
        return np.full(rows, keys_of(features={name: cells}).max(initial=MISSING))
    cells = _checked(f"the feature {name!r:.80}", cells if isinstance(cells, Sized) else list(cells), rows)
    if type(cells) is np.ndarray and cells.ndim == 1 and _fits_a_float(cells):
        return _named(name, _real_values(cells.astype(np.float64)), cells.__getitem__, "row {}".format)
    if type(cells).__module__.partition(".")[0] in ("pyarrow", "polars", "pandas"):
        import pyarrow as pa

        try:
            whole = cells.to_arrow() if hasattr(cells, "to_arrow") else cells  # Polars
            whole = whole if isinstance(whole, pa.Array | pa.ChunkedArray) else pa.array(whole)  # pandas
            whole = whole.combine_chunks() if isinstance(whole, pa.ChunkedArray) else whole
            return feature_column(name, whole, "row {}".format)
        except (pa.ArrowException, TypeError, OverflowError):
            pass  # mixed types, which are read one by one
    return np.asarray(keys_of_rows([(None, {name: cell}) for cell in _listed(cells)]).max(axis=1, initial=MISSING))


def _named(name: str, values: Keys, cell: Callable[[int], Any], where: Where) -> Keys:
    if len(values) and values.min() == REFUSED:
        row = int(values.argmin())
        try:
            plain_value(name, cell(row))
        except InputError as error:
            raise InputError(f"{where(row)}: {error}") from None
        raise InputError(f"{where(row)}: the feature {name!r:.80} cannot be read")
    return np.where(values == MISSING, MISSING, values | rules.key_of(name_number(name), 1) - 1)


def _real_values(numbers: NDArray[np.float64]) -> Keys:
    values = np.empty(len(numbers), np.int64)
    _read_reals(np.array(numbers), values)
    return values


def _text_values(texts: "pa.Array", only_hash: bool) -> Keys:
    _, offsets, data = texts.buffers()
    ends = np.frombuffer(offsets, np.int64, texts.offset + len(texts) + 1)[texts.offset :].copy()
    values, content = np.empty(len(texts), np.int64), np.frombuffer(data or b"", np.uint8)
    content.flags.writeable = False  # so that one compiled version serves every source
    _read_texts(content, ends, only_hash, values)
    return values


@_jit.kernel
def _read_reals(numbers: NDArray[np.float64], values: Keys) -> None:
    for row in range(len(values)):
        values[row] = rules.real_value(numbers[row])


@_jit.kernel
def _read_texts(content: NDArray[np.uint8], ends: Keys, only_hash: bool, values: Keys) -> None:
    for row in range(len(values)):
        start, end = ends[row], ends[row + 1]
        values[row] = rules.hashed_value(content, start, end) if only_hash else rules.text_value(content, start, end)


@_jit.kernel
def _chain(parts: Keys) -> None:
    """Turn each part's value into the key of the segment that ends with it. Empty parts at the end have none."""
    for row in range(parts.shape[1]):
        depth, chain = len(parts), 0
        while depth and parts[depth - 1, row] == MISSING:
            depth -= 1
        for part in range(depth):
            chain = rules.joined(chain, parts[part, row])
            parts[part, row] = rules.key_of(part + 1, chain)


@_jit.kernel
def _sort_rows(columns: Keys, table: Keys) -> None:
    for row in range(len(table)):
        count = 0
        for column in range(len(columns)):
            count = rules.insert(table[row], count, columns[column, row])
