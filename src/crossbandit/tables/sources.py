"""From what a user passes to the parts of a table, each opened in the format that its first bytes show."""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import unquote

import pyarrow as pa

from crossbandit.errors import InputError
from crossbandit.files import PathLike, named_files
from crossbandit.tables.columnar import InMemory, Parquet, Partition
from crossbandit.tables.delimited import Delimited
from crossbandit.tables.jsonlines import JsonLines
from crossbandit.tables.lines import check_text, not_text, open_text, read_block
from crossbandit.tables.part import Dialect, Part
from crossbandit.tables.workbook import Workbook

_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*["}]')
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"


class Frame(Protocol):
    """A pandas, Polars or Arrow table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Source = PathLike | Sequence[PathLike] | Frame | Mapping[str, Any]


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Report a missing, damaged or truncated file as bad input."""
    try:
        yield
    except (OSError, UnicodeError, pa.ArrowException) as error:
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from None


def open_parts(source: Source, dialect: Dialect) -> list[Part]:
    if (patterns := _patterns(source)) is None:
        with reading(InMemory.name):
            return [InMemory(source)]
    if not patterns:
        raise InputError("no file was given")
    parts: dict[Path, Part] = {}  # a file that is named twice is read once
    for pattern in patterns:
        if not (files := _files(pattern)):
            raise InputError(f"cannot read {pattern}: no such file, or a folder with no data")
        for path in files:
            keys = {} if path == Path(pattern) else _partition_keys(path)
            parts[path.resolve()] = Partition(_open(path, dialect), keys) if keys else _open(path, dialect)
    return list(parts.values())


def files_of(source: Source | None) -> list[Path]:
    """The files that a table would read: none for a table in memory."""
    return [path for pattern in _patterns(source) or [] for path in _files(pattern)]


def anchored(source: Source) -> Source:
    """The same source, wherever the working folder is."""
    patterns = _patterns(source)
    return source if patterns is None else [os.path.abspath(os.path.expanduser(pattern)) for pattern in patterns]


def _patterns(source: Source | None) -> Sequence[PathLike] | None:
    names = [source] if isinstance(source, str | os.PathLike) else source
    return names if isinstance(names, list | tuple) and all(isinstance(n, str | os.PathLike) for n in names) else None


def _files(pattern: PathLike) -> list[Path]:
    matches = named_files(pattern)
    named = matches == [Path(os.path.expanduser(pattern))]
    files = []
    for path in matches:
        if (path / "_delta_log").is_dir():
            raise InputError(f"{path} is a Delta table, whose folder keeps deleted rows: export it as plain Parquet")
        # Spark and Hive leave markers, checksums and unfinished work under such names, and empty parts.
        if not named and (path.name.startswith(("_", ".")) and "=" not in path.name):
            continue
        if path.is_dir():
            files += _files(os.path.join(glob.escape(str(path)), "*"))
        elif named or path.stat().st_size:
            files.append(path)
    return files


def _partition_keys(path: Path) -> dict[str, str]:
    pairs = (folder.partition("=") for folder in path.parent.parts if "=" in folder)
    return {unquote(name): "" if value == _NO_KEY else unquote(value) for name, _, value in pairs}


def _open(path: Path, dialect: Dialect) -> Part:
    with reading(path):
        if not path.is_file():
            raise InputError(f"{path} is not a regular file, and a table may be read twice: save it to a file first")
        with path.open("rb") as file:
            magic = file.read(4)
        if magic == b"PAR1":
            return Parquet(path)
        if magic == b"PK\x03\x04":
            return Workbook(path, dialect)
        with open_text(path, dialect.encoding) as text:
            sample = read_block(text, str(path), 2**16)
        if "\0" in sample.partition("\n")[0]:  # a later cell may hold any character
            raise not_text(str(path), 1, dialect.encoding)
        check_text(sample, str(path), 1, dialect.encoding)
        if not sample.strip(" \t\n,;"):
            raise InputError(f"{path} is empty")
        if _JSON_START.match(sample) or {".jsonl", ".ndjson"} & set(path.suffixes[-2:]):
            return JsonLines(path, dialect.encoding)
        return Delimited(path, sample, dialect)
