"""How much of the journal has been acknowledged, kept in a small file beside it.

SQLite takes a damaged block in its write-ahead log for the end of the log, and drops every later commit without a
word. Only a record outside the database can show that they existed.
"""

import os
import struct
import zlib
from pathlib import Path
from typing import NamedTuple

NAME = "watermark"  # of the file; it has nothing to do with the watermarks of notices
_FIELDS = struct.Struct(">32sqqdd")
_CHECKSUM_BYTES = 4


class LastCommit(NamedTuple):
    secret: bytes  # a second copy of the key that signs ids, so that they outlive a ruined journal
    acknowledged: int  # the journal's end after the last commit
    flushed: int  # its end at the last flush to the disk
    time: float  # of the last commit
    spend: float  # the bidder's, by then


def read(folder: Path) -> LastCommit | None:
    """None if the file is missing or damaged."""
    try:
        content = (folder / NAME).read_bytes()
    except FileNotFoundError:
        return None
    fields = content[: _FIELDS.size]
    return LastCommit(*_FIELDS.unpack(fields)) if len(fields) == _FIELDS.size and content == _sealed(fields) else None


def write(descriptor: int, mark: LastCommit) -> None:
    """In one system call, which a kill cannot cut short."""
    os.pwrite(descriptor, _sealed(_FIELDS.pack(*mark)), 0)


def _sealed(fields: bytes) -> bytes:
    return fields + zlib.crc32(fields).to_bytes(_CHECKSUM_BYTES)
