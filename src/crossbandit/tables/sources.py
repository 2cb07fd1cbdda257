"""From what a user passes to the parts of a table, each opened in the format that its first bytes show."""

import os
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa

from crossbandit.errors import InputError
from crossbandit.files import PathLike, named_files
from crossbandit.tables.columnar import InMemory, Parquet
from crossbandit.tables.delimited import Delimited
from crossbandit.tables.jsonlines import JsonLines
from crossbandit.tables.lines import check_text, open_text, read_block
from crossbandit.tables.part import Part
from crossbandit.tables.workbook import Workbook

_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*["}]')


class Frame(Protocol):
    """A pandas, Polars or Arrow table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Source = PathLike | Sequence[PathLike] | Frame | Mapping[str, Any]


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Report a missing, damaged or truncated file as bad input."""
    try:
        yield
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from None


def open_parts(source: Source) -> list[Part]:
    if isinstance(source, str | os.PathLike):
        source = [source]
    if not isinstance(source, list | tuple) or not all(isinstance(item, str | os.PathLike) for item in source):
        with reading(InMemory.name):
            return [InMemory(source)]
    if not source:
        raise InputError("no file was given")
    return [_open(path) for pattern in source for path in _expand(pattern)]


def _expand(pattern: PathLike) -> list[Path]:
    if not (files := named_files(pattern)):
        raise InputError(f"cannot read {pattern}: no such file")
    return files


def _open(path: Path) -> Part:
    with reading(path):
        if path.is_dir():
            raise InputError(f"{path} is a folder: name its files, as in '{path / '*.csv'}'")
        if not path.is_file():
            raise InputError(f"{path} is not a regular file, and a table may be read twice: save it to a file first")
        with path.open("rb") as file:
            magic = file.read(4)
        if magic == b"PAR1":
            return Parquet(path)
        if magic == b"PK\x03\x04":
            return Workbook(path)
        with open_text(path) as text:
            sample = read_block(text, str(path), 2**16)
        check_text(sample, str(path), 1)
        if not sample.strip(" \t\n,;"):
            raise InputError(f"{path} is empty")
        if _JSON_START.match(sample) or {".jsonl", ".ndjson"} & set(path.suffixes[-2:]):
            return JsonLines(path)
        return Delimited(path, sample)
