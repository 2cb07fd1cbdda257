"""Text files, plain or compressed, read in blocks of whole lines."""

import io
import re
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa

from crossbandit.errors import InputError

BLOCK_CHARACTERS = 2**21
LONGEST_LINE = 2**24
_COMPRESSIONS = {"gzip": rb"\x1f\x8b", "zstd": rb"\x28\xb5\x2f\xfd", "bz2": rb"BZh[1-9]"}  # by a file's first bytes
_UNDECODED = re.compile("[\udc80-\udcff]")


def open_text(path: Path, encoding: str | None) -> TextIO:
    with path.open("rb") as file:
        start = file.read(4)
    compression = next((name for name, magic in _COMPRESSIONS.items() if re.match(magic, start)), None)
    stream = pa.input_stream(path, compression, buffer_size=2**20)
    # Undecodable bytes are let through here so that `check_text` can name their row.
    return io.TextIOWrapper(stream, encoding or "utf-8-sig", errors="surrogateescape")


def read_block(file: TextIO, name: str, size: int = BLOCK_CHARACTERS) -> str:
    """The next lines, each ending in a newline; "" at the end of the file."""
    text = file.read(size)
    rest = file.readline(LONGEST_LINE)
    if len(rest) == LONGEST_LINE:
        raise InputError(f"{name} has a line of more than {LONGEST_LINE:,} characters: it is not a table")
    text += rest
    return text + "\n" if text and not text.endswith("\n") else text


def check_text(text: str, name: str, first_row: int, encoding: str | None) -> None:
    if not text.isascii() and (found := _UNDECODED.search(text)):
        raise not_text(name, first_row + text.count("\n", 0, found.start()), encoding)


def not_text(name: str, row: int, encoding: str | None) -> InputError:
    return InputError(
        f"{name}, row {row}: this is not {encoding or 'UTF-8'} text. Name its encoding, as in --encoding cp1252 or "
        "--encoding utf-16, or save it as CSV UTF-8, JSON Lines, Parquet or xlsx"
    )


def count_lines(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
