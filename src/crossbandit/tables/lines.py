"""Text files, plain or gzipped, read in blocks of whole lines."""

import gzip
import re
from pathlib import Path
from typing import TextIO

import numpy as np

from crossbandit.errors import InputError

BLOCK_CHARACTERS = 2**21
LONGEST_LINE = 2**24
GZIP = b"\x1f\x8b"
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


def open_text(path: Path) -> TextIO:
    with path.open("rb") as file:
        opener = gzip.open if file.read(2) == GZIP else open
    # Undecodable bytes are let through here so that `check_text` can name their row.
    return opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape")


def read_block(file: TextIO, name: str, size: int = BLOCK_CHARACTERS) -> str:
    """The next lines, each ending in a newline; "" at the end of the file."""
    text = file.read(size)
    rest = file.readline(LONGEST_LINE)
    if len(rest) == LONGEST_LINE:
        raise InputError(f"{name} has a line of more than {LONGEST_LINE:,} characters: it is not a table")
    text += rest
    return text + "\n" if text and not text.endswith("\n") else text


def check_text(text: str, name: str, first_row: int) -> None:
    if ("\0" in text or not text.isascii()) and (found := _NOT_TEXT.search(text)):
        row = first_row + text.count("\n", 0, found.start())
        cause = "holds a NUL byte, so it is not" if found[0] == "\0" else "is not"
        raise InputError(
            f"{name}, row {row}: this {cause} UTF-8 text. Save the file as CSV UTF-8, JSON Lines, Parquet or xlsx"
        )


def count_lines(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
